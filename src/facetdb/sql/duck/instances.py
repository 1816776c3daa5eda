"""The instances of DuckDB that a process has for one database.

No setting and no parser can be trusted to keep a query from what its instance can reach. So the
owner has one that is free and one for clients, and each set of rights has a locked one of its own,
which can open only the mirrors that were planned under those rights.

DuckDB takes every core, and a writer that wakes from a sync must then queue for one. So a query
leaves a core free if writers were busy during the last one.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from facetdb.core.access import SYSTEM
from facetdb.core.runners import Autocommit
from facetdb.core.security.policy import Rights
from facetdb.core.store import Store
from facetdb.sql.duck.workspace import Duck, Workspace

MAX_KEPT = 16

_TELLING_SECONDS = 0.005
"""A shorter query is over before it shows whether writers are busy."""
_BUSY_COMMITS = 50
"""In a second."""


@dataclass(eq=False)
class _Instance:
    duck: Duck
    folders: Set[Path]
    catalog: bytes | None
    """The version under which they were planned. A rename can put a container out of reach."""
    statements: list[None] = field(default_factory=list)
    """One for each that is running."""


class Instances:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache = store.cache_folder if store.key is None else None
        self._kept: dict[bool | str, _Instance] = {}
        """By the stamp of the rights; for the owner's, by whether it is confined."""
        self._retired: set[_Instance] = set()
        self._lock = threading.Lock()
        self._megabytes: int | None = None
        self._are_writers_busy = False

    def limit_memory(self, megabytes: int) -> None:
        """For each that is confined."""
        with self._lock:
            self._megabytes = megabytes
            for whose, instance in self._kept.items():
                if whose:
                    instance.duck.limit_memory(megabytes)

    @contextmanager
    def workspace(self, rights: Rights, confined: bool, mirrors: Set[Path]) -> Iterator[Workspace]:
        """`mirrors` are the folders that the statement reads."""
        with self._lock:
            instance = self._owners(confined) if rights.total else self._users(rights, mirrors)
            if not instance.statements:
                instance.duck.spare_cores(self._are_writers_busy)
            instance.statements.append(None)
        try:
            with instance.duck.workspace() as workspace:
                began, commits = time.monotonic(), self._commits()
                yield workspace
                if (seconds := time.monotonic() - began) >= _TELLING_SECONDS:
                    self._are_writers_busy = self._commits() - commits > 1 + _BUSY_COMMITS * seconds
        finally:  # It takes no lock, since the collector may run it within this very method.
            instance.statements.pop()

    def close(self) -> None:
        for instance in (*self._kept.values(), *self._retired):
            instance.duck.close()

    def _commits(self) -> int:
        """A count of those made on this machine, as far as that can be told cheaply."""
        if not self._store.engine.local:
            return self._store.commits
        return Autocommit(self._store, SYSTEM, nested=True).read(lambda txn: txn.position().number)

    def _owners(self, confined: bool) -> _Instance:
        if confined not in self._kept:
            reach = ({self._cache} if self._cache else set()) if confined else None
            self._kept[confined] = _Instance(self._start(reach), set(), None)
        return self._kept[confined]

    def _users(self, rights: Rights, mirrors: Set[Path]) -> _Instance:
        """What a locked instance may open cannot grow, so a new mirror takes a new instance."""
        found, catalog = self._kept.pop(rights.stamp, None), self._store.catalog[0]
        is_sound = found is not None and (found.catalog == catalog or not found.folders)
        if found is None or not (is_sound and mirrors <= found.folders):
            folders = mirrors | found.folders if found and is_sound else mirrors
            self._retired.update(filter(None, [found]))
            found = _Instance(self._start(folders), folders, catalog)
        self._kept[rights.stamp] = found  # Last, as the most recently used.
        if len(self._kept) > MAX_KEPT:
            self._retired.add(self._kept.pop(next(w for w in self._kept if isinstance(w, str))))
        for idle in [each for each in self._retired if not each.statements]:
            self._retired.remove(idle)
            idle.duck.close()
        return found

    def _start(self, reach: Set[Path] | None) -> Duck:
        duck = Duck(self._cache, reach)
        if reach is not None and self._megabytes is not None:
            duck.limit_memory(self._megabytes)
        return duck
