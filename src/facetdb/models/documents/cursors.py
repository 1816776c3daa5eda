"""Results that a client fetches in batches, and the cursors that are open between its requests.

An open cursor belongs to one process. It lets go of its snapshot when idle, as any cursor does.
It also belongs to the user who opened it, and for any other it does not exist.
"""

from __future__ import annotations

import secrets
import threading
from collections.abc import Generator, Iterable, Iterator
from typing import Protocol

from bson import Int64
from bson.raw_bson import RawBSONDocument

from facetdb.core.access import Principal
from facetdb.core.security.leases import Lease
from facetdb.core.store import Store
from facetdb.core.transaction import TooLong
from facetdb.models.documents.errors import OperationFailure, Reason
from facetdb.models.documents.values import codec
from facetdb.models.documents.values.codec import Document

Result = Document | bytes
"""A document, or its BSON."""

FIRST_BATCH = 101
IDLE_SECONDS = 600.0
MAX_OPEN = 10_000

_BATCH_BYTES = codec.MAX_BYTES - 64_000
_ITEM_OVERHEAD = 10
_CLOSED = Int64(0)


class Batches(Protocol):
    waits: bool

    def take(self, size: int | None) -> tuple[list[RawBSONDocument], Document]:
        """Up to `size` documents, and further fields for the reply's "cursor". It never waits.

        It gives nothing that its user has since lost the right to see.
        """

    @property
    def exhausted(self) -> bool: ...

    def close(self) -> None: ...


class Finite:
    """The batches of results that have an end. It looks one ahead, to know when that has come."""

    waits = False

    def __init__(self, results: Iterable[Result], lease: Lease | None = None) -> None:
        self._lease = lease
        self._results: Iterator[Result] = iter(results)
        self._ahead: bytes | None = None
        self.exhausted = False

    def take(self, size: int | None) -> tuple[list[RawBSONDocument], Document]:
        if self._lease is not None:
            self._lease.confirm()
        batch: list[RawBSONDocument] = []
        room = _BATCH_BYTES
        while (encoded := self._ahead or self._next()) is not None:
            room -= len(encoded) + _ITEM_OVERHEAD
            if len(batch) == size or (batch and room < 0):
                self._ahead = encoded
                break
            self._ahead = None
            batch.append(RawBSONDocument(encoded))
        return batch, {}

    def close(self) -> None:
        if isinstance(self._results, Generator):
            self._results.close()

    def _next(self) -> bytes | None:
        result = next(self._results, None)
        self.exhausted = result is None
        return (
            result if result is None or isinstance(result, bytes) else codec.encode_result(result)
        )


class _Open:
    def __init__(
        self, who: Principal, name: str, batches: Batches, session: object, now: int
    ) -> None:
        self.proof = who.proof
        self.name, self.batches, self.session, self.used = name, batches, session, now
        self.busy = threading.Lock()


class Cursors:
    """Ask for it with `store.local(Cursors)`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[int, _Open] = {}

    def __len__(self) -> int:
        return len(self._open)

    def begin(
        self,
        who: Principal,
        name: str,
        batches: Batches,
        size: int | None,
        session: object,
        single: bool = False,
    ) -> Document:
        """The reply with the first batch. If there may be more, the cursor is kept."""
        number = _CLOSED
        try:
            batch, extra = batches.take(FIRST_BATCH if size is None else size)
            if not (single or batches.exhausted):
                number = self._keep(_Open(who, name, batches, session, self._store.now()))
        finally:
            if not number:
                batches.close()
        return {"cursor": {"firstBatch": batch, **extra, "id": number, "ns": name}}

    def waits(self, who: Principal, number: int) -> bool | None:
        """Whether a client that finds nothing in this cursor waits. None if there is no cursor."""
        cursor = self._own(who, number)
        return None if cursor is None else cursor.batches.waits

    def more(self, who: Principal, number: int, name: str, size: int | None) -> Document:
        cursor = self._own(who, number)
        if cursor is None:
            raise OperationFailure(f"cursor id {number} not found", Reason.CursorNotFound)
        if cursor.name != name:
            raise OperationFailure(
                f"Requested getMore on namespace '{name}', but cursor belongs to a different "
                f"namespace {cursor.name}",
                Reason.Unauthorized,
            )
        if not cursor.busy.acquire(blocking=False):
            raise OperationFailure(f"cursor id {number} is already in use", Reason.CursorInUse)
        goes_on = False
        try:
            batch, extra = cursor.batches.take(size or None)
            # As in MongoDB, a full batch is never the last.
            goes_on = (not cursor.batches.exhausted or len(batch) == size) and number in self._open
        finally:
            cursor.used = self._store.now()
            if not goes_on:
                self._open.pop(number, None)
                cursor.batches.close()
            cursor.busy.release()
        return {"cursor": {"nextBatch": batch, **extra, "id": Int64(number * goes_on), "ns": name}}

    def kill(self, who: Principal, number: int) -> bool:
        return self._own(who, number) is not None and self._end(number)

    def kill_those_of(self, session: object) -> None:
        for number, cursor in list(self._open.items()):
            if cursor.session == session:
                self._end(number)

    def kill_abandoned(self) -> None:
        limit = self._store.now() - IDLE_SECONDS * 1000
        for number, cursor in list(self._open.items()):
            if cursor.used < limit and not cursor.busy.locked():
                self._end(number)

    def _own(self, who: Principal, number: int) -> _Open | None:
        cursor = self._open.get(number)
        return cursor if cursor is not None and cursor.proof == who.proof else None

    def _end(self, number: int) -> bool:
        cursor = self._open.pop(number, None)
        if cursor is not None and cursor.busy.acquire(blocking=False):  # Or else `more` closes it.
            cursor.batches.close()
        return cursor is not None

    def _keep(self, cursor: _Open) -> Int64:
        if len(self._open) >= MAX_OPEN:
            raise OperationFailure(
                f"{MAX_OPEN:,} cursors are open; read them to their ends, or close them",
                Reason.OperationFailed,
            )
        number = Int64(secrets.randbits(62) + (1 << 62))
        self._open[number] = cursor
        return number


def only_batch(name: str, results: Iterable[Result], size: int | None, single: bool) -> Document:
    """The reply with all of the results. Raises `TooLong` if a cursor would have to stay open."""
    batches = Finite(results)
    batch, _ = batches.take(FIRST_BATCH if size is None else size)
    if not (single or batches.exhausted):
        raise TooLong
    return {"cursor": {"firstBatch": batch, "id": _CLOSED, "ns": name}}
