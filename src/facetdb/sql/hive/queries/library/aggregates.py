"""Aggregates, and the functions that only a window has."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from facetdb.core.columns import (
    BIGINT,
    BOOLEAN,
    DOUBLE,
    INTEGER,
    INTEGER_BITS,
    MAX_PRECISION,
    ColumnType,
    decimal,
    list_of,
)
from facetdb.errors import QueryError
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.hive.queries import casts
from facetdb.sql.hive.queries.library import operators
from facetdb.sql.hive.queries.library.table import MANY, check_count, known
from facetdb.sql.hive.queries.values import NULL, Value, constant, listed, mismatch, named

_SO_FAR = "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"


class Use(NamedTuple):
    """The clauses of one call."""

    distinct: bool
    ignores_nulls: bool
    test: str
    over: str

    def of(self, name: str, *given: Value, test: str = "") -> str:
        tests = " AND ".join(filter(None, [self.test, test]))
        inner = "DISTINCT " * self.distinct + listed(given) + " IGNORE NULLS" * self.ignores_nulls
        return f"{name}({inner}){f' FILTER (WHERE {tests})' * bool(tests)}{self.over}"


class Aggregate(NamedTuple):
    build: Callable[..., Value]
    least: int = 1
    most: int = 1
    frame: str = ""
    """If it takes no frame: the one that a column's name shows."""
    may_ignore_nulls: bool = False


def aggregated(name: str, given: Sequence[Value], use: Use) -> Value:
    entry = AGGREGATES[name]
    check_count(name, len(given), entry.least, entry.most)
    if (entry.frame or name == "nth_value") and not use.over:
        raise QueryError(f"{name} needs OVER").coded("42809")
    if use.ignores_nulls and not entry.may_ignore_nulls:
        raise QueryError(f"{name} takes no IGNORE NULLS").coded("42809")
    found = entry.build(use, *given)
    return found._replace(name=found.name or f"{name}({'DISTINCT ' * use.distinct}{named(given)})")


def _count(use: Use, *given: Value) -> Value:
    if len(given) == 1:
        is_all = given[0].constant is not None and not use.distinct
        return Value(use.of("count", Value("*", BIGINT) if is_all else given[0]), BIGINT)
    test = " AND ".join(f"{each.sql} IS NOT NULL" for each in given)
    return Value(use.of("count", Value(f"row({listed(given)})", NULL.type), test=test), BIGINT)


def _count_if(use: Use, value: Value) -> Value:
    test = casts.implicitly(value, BOOLEAN, "count_if").sql
    return Value(use.of("count", value, test=test), BIGINT)


def _sum(use: Use, value: Value) -> Value:
    value = operators.numeric(value, "sum")
    if value.type.name in INTEGER_BITS:
        return Value(f"{casts.LONG}({use.of('sum', value)})", BIGINT)
    if value.type.name != "DECIMAL":
        return Value(use.of("sum", casts.cast(value, DOUBLE)), DOUBLE)
    kind = decimal(min(value.type.size + 10, MAX_PRECISION), value.type.scale)
    return Value(f"TRY_CAST({use.of('sum', value)} AS {kind})", kind)


def _avg(use: Use, value: Value) -> Value:
    value = operators.numeric(value, "avg")
    if value.type.name != "DECIMAL":
        return Value(use.of("avg", casts.cast(value, DOUBLE)), DOUBLE)
    kind = decimal(*(min(each + 4, MAX_PRECISION) for each in value.type[1:3]))
    count = casts.cast(Value(use.of("count", value), BIGINT), decimal(19, 0))
    return Value(operators.quotient(_sum(use, value), count, kind), kind)


def _same(name: str, use: Use, value: Value, *others: Value) -> Value:
    if (others or [value])[0].type.name == "MAP":
        raise mismatch(name, value, *others)
    return Value(use.of(name, value, *others), value.type)


def _typed(name: str, kind: ColumnType, use: Use, *given: Value) -> Value:
    return Value(use.of(name, *(casts.implicitly(each, kind, name) for each in given)), kind)


def _spread(name: str, use: Use, value: Value) -> Value:
    """DuckDB has 0 for any one value. Times 0, one that is not finite is NaN."""
    spread, greatest = (_typed(each, DOUBLE, use, value).sql for each in (name, "max"))
    return Value(f"({spread} + 0 * {greatest})", DOUBLE)


def _corr(use: Use, *given: Value) -> Value:
    """DuckDB has NaN where there is no spread."""
    return Value(
        f"nullif({_typed('corr', DOUBLE, use, *given).sql}, {constant(math.nan).sql})", DOUBLE
    )


def _collected(distinct: bool, use: Use, value: Value) -> Value:
    kind = list_of(value.type)
    found = use._replace(distinct=use.distinct or distinct).of(
        "list", value, test=f"{value.sql} IS NOT NULL"
    )
    return Value(f"coalesce({found}, CAST([] AS {duck_type(kind)}))", kind)


def _end(written: str, use: Use, value: Value, *ignores: Value) -> Value:
    name = written.removesuffix("_value")
    skips = use.ignores_nulls or any(known(each, "whether to ignore NULLs") for each in ignores)
    if use.over:
        sql = use._replace(ignores_nulls=skips).of(f"{name}_value", value)
    else:
        test = f"{value.sql} IS NOT NULL" * skips
        sql = use._replace(ignores_nulls=False).of(name, value, test=test)
    return Value(sql, value.type, f"{written}({value.name})")


def _percentile(is_exact: bool, use: Use, value: Value, share: Value, *_accuracy: Value) -> Value:
    """The approximate one gives a value that is there, with no error at all."""
    value, is_list = operators.numeric(value, "percentile"), share.type.name == "LIST"
    value = casts.cast(value, DOUBLE) if is_exact else value
    shares = Value(f"TRY_CAST({share.sql} AS DOUBLE{'[]' * is_list})", share.type)
    sql = use.of("quantile_cont" if is_exact else "quantile_disc", value, shares)
    name = f"percentile({value.name}, {share.name}, 1)" * is_exact
    return Value(sql, list_of(value.type) if is_list else value.type, name)


def _median(use: Use, value: Value) -> Value:
    return _percentile(True, use, value, constant(0.5))._replace(name="")


def _rank(name: str, kind: ColumnType, use: Use, *given: Value) -> Value:
    said = f"{name.upper()}()" if name.endswith("rank") else ""
    return Value(f"TRY_CAST({use.of(name, *given)} AS {kind})", kind, said)


def _offset(name: str, use: Use, value: Value, *others: Value) -> Value:
    count, instead = [*others, constant(1)][0], [*others[1:], NULL][0]
    known(count, f"the offset of {name}")
    said = f"{name}({named([value, count, instead])})"
    instead = casts.implicitly(instead, value.type, name)
    return Value(use.of(name, value, count, instead), value.type, said)


def _nth_value(use: Use, value: Value, place: Value) -> Value:
    return Value(
        use.of("nth_value", value, casts.implicitly(place, INTEGER, "nth_value")), value.type
    )


def _distinct_count(use: Use, value: Value, *_error: Value) -> Value:
    return _count(use._replace(distinct=True), value)


_STATISTICS = {
    **dict.fromkeys(("stddev", "std", "stddev_samp"), "stddev_samp"),
    **dict.fromkeys(("variance", "var_samp"), "var_samp"),
}
_TRUTHS = {"every": "bool_and", "bool_and": "bool_and"}
_TRUTHS |= dict.fromkeys(("any", "some", "bool_or"), "bool_or")
_RANKS = {"row_number": INTEGER, "rank": INTEGER, "dense_rank": INTEGER}
_RANKS |= {"percent_rank": DOUBLE, "cume_dist": DOUBLE}

AGGREGATES: dict[str, Aggregate] = {
    "count": Aggregate(_count, most=MANY),
    "count_if": Aggregate(_count_if),
    "approx_count_distinct": Aggregate(_distinct_count, most=2),
    "sum": Aggregate(_sum),
    **dict.fromkeys(("avg", "mean"), Aggregate(_avg)),
    **{name: Aggregate(partial(_same, name)) for name in ("min", "max")},
    **{f"{end}_by": Aggregate(partial(_same, f"arg_{end}_null"), 2, 2) for end in ("min", "max")},
    **{name: Aggregate(partial(_typed, own, DOUBLE)) for name, own in _STATISTICS.items()},
    **{
        name: Aggregate(partial(_typed, name, DOUBLE), 2, 2) for name in ("covar_pop", "covar_samp")
    },
    **{name: Aggregate(partial(_spread, name)) for name in ("stddev_pop", "var_pop")},
    "corr": Aggregate(_corr, 2, 2),
    **{name: Aggregate(partial(_typed, own, BOOLEAN)) for name, own in _TRUTHS.items()},
    **dict.fromkeys(("collect_list", "array_agg"), Aggregate(partial(_collected, False))),
    "collect_set": Aggregate(partial(_collected, True)),
    **{
        name + ending: Aggregate(partial(_end, name + ending), most=2, may_ignore_nulls=True)
        for name in ("first", "last")
        for ending in ("", "_value")
    },
    "percentile": Aggregate(partial(_percentile, True), 2, 2),
    **dict.fromkeys(
        ("percentile_approx", "approx_percentile"), Aggregate(partial(_percentile, False), 2, 3)
    ),
    "median": Aggregate(_median),
    **{name: Aggregate(partial(_rank, name, its), 0, 0, _SO_FAR) for name, its in _RANKS.items()},
    "ntile": Aggregate(partial(_rank, "ntile", INTEGER), frame=_SO_FAR),
    **{
        name: Aggregate(partial(_offset, name), 1, 3, f"ROWS BETWEEN {at} AND {at}", True)
        for name, at in (("lag", "-1 FOLLOWING"), ("lead", "1 FOLLOWING"))
    },
    "nth_value": Aggregate(_nth_value, 2, 2, may_ignore_nulls=True),
}
