"""Functions, aggregates and windows."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from facetdb.core import columns
from facetdb.core.columns import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INTEGER_BITS,
    MAX_PRECISION,
    TIMESTAMP,
    VARCHAR,
    ColumnType,
    fold,
)
from facetdb.sql.spark import spelling
from facetdb.sql.spark.translation.expressions import (
    EXACT,
    MOMENTS,
    NUMBERS,
    ORDERED,
    RULES,
    TEXTS,
    compared,
    condition,
    of_kind,
    quotient,
    rule,
    typed,
    unified,
    whole_number,
)
from facetdb.sql.spark.translation.scopes import Scope, Typed, only, refused

Aggregate = Callable[[Any, Scope, str], Typed]
"""It is given what follows each call that it makes: a FILTER, an OVER, both or neither."""

_OF_TEXTS: dict[type, tuple[str, str, ColumnType]] = {
    exp.Replace: ("this expression replacement", "replace({}, {}, {})", VARCHAR),
    exp.StartsWith: ("this expression", "startswith({}, {})", BOOLEAN),
    exp.EndsWith: ("this expression", "endswith({}, {})", BOOLEAN),
    exp.Contains: ("this expression", "contains({}, {})", BOOLEAN),
    exp.StrPosition: ("this substr", "CAST(instr({}, {}) AS BIGINT)", BIGINT),
    exp.MD5: ("this", "md5({})", VARCHAR),
}
_SPELLED_ALIKE = (*TEXTS, *INTEGER_BITS, "DATE")
_DATE_PARTS = ("YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE")
_RANKS: dict[type, str] = {exp.RowNumber: "row_number", exp.Rank: "rank"}
_RANKS |= {exp.DenseRank: "dense_rank"}
_SPREADS: dict[type, str] = {
    **dict.fromkeys((exp.Stddev, exp.StddevSamp), "stddev_samp"),
    exp.StddevPop: "stddev_pop",
    exp.Variance: "var_samp",
    exp.VariancePop: "var_pop",
}
_PATTERN = re.compile(r"(?:[^\\]|\\[\\%_])*")


def _text(node: exp.Expr, scope: Scope) -> str:
    return of_kind(node, scope, TEXTS).sql


def _of_texts(node: exp.Expr, scope: Scope) -> Typed:
    parts, template, kind = _OF_TEXTS[type(node)]
    return Typed(template.format(*(_text(node.args[p], scope) for p in parts.split())), kind)


RULES.update({node: (_of_texts, tuple(each[0].split())) for node, each in _OF_TEXTS.items()})


@rule(exp.Lower, exp.Upper)
def _cased(node: exp.Expr, scope: Scope) -> Typed:
    """Here each letter becomes one letter. Java makes SS of ß, and heeds a letter's neighbours."""
    value = _text(node.this, scope)
    if isinstance(node, exp.Lower):
        return Typed(f"lower(translate({value}, 'İΣ', 'iσ'))", VARCHAR)  # noqa: RUF001
    letters, capitals = _long_capitals()
    one = f"if(contains('{letters}', c), translate(c, '{letters}', '{capitals}'), upper(c))"
    each = f"array_join(transform(split({value}, ''), c -> {one}), '')"
    return Typed(f"if(octet_length({value}) = length({value}), upper({value}), {each})", VARCHAR)


@cache
def _long_capitals() -> tuple[str, str]:
    letters = "".join(each for each in map(chr, range(1 << 16)) if len(each.upper()) > 1)
    return letters, pc.utf8_upper(pa.scalar(letters)).as_py()


@rule(exp.Length, exp.ArraySize, parts="this")
def _length(node: exp.Expr, scope: Scope) -> Typed:
    value = of_kind(node.this, scope, (*TEXTS, "LIST"))
    function = "size" if value.kind.name == "LIST" else "length"
    return Typed(f"CAST({function}({value.sql}) AS BIGINT)", BIGINT)


@rule(exp.Substring, parts="this start length")
def _substring(node: exp.Substring, scope: Scope) -> Typed:
    bounds = [whole_number(node.args.get("start") or node, scope, 1)]
    bounds += [whole_number(node.args["length"], scope)] if node.args.get("length") else []
    return Typed(f"substr({_text(node.this, scope)}, {', '.join(map(str, bounds))})", VARCHAR)


@rule(exp.Left, exp.Right)
def _end(node: exp.Expr, scope: Scope) -> Typed:
    size = whole_number(node.expression, scope)
    return Typed(f"{node.key}({_text(node.this, scope)}, {size})", VARCHAR)


@rule(exp.Trim, parts="this expression position")
def _trim(node: exp.Trim, scope: Scope) -> Typed:
    trimmed = _text(node.expression, scope) if node.expression else spelling.text(" ")
    side = node.args.get("position") or "BOTH"
    return Typed(f"trim({side} {trimmed} FROM {_text(node.this, scope)})", VARCHAR)


@rule(exp.DPipe, exp.Concat, parts="this expression expressions safe coalesce")
def _joined(node: exp.Expr, scope: Scope) -> Typed:
    """`concat` passes over a NULL, and `||` does not."""
    given = node.expressions or [node.this, node.expression]
    parts = ", ".join(f"CAST({of_kind(p, scope, _SPELLED_ALIKE).sql} AS STRING)" for p in given)
    return Typed(f"concat_ws('', {parts})" if node.expressions else f"concat({parts})", VARCHAR)


@rule(exp.Like, exp.ILike, parts="this expression negate")
def _like(node: exp.Binary, scope: Scope) -> Typed:
    pattern = typed(node.expression, scope).constant
    if type(pattern) is not str or not _PATTERN.fullmatch(pattern):
        raise refused(node)
    value = _text(node.this, scope)
    if isinstance(node, exp.ILike):
        value = f"lower(translate({value}, 'İΣ', 'iσ'))"  # noqa: RUF001
        pattern = pc.utf8_lower(pa.scalar(pattern)).as_py()
    negation = "NOT " * bool(node.args.get("negate"))
    return Typed(f"({value} {negation}LIKE {spelling.text(pattern)})", BOOLEAN)


@rule(exp.Coalesce, exp.Greatest, exp.Least, parts="this expressions ignore_nulls")
def _choice(node: exp.Expr, scope: Scope) -> Typed:
    given = [typed(each, scope) for each in (node.this, *node.expressions)]
    values, kind = (unified if isinstance(node, exp.Coalesce) else compared)(node, given)
    return Typed(f"{node.key}({', '.join(values)})" if values[1:] else values[0], kind)


@rule(exp.Nullif)
def _nullif(node: exp.Nullif, scope: Scope) -> Typed:
    given = [typed(node.this, scope), typed(node.expression, scope)]
    (one, other), _ = compared(node, given)
    if one != given[0].sql:
        raise refused(node, *given)
    return Typed(f"nullif({one}, {other})", given[0].kind)


@rule(exp.Abs)
def _abs(node: exp.Abs, scope: Scope) -> Typed:
    value = of_kind(node.this, scope, NUMBERS)
    return Typed(f"abs({value.sql})", value.kind)


@rule(exp.Round, parts="this decimals")
def _round(node: exp.Round, scope: Scope) -> Typed:
    value = of_kind(node.this, scope, EXACT)
    places = whole_number(node.args["decimals"], scope) if node.args.get("decimals") else 0
    kind = value.kind._replace(scale=min(places, value.kind.scale))
    return Typed(f"round({value.sql}, {places})", kind)


@rule(exp.Floor, exp.Ceil, parts="this")
def _whole(node: exp.Expr, scope: Scope) -> Typed:
    value = of_kind(node.this, scope, ("DOUBLE", "DECIMAL"))
    whole = f"{node.key}({value.sql})"
    if value.kind == DOUBLE:  # Spark's is a BIGINT. A large double is whole already.
        return Typed(f"if(abs({value.sql}) < 1e18, double({whole}), {value.sql})", DOUBLE)
    return Typed(whole, value.kind._replace(scale=0))


@rule(exp.Extract, exp.Year, exp.Quarter, exp.Month, exp.Day, exp.Hour, exp.Minute)
def _date_part(node: exp.Expr, scope: Scope) -> Typed:
    is_named = isinstance(node, exp.Extract)
    part = (node.this.name if is_named else node.key).upper()
    if part not in _DATE_PARTS:
        raise refused(node)
    moment = of_kind(node.expression if is_named else node.this, scope, MOMENTS)
    kind = columns.decimal(10, 0) if is_named else BIGINT  # As in PostgreSQL.
    return Typed(f"CAST(extract({part} FROM {moment.sql}) AS {kind})", kind)


@rule(exp.TimestampTrunc, exp.DateTrunc, parts="this unit input_type_preserved")
def _truncated(node: exp.Expr, scope: Scope) -> Typed:
    moment, unit = of_kind(node.this, scope, MOMENTS), node.text("unit").upper()
    if unit not in (*_DATE_PARTS, "SECOND"):
        raise refused(node)
    kind = TIMESTAMP if moment.kind == DATE else moment.kind
    return Typed(f"date_trunc('{unit}', {moment.sql})", kind)


@rule(exp.Anonymous, parts="this expressions")
def _users(node: exp.Anonymous, scope: Scope) -> Typed:
    if (udf := scope.surroundings.udfs.get(node.name.lower())) is None:
        raise refused(node)
    arguments = []
    for each, kind in zip(node.expressions, udf.parameters, strict=True):
        (value, _), _ = unified(node, [typed(each, scope), Typed("", kind)])
        arguments.append(value)
    return Typed(scope.surroundings.call(udf, arguments), udf.returns)


def _aggregated(node: exp.Expr, scope: Scope, kinds: tuple[str, ...]) -> tuple[str, Typed]:
    """The word DISTINCT or nothing, and the argument."""
    if not isinstance(node.this, exp.Distinct):
        return "", of_kind(node.this, scope, kinds)
    if len(node.this.expressions) != 1 or isinstance(node.parent, exp.Window):
        raise refused(node)
    return "DISTINCT ", of_kind(node.this.expressions[0], scope, kinds)


def _count(node: exp.Count, scope: Scope, after: str) -> Typed:
    if node.this is None or node.this == exp.Star():
        return Typed(f"count(*){after}", BIGINT)
    distinct, value = _aggregated(node, scope, (*ORDERED, "LIST"))
    return Typed(f"count({distinct}{value.sql}){after}", BIGINT)


def _sum(node: exp.Expr, scope: Scope, after: str) -> Typed:
    """As in PostgreSQL, a sum of BIGINTs is a decimal: it does not overflow, nor divide to one."""
    distinct, value = _aggregated(node, scope, NUMBERS)
    if value.kind == DOUBLE or value.kind.name in ("TINYINT", "SMALLINT", "INTEGER"):
        kind = DOUBLE if value.kind == DOUBLE else BIGINT
        return Typed(f"sum({distinct}{value.sql}){after}", kind)
    wide = f"CAST({value.sql} AS DECIMAL(20,0))" if value.kind == BIGINT else value.sql
    return Typed(f"sum({distinct}{wide}){after}", columns.decimal(MAX_PRECISION, value.kind.scale))


def _average(node: exp.Avg, scope: Scope, after: str) -> Typed:
    distinct, value = _aggregated(node, scope, NUMBERS)
    if value.kind == DOUBLE:
        return Typed(f"avg({distinct}{value.sql}){after}", DOUBLE)
    return quotient(scope, _sum(node, scope, after).sql, _count(node, scope, after).sql)  # type: ignore[arg-type]


def _extreme(node: exp.Expr, scope: Scope, after: str) -> Typed:
    _, value = _aggregated(node, scope, ORDERED)
    return Typed(f"{node.key}({value.sql}){after}", value.kind)


def _logical(node: exp.Expr, scope: Scope, after: str) -> Typed:
    function = "bool_and" if isinstance(node, exp.LogicalAnd) else "bool_or"
    return Typed(f"{function}({condition(node.this, scope)}){after}", BOOLEAN)


def _spread(node: exp.Expr, scope: Scope, after: str) -> Typed:
    distinct, value = _aggregated(node, scope, NUMBERS)
    return Typed(f"{_SPREADS[type(node)]}({distinct}{value.sql}){after}", DOUBLE)


_AGGREGATES: dict[type, Aggregate] = {
    exp.Count: _count,
    exp.Sum: _sum,
    exp.Avg: _average,
    **dict.fromkeys((exp.Min, exp.Max), _extreme),
    **dict.fromkeys((exp.LogicalAnd, exp.LogicalOr), _logical),
    **dict.fromkeys(_SPREADS, _spread),
}


@rule(*_AGGREGATES, exp.Filter, parts="this expression big_int")
def _aggregate(node: exp.Expr, scope: Scope, after: str = "") -> Typed:
    if isinstance(node, exp.Filter):
        node, after = node.this, f" FILTER (WHERE {condition(node.expression.this, scope)}){after}"
    if type(node) not in _AGGREGATES:
        raise refused(node)
    only(node, "this", "big_int")
    return _AGGREGATES[type(node)](node, scope, after)


@rule(exp.Window, parts="this partition_by order spec alias over")
def _window(node: exp.Window, scope: Scope) -> Typed:
    call, window = node.this, scope.windows.get(fold(node.alias), node)
    if window is not node:
        only(node, "this", "alias", "over")
        only(window, "this", "partition_by", "order", "spec")
    keys = [of_kind(each, scope, ORDERED).sql for each in window.args.get("partition_by") or ()]
    terms = window.args["order"].expressions if window.args.get("order") else []
    order = [ordering(each, typed(each.this, scope)) for each in terms]
    is_framed = type(call) not in (*_RANKS, exp.Lag, exp.Lead)
    clauses = [f"PARTITION BY {', '.join(keys)}"] if keys else []
    if order or not is_framed or window.args.get("spec"):  # Spark needs an order for these.
        clauses.append(f"ORDER BY {', '.join(order) or 'true'}")
    if is_framed and window.args.get("spec"):
        clauses.append(_frame(window.args["spec"], scope))
    over = f" OVER ({' '.join(clauses)})"
    if is_framed:
        return _aggregate(call, scope, over)  # type: ignore[call-arg]
    if type(call) in _RANKS:
        only(call)
        return Typed(f"CAST({_RANKS[type(call)]}(){over} AS BIGINT)", BIGINT)
    only(call, "this", "offset", "default")
    offset = whole_number(call.args["offset"], scope) if call.args.get("offset") else 1
    given = [typed(each, scope) for each in (call.this, call.args.get("default") or exp.Null())]
    (value, default), kind = unified(call, given)
    if (kind.name, kind.scale) != (given[0].kind.name, given[0].kind.scale):
        raise refused(call, *given)
    return Typed(f"{call.key}({value}, {offset}, {default}){over}", given[0].kind)


def _frame(spec: exp.WindowSpec, scope: Scope) -> str:
    only(spec, "kind", "start", "start_side", "end", "end_side")
    kind, bounds = spec.text("kind").upper(), []
    for part in ("start", "end"):
        bound = spec.args.get(part) or "CURRENT ROW"
        if kind not in (("ROWS", "RANGE") if isinstance(bound, str) else ("ROWS",)):
            raise refused(spec)
        spelled = bound if isinstance(bound, str) else whole_number(bound, scope)
        bounds.append(f"{spelled} {spec.text(f'{part}_side')}")
    return f"{kind} BETWEEN {bounds[0]} AND {bounds[1]}"


def ordering(term: exp.Expr, value: Typed) -> str:
    """NULL is greater than any value, unless the term says otherwise."""
    only(term, "this", "desc", "nulls_first")
    if value.kind.name not in ORDERED:
        raise refused(term.parent or term, value)
    direction = "DESC" if term.args.get("desc") else "ASC"
    return f"{value.sql} {direction} NULLS {'FIRST' if term.args.get('nulls_first') else 'LAST'}"
