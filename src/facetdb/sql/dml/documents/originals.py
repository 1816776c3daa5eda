"""A computed value, with the types and the parts that it took from stored operands.

`list_append(items, ...)` and `coalesce(a, b)` give back parts of their operands as the mirror
showed them. Each part of a result that is such a showing becomes the stored value again.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from bson import Int64

from facetdb.columnar.arrow import to_array
from facetdb.columnar.kinds import kind_of
from facetdb.columnar.shapes import REST, Shape
from facetdb.errors import Unsupported
from facetdb.sql.dml.documents import lineage, values
from facetdb.sql.dml.documents.values import Settled

Operand = tuple[Shape, Sequence[Any]]
"""A field, and its stored value for each row."""

_NUMBERS = {int, Int64, float, Decimal}


def restored(
    results: Sequence[Any], operands: Sequence[Operand], fractions: set[type] | None
) -> Sequence[Any]:
    """If the expression is arithmetic, `fractions` has the types of its other non-integers."""
    if not operands:
        return results
    numeric = all(type(result) in _NUMBERS or result is None for result in results)
    rows = list(zip(*(stored for _, stored in operands), strict=True))
    if numeric and fractions is not None:
        return [_number(*pair, fractions) for pair in zip(results, rows, strict=True)]
    shapes = [shape for shape, _ in operands]
    showings = zip(*(_showings(*operand) for operand in operands), strict=True)
    sparse = any("object" in lineage.kinds_in(shape) for shape in shapes)
    made = []
    for result, row, shown in zip(results, rows, showings, strict=True):
        known: dict[Hashable, list[Any]] = {}
        for operand in zip(shapes, shown, row, strict=True):
            for part, stored in _parts(*operand):
                known.setdefault(_key(part), []).append(stored)
        made.append(_put_back(result, known, sparse))
    return made


def with_object_ids(value: Any) -> Any:
    if type(value) is list:
        return list(map(with_object_ids, value))
    if type(value) is dict:
        return {name: with_object_ids(item) for name, item in value.items()}
    return values.as_object_id(value) if type(value) is str else value


def _number(result: Any, operands: Sequence[Any], fractions: set[type]) -> Any:
    """The type that the result would have had, were each operand alone in its column."""
    kinds = set(map(type, operands)) & _NUMBERS
    if result is None or Decimal in kinds:
        return Settled(result)
    if float in kinds:
        return Settled(float(result))
    if fractions or (number := values.whole(result)) is None:
        return result
    return Settled(Int64(number) if Int64 in kinds else number)


def _showings(shape: Shape, stored: Sequence[Any]) -> list[Any]:
    """A member of a mixture shows only the values of its kind."""
    numbers = ("integer", "float", "decimal")
    kinds = numbers if shape.kind in (*numbers, "spelled") else (shape.kind,)
    anything = shape.kind in ("mixed", "other")
    own = [value if anything or kind_of(value) in kinds else None for value in stored]
    return list(to_array(shape, own).to_pylist())


def _parts(shape: Shape, shown: Any, stored: Any) -> Iterator[tuple[Any, Any]]:
    if shown is None:
        return
    yield shown, stored
    for name, part in shape.parts:
        if shape.kind == "list":
            for pair in zip(shown, stored, strict=True):
                yield from _parts(part, *pair)
        elif part.kind != "rest":
            yield from _parts(
                part, shown[name], stored if shape.kind == "mixed" else stored.get(name)
            )


def _key(shown: Any) -> Hashable:
    """Null members do not count: DuckDB adds them where STRUCTs of different types meet."""
    if type(shown) is dict:
        return frozenset((name, _key(item)) for name, item in shown.items() if item is not None)
    if type(shown) in (list, tuple):
        return tuple(map(_key, shown))
    key: Hashable = str(shown).encode() + b" flag" if type(shown) is bool else shown
    return key


def _put_back(result: Any, known: dict[Hashable, list[Any]], sparse: bool) -> Any:
    if result is not None and (alike := known.get(_key(result))):
        alike.append(alike.pop(0))  # Values that show alike, as 1 and 1.0 do, come in turn.
        return Settled(alike[-1])
    if type(result) is list:
        return [_put_back(item, known, sparse) for item in result]
    if type(result) is not dict:
        return result
    if result.get(REST) is not None:
        raise Unsupported(
            f"an object with fields in {REST} cannot be rebuilt exactly; SET each field by its path"
        )
    kept = {name: item for name, item in result.items() if item is not None or not sparse}
    return {name: _put_back(item, known, sparse) for name, item in kept.items()}
