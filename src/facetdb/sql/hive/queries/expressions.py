"""From an expression's syntax to its `Value`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, assert_never
from uuid import UUID

from facetdb.core.columns import BIGINT, BOOLEAN, TINYINT, VARCHAR, ColumnType, fold, list_of, quote
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language.lexer import parameter_key
from facetdb.sql import udfs
from facetdb.sql.context import Context
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.hive.queries import casts, library, nodes
from facetdb.sql.hive.queries.library import aggregates, generators, lambdas
from facetdb.sql.hive.queries.library.table import FUNCTIONS, apply, check_count
from facetdb.sql.hive.queries.nodes import Call, Expression
from facetdb.sql.hive.queries.scopes import Field, Relation, Scope
from facetdb.sql.hive.queries.values import (
    NULL,
    VOID,
    Value,
    constant,
    listed,
    mismatch,
    named,
    shown,
    variable,
)

_WHOLE_FRAME = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"


class Expressions:
    def __init__(
        self, context: Context, query: Callable[[nodes.Query, Scope], Relation], empty: bool
    ) -> None:
        library.load()
        self._context, self._query, self._empty = context, query, empty

    def value(self, node: Expression, scope: Scope) -> Value:
        match node:
            case Value():
                return node
            case nodes.Reference(parts):
                return self._reference(parts, scope)
            case nodes.Member(operand, name):
                return member(self.value(operand, scope), name)
            case nodes.Parameter(name):
                return self._parameter(name)
            case nodes.Cast():
                return self._cast(node, scope)
            case Call():
                return self._call(node, scope)
            case nodes.Subquery():
                return self._subquery(node, scope)
            case nodes.Star() | nodes.Lambda():
                what = "*" if isinstance(node, nodes.Star) else "a lambda"
                raise QueryError(f"{what} cannot stand here").coded("42601")
            case _:
                assert_never(node)

    def values(self, given: Iterable[Expression], scope: Scope) -> list[Value]:
        """With the columns of each `*`."""
        found: list[Value] = []
        for node in given:
            found += (
                _star(node, scope) if isinstance(node, nodes.Star) else [self.value(node, scope)]
            )
        return found

    def condition(self, node: Expression, scope: Scope, clause: str) -> Value:
        return casts.implicitly(self.value(node, scope), BOOLEAN, clause)

    def generated(self, node: Call, scope: Scope) -> generators.Generated:
        if node.name.removesuffix("_outer") not in generators.GENERATORS:
            raise Unsupported(f"there is no function named {node.name} that makes rows")
        _refuse_clauses(node)
        return generators.generated(node.name, self.values(node.arguments, scope))

    def _reference(self, parts: Sequence[str], scope: Scope) -> Value:
        if (found := scope.find(parts)) is None:
            if list(map(fold, parts)) == ["grouping__id"]:
                return self._grouping("grouping_id", [], scope)._replace(heading=parts[0])
            raise scope.unknown(parts)
        value, members = found
        for name in members:
            value = member(value, name)._replace(heading=name)
        return value

    def _parameter(self, name: str) -> Value:
        try:
            return _given(self._context.params[parameter_key(name)])
        except (LookupError, TypeError):
            if self._empty:
                return NULL
            raise QueryError(f"no value was given for the parameter ${name}").coded(
                "42P02"
            ) from None

    def _cast(self, node: nodes.Cast, scope: Scope) -> Value:
        value, kind = self.value(node.operand, scope), casts.plain(node.type)
        if node.is_try:
            if value.type == VARCHAR and kind.name.endswith(("INT", "INTEGER")):
                value = value._replace(
                    sql=f"CASE WHEN NOT contains({value.sql}, '.') THEN {value.sql} END",
                    constant=None,
                )
            found = Value(casts.checked(value, kind, strict=False), kind)
        else:
            found = casts.cast(value, kind)
        name = f"{'TRY_' * node.is_try}CAST({value.name} AS {shown(kind).upper()})"
        name = value.name if kind.members or value.type == VOID else name
        is_column = isinstance(node.operand, nodes.Reference | nodes.Cast)
        is_named = is_column and (value.heading or isinstance(node.operand, nodes.Reference))
        return found._replace(name=name, heading=(value.heading or value.name) * bool(is_named))

    def _call(self, node: Call, scope: Scope) -> Value:
        name = node.name
        if name in aggregates.AGGREGATES:
            return self._aggregate(node, scope)
        if name.removesuffix("_outer") in generators.GENERATORS:
            raise Unsupported(f"{name} makes rows; put it in LATERAL VIEW, or alone as a column")
        if name in lambdas.HIGHER:
            _refuse_clauses(node)
            return self._higher(node, scope)
        is_grouping = name in ("grouping", "grouping_id")
        udf = None if name in FUNCTIONS else udfs.registered(self._context.txn.store).get(name)
        if udf is None and name not in FUNCTIONS and not is_grouping:
            raise Unsupported(
                f"there is no function named {name} in HiveQL here; see docs/hiveql.md for those "
                "that there are, or add one with create_function"
            ).coded("42883")
        _refuse_clauses(node)
        given = self.values(node.arguments, scope)
        if is_grouping:
            return self._grouping(name, given, scope)
        if udf is None:
            return apply(name, *given)
        check_count(name, len(given), len(udf.parameters), len(udf.parameters))
        taken = map(casts.cast, given, map(casts.plain, udf.parameters))
        found = outside(f"{quote(udf.name)}({listed(taken)})", udf.returns)
        return found._replace(name=f"{name}({named(given)})")

    def _grouping(self, name: str, given: Sequence[Value], scope: Scope) -> Value:
        if not scope.keys or (name == "grouping" and len(given) != 1):
            said = f"{name} takes what GROUPING SETS, ROLLUP or CUBE groups by"
            raise QueryError(said).coded("42803")
        kind = TINYINT if name == "grouping" else BIGINT
        sql = f"TRY_CAST(GROUPING({listed(given or scope.keys)}) AS {kind})"
        return Value(sql, kind, f"{name}({named(given)})")

    def _higher(self, node: Call, scope: Scope) -> Value:
        def body(function: nodes.Lambda, *kinds: ColumnType) -> tuple[list[str], Value]:
            check_count(f"the lambda of {node.name}", len(function.names), 1, len(kinds))
            own = [f"_p{scope.lambdas}_{at}" for at in range(len(kinds))]
            fields = [
                Field(name, Value(sql, kind))
                for name, sql, kind in zip(function.names, own, kinds, strict=False)
            ]
            hidden = {fold(name) for name in function.names}
            fields += [each for each in scope.before if fold(each.name) not in hidden]
            inner = replace(scope, before=fields, lambdas=scope.lambdas + 1)
            return own, self.value(function.body, inner)

        *given, function = node.arguments or (NULL,)
        if len(given) != 1 or not isinstance(function, nodes.Lambda):
            raise QueryError(f"{node.name} takes an array and a lambda").coded("42883")
        array = self.value(given[0], scope)
        found = lambdas.higher(node.name, array, partial(body, function))
        return found._replace(name=f"{node.name}({array.name}, lambdafunction)")

    def _aggregate(self, node: Call, scope: Scope) -> Value:
        is_all = node.name == "count" and node.arguments == (nodes.Star(),) and not node.distinct
        scope = replace(scope, before=[]) if node.window is None and scope.before else scope
        given = [constant(1)] if is_all else self.values(node.arguments, scope)
        test = None if node.filter is None else self.condition(node.filter, scope, "FILTER")
        over, said = ("", "") if node.window is None else self._window(node, scope)
        use = aggregates.Use(node.distinct, node.ignores_nulls, test.sql if test else "", over)
        found = aggregates.aggregated(node.name, given, use)
        filtered = f" FILTER (WHERE {test.name})" if test else ""
        return found._replace(name=found.name + filtered + said)

    def _window(self, node: Call, scope: Scope) -> tuple[str, str]:
        """The clause, and what a column's name says of it."""
        window = node.window or nodes.Window()
        for _ in scope.windows:
            window = scope.windows.get(window.base, window)
        if window.base:
            raise QueryError(f"there is no window named {window.base}").coded("42704")
        clauses: list[tuple[str, str]] = []
        if keys := self.values(window.partition, scope):
            clauses.append((f"PARTITION BY {listed(keys)}", f"PARTITION BY {named(keys)}"))
        if keys := [ordered(self.value(each.key, scope), each) for each in window.order]:
            clauses.append((f"ORDER BY {listed(keys)}", f"ORDER BY {named(keys)}"))
        own = aggregates.AGGREGATES[node.name].frame
        if own and not keys:
            raise QueryError(f"the window of {node.name} needs ORDER BY").coded("42P20")
        usual = "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW" if keys else _WHOLE_FRAME
        frame = window.frame or usual
        clauses.append(("" if own else frame, own if own and not window.frame else frame))
        sql, said = (f" OVER ({' '.join(each)})" for each in zip(*clauses, strict=True))
        return sql, said

    def _subquery(self, node: nodes.Subquery, scope: Scope) -> Value:
        found = self._query(node.query, Scope(outer=scope, commons=scope.commons))
        if node.test == "EXISTS":
            return Value(f"(EXISTS ({found.sql}))", BOOLEAN, "exists()")
        operands = self.values(node.operands, scope)
        if len(found.columns) != max(len(operands), 1):
            said = f"this subquery must have {max(len(operands), 1)} column(s)"
            raise QueryError(f"{said}, not {len(found.columns)}").coded("42601")
        if not node.test:
            return Value(f"({found.sql})", found.columns[0].type, "scalarsubquery()")
        inner = [each.value for each in found.fields("listed")]
        pairs = [casts.unified(pair, "IN") for pair in zip(operands, inner, strict=True)]
        lefts, rights = zip(*pairs, strict=True)
        sql = found.sql
        if list(rights) != inner:
            sql = f"SELECT {listed(rights)} FROM ({sql}) AS listed"
        left = f"({listed(lefts)})" if lefts[1:] else lefts[0].sql
        return Value(f"({left} IN ({sql}))", BOOLEAN, f"({named(operands)} IN (listquery()))")


def ordered(key: Value, order: nodes.Order) -> Value:
    if key.type.name == "MAP":
        raise mismatch("ORDER BY", key)
    how = (
        f" {'DESC' if order.descending else 'ASC'} NULLS {'FIRST' if order.nulls_first else 'LAST'}"
    )
    return key._replace(sql=key.sql + how, name=key.name + how)


def outside(sql: str, kind: ColumnType) -> Value:
    """A value of FacetDB's own SQL, in the nearest type that Hive has."""
    aim = casts.plain(kind)
    if kind.name == "TIMESTAMPTZ":
        return Value(f"timezone('UTC', {sql})", aim)
    if aim == kind or kind.name in ("CHAR", "VARCHAR"):
        return Value(sql, aim)
    if aim == VARCHAR:
        return Value(f"{casts.TEXT}({sql})", aim, uuid=sql * (kind.name == "UUID"))
    return Value(f"CAST({sql} AS {duck_type(aim)})", aim)


def member(value: Value, name: str) -> Value:
    kind, said = value.type, f"{value.name}.{name}"
    if kind.name == "MAP":
        return apply("[]", value, constant(name))
    if kind.name == "LIST" and kind.element.name == "STRUCT":
        inner = member(Value(each := variable(value.sql), kind.element, value.name), name)
        sql = f"list_transform({value.sql}, lambda {each}: {inner.sql})"
        return Value(sql, list_of(inner.type), said)
    for own, its in kind.members if kind.name == "STRUCT" else ():
        if fold(own) == fold(name):
            is_path = value.sql.startswith('"') and value.sql.endswith('"')
            sql = f"{value.sql}.{quote(own)}" if is_path else casts.field(value.sql, own)
            return Value(sql, its, said)
    raise QueryError(f"{value.name}, which is {shown(kind)}, has no field {name}").coded("42703")


def _star(node: nodes.Star, scope: Scope) -> Iterator[Value]:
    table, count = tuple(map(fold, node.parts)), len(node.parts)
    found = [
        each.value._replace(name=each.name)
        for each in scope.fields
        if (each.table[-count:] == table if table else not each.hidden)
    ]
    if not found and table and (column := scope.find(table)):
        whole = column[0]
        for name in column[1]:
            whole = member(whole, name)
        if whole.type.name == "STRUCT":
            found = [member(whole, name)._replace(name=name) for name, _ in whole.type.members]
    if not found:
        raise QueryError(f"{'.'.join([*node.parts, '*'])} stands for no column").coded("42P01")
    for name in node.excepted:
        if all(fold(each.name) != fold(name) for each in found):
            raise scope.unknown([name])
    return (each for each in found if fold(each.name) not in map(fold, node.excepted))


def _given(value: Any) -> Value:
    if isinstance(value, list | tuple):
        return apply("array", *map(_given, value))
    if isinstance(value, dict):
        return apply("map", *(_given(each) for pair in value.items() for each in pair))
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return constant(str(value) if isinstance(value, UUID) else value)


def _refuse_clauses(node: Call) -> None:
    if node.distinct or node.ignores_nulls or node.filter or node.window:
        said = f"{node.name} is no aggregate, and takes no DISTINCT, FILTER, IGNORE NULLS or OVER"
        raise QueryError(said).coded("42809")
