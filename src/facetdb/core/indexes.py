"""Secondary indexes, for every model.

    (index, 0) | term | record's key  -> record's key
    (index, 0) | term                 -> record's key      if unique, and the term not `Shared`
    (index, 1)                        -> [start, end]      the records that a build has yet to enter

A model turns a record into terms: packed tuples, one for each value under which the record should
be found. Invariant: an entry exists exactly when its record has that term. While an index is
`BUILDING`, writers maintain it and readers must not use it, for the records within [start, end)
may lack entries.

An index only narrows. Whoever reads through one applies the filter again.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import repeat
from operator import add
from typing import Self

from facetdb.core import layout, values
from facetdb.core.catalog import Container, Index
from facetdb.core.records import Record, Source
from facetdb.core.security.veils import Veil
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import prefix_end, successor
from facetdb.errors import DuplicateKey, Error

NewRecord = tuple[bytes, bytes, Record]
"""A key, the value to store, and the record that the value encodes."""

BUILDING = "building"
"""Among an index's options until `fill` has completed it."""
NO_NEW_REPEATS = "no new repeats"
"""Among the options of an index that is to become unique. It spares terms that begin with 00."""

FILL_RECORDS, FILL_BYTES = 1000, 4 << 20


class Shared(bytes):
    """A term that many records may have even in a unique index, as SQL's NULL may."""

    __slots__ = ()


def prefix(index: Index) -> bytes:
    return layout.space(index.id, 0)


def record_keys(
    txn: Transaction, index: Index, start: bytes, end: bytes, *, reverse: bool = False
) -> Iterator[list[bytes]]:
    """The keys of the records with a term in [start, end), in order of term, a page at a time.

    For the terms that equal or begin with `term`, give `term` and `prefix_end(term)`.
    """
    base = prefix(index)
    for pairs in txn.pages(base + start, base + end, reverse=reverse):
        yield [key for _, key in pairs]


class IndexedSource(Source):
    """A source with one record to a key, written through these methods to keep its indexes true.

    A write that raises may be half done, so its operation must fail or be undone. Where the
    container is veiled, a write goes to the whole record and to every index, beneath the veil.
    """

    chosen_keys = False
    """Whether users choose the keys, as with a primary key, so that one may be taken."""

    @property
    def indexes(self) -> Sequence[Index]:
        return self.container.indexes

    @property
    def whole(self) -> Self:
        """The source beneath any veil, for use within `Transaction.as_system`."""
        make: Callable[[Container], Self] = type(self)
        return self.container.whole.derived(make)

    def stored(self, txn: Transaction, key: bytes) -> tuple[bytes, Record]:
        """The value and the record under a key that has one."""
        value = txn.get(key)
        assert value is not None
        return value, self.decode(key, value) or {}

    def terms(self, index: Index, record: Record) -> Collection[bytes]:
        """The record's distinct terms in an index. None at all leaves it out of the index."""
        raise NotImplementedError

    def sole_terms(self, index: Index, records: Sequence[Record]) -> list[bytes] | None:
        """The term of each record, if it is quick to tell that each has one, and none `Shared`."""
        return None

    def duplicate(self, index: Index | None, record: Record) -> Exception:
        """The error for a record that repeats a unique term, or its key if `index` is None."""
        what = "key" if index is None else f"value in the unique index {index.name}"
        return DuplicateKey(f"{self} already has a record with this {what}")

    def count(self, txn: Transaction) -> int:
        if self.expiry or txn.buffered(*self.span):
            return super().count(txn)
        return txn.measure(*self.span)[0]

    def insert(self, txn: Transaction, key: bytes, value: bytes, record: Record) -> None:
        if (veil := self.container.veil) is not None:
            with txn.as_system():
                veil.check_new(txn, [(key, value)])
                self.whole.insert(txn, key, value, record)
            return
        if not self.chosen_keys:
            txn.insert(key, value)
        elif not txn.claim(key, value):
            raise self.duplicate(None, record)
        for index in self.indexes:
            self._add(txn, index, key, record, self.terms(index, record))

    def insert_many(
        self, txn: Transaction, rows: Sequence[NewRecord], *, keep_going: bool = False
    ) -> list[tuple[int, Exception]]:
        """Insert in order, with one read for all of them; a few thousand at a time is best.

        Returns the position and error of each refused row, which leaves nothing. Unless
        `keep_going`, the rows after the first of those are not tried.
        """
        if (veil := self.container.veil) is not None:
            with txn.as_system():
                veil.check_new(txn, [row[:2] for row in rows])
                return self.whole.insert_many(txn, rows, keep_going=keep_going)
        singly = any(NO_NEW_REPEATS in index.options for index in self.indexes)
        if rows and not singly and self._insert_plainly(txn, rows):
            return []
        own = [(None, [[row[0]] for row in rows])] if self.chosen_keys else []
        entries = [(index, self._entry_lists(index, rows)) for index in self.indexes]
        if singly:
            return self._insert_singly(txn, rows, keep_going)
        guarded = [*own, *(pair for pair in entries if pair[0].unique)]
        wanted = [entry for _, lists in guarded for found in lists for entry in found]
        taken = set(txn.get_many(wanted))
        refused: list[tuple[int, Exception]] = []
        accepted: Sequence[int] = range(len(rows))
        if taken or len(set(wanted)) < len(wanted):
            accepted = []
            for at, row in enumerate(rows):
                clashes = [index for index, lists in guarded if not taken.isdisjoint(lists[at])]
                if not clashes:
                    accepted.append(at)
                    taken.update(entry for _, lists in guarded for entry in lists[at])
                    continue
                refused.append((at, self.duplicate(clashes[0], row[2])))
                if not keep_going:
                    break
        pairs = {rows[at][0]: rows[at][1] for at in accepted}
        for _, lists in entries:
            pairs.update({entry: rows[at][0] for at in accepted for entry in lists[at]})
        txn.insert_many(pairs)
        return refused

    def replace(self, txn: Transaction, key: bytes, value: bytes, old: Record, new: Record) -> None:
        """`old` must be the record as `txn` now has it."""
        if (veil := self.container.veil) is not None:
            self._replace_beneath(txn, veil, key, value)
            return
        txn.put(key, value)
        for index in self.indexes:
            before, after = set(self._due(index, old)), set(self.terms(index, new))
            _remove(txn, index, key, before - after)
            self._add(txn, index, key, new, after - before)

    def delete(self, txn: Transaction, key: bytes, old: Record) -> None:
        if (veil := self.container.veil) is not None:
            with txn.as_system():
                stored, record = self.whole.stored(txn, key)
                veil.check_deletion(txn, key, stored)
                self.whole.delete(txn, key, record)
            return
        txn.delete(key)
        for index in self.indexes:
            _remove(txn, index, key, self._due(index, old))

    def build(self, txn: Transaction, index: Index) -> None:
        """Fill a new index from the records that are already there."""
        for keys, records in self.scan(txn, *self.span):
            self.enter(txn, index, keys, records)

    def begin_filling(self, txn: Transaction, index: Index) -> None:
        """Call it in the transaction that lists an index as `BUILDING`."""
        for last, _ in txn.scan(*self.span, reverse=True, limit=1):
            txn.put(_progress(index), values.encode([self.span[0], successor(last)]))

    def fill(self, txn: Transaction, index: Index) -> bool:
        """Enter a few more records in an index that is `BUILDING`, and say if it is complete."""
        start, end = unfilled(txn, index)
        pairs, rest = next_step(txn, start, end)
        for keys, records in self.rows(txn, pairs):
            self.enter(txn, index, keys, records)
        if rest < end:
            txn.put(_progress(index), values.encode([rest, end]))
        elif end:
            end_filling(txn, index)
        return rest >= end

    def entries(self, index: Index, keys: Sequence[bytes], records: Sequence[Record]) -> list[Pair]:
        """Each entry that the records should have, with its record's key."""
        if records and (terms := self.sole_terms(index, records)) is not None:
            found = map(add, repeat(prefix(index)), terms)
            return list(zip(found if index.unique else map(add, found, keys), keys, strict=True))
        return [
            (_entry(index, term, key), key)
            for key, record in zip(keys, records, strict=True)
            for term in self.terms(index, record)
        ]

    def check(self, txn: Transaction) -> Iterator[str]:
        """Decode every record, and describe each way in which an index differs from them."""
        counts = dict.fromkeys((index.id for index in self.indexes), 0)
        lacking = {index.id: unfilled(txn, index) for index in self.indexes}
        for keys, records in self.scan(txn, *self.span):
            for index in self.indexes:
                expected = [
                    (_entry(index, term, key), key)
                    for key, record in zip(keys, records, strict=True)
                    for term in self._due(index, record)
                ]
                found = txn.get_many(entry for entry, _ in expected)
                start, end = lacking[index.id]
                for entry, key in expected:
                    if found.get(entry) == key:
                        counts[index.id] += 1
                    elif not start <= key < end:
                        yield f"index {index.name} lacks an entry for record {key.hex()}"
        for index in self.indexes:
            total = sum(map(len, txn.pages(prefix(index), prefix_end(prefix(index)))))
            if extra := total - counts[index.id]:
                yield f"index {index.name} has {extra} entries that match no record"

    def _replace_beneath(self, txn: Transaction, veil: Veil, key: bytes, value: bytes) -> None:
        whole = self.whole
        with txn.as_system():
            stored, old = whole.stored(txn, key)
            value = veil.merged(txn, key, stored, value)
            veil.check_new(txn, [(key, value)])
            new = whole.decode(key, value) or {}
            try:
                whole.replace(txn, key, value, old, new)
            except DuplicateKey:
                if any(index.unique and veil.hides_index(index) for index in whole.indexes):
                    raise veil.collision(txn) from None  # Its message would have hidden values.
                raise

    def _due(self, index: Index, record: Record) -> Collection[bytes]:
        """The terms of a stored record. An index that is being built may yet refuse it."""
        try:
            return self.terms(index, record)
        except Error:
            if BUILDING in index.options:
                return ()
            raise

    def enter(
        self, txn: Transaction, index: Index, keys: Sequence[bytes], records: Sequence[Record]
    ) -> None:
        """Give stored records the entries that they lack in a new index."""
        pairs: dict[bytes, bytes] = {}
        owners: dict[bytes, Record] = {}
        for key, record in zip(keys, records, strict=True):
            for term in self.terms(index, record):
                entry = _entry(index, term, key)
                if entry in pairs:
                    raise self.duplicate(index, record)
                pairs[entry], owners[entry] = key, record
        if index.unique or BUILDING in index.options:
            for entry, holder in txn.get_many(pairs).items():
                if pairs.pop(entry) != holder:
                    raise self.duplicate(index, owners[entry])
        txn.insert_many(pairs)

    def _insert_plainly(self, txn: Transaction, rows: Sequence[NewRecord]) -> bool:
        """Insert all, if each has one term in each index and none is refused. Else do nothing."""
        keys, stored, records = zip(*rows, strict=True)
        pairs, guarded = dict(zip(keys, stored, strict=True)), [*keys] if self.chosen_keys else []
        for index in self.indexes:
            if (terms := self.sole_terms(index, records)) is None:
                return False
            entries = list(map(add, repeat(prefix(index)), terms))
            if index.unique:
                guarded += entries
            pairs.update(
                zip(entries if index.unique else map(add, entries, keys), keys, strict=True)
            )
        if len(pairs) < len(rows) * (1 + len(self.indexes)) or txn.get_many(guarded):
            return False
        txn.insert_many(pairs)
        return True

    def _insert_singly(
        self, txn: Transaction, rows: Sequence[NewRecord], keep_going: bool
    ) -> list[tuple[int, Exception]]:
        refused: list[tuple[int, Exception]] = []
        for at, (key, value, record) in enumerate(rows):
            insert = partial(IndexedSource.insert, self, key=key, value=value, record=record)
            try:
                txn.atomically(insert)
            except DuplicateKey as error:
                refused.append((at, error))
                if not keep_going:
                    break
        return refused

    def _entry_lists(self, index: Index, rows: Sequence[NewRecord]) -> list[list[bytes]]:
        base, terms = prefix(index), self.terms
        if index.unique:
            return [
                [base + t + row[0] if type(t) is Shared else base + t for t in terms(index, row[2])]
                for row in rows
            ]
        return [[base + term + row[0] for term in terms(index, row[2])] for row in rows]

    def _add(
        self, txn: Transaction, index: Index, key: bytes, record: Record, terms: Collection[bytes]
    ) -> None:
        for term in terms:
            if not index.unique:
                if NO_NEW_REPEATS in index.options and _is_taken(txn, index, term):
                    raise self.duplicate(index, record)
                txn.insert(_entry(index, term, key), key)
            elif not txn.claim(_entry(index, term, key), key):
                raise self.duplicate(index, record)


def _entry(index: Index, term: bytes, key: bytes) -> bytes:
    alone = index.unique and type(term) is not Shared
    return prefix(index) + term if alone else prefix(index) + term + key


def _remove(txn: Transaction, index: Index, key: bytes, terms: Collection[bytes]) -> None:
    entries = [_entry(index, term, key) for term in terms]
    if BUILDING in index.options:  # The record may not be entered yet, and its term be another's.
        entries = [entry for entry, holder in txn.get_many(entries).items() if holder == key]
    for entry in entries:
        txn.delete(entry)


def _is_taken(txn: Transaction, index: Index, term: bytes) -> bool:
    start = prefix(index) + term
    return term[0] != 0 and any(txn.scan(start, prefix_end(start), limit=1))


def _progress(index: Index) -> bytes:
    return layout.space(index.id, 1)


def unfilled(txn: Transaction, index: Index) -> tuple[bytes, bytes]:
    """The range of the records that may still lack their entries."""
    stored = txn.get(_progress(index)) if BUILDING in index.options else None
    start, end = values.decode(stored) if stored else (b"", b"")
    return start, end


def next_step(txn: Transaction, start: bytes, end: bytes) -> tuple[list[Pair], bytes]:
    """As much of a range as one step of a build takes, and where the rest begins."""
    taken: list[Pair] = []
    weight = 0
    for pairs in txn.pages(start, end):
        taken += pairs
        weight += sum(len(value) for _, value in pairs)
        if len(taken) >= FILL_RECORDS or weight >= FILL_BYTES:
            return taken, successor(pairs[-1][0])
    return taken, end


def end_filling(txn: Transaction, index: Index) -> None:
    """Record that no record lacks its entries."""
    txn.delete(_progress(index))
