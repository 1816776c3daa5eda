"""Plain expressions as closures over one row, which take a microsecond where DuckDB takes 1,000.

A formula gives the value that DuckDB would, or raises `Misfit`: when it is compiled, for what it
never handles, and when it runs, for a value of another type or an overflow. So a mistake of
omission here costs only time.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from datetime import datetime, tzinfo
from decimal import Context, Decimal
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from facetdb.core import columns
from facetdb.core.columns import INTEGER_BITS, Column, ColumnType, fold
from facetdb.core.records import Record
from facetdb.errors import QueryError
from facetdb.models.tables import casts
from facetdb.models.tables.cells import Misfit, fitter
from facetdb.models.tables.language import functions
from facetdb.models.tables.language.expressions import MATCHES, Node


class Surroundings(Protocol):
    """What a formula may ask of its statement."""

    params: Any

    @property
    def zone(self) -> tzinfo: ...
    @property
    def now(self) -> datetime: ...
    def next_value(self, sequence: str) -> int: ...
    def random_uuid(self) -> UUID: ...


Run = Callable[[Record, Surroundings], Any]


class Formula(NamedTuple):
    run: Run
    type: ColumnType | None
    """None for a literal or a parameter, which takes its type from what it meets."""


_EXACT = Context(prec=200)
_TESTS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC = {
    "+": (operator.add, _EXACT.add),
    "-": (operator.sub, _EXACT.subtract),
    "*": (operator.mul, _EXACT.multiply),
}
_FAMILIES = {
    **dict.fromkeys((*INTEGER_BITS, "DECIMAL", "NUMERIC"), "exact"),
    **dict.fromkeys(("CHAR", "VARCHAR"), "text"),
    **{name: name for name in ("BOOLEAN", "DOUBLE", "BLOB", "UUID")},
    **{name: name for name in ("DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ")},
}
"""The types that Python orders as SQL does, but for NaN."""


class Compiler:
    """For the rows of one table, which the statement knows as `alias`."""

    def __init__(self, known: Mapping[str, Column], alias: str = "", *, proposal: bool = False):
        """With a `proposal`, a row also has ("excluded", name) for each column."""
        self._known = {fold(name): column for name, column in known.items()}
        self._alias, self._proposal = fold(alias), proposal

    def compile(self, node: Node) -> Formula:
        if node.kind in _TESTS:
            return self._comparison(node)
        if node.kind in ("+", "-") and node.parts[1][:2] == ("cast", columns.INTERVAL):
            return self._shift(node)
        if node.kind in _ARITHMETIC:
            return self._arithmetic(node)
        if node.kind not in _METHODS:
            raise Misfit
        return _METHODS[node.kind](self, node)

    def condition(self, node: Node) -> Run:
        """It gives True, False or None."""
        return self.as_type(node, columns.BOOLEAN)

    def column(self, node: Node) -> Column:
        """The column of the row itself that a node names."""
        if node.kind != "column" or fold(node.value[0]) not in ("", self._alias):
            raise Misfit
        if (column := self._known.get(fold(node.value[1]))) is None:
            raise Misfit
        return column

    def as_type(self, node: Node, kind: ColumnType) -> Run:
        """A formula whose values compare in Python with those of `kind` as they do in SQL."""
        return _meeting(self.compile(node), kind)

    def listed(self, node: Node, kind: ColumnType) -> Run:
        """The values that an IN or an ANY offers, as a list."""
        if node.kind == "in":
            items = [self.as_type(part, kind) for part in node.parts[1:]]
            return lambda row, at: [item(row, at) for item in items]
        given, adopt = self.compile(node.parts[1]), _adopter(kind)
        if given.type is not None and _FAMILIES.get(_element(given.type).name) != _family(kind):
            raise Misfit

        def run(row: Record, at: Surroundings) -> list[Any]:
            if type(values := given.run(row, at)) is not list:
                raise Misfit
            return [None if value is None else adopt(value, at) for value in values]

        return run

    def _column(self, node: Node) -> Formula:
        key: Any
        if self._proposal and fold(node.value[0]) == "excluded":
            column = self.column(node._replace(value=("", node.value[1])))
            key = "excluded", column.name
        else:
            column = self.column(node)
            key = column.name
        return Formula(lambda row, _: row[key], column.type)

    def _constant(self, node: Node) -> Formula:
        value = node.value
        return Formula(lambda row, _: value, None)

    def _parameter(self, node: Node) -> Formula:
        key = node.value
        return Formula(lambda _, at: at.params[key], None)

    def _cast(self, node: Node) -> Formula:
        inner, kind = self.compile(node.parts[0]), node.value
        if inner.type is not None and inner.type.name != kind.name and node.parts[0].kind != "now":
            raise Misfit
        cast = casts.explicit(kind)
        return Formula(_strictly(inner.run, lambda value, at: cast(value, at.zone)), kind)

    def _negative(self, node: Node) -> Formula:
        inner = self.compile(node.parts[0])
        fit = _fitting(inner.type) if inner.type else lambda value: value

        def negate(value: Any, _: Surroundings) -> Any:
            if type(value) not in (int, float, Decimal):
                raise Misfit
            return fit(_EXACT.minus(value) if type(value) is Decimal else -value)

        return Formula(_strictly(inner.run, negate), inner.type)

    def _arithmetic(self, node: Node) -> Formula:
        kind, left, right = self._pair(node)
        if _family(kind) not in ("exact", "DOUBLE"):
            raise Misfit
        (plain, exact), fit = _ARITHMETIC[node.kind], _fitting(kind)

        def run(row: Record, at: Surroundings) -> Any:
            one, other = left(row, at), right(row, at)
            if one is None or other is None:
                return None
            if type(one) is Decimal or type(other) is Decimal:
                return fit(exact(one, other))
            result = plain(one, other)
            if abs(result) == math.inf and math.isfinite(one) and math.isfinite(other):
                said = f"{one} {node.kind} {other} is out of range for DOUBLE"
                raise QueryError(said).coded("22003")  # DuckDB would make it infinite.
            return fit(result)

        return Formula(run, kind if kind.name != "DECIMAL" else columns.NUMERIC)

    def _division(self, node: Node) -> Formula:
        """Of integers, towards zero."""
        kind, left, right = self._pair(node)
        if kind.name not in INTEGER_BITS:
            raise Misfit
        fit, remainder = fitter(kind), node.kind == "%"

        def run(row: Record, at: Surroundings) -> Any:
            one, other = left(row, at), right(row, at)
            if one is None or other is None:
                return None
            if type(one) is not int or type(other) is not int or not other:
                raise Misfit
            whole = fit(abs(one) // abs(other) * (1 if (one < 0) == (other < 0) else -1))
            return one - whole * other if remainder else whole

        return Formula(run, kind)

    def _of_two_texts(self, node: Node) -> Formula:
        left, right = (self.as_type(part, columns.VARCHAR) for part in node.parts)
        if node.kind == "||":
            return Formula(_of_both(left, right, lambda a, b, _: a + b), columns.VARCHAR)
        sign, kind = node.kind, self.compile(node.parts[0]).type
        if kind is not None and kind.name == "CHAR" and node.parts[0].kind == "column":
            left = _strictly(left, lambda text, _: text.ljust(kind.size))
        return Formula(
            _of_both(left, right, lambda a, b, _: functions.matches(sign, a, b)), columns.BOOLEAN
        )

    def _shift(self, node: Node) -> Formula:
        (moment, kind), sign = self.compile(node.parts[0]), 1 if node.kind == "+" else -1
        if kind is None or kind.name not in ("TIMESTAMP", "TIMESTAMPTZ"):
            raise Misfit
        span = self.compile(node.parts[1]).run
        run = _of_both(moment, span, lambda a, b, at: functions.shifted(a, b, sign, at.zone))
        return Formula(run, ColumnType(kind.name))

    def _comparison(self, node: Node) -> Formula:
        (_, left, right), test = self._pair(node), _TESTS[node.kind]

        def run(row: Record, at: Surroundings) -> bool | None:
            one, other = left(row, at), right(row, at)
            return None if one is None or other is None else bool(test(one, other))

        return Formula(run, columns.BOOLEAN)

    def _pair(self, node: Node) -> tuple[ColumnType, Run, Run]:
        """The type in which two operands meet, and their formulas."""
        left, right = map(self.compile, node.parts)
        kinds = [each.type for each in (left, right) if each.type is not None]
        if not kinds:
            raise Misfit
        kind = max(kinds, key=lambda each: INTEGER_BITS.get(each.name, 128))
        return kind, _meeting(left, kind), _meeting(right, kind)

    def _membership(self, node: Node) -> Formula:
        subject = self.compile(node.parts[0])
        if subject.type is None:
            raise Misfit
        own, offered = _meeting(subject, subject.type), self.listed(node, subject.type)

        def run(row: Record, at: Surroundings) -> bool | None:
            value, values = own(row, at), offered(row, at)
            if value is None:
                return None if values else False
            return value in values or (None if None in values else False)

        return Formula(run, columns.BOOLEAN)

    def _junction(self, node: Node) -> Formula:
        parts, decisive = [self.condition(part) for part in node.parts], node.kind == "OR"

        def run(row: Record, at: Surroundings) -> bool | None:
            answers = [part(row, at) for part in parts]
            return decisive if decisive in answers else None if None in answers else not decisive

        return Formula(run, columns.BOOLEAN)

    def _not(self, node: Node) -> Formula:
        return Formula(
            _strictly(self.condition(node.parts[0]), lambda v, _: not v), columns.BOOLEAN
        )

    def _null(self, node: Node) -> Formula:
        inner = self.compile(node.parts[0]).run
        return Formula(lambda row, at: inner(row, at) is None, columns.BOOLEAN)

    def _coalesce(self, node: Node) -> Formula:
        kind, left, right = self._pair(node)
        fit = _fitting(kind)

        def run(row: Record, at: Surroundings) -> Any:
            value, other = left(row, at), right(row, at)
            return value if value is not None or other is None else fit(other)

        return Formula(run, kind if kind.name != "DECIMAL" else columns.NUMERIC)

    def _text_function(self, node: Node) -> Formula:
        inner = self.as_type(node.parts[0], columns.VARCHAR)
        function, kind = functions.OF_TEXT[node.kind]
        return Formula(_strictly(inner, lambda value, _: function(value)), kind)

    def _abs(self, node: Node) -> Formula:
        inner = self.compile(node.parts[0])
        if inner.type is None or _family(inner.type) not in ("exact", "DOUBLE"):
            raise Misfit
        fit = _fitting(inner.type)
        return Formula(
            _strictly(inner.run, lambda v, _: fit(v.copy_abs() if type(v) is Decimal else abs(v))),
            inner.type,
        )

    def _now(self, node: Node) -> Formula:
        return Formula(lambda _, at: at.now, columns.TIMESTAMPTZ)

    def _random_uuid(self, node: Node) -> Formula:
        return Formula(lambda _, at: at.random_uuid(), columns.UUID)

    def _next_value(self, node: Node) -> Formula:
        kind, name, _ = node.parts[0]
        if kind not in ("constant", "regclass") or type(name) is not str:
            raise Misfit
        return Formula(lambda _, at: at.next_value(name), columns.BIGINT)


_METHODS: dict[str, Callable[[Compiler, Node], Formula]] = {
    "column": Compiler._column,
    "constant": Compiler._constant,
    "parameter": Compiler._parameter,
    "cast": Compiler._cast,
    "negative": Compiler._negative,
    **dict.fromkeys(("/", "%"), Compiler._division),
    **dict.fromkeys(("||", *MATCHES), Compiler._of_two_texts),
    **dict.fromkeys(("in", "any"), Compiler._membership),
    **dict.fromkeys(("AND", "OR"), Compiler._junction),
    "NOT": Compiler._not,
    "null": Compiler._null,
    "coalesce": Compiler._coalesce,
    **dict.fromkeys(functions.OF_TEXT, Compiler._text_function),
    "abs": Compiler._abs,
    **dict.fromkeys(("now", "transaction_timestamp"), Compiler._now),
    "gen_random_uuid": Compiler._random_uuid,
    "nextval": Compiler._next_value,
}


def _family(kind: ColumnType) -> str:
    if kind.name not in _FAMILIES:
        raise Misfit
    return _FAMILIES[kind.name]


def _element(kind: ColumnType) -> ColumnType:
    if kind.name != "LIST":
        raise Misfit
    return kind.element


def _strictly(inner: Run, function: Callable[[Any, Surroundings], Any]) -> Run:
    return lambda row, at: None if (value := inner(row, at)) is None else function(value, at)


def _of_both(left: Run, right: Run, function: Callable[[Any, Any, Surroundings], Any]) -> Run:
    def run(row: Record, at: Surroundings) -> Any:
        one, other = left(row, at), right(row, at)
        return None if one is None or other is None else function(one, other, at)

    return run


def _meeting(formula: Formula, kind: ColumnType) -> Run:
    if formula.type is not None and _family(formula.type) != _family(kind):
        raise Misfit
    pair = {each.name for each in (formula.type, kind) if each is not None and each.size}
    if pair == {"CHAR", "VARCHAR"}:  # Whether spaces count depends on the operator.
        raise Misfit
    if formula.type is not None and kind.name != "DOUBLE":
        return formula.run
    return _strictly(formula.run, _adopter(kind))


def _adopter(kind: ColumnType) -> Callable[[Any, Surroundings], Any]:
    """What a literal or a parameter becomes beside a value of `kind`. Nothing is rounded."""
    family, read = _family(kind), casts.spelled(kind)
    fit = fitter(ColumnType(kind.name)) if family not in ("exact", "text") else None

    def adopt(value: Any, at: Surroundings) -> Any:
        if type(value) is str:
            if family == "text":
                return value.rstrip(" ") if kind.name == "CHAR" else value
            value = read(value, at.zone)
        if family == "exact" and type(value) is int and value.bit_length() < 64:
            return value
        if family == "exact" and type(value) is Decimal:
            return fitter(columns.NUMERIC)(value)
        if family == "DOUBLE" and type(value) is Decimal and len(value.as_tuple().digits) < 16:
            value = float(value)
        if fit is None or value != value:
            raise Misfit
        return fit(value)

    return adopt


def _fitting(kind: ColumnType) -> Callable[[Any], Any]:
    """Checks the result of arithmetic."""
    if kind.name == "DOUBLE":
        return _finite
    if kind.name in ("DECIMAL", "NUMERIC"):
        return fitter(columns.NUMERIC)
    return fitter(ColumnType(kind.name) if kind.name != "CHAR" else columns.VARCHAR)


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise Misfit
    return value
