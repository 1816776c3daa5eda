"""Rows and arrays, where DuckDB takes a NULL otherwise than PostgreSQL does.

| Written | DuckDB would | Becomes |
|---|---|---|
| `(a, b) < (c, d)`, `(a, b) IN (...)` | order NULLs, and cast no string | one for each part |
| `tags \\|\\| more` | give NULL if either is | the other one |
| `tags \\|\\| tag` | refuse | the list with one more element |
"""

from __future__ import annotations

from copy import deepcopy
from functools import reduce

from facetdb.sql.dialect.idioms import spell_list
from facetdb.sql.dialect.trees import (
    UNKNOWN,
    Node,
    Tree,
    arguments,
    become,
    function_name,
)

_ORDERS = {
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
_MAX_ROWS = 100
"""A longer IN is left to DuckDB, whose depth of expressions it would exceed."""


def mend_rows(tree: Tree) -> None:
    for node in tree.nodes():
        kind = node["type"]
        if kind in ("COMPARE_IN", "COMPARE_NOT_IN"):
            sides = node["children"]
        else:
            sides = [node["left"], node["right"]] if node["class"] == "COMPARISON" else []
        rows = [arguments(side) for side in sides if function_name(side) == "row"]
        if not 1 < len(rows) == len(sides) <= _MAX_ROWS or len(set(map(len, rows))) != 1:
            continue
        if kind in _ORDERS:
            become(node, _ordered(tree, _ORDERS[kind], *rows))
        elif "DISTINCT" not in kind:
            found = _joined(tree, "OR", [_equal(tree, rows[0], row) for row in rows[1:]])
            become(node, tree.build("NOT x" if "NOT" in kind else "x", x=found))


def mend_lists(tree: Tree) -> None:
    sites = tree.calls("||")
    kinds = tree.operand_types(sites, {"||": "facetdb_first"})
    for node in sites:
        left, right = arguments(node)
        one, other = (kinds.get(id(each), UNKNOWN) for each in (left, right))
        if "LIST" not in (one.name, other.name):
            continue
        listed = one if one.name == "LIST" else other
        if listed.element.name != "LIST" and UNKNOWN not in (one, other) and one.name != other.name:
            template = "list_append(a, b)" if listed is one else "list_prepend(a, b)"
        else:
            spell_list(tree, left, listed)
            spell_list(tree, right, listed)
            template = "CASE WHEN a IS NOT NULL OR b IS NOT NULL THEN list_concat(a, b) END"
        become(node, tree.build(template, a=left, b=right))
        kinds[id(node)] = listed


def _equal(tree: Tree, one: list[Node], other: list[Node]) -> Node:
    pairs = zip(deepcopy(one), other, strict=True)
    return _joined(tree, "AND", [tree.build("a = b", a=a, b=b) for a, b in pairs])


def _ordered(tree: Tree, sign: str, one: list[Node], other: list[Node]) -> Node:
    *firsts, (a, b) = zip(one, other, strict=True)
    made = tree.build(f"a {sign} b", a=a, b=b)
    for a, b in reversed(firsts):
        made = tree.build(f"CASE WHEN a = b THEN rest ELSE a {sign} b END", a=a, b=b, rest=made)
    return made


def _joined(tree: Tree, word: str, conditions: list[Node]) -> Node:
    return reduce(lambda a, b: tree.build(f"a {word} b", a=a, b=b), conditions)
