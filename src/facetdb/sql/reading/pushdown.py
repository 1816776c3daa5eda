"""Which comparisons of a WHERE clause may narrow the reading of a table.

    SELECT ... FROM orders o WHERE o.customer = ? AND total > 100 AND lower(note) = 'rush'
    orders: {("customer",): [("ALFKI", "ALFKI")], ("total",): [(100, None)]}

DuckDB applies the whole clause again, so a condition only has to keep every row that could match.
A comparison is never true of NULL, which makes it safe on either side of an outer join.
"""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from sqlglot import exp

from facetdb.columnar.shapes import Shape
from facetdb.core.columns import fold
from facetdb.core.records import Conditions, Interval
from facetdb.models.tables.cells import Misfit
from facetdb.sql.operands import Operand, coercer, conjuncts, operand
from facetdb.sql.query import is_plain_name as is_plain_name
from facetdb.sql.syntax.common import Parameters

_SLACK = 1e-12
"""SQL widens mixed numbers before it compares them, so look a little to either side."""
_OBJECT_ID = re.compile(r"[0-9a-f]{24}")
_EXACT_KINDS = {"declared", "integer", "text", "boolean", "binary", "timestamp", "date", "uuid"}
_PLAIN_SIDES = {"", "INNER", "OUTER", "CROSS"}


class Comparison(NamedTuple):
    """The field at `path` equals one of `points`, or else lies between the bounds given."""

    path: tuple[str, ...]
    points: Sequence[Operand] = ()
    low: Operand | None = None
    high: Operand | None = None
    listed: Operand | None = None
    """Or it equals an element of this list."""


def comparisons(table: exp.Table) -> list[Comparison]:
    """What every useful row of this one mention of a table must satisfy."""
    query = table.parent.parent if isinstance(table.parent, exp.From | exp.Join) else table.parent
    if not isinstance(query, exp.Select) or not is_plain(table, query):
        return []
    alias = fold(table.alias_or_name)
    # A first name that any table, alias or namespace bears is not taken for a struct column.
    qualifiers = {
        fold(name)
        for node in query.root().find_all(exp.Table, exp.TableAlias)
        for name in (node.name, node.text("db"))
    }
    merged = any(join.args.get("using") or join.method for join in query.find_all(exp.Join))
    found = []
    for condition, narrowed in conditions_of(query):
        if narrowed not in (None, id(table)) or (comparison := _comparison(condition)) is None:
            continue
        first, *rest = comparison.path
        if rest and fold(first) == alias:
            found.append(comparison._replace(path=tuple(rest)))
        elif not merged and not (rest and fold(first) in qualifiers):
            found.append(comparison)
    return found


def conditions_of(query: exp.Select) -> Iterator[tuple[exp.Expr, int | None]]:
    """What must hold of every useful row; or, beside its `id`, only of one table's."""
    yield from ((each, None) for each in conjuncts(query.args.get("where")))
    joins = query.args.get("joins") or ()
    if all(join.side in ("", "LEFT") for join in joins):
        for at, join in enumerate(joins):
            # A name in ON cannot mean a table that is joined later, nor then a column of one.
            later = at + 1 < len(joins)
            for each in conjuncts(join.args.get("on")):
                if not later or all(column.table for column in each.find_all(exp.Column)):
                    yield each, id(join.this) if join.side else None


def among(values: Sequence[Any], origin: Shape, column: Shape) -> list[Interval] | None:
    """The stored values of `column` that SQL may find equal to these stored values of another."""
    if origin.kind not in (*_EXACT_KINDS, "objectid", "decimal") or origin.type.members:
        return None
    if origin.type.name in ("FLOAT", "JSON") or _is_text(origin) != _is_text(column):
        return None
    found = (str(v) if origin.kind == "objectid" else v for v in values if v is not None)
    try:
        return [Interval(*_around(column, value)) for value in dict.fromkeys(found)]
    except Misfit:
        return None


def _is_text(column: Shape) -> bool:
    return column.type.name in ("CHAR", "VARCHAR")


def conditions(found: Sequence[Comparison], shape: Shape, params: Parameters) -> Conditions:
    """The comparisons whose values have their column's own type, as intervals of stored values."""
    points: dict[tuple[str, ...], list[Interval]] = {}
    bounds: dict[tuple[str, ...], tuple[Shape, Any, Any]] = {}
    for comparison in found:
        if (field := shape.find(comparison.path)) is None:
            continue
        path, column = field
        try:
            if comparison.points or comparison.listed:
                values = [each(params) for each in comparison.points]
                if comparison.listed and type(values := comparison.listed(params)) is not list:
                    continue
                points[path] = [Interval(*_around(column, v)) for v in values if v is not None]
            elif column.kind != "objectid":
                _, low, high = bounds.get(path, (column, None, None))
                if comparison.low is not None:
                    low = _around(column, comparison.low(params))[0]
                if comparison.high is not None:
                    high = _around(column, comparison.high(params))[1]
                bounds[path] = column, low, high
        except Misfit:
            continue
    ranges = {path: _range(*bound) for path, bound in bounds.items()}
    return ranges | points


def _range(column: Shape, low: Any, high: Any) -> list[Interval]:
    if high is None and column.kind == "float":  # SQL puts NaN above all numbers; indexes, below.
        return [Interval(low, high), Interval(math.nan, math.nan)]
    return [Interval(low, high)]


def _around(column: Shape, value: Any) -> tuple[Any, Any]:
    """Bounds on the stored values that SQL may find equal to `value`."""
    if column.kind in _EXACT_KINDS and not column.type.members:
        exact = coercer(column.type)(value)
        return exact, exact
    if column.kind in ("float", "decimal") and type(value) in (int, float, Decimal):
        if Decimal(value).is_finite() and abs(value) < 10**300:
            slack = abs(float(value)) * _SLACK + math.ulp(0)
            return float(value) - slack, float(value) + slack
    elif column.kind == "objectid" and type(value) is str and _OBJECT_ID.fullmatch(value):
        from bson import ObjectId

        exact = ObjectId(value)
        return exact, exact
    raise Misfit


def is_plain(table: exp.Expr, query: exp.Expr) -> bool:
    """Whether leaving rows out of the table leaves out only the results made of those rows."""
    if not is_plain_name(table) or query.args.get("sample") or query.args.get("pivots"):
        return False
    return all(
        join.method in ("", "NATURAL") and join.kind in _PLAIN_SIDES and not join.args.get("pivots")
        for join in query.args.get("joins") or ()
    )


def _comparison(node: exp.Expr) -> Comparison | None:
    if isinstance(node, exp.In) and node.expressions:
        points = [operand(each) for each in node.expressions]
        if (path := _path(node.this)) and None not in points:
            return Comparison(path, [point for point in points if point])
    elif isinstance(node, exp.EQ) and isinstance(node.right, exp.Any):
        inner = node.right.this.unnest()
        if isinstance(inner, exp.Placeholder) and (path := _path(node.left)):
            return Comparison(path, listed=operand(inner))
    elif isinstance(node, exp.Or):
        sides = [_comparison(side) for side in node.flatten()]
        equalities = [side for side in sides if side and side.points]
        if len(equalities) == len(sides) and len({side.path for side in equalities}) == 1:
            return Comparison(equalities[0].path, [p for side in equalities for p in side.points])
    elif isinstance(node, exp.Between) and not node.args.get("symmetric"):
        low, high = operand(node.args["low"]), operand(node.args["high"])
        if (path := _path(node.this)) and low and high:  # Or the other might bring a collation.
            return Comparison(path, (), low, high)
    elif isinstance(node, exp.EQ | exp.LT | exp.LTE | exp.GT | exp.GTE):
        for field, other, flipped in (
            (node.left, node.right, False),
            (node.right, node.left, True),
        ):
            if (path := _path(field)) and (value := operand(other)):
                if isinstance(node, exp.EQ):
                    return Comparison(path, [value])
                below = isinstance(node, exp.LT | exp.LTE) != flipped
                return Comparison(path, high=value) if below else Comparison(path, low=value)
    return None


def _path(node: exp.Expr) -> tuple[str, ...]:
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier):
        return tuple(part.name for part in node.parts)
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        head = _path(node.this)
        return head and (*head, node.expression.name)
    return ()
