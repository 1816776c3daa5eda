"""Operators and functions of numbers, with Java's rules: integers wrap, and floats never fail."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from decimal import MAX_EMAX, MIN_EMIN, ROUND_05UP, ROUND_HALF_UP, Context, Decimal
from functools import partial
from itertools import product
from typing import Any

from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.expressions.functions import NEGATE, Function, define
from facetdb.models.wide.cql.types import (
    ASCII,
    BIGINT,
    COUNTER,
    DECIMAL,
    DOUBLE,
    FLOAT,
    INT,
    SMALLINT,
    TEXT,
    TINYINT,
    VARINT,
    Type,
)
from facetdb.models.wide.cql.types.base import Convert
from facetdb.models.wide.cql.types.composites import same
from facetdb.models.wide.cql.types.numbers import (
    EXACT,
    MAX_DIGITS,
    Floating,
    Integer,
    scale_of,
    scaled_as_double,
)

NUMBERS: tuple[Type, ...] = (
    *(TINYINT, SMALLINT, INT, BIGINT, COUNTER, VARINT),
    *(FLOAT, DOUBLE, DECIMAL),
)
"""The integers and then the others, each from narrow to wide."""
ROUNDED = Context(MAX_DIGITS, ROUND_HALF_UP, MIN_EMIN, MAX_EMAX)

_LEAST_DIGITS, _MAX_SCALE = 32, 1000
"""Of a decimal that is not exact."""


def converter(source: Type, target: Type) -> Convert:
    """From one type of number to another, as Java's casts do it."""
    if source is target:
        return same
    if isinstance(target, Floating):
        return target.nearest
    if target is DECIMAL:
        return _decimal_of if isinstance(source, Floating) else Decimal
    if isinstance(source, Floating):
        widest = INT if isinstance(target, Integer) and target.bits <= 32 else BIGINT
        narrow = converter(widest, target)
        return lambda value: narrow(_saturated(value, widest.bits))
    wrap = target.wrapped if isinstance(target, Integer) else same
    return (lambda value: wrap(_low_bits(value))) if source is DECIMAL else wrap


def quotient(dividend: int, divisor: int) -> int:
    """Rounded towards zero."""
    whole = abs(dividend) // abs(divisor)
    return whole if (dividend < 0) == (divisor < 0) else -whole


def divide_at(dividend: Decimal, divisor: Decimal, scale: int, rounding: str) -> Decimal:
    """With exactly `scale` places."""
    if not divisor:
        raise ZeroDivisionError
    digits = dividend.adjusted() - divisor.adjusted() + scale + 3 if dividend else 1
    if digits > 2 * MAX_DIGITS:
        raise OverflowError
    # Rounded this way, with digits to spare, it rounds again as the exact quotient would.
    close = Context(max(digits, 1), ROUND_05UP, MIN_EMIN, MAX_EMAX).divide(dividend, divisor)
    return _at_scale(close, scale, rounding)


def fitted(type: Type) -> Convert:
    """What makes the exact result of a calculation a value of this type."""
    if isinstance(type, Integer):
        return type.wrapped
    return type.nearest if isinstance(type, Floating) else partial(_within_limits, type)


def _at_scale(value: Decimal, scale: int, rounding: str) -> Decimal:
    return value.quantize(Decimal((0, (1,), -scale)), rounding, EXACT)


def _within_limits(type: Any, value: Any) -> Any:
    try:
        return type.checked(value)
    except Invalid as error:
        raise ArithmeticError(error) from None


def _decimal_of(value: float) -> Decimal:
    return _within_limits(DECIMAL, Decimal(DOUBLE.spell(value)))  # type: ignore[no-any-return]


def _saturated(value: float, bits: int) -> int:
    bound = 1 << bits - 1
    return 0 if value != value else int(max(-bound, min(value, bound - 1)))


def _low_bits(value: Decimal) -> int:
    """Of its whole part, which may be far too long to write out."""
    return 0 if value.adjusted() < 0 or scale_of(value) <= -64 else BIGINT.wrapped(int(value))


def _divide_floats(dividend: float, divisor: float) -> float:
    return dividend / divisor if divisor else dividend * math.copysign(math.inf, divisor)


def _divide_decimals(dividend: Decimal, divisor: Decimal) -> Decimal:
    significant = _LEAST_DIGITS - dividend.adjusted() + divisor.adjusted()
    scale = min(max(significant, scale_of(dividend), scale_of(divisor), _LEAST_DIGITS), _MAX_SCALE)
    return divide_at(dividend, divisor, scale, ROUND_HALF_UP).normalize(EXACT)


def _remainder_of_decimals(dividend: Decimal, divisor: Decimal) -> Decimal:
    """Java's scale for it follows from that of the whole quotient."""
    if not divisor:
        raise ZeroDivisionError
    whole, wanted = ROUNDED.divide_int(dividend, divisor), scale_of(dividend) - scale_of(divisor)
    scale = max(scale_of(whole.normalize(EXACT)), wanted) if whole else wanted
    return ROUNDED.subtract(dividend, EXACT.multiply(_at_scale(whole, scale, ROUND_05UP), divisor))


_OPERATORS: dict[str, tuple[Callable[[Any, Any], Any], ...]] = {
    "+": (operator.add, operator.add, ROUNDED.add),
    "-": (operator.sub, operator.sub, ROUNDED.subtract),
    "*": (operator.mul, operator.mul, ROUNDED.multiply),
    "/": (quotient, _divide_floats, _divide_decimals),
    "%": (
        lambda a, b: a - b * quotient(a, b),
        lambda a, b: math.fmod(a, b) if b and math.isfinite(a) else math.nan,
        _remainder_of_decimals,
    ),
}
"""For integers, for floats and for decimals."""


def _family(type: Type) -> int:
    return 2 if type is DECIMAL else int(isinstance(type, Floating))


def _common_type(left: Type, right: Type) -> Type:
    narrow, wide = sorted((left, right), key=NUMBERS.index)
    if isinstance(wide, Floating) and narrow is VARINT:
        return DECIMAL
    if wide is FLOAT and narrow in (BIGINT, COUNTER):
        return DOUBLE
    return BIGINT if wide is COUNTER else wide


def _promotion(source: Type, target: Type) -> Convert:
    if target is DECIMAL and isinstance(source, Integer):
        return scaled_as_double
    return converter(source, target) if _family(target) else same


def _operation(sign: str, left: Type, right: Type) -> Function:
    result = _common_type(left, right)
    calculate, fit = _OPERATORS[sign][_family(result)], fitted(result)
    first, second = _promotion(left, result), _promotion(right, result)
    return Function((left, right), result, lambda a, b: fit(calculate(first(a), second(b))))


def _exact(type: Type, plain: Convert, for_decimal: Convert) -> Convert:
    calculate, fit = for_decimal if type is DECIMAL else plain, fitted(type)
    return lambda value: fit(calculate(value))


def _exp(value: float) -> float:
    try:
        return math.exp(value)
    except OverflowError:
        return math.inf


def _logarithm(log: Callable[[float], float], value: float) -> float:
    return log(value) if value > 0 else -math.inf if value == 0 else math.nan


def _transcendental(type: Type, for_double: Convert, method: str) -> Convert:
    """`method` is the same function's name in the decimal module."""
    if type not in (VARINT, DECIMAL):
        narrow = converter(DOUBLE, type)
        return lambda value: narrow(for_double(float(value)))

    def calculate(number: int | Decimal) -> Any:
        value = Decimal(number)
        if method != "exp" and value <= 0:
            raise ArithmeticError("only a positive number has a logarithm")
        digits = min(max(len(value.as_tuple().digits), _LEAST_DIGITS), _MAX_SCALE)
        result = getattr(Context(digits, None, MIN_EMIN, MAX_EMAX), method)(value)
        if type is VARINT and result.adjusted() >= MAX_DIGITS:
            raise OverflowError
        return int(result) if type is VARINT else _within_limits(type, result)

    return calculate


def _round(type: Type) -> Convert:
    if type is DECIMAL:
        return lambda value: fitted(type)(divide_at(value, Decimal(1), 0, ROUND_HALF_UP))
    if not isinstance(type, Floating):
        return same

    def half_up(value: float) -> float:
        whole = value if not math.isfinite(value) else math.floor(value) + (value % 1 >= 0.5)
        return type.nearest(_saturated(whole, 32 if type is FLOAT else 64))

    return half_up


def _define_all() -> None:
    for sign, left, right in product(_OPERATORS, NUMBERS, NUMBERS):
        define(sign, _operation(sign, left, right))
    for first, second in product((ASCII, TEXT), repeat=2):
        define("+", Function((first, second), first if first is second else TEXT, operator.add))
    for type in NUMBERS:
        negate = _exact(type, operator.neg, Decimal.copy_negate)
        define(NEGATE, Function((type,), _common_type(type, type), negate))
        for name, apply in {
            "abs": _exact(type, abs, Decimal.copy_abs),
            "exp": _transcendental(type, _exp, "exp"),
            "log": _transcendental(type, partial(_logarithm, math.log), "ln"),
            "log10": _transcendental(type, partial(_logarithm, math.log10), "log10"),
            "round": _round(type),
        }.items():
            define(name, Function((type,), type, apply))


_define_all()
