"""PostgreSQL's idioms that DuckDB lacks or reads otherwise.

| Written | Becomes |
|---|---|
| `x::regclass`, where it is shown or made text | the name of that oid |
| `indkey`, which counts from 0 and is shown as `1 2` | a list, which counts from 1 |
| `nspname = 'public'` | a comparison with `main` |
| `x LIKE ANY (patterns)`, as `respelling` left it | a call |
| a call in `_CALLS` | what its entry makes of it |
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC

from facetdb.core.columns import VARCHAR, ColumnType, fold, list_of
from facetdb.models.tables import spelling
from facetdb.sql import system
from facetdb.sql.dialect import neighbours
from facetdb.sql.dialect.respelling import QUANTIFIED, XOR
from facetdb.sql.dialect.trees import (
    Node,
    Tree,
    arguments,
    become,
    constant,
    function_name,
    rename,
)
from facetdb.sql.dialect.values import duck_literal

_VECTORS = {"indkey", "indoption", "indclass", "indcollation"}
_SCHEMAS = {"nspname", "schemaname", "schema_name", "table_schema", "constraint_schema"}
_SCHEMAS |= {"sequence_schema"}
_NAMING = {name.lower(): f"{function}_name" for name, function in system.CASTS.items()}
_TAKE_NAMES = {"||", "concat", "format", "array_agg"}
_TAKE_NAMES |= {"nextval", "currval", "setval", "pg_get_serial_sequence"}
ROWS = {
    "regexp_split_to_table": "regexp_split_to_array(a0, a1)",
    "string_to_table": "string_to_array(a0, a1)",
}
"""The functions that make rows of one column, each with the list of its values."""


def mend(tree: Tree) -> None:
    nodes = tree.nodes()
    tables = {_table(table) for query in tree.queries() for table in sources(query)}
    shown = [*_outputs(_outermost(tree)), *_made_text(nodes)]
    _show_names(tree, nodes, shown)
    if ("", "pg_index") in tables:
        _mend_vectors(tree, nodes, shown)
    if any(map(system.has, tables)):
        _mend_schemas(tree, nodes)
    for query in tree.queries():
        for source in sources(query):
            if (name := function_name(source.get("function", {}))) in ROWS:
                name_column(source, name, nodes, query["select_list"])
    for node in tree.nodes():
        if node["class"] in ("FUNCTION", "WINDOW") and (mended := _CALLS.get(function_name(node))):
            mended(tree, node)
        elif cast := system.CASTS.get(_cast_name(node).upper()):
            become(node, tree.build(f"{cast}(x)", x=node["child"]))
        elif node["class"] == "COMPARISON" and (name := function_name(node["right"])) in QUANTIFIED:
            [patterns] = arguments(node["right"])
            spell_list(tree, patterns, list_of(VARCHAR))
            become(node, tree.build(f"{name}(a, b)", a=node["left"], b=patterns))


def spell_list(tree: Tree, node: Node, kind: ColumnType) -> None:
    """Make a string such as '{a,b}' the list that it stands for."""
    if (text := constant(node, "STRING") or "").lstrip().startswith("{"):
        become(node, tree.build(duck_literal(spelling.reader(kind)(text, UTC), kind)))


def shown(name: str) -> str:
    """A template of a value as PostgreSQL prints it, which for a boolean is not as it casts it."""
    text = f"CAST({name} AS VARCHAR)"
    return f"CASE WHEN typeof({name}) = 'BOOLEAN' THEN left({text}, 1) ELSE {text} END"


def _wrap(tree: Tree, node: Node, template: str) -> None:
    alias = node["alias"]
    become(node, tree.build(template, x={**node, "alias": ""}))
    node["alias"] = alias


def sources(query: Node) -> Iterator[Node]:
    pending = [query.get("from_table")]
    while pending:
        if source := pending.pop():
            yield source
            pending += source.get("left"), source.get("right")


def _table(source: Node) -> tuple[str, str]:
    return source.get("schema_name", ""), fold(source.get("table_name", ""))


def _outputs(query: Node) -> Iterator[Node]:
    """The expressions whose values a query gives as they are."""
    pending = list(query.get("select_list", ()))
    for child in query.get("children", ()):
        yield from _outputs(child)
    while pending:
        yield (node := pending.pop())
        if node["class"] == "CASE":
            pending += neighbours.alternatives(node)
        elif node.get("subquery_type") == "SCALAR":
            yield from _outputs(node["subquery"]["node"])


def _made_text(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        if _cast_name(node) == "varchar":
            yield node["child"]
        elif function_name(node) in _TAKE_NAMES:
            yield from arguments(node)


def _cast_name(node: Node) -> str:
    return str(node["type_expr"]["type_name"]).lower() if node["class"] == "CAST" else ""


def _column(node: Node) -> str:
    return fold(node.get("column_names", [""])[-1])


def _show_names(tree: Tree, nodes: list[Node], shown: list[Node]) -> None:
    """A column of a subquery is known for a `regclass` by its alias."""

    def naming(node: Node) -> str | None:
        return _NAMING.get(_cast_name(node) or function_name(node).partition("to_")[2])

    inner = (node for node in nodes if node["alias"] and not any(node is each for each in shown))
    aliases = {fold(node["alias"]): its for node in inner if (its := naming(node))}
    for node in shown:
        if function := naming(node) or aliases.get(_column(node)):
            _show(tree, node, f"{function}(x)")


def _show(tree: Tree, node: Node, template: str) -> None:
    """`_wrap`, but a column of the result keeps its name."""
    name, outputs = node.get("column_names", [""])[-1], list(_outputs(_outermost(tree)))
    _wrap(tree, node, template)
    node["alias"] = node["alias"] or name * any(node is each for each in outputs)


def _outermost(tree: Tree) -> Node:
    query: Node = tree.root["statements"][0]["node"]
    return query


def _mend_vectors(tree: Tree, nodes: list[Node], shown: list[Node]) -> None:
    vectors = _VECTORS | {fold(n["alias"]) for n in nodes if _column(n) in _VECTORS and n["alias"]}
    for node in nodes:
        parts = node["children"] if node["type"] == "ARRAY_EXTRACT" else arguments(node)
        if parts and _column(parts[0]) in vectors:
            if node["type"] == "ARRAY_EXTRACT":
                _wrap(tree, parts[1], "x + 1")
            elif function_name(node) in (
                "generate_subscripts",
                "array_lower",
                "array_upper",
                "array_position",
            ):
                _wrap(tree, node, "x - 1")
    for node in shown:
        if _column(node) in vectors:
            _show(tree, node, "list_aggregate(x, 'string_agg', ' ')")


def _mend_schemas(tree: Tree, nodes: list[Node]) -> None:
    for node in nodes:
        group = arguments(node) if function_name(node) == "~~" else neighbours.compared(node)
        if any(_column(each) in _SCHEMAS for each in group):
            for each in group:
                inner = each["child"] if each["class"] == "CAST" else each
                if inner["class"] == "PARAMETER" or constant(inner, "STRING") == "public":
                    _wrap(tree, each, "facetdb_schema(x)")


def name_column(source: Node, function: str, nodes: list[Node], items: list[Node]) -> None:
    """Name the one column of a call in FROM. The call's alias stands for that column too."""
    alias = source["alias"] = source["alias"] or function
    [column, *_] = source["column_name_alias"] = source["column_name_alias"] or [alias]
    for node in nodes:
        if list(map(fold, node.get("column_names", ()))) == [fold(alias)]:
            node["column_names"] = [alias, column]
            node["alias"] = node["alias"] or alias * any(node is each for each in items)


# Calls

Mender = Callable[[Tree, Node], object]


def _renamed(name: str) -> Mender:
    """The call keeps its DISTINCT, ORDER BY and FILTER."""

    return lambda _, node: rename(node, name)


def _call(tree: Tree, node: Node, template: str) -> None:
    """`{}` in the template stands for every argument but the first, `a0`, as a list of texts."""
    parts = {f"a{at}": part for at, part in enumerate(arguments(node))}
    rest = ", ".join(map(shown, list(parts)[1:]))
    with suppress(KeyError):  # It has too few arguments, and DuckDB will say so.
        become(node, tree.build(template.format(f"CAST([{rest}] AS VARCHAR[])"), **parts))


def _templated(template: str) -> Mender:
    return lambda tree, node: _call(tree, node, template)


def _format(tree: Tree, node: Node) -> None:
    """DuckDB's own takes `{}`."""
    if (
        node["arguments"]
        and "%" in (text := constant(arguments(node)[0], "STRING") or "")
        and "{}" not in text
    ):
        _call(tree, node, "facetdb_format(a0, to_json({}))")


def _substring(tree: Tree, node: Node) -> None:
    parts = arguments(node)
    if len(parts) == 2 and constant(parts[1], "STRING") is not None:
        _call(tree, node, "facetdb_matching_part(a0, a1)")


def _of_two(template: str) -> Mender:
    """With any other number of arguments, the function is DuckDB's own."""
    return lambda tree, node: _call(tree, node, template) if len(node["arguments"]) == 2 else None


def _json_set(tree: Tree, node: Node) -> None:
    for path in arguments(node)[1:2]:
        spell_list(tree, path, list_of(VARCHAR))


def _array_to_string(tree: Tree, node: Node) -> None:
    if len(node["arguments"]) == 3:
        _call(tree, node, "facetdb_joined(a0, a1, a2)")


def _overlap(tree: Tree, node: Node) -> None:
    for part in arguments(node):
        spell_list(tree, part, list_of(VARCHAR))


def _xor(tree: Tree, node: Node) -> None:
    left, *right = arguments(node)
    if function_name(left) == "|" and function_name(arguments(left)[-1]) == XOR:
        become(node, tree.build("xor(a, b)", a=arguments(left)[0], b=right[0]))


def _series(tree: Tree, node: Node) -> None:
    """In a select list it makes rows, where DuckDB's makes a list."""
    for query in tree.queries():
        if any(node is item for item in query.get("select_list", ())):
            _wrap(tree, node, "unnest(x)")


_CALLS: dict[str, Mender] = {
    **{name: _templated(f"unnest({its})") for name, its in ROWS.items()},
    "cardinality": _renamed("facetdb_cardinality"),
    "array_length": _renamed("facetdb_array_length"),
    "format": _format,
    "substring": _substring,
    "to_timestamp": _of_two("CAST(facetdb_read_time(a0, a1) AS TIMESTAMPTZ)"),
    "lpad": _of_two("lpad(a0, a1, ' ')"),
    "rpad": _of_two("rpad(a0, a1, ' ')"),
    "encode": _of_two("facetdb_encode(hex(CAST(a0 AS BLOB)), a1)"),
    "decode": _of_two("unhex(facetdb_decode(a0, a1))"),
    "octet_length": _renamed("facetdb_octet_length"),
    "to_hex": _templated(
        "lower(CASE WHEN typeof(a0) IN ('TINYINT', 'SMALLINT', 'INTEGER') THEN right(hex(a0), 8) "
        "ELSE hex(a0) END)"
    ),
    "array_to_string": _array_to_string,
    "&&": _overlap,
    "|": _xor,
    "every": _renamed("bool_and"),
    "jsonb_set": _json_set,
    "generate_series": _series,
}
WORDS = frozenset(
    name.upper()
    for name in (
        *_CALLS,
        *QUANTIFIED,
        *_NAMING,
        *_VECTORS,
        *_SCHEMAS,
        *(f"to_{each}" for each in _NAMING),
    )
)
"""A query that has none of these needs no mending."""
