"""Operators, conditions and casts. Spark runs them in its ANSI mode, where an overflow fails."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC
from decimal import Decimal
from typing import Any

from sqlglot import exp

from facetdb.core import columns
from facetdb.core.columns import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INTEGER,
    INTEGER_BITS,
    MAX_PRECISION,
    TIMESTAMP,
    VARCHAR,
    ColumnType,
    backticked,
    fold,
)
from facetdb.errors import Error
from facetdb.models.tables import spelling as readers
from facetdb.models.tables.language import types
from facetdb.sql.dialect.values import decimal_type, parameter_type
from facetdb.sql.spark import spelling, tasks
from facetdb.sql.spark.translation.scopes import NULL, Scope, Typed, bounded, only, refused

Rule = Callable[[Any, Scope], Typed]
RULES: dict[type, tuple[Rule, tuple[str, ...]]] = {}

EXACT = (*INTEGER_BITS, "DECIMAL")
NUMBERS = (*EXACT, "DOUBLE")
"""Each holds the ones before it. FLOAT is not here, as Spark widens it at other times."""
TEXTS = ("VARCHAR", "CHAR")
MOMENTS = ("DATE", "TIMESTAMP", "TIMESTAMPTZ")
ORDERED = (*NUMBERS, *TEXTS, *MOMENTS, "BOOLEAN", "FLOAT", "BLOB", "UUID", "NULL")
QUOTIENT = columns.decimal(MAX_PRECISION, tasks.PLACES)

_MOST_PLACES = tasks.PLACES + 6
"""Of a product. Past that, the local engine rounds one that has a quotient in it."""
_SIGNS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
_OPERATORS: dict[type, str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Mod: "%"}
_UNITS = ("YEAR", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND")
_CASTS = {
    **dict.fromkeys(INTEGER_BITS, (*NUMBERS, *TEXTS)),
    "DECIMAL": EXACT,
    "DOUBLE": (*NUMBERS, "FLOAT"),
    "VARCHAR": (*EXACT, *TEXTS, "DATE", "BOOLEAN", "UUID"),
    **dict.fromkeys(MOMENTS, MOMENTS),
}
"""For each type, those from which it is made."""


def rule(*nodes: type, parts: str = "this expression") -> Callable[[Rule], Rule]:
    """`parts` are all of a node's arguments that the rule heeds."""

    def register(translate: Rule) -> Rule:
        RULES.update(dict.fromkeys(nodes, (translate, tuple(parts.split()))))
        return translate

    return register


def typed(node: exp.Expr, scope: Scope) -> Typed:
    if type(node) not in RULES:
        raise refused(node)
    translate, parts = RULES[type(node)]
    only(node, *parts)
    return bounded(translate(node, scope))


def of_kind(node: exp.Expr, scope: Scope, names: Sequence[str]) -> Typed:
    """NULL is of the first of these."""
    if (value := typed(node, scope)).kind == NULL:
        kind = ColumnType(names[0])
        return Typed(f"CAST(NULL AS {spelling.type_name(kind)})", kind)
    if value.kind.name not in names:
        raise refused(node.parent or node, value)
    return value


def condition(node: exp.Expr, scope: Scope) -> str:
    return of_kind(node, scope, ["BOOLEAN"]).sql


def whole_number(node: exp.Expr, scope: Scope, least: int = 0) -> int:
    """Of a literal or a parameter."""
    value = typed(node, scope).constant
    if type(value) is not int or not least <= value < 1 << 31:
        raise refused(node.parent or node)
    return value


def unified(node: exp.Expr, values: Sequence[Typed]) -> tuple[list[str], ColumnType]:
    """The values, and the type to which they all come."""
    firm = [v.kind for v in values if v.kind != NULL and not isinstance(v.constant, str)]
    if firm:
        values = [_read(node, v, _widest(firm)) if type(v.constant) is str else v for v in values]
    kinds = [each.kind for each in values if each.kind != NULL]
    names = {kind.name for kind in kinds}
    if len(set(kinds)) > 1 and not any(names <= {*each} for each in (NUMBERS, TEXTS, MOMENTS)):
        raise refused(node, *values)
    return [each.sql for each in values], _widest(kinds) if kinds else NULL


def compared(node: exp.Expr, values: Sequence[Typed]) -> tuple[list[str], ColumnType]:
    if any(each.kind.name == "CHAR" for each in values):
        values = [
            constant(v.constant.rstrip(" ")) if type(v.constant) is str else v for v in values
        ]
    spelled, kind = unified(node, values)
    if kind.name not in ORDERED:
        raise refused(node, *values)
    return spelled, kind


def constant(value: Any) -> Typed:
    kind = VARCHAR if isinstance(value, str) else parameter_type(value)
    return Typed(spelling.literal(value), kind or NULL, value)


def quotient(scope: Scope, one: str, other: str) -> Typed:
    return Typed(scope.surroundings.quotient(one, other), QUOTIENT)


def _widest(kinds: Sequence[ColumnType]) -> ColumnType:
    order = (*NUMBERS, "CHAR", "VARCHAR", *MOMENTS)
    return max(kinds, key=lambda k: (order.index(k.name) if k.name in order else -1, k.scale))


def _read(node: exp.Expr, text: Typed, kind: ColumnType) -> Typed:
    """A string as a value of the type that it meets."""
    if kind.name in TEXTS:
        return text
    if kind.name not in ORDERED or kind.name == "FLOAT":
        raise refused(node, Typed("", kind), text)
    try:
        plain = columns.NUMERIC if kind.name == "DECIMAL" else kind
        return constant(readers.reader(plain)(text.constant, UTC))
    except Error:  # DuckDB reads a few more spellings, and tells what is wrong with the others.
        raise refused(node) from None


@rule(exp.Literal, parts="this is_string")
def _literal(node: exp.Literal, scope: Scope) -> Typed:
    if node.is_string:
        return constant(node.this)
    number = Decimal(node.this)
    if node.this.replace("_", "").isdecimal() and number < 1 << 63:
        return constant(int(number))
    if "." not in node.this and "e" not in node.this.lower():
        raise refused(node)
    return Typed(spelling.literal(number), decimal_type(number), number)


@rule(exp.Boolean, exp.Null)
def _keyword(node: exp.Expr, scope: Scope) -> Typed:
    return constant(node.this)


@rule(exp.Placeholder)
def _parameter(node: exp.Placeholder, scope: Scope) -> Typed:
    value = scope.surroundings.parameter(node.name)
    if isinstance(value, dict | list | tuple):
        raise refused(node)
    return constant(value)


@rule(exp.Paren)
def _bracketed(node: exp.Paren, scope: Scope) -> Typed:
    return typed(node.this, scope)


@rule(exp.Column, parts="this table db catalog")
def _column(node: exp.Column, scope: Scope) -> Typed:
    if node.is_star or (found := scope.find([part.name for part in node.parts])) is None:
        raise refused(node)
    value, rest = found
    for name in rest:
        value = _member(node, value, name)
    return value


@rule(exp.Dot)
def _dot(node: exp.Dot, scope: Scope) -> Typed:
    if not isinstance(node.expression, exp.Identifier):
        raise refused(node)
    return _member(node, typed(node.this, scope), node.expression.name)


def _member(node: exp.Expr, value: Typed, name: str) -> Typed:
    for field, kind in value.kind.members if value.kind.name == "STRUCT" else ():
        if fold(field) == fold(name):
            return Typed(f"{value.sql}.{backticked(field)}", kind)
    raise refused(node, value)


@rule(exp.Bracket, parts="this expressions")
def _element(node: exp.Bracket, scope: Scope) -> Typed:
    """Lists count from 1, or back from -1, and there is NULL at any other place."""
    whole, [index, *others] = typed(node.this, scope), node.expressions
    key = typed(index, scope)
    if whole.kind.name == "LIST" and key.kind.name in INTEGER_BITS and not others:
        place = f"nullif(try_cast({key.sql} AS INT), 0)"
        return Typed(f"try_element_at({whole.sql}, {place})", whole.kind.element)
    if whole.kind.name == "MAP" and whole.kind.members[0][1] == key.kind and not others:
        return Typed(f"try_element_at({whole.sql}, {key.sql})", whole.kind.members[1][1])
    raise refused(node, whole, key)


@rule(exp.Array, parts="expressions")
def _list(node: exp.Array, scope: Scope) -> Typed:
    items, kind = unified(node, [typed(each, scope) for each in node.expressions])
    return Typed(f"array({', '.join(items)})", columns.list_of(kind))


@rule(exp.And, exp.Or)
def _connective(node: exp.Connector, scope: Scope) -> Typed:
    parts = (condition(each, scope) for each in node.flatten(unnest=False))
    return Typed(f"({f' {node.key.upper()} '.join(parts)})", BOOLEAN)


@rule(exp.Not)
def _not(node: exp.Not, scope: Scope) -> Typed:
    return Typed(f"(NOT {condition(node.this, scope)})", BOOLEAN)


@rule(*_SIGNS)
def _comparison(node: exp.Binary, scope: Scope) -> Typed:
    (one, other), _ = compared(node, _operands(node, scope, node.this, node.expression))
    return Typed(f"({one} {_SIGNS[type(node)]} {other})", BOOLEAN)


def _operands(node: exp.Expr, scope: Scope, *parts: exp.Expr) -> list[Typed]:
    """Without brackets, sqlglot may group one comparison within another unlike PostgreSQL."""
    if any(isinstance(p, exp.Predicate | exp.Not) and type(p) is not exp.Exists for p in parts):
        raise refused(node)
    return [typed(each, scope) for each in parts]


@rule(exp.Is, parts="this expression negate")
def _is(node: exp.Is, scope: Scope) -> Typed:
    [value], test = _operands(node, scope, node.this), typed(node.expression, scope)
    if value.kind.name == "STRUCT" or (test.kind != NULL and value.kind not in (BOOLEAN, NULL)):
        raise refused(node, value)
    return Typed(f"({value.sql} IS {'NOT ' * bool(node.args.get('negate'))}{test.sql})", BOOLEAN)


@rule(exp.Between, parts="this low high")
def _between(node: exp.Between, scope: Scope) -> Typed:
    given = _operands(node, scope, node.this, node.args["low"], node.args["high"])
    (value, low, high), _ = compared(node, given)
    return Typed(f"({value} >= {low} AND {value} <= {high})", BOOLEAN)


@rule(exp.In, parts="this expressions query")
def _in(node: exp.In, scope: Scope) -> Typed:
    given = _operands(node, scope, node.this, *node.expressions)
    if (inner := node.args.get("query")) is None:
        (value, *choices), _ = compared(node, given)
        return Typed(f"({value} IN ({', '.join(choices)}))", BOOLEAN)
    rows = scope.query(inner, scope)
    (value, *_), _ = compared(node, [*given, *(each for _, each in rows.columns)])
    if not _is_a_filter(node):  # Elsewhere Spark may give false for NULL.
        raise refused(node)
    return Typed(f"({value} IN ({rows.sql}))", BOOLEAN)


def _is_a_filter(node: exp.Expr) -> bool:
    above, way = node.parent, ""
    while isinstance(above, exp.And | exp.Or | exp.Not | exp.Paren):
        way += "" if isinstance(above, exp.Paren) else "!" if isinstance(above, exp.Not) else "&"
        above = above.parent
    return isinstance(above, exp.Where | exp.Having) and "!" not in way[1:]


@rule(exp.Exists)
def _exists(node: exp.Exists, scope: Scope) -> Typed:
    return Typed(f"EXISTS ({scope.query(node.this, scope).sql})", BOOLEAN)


@rule(exp.Subquery)
def _scalar(node: exp.Subquery, scope: Scope) -> Typed:
    rows = scope.query(node.this, scope)
    return Typed(f"({rows.sql})", rows.columns[0][1].kind)


@rule(exp.Case, exp.If, parts="this ifs default true false")
def _case(node: exp.Expr, scope: Scope) -> Typed:
    branches = node.args.get("ifs") or [node]
    if isinstance(node, exp.If) or node.this is None:
        tests = [condition(each.this, scope) for each in branches]
    else:
        given = [typed(each.this, scope) for each in (node, *branches)]
        (subject, *choices), _ = compared(node, given)
        tests = [f"{subject} = {each}" for each in choices]
    rest = node.args.get("default") or node.args.get("false") or exp.Null()
    given = [typed(each, scope) for each in (*(b.args["true"] for b in branches), rest)]
    (*results, otherwise), kind = unified(node, given)
    listed = " ".join(f"WHEN {t} THEN {r}" for t, r in zip(tests, results, strict=True))
    return Typed(f"(CASE {listed} ELSE {otherwise} END)", kind)


@rule(exp.Neg)
def _negative(node: exp.Neg, scope: Scope) -> Typed:
    value = of_kind(node.this, scope, ("INTEGER", *NUMBERS))
    if type(value.constant) is int:
        return constant(-value.constant)
    return Typed(f"(- {value.sql})", value.kind)


@rule(*_OPERATORS, exp.Div)
def _arithmetic(node: exp.Binary, scope: Scope) -> Typed:
    if isinstance(node.expression, exp.Interval) and isinstance(node, exp.Add | exp.Sub):
        return _shifted(node, node.expression, scope)
    given = [typed(node.this, scope), typed(node.expression, scope)]
    if given[0].kind == DATE and isinstance(node, exp.Add | exp.Sub):
        return _of_dates(node, *given)
    (one, other), kind = unified(node, given)
    if kind.name not in NUMBERS or any(type(each.constant) is str for each in given):
        raise refused(node, *given)
    if isinstance(node, exp.Div):
        if kind.name == "DECIMAL":
            return quotient(scope, one, other)
        if kind == DOUBLE:
            return Typed(f"({one} / {other})", kind)
        return Typed(f"CAST({one} div {other} AS {kind})", kind)
    if isinstance(node, exp.Mul) and kind.name == "DECIMAL":
        kind = kind._replace(scale=sum(each.kind.scale for each in given))
        if kind.scale > _MOST_PLACES:
            raise refused(node, *given)
    return Typed(f"({one} {_OPERATORS[type(node)]} {other})", kind)


def _of_dates(node: exp.Expr, day: Typed, other: Typed) -> Typed:
    if other.kind == DATE and isinstance(node, exp.Sub):
        return Typed(f"CAST(datediff({day.sql}, {other.sql}) AS BIGINT)", BIGINT)
    if other.kind != INTEGER:
        raise refused(node, day, other)
    return Typed(f"date_{node.key}({day.sql}, {other.sql})", DATE)


def _shifted(node: exp.Expr, span: exp.Interval, scope: Scope) -> Typed:
    moment, unit = of_kind(node.this, scope, MOMENTS), span.text("unit").removesuffix("S")
    if not (isinstance(span.this, exp.Literal) and span.name.isdecimal() and unit in _UNITS):
        raise refused(span)
    amount = int(span.name) * (1 if isinstance(node, exp.Add) else -1)
    shifted = f"timestampadd({unit}, {amount}, CAST({moment.sql} AS TIMESTAMP))"
    return Typed(shifted, TIMESTAMP if moment.kind == DATE else moment.kind)


@rule(exp.Cast, parts="this to")
def _cast(node: exp.Cast, scope: Scope) -> Typed:
    value = typed(node.this, scope)
    try:
        kind = types.named(node.to.sql("duckdb").replace("REAL", "FLOAT4"))
    except Error:
        raise refused(node) from None
    if type(value.constant) is str and kind.name not in TEXTS:
        value = _read(node, value, columns.decimal(1, 0) if kind == columns.NUMERIC else kind)
    if kind == columns.NUMERIC and value.kind.name in EXACT:
        kind = columns.decimal(MAX_PRECISION, value.kind.scale)
    if kind == value.kind and not kind.size:
        return Typed(value.sql, kind)
    is_cut = kind.size and kind.name != "DECIMAL"
    if is_cut or kind.name not in _CASTS or value.kind.name not in (*_CASTS[kind.name], "NULL"):
        raise refused(node, value)
    if kind == VARCHAR and value.kind.scale >= tasks.PLACES:  # A quotient has fewer places here.
        raise refused(node, value)
    rounding = {"DECIMAL": "round", "DOUBLE": "rint"}.get(value.kind.name, "")
    whole = f"{rounding}({value.sql})" if kind.name in INTEGER_BITS else value.sql
    return Typed(f"CAST({whole} AS {spelling.type_name(kind)})", kind)
