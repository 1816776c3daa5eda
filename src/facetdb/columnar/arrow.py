"""Records as Arrow, a column at a time. The values must be ones that the shape was made for."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import accumulate, chain, repeat
from typing import Any

import pyarrow as pa

from facetdb.columnar.kinds import NUMBERS, kind_of, other_text, to_json
from facetdb.columnar.shapes import Shape
from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import ColumnType

_NO_FIELDS: dict[str, Any] = {}


def is_spelled(shape: Shape) -> bool:
    """Whether any part of it is text in Arrow but not in SQL, as Parquet has no such type."""

    def within(kind: ColumnType) -> bool:
        return kind.name in _SPELLINGS or any(within(member) for _, member in kind.members)

    return shape.kind == "overflow" or (shape.kind == "declared" and within(shape.type))


def to_result(kind: ColumnType, values: Sequence[Any]) -> pa.Array:
    """As DuckDB would have given a column of this type."""
    if kind.name == "INTERVAL":
        parts = [value and (value.months, value.days, value.nanoseconds) for value in values]
        return pa.array(parts, pa.month_day_nano_interval())
    if kind.name == "NUMERIC":
        return pa.array(values, None if any(v is not None for v in values) else pa.decimal128(18))
    return to_array(Shape("declared", kind), values)


def to_table(shape: Shape, records: Sequence[dict[str, Any]]) -> pa.Table:
    return pa.table(_fields(shape, records), names=[name for name, _ in shape.parts])


def to_array(shape: Shape, values: Sequence[Any]) -> pa.Array:
    if shape.type.name == "MAP":
        return _map(shape.type, values)
    if shape.kind == "overflow":
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    if shape.kind == "declared" and shape.type.members:
        parts = tuple((name, Shape("declared", kind)) for name, kind in shape.type.members)
        shape = Shape("list" if shape.type.name == "LIST" else "object", shape.type, parts)
    if shape.kind == "object":
        objects = [_NO_FIELDS if value is None else value for value in values]
        return _struct(shape, _fields(shape, objects), values)
    if shape.kind == "mixed":
        return _struct(shape, _members(shape, values), values)
    if shape.kind == "list":
        lists = [value or () for value in values]
        offsets = pa.array(list(accumulate(map(len, lists), initial=0)), pa.int32())
        elements = to_array(shape.parts[0][1], list(chain.from_iterable(lists)))
        return pa.ListArray.from_arrays(offsets, elements, mask=_nulls(values))
    if shape.type.name == "UUID":
        raw = pa.array([value and value.bytes for value in values], pa.binary(16))
        return pa.ExtensionArray.from_storage(pa.uuid(), raw)
    if convert := _CONVERSIONS.get(shape.kind) or _SPELLINGS.get(shape.type.name):
        values = [None if value is None else convert(value) for value in values]
    return pa.array(values, arrow_type(shape.type))


def _map(kind: ColumnType, values: Sequence[Any]) -> pa.Array:
    maps = [value or _NO_FIELDS for value in values]
    offsets = pa.array(list(accumulate(map(len, maps), initial=0)), pa.int32())
    (_, key), (_, item) = kind.members
    keys = to_array(Shape("declared", key), list(chain.from_iterable(maps)))
    items = to_array(Shape("declared", item), [v for each in maps for v in each.values()])
    return pa.MapArray.from_arrays(offsets, keys, items, mask=_nulls(values))


def _fields(shape: Shape, objects: Sequence[dict[str, Any]]) -> list[pa.Array]:
    named = {name for name, part in shape.parts if part.kind != "rest"}
    return [
        to_array(part, list(map(dict.get, objects, repeat(name))))
        if name in named
        else pa.array([_rest(fields, named) for fields in objects], pa.string())
        for name, part in shape.parts
    ]


def _rest(fields: dict[str, Any], named: set[str]) -> str | None:
    others = {name: value for name, value in fields.items() if name not in named}
    return to_json(others) if others else None


def _members(shape: Shape, values: Sequence[Any]) -> list[pa.Array]:
    names = [name for name, _ in shape.parts]
    member_of = dict.fromkeys(NUMBERS, "number") | {name: name for name in names} | {"null": ""}
    members = [member_of.get(kind_of(value), "other") for value in values]
    return [
        to_array(part, [v if m == name else None for v, m in zip(values, members, strict=True)])
        for name, part in shape.parts
    ]


def _struct(shape: Shape, arrays: list[pa.Array], values: Sequence[Any]) -> pa.Array:
    names = [name for name, _ in shape.parts]
    return pa.StructArray.from_arrays(arrays, names, mask=_nulls(values))


def _nulls(values: Sequence[Any]) -> pa.Array | None:
    missing = [value is None for value in values]
    return pa.array(missing, pa.bool_()) if any(missing) else None


def _decimal(number: int | float | Decimal) -> Decimal:
    if type(number) is Decimal:
        return number or Decimal(0)  # Arrow counts the exponent of a zero against its precision.
    return Decimal(repr(number)) if isinstance(number, float) else Decimal(number)


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "decimal": _decimal,
    "objectid": str,
    "other": other_text,
    "spelled": str,
}
_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "INTERVAL": lambda value: value.in_words(),
    "TIMETZ": lambda value: value.isoformat(),
    **dict.fromkeys(("JSON", "JSONB"), str),
}
