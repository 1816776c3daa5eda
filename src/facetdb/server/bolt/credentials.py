"""The log-in that HELLO carries, or from Bolt 5.1 LOGON."""

from typing import Any

from facetdb.core.access import Principal
from facetdb.core.security import logins
from facetdb.core.security.logins import LoginFailed
from facetdb.core.transaction import Transaction


class Credentials:
    def __init__(self, token: dict[str, Any], welcome: bytes) -> None:
        self.name, self._password, self._scheme = (
            given if type(given := token.get(field)) is str else ""
            for field in ("principal", "credentials", "scheme")
        )
        self.welcome = welcome
        """The reply, if they are right."""

    def prove(self, txn: Transaction) -> Principal:
        if self._scheme == "basic" or not logins.are_needed(txn):
            return logins.by_password(txn, self.name, self._password)
        scheme = f"the scheme {self._scheme or 'none'!r:.40}"
        logins.fail(txn, self.name, scheme)
        raise LoginFailed(f"{scheme} is not accepted; log in with basic authentication")
