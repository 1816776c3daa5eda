"""The spaces of a CHAR column, which is kept without them.

| Written | DuckDB would | Becomes |
|---|---|---|
| `code = 'a  '`, `code = a_varchar` | count the spaces | `rtrim` |
| `code LIKE 'a %'`, `concat(code, '|')`, `octet_length(code)` | miss them | `rpad` |

A column is known by its name, so it is padded only if nothing else in the query has that name.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from facetdb.core.columns import Column, ColumnType, fold
from facetdb.sql.dialect import neighbours
from facetdb.sql.dialect.idioms import sources
from facetdb.sql.dialect.trees import Node, Tree, arguments, constant, function_name

_MATCHES = ("~~", "!~~", "~~*", "!~~*", "regexp_full_match")
_MATCHES_WITH_ESCAPE = (f"{no}{like}_escape" for no in ("", "not_") for like in ("like", "ilike"))
_PADDED = {
    **dict.fromkeys((*_MATCHES, *_MATCHES_WITH_ESCAPE, "octet_length"), slice(1)),
    "concat": slice(None),
    **dict.fromkeys(("concat_ws", "format"), slice(1, None)),
}
"""Which arguments of a function have their spaces."""
WORDS = {"LIKE", "ILIKE", "SIMILAR", "~", "!~", "~*", "!~*", *map(str.upper, _PADDED)}


class Widths(NamedTuple):
    """Columns by their folded names."""

    chars: frozenset[str] = frozenset()
    sized: frozenset[tuple[str, ColumnType]] = frozenset()
    """The CHAR(n) and VARCHAR(n) whose name no column of another type has."""

    @classmethod
    def of(cls, columns: Iterable[Column]) -> Widths:
        found = {(fold(column.name), column.type) for column in columns}
        names = [name for name, _ in found]
        sized = (
            (name, kind)
            for name, kind in found
            if kind.name in ("CHAR", "VARCHAR") and kind.size and names.count(name) == 1
        )
        return cls(frozenset(name for name, kind in found if kind.name == "CHAR"), frozenset(sized))


def mend(tree: Tree, widths: Widths) -> None:
    sized = _sized(tree, widths)
    for node in tree.nodes() if sized else ():
        name = function_name(node)
        is_sign = name == "regexp_matches" and not tree.is_written(node, name)
        for part in arguments(node)[slice(1) if is_sign else _PADDED.get(name, slice(0))]:
            if (kind := sized.get(_name(part))) and kind.name == "CHAR":
                tree.wrap(part, f"rpad(x, {kind.size}, ' ')")


def mend_comparisons(tree: Tree, widths: Widths) -> None:
    varying = {name for name, kind in _sized(tree, widths).items() if kind.name == "VARCHAR"}
    for group in map(neighbours.compared, tree.nodes() if widths.chars else ()):
        if any(_name(each) in widths.chars for each in group):
            for each in group:
                is_spaced = (constant(each, "STRING") or "").endswith(" ")
                if is_spaced or each["class"] == "PARAMETER" or _name(each) in varying:
                    tree.wrap(each, "rtrim(x, ' ')")


def _sized(tree: Tree, widths: Widths) -> dict[str, ColumnType]:
    if not widths.chars:
        return {}
    taken = [node["alias"] for node in tree.nodes() if fold(node["alias"]) != _name(node)]
    for query in tree.queries():
        taken += (name for each in sources(query) for name in each.get("column_name_alias", ()))
        taken += (n for each in query["cte_map"].get("map", ()) for n in each["value"]["aliases"])
    folded = set(map(fold, taken))
    return {name: kind for name, kind in widths.sized if name not in folded}


def _name(node: Node) -> str:
    return fold(node.get("column_names", [""])[-1])
