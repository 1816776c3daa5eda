"""Numbers, intervals and typed strings, as the parser meets them."""

from __future__ import annotations

import re
from decimal import Decimal

from facetdb.core.columns import BIGINT, DOUBLE, FLOAT, INTEGER_BITS, SMALLINT, TINYINT
from facetdb.errors import Unsupported
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.tables.language.lexer import NUMBER, STRING, syntax_error
from facetdb.sql.hive.queries import casts
from facetdb.sql.hive.queries.values import DAYS, MONTHS, SPAN, Value, constant

_SUFFIXES = {"Y": TINYINT, "S": SMALLINT, "L": BIGINT, "F": FLOAT, "D": DOUBLE}
_MONTHS = {"YEAR": 12, "MONTH": 1}
_MICROSECONDS = {
    "WEEK": 604_800_000_000,
    "DAY": 86_400_000_000,
    "HOUR": 3_600_000_000,
    "MINUTE": 60_000_000,
    "SECOND": 1_000_000,
    "MILLISECOND": 1000,
    "MICROSECOND": 1,
}
_FIELDS = ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")
_AMOUNT = re.compile(r"[-+]?[0-9]{1,18}(\.[0-9]{1,9})?")
_LONGEST = 400


def number(cursor: Cursor, sign: str = "") -> Value:
    token = cursor.advance()
    written = token.value.upper()
    digits = written.rstrip("BDFLSY")
    suffix, digits = written[len(digits) :], sign + digits
    kind = _SUFFIXES.get(suffix, DOUBLE if "E" in digits and not suffix else None)
    is_whole = digits.lstrip("-").isdecimal()
    if len(digits) < _LONGEST and len(digits.partition("E")[2]) < 5:
        if kind in (FLOAT, DOUBLE):
            return constant(float(digits), kind)
        if kind is None:
            return constant(int(digits) if is_whole and not suffix else Decimal(digits))
        half = 1 << INTEGER_BITS[kind.name] - 1
        if is_whole and -half <= int(digits) < half:
            return constant(int(digits), kind)
    raise syntax_error(cursor.text, token.start, "the number does not fit its type")


def typed(cursor: Cursor) -> Value:
    """DATE '...', TIMESTAMP '...' or X'...'."""
    word, token = cursor.advance().word, cursor.advance()
    if word == "X" and re.fullmatch("[0-9a-fA-F]*", token.value):
        return constant(bytes.fromhex("0" * (len(token.value) % 2) + token.value))
    if word != "X" and (found := casts.moment(token.value)):
        return constant(found.date() if word == "DATE" else found)
    raise syntax_error(cursor.text, token.start, f"{token.value!r:.40} is not a valid {word}")


def interval(cursor: Cursor) -> Value:
    start, parts = cursor.advance().start, list[tuple[str, str]]()
    while cursor.token.kind in (NUMBER, STRING) or (not parts and cursor.word in ("-", "+")):
        amount = cursor.take_any("-", "+") + cursor.advance().value
        if (unit := cursor.word.removesuffix("S")) not in (*_MONTHS, *_MICROSECONDS):
            words = amount.upper().split()
            parts += zip(words[::2], [word.removesuffix("S") for word in words[1::2]], strict=False)
            break
        cursor.advance()
        if cursor.take("TO"):
            last = cursor.expect_any(*_FIELDS)
            units = (
                _FIELDS[_FIELDS.index(unit) : _FIELDS.index(last) + 1] if unit in _FIELDS else ()
            )
            amounts = re.split("[- :]", amount.lstrip("-+"))
            if len(amounts) == len(units):
                sign = "-" * amount.startswith("-")
                parts += zip([sign + each for each in amounts], units, strict=True)
            break
        parts.append((amount, unit))
    units = tuple(unit for _, unit in parts)
    if not parts or not all(
        _AMOUNT.fullmatch(amount)
        and unit in (*_MONTHS, *_MICROSECONDS)
        and (unit == "SECOND" or "." not in amount)
        for amount, unit in parts
    ):
        raise syntax_error(cursor.text, start, "an interval is written as INTERVAL 3 DAYS")
    sizes = _MONTHS if units[0] in _MONTHS else _MICROSECONDS
    if not sizes.keys() >= {*units}:
        raise Unsupported("an interval cannot have both months and days; add one after the other")
    total = int(sum(Decimal(amount) * sizes[unit] for amount, unit in parts))
    name = "INTERVAL " + " ".join(f"'{amount}' {unit}" for amount, unit in parts)
    if sizes is _MONTHS:
        return Value(f"to_months({total})", MONTHS, name)
    return Value(f"to_microseconds({total})", DAYS if {*units} <= {"WEEK", "DAY"} else SPAN, name)
