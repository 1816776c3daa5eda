"""CACHE TABLE: the decoded files of chosen tables, kept in one process's memory.

A file is known by its name and its stamp, so nothing here is ever stale. It is kept whole, and
veiled as it is read.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable

from facetdb.core.store import Store
from facetdb.models.warehouse.folders import File
from facetdb.models.warehouse.formats.blocks import Block
from facetdb.models.warehouse.table import HiveTable

MAX_BYTES = 1 << 30
"""Past this, the files that were read longest ago are let go."""

_Key = tuple[int, str]


class Cache:
    def __init__(self, store: Store) -> None:
        self.chosen: set[int] = set()
        """The ids of the tables."""
        self._held: dict[_Key, tuple[object, list[Block] | None, int]] = {}
        self._lock = threading.Lock()
        self.on_forget: Callable[[], None] = lambda: None
        """For whoever keeps another copy of the chosen tables."""

    def forget(self, table: int) -> None:
        with self._lock:
            self.chosen.discard(table)
            self._held = {key: each for key, each in self._held.items() if key[0] != table}
        self.on_forget()

    def blocks(
        self, table: HiveTable, file: File, decode: Callable[[], Iterable[Block]]
    ) -> list[Block] | None:
        """None if the table is not chosen, or the file is too large to keep."""
        if table.container.id not in self.chosen:
            return None
        key, definition = (table.container.id, file.location), table.definition
        version = file.stamp, definition.stored, definition.format
        held = self._held.get(key)
        if held is None or held[0] != version:
            held = version, *_unless_too_large(decode())
        with self._lock:
            self._held.pop(key, None)
            self._held[key] = held
            total = sum(size for _, _, size in self._held.values())
            while total > MAX_BYTES:
                total -= self._held.pop(next(iter(self._held)))[2]
        return held[1]


def _unless_too_large(blocks: Iterable[Block]) -> tuple[list[Block] | None, int]:
    kept, size = [], 0
    for block in blocks:
        kept.append(block)
        if (
            size := size + sum(cells.values.nbytes for cells in block.columns.values())
        ) > MAX_BYTES:
            return None, 0
    return kept, size
