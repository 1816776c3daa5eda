"""Functions that both systems have, and that DuckDB answers otherwise for some arguments.

| Written | DuckDB would | Becomes |
|---|---|---|
| `x ~ 'a.b'`, `regexp_replace` | match no line end with `.` | a pattern with PostgreSQL's flags |
| `trim(x)` | take Unicode's other spaces too | `trim(x, ' ')` |
| `string_to_array`, `split_part` | cut at an empty delimiter | PostgreSQL's parts |
| `regexp_split_to_array` | cut at every match of nothing | PostgreSQL's parts |
| `string_agg(x, NULL)` | give NULL | the values, with nothing between |
| `power(-8, 0.5)`, `0 ^ -1` | give NaN, and infinity | an error |
| `sha256(bytes)` | give hexadecimal text | bytes |
| `corr`, `regr_slope`, without variance | give NaN | NULL |
| `AT TIME ZONE 'BST'`, `'UTC+2'` | take them for Dhaka, and for east | the offset that is meant |
| `today()` and its like | read the machine's clock | the transaction's time |
"""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from datetime import timedelta, timezone

from facetdb.errors import Unsupported
from facetdb.models.tables.spelling.times import read_zone
from facetdb.sql.dialect.trees import Node, Tree, arguments, become, constant, function_name, rename
from facetdb.sql.system.routines import MACROS, hosted

_FORMS = {
    **{(name, 1): f"{name}(a, ' ')" for name in ("trim", "ltrim", "rtrim")},
    ("btrim", 1): "trim(a, ' ')",
    ("string_to_array", 2): "CASE WHEN a = '' THEN [] WHEN b = '' AND a IS NOT NULL THEN [a] "
    "ELSE string_split(a, coalesce(b, '')) END",
    ("array_cat", 2): "CASE WHEN a IS NOT NULL OR b IS NOT NULL THEN list_concat(a, b) END",
    ("sha256", 1): "facetdb_sha256(a)",
    ("today", 0): "CAST(now() AS DATE)",
    ("current_date", 0): "CAST(now() AS DATE)",
    ("get_current_time", 0): "CAST(now() AS TIMETZ)",
    ("current_localtimestamp", 0): "CAST(now() AS TIMESTAMP)",
    ("current_localtime", 0): "CAST(CAST(now() AS TIMESTAMP) AS TIME)",
    ("age", 1): "age(CAST(CAST(now() AS DATE) AS TIMESTAMP), CAST(a AS TIMESTAMP))",
}
"""For a function and its number of arguments, what stands for a call."""
_FLAGS_AT = {"regexp_matches": 2, "regexp_replace": 3, "regexp_split_to_array": 2}
_FROM_YEAR_ONE = ("century", "millennium")

MACROS["facetdb_sha256"] = "(a BLOB) AS unhex(sha256(a)), (a VARCHAR) AS sha256(a)"


@hosted("facetdb_zone")
def _zone_name(_: object, name: str) -> str:
    """One that DuckDB reads as PostgreSQL reads this one."""
    if not isinstance(zone := read_zone(name), timezone) or not name[0].isalpha():
        return name
    hours, rest = divmod(zone.utcoffset(None), timedelta(hours=1))
    if rest:
        raise Unsupported(f"the time zone {name} is no whole hour; name it, as in Asia/Kolkata")
    return f"UTC{hours:+}"


def mend(tree: Tree) -> None:
    for node in tree.nodes():
        name, parts = function_name(node), arguments(node)
        if form := _FORMS.get((name, len(parts))):
            become(node, tree.build(form, **dict(zip("ab", parts, strict=False))))
        elif len(parts) > 1 and (mended := _CALLS.get(name)):
            mended(tree, node, *parts)


def _pattern(tree: Tree, node: Node, *parts: Node) -> None:
    """Flags that are computed, or that only DuckDB has, keep its meaning."""
    given = [constant(each, "STRING") or "?" for each in parts[_FLAGS_AT[function_name(node)] :]]
    flags = {*"".join(given)} - {*"gic"}
    if flags and flags <= {*"nm"}:
        tree.wrap(parts[1], "'(?m)' || x")
    elif not flags and "." in (constant(parts[1], "STRING") or "."):
        tree.wrap(parts[1], "'(?s)' || x")


def _split(tree: Tree, node: Node, text: Node, pattern: Node, *flags: Node) -> None:
    """Python is called only for a pattern that can match nothing."""
    parts = deepcopy({"a": text, "b": pattern, "c": flags[0] if flags else tree.build("''")})
    _pattern(tree, node, text, pattern, *flags)
    form = (
        "CASE WHEN regexp_matches('', b) "
        "THEN CAST(CAST(facetdb_split(a, b, c) AS JSON) AS VARCHAR[]) ELSE x END"
    )
    become(node, tree.build(form, x={**node, "alias": ""}, **parts))


def _joining(tree: Tree, node: Node, _: Node, separator: Node, *rest: Node) -> None:
    if constant(separator, "STRING") is None:
        tree.wrap(separator, "coalesce(x, '')")


def _power(tree: Tree, node: Node, base: Node, exponent: Node, *_: Node) -> None:
    if not (constant(exponent, "INTEGER") or "").isdecimal():
        form = (
            "CASE WHEN a < 0 AND b <> floor(b) OR a = 0 AND b < 0 THEN error('a negative number "
            "has no fractional power, and zero has no negative one') ELSE x END"
        )
        sides = {
            name: tree.build("TRY_CAST(x AS DOUBLE)", x=deepcopy(side))
            for name, side in (("a", base), ("b", exponent))
        }
        become(node, tree.build(form, x={**node, "alias": ""}, **sides))


def _part(tree: Tree, node: Node, text: Node, delimiter: Node, *place: Node) -> None:
    if place and not constant(delimiter, "STRING"):
        form = "CASE WHEN b = '' THEN ([a, substr(a, 1, 0)])[least(abs(c), 2)] ELSE x END"
        become(node, tree.build(form, a=text, b=delimiter, c=place[0], x={**node, "alias": ""}))


def _encoded(tree: Tree, node: Node, subject: Node, *_: Node) -> None:
    """Only here is it certain that the digest of a string is meant as bytes."""
    for each in arguments(subject) if function_name(subject) == "hex" else ():
        if function_name(digest := each.get("child", {})) == "facetdb_sha256":
            tree.wrap(rename(digest, "sha256"), "unhex(x)")


def _zone(tree: Tree, node: Node, zone: Node, *_: Node) -> None:
    name = constant(zone, "STRING") or ""
    is_offset = zone.get("type_expr", {}).get("type_name", "").upper() == "INTERVAL"
    if not is_offset and "/" not in name and name.upper() != "UTC":
        tree.wrap(zone, "CASE WHEN contains(x, '/') THEN x ELSE facetdb_zone(x) END")


def _truncated(tree: Tree, node: Node, unit: Node, moment: Node, *_: Node) -> None:
    if (constant(unit, "STRING") or "").lower() in _FROM_YEAR_ONE:
        tree.wrap(moment, "x - INTERVAL 1 YEAR")
        tree.wrap(node, "x + INTERVAL 1 YEAR")


def _statistic(tree: Tree, node: Node, *_: Node) -> None:
    tree.wrap(node, "nullif(x, CAST('NaN' AS DOUBLE))")


_CALLS: dict[str, Callable[..., None]] = {
    **dict.fromkeys(_FLAGS_AT, _pattern),
    **dict.fromkeys(("corr", "regr_slope", "regr_intercept"), _statistic),
    **dict.fromkeys(("power", "pow", "^", "**"), _power),
    "regexp_split_to_array": _split,
    "string_agg": _joining,
    "split_part": _part,
    "facetdb_encode": _encoded,
    "timezone": _zone,
    "date_trunc": _truncated,
}
WORDS = {name.upper() for name in (*_CALLS, *(name for name, _ in _FORMS))}
WORDS |= {"~", "!~", "~*", "!~*", "ZONE"}
"""A query that has none of these needs no mending."""
