"""Finding the rows that a WHERE clause admits, in Cassandra's order.

Each comes with its partition's static values. A partition that has those and no rows is shown as
one row, unless the clause asks anything of rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

from facetdb.core.keyset import Range
from facetdb.core.tuples import prefix_end, successor
from facetdb.models.wide.cql.run import Run
from facetdb.models.wide.cql.running.restrictions import Test
from facetdb.models.wide.cql.running.where import Where, limit_keys
from facetdb.models.wide.cql.schema.tables import Secondary
from facetdb.models.wide.cql.storage import indexing, layout
from facetdb.models.wide.cql.storage.reader import Batch, Reader
from facetdb.models.wide.cql.storage.rows import Row, with_static

_MAX_FIRST = 1024


class Finder:
    """One search. `after` is the key of the last row of the page before, if there was one."""

    def __init__(
        self, reader: Reader, where: Where, run: Run, reverse: bool, after: bytes, wanted: int
    ) -> None:
        self._reader, self._where, self._run = reader, where, run
        self._reverse, self._after = reverse, after
        self._first = min(wanted, _MAX_FIRST)
        self._statics = where.table.statics
        self._rests = [rest for rest, _ in where.rows(run)] if where.names_rows else None
        self._spans = where.spans(run) if self._rests is None else []
        self._tests: list[Test] = []
        loose = [*where.clustering[len(where.leading) :], *where.others]
        for each in loose if where.names_partitions else [*where.partition, *loose]:
            self._tests += each.tests(run, where.table.indexes)
        self._shows_lone = bool(self._statics) and not (
            where.clustering or any(each.columns[0].kind == "regular" for each in where.others)
        )
        self.done_with = b""
        """The caller sets it to a partition's key when it wants no more of that partition."""

    def is_futile(self, shows_statics: bool) -> bool:
        """Whether the keys alone show that nothing can be found."""
        some = self._spans if self._rests is None else self._rests or shows_statics
        return not (some and self._where.partitions(self._run))

    def batches(self) -> Iterator[Batch]:
        where, prefix = self._where, self._reader.prefix
        found: Iterable[Batch] | None = None
        if where.names_partitions:
            heads = [prefix + partition for partition, _ in where.partitions(self._run)]
            limit_keys(self._run, len(heads) * len(self._rests or self._spans))
            if where.others and len(heads) == 1 and self._rests is None and not self._reverse:
                found = self._indexed(heads[0], prefix_end(heads[0]))
            if self._after:
                head = self._after[: layout.partition_end(self._after)]
                heads = heads[heads.index(head) :] if head in heads else []
            found = found or self._named(heads)
        else:
            start, end = (prefix + bound for bound in where.tokens(self._run))
            found = self._indexed(start, end) or self._joined(self._scan(start, end))
        return map(self._filtered, found) if self._tests else iter(found)

    def _filtered(self, batch: Batch) -> Batch:
        pairs = list(zip(*batch, strict=True))
        for test in self._tests:
            pairs = [pair for pair in pairs if test(pair[1])]
        return [key for key, _ in pairs], [row for _, row in pairs]

    # Partitions that are known

    def _named(self, heads: Sequence[bytes]) -> Iterator[Batch]:
        if self._rests is not None and not self._statics:
            return self._reader.fetch([key for head in heads for key in self._keys(head)])
        return chain.from_iterable(map(self._partition, heads))

    def _keys(self, head: bytes) -> list[bytes]:
        keys, after = [head + rest for rest in self._rests or ()], self._after
        if after.startswith(head):
            keys = [key for key in keys if (key < after if self._reverse else key > after)]
        return keys[::-1] if self._reverse else keys

    def _partition(self, head: bytes) -> Iterator[Batch]:
        static = self._reader.get(head) if self._statics else None
        empty = not self._after.startswith(head)
        for keys, rows in self._rows(head):
            if static is not None:
                rows = [with_static(row, static, self._statics) for row in rows]
            empty = empty and not rows
            yield keys, rows
            if self.done_with == head:
                return
        if empty and static is not None and self._shows_lone:
            yield [head], [static]

    def _rows(self, head: bytes) -> Iterator[Batch]:
        if self._rests is not None:
            yield from self._reader.fetch(self._keys(head))
        after = self._after if self._after.startswith(head) else None
        for start, end in reversed(self._spans) if self._reverse else self._spans:
            start, end = head + start, head + end
            if after is not None and self._reverse:
                end = min(end, after)
            elif after is not None:
                start = max(start, successor(after))
            yield from self._reader.scan(start, end, self._reverse, self._first)

    # Rows of many partitions, in order of key

    def _scan(self, start: bytes, end: bytes) -> Iterator[Batch]:
        """It leaps over the rest of a partition that the caller is done with."""
        batches = self._reader.scan(max(start, successor(self._after)), end, False, self._first)
        while (batch := next(batches, None)) is not None:
            yield batch
            if self.done_with and batch[0] and batch[0][-1].startswith(self.done_with):
                batches = self._reader.scan(prefix_end(self.done_with), end, False, 16)

    def _joined(self, batches: Iterable[Batch], *, scanned: bool = True) -> Iterator[Batch]:
        """Apply the clustering's restrictions, and join rows with their static rows.

        If they were `scanned`, those come first in their partitions.
        """
        if not (self._statics or self._where.leading):
            yield from batches
            return
        head, lone = b"\xff", False
        static: Row | None = None
        for batch in batches:
            keys, rows = [], []
            for key, row in zip(*batch, strict=True):
                if not key.startswith(head):
                    if lone and static is not None:
                        keys.append(head)
                        rows.append(static)
                    head = key[: layout.partition_end(key)]
                    unseen = self._statics and (not scanned or self._after.startswith(head))
                    static = self._reader.get(head) if unseen else None
                lone = key == head and bool(self._statics) and self._shows_lone
                if key == head and self._statics:
                    static = row
                elif self._admits(key[len(head) :]):
                    keys.append(key)
                    rows.append(row if static is None else with_static(row, static, self._statics))
            yield keys, rows
        if lone and static is not None:
            yield [head], [static]

    def _admits(self, rest: bytes) -> bool:
        if self._rests is not None:
            return rest in self._rests
        return any(start <= rest < end for start, end in self._spans)

    # Through an index

    def _indexed(self, start: bytes, end: bytes) -> Iterator[Batch] | None:
        chosen = self._choose(start, end) if self._where.table.indexes else None
        if chosen is None:
            return None
        index, pages = chosen
        if index.column.kind in ("regular", "clustering"):
            return self._joined(chain.from_iterable(map(self._reader.fetch, pages)), scanned=False)
        heads = groupby(key[: layout.partition_end(key)] for key in chain.from_iterable(pages))
        return chain.from_iterable(self._partition(head) for head, _ in heads)

    def _choose(self, start: bytes, end: bytes) -> tuple[Secondary, Iterable[list[bytes]]] | None:
        """An index, and the keys to which it narrows the search. Equality is preferred."""
        run, where, after = self._run, self._where, self._after
        served = [
            (each, index)
            for each in (*where.others, *where.clustering, *where.partition)
            for index in where.table.indexes
            if len(each.columns) == 1 and each.is_served_by(index)
        ]
        for each, index in sorted(served, key=lambda pair: pair[0].kind == "slice"):
            by_row = index.column.kind in ("regular", "clustering")
            resumed = after and (
                successor(after) if by_row else after[: layout.partition_end(after)]
            )
            keys: Range = max(start, resumed), end
            type = index.column.type
            if each.kind != "slice":
                terms = [
                    indexing.term_of(type, values[0], index.fold) for values in each.choices(run)
                ]
                terms += [
                    term(run, index.fold) for part, term in each.members if part == index.part
                ]
                return index, indexing.equal(run.txn, index, terms[0], keys)
            sides = [
                (indexing.above if sign[0] == ">" else indexing.below)(
                    type.term(values(run)[0]), sign[-1] == "="
                )
                for sign, values in each.bounds
            ]
            span = max(side[0] for side in sides), min(side[1] for side in sides)
            if (found := indexing.between(run.txn, index, span)) is not None:
                return index, [[key for key in found if keys[0] <= key < keys[1]]]
        return None
