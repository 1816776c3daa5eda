"""Logging in, as with Cassandra's PasswordAuthenticator, which takes a token of SASL PLAIN.

token = the name to act as, or nothing | 00 | name | 00 | password
"""

from collections.abc import Callable
from typing import Any

from facetdb.core.access import Principal
from facetdb.core.security import logins
from facetdb.core.transaction import Transaction
from facetdb.server.logins import Login

AUTHENTICATOR = "org.apache.cassandra.auth.PasswordAuthenticator"


def attempt(
    token: Any, finish: Callable[[Principal], None], fail: Callable[[Exception], None]
) -> Login:
    try:
        acting, name, password = (token.decode() if type(token) is bytes else "").split("\0")
    except ValueError:  # No part of it is recorded, as any may be the password.
        return Login("", _failing("", "a malformed PLAIN token"), finish, fail)
    if acting not in ("", name):
        return Login(name, _failing(name, "acting for another user"), finish, fail)
    return Login(name, lambda txn: logins.by_password(txn, name, password), finish, fail)


def _failing(name: str, why: str) -> Callable[[Transaction], Principal]:
    def prove(txn: Transaction) -> Principal:
        raise logins.fail(txn, name, why)

    return prove
