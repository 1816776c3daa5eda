"""A table as it is shown to those from whom some of its columns or rows are hidden.

A hidden column stays in the table, and is NULL in every row.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from facetdb.core.catalog import Container, Index
from facetdb.core.records import Record
from facetdb.core.security.tables import Path
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Pair, Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.tables import table as tables
from facetdb.models.tables import terms
from facetdb.models.tables.definition import Field


class TableVeil(Veil):
    def __init__(self, whole: Container, sight: Sight) -> None:
        super().__init__(whole, sight)
        self._table = table = tables.of(whole)
        named = {path: self._column(path) for path in sight.hidden if path}
        self.unknown = frozenset(path for path, field in named.items() if field is None)
        self.columns = frozenset(field.name for field in named.values() if field is not None)
        """The names of those that are hidden."""
        for name in sorted(self.columns.intersection(table.identity)):
            raise InvalidArgument(
                f"{name} is in the primary key, which cannot be hidden; hide whole rows with "
                "LABEL ... BY"
            )
        self._by = [self._label_column(path) for path in sorted(sight.by)]
        self._blanks = dict.fromkeys(self.columns)

    def hides_index(self, index: Index) -> bool:
        return not terms.columns_of(index).isdisjoint(map(str.casefold, self.columns))

    def admits(self, row: Record) -> bool:
        """Whether a whole row is shown at all."""
        admits = self.sight.admits
        return () not in self.sight.hidden and all(admits(row[name]) for name in self._by)

    def blanked(self, row: Record) -> Record:
        return row | self._blanks

    def show(self, txn: Transaction, pairs: Sequence[Pair]) -> list[Pair]:
        table = self._table
        rows = ((key, value, table.decode(key, value)) for key, value in pairs)
        shown = (each for each in rows if self.admits(each[2]))
        # Even the size of a row must not tell what it holds there, or held in a dropped column.
        if self.columns or table.definition.dropped:
            return [(key, table.encode(row | self._blanks)) for key, _, row in shown]
        return [(key, value) for key, value, _ in shown]

    def check_rows(self, txn: Transaction, rows: Iterable[Record]) -> None:
        """`check_new`, for whole rows."""
        if self.hides_records and not all(map(self.admits, rows)):
            raise self.refusal(txn, "the row's label is malformed, or would hide it from you")

    def restored(self, txn: Transaction, stored: Record, row: Record) -> Record:
        """`row` with the hidden values of `stored`. NULL is what was read, so it sets nothing."""
        for name in sorted(name for name in self.columns if row[name] is not None):
            raise self.refusal(txn, f"the write sets {name}, which is hidden from you")
        return row | {name: stored[name] for name in self.columns}

    def merged(self, txn: Transaction, key: bytes, stored: bytes, value: bytes) -> bytes:
        table = self._table
        return table.encode(self.restored(txn, table.decode(key, stored), table.decode(key, value)))

    def check_deletion(self, txn: Transaction, key: bytes, stored: bytes) -> None:
        if self.columns:
            raise self.refusal(txn, "deleting a row would destroy its hidden columns")

    def _column(self, path: Path) -> Field | None:
        field = self._table.column(path[0])
        if field is not None and len(path) > 1:
            raise InvalidArgument(f"a part of {field.name} takes no label; label the whole column")
        return field

    def _label_column(self, path: Path) -> str:
        field = self._column(path)
        if field is None:
            said = f"there is no column named {path[0]} to hold the rows' labels"
            raise InvalidArgument(said).coded("42703")
        if field.type.name != "VARCHAR":
            said = f"the rows' labels must be TEXT or VARCHAR, and {field.name} is a {field.type}"
            raise InvalidArgument(said).coded("42804")
        return field.name
