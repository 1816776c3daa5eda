"""Mathematics. Outside a function's domain the result is NULL or NaN, and never an error."""

from __future__ import annotations

import re
from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Context, Decimal
from functools import partial

from facetdb.core.columns import (
    BIGINT,
    DOUBLE,
    INTEGER,
    INTEGER_BITS,
    MAX_PRECISION,
    VARCHAR,
    ColumnType,
    decimal,
)
from facetdb.errors import Unsupported
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.hive.queries import casts
from facetdb.sql.hive.queries.library.operators import numeric
from facetdb.sql.hive.queries.library.table import apply, define, function, known
from facetdb.sql.hive.queries.values import FLOATS, Value, call, macro, python

_NAN, _INFINITY = "'NaN'::DOUBLE", "'Infinity'::DOUBLE"
_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_WIDE = Context(prec=800)
_OF_DOUBLES = {
    "sqrt": f"CASE WHEN a < 0 THEN {_NAN} ELSE sqrt(a) END",
    **{name: f"CASE WHEN a > 0 THEN {name}(a) END" for name in ("ln", "log10")},
    "log2": "CASE WHEN a > 0 THEN ln(a) / ln(2) END",
    **{name: f"CASE WHEN abs(a) > 1 THEN {_NAN} ELSE {name}(a) END" for name in ("asin", "acos")},
    **{
        name: f"CASE WHEN isinf(a) THEN {_NAN} ELSE {name}(a) END" for name in ("sin", "cos", "tan")
    },
    **{name: f"{name}(a)" for name in ("exp", "cbrt", "atan", "sinh", "cosh", "tanh")},
    **{name: f"{name}(a)" for name in ("degrees", "radians")},
    "sign signum": "CASE WHEN isnan(a) THEN a ELSE sign(a) END",
}


def _in_capitals(name: str, inner: str, *given: Value) -> Value:
    """Spark names these so."""
    said = f"{name.upper()}({', '.join(each.name for each in given)})"
    return Value(call(inner, *(each.sql for each in given)), DOUBLE, said * (name != "ln"))


for _names, _body in _OF_DOUBLES.items():
    _inner = macro(f"f_{_names.split()[0]}", 1, f"CAST({_body} AS DOUBLE)")
    function(_names, "double")(partial(_in_capitals, _names.split()[-1], _inner))
define("sign", "double", "double", _OF_DOUBLES["sign signum"])
function("atan2", "double double")(partial(_in_capitals, "atan2", "atan2"))
_POWER = macro(
    "power", 2, f"CASE WHEN a = 0 AND b < 0 THEN {_INFINITY} ELSE CAST(pow(a, b) AS DOUBLE) END"
)
function("power", "double double")(partial(_in_capitals, "power", _POWER))
function("pow", "double double")(lambda a, b: Value(call(_POWER, a.sql, b.sql), DOUBLE))
function("pi", "")(lambda: Value("pi()", DOUBLE, "PI()"))
function("e", "")(lambda: Value("exp(1)", DOUBLE, "E()"))
define("factorial", "int", "bigint", "CASE WHEN a BETWEEN 0 AND 20 THEN factorial(a) END")
define("bin", "bigint", "string", "bin(a)")
define("conv", "string int int", "string", "hive_converted(a, b, c)")
_LOG = macro(
    "log",
    2,
    f"CASE WHEN a <= 0 OR b <= 0 THEN NULL WHEN a = 1 THEN ln(b) * {_INFINITY} "
    "ELSE ln(b) / ln(a) END",
)


@function("log", "double double?")
def _log(*given: Value) -> Value:
    if len(given) == 1:
        return apply("ln", *given)._replace(name=f"LOG(E(), {given[0].name})")
    return _in_capitals("log", _LOG, *given)


@function("rand random", "bigint?")
def _rand(*seed: Value) -> Value:
    if seed:
        raise Unsupported("rand takes no seed here, since Spark's numbers follow its partitions")
    return Value("random()", DOUBLE)


@function("abs", "any")
def _abs(value: Value) -> Value:
    value = numeric(value, "abs")
    return Value(f"abs({value.sql})", value.type)


def _whole(name: str, value: Value) -> Value:
    said, value = f"{name.upper()}({value.name})", numeric(value, name)
    had = value.type
    if had.name in INTEGER_BITS:
        return casts.cast(value, BIGINT)._replace(name=said)
    kind = decimal(had.size - had.scale + bool(had.scale), 0) if had.name == "DECIMAL" else BIGINT
    if had.name == "DECIMAL":
        return Value(f"TRY_CAST({name}({value.sql}) AS {kind})", kind, said)
    return casts.cast(Value(f"{name}({value.sql})", had, said), kind)


function("floor", "any")(partial(_whole, "floor"))
function("ceil", "any")(partial(_whole, "ceil"))
function("ceiling", "any")(lambda value: _whole("ceil", value)._replace(name=""))

# Spark rounds a float's shortest digits. Those decide otherwise than its value only near a half.
_ROUNDED_FLOAT = macro(
    "rounded_float",
    4,
    "CASE WHEN a IS NULL OR NOT isfinite(a) THEN a "
    "WHEN abs(a * c) < 1e9 AND abs(abs(a * c - trunc(a * c)) - 0.5) > 1e-6 "
    "THEN round(a * c) / c + 0 "
    "WHEN NOT d AND abs(a) < 1e15 AND b < 15 "
    "THEN CAST(CAST(round(CAST(CAST(a AS VARCHAR) AS DECIMAL(38,22)), b) AS VARCHAR) AS DOUBLE) "
    "ELSE CAST(hive_rounded(a, b, d) AS DOUBLE) END",
)
_ROUNDED = macro("rounded_exactly", 2, "round(a, b)")


@python("rounded")
def _rounded(_: object, text: str, places: str, to_even: str) -> str:
    if not (number := Decimal(text)).is_finite():
        return text
    how = ROUND_HALF_EVEN if to_even == "true" else ROUND_HALF_UP
    return format(number.quantize(Decimal(1).scaleb(-int(places)), how, _WIDE) + 0, "f")


def _round(to_even: bool, value: Value, scale: Value) -> Value:
    value, places = numeric(value, "round"), known(scale, "the number of places")
    had, flag = value.type, str(to_even).lower()
    if abs(places) > MAX_PRECISION:
        raise Unsupported(f"a number is rounded to {MAX_PRECISION} places at most")
    kind = _rounded_type(had, places)
    if had.name in FLOATS and 0 <= places < 22:
        wide, unit = casts.cast(value, DOUBLE).sql, f"CAST('1e{places}' AS DOUBLE)"
        sql = call(_ROUNDED_FLOAT, wide, str(places), unit, flag)
    elif had.name not in FLOATS and places >= had.scale:
        sql = value.sql
    elif to_even or had.name in FLOATS:
        sql = f"hive_rounded({value.sql}, {places}, {flag})"
    else:
        exact = f"CAST({value.sql} AS {decimal(MAX_PRECISION, had.scale)})"
        sql = value.sql if places >= 0 else f"{_ROUNDED}({exact}, {places})"
    how = "CAST" if kind.name in INTEGER_BITS else "TRY_CAST"
    return Value(f"{how}({sql} AS {duck_type(kind)})", kind)


def _rounded_type(had: ColumnType, places: int) -> ColumnType:
    if had.name != "DECIMAL":
        return had
    whole, scale = had.size - had.scale + 1, max(min(had.scale, places), 0)
    return decimal(min(max(whole, 1 - places) + scale, MAX_PRECISION), scale)


function("round", "any int", 0)(partial(_round, False))
function("bround", "any int", 0)(partial(_round, True))


@python("converted")
def _converted(_: object, text: str, old: str, new: str) -> str | None:
    base, aim, text = int(old), int(new), text.strip(" ").upper()
    if not (text and 2 <= base <= 36 and 2 <= abs(aim) <= 36):
        return None
    digits = re.match(f"[{_DIGITS[:base]}]*", text.removeprefix("-"))
    whole = (1 << 64) - 1
    number = min(int((digits[0].lstrip("0")[:70] if digits else "") or "0", base), whole)
    is_negative = text.startswith("-")
    if is_negative and aim > 0:
        number = whole if number >> 63 else -number & whole
    if aim < 0 and number >> 63:
        number, is_negative = -number & whole, True
    spelled = ""
    while number or not spelled:
        number, digit = divmod(number, abs(aim))
        spelled = _DIGITS[digit] + spelled
    return "-" * (is_negative and aim < 0) + spelled


_SHIFTS = {
    "shiftleft": "xor((CAST(a AS HUGEINT) * (1::HUGEINT << (b & (c - 1)))) & (2 * d - 1), d) - d",
    "shiftright": "a >> (b & (c - 1))",
    "shiftrightunsigned": "xor((CAST(a AS HUGEINT) & (2 * d - 1)) >> (b & (c - 1)), d) - d",
}


def _shifted(inner: str, value: Value, count: Value) -> Value:
    kind = BIGINT if value.type == BIGINT else INTEGER
    bits, sql = INTEGER_BITS[kind.name], casts.implicitly(value, kind, "a shift").sql
    half = f"TRY_CAST({1 << bits - 1} AS HUGEINT)"
    return Value(f"TRY_CAST({call(inner, sql, count.sql, str(bits), half)} AS {kind})", kind)


for _names, _body in _SHIFTS.items():
    function(_names, "any int")(partial(_shifted, macro(_names, 4, _body)))


@python("grouped")
def _grouped(_: object, text: str, places: str, is_float: str) -> str | None:
    number = Decimal(float(text)) if is_float == "true" else Decimal(text)
    if not number.is_finite():
        return "NaN" if number.is_nan() else "-" * (number < 0) + "\u221e"
    return format(number, f",.{places}f") if 0 <= int(places) <= 340 else None


@function("format_number", "any int")
def _format_number(value: Value, places: Value) -> Value:
    known(places, "the number of places")
    value = numeric(value, "format_number")
    is_float = value.type.name in FLOATS
    sql = casts.cast(value, DOUBLE).sql if is_float else value.sql
    return Value(f"hive_grouped({sql}, {places.sql}, {str(is_float).lower()})", VARCHAR)
