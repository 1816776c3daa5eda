"""SQL's values as a document holds them.

A field has no declared type, so a value keeps its own, except where SQL has no way to say what the
field's other values are: an ObjectId is text to it, 19.99 a DECIMAL, and a string of any type.
"""

from __future__ import annotations

import re
from datetime import time, timedelta, tzinfo
from decimal import Decimal
from typing import Any, NamedTuple

from bson import Int64, ObjectId

from facetdb.columnar.shapes import Shape
from facetdb.core import columns, jsoncells
from facetdb.core.columns import ColumnType, fold
from facetdb.core.scalars import Duration
from facetdb.models.documents.values.elements import Element
from facetdb.models.tables import casts, spelling

EXACT_IN_FLOAT = 1 << 53

_HEX = re.compile("[0-9a-f]{24}")
_READ_AS = {"boolean", "binary", "timestamp", "uuid", "integer", "float", "decimal"}


class Copied(NamedTuple):
    """A stored value, which is written as it is. None is a field that is not there."""

    element: Element | None


class Settled(NamedTuple):
    """A value whose type its operands have decided."""

    value: Any


class Untyped(NamedTuple):
    """A lone literal or parameter."""

    value: Any


ABSENT = Copied(None)


def given_as(shape: Shape) -> ColumnType:
    """The type in which a client gives a field. JSON tells a null member from a missing one."""
    if shape.kind == "list" and given_as(element := shape.parts[0][1]) != columns.JSON:
        return columns.JSON if element.kind == "mixed" else columns.list_of(given_as(element))
    if shape.kind in ("object", "list"):
        return columns.JSON
    return {"decimal": columns.NUMERIC, "mixed": columns.VARCHAR}.get(shape.kind, shape.type)


def read(text: str, shape: Shape | None, zone: tzinfo) -> Any:
    """A string that has no type yet, as what the field holds."""
    if shape is None:
        return text
    kind = given_as(shape)
    if kind == columns.JSON or (shape.kind == "list" and text.lstrip().startswith("[")):
        return jsoncells.parsed(spelling.reader(columns.JSON)(text, zone), columns.JSON)
    if shape.kind in _READ_AS or shape.kind == "list":
        return spelling.reader(kind)(text, zone)
    return text


def fitted(value: Any, shape: Shape | None, old: Any = None) -> Any:
    """For a field of this shape, in the place of `old`."""
    cls, kind = type(value), shape and shape.kind
    if cls is Settled:
        return value.value
    if cls is jsoncells.JsonText:
        return fitted(jsoncells.parsed(str(value), columns.JSON), shape, old)
    if cls is str:
        return as_object_id(value) if kind == "objectid" else value
    if cls is int:
        return _like(value, old)
    if cls is Decimal and (kind == "float" or type(old) is float):
        return jsoncells.float_if_exact(value)
    if cls is list or cls is tuple:
        element = shape.parts[0][1] if shape and kind == "list" else None
        return [fitted(item, element) for item in value]
    if cls is dict:
        parts = dict(shape.parts) if shape and kind == "object" else {}
        return {str(name): fitted(item, parts.get(name)) for name, item in value.items()}
    if cls is timedelta:
        value = casts.as_duration(value)
    return str(value) if isinstance(value, time | Duration) else value


def as_object_id(text: str) -> ObjectId | str:
    return ObjectId(text) if _HEX.fullmatch(text) else text


def whole(number: Any) -> int | None:
    """The integer that a widened number is, if it surely is one."""
    if type(number) is float:
        return int(number) if number.is_integer() and abs(number) <= EXACT_IN_FLOAT else None
    if type(number) is Decimal:
        fits = number.is_finite() and number == number.to_integral_value()
        return int(number) if fits and abs(number) < 1 << 63 else None
    return int(number) if type(number) in (int, Int64) else None


def member(shape: Shape | None, name: str) -> tuple[str, Shape | None]:
    """A field of the objects that have this shape, as it is stored. It may be a new one."""
    if shape is not None and shape.kind == "mixed":
        shape = dict(shape.parts).get("object")
    parts = shape.parts if shape is not None and shape.kind == "object" else ()
    return next((part for part in parts if fold(part[0]) == fold(name)), (name, None))


def _like(number: int, old: Any) -> Any:
    if type(old) is float and abs(number) <= EXACT_IN_FLOAT:
        return float(number)
    return type(old)(number) if type(old) in (Int64, Decimal) else number
