"""UPDATE and DELETE, of a table's rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from facetdb.core.records import Record
from facetdb.models.tables.table import Table
from facetdb.sql import point
from facetdb.sql.context import Context
from facetdb.sql.dml import assignments, returning, rules, selection
from facetdb.sql.dml.programs import Default, Program
from facetdb.sql.dml.writer import Writer
from facetdb.sql.reply import Reply
from facetdb.sql.result import Row
from facetdb.sql.syntax.changes import Delete, Update

_Matches = tuple[list[tuple[bytes, Record]], Sequence[Row]]
"""Rows with their keys, and for each the values that DuckDB has worked out."""


class Plan:
    """What formulas can compute is computed from each row as it is stored, and keeps its scale."""

    def __init__(self, table: Table, statement: Update | Delete) -> None:
        self.picker = returning.picker(table, statement)
        self.programs: dict[str, Program] = {}
        self.selected: dict[str, str] = {}
        listed = statement.assignments if isinstance(statement, Update) else ()
        for name, value in assignments.resolved(table, listed).items():
            if isinstance(value, Default):
                self.programs[name] = value
                continue
            program = Program(table.columns, statement.alias, value)
            qualified = value.node and all(
                n.kind != "column" or n.value[0] for n in value.node.walk()
            )
            if program.formula is not None and (qualified or not statement.others):
                self.programs[name] = program
            else:
                self.selected[name] = value.text
        self.names = [*self.programs, *self.selected]
        self.finder = None
        if statement.where and statement.where.node and not (statement.others or self.selected):
            self.finder = point.attempt(point.Finder, table, statement.alias, statement.where.node)


def planned(table: Table, statement: Update | Delete) -> Plan:
    return point.compiled(statement, table.container, lambda: Plan(table, statement))


def update(context: Context, table: Table, statement: Update) -> Reply:
    plan, own = planned(table, statement), rules.of(table)
    writer, returned, matched = Writer(context), returning.Returned(statement), False
    for pairs, selected in _matches(context, table, statement, plan):
        olds = [old for _, old in pairs]
        columns = [program.run(context, olds) for program in plan.programs.values()]
        changes = [
            (key, old, own.assigned(context, old.copy(), plan.names, (*values, *others)))
            for (key, old), others, *values in zip(pairs, selected, *columns, strict=True)
        ]
        writer.update(table, changes)
        returned.add([new for _, _, new in changes])
        matched |= bool(changes)
    if not matched:
        assignments.refuse_misfits(context, table, statement.assignments)
    writer.finish()
    return returned.reply(context, table, plan.picker)


def delete(context: Context, table: Table, statement: Delete) -> Reply:
    plan, writer, returned = (
        planned(table, statement),
        Writer(context),
        returning.Returned(statement),
    )
    for pairs, _ in _matches(context, table, statement, plan):
        writer.delete(table, pairs)
        returned.add([old for _, old in pairs])
    writer.finish()
    return returned.reply(context, table, plan.picker)


def _matches(
    context: Context, table: Table, statement: Update | Delete, plan: Plan
) -> Iterator[_Matches]:
    if plan.finder is not None and (found := point.attempt(plan.finder.run, context)) is not None:
        context.spend(len(found))
        yield found, [()] * len(found)
        return
    for batch in selection.matches(context, table, statement, list(plan.selected.values())):
        stored = context.txn.get_many(batch)
        yield [(key, table.decode(key, stored[key])) for key in batch], list(batch.values())
