"""Which expressions of a query are JSON and which JSONB. DuckDB has one type for both.

It is told from declared columns, casts and functions, through subqueries and common table
expressions. What is neither, as a collection's `_rest` is, keeps DuckDB's own meaning.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from facetdb.core.catalog import MAIN
from facetdb.core.columns import JSON, JSONB, ColumnType, fold
from facetdb.sql.dialect import neighbours
from facetdb.sql.dialect.respelling import JSON_STEP
from facetdb.sql.dialect.trees import Node, Tree, arguments, function_name

Field = tuple[str, ColumnType | None]
"""A column's name, and its type if that is JSON or JSONB. `*` stands for columns not known."""
Tables = Mapping[tuple[str, str], Sequence[Field]]

FAMILIES = {"json": JSON, "jsonb": JSONB}
_MAKERS = ("build_object", "build_array", "agg", "object_agg", "extract_path", "array_elements")
_RESULTS = {f"{of}_{name}": kind for of, kind in FAMILIES.items() for name in _MAKERS}
_RESULTS |= dict.fromkeys(("to_json", "row_to_json", "array_to_json", "json_strip_nulls"), JSON)
_RESULTS |= dict.fromkeys(("to_jsonb", "jsonb_set", "jsonb_strip_nulls"), JSONB)
_PASSING = {"nullif", "first", "any_value", "lag", "lead", "first_value", "last_value", "nth_value"}
_ROWS = {
    "array_elements": ("value",),
    "array_elements_text": ("value",),
    "object_keys": ("",),
    "each": ("key", "value"),
    "each_text": ("key", "value"),
}
ROWS = {f"{of}_{name}": its for of in FAMILIES for name, its in _ROWS.items()}
"""The functions that make rows, with their columns."""
_OPEN: list[Field] = [("*", None)]


class Source(NamedTuple):
    alias: str
    fields: Sequence[Field]
    node: Node
    is_stored: bool = False
    is_optional: bool = False
    """Whether an outer join may put NULLs in its place."""


class Scopes:
    def __init__(self, tree: Tree, tables: Tables) -> None:
        self._tables = tables
        self._kinds: dict[int, ColumnType | None] = {}
        self.nodes = tree.nodes()
        """Inner ones first. While they are held, no other node can have the id of one."""
        self.rows: dict[int, Source] = {}
        """For each name that stands for a whole row."""
        self.sources: dict[int, list[Source]] = {}
        self.outputs: dict[int, list[Field]] = {}
        self.result = self._query(tree.root["statements"][0]["node"], [], {})

    def kind(self, node: Node) -> ColumnType | None:
        return self._kinds.get(id(node))

    def _query(
        self, query: Node, outer: list[list[Source]], named: Mapping[str, list[Field]]
    ) -> list[Field]:
        named = dict(named)
        for entry in query["cte_map"].get("map", ()):
            body = entry["value"]
            inner = body.get("query_node") or body["query"]["node"]
            named[fold(entry["key"])] = _renamed(self._query(inner, outer, named), body["aliases"])
        if query["type"] == "SELECT_NODE":
            sources = self.sources[id(query)] = []
            self._source(query["from_table"], [sources, *outer], named)
            rest = [part for name, part in query.items() if name not in ("cte_map", "from_table")]
            self._visit(rest, [sources, *outer], named)
            found = [field for item in query["select_list"] for field in self._item(item, sources)]
        else:
            found = []
            for branch in branches(query):
                fields = self._query(branch, outer, named)
                found = _merged(found, fields) if found else fields
                if "cte_name" in query:
                    named[fold(query["cte_name"])] = _renamed(found, query.get("aliases", ()))
        self.outputs[id(query)] = found
        return found

    def _item(self, item: Node, sources: list[Source]) -> Sequence[Field]:
        if item["class"] != "STAR":
            return [(item["alias"] or _name(item), self.kind(item))]
        if item.get("columns") or item.get("replace_list") or item.get("rename_list"):
            return _OPEN
        of, gone = fold(item.get("relation_name", "")), item.get("exclude_list", ())
        chosen = (source for source in sources if of in ("", fold(source.alias)))
        return [field for source in chosen for field in source.fields if field[0] not in gone]

    def _source(
        self, node: Node, scope: list[list[Source]], named: Mapping[str, list[Field]]
    ) -> None:
        alias, fields, common = node.get("alias", ""), _OPEN, None
        if node["type"] == "JOIN":
            for side, outer in (("left", "RIGHT"), ("right", "LEFT")):
                first = len(scope[0])
                self._source(node[side], scope, named)
                if node["join_type"] in (outer, "FULL", "OUTER"):
                    scope[0][first:] = [s._replace(is_optional=True) for s in scope[0][first:]]
            self._visit(node.get("condition"), scope, named)
            return
        if node["type"] == "BASE_TABLE":
            schema, name = fold(node.get("schema_name", "")), fold(node["table_name"])
            alias = alias or node["table_name"]
            common = None if schema else named.get(name)
            fields = list(common or self._tables.get((schema or MAIN, name)) or _OPEN)
        elif node["type"] == "SUBQUERY":
            fields = self._query(node["subquery"]["node"], scope, named)
        elif node["type"] == "EXPRESSION_LIST":
            self._visit(node["values"], scope, named)
            listed = enumerate(zip(*node["values"], strict=False))
            fields = [(f"col{at}", self._first(cells)) for at, cells in listed]
        elif node["type"] == "TABLE_FUNCTION":
            self._visit(node["function"], scope, named)
            if (name := function_name(node["function"])) in ROWS:
                alias, is_json = alias or name, name.endswith(("elements", "each"))
                kind = FAMILIES[name.partition("_")[0]] if is_json else None
                fields = [(n or alias, kind if n == "value" else None) for n in ROWS[name]]
                fields += [("ordinality", None)] * is_numbered(node)
        if node["type"] != "EMPTY":
            fields = _renamed(fields, node.get("column_name_alias", ()))
            scope[0].append(Source(alias, fields, node, "table_name" in node and not common))

    def _visit(
        self, value: Any, scope: list[list[Source]], named: Mapping[str, list[Field]]
    ) -> None:
        for node in parts(value):
            if "cte_map" in node:
                self._query(node, scope, named)
            elif node.get("class") == "COLUMN_REF":
                self._kinds[id(node)] = self._column(node, scope)
            elif node.get("class") == "STAR" and node["relation_name"]:
                self._row(node, fold(node["relation_name"]), scope[0])
            elif "class" in node:
                self._kinds[id(node)] = self._computed(node)

    def _column(self, node: Node, scope: list[list[Source]]) -> ColumnType | None:
        of, name = map(fold, ["", *node["column_names"]][-2:])
        for sources in scope:
            meant = [source for source in sources if fold(source.alias) == of] if of else sources
            for source in meant or (sources if of == "excluded" else ()):
                for own, kind in source.fields:
                    if fold(own) == name:
                        return kind
            for source in () if of else sources:
                if fold(source.alias) == name:
                    if len(ROWS.get(function_name(source.node.get("function", {})), ())) == 1:
                        return source.fields[0][1]
                    self._row(node, name, sources)
                    return None
            if any(_OPEN[0] in source.fields for source in meant):
                break
        return None

    def _row(self, node: Node, alias: str, sources: list[Source]) -> None:
        for source in sources:
            names = {fold(name) for name, _ in source.fields} - {"*"}
            if fold(source.alias) == alias and len(names) == len(source.fields):
                self.rows[id(node)] = source

    def _computed(self, node: Node) -> ColumnType | None:
        name, given = function_name(node), arguments(node)
        if node["class"] == "CAST":
            return FAMILIES.get(node["type_expr"]["type_name"].lower())
        if node.get("subquery_type") == "SCALAR":
            return next((kind for _, kind in self.outputs[id(node["subquery"]["node"])]), None)
        if name == "->>":
            return self.kind(given[0]) if function_name(given[1]) == JSON_STEP else None
        if name in ("||", "-") and len(given) == 2:
            is_json = self.kind(given[0]) and (name == "-" or is_open(given[1]))
            is_json = is_json or (self.kind(given[1]) and is_open(given[0]))
            return JSONB if is_json or all(map(self.kind, given)) else None
        if name in _PASSING:
            return self._first(given[:1])
        listed = name == "list_value"
        return _RESULTS.get(name) or (
            None if listed else self._first(neighbours.alternatives(node))
        )

    def _first(self, nodes: Sequence[Node]) -> ColumnType | None:
        return next(filter(None, map(self.kind, nodes)), None)


def is_open(node: Node) -> bool:
    """Whether it takes its type from what is beside it."""
    return bool(node["class"] == "PARAMETER" or node.get("literal", {}).get("kind") == "STRING")


def is_numbered(source: Node) -> bool:
    return source.get("with_ordinality") == "WITH_ORDINALITY"


def branches(query: Node) -> list[Node]:
    return query.get("children") or [query[side] for side in ("left", "right") if side in query]


def parts(value: Any) -> Iterator[Node]:
    """Each dict, inner ones first. Queries are not entered."""
    pending = [(value, False)]
    while pending:
        value, entered = pending.pop()
        if entered or (type(value) is dict and "cte_map" in value):
            yield value
        elif type(value) is dict:
            pending += [(value, True), *((part, False) for part in value.values())]
        elif type(value) is list:
            pending += [(part, False) for part in value]


def _name(item: Node) -> str:
    """As PostgreSQL names a column that has no alias."""
    while item["class"] == "CAST":
        item = item["child"]
    called = function_name(item).removesuffix("_star")
    return str(item.get("column_names", [called if called.isidentifier() else "?column?"])[-1])


def _renamed(fields: list[Field], names: Sequence[str]) -> list[Field]:
    if _OPEN[0] in fields[: len(names)]:
        return [*((name, None) for name in names), *_OPEN]
    return [(names[at] if at < len(names) else n, kind) for at, (n, kind) in enumerate(fields)]


def _merged(first: list[Field], other: list[Field]) -> list[Field]:
    if len(first) != len(other):
        return first
    return [(name, kind or its) for (name, kind), (_, its) in zip(first, other, strict=True)]
