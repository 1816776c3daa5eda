"""What a server was started with, and whether that is enough to listen beyond loopback."""

from __future__ import annotations

import ipaddress
import math
import os
import socket
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from facetdb.errors import InvalidArgument
from facetdb.server.kerberos import Keytab

if TYPE_CHECKING:
    from ssl import SSLContext

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
File = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Settings:
    tls: SSLContext | None = None
    """With it, every session is encrypted."""
    certificate: str | None = None
    """In PEM, for SCRAM to bind a log-in to. None also if it has no digest, as with Ed25519."""
    certified: tuple[str, ...] = ()
    """The host names and addresses that the certificate is for."""
    keytab: Keytab | None = None
    allowed_hosts: frozenset[str] = frozenset()
    """Further names by which HTTP clients may know the server."""
    permits: frozenset[str] = frozenset()
    """See `sql.context.Client`."""
    name: str = ""
    """The host in the server's URLs."""
    slow_seconds: float = math.inf
    """A request that takes so long is logged."""
    log_literals: bool = False

    @classmethod
    def load(
        cls, tls_cert: File, tls_key: File, keytab: File, allowed_hosts: Iterable[str]
    ) -> Settings:
        opened = None if keytab is None else Keytab(keytab)
        if isinstance(allowed_hosts, str):
            allowed_hosts = [allowed_hosts]
        hosts = frozenset(map(_allowed, allowed_hosts))
        if tls_cert is None and tls_key is None:
            return cls(keytab=opened, allowed_hosts=hosts)
        from facetdb.server import certificates

        return cls(*certificates.load(tls_cert, tls_key), opened, hosts)

    def logging(self, slow_query: float | None, literals: bool) -> Settings:
        seconds = math.inf if slow_query is None else slow_query
        if not (isinstance(seconds, int | float) and seconds >= 0):
            raise InvalidArgument("slow_query is a number of seconds, or None to log no request")
        return replace(self, slow_seconds=seconds, log_literals=literals is True)

    def name_for(self, address: Address) -> str:
        """How clients are to name a server that listens there, so that its certificate fits."""
        if str(address) in self.certified:
            return str(address)
        if address.is_loopback:
            by_name = "localhost" in self.certified and str(address) in ("127.0.0.1", "::1")
            return "localhost" if by_name else str(address)
        fallback = socket.gethostname() if address.is_unspecified else str(address)
        return next((name for name in self.certified if name != "localhost"), fallback).lower()


def address_to_listen_on(host: str, *, users: bool, tls: bool, private_network: bool) -> Address:
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else str(host))
    except ValueError:
        address = None
    if address is not None and address.is_loopback:
        return address
    if not users:
        why = (
            "the database has no users, so anyone who could connect would own it. Add one with "
            "`facetdb user add`, or give a loopback address, such as 127.0.0.1 or ::1."
        )
    elif address is None:
        why = "give an IP address, or 0.0.0.0 or :: for all of this machine's."
    elif not (tls or private_network is True):
        why = (
            "passwords and data would cross the network unencrypted. Give --tls-cert and "
            "--tls-key, or --private-network if nobody else can reach or watch that network "
            "(in Python: tls_cert, tls_key, private_network)."
        )
    else:
        return address
    raise InvalidArgument(f"cannot listen on {host!r}: {why}")


def _allowed(host: str) -> str:
    if not isinstance(host, str) or not host or set(host) & set("*/@ "):
        raise InvalidArgument(f"an allowed host is one name, such as db.example.com, not {host!r}")
    return host.lower()
