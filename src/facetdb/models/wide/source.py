"""A wide table as a stream of records, one for each version of each column.

Its bytes are shown as text, so that they join with other models; see `bytetext`. A text with an
escape does not sort as its row does, which narrowing must allow for.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from facetdb.core import expiry
from facetdb.core.access import SELECT
from facetdb.core.bytetext import parse, render
from facetdb.core.catalog import Container
from facetdb.core.columns import BIGINT, VARCHAR, Column
from facetdb.core.keyset import Range, merge
from facetdb.core.records import Conditions, Interval, Narrowing, Record, Rows, Source
from facetdb.core.security import labels, marks
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import open_bytes, pack_bytes, prefix_end
from facetdb.errors import Corrupt, InvalidArgument
from facetdb.models.wide import cells
from facetdb.models.wide.cells import EVERY, FAMILY_BYTES
from facetdb.models.wide.families import Families, names_by_prefix

_MAX_BOUND_BYTES = 64


class CellSource(Source):
    """Get one with `container.derived(CellSource)`."""

    columns: tuple[Column, ...] = (
        Column("row", VARCHAR, nullable=False),
        Column("family", VARCHAR, nullable=False),
        Column("qualifier", VARCHAR, nullable=False),
        Column("timestamp", BIGINT, nullable=False),
        Column("value", VARCHAR, nullable=False),
    )
    identity = ("row", "family", "qualifier", "timestamp")

    def __init__(self, container: Container) -> None:
        self.container = container
        self.name = container.name
        self.prefix = cells.table_prefix(container)
        self._names = names_by_prefix(container)
        granted = container.veil and container.veil.sight.granted(SELECT)
        self._families = {
            prefix: family
            for prefix, family in container.derived(Families).by_prefix.items()
            if not granted or self._names[prefix] in granted
        }
        self.lapses = any(family.lifetime for family in self._families.values())
        described = tuple((f.prefix, f.name, f.lifetime) for f in self._families.values())
        self.version = repr(described).encode()

    def decode(self, key: bytes, value: bytes) -> Record:
        family = self._names.get(key[:FAMILY_BYTES])
        if family is None:
            raise Corrupt(f"the cell {key.hex()} of {self} belongs to no family")
        _, row, qualifier, timestamp, content = cells.decode(key, value)
        return {
            "row": render(row),
            "family": family,
            "qualifier": render(qualifier),
            "timestamp": timestamp,
            "value": render(content),
        }

    def rows(self, txn: Transaction, pairs: Sequence[Pair]) -> Iterator[Rows]:
        if self.lapses:
            pairs = [pair for pair in pairs if not self.has_expired(txn, pair[0])]
        return super().rows(txn, pairs)

    def has_expired(self, txn: Transaction, key: bytes) -> bool:
        family = self._families.get(key[:FAMILY_BYTES])
        return family is not None and cells.timestamp_of(key) < family.oldest(txn)

    def narrow(self, txn: Transaction, conditions: Conditions) -> Narrowing | None:
        """Use conditions on the row, on the family, or on both."""
        rows, named = conditions.get(("row",)), conditions.get(("family",))
        families = [
            prefix
            for prefix in self._families
            if named is None or any(_contains(interval, self._names[prefix]) for interval in named)
        ]
        if rows is None and len(families) == len(self._families):
            return None
        spans = [EVERY] if rows is None else merge(s for one in rows for s in _row_spans(one))
        keys = (
            key
            for prefix in families
            for start, end in spans
            for key, _ in txn.scan(prefix + start, prefix + end)
        )
        return Narrowing("key", keys)

    def check(self, txn: Transaction) -> Iterator[str]:
        """Decode every cell, and hold it against its family and the schedule of expiry."""
        column, count, mortal = b"\xff", 0, 0
        expected = marks.has_labelled_cells(txn, self.container)
        for key, value in txn.scan(*self.span):
            record = self.decode(key, value)
            if (label := cells.label_of(value)) and not (expected and _is_label(label)):
                yield f"{_column_in(record)} has a label that is malformed, or is not enforced"
            family = self._families.get(key[:FAMILY_BYTES])
            if family is None:
                yield f"{_column_in(record)} outlived its family"
                continue
            if not key.startswith(column):
                column, count = cells.column_of(key), 0
            count += 1
            if count - 1 == family.max_versions:
                yield f"{_column_in(record)} has more than its {family.max_versions} versions"
            if family.lifetime is not None:
                mortal += 1
                if not expiry.is_scheduled(txn, key, record["timestamp"] + family.lifetime):
                    yield f"{_column_in(record)} has a version that is not scheduled to expire"
        scheduled = sum(key.startswith(self.prefix) for key in expiry.keys_due(txn))
        if scheduled > mortal:
            yield f"{scheduled:,} cells are scheduled to expire, but only {mortal:,} can"


def _column_in(record: Record) -> str:
    return f"{record['family']}:{record['qualifier']:.80} of the row {record['row']:.80}"


def _is_label(text: str) -> bool:
    try:
        labels.check(text)
    except InvalidArgument:
        return False
    return True


def _contains(interval: Interval, text: str) -> bool:
    low, high = interval
    return (low is None or low <= text) and (high is None or text <= high)


def _row_spans(interval: Interval) -> list[Range]:
    """Ranges of packed rows that hold every row whose text lies in the interval."""
    if interval.low is not None and interval.low == interval.high:
        return [(row := pack_bytes(parse(interval.low)), prefix_end(row))]
    # No row is less than its text, up to an escaped backslash.
    low = "".join((interval.low or "").partition("\\x5c")[:2]).encode()
    if interval.high is None:
        return [(pack_bytes(low), EVERY[1])]
    return _sorted_between(low, interval.high.encode())


def _sorted_between(low: bytes, high: bytes) -> list[Range]:
    """A row above `high` has a text below it only if the row is a part of `high` and then a byte
    that is escaped, where `high` goes on with a backslash or more.
    """
    stem = high[:_MAX_BOUND_BYTES]
    end = prefix_end(pack_bytes(high)) if stem == high else open_bytes(stem)[1]
    spans = [(pack_bytes(low), end)]
    for at, byte in enumerate(stem):
        if byte >= ord("\\") and stem[:at] + b"\\y" > low:
            spans.append((open_bytes(stem[:at] + b"\x80")[0], open_bytes(stem[:at])[1]))
            if byte == ord("\\"):
                spans.append(open_bytes(stem[:at] + b"\\x"))
    return spans
