"""Entries in order, however many there are.

DuckDB sorts as many as fit in memory, and each such *run* is written in blocks to a scratch file.
That file has no name, and is encrypted if the database is; DuckDB's own spill files are neither.

Runs are merged by DuckDB too. Blocks are loaded in the order of their first keys. Whatever does
not pass the first key of the next block can be given out, so at most one block of a run waits.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import IO, NamedTuple, Self

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facetdb.core.store import Store
from facetdb.errors import StorageError
from facetdb.sql.duck.aside import interruptibly
from facetdb.sql.mapreduce.work import ENTRY_OVERHEAD, Entry

_BLOCKS_IN_A_RUN = 256
_FEW = 2000
"""So many are sorted before DuckDB would have started."""


class _Block(NamedTuple):
    first: bytes
    start: int
    size: int


class Sorter:
    """Add all, and then read any number of times. Entries with equal keys come in any order."""

    def __init__(self, store: Store, run_bytes: int) -> None:
        self._store, self._run_bytes = store, run_bytes
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._file: IO[bytes] | None = None
        self._blocks: list[_Block] = []
        self._duck: duckdb.DuckDBPyConnection | None = None
        self.count = 0

    def add(self, entries: list[Entry]) -> None:
        if not entries:
            return
        arrays = [pa.array(each, pa.large_binary()) for each in zip(*entries, strict=True)]
        self._held.append(table := pa.table(arrays, names=["key", "payload"]))
        self._held_bytes += _weight(table)
        self.count += len(entries)
        if self._held_bytes >= self._run_bytes:
            self._spill()

    def batches(self) -> Iterator[list[Entry]]:
        if self._blocks and self._held:
            self._spill()
        if not self.count:
            return
        for table in self._merged() if self._blocks else [self._sorted(self._held)]:
            for block in self._cut(table):
                yield list(zip(*(column.to_pylist() for column in block.columns), strict=True))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.clear()
        if self._duck is not None:
            self._duck.close()
        if self._file is not None:
            self._file.close()

    def _sorted(self, tables: Iterable[pa.Table]) -> pa.Table:
        """DuckDB is given only the keys, and so needs no memory for the rest."""
        whole = pa.concat_tables(tables)
        if len(whole) <= _FEW:
            return whole.sort_by("key")
        if self._duck is None:
            self._duck = duckdb.connect(config={"temp_directory": ""})
            self._duck.execute("SET enable_progress_bar = false")
        numbered = pa.table({"key": whole["key"], "place": np.arange(len(whole))})
        ordered = self._duck.from_arrow(numbered).order("key").select("place")
        return whole.take(interruptibly(ordered.to_arrow_table, self._duck.interrupt)["place"])

    def _cut(self, table: pa.Table) -> Iterator[pa.Table]:
        sizes = sum(pc.binary_length(column).to_numpy() for column in table.columns)
        numbers = np.cumsum(sizes + ENTRY_OVERHEAD) // (self._run_bytes // _BLOCKS_IN_A_RUN + 1)
        starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
        return (table[start:end] for start, end in pairwise([*starts, len(table)]))

    def _spill(self) -> None:
        run, self._held, self._held_bytes = self._sorted(self._held), [], 0
        try:
            self._file = file = self._file or self._store.scratch_file()
            for block in self._cut(run):
                encoded = pa.BufferOutputStream()
                with pa.ipc.new_stream(encoded, block.schema, options=_COMPRESSED) as writer:
                    writer.write_table(block)
                place = file.tell(), file.write(encoded.getvalue())
                self._blocks.append(_Block(block["key"][0].as_py(), *place))
            file.flush()
        except OSError as error:
            said = f"cannot write the job's temporary file: {error.strerror}"
            raise StorageError(f"{said}; set TMPDIR to a folder with more room") from error

    def _merged(self) -> Iterator[pa.Table]:
        loaded: list[pa.Table] = []
        room = self._run_bytes // 2
        for block in sorted(self._blocks):
            if room <= 0:
                whole = self._sorted(loaded)
                ready = bisect_right(range(len(whole)), block.first, key=partial(_key_at, whole))
                yield whole[:ready]
                loaded = [whole[ready:]]
                room = max(self._run_bytes // 2, _weight(loaded[0]))
            loaded.append(self._fetch(block))
            room -= _weight(loaded[-1])
        yield self._sorted(loaded)

    def _fetch(self, block: _Block) -> pa.Table:
        assert self._file is not None
        self._file.seek(block.start)
        return pa.ipc.open_stream(self._file.read(block.size)).read_all()


_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


def _key_at(table: pa.Table, at: int) -> bytes:
    return bytes(table["key"][at].as_py())


def _weight(table: pa.Table) -> int:
    return int(table.nbytes) + ENTRY_OVERHEAD * len(table)
