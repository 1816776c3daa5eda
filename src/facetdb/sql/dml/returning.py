"""What a statement says of the rows that it has changed: their number, and its RETURNING list."""

from __future__ import annotations

from collections.abc import Sequence

from facetdb.core.columns import quote
from facetdb.core.records import Record
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.table import Table
from facetdb.sql.context import Context
from facetdb.sql.names import internal
from facetdb.sql.point import Picker, attempt
from facetdb.sql.reply import Reply
from facetdb.sql.syntax.changes import Change


def picker(table: Table, statement: Change) -> Picker | None:
    outputs = statement.returning
    return outputs and attempt(Picker, table, statement.alias, outputs)


def query(statement: Change, table: str) -> str:
    assert statement.returning is not None
    listed, alias = statement.returning.text, quote(statement.alias)
    return f"{statement.prefix}SELECT {listed}\nFROM {table} AS {alias}"


class Returned:
    __slots__ = ("_count", "_records", "_statement")

    def __init__(self, statement: Change) -> None:
        self._statement, self._count = statement, 0
        self._records: list[Record] = []

    def add(self, records: Sequence[Record]) -> None:
        self._count += len(records)
        if self._statement.returning is not None:
            self._records += records

    def reply(self, context: Context, table: Table, quick: Picker | None) -> Reply:
        statement = self._statement
        if statement.returning is None:
            return Reply(statement.tag, self._count)
        if table.veil is not None:  # New rows have the values that were given or drawn for them.
            self._records = list(map(table.veil.blanked, self._records))
        if quick is not None:
            return Reply(statement.tag, self._count, quick.columns, quick.rows(self._records))
        context.take_time()
        from facetdb.sql import evaluation, functions

        given = {"returned": functions.computed("returned", table.columns, self._records)}
        text = query(statement, internal("returned"))
        try:
            columns, answer = evaluation.table(context, text, given)
        except QueryError as error:
            if getattr(statement, "others", "") and error.sqlstate in ("42P01", "42703"):
                raise Unsupported(f"RETURNING sees only the columns of {table}: {error}") from None
            raise
        if len(answer) != self._count:
            raise QueryError("RETURNING must give one row for each row").coded("42803")
        rows = [row for batch in answer.batches() for row in batch]
        return Reply(statement.tag, self._count, columns, rows)
