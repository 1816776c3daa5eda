"""count, min, max, sum and avg, over a group of rows or over the elements of a collection.

As in Cassandra, a sum or a mean has the type of its values, and is 0 if there are none. So a sum
of integers wraps, and their mean is rounded towards zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from decimal import ROUND_HALF_EVEN, Decimal
from fractions import Fraction
from functools import partial, reduce
from typing import Any

from facetdb.models.wide.cql.expressions.arithmetic import (
    NUMBERS,
    ROUNDED,
    divide_at,
    fitted,
    quotient,
)
from facetdb.models.wide.cql.expressions.functions import GENERICS, Function, define, generic
from facetdb.models.wide.cql.types import BIGINT, DECIMAL, DURATION, INT, Type
from facetdb.models.wide.cql.types.numbers import Floating, scale_of


class Accumulator:
    """Counts. It is given the values a batch at a time, without the nulls."""

    def __init__(self, type: Type) -> None:
        self.type, self.count = type, 0

    def add(self, values: Sequence[Any]) -> None:
        self.count += len(values)

    def result(self) -> Any:
        return self.count


class _Extreme(Accumulator):
    def __init__(self, choose: Callable[..., Any], type: Type) -> None:
        self._choose = choose
        self._key = None if type.natural else type.encode if type is DURATION else type.term
        self._best: list[Any] = []

    def add(self, values: Sequence[Any]) -> None:
        if values:
            self._best = [self._choose([*self._best, *values], key=self._key)]

    def result(self) -> Any:
        return self._best[0] if self._best else None


class _IntegerSum(Accumulator):
    total = 0

    def add(self, values: Sequence[Any]) -> None:
        super().add(values)
        self.total += sum(values)

    def result(self) -> Any:
        return fitted(self.type)(self.total)


class _IntegerMean(_IntegerSum):
    def result(self) -> Any:
        return quotient(self.total, self.count or 1)


class _FloatSum(Accumulator):
    """By Kahan's method, in doubles."""

    total = error = plain = 0.0

    def add(self, values: Sequence[Any]) -> None:
        super().add(values)
        total, error, plain = self.total, self.error, self.plain
        for value in values:
            plain += value
            corrected = value - error
            rounded = total + corrected
            total, error = rounded, rounded - total - corrected
        self.total, self.error, self.plain = total, error, plain

    def result(self) -> Any:
        return fitted(self.type)(self.sum())

    def sum(self) -> float:
        total = self.total + self.error
        return self.plain if math.isnan(total) and math.isinf(self.plain) else total


class _FloatMean(_FloatSum):
    """What would overflow the sum is kept apart, and exactly."""

    huge = Fraction(0)

    def add(self, values: Sequence[Any]) -> None:
        if not math.isfinite(abs(self.total) + sum(map(abs, values))):
            self.huge += sum(map(Fraction, filter(math.isfinite, values)))
            values = [0.0 if math.isfinite(value) else value for value in values]
        super().add(values)

    def result(self) -> Any:
        count, total = self.count or 1, self.sum()
        if self.huge and math.isfinite(total):
            return fitted(self.type)(float((self.huge + Fraction(total)) / count))
        return fitted(self.type)(total / count)


class _DecimalSum(Accumulator):
    value = Decimal(0)

    def add(self, values: Sequence[Any]) -> None:
        self.value = reduce(ROUNDED.add, values, self.value)

    def result(self) -> Any:
        return fitted(DECIMAL)(self.value)


class _DecimalMean(_DecimalSum):
    """As in Cassandra it is a running mean, rounded at each step to the scale of the values."""

    def add(self, values: Sequence[Any]) -> None:
        for value in values:
            self.count += 1
            gap = ROUNDED.subtract(value, self.value)
            step = divide_at(gap, Decimal(self.count), scale_of(gap), ROUND_HALF_EVEN)
            self.value = ROUNDED.add(self.value, step)


Maker = Callable[[Type], Accumulator]


def _totals(type: Type) -> dict[str, Maker]:
    if type is DECIMAL:
        return {"sum": _DecimalSum, "avg": _DecimalMean}
    if isinstance(type, Floating):
        return {"sum": _FloatSum, "avg": _FloatMean}
    return {"sum": _IntegerSum, "avg": _IntegerMean} if type in NUMBERS else {}


_EXTREMES: dict[str, Maker] = {"min": partial(_Extreme, min), "max": partial(_Extreme, max)}


def _aggregate(make: Maker, type: Type, result: Type | None = None) -> Function:
    return Function((type,), result or type, partial(make, type), "aggregate")


def _of_elements(name: str, type: Type) -> Function | None:
    if type.name not in ("list", "set"):
        return None
    element = type.members[0]
    make = (_EXTREMES | _totals(element)).get(name)
    if make is None:
        return None

    def apply(items: tuple[Any, ...]) -> Any:
        accumulator = make(element)
        accumulator.add([item for item in items if item is not None])
        return accumulator.result()

    return Function((type,), element, apply)


@generic("collection_count")
def _collection_count(type: Type) -> Function | None:
    return Function((type,), INT, len) if type.name in ("list", "set", "map") else None


def _define_all() -> None:
    GENERICS["count"] = partial(_aggregate, Accumulator, result=BIGINT)
    for name, make in _EXTREMES.items():
        GENERICS[name] = partial(_aggregate, make)
    for type in NUMBERS:
        for name, make in _totals(type).items():
            define(name, _aggregate(make, type))
    for name in "min", "max", "sum", "avg":
        GENERICS[f"collection_{name}"] = partial(_of_elements, name)


_define_all()
