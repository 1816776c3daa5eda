"""Reading some files of a table as Arrow, on all cores, with whatever is hidden left out."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from facetdb.core.arrow_types import arrow_type
from facetdb.core.store import Store
from facetdb.errors import BadFile
from facetdb.models.warehouse import folders, formats, partitions
from facetdb.models.warehouse.cache import Cache
from facetdb.models.warehouse.formats import lines
from facetdb.models.warehouse.formats.blocks import ABSENT, GARBLED, UNPARSED, Block, Flags, merged
from facetdb.models.warehouse.table import HiveTable, Split

T = TypeVar("T")

PLACE = "facetdb place"
"""A column that can be asked for: the number of a row's split, shifted, plus its own in that."""
PLACE_BITS = 40

_COUNTED = {"unparsed_rows": UNPARSED | ABSENT, "rows_not_in_encoding": GARBLED}
_THREADS = min(os.cpu_count() or 1, 16)


class Scan:
    """It needs no transaction, and may be read several times, also at once."""

    def __init__(self, store: Store, table: HiveTable, splits: Sequence[Split]) -> None:
        self._store, self.table, self.splits = store, table, splits
        self._faults: dict[tuple[int, int], Flags] = {}
        """By split and first row, so that what is read twice is counted once."""

    @property
    def counters(self) -> dict[str, int]:
        """Of the rows read so far in which a column that was asked for had a fault."""
        counts = Counter({name: self.faulty(faults) for name, faults in _COUNTED.items()})
        return dict(+counts)

    def faulty(self, faults: int) -> int:
        return sum(int(np.count_nonzero(each & faults)) for each in list(self._faults.values()))

    def read(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """These columns of the rows that are shown, in order."""
        veil = self.table.veil
        if veil is not None and () in veil.sight.hidden:
            return
        wanted = {*names} if veil is None else {*names} - veil.columns | {*veil.by}
        stored = [each.name for each in self.table.definition.stored if each.name in wanted]
        reached = (-1, 0)
        for at, block in in_parallel(self._pieces(stored)):
            first = reached[1] if reached[0] == at else 0
            reached = at, first + block.rows
            yield self._shown(block, at, first, names, wanted)

    def _pieces(self, wanted: Sequence[str]) -> Iterator[Callable[[], tuple[int, Block]]]:
        cache = self._store.local(Cache)
        for at, (_, file) in enumerate(self.splits):
            whole = partial(self._decoded, file)
            if (held := cache.blocks(self.table, file, whole)) is not None:
                yield from (partial(tuple, (at, block)) for block in held)  # type: ignore[misc]
            else:
                yield from (partial(_numbered, at, each) for each in self._of(file, wanted))

    def _decoded(self, file: folders.File) -> Iterator[Block]:
        return in_parallel(self._of(file, [each.name for each in self.table.definition.stored]))

    def _of(self, file: folders.File, wanted: Sequence[str]) -> Iterator[Callable[[], Block]]:
        definition, name = self.table.definition, file.named(self._store)
        if not file.shows_path and (ending := lines.compression(file.location)):
            name += f" that ends in .{ending}"  # A codec goes by that.
        if not file.size:
            return
        with folders.reading(self._store, file) as stream:
            codec = formats.of(definition.format)
            try:
                yield from codec.pieces(stream, name, definition.format, definition.stored, wanted)
            except pa.ArrowException as error:
                raise BadFile(f"{name} is damaged: {error}") from None

    def _shown(
        self, block: Block, at: int, first: int, names: Sequence[str], wanted: set[str]
    ) -> pa.Table:
        veil, rows = self.table.veil, block.rows
        kinds = {column.name: arrow_type(column.type) for column in self.table.columns}
        arrays = {name: cells.values for name, cells in block.columns.items() if name in wanted}
        constants = partitions.values(self.table.definition.partitioned, self.splits[at][0].texts)
        for name in wanted & constants.keys():
            arrays[name] = pa.repeat(pa.scalar(constants[name], kinds[name]), rows)
        if PLACE in wanted:
            arrays[PLACE] = pa.array(np.arange(rows) + ((at << PLACE_BITS) + first))
        shown = veil.admitted(rows, arrays) if veil is not None and veil.hides_records else None
        for name in veil.columns if veil is not None else ():
            arrays[name] = pa.nulls(rows, kinds[name])
        counted = (name for name in names if veil is None or name not in veil.columns)
        faults = merged(*(block.columns[name].faults for name in counted if name in block.columns))
        if faults is not None:
            faults = faults if shown is None else faults * shown
            self._faults[at, first] = faults | self._faults.get((at, first), np.uint8(0))
        table = pa.table([pa.nulls(rows), *map(arrays.get, names)], names=["", *names])
        return (table if shown is None else table.filter(shown)).remove_column(0)


def in_parallel(tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
    """Their results in order, with only a few tasks begun ahead."""
    begun: deque[Future[T]] = deque()
    pool = ThreadPoolExecutor(_THREADS, "facetdb-decode")
    try:
        for task in tasks:
            begun.append(pool.submit(task))
            if len(begun) > _THREADS:
                yield begun.popleft().result()
        while begun:
            yield begun.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _numbered(at: int, decode: Callable[[], Block]) -> tuple[int, Block]:
    return at, decode()
