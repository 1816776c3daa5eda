"""A `Tally` as a query for DuckDB, and that query's answer as rows.

Constants go as parameters, each first made a value of its column's own type, so that DuckDB
rounds nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from facetdb.columnar.kinds import NUMBERS
from facetdb.core.columns import MAX_PRECISION, quote
from facetdb.core.tallies import (
    EACH,
    SCALARS,
    Calculation,
    Field,
    Logic,
    NearSum,
    Operand,
    Tally,
    Test,
    Total,
)
from facetdb.sql.names import ROW_KEY

if TYPE_CHECKING:
    from facetdb.sql.reading.tallying import Table

_TYPES: dict[str, tuple[type, str]] = {
    "boolean": (bool, "BOOLEAN"),
    "text": (str, "VARCHAR"),
    "objectid": (str, "VARCHAR"),
    "timestamp": (datetime, "TIMESTAMP"),
    "date": (date, "DATE"),
}
_FUNCTIONS = {
    "count": "count({})",
    "distinct": "count(DISTINCT {})",
    "sum": "sum({})",
    "min": "min({})",
    "max": "max({})",
    "values": "list({0} ORDER BY {place}) FILTER ({0} IS NOT NULL)",
}
_FEW, _MAX_PARAMETERS = 8, 500
_MAX_LISTS, _MAX_ELEMENTS = 2, 1 << 30
_MAX_DECIMAL = 10**22
"""In units of its last place. A trillion of these add up to 34 digits."""


class Inexact(Exception):
    """DuckDB would not give just what the tally asks for."""


class Grouping:
    def __init__(self, main: Table, tally: Tally) -> None:
        self.tables = [main, *(cast("Table", joined.table) for _, joined in tally.joins)]
        self.params: dict[str, Any] = {}
        self._tally = tally
        self._lists = [(each.table, (*each.path, EACH)) for each in tally.unnest]
        self._place = "r.place"
        """What orders rows as their records and elements are."""
        for n in range(len(self._lists)):
            self._place = f"({self._place}::HUGEINT * {_MAX_ELEMENTS} + r.at{n})"
        if tally.places:
            self._place = f"({', '.join(map(self._scalar, tally.places))})"
        if len(self._lists) > _MAX_LISTS * main.view.source.integer_keys:
            raise Inexact
        self._units: dict[int, float] = {}
        """For each sum of floats, by its place among the totals. See `_near_sums`."""
        keys = [self._scalar(key) for key in tally.keys]
        totals = [self._total(at, total) for at, total in enumerate(tally.totals)]
        where = self._condition(Logic("all", tally.where))
        order = [
            f"{at + 1} {'DESC' if descending else 'ASC'} NULLS {'FIRST' if first else 'LAST'}"
            for at, descending, first in tally.order
        ]
        if any(each.column - len(keys) in self._units for each in tally.order):
            raise Inexact
        if tally.as_met and keys:
            order.append(f"min({self._place})")
        self.sql = f"SELECT {', '.join(keys + totals)} FROM {self._relation()} WHERE {where}"
        if keys:
            self.sql += f" GROUP BY {', '.join(str(at + 1) for at in range(len(keys)))}"
        if order:
            self.sql += f" ORDER BY {', '.join(order)}"
        most = tally.most + 1
        self.sql += f" LIMIT {most if tally.limit is None else min(most, tally.limit)}"

    def rows(self, answer: pa.Table) -> list[tuple[Any, ...]]:
        columns, tally = [], self._tally
        for at, column in enumerate(answer.columns, -len(tally.keys)):
            function, of = tally.totals[at] if at >= 0 else ("", None)
            if at in self._units:
                columns.append(list(_near_sums(column, self._units[at])))
            elif function == "sum" and of is not None and of.kind == "integer":
                columns.append(_integers(column))
            else:
                columns.append(column.to_pylist())
        return list(zip(*columns, strict=True))

    def _relation(self) -> str:
        """The first table is `r`, with a row for each element. Its columns go by their places."""
        names = [".".join(map(quote, table.name)) for table in self.tables]
        relation = f"(SELECT {ROW_KEY} AS place, {self._columns()} FROM {names[0]}) r"
        ordered = self._tally.as_met or any(t.function == "values" for t in self._tally.totals)
        for n, each in enumerate(self._tally.unnest):
            if each.kind not in ("list", "null") or each.table is not self.tables[0]:
                raise Inexact
            items = self._field(each) if each.kind == "list" else "[]"
            added = f"unnest({items}) AS element{n}"
            if ordered:  # It takes as long as the unnesting.
                added += f", generate_subscripts({items}, 1) AS at{n}"
            relation = f"(SELECT *, {added} FROM {relation}) r"
        for n, (left, right) in enumerate(self._tally.joins, 1):
            relation += f" JOIN {names[n]} t{n} ON {self._scalar(left)} = {self._scalar(right)}"
        return relation

    def _columns(self) -> str:
        parts = self.tables[0].view.image.shape.parts
        return ", ".join(f"{quote(name)} AS c{at}" for at, (name, _) in enumerate(parts))

    def _field(self, field: Field) -> str:
        if field.kind == "null":
            return "NULL::BIGINT"
        path, table = field.path, self.tables.index(cast("Table", field.table))
        if EACH in path:
            depth = len(path) - path[::-1].index(EACH)
            start = f"r.element{self._lists.index((field.table, path[:depth]))}"
        elif table:
            depth, start = 1, f"t{table}.{quote(str(path[0]))}"
        else:
            names = [name for name, _ in self.tables[0].view.image.shape.parts]
            depth, start = 1, f"r.c{names.index(str(path[0]))}"
        return ".".join([f"({start})", *(quote(str(name)) for name in path[depth:])])

    def _scalar(self, operand: Operand) -> str:
        if isinstance(operand, Calculation):
            left, right = self._scalar(operand.left), self._scalar(operand.right)
            return f"({left} {operand.operator} {right})"
        if not isinstance(operand, Field):
            places = -int(operand.as_tuple().exponent) if type(operand) is Decimal else 0
            kind = {float: "DOUBLE", Decimal: f"DECIMAL(18, {places})"}.get(type(operand), "BIGINT")
            return self._parameter(format(operand, "f" if places else ""), kind)
        if operand.kind not in SCALARS:
            raise Inexact
        return self._field(operand)

    def _total(self, at: int, total: Total) -> str:
        function, of = total
        if of is None:
            return "count(*)"
        value = self._field(of) if function == "count" and type(of) is Field else self._scalar(of)
        if function != "sum" or of.kind in ("integer", "null"):
            return _FUNCTIONS[function].format(value, place=self._place)
        if of.kind == "decimal" and of.bound * 10**of.scale <= _MAX_DECIMAL:
            return f"sum({value})"
        if of.kind != "float" or of.bound > 1 << 900 or "beyond decimal" in of.facts:
            raise Inexact
        unit = self._units[at] = 2.0 ** (of.bound.bit_length() - 62)
        units = f"({value} * {1 / unit:.17e})"
        whole = f"CAST({units} AS BIGINT)"
        parts = f"sum({units} - {whole})"
        sizes = f"d: max(abs({value})), e: min(abs(nullif({value}, 0)))"
        return f"{{a: sum({whole}), b: {parts}, c: count({value}), {sizes}}}"

    def _condition(self, condition: Test | Logic) -> str:
        if isinstance(condition, Logic):
            parts = list(map(self._condition, condition.parts))
            if condition.operator == "all":
                return f"({' AND '.join(parts) or 'true'})"
            either = f"({' OR '.join(parts) or 'false'})"
            return either if condition.operator == "any" else f"({either} IS NOT TRUE)"
        field, relation, constant = condition
        if relation == "null":
            return f"({self._field(field)} IS NULL)"
        column = self._scalar(field)
        if field.kind == "null":
            return "false"
        if relation == "in":
            return self._among(field, constant)
        floor, exact = _at_most(field, constant)
        if exact:
            return f"({column} {relation} {self._parameter(floor, _type(field))})"
        if relation in ("=", "<>"):
            return "false" if relation == "=" else f"({column} IS NOT NULL)"
        side = ">" if relation[0] == ">" else "<="
        return f"({column} {side} {self._parameter(floor, _type(field))})"

    def _among(self, field: Field, constants: Sequence[Any]) -> str:
        values = [value for value, exact in (_at_most(field, c) for c in constants) if exact]
        if len(values) > _FEW:
            listed = f"SELECT unnest({self._parameter(values, _type(field) + '[]')})"
        else:
            listed = ", ".join(self._parameter(value, _type(field)) for value in values)
        return f"({self._field(field)} IN ({listed}))" if values else "false"

    def _parameter(self, value: Any, kind: str) -> str:
        if len(self.params) == _MAX_PARAMETERS:
            raise Inexact
        self.params[name := f"p{len(self.params)}"] = value
        return f"CAST(${name} AS {kind})"


def _type(field: Field) -> str:
    if field.kind == "decimal":
        digits = 18 if field.bound * 10**field.scale <= 10**9 else MAX_PRECISION
        return f"DECIMAL({digits}, {field.scale})"
    return {"integer": "BIGINT", "float": "DOUBLE"}.get(field.kind) or _TYPES[field.kind][1]


def _at_most(field: Field, constant: Any) -> tuple[Any, bool]:
    """The greatest value of the column's type that is not above a constant, and if it is equal."""
    if field.kind not in NUMBERS:
        if type(constant) is not _TYPES[field.kind][0] or getattr(constant, "tzinfo", None):
            raise Inexact
        if type(constant) is str and constant.encode(errors="replace").decode() != constant:
            raise Inexact
        return constant, True
    if type(constant) is bool or not isinstance(constant, int | float | Decimal):
        raise Inexact
    if not Decimal(constant).is_finite() or not -300 < Decimal(constant).adjusted() < 300:
        raise Inexact
    number = Fraction(constant)
    if field.kind == "float":
        nearest = float(number)
        floor = math.nextafter(nearest, -math.inf) if nearest > number else nearest
        return floor, floor == number
    units = math.floor(number * 10**field.scale)
    if abs(units) >= (1 << 63 if field.kind == "integer" else 10**18):
        raise Inexact
    exact = units == number * 10**field.scale
    return units if field.kind == "integer" else str(Decimal(f"{units}e-{field.scale}")), exact


def _integers(sums: pa.ChunkedArray) -> list[Any]:
    """DuckDB gives them to Arrow as decimals, which are slow to become Python's."""
    try:
        found: list[Any] = sums.cast(pa.int64()).to_pylist()
    except pa.ArrowInvalid:
        found = [text and int(text) for text in sums.cast(pa.string()).to_pylist()]
    return found


def _near_sums(column: pa.ChunkedArray, unit: float) -> Iterator[NearSum | None]:
    """Each float is split exactly into whole units, of which it has under 2**62, and half a unit
    at most. The former are added as integers, so only the sum of the latter is rounded. Not even
    that is, if it fits in 53 bits beside the last bit of the smallest float."""
    wholes, *others = column.flatten()
    rest = (each.to_pylist() for each in others)
    for whole, parts, count, largest, smallest in zip(_integers(wholes), *rest, strict=True):
        if not count:
            yield None
            continue
        high = float(whole)
        low = (whole - int(high)) + parts
        exact = smallest is None or 2048 * count * unit <= smallest
        doubt = 0.0 if exact else (count * count + 2 * abs(low)) * 2.0**-52
        yield NearSum(high * unit, low * unit, doubt * unit, count, largest)
