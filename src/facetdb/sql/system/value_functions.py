"""PostgreSQL's everyday functions of text, numbers and arrays that DuckDB lacks.

Those that DuckDB has under the same name, with another meaning, begin with `facetdb_` here, and
`dialect.idioms` sends calls to them.
"""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from facetdb.core import patterns
from facetdb.core.columns import literal
from facetdb.errors import Error, InvalidArgument, Unsupported
from facetdb.models.tables.language import types
from facetdb.models.tables.language.mentions import spelled
from facetdb.sql import oids
from facetdb.sql.context import Context
from facetdb.sql.dialect.respelling import QUANTIFIED
from facetdb.sql.system.routines import MACROS, hosted

_SPECIFIER = re.compile(r"%(?:([1-9][0-9]{0,3})\$)?(-?)([0-9]{0,4})(.?)", re.DOTALL)
_SIMILAR = re.compile(r"\\.|\[\^?\]?[^\]]*\]?|.", re.DOTALL)
_WILDCARDS = {"%": ".*", "_": ".", ".": r"\.", "^": r"\^", "$": r"\$"}
_WORD = re.compile(r"[^\W_]+")
_MATCH_SECONDS = 5
_LENGTH = (
    "(a, d) AS CAST(nullif(CASE WHEN d = 1 THEN len(a) WHEN d = 2 AND typeof(a) LIKE '%[][]' "
    "THEN json_array_length(to_json(a), '/0') END, 0) AS INTEGER)"
)
_IN_UTF8 = """(a, b) AS CASE WHEN upper(replace(b, '-', '')) = 'UTF8' THEN {}(a)
    WHEN b IS NOT NULL THEN error('the only encoding is UTF8') END"""

MACROS.update(
    btrim="(a) AS trim(a), (a, b) AS trim(a, b)",
    quote_nullable="(a) AS coalesce(quote_literal(a), 'NULL')",
    regexp_match="""(a, b) AS CAST(CAST(facetdb_groups(a, b, '') AS JSON) AS VARCHAR[]),
        (a, b, c) AS CAST(CAST(facetdb_groups(a, b, c) AS JSON) AS VARCHAR[])""",
    facetdb_matching_part="(a, b) AS regexp_match(a, b)[1]",
    to_date="(a, b) AS CAST(CAST(facetdb_read_time(a, b) AS TIMESTAMP) AS DATE)",
    to_char="(a, b) AS facetdb_to_char(typeof(a), a, b)",
    pg_typeof="(a) AS facetdb_type_name(typeof(a))",
    array_upper="(a, d) AS facetdb_array_length(a, d)",
    array_lower="(a, d) AS CASE WHEN facetdb_array_length(a, d) > 0 THEN 1 END",
    array_remove="(a, b) AS list_filter(a, lambda v: v IS DISTINCT FROM b)",
    facetdb_array_length=f"(a) AS len(a), {_LENGTH}",
    facetdb_cardinality="""(a) AS CAST(CASE WHEN typeof(a) LIKE '%[][]'
        THEN json_array_length(to_json(a)) * coalesce(json_array_length(to_json(a), '/0'), 0)
        ELSE json_array_length(to_json(a)) + len(json_keys(to_json(a))) END AS INTEGER)""",
    facetdb_joined="""(a, b, c) AS
        array_to_string(list_transform(a, lambda v: coalesce(CAST(v AS VARCHAR), c)), b)""",
    facetdb_octet_length="""(a VARCHAR) AS CAST(strlen(a) AS INTEGER),
        (a) AS CAST(octet_length(a) AS INTEGER)""",
    convert_from=_IN_UTF8.format("decode"),
    convert_to=_IN_UTF8.format("encode"),
    date_bin="(a, b, c) AS time_bucket(CAST(a AS INTERVAL), b, cast_to_type(c, b))",
    make_interval="""(years := 0, months := 0, weeks := 0, days := 0, hours := 0, mins := 0,
        secs := 0) AS to_months(years * 12 + months) + to_days(weeks * 7 + days) + to_hours(hours)
        + to_minutes(mins) + to_seconds(secs)""",
    width_bucket="""(a, b, c, d) AS CAST(CASE WHEN a + b + c + d IS NOT NULL THEN least(d + 1,
        greatest(0, floor(CAST((a - b) * d AS DOUBLE) / (c - b)) + 1)) END AS INTEGER)""",
)
for _name, (_operator, _quantifier) in QUANTIFIED.items():
    _test = f"{_operator.replace(' ', '_')}_escape(a, v, '\\')"
    MACROS[_name] = f"(a, b) AS true = {_quantifier}(list_transform(b, lambda v: {_test}))"


@hosted("quote_ident")
def _quote_name(context: Context, name: str) -> str:
    return spelled(name)


@hosted("quote_literal")
def _quote_text(context: Context, text: str) -> str:
    return "E" + literal(text.replace("\\", "\\\\")) if "\\" in text else literal(text)


@hosted("initcap")
def _capitalized(context: Context, text: str) -> str:
    return _WORD.sub(lambda word: word[0].capitalize(), text)


@hosted("facetdb_format")
def _format(context: Context, template: str, listed: str) -> str:
    values, taken = json.loads(listed), 0

    def filled(match: re.Match[str]) -> str:
        nonlocal taken
        position, left, width, kind = match.groups()
        if match[0] == "%%":
            return "%"
        taken = int(position) if position else taken + 1
        if kind not in ("s", "I", "L") or taken > len(values):
            raise InvalidArgument(f"format() has no argument that suits {match[0]}").coded("22023")
        if (value := values[taken - 1]) is None:
            if kind == "I":
                raise InvalidArgument("format() cannot make a name of NULL").coded("22004")
            text = "NULL" if kind == "L" else ""
        else:
            text = {"s": value, "I": spelled(value), "L": _quote_text(context, value)}[kind]
        return (text.ljust if left else text.rjust)(int(width or 0))

    return _SPECIFIER.sub(filled, template)


@hosted("facetdb_similar")
def _similar(context: Context, pattern: str) -> str:
    """The regular expression that means what a pattern of SIMILAR TO does."""
    return "(?s)" + _SIMILAR.sub(lambda part: _WILDCARDS.get(part[0], part[0]), pattern)


@hosted("facetdb_groups")
def _groups(context: Context, text: str, pattern: str, flags: str) -> str | None:
    with _matching(pattern, flags) as compiled:
        found = compiled.search(text, timeout=_MATCH_SECONDS)
    return json.dumps(found.groups() or [found[0]]) if found else None


@hosted("facetdb_split")
def _split(context: Context, text: str, pattern: str, flags: str) -> str:
    """A match of nothing does not cut at either end, nor straight after another match."""
    parts, done = [], 0
    with _matching(pattern, flags) as compiled:
        for found in compiled.finditer(text, timeout=_MATCH_SECONDS):
            if found.start() < len(text) and found.end() > done:
                parts.append(text[done : found.start()])
                done = found.end()
    return json.dumps([*parts, text[done:]])


@contextmanager
def _matching(pattern: str, flags: str) -> Iterator[Any]:
    if not set(flags) <= {"i"}:
        raise InvalidArgument(f"this match takes only the flag i, not {flags}").coded("22023")
    try:
        yield patterns.plain(pattern, f"(?s{flags})")
    except (TimeoutError, MemoryError):
        raise patterns.stopped(pattern, _MATCH_SECONDS) from None
    except InvalidArgument as error:
        raise error.coded("2201B") from None


@hosted("facetdb_type_name")
def _type_name(context: Context, written: str) -> str:
    """Of one of DuckDB's types."""
    known = {"FLOAT": "real", "HUGEINT": "bigint", '"NULL"': "unknown"}
    try:
        return known.get(written) or oids.TYPES[oids.oid_of(types.named(written))].sql_name
    except Error:
        return written.lower()


@hosted("facetdb_encode")
def _encode(context: Context, digits: str, form: str) -> str:
    """The bytes are given in hexadecimal."""
    if _form(form) == "hex":
        return digits.lower()
    return base64.encodebytes(bytes.fromhex(digits)).decode().rstrip()


@hosted("facetdb_decode")
def _decode(context: Context, text: str, form: str) -> str:
    packed = "".join(text.split())
    try:
        return (
            bytes.fromhex(packed)
            if _form(form) == "hex"
            else base64.b64decode(packed, validate=True)
        ).hex()
    except ValueError:
        raise InvalidArgument(f"{text!r:.80} is not valid {form}").coded("22023") from None


@hosted("pg_size_pretty")
def _size(context: Context, size: str) -> str:
    amount, units = float(size), ["bytes", "kB", "MB", "GB", "TB", "PB"]
    while abs(amount) >= 10 * 1024 - 0.5 and len(units) > 1:
        amount, units = amount / 1024, units[1:]
    return f"{int(amount + math.copysign(0.5, amount))} {units[0]}"


def _form(name: str) -> str:
    if name.lower() not in ("hex", "base64"):
        raise Unsupported(f"the encoding {name} is not supported; hex and base64 are")
    return name.lower()
