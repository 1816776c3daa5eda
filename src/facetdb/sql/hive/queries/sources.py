"""The FROM clause: tables, joins and lateral views."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from facetdb.core.catalog import MAIN
from facetdb.core.columns import BIGINT, NUMERIC, Column, fold, quote
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import evaluation, names, query
from facetdb.sql.context import Context
from facetdb.sql.hive.queries import nodes, sampling
from facetdb.sql.hive.queries.expressions import outside
from facetdb.sql.hive.queries.library.table import apply, check_count
from facetdb.sql.hive.queries.scopes import Field, Relation, Scope, labelled, select_list
from facetdb.sql.hive.queries.values import Value
from facetdb.sql.reading import mentions

if TYPE_CHECKING:
    from facetdb.sql.hive.queries.selects import Compiler

DEFAULT = "default"


class From(NamedTuple):
    sql: str = ""
    fields: Sequence[Field] = ()
    tests: Sequence[str] = ()
    """What its rows must also satisfy. A semi join is one, which leaves the tables prunable."""
    is_join: bool = False

    def clauses(self, *tests: str) -> str:
        where = " AND ".join([*self.tests, *tests])
        return f" FROM {self.sql}" * bool(self.sql) + f" WHERE {where}" * bool(where)


def own_name(name: Name) -> Name:
    return MAIN if fold(name[0]) == DEFAULT else name[0], name[1]


class Sources:
    def __init__(self, compiler: Compiler, replaced: Mapping[str, str]) -> None:
        self._compiler, self._expressions = compiler, compiler.expressions
        self._replaced = {fold(name): sql for name, sql in replaced.items()}
        self._described: dict[str, list[Column]] = {}

    def of(self, node: nodes.Source | None, scope: Scope) -> From:
        match node:
            case nodes.Join():
                return self._join(node, scope)
            case nodes.LateralView():
                return self._lateral(node, scope)
            case nodes.Aliased(source, alias, columns, sample):
                found = self._single(source, alias, scope)
                found = self._sampled(found, source, sample, scope) if sample else found
                return found._replace(fields=renamed(found.fields, columns, alias))
        return From()

    def fields(self, sql: str, handle: str, table: tuple[str, ...]) -> list[Field]:
        """Of a source in FacetDB's own SQL."""
        if sql not in self._described:
            self._described[sql] = _columns(self._compiler.context, sql)
        return [
            Field(name, outside(f"{quote(handle)}.{quote(name)}", kind), table)
            for name, kind, _ in self._described[sql]
        ]

    def within(self, found: Relation, alias: str = "") -> From:
        handle = self._compiler.handle(alias)
        return From(f"({found.sql}) AS {quote(handle)}", found.fields(handle, alias))

    def _single(
        self, node: nodes.Table | nodes.Query | nodes.Call, alias: str, scope: Scope
    ) -> From:
        if isinstance(node, nodes.Query):
            return self.within(self._compiler.query(node, scope), alias)
        if isinstance(node, nodes.Call):
            if node.name == "range":
                return self._range(node, alias)
            return self._lateral(nodes.LateralView(None, node, False, alias, ()), scope)
        (namespace, name), handle = node.name, self._compiler.handle(alias or node.name[1])
        if not namespace and (common := scope.commons.get(fold(name))):
            return From(f"{common.sql} AS {quote(handle)}", common.fields(handle, alias or name))
        sql = None if namespace else self._replaced.get(fold(name))
        if fold(namespace) == names.INTERNAL:
            raise names.missing(self._compiler.context, node.name)
        sql = sql or names.spelled(own_name(node.name))
        table = (alias,) if alias else (namespace or DEFAULT, name)
        return From(f"{sql} AS {quote(handle)}", self.fields(sql, handle, tuple(map(fold, table))))

    def _sampled(self, source: From, node: object, sample: nodes.Sample, scope: Scope) -> From:
        context = self._compiler.context
        context.require_local("TABLESAMPLE")  # Spark's takes random rows, x of every y.
        keys = self._expressions.values(sample.keys, Scope(source.fields))
        if not keys:
            table = None
            if isinstance(node, nodes.Table):
                is_common = not node.name[0] and fold(node.name[1]) in scope.commons
                table = None if is_common else own_name(node.name)
            keys = [_column(source, name) for name in sampling.bucket_columns(context, table)]
        tests = [*source.tests, sampling.condition(sample, keys)]
        return self._wrapped(source._replace(tests=tests))[0]

    def _range(self, node: nodes.Call, alias: str) -> From:
        bounds = [each.constant for each in self._expressions.values(node.arguments, Scope())]
        check_count("range", len(bounds), 1, 3)
        if node != nodes.Call(node.name, node.arguments) or {*map(type, bounds)} != {int}:
            raise Unsupported("range takes whole numbers that are written out")
        handle = quote(self._compiler.handle(alias))
        sql = f"range({', '.join(map(str, bounds))}) AS {handle}(id)"
        return From(sql, [Field("id", Value(f'{handle}."id"', BIGINT), (fold(alias),))])

    def _lateral(self, node: nodes.LateralView, scope: Scope) -> From:
        """DuckDB unnests much faster in a select list than in a join."""
        source = self.of(node.source, scope)
        made = self._expressions.generated(node.call, replace(scope, fields=source.fields))
        wrapped, [element] = self._wrapped(source, Value(made.unnested(node.outer), made.element))
        fields = [Field(each.name, each, (fold(node.alias),)) for each in made.columns(element.sql)]
        fields = renamed(fields, node.columns, node.call.name)
        return wrapped._replace(fields=[*wrapped.fields, *fields])

    def _wrapped(self, source: From, *others: Value) -> tuple[From, list[Value]]:
        """As a subquery, with more columns."""
        handle, count = quote(self._compiler.handle("")), len(source.fields)
        labels = labelled([*(each.name for each in source.fields), *(["made"] * len(others))])
        inner = [*(each.value for each in source.fields), *others]
        values = [
            Value(f"{handle}.{quote(label)}", each.type)
            for each, label in zip(inner, labels, strict=True)
        ]
        sql = f"(SELECT {select_list(inner, labels)}{source.clauses()}) AS {handle}"
        fields = [each._replace(value=v) for each, v in zip(source.fields, values, strict=False)]
        return From(sql, fields), values[count:]

    def _join(self, node: nodes.Join, scope: Scope) -> From:
        left, right = self.of(node.left, scope), self.of(node.right, scope)
        if left.tests and node.kind in ("RIGHT", "FULL"):
            left = self._wrapped(left)[0]
        if right.tests or right.is_join:
            right = self._wrapped(right)[0]
        fields, tests = [*left.fields, *right.fields], []
        if node.on is not None:
            tests = [self._expressions.condition(node.on, replace(scope, fields=fields), "ON").sql]
        theirs = {fold(each.name) for each in right.fields if not each.hidden}
        shared = [
            each.name for each in left.fields if not each.hidden and fold(each.name) in theirs
        ]
        using, merged = shared if node.natural else node.using, []
        for name in using:
            one, other = (_column(side, name) for side in (left, right))
            tests.append(apply("=", one, other).sql)
            kept = apply("coalesce", one, other) if node.kind == "FULL" else one
            merged.append(Field(name, other if node.kind == "RIGHT" else kept))
        is_test = node.kind in ("SEMI", "ANTI")
        fields = merged + [
            each._replace(hidden=each.hidden or fold(each.name) in map(fold, using))
            for each in (left.fields if is_test else fields)
        ]
        if is_test:
            test = f"{'NOT ' * (node.kind == 'ANTI')}EXISTS (SELECT 1{right.clauses(*tests)})"
            return left._replace(fields=fields, tests=[*left.tests, test])
        sql = f"{left.sql} {node.kind} JOIN {right.sql} ON {' AND '.join(tests) or 'true'}"
        return From(sql, fields, left.tests, is_join=True)


def renamed(fields: Sequence[Field], columns: Sequence[str], what: str) -> list[Field]:
    if columns and len(columns) != len(fields):
        said = f"{what} has {len(fields)} column(s), and {len(columns)} name(s) are given"
        raise QueryError(said).coded("42P10")
    return [each._replace(name=columns[at]) if columns else each for at, each in enumerate(fields)]


def _columns(context: Context, source: str) -> list[Column]:
    """The scale of what a view computes from a NUMERIC follows the rows, so that is one too."""
    every = f"SELECT * FROM {source} AS described"
    found = evaluation.columns_of(context, every, {})
    if all(column.type.name != "DECIMAL" for column in found):
        return found
    plan = context.planner.plan(
        context, mentions.resolved(context, query.of(every)), {}, empty=True
    )
    declared = {each[:2] for access in plan.values() for each in access.view.source.columns}
    if all(kind != NUMERIC for _, kind in declared):
        return found
    return [
        each._replace(type=NUMERIC)
        if each.type.name == "DECIMAL" and each[:2] not in declared
        else each
        for each in found
    ]


def _column(side: From, name: str) -> Value:
    scope = Scope(side.fields)
    if (found := scope.find([name])) is None:
        raise scope.unknown([name])
    return found[0]
