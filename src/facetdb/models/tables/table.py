"""A table's rows.

    (table, ROWS, primary key...) -> [value of each column, in order]
    (table, ROWS, record id)      -> the same, for a table without a primary key

A row is a dict with every column. Values are stored as `core.columns` lists them. Adding or
dropping a column rewrites no row: a stored list may end early, or have places that are not read.

Types, NOT NULL and uniqueness are kept here. CHECK and foreign keys need SQL; see `sql.dml`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

from facetdb.core import catalog, values
from facetdb.core.access import Privilege
from facetdb.core.catalog import Container, Index
from facetdb.core.indexes import IndexedSource, NewRecord
from facetdb.core.records import Conditions, Narrowing, Record, Rows
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import pack_int
from facetdb.errors import ConstraintViolation, DuplicateKey, QueryError
from facetdb.models.tables import lookups
from facetdb.models.tables.cells import Misfit, fitter, shown
from facetdb.models.tables.definition import Definition, Field
from facetdb.models.tables.terms import Ordering

if TYPE_CHECKING:
    from facetdb.models.tables.veil import TableVeil

MODEL = "table"
MAX_COLUMNS = 1600

_ROWS = 0

Change = tuple[bytes, Record, Record]
"""A row's key, the row as it is, and as it is to be."""


class Table(IndexedSource):
    """Get one with `of`, `lookup` or `lifecycle.create`. A write that raises may be half done."""

    def __init__(self, container: Container) -> None:
        self.definition = definition = Definition.load(container.definition)
        self.container = container
        self.name = container.name
        self.place = container.namespace, container.name
        self.prefix = container.space(_ROWS)
        self.version = definition.stamp
        self.veil = cast("TableVeil | None", container.veil)
        self.hidden = self.veil.columns if self.veil else frozenset[str]()
        """The columns that read as NULL, whatever was declared."""
        self.fields = tuple(
            each._replace(nullable=True, missing=None) if each.name in self.hidden else each
            for each in definition.fields
        )
        self.columns = tuple(field.column for field in self.fields)
        self.names = [field.name for field in self.fields]
        self.by_name = dict(zip(self.names, self.columns, strict=True))
        self.identity = definition.key
        self.key_name = definition.key_name or f"{self.name}_pkey"
        self.chosen_keys = bool(self.identity)
        self.key = Ordering(None, self.identity, self.by_name)
        self.integer_keys = not self.identity or self.key.packers == [pack_int]
        self._indexed = {
            index.id: Ordering(index, [name for name, _ in index.fields], self.by_name)
            for index in container.indexes
        }
        self.orderings = [*([self.key] if self.identity else ()), *self._indexed.values()]
        unique = [each for each in self.orderings if each.unique]
        plain = all(each.is_plain for each in unique)
        self.unique_names = [n for each in unique for n in each.names] if plain else self.names
        """The columns on which what must be unique may depend."""
        self._fitters = [(column, fitter(column.type)) for column in self.columns]
        self._by_folded_name = {field.name.casefold(): field for field in self.fields}
        self._dropped = definition.dropped
        self._missing = [field.missing for field in self.fields]

    @property
    def label(self) -> str:
        return "the table" if self.container.namespace == catalog.STAGING else str(self)

    def column(self, name: str) -> Field | None:
        """The column of this name, ignoring case."""
        return self._by_folded_name.get(name.casefold())

    def field(self, name: str) -> Field:
        if (found := self.column(name)) is None:
            raise QueryError(f"{self.label} has no column named {name}").coded("42703")
        return found

    def key_of(self, parts: Sequence[Any]) -> bytes:
        """The stored key for fitted values of the primary key, or of its first columns."""
        return self.prefix + self.key.pack(parts)

    def decode(self, key: bytes, value: bytes) -> Record:
        cells = values.decode(value)
        if self._dropped:
            cells = [cell for at, cell in enumerate(cells) if at not in self._dropped]
        if len(cells) < len(self.names):
            cells += values.decode(values.encode(self._missing[len(cells) :]))  # Nothing shared.
        return dict(zip(self.names, cells, strict=True))

    def encode(self, row: Record) -> bytes:
        cells = list(row.values())
        for at in self._dropped:
            cells.insert(at, None)
        return values.encode(cells)

    def rows(self, txn: Transaction, pairs: Sequence[Pair]) -> Iterator[Rows]:
        yield Rows([key for key, _ in pairs], [self.decode(*pair) for pair in pairs])

    def terms(self, index: Index, record: Record) -> tuple[bytes, ...]:
        return self._indexed[index.id].terms(record)

    def narrow(self, txn: Transaction, conditions: Conditions) -> Narrowing | None:
        return lookups.narrow(txn, self, conditions)

    def add(self, txn: Transaction, records: Sequence[Record]) -> None:
        """Insert rows, a few thousand at a time at best. A missing column is NULL."""
        self.add_fitted(txn, [self.fit(record) for record in records])

    def add_fitted(self, txn: Transaction, rows: Sequence[Record]) -> None:
        """`add`, for rows that `fit` has made."""
        if self.identity:
            keys = [self.key_of(self.key.values(row)) for row in rows]
        else:
            keys = [self.prefix + pack_int(number) for number in txn.store.ids.records(len(rows))]
        self._store(txn, [(key, self.encode(r), r) for key, r in zip(keys, rows, strict=True)])

    def update(self, txn: Transaction, changes: Sequence[Change]) -> None:
        """Replace rows with fitted ones, none of which takes a unique value from another."""
        for key, old, new in changes:
            self.replace(txn, key, self.encode(new), old, new)

    def restore(self, txn: Transaction, changes: Sequence[Change]) -> None:
        """Store the new rows, once the old are deleted. Without a key, each keeps its place."""
        if self.identity:
            self.add_fitted(txn, [new for _, _, new in changes])
        else:
            self._store(txn, [(key, self.encode(new), new) for key, _, new in changes])

    def fit(self, record: Record) -> Record:
        """The row to store, with its columns in order."""
        row = {}
        try:
            for column, fit in self._fitters:
                value = record.get(column.name)
                if value is not None:
                    value = fit(value)
                elif not column.nullable:
                    raise self.null_refusal(column.name)
                row[column.name] = value
        except Misfit:
            raise ConstraintViolation(
                f"{shown(value)} does not fit {column.name} of {self.label}, a {column.type}"
            ).coded("22000", **self.subject(column=column.name)) from None
        return row

    def subject(self, **more: str) -> dict[str, str]:
        """For `Error.coded`."""
        return {"schema": self.container.namespace, "table": self.name, **more}

    def null_refusal(self, name: str) -> ConstraintViolation:
        return ConstraintViolation(
            f"null value violates not-null constraint: {name} of {self.label} cannot be NULL"
        ).coded("23502", **self.subject(column=name))

    def duplicate(self, index: Index | None, record: Record) -> Exception:
        ordering = self.key if index is None else self._indexed[index.id]
        name = self.key_name if index is None else index.name
        pairs = spell_values(ordering.names, ordering.values(record))
        if self.container.namespace == catalog.STAGING:
            return DuplicateKey(f"the table already has a row with the primary key {pairs}")
        return DuplicateKey(
            f'duplicate key value violates unique constraint "{name}": '
            f"{self} already has a row with {pairs}"
        ).coded("23505", **self.subject(constraint=name))

    def check(self, txn: Transaction) -> Iterator[str]:
        for keys, records in self.scan(txn, *self.span):
            for key, record in zip(keys, records, strict=True):
                try:
                    self.fit(record)
                except ConstraintViolation as error:
                    yield f"row {key.hex()}: {error}"
                    continue
                if self.identity and key != self.key_of(self.key.values(record)):
                    yield f"row {key.hex()} is not stored under its primary key"
        if self.indexes:
            yield from super().check(txn)

    def _store(self, txn: Transaction, rows: Sequence[NewRecord]) -> None:
        if len(rows) == 1:
            self.insert(txn, *rows[0])
        else:
            for _, error in self.insert_many(txn, rows):
                raise error


def of(container: Container) -> Table:
    return container.derived(Table)


def lookup(txn: Transaction, namespace: str, name: str, *needs: Privilege) -> Table | None:
    container = catalog.lookup(txn, namespace, name, MODEL, *needs)
    return None if container is None else of(container)


def spell_values(names: Sequence[str], cells: Sequence[Any]) -> str:
    return ", ".join(f"{name} = {shown(cell)}" for name, cell in zip(names, cells, strict=True))
