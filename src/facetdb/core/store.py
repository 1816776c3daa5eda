"""An open database, below any model: its engine, its clock, and what its transactions share."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from facetdb.core.idle import IdleWatch
from facetdb.core.ids import Ids
from facetdb.engine import open_engine
from facetdb.engine.encryption import Key as Key
from facetdb.engine.sqlite_file import APPLICATION_ID as APPLICATION_ID
from facetdb.engine.targets import is_url as is_url
from facetdb.engine.targets import masked as masked
from facetdb.errors import InvalidArgument

if TYPE_CHECKING:
    from facetdb.core.records import Model
    from facetdb.core.security.policy import Policy
    from facetdb.core.tallies import Port
    from facetdb.core.transaction import Transaction
    from facetdb.engine.postgres_address import Address

T = TypeVar("T")

POLL_SECONDS = 0.02
"""How soon a waiter notices a commit made by another process."""
TIDYING_SECONDS = 60.0
VEILED = "-veiled-"
"""In the name of whatever a container's cache holds for one sight of it."""
_MAX_CACHED_NAMES = 10_000

CachedCatalog = tuple[bytes | None, dict[bytes, bytes | None]]
"""A version of the catalog, and the entries read under it."""

open_blocks: ContextVar[tuple[Transaction, ...]] = ContextVar("open_blocks", default=())
"""The transactions whose `with` blocks enclose the running thread or task."""


class Store:
    def __init__(
        self,
        target: str,
        model: Callable[[str], Model],
        tallies: Callable[[], Port],
        *,
        key: Key | None = None,
        create: bool = True,
        timeout: float = 30.0,
        idle_timeout: float = 60.0,
        log_retention: float = 86_400.0,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`model` loads a model by name, and `tallies` their port. `facetdb.open` has the rest."""
        for name, seconds in [
            ("timeout", timeout),
            ("idle_timeout", idle_timeout),
            ("log_retention", log_retention),
        ]:
            if not 0 < seconds <= threading.TIMEOUT_MAX:
                raise InvalidArgument(f"{name} must be a positive number of seconds")
        self.engine = open_engine(target, create=create, timeout=timeout, key=key)
        self.key = key
        """If there is one, no data may reach any file but through the engine or `scratch_file`."""
        self.model, self.tallies = model, tallies
        self.timeout = timeout
        self.log_retention = log_retention
        self.catalog: CachedCatalog = None, {}
        self.policies: dict[bytes, Policy] = {}
        """The latest few versions of the security policy."""
        self.upkeep_due = 0.0
        """When, on the monotonic clock, a writer should next reclaim space."""
        self.tidying_due = time.monotonic() + TIDYING_SECONDS
        """When it should next see to the files of Hive tables."""
        self.commits = 0
        """How many writing transactions this process has committed. Only its changes matter."""
        self.conflicts = 0
        """How many of its commits have lost, whether or not they were then run again."""
        self.closed = False
        self._clock = clock
        self._idle_timeout = idle_timeout
        self._owned: dict[Any, Any] = {}
        self._begin_process()
        _stores.add(self)
        # At exit, finalizers run newest first, so the engine is then still open.
        weakref.finalize(self, _at_exit, weakref.ref(self))

    def _begin_process(self) -> None:
        """Make what a child must not share with its parent."""
        self.process = object()
        self.ids = Ids()
        self.idle = IdleWatch(self._idle_timeout, 256 if self.engine.local else 32)
        self._commit_signal = threading.Condition()
        self._waiters = 0
        self._locals: dict[Any, Any] = {}
        self.on_commit: Callable[[], None] | None = None
        """Called after each writing commit of this process. It belongs to `Tail`."""
        self.before_close: Callable[[], object] | None = None
        """It belongs to `Trail`."""

    def local(self, make: Callable[[Store], T]) -> T:
        """The one `make(self)` of this process. Threads may race to make it, so it must be idle."""
        try:
            made: T = self._locals[make]
        except KeyError:
            made = self._locals.setdefault(make, make(self))
        return made

    def owned(self, make: Callable[[Store], T]) -> T:
        """Like `local`, but it outlasts a fork, and its `close` is called with the store's."""
        made: T = self._owned.get(make) or self._owned.setdefault(make, make(self))
        return made

    @property
    def name(self) -> str:
        return self.engine.name

    @property
    def cache_folder(self) -> Path:
        return self.engine.cache_folder

    @property
    def warehouse_folder(self) -> Path | None:
        """Where Hive tables lie unless they name a place. A database on a server has none."""
        path = self.engine.path
        return path and warehouse_beside(path)

    def size(self) -> int:
        """The bytes on the disk, with the warehouse folder's."""
        size, home = self.engine.size(), self.warehouse_folder
        for path in home.rglob("*") if home else ():
            with suppress(FileNotFoundError):
                size += path.lstat().st_size * path.is_file()
        return size

    def is_own(self, path: str | os.PathLike[str]) -> bool:
        """Whether a path is the database's file, one of SQLite's beside it, or in its cache."""
        main, real = self.engine.path, Path(os.path.realpath(path))
        own = [Path(f"{main}{ending}") for ending in ("", "-wal", "-shm", "-journal") if main]
        return real.is_relative_to(self.cache_folder) or any(
            real == each or (os.path.exists(real) and each.exists() and real.samefile(each))
            for each in own
        )

    def cache_of(self, owner: int) -> Path:
        """The folder for what is derived from one container. It goes when the container does."""
        return self.engine.cache_folder / str(owner)

    def scratch_file(self) -> IO[bytes]:
        """A temporary file without a name. It is encrypted if the database is."""
        from tempfile import TemporaryFile

        from facetdb.engine.scratch import encrypted_scratch

        return TemporaryFile() if self.key is None else encrypted_scratch()

    def now(self) -> int:
        """Milliseconds since 1970."""
        return int(self._clock() * 1000)

    def catalog_at(self, version: bytes | None) -> CachedCatalog:
        cached = self.catalog
        if cached[0] != version:
            cached = self.catalog = version, {}
        return cached

    def remember(self, entries: dict[bytes, bytes | None], key: bytes, entry: bytes | None) -> None:
        if len(entries) >= _MAX_CACHED_NAMES:  # Clients may ask for any number of missing names.
            entries.clear()
        entries[key] = entry

    def committed(self) -> None:
        self.commits += 1
        if (react := self.on_commit) is not None:
            react()
        if self._waiters:
            with self._commit_signal:
                self._commit_signal.notify_all()

    def wait_for_commit(self, seen: int, seconds: float) -> None:
        """Return when `commits` is no longer `seen`, or when it is time to look again."""
        with self._commit_signal:
            self._waiters += 1
            try:
                if self.commits == seen:
                    self._commit_signal.wait(min(seconds, POLL_SECONDS))
            finally:
                self._waiters -= 1

    def close(self) -> None:
        if self.before_close is not None and not self.closed:
            self.before_close()
        self.closed = True
        self.idle.stop()
        while self._owned:
            self._owned.popitem()[1].close()
        self.ids.give_back(self.engine)
        self.engine.close()


def postgres_address(url: str) -> tuple[Address, bool]:
    """What a postgresql:// URL says, and whether it names its schema. It needs psycopg."""
    from facetdb.engine.postgres_address import Address

    address = Address.parse(url)
    return address, "?schema=" in address.name


def warehouse_beside(database: Path) -> Path:
    return database.with_name(f"{database.name}-warehouse")


_stores: weakref.WeakSet[Store] = weakref.WeakSet()


def sync_folder(folder: str | Path) -> None:
    """Make the names in it last through a loss of power."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _at_exit(held: weakref.ref[Store]) -> None:
    if (store := held()) is not None and store.before_close is not None and not store.closed:
        store.before_close()


def _after_fork_in_child() -> None:
    for store in _stores:
        store._begin_process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
