"""INSERT and COPY, into a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from facetdb.core.records import Record
from facetdb.errors import QueryError
from facetdb.models.tables.table import Table
from facetdb.sql import point
from facetdb.sql.context import Context
from facetdb.sql.dml import returning, rules
from facetdb.sql.dml.assignments import refuse_identity
from facetdb.sql.dml.conflicts import Upsert
from facetdb.sql.dml.programs import Cells
from facetdb.sql.dml.writer import Writer
from facetdb.sql.reply import Reply
from facetdb.sql.syntax.changes import Insert

_BATCH = 4096


class Plan:
    def __init__(self, table: Table, statement: Insert) -> None:
        self.picker = returning.picker(table, statement)
        self.upsert = statement.conflict and Upsert(table, statement, statement.conflict)
        self.cells = Cells([c for row in statement.rows for c in row if c], statement.prefix)
        names = targets(table, statement.columns, len(statement.rows[0])) if statement.rows else ()
        self.given = [
            [name for name, cell in zip(names, row, strict=True) if cell] for row in statement.rows
        ]
        """For each row of VALUES, the columns for which it does not say DEFAULT."""
        self.ignored = _overridden(table, statement, {n for row in self.given for n in row})


def insert(context: Context, table: Table, statement: Insert) -> Reply:
    plan = point.compiled(statement, table.container, lambda: Plan(table, statement))
    writer, own = Writer(context), rules.for_new_rows(table)
    returned = returning.Returned(statement)
    touched: set[Any] = set()
    batches = _queried(context, table, statement) if statement.query else _valued(context, plan)
    for records in batches:
        rows = own.completed(context, records)
        own.check(context, rows)
        if plan.upsert is None:
            writer.insert(table, rows)
        else:
            rows = plan.upsert.run(context, writer, rows, touched)
        returned.add(rows)
    writer.finish()
    return returned.reply(context, table, plan.picker)


def load(context: Context, table: Table, batches: Iterable[list[Record]]) -> int:
    """Insert records, which may have any of the columns, and count them."""
    writer, own, count = Writer(context), rules.for_new_rows(table), 0
    for records in batches:
        context.spend(len(records))
        rows = own.completed(context, records)
        own.check(context, rows)
        writer.insert(table, rows)
        count += len(rows)
    writer.finish()
    return count


def as_records(names: Sequence[str], batches: Iterable[Sequence[Any]]) -> Iterator[list[Record]]:
    return ([dict(zip(names, row, strict=True)) for row in batch] for batch in batches)


def targets(table: Table, listed: Sequence[str] | None, width: int | None = None) -> list[str]:
    """The columns that so many values go to."""
    names = table.names[:width] if listed is None else [table.field(name).name for name in listed]
    if len(set(names)) < len(names):
        raise QueryError("a column is named more than once").coded("42701")
    if width not in (None, len(names)):
        raise QueryError(f"INSERT has {width} values for {len(names)} columns of {table}")
    return names


def _overridden(table: Table, statement: Insert, names: Iterable[str]) -> list[str]:
    """The identity columns whose given values are to be passed over."""
    for name in names if not statement.overriding else ():
        refuse_identity(table, name, "; or say OVERRIDING SYSTEM VALUE")
    return [each.name for each in table.fields if each.identity and statement.overriding == "USER"]


def _valued(context: Context, plan: Plan) -> Iterator[list[Record]]:
    context.spend(len(plan.given))
    values = iter(plan.cells.run(context))
    records = [dict(zip(names, islice(values, len(names)), strict=True)) for names in plan.given]
    for start in range(0, len(records), _BATCH):
        yield _without(records[start : start + _BATCH], plan.ignored)


def _queried(context: Context, table: Table, statement: Insert) -> Iterator[list[Record]]:
    context.take_time()
    from facetdb.sql import evaluation

    answer = evaluation.answer(context, source_query(statement))
    listed = answer.names() if statement.by_name else statement.columns
    names = targets(table, listed, len(answer.names()))
    ignored = _overridden(table, statement, names)
    for records in as_records(names, answer.batches()):
        context.spend(len(records))
        yield _without(records, ignored)


def source_query(statement: Insert) -> str:
    query = statement.query
    return f"{statement.prefix}FROM ({query}\n)" if statement.prefix else query


def _without(records: list[Record], names: Sequence[str]) -> list[Record]:
    for name in names:
        for record in records:
            record.pop(name, None)
    return records
