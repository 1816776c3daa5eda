"""Reading a server's certificate and its key."""

from __future__ import annotations

import ssl
from pathlib import Path
from typing import Any, NoReturn

from asn1crypto import pem, x509

from facetdb.errors import InvalidArgument
from facetdb.server.settings import File

_WITHOUT_DIGEST = ("ed25519", "ed448")


def load(tls_cert: File, tls_key: File) -> tuple[ssl.SSLContext, str | None, tuple[str, ...]]:
    """The first three fields of `Settings`. Without `tls_key`, the key is in `tls_cert`."""
    if tls_cert is None:
        raise InvalidArgument("a TLS key needs its certificate (--tls-cert, or tls_cert in Python)")
    chain, key = _read(tls_cert, "certificate"), _read(tls_key or tls_cert, "key")
    try:
        der = next(der for kind, _, der in pem.unarmor(chain, True) if kind == "CERTIFICATE")
        own = x509.Certificate.load(der)
        names = [name.lower() for name in (*own.valid_domains, *own.valid_ips) if "*" not in name]
        can_bind = own["signature_algorithm"]["algorithm"].native not in _WITHOUT_DIGEST
    except (ValueError, StopIteration):
        raise InvalidArgument(f"{tls_cert} holds no certificate in PEM format") from None
    if b"PRIVATE KEY-----" not in key:
        raise InvalidArgument(
            f"{tls_key or tls_cert} holds no private key in PEM format "
            "(--tls-key, or tls_key in Python)"
        )

    def refuse_passphrase() -> NoReturn:
        raise InvalidArgument(f"the key in {tls_key or tls_cert} has a passphrase; remove it")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.sni_callback = _note_name
    try:
        context.load_cert_chain(tls_cert, tls_key, refuse_passphrase)
    except ssl.SSLError as error:
        cause = (error.reason or "it is damaged").lower().replace("_", " ")
        raise InvalidArgument(
            f"cannot use the certificate {tls_cert} with the key in {tls_key or tls_cert}: {cause}"
        ) from None
    return context, ssl.DER_cert_to_PEM_cert(der) if can_bind else None, tuple(names)


def _note_name(link: Any, name: str | None, _: object) -> None:
    """Only this callback is told which host the client asked for."""
    link.asked_for = name


def _read(path: Any, what: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        cause = (error.strerror or "").lower()
        raise InvalidArgument(f"cannot read the TLS {what} {path}: {cause}") from None
