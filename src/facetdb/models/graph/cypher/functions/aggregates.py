"""The aggregates. Each is a fold over a group's values, which come in batches and without nulls."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

from facetdb.models.graph.cypher.errors import BadArgument
from facetdb.models.graph.cypher.functions.table import AGGREGATES, Function, Like
from facetdb.models.graph.cypher.values import arithmetic, order
from facetdb.models.graph.cypher.values.kinds import (
    ANY,
    DURATION,
    FLOAT,
    INTEGER,
    KINDS,
    NUMBER,
    wrong_type,
)

_FEW_TERMS = 16


class Fold(NamedTuple):
    add: Callable[[Any, list[Any]], Any]
    """From a state, which is None at first, and some values to the next state."""
    finish: Callable[..., Any]
    """From the last state, and any further argument, to the result."""
    keeps_values: bool = False


FOLDS: dict[str, Fold] = {}


def _enter(name: str, fold: Fold, returns: int | Like, *accepts: int) -> None:
    shapes: list[Callable[..., Any]] = [lambda values: None, lambda values, percentile: None]
    shape = (lambda values=None: None) if name == "count" else shapes[len(accepts) - 1]
    AGGREGATES[name.lower()], FOLDS[name.lower()] = Function(name, shape, accepts, returns), fold


def _require(values: list[Any], wanted: int) -> set[type]:
    types = set(map(type, values))
    for value in values if any(not KINDS[each] & wanted for each in types) else ():
        if not KINDS[type(value)] & wanted:
            raise wrong_type("this aggregate", wanted, value)
    return types


def _collect(state: list[Any] | None, values: list[Any]) -> list[Any]:
    if state is None:
        return list(values)
    state += values
    return state


def _collect_numbers(state: list[Any] | None, values: list[Any]) -> list[Any]:
    _require(values, NUMBER)
    return _collect(state, values)


class _Terms(list[float]):
    """The terms of a sum of floats. It is rounded only once, so their order does not matter."""

    def rounded(self) -> float:
        try:
            return math.fsum(self)
        except (OverflowError, ValueError):  # Where IEEE 754 gives an infinity or NaN.
            return float(sum(self))

    def shorten(self) -> _Terms:
        """A few with just the same sum: each is what those before it have left over."""
        short = _Terms()
        while part := self.rounded():
            if not math.isfinite(part):
                return _Terms([part])
            short.append(part)
            self.append(-part)
        return short or _Terms([0.0])


def _sum(state: Any, values: list[Any]) -> Any:
    """Whole numbers may pass 64 bits on the way."""
    earlier = state if type(state) is _Terms else [] if state is None else [state]
    types = _require(values := [*earlier, *values], NUMBER | DURATION)
    if not types <= {int, float}:
        return reduce(arithmetic.add, values)
    if float not in types:
        return sum(values)
    return _Terms(values) if len(values) <= _FEW_TERMS else _Terms(values).shorten()


def _total(state: Any) -> Any:
    if type(state) is _Terms:
        return state.rounded()
    return arithmetic.checked(state or 0) if state is None or type(state) is int else state


def _tally(state: tuple[Any, int] | None, values: list[Any]) -> tuple[Any, int]:
    total, count = state or (None, 0)
    return _sum(total, values), count + len(values)


def _mean(state: tuple[Any, int] | None) -> Any:
    if state is None:
        return None
    total, count = state
    return total / count if type(total) is int else arithmetic.divide(_total(total), count)


def _extreme(choose: Callable[..., int], state: Any, values: list[Any]) -> Any:
    values = values if state is None else [state, *values]
    return values[choose(range(len(values)), key=order.sort_keys(values).__getitem__)]


def _deviation(sample: bool, values: list[Any] | None) -> float:
    if values is None or len(values) < 2:
        return 0.0
    mean = sum(map(float, values)) / len(values)
    gaps = [float(value) - mean for value in values]
    return math.sqrt(sum(gap * gap for gap in gaps) / (len(values) - sample))


def _percentile(continuous: bool, values: list[Any] | None, share: Any) -> Any:
    if values is None:
        return None
    if not KINDS[type(share)] & NUMBER or not 0 <= share <= 1:
        raise BadArgument(f"a percentile is a number from 0 to 1, not {share!r:.80}")
    values.sort(key=order.sort_key)
    if not continuous:
        return values[max(0, math.ceil(share * len(values)) - 1)]
    place = float(share) * (len(values) - 1)
    low, high = float(values[math.floor(place)]), float(values[math.ceil(place)])
    return low + (high - low) * (place % 1)


_enter("count", Fold(lambda n, values: (n or 0) + len(values), lambda n: n or 0), INTEGER, ANY)
_enter("collect", Fold(_collect, lambda values: values or [], True), Like.LIST, ANY)
_enter("sum", Fold(_sum, _total), NUMBER | DURATION, NUMBER | DURATION)
_enter("avg", Fold(_tally, _mean), NUMBER | DURATION, NUMBER | DURATION)
_enter("min", Fold(partial(_extreme, min), lambda least: least), Like.ARGUMENTS, ANY)
_enter("max", Fold(partial(_extreme, max), lambda most: most), Like.ARGUMENTS, ANY)
for _name, _finish, _accepts in [
    ("stDev", partial(_deviation, True), [NUMBER]),
    ("stDevP", partial(_deviation, False), [NUMBER]),
    ("percentileCont", partial(_percentile, True), [NUMBER, NUMBER]),
    ("percentileDisc", partial(_percentile, False), [NUMBER, NUMBER]),
]:
    _enter(_name, Fold(_collect_numbers, _finish, True), INTEGER | FLOAT, *_accepts)
