"""What a client says first: who it is and its settings, or which statement to cancel."""

from __future__ import annotations

import hmac
import itertools
import os
import re
import weakref
from typing import Protocol

from facetdb.core.store import Store
from facetdb.errors import Unsupported
from facetdb.server.postgres.codec import Fields
from facetdb.sql.context import Client
from facetdb.sql.settings import DEFAULTS, Settings

_OPTION = re.compile(r"(?<!\S)(?:-c\s*+|--)([\w.-]++)=((?:\\.|\S)*)\s*")


class Cancellable(Protocol):
    secret: bytes

    def cancel(self) -> None: ...


class Directory:
    """One process's sessions, by the numbers that their clients were given."""

    def __init__(self, store: Store) -> None:
        self._numbers = itertools.count(1)
        self._sessions: weakref.WeakValueDictionary[int, Cancellable] = (
            weakref.WeakValueDictionary()
        )

    def enter(self, session: Cancellable) -> int:
        number, session.secret = next(self._numbers) % (1 << 31), os.urandom(4)
        self._sessions[number] = session
        return number

    def cancel(self, request: Fields) -> None:
        session = self._sessions.get(request.integer())
        if session is not None and hmac.compare_digest(session.secret, request.raw(4)):
            session.cancel()


def introduction(fields: Fields) -> tuple[Client, list[str]]:
    """The client, and the extensions of the protocol that it asked for."""
    given: dict[str, str] = {}
    while name := fields.text():
        given[name] = fields.text()
    fields.finish()
    if given.pop("replication", "0").lower() not in ("0", "false", "off", "no"):
        raise Unsupported("replication is not supported")
    user = given.pop("user", "") or "owner"
    client = Client(confined=True, served=True, database=given.pop("database", "") or user)
    client.settings = client.lasting = Settings({**DEFAULTS.values, "session_authorization": user})
    options = given.pop("options", "").strip()
    if rest := _OPTION.sub("", options):
        raise Unsupported(f"the option {rest!r} is not supported; give -c name=value")
    said = {n.replace("-", "_"): re.sub(r"\\(.)", r"\1", v) for n, v in _OPTION.findall(options)}
    extensions = [name for name in given if name.startswith("_pq_.")]
    for name, value in (said | given).items():
        if name not in extensions:
            client.change(name.lower(), value, local=False)
    client.settings = client.lasting
    return client, extensions
