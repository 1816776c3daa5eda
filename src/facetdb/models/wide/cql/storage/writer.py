"""Changing rows: load them, let statements write to their cells, and store the outcome."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from facetdb.core import expiry
from facetdb.core.keyset import Range
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.security import marks
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack, prefix_end, successor, unpack
from facetdb.errors import ConstraintViolation
from facetdb.models.wide.cql.schema.tables import Table
from facetdb.models.wide.cql.storage import cells, layout, rows
from facetdb.models.wide.cql.storage.cells import NEVER, Cells
from facetdb.models.wide.cql.storage.indexing import StoredRows
from facetdb.models.wide.cql.storage.rows import DUE, Row

SKEW = 60_000_000
"""A write that names no timestamp outdoes those that are up to this far ahead of the clock.

So it is not lost to an earlier write in the same millisecond, or by a fast clock.
"""

Place = tuple[bytes, bytes]
"""A partition, and the rest."""


class Writer:
    """The writes of one statement or batch to one table."""

    __slots__ = ("_cut", "_cuts", "_spaces", "_stored", "now", "rows", "table", "txn")

    def __init__(self, txn: Transaction, table: Table) -> None:
        self.txn, self.table = txn, table
        self.now = txn.now // 1000
        self.rows: dict[Place, Cells] = {}
        self._spaces = layout.spaces(table)
        self._stored: dict[Place, tuple[bytes, Row]] = {}
        """The key and the contents of those that were found."""
        self._cut: dict[bytes, int] = {}
        """For each partition, the newest timestamp among its cuts."""
        self._cuts: dict[bytes, list[tuple[bytes, bytes, int]]] = {}

    def load(self, places: Mapping[Place, tuple[Any, ...]], partitions: list[bytes]) -> None:
        """Read rows, given with their keys' values. `partitions` has theirs, and those to cut."""
        own, table = self._spaces, self.table
        wanted = [own.cuts + partition for partition in partitions]
        for partition, rest in places:
            wanted += own.rows + partition + rest, own.graves + partition + rest
        found = self.txn.get_many(wanted)
        for partition in partitions:
            newest = found.get(own.cuts + partition)
            self._cut[partition] = NEVER if newest is None else rows.decode(newest)[0]
        keys = iter(wanted[len(partitions) :])
        for (place, values), live, dead in zip(places.items(), keys, keys, strict=True):
            key = live if live in found else dead
            if key in found:
                row = rows.decode(found[key])
                self._stored[place], self.rows[place] = (key, row), cells.load(table, row, self.now)
                self.txn.spend(len(found[key]) // 4)
            else:
                self.rows[place] = Cells(table, values)

    def following(self, timestamp: int) -> int:
        """This timestamp, or one just after what was loaded. See `SKEW`."""
        limit = timestamp + SKEW
        for newest in (*self._cut.values(), *[each.newest for each in self.rows.values()]):
            if timestamp <= newest and (newest < limit or self.table.counts):
                timestamp = newest + 1
        return timestamp

    def cut(self, partition: bytes, span: Range, timestamp: int, *, chosen: bool) -> None:
        """Delete a range of a partition. Unless a client has `chosen` the timestamp, see `SKEW`."""
        txn, base = self.txn, self._spaces.rows + partition
        for key, stored in txn.scan(base + span[0], base + span[1]):
            place = partition, key[len(base) :]
            if place not in self.rows:
                txn.spend(20 + len(stored) // 4)
                row = rows.decode(stored)
                found = cells.load(self.table, row, self.now)
                ahead = self.table.counts or (not chosen and found.newest < timestamp + SKEW)
                found.settle(self.now, max(timestamp, found.newest) if ahead else timestamp)
                self._store(place, found, (key, row))
        key = self._spaces.cuts + partition + pack(*span)
        if (stored_cut := txn.get(key)) is not None:
            earlier, due = rows.decode(stored_cut)
            timestamp = max(timestamp, earlier)
            expiry.cancel(txn, key, due * 1000)
        txn.put(key, rows.encode((timestamp, self.now + self.table.grace)))
        expiry.schedule(txn, key, (self.now + self.table.grace) * 1000)
        self._cuts.pop(partition, None)
        if timestamp > self._cut[partition]:
            self._cut[partition] = timestamp
            txn.put(self._spaces.cuts + partition, rows.encode((timestamp,)))

    def save(self, oldest: int) -> None:
        """`oldest` is no greater than any timestamp that was written."""
        for place, changed in self.rows.items():
            covered = NEVER
            if oldest <= self._cut[place[0]]:
                covered = max(self._covering(*place), default=NEVER)
            changed.settle(self.now, covered)
            row = self._store(place, changed, self._stored.get(place))
            if row is not None and row[DUE]:
                self._check_label_lasts(changed)

    def _check_label_lasts(self, changed: Cells) -> None:
        """A row that outlived its label would be open to everyone."""
        for column in self.table.named(marks.label_fields(self.txn, self.table.container)):
            if changed.outlives(column.slot):
                raise ConstraintViolation(
                    f"{column.name} holds this row's label, and would expire before the rest of "
                    f"it. Nothing was written; set {column.name} too, with a TTL at least as long."
                )

    def _covering(self, partition: bytes, rest: bytes) -> Iterator[int]:
        if partition not in self._cuts:
            self._cuts[partition] = list(cuts_of(self.txn, self._spaces.cuts + partition))
        return (timestamp for start, end, timestamp in self._cuts[partition] if start <= rest < end)

    def _store(self, place: Place, changed: Cells, stored: tuple[bytes, Row] | None) -> Row | None:
        txn, own = self.txn, self._spaces
        row, live = changed.dump()
        key = (own.rows if live else own.graves) + place[0] + place[1]
        old_key, old = stored or (b"", None)
        if old is not None and (row is None or old_key != key):
            txn.delete(old_key)
        if (old and old[DUE]) or (row and row[DUE]):
            before = {(old_key, due) for due in cells.dues(self.table, old)}
            after = {(key, due) for due in cells.dues(self.table, row)}
            for each, due in before - after:
                expiry.cancel(txn, each, due * 1000)
            for each, due in after - before:
                expiry.schedule(txn, each, due * 1000)
        encoded = b"" if row is None else rows.encode(row)
        was_live = old_key.startswith(own.rows)
        whole = self.table.container.whole
        if whole.indexes and (live or was_live):
            source = whole.derived(StoredRows)
            if live and was_live:
                source.replace(txn, key, encoded, {"row": old}, {"row": row})
            elif live:
                source.insert(txn, key, encoded, {"row": row})
            else:
                source.delete(txn, old_key, {"row": old})
        if row is not None:
            txn.put(key, encoded)
        return row


def cuts_of(txn: Transaction, head: bytes) -> Iterator[tuple[bytes, bytes, int]]:
    """The start, end and timestamp of each cut under a partition's key in CUTS."""
    for key, stored in txn.scan(successor(head), prefix_end(head)):
        start, end = unpack(key, len(head))
        yield start, end, rows.decode(stored)[0]


def expire(txn: Transaction, table: Table, key: bytes) -> None:
    """Turn a row's expired cells into tombstones, or purge a tombstone whose time has come."""
    stored, split = txn.get(key), layout.partition_end(key)
    if stored is None:
        return
    row, writer = rows.decode(stored), Writer(txn, table)
    if key.startswith(layout.spaces(table).cuts):
        if row[1] <= writer.now:
            txn.delete(key)
            if not any(txn.scan(successor(key[:split]), prefix_end(key[:split]), limit=1)):
                txn.delete(key[:split])
    elif 0 < row[DUE] <= writer.now:
        place = key[SPACE_BYTES:split], key[split:]
        writer._store(place, cells.load(table, row, writer.now), (key, row))
