"""What outlasts a statement: the tables in Spark's cache, and the files of users' DataFrames."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from facetdb.sql.spark.relations import Relation
    from facetdb.sql.spark.staging import Folder

Key = tuple[int, Hashable]
"""The id of a container, and what tells its sights apart."""


@dataclass(eq=False)
class Cached:
    """One sight of a table, as it was at one time."""

    version: object
    """Equal only if the rows are."""
    relation: Relation
    folder: Folder
    persisted: list[DataFrame] = field(default_factory=list)
    users: int = 1


class Holdings:
    def __init__(self, chosen: Collection[int]) -> None:
        self.chosen = chosen
        """The ids of the containers that CACHE TABLE has named."""
        self._cached: dict[Key, Cached] = {}
        self._lent: list[tuple[Any, Folder]] = []
        self._lock = threading.Lock()

    def take(self, key: Key, version: object, make: Callable[[], Cached]) -> Cached:
        """The entry of this version, which replaces any other. `release` it afterwards."""
        with self._lock:
            held = self._cached.get(key)
            if held is not None and held.version == version:
                held.users += 1
                return held
        made = make()
        with self._lock:
            replaced = self._cached.pop(key, None)
            if key[0] in self.chosen:
                made.users += 1
                self._cached[key] = made
        if replaced is not None:
            self.release(replaced)
        return made

    def release(self, entry: Cached) -> None:
        with self._lock:
            entry.users -= 1
            if entry.users:
                return
        for frame in entry.persisted:
            with suppress(Exception):  # Spark may have stopped, and its cache with it.
                frame.unpersist()
        entry.folder.remove()

    def lend(self, reference: Any, folder: Folder) -> None:
        """Keep a folder until a weak reference of Java's is cleared."""
        with self._lock:
            self._lent.append((reference, folder))

    def tidy(self) -> None:
        """Let go of the tables that are no longer chosen, and of frames that nothing can read."""
        self.uncache()
        with self._lock:
            gone = [each for each in self._lent if each[0].refersTo(None)]
            self._lent = [each for each in self._lent if all(each is not g for g in gone)]
        for _, folder in gone:
            folder.remove()

    def uncache(self) -> None:
        with self._lock:
            gone = [self._cached.pop(k) for k in list(self._cached) if k[0] not in self.chosen]
        for entry in gone:
            self.release(entry)

    def close(self) -> None:
        self.chosen = ()
        self.uncache()
