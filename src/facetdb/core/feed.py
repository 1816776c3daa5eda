"""The change feed: one source's committed changes, in commit order, with their values.

Asking for a feed marks the container as watched. From then on, in every process, the log entries
of its commits carry the values before and after, and the feed is a reader of those entries.

    token = base64url(MessagePack [watch, entry number, entry stamp, changes taken, sight, last])
"""

from __future__ import annotations

import base64
import os
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Literal, NamedTuple

from facetdb.core import catalog, changelog, layout, records, values
from facetdb.core.access import DEFINE, SELECT
from facetdb.core.catalog import Container
from facetdb.core.hindsight import Hindsight, Unsettled
from facetdb.core.records import Record, Source
from facetdb.core.runners import Autocommit
from facetdb.core.security import gate, leases, trail
from facetdb.core.transaction import Transaction
from facetdb.engine.contract import LogRow, Session
from facetdb.errors import AccessDenied, Error, HistoryLost, InvalidArgument, NotFound, Unsupported

_WHOLE = -1
_TYPES = [bytes, int, bytes, int, str, bytes]


@dataclass(frozen=True)
class Change:
    operation: Literal["insert", "update", "delete"]
    key: Record
    """The fields that identify the record, such as {"_id": 7}."""
    before: Record | None
    after: Record | None
    token: str
    """Pass it as `since` to go on with the next change."""


class _Place(NamedTuple):
    watch: bytes
    number: int
    stamp: bytes
    taken: int
    """How many changes of that entry have been delivered, or `_WHOLE`."""
    sight: str = ""
    """The stamp of that under which they were counted."""
    last: bytes = b""
    """A digest of the last one's key, by which to find the place under another sight."""

    def token(self) -> str:
        return base64.urlsafe_b64encode(values.encode(self)).decode().rstrip("=")

    @classmethod
    def parse(cls, token: str) -> _Place:
        try:
            place = cls(*values.decode_sent(base64.urlsafe_b64decode(token + "==")))
            if list(map(type, place)) == _TYPES and 0 < place.number < 1 << 63:
                return place
        except (Error, TypeError, ValueError):
            pass
        raise InvalidArgument(f"{token!r:.200} is not a change feed token")


class ChangeFeed:
    """An iterator of `Change`s, for one thread. It holds no snapshot and needs no closing.

    Iteration stops when no change has come for `wait` seconds, and can be started again.
    """

    def __init__(self, runner: Autocommit, name: str, since: str | None, wait: float | None):
        check_wait(wait)
        self._runner, self._name, self._wait = runner, name, wait
        self._ready: deque[Change] = deque()
        self._lease: leases.Lease | None = None
        """The rights under which those were read."""
        self._hindsight = Hindsight()
        self._read_to = self._begin() if since is None else _Place.parse(since)
        self._token = self._read_to.token()
        self._read_on()

    @property
    def token(self) -> str:
        """Resumes after the last change delivered. It advances even while nothing changes here."""
        return self._token if self._ready else self._read_to.token()

    def __iter__(self) -> ChangeFeed:
        return self

    def __next__(self) -> Change:
        store = self._runner.store
        give_up = time.monotonic() + (float("inf") if self._wait is None else self._wait)
        if self._ready and self._lease is not None:
            try:
                self._lease.confirm()
            except AccessDenied:  # Read them again, under the rights of today.
                self._read_to = _Place.parse(self._token)
                self._ready.clear()
        while not self._ready:
            commits = store.commits
            if not self._read_on():
                if (left := give_up - time.monotonic()) <= 0:
                    raise StopIteration
                store.wait_for_commit(commits, left)
        change = self._ready.popleft()
        self._token = change.token
        return change

    def _begin(self) -> _Place:
        def begin(txn: Transaction) -> None:
            source = records.named_source(txn, self._name)
            if source.outside:
                raise Unsupported(
                    f"{source} has no change feed, as its records lie outside the log"
                )
            watch(txn, source.container)

        def place(txn: Transaction) -> _Place:
            container = records.named_source(txn, self._name).container
            return _Place(container.watch, *txn.position()[:2], _WHOLE)

        while True:
            self._runner.store.engine.settle()
            if (start := self._runner.read(place)).watch:
                return start
            self._runner.write(begin)

    def _read_on(self) -> bool:
        """Read the next stretch of the log, and say whether there was any."""
        while True:
            self._runner.store.engine.settle()
            with suppress(Unsettled):
                changes, place = self._runner.read(self._read)
                break
        self._token = self.token
        self._ready.extend(changes)
        moved, self._read_to = place != self._read_to, place
        return moved

    def _read(self, txn: Transaction) -> tuple[list[Change], _Place]:
        with trail.polling(txn):
            source, place = self._source(txn), self._read_to
        if source.container.watch != place.watch:
            raise HistoryLost(
                f"the token is not from {source} as it now is: it is from another feed or "
                f"database, or {source} was replaced, unwatched, or rebuilt with another key or "
                "type. Start again without `since`."
            )
        self._lease = leases.take(txn)
        sight = veil.sight.stamp if (veil := source.container.veil) else ""
        changes: list[Change] = []
        for row in txn.use_session(self._rows):
            if row.number is None:
                break
            reached, place = place, _Place(place.watch, row.number, row.stamp, _WHOLE)
            found = self._changes(txn, source, row, place._replace(sight=sight))
            changes += _after(reached, found, sight) if row.number == reached.number else found
        if changes:
            catalog.find(txn, source.container.namespace, source.container.name, SELECT)
        return changes, place

    def _source(self, txn: Transaction) -> Source:
        try:
            return records.named_source(txn, self._name)
        except NotFound:
            namespace, _, name = self._name.casefold().partition(".")
            if namespace in catalog.SHARED:
                shared = catalog.shared(txn, namespace, SELECT)
                if shared.veil and (source := shared.veil.vanished(txn, shared, name)):
                    return source
            raise

    def _rows(self, session: Session) -> list[LogRow]:
        _, number, stamp, taken, *_ = self._read_to
        return changelog.page_from(session, number, stamp, inclusive=taken != _WHOLE)

    def _changes(
        self, txn: Transaction, source: Source, row: LogRow, place: _Place
    ) -> list[Change]:
        owner = source.prefix[: layout.OWNER_BYTES]
        images = [image for image in changelog.decode(row).images if image[0].startswith(owner)]
        if images and (veil := source.container.veil) is not None:
            with txn.as_system():
                if others := source.context(images).difference(key for key, _, _ in images):
                    images += self._hindsight.at(txn, place.number, others)
                images = veil.past(txn, images)
        may_narrow = self._lease is not None
        return [
            Change(
                "insert" if before is None else "delete" if after is None else "update",
                key,
                before,
                after,
                place._replace(taken=taken, last=_digest(key) if may_narrow else b"").token(),
            )
            for taken, (key, before, after) in enumerate(source.differences(images), start=1)
        ]


def check_wait(wait: float | None) -> None:
    if wait is not None and not wait >= 0:
        raise InvalidArgument("wait is a number of seconds, or None to wait for ever")


def _after(place: _Place, changes: list[Change], sight: str) -> list[Change]:
    """Those of a place's own entry that follow it. All, if the last one taken is now hidden."""
    if sight == place.sight:
        return changes[place.taken :]
    same = (n for n, each in enumerate(changes, 1) if each.key and _digest(each.key) == place.last)
    return changes[next(same, 0) :]


def _digest(key: Record) -> bytes:
    return blake2b(repr(key).encode(), digest_size=12).digest()


def watch(txn: Transaction, container: Container) -> None:
    if not container.watch:
        txn.depend_on(*layout.owner_range(container.id))  # No commit slips by unlogged.
        with txn.as_system():  # Whoever may read a container may follow it.
            catalog.save(txn, replace(container.whole, watch=os.urandom(8)))


def unwatch(txn: Transaction, name: str) -> None:
    container = records.named_source(txn, name).container
    gate.require(txn, DEFINE, container.namespace, container.name)
    if container.watch:
        catalog.unwatch(txn, container)
