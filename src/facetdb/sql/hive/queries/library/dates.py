"""Dates and times, all in UTC, with Java's patterns."""

from __future__ import annotations

import re
from datetime import timezone
from functools import partial

from facetdb.core.columns import BIGINT, DATE, TIMESTAMP, VARCHAR
from facetdb.errors import Unsupported
from facetdb.sql.hive.queries import casts
from facetdb.sql.hive.queries.library.table import apply, define, function, known
from facetdb.sql.hive.queries.values import Value, call, constant, macro, mismatch

USUAL = "yyyy-MM-dd HH:mm:ss"

_PIECE = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.", re.DOTALL)
_ONE, _TWO, _WORD = "[0-9]{1,2}", "[0-9]{2}", "[A-Za-z]{3}"
_LETTERS = {
    "yyyy": ("%Y", "[0-9]{4}"),
    "y": ("%Y", "[0-9]{4}"),
    "yy": ("%y", ""),
    "MMMM": ("%B", "[A-Za-z]+"),
    "MMM": ("%b", _WORD),
    "MM": ("%m", _TWO),
    "M": ("%-m", _ONE),
    "dd": ("%d", _TWO),
    "d": ("%-d", _ONE),
    "DDD": ("%j", "[0-9]{3}"),
    "D": ("%-j", ""),
    "HH": ("%H", _TWO),
    "H": ("%-H", _ONE),
    "hh": ("%I", _TWO),
    "h": ("%-I", _ONE),
    "mm": ("%M", _TWO),
    "m": ("%-M", _ONE),
    "ss": ("%S", "[0-5][0-9]"),
    "s": ("%-S", _ONE),
    "SSS": ("%g", "[0-9]{3}"),
    "SSSSSS": ("%f", "[0-9]{6}"),
    "a": ("%p", "[AaPp][Mm]"),
    "EEEE": ("%A", ""),
    **dict.fromkeys(("E", "EE", "EEE"), ("%a", "")),
    "Z": ("%z", "[-+][0-9]{4}"),
    "XXX": ("%z", "(?:Z|[-+][0-9]{2}:[0-9]{2})"),
    "z": ("UTC", ""),
}
"""For each run of letters: DuckDB's spelling, and what it reads, if it can be read."""
_IN_UTC = {"Z": "+0000", "XXX": "Z"}
_DAY_NAMES = ("MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY")
_UNITS = {
    **dict.fromkeys(("year", "yyyy", "yy"), "year"),
    **dict.fromkeys(("month", "mon", "mm"), "month"),
    "quarter": "quarter",
    "week": "week",
}
_FINE_UNITS = {"dd": "day", **{name: name for name in ("day", "hour", "minute", "second")}}
_FIELDS = {
    **{name: name for name in ("year", "quarter", "month", "day", "dayofweek", "hour", "minute")},
    "week": "weekofyear",
    "dow": "dayofweek",
    "doy": "dayofyear",
}

for _name in ("year", "quarter", "month", "day dayofmonth", "dayofyear", "weekofyear"):
    define(_name, "date", "int", f"{_name.split()[0]}(a)")
for _name in ("hour", "minute", "second"):
    define(_name, "timestamp", "int", f"{_name}(a)")
define("dayofweek", "date", "int", "dayofweek(a) + 1")
define("weekday", "date", "int", "isodow(a) - 1")
define("last_day", "date", "date", "last_day(a)")
define("date_add", "date int", "date", "a + b")
define("date_sub", "date int", "date", "a - b")
define("datediff date_diff", "date date", "int", "a - b")
define("add_months", "date int", "date", "a + to_months(b)")
define("make_date", "int int int", "date", "TRY(make_date(a, b, c))")
define("current_date", "", "date", "timezone('UTC', now())")
define("current_timestamp now", "", "timestamp", "timezone('UTC', now())")
define("timestamp_millis", "bigint", "timestamp", "epoch_ms(a)")
define("unix_millis", "timestamp", "bigint", "floor(epoch_us(a) / 1000::DOUBLE)")
define(
    "next_day",
    "date string",
    "date",
    "a + CAST((CASE "
    + " ".join(
        f"WHEN upper(b) IN ('{name[:2]}', '{name[:3]}', '{name}') THEN {at + 7}"
        for at, name in enumerate(_DAY_NAMES)
    )
    + " END - isodow(a)) % 7 + 1 AS INTEGER)",
)
macro("month_seconds", 1, "day(a) * 86400 + hour(a) * 3600 + minute(a) * 60 + second(a)")
macro("ends_month", 1, "day(a) = day(last_day(a))")
macro(
    "months",
    2,
    "(year(a) - year(b)) * 12 + month(a) - month(b) + CASE "
    "WHEN day(a) = day(b) OR hive_ends_month(a) AND hive_ends_month(b) THEN 0 "
    "ELSE (hive_month_seconds(a) - hive_month_seconds(b)) / 2678400::DOUBLE END",
)
define(
    "months_between",
    "timestamp timestamp boolean",
    "double",
    "CASE WHEN c THEN floor(hive_months(a, b) * 1e8 + 0.5) / 1e8 "
    "WHEN NOT c THEN hive_months(a, b) END",
    True,
)


def _truncated(unit: str, moment: str, units: dict[str, str]) -> str:
    cases = (f"WHEN '{name}' THEN date_trunc('{own}', {moment})" for name, own in units.items())
    return f"CASE lower({unit}) {' '.join(cases)} END"


define("trunc", "date string", "date", _truncated("b", "a", _UNITS))
define("date_trunc", "string timestamp", "timestamp", _truncated("a", "b", _UNITS | _FINE_UNITS))

_WRITTEN = macro("written", 2, "strftime(a, b)")
_READ = macro(
    "read_by",
    3,
    "CASE WHEN regexp_full_match(a, c) THEN make_timestamp(epoch_us(try_strptime(a, b))) END",
)


def _pattern(value: Value, *, reading: bool) -> tuple[str, str]:
    """As `strftime` has it, and as a regular expression, since `strptime` is the more lenient."""
    spelled, shape, java = "", "", known(value, "the pattern of a date")
    for piece in (match[0] for match in _PIECE.finditer(java)):
        if piece.isascii() and (piece.isalpha() or piece in "[]{}#'"):
            own, read = _LETTERS.get(piece, ("", ""))
            if not (read if reading else own):
                doing = "reading" if reading else "writing"
                said = f"{piece} is not supported in a pattern for {doing} a date"
                raise Unsupported(f"{said}; if it is plain text, write '{piece}' in quotes")
            spelled, shape = spelled + (own if reading else _IN_UTC.get(piece, own)), shape + read
        else:
            text = (piece[1:-1].replace("''", "'") or "'") if piece[0] == "'" else piece
            spelled += text.replace("%", "%%")
            shape += "".join(f"\\x{{{ord(each):x}}}" for each in text)
    if reading and "%Y" not in spelled:
        return constant(f"%Y {spelled}").sql, constant(f"1970 {shape}").sql
    return constant(spelled).sql, constant(shape).sql


def _read(value: Value, pattern: Value) -> Value:
    if value.type in (DATE, TIMESTAMP):
        return casts.cast(value, TIMESTAMP)
    text = casts.implicitly(value, VARCHAR, "a date's pattern").sql
    spelled, shape = _pattern(pattern, reading=True)
    text = f"('1970 ' || {text})" if shape.startswith("'1970 ") else text
    return Value(call(_READ, text, spelled, shape), TIMESTAMP)


@function("date_format", "timestamp string")
def _date_format(moment: Value, pattern: Value) -> Value:
    return Value(f"{_WRITTEN}({moment.sql}, {_pattern(pattern, reading=False)[0]})", VARCHAR)


@function("from_unixtime", "bigint string", USUAL)
def _from_unixtime(seconds: Value, pattern: Value) -> Value:
    return _date_format(casts.cast(seconds, TIMESTAMP), pattern)


@function("unix_timestamp to_unix_timestamp", "any? string?")
def _unix_timestamp(*given: Value) -> Value:
    value, pattern = [*given, apply("current_timestamp")][0], [*given[1:], constant(USUAL)][0]
    if value.type.name not in ("VARCHAR", "DATE", "TIMESTAMP", "VOID"):
        raise mismatch("unix_timestamp", value)
    found = casts.cast(_read(value, pattern), BIGINT)
    return Value(found.sql, BIGINT, f"unix_timestamp({value.name}, {pattern.name})")


@function("to_timestamp", "any string?")
def _to_timestamp(value: Value, *pattern: Value) -> Value:
    found = _read(value, *pattern) if pattern else casts.cast(value, TIMESTAMP)
    return found._replace(name="")


@function("to_date", "any string?")
def _to_date(value: Value, *pattern: Value) -> Value:
    if not pattern and value.type not in (DATE, TIMESTAMP):
        value = casts.implicitly(value, VARCHAR, "to_date")
    return casts.cast(_read(value, *pattern) if pattern else value, DATE)._replace(name="")


def _moved(to_local: bool, moment: Value, name: Value) -> Value:
    if name.constant is not None and isinstance(zone := casts.zone(name.constant), timezone):
        seconds = int(zone.utcoffset(None).total_seconds())
        return Value(f"({moment.sql} + to_seconds({seconds if to_local else -seconds}))", TIMESTAMP)
    old, new = ("'UTC'", name.sql) if to_local else (name.sql, "'UTC'")
    return Value(f"timezone({new}, timezone({old}, {moment.sql}))", TIMESTAMP)


function("from_utc_timestamp", "timestamp string")(partial(_moved, True))
function("to_utc_timestamp", "timestamp string")(partial(_moved, False))
define("EXACT_SECONDS", "timestamp", "decimal(8,6)", "microsecond(a) * 0.000001")


@function("extract", "string any")
def _extract(unit: Value, moment: Value) -> Value:
    fields = _FIELDS | {"second": "EXACT_SECONDS"}
    if (name := known(unit, "the field").lower()) not in fields:
        raise Unsupported(f"the field {name} is not among {', '.join(fields)}")
    return apply(fields[name], moment)._replace(name=f"extract({unit.name} FROM {moment.name})")


@function("date_part", "string any")
def _date_part(unit: Value, moment: Value) -> Value:
    return _extract(unit, moment)._replace(name="")
