"""A bucket that lasts for one measurement, in a keyspace of its own."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Protocol

from facetdb.errors import NotFound, StorageError
from facetdb.models.buckets.consistency.workload import Subject
from facetdb.models.buckets.definition import MOST_SIBLINGS


class Owner(Protocol):
    """As much of a `Database` as is needed."""

    def create_bucket(self, name: str, *, ring: str, n: int, max_siblings: int) -> Subject: ...

    def drop_bucket(self, name: str) -> None: ...


@contextmanager
def bucket(db: Owner, ring: str, n: int, say: Callable[[str], None]) -> Iterator[Subject]:
    """However the block ends, the bucket is dropped, or `say` is told what is left."""
    name = f"consistency_{os.urandom(6).hex()}"
    remedy = f"Remove it with: DROP KEYSPACE IF EXISTS {name}"

    def drop() -> None:
        try:
            db.drop_bucket(name)
        except NotFound:
            return  # It was not created, and that error says if anything is left.
        except Exception as error:
            say(f"The scratch keyspace {name} may be left on the ring: {error}")
            say(remedy)
            raise StorageError(f"could not drop the scratch keyspace {name}") from error
        say(f"Dropped {name}")

    def finish() -> None:
        try:
            aside.submit(drop).result()
        except KeyboardInterrupt:
            say(f"Still dropping {name}. Interrupt again to leave it. {remedy}")
            raise

    # Ctrl-C reaches only the main thread, so it cuts short nothing that runs on this one.
    with ThreadPoolExecutor(1, "facetdb-scratch") as aside:
        # The name comes first, since a process that is killed can say no more.
        aside.submit(say, f"Creating the scratch keyspace {name} with N={n}").result()
        try:
            yield aside.submit(
                db.create_bucket, name, ring=ring, n=n, max_siblings=MOST_SIBLINGS
            ).result()
        except BaseException:
            with suppress(StorageError):  # It has been said, and must not hide why the run ended.
                finish()
            raise
        finish()
