"""HBase's named filters, each with the kinds of argument that it takes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from facetdb.models.wide import spans
from facetdb.models.wide.filters.comparators import (
    Comparison,
    binary,
    binary_prefix,
    comparison,
)
from facetdb.models.wide.filters.sieves import Filter, Run, all_of, testing
from facetdb.models.wide.walks import Cell

Make = TypeVar("Make", bound=Callable[..., Filter])


class Entry(NamedTuple):
    make: Callable[..., Filter]
    forms: tuple[str, ...]
    """Each lists kinds of argument. A last "..." stands for any more of the kind before it."""
    is_directed: bool
    """Whether `make` is also told if the scan is in reverse."""


FILTERS: dict[str, Entry] = {}

_COMPARED = "operator, text"
_COLUMN_COMPARED = "text, text, operator, text"
_COLUMN_TESTS = _COLUMN_COMPARED, f"{_COLUMN_COMPARED}, boolean, boolean"


def named(name: str, *forms: str, is_directed: bool = False) -> Callable[[Make], Make]:
    def register(make: Make) -> Make:
        FILTERS[name] = Entry(make, forms, is_directed)
        return make

    return register


# Rows


@named("RowFilter", _COMPARED)
def _row(op: str, comparator: bytes) -> Filter:
    return _of_rows(comparison(op, comparator))


@named("PrefixFilter", "text")
def _prefix(prefix: bytes) -> Filter:
    return _of_rows(binary_prefix("=", prefix))


@named("InclusiveStopFilter", "text", is_directed=True)
def _inclusive_stop(last: bytes, *, reverse: bool) -> Filter:
    return _of_rows(binary(">=" if reverse else "<=", last))


@named("PageFilter", "number")
def _page(size: int) -> Filter:
    def is_full(run: Run) -> bool:
        return run.rows_returned >= size

    return Filter(lambda run, cells: () if is_full(run) else cells, is_spent=is_full)


def _of_rows(wanted: Comparison) -> Filter:
    matches = lru_cache(maxsize=1)(wanted.matches)
    return Filter(
        lambda run, cells: cells if matches(run.row) else (),
        lambda cell: matches(cell[0]),
        rows=wanted.spans,
        is_by_row=True,
    )


# Columns


@named("FamilyFilter", _COMPARED)
def _family(op: str, comparator: bytes) -> Filter:
    matches = lru_cache(maxsize=None)(comparison(op, comparator).matches)
    return testing(lambda cell: matches(cell[1]), admits_family=matches)


@named("QualifierFilter", _COMPARED)
def _qualifier(op: str, comparator: bytes) -> Filter:
    return _of_qualifiers(comparison(op, comparator))


@named("ColumnPrefixFilter", "text")
@named("MultipleColumnPrefixFilter", "text, ...")
def _column_prefixes(*prefixes: bytes) -> Filter:
    return testing(lambda cell: cell[2].startswith(prefixes), qualifiers=spans.beginning(*prefixes))


@named("ColumnRangeFilter", "text, boolean, text, boolean")
def _column_range(low: bytes, with_low: bool, high: bytes, with_high: bool) -> Filter:
    """An empty bound leaves its side open."""
    bounds = [binary(">=" if with_low or not low else ">", low)]
    if high:
        bounds.append(binary("<=" if with_high else "<", high))
    return all_of(list(map(_of_qualifiers, bounds)))


@named("FirstKeyOnlyFilter", "")
@named("ColumnCountGetFilter", "number")
@named("ColumnPaginationFilter", "number, number")
def _counted_columns(limit: int = 1, offset: int = 0) -> Filter:
    """One version each of some columns of every row."""

    def sieve(run: Run, cells: Iterable[Cell]) -> Iterable[Cell]:
        firsts = (next(versions) for _, versions in groupby(cells, itemgetter(1, 2)))
        return islice(islice(firsts, offset, None), limit)

    return Filter(sieve, is_contextual=True)


def _of_qualifiers(wanted: Comparison) -> Filter:
    matches = wanted.matches
    return testing(lambda cell: matches(cell[2]), qualifiers=wanted.spans)


# Versions and values


@named("TimestampsFilter", "", "number, ...")
def _timestamps(*timestamps: int) -> Filter:
    wanted = frozenset(timestamps)
    return testing(lambda cell: cell[3] in wanted, sees_history=True)


@named("ValueFilter", _COMPARED)
def _value(op: str, comparator: bytes) -> Filter:
    matches = comparison(op, comparator).matches
    return testing(lambda cell: matches(cell[4]), sees_history=True)


@named("KeyOnlyFilter", "", "boolean")
def _key_only(as_length: bool = False) -> Filter:
    def stripped(cell: Cell) -> Any:
        return *cell[:5], len(cell[4]).to_bytes(4) if as_length else b""

    return Filter(lambda run, cells: map(stripped, cells))


# A row, judged by one of its columns


@named("SingleColumnValueFilter", *_COLUMN_TESTS)
def _single_column(
    family: bytes,
    qualifier: bytes,
    op: str,
    comparator: bytes,
    drop_if_missing: bool = False,
    newest_only: bool = True,
) -> Filter:
    column, matches = (family, qualifier), comparison(op, comparator).matches

    def sieve(run: Run, cells: Iterable[Cell]) -> Iterable[Cell]:
        values = [cell[4] for cell in _versions(run, column)][: 1 if newest_only else None]
        return cells if (any(map(matches, values)) if values else not drop_if_missing) else ()

    return Filter(sieve, probes=frozenset([column]), sees_history=not newest_only)


@named("SingleColumnValueExcludeFilter", *_COLUMN_TESTS)
def _single_column_excluded(family: bytes, qualifier: bytes, *test: Any) -> Filter:
    return _without((family, qualifier), _single_column(family, qualifier, *test))


@named(
    "DependentColumnFilter",
    "text, text",
    "text, text, boolean",
    f"text, text, boolean, {_COMPARED}",
)
def _dependent(family: bytes, qualifier: bytes, drop: bool = False, *test: Any) -> Filter:
    """The cells that share a timestamp with a version of the column that passes the test."""
    column = family, qualifier
    matches = comparison(*test).matches if test else lambda value: True

    def sieve(run: Run, cells: Iterable[Cell]) -> Iterable[Cell]:
        times = {cell[3] for cell in _versions(run, column) if matches(cell[4])}
        return (cell for cell in cells if cell[3] in times)

    found = Filter(sieve, probes=frozenset([column]), sees_history=True)
    return _without(column, found) if drop else found


def _versions(run: Run, column: tuple[bytes, bytes]) -> Iterable[Cell]:
    return (cell for cell in run.whole if cell[1:3] == column)


def _without(column: tuple[bytes, bytes], inner: Filter) -> Filter:
    def sieve(run: Run, cells: Iterable[Cell]) -> Iterable[Cell]:
        return (cell for cell in inner.sieve(run, cells) if cell[1:3] != column)

    return replace(inner, sieve=sieve)
