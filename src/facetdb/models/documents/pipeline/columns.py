"""What the mirror's columns prove about MongoDB's values: their types, their tests, their sums.

A column has lost some of what was stored: an int looks like a long, 1 like 1.0, and null like a
missing field. Each function here makes up for that from a field's facts, or raises `Unproven`.
"""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

from bson import Int64, ObjectId

from facetdb.core.tallies import SCALARS, Calculation, Field, Logic, NearSum, Operand, Test
from facetdb.models.documents.values import numbers
from facetdb.models.documents.values.numbers import INT_MAX, INT_MIN, LONG_MAX, LONG_MIN

Column = Field | Calculation

NUMERIC = frozenset({"integer", "float", "decimal"})
RELATIONS: dict[str, Literal["=", "<", "<=", ">", ">="]] = {
    "$eq": "=",
    "$lt": "<",
    "$lte": "<=",
    "$gt": ">",
    "$gte": ">=",
}

_KINDS: dict[type, str] = {
    int: "integer",
    Int64: "integer",
    float: "float",
    Decimal: "decimal",
    str: "text",
    bool: "boolean",
    datetime: "timestamp",
    ObjectId: "objectid",
}
_INTS, _LONGS = frozenset({"integer", "plain integer"}), frozenset({"integer", "subclass"})
_MAX_UNITS, _MAX_WHOLE = 10**18, 1 << 53


class Unproven(Exception):
    """The mirror might give another answer than the documents would."""


def require(condition: object) -> None:
    if not condition:
        raise Unproven


def require_scalar(field: Field) -> None:
    """Its values are of one rank, in which DuckDB's order and equality are MongoDB's."""
    require(field.kind in SCALARS and "beyond decimal" not in field.facts)
    require(field.kind != "text" or "subclass" not in field.facts)  # JavaScript is a `str` too.


def require_typed(column: Column) -> None:
    """A decimal's places are part of it, and its column has only the most that any has."""
    require(column.kind != "decimal" or column.facts.isdisjoint({"ragged", "integer"}))


# Tests


def compared(field: Field, operator: str, operand: Any) -> Test | Logic:
    """A clause of a filter, which is false between ranks."""
    constants = operand if operator == "$in" else [operand]
    present = [each for each in constants if each is not None]
    require(_KINDS.keys() >= set(map(type, present)))
    require(operator in ("$eq", "$in") or (operator in RELATIONS and present))
    require_scalar(field)
    kinds = NUMERIC if field.kind in NUMERIC else {field.kind}
    alike = [str(c) if type(c) is ObjectId else c for c in present if _KINDS[type(c)] in kinds]
    tests = [Test(field, "null")] * (len(present) < len(constants))
    if operator == "$in":
        tests.append(Test(field, "in", alike))
    elif alike:
        tests.append(Test(field, RELATIONS[operator], alike[0]))
    return Logic("any", tests)


def exists(field: Field) -> Logic:
    require("null" not in field.facts)
    return Logic("none", [Test(field, "null")])


# Values


def restored(field: Field, values: Sequence[Any]) -> Sequence[Any]:
    """Some of a column's values, each as every document that has an equal one has it."""
    require("negative zero" not in field.facts or 0 not in values)
    if field.kind == "objectid":
        return [value and ObjectId(value) for value in values]
    if "integer" not in field.facts:
        return values
    return [
        value if value is None or value != int(value) else _integer(field, int(value))
        for value in values
    ]


def _integer(column: Column, value: int) -> int:
    require("whole float" not in column.facts)
    if "plain integer" not in column.facts or not INT_MIN <= value <= INT_MAX:
        return Int64(value)
    require("subclass" not in column.facts)
    return value


def calculated(operator: Literal["+", "-", "*"], left: Operand, right: Operand) -> Column:
    """One step of $add, $subtract or $multiply, if it cannot overflow and its type is known."""
    sides = first, second = _described(left), _described(right)
    for side in sides:
        require(side.kind in NUMERIC | {"null"} and "beyond decimal" not in side.facts)
        require_typed(side)
    kinds, scale = {first.kind, second.kind}, 0
    if "null" in kinds:
        return first if first.kind == "null" else second
    bound = first.bound * second.bound if operator == "*" else first.bound + second.bound
    if "decimal" in kinds:
        require("float" not in kinds)
        scale = first.scale + second.scale if operator == "*" else max(first.scale, second.scale)
        kind, facts = "decimal", frozenset({"decimal"})
    elif any("integer" not in side.facts for side in sides):
        kind, facts = "float", frozenset({"float"})
    elif "float" in kinds:
        require(all(map(_has_no_longs, sides)) and bound <= INT_MAX)
        kind, facts = "float", _INTS | {"float", "whole float"}
    elif any("plain integer" not in side.facts for side in sides):
        kind, facts = "integer", _LONGS
    else:
        require(all(map(_has_no_longs, sides)))
        kind, facts = "integer", _INTS
    require(max(bound, first.bound, second.bound) * 10**scale < _MAX_UNITS)
    return Calculation(operator, left, right, kind, facts, bound, scale)


def _described(operand: Operand) -> Column:
    """A constant, as the calculation that gives it."""
    if isinstance(operand, Field | Calculation):
        return operand
    kind = _KINDS.get(type(operand), "")
    require(kind in NUMERIC and numbers.is_finite(operand) and abs(operand) < _MAX_UNITS)
    scale = -int(operand.as_tuple().exponent) if kind == "decimal" else 0
    require(0 <= scale < 18)
    facts = {int: _INTS, Int64: _LONGS}.get(type(operand), frozenset({kind}))
    return Calculation("*", operand, 1, kind, facts, int(abs(operand)) + 1, scale)


def _has_no_longs(column: Column) -> bool:
    return "subclass" not in column.facts and column.bound <= INT_MAX


# Sums


def require_summable(column: Column) -> None:
    """Among doubles, a long is added in two steps, and so moves the last digit otherwise."""
    require(column.kind in NUMERIC | {"null"} and "beyond decimal" not in column.facts)
    require_typed(column)
    require(column.kind != "float" or "integer" not in column.facts or _has_no_longs(column))


def needs_extremes(column: Column) -> bool:
    """Whether only a group's least and greatest integer tell if it has a long."""
    return column.kind == "integer" and "plain integer" in column.facts and column.bound > INT_MAX


def whole_sum(column: Column, total: int, *extremes: int) -> int | float:
    if not INT_MIN <= total <= INT_MAX:
        return numbers.narrowest(total)
    if any(not INT_MIN <= each <= INT_MAX for each in extremes):
        return Int64(total)
    return _integer(column, total)


def range_of_sum(total: Any) -> tuple[Any, Any]:
    """The least and the greatest that `numbers.Sum` may give, in any order, for a tally's sum.

    It carries each step's rounding error into the next, losing under `terms * largest / 2**102` of
    it each time. Its result is its last addition, rounded; and the addend of that was rounded too,
    by `largest / 2**53` at most. So it is the true sum, moved by less than `slack`, and rounded.
    """
    if type(total) is not NearSum:
        beyond_long = type(total) is int and not LONG_MIN <= total <= LONG_MAX
        exact = float(total) if beyond_long else total or 0
        return exact, exact
    high, low, doubt, terms, largest = total
    slack = doubt + largest * (2.0**-53 + terms * terms * 2.0**-100) + abs(low) * 2.0**-51
    return high + (low - slack), high + (low + slack)


def double_sum(column: Column, near: NearSum, *, typed: bool) -> float | None:
    """What `numbers.Sum` gives, or None if that takes the values, in their order."""
    least, most = range_of_sum(near)
    if "integer" in column.facts:  # Those before the first double are added exactly, as here.
        require(near.terms * near.largest < _MAX_WHOLE)
        if typed and most.is_integer():
            return None
    return float(most) if least == most else None


def added_up(column: Column, values: Sequence[float], *, typed: bool) -> Any:
    """A sum of doubles, in the plain path's own steps. It is an int if all of them were."""
    if typed and "integer" in column.facts and all(map(float.is_integer, values)):
        require("whole float" not in column.facts)
        return numbers.narrowest(sum(map(int, values)))
    total = numbers.Sum()
    for value in values:
        total.add(value)
    return total.total()
