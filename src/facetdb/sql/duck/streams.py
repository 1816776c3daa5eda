"""Rows that DuckDB draws from Python as it needs them, so that it opens no file for them."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

import pyarrow as pa
from pyarrow import dataset

from facetdb.columnar.shapes import declared
from facetdb.core.columns import Column, quote
from facetdb.core.records import Source
from facetdb.core.store import Store
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.duck.views import Feed, View
from facetdb.sql.functions import Computed
from facetdb.sql.reading.mirror import Image

SPOOLED_BYTES = 64 << 20
"""A spool keeps this much in memory, and the rest in a temporary file."""

Read = Callable[[Sequence[int]], Iterable[pa.Table]]
"""Gives some columns, by their places, of all rows. DuckDB may call it often, from any thread."""


def view(source: Source, columns: Sequence[Column], types: Sequence[Any], read: Read) -> View:
    """`types` are the Arrow types in which `read` gives the columns."""
    listed = (
        f"CAST(c{at} AS {duck_type(c.type)}) AS {quote(c.name)}" for at, c in enumerate(columns)
    )
    return fed(source, Feed(f"SELECT {', '.join(listed)} FROM ", _Stream(types, read)))


def fed(source: Source, feed: Feed) -> View:
    return View(source, Image(declared(source.columns), pa.table({})), 0, feed=feed)


class Spool:
    """Rows that are made once, and then read any number of times."""

    def __init__(self, store: Store, batches: Iterable[pa.Table]) -> None:
        """There must be at least one batch, which may be empty."""
        self._held: list[pa.Table | tuple[int, int]] = []
        """A batch, or where it lies in the file."""
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self.rows = size = 0
        for batch in batches:
            self.types, self.rows, size = (
                batch.schema.types,
                self.rows + len(batch),
                size + batch.nbytes,
            )
            self._held.append(batch if size <= SPOOLED_BYTES else self._spill(store, batch))

    def view(self, name: str, columns: Sequence[Column]) -> View:
        return view(Computed(name, columns), columns, self.types, self.read)

    def read(self, places: Sequence[int] | None = None) -> Iterator[pa.Table]:
        for each in self._held:
            batch = self._fetch(*each) if isinstance(each, tuple) else each
            yield batch if places is None else batch.select(places)

    def _spill(self, store: Store, batch: pa.Table) -> tuple[int, int]:
        if self._file is None:
            self._file = store.scratch_file()
            weakref.finalize(self, self._file.close)
        encoded = pa.BufferOutputStream()
        with pa.ipc.new_stream(encoded, batch.schema) as writer:
            writer.write_table(batch)
        return self._file.tell(), self._file.write(encoded.getvalue())

    def _fetch(self, start: int, size: int) -> pa.Table:
        assert self._file is not None
        with self._lock:
            self._file.seek(start)
            return pa.ipc.open_stream(self._file.read(size)).read_all()


class _Stream(dataset.Dataset):  # type: ignore[misc]
    """DuckDB tells a dataset which columns it needs, and leaves its simplest conditions to it."""

    def __init__(self, types: Sequence[Any], read: Read) -> None:
        self._schema = pa.schema([(f"c{at}", kind) for at, kind in enumerate(types)])
        self._read = read
        self.failure: BaseException | None = None

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def scanner(self, columns: Sequence[str] | None = None, filter: Any = None) -> _Scanner:
        names = self._schema.names if columns is None else columns
        wanted = pa.schema([self._schema.field(name) for name in names])
        return _Scanner(pa.RecordBatchReader.from_batches(wanted, self._batches(names, filter)))

    def _batches(self, names: Sequence[str], condition: Any) -> Iterator[pa.RecordBatch]:
        try:
            read = [*names, *(() if condition is None else self._tested(condition, names))]
            for rows in self._read([int(name[1:]) for name in read]):
                rows = rows.rename_columns(read)
                if condition is not None:
                    rows = rows.filter(condition).select(names)
                yield from rows.to_batches()
        except GeneratorExit:
            raise
        except BaseException as error:  # DuckDB would keep only its text.
            self.failure = error
            raise

    def _tested(self, condition: Any, besides: Sequence[str]) -> Iterator[str]:
        """The columns without which a condition cannot be bound. Arrow has no way to list them."""
        nothing, spelled = self._schema.empty_table(), str(condition)
        for name in (
            name for name in self._schema.names if name not in besides and name in spelled
        ):
            try:
                nothing.drop_columns(name).filter(condition)
            except pa.ArrowInvalid:
                yield name


class _Scanner:
    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._reader = reader

    def to_reader(self) -> pa.RecordBatchReader:
        return self._reader
