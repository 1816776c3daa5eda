"""Our types and values as DuckDB spells and takes them."""

from __future__ import annotations

from datetime import UTC, time
from decimal import Decimal
from typing import Any

from facetdb.core import columns
from facetdb.core.columns import MAX_PRECISION, ColumnType, literal, quote
from facetdb.core.scalars import Duration
from facetdb.core.tuples import pack_text
from facetdb.errors import InvalidArgument
from facetdb.models.tables import casts, spelling

_NAMES = {"CHAR": "VARCHAR", "FLOAT": "REAL", "JSONB": "JSON", "NUMERIC": "DECIMAL(38,18)"}
_NAMES["VOID"] = "INTEGER"  # HiveQL's type for a bare NULL.


def duck_type(kind: ColumnType) -> str:
    """Without the limits that DuckDB would not keep to."""
    members = [duck_type(member) for _, member in kind.members]
    if kind.name == "LIST":
        return f"{members[0]}[]"
    if kind.name == "STRUCT":
        members = [f"{quote(name)} {duck_type(member)}" for name, member in kind.members]
    if members:
        return f"{kind.name}({', '.join(members)})"
    return str(kind) if kind.name == "DECIMAL" else _NAMES.get(kind.name, kind.name)


def duck_literal(value: Any, kind: ColumnType) -> str:
    """An expression for a value that `spelling.reader` gave. A number keeps all of its digits."""
    if value is None:
        return "NULL"
    if kind.name == "LIST":
        items = ", ".join(duck_literal(item, kind.element) for item in value)
        return f"[{items}]" if items else f"CAST([] AS {duck_type(kind)})"
    if kind.name == "BLOB":
        return f"from_hex('{value.hex()}')"
    if isinstance(value, Decimal):
        return f"({format(value, 'f')}::{decimal_type(value)})"
    plain = kind._replace(name="VARCHAR", size=0) if kind.name == "CHAR" else kind
    text = value.in_words() if kind.name == "INTERVAL" else spelling.writer(plain)(value, UTC)
    if kind.name == "TIMETZ":
        text = value.isoformat()
    return f"CAST({literal(text)} AS {duck_type(kind)})"


def decimal_type(value: Decimal) -> ColumnType:
    scale = -min(int(value.as_tuple().exponent), 0)
    digits = max(value.adjusted() + 1, 0) + scale
    if digits > MAX_PRECISION:
        said = f"{value!s:.60} has more than the {MAX_PRECISION} digits of a DECIMAL"
        raise InvalidArgument(said).coded("22003")
    return columns.decimal(max(digits, 1), scale)


def parameter_type(value: Any) -> ColumnType | None:
    """As far as arithmetic can tell. None is for NULL and for text, which may become any type."""
    if isinstance(value, Decimal):
        if not value.is_finite():
            return columns.DOUBLE
        exact = decimal_type(value)
        return exact._replace(size=18 if exact.size <= 18 else MAX_PRECISION)
    if type(value) is int:
        return columns.INTEGER if value.bit_length() < 32 else columns.BIGINT
    if isinstance(value, list) and (kinds := set(map(parameter_type, value)) - {None}):
        return columns.list_of(max(filter(None, kinds), key=lambda each: (each.scale, each.size)))
    return None if isinstance(value, str) else casts.type_of(value)


def bindable(value: Any) -> Any:
    """A parameter as DuckDB takes it, refusing what it would quietly make a float."""
    if isinstance(value, list | tuple):
        return [bindable(item) for item in value]
    if isinstance(value, dict):
        return {name: bindable(item) for name, item in value.items()}
    if isinstance(value, str):
        pack_text(value)  # Refuses what is not valid Unicode.
    elif isinstance(value, Decimal) and value.is_finite():
        decimal_type(value)
    elif isinstance(value, Duration):
        import duckdb

        return duckdb.IntervalValue(value.in_words())
    elif isinstance(value, time) and value.tzinfo is not None:  # It takes no negative offset.
        import duckdb

        return duckdb.TimeTimeZoneValue(value.isoformat())
    return str(value) if type(value).__name__ == "ObjectId" else value
