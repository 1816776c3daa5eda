"""Random values and expressions of each type, in PostgreSQL's dialect.

An expression that can fail does so only with class 22, so the order of the rows does not matter.
A quotient is rounded before it is shown, unless PostgreSQL's has no more places than ours.
"""

import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID


class Kind(NamedTuple):
    family: str
    usual: list
    """Few, so that keys collide and foreign keys find their parents."""
    edges: list
    """At the limits of the type, past them, or of another type."""


def _split(text):
    return text.split(" | ")


_WHOLES = _split("0 | 1 | 2 | 3 | 4 | 5 | 7 | -1 | '2'")
_ODD_WHOLES = _split("2.5 | -0.5 | 3.5::float8 | 1e2 | ' 6 ' | '1.5' | 'x' | '' | true")
_FRACTIONS = _split("0 | 1 | 2 | 1.5 | -2.25 | 0.1 | 19.99 | 3.14159 | 100 | '7.005'")
_FLOATS = _split("0 | 1 | 2 | 0.5 | -2.25 | 1024 | 0.1")
_TEXTS = _split("'a' | 'b' | 'B' | 'ab' | '' | 'é' | 'a_' | '12' | 'a b'")
_ODD_TEXTS = _split("'abcde' | 'abcdef' | 'abc     ' | 'ééé' | 'it''s' | 12 | 1.50 | E'a\\\\b'")
_DAYS = _split("'2024-01-31' | '2024-02-29' | '1999-12-31' | '2024-03-10'")
_MOMENTS = [*_DAYS, "'2024-03-09 12:30:00'", "'2024-11-03 23:59:59.5'"]
_ODD_MOMENTS = _split("'2023-02-29' | 'soon' | 5 | '2024-01-01 10:00:00.1234567+05:30'")
_JSONS = _split("""'{"a": 1}' | '[1, "b", null]' | '{"b":{"c":2},"a":"x"}' | 'null' | '1.50'""")

KINDS = {
    "smallint": Kind("int", _WHOLES, [*_ODD_WHOLES, "32767", "-32768", "32768"]),
    "integer": Kind("int", _WHOLES, [*_ODD_WHOLES, "2147483647", "-2147483648", "2147483648"]),
    "bigint": Kind("int", _WHOLES, [*_ODD_WHOLES, str(2**63 - 1), str(-(2**63)), str(2**63)]),
    "numeric(5,2)": Kind("num", _FRACTIONS, _split("999.994 | 999.995 | -0.005 | 1e-3 | 'x'")),
    "numeric(18,4)": Kind("num", _FRACTIONS, _split("1234567.00005 | 1e14 | 0.1::float8 | false")),
    "numeric": Kind("num", _FRACTIONS, _split("1.234567 | 1234567 | 1.5e3 | '1e-4' | '1,5'")),
    "real": Kind("float", _FLOATS, _split("16777217 | '1e39' | 'x' | 1e-3")),
    "double precision": Kind("float", _FLOATS, _split("1e15 | '1e400' | 'x' | 2.5e-7")),
    "text": Kind("text", _TEXTS, _ODD_TEXTS),
    "character varying(5)": Kind("text", _TEXTS, _ODD_TEXTS),
    "character(3)": Kind("char", _TEXTS, _ODD_TEXTS),
    "boolean": Kind("bool", _split("true | false | 't'"), _split("'off' | 'maybe' | 1")),
    "bytea": Kind("bytes", _split(r"'\x00ff' | 'ab' | ''"), _split(r"'\x0' | 'a\001' | 1")),
    "date": Kind("date", _DAYS, _ODD_MOMENTS),
    "timestamp without time zone": Kind("stamp", _MOMENTS, _ODD_MOMENTS),
    "timestamp(0) without time zone": Kind("stamp", _MOMENTS, _ODD_MOMENTS),
    "timestamp with time zone": Kind("zoned", _MOMENTS, _ODD_MOMENTS),
    "time without time zone": Kind("time", _split("'00:00' | '12:30:01.5'"), ["'25:00'", "1"]),
    "interval": Kind(
        "span",
        _split("'1 day' | '24 hours' | '1 mon' | '-90 minutes' | '1 year 2 days 00:00:01.5'"),
        _split("'P1DT2H' | '1.5 weeks' | 'long' | true"),
    ),
    "uuid": Kind("uuid", [f"'{UUID(int=n << 125)}'" for n in range(5)], ["'abc'", "1"]),
    "jsonb": Kind("json", _JSONS, _split("""'{a}' | '{"a":1,"a":2}' | 1""")),
    "integer[]": Kind("list", _split("'{1,2}' | '{}' | ARRAY[3, NULL]"), _split("'{x}' | 1")),
}
PARAMETERS = {
    "int": [0, 1, 2, 3, 70_000, "4", Decimal("2.5")],
    "num": [1, Decimal("1.005"), Decimal("-20.5"), "3.25", 0.25],
    "float": [0.5, 2, Decimal("0.1")],
    "text": ["a", "b", "abcdefg"],
    "char": ["a", "b "],
    "bool": [True, False],
    "bytes": [b"ab", b"\x00\xff"],
    "date": [date(2024, 2, 29), datetime(2024, 1, 31, 5)],
    "stamp": [datetime(2024, 3, 9, 12, 30), date(2024, 1, 31), datetime(2024, 1, 1, tzinfo=UTC)],
    "zoned": [datetime(2024, 3, 9, 12, 30), datetime(2024, 1, 1, tzinfo=UTC)],
    "time": [time(12, 30)],
    "span": [timedelta(days=1), timedelta(minutes=-90)],
    "uuid": [UUID(int=0)],
    "json": ['{"a": 1}'],
    "list": [[1, 2], [70_000]],
}

_CONSTANTS = {
    "int": _split("1 | 2 | 3 | 10 | (-4) | 0 | 1000"),
    "num": _split("1.5 | 0.07 | 3.0 | (-2.125) | 100.00 | 1e2 | 2.5e-1"),
    "float": _split("0.5::float8 | 2.5::float8 | 3::float8"),
    "text": [f"{text}::text" for text in _TEXTS],
    "bool": ["true", "false"],
    "date": [f"DATE {day}" for day in _DAYS],
    "stamp": [f"TIMESTAMP {moment}" for moment in _MOMENTS],
    "zoned": [f"TIMESTAMPTZ {moment}" for moment in _MOMENTS],
    "span": _split("INTERVAL '1 day' | INTERVAL '1 month' | INTERVAL '36 hours'"),
}
_ANY = "coalesce({T}, {T}) | CASE WHEN {bool} THEN {T} ELSE {T} END | greatest({T}, {T})"
_FORMS = {
    "int": "({int} + {int}) | ({int} - {int}) | ({int} * {int}) | ({int} / {int}) | ({int} % {int})"
    " | abs({int}) | (- {int}) | length({text}) | {num}::int | {float}::bigint | {int}::smallint"
    " | ({date} - {date}) | nullif({int}, {int}) | strpos({text}, {text}) | {bool}::int"
    " | {text}::int | extract(day FROM {date})::int",
    "num": "({num} + {num}) | ({num} - {int}) | ({num} * {num}) | ({int} * {num}) | abs({num})"
    " | round({num} / {num}, 6) | round({int} / {num}, 4) | round({num} / {int} * {num}, 3)"
    " | round(({num} / 3) * ({num} / 7), 5) | round({num}) | round({num}, 1) | trunc({num}, 1)"
    " | ceil({num}) | floor({num}) | ({num} % {num}) | {num}::numeric(6,1) | {int}::numeric"
    " | coalesce({num}, {int}) | extract(year FROM {date}) | extract(dow FROM {stamp})"
    " | extract(second FROM {stamp}) | extract(epoch FROM {zoned}) | extract(hour FROM {zoned})"
    " | extract(epoch FROM {span}) | round({float}::numeric, 4) | sign({num})"
    " | {float}::numeric(8,2) | ({num} + '5') | ({num} * '0.5')",
    "float": "({float} + {float}) | ({float} * {int}) | ({float} - {num}) | ({float} / {float})"
    " | {int}::float8 | {num}::float8 | round({float}) | floor({float}) | sqrt(abs({float}))"
    " | date_part('month', {date}) | date_part('second', {stamp})",
    "text": "({text} || {text}) | upper({text}) | lower({text}) | substr({text}, 2) | trim({text})"
    " | left({text}, 1) | replace({text}, 'a', 'xy') | {int}::text | {date}::text | {bool}::text"
    " | {text}::varchar(2) | concat({text}, {int}) | {stamp}::text | {float}::text | {span}::text"
    " | {num}::numeric(12,3)::text | {zoned}::text | substring({text} FROM 0 FOR 2)"
    " | ({text} || {float}) | substr({text}, {int}::smallint, 3) | ({int} || '05')",
    "bool": "({int} < {int}) | ({num} >= {int}) | ({num} = {num}) | ({text} < {text})"
    " | ({text} LIKE 'a%') | ({text} ILIKE '_') | ({text} LIKE 'a\\_') | ({date} <= {stamp})"
    " | ({int} IN (1, 2, NULL)) | ({num} BETWEEN 1 AND 20) | ({text} IS NULL) | (NOT {bool})"
    " | ({int} IS DISTINCT FROM {int}) | ({zoned} > {stamp}) | ({span} > {span}) | ({text} ~ 'b')",
    "date": "({date} + 30) | ({date} - 1) | {stamp}::date | {zoned}::date",
    "stamp": "({stamp} + {span}) | ({date} - {span}) | date_trunc('month', {stamp})"
    " | {zoned}::timestamp | ({zoned} AT TIME ZONE 'Asia/Tokyo')",
    "zoned": "({zoned} + INTERVAL '1 day') | ({zoned} - INTERVAL '1 month')"
    " | ({zoned} + INTERVAL '24 hours') | {stamp}::timestamptz | date_trunc('day', {zoned})",
    "span": "({stamp} - {stamp}) | ({span} + {span}) | ({span} * 2) | ({span} / 2) | (- {span})",
}
FAMILIES = list(_FORMS)


class Terms:
    """Expressions over some columns, which are given as pairs of a name and a type."""

    def __init__(self, random, columns):
        self._random, self._columns = random, columns

    def named(self, family):
        return [name for name, kind in self._columns if KINDS[kind].family == family]

    def leaf(self, family):
        names = self.named(family)
        chosen = names if names and self._random.random() < 0.8 else _CONSTANTS[family]
        return self._random.choice(chosen)

    def expression(self, family, depth=2):
        """What may go unevaluated is a leaf: PostgreSQL works out constants even there."""
        if not depth or self._random.random() < 0.15:
            return self.leaf(family)
        if self._random.random() < 0.15:
            return self._filled(
                self._random.choice(_split(_ANY)).replace("{T}", f"{{{family}}}"), 0
            )
        form = self._random.choice(_split(_FORMS[family]))
        return self._filled(form, 0 if form.startswith("coalesce") else depth - 1)

    def condition(self):
        """It cannot fail, so it does not matter for which rows it is evaluated."""
        random = self._random
        name, kind = random.choice(self._columns)
        one, other = random.choices(KINDS[kind].usual, k=2)
        if KINDS[kind].family in ("json", "list") or random.random() < 0.15:
            return f"{name} IS {random.choice(['', 'NOT '])}NULL"
        if random.random() < 0.2:
            return f"({self.condition()} {random.choice(['AND', 'OR'])} {self.condition()})"
        forms = [f"{name} {sign} {one}" for sign in ("=", "=", "<>", "<", ">=")]
        return random.choice([*forms, f"{name} IN ({one}, {other})"])

    def aggregate(self):
        form = self._random.choice(
            _split(
                "count(*) | count(DISTINCT {text}) | sum({int}) | sum({num}) | min({text})"
                " | max({num}) | max({date}) | round(avg({num}), 8) | round(avg({int}), 2)"
                " | round(sum({num}) / count(*), 8) | bool_or({bool}) | sum({span})"
            )
        )
        return self._filled(form, 1)

    def _filled(self, form, depth):
        return re.sub(r"\{(\w+)\}", lambda slot: self.expression(slot[1], depth), form)
