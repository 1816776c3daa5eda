"""Reading the cells of one family, in either direction, a page at a time.

A walk leaps over what is not wanted: the rest of a row, the qualifiers between two ranges, a
column's history. It does so once `FEW` such keys have come in a row, so narrow rows cost no more
reads than a plain scan, and a wide row costs about as much as the part of it that is wanted.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from facetdb.core.keyset import Range
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import pack_bytes, prefix_end
from facetdb.models.wide.cells import (
    END_OF_TIME,
    EVERY,
    FAMILY_BYTES,
    FEW,
    Family,
    column_key,
    column_of,
    decode,
    read_together,
    timestamp_of,
    version_key,
)

Cell = tuple[bytes, bytes, bytes, int, bytes]
"""Row, family, qualifier, timestamp and value."""


class Window(NamedTuple):
    """Of each column, the newest `versions` from the timestamp `oldest` up to but not `before`."""

    oldest: int = 0
    before: int = END_OF_TIME
    versions: int = 1


class Walk:
    """Columns come in order, or in reverse. The versions of each always come newest first."""

    __slots__ = ("_before", "_edges", "_family", "_oldest", "_txn", "_versions", "finished")

    def __init__(
        self,
        txn: Transaction,
        family: Family,
        window: Window,
        qualifiers: Sequence[Range] | None = None,
    ) -> None:
        """`qualifiers` are ranges of packed ones, in order and apart. Expired cells are hidden."""
        self._txn, self._family = txn, family
        self._oldest, self._before, self._versions = window
        if family.lifetime is not None:
            self._oldest = max(self._oldest, family.oldest(txn))
        self._edges = None if qualifiers is None else list(chain.from_iterable(qualifiers))
        self.finished = b""
        """Set it to a row of which no more is wanted. A page of that row may still come."""

    def column(self, row: bytes, qualifier: bytes) -> list[Cell]:
        return list(self._cells(self._history(column_key(self._family, row, qualifier))))

    def columns(self, row: bytes, qualifiers: Collection[bytes]) -> list[Cell]:
        columns = sorted(column_key(self._family, row, qualifier) for qualifier in qualifiers)
        pairs = read_together(self._txn, columns)
        if pairs is None:
            pairs = [pair for column in columns for pair in self._history(column)]
        return [cell for cell in self._cells(pairs) if cell[2] in qualifiers]

    def row(self, row: bytes, reverse: bool = False) -> Iterator[Cell]:
        return self._wanted(chain.from_iterable(self._pages(*self._extent(row), reverse)), reverse)

    def each_row(self, rows: Sequence[bytes]) -> list[Iterator[Cell]]:
        """`row` for several, with one read for all that are narrow."""
        found = self._txn.scan_few(list(map(self._extent, rows)), FEW)
        return [
            self.row(row) if pairs is None else self._wanted(pairs, False)
            for row, pairs in zip(rows, found, strict=True)
        ]

    def rows(self, spans: Sequence[Range], reverse: bool) -> Iterator[Cell]:
        """`spans` are ranges of packed rows, in order and apart."""
        prefix = self._family.prefix
        pages = chain.from_iterable(
            self._pages(prefix + low, prefix + high, reverse)
            for low, high in (reversed(spans) if reverse else spans)
        )
        return self._wanted(chain.from_iterable(pages), reverse)

    def _extent(self, row: bytes) -> Range:
        head, edges = self._family.prefix + pack_bytes(row), self._edges or EVERY
        return head + edges[0], head + edges[-1]

    def _wanted(self, pairs: Iterable[Pair], reverse: bool) -> Iterator[Cell]:
        if self._edges is not None:
            pairs = (pair for pair in pairs if self._place(pair[0])[1] % 2)
        return self._cells(self._newest_first(pairs) if reverse else pairs)

    def _cells(self, pairs: Iterable[Pair]) -> Iterator[Cell]:
        name, oldest, before = self._family.name, self._oldest, self._before
        column, left = b"\xff", 0
        for key, stored in pairs:
            if left or not key.startswith(column):
                its_column, row, qualifier, timestamp, value = decode(key, stored)
                if its_column != column:
                    column, left = its_column, self._versions
                if oldest <= timestamp < before:
                    left -= 1
                    yield row, name, qualifier, timestamp, value

    def _newest_first(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        """In reverse a column's versions arrive oldest first. Only the last few need be held."""
        column, before = b"\xff", self._before
        held: deque[Pair] = deque(maxlen=self._versions)
        for pair in pairs:
            if not pair[0].startswith(column):
                yield from held
                held.clear()
                column = column_of(pair[0])
            if before == END_OF_TIME or timestamp_of(pair[0]) < before:
                held.appendleft(pair)
        yield from held

    def _pages(self, start: bytes, end: bytes, reverse: bool) -> Iterator[list[Pair]]:
        pages = self._txn.pages(start, end, reverse=reverse, first=FEW)
        while pairs := next(pages, None):
            yield pairs
            if len(pairs) < FEW:
                continue
            last, earlier = pairs[-1][0], pairs[-FEW][0]
            if (gap := self._gap(last)) and gap[0] <= earlier < gap[1]:
                start, end = (start, gap[0]) if reverse else (gap[1], end)
            elif not earlier.startswith(column := column_of(last)):
                continue
            elif reverse:
                yield list(self._history(column, newer_than=last))[::-1]
                end = column
            elif (start := self._past_history(column, pairs)) <= last:
                continue
            pages = self._txn.pages(start, end, reverse=reverse, first=FEW)

    def _place(self, key: bytes) -> tuple[bytes, int]:
        """A key up to its qualifier, and how many edges that has passed: odd within a range."""
        row_end = key.index(0, FAMILY_BYTES) + 1
        return key[:row_end], bisect_right(self._edges or (), key[row_end:])

    def _gap(self, key: bytes) -> Range | None:
        """The unwanted columns around a key, if its own is one."""
        head, passed = self._place(key)
        if head[FAMILY_BYTES:] == pack_bytes(self.finished):
            return head, prefix_end(head)
        if self._edges is None or passed % 2:
            return None
        edges = [EVERY[0], *self._edges, EVERY[1]]
        return head + edges[passed], head + edges[passed + 1]

    def _past_history(self, column: bytes, pairs: list[Pair]) -> bytes:
        """Where to go on after a page that ends in `column`."""
        start, end = self._span(column)
        done = pairs[-1][0] >= end or sum(key >= start for key, _ in pairs) >= self._versions
        return prefix_end(column) if done else start

    def _history(self, column: bytes, newer_than: bytes = b"\xff" * FAMILY_BYTES) -> Iterable[Pair]:
        start, end = self._span(column)
        end, limit = min(end, newer_than), min(self._versions, self._family.max_versions)
        return self._txn.scan(start, end, limit=limit) if start < end else ()

    def _span(self, column: bytes) -> Range:
        """The keys of a column that lie in the window's time."""
        return (
            column if self._before == END_OF_TIME else version_key(column, self._before - 1),
            version_key(column, self._oldest - 1) if self._oldest else prefix_end(column),
        )
