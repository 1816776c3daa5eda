"""What type a parameter or a string is meant to have, judged by what stands beside it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from facetdb.core import columns
from facetdb.core.columns import ColumnType
from facetdb.sql.dialect.trees import (
    HUGEINT,
    UNKNOWN,
    Node,
    Tree,
    Unbound,
    arguments,
    function_name,
)

Guess = Callable[[ColumnType], ColumnType]
Clue = tuple[Node, Node | ColumnType, Guess]
"""An untyped node, its neighbour or else a type, and what follows from the neighbour's type."""

_MOMENTS = ("TIMESTAMP", "TIMESTAMPTZ", "TIME")
_COUNTS = dict.fromkeys(("round", "trunc", "left", "right", "repeat", "lpad", "rpad"), slice(1, 2))
"""Which arguments of a function are integers, where DuckDB cannot tell."""
_MAX_ASKED = 16


def wanted(tree: Tree, is_untyped: Callable[[Node], bool]) -> list[tuple[Node, ColumnType]]:
    clues = [clue for node in tree.nodes() for clue in _clues(node, is_untyped)]
    for query in tree.queries():
        limits = [m.get(part) for m in query.get("modifiers", ()) for part in ("limit", "offset")]
        clues += [(n, columns.BIGINT, _same) for n in limits if type(n) is dict and is_untyped(n)]
    neighbours = [neighbour for _, neighbour, _ in clues if isinstance(neighbour, dict)]
    kinds = iter(tree.types_of(neighbours, lambda node: "NULL" if is_untyped(node) else None))
    found = [(n, next(kinds) if isinstance(by, dict) else by, guess) for n, by, guess in clues]
    return [
        (node, guess(columns.BIGINT if kind == HUGEINT else kind))
        for node, kind, guess in found
        if kind != UNKNOWN
    ]


def parameter_types(tree: Tree) -> Mapping[str, ColumnType | None]:
    """Those of the tree, and as many of the missing ones as can be told."""

    def is_untyped(node: Node) -> bool:
        return node["class"] == "PARAMETER" and not tree.parameters.get(node["identifier"])

    with suppress(Unbound):
        for node, kind in wanted(tree, is_untyped):
            tree.parameters[node["identifier"]] = tree.parameters.get(node["identifier"]) or kind
    unknown = sorted({node["identifier"] for node in tree.nodes() if is_untyped(node)})
    for name in unknown[:_MAX_ASKED]:
        with suppress(Unbound):
            if (kind := tree.wanted_type(name)) not in (UNKNOWN, HUGEINT):
                tree.parameters[name] = kind
    return tree.parameters


def alternatives(node: Node) -> list[Node]:
    """The expressions from which a CASE, a COALESCE or the like takes its value."""
    if node["class"] == "CASE":
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    if node["type"] == "OPERATOR_COALESCE":
        return list(node["children"])
    return arguments(node) if function_name(node) in ("greatest", "least", "list_value") else []


def compared(node: Node) -> list[Node]:
    if node["class"] == "COMPARISON":
        return [node["left"], node["right"]]
    if node["class"] == "BETWEEN":
        return [node["input"], node["lower"], node["upper"]]
    return list(node["children"]) if node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN") else []


def _clues(node: Node, is_untyped: Callable[[Node], bool]) -> Iterator[Clue]:
    name, group = function_name(node), alternatives(node) or compared(node)
    guess = _GUESSES.get(name, _same)
    if name in _GUESSES:
        group = arguments(node)
    elif name in _COUNTS:
        counts = arguments(node)[_COUNTS[name]]
        yield from ((each, columns.INTEGER, _same) for each in counts if is_untyped(each))
    elif name in ("generate_series", "range"):
        group = arguments(node)[:2]
    elif node["class"] == "SUBQUERY" and node.get("child"):
        [first, *_] = node["subquery"]["node"].get("select_list") or [node]
        if function_name(first) == "unnest" and is_untyped(listed := arguments(first)[0]):
            yield listed, node["child"], columns.list_of
    typed = next((each for each in group if not is_untyped(each) and not _is_null(each)), None)
    if typed is not None:
        yield from ((each, typed, guess) for each in group if is_untyped(each))


def _is_null(node: Node) -> bool:
    return node.get("literal", {}).get("kind") == "NULL_LITERAL"  # type: ignore[no-any-return]


def _same(kind: ColumnType) -> ColumnType:
    return kind


def _step(kind: ColumnType) -> ColumnType:
    if kind.name == "DATE":
        return columns.INTEGER
    return columns.INTERVAL if kind.name in _MOMENTS else kind


def _factor(kind: ColumnType) -> ColumnType:
    return columns.DOUBLE if kind.name == "INTERVAL" else kind


def _joined(kind: ColumnType) -> ColumnType:
    return kind if kind.name in ("LIST", "BLOB", "JSON") else columns.VARCHAR


_GUESSES: dict[str, Guess] = {
    **dict.fromkeys(("+", "-"), _step),
    **dict.fromkeys(("*", "/", "//"), _factor),
    **dict.fromkeys(("%", "greatest", "least", "nullif", "list_value"), _same),
    "||": _joined,
}
"""For a function, what the type of one argument says of the others."""
