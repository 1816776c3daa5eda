"""Arithmetic, with Spark's types for its results. Division by zero is NULL."""

from __future__ import annotations

from decimal import ROUND_HALF_UP, Context, Decimal
from functools import partial

from facetdb.core.columns import (
    BIGINT,
    DATE,
    DOUBLE,
    INTEGER,
    INTEGER_BITS,
    MAX_PRECISION,
    TIMESTAMP,
    VARCHAR,
    ColumnType,
    decimal,
)
from facetdb.errors import Unsupported
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.hive.queries import casts
from facetdb.sql.hive.queries.library.table import function
from facetdb.sql.hive.queries.values import (
    FLOATS,
    NUMBERS,
    SPAN,
    VOID,
    Value,
    call,
    constant,
    macro,
    mismatch,
    python,
)

_EXACT = Context(prec=160, rounding=ROUND_HALF_UP)
_LEAST_SCALE, _NARROW = 6, 18
_MOST_SHIFT = 24
"""A dividend with more places than this would leave too few digits before the point."""

_QUOTIENT = macro("quotient", 2, "a // nullif(b, 0)")
_FLOAT_QUOTIENT = macro("float_quotient", 2, "a / nullif(b, 0)")
# a * c / b. Division in 128 bits is slow, so a divisor below d takes two steps in 64.
_ROUNDED_QUOTIENT = macro(
    "rounded_quotient",
    4,
    "CASE WHEN b = 0 THEN NULL WHEN abs(b) < d AND abs(a) < 4611686018427387904 "
    "THEN (a::BIGINT // b::BIGINT)::HUGEINT * c + (2 * (a::BIGINT % b::BIGINT) * c "
    "+ sign(a) * abs(b::BIGINT)) // (2 * b::BIGINT) "
    "ELSE (2 * a::HUGEINT * c + sign(a) * abs(b)) // (2 * b::HUGEINT) END",
)
_REMAINDER = macro("remainder", 2, "a % nullif(b, 0)")
_PRODUCT = macro("product", 2, "a * b")
_DIGITS = macro("digits", 1, "CAST(replace(CAST(a AS VARCHAR), '.', '') AS HUGEINT)")
_HUGE = macro("huge", 1, "CAST(a AS HUGEINT)")


@python("exactly")
def _exactly(_: object, sign: str, one: str, other: str, scale: str) -> str | None:
    if sign == "/" and not Decimal(other):
        return None
    found = (_EXACT.divide if sign == "/" else _EXACT.multiply)(Decimal(one), Decimal(other))
    return format(_EXACT.quantize(found, Decimal(f"1e-{scale}")), "f")


def numeric(value: Value, what: str) -> Value:
    """A string or a NULL that stands for a number is a double."""
    if value.type.name not in (*NUMBERS, "VARCHAR", "VOID"):
        raise mismatch(what, value)
    return value if value.type.name in NUMBERS else casts.cast(value, DOUBLE)


def operands(sign: str, one: Value, other: Value) -> tuple[Value, Value]:
    """Of one type, or else both decimals."""
    if VOID in (one.type, other.type) and {one.type.name, other.type.name} & {*NUMBERS}:
        one, other = casts.unified([one, other], sign)
    one, other = numeric(one, sign), numeric(other, sign)
    names = {one.type.name, other.type.name}
    if "DECIMAL" in names and names.isdisjoint(FLOATS):
        return _exact(one), _exact(other)
    one, other = casts.unified([one, other], sign)
    return one, other


def quotient(one: Value, other: Value, kind: ColumnType) -> str:
    """Of decimals, by their digits as integers."""
    shift = kind.scale + other.type.scale - one.type.scale
    if one.type.scale + shift > _MOST_SHIFT or shift < 0:
        return _in_python("/", one, other, kind)
    unit, small = 10**shift, (1 << 61) // 10**shift
    digits = call(_ROUNDED_QUOTIENT, _unscaled(one), _unscaled(other), str(unit), str(small))
    whole = f"TRY_CAST({digits} AS {decimal(MAX_PRECISION, 0)})"
    return (
        f"TRY_CAST({_PRODUCT}({whole}, {constant(Decimal(1).scaleb(-kind.scale)).sql}) AS {kind})"
    )


def _unscaled(value: Value) -> str:
    size, scale = value.type.size, value.type.scale
    if size + scale >= MAX_PRECISION:
        return f"{_DIGITS}({value.sql})"
    room = decimal(_NARROW if size + scale < _NARROW else MAX_PRECISION, scale)
    moved = f"{_PRODUCT}(TRY_CAST({value.sql} AS {room}), {10**scale})" if scale else value.sql
    return f"{casts.LONG if size <= _NARROW else _HUGE}({moved})"


def _in_python(sign: str, one: Value, other: Value, kind: ColumnType) -> str:
    return f"TRY_CAST(hive_exactly('{sign}', {one.sql}, {other.sql}, {kind.scale}) AS {kind})"


def _exact(value: Value) -> Value:
    is_literal = type(value.constant) is int and value.name == str(value.constant)
    if is_literal and value.type.name != "TINYINT":
        return casts.cast(value, decimal(len(str(abs(value.constant))), 0))
    return casts.cast(value, casts.as_decimal(value.type))


def _adjusted(precision: int, scale: int) -> ColumnType:
    """Places give way to the digits before the point, but six are kept."""
    if precision <= MAX_PRECISION:
        return decimal(precision, scale)
    whole = precision - scale
    return decimal(MAX_PRECISION, max(MAX_PRECISION - whole, min(scale, _LEAST_SCALE)))


def _of_decimals(sign: str, one: Value, other: Value) -> Value:
    (_, p, s, _), (_, q, t, _) = one.type, other.type
    scale, wholes = max(s, t), (p - s, q - t)
    if sign == "/":
        scale = max(_LEAST_SCALE, s + q + 1)
        kind = _adjusted(p - s + t + scale, scale)
        return Value(quotient(one, other, kind), kind)
    if sign == "*":
        kind = _adjusted(p + q + 1, s + t)
        if s + t > max(kind.scale, _NARROW):
            return Value(_in_python(sign, one, other, kind), kind)
        sql = f"{_PRODUCT}(TRY_CAST({one.sql} AS {decimal(kind.size, s)}), {other.sql})"
        return Value(f"TRY_CAST({sql} AS {kind})", kind)
    kind = _adjusted((min(wholes) if sign == "%" else max(wholes) + 1) + scale, scale)
    room = decimal(min(max(wholes) + scale + 1, MAX_PRECISION), scale)
    left, right = (f"CAST({each.sql} AS {room})" for each in (one, other))
    sql = f"{_REMAINDER}({left}, {right})" if sign == "%" else f"{left} {sign} {right}"
    return Value(f"TRY_CAST({sql} AS {kind})", kind)


def _of_times(sign: str, one: Value, other: Value) -> Value:
    if sign == "+" and (one.type.name == "INTERVAL" or one.type.name in INTEGER_BITS):
        one, other = other, one
    if sign in "+-" and one.type == DATE and other.type.name in ("TINYINT", "SMALLINT", "INTEGER"):
        name = f"date_{'add' if sign == '+' else 'sub'}({one.name}, {other.name})"
        return Value(f"({one.sql} {sign} {casts.cast(other, INTEGER).sql})", DATE, name)
    if sign in "+-" and other.type.name == "INTERVAL" and one.type in (DATE, TIMESTAMP, VARCHAR):
        moved = Value(f"({casts.cast(one, TIMESTAMP).sql} {sign} {other.sql})", TIMESTAMP)
        found = moved if other.type == SPAN and one.type == DATE else casts.cast(moved, one.type)
        return found._replace(name=f"{one.name} {sign} {other.name}")
    if sign == "-" and {one.type, other.type} <= {DATE, TIMESTAMP}:
        raise Unsupported("a difference of dates is not supported; use datediff or unix_timestamp")
    raise mismatch(sign, one, other)


def _arithmetic(sign: str, one: Value, other: Value) -> Value:
    name = f"({one.name} {sign} {other.name})"
    if {one.type.name, other.type.name} & {"DATE", "TIMESTAMP", "INTERVAL"}:
        return _of_times(sign, one, other)
    one, other = operands(sign, one, other)
    if one.type.name == "DECIMAL":
        return _of_decimals(sign, one, other)._replace(name=name)
    if sign == "/":
        one, other = (casts.cast(each, DOUBLE) for each in (one, other))
        return Value(call(_FLOAT_QUOTIENT, one.sql, other.sql), DOUBLE, name)
    if sign == "%":
        sql = call(_REMAINDER, one.sql, other.sql)
        return Value(f"TRY_CAST({sql} AS {duck_type(one.type)})", one.type, name)
    chain = "*" if sign == "*" else "+"
    left = one.sql[1:-1] if one.chain == chain else one.sql
    return Value(f"({left} {sign} {other.sql})", one.type, name, chain=chain)


for _sign in "+-*/%":
    function(_sign, "any any")(partial(_arithmetic, _sign))


@function("mod", "any any")
def _mod(one: Value, other: Value) -> Value:
    return _arithmetic("%", one, other)._replace(name="")


@function("DIV", "any any")
def _div(one: Value, other: Value) -> Value:
    name = f"({one.name} div {other.name})"
    one, other = operands("DIV", one, other)
    if one.type.name in FLOATS:
        raise mismatch("DIV", one, other)
    if one.type.name == "DECIMAL":
        scale = max(one.type.scale, other.type.scale)
        left, right = (
            f"{_DIGITS}(CAST({each.sql} AS {decimal(MAX_PRECISION, scale)}))"
            for each in (one, other)
        )
    else:
        left, right = (casts.cast(each, BIGINT).sql for each in (one, other))
    return Value(f"{casts.LONG}({_QUOTIENT}({left}, {right}))", BIGINT, name)


_POSITIVE_REMAINDER = macro(
    "pmod", 2, "CASE WHEN a % nullif(b, 0) < 0 THEN (a % b + b) % b ELSE a % nullif(b, 0) END"
)


@function("pmod", "any any")
def _pmod(one: Value, other: Value) -> Value:
    kind = _arithmetic("%", one, other).type
    one, other = casts.unified(operands("pmod", one, other), "pmod")
    if kind.name in INTEGER_BITS:
        one, other = (casts.cast(each, BIGINT) for each in (one, other))
    return Value(
        f"TRY_CAST({call(_POSITIVE_REMAINDER, one.sql, other.sql)} AS {duck_type(kind)})", kind
    )


def _signed(sign: str, is_operator: bool, value: Value) -> Value:
    value = value if value.type.name == "INTERVAL" else numeric(value, sign)
    name = f"({sign} {value.name})" if is_operator or sign == "+" else ""
    return Value(f"({sign} {value.sql})", value.type, name)


for _name, _sign in (("negative", "-"), ("positive", "+")):
    function(_name, "any")(partial(_signed, _sign, False))
    function(_name.upper(), "any")(partial(_signed, _sign, True))


def _bitwise(sign: str, *given: Value) -> Value:
    values = casts.unified(given, sign, texts=False)
    if (kind := values[0].type).name not in INTEGER_BITS:
        raise mismatch(sign, *given)
    if sign == "~":
        return Value(f"(~ {values[0].sql})", kind, f"~{given[0].name}")
    left, right = (each.sql for each in values)
    sql = f"xor({left}, {right})" if sign == "^" else f"({left} {sign} {right})"
    return Value(sql, kind, f"({given[0].name} {sign} {given[1].name})")


for _sign in "&|^~":
    function(_sign, "any" if _sign == "~" else "any any")(partial(_bitwise, _sign))
