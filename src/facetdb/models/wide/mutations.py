"""Puts and deletes, and the writes that read first: checks, counters and appends.

A mutation holds what its caller gave, and is checked when it is applied.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, Protocol

from facetdb.core.access import DELETE, INSERT, SELECT, UPDATE, Privilege
from facetdb.core.security import gate, labels, marks
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_bytes
from facetdb.errors import ConstraintViolation, InvalidArgument
from facetdb.models.wide import cells, labelling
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
from facetdb.models.wide.veil import CellVeil

COUNTS = range(-(1 << 63), 1 << 63)
READ_AND_PUT = SELECT, INSERT, UPDATE
_COUNTER_BYTES = 8


class Put(NamedTuple):
    row: Text
    data: Mapping[Any, Text]
    label: str | None = None


class Delete(NamedTuple):
    row: Text
    columns: Sequence[Text] | None


class DeleteVersion(NamedTuple):
    row: Text
    column: Text
    timestamp: int | None


Mutation = Put | Delete | DeleteVersion
Step = Callable[[], None]


class _Writes(Protocol):
    """The module `cells`, or a veil."""

    def put(self, txn: Transaction, new: Iterable[NewCell], timestamp: int | None) -> None: ...

    def delete(
        self, txn: Transaction, family: Family, prefix: bytes, until: int | None = None
    ) -> None: ...

    def delete_version(
        self, txn: Transaction, family: Family, column: bytes, timestamp: int | None
    ) -> None: ...


def needs(mutations: Sequence[Mutation]) -> list[Privilege]:
    puts = [type(mutation) is Put for mutation in mutations]
    return [INSERT, UPDATE] * (any(puts) or not puts) + [DELETE] * (not all(puts))


def of_row(row: Text, put: Any, delete: Any, label: Any) -> list[Mutation]:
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
    return found if put is None else [*found, Put(row, put, label)]


def plan(
    txn: Transaction, table: Families, mutations: Sequence[Mutation], timestamp: int | None
) -> Iterator[Step]:
    """Check mutations, and give the steps that apply them. Puts in a run share their reads."""
    for kind, run in groupby(mutations, type):
        alike: list[Any] = list(run)
        if kind is Put:
            yield putting(txn, table, alike, timestamp)
        elif kind is Delete:
            for row, columns in alike:
                for family, prefix in _doomed(txn, table, as_row(row), as_columns(columns)):
                    yield partial(_writes(table).delete, txn, family, prefix, timestamp)
        else:
            granted = table.granted(txn, DELETE)
            for row, column, at in alike:
                family, qualifier = granted.one_column(as_bytes(column, "a column"))
                key = cells.column_key(family, as_row(row), qualifier)
                at = timestamp if at is None else as_timestamp(at)
                yield partial(_writes(table).delete_version, txn, family, key, at)


def putting(txn: Transaction, table: Families, puts: Sequence[Put], timestamp: int | None) -> Step:
    granted, labelled = table.granted(txn, INSERT, UPDATE), False
    new: list[NewCell] = []
    for put in puts:
        label = labelling.checked(txn, table.container, put.label)
        new += _cells(granted, put, cells.contents(b"", label))
        labelled |= bool(label and put.data)
    return partial(_store, txn, table, new, timestamp, labelled)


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


def append(txn: Transaction, table: Families, put: Put) -> dict[bytes, bytes]:
    """Like `add`, it gives the new version the label of the old one too."""
    label = labelling.checked(txn, table.container, put.label)
    joined: dict[tuple[Family, bytes, bytes], tuple[bytes, str | None]] = {}
    for family, row, qualifier, tail in _cells(table.granted(txn, *READ_AND_PUT), put):
        place = family, row, qualifier
        head, inherited = joined.get(place) or cells.newest(txn, *place)
        joined[place] = (head or b"") + tail, labels.both(inherited, label)
    new = [(*place, cells.contents(*cell)) for place, cell in joined.items()]
    _store(txn, table, new, None, bool(label and new))
    return {
        family.name + b":" + qualifier: value
        for (family, _, qualifier), (value, _) in joined.items()
    }


def add(txn: Transaction, table: Families, row: bytes, column: bytes, step: int, label: Any) -> int:
    label = labelling.checked(txn, table.container, label)
    family, qualifier = table.granted(txn, *READ_AND_PUT).one_column(column)
    found, inherited = cells.newest(txn, family, row, qualifier)
    count = step + (0 if found is None else count_in(found, column))
    if count not in COUNTS:
        raise ConstraintViolation(
            f"the counter {shown(column)} would not fit in 64 bits, so it was not changed"
        )
    content = cells.contents(counter(count), labels.both(inherited, label))
    _store(txn, table, [(family, row, qualifier, content)], None, bool(label))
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


def _writes(table: Families) -> _Writes:
    veil = table.container.veil
    return veil if isinstance(veil, CellVeil) else cells


def _store(
    txn: Transaction, table: Families, new: list[NewCell], timestamp: int | None, labelled: bool
) -> None:
    if labelled:
        marks.expect_labelled_cells(txn, table.container)
    _writes(table).put(txn, new, timestamp)


def _cells(table: Families, put: Put, head: bytes = b"") -> Iterator[NewCell]:
    """Each with `head` before its value."""
    row, data = as_row(put.row), put.data
    if type(data) is not dict and not isinstance(data, Mapping):
        raise WrongType(f"data is a dict from columns to values, not {brief(data)}")
    for given, value in data.items():
        family, qualifier = table.one_column(column := as_bytes(given, "a column"))
        value = value if type(value) is bytes else _value(value, column)
        yield family, row, qualifier, head + value


def _value(given: Any, column: bytes) -> bytes:
    try:
        return as_bytes(given, "a value")
    except InvalidArgument as error:
        raise type(error)(f"in the column {shown(column):.80}, {error}") from None


def _doomed(
    txn: Transaction, table: Families, row: bytes, columns: list[bytes] | None
) -> Iterator[tuple[Family, bytes]]:
    """The prefixes of the keys that a delete names.

    A row is every family that the principal may read or delete, so none is left in sight.
    """
    granted, container = table.granted(txn, DELETE), table.container
    if columns is None:
        columns = list(granted.by_name)
        if granted is not table and gate.allows(txn, SELECT, container.namespace, container.name):
            columns += sorted(table.granted(txn, SELECT).by_name.keys() - granted.by_name.keys())
    for family, qualifier in map(granted.column, columns):
        head = family.prefix + pack_bytes(row)
        yield family, head if qualifier is None else head + pack_bytes(qualifier)
