"""Accepting Kerberos tickets, through GSSAPI. The keytab is all that it needs: it asks no KDC."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from facetdb.core.security import logins
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, Unsupported


class Keytab:
    """A ticket for any service in it is accepted. It is read anew for each log-in."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(path)
        try:
            self.credentials()
        except _gssapi().exceptions.GSSError as error:
            raise InvalidArgument(f"cannot use the keytab {path}: {_cause(error)}") from None

    def credentials(self) -> Any:
        gssapi, store = _gssapi(), {"keytab": f"FILE:{self.path}"}
        return gssapi.Credentials(usage="accept", store=store, mechs=[gssapi.MechType.kerberos])


class Acceptor:
    """One client's exchange. Call its methods within a `Login`; each may raise `LoginFailed`."""

    def __init__(self, keytab: Keytab, name: str = "") -> None:
        """`name` is whom the client has claimed to be, for the audit log."""
        self._keytab, self._name = keytab, name
        self._context: Any = None
        self.proven: str | None = None
        """Once no more steps are needed: the name for `logins.by_kerberos`."""

    def step(self, txn: Transaction, token: bytes) -> bytes:
        """The token to send back, which may be empty."""
        with self._failing(txn):
            if self._context is None:
                credentials = self._keytab.credentials()
                self._context = _gssapi().SecurityContext(creds=credentials, usage="accept")
            answer = self._context.step(token)
            if self._context.complete:
                self.proven = bytes(self._context.initiator_name).decode()
            return answer or b""

    def wrap(self, txn: Transaction, message: bytes) -> bytes:
        """Signed and not encrypted, as SASL has its last two messages (RFC 4752)."""
        with self._failing(txn):
            return bytes(self._context.wrap(message, False).message)

    def unwrap(self, txn: Transaction, token: bytes) -> bytes:
        with self._failing(txn):
            return bytes(self._context.unwrap(token).message)

    @contextmanager
    def _failing(self, txn: Transaction) -> Iterator[None]:
        errors = _gssapi().exceptions
        try:
            yield
        except (errors.GSSError, errors.GeneralError, UnicodeError) as error:
            raise logins.fail(txn, self._name, f"Kerberos: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    return str(error).rpartition("): ")[2]  # The last of "Major (n): ..., Minor (n): ...".


def _gssapi() -> Any:
    try:
        import gssapi
    except ImportError:
        raise Unsupported("Kerberos needs gssapi; install the extra facetdb[kerberos]") from None
    return gssapi
