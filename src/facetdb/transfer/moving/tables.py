"""Making tables from what a relational source says of its own, in FacetDB's SQL.

A column gets the first of its types that holds every one of its values, which takes a first reading
of the columns in doubt. Each definition is a statement by itself, so one that is refused is listed
and costs no other. Indexes are made while their tables are empty, and need no memory to build.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from facetdb.core import catalog
from facetdb.core.columns import ColumnType, quote
from facetdb.errors import ConstraintViolation, DuplicateKey, Error, InvalidArgument
from facetdb.models.tables import lifecycle
from facetdb.models.tables import table as tables
from facetdb.models.tables.language import types
from facetdb.transfer.files import show
from facetdb.transfer.moving.move import NOTHING, Move, batches, label

Convert = Callable[[Any], Any]
"""From the source's value to that of a type. It raises an `Error` unless nothing is lost."""

_MERGED = " Two values of the source, such as 1 and '1', are equal in one type; change either."


@dataclass
class Column:
    name: str
    declared: str
    """Its type as the source spells it, or empty if any of `types` is as good."""
    types: list[str]
    """As FacetDB spells them, the best first. The last holds anything."""
    required: bool = False
    in_doubt: bool = True
    """Whether a value may not fit the first type that FacetDB has."""
    is_faithful: bool = True
    """Whether the first of `types` means what `declared` does."""
    became_text: bool = False
    """Set by `load`."""


class Statement(NamedTuple):
    subject: str
    text: str


@dataclass
class Table:
    namespace: str
    name: str
    rows: Callable[[Sequence[Column]], Iterable[Sequence[Any]]]
    count: Callable[[], int]
    columns: list[Column] = field(default_factory=list)
    before: list[Statement] = field(default_factory=list)
    """Keys, indexes and defaults, which are run while it is empty."""
    references: list[Statement] = field(default_factory=list)
    """Foreign keys, which wait for the keys of every table."""
    after: list[Statement] = field(default_factory=list)
    """What judges or needs its rows."""
    serials: dict[str, str] = field(default_factory=dict)
    """For a column, the sequence that is dropped with it."""

    def __str__(self) -> str:
        return label(self.namespace, self.name)

    @property
    def sql(self) -> str:
        return f"{quote(self.namespace)}.{quote(self.name)}"

    def alter(self, subject: str, action: str) -> Statement:
        return Statement(f"{subject} of {self}", f"ALTER TABLE {self.sql} {action}")

    def alter_column(self, subject: str, column: str, action: str) -> Statement:
        text = f"ALTER TABLE {self.sql} ALTER COLUMN {quote(column)} {action}"
        return Statement(f"{subject} of {self}.{column}", text)


def run(move: Move, statements: Iterable[Statement]) -> None:
    for subject, text in statements:
        move.attempt(subject, partial(move.sql, text))


def load(
    move: Move,
    places: Iterable[tuple[str, str]],
    every: Sequence[Table],
    views: Sequence[Statement],
    converter: Callable[[ColumnType], Convert],
) -> list[Statement]:
    """`places` are of all the source's tables and views. Give the views that were made."""
    counted = Counter((namespace.casefold(), name.casefold()) for namespace, name in places)
    shared = {name for (_, name), count in counted.items() if count > 1}
    made = []
    for table in every:
        chosen = _choose_types(move, table, converter)
        columns = (
            f"{quote(column.name)} {kind}{' NOT NULL' * column.required}"
            for column, kind in zip(table.columns, chosen, strict=True)
        )
        text = f"CREATE TABLE {table.sql} ({', '.join(columns)})"
        if move.attempt(f"the table {table}", partial(move.sql, text), is_data=True):
            run(move, table.before)
            _own_sequences(move, table)
            made.append(table)
    for table in made:
        run(move, _unambiguous(move, table.references, shared))
    for table in made:
        _fill(move, table, converter)
    for table in made:
        run(move, table.after)
        _verify_references(move, table)
    return _create_views(move, _unambiguous(move, views, shared))


def _unambiguous(move: Move, statements: Sequence[Statement], shared: set[str]) -> list[Statement]:
    """Where two of the source's names are one here, a statement could bind to the wrong table."""
    kept = []
    for statement in statements:
        text = statement.text.casefold().replace('""', '"')
        for name in sorted(shared):
            if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text):
                move.leave(statement.subject, f"it names {name}, which here could be either of two")
                break
        else:
            kept.append(statement)
    return kept


def _create_views(move: Move, views: Sequence[Statement]) -> list[Statement]:
    """A view may read another, so those that fail are tried again while any succeeds."""
    waiting = list(views)
    while True:
        refusals = [(view, move.refusal(partial(move.sql, view.text))) for view in waiting]
        failed = [(view, error) for view, error in refusals if error is not None]
        if len(failed) == len(waiting):
            break
        waiting = [view for view, _ in failed]
    for view, error in failed:
        move.leave(view.subject, error)
    return [view for view in views if view not in waiting]


def _choose_types(
    move: Move, table: Table, converter: Callable[[ColumnType], Convert]
) -> list[str]:
    left: dict[str, dict[str, Convert]] = {column.name: {} for column in table.columns}
    why: dict[str, str] = {}
    for column in table.columns:
        for kind in column.types:
            try:
                left[column.name][kind] = converter(types.named(kind))
            except Error:
                why.setdefault(column.name, "FacetDB has no such type")
    doubted = [each for each in table.columns if each.in_doubt and len(left[each.name]) > 1]
    for done, row in enumerate(table.rows(doubted) if doubted else ()):
        if not done % 10_000:
            move.tell(str(table), done, 0, "Reading")
        for column, value in zip(doubted, row, strict=True):
            for kind, convert in list(left[column.name].items())[:-1] if value is not None else ():
                try:
                    convert(value)
                except Error:
                    del left[column.name][kind]
                    if kind == column.types[0]:
                        why[column.name] = f"it has the value {show(value)}"
    chosen = [next(iter(left[column.name])) for column in table.columns]
    for column, kind in zip(table.columns, chosen, strict=True):
        if column.declared and not (kind == column.types[0] and column.is_faithful):
            reason = why.get(column.name, "FacetDB has no such type")
            said = f"it was {column.declared} and is {kind}, since {reason}"
            move.change(f"{table}.{column.name}", said)
            column.became_text = kind.startswith("TEXT")
    return chosen


def _stored(move: Move, table: Table) -> tables.Table:
    container = catalog.entry(move.txn, table.namespace, table.name)
    assert container is not None
    return tables.of(container)


def _own_sequences(move: Move, table: Table) -> None:
    stored = _stored(move, table)
    fields = tuple(
        each._replace(sequence=table.serials.get(each.name, each.sequence))
        for each in stored.definition.fields
    )
    lifecycle.redefine(move.txn, stored, replace(stored.definition, fields=fields))


def _fill(move: Move, table: Table, converter: Callable[[ColumnType], Convert]) -> None:
    stored, name, written = _stored(move, table), str(table), 0
    converts = [(column.name, converter(column.type)) for column in stored.columns]
    expected = table.count()
    for batch in batches(table.rows(table.columns), _size):
        records = [
            {
                column: None if value is None else convert(value)
                for (column, convert), value in zip(converts, row, strict=True)
            }
            for row in batch
        ]
        try:
            stored.add(move.txn, records)
        except (ConstraintViolation, InvalidArgument) as error:
            said = f"a row of {name} cannot be stored: {error}. {NOTHING}."
            raise type(error)(said + _MERGED * isinstance(error, DuplicateKey)) from None
        written += len(records)
        move.tell(name, written, expected)
    move.verify(name, "row", written, stored.count(move.txn), expected, live=False)


def _verify_references(move: Move, table: Table) -> None:
    """A source may never have enforced one."""
    for reference in _stored(move, table).definition.references:
        verify = partial(lifecycle.verify_reference, move.txn, _stored(move, table), reference)
        if not move.attempt(f"the foreign key {reference.name} of {table}", verify):
            lifecycle.drop_reference(move.txn, _stored(move, table), reference)


def _size(row: Sequence[Any]) -> int:
    return sum(len(value) for value in row if type(value) in (str, bytes))
