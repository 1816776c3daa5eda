"""PostgreSQL's functions of JSON that DuckDB lacks. Python's give JSONB's normal form."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import UTC
from decimal import Decimal
from functools import partial
from typing import Any

from facetdb.core.columns import JSONB
from facetdb.errors import InvalidArgument
from facetdb.models.tables import spelling
from facetdb.sql.context import Context
from facetdb.sql.dialect.respelling import JSON_STEP
from facetdb.sql.system.routines import MACROS, hosted

_making = partial(hosted, returns="JSON")
_OF_BOTH = {
    "typeof": """(a) AS CASE json_type(a) WHEN 'VARCHAR' THEN 'string' WHEN 'BIGINT' THEN 'number'
        WHEN 'UBIGINT' THEN 'number' WHEN 'DOUBLE' THEN 'number' ELSE lower(json_type(a)) END""",
}
_PATH = "to_json(CAST(b AS VARCHAR[]))"

MACROS.update({f"{of}_{name}": its for of in ("json", "jsonb") for name, its in _OF_BOTH.items()})
MACROS[JSON_STEP] = "(a) AS a"
MACROS.update(
    jsonb_array_length="""(a) AS CASE WHEN json_type(a) <> 'ARRAY'
        THEN error('the JSON value is not an array') ELSE CAST(json_array_length(a) AS INT) END""",
    jsonb_set=f"""(a, b, c) AS facetdb_json_set(a, {_PATH}, c, true),
        (a, b, c, d) AS facetdb_json_set(a, {_PATH}, c, d)""",
    facetdb_json_path="""(a) AS coalesce(list_aggregate(list_transform(a,
        lambda v: '/' || replace(replace(v, '~', '~0'), '/', '~1')), 'string_agg', ''), '$')""",
    facetdb_both="(a, b) AS a IS NULL OR b IS NULL",
    facetdb_first="(a, b) AS CASE WHEN b IS NOT NULL THEN a END",
)


@hosted("facetdb_json_holds", "jsonb_contains", returns="BOOLEAN")
def _contains(context: Context, whole: str, part: str) -> bool:
    outer, inner = _read(whole), _read(part)
    is_scalar = not isinstance(inner, list | dict)
    return _holds(outer, [inner] if is_scalar and isinstance(outer, list) else inner)


@hosted("jsonb_exists", returns="BOOLEAN")
def _exists(context: Context, whole: str, key: str) -> bool:
    value = _read(whole)
    return key in value if isinstance(value, list | dict) else value == key


@_making("facetdb_json_joined")
def _joined(context: Context, first: str, second: str) -> str:
    one, other = _read(first), _read(second)
    if isinstance(one, dict) and isinstance(other, dict):
        return _written(one | other)
    return _written(_as_list(one) + _as_list(other))


@_making("facetdb_json_without")
def _without(context: Context, whole: str, keys: str) -> str:
    value, gone = _read(whole), _as_list(_read(keys))
    if isinstance(value, dict) and all(isinstance(key, str) for key in gone):
        return _written({key: item for key, item in value.items() if key not in gone})
    if not isinstance(value, list):
        raise InvalidArgument(f"{keys:.80} cannot be removed from {whole:.80}").coded("22023")
    places = {
        key % len(value) for key in gone if type(key) is int and -len(value) <= key < len(value)
    }
    kept = (item for at, item in enumerate(value) if at not in places)
    return _written([item for item in kept if not (isinstance(item, str) and item in gone)])


@_making("facetdb_json_set")
def _set(context: Context, whole: str, path: str, new: str, creates: str) -> str:
    root, steps, item = _read(whole), _read(path), _read(new)
    if not isinstance(root, list | dict) or None in steps:
        raise InvalidArgument("jsonb_set takes an object or an array, and a path").coded("22023")
    holder: Any = root
    for count, step in enumerate(steps, start=1):
        if not isinstance(holder, list | dict):
            break
        key = step if isinstance(holder, dict) else _position(step)
        found = key in holder if isinstance(holder, dict) else -len(holder) <= key < len(holder)
        if count < len(steps):
            holder = holder[key] if found else None
        elif found or (creates == "true" and isinstance(holder, dict)):
            holder[key] = item
        elif creates == "true" and isinstance(holder, list):
            holder.insert(0 if key < 0 else len(holder), item)
    return _written(root)


@_making("jsonb_strip_nulls", "json_strip_nulls")
def _without_nulls(context: Context, whole: str) -> str:
    return _written(_read(whole, lambda pairs: {k: v for k, v in pairs if v is not None}))


def _holds(whole: Any, part: Any) -> bool:
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(
            name in whole and _holds(whole[name], value) for name, value in part.items()
        )
    if isinstance(part, list):
        return isinstance(whole, list) and all(any(_holds(w, p) for w in whole) for p in part)
    return bool(whole == part) and isinstance(whole, bool) == isinstance(part, bool)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _position(step: str) -> Any:
    if not step.removeprefix("-").isdecimal():
        raise InvalidArgument(f"{step!r:.80} is not a position in an array").coded("22P02")
    return int(step)


def _read(text: str, pairs: Callable[[list[tuple[str, Any]]], Any] = dict) -> Any:
    """Numbers keep all of their digits."""
    return json.loads(_normal(text), parse_float=Decimal, object_pairs_hook=pairs)


def _written(value: Any) -> str:
    def spell(part: Any) -> str:
        if isinstance(part, dict):
            return f"{{{','.join(f'{spell(key)}:{spell(item)}' for key, item in part.items())}}}"
        if isinstance(part, list):
            return f"[{','.join(map(spell, part))}]"
        return str(part) if isinstance(part, Decimal) else json.dumps(part)

    return _normal(spell(value))


def _normal(text: str) -> str:
    return str(spelling.reader(JSONB)(text, UTC))


for _name, _all in (("jsonb_exists_any", False), ("jsonb_exists_all", True)):
    MACROS[_name] = (
        "(a, b) AS CASE WHEN a IS NOT NULL THEN "
        f"len(list_filter(b, lambda k: jsonb_exists(a, k) <> {_all})) {'=' if _all else '>'} 0 END"
    )
