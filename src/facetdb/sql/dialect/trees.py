"""A query as DuckDB's own syntax tree, which it gives and takes as JSON; and its nodes' types.

DuckDB has no way to ask for the type of an expression. But it shows a bound plan, and in that a
`struct_pack` shows the name and type of what it was given. So a copy of the query is bound, with a
numbered `struct_pack` around each expression in question.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from pathlib import PurePath
from secrets import token_hex
from typing import Any

from facetdb.core import columns
from facetdb.core.columns import INTEGER_BITS, ColumnType, fold
from facetdb.models.tables.language import types
from facetdb.sql.dialect.values import duck_type

Node = dict[str, Any]
Ask = Callable[[str, str], str]
"""Evaluates an expression of one parameter, which is given."""
StandIn = Callable[[Node], str | None]
"""May give a template, of `x`, to bind in the place of a node."""

HUGEINT = ColumnType("HUGEINT")
UNKNOWN = ColumnType("UNKNOWN")

_TAG = re.compile(r'"first":"facetdb (\d+)","second":')
_FRACTION = re.compile(r"[0-9]{1,19}\.([0-9]{1,19})")
_FAILED = '{"error":true'
_PLAN = "json_serialize_plan($1, skip_null := true, skip_empty := true, optimize := false)"
_INTEGERS = {"UTINYINT": "SMALLINT", "USMALLINT": "INTEGER", "UINTEGER": "BIGINT"}
_WRAPPER = "struct_extract(struct_pack(t := x), 't')"
_VOLATILE_WRAPPER = "struct_extract(struct_pack(t := x, v := random()), 't')"
"""DuckDB binds a call of constants as its value, and the tag would go with it. This one is kept,
but the alias of an expression that holds it cannot be used.
"""
_DESCRIPTION = """(
    SELECT string_agg(format('NULL::{} AS "{}"', column_type, replace(column_name, '"', '""')))
    FROM (DESCRIBE FROM query($1))
)"""
_CUT_DEPTH, _SHALLOW_BYTES = 180, 8000
_SEPARABLE = ("FUNCTION", "CAST", "CASE", "COMPARISON", "CONJUNCTION", "OPERATOR", "SUBQUERY")
_CALL_PLACES = ("function", "aggregates")
"""Where only a call may stand."""
_ARITHMETIC = ("+", "-", "*", "//", "%", "||")
_SAMPLES = {
    **dict.fromkeys((*INTEGER_BITS, "DECIMAL", "NUMERIC", "FLOAT", "DOUBLE"), "0"),
    **dict.fromkeys(("DATE", "TIMESTAMP", "TIMESTAMPTZ"), "'2000-01-01'"),
    "INTERVAL": "'1 day'",
}
_templates: dict[str, str] = {}


class Unbound(Exception):
    """DuckDB cannot parse or bind the query, or cannot show the result. Running it will say why."""


class Tree:
    def __init__(self, ask: Ask, text: str, parameters: Mapping[str, ColumnType | None]) -> None:
        self._ask, self._written = ask, text.encode()
        self.parameters = dict(parameters)
        self.root = self._parse(text)

    def nodes(self) -> list[Node]:
        """Every expression, inner ones first."""
        return [node for node, _ in _walk(self.root, None) if "class" in node]

    def calls(self, *names: str) -> list[Node]:
        """Those of these functions that have arguments, inner ones first."""
        return [node for node in self.nodes() if function_name(node) in names and arguments(node)]

    def queries(self) -> list[Node]:
        return [node for node, _ in _walk(self.root, None) if "cte_map" in node]

    def text(self, root: Node | None = None) -> str:
        """DuckDB reads JSON only 256 levels deep, so deeper expressions are spelled apart."""
        root, parts = root or self.root, dict[str, Node]()

        def top(value: Any, depth: int, key: str) -> Any:
            if type(value) is not dict:
                return [top(v, depth + 1, key) for v in value] if type(value) is list else value
            if depth > _CUT_DEPTH and value.get("class") in _SEPARABLE and key not in _CALL_PLACES:
                parts[name := f"facetdb_{token_hex(16)}"] = {**value, "alias": ""}
                [stand_in] = self.query("x")["select_list"]
                return {**stand_in, "column_names": [name], "alias": value["alias"]}
            return {name: top(each, depth + 1, name) for name, each in value.items()}

        if len(written := json.dumps(root)) > _SHALLOW_BYTES:
            written = json.dumps(top(root, 0, ""))
        text = self._ask("json_deserialize_sql($1)", written)
        for name, part in parts.items():
            text = text.replace(name, f"({self.spelled(part)})")
        return text

    def spelled(self, node: Node) -> str:
        """An expression as DuckDB would name a column of it."""
        whole = json.loads(self._template("1"))
        whole["statements"][0]["node"]["select_list"] = [node]
        return self.text(whole).removeprefix("SELECT ")

    def build(self, template: str, **parts: Node) -> Node:
        """The expression `template`, with a node in the place of each column that it names."""
        [made] = json.loads(self._template(template))["statements"][0]["node"]["select_list"]
        used: set[int] = set()
        for node, _ in list(_walk(made, None)):
            if node.get("class") == "COLUMN_REF":
                part = parts[node["column_names"][0]]
                become(node, deepcopy(part) if id(part) in used else part)
                used.add(id(part))
        return made  # type: ignore[no-any-return]

    def query(self, text: str) -> Node:
        """The node of another query, which is given from after its SELECT."""
        return json.loads(self._template(text))["statements"][0]["node"]  # type: ignore[no-any-return]

    def wrap(self, node: Node, template: str) -> None:
        """Put the expression `template` in the place of a node, which it calls `x`."""
        become(node, self.build(template, x={**node, "alias": ""}))

    def is_written(self, node: Node, word: str) -> bool:
        """Whether its text began with a word, which is given in small letters."""
        start = node["query_location"]
        return self._written[start : start + len(word)].lower() == word.encode()

    def types_of(
        self, nodes: Sequence[Node], stand_in: StandIn = lambda _: None
    ) -> list[ColumnType]:
        found = [self._evident(node) for node in nodes]
        asked = {id(node) for node, kind in zip(nodes, found, strict=True) if kind is None}
        if not asked:
            return [kind or UNKNOWN for kind in found]
        try:
            bound = self._probe(asked, stand_in, qualified=True)
        except Unbound:  # Perhaps GROUP BY and the select list spell one column in two ways.
            bound = self._probe(asked, stand_in, qualified=False)
        return [kind or bound[id(node)] for node, kind in zip(nodes, found, strict=True)]

    def operand_types(
        self, calls: Sequence[Node], stand_ins: Mapping[str, str]
    ) -> dict[int, ColumnType]:
        """By `id`, those of calls that may not bind, so that other functions stand in for them.

        It is empty if the query does not bind even so.
        """
        written = [{**call} for call in calls]
        operands = [part for call in calls for part in arguments(call)]
        for call in calls:
            if name := stand_ins.get(function_name(call)):
                rename(call, name)
        try:
            return dict(zip(map(id, operands), self.types_of(operands), strict=True))
        except Unbound:
            return {}
        finally:
            for call, original in zip(calls, written, strict=True):
                become(call, original)

    def complaint(self) -> str:
        """Why DuckDB cannot bind the query as it now is, or nothing."""
        try:
            self._plan(self._copy(self.root, {}, lambda _: None))
        except Unbound as unbound:
            return str(unbound)
        return ""

    def wanted_type(self, parameter: str) -> ColumnType:
        """The type that DuckDB infers for a parameter, when those of the others are known."""
        plan = self._plan(self._copy(self.root, {}, lambda _: None, parameter))
        for node, _ in _walk(json.loads(plan), None):
            if node.get("expression_class") == "BOUND_PARAMETER":
                return _column_type(node["return_type"])
        return UNKNOWN

    def _probe(
        self, asked: set[int], stand_in: StandIn, *, qualified: bool
    ) -> dict[int, ColumnType]:
        """Equal expressions of one query share a number, or GROUP BY would not know them."""
        numbers: dict[tuple[int, str], int] = {}
        tags = {
            id(node): numbers.setdefault((id(query), _outline(node, qualified)), len(numbers))
            for node, query in _walk(self.root, None)
            if id(node) in asked
        }
        plan, decoder = self._plan(self._copy(self.root, tags, stand_in)), json.JSONDecoder()
        seen: dict[int, ColumnType] = {}
        for tag in _TAG.finditer(plan):
            kind = _column_type(decoder.raw_decode(plan, tag.end())[0])
            if seen.setdefault(int(tag[1]), kind) != kind:
                seen[int(tag[1])] = UNKNOWN
        return {node: seen.get(number, UNKNOWN) for node, number in tags.items()}

    def _plan(self, root: Node) -> str:
        """`root` is a copy, which may be changed."""
        plan = self._ask(_PLAN, self.text(root))
        if plan.startswith(_FAILED) and "serializ" in plan.lower():
            for source, _ in list(_walk(root, None)):
                if _is_file(source):
                    self._blank(source, PurePath(source.get("table_name", "")).stem)
            self._blank_streams(root)
            plan = self._ask(_PLAN, self.text(root))
        if plan.startswith(_FAILED):
            raise Unbound(plan)
        return plan

    def _blank_streams(self, root: Node) -> None:
        """Likewise the tables that DuckDB draws from Python, as it does Hive's."""
        blanked = set()
        for source in list(_stored_tables(root, frozenset())):
            plan = self._ask(_PLAN, self._all_of(source))
            if plan.startswith(_FAILED) and "serializ" in plan.lower():
                blanked.add((fold(source.get("schema_name") or "main"), fold(source["table_name"])))
                self._blank(source, source["table_name"])
        for node, _ in _walk(root, None):
            path = node.get("column_names", ())
            if len(path) > 2 and (fold(path[0]), fold(path[1])) in blanked:
                del path[0]

    def _all_of(self, source: Node) -> str:
        whole = json.loads(self._template("* FROM t"))
        whole["statements"][0]["node"]["from_table"] = source
        return self.text(whole)

    def _blank(self, source: Node, name: str) -> None:
        """The plan of a file's scan cannot be shown, so NULLs of its columns' types stand in."""
        listed = self._ask(_DESCRIPTION, self._all_of(source))
        blank = self._parse(f"FROM (SELECT {listed})")["statements"][0]["node"]["from_table"]
        blank["alias"] = source["alias"] or name
        source.clear()
        source.update(blank)

    def _copy(
        self,
        node: Any,
        tags: dict[int, int],
        stand_in: StandIn,
        spare: str = "",
    ) -> Any:
        if type(node) is list:
            return [self._copy(item, tags, stand_in, spare) for item in node]
        if type(node) is not dict:
            return node
        copy = {name: self._copy(item, tags, stand_in, spare) for name, item in node.items()}
        if node.get("class") == "PARAMETER" and node["identifier"] != spare:
            become(copy, self.build(sample(self.parameters.get(node["identifier"]))))
        elif not spare and (typed := self._typed_operands(node, stand_in)) is not None:
            become(copy, arguments(copy)[typed[0]] if typed else self.build("NULL"))
        elif "class" in node and (template := stand_in(node)):
            become(copy, self.build(template, x=copy.copy()))
        if id(node) in tags:
            template = _VOLATILE_WRAPPER if _may_fold(copy) else _WRAPPER
            wrapper = self.build(template, x=copy.copy())
            pack, key = (argument["expression"] for argument in wrapper["arguments"])
            name = f"facetdb {tags[id(node)]}"
            pack["arguments"][0]["name"] = pack["arguments"][0]["expression"]["alias"] = name
            key["literal"]["text"] = name
            become(copy, wrapper)
        return copy

    def _typed_operands(self, node: Node, stand_in: StandIn) -> list[int] | None:
        """Their places, if this is arithmetic that has an untyped one and so may not be bound."""

        def is_untyped(part: Node) -> bool:
            if part["class"] == "PARAMETER":
                return not self.parameters.get(part["identifier"])
            return stand_in(part) == "NULL"

        parts = arguments(node) if function_name(node) in _ARITHMETIC else []
        typed = [at for at, part in enumerate(parts) if not is_untyped(part)]
        return typed if len(typed) < len(parts) else None

    def _evident(self, node: Node) -> ColumnType | None:
        if node["class"] == "PARAMETER":
            return self.parameters.get(node["identifier"]) or UNKNOWN
        if node["class"] == "STAR" or constant(node, "STRING", "NULL_LITERAL") is not None:
            return UNKNOWN
        if fraction := _FRACTION.fullmatch(constant(node, "NUMERIC") or ""):
            return columns.decimal(len(fraction[0]) - 1, len(fraction[1]))
        return columns.INTEGER if len(constant(node, "INTEGER") or "0" * 10) < 10 else None

    def _parse(self, text: str) -> Node:
        root: Node = json.loads(self._ask("json_serialize_sql($1)", text))
        if root["error"]:
            raise Unbound(root["error_message"])
        return root

    def _template(self, expression: str) -> str:
        if expression not in _templates:
            if len(_templates) > 1000:
                _templates.clear()
            _templates[expression] = json.dumps(self._parse(f"SELECT {expression}"))
        return _templates.get(expression) or self._template(expression)


def become(node: Node, other: Node) -> None:
    """Change a node in its place. It keeps its alias."""
    made = {**other, "alias": node["alias"]}
    node.clear()
    node.update(made)


def rename(node: Node, name: str) -> Node:
    """Make a call that of another function."""
    node.update(function_name=name, qualified_name={"path": [name]}, schema="", catalog="")
    node["is_operator"] = name == "//"
    return node


def arguments(node: Node) -> list[Node]:
    return [argument["expression"] for argument in node.get("arguments", ())]


def function_name(node: Node) -> str:
    return str(node.get("function_name", "")).lower()


def constant(node: Node, *kinds: str) -> str | None:
    """The text of a literal of one of these kinds."""
    found = node.get("literal")
    return found.get("text", "") if found and found["kind"] in kinds else None


def _is_file(source: Node) -> bool:
    if source.get("type") == "TABLE_FUNCTION":
        return function_name(source["function"]).startswith("read_")
    is_named = source.get("type") == "BASE_TABLE" and not source.get("schema_name")
    return is_named and "." in source["table_name"]


def _stored_tables(value: Any, defined: frozenset[str]) -> Iterator[Node]:
    """The tables that are named, but for common table expressions."""
    if isinstance(value, dict):
        if value.get("type") == "RECURSIVE_CTE_NODE":
            defined |= {fold(value["cte_name"])}
        for entry in value.get("cte_map", {}).get("map", ()):
            yield from _stored_tables(entry["value"], defined)
            defined |= {fold(entry["key"])}
        if value.get("type") == "BASE_TABLE" and (
            value.get("schema_name") or fold(value["table_name"]) not in defined
        ):
            yield value
        value = [each for part, each in value.items() if part != "cte_map"]
    for each in value if isinstance(value, list) else ():
        yield from _stored_tables(each, defined)


def _may_fold(node: Node) -> bool:
    """Whether it may come to a constant, as a call that is given NULL does too."""
    parts = [part for part, _ in _walk(node, None) if "class" in part]
    if any(constant(part, "NULL_LITERAL") is not None for part in parts):
        return True
    varying = {"COLUMN_REF", "WINDOW", "SUBQUERY", "count_star"}
    return not any(part["class"] in varying or function_name(part) in varying for part in parts)


def sample(kind: ColumnType | None) -> str:
    """What stands for a parameter. A call that is given NULL may lose its type."""
    return f"CAST({_SAMPLES.get(kind.name, 'NULL')} AS {duck_type(kind)})" if kind else "NULL"


def _walk(value: Any, query: Node | None) -> Iterator[tuple[Node, Node | None]]:
    """Each dict, inner ones first, with the query that it is in.

    A PIVOT's aggregates are left out, since DuckDB takes nothing but one plain call there.
    """
    pending: list[tuple[Any, Node | None, bool]] = [(value, query, False)]
    while pending:
        value, query, entered = pending.pop()
        if entered:
            yield value, query
        elif type(value) is dict:
            pending.append((value, query, True))
            inner = value if "cte_map" in value else query
            pending += [
                (each, inner, False)
                for key, each in value.items()
                if type(each) in (dict, list) and each and key != "aggregates"
            ]
        elif type(value) is list:
            pending += [(item, query, False) for item in value]


def _outline(node: Node, qualified: bool) -> str:
    def plain(value: Any) -> Any:
        if type(value) is not dict:
            return list(map(plain, value)) if type(value) is list else value
        if value.get("class") == "COLUMN_REF":
            return [name.lower() for name in value["column_names"][0 if qualified else -1 :]]
        return [plain(v) for k, v in value.items() if k != "alias" and "query_location" not in k]

    return repr(plain(node))


def _column_type(bound: Node) -> ColumnType:
    name, details = str(_INTEGERS.get(bound["id"], bound["id"])), bound.get("type_info", {})
    if name == "DECIMAL":
        return columns.decimal(details["width"], details.get("scale", 0))
    if name in ("LIST", "ARRAY"):
        element = _column_type(details["child_type"])
        return UNKNOWN if element in (UNKNOWN, HUGEINT) else columns.list_of(element)
    if name in ("HUGEINT", "UBIGINT"):
        return HUGEINT
    if name == "FLOAT" or details.get("alias") == "JSON":
        return columns.FLOAT if name == "FLOAT" else columns.JSON
    known = name.split()[0] in types.NAMES and name not in ("STRUCT", "MAP")
    return types.named(name) if known else UNKNOWN
