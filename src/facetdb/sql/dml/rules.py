"""What each row of a table must meet by itself: its types, NOT NULL and CHECK; and its defaults."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from facetdb.core.catalog import Container
from facetdb.core.records import Record
from facetdb.errors import ConstraintViolation, Error, QueryError
from facetdb.models.tables import casts
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Check, Field
from facetdb.models.tables.language import lexer, mentions
from facetdb.models.tables.table import Table, spell_values
from facetdb.sql.context import Context
from facetdb.sql.dml.programs import Default, Program
from facetdb.sql.syntax.common import Expression

_NO_ROW: Record = {}


class Rules:
    def __init__(self, container: Container) -> None:
        self.table = table = tables.of(container)
        self._casts = {f.name: (casts.assigner(f.type), f.nullable) for f in table.fields}
        self._defaults = {f.name: Default(f.default) for f in table.fields if f.default}
        checks = [(check, condition(table, check)) for check in table.definition.checks]
        self._checks = [each for each in checks if not _reads_hidden(table, each[0])]
        self._hidden_checks = [each for each in checks if each not in self._checks]

    def defaults(self, context: Context, name: str, count: int) -> list[Any]:
        program = self._defaults.get(name)
        return program.run(context, [_NO_ROW] * count) if program else [None] * count

    def completed(self, context: Context, records: Sequence[Record]) -> list[Record]:
        """New rows. A column that a record leaves out gets its default, and a null stays null."""
        for name, program in self._defaults.items():
            if lacking := [record for record in records if name not in record]:
                made = program.run(context, [_NO_ROW] * len(lacking))
                for record, value in zip(lacking, made, strict=True):
                    record[name] = value
        names = self.table.names
        return [self.assigned(context, {}, names, map(record.get, names)) for record in records]

    def assigned(
        self, context: Context, row: Record, names: Iterable[str], values: Iterable[Any]
    ) -> Record:
        """`row`, changed in its place."""
        zone, known, lacking = context.zone, self._casts, None
        for name, value in zip(names, values, strict=True):
            assign, nullable = known[name]
            if value is not None:
                try:
                    value = assign(value, zone)
                except QueryError as error:
                    raise misfit(self.table, self.table.field(name), error) from None
            elif not nullable:
                lacking = lacking or name
            row[name] = value
        if lacking is not None:
            raise self.table.null_refusal(lacking)
        return row

    def check(self, context: Context, rows: Sequence[Record]) -> None:
        """Against the CHECKs that need no hidden column."""
        for check, program in self._checks:
            enforce(context, self.table, check, program, rows)

    def check_hidden(self, context: Context, rows: Sequence[Record]) -> None:
        """Whole rows against the others, within `as_system`. Its errors may quote the rows."""
        for check, program in self._hidden_checks:
            enforce(context, self.table, check, program, rows)


def of(table: Table) -> Rules:
    return table.container.derived(Rules)


def for_new_rows(table: Table) -> Rules:
    """The user gives the hidden columns of those too."""
    return table.container.whole.derived(Rules)


def condition(table: Table, check: Check) -> Program:
    return Program(table.columns, table.name, Expression.of(check.condition), condition=True)


def enforce(
    context: Context, table: Table, check: Check, program: Program, rows: Sequence[Record]
) -> None:
    verdicts = program.run(context, rows)
    if False in verdicts:
        row, named = rows[verdicts.index(False)], mentions.names(check.condition)
        shown = [name for name in table.names if name.casefold() in named]
        raise ConstraintViolation(
            f'violates check constraint "{check.name}": a row of {table.label} with '
            f"{spell_values(shown, [row[name] for name in shown])} fails {check.condition}"
        ).coded("23514", **table.subject(constraint=check.name))


def _reads_hidden(table: Table, check: Check) -> bool:
    """The table's own name stands for the whole row, and COLUMNS may choose any."""
    risky = {name.casefold() for name in (*table.hidden, table.name, "COLUMNS", "#")}
    named = (t.value.casefold() for t in lexer.tokens(check.condition) if t.kind != lexer.STRING)
    return bool(table.hidden) and not risky.isdisjoint(named)


def misfit(table: Table, field: Field, error: Error) -> Error:
    kind = ConstraintViolation if error.sqlstate == "22001" else QueryError
    said = kind(f"{field.name} of {table.label}: {error}")
    return said.coded(error.sqlstate, **table.subject(column=field.name))
