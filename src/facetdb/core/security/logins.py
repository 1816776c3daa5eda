"""Proving who one is. Each way ends in a `Principal`, or in `LoginFailed`, and is recorded.

Nothing here tells a user who does not exist from a wrong password: not the answer, and not the work
done. Until there is a user, any name and password give the guest back.
"""

from __future__ import annotations

from scramp import ScramException, ScramMechanism

from facetdb.core.access import Principal
from facetdb.core.catalog import MAX_NAME
from facetdb.core.security import passwords, policy, tables, trail
from facetdb.core.security.tables import Account, Verifier
from facetdb.core.transaction import Transaction
from facetdb.errors import AccessDenied


class LoginFailed(AccessDenied):
    sqlstate = "28P01"

    def __init__(self, said: str = "the name or the password is wrong") -> None:
        super().__init__(said)


def are_needed(txn: Transaction) -> bool:
    return policy.of(txn).founding is not None


def by_password(txn: Transaction, name: str, password: str) -> Principal:
    if not are_needed(txn):
        return txn.principal
    account, verifier = _claimed(txn, name)
    return _concluded(txn, name, account, passwords.matches(password, verifier), "password")


def by_kerberos(txn: Transaction, proven: str, name: str | None = None) -> Principal:
    """`proven` is what Kerberos vouches for. If the client gave a `name` too, it must agree."""
    account = next((each for each in tables.accounts(txn) if each.kerberos == proven), None)
    agrees = account is not None and (name or account.name).casefold() == account.name.casefold()
    return _concluded(txn, name or proven, account, agrees, f"Kerberos, as {proven}")


def fail(txn: Transaction, name: str, how: str) -> LoginFailed:
    """Record an attempt that failed before it got here.

    A stranger must not be able to ask for a sync, so it goes with the next batch. That is written
    during the pause that the server makes before it says no.
    """
    trail.mention(txn.store, txn.principal._replace(user=name), "failed login", detail=how)
    return LoginFailed()


class Scram:
    """One SCRAM-SHA-256 exchange. Call it only if logins `are_needed`.

    `name` overrides that in the first message. `binding` is the server's certificate in PEM, if
    SCRAM-SHA-256-PLUS was offered.
    """

    def __init__(self, name: str | None = None, binding: str | None = None) -> None:
        self.name, self._binding = name or "", binding
        self._account: Account | None = None

    def first(self, txn: Transaction, message: str) -> str:
        def find(sent: object) -> Verifier:
            self.name = self.name or str(sent)
            self._account, verifier = _claimed(txn, self.name)
            return verifier

        binding = ("tls-server-end-point", self._binding) if self._binding else None
        self._server = ScramMechanism(passwords.MECHANISM).make_server(find, binding)
        try:
            # PostgreSQL's clients leave the name empty, which scramp refuses. They sign it so.
            self._server.set_client_first(message.replace(",n=,", ",n=-,", bool(self.name)))
            self._server.client_first_bare = message.split(",", 2)[2]
            return str(self._server.get_server_first())
        except ScramException:
            raise fail(txn, self.name, passwords.MECHANISM) from None

    def final(self, txn: Transaction, message: str) -> tuple[Principal, str]:
        try:
            self._server.set_client_final(message)
            proven = _account(txn, self.name) == self._account  # Its password may have changed.
        except ScramException:
            proven = False
        principal = _concluded(txn, self.name, self._account, proven, passwords.MECHANISM)
        return principal, str(self._server.get_server_final())


def _account(txn: Transaction, name: str) -> Account | None:
    return tables.account(txn, name) if len(name) <= MAX_NAME and name.isprintable() else None


def _claimed(txn: Transaction, name: str) -> tuple[Account | None, Verifier]:
    founding, account = policy.of(txn).founding, _account(txn, name)
    assert founding is not None
    decoy = passwords.decoy(founding, name)
    return account, (account and account.verifier) or decoy


def _concluded(
    txn: Transaction, name: str, account: Account | None, proven: bool, how: str
) -> Principal:
    if not proven or account is None or account.proof is None:
        raise fail(txn, name, how)
    principal = txn.principal._replace(user=account.name, proof=account.proof)
    trail.record(txn, principal, "login", detail=how)
    return principal
