"""Expressions that are evaluated for rows at hand: by formulas if they can be, else by DuckDB."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from facetdb.core.columns import Column, quote
from facetdb.core.records import Record
from facetdb.errors import QueryError
from facetdb.models.tables.cells import Misfit
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.formulas import Compiler, Run
from facetdb.sql.context import Context
from facetdb.sql.names import ROW_KEY, drawn_by, internal
from facetdb.sql.point import attempt
from facetdb.sql.result import Row
from facetdb.sql.syntax.common import Expression

_CELLS_A_QUERY = 500
_NO_COLUMNS = Compiler({})
_NO_ROW: Record = {}


def as_excluded(table: str) -> str:
    """A source with one column, `excluded`, which holds a whole row of the table."""
    whole = quote("facetdb row")
    return f"(SELECT {whole} AS excluded FROM {table} AS {whole})"


def formula(compiler: Compiler, expression: Expression, *, condition: bool = False) -> Run | None:
    if expression.node is None:
        return None
    if condition:
        return attempt(compiler.condition, expression.node)
    made = attempt(compiler.compile, expression.node)
    return None if made is None else made.run


class Program:
    """One expression over some columns. With a `proposal`, `excluded` is a second row of them."""

    def __init__(
        self,
        columns: Sequence[Column],
        alias: str,
        expression: Expression,
        *,
        condition: bool = False,
        proposal: bool = False,
        prefix: str = "",
    ) -> None:
        compiler = Compiler({column.name: column for column in columns}, alias, proposal=proposal)
        self.formula = formula(compiler, expression, condition=condition)
        self._columns, self._condition = columns, condition
        key = f"{quote(alias or 'row')}.{ROW_KEY}"
        rows = f"{internal('rows')} AS {quote(alias or 'row')}"
        if proposal:
            rows += f" JOIN {as_excluded(internal('proposed'))} ON excluded.{ROW_KEY} = {key}"
        self.text = f"{prefix}SELECT ({expression.text}\n), {key} FROM {rows} ORDER BY 2"

    def run(
        self, context: Context, rows: Sequence[Record], proposed: Sequence[Record] = ()
    ) -> list[Any]:
        if (run := self.formula) is not None:
            both: Sequence[Any] = rows
            if proposed:
                tagged = ({("excluded", name): v for name, v in row.items()} for row in proposed)
                both = [row | other for row, other in zip(rows, tagged, strict=True)]
            try:
                return [run(row, context) for row in both]
            except Misfit:
                pass
        return self.evaluate(context, rows, proposed) if rows else []

    def evaluate(
        self, context: Context, rows: Sequence[Record], proposed: Sequence[Record] = ()
    ) -> list[Any]:
        """By DuckDB, which finds what is wrong with the expression even if there are no rows."""
        context.take_time()
        from facetdb.sql import evaluation, functions

        given = {
            name: functions.computed(name, self._columns, list(records), keyed=True)
            for name, records in (("rows", rows), ("proposed", proposed))
        }
        answer = evaluation.answer(context, self.text, given)
        if self._condition and answer.types[0].id not in ("boolean", "null"):
            raise QueryError(f"a condition must be BOOLEAN, not {answer.types[0]}").coded("42804")
        if len(answer) != len(rows):
            raise QueryError("this expression must give one value for each row").coded("42803")
        return [row[0] for batch in answer.batches() for row in batch]


class Default(Program):
    """A column's default. Whoever may write its table may draw from the sequences that it names."""

    def __init__(self, text: str) -> None:
        drawn = list(drawn_by(text))
        # A cast to regclass would ask the catalog, which lists only what the user may read.
        bare = lexer.edited(text, [(each.end, end, "") for each, end in drawn])
        super().__init__((), "", Expression.of(bare))
        self._sequences = {each.value for each, _ in drawn}

    def run(
        self, context: Context, rows: Sequence[Record], proposed: Sequence[Record] = ()
    ) -> list[Any]:
        context.lent = self._sequences
        try:
            return Program.run(self, context, [_NO_ROW] * len(rows))
        finally:
            context.lent = ()


class Cells:
    """Expressions that name no column, as those of VALUES."""

    def __init__(self, expressions: Sequence[Expression], prefix: str = "") -> None:
        self._expressions, self._prefix = expressions, prefix
        self._formulas = [formula(_NO_COLUMNS, each) for each in expressions]
        self.is_plain = None not in self._formulas

    def run(self, context: Context) -> list[Any]:
        values: list[Any] = []
        left = []
        for run in self._formulas:
            try:
                if run is None:
                    raise Misfit
                values.append(run(_NO_ROW, context))
            except Misfit:
                left.append(len(values))
                values.append(None)
        for start in range(0, len(left), _CELLS_A_QUERY):
            places = left[start : start + _CELLS_A_QUERY]
            listed = ", ".join(f"({self._expressions[at].text}\n)" for at in places)
            for at, value in zip(places, self._one_row(context, listed), strict=True):
                values[at] = value
        return values

    def _one_row(self, context: Context, listed: str) -> Row:
        context.take_time()
        from facetdb.sql import evaluation

        answer = evaluation.answer(context, f"{self._prefix}SELECT {listed}")
        if len(answer) != 1:
            raise QueryError("each expression of VALUES must give one value").coded("21000")
        return next(answer.batches())[0]
