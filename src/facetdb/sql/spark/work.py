"""One statement's or job's use of Spark. However it ends, nothing of it is left behind."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from facetdb.core import cancelling
from facetdb.core.store import Store
from facetdb.sql.duck.aside import interruptibly
from facetdb.sql.spark import cluster, faults
from facetdb.sql.spark.staging import Folder
from facetdb.sql.syntax.common import HIVE

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame, SparkSession

T = TypeVar("T")


class Work:
    def __init__(self, store: Store, dialect: str, stack: ExitStack) -> None:
        self.cluster, self._dialect = cluster.of(store), dialect
        self.at_end = stack.callback
        self.scripts: list[str] = []
        """The commands that it runs, as the user wrote them."""
        self.tag = f"facetdb_{os.urandom(8).hex()}"
        self._views = 0

    @cached_property
    def session(self) -> SparkSession:
        session = self.cluster.session(self._dialect)
        self.cluster.holdings.tidy()
        return session

    @cached_property
    def folder(self) -> Folder:
        folder = self.lasting_folder()
        self.at_end(folder.remove)
        return folder

    def lasting_folder(self) -> Folder:
        """One that the caller removes. Nothing is staged for a Spark that cannot start."""
        self.cluster.base()
        return self.cluster.staging.folder()

    def new_name(self) -> str:
        """For a view, which no other statement knows."""
        self._views += 1
        return f"{self.tag}_{self._views}"

    def show(self, name: str, frame: DataFrame) -> None:
        frame.createTempView(name)
        self.at_end(self._drop, name)

    def run(self, action: Callable[[], T]) -> T:
        """Whatever starts Spark's jobs comes through here, so that they can be cancelled."""
        context = self.session.sparkContext

        def tagged() -> T:
            # Unlike a job group, a tag leaves alone whatever the user has set on this thread.
            context.addJobTag(self.tag)
            try:
                return action()
            finally:
                context.removeJobTag(self.tag)

        def cancel() -> None:
            with suppress(Exception):
                context.cancelJobsWithTag(self.tag)

        with cancelling.stopping(cancel):
            return interruptibly(tagged, cancel)

    def fetch(self, frame: DataFrame) -> Iterator[pa.Table]:
        """Compute it now. Its rows can then be taken, in order, until the work ends."""
        place = self.folder.new_place()
        self.run(lambda: frame.write.parquet(self.cluster.for_hadoop(place), compression="snappy"))
        return self.folder.read(place)

    def _drop(self, view: str) -> None:
        """The public way would also drop the view's table from Spark's cache."""
        with suppress(Exception):
            self.session._jsparkSession.sessionState().catalog().dropTempView(view)


@contextmanager
def begun(store: Store, dialect: str = HIVE) -> Iterator[Work]:
    with ExitStack() as stack:
        work = Work(store, dialect, stack)
        with faults.translated(work.scripts):
            yield work
