"""From a query's syntax to FacetDB's own SQL, in which every name is qualified."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from facetdb.core.columns import INTEGER_BITS, fold, literal, quote
from facetdb.errors import QueryError, Unsupported
from facetdb.sql.context import Context
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.hive.queries import casts, nodes, scripts
from facetdb.sql.hive.queries.expressions import Expressions, ordered
from facetdb.sql.hive.queries.library.generators import GENERATORS
from facetdb.sql.hive.queries.nodes import Expression, Query, Select
from facetdb.sql.hive.queries.scopes import Field, Relation, Scope, labelled, relation, select_list
from facetdb.sql.hive.queries.sources import From, Sources, renamed
from facetdb.sql.hive.queries.values import VOID, Value, listed, macro, mismatch

_SAME = macro("same", 1, "a")
"""Keeps a number from being taken for a column's place."""
_EVERYTHING = Select((nodes.Item(nodes.Star()),))


class Compiler:
    """For one statement."""

    def __init__(self, context: Context, empty: bool, replaced: Mapping[str, str]) -> None:
        self.context, self._empty = context, empty
        self.expressions = Expressions(context, self.query, empty)
        self.sources = Sources(self, replaced)
        self._handles: set[str] = set()
        self._commons: dict[str, str] = {}

    def handle(self, alias: str) -> str:
        """An alias that nothing else in the statement has, and that no column is likely to."""
        found = f"{alias or 'rows'} {len(self._handles) + 1}"
        self._handles.add(found)
        return found

    def complete(self, sql: str) -> str:
        """With the common table expressions that it uses."""
        used: list[str] = []
        for name, query in reversed(self._commons.items()):
            if any(name in each for each in (sql, *used)):
                used.insert(0, f"{name} AS ({query})")
        return f"WITH {', '.join(used)} {sql}" if used else sql

    def query(self, node: Query, scope: Scope, *, is_last: bool = False) -> Relation:
        """The columns of the last one have their own names, even if two are alike."""
        for common in node.commons:
            assert isinstance(common.source, Query)
            found = self.query(common.source, Scope(commons=scope.commons))
            fields = renamed(found.fields(""), common.columns, common.alias)
            columns = [c._replace(name=f.name) for c, f in zip(found.columns, fields, strict=True)]
            self._commons[name := quote(self.handle(f"with {common.alias}"))] = found.sql
            known = {fold(common.alias): Relation(name, columns, found.labels)}
            scope = replace(scope, commons={**scope.commons, **known})
        body = node.body
        if isinstance(body, Select) and body.script is None:
            return self._select(body, self.sources.of(body.source, scope), node, scope, is_last)
        found = self._body(body, scope)
        is_named = found.labels == [column.name for column in found.columns]
        if node._replace(commons=()) == Query(body) and (is_named or not is_last):
            return found
        return self._select(_EVERYTHING, self.sources.within(found), node, scope, is_last)

    def _body(self, node: nodes.Body, scope: Scope) -> Relation:
        match node:
            case Query():
                return self.query(node, scope)
            case nodes.Rows():
                return self._rows(node, scope)
            case nodes.Combination():
                return self._combination(node, scope)
        source = self.sources.of(node.source, scope)
        found = self._select(node, source, Query(node), scope, is_last=False)
        if node.script is None:
            return found
        if scope.outer is not None and not self._stands_alone(node, scope):
            raise Unsupported("a script cannot read the columns of a query around its own")
        given = found._replace(sql=self.complete(found.sql))
        return scripts.run(self.context, node.script, given, empty=self._empty)

    def _stands_alone(self, node: Select, scope: Scope) -> bool:
        was_empty, self._empty = self._empty, True
        try:
            self._body(replace(node, script=None), Scope(commons=scope.commons))
        except QueryError:
            return False
        finally:
            self._empty = was_empty
        return True

    def _rows(self, node: nodes.Rows, scope: Scope) -> Relation:
        rows = [self.expressions.values(row, Scope(outer=scope.outer)) for row in node.rows]
        if len(set(map(len, rows))) > 1:
            raise QueryError("the rows of VALUES must have one length").coded("42601")
        columns = [casts.unified(each, "VALUES", texts=False) for each in zip(*rows, strict=True)]
        names = [f"col{at + 1}" for at in range(len(columns))]
        cells = [_cells(*each) for each in zip(zip(*rows, strict=True), columns, strict=True)]
        spelled = ", ".join(f"({', '.join(row)})" for row in zip(*cells, strict=True))
        kinds = [each[0].type for each in columns]
        values = [
            Value(name if kind == VOID else f"TRY_CAST({name} AS {duck_type(kind)})", kind)
            for name, kind in zip(names, kinds, strict=True)
        ]
        source = f"(VALUES {spelled}) AS written({', '.join(names)})"
        return relation(f"SELECT {select_list(values, names)} FROM {source}", names, kinds)

    def _combination(self, node: nodes.Combination, scope: Scope) -> Relation:
        operator, bodies = node.operator, [node.right]
        while (
            operator == "UNION ALL"
            and isinstance(node.left, nodes.Combination)
            and node.left.operator == operator
        ):
            node = node.left
            bodies.insert(0, node.right)
        parts = [self._body(each, scope) for each in (node.left, *bodies)]
        if len({len(each.columns) for each in parts}) > 1:
            raise QueryError(f"the queries of {operator} must have as many columns").coded("42601")
        given = [[each.value for each in part.fields("part")] for part in parts]
        columns = [casts.unified(each, operator) for each in zip(*given, strict=True)]
        queries = []
        for part, had, wanted in zip(parts, given, zip(*columns, strict=True), strict=True):
            converted = f"SELECT {select_list(wanted, part.labels)} FROM ({part.sql}) AS part"
            queries.append(f"({part.sql if had == list(wanted) else converted})")
        typed = zip(parts[0].columns, columns, strict=True)
        found = [column._replace(type=values[0].type) for column, values in typed]
        return Relation(f" {operator} ".join(queries), found, parts[0].labels)

    def _select(
        self, node: Select, source: From, whole: Query, scope: Scope, is_last: bool
    ) -> Relation:
        scope = replace(scope, fields=source.fields, windows=node.windows)
        where = [] if node.where is None else [self._test(node.where, scope, "WHERE")]
        if node.has_sets:
            scope = replace(scope, keys=self._set_keys(node, scope))
        outputs = self._outputs(node.items, scope)
        values, names = [each.value for each in outputs], [each.name for each in outputs]
        if node.distinct and (maps := [each for each in values if each.type.name == "MAP"]):
            raise mismatch("DISTINCT", maps[0])
        labels = [labelled([name])[0] for name in names] if is_last else labelled(names)
        sql = f"SELECT {'DISTINCT ' * node.distinct}{select_list(values, labels)}"
        sql += source.clauses(*where)
        aliased = replace(scope, after=outputs)
        if node.groups is not None:
            sets = [
                listed(self._key(key, outputs, aliased) for key in each) for each in node.groups
            ]
            grouped = f"GROUPING SETS ({', '.join(f'({each})' for each in sets)})"
            sql += f" GROUP BY {grouped if node.has_sets else sets[0]}"
        shown = replace(scope, before=outputs)
        if node.having is not None:
            keys = {self._key(key, outputs, aliased).sql for key in node.keys}
            grouped_names = {fold(each.name) for each in scope.fields if each.value.sql in keys}
            before = [each for each in outputs if fold(each.name) not in grouped_names]
            sql += f" HAVING {self._test(node.having, replace(aliased, before=before), 'HAVING')}"
        self.expressions.values(whole.spread, shown)  # There is one reducer, which gets all.
        if order := self._order(whole.order, outputs, replace(shown, after=outputs), node.distinct):
            sql += f" ORDER BY {listed(order)}"
        for word, count in (("LIMIT", whole.limit), ("OFFSET", whole.offset)):
            if count is not None:
                sql += f" {word} {self._count(word, count)}"
        return relation(sql, names, [each.type for each in values])

    def _test(self, node: Expression, scope: Scope, clause: str) -> str:
        return self.expressions.condition(node, scope, clause).sql

    def _count(self, word: str, node: Expression) -> str:
        found = self.expressions.value(node, Scope())
        if found.type.name not in INTEGER_BITS and not (self._empty and found.sql == "NULL"):
            raise mismatch(word, found)
        return found.sql

    def _outputs(self, items: Sequence[nodes.Item], scope: Scope) -> list[Field]:
        found: list[Field] = []
        aliased: list[Field] = []
        generators = 0
        for node, aliases in items:
            inner = replace(scope, after=aliased)
            if isinstance(node, nodes.Call) and node.name.removesuffix("_outer") in GENERATORS:
                if (generators := generators + 1) > 1:
                    raise Unsupported("a select list has one generator at most; use LATERAL VIEW")
                made = self.expressions.generated(node, inner)
                values = made.columns(made.unnested(outer=False))
            else:
                values = self.expressions.values([node], inner)
            fields = [Field(each.heading or each.name, each) for each in values]
            fields = renamed(fields, aliases, "an item of the select list")
            found += fields
            aliased += fields if aliases else []
        return found

    def _set_keys(self, node: Select, scope: Scope) -> list[Value]:
        """They are needed before the select list is, which may call `grouping_id`."""
        items = [each for each in node.items if "grouping" not in repr(each).lower()]
        outputs = self._outputs(items, scope)
        keys = (self._key(each, outputs, replace(scope, after=outputs)) for each in node.keys)
        return list({key.sql: key for key in keys}.values())

    def _key(self, node: Expression, outputs: Sequence[Field], scope: Scope) -> Value:
        found = self._placed(node, outputs, "GROUP BY") or self.expressions.value(node, scope)
        if found.constant is None and found.sql != "NULL":
            return found
        return found._replace(sql=f"{_SAME}({found.sql})")

    def _placed(self, node: Expression, outputs: Sequence[Field], clause: str) -> Value | None:
        if not isinstance(node, Value) or node.type.name != "INTEGER":
            return None
        if not 0 < node.constant <= len(outputs):
            said = f"{clause} {node.constant} is not the place of a column in the select list"
            raise QueryError(said).coded("42P10")
        found: Value = outputs[node.constant - 1].value
        return found

    def _order(
        self, order: Sequence[nodes.Order], outputs: Sequence[Field], scope: Scope, distinct: bool
    ) -> list[Value]:
        places = {each.value.sql: str(at + 1) for at, each in enumerate(outputs)}
        found = []
        for each in order:
            key = self._placed(each.key, outputs, "ORDER BY")
            key = key or self.expressions.value(each.key, scope)
            if distinct and key.sql not in places:
                self.expressions.value(each.key, Scope(outputs, outer=scope.outer))
            if key.constant is None and key.sql != "NULL":
                found.append(ordered(key._replace(sql=places.get(key.sql, key.sql)), each))
        return found


def _cells(written: Sequence[Value], converted: Sequence[Value]) -> list[str]:
    """A column of literals is cast as a whole, since every cast takes time to plan."""
    is_plain = converted[0].type.name in ("DECIMAL", "DOUBLE", "DATE", "TIMESTAMP")
    if is_plain and all(
        each.type == VOID or (each.constant is not None and each.type.name != "FLOAT")
        for each in written
    ):
        return ["NULL" if each.type == VOID else literal(_digits(each)) for each in written]
    return [
        "NULL" if had.type == VOID else each.sql
        for had, each in zip(written, converted, strict=True)
    ]


def _digits(value: Value) -> str:
    return format(value.constant, "f") if value.type.name == "DECIMAL" else str(value.constant)
