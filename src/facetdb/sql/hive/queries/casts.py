"""Conversions between Hive's types, and the type in which several values meet.

As in Spark without ANSI mode: what does not convert is NULL, fractions are cut off, a float stops
at the end of an integer's range, and an integer wraps around.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import reduce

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
    fold,
    literal,
    quote,
)
from facetdb.core.scalars import time_zone
from facetdb.core.spelling import java_text
from facetdb.errors import QueryError
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.hive.queries.values import (
    FLOATS,
    NUMBERS,
    VOID,
    Value,
    call,
    constant,
    macro,
    mismatch,
    python,
    shown,
    variable,
)

_DIGITS = {"TINYINT": 3, "SMALLINT": 5, "INTEGER": 10, "BIGINT": 20}
_BLANK = r"[\x00-\x20\x7f]*"
_MOMENT = re.compile(
    r"\+?([0-9]{4})(?:-([0-9]{1,2})(?:-([0-9]{1,2})(?:[ T]([0-9]{1,2})"
    r"(?::([0-9]{1,2})(?::([0-9]{1,2})(?:\.([0-9]*))?\s*(.*))?)?)?)?)?"
)
_OFFSET = re.compile(r"(?:UTC?|GMT)?([-+])([0-9]{1,2}):?([0-9]{2})?")

TEXT = macro("text", 1, "CAST(a AS VARCHAR)")
LONG = macro("long", 1, "CAST(a AS BIGINT)")
macro("matched", 2, f"nullif(regexp_extract(a, '^{_BLANK}' || b || '{_BLANK}$', 1), '')")
_WRAPPED = macro("wrapped", 2, "xor(CAST(a AS BIGINT) & (2 * CAST(b AS BIGINT) - 1), b) - b")
_CUT = macro(
    "cut",
    2,
    "CASE WHEN isnan(a) THEN 0 WHEN a >= b THEN b WHEN a <= -b - 1 THEN -b - 1 "
    "ELSE CAST(trunc(a) AS BIGINT) END",
)
_FLOAT_TEXT = macro(
    "float_text",
    1,
    "CASE WHEN a IS NULL OR a = 0 OR abs(a) >= 0.001 AND abs(a) < 10000000 "
    "THEN CAST(a AS VARCHAR) ELSE hive_java_text(a) END",
)
_DECIMAL_TEXT = macro(
    "decimal_text",
    2,
    "CASE WHEN NOT starts_with(ltrim(a, '-'), '0.000000') THEN a "
    "WHEN trim(a, '0') = '.' THEN b WHEN a IS NOT NULL THEN hive_scientific(a) END",
)
_FROM_TEXT = {
    "BIGINT": macro(
        "read_integer",
        1,
        "CASE WHEN regexp_full_match(a, '-?[0-9]+') THEN TRY_CAST(a AS BIGINT) "
        rf"WHEN regexp_full_match(a, '{_BLANK}[-+]?\.[0-9]*{_BLANK}') THEN 0 "
        r"ELSE TRY_CAST(hive_matched(a, '([-+]?[0-9]+)(?:\.[0-9]*)?') AS BIGINT) END",
    ),
    "DECIMAL": macro(
        "read_digits",
        1,
        r"CASE WHEN regexp_full_match(a, '-?[0-9]+\.?[0-9]*') THEN a "
        r"ELSE hive_matched(a, '([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)') END",
    ),
    "DOUBLE": macro(
        "read_float",
        1,
        r"CASE WHEN regexp_full_match(a, '-?[0-9]+\.?[0-9]*') THEN a ELSE coalesce(hive_matched(a, "
        r"'([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)[dDfF]?'), "
        "hive_matched(a, '((?i:[-+]?inf(?:inity)?|nan))')) END",
    ),
    "BOOLEAN": macro(
        "read_boolean",
        1,
        f"CASE WHEN regexp_full_match(a, '(?i){_BLANK}(t|true|y|yes|1){_BLANK}') THEN true "
        f"WHEN regexp_full_match(a, '(?i){_BLANK}(f|false|n|no|0){_BLANK}') THEN false END",
    ),
    "DATE": macro(
        "read_date",
        1,
        "TRY_CAST(CASE WHEN regexp_full_match(a, '[0-9]{4}-[0-9]{2}-[0-9]{2}') THEN a ELSE "
        r"coalesce(hive_matched(a, '\+?([0-9]{4}-[0-9]{1,2}-[0-9]{1,2})(?s:[ T].*)?'), "
        r"hive_matched(a, '\+?([0-9]{4}-[0-9]{1,2})') || '-1', "
        r"hive_matched(a, '\+?([0-9]{4})') || '-1-1') END AS DATE)",
    ),
    "TIMESTAMP": macro(
        "read_timestamp",
        1,
        "CASE WHEN regexp_full_match(a, '[0-9]{4}-[0-9]{2}-[0-9]{2}([ T]([01][0-9]|2[0-3]):"
        r"[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?Z?)?') THEN TRY_CAST(a AS TIMESTAMP) "
        "WHEN regexp_matches(a, '[0-9]{4}') THEN hive_moment(a) END",
    ),
    "BLOB": macro("bytes", 1, "encode(a)"),
}
_DECODED = macro("decoded", 1, "decode(a)")
_SECONDS = macro("seconds", 1, "CAST(floor(epoch_us(a) / 1000000::DOUBLE) AS BIGINT)")
_FROM_SECONDS = macro(
    "from_seconds", 1, "make_timestamp(TRY_CAST(trunc(a * 1000000::BIGINT) AS BIGINT))"
)
_KEPT = macro("kept", 3, "CASE WHEN a IS NOT NULL AND b IS NULL THEN error(c) ELSE b END")
_FITTED = macro("fitted", 3, "CASE WHEN length(rtrim(a)) > b THEN error(c) ELSE left(a, b) END")


@python("java_text")
def _java_text(_: object, text: str) -> str:
    return java_text(float(text))


@python("scientific")
def _scientific(_: object, text: str) -> str:
    return str(Decimal(text))


@python("moment", "TIMESTAMP")
def _moment(_: object, text: str) -> datetime | None:
    return moment(text)


def moment(text: str) -> datetime | None:
    """In UTC."""
    if match := _MOMENT.fullmatch(text.strip()):
        year, month, day, hour, minute, second = (int(match[at] or at <= 3) for at in range(1, 7))
        fraction = int((match[7] or "").ljust(6, "0")[:6])
        with suppress(ValueError, OverflowError, QueryError):
            local = datetime(
                year, month, day, hour, minute, second, fraction, zone(match[8] or "Z")
            )
            return local.astimezone(UTC).replace(tzinfo=None)
    return None


def zone(name: str) -> tzinfo:
    try:
        if match := _OFFSET.fullmatch(name):
            offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
            return timezone(-offset if match[1] == "-" else offset)
        return UTC if name in ("Z", "UTC", "GMT") else time_zone(name)
    except ValueError:
        raise QueryError(f"there is no time zone named {name:.80}").coded("22023") from None


def plain(kind: ColumnType) -> ColumnType:
    """As expressions know it: every text is a string."""
    if kind.members:
        return kind._replace(members=tuple((name, plain(its)) for name, its in kind.members))
    if kind.name in (*NUMBERS, "BOOLEAN", "BLOB", "DATE", "VOID"):
        return kind
    known = {"TIMESTAMP": TIMESTAMP, "TIMESTAMPTZ": TIMESTAMP, "NUMERIC": decimal(38, 18)}
    return known.get(kind.name, VARCHAR)


def cast(value: Value, kind: ColumnType) -> Value:
    if value.type == kind:
        return value
    if (folded := _folded(value, kind)) is not None:
        return folded._replace(name=value.name)
    return Value(_converted(value.sql, value.type, kind), kind, value.name)


def checked(value: Value, kind: ColumnType, *, strict: bool = True) -> str:
    """For a write, which fails where `cast` would lose the value. Or else, that is NULL."""
    had, aim = value.type, plain(kind)
    if had.members and had.name == kind.name:
        return _rebuilt(value.sql, had, kind, lambda *each: checked(*each, strict=strict))
    said = f"Conversion Error: a value does not fit the type {shown(kind)}: "
    complaint = f"{literal(said)} || left({TEXT}({value.sql}), 60)"
    if had.name in NUMBERS and aim.name in INTEGER_BITS:
        sql = value.sql if had.name in INTEGER_BITS else f"trunc({value.sql})"
        sql = f"TRY_CAST({sql} AS {aim})"
    else:
        sql = cast(value, aim).sql
    if kind.name in ("CHAR", "VARCHAR") and kind.size and strict:
        return call(_FITTED, sql, str(kind.size), complaint)
    if had in (aim, VOID) or not strict or aim == VARCHAR:
        return value.sql if had == aim else sql
    return call(_KEPT, value.sql, sql, complaint)


def implicitly(value: Value, kind: ColumnType, what: str) -> Value:
    """As an argument is converted to its parameter's type."""
    had = value.type
    allowed = had in (kind, VOID) or (kind == VARCHAR and not had.members)
    allowed |= kind.name in NUMBERS and had.name in NUMBERS
    allowed |= had == VARCHAR and kind.name in (*NUMBERS, "DATE", "TIMESTAMP", "BLOB")
    if not (allowed or {had, kind} == {DATE, TIMESTAMP}):
        said = f"{what} takes {shown(kind)} in the place of {value.name}, which is {shown(had)}"
        raise QueryError(f"{said}; use CAST").coded("42804")
    return cast(value, kind)


def unified(values: Sequence[Value], what: str, *, texts: bool = True) -> list[Value]:
    """With `texts`, a string among them makes strings of all."""
    kinds = sorted((value.type for value in values), key=lambda kind: kind != VARCHAR)
    kind = reduce(lambda one, other: one and other and wider(one, other, texts), kinds, _NOTHING)
    if kind is None:
        raise mismatch(what, *{value.type: value for value in values}.values())
    return [cast(value, kind) for value in values]


_NOTHING: ColumnType | None = VOID


def wider(one: ColumnType, other: ColumnType, texts: bool = True) -> ColumnType | None:
    names = {one.name, other.name}
    if one == other or VOID in (one, other):
        return other if one == VOID else one
    if names <= {*NUMBERS}:
        if "DECIMAL" not in names:
            return max(one, other, key=lambda kind: NUMBERS.index(kind.name))
        if not names.isdisjoint(FLOATS):
            return DOUBLE
        one, other = as_decimal(one), as_decimal(other)
        whole = max(one.size - one.scale, other.size - other.scale)
        scale = min(max(one.scale, other.scale), MAX_PRECISION - whole)
        return decimal(whole + scale, scale)
    if names == {"DATE", "TIMESTAMP"}:
        return TIMESTAMP
    if texts and "VARCHAR" in names and names <= {*NUMBERS, "VARCHAR", "DATE", "TIMESTAMP"}:
        return VARCHAR
    fields = [[fold(name) for name, _ in kind.members] for kind in (one, other)]
    if len(names) > 1 or not one.members or fields[0] != fields[1]:
        return None
    pairs = zip(one.members, other.members, strict=True)
    members = [(name, its) for (name, a), (_, b) in pairs if (its := wider(a, b, texts))]
    return one._replace(members=tuple(members)) if len(members) == len(one.members) else None


def as_decimal(kind: ColumnType) -> ColumnType:
    return kind if kind.name == "DECIMAL" else decimal(_DIGITS[kind.name], 0)


def _folded(value: Value, kind: ColumnType) -> Value | None:
    """A literal stays one where that is simple, so that a key or an index can find it."""
    known = value.constant
    if type(known) is str and kind.name in INTEGER_BITS and re.fullmatch("-?[0-9]{1,18}", known):
        known = int(known)
    if type(known) is int and known.bit_length() < INTEGER_BITS.get(kind.name, 0):
        return constant(known, kind)
    if type(known) is int and kind in (VARCHAR, DOUBLE):
        return constant(str(known) if kind == VARCHAR else float(known))
    if type(known) in (str, date) and kind in (DATE, TIMESTAMP):
        is_simple = kind == TIMESTAMP or ":" not in str(known)
        if is_simple and (found := moment(str(known))):
            return constant(found.date() if kind == DATE else found)
    return None


def _converted(sql: str, had: ColumnType, kind: ColumnType) -> str:
    def through(middle: ColumnType) -> str:
        return _converted(_converted(sql, had, middle), middle, kind)

    def tried(sql: str) -> str:
        return f"TRY_CAST({sql} AS {duck_type(kind)})"

    if had == kind:
        return sql
    if had == VOID:
        return tried(sql)
    if had.members and had.name == kind.name:
        return _rebuilt(sql, had, kind, lambda value, its: cast(value, its).sql)
    if kind == VARCHAR and had.name != "INTERVAL":
        return _text(sql, had)
    if had == VARCHAR and (kind.name in _FROM_TEXT or kind.name in NUMBERS):
        reader = (
            _FROM_TEXT.get(kind.name) or _FROM_TEXT["DOUBLE" if kind.name in FLOATS else "BIGINT"]
        )
        return tried(call(reader, sql)) if kind.name in NUMBERS else call(reader, sql)
    if had.name in NUMBERS and kind.name in INTEGER_BITS:
        return tried(_whole(sql, had, INTEGER_BITS[kind.name]))
    if had.name in FLOATS and kind.name == "DECIMAL":
        return tried(f"{TEXT}(TRY_CAST({sql} AS DOUBLE))")
    if had.name == "DECIMAL" and kind.name in FLOATS and had.size > 15:  # It would round twice.
        return tried(f"{TEXT}({sql})")
    if (had.name in (*NUMBERS, "BOOLEAN") and kind.name in NUMBERS) or {had, kind} == {
        DATE,
        TIMESTAMP,
    }:
        return tried(sql)
    if had.name in NUMBERS and kind.name == "BOOLEAN":
        return f"({sql} <> 0)"
    if had.name in NUMBERS and kind == TIMESTAMP:
        return call(_FROM_SECONDS, _converted(sql, had, DOUBLE) if had.name in FLOATS else sql)
    if had == TIMESTAMP and kind.name in INTEGER_BITS:
        return tried(call(_SECONDS, sql))
    if had == TIMESTAMP and kind == DOUBLE:
        return f"(epoch_us({sql}) / {constant(1e6).sql})"
    if had == TIMESTAMP and kind.name in (*NUMBERS, "BOOLEAN"):
        return through(DOUBLE)
    if had == DATE and kind.name in (*NUMBERS, "BOOLEAN"):
        return tried(f"nullif({sql}, {sql}) - {sql}")
    raise QueryError(f"{shown(had)} cannot be cast to {shown(kind)}").coded("42846")


def _whole(sql: str, had: ColumnType, bits: int) -> str:
    if had.name in FLOATS:
        had = BIGINT if bits == 64 else INTEGER
        sql = call(_CUT, sql, str((1 << INTEGER_BITS[had.name] - 1) - 1))
    elif had.name == "DECIMAL":
        sql, had = f"{LONG}(trunc({sql}))", BIGINT
    return call(_WRAPPED, sql, str(1 << bits - 1)) if INTEGER_BITS[had.name] > bits else sql


def _text(sql: str, had: ColumnType) -> str:
    if had.name == "DECIMAL":
        is_fraction = had.size == had.scale  # DuckDB would leave out the first 0.
        text = f"replace({TEXT}({sql}), '.', '0.')" if is_fraction else f"{TEXT}({sql})"
        return call(_DECIMAL_TEXT, text, f"'0E-{had.scale}'") if had.scale > 6 else text
    if not had.members:
        spellers = {"BLOB": _DECODED, **dict.fromkeys(FLOATS, _FLOAT_TEXT)}
        return call(spellers.get(had.name, TEXT), sql)

    def part(sql: str, kind: ColumnType) -> str:
        return f"coalesce({_converted(sql, kind, VARCHAR)}, 'null')"

    if had.name == "STRUCT":
        parts = (part(field(sql, name), its) for name, its in had.members)
        joined = " || ', ' || ".join(parts)
        return f"CASE WHEN {sql} IS NOT NULL THEN chr(123) || {joined} || '}}' END"
    each = variable(sql)
    if had.name == "LIST":
        marks, inner = "[]", part(each, had.element)
    else:
        marks, sql = "{}", f"map_entries({sql})"
        inner = " || ' -> ' || ".join(part(field(each, name), its) for name, its in had.members)
    joined = f"{JOINED}(list_transform({sql}, lambda {each}: {inner}), ', ')"
    return f"(chr({ord(marks[0])}) || {joined} || '{marks[1]}')"


JOINED = macro(
    "joined",
    2,
    "CASE WHEN a IS NOT NULL AND b IS NOT NULL THEN coalesce(concat_ws(b, a), '') END",
)


def field(sql: str, name: str) -> str:
    return f"struct_extract({sql}, {literal(name)})"


def _rebuilt(
    sql: str, had: ColumnType, kind: ColumnType, convert: Callable[[Value, ColumnType], str]
) -> str:
    if len(had.members) != len(kind.members):
        raise QueryError(f"{shown(had)} cannot be cast to {shown(kind)}").coded("42846")
    if had == kind:
        return sql
    each = variable(sql)
    if had.name == "LIST":
        inner = convert(Value(each, had.element), kind.element)
        return f"list_transform({sql}, lambda {each}: {inner})"
    whole = sql if had.name == "STRUCT" else each
    fields = ", ".join(
        f"{quote(new)} := {convert(Value(field(whole, old), its), aim)}"
        for (old, its), (new, aim) in zip(had.members, kind.members, strict=True)
    )
    if had.name == "STRUCT":
        return f"CASE WHEN {sql} IS NOT NULL THEN struct_pack({fields}) END"
    entries = f"list_transform(map_entries({sql}), lambda {each}: struct_pack({fields}))"
    return f"map_from_entries({entries})"
