"""The console's log-in: a password is traded for a token, which can be given up again.

A token is sent as a header and never as a cookie, so a browser adds it to no other page's request.
It lasts no longer than its server, and ends with its user's password or account.
"""

from __future__ import annotations

import secrets
from functools import partial
from hashlib import sha256
from typing import NamedTuple

from starlette.responses import Response

from facetdb.core.access import Principal
from facetdb.core.security import logins, tables
from facetdb.core.security.tables import Account
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import AccessDenied, InvalidArgument
from facetdb.server.http.api.messages import fields, reply, required
from facetdb.server.http.visit import Visit

SESSION_SECONDS = 12 * 3600
MAX_SESSIONS = 100
"""Of one user. One more ends the oldest."""


class _Session(NamedTuple):
    account: Account
    until: int


class _Sessions(dict[bytes, _Session]):
    """By the digests of their tokens, oldest first."""

    def __init__(self, store: Store) -> None:
        super().__init__()


async def status(visit: Visit) -> Response:
    return reply({"needed": await visit.read(logins.are_needed)})


async def begin(visit: Visit) -> Response:
    visit.caller.is_served = False  # A stranger who dawdles over the body is still a loiterer.
    given, site = await fields(visit, user=(str,), password=(str,)), visit.caller.site
    name = required(given, "user")
    prove = partial(_prove, name, required(given, "password"))
    made = await visit.caller.wait_for(site.scheduler.doorway.attempt(visit.principal, name, prove))
    sessions, token, now = site.store.local(_Sessions), secrets.token_urlsafe(32), site.store.now()
    listed = list(sessions.items())
    own = [key for key, each in listed if each.account.proof == made.account.proof]
    for key in own[: 1 - MAX_SESSIONS] + [key for key, each in listed if each.until <= now]:
        sessions.pop(key, None)
    sessions[_digest(token)] = made
    return reply({"token": token, "seconds": SESSION_SECONDS})


async def end(visit: Visit) -> Response:
    if (token := token_of(visit)) is None:
        raise InvalidArgument("this request has no session's token, so there is none to end")
    visit.caller.site.store.local(_Sessions).pop(_digest(token), None)
    return Response(None, 204)


def token_of(visit: Visit) -> str | None:
    scheme, _, token = visit.request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def resume(token: str, txn: Transaction) -> Principal:
    """Whose token it is. Until there is a user, anyone is the guest, as with any password."""
    if not logins.are_needed(txn):
        return txn.principal
    session = txn.store.local(_Sessions).get(_digest(token))
    if session is not None and txn.now < session.until:
        then, now = session.account, tables.account(txn, session.account.name)
        if now and now.proof and (now.proof, now.verifier) == (then.proof, then.verifier):
            return txn.principal._replace(user=now.name, proof=now.proof)
    raise AccessDenied("this session has ended; log in again").coded("28000")


def _prove(name: str, password: str, txn: Transaction) -> _Session:
    principal = logins.by_password(txn, name, password)
    if principal.is_guest or (account := tables.account(txn, name)) is None:
        raise InvalidArgument("the database has no users, so no request needs a log-in")
    return _Session(account, txn.now + 1000 * SESSION_SECONDS)


def _digest(token: str) -> bytes:
    return sha256(token.encode()).digest()
