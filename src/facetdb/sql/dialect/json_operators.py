"""`?`, `@>`, `<@`, `||` and `-` of JSON. DuckDB has them only for lists, text and numbers."""

from __future__ import annotations

from facetdb.core.columns import JSON, JSONB, VARCHAR, ColumnType, list_of
from facetdb.sql.dialect.idioms import spell_list
from facetdb.sql.dialect.trees import (
    UNKNOWN,
    Node,
    Tree,
    arguments,
    become,
    constant,
    function_name,
)
from facetdb.sql.syntax.common import KEY_TESTS

WORDS = ("@>", "<@")
"""A query with one of these may need mending, whatever its tables."""
SIGNS = {"||", "-"}
"""These need it only if they meet JSON."""

_STAND_INS = {"@>": "facetdb_both", "<@": "facetdb_both", "-": "facetdb_first"}
"""What can be bound in an operator's place, whatever the types."""
_TEMPLATES = {
    "@>": "facetdb_json_holds(CAST(a AS JSON), CAST(b AS JSON))",
    "<@": "facetdb_json_holds(CAST(b AS JSON), CAST(a AS JSON))",
    "||": "facetdb_json_joined(a, b)",
    "-": "facetdb_json_without(a, to_json(b))",
}


def mend(tree: Tree) -> None:
    _mend_key_tests(tree)
    sites = [node for node in tree.nodes() if _is_site(node)]
    kinds = tree.operand_types(sites, _STAND_INS)
    for node in sites:  # Inner ones come first, and may make an operand JSON.
        name, (left, right) = function_name(node), arguments(node)
        if kinds and _is_of_json(name, kinds[id(left)], kinds[id(right)]):
            become(node, tree.build(_TEMPLATES[name], a=left, b=right))
            kinds[id(node)] = UNKNOWN if name in WORDS else JSON
        elif kinds and name in WORDS:
            spell_list(tree, left, kinds[id(right)])
            spell_list(tree, right, kinds[id(left)])


def _mend_key_tests(tree: Tree) -> None:
    """`a ? b` has been spelled `a @> jsonb_exists(NULL, NULL) || b`, which binds as it does."""
    for node in tree.nodes():
        if function_name(node) == "||" and function_name(inner := arguments(node)[0]) == "@>":
            (document, call), keys = arguments(inner), arguments(node)[1]
            if (name := function_name(call)) in KEY_TESTS.values():
                if name != KEY_TESTS["?"]:
                    spell_list(tree, keys, list_of(VARCHAR))
                become(node, tree.build(f"{name}(a, b)", a=document, b=keys))


def _is_site(node: Node) -> bool:
    name, parts = function_name(node), arguments(node)
    if name not in _TEMPLATES or len(parts) != 2:
        return False
    right = parts[1]
    keys = right["class"] in ("PARAMETER", "CAST") or right["type"] == "ARRAY_CONSTRUCTOR"
    return name != "-" or keys or constant(right, "STRING") is not None


def _is_of_json(operator: str, left: ColumnType, right: ColumnType) -> bool:
    if operator in WORDS:
        return "LIST" not in (left.name, right.name)
    if operator == "-":
        return left in (JSON, JSONB)
    return {UNKNOWN} != {left, right} <= {JSON, JSONB, UNKNOWN}
