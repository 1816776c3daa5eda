"""DuckDB's answers as Python values and column types.

Arrow loses a few of DuckDB's types: a HUGEINT (every sum of integers) arrives as a decimal, and a
UUID as text. The declared types put them back.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC
from functools import partial
from typing import Any
from uuid import UUID

import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from facetdb.columnar.arrow import to_array
from facetdb.columnar.shapes import Shape
from facetdb.core import columns
from facetdb.core.columns import Column, ColumnType
from facetdb.core.scalars import Duration
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables import spelling
from facetdb.sql.result import Row, for_python

Convert = Callable[[Any], Any]

_BATCH = 4096
_CONVERSIONS: dict[str, Convert] = {
    "hugeint": int,
    "uuid": UUID,
    "interval": lambda value: Duration(*value),
    "time with time zone": lambda text: spelling.reader(columns.TIMETZ)(text, UTC),
}
_LOSSY = {"bignum", "bit", "time with time zone", "time_ns", "uhugeint", "union", "variant"}
"""These reach Arrow as DuckDB's own bytes, or with a part missing."""
_STORED_TYPES = {
    **{name.lower(): ColumnType(name) for name in columns.INTEGER_BITS},
    **{name.lower(): ColumnType(name) for name in ("BOOLEAN", "FLOAT", "DOUBLE", "VARCHAR")},
    **{name.lower(): ColumnType(name) for name in ("BLOB", "DATE", "TIME", "TIMESTAMP", "UUID")},
    "timestamp with time zone": columns.TIMESTAMPTZ,
    "time with time zone": columns.TIMETZ,
    "interval": columns.INTERVAL,
    "timestamp_s": columns.TIMESTAMP,
    "timestamp_ms": columns.TIMESTAMP,
    "utinyint": columns.SMALLINT,
    "usmallint": columns.INTEGER,
    "uinteger": columns.BIGINT,
    "ubigint": columns.decimal(20, 0),
    "hugeint": columns.decimal(38, 0),
    "enum": columns.VARCHAR,
    "null": columns.VARCHAR,
}


class Answer:
    """A `result.Columnar`."""

    def __init__(self, table: pa.Table, names: list[str], types: Sequence[DuckDBPyType]) -> None:
        for name, kind in zip(names, types, strict=True):
            if kind.id != "time with time zone" and (lossy := _lossy_part(kind)) is not None:
                raise Unsupported(
                    f"column {name} holds {lossy}, which a result cannot; CAST it to VARCHAR"
                )
        self._table = table if table.column_names == names else table.rename_columns(names)
        self.types = types
        self.padded = ""
        """See `corrections.Corrected`."""

    @classmethod
    def joined(cls, parts: Sequence["Answer"]) -> "Answer":
        first = parts[0]
        whole = cls(pa.concat_tables(part._table for part in parts), first.names(), first.types)
        whole.padded = first.padded
        return whole

    def __len__(self) -> int:
        return len(self._table)

    @property
    def raw(self) -> pa.Table:
        """As DuckDB gave it, and would take it back."""
        return self._table

    @property
    def size(self) -> int:
        """In bytes."""
        return int(self._table.nbytes)

    def names(self) -> list[str]:
        return list(self._table.column_names)

    def columns(self) -> list[Column]:
        """For showing: a sum of integers is a BIGINT if all of these values are."""
        found = []
        for name, kind, values in zip(self.names(), self.types, self._table.columns, strict=True):
            shown = stored_type(kind, lenient=True)
            if kind.id == "hugeint":
                with suppress(pa.ArrowInvalid):
                    values.cast(pa.int64())
                    shown = columns.BIGINT
            found.append(Column(name, shown))
        return found

    def rows(self) -> Iterator[Row]:
        for batch in self.batches():
            yield from for_python(self.columns(), batch) if self._has_intervals() else batch

    def batches(self) -> Iterator[list[Row]]:
        """With values as `core.columns` lists them."""
        for batch in self._table.to_batches(_BATCH):
            yield list(_to_rows(batch, self.types, self.padded))

    def _has_intervals(self) -> bool:
        return any("INTERVAL" in str(kind) for kind in self.types)

    def arrow(self) -> pa.Table:
        table = self._table
        for at, kind in enumerate(self.types):
            name, column = table.column_names[at], table.column(at)
            if kind.id == "uuid":
                values = [text and UUID(text) for text in column.to_pylist()]
                table = table.set_column(at, name, to_array(Shape("uuid", columns.UUID), values))
            elif kind.id == "hugeint":
                with suppress(pa.ArrowInvalid):  # Past 64 bits it stays a decimal.
                    table = table.set_column(at, name, column.cast(pa.int64()))
        return table


def _to_rows(batch: pa.RecordBatch, types: Sequence[DuckDBPyType], padded: str) -> Iterator[Row]:
    lists = []
    for name, column, kind in zip(batch.schema.names, batch.columns, types, strict=True):
        try:
            values = column.to_pylist()
            convert = _converter(kind)
            if padded and kind.id == "decimal" and column.type.scale >= 16:
                from facetdb.sql.dialect.quotients import unpadded

                convert = _or_null(partial(unpadded, cause=padded))
            lists.append(values if convert is None else list(map(convert, values)))
        except (OverflowError, TypeError, ValueError) as error:
            raise QueryError(f"column {name} has a {kind} that Python cannot hold: {error}").coded(
                "22008"
            ) from None
    return zip(*lists, strict=True)


def stored_type(kind: DuckDBPyType, *, lenient: bool = False) -> ColumnType:
    """The type that holds every value of a DuckDB type. If `lenient`, one to show them as."""
    if kind.id in _STORED_TYPES:
        return columns.JSON if str(kind) == "JSON" else _STORED_TYPES[kind.id]
    if kind.id == "decimal":
        return columns.decimal(*(number for _, number in _children(kind)))
    if kind.id in ("list", "array"):
        return columns.list_of(stored_type(_children(kind)[0][1], lenient=lenient))
    if kind.id in ("struct", "map") or (lenient and kind.id == "tuple"):
        members = [(name, stored_type(each, lenient=lenient)) for name, each in _children(kind)]
        if kind.id == "tuple":
            return ColumnType("STRUCT", members=tuple(("", each) for _, each in members))
        return ColumnType(kind.id.upper(), members=tuple(members))
    if lenient and kind.id == "timestamp_ns":
        return columns.TIMESTAMP
    raise Unsupported(f"a table cannot have a column of type {kind}; CAST it to another")


def _children(kind: DuckDBPyType) -> list[tuple[str, Any]]:
    return kind.children


def _lossy_part(kind: DuckDBPyType) -> DuckDBPyType | None:
    if kind.id in ("list", "array", "map", "struct", "tuple"):
        members = (member for _, member in _children(kind) if isinstance(member, DuckDBPyType))
        return next((part for part in map(_lossy_part, members) if part is not None), None)
    return kind if kind.id in _LOSSY else None


def _converter(kind: DuckDBPyType) -> Convert | None:
    """None means that Arrow's values are right as they are."""
    if kind.id in ("list", "array") and (element := _converter(_children(kind)[0][1])):
        return _or_null(lambda items: list(map(element, items)))
    if kind.id == "map":
        key, value = (_converter(member) or _same for _, member in _children(kind))
        return _or_null(lambda pairs: {key(k): value(v) for k, v in pairs})
    if kind.id == "tuple":
        each_of = [_converter(member) or _same for _, member in _children(kind)]
        return _or_null(lambda row: tuple(f(v) for f, v in zip(each_of, row.values(), strict=True)))
    if kind.id == "struct":
        members = {name: each for name, t in _children(kind) if name and (each := _converter(t))}
        if members:
            return _or_null(lambda row: row | {n: each(row[n]) for n, each in members.items()})
    return _or_null(_CONVERSIONS[kind.id]) if kind.id in _CONVERSIONS else None


def _or_null(convert: Convert) -> Convert:
    return lambda value: None if value is None else convert(value)


def _same(value: Any) -> Any:
    return value
