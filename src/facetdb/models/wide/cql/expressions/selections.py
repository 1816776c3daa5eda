"""The list of a SELECT: from stored rows to the rows of its result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any

from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.expressions.compiler import failure
from facetdb.models.wide.cql.expressions.names import name_of
from facetdb.models.wide.cql.expressions.selectors import Aggregate, Row, Selector, Selectors
from facetdb.models.wide.cql.run import Heading, Run, Scope
from facetdb.models.wide.cql.schema.tables import Column, Table
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.types import TEXT, Type
from facetdb.models.wide.cql.types.jsons import json_key, json_object

Project = Callable[[Run, list[Row]], list[Row]]

_BATCH = 256
"""How many rows of a group are held at once."""


class Selection:
    def __init__(self, headings: list[Heading], project: Project, used: Selectors) -> None:
        self.headings = headings
        self.project = project
        """A row of the result for each row. It is not for a selection with aggregates."""
        self.columns: frozenset[Column] = frozenset(used.columns)
        """Those that it reads."""
        self.aggregates = bool(used.aggregates)
        self._aggregates = used.aggregates
        self._blank = (None,) * used.table.width

    def fold(self, run: Run, rows: Iterable[Row]) -> Row:
        """The row for a group, which may be empty. Plain columns show its first row."""
        first, rest = None, iter(rows)
        states = [(each, each.function.apply()) for each in self._aggregates]
        while batch := list(islice(rest, _BATCH)):
            first = first or batch[0]
            for aggregate, accumulator in states:
                _attempt(aggregate, accumulator.add, _operands(aggregate, run, batch))
        results = [_attempt(aggregate, accumulator.result) for aggregate, accumulator in states]
        return self.project(run, [(*(first or self._blank), *results)])[0]


def compile_selection(table: Table, select: tree.Select, scope: Scope) -> Selection:
    selectors = Selectors(table, scope)
    selected = select.selection or [tree.Selected(tree.Name(c.name), None) for c in table.columns]
    compiled = [selectors.selector(each.value) for each in selected]
    headings = [
        Heading(alias or name_of(value, selectors), type, table.keyspace, table.name)
        for (value, alias), (type, _) in zip(selected, compiled, strict=True)
    ]
    names = [value.name for value, _ in selected if isinstance(value, tree.Name)]
    if len(names) == len(selected):
        project = _picking([table.column(name).slot for name in names])
    else:
        project = _computing([evaluate for _, evaluate in compiled])
    if select.json:
        project = _as_json(headings, project)
        headings = [Heading("[json]", TEXT, table.keyspace, table.name)]
    return Selection(headings, project, selectors)


def compile_selector(
    table: Table, expression: tree.Expression, scope: Scope
) -> tuple[Type, Selector]:
    """For GROUP BY."""
    selectors = Selectors(table, scope)
    compiled = selectors.selector(expression)
    if selectors.aggregates:
        raise Invalid("rows cannot be grouped by an aggregate")
    return compiled


def _picking(slots: Sequence[int]) -> Project:
    adjacent = list(slots) == list(range(slots[0], slots[-1] + 1))  # As a single one is.
    pick = itemgetter(slice(slots[0], slots[-1] + 1)) if adjacent else itemgetter(*slots)
    return lambda run, rows: list(map(pick, rows))


def _computing(selectors: Sequence[Selector]) -> Project:
    return lambda run, rows: [tuple([each(run, row) for each in selectors]) for row in rows]


def _as_json(headings: Sequence[Heading], project: Project) -> Project:
    members = [(json_key(each.name), each.type.to_json) for each in headings]

    def spelled(row: Row) -> str:
        return json_object(
            (key, "null" if value is None else to_json(value))
            for (key, to_json), value in zip(members, row, strict=True)
        )

    return lambda run, rows: [(spelled(row),) for row in project(run, rows)]


def _operands(aggregate: Aggregate, run: Run, rows: list[Row]) -> list[Any]:
    operand = aggregate.operand
    return rows if operand is None else [v for row in rows if (v := operand(run, row)) is not None]


def _attempt(aggregate: Aggregate, step: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return step(*arguments)
    except ArithmeticError as error:
        raise failure(aggregate.name, aggregate.function, error) from None
