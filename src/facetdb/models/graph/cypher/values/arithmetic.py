"""The arithmetic operators. Integers have 64 bits and never wrap; floats follow IEEE 754.

A decimal stays exact among integers and decimals, to 38 digits. With a float it becomes one.
"""

import decimal
import math
import operator
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from facetdb.core.scalars import Duration, Point
from facetdb.core.spelling import java_text
from facetdb.models.graph.cypher.errors import BadArithmetic, WrongType
from facetdb.models.graph.cypher.values import calendars, kinds, sizes
from facetdb.models.graph.cypher.values.kinds import KINDS, NUMBER, STRING, kind_of, wrong_type

Binary = Callable[[Any, Any], Any]

DECIMALS = decimal.Context(prec=38)
_SPELLED = NUMBER | STRING | kinds.BOOLEAN
_LIMIT = 1 << 63


def checked(value: int) -> int:
    if -_LIMIT <= value < _LIMIT:
        return value
    raise BadArithmetic("the result is beyond the range of a 64-bit integer")


def text_of(value: Any) -> str:
    """What toString gives."""
    kind = kind_of(value)
    if type(value) is float:
        return java_text(value)
    if kind & kinds.MOMENT:
        return calendars.text_of(value)
    if kind == kinds.BOOLEAN:
        return str(value).lower()
    if kind & (NUMBER | STRING) or type(value) in (Duration, Point):
        return f"{value:f}" if type(value) is Decimal else str(value)
    raise wrong_type("toString", _SPELLED | kinds.MOMENT | kinds.DURATION | kinds.POINT, value)


def _numeric(sign: str, whole: Binary, real: Binary, exact: Binary, other: Binary) -> Binary:
    """An operator, from what it does to integers, floats, decimals and all else."""

    def apply(a: Any, b: Any) -> Any:
        first, second = type(a), type(b)
        if first is int and second is int:
            return checked(whole(a, b))
        if first is float and second is float:
            return real(a, b)
        if a is None or b is None:
            return None
        try:
            if not (KINDS[first] & NUMBER and KINDS[second] & NUMBER):
                result = other(a, b)
            elif first is float or second is float:
                result = real(float(a), float(b))
            else:
                result = exact(a, b)
        except (ArithmeticError, ValueError) as error:
            cause = "undefined" if isinstance(error, decimal.DecimalException) else "out of range"
            raise BadArithmetic(f"the result of this {sign} is {cause}") from None
        if result is NotImplemented:
            names = (kinds.NAMES[kind_of(each)] for each in (a, b))
            raise WrongType("cannot compute {1} {0} {2}".format(sign, *names))
        return result

    return apply


def _join(a: Any, b: Any) -> Any:
    first, second = KINDS[type(a)], KINDS[type(b)]
    if kinds.LIST in (first, second):
        a, b = (each if type(each) is list else [each] for each in (a, b))
        sizes.check((len(a) + len(b)) * 24)
        return a + b
    if STRING in (first, second) and first & _SPELLED and second & _SPELLED:
        a, b = text_of(a), text_of(b)
        sizes.check((len(a) + len(b)) * 2)
        return a + b
    if first == second == kinds.DURATION:
        return calendars.duration(
            a.months + b.months, a.days + b.days, a.nanoseconds + b.nanoseconds
        )
    if first == kinds.DURATION:
        a, b, first, second = b, a, second, first
    moves = first & kinds.MOMENT and second == kinds.DURATION
    return calendars.shifted(a, b) if moves else NotImplemented


def _take_away(a: Any, b: Any) -> Any:
    if type(b) is Duration and KINDS[type(a)] & (kinds.MOMENT | kinds.DURATION):
        return _join(a, calendars.scaled(b, -1))
    return NotImplemented


def _scale(a: Any, b: Any) -> Any:
    span, factor = (a, b) if type(a) is Duration else (b, a)
    if type(span) is Duration and KINDS[type(factor)] & NUMBER:
        return calendars.scaled(span, Fraction(str(factor)))
    return NotImplemented


def _share(a: Any, b: Any) -> Any:
    if type(a) is Duration and KINDS[type(b)] & NUMBER:
        if not b:
            raise BadArithmetic("division by zero")
        return calendars.scaled(a, 1 / Fraction(str(b)))
    return NotImplemented


def _quotient(a: int, b: int) -> int:
    if b == 0:
        raise BadArithmetic("division by zero")
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _ratio(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _remainder(a: float, b: float) -> float:
    return math.fmod(a, b) if b and not math.isinf(a) else math.nan


def power(a: Any, b: Any) -> float | None:
    if a is None or b is None:
        return None
    for value in a, b:
        if not KINDS[type(value)] & NUMBER:
            raise wrong_type("^", NUMBER, value)
    try:
        return math.pow(a, b)
    except OverflowError:
        return -math.inf if a < 0 and b % 2 else math.inf
    except ValueError:
        return math.inf if a == 0 else math.nan


def concatenate(a: Any, b: Any) -> Any:
    if (
        a is not None
        and b is not None
        and not KINDS[type(a)] & KINDS[type(b)] & (STRING | kinds.LIST)
    ):
        raise WrongType("|| needs two strings or two lists")
    return add(a, b)


def signed(sign: int, value: Any) -> Any:
    if value is not None and not KINDS[type(value)] & (NUMBER | kinds.DURATION):
        raise wrong_type("a sign", NUMBER | kinds.DURATION, value)
    return multiply(value, sign)


add = _numeric("+", operator.add, operator.add, DECIMALS.add, _join)
subtract = _numeric("-", operator.sub, operator.sub, DECIMALS.subtract, _take_away)
multiply = _numeric("*", operator.mul, operator.mul, DECIMALS.multiply, _scale)
divide = _numeric("/", _quotient, _ratio, DECIMALS.divide, _share)
modulo = _numeric(
    "%",
    lambda a, b: a - _quotient(a, b) * b,
    _remainder,
    DECIMALS.remainder,
    lambda a, b: NotImplemented,
)
