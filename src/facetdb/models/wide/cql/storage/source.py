"""A CQL table as SQL, export and the change feed see it: a typed record for each row.

A partition's static values are in each of its records, or in one of their own if it has no rows.
So a write to one key can change the records of others, which `reach` tells the mirror.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

from facetdb.core import columns, indexes
from facetdb.core.catalog import Container
from facetdb.core.columns import fold
from facetdb.core.keyset import KeySet, Range
from facetdb.core.records import Conditions, Interval, Narrowing, Record, Rows, Source
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import prefix_end, successor
from facetdb.errors import Error
from facetdb.models.wide.cql.schema import tables
from facetdb.models.wide.cql.schema.tables import Column
from facetdb.models.wide.cql.storage import indexing, layout, rows
from facetdb.models.wide.cql.storage.reader import Reader
from facetdb.models.wide.cql.storage.rows import Row

_MAX_KEYS = 5000
_ORDERED = {"tinyint", "smallint", "int", "bigint", "text", "ascii", "blob", "date", "timestamp"}
"""The types that SQL and CQL sort alike."""
_EXACT = _ORDERED | {"boolean", "uuid", "timeuuid"}
"""Those in which values that SQL finds equal have the same bytes."""


class RowSource(Source):
    lapses = True

    def __init__(self, container: Container) -> None:
        self._table = table = tables.of(container)
        self.container, self.name = container, container.name
        self.prefix = layout.spaces(table).rows
        self._names = _distinct_names(table.columns)
        self.columns = tuple(
            columns.Column(name, column.type.column_type, not self._is_required(column))
            for column, name in self._names.items()
        )
        self.identity = tuple(self._names[column] for column in table.key)
        self.version = rows.encode([column.slot for column in table.columns])
        self._fields = [(name, c.slot, c.type.to_sql) for c, name in self._names.items()]

    def decode(self, key: bytes, value: bytes) -> Record:
        """As the row was written, without the static values of its partition."""
        row = rows.decode(value)
        return self._record(row + (None,) * (self._table.width - len(row)))

    def rows(self, txn: Transaction, pairs: Sequence[Pair]) -> Iterator[Rows]:
        reader = Reader(txn, self._table)
        keys, found = reader.decode(pairs)
        if self._table.statics or self._table.dropped:
            keys, found = self._joined(reader, keys, found)
        yield Rows(list(keys), list(map(self._record, found)))

    def reach(self, txn: Transaction, written: KeySet) -> KeySet:
        if not self._table.statics:
            return written
        heads = {key[: layout.partition_end(key)] for key in written.keys}
        spans = [(successor(head), prefix_end(head)) for head in sorted(heads & written.keys)]
        reached = KeySet(written.keys | heads, written.ranges)
        for span, pairs in zip(spans, txn.scan_few(spans, _MAX_KEYS), strict=True):
            if pairs is None:
                reached.ranges.append(span)
            else:
                reached.keys.update(key for key, _ in pairs)
        return reached

    def narrow(self, txn: Transaction, conditions: Conditions) -> Narrowing | None:
        """Use the partition key, then the first clustering column; or else an index."""
        table = self._table
        points = [self._points(column, conditions) for column in table.partition]
        if None not in points and prod(len(each or ()) for each in points) <= _MAX_KEYS:
            heads = [self._head(values) for values in product(*(each or () for each in points))]
            rests = self._spans(conditions) if table.clustering else [layout.WHOLE]
            spans = [(head + start, head + end) for head in heads if head for start, end in rests]
            pages = txn.pages_within(spans)
            return Narrowing("key", (key for pairs in pages for key, _ in pairs))
        for index in table.indexes:
            entry, column, part, _ = index
            values = self._points(column, conditions)
            if values is not None and not part and column.kind in ("regular", "clustering"):
                terms = {indexing.term_of(column.type, value, index.fold) for value in values}
                found = (indexes.record_keys(txn, entry, t, prefix_end(t)) for t in terms)
                keys = (key for each in found for page in each for key in page)
                return Narrowing(f"index {entry.name}", keys)
        return None

    def _is_required(self, column: Column) -> bool:
        return column.kind == "partition_key" or (column.is_key and not self._table.statics)

    def _record(self, row: Row) -> Record:
        return {
            name: value if (value := row[slot]) is None or convert is None else convert(value)
            for name, slot, convert in self._fields
        }

    def _joined(
        self, reader: Reader, keys: Sequence[bytes], found: Sequence[Row]
    ) -> tuple[list[bytes], list[Row]]:
        table = self._table
        heads = [key[: layout.partition_end(key)] for key in keys]
        fetched = reader.fetch(list(dict.fromkeys(heads)) if table.statics else [])
        statics = {key: row for batch in fetched for key, row in zip(*batch, strict=True)}
        occupied = {head for head, key in zip(heads, keys, strict=True) if head != key}
        shown, joined = [], []
        for head, key, row in zip(heads, keys, found, strict=True):
            if key != head and head in statics:
                row = rows.with_static(row, statics[head], table.statics)
            elif key == head and table.clustering and (head in occupied or _has_rows(reader, head)):
                continue
            shown.append(key)
            joined.append(row)
        return shown, joined

    def _head(self, values: Sequence[Any]) -> bytes | None:
        try:
            return self.prefix + layout.partition(self._table.partition, values)
        except Error:  # No row can have that key.
            return None

    def _points(self, column: Column, conditions: Conditions) -> list[Any] | None:
        intervals = conditions.get((self._names[column],))
        if intervals is None or column.type.name not in _EXACT:
            return None
        if not all(interval.is_point for interval in intervals):
            return None
        values = [_value(column, interval.low) for interval in intervals]
        return None if None in values else values

    def _spans(self, conditions: Conditions) -> list[Range]:
        column = self._table.clustering[0]
        if (points := self._points(column, conditions)) is not None:
            terms = [layout.clustering([column], [value]) for value in points]
            return [(term, prefix_end(term)) for term in terms]
        intervals = conditions.get((self._names[column],))
        if intervals is None or column.type.name not in _ORDERED:
            return [layout.WHOLE]
        return [_span(column, interval) for interval in intervals]


def _span(column: Column, interval: Interval) -> Range:
    bounds = [None if bound is None else _value(column, bound) for bound in interval]
    low, high = (None if v is None else layout.clustering([column], [v]) for v in bounds)
    low, high = (high, low) if column.descending else (low, high)
    return low or b"", b"\xff" if high is None else indexing.below(high, True)[1]


def _value(column: Column, given: Any) -> Any:
    """None unless the type has exactly this value."""
    try:
        value = column.type.from_python(given)
        layout.clustering([column], [value])
        return value if (column.type.to_sql or (lambda same: same))(value) == given else None
    except Error:
        return None


def _has_rows(reader: Reader, head: bytes) -> bool:
    return any(keys for keys, _ in reader.scan(successor(head), prefix_end(head), False, 1))


def _distinct_names(listed: Sequence[Column]) -> dict[Column, str]:
    """SQL ignores case, so a name that repeats an earlier one but for that gains an underscore."""
    names: dict[Column, str] = {}
    taken: set[str] = set()
    for column in sorted(listed, key=lambda column: column.slot):
        name = column.name
        while fold(name) in taken:
            name += "_"
        taken.add(fold(name))
        names[column] = name
    return {column: names[column] for column in listed}
