"""HTTP Basic. Every request proves itself, but a key is derived only for the first of many.

A remembered password waits its turn at the `Doorway` too. Otherwise a guesser could tell the right
one by its quick answer, and would never be slowed. A token of `api.sessions` cannot be guessed,
so it waits for nothing.
"""

from __future__ import annotations

import hmac
import os
from base64 import b64decode
from functools import partial
from typing import NamedTuple

from facetdb.core.access import Principal
from facetdb.core.security import gate, logins, tables
from facetdb.core.security.tables import Account
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.server.http.api import sessions
from facetdb.server.http.visit import Visit

REMEMBERED_SECONDS = 300

_MAX_REMEMBERED = 10_000


class _Proof(NamedTuple):
    account: Account | None
    until: int


class _Remembered:
    """Log-ins by a keyed digest of the host, the name and the password."""

    def __init__(self, store: Store) -> None:
        self._key = os.urandom(32)
        self._proofs: dict[bytes, _Proof] = {}

    def prove(self, name: str, password: str, txn: Transaction) -> Principal:
        host = txn.principal.address.rpartition(":")[0]
        digest = hmac.digest(self._key, repr((host, name, password)).encode(), "sha256")
        account, until = self._proofs.get(digest) or _Proof(None, 0)
        if account and account.proof and txn.now < until and account == tables.account(txn, name):
            return txn.principal._replace(user=account.name, proof=account.proof)
        principal = logins.by_password(txn, name, password)
        if not principal.is_guest:
            if len(self._proofs) >= _MAX_REMEMBERED:
                self._proofs.clear()
            until = txn.now + 1000 * REMEMBERED_SECONDS
            self._proofs[digest] = _Proof(tables.account(txn, name), until)
        return principal


async def log_in(visit: Visit) -> Principal:
    """Raises `AccessDenied`. The visit is a guest's."""
    header, site = visit.request.headers.get("authorization"), visit.caller.site
    if header is None:
        await visit.read(gate.require_login)
        return visit.principal
    if (token := sessions.token_of(visit)) is not None:
        return await visit.read(partial(sessions.resume, token))
    name, password = _credentials(header)
    prove = partial(site.store.local(_Remembered).prove, name, password)
    return await visit.caller.wait_for(site.scheduler.doorway.attempt(visit.principal, name, prove))


def _credentials(header: str) -> tuple[str, str]:
    """What is malformed is nobody's name, and may be a password, so it is not kept."""
    scheme, _, encoded = header.partition(" ")
    try:
        name, password = b64decode(encoded.strip(), validate=True).decode().split(":", 1)
    except ValueError:
        return "", ""
    return (name, password) if scheme.lower() == "basic" else ("", "")
