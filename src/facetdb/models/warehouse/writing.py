"""Writing rows as files, in bounded memory. They count from the transaction's commit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import Column, ColumnType
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.warehouse import folders, formats, names, partitions, places
from facetdb.models.warehouse.definition import TEXTS, Definition
from facetdb.models.warehouse.formats import nesting, typed
from facetdb.models.warehouse.partitions import Partition, Texts
from facetdb.models.warehouse.table import HiveTable

MAX_PARTITIONS = 10_000
"""That one statement may write."""
FILE_BYTES = 256 << 20

_GROUP_BYTES, _WAITING_BYTES, _MAX_OPEN = 32 << 20, 192 << 20, 128


class Draft:
    """One file that is being written."""

    def __init__(self, txn: Transaction, root: str, definition: Definition) -> None:
        with ExitStack() as stack:
            self.aside, self._stream = stack.enter_context(folders.drafting(txn, root))
            codec = formats.of(definition.format)
            self._encoder = codec.encoder(self._stream, definition.format, definition.stored)
            stack.callback(self._encoder.close)
            self._stack = stack.pop_all()

    @property
    def is_full(self) -> bool:
        return self._stream.tell() >= FILE_BYTES

    def write(self, rows: pa.Table) -> None:
        with self._stack as stack:  # Which explains a failure, and gives the file up.
            self._encoder.write(rows)
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def abandon(self) -> None:
        """Nothing is synced or uploaded."""
        with suppress(Exception):
            self._stack.__exit__(InterruptedError, InterruptedError(), None)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.abandon()
            raise


class Written(NamedTuple):
    """Files that are complete, and not yet part of anything."""

    rows: int
    files: dict[Partition, list[tuple[str, str]]]
    """The name and the aside of each."""


def write(txn: Transaction, table: HiveTable, batches: Iterable[pa.Table]) -> Written:
    """The batches have all of the table's columns, in order. `publish` adds the files to it."""
    _refuse_borrowed(table)
    txn.spend(UNBOUNDED)
    router = _Router(txn, table)
    try:
        for batch in batches:
            txn.spend(len(batch))
            router.add(fitted(batch, table.columns))
        return router.finish()
    except BaseException:
        router.abandon()
        raise


def publish(
    txn: Transaction, table: HiveTable, written: Written, replaced: Sequence[Partition] = ()
) -> None:
    """Add the files, in the place of all that are in the `replaced` partitions."""
    clear(txn, table, replaced)
    for partition in dict.fromkeys([*written.files, *replaced]):
        if partitions.find(txn, table.container, partition.texts) is None:
            partitions.add(txn, table.container, *partition)
        for name, aside in written.files.get(partition, ()):
            vital = not table.definition.external
            folders.add(txn, f"{partition.folder}/{name}", aside, vital=vital)


def clear(txn: Transaction, table: HiveTable, emptied: Sequence[Partition]) -> None:
    _refuse_borrowed(table)
    if emptied and table.veil is not None:
        raise table.veil.refusal(txn, "replacing its rows would destroy what is hidden in them")
    for partition, file in table.splits(txn, emptied, strict=False) if emptied else ():
        folders.remove(txn, partitions.root(table.container, partition), [file])
    for partition in emptied:
        folders.forget_missing(txn, partition.folder)


def partition_for(txn: Transaction, table: HiveTable, texts: Texts) -> Partition:
    """The one that is listed, or else the one that would be."""
    found, definition = partitions.find(txn, table.container, texts), table.definition
    return found or Partition(
        texts, f"{definition.location}/{partitions.name(definition.partitioned, texts)}"
    )


def to_directory(txn: Transaction, definition: Definition, batches: Iterable[pa.Table]) -> int:
    """Put one file of rows in the place of the files in a folder, and count the rows."""
    folder, count = definition.location, 0
    definition.check()
    [old] = folders.files(txn, [folder])
    if any(file.location.rpartition("/")[0] != folder for file in old):
        said = f"{places.url(txn.store, folder)} is a file, or has folders in it"
        raise InvalidArgument(f"{said}, and was left as it is; name a folder for this alone")
    draft = Draft(txn, folder, definition)
    with draft.guarded():
        draft.write(empty(definition.stored))
        for batch in batches:
            txn.spend(len(batch))
            draft.write(fitted(batch, definition.stored))
            count += len(batch)
    draft.close()
    folders.remove(txn, folder, old, at_once=True)
    folders.add(txn, f"{folder}/{names.new(definition, 0)}", draft.aside, vital=False)
    return count


def empty(columns: Sequence[Column]) -> pa.Table:
    return pa.schema([(name, arrow_type(kind)) for name, kind, _ in columns]).empty_table()


def fitted(batch: pa.Table, columns: Sequence[Column]) -> pa.Table:
    """With exactly the columns' names and types. Hive would cut text that is too long."""
    arrays = []
    for values, (name, kind, _) in zip(batch.columns, columns, strict=True):
        arrays.append(typed.conformed(values.combine_chunks(), kind))
        if _is_too_long(arrays[-1], kind):
            raise InvalidArgument(f"a value of {name} is too long for {kind}").coded("22001")
    return pa.table(arrays, names=[column.name for column in columns])


def _refuse_borrowed(table: HiveTable) -> None:
    if table.definition.borrowed:
        raise InvalidArgument(
            f"the files of {table} belong to the database that this one was copied from. If this "
            "one takes its place, ALTER the table with SET TBLPROPERTIES ('EXTERNAL'='FALSE'), or "
            "'TRUE' to keep it external."
        ).coded("55000")


def _is_too_long(values: pa.Array, kind: ColumnType) -> bool:
    if not kind.members:
        is_bounded = kind.name in TEXTS and kind.size > 0
        return is_bounded and (pc.max(pc.utf8_length(values)).as_py() or 0) > kind.size
    inner = values if kind.name == "STRUCT" else nesting.elements(values)[1]
    parts = [inner] if kind.name == "LIST" else inner.flatten()
    return any(_is_too_long(each, t) for each, (_, t) in zip(parts, kind.members, strict=True))


_Target = tuple[Texts, int | None]
"""A partition and a bucket."""


class _Router:
    """Rows wait by target until there are enough for a row group, or too many in all."""

    def __init__(self, txn: Transaction, table: HiveTable) -> None:
        self._txn, self._table, self._definition = txn, table, table.definition
        self._partitions: dict[Texts, Partition] = {}
        self._waiting: dict[_Target, list[pa.Table]] = {}
        self._sizes: dict[_Target, int] = {}
        self._open: dict[_Target, Draft] = {}
        self._files: dict[Partition, list[tuple[str, str]]] = {}
        self._rows = self._begun = 0

    def add(self, rows: pa.Table) -> None:
        if self._table.veil is not None:
            self._table.veil.check_rows(self._txn, rows)
        self._rows += len(rows)
        for target, part in self._by_target(rows) if len(rows) else ():
            self._waiting.setdefault(target, []).append(part)
            self._sizes[target] = self._sizes.get(target, 0) + part.nbytes
            if self._sizes[target] >= _GROUP_BYTES:
                self._flush(target)
        if sum(self._sizes.values()) > _WAITING_BYTES:
            largest = sorted(self._sizes, key=self._sizes.__getitem__)
            for target in largest[len(largest) // 2 :]:
                self._flush(target)

    def finish(self) -> Written:
        for target in [*dict.fromkeys([*self._open, *self._waiting])]:
            if target in self._waiting:
                self._flush(target)
            if target in self._open:
                self._open.pop(target).close()
        return Written(self._rows, self._files)

    def abandon(self) -> None:
        for draft in self._open.values():
            draft.abandon()

    def _by_target(self, rows: pa.Table) -> Iterator[tuple[_Target, pa.Table]]:
        partitioned, buckets = self._definition.partitioned, self._definition.buckets
        stored = rows.select(range(len(self._definition.stored)))
        keys = [rows[column.name].combine_chunks() for column in partitioned]
        if buckets is not None:
            hashed = [rows[name].combine_chunks() for name in buckets.columns]
            keys.append(pa.array(names.buckets(hashed, buckets.number)))
        if not keys:
            yield ((), None), stored
            return
        labels = [str(at) for at in range(len(keys))]
        keyed = pa.table([*keys, np.arange(len(rows))], names=[*labels, "row"])
        groups = keyed.group_by(labels, use_threads=False).aggregate([("row", "list")])
        spellings = [
            list(partitions.spelled(column, groups[label].combine_chunks()))
            for column, label in zip(partitioned, labels, strict=False)
        ]
        for at, members in enumerate(groups["row_list"]):
            texts = self._admitted(tuple(each[at] for each in spellings))
            bucket = None if buckets is None else groups[labels[-1]][at].as_py()
            yield (texts, bucket), stored if len(groups) == 1 else stored.take(members.values)

    def _admitted(self, texts: Texts) -> Texts:
        if texts not in self._partitions and len(self._partitions) >= MAX_PARTITIONS:
            said = f"one statement may write {MAX_PARTITIONS:,} partitions of {self._table}"
            raise InvalidArgument(f"{said}; partition by a column with fewer values").coded("54000")
        self._partition(texts)
        return texts

    def _partition(self, texts: Texts) -> Partition:
        if texts not in self._partitions:
            self._partitions[texts] = partition_for(self._txn, self._table, texts)
        return self._partitions[texts]

    def _flush(self, target: _Target) -> None:
        draft = self._open.pop(target, None) or self._begin(target)
        self._open[target] = draft  # Last, as the most recently used.
        del self._sizes[target]
        draft.write(pa.concat_tables(self._waiting.pop(target)))
        if draft.is_full:
            self._open.pop(target).close()

    def _begin(self, target: _Target) -> Draft:
        if len(self._open) >= _MAX_OPEN:
            self._open.pop(next(iter(self._open))).close()
        partition = self._partition(target[0])
        root = partitions.root(self._table.container, partition)
        draft, self._begun = Draft(self._txn, root, self._definition), self._begun + 1
        name = names.new(self._definition, self._begun, target[1])
        self._files.setdefault(partition, []).append((name, draft.aside))
        return draft
