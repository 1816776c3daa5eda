"""PostgreSQL's everyday functions of text, arrays and JSON that DuckDB lacks.

Those that DuckDB has under the same name, with another meaning, begin with `facetdb_` here, and
`dialect.idioms` sends calls to them.
"""

from __future__ import annotations

import json
import re
from decimal import Decimal
from typing import Any

from facetdb.errors import Error, InvalidArgument
from facetdb.models.tables.language import types
from facetdb.models.tables.language.lexer import literal
from facetdb.models.tables.language.mentions import spelled
from facetdb.sql import oids
from facetdb.sql.context import Context
from facetdb.sql.system.routines import MACROS, hosted

_SPECIFIER = re.compile(r"%(?:([1-9][0-9]{0,3})\$)?(-?)([0-9]{0,4})(.?)", re.DOTALL)
_SIMILAR = re.compile(r"\\.|\[\^?\]?[^\]]*\]|.", re.DOTALL)
_WILDCARDS = {"%": ".*", "_": ".", ".": r"\.", "^": r"\^", "$": r"\$"}
_WORD = re.compile(r"[^\W_]+")
_MATCH_SECONDS = 5
_LENGTH = (
    "(a, d) AS CAST(nullif(CASE WHEN d = 1 THEN len(a) WHEN d = 2 AND typeof(a) LIKE '%[][]' "
    "THEN json_array_length(to_json(a), '/0') END, 0) AS INTEGER)"
)
_JSON = {
    "typeof": """(a) AS CASE json_type(a) WHEN 'VARCHAR' THEN 'string' WHEN 'BIGINT' THEN 'number'
        WHEN 'UBIGINT' THEN 'number' WHEN 'DOUBLE' THEN 'number' ELSE lower(json_type(a)) END""",
    "each_text": "(a) AS TABLE SELECT key, value ->> '$' AS value FROM json_each(a)",
}

MACROS.update({f"{kind}_{name}": its for kind in ("json", "jsonb") for name, its in _JSON.items()})
MACROS.update(
    btrim="(a) AS trim(a), (a, b) AS trim(a, b)",
    quote_nullable="(a) AS coalesce(quote_literal(a), 'NULL')",
    regexp_match="""(a, b) AS CAST(CAST(facetdb_groups(a, b, '') AS JSON) AS VARCHAR[]),
        (a, b, c) AS CAST(CAST(facetdb_groups(a, b, c) AS JSON) AS VARCHAR[])""",
    facetdb_matching_part="(a, b) AS regexp_match(a, b)[1]",
    to_date="(a, b) AS CAST(CAST(facetdb_read_time(a, b) AS TIMESTAMP) AS DATE)",
    to_char="(a, b) AS facetdb_to_char(typeof(a), a, b)",
    pg_typeof="(a) AS facetdb_type_name(typeof(a))",
    div="(a, b) AS CAST((a - a % b) // b AS DECIMAL(38,0))",
    array_upper="(a, d) AS facetdb_array_length(a, d)",
    array_lower="(a, d) AS CASE WHEN facetdb_array_length(a, d) > 0 THEN 1 END",
    array_remove="(a, b) AS list_filter(a, lambda v: v IS DISTINCT FROM b)",
    facetdb_array_length=f"(a) AS len(a), {_LENGTH}",
    facetdb_cardinality="""(a) AS CAST(CASE WHEN typeof(a) LIKE '%[][]'
        THEN len(a) * coalesce(json_array_length(to_json(a), '/0'), 0) ELSE len(a) END AS INT)""",
    jsonb_each="(a) AS TABLE SELECT key, value FROM json_each(a)",
    to_jsonb="(a) AS to_json(a)",
    jsonb_array_length="""(a) AS CASE WHEN json_type(a) <> 'ARRAY'
        THEN error('the JSON value is not an array') ELSE CAST(json_array_length(a) AS INTEGER) END""",
    facetdb_json_path="""(a) AS coalesce(list_aggregate(list_transform(a,
        lambda v: '/' || replace(replace(v, '~', '~0'), '/', '~1')), 'string_agg', ''), '$')""",
    facetdb_holds="(a, b) AS facetdb_json_holds(to_json(a), to_json(b))",
)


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
    import regex

    if not set(flags) <= {"i"}:
        raise InvalidArgument(f"regexp_match takes only the flag i, not {flags}").coded("22023")
    try:
        found = regex.search(f"(?s{flags}){pattern}", text, timeout=_MATCH_SECONDS)
    except (regex.error, TimeoutError) as error:
        raise InvalidArgument(f"{pattern!r:.80} cannot be matched: {error}").coded(
            "2201B"
        ) from None
    return json.dumps(found.groups() or [found[0]]) if found else None


@hosted("facetdb_type_name")
def _type_name(context: Context, written: str) -> str:
    """Of one of DuckDB's types."""
    known = {"FLOAT": "real", "HUGEINT": "bigint", '"NULL"': "unknown"}
    try:
        return known.get(written) or oids.TYPES[oids.oid_of(types.named(written))].sql_name
    except Error:
        return written.lower()


@hosted("facetdb_json_holds", returns="BOOLEAN")
def _json_holds(context: Context, whole: str, part: str) -> bool:
    outer, inner = (json.loads(each, parse_float=Decimal) for each in (whole, part))
    is_scalar = not isinstance(inner, list | dict)
    return _holds(outer, [inner] if is_scalar and isinstance(outer, list) else inner)


def _holds(whole: Any, part: Any) -> bool:
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            name in whole and _holds(whole[name], value) for name, value in part.items()
        )
    if isinstance(part, list):
        return isinstance(whole, list) and all(any(_holds(w, p) for w in whole) for p in part)
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)
