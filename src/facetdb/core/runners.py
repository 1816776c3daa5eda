"""How an operation gets a transaction.

An operation is a function of a `Transaction`. A model's public class holds a `Runner` and gives it
operations, so the same class serves `db` (each call is a transaction of its own) and `tx` (each
call is a step of a larger one).

An operation may be run more than once, so it must change nothing but its transaction. It must
let through every exception that it did not raise itself.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import partial
from typing import Any, Protocol, Self, TypeVar

from facetdb.core import cancelling
from facetdb.core.access import Principal
from facetdb.core.attempts import QUICK, Attempts
from facetdb.core.layout import CATALOG_VERSION
from facetdb.core.longkeys import STEM
from facetdb.core.modes import Mode
from facetdb.core.security import leases
from facetdb.core.security.trail import Behind, Trail
from facetdb.core.store import CachedCatalog, Store, open_blocks
from facetdb.core.transaction import Restart, Transaction
from facetdb.engine.contract import SnapshotLost
from facetdb.errors import Conflict, UsageError

T = TypeVar("T")
Operation = Callable[[Transaction], T]


class Runner(Protocol):
    store: Store

    @property
    def principal(self) -> Principal: ...

    def read(self, operation: Operation[T]) -> T:
        """Run an operation that writes nothing, on one snapshot."""

    def glance(self, operation: Operation[T]) -> T:
        """`read`, but much quicker when it opens containers and calls `get` or `follow` once."""

    def write(self, operation: Operation[T], *, long: bool = False) -> T:
        """Run an operation whose writes all take effect, or none.

        Say `long` if it may read for a long time first; it then tries not to hold up writers.
        """

    def stream(self, operation: Operation[Iterable[T]]) -> Iterator[T]:
        """Run a reading generator, from when the first item is asked for.

        Outside a transaction, one that loses its snapshot goes on in a newer one. It must then
        tolerate, say, an index entry whose record is gone, and make any total `steadily`.
        """


class Autocommit:
    """Runs each operation in a transaction of its own, and never shows a conflict."""

    __slots__ = ("_nested", "_opened", "_patient", "principal", "store")

    def __init__(
        self, store: Store, principal: Principal, *, nested: bool = False, patient: bool = True
    ) -> None:
        """`nested` is for bookkeeping, which may run beside the caller's transaction.

        Unless it is `patient`, a write raises `Busy` rather than wait for another writer.
        """
        self._patient = patient
        self.store = store
        self.principal = principal
        self._nested = nested
        self._opened: tuple[CachedCatalog, Principal, dict[Any, Any]] = store.catalog, principal, {}
        """What the catalog has handed out to glances, in one version and for one principal."""

    def acting_for(self, principal: Principal) -> Self:
        """The same runner for someone else."""
        other = copy(self)
        other.principal = principal
        return other

    def read(self, operation: Operation[T]) -> T:
        return self._run(operation, Mode.READ, Mode.READ)

    def survey(self, operation: Operation[T]) -> T:
        """`read`, for going through a whole database. See `Mode.SURVEY`."""
        return self._run(operation, Mode.SURVEY, Mode.SURVEY)

    def glance(self, operation: Operation[T]) -> T:
        if open_blocks.get():
            self._refuse_inside_block()
        catalog, principal, opened = self._opened
        if catalog is not self.store.catalog or principal is not self.principal:
            catalog, _, opened = self._opened = self.store.catalog, self.principal, {}
        glance = _Glance(self.store, self.principal, catalog, opened)
        try:
            result = operation(glance)  # type: ignore[arg-type]
        except Exception:
            glance.verified = False  # The cached catalog may be to blame; a full read will tell.
        return result if glance.verified else self.read(operation)

    def write(self, operation: Operation[T], *, long: bool = False) -> T:
        if not self._patient:
            return self._run(operation, Mode.PROMPT, Mode.PROMPT)
        result = self._run(operation, Mode.OPTIMISTIC if long else Mode.HOPEFUL, Mode.LOCKED)
        self._keep_up()
        return result

    def stream(self, operation: Operation[Iterable[T]]) -> Iterator[T]:
        self._refuse_inside_block()
        txn = Transaction(self.store, self.principal, Mode.CURSOR)
        try:
            if (lease := leases.take(txn)) is None:
                yield from self.store.idle.stream(txn, operation)
                return
            seen = None
            for count, item in enumerate(self.store.idle.stream(txn, operation)):
                if seen != (seen := (self.store.commits, txn.calls, count // _LEASED_ITEMS)):
                    lease.confirm()
                yield item
        finally:
            txn.rollback()

    @contextmanager
    def block(self, mode: Mode = Mode.OPTIMISTIC, *, spills: bool = False) -> Iterator[Transaction]:
        """A transaction that commits when the block ends, unless the block raises."""
        self._refuse_inside_block()
        txn = Transaction(self.store, self.principal, mode, spills)
        self.store.idle.add(txn)
        open_blocks.set((*open_blocks.get(), txn))
        try:
            yield txn
            txn.commit()
        finally:
            txn.rollback()
            self.store.idle.remove(txn)
            open_blocks.set(tuple(other for other in open_blocks.get() if other.is_open))
        self._keep_up()

    def retry(self, operation: Operation[T]) -> T:
        """Run a user's function in a block until it commits, or until the timeout has passed.

        A repeated loser takes its turn before it reads, so a hot key cannot starve it. Where
        there are many writers, `Attempts` takes that turn: a writable session that stayed open
        around the user's code would burden them all.
        """
        attempts = Attempts(self.store)
        try:
            while True:
                try:
                    with self.block(attempts.mode) as txn:
                        return operation(txn)
                except Conflict:
                    if not attempts.wait():
                        raise
        finally:
            attempts.finish()

    def persist(self, job: Callable[[], T]) -> T:
        """Run a job with a long block of its own. If that loses, others wait while it reruns."""
        attempts = Attempts(self.store)
        try:
            for _ in range(QUICK):
                with suppress(Conflict):
                    return job()
                attempts.take_turn()
            return job()
        finally:
            attempts.finish()

    def _run(self, operation: Operation[T], mode: Mode, later: Mode) -> T:
        if open_blocks.get():
            self._refuse_inside_block()
        attempts = None
        try:
            while True:
                try:
                    return self._attempt(operation, mode)
                except Behind:
                    self.store.local(Trail).catch_up()
                    operation = partial(_caught_up, operation)
                except Restart:
                    pass
                except Conflict:
                    attempts = attempts or Attempts(self.store, writer=later not in _READING)
                    attempts.wait_or_give_up()
                mode = later
        finally:
            if attempts:
                attempts.finish()

    def _attempt(self, operation: Operation[T], mode: Mode) -> T:
        txn = Transaction(self.store, self.principal, mode, True)
        try:
            result = operation(txn)
        except BaseException as error:
            misled = isinstance(error, Exception) and txn.unverified
            txn.rollback()
            if misled:
                raise Restart from None
            raise
        txn.commit()
        return result

    def _keep_up(self) -> None:
        if not self._nested and time.monotonic() >= self.store.upkeep_due:
            from facetdb.core import reclaim

            reclaim.keep_up(self.store)

    def _refuse_inside_block(self) -> None:
        if self._nested:
            return
        if any(txn.store is self.store and txn.is_current for txn in open_blocks.get()):
            raise UsageError(
                "db was used inside its own transaction, where the call would not be part of it; "
                "use the transaction (tx) instead"
            )


class Guarded(Autocommit):
    """Its writes commit nothing if `check` raises, which is called after any wait for a lock."""

    __slots__ = ("_checks",)

    def __init__(self, runner: Autocommit, check: Callable[[], None]) -> None:
        super().__init__(runner.store, runner.principal, nested=runner._nested)
        earlier = runner._checks if isinstance(runner, Guarded) else ()
        self._checks: tuple[Callable[[], None], ...] = (*earlier, check)

    def write(self, operation: Operation[T], *, long: bool = False) -> T:
        def checked(txn: Transaction) -> T:
            txn.begin()  # Which is where it may wait.
            self._check()
            result = operation(txn)
            self._check()
            return result

        return super().write(checked, long=long)

    def _check(self) -> None:
        for check in self._checks:
            check()


class Within:
    """Runs each operation as one step of an open transaction. A failed step leaves nothing."""

    __slots__ = ("_lease", "_lock", "store", "txn")

    def __init__(self, txn: Transaction) -> None:
        self.txn = txn
        self.store = txn.store
        self._lock = threading.RLock()
        self._lease = leases.take(txn) if txn.is_interactive else None

    @property
    def principal(self) -> Principal:
        return self.txn.principal

    def read(self, operation: Operation[T]) -> T:
        self.txn.ensure_open()
        with self._lock:
            if self._lease is not None:
                self._lease.confirm()
            return operation(self.txn)

    glance = read

    def write(self, operation: Operation[T], *, long: bool = False) -> T:
        self.txn.ensure_open()
        with self._lock:
            if self._lease is not None:
                self._lease.confirm()
            result = self.txn.atomically(operation)
        if not self.txn.is_one_shot:  # There the whole operation can still be undone.
            cancelling.settle()
        return result

    def stream(self, operation: Operation[Iterable[T]]) -> Iterator[T]:
        items = self.read(lambda txn: iter(operation(txn)))
        while (item := self.read(lambda _: next(items, _END))) is not _END:
            yield item


def _caught_up(operation: Operation[T], txn: Transaction) -> T:
    txn.private[Behind] = None
    return operation(txn)


_END: Any = object()
_LEASED_ITEMS = 100
"""A stream that has read all it needs learns of another process's revocation within so many."""
_READING = (Mode.READ, Mode.SURVEY)


class _Glance:
    """Stands in for a `Transaction` that makes one read, which also confirms the cached catalog.

    Any other use raises, and the operation is then run again on a real transaction.
    """

    __slots__ = ("_catalog", "opened", "principal", "store", "verified", "watched")

    veils = None
    unverified = True

    def __init__(
        self, store: Store, principal: Principal, catalog: CachedCatalog, opened: dict[Any, Any]
    ) -> None:
        self.store = store
        self.principal = principal
        self.opened = opened
        self.verified = False
        self.watched: dict[bytes, Any] = {}
        self._catalog = catalog

    @property
    def now(self) -> int:
        return self.store.now()

    def read_catalog(self, key: bytes) -> bytes | None:
        return self._catalog[1][key]

    def spend(self, steps: int) -> None:
        pass

    def get(self, key: bytes, follow: bool = False) -> bytes | None:
        if self.verified or len(key) > STEM:
            raise Restart
        try:
            version, value = self.store.engine.glance(CATALOG_VERSION, key, follow)
        except SnapshotLost:
            raise Restart from None
        if version != self._catalog[0]:
            raise Restart
        self.verified = True
        return value

    def follow(self, key: bytes) -> bytes | None:
        return self.get(key, True)
