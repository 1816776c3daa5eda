"""Who is connected and what is running, on every protocol, and cancelling a request.

A job in a group is over within milliseconds, so it is never listed and pays nothing for this. A
request is entered when it gets a thread of its own. One that only waits, for a key or in a group
for the write lock, is found by asking the clients and the lanes when someone looks.

A user knows only of their own connections and requests, and a superuser of all.
"""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from facetdb.core.access import Principal
from facetdb.core.jobs import Said
from facetdb.server import discretion
from facetdb.server.logs import event

if TYPE_CHECKING:
    from facetdb.server.accepted import Accepted


class Connected(NamedTuple):
    id: int
    protocol: str
    address: str
    user: str
    since: float
    """In seconds since 1970."""


class Running(NamedTuple):
    id: int
    connection: int | None
    """None once its client has gone."""
    protocol: str
    user: str
    language: str
    text: str
    """Its first 2,000 characters, unless it may hold a password. Parameters are not shown."""
    since: float


class Request(NamedTuple):
    key: object
    """Stays the same for as long as the request runs."""
    principal: Principal
    said: Callable[[], Said | None]
    began: float
    """On the monotonic clock."""
    cancel: Callable[[], None]


class Activity:
    """For the loop's thread only."""

    def __init__(self, everyone: set[Accepted], slow_seconds: float, literals: bool) -> None:
        self.slow_seconds = slow_seconds
        self.numbers = itertools.count(1)
        self.sources: list[Callable[[], Iterable[Request]]] = []
        """Each gives the requests that it has now."""
        self._everyone, self._literals = everyone, literals
        self._ids: dict[object, int] = {}

    def connections(self, viewer: Principal, is_superuser: bool) -> list[Connected]:
        now = time.time() - time.monotonic()
        return sorted(
            Connected(each.id, each.protocol, each.address, who.user, now + each.began)
            for each in self._everyone
            if (who := each.principal) and (is_superuser or who.proof == viewer.proof)
        )

    def running(self, viewer: Principal, is_superuser: bool) -> list[Running]:
        """The oldest first."""
        now = time.time() - time.monotonic()
        ids = {(each.protocol, each.address): each.id for each in self._everyone}
        found = []
        for id, (_, who, tell, began, _) in self._known(viewer, is_superuser).items():
            if (said := tell()) is not None:
                connection, text = ids.get((who.protocol, who.address)), discretion.shown(said)
                found.append(
                    Running(id, connection, who.protocol, who.user, said[0], text, now + began)
                )
        return sorted(found, key=lambda each: each.since)

    def cancel(self, id: int, viewer: Principal, is_superuser: bool) -> bool:
        """False if the viewer knows of no such request. One that is committing still succeeds."""
        if (request := self._known(viewer, is_superuser).get(id)) is None:
            return False
        request.cancel()
        event(logging.INFO, "cancelled", by=viewer.user, **self._fields(request))
        return True

    def end_wait(self, who: Principal) -> None:
        """For a job that was cancelled too late to stop, and may have left its client waiting."""
        for each in self._everyone:
            is_theirs = (each.protocol, each.address) == (who.protocol, who.address)
            if is_theirs and (request := each.waiting()):
                request.cancel()

    def note_slow(self, request: Request) -> bool:
        """Log one that took `slow_seconds` or more. False if it was no client's query."""
        if "language" in (fields := self._fields(request)):
            event(logging.WARNING, "slow query", **fields)
        return "language" in fields

    def requests(self) -> list[Request]:
        found = [request for source in self.sources for request in source()]
        return found + [request for each in self._everyone if (request := each.waiting())]

    def _known(self, viewer: Principal, is_superuser: bool) -> dict[int, Request]:
        requests = self.requests()
        self._ids = {each.key: self._ids.get(each.key) or next(self.numbers) for each in requests}
        return {
            self._ids[each.key]: each
            for each in requests
            if is_superuser or each.principal.proof == viewer.proof
        }

    def _fields(self, request: Request) -> dict[str, object]:
        who, seconds = request.principal, round(time.monotonic() - request.began, 3)
        fields: dict[str, object] = {"seconds": seconds, "protocol": who.protocol}
        fields |= {"address": who.address, "user": who.user}
        if (said := request.said()) is not None:
            text = discretion.shown(said) if self._literals else discretion.outline(said)
            fields |= {"language": said[0], "text": text}
        return fields
