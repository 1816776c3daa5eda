"""Tailable cursors, which stay open at the end of a capped collection for what is inserted next.

One holds no snapshot between batches: only the record id that it has reached.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from bson.raw_bson import RawBSONDocument

from facetdb.core.access import SELECT
from facetdb.core.runners import Runner
from facetdb.core.security import leases
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_int, unpack_int
from facetdb.models.documents import store
from facetdb.models.documents.capped import Capped
from facetdb.models.documents.errors import OperationFailure, Reason, bad_value
from facetdb.models.documents.language.scope import Run
from facetdb.models.documents.reads import Find
from facetdb.models.documents.values import codec
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.writes import Target

_BATCH_BYTES = 8 << 20


class Tail:
    """A `cursors.Batches`."""

    def __init__(self, runner: Runner, target: Target, find: Find, *, waits: bool) -> None:
        if find.sort and find.sort != {"$natural": 1}:
            raise bad_value("a tailable cursor reads in order of insertion, and takes no sort")
        self.waits = waits
        self._runner, self._target, self._find = runner, target, find
        self._reached = self._matched = 0
        self.lease: leases.Lease | None = None
        """The rights under which the last batch was read."""
        documents = runner.read(lambda txn: store.lookup(txn, *target, SELECT))
        if documents is not None and not isinstance(documents.whole, Capped):
            raise bad_value(f"a tailable cursor needs a capped collection, and {documents} is not")
        self._owner = documents and documents.container.id
        self.exhausted = documents is None

    def take(self, size: int | None) -> tuple[list[RawBSONDocument], Document]:
        if self.exhausted:
            return [], {}
        batch, self._reached, self._matched = self._runner.read(partial(self._read, size=size))
        self.exhausted = self._is_complete(self._matched)
        return batch, {}

    def close(self) -> None:
        self.exhausted = True

    def _is_complete(self, matched: int) -> bool:
        return 0 < self._find.limit <= matched - self._find.skip

    def _read(self, txn: Transaction, size: int | None) -> tuple[list[RawBSONDocument], int, int]:
        batch: list[RawBSONDocument] = []
        self.lease = leases.take(txn)
        reached, matched, room = self._reached, self._matched, _BATCH_BYTES
        for number, result in self._unread(txn):
            if len(batch) == size or self._is_complete(matched):
                break
            if result is not None and matched >= self._find.skip:
                room -= len(result)
                if batch and room < 0:
                    break
                batch.append(RawBSONDocument(result))
            reached, matched = number, matched + (result is not None)
        return batch, reached, matched

    def _unread(self, txn: Transaction) -> Iterator[tuple[int, bytes | None]]:
        """Each record's id, and its result if it matches."""
        documents = store.lookup(txn, *self._target, SELECT)
        if documents is None or documents.container.id != self._owner:
            raise OperationFailure(
                f"{self._target.name} was dropped or renamed while this cursor was open",
                Reason.QueryPlanKilled,
            )
        if self._is_overtaken(txn, documents):
            raise OperationFailure(
                f"documents were pushed out of {documents} before this cursor had read them",
                Reason.CappedPositionLost,
            )
        query, project = self._find.compile(Run(txn), self._target, documents.container)
        prefix, end = documents.span
        for key, stored in txn.scan(prefix + pack_int(self._reached + 1), end):
            document, result = codec.decode(stored), None
            if query.matches(document):
                result = codec.encode_result(project(document)) if project else stored
            yield unpack_int(key, len(prefix)), result

    def _is_overtaken(self, txn: Transaction, documents: store.Documents) -> bool:
        """Whether the next record was a hidden one must not show, so a veil loses it sooner."""
        whole, is_veiled = documents.whole, documents.container.veil is not None
        assert isinstance(whole, Capped)
        with txn.as_system():
            return 0 < self._reached < whole.meter(txn).evicted + is_veiled
