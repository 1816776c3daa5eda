"""Puts and deletes, and the writes that read first: checks, counters and appends.

A mutation holds what its caller gave, and is checked when it is applied.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from facetdb.core.access import DELETE, INSERT, UPDATE, Privilege
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_bytes
from facetdb.errors import ConstraintViolation, InvalidArgument
from facetdb.models.wide import cells
from facetdb.models.wide.arguments import (
    Text,
    WrongType,
    as_bytes,
    as_columns,
    as_row,
    as_timestamp,
    brief,
    shown,
)
from facetdb.models.wide.cells import Family, NewCell
from facetdb.models.wide.families import Families
from facetdb.models.wide.filters.comparators import OPERATORS
from facetdb.models.wide.walks import Walk, Window

COUNTS = range(-(1 << 63), 1 << 63)
_COUNTER_BYTES = 8


class Put(NamedTuple):
    row: Text
    data: Mapping[Any, Text]


class Delete(NamedTuple):
    row: Text
    columns: Sequence[Text] | None


class DeleteVersion(NamedTuple):
    row: Text
    column: Text
    timestamp: int | None


Mutation = Put | Delete | DeleteVersion
Step = Callable[[], None]


def needs(mutations: Sequence[Mutation]) -> list[Privilege]:
    puts = [type(mutation) is Put for mutation in mutations]
    return [INSERT, UPDATE] * (any(puts) or not puts) + [DELETE] * (not all(puts))


def of_row(row: Text, put: Any, delete: Any) -> list[Mutation]:
    """The mutations for `mutate_row`: its deletes, and then its put."""
    found: list[Mutation] = []
    if delete is True:
        found.append(Delete(row, None))
    elif isinstance(delete, list | tuple):
        for each in delete:
            is_version = isinstance(each, list | tuple) and len(each) == 2
            found.append(DeleteVersion(row, *each) if is_version else Delete(row, [each]))
    elif delete is not None and delete is not False:
        raise WrongType(f"delete is a list of columns, or True for the row, not {brief(delete)}")
    return found if put is None else [*found, Put(row, put)]


def plan(
    txn: Transaction, table: Families, mutations: Sequence[Mutation], timestamp: int | None
) -> Iterator[Step]:
    """Check mutations, and give the steps that apply them. Puts in a run share their reads."""
    for kind, run in groupby(mutations, type):
        alike: list[Any] = list(run)
        if kind is Put:
            yield partial(cells.put, txn, list(new_cells(table, alike)), timestamp)
        elif kind is Delete:
            for row, columns in alike:
                for family, prefix in _doomed(table, as_row(row), as_columns(columns)):
                    yield partial(cells.delete, txn, family, prefix, timestamp)
        else:
            for row, column, at in alike:
                family, qualifier = table.one_column(as_bytes(column, "a column"))
                key = cells.column_key(family, as_row(row), qualifier)
                at = timestamp if at is None else as_timestamp(at)
                yield partial(cells.delete_version, txn, family, key, at)


def new_cells(table: Families, puts: Sequence[Put]) -> Iterator[NewCell]:
    for given_row, data in puts:
        row = as_row(given_row)
        if type(data) is not dict and not isinstance(data, Mapping):
            raise WrongType(f"data is a dict from columns to values, not {brief(data)}")
        for given, value in data.items():
            family, qualifier = table.one_column(column := as_bytes(given, "a column"))
            yield family, row, qualifier, value if type(value) is bytes else _value(value, column)


def condition(op: Any, value: Any) -> Callable[[bytes | None], bool]:
    """A test of a column's newest value. None stands for a column that is absent."""
    compare = OPERATORS.get("=" if op == "==" else op) if isinstance(op, str) else None
    if compare is None:
        raise InvalidArgument(
            f"a check's operator is one of {' '.join(OPERATORS)}, not {brief(op)}"
        )
    if value is not None:
        expected = as_bytes(value, "a check's value, unless None,")
        return lambda found: found is not None and compare(found, expected)
    if op not in ("=", "==", "!="):
        raise InvalidArgument(f"None, for an absent column, goes with = or !=, not with {op}")
    return lambda found: (found is None) == (op != "!=")


def newest(txn: Transaction, family: Family, row: bytes, qualifier: bytes) -> bytes | None:
    found = Walk(txn, family, Window()).column(row, qualifier)
    return found[0][4] if found else None


def append(txn: Transaction, table: Families, put: Put) -> dict[bytes, bytes]:
    joined: dict[tuple[Family, bytes, bytes], bytes] = {}
    for family, row, qualifier, tail in new_cells(table, [put]):
        place = family, row, qualifier
        joined[place] = (joined.get(place) or newest(txn, *place) or b"") + tail
    cells.put(txn, [(*place, value) for place, value in joined.items()], None)
    return {
        family.name + b":" + qualifier: value for (family, _, qualifier), value in joined.items()
    }


def add(txn: Transaction, table: Families, row: bytes, column: bytes, step: int) -> int:
    family, qualifier = table.one_column(column)
    found = newest(txn, family, row, qualifier)
    count = step + (0 if found is None else count_in(found, column))
    if count not in COUNTS:
        raise ConstraintViolation(
            f"the counter {shown(column)} would not fit in 64 bits, so it was not changed"
        )
    cells.put(txn, [(family, row, qualifier, counter(count))], None)
    return count


def counter(count: int) -> bytes:
    return count.to_bytes(_COUNTER_BYTES, signed=True)


def count_in(stored: bytes, column: bytes) -> int:
    if len(stored) != _COUNTER_BYTES:
        raise ConstraintViolation(
            f"{shown(column)} holds {len(stored)} bytes, so it is not a counter. It was not "
            "changed; counter_set makes it one."
        )
    return int.from_bytes(stored, signed=True)


def _value(given: Any, column: bytes) -> bytes:
    try:
        return as_bytes(given, "a value")
    except InvalidArgument as error:
        raise type(error)(f"in the column {shown(column):.80}, {error}") from None


def _doomed(
    table: Families, row: bytes, columns: list[bytes] | None
) -> Iterator[tuple[Family, bytes]]:
    """The prefixes of the keys that a delete names."""
    for family, qualifier in map(table.column, table.by_name if columns is None else columns):
        head = family.prefix + pack_bytes(row)
        yield family, head if qualifier is None else head + pack_bytes(qualifier)
