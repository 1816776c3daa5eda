"""Reading rows as happybase shows them: dicts from "family:qualifier" to the newest value."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import chain, dropwhile, groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

from facetdb.core.keyset import Range
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_bytes, prefix_end
from facetdb.models.wide import spans
from facetdb.models.wide.cells import ALL_VERSIONS, EVERY, Family
from facetdb.models.wide.families import Families
from facetdb.models.wide.filters.sieves import Filter, Run
from facetdb.models.wide.walks import Cell, Walk, Window

Row = dict[bytes, Any]
"""A value is bytes, or (bytes, timestamp). It is a list of those if versions were asked for."""

_ROWS_A_READ = 256

_Item = tuple[bytes, Any]
_row_key, _column = itemgetter(0), itemgetter(1, 2)


class Request(NamedTuple):
    """What a read shows of each row."""

    columns: list[bytes] | None
    oldest: int
    before: int
    versions: int | None
    with_timestamps: bool
    filter: Filter | None


class View:
    """A request on one table. Columns come in order of family and then of qualifier."""

    __slots__ = ("_request", "_selection", "_table", "_txn", "_window")

    def __init__(self, txn: Transaction, table: Families, request: Request) -> None:
        self._txn, self._table, self._request = txn, table, request
        self._selection = table.select(request.columns)
        versions = request.versions or 1
        if (sieve := request.filter) is not None:
            probed = {table.family(name) for name, _ in sieve.probes}
            self._selection = [
                (family, named)
                for family, named in self._selection
                if family in probed or sieve.admits_family(family.name)
            ]
            versions = ALL_VERSIONS if sieve.sees_history else versions
        self._window = Window(request.oldest, request.before, versions)

    def row(self, row: bytes) -> Row:
        return dict(self._items(self._cells_of(row, False, None)))

    def rows(self, rows: Sequence[bytes]) -> Iterator[tuple[bytes, Row]]:
        walks = [self._walk(family, named) for family, named in self._selection]
        for at in range(0, len(rows), _ROWS_A_READ):
            some = rows[at : at + _ROWS_A_READ]
            for row, *families in zip(some, *(walk.each_row(some) for walk in walks), strict=True):
                if found := dict(self._items(self._sieved(None, row, chain(*families), False))):
                    yield row, found

    def pages(self, row: bytes, size: int, after: bytes | None, reverse: bool) -> Iterator[Row]:
        """One row from beyond the column `after`, holding a page of it at a time."""
        if after is None:
            cells = self._cells_of(row, reverse, None)
        else:
            family, qualifier = self._table.one_column(after)
            mark, sieve = (family.name, qualifier), self._request.filter
            # A filter that looks at other cells must see the row as it did for the earlier pages.
            leaps = sieve is None or not (sieve.probes or sieve.is_contextual)
            cells = dropwhile(
                lambda cell: _column(cell) >= mark if reverse else _column(cell) <= mark,
                self._cells_of(row, reverse, mark if leaps else None),
            )
        items = self._items(cells)
        while page := dict(islice(items, size)):
            yield page

    def scan(
        self, span: Range, reverse: bool, part_size: int | None
    ) -> Iterator[tuple[bytes, Row]]:
        """Unless it comes in parts, each row is of one moment, also if the cursor has moved."""
        run, last = Run(), None
        if part_size is not None:
            yield from filter(itemgetter(1), self._merged(span, reverse, part_size, run))
            return
        going: list[Iterator[tuple[bytes, Row]]] = []

        def advance(_: Transaction) -> tuple[bytes, Row] | None:
            """If the snapshot is lost, so are the pages that were read from it."""
            if not going:
                going.append(self._merged(_past(span, last, reverse), reverse, None, run))
            rows = going.pop()
            found = next(rows, None)
            going.append(rows)
            return found

        while (found := self._txn.steadily(advance)) is not None:
            last = found[0]
            if found[1]:
                yield found

    def _merged(
        self, span: Range, reverse: bool, part_size: int | None, run: Run
    ) -> Iterator[tuple[bytes, Row]]:
        """Merge the families, holding one page of each, and one row or one part of a row.

        A row of which nothing is shown comes empty, to tell how far the scan is.
        """
        sieve = self._request.filter
        rows = [span] if sieve is None else spans.common([span], sieve.rows)
        walks = [self._walk(family, named) for family, named in self._selection]
        streams = [walk.rows(rows, reverse) for walk in (walks[::-1] if reverse else walks)]
        if sieve is not None and sieve.is_spent(run):
            return
        for row, cells in groupby(merge(*streams, key=_row_key, reverse=reverse), _row_key):
            items, shown = self._items(self._sieved(run, row, cells, reverse)), False
            while part := list(islice(items, part_size)):
                shown = True
                yield row, dict(reversed(part) if reverse else part)
            if not shown:
                yield row, {}
            if sieve is not None:
                run.rows_returned += shown
                if sieve.is_spent(run):
                    return
                for walk in walks:
                    walk.finished = row

    def _cells_of(
        self, row: bytes, reverse: bool, mark: tuple[bytes, bytes] | None
    ) -> Iterable[Cell]:
        cells = chain.from_iterable(self._families_of(row, reverse, mark))
        return self._sieved(None, row, cells, reverse)

    def _sieved(
        self, run: Run | None, row: bytes, cells: Iterable[Cell], reverse: bool
    ) -> Iterable[Cell]:
        sieve = self._request.filter
        return cells if sieve is None else sieve.apply(run or Run(), row, cells, reverse)

    def _families_of(
        self, row: bytes, reverse: bool, mark: tuple[bytes, bytes] | None
    ) -> Iterator[Iterable[Cell]]:
        """What comes up to the column `mark` need not be read."""
        for family, named in reversed(self._selection) if reverse else self._selection:
            if mark is not None and (family.name > mark[0] if reverse else family.name < mark[0]):
                continue
            if named is not None:
                cells = Walk(self._txn, family, self._window).columns(row, named)
                yield sorted(cells, key=_column, reverse=True) if reverse else cells
            elif mark is not None and family.name == mark[0]:
                rest = spans.below(mark[1]) if reverse else spans.above(mark[1])
                yield self._walk(family, None, rest).row(row, reverse)
            else:
                yield self._walk(family, None).row(row, reverse)

    def _walk(
        self, family: Family, named: set[bytes] | None, within: Sequence[Range] | None = None
    ) -> Walk:
        if named is not None:
            within = spans.exactly(*named)
        if (sieve := self._request.filter) is not None:
            needed = sieve.qualifiers_needed(family.name)
            if needed != [EVERY]:
                within = needed if within is None else spans.common(within, needed)
        return Walk(self._txn, family, self._window, within)

    def _items(self, cells: Iterable[Cell]) -> Iterator[_Item]:
        """A cell's last element is the value to show, which a filter may have added."""
        request = self._request
        if request.versions is not None:
            return self._histories(cells)
        if self._window.versions > 1:
            cells = (next(versions) for _, versions in groupby(cells, _column))
        if request.with_timestamps:
            return ((cell[1] + b":" + cell[2], (cell[-1], cell[3])) for cell in cells)
        return ((cell[1] + b":" + cell[2], cell[-1]) for cell in cells)

    def _histories(self, cells: Iterable[Cell]) -> Iterator[_Item]:
        shown = itemgetter(-1, 3) if self._request.with_timestamps else itemgetter(-1)
        for column, versions in groupby(cells, _column):
            yield b":".join(column), list(map(shown, islice(versions, self._request.versions)))


def _past(span: Range, row: bytes | None, reverse: bool) -> Range:
    """What is left of a span after a row."""
    if row is None:
        return span
    return (span[0], pack_bytes(row)) if reverse else (prefix_end(pack_bytes(row)), span[1])


def between(start: bytes, stop: bytes, reverse: bool) -> Range:
    """The packed rows from `start`, included, to `stop`, excluded. Empty means the table's end."""
    if reverse:
        return (
            prefix_end(pack_bytes(stop)) if stop else EVERY[0],
            prefix_end(pack_bytes(start)) if start else EVERY[1],
        )
    return pack_bytes(start), pack_bytes(stop) if stop else EVERY[1]
