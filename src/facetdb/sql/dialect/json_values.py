"""Expressions of JSON and JSONB, given PostgreSQL's meaning. See `system.json_macros`.

Invariant: the text of whatever `json_scopes` takes for JSONB is in the normal form.

| Written | DuckDB would | Becomes |
|---|---|---|
| `a = b`, `a < b`, `a IN (...)` | compare text | a comparison of values |
| `j -> 'k'`, `j #> '{k}'` | take a key for a path, and round numbers | the member as written |
| `jsonb_build_object(...)` and its kin | round numbers | text, joined |
| `j::int` | refuse a fraction, and take a string | a rounded number |
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from copy import deepcopy

from facetdb.core.columns import INTEGER_BITS, JSON, JSONB, VARCHAR, ColumnType, list_of, literal
from facetdb.errors import InvalidArgument
from facetdb.sql.dialect import json_clauses, neighbours
from facetdb.sql.dialect.json_clauses import RANK, SAME, column
from facetdb.sql.dialect.json_scopes import FAMILIES, ROWS, Scopes, Source, Tables, branches
from facetdb.sql.dialect.respelling import JSON_STEP
from facetdb.sql.dialect.trees import Node, Tree, arguments, become, constant, function_name, rename

_ORDERING = ("LESSTHAN", "GREATERTHAN", "BETWEEN")
_NORMAL = "facetdb_jsonb(x)"
_NUMBER = "facetdb_json_scalar(x, 'number')"
_SCALARS = {
    **dict.fromkeys(INTEGER_BITS, "facetdb_json_whole(x)"),
    **dict.fromkeys(("NUMERIC", "DECIMAL", "FLOAT", "DOUBLE"), _NUMBER),
    "BOOLEAN": "facetdb_json_scalar(x, 'boolean')",
}
_CHOICES = {
    "nullif": "facetdb_json_unless(x)",
    "greatest": "facetdb_json_sorted(x)[-1]",
    "least": "facetdb_json_sorted(x)[1]",
}
"""Of the list of their arguments."""
_TAKES: dict[str, Sequence[ColumnType]] = {
    "jsonb_set": (JSONB, list_of(VARCHAR), JSONB),
    "jsonb_contains": (JSONB, JSONB),
    **{
        f"{of}_{name}": (kind,)
        for of, kind in FAMILIES.items()
        for name in ("typeof", "array_length", "strip_nulls", "pretty")
    },
    **{name: (FAMILIES[name.partition("_")[0]],) for name in ROWS},
}
"""The types of a function's first arguments."""


def mend(tree: Tree, tables: Tables) -> None:
    """Parameters that have no type are given the one that their place asks for."""
    json_clauses.mend(tree, Scopes(tree, tables))
    scopes = Scopes(tree, tables)
    mending = _Mending(tree, scopes)
    for node in scopes.nodes:
        mending.mend(node)
    json_clauses.mend_rows(tree, scopes)
    for node in tree.calls(*ROWS):
        tree.wrap(rename(node, f"facetdb_{function_name(node)}"), "unnest(x)")


class _Mending:
    def __init__(self, tree: Tree, scopes: Scopes) -> None:
        self.tree, self.scopes = tree, scopes
        self._chains: dict[int, list[Node]] = {}
        """For each `->`, the document and the steps that lead to it."""
        self._converted = {id(node) for node in scopes.nodes if function_name(node) in _CONVERTERS}
        """DuckDB has these functions too, so its paths go on working on what they give."""
        grouped = (each for query in tree.queries() for each in query.get("group_expressions", ()))
        self._joins_steps = not any(map(scopes.kind, grouped))
        """GROUP BY would not know its `j -> 'a'` in a path that goes further."""

    def mend(self, node: Node) -> None:
        name, given, kind = function_name(node), arguments(node), self.scopes.kind(node)
        for part, wanted in zip(given, _TAKES.get(name, ()), strict=False):
            self._expect(part, wanted)
            if wanted == JSONB and name in ROWS:
                self._normalize(part)
        family, _, rest = name.partition("_")
        if node["class"] == "CAST":
            self._cast(node)
        elif name == "->>":
            self._step(node, *given)
        elif name == "-" and kind:
            self._without(node, *given)
        elif name == "pg_typeof" and list(map(self.scopes.kind, given)) == [JSONB]:
            self.tree.wrap(node, "replace(x, 'json', 'jsonb')")
        elif name in ("@>", "<@", "||") and any(map(self.scopes.kind, given)):
            for part in given:
                self._expect(part, JSONB)
        elif name in _CONVERTERS and len(given) == 1:
            become(node, self._value(given[0], _CONVERTERS[name]))
        elif family in FAMILIES and rest in _CALLS:
            _CALLS[rest](self, node, FAMILIES[family])
        elif node.get("subquery_type") == "ANY":
            self._membership(node)
        elif any(map(self.scopes.kind, group := neighbours.compared(node))):
            for part in group:
                self._key(part, node["type"])
        elif kind == JSONB:
            for part in given if name == "nullif" else neighbours.alternatives(node):
                self._normalize(part)
            if name in _CHOICES:
                self.tree.wrap(rename(node, "list_value"), _CHOICES[name])

    def _without(self, node: Node, whole: Node, keys: Node) -> None:
        self._expect(keys, VARCHAR)
        become(node, self.tree.build("facetdb_json_without(a, to_json(b))", a=whole, b=keys))

    def _expect(self, node: Node, kind: ColumnType) -> None:
        if node["class"] == "PARAMETER" and not self.tree.parameters.get(node["identifier"]):
            self.tree.parameters[node["identifier"]] = kind

    def _normalize(self, node: Node) -> None:
        if self.scopes.kind(node) != JSONB:
            self._expect(node, JSONB)
            self.tree.wrap(node, _NORMAL)

    def _key(self, node: Node, comparison: str) -> None:
        self._normalize(node)
        self.tree.wrap(node, RANK if any(word in comparison for word in _ORDERING) else SAME)

    def _membership(self, node: Node) -> None:
        pending, items = [node["subquery"]["node"]], []
        while pending:
            pending += branches(query := pending.pop())
            items += query.get("select_list", ())
        group = [node["child"], *items]
        if any(map(self.scopes.kind, group)) and all(each["class"] != "STAR" for each in items):
            for part in group:
                if function_name(part) == "unnest":
                    self._expect(arguments(part)[0], list_of(JSONB))
                self._key(part, node["comparison_type"])

    def _cast(self, node: Node) -> None:
        name, child = node["type_expr"]["type_name"].upper(), node["child"]
        if name in ("JSON", "JSONB"):
            self._expect(child, FAMILIES[name.lower()])
        if name == "JSONB":
            cast = "TRY_CAST(x AS JSON)" if node.get("try_cast") else "CAST(x AS JSON)"
            become(node, self.tree.build(cast, x=child))
            if self.scopes.kind(child) != JSONB:
                self.tree.wrap(node, _NORMAL)
        elif name in _SCALARS and self.scopes.kind(child) == JSONB and not node.get("try_cast"):
            self.tree.wrap(child, _SCALARS[name])

    def _step(self, node: Node, whole: Node, step: Node) -> None:
        as_text = function_name(step) != JSON_STEP
        step = step if as_text else arguments(step)[0]
        key, kind = constant(step, "STRING") or "", self.scopes.kind(whole)
        is_path = key[:2] in ("$", "$.", "$[")
        if kind is None or (is_path and kind == JSON and id(whole) in self._converted):
            if key.startswith("$") and not is_path:
                become(step, self.tree.build(literal(f"$.{json.dumps(key, ensure_ascii=False)}")))
            return
        self._expect(step, VARCHAR)
        if function_name(step) == "facetdb_json_path":
            self._expect(arguments(step)[0]["child"], list_of(VARCHAR))
            template = f"facetdb_json_at(a, b, {kind == JSONB})"
            become(node, self.tree.build(template, a=whole, b=arguments(step)[0]))
        else:
            chain = [*self._chains.get(id(whole), [whole]), step]
            if self._joins_steps:
                self._chains[id(node)] = chain
            named = {f"a{at}": part for at, part in enumerate(chain)}
            steps = list(named)[1:]
            path = " || ".join(f"facetdb_json_leg({each})" for each in steps)
            listed = f"json_array({', '.join(steps)})"
            template = f"facetdb_json_member(a0, '$' || {path}, {listed}, false, {kind == JSONB})"
            become(node, self.tree.build(template, **named))
        if as_text:
            self.tree.wrap(node, "facetdb_json_text(x)")

    def _value(self, node: Node, kind: ColumnType) -> Node:
        """Any value as JSON. NULL stays NULL."""
        if row := self.scopes.rows.get(id(node)):
            return self._row(row, kind)
        if self.scopes.kind(node) in (kind, JSONB):
            return {**node}
        self._expect(node, VARCHAR)
        return self.tree.build(f"facetdb_to_{kind.name.lower()}(x)", x=node)

    def _row(self, row: Source, kind: ColumnType) -> Node:
        names = [name for name, _ in row.fields]
        if not row.is_stored:
            row.node["column_name_alias"] = names
        keys = [self.tree.build(literal(name)) for name in names]
        cells = {f"a{at}": column(self.tree, row.alias, name) for at, name in enumerate(names)}
        made = self._object(keys, list(deepcopy(cells).values()), kind, ":", ",")
        if not row.is_optional:
            return made
        present = " OR ".join(f"{name} IS NOT NULL" for name in cells)
        return self.tree.build(f"CASE WHEN {present} THEN x END", x=made, **cells)

    def _joined(self, pieces: Sequence[str | Node]) -> Node:
        named = {f"a{at}": each for at, each in enumerate(pieces) if isinstance(each, dict)}
        listed = ", ".join(
            literal(each) if isinstance(each, str) else f"facetdb_json_piece(a{at})"
            for at, each in enumerate(pieces)
        )
        return self.tree.build(f"CAST(concat({listed}) AS JSON)", **named)

    def _object(
        self, keys: list[Node], values: list[Node], kind: ColumnType, colon: str, comma: str
    ) -> Node:
        pairs = list(zip(keys, values, strict=True))
        is_fixed = all(constant(key, "STRING") is not None for key in keys)
        if kind == JSONB and is_fixed:
            last = {key["literal"].get("text", "").encode(): (key, value) for key, value in pairs}
            pairs = [last[name] for name in sorted(last, key=lambda name: (len(name), name))]
            colon, comma = ": ", ", "
        pieces: list[str | Node] = []
        for key, value in pairs:
            name = self.tree.build("facetdb_json_name(x)", x=key)
            pieces += comma, name, colon, self._value(value, kind)
        made = self._joined(["{", *pieces[1:], "}"])
        return made if is_fixed or kind == JSON else self.tree.build(_NORMAL, x=made)

    def build_object(self, node: Node, kind: ColumnType) -> None:
        if len(given := arguments(node)) % 2:
            raise InvalidArgument(f"{function_name(node)} takes a value for each key").coded(
                "22023"
            )
        become(node, self._object(given[::2], given[1::2], kind, " : ", ", "))

    def build_array(self, node: Node, kind: ColumnType) -> None:
        pieces: list[str | Node] = []
        for part in arguments(node):
            pieces += ", ", self._value(part, kind)
        become(node, self._joined(["[", *pieces[1:], "]"]))

    def aggregate(self, node: Node, kind: ColumnType) -> None:
        """The call keeps its DISTINCT, ORDER BY and FILTER."""
        is_made = False
        for part in arguments(node):
            if is_made := id(part) in self.scopes.rows or self.scopes.kind(part) == kind:
                become(part, self._value(part, kind))
        each = "facetdb_json_array(x)" if is_made else f"facetdb_{kind.name.lower()}_list(x)"
        self.tree.wrap(rename(node, "list"), each)

    def aggregate_pairs(self, node: Node, kind: ColumnType) -> None:
        if len(given := arguments(node)) == 2:
            pair = "concat(facetdb_json_name(a), ' : ', facetdb_json_piece(b))"
            become(given[0], self.tree.build(pair, a={**given[0]}, b=self._value(given[1], JSON)))
            become(given[1], self.tree.build("', '"))
            self.tree.wrap(rename(node, "string_agg"), "CAST('{ ' || x || ' }' AS JSON)")
            if kind == JSONB:
                self.tree.wrap(node, _NORMAL)

    def extract(self, node: Node, kind: ColumnType) -> None:
        if given := arguments(node):
            as_text = function_name(node).endswith("_text")
            self._expect(given[0], kind)
            if kind == JSONB:
                self._normalize(given[0])
            named = {f"a{at}": part for at, part in enumerate(given)}
            steps = ", ".join(f"CAST({name} AS VARCHAR)" for name in list(named)[1:])
            template = f"facetdb_json_at(a0, CAST([{steps}] AS VARCHAR[]), {kind == JSONB})"
            template = f"facetdb_json_text({template})" if as_text else template
            become(node, self.tree.build(template, **named))


_CONVERTERS = {"to_jsonb": JSONB, "to_json": JSON, "row_to_json": JSON, "array_to_json": JSON}
_CALLS: dict[str, Callable[[_Mending, Node, ColumnType], None]] = {
    "build_object": _Mending.build_object,
    "build_array": _Mending.build_array,
    "agg": _Mending.aggregate,
    "object_agg": _Mending.aggregate_pairs,
    "extract_path": _Mending.extract,
    "extract_path_text": _Mending.extract,
}
WORDS = frozenset(
    name.upper()
    for name in (
        *FAMILIES,
        *_CONVERTERS,
        *_TAKES,
        *(f"{of}_{name}" for of in FAMILIES for name in _CALLS),
        "->>",
    )
)
"""A query that has none of these needs no mending, unless one of its tables has JSON."""
