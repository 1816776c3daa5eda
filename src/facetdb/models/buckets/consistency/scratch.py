"""A bucket that lasts for one measurement, in a keyspace of its own."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Protocol

from facetdb.errors import Error, InvalidArgument, StorageError
from facetdb.models.buckets.consistency.workload import Subject
from facetdb.models.buckets.definition import MOST_SIBLINGS
from facetdb.models.buckets.ring import address as addresses

if TYPE_CHECKING:
    from facetdb.models.buckets.ring.layout import Layout

Say = Callable[[str], None]


class Owner(Protocol):
    """As much of a `Database` as is needed."""

    def create_bucket(self, name: str, *, ring: str, n: int, max_siblings: int) -> Subject: ...

    def describe_ring(self, bucket: str) -> Layout: ...

    def drop_bucket(self, name: str, *, keep_data: bool) -> None: ...


@contextmanager
def bucket(db: Owner, ring: str, n: int, say: Say) -> Iterator[Subject]:
    """However the block ends, the bucket is dropped, or `say` is told what is left."""
    if addresses.parse(ring)[1] is not None:  # Dropping a bucket there would leave its table.
        raise InvalidArgument(
            "the ring's URL names a keyspace, but the scratch bucket gets one of its own; "
            "leave it out"
        )
    scratch = _Scratch(db, say)

    def finish() -> None:
        try:
            aside.submit(scratch.drop).result()
        except KeyboardInterrupt:
            say(f"Still dropping {scratch.keyspace}. If it is left, {scratch.remedy()}")
            raise

    # Ctrl-C reaches only the main thread, so it cuts short nothing that runs on this one.
    with ThreadPoolExecutor(1, "facetdb-scratch") as aside:
        # The name comes first, since a process that is killed can say no more.
        aside.submit(say, f"Creating the scratch keyspace {scratch.keyspace} with N={n}").result()
        try:
            yield aside.submit(scratch.create, ring, n).result()
        except BaseException:
            with suppress(StorageError):  # It has been said, and must not hide why the run ended.
                finish()
            raise
        finish()


class _Scratch:
    def __init__(self, db: Owner, say: Say) -> None:
        self._db, self._say = db, say
        self._name, self._exists = f"consistency_{os.urandom(6).hex()}", False
        self.keyspace = f"facetdb_{self._name}_*"
        """Its end is drawn when it is created."""

    def create(self, ring: str, n: int) -> Subject:
        """If it fails, it leaves nothing but what its error names."""
        made = self._db.create_bucket(self._name, ring=ring, n=n, max_siblings=MOST_SIBLINGS)
        self._exists = True
        with suppress(Error):  # The beginning of the name is enough to find it by.
            self.keyspace = self._db.describe_ring(self._name).url.rpartition("/")[2]
        return made

    def drop(self) -> None:
        if not self._exists:
            return
        try:
            self._db.drop_bucket(self._name, keep_data=False)
        except Exception as error:
            # The rest is advice on a catalog entry, and this one ends with the process.
            self._say(f"Dropping failed: {str(error).partition(f'. {self._name} is still')[0]}")
            self._say(f"The scratch keyspace {self.keyspace} may be left; {self.remedy()}")
            raise StorageError(f"could not drop the scratch keyspace {self.keyspace}") from error
        self._say(f"Dropped {self.keyspace}")

    def remedy(self) -> str:
        if self.keyspace.endswith("*"):
            return "find it with DESCRIBE KEYSPACES, and remove it with DROP KEYSPACE"
        return f"remove it with: DROP KEYSPACE IF EXISTS {self.keyspace}"
