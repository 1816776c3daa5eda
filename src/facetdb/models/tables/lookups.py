"""Finding a table's rows by their values, through its primary key or an index."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

from facetdb.core import indexes
from facetdb.core.records import Conditions, Interval, Narrowing, Record
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end
from facetdb.models.tables.terms import Ordering

if TYPE_CHECKING:
    from facetdb.models.tables.table import Table

Values = tuple[Any, ...]

_MAX_POINTS = 10_000


def best(table: Table, fixed: Collection[str], bounded: Collection[str] = ()) -> Ordering | None:
    """The ordering that leaves the fewest rows, if some columns are known and others in a range."""

    def merit(ordering: Ordering) -> tuple[bool, int, bool]:
        count = leading(ordering, fixed)
        whole = count == len(ordering.names)
        return whole and ordering.unique, count, not whole and ordering.names[count] in bounded

    found = max((each for each in table.orderings if each.is_plain), key=merit, default=None)
    return found if found is not None and any(merit(found)) else None


def leading(ordering: Ordering, fixed: Collection[str]) -> int:
    """How many of its first columns are among these."""
    names = ordering.names
    return next((at for at, name in enumerate(names) if name not in fixed), len(names))


def covering(table: Table, names: Collection[str], *, unique: bool = False) -> Ordering | None:
    """An ordering that begins with these columns, in any order. If `unique`, it has no others."""
    for each in table.orderings:
        begins = each.is_plain and leading(each, names) == len(set(names))
        if begins and (not unique or (each.unique and len(each.names) == len(names))):
            return each
    return None


def narrow(txn: Transaction, table: Table, conditions: Conditions) -> Narrowing | None:
    """Use equalities on the first columns of an ordering, and a range on the next."""
    given = {path[0]: intervals for path, intervals in conditions.items() if len(path) == 1}
    fixed = [name for name, found in given.items() if all(each.is_point for each in found)]
    ordering = best(table, fixed, given)
    if ordering is None:
        return None
    points: list[list[Any]] = []
    last: Sequence[Interval] | None = None
    for name in ordering.names:
        last = given.get(name)
        if last is None or name not in fixed or prod(map(len, points)) * len(last) > _MAX_POINTS:
            break
        points.append([interval.low for interval in last])
        last = None
    if last is None or prod(map(len, points)) * len(last) > _MAX_POINTS:
        return Narrowing(via(ordering), keys(txn, table, ordering, list(product(*points))))
    spans = [
        (
            ordering.pack(head if low is None else (*head, low)),
            prefix_end(ordering.pack(head if high is None else (*head, high))),
        )
        for head in product(*points)
        for low, high in last
    ]
    return Narrowing(via(ordering), _keys_within(txn, table, ordering, spans))


def via(ordering: Ordering) -> str:
    return "key" if ordering.index is None else f"index {ordering.index.name}"


def keys(
    txn: Transaction, table: Table, ordering: Ordering, heads: Sequence[Values]
) -> Iterable[bytes]:
    """The keys of the rows that begin so, without NULLs. A primary key may not exist."""
    terms = [ordering.pack(head) for head in heads]
    if not (ordering.unique and heads and len(heads[0]) == len(ordering.names)):
        return _keys_within(txn, table, ordering, [(term, prefix_end(term)) for term in terms])
    if ordering.index is None:
        return [table.prefix + term for term in terms]
    return txn.get_many(indexes.prefix(ordering.index) + term for term in terms).values()


def holders(
    txn: Transaction, table: Table, ordering: Ordering, terms: Iterable[bytes]
) -> dict[bytes, bytes]:
    """The key of the row that has each term of a unique ordering, if one has."""
    base = _base(table, ordering)
    found = txn.get_many(base + term for term in terms)
    return {entry[len(base) :]: key if ordering.index else entry for entry, key in found.items()}


def rows_with(
    txn: Transaction, table: Table, names: Sequence[str], wanted: Collection[Values]
) -> Iterator[tuple[bytes, Record]]:
    """The rows that have any of these values in columns that an ordering begins with."""
    ordering = covering(table, names)
    assert ordering is not None
    places = [names.index(name) for name in ordering.names[: len(names)]]
    heads = [tuple(values[at] for at in places) for values in wanted]
    for found in table.fetch(txn, list(dict.fromkeys(keys(txn, table, ordering, heads)))):
        yield from zip(*found, strict=True)


def _base(table: Table, ordering: Ordering) -> bytes:
    return table.prefix if ordering.index is None else indexes.prefix(ordering.index)


def _keys_within(
    txn: Transaction, table: Table, ordering: Ordering, spans: Sequence[tuple[bytes, bytes]]
) -> Iterator[bytes]:
    base, side = _base(table, ordering), ordering.index is not None
    for pairs in txn.pages_within([(base + s, base + e) for s, e in spans if s < e]):
        yield from (pair[side] for pair in pairs)
