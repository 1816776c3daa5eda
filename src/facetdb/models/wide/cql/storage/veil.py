"""A CQL table as it is shown to those from whom some of its columns or rows are hidden.

A row is shown as if only its visible live cells had ever been written, so one that lives by a
hidden cell alone does not exist. Tombstones are not shown at all, since no read needs them.

A partition's static values are a row of their own, which a label in the partition key covers and
a label in any other column does not.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

from facetdb.core.catalog import Container, Index
from facetdb.core.changelog import Image
from facetdb.core.security.veils import Sight, Veil, shown_images
from facetdb.core.transaction import Pair, Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.wide.cql.schema import tables
from facetdb.models.wide.cql.storage import cells, layout, rows
from facetdb.models.wide.cql.storage.cells import Cells, Parts
from facetdb.models.wide.cql.storage.rows import DUE, STAMPS, Row


class RowVeil(Veil):
    def __init__(self, whole: Container, sight: Sight) -> None:
        super().__init__(whole, sight)
        self._table = table = tables.of(whole)
        paths = (sight.hidden | sight.by) - {()}
        if any(len(path) > 1 for path in paths):
            raise InvalidArgument("a CQL table's label is on a whole column, not on a part of one")
        self.unknown = paths - {(name.casefold(),) for name in table.by_name}
        hidden, by = table.named(sight.hidden), table.named(sight.by)
        for column in hidden:
            if column.is_key:
                raise InvalidArgument(
                    f"{column.name} is in the primary key, so it cannot be hidden; hide whole "
                    "rows with LABEL ... BY"
                )
        for column in by:
            if column.kind == "static" or column.type.name not in ("text", "ascii"):
                raise InvalidArgument(
                    f"{column.name} cannot hold labels: that takes a text column that is not static"
                )
        self.hides_all = () in sight.hidden or not self.unknown.isdisjoint(sight.by)
        self.hides_records = True
        self._hidden, self._by = {c.slot for c in hidden}, [c.slot for c in by]
        self._prefix = layout.spaces(table).rows

    def hides_index(self, index: Index) -> bool:
        return self._table.by_name[index.fields[0][0]].slot in self._hidden

    def show(self, txn: Transaction, pairs: Sequence[Pair]) -> list[Pair]:
        return self._shown(pairs, txn.now // 1000)

    def past(self, txn: Transaction, images: Sequence[Image]) -> list[Image]:
        """The feed has rows as they were written, so each keeps a label that has expired since."""
        return shown_images(images, lambda pairs: self._shown(pairs, 0))

    def admits(self, row: Sequence[object]) -> bool:
        """By its labels. It may end early, as with the key's values alone."""
        return all(self.sight.admits(row[slot]) for slot in self._by if slot < len(row))

    def without_hidden(self, whole: Cells) -> Cells:
        """It shares the parts of the columns that are left."""
        left = copy(whole)
        left.single = {at: each for at, each in whole.single.items() if at not in self._hidden}
        left.parts = {at: each for at, each in whole.parts.items() if at not in self._hidden}
        return left

    def visible(self, row: Row) -> Row | None:
        """The visible live cells of a row, whatever its labels. None if there are none."""
        if type(row[STAMPS]) is int:
            plain = [*row, *[None] * (self._table.width - len(row))]
            for slot in self._hidden:
                plain[slot] = None
            return tuple(plain)
        left = self.without_hidden(cells.load(self._table, row, 0))
        left.deletion = None
        left.single = {at: cell for at, cell in left.single.items() if cell[1] is not None}
        left.parts = {at: _live(parts) for at, parts in left.parts.items()}
        return left.dump()[0]

    def _shown(self, pairs: Sequence[Pair], now: int) -> list[Pair]:
        pairs = [pair for pair in pairs if pair[0].startswith(self._prefix)]
        if self.hides_all or not pairs:
            return []
        shown = []
        for (key, stored), row in zip(pairs, rows.decode_all([p[1] for p in pairs]), strict=True):
            current = cells.load(self._table, row, now).before if 0 < row[DUE] <= now else row
            if current is None or not self.admits(current):
                continue
            if not self._hidden:
                shown.append((key, stored))
            elif (visible := self.visible(current)) is not None:
                shown.append((key, rows.encode(visible)))
        return shown


def _live(parts: Parts) -> Parts:
    live = Parts(parts.type)
    live.cells = {path: cell for path, cell in parts.cells.items() if cell[1] is not None}
    return live
