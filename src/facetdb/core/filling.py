"""Filling an index that is `BUILDING` in the order of its entries, while writers go on.

In the order of the records, each step scatters its entries over the engine's tree, until every one
costs a page. So all are first read and sorted, and only then written. An entry is left out if the
change log shows that its record has changed since, and such records are entered last, as they are.

The index's progress moves only at the end. If this is cut off or gives up, the entries that it has
written are true, and `IndexedSource.fill` can still do the whole job.
"""

from __future__ import annotations

import heapq
import marshal
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import IO

from facetdb.core import cancelling, indexes
from facetdb.core.batches import batched, weighed
from facetdb.core.catalog import Index
from facetdb.core.indexes import IndexedSource
from facetdb.core.runners import Runner
from facetdb.core.store import Store
from facetdb.core.transaction import Pair, Transaction

Opener = Callable[[Transaction], IndexedSource]
"""It raises if the index is no longer there."""

_RUN_BYTES, _PAIR_BYTES, _BLOCKS_IN_A_RUN = 32 << 20, 130, 256
_MAX_CHANGED = 500_000


class _GiveUp(Exception):
    """There is no room to sort, or too much has changed to keep track of."""


def fill_sorted(runner: Runner, opener: Opener, index: Index) -> None:
    """Call `IndexedSource.fill` afterwards, which has nothing to do unless this gave up."""
    if not runner.store.engine.single_writer:
        return  # Only the write lock keeps a record from changing once the log has been read.
    with closing(_Sorter(runner.store)) as sorter, suppress(_GiveUp):
        _Filling(runner, opener, index).run(sorter)


class _Filling:
    def __init__(self, runner: Runner, opener: Opener, index: Index) -> None:
        self._runner, self._opener, self._index = runner, opener, index
        self._position, self._span = runner.read(
            lambda txn: (txn.position(), indexes.unfilled(txn, index))
        )
        self._changed: set[bytes] = set()
        """The keys of the span that have been written, from the start until `_position`."""

    def run(self, sorter: _Sorter) -> None:
        start, end = self._span
        while start < end:
            cancelling.settle(False)
            entries, start = self._runner.read(partial(self._gather, start, end))
            sorter.add(entries)
        step = indexes.FILL_BYTES, indexes.FILL_RECORDS
        for entries in weighed(sorter.sorted(), lambda pair: len(pair[0]), *step):
            self._write(partial(self._enter_unchanged, entries))
        for keys in batched(sorted(self._changed), indexes.FILL_RECORDS):
            self._write(partial(self._enter_anew, keys))
        self._write(lambda _, txn: indexes.end_filling(txn, self._index))

    def _write(self, step: Callable[[IndexedSource, Transaction], None]) -> None:
        def advance(txn: Transaction) -> None:
            step(self._opener(txn), txn)

        cancelling.settle(False)
        self._runner.write(advance)

    def _gather(self, start: bytes, end: bytes, txn: Transaction) -> tuple[list[Pair], bytes]:
        source, entries = self._opener(txn), list[Pair]()
        self._catch_up(txn)
        pairs, rest = indexes.next_step(txn, start, end)
        for keys, records in source.rows(txn, pairs):
            entries += source.entries(self._index, keys, records)
        return entries, rest

    def _enter_unchanged(
        self, entries: list[Pair], source: IndexedSource, txn: Transaction
    ) -> None:
        self._catch_up(txn)
        unchanged = [pair for pair in entries if pair[1] not in self._changed]
        if len(new := dict(unchanged)) == len(unchanged):
            present = txn.get_many(new)
            if all(new.pop(entry) == holder for entry, holder in present.items()):
                txn.insert_many(new)
                return
        self._enter_anew(sorted({key for _, key in unchanged}), source, txn)  # To name the repeat.

    def _enter_anew(self, keys: list[bytes], source: IndexedSource, txn: Transaction) -> None:
        for found, records in source.fetch(txn, keys):
            source.enter(txn, self._index, found, records)

    def _catch_up(self, txn: Transaction) -> None:
        """Before the transaction writes. What this learns holds even if that is then undone."""
        changed = txn.changed_since(self._position, *self._span)
        if changed is None or changed.ranges or len(self._changed) > _MAX_CHANGED:
            raise _GiveUp
        self._changed |= changed.keys
        self._position = txn.position()


class _Sorter:
    """What does not fit in memory goes to a scratch file, in sorted runs of blocks."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: list[Pair] = []
        self._weight = 0
        self._file: IO[bytes] | None = None
        self._runs: list[Iterable[Pair]] = []

    def add(self, pairs: list[Pair]) -> None:
        self._held += pairs
        self._weight += sum(map(len, chain.from_iterable(pairs))) + _PAIR_BYTES * len(pairs)
        if self._weight >= _RUN_BYTES:
            self._held.sort()
            blocks = batched(self._held, len(self._held) // _BLOCKS_IN_A_RUN + 1)
            places = list(map(self._put, blocks))
            self._runs.append(chain.from_iterable(map(self._get, places)))
            self._held, self._weight = [], 0

    def sorted(self) -> Iterable[Pair]:
        self._held.sort()
        return heapq.merge(self._held, *self._runs)

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # It would write what is no longer wanted.
                self._file.close()

    def _put(self, block: list[Pair]) -> tuple[int, int]:
        try:
            self._file = file = self._file or self._store.scratch_file()
            place = file.tell(), file.write(marshal.dumps(block))
            file.flush()
        except OSError:
            raise _GiveUp from None
        return place

    def _get(self, place: tuple[int, int]) -> list[Pair]:
        assert self._file is not None
        try:
            self._file.seek(place[0])
            block: list[Pair] = marshal.loads(self._file.read(place[1]))
        except OSError:
            raise _GiveUp from None
        return block
