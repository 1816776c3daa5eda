"""FacetDB's fixtures for pytest.

pytest loads this at the start of every run, so it lies outside `facetdb`, and imports that only
when a test asks for a fixture.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from facetdb import Database, Server


class Clock:
    """The real time, plus whatever it was advanced by. Calling it gives seconds since 1970."""

    def __init__(self) -> None:
        self._ahead = 0.0
        self._frozen: float | None = None
        self._db: Database | None = None

    def __call__(self) -> float:
        return (self._frozen or time.time()) + self._ahead

    def now(self) -> datetime:
        return datetime.fromtimestamp(int(self() * 1000) / 1000, UTC)

    def freeze(self) -> None:
        """From now on it moves only with `advance`."""
        self._frozen = self._frozen or float(int(time.time()) + 1)

    def advance(self, seconds: float | timedelta) -> None:
        """Move forward. Whatever has expired by then is gone when this returns."""
        from facetdb.core import reclaim
        from facetdb.errors import InvalidArgument

        step = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
        if not (isinstance(step, int | float) and 0 <= step < _MOST_SECONDS - self._ahead):
            raise InvalidArgument(
                f"the clock moves forward, by 1,000 years at most, and not by {seconds!r}"
            )
        self._ahead += step
        if self._db is not None and not (store := self._db._store).closed:
            from facetdb.models.documents.indexes import expiring

            reclaim.housekeeper(store).write(expiring.delete_all_due)
            reclaim.finish(store)


_MOST_SECONDS = 1000 * 365.25 * 86_400


@pytest.fixture
def facetdb_clock() -> Clock:
    """The clock of `facetdb_db`. `advance(seconds)` moves it, and `freeze()` stops it."""
    return Clock()


@pytest.fixture
def facetdb_db(facetdb_clock: Clock) -> Iterator[Database]:
    """An empty FacetDB database, which vanishes after the test."""
    import facetdb

    # However far the clock moves, a change feed keeps its place.
    with facetdb.open(":memory:", clock=facetdb_clock, log_retention=threading.TIMEOUT_MAX) as db:
        facetdb_clock._db = db
        yield db


@pytest.fixture
def facetdb_server(facetdb_db: Database) -> Iterator[Server]:
    """`facetdb_db` on free loopback ports: see `redis_url`, `mongo_url`, `bolt_url` and so on."""
    with facetdb_db.serve() as server:
        yield server
