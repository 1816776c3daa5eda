"""What depends on the rows or the table that an import writes: foreign keys and views."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC

from facetdb.core.access import SELECT
from facetdb.core.catalog import Container
from facetdb.core.columns import Column
from facetdb.core.transaction import Transaction
from facetdb.errors import ConstraintViolation, InvalidArgument
from facetdb.models.tables import casts, dependents, references, terms, views
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Reference
from facetdb.models.tables.language import lexer
from facetdb.models.tables.lookups import Values
from facetdb.models.tables.table import Table
from facetdb.transfer.batches import Records
from facetdb.transfer.files import InputFile, refusal


class ForwardReferences:
    """A table's foreign keys to itself, judged when all is in, so rows may come in any order."""

    def __init__(self, container: Container) -> None:
        self.container = container
        """The one to insert into. It lacks those keys."""
        self._waiting: dict[Reference, dict[Values, tuple[InputFile, int]]] = {}
        if container.model == tables.MODEL:
            self._table = table = tables.of(container)
            every = table.definition.references
            self._waiting = {each: {} for each in every if each.parent == table.place}
            others = tuple(each for each in every if each not in self._waiting)
            if self._waiting:
                definition = replace(table.definition, references=others).dump()
                self.container = replace(container, definition=definition)

    def note(self, txn: Transaction, batch: Records) -> None:
        """Call it once the batch is in, when its records have their defaults."""
        for reference, waiting in self._waiting.items():
            table, file = self._table, batch.reader.file
            assign = {name: casts.assigner(table.field(name).type) for name in reference.columns}
            lines: dict[Values, int] = {}
            for record, line in zip(batch.records, batch.lines, strict=True):
                row = {
                    name: None if (value := record.get(name)) is None else cast(value, UTC)
                    for name, cast in assign.items()
                }
                try:
                    for values in references.values_of(table, reference, [row]):
                        lines.setdefault(values, line)
                except ConstraintViolation as error:
                    raise refusal(f"{file.place(line)}: {error}", ConstraintViolation) from None
            for values in references.unmatched(txn, reference, lines):
                waiting.setdefault(values, (file, lines[values]))

    def settle(self, txn: Transaction) -> None:
        for reference, waiting in self._waiting.items():
            for values in references.unmatched(txn, reference, waiting):
                file, line = waiting[values]
                try:
                    references.refuse_children(txn, self._table, reference, [values])
                except ConstraintViolation as error:
                    raise refusal(f"{file.place(line)}: {error}", ConstraintViolation) from None


def refuse_replacing(txn: Transaction, old: Container, columns: Sequence[Column] | None) -> None:
    """Raise if a foreign key leads to a table, or a view seems to need a column that would go."""
    if old.model != tables.MODEL:
        return
    table = tables.of(old)
    for child, reference in references.incoming(txn, table):
        if child.place != table.place:
            dependents.require(txn, child.place, table)
            raise refusal(
                f"{table} cannot be replaced, because {child} has the foreign key {reference.name} "
                "to it; drop that constraint first, or leave out --replace",
                InvalidArgument,
            )
    kept = table.names if columns is None else [column.name for column in columns]
    gone = {name.casefold() for name in table.names} - {name.casefold() for name in kept}
    for view in views.reading(txn, old):
        found = lexer.tokens(views.of(view).select)
        for name in (token.value for token in found if token.kind in (lexer.WORD, lexer.NAME)):
            if name.casefold() in gone:
                dependents.require(txn, (view.namespace, view.name), table, SELECT)
                raise refusal(
                    f"the view {view} reads {name} of {table}, which the new table would lack; "
                    "add that column, or drop the view first",
                    InvalidArgument,
                )


def losses(old: Table) -> list[str]:
    """A note on what a table that replaces this one does not have."""
    definition = old.definition
    lost = [
        *(each.name for each in definition.checks),
        *(each.name for each in definition.references),
        *(index.name for index in old.indexes if not index.options.get(terms.HIDDEN)),
        *(f"the default of {field.name}" for field in old.fields if field.default),
    ]
    advice = "to keep such things, TRUNCATE a table and import without --replace"
    return [f"{', '.join(lost)} went with the old table; {advice}"] if lost else []
