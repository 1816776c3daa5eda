"""Names, types and values as Spark's SQL spells them."""

from __future__ import annotations

import math
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

from facetdb.core import columns
from facetdb.core.columns import INTEGER_BITS, ColumnType, backticked
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.sql.dialect.values import bindable, decimal_type

_SAME = {*INTEGER_BITS, "BOOLEAN", "FLOAT", "DOUBLE", "DECIMAL", "DATE"}
_NAMES = {"VARCHAR": "STRING", "BLOB": "BINARY"}
_OF_ARROW = {
    pa.bool_(): columns.BOOLEAN,
    pa.int8(): columns.TINYINT,
    pa.int16(): columns.SMALLINT,
    pa.int32(): columns.INTEGER,
    pa.int64(): columns.BIGINT,
    pa.float32(): columns.FLOAT,
    pa.float64(): columns.DOUBLE,
    pa.date32(): columns.DATE,
    **dict.fromkeys((pa.string(), pa.large_string()), columns.VARCHAR),
    **dict.fromkeys((pa.binary(), pa.large_binary()), columns.BLOB),
}
_ESCAPES = {ord("\\"): "\\\\", ord("'"): "\\'"}
_ESCAPES |= {code: f"\\u{code:04x}" for code in (*range(32), ord("$"))}


def text(value: str) -> str:
    return f"'{value.translate(_ESCAPES)}'"


def portable(kind: ColumnType) -> ColumnType:
    """The type in which Spark gets these values. What it has no type for is text."""
    if kind.members:
        return kind._replace(members=tuple((n, portable(each)) for n, each in kind.members))
    if kind.name in ("TIMESTAMP", "TIMESTAMPTZ", "BLOB"):
        return ColumnType(kind.name)
    return kind if kind.name in _SAME else columns.VARCHAR


def type_name(
    kind: ColumnType, *, naive: str = "TIMESTAMP_LTZ", zoned: str = "TIMESTAMP_LTZ"
) -> str:
    """Our sessions are in UTC, so there Spark's usual timestamp serves for a `naive` one too."""
    kind = portable(kind)
    members = [(field, type_name(each, naive=naive, zoned=zoned)) for field, each in kind.members]
    if kind.name == "STRUCT":
        return f"STRUCT<{', '.join(f'{backticked(field)}: {each}' for field, each in members)}>"
    if members:
        listed = ", ".join(each for _, each in members)
        return f"{'ARRAY' if kind.name == 'LIST' else 'MAP'}<{listed}>"
    return {**_NAMES, "TIMESTAMP": naive, "TIMESTAMPTZ": zoned}.get(kind.name, str(kind))


def of_arrow(held: pa.DataType) -> ColumnType:
    """The type that Spark reads in Parquet of this one. Any other is named as Arrow names it."""
    if pa.types.is_map(held):
        return columns.map_of(of_arrow(held.key_type), of_arrow(held.item_type))
    if pa.types.is_list(held) or pa.types.is_large_list(held):
        return columns.list_of(of_arrow(held.value_type))
    if pa.types.is_struct(held):
        return ColumnType("STRUCT", members=tuple((f.name, of_arrow(f.type)) for f in held))
    if pa.types.is_decimal128(held):
        return columns.decimal(held.precision, held.scale)
    if pa.types.is_timestamp(held) and held.unit in ("ms", "us"):
        return columns.TIMESTAMPTZ if held.tz else columns.TIMESTAMP
    return _OF_ARROW.get(held) or ColumnType(str(held))


def literal(value: Any) -> str:
    """One expression, which stands for just this value."""
    value = bindable(value)
    for kind in type(value).__mro__:
        if kind in _LITERALS:
            return _LITERALS[kind](value)
    raise Unsupported(f"a {type(value).__name__} cannot be given to Spark as a parameter")


def _integer(value: int) -> str:
    if value.bit_length() > 63:
        return _decimal(Decimal(value))
    return f"({int(value)})" if value < 0 else f"(+{int(value)})"  # A bare one may be a position.


def _float(value: float) -> str:
    spelled = repr(float(value)).replace("inf", "Infinity")
    return f"CAST('{'NaN' if math.isnan(value) else spelled}' AS DOUBLE)"


def _decimal(value: Decimal) -> str:
    if not value.is_finite():
        return _float(float(value))
    return f"CAST('{value:f}' AS {decimal_type(value)})"


def _moment(value: datetime) -> str:
    try:
        naive = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
    except OverflowError:
        raise InvalidArgument(f"{value} is out of range in UTC").coded("22008") from None
    return f"TIMESTAMP '{naive.isoformat(' ')}'"


def _struct(value: dict[Any, Any]) -> str:
    pairs = (f"{text(str(field))}, {literal(each)}" for field, each in value.items())
    return f"named_struct({', '.join(pairs)})"


_LITERALS: dict[type, Callable[[Any], str]] = {
    type(None): lambda _: "NULL",
    bool: lambda value: "TRUE" if value else "FALSE",
    int: _integer,
    float: _float,
    Decimal: _decimal,
    str: lambda value: f"({text(value)})",  # Strings that stand side by side would be joined.
    UUID: lambda value: f"('{value}')",
    **dict.fromkeys((bytes, bytearray, memoryview), lambda value: f"X'{value.hex()}'"),
    datetime: _moment,
    date: lambda value: f"DATE '{value.isoformat()}'",
    list: lambda value: f"array({', '.join(map(literal, value))})",
    dict: _struct,
}
