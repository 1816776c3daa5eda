"""Reading JSON and URLs that lie in strings."""

from __future__ import annotations

import json
import re
from typing import Any

from facetdb.core.columns import VARCHAR
from facetdb.core.spelling import java_text
from facetdb.errors import Unsupported
from facetdb.sql.hive.queries.library.table import function, known
from facetdb.sql.hive.queries.values import Value, call, constant, macro, python

_STEP = re.compile(r"\.([^.\[]+)|\['([^'?]+)'\]|\[([0-9]{1,9}|\*)\]")
_URL = re.compile(
    r"(?:(?P<PROTOCOL>[a-zA-Z][a-zA-Z0-9+.-]*):)?(?://(?P<AUTHORITY>(?:(?P<USERINFO>[^/?#@]*)@)?"
    r"(?:(?P<HOST>[a-zA-Z0-9.-]+|\[[0-9a-fA-F:.]+\])(?::[0-9]*)?(?=[/?#]|\Z)|[^/?#]*)))?"
    r"(?P<FILE>(?P<PATH>[^?#]*)(?:\?(?P<QUERY>[^#]*))?)(?:#(?P<REF>[^#]*))?"
)
_NOT_URL = re.compile(r'[\x00-\x20"<>\\^`{|}]|%(?![0-9a-fA-F]{2})')

# DuckDB answers for strings, integers and booleans. Java respells floats, and allows more texts.
_FOUND = macro(
    "json_found",
    3,
    "CASE WHEN a IS NULL THEN NULL WHEN NOT json_valid(a) THEN hive_json_part(a, c) "
    "WHEN json_type(a, b) IN ('VARCHAR', 'BIGINT', 'UBIGINT', 'BOOLEAN') "
    "THEN json_extract_string(a, b) WHEN json_type(a, b) <> 'NULL' THEN hive_json_part(a, c) END",
)


class _Number(str):
    """As Java writes it."""


_DECODER = json.JSONDecoder(
    parse_float=lambda text: _Number(java_text(float(text))), parse_int=_Number, strict=False
)


def json_part(text: Value, steps: list[str | int | None]) -> Value:
    """A step of None is to every element."""
    own = constant(json.dumps(steps)).sql
    if None in steps or any(re.search(r'["\\*]', str(step)) for step in steps):
        return Value(f"hive_json_part({text.sql}, {own})", VARCHAR)
    path = "".join(f"[{step}]" if isinstance(step, int) else f'."{step}"' for step in steps)
    return Value(call(_FOUND, text.sql, constant(f"${path}").sql, own), VARCHAR)


@function("get_json_object", "string string")
def _get_json_object(text: Value, path: Value) -> Value:
    written = known(path, "the path")
    if not re.fullmatch(rf"\$(?:{_STEP.pattern})*", written):
        return Value(f"left({text.sql}, NULL)", VARCHAR)
    steps = [
        name or quoted or (None if place == "*" else int(place))
        for name, quoted, place in _STEP.findall(written)
    ]
    if "*" in steps or steps.count(None) > 1:
        raise Unsupported("a JSON path has one [*] at most, and no .*")
    return json_part(text, steps)


@python("json_part")
def _json_part(_: object, text: str, steps: str) -> str | None:
    try:
        found = [_DECODER.raw_decode(_double_quoted(text).lstrip())[0]]
    except (ValueError, RecursionError):
        return None
    for step in (path := json.loads(steps)):
        if isinstance(step, str):
            found = [each[step] for each in found if isinstance(each, dict) and step in each]
            found = [each for each in found if each is not None]
        else:
            chosen = slice(None) if step is None else slice(step, step + 1)
            found = [item for each in found if isinstance(each, list) for item in each[chosen]]
    if not found:
        return None
    if None not in path and isinstance(found[0], str):
        return found[0]
    return _written(found if found[1:] else found[0])


def _double_quoted(text: str) -> str:
    def changed(match: re.Match[str]) -> str:
        if match[0][0] == '"':
            return match[0]
        return '"' + re.sub(r'(?<!\\)"', r'\\"', match[0][1:-1]).replace(r"\'", "'") + '"'

    return (
        re.sub(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""", changed, text) if "'" in text else text
    )


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_written(k)}:{_written(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_written, value))}]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


@function("parse_url", "string string string?")
def parse_url(*given: Value) -> Value:
    return Value(f"hive_url_part({', '.join(each.sql for each in given)})", VARCHAR)


@python("url_part")
def _url_part(_: object, text: str, part: str, key: str | None = None) -> str | None:
    match = None if _NOT_URL.search(text) else _URL.fullmatch(text)
    if match is None or part not in _URL.groupindex or (key is not None and part != "QUERY"):
        return None
    is_opaque = match["PROTOCOL"] and match["AUTHORITY"] is None and match["PATH"][:1] != "/"
    if is_opaque and part not in ("PROTOCOL", "REF"):
        return None
    if key is None:
        return match[part] or None if part == "AUTHORITY" else match[part]
    pairs = (each.partition("=") for each in (match[part] or "").split("&"))
    return next((value for name, sign, value in pairs if name == key and sign), None)
