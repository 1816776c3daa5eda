"""A row as its cells, and Cassandra's rules for which write wins.

Of two writes to one cell the greater timestamp wins. In a tie a tombstone beats a value, then the
later expiry wins, and then the greater bytes. A deletion covers all that is not newer than itself.
So the order in which writes arrive does not matter.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from facetdb.models.wide.cql.schema.tables import FIRST_SLOT, Column, Table
from facetdb.models.wide.cql.storage import rows
from facetdb.models.wide.cql.storage.rows import DUE, MARKER, STAMPS, Row
from facetdb.models.wide.cql.types.base import Type

NEVER = -(1 << 63) - 1
"""Older than any timestamp."""

Stamp = tuple[int, int]
Cell = tuple[Stamp, Any]
"""Its value is None if it is a tombstone. That of a map's cell is the key and the value."""


class Parts:
    """The cells of a collection or a user type that is not frozen, by their paths.

    A list's paths are its positions as it was loaded, and beyond. Nothing else can name them, so
    they are not stored, and neither are its tombstones.
    """

    __slots__ = ("cells", "deletion", "high", "low", "type")

    def __init__(self, type: Type) -> None:
        self.type = type
        self.cells: dict[Any, Cell] = {}
        self.deletion: Stamp | None = None
        self.low = self.high = 0

    def path(self, item: Any) -> bytes:
        """Of an element of a set, or a pair of a map."""
        return self.type.members[0].term(item[0] if self.type.name == "map" else item)

    def put(self, path: Any, stamp: Stamp, item: Any) -> None:
        old = self.cells.get(path)
        if old is None or _beats((stamp, item), old, self.type, path):
            self.cells[path] = stamp, item

    def add(self, stamps: Iterable[Stamp], value: tuple[Any, ...]) -> None:
        """Write each part of a value. A list's go last."""
        kind = self.type.name
        for at, (item, stamp) in enumerate(zip(value, stamps, strict=False)):
            if item is not None:
                path = (
                    self.high + at if kind == "list" else at if kind == "udt" else self.path(item)
                )
                self.put(path, stamp, item)
        self.high += len(value)

    def prepend(self, stamp: Stamp, value: tuple[Any, ...]) -> None:
        self.low -= len(value)
        self.cells.update({path: (stamp, item) for path, item in enumerate(value, self.low)})

    def clear(self, deletion: Stamp) -> None:
        self.deletion = max(deletion, self.deletion or deletion)

    def dump(self, usual: Stamp) -> tuple[Any, Any]:
        """The value, and its detail."""
        ordered = sorted(self.cells.items())
        live = [cell for _, cell in ordered if cell[1] is not None]
        graves = [(path, stamp) for path, (stamp, item) in ordered if item is None]
        if live and self.type.name == "udt":
            live = [self.cells.get(at, (usual, None)) for at in range(len(self.type.members))]
        stamps = [stamp for stamp, _ in live]
        unusual = stamps if stamps.count(usual) < len(stamps) else None
        detail = (self.deletion, unusual, graves) if self.deletion or unusual or graves else None
        return tuple([item for _, item in live]) or None, detail


class Cells:
    """Write to it in any order, then `settle` it, and then `dump` it."""

    __slots__ = ("before", "deletion", "key", "newest", "parts", "single", "table")

    def __init__(self, table: Table, key: tuple[Any, ...]) -> None:
        self.table = table
        self.key = key
        self.single: dict[int, Cell] = {}
        self.parts: dict[int, Parts] = {}
        self.deletion: Stamp | None = None
        self.newest = NEVER
        """The greatest timestamp that it was loaded with."""
        self.before: Row | None = None
        """What a read would have shown when it was loaded."""

    def put(self, column: Column, stamp: Stamp, value: Any) -> None:
        old = self.single.get(column.slot)
        if old is None or _beats((stamp, value), old, column.type):
            self.single[column.slot] = stamp, value

    def mark(self, stamp: Stamp) -> None:
        """What INSERT leaves, so that a row exists although all its columns are null."""
        old = self.single.get(MARKER)
        if old is None or stamp > old[0]:
            self.single[MARKER] = stamp, True

    def of(self, column: Column) -> Parts:
        parts = self.parts.get(column.slot)
        if parts is None:
            parts = self.parts[column.slot] = Parts(column.type)
        return parts

    def delete(self, deletion: Stamp) -> None:
        self.deletion = max(deletion, self.deletion or deletion)

    def settle(self, now: int, cut: int = NEVER) -> None:
        """Remove what is covered, also by a cut, and tombstones whose time of grace is over.

        What has expired becomes a tombstone.
        """
        purged = now - self.table.grace
        self.deletion, covered = _settled_deletion(self.deletion, cut, purged)
        self.single = _settled(self.single, covered, now, purged)
        for parts in self.parts.values():
            parts.deletion, floor = _settled_deletion(parts.deletion, covered, purged)
            parts.cells = _settled(parts.cells, floor, now, purged)
            if parts.type.name == "list":
                live = [cell for _, cell in sorted(parts.cells.items()) if cell[1] is not None]
                parts.cells, parts.low, parts.high = dict(enumerate(live)), 0, len(live)

    def dump(self) -> tuple[Row | None, bool]:
        """What to store, if anything, and whether any of it is live."""
        cells = list(self._cells())
        live = [stamp for stamp, value in cells if value is not None]
        row: list[Any] = [0, 0, *self.key]
        row += [None] * (self.table.width - len(row))
        if live:
            row[DUE] = min([until for _, until in live if until], default=0)
        elif deaths := [until for _, until in (*self._deletions(), *(cell[0] for cell in cells))]:
            row[DUE] = max(deaths) + self.table.grace
        else:
            return None, False
        usual = live[0] if live else (0, 0)
        details: dict[int, Any] = {}
        for slot, (stamp, value) in self.single.items():
            row[slot] = value
            if value is None or stamp != usual:
                details[slot] = stamp
        marked, plain = row[MARKER] is True, not (details or self.deletion or usual[1])
        for slot, parts in self.parts.items():
            row[slot], detail = parts.dump(usual)
            plain = plain and row[slot] is None and detail is None
            if detail is not None:
                details[slot] = detail
        if marked and plain:
            row[STAMPS] = usual[0]
        else:
            row[STAMPS] = rows.encode((usual, self.deletion, marked, details))
        return tuple(row), bool(live)

    def latest(self) -> int:
        """The greatest timestamp that it has now."""
        return max([*self._deletions(), *(cell[0] for cell in self._cells())], default=(NEVER,))[0]

    def outlives(self, slot: int) -> bool:
        """Whether any of it will be live after a single cell has expired."""
        (_, end), value = self.single.get(slot, ((0, 0), None))
        live = (until for (_, until), each in self._cells() if each is not None)
        return bool(end and value) and any(not 0 < until <= end for until in live)

    def _cells(self) -> Iterator[Cell]:
        yield from self.single.values()
        for parts in self.parts.values():
            yield from parts.cells.values()

    def _deletions(self) -> list[Stamp]:
        every = self.deletion, *(parts.deletion for parts in self.parts.values())
        return [deletion for deletion in every if deletion]


def load(table: Table, row: Row, now: int) -> Cells:
    """The cells of a stored row, as they are at the second `now`."""
    cells = Cells(table, row[FIRST_SLOT : FIRST_SLOT + len(table.key)])
    row += (None,) * (table.width - len(row))
    stamps = row[STAMPS]
    plain = type(stamps) is int
    usual, cells.deletion, marked, details = (
        ((stamps, 0), None, True, {}) if plain else rows.decode(stamps)
    )
    if marked or MARKER in details:
        cells.single[MARKER] = details.get(MARKER, usual), marked or None
    for column in table.others:
        value, detail = row[column.slot], details.get(column.slot)
        if value is None and detail is None:
            continue
        if not column.type.multicell:
            cells.single[column.slot] = detail or usual, value
            continue
        parts = cells.of(column)
        parts.deletion, each, graves = detail or (None, None, ())
        parts.cells = {path: (stamp, None) for path, stamp in graves}
        if value is not None:
            parts.add(each or [usual] * len(value), value)
    if plain:
        cells.newest, cells.before = stamps, row
        return cells
    cells.newest = cells.latest()
    if 0 < row[DUE] <= now:
        cells.settle(now)
        shown, live = cells.dump()
        cells.before = shown if live else None
    elif any(value is not None for _, value in cells._cells()):
        cells.before = row
    return cells


def dues(table: Table, row: Row | None) -> set[int]:
    """The seconds for which a stored row is in `core.expiry`: each at which a cell expires."""
    if row is None or not row[DUE]:
        return set()
    if not rows.decode(row[STAMPS])[-1]:
        return {row[DUE]}
    live = (stamp for stamp, value in load(table, row, 0)._cells() if value is not None)
    return {row[DUE], *(until for _, until in live if until)}


def _beats(new: Cell, old: Cell, type: Type, path: Any = None) -> bool:
    if new[0][0] != old[0][0]:
        return new[0][0] > old[0][0]
    ranks = [(value is None, stamp[1]) for stamp, value in (new, old)]
    if ranks[0] != ranks[1] or new[1] is None:
        return ranks[0] > ranks[1]
    return _bytes(type, path, new[1]) > _bytes(type, path, old[1])


def _bytes(type: Type, path: Any, item: Any) -> bytes:
    if path is None:
        return type.encode(item)
    if type.name == "map":
        return type.members[1].encode(item[1])
    return type.members[path if type.name == "udt" else 0].encode(item)


def _settled_deletion(
    deletion: Stamp | None, covered: int, purged: int
) -> tuple[Stamp | None, int]:
    """The deletion if it is still needed, and the greatest timestamp that is covered within it."""
    if deletion is None or deletion[0] <= covered:
        return None, covered
    return deletion if deletion[1] > purged else None, deletion[0]


def _settled(cells: dict[Any, Cell], covered: int, now: int, purged: int) -> dict[Any, Cell]:
    kept = {}
    for path, cell in cells.items():
        (timestamp, until), value = cell
        if timestamp <= covered:
            continue
        if value is not None and not 0 < until <= now:
            kept[path] = cell
        elif until > purged:
            kept[path] = cell[0], None
    return kept
