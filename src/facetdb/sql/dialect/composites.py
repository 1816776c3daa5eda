"""Rows and arrays, where DuckDB takes a NULL otherwise than PostgreSQL does.

| Written | DuckDB would | Becomes |
|---|---|---|
| `(a, b) < (c, d)`, `(a, b) IN (...)` | order NULLs, and cast no string | one for each part |
| `(a, b) IS NULL`, `a_table IS NULL` | ask it of the row itself | a test of every part |
| `(a, b)::text` | write `(1, a b)` | `(1,"a b")` |
| `x <> ALL (tags)`, `= ANY` | take NULL for an empty array | NULL |
| `tags @> more` | find a NULL | false |
| `tags \\|\\| more` | give NULL if either is | the other one |
| `tags \\|\\| tag` | refuse | the list with one more element |
"""

from __future__ import annotations

from copy import deepcopy
from functools import reduce

from facetdb.core.columns import fold
from facetdb.sql.dialect.idioms import shown, sources, spell_list
from facetdb.sql.dialect.trees import (
    UNKNOWN,
    Node,
    Tree,
    arguments,
    become,
    function_name,
)
from facetdb.sql.system.routines import MACROS

_ORDERS = {
    "COMPARE_LESSTHAN": "<",
    "COMPARE_LESSTHANOREQUALTO": "<=",
    "COMPARE_GREATERTHAN": ">",
    "COMPARE_GREATERTHANOREQUALTO": ">=",
}
_MAX_ROWS = 100
"""A longer IN is left to DuckDB, whose depth of expressions it would exceed."""
_NULL_TESTS = {"OPERATOR_IS_NULL": "IS NULL", "OPERATOR_IS_NOT_NULL": "IS NOT NULL"}
_UNWRITTEN = 2**64 - 1

# A column may have a table's name, and is then what the name means.
MACROS["facetdb_row_is"] = """(x, wanted) AS CASE WHEN typeof(x) LIKE 'STRUCT(%)' AND x IS NOT NULL
    THEN list_bool_and([(t = 'NULL') = wanted FOR t IN json_type(to_json(x), '$.*')])
    ELSE (x IS NULL) = wanted END"""
MACROS["facetdb_field"] = r"""(a) AS list_transform([a], lambda facetdb_v: coalesce(
    CASE WHEN regexp_full_match(facetdb_v, '[^"\\(),[:space:]]+') THEN facetdb_v
    ELSE '"' || regexp_replace(facetdb_v, '["\\]', '\0\0', 'g') || '"' END, ''))[1]"""


def mend_row_texts(tree: Tree) -> None:
    for node in tree.nodes():
        if node["class"] == "CAST" and node["type_expr"]["type_name"].upper() == "VARCHAR":
            _spell_row(tree, node["child"])
        elif function_name(node) in ("concat", "concat_ws"):
            for part in arguments(node):
                _spell_row(tree, part)


def _spell_row(tree: Tree, node: Node) -> None:
    if function_name(node) == "row" and (parts := arguments(node)):
        named = {f"a{at}": part for at, part in enumerate(parts)}
        for part in parts:
            _spell_row(tree, part)
        fields = ", ',', ".join(f"facetdb_field({shown(name)})" for name in named)
        become(node, tree.build(f"concat('(', {fields}, ')')", **named))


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


def mend_nulls(tree: Tree) -> None:
    """It comes last, since it hides the shapes by which strings and parameters get their types."""
    tables = {
        fold(s["alias"] or s.get("table_name", "")) for q in tree.queries() for s in sources(q)
    }
    filters = {id(each) for q in tree.queries() for each in _conjuncts(q.get("where_clause"))}
    for node in tree.nodes():
        if test := _NULL_TESTS.get(node["type"]):
            [subject] = node["children"]
            names = subject.get("column_names", ())
            if function_name(subject) == "row" and arguments(subject):
                tests = [tree.build(f"x {test}", x=part) for part in arguments(subject)]
                become(node, _joined(tree, "AND", tests))
            elif len(names) == 1 and fold(names[0]) in tables:
                become(node, tree.build(f"facetdb_row_is(x, {test == 'IS NULL'})", x=subject))
        elif id(node) not in filters and (listed := _searched(node)):  # There NULL is as false.
            form = "CASE WHEN listed IS NOT NULL THEN x END"
            become(node, tree.build(form, listed=deepcopy(listed), x={**node, "alias": ""}))
        elif (sign := function_name(node)) in ("@>", "<@"):
            part = deepcopy(arguments(node)[sign == "@>"])
            form = "x AND (whole IS NULL OR len(part) = list_count(part))"
            whole = deepcopy(arguments(node)[sign != "@>"])
            become(node, tree.build(form, x={**node, "alias": ""}, part=part, whole=whole))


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


def _conjuncts(condition: Node | None) -> list[Node]:
    if condition and condition["type"] == "CONJUNCTION_AND":
        return [each for child in condition["children"] for each in _conjuncts(child)]
    return [condition] if condition else []


def _searched(node: Node) -> Node | None:
    """The array of an ANY or an ALL, which DuckDB parses as a subquery, if it may be NULL."""
    query = node["subquery"]["node"] if node.get("subquery_type") == "ANY" else {}
    [first, *_] = query.get("select_list") or [{}]
    if function_name(first) != "unnest" or first["query_location"] != _UNWRITTEN:
        return None
    [listed] = arguments(first)
    return None if function_name(listed) == "list_value" else listed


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
