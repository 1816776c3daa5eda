"""Writing to a table of which something is hidden: beneath its veil, and sparing what that hides.

Conditions, and the timestamp that a write gets, go by what is visible. So a hidden row counts as
missing until a write is about to change it, which is then a collision.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from facetdb.core.keyset import Range
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.run import UNSET
from facetdb.models.wide.cql.running.changes import Write
from facetdb.models.wide.cql.schema.tables import FIRST_SLOT, Table
from facetdb.models.wide.cql.storage.cells import Cells
from facetdb.models.wide.cql.storage.reader import Reader
from facetdb.models.wide.cql.storage.veil import RowVeil
from facetdb.models.wide.cql.storage.writer import Place, Writer

_MISLABELLED = "the row's label is malformed, or would hide it from you"


def permit(txn: Transaction, write: Write) -> None:
    """Refuse what no stored row could make right."""
    plan, veil = write.plan, _veil(write.plan.table)
    if veil.hides_all:
        raise veil.refusal(txn, "all of its rows are hidden from you")
    if plan.deletes and plan.table.hidden:
        raise veil.refusal(txn, "deleting a row would destroy its hidden columns")
    for column, term, _ in (*plan.static, *plan.regular):
        if column in plan.table.hidden and term(write.run) is not UNSET:
            raise veil.refusal(txn, f"the column {column.name} is hidden from you")
    tails = [tail for _, tail in write.rows] or [()]
    keys = (head + tail for _, head in write.partitions for tail in tails)
    if not all(veil.admits((None,) * FIRST_SLOT + key) for key in keys):
        raise veil.refusal(txn, _MISLABELLED)


class VeiledWriter(Writer):
    """For writes that `permit` has passed. Its rows keep their hidden cells, which none names."""

    __slots__ = ("_collides", "_veil")

    def __init__(self, txn: Transaction, table: Table) -> None:
        super().__init__(txn, table)
        self._veil, self._collides = _veil(table), False

    def load(self, places: Mapping[Place, tuple[Any, ...]], partitions: list[bytes]) -> None:
        with self.txn.as_system():
            super().load(places, partitions)
        for place, found in self.rows.items():
            if found.before is not None and not self._veil.admits(found.before):
                self.rows[place], self._collides = Cells(self.table, places[place]), True
            elif self.table.hidden:
                found.before = found.before and self._veil.visible(found.before)
                found.newest = self._veil.without_hidden(found).latest()

    def cut(self, partition: bytes, span: Range, timestamp: int, *, chosen: bool) -> None:
        reader = Reader(self.txn, self.table)
        start, end = (reader.prefix + partition + bound for bound in span)
        with self.txn.as_system():
            for _, covered in reader.scan(start, end, False, 64):
                if not all(map(self._veil.admits, covered)):
                    raise self._veil.collision(self.txn)
            super().cut(partition, span, timestamp, chosen=chosen)

    def save(self, oldest: int) -> None:
        with self.txn.as_system():
            for changed in self.rows.values():
                row, _ = changed.dump()
                if row is not None and not self._veil.admits(row):
                    raise self._veil.refusal(self.txn, _MISLABELLED)
            if self._collides:
                raise self._veil.collision(self.txn)
            super().save(oldest)


def _veil(table: Table) -> RowVeil:
    veil = table.container.veil
    assert isinstance(veil, RowVeil)
    return veil
