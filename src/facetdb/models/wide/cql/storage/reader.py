"""Reading rows as a query sees them: of full width, and without what has expired."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from operator import itemgetter
from typing import Any

from facetdb.core.transaction import Pair, Transaction
from facetdb.models.wide.cql.schema.tables import Table
from facetdb.models.wide.cql.storage import cells, layout, rows
from facetdb.models.wide.cql.storage.rows import DUE, STAMPS, Row

Batch = tuple[Sequence[bytes], Sequence[Row]]
"""Some keys in ROWS, and their rows. It may be empty."""

_due = itemgetter(DUE)


class Reader:
    __slots__ = ("prefix", "table", "txn")

    def __init__(self, txn: Transaction, table: Table) -> None:
        self.txn, self.table = txn, table
        self.prefix = layout.spaces(table).rows

    def get(self, key: bytes) -> Row | None:
        stored = self.txn.get(key)
        return None if stored is None else self._current(rows.decode(stored))

    def fetch(self, keys: Sequence[bytes]) -> Iterator[Batch]:
        """In the order given."""
        return map(self.decode, self.txn.pages_of(keys))

    def scan(self, start: bytes, end: bytes, reverse: bool, first: int) -> Iterator[Batch]:
        """`first` is how many rows are likely to be wanted."""
        return map(self.decode, self.txn.pages(start, end, reverse=reverse, first=first))

    def decode(self, pairs: Sequence[Pair]) -> Batch:
        if not pairs:
            return (), ()
        keys, stored = zip(*pairs, strict=True)
        found, table = rows.decode_all(stored), self.table
        due = min(filter(None, map(_due, found)), default=None)
        lapsed = due is not None and due * 1000 <= self.txn.now
        if not (lapsed or table.has_gaps or min(map(len, found)) < table.width):
            return keys, found
        current = list(map(self._current, found))
        return list(compress(keys, current)), [row for row in current if row]

    def _current(self, row: Row) -> Row | None:
        table = self.table
        if len(row) < table.width:
            row += (None,) * (table.width - len(row))
        # A row may have lived only by a column that has been dropped since.
        doubtful = table.has_gaps and type(row[STAMPS]) is not int
        if (row[DUE] and row[DUE] * 1000 <= self.txn.now) or (
            doubtful and all(row[column.slot] is None for column in table.others)
        ):
            return cells.load(table, row, self.txn.now // 1000).before
        return row


class Listed(Reader):
    """For a table that is not stored."""

    __slots__ = ("_keys", "_rows")

    def __init__(self, txn: Transaction, table: Table, records: Iterable[Mapping[str, Any]]):
        super().__init__(txn, table)
        names = [column.name for column in sorted(table.columns, key=lambda column: column.slot)]
        made = [(0, 0, *map(record.get, names)) for record in records]
        txn.spend(10 * len(made))
        self._rows = {self.prefix + layout.place_of(table, row): row for row in made}
        self._keys = sorted(self._rows)

    def get(self, key: bytes) -> Row | None:
        return self._rows.get(key)

    def fetch(self, keys: Sequence[bytes]) -> Iterator[Batch]:
        keys = [key for key in keys if key in self._rows]
        yield keys, [self._rows[key] for key in keys]

    def scan(self, start: bytes, end: bytes, reverse: bool, first: int) -> Iterator[Batch]:
        keys = self._keys[bisect_left(self._keys, start) : bisect_left(self._keys, end)]
        return self.fetch(keys[::-1] if reverse else keys)
