"""The folders through which rows go to Spark and come back, as Parquet.

    ROOT/facetdb-spark-TIME-RANDOM/     one piece of work's, which only this user can read
        lock, or lease-TIME             held, or renewed, while it is in use
        1/  2/  ...                     its tables and its result

Whoever next stages under ROOT sweeps away what a killed process left. A local folder is locked
while it is in use, so that is known at once; a remote one goes a day after its last lease.
"""

from __future__ import annotations

import logging
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from typing import TYPE_CHECKING

from facetdb.core.store import Store
from facetdb.errors import Error, StorageError
from facetdb.models.warehouse import places

if TYPE_CHECKING:
    import pyarrow as pa

ABANDONED_MS = 86_400_000

_RENEW_SECONDS = 3600
_SETTLED_MS = 10_000
"""A folder is made, and then locked."""
_FILE_BYTES, _BATCH_BYTES, _BATCH_ROWS = 256 << 20, 16 << 20, 65_536
_FOLDER = re.compile(r"facetdb-spark-([0-9a-f]{12})-[0-9a-f]{16}")
_LEASE = re.compile(r"lease-([0-9a-f]{12})")
_PART = re.compile(r"part-(\d+)[^/]*$")


class Staging:
    """One database's folders under a root, which others may share."""

    def __init__(self, store: Store, root: str) -> None:
        self.store, self.root = store, root
        self._open: set[Folder] = set()
        self._next_sweep = 0

    def folder(self) -> Folder:
        if self.store.now() >= self._next_sweep:
            self._next_sweep = self.store.now() + _RENEW_SECONDS * 1000
            with _warning():
                self._sweep()
        name = f"facetdb-spark-{self.store.now():012x}-{os.urandom(8).hex()}"
        return Folder(self.store, f"{self.root}/{name}", self._open)

    def close(self) -> None:
        for folder in list(self._open):
            folder.remove()

    def _sweep(self) -> None:
        for found in filter(None, map(_FOLDER.fullmatch, places.names_in(self.store, self.root))):
            url, made = f"{self.root}/{found[0]}", int(found[1], 16)
            if url not in {each.url for each in list(self._open)} and self._is_left(url, made):
                _remove(self.store, url)

    def _is_left(self, url: str, made: int) -> bool:
        now = self.store.now()
        if not _can_lock(url):
            leases = filter(None, map(_LEASE.fullmatch, places.names_in(self.store, url)))
            return now - max([made, *(int(each[1], 16) for each in leases)]) > ABANDONED_MS
        if now - made < _SETTLED_MS:
            return False
        try:
            os.close(_locked(url))
        except OSError:  # It is in use, or another user's.
            return False
        return True


class Folder:
    def __init__(self, store: Store, url: str, among: set[Folder]) -> None:
        self._store, self.url, self._among = store, url, among
        self._numbers, self._removed = count(1), threading.Event()
        self._descriptor: int | None = None
        try:
            if places.is_local(url):
                if url.startswith(store.cache_folder.as_posix()):
                    store.cache_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                os.makedirs(url, mode=0o700)
            if _can_lock(url):
                self._descriptor = _locked(url)
        except OSError as error:
            raise StorageError(f"cannot stage in {url}: {error.strerror}") from None
        if self._descriptor is None:
            threading.Thread(target=self._renew, name="facetdb-lease", daemon=True).start()
        among.add(self)

    def new_place(self) -> str:
        return f"{self.url}/{next(self._numbers)}"

    def write(self, batches: Iterable[pa.Table]) -> list[str]:
        """The files that now hold these rows. There must be a batch, which may be empty."""
        import pyarrow.parquet as pq

        place, files, rest = self.new_place(), list[str](), iter(batches)
        for first in rest:
            files.append(f"{place}/part-{len(files):05}.parquet")
            with (
                places.writing(self._store, files[-1]) as stream,
                pq.ParquetWriter(stream, first.schema, store_schema=False) as writer,
            ):
                size = 0
                for batch in chain([first], rest):
                    writer.write_table(batch)
                    if (size := size + batch.nbytes) > _FILE_BYTES:
                        break
        return files

    def read(self, place: str) -> Iterator[pa.Table]:
        """What Spark has written, in the order of its partitions. There is at least one batch."""
        import pyarrow as pa

        from facetdb.models.warehouse.formats import parquet

        parts = [
            found for url in places.listing(self._store, place) if (found := _PART.search(url))
        ]
        if not parts:
            raise StorageError(
                f"Spark's result is not in {place}; spark_staging must be one place that this "
                "machine and all executors share"
            )
        for part in sorted(parts, key=lambda found: (int(found[1]), found[0])):
            with places.reading(self._store, [part.string]) as stream:
                file = parquet.opened(stream, part.string)
                yield file.schema_arrow.empty_table()
                for group in range(file.num_row_groups):
                    about = file.metadata.row_group(group)
                    fitting = about.num_rows * _BATCH_BYTES // max(about.total_byte_size, 1)
                    for batch in file.iter_batches(min(fitting + 1, _BATCH_ROWS), [group]):
                        yield pa.Table.from_batches([batch])

    def lease(self) -> str:
        with places.writing(self._store, url := f"{self.url}/lease-{self._store.now():012x}"):
            return url

    def remove(self) -> None:
        try:
            self._among.remove(self)
        except KeyError:
            return
        self._removed.set()
        if self._descriptor is not None:
            os.close(self._descriptor)
        with _warning():
            _remove(self._store, self.url)

    def _renew(self) -> None:
        while not self._removed.wait(_RENEW_SECONDS):
            with _warning():
                self.lease()


def _remove(store: Store, url: str) -> None:
    if places.is_local(url):
        shutil.rmtree(url, ignore_errors=True)
    if not places.is_local(url) or os.path.exists(url):  # The slow way tells what is wrong.
        for file in places.listing(store, url, hidden=True):
            places.delete(store, file)
        places.prune(store, url)


def _can_lock(url: str) -> bool:
    return places.is_local(url) and os.name == "posix"


def _locked(folder: str) -> int:
    """A file is locked and not the folder, as NFS locks only what is open for writing."""
    import fcntl

    descriptor = os.open(f"{folder}/lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


@contextmanager
def _warning() -> Iterator[None]:
    """The work's own outcome matters more, and a later sweep tries again."""
    try:
        yield
    except Error as error:
        logging.getLogger("facetdb").warning("could not tidy Spark's staging: %s", error)
