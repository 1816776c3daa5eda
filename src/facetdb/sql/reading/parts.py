"""The mirror's files: Parquet parts, and the manifest that lists them.

A part holds the records of one range of keys: a column `k` with each record's key, then `c0`,
`c1`... in the order of its shape. It is never changed once written. The parts of an encrypted
database have no files, and hold their Arrow tables instead.

    manifest = CRC-32 (4 bytes) | MessagePack [version, position, parts, changed keys, ranges]

Nothing is synced. A file that does not match its checksum is simply not used.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import time
import weakref
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from facetdb.columnar.arrow import to_table
from facetdb.columnar.census import Census
from facetdb.columnar.shapes import Shape, take_census
from facetdb.core import values
from facetdb.core.changelog import Position
from facetdb.core.keyset import KeySet
from facetdb.core.records import Rows, Source
from facetdb.core.store import VEILED
from facetdb.core.tuples import pack_int, unpack_ints

KEY = "k"
PART_ROWS = 240_000

_VERSION = 2
_GROUP_ROWS, _GROUP_BYTES = 120_000, 48 << 20
_GRACE_SECONDS = 600
"""For this long an unlisted file may still serve a running query, or another process's build."""
_UNUSED_SECONDS = 7 * 86_400


def key_column(source: Source, keys: Sequence[bytes]) -> pa.Array:
    """Keys as integers where they can be: DuckDB matches those three times as fast as bytes."""
    skip = len(source.prefix)
    if source.integer_keys:
        return pa.array(unpack_ints(keys, skip), pa.int64())
    return pa.array([key[skip:] for key in keys], pa.binary())


def stored_key(source: Source, value: Any) -> bytes:
    """The inverse of `key_column`, for one value."""
    return source.prefix + (pack_int(value) if source.integer_keys else bytes(value))


def keyed_table(source: Source, shape: Shape, rows: Rows) -> pa.Table:
    arrays = [key_column(source, rows.keys), *to_table(shape, rows.records).columns]
    return pa.table(arrays, names=[KEY, *(f"c{at}" for at in range(len(shape.parts)))])


@dataclass(eq=False)
class Part:
    path: Path | None
    first: bytes
    last: bytes
    rows: int
    shape: Shape
    census: Census
    checksum: int
    table: pa.Table | None = field(default=None, repr=False)
    """Its records, if it has no path."""
    _verified: tuple[int, ...] | None = None
    """The file's status when it last matched the checksum."""
    _discard: Any = field(default=None, repr=False)
    """Until a manifest lists the part, this deletes its file when the part is forgotten."""

    def intact(self) -> bool:
        if self.path is None:
            return True
        try:
            status = _status(self.path)
            if status != self._verified and _checksum(self.path) == self.checksum:
                self._verified = status
        except OSError:
            return False
        return status == self._verified


def write_parts(
    folder: Path | None,
    source: Source,
    batches: Iterable[Rows],
    shape_for: Callable[[Census], Shape],
) -> list[Part]:
    """Write records, given in key order, in bounded memory; or without a folder, keep them.

    `shape_for` gives the shape for a batch with some census. A new shape begins a new part.
    """
    parts: list[Part] = []
    writer: _Writer | None = None
    for rows in batches:
        if not rows.keys:
            continue
        census = take_census(source, rows)
        shape = shape_for(census)
        full = writer is not None and writer.part.rows >= PART_ROWS
        if writer and (shape != writer.part.shape or (full and rows.keys[0] != writer.part.last)):
            parts.append(writer.finish())
            writer = None
        writer = writer or _Writer(folder, rows.keys[0], shape)
        writer.add(keyed_table(source, shape, rows), rows.keys[-1], census)
    return [*parts, writer.finish()] if writer else parts


class _Writer:
    def __init__(self, folder: Path | None, first: bytes, shape: Shape) -> None:
        path = None if folder is None else folder / f"{os.urandom(8).hex()}.parquet"
        self.part = Part(path, first, first, 0, shape, Census(), 0)
        if path is not None:
            self.part._discard = weakref.finalize(self.part, _delete_own, path, os.getpid())
        self._file: Any = None
        self._waiting: list[pa.Table] = []
        self._rows = self._bytes = 0

    def add(self, table: pa.Table, last: bytes, census: Census) -> None:
        self.part.last = last
        self.part.rows += len(table)
        self.part.census.update(census)
        self._waiting.append(table)
        self._rows += len(table)
        self._bytes += table.nbytes
        if self._rows >= _GROUP_ROWS or self._bytes >= _GROUP_BYTES:
            self._write_group()

    def finish(self) -> Part:
        if self._waiting:
            self._write_group()
        if self.part.path is not None:
            self._file.close()
            self.part._verified = _status(self.part.path)
            self.part.checksum = _checksum(self.part.path)
        return self.part

    def _write_group(self) -> None:
        group = pa.concat_tables(self._waiting)
        self._waiting, self._rows, self._bytes = [], 0, 0
        if self.part.path is None:
            earlier = [] if self.part.table is None else [self.part.table]
            self.part.table = pa.concat_tables([*earlier, group.combine_chunks()])
        else:
            self._write_parquet(group)

    def _write_parquet(self, group: pa.Table) -> None:
        import pyarrow.parquet

        if self._file is None:
            integers = pa.types.is_integer(group[KEY].type)
            leaves = dict(leaf for each in group.schema for leaf in _leaves(each.name, each.type))
            self._file = pyarrow.parquet.ParquetWriter(
                self.part.path,
                group.schema,
                store_decimal_as_integer=True,
                store_schema=False,
                dictionary_pagesize_limit=256 << 10,
                use_dictionary=[path for path in leaves if path != KEY],
                # Floats shrink little, and expanding them took a quarter of the time of a sum.
                compression={
                    path: "none" if pa.types.is_floating(kind) else "lz4"
                    for path, kind in leaves.items()
                },
                # Every query after an update reads the keys, so they must be cheap to decode.
                column_encoding={KEY: "DELTA_BINARY_PACKED" if integers else "PLAIN"},
            )
        self._file.write_table(group, row_group_size=len(group))


def _leaves(path: str, kind: pa.DataType) -> list[tuple[str, pa.DataType]]:
    """The columns in which Parquet stores one of Arrow's, by its names for them."""
    if pa.types.is_struct(kind):
        return [leaf for member in kind for leaf in _leaves(f"{path}.{member.name}", member.type)]
    if pa.types.is_list(kind):
        return _leaves(f"{path}.list.element", kind.value_type)
    return [(path, kind)]


class Manifest(NamedTuple):
    """At `position`, the source is these parts, but for the keys in `changed`."""

    position: Position
    parts: Sequence[Part]
    changed: KeySet


def load_manifest(folder: Path) -> Manifest | None:
    try:
        stored = (folder / "manifest").read_bytes()
    except OSError:
        return None
    if len(stored) <= 4 or zlib.crc32(stored[4:]).to_bytes(4) != stored[:4]:
        return None
    version, *content = values.decode(stored[4:])
    if version != _VERSION:
        return None
    (number, stamp, pending), parts, keys, ranges = content
    return Manifest(
        Position(number, stamp, frozenset(pending)),
        [
            Part(folder / name, first, last, rows, Shape.load(shape), Census.load(census), checksum)
            for name, first, last, rows, shape, census, checksum in parts
        ],
        KeySet(keys, [(start, end) for start, end in ranges]),
    )


def save_manifest(folder: Path, manifest: Manifest) -> None:
    """Publish a manifest, and delete the files that have not been listed for a while."""
    position, parts, changed = manifest
    body = values.encode(
        [
            _VERSION,
            [position.number, position.stamp, list(position.pending)],
            [
                [p.path.name, p.first, p.last, p.rows, p.shape, p.census.dump(), p.checksum]
                for p in parts
                if p.path is not None
            ],
            list(changed.keys),
            changed.ranges,
        ]
    )
    previous = load_manifest(folder)
    draft = folder / f"{os.urandom(8).hex()}.draft"
    draft.write_bytes(zlib.crc32(body).to_bytes(4) + body)
    draft.replace(folder / "manifest")
    for part in parts:
        if part._discard is not None:
            part._discard.detach()
    kept = {folder / "manifest", *(part.path for part in parts)}
    retired = {part.path for part in previous.parts} if previous else set()
    for path in set(folder.iterdir()) - kept:
        with suppress(OSError):
            if path in retired:
                os.utime(path)
            elif path.stat().st_mtime < time.time() - _GRACE_SECONDS:
                path.unlink()


def keys_among(source: Source, parts: Sequence[Part], keys: Collection[bytes]) -> set[bytes]:
    """Those for which the parts have records."""
    import pyarrow.compute
    import pyarrow.parquet

    found: set[bytes] = set()
    for part in parts:
        if wanted := [key for key in keys if part.first <= key <= part.last]:
            table = part.table or pyarrow.parquet.ParquetFile(part.path).read([KEY])
            held = pyarrow.compute.is_in(key_column(source, wanted), table[KEY])
            found.update(compress(wanted, held.to_pylist()))
    return found


def folder_name(source: Source) -> str:
    """A mirror's, within the cache of its container."""
    container = source.container
    identity = source.prefix, source.columns, source.version, "" if container.name else source.name
    name = hashlib.blake2b(repr(identity).encode(), digest_size=8).hexdigest()
    return name if container.veil is None else f"{name}{VEILED}{container.veil.sight.stamp}"


def supersedes(folder: Path, other: Path) -> bool:
    """Whether the other is the mirror of the same container, with an earlier definition."""
    names = {each.name.partition(VEILED)[0] for each in (folder, other)}
    return folder.parent == other.parent and len(names) > 1


def retire_others(folder: Path) -> None:
    """Delete the folders beside this one that no mirror has saved in for a while."""
    for other in set(folder.parent.iterdir()) - {folder}:
        patience = _GRACE_SECONDS if supersedes(folder, other) else _UNUSED_SECONDS
        with suppress(OSError):
            if other.stat().st_mtime < time.time() - patience:
                shutil.rmtree(other)


def _status(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _delete_own(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            path.unlink()
