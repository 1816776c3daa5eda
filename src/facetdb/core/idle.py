"""Takes snapshots away from transactions and cursors that have stopped reading.

A held snapshot keeps the engine from reusing space, so a forgotten one would grow the files
without bound. It also takes a connection, so only so many are held at once. The owner of one that
is taken away notices nothing unless the data it read has changed in the meantime. A cursor's is
taken only between its items, since one item may sum up a whole container.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from facetdb.core.transaction import Transaction

T = TypeVar("T")

_END: Any = object()


class IdleWatch:
    """Its thread runs only while there is something to watch."""

    def __init__(self, timeout: float, most_held: int) -> None:
        self._timeout, self._most_held = timeout, most_held
        self._holding: dict[Transaction, int] = {}
        """Those that may have a snapshot, oldest first, with their counts of calls at that time."""
        self._seen: dict[Transaction, tuple[int, float]] = {}
        """For each transaction, its count of calls and when that was first observed."""
        self._working: dict[Transaction, threading.Lock] = {}
        """For each cursor, what it holds while it makes an item."""
        self._lock = threading.RLock()
        self._running = False
        self._stopped = threading.Event()

    def add(self, txn: Transaction) -> None:
        with self._lock:
            self._seen[txn] = txn.calls, time.monotonic()
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="facetdb-idle", daemon=True).start()
        self.make_room(txn)

    def stream(
        self, txn: Transaction, operation: Callable[[Transaction], Iterable[T]]
    ) -> Iterator[T]:
        """The items of an operation, between which `txn` is watched."""
        working = self._working[txn] = threading.Lock()
        try:
            with working:
                self.add(txn)
                item = next(items := iter(operation(txn)), _END)
            while item is not _END:
                yield item
                with working:
                    item = next(items, _END)
        finally:
            self.remove(txn)
            del self._working[txn]

    def make_room(self, txn: Transaction) -> None:
        """`txn` takes a snapshot. If that is one too many, the least recently used is let go."""
        with self._lock:
            if txn not in self._seen:
                return
            holding, spare = self._holding, None
            holding.pop(txn, None)
            if len(holding) >= self._most_held:
                for other in [other for other, calls in holding.items() if other.calls != calls]:
                    del holding[other]
                    holding[other] = other.calls
                del holding[spare := next(iter(holding))]
            holding[txn] = txn.calls
        if spare is not None:
            self._suspend(spare, gently=True)

    def remove(self, txn: Transaction) -> None:
        with self._lock:
            self._seen.pop(txn, None)
            self._holding.pop(txn, None)

    def suspend_all(self) -> None:
        """But for a transaction that is filling a cache, which would have to fail."""
        for txn in self._seen.copy():
            self._suspend(txn, gently=txn not in self._working)

    def stop(self) -> None:
        self._stopped.set()

    def _suspend(self, txn: Transaction, *, gently: bool) -> None:
        if (working := self._working.get(txn)) is None:
            txn.suspend(gently=gently)
        elif working.acquire(blocking=False):
            try:
                txn.suspend(gently=gently)
            finally:
                working.release()

    def _run(self) -> None:
        while not self._stopped.wait(min(self._timeout / 4, 5.0)):
            with self._lock:
                if not self._seen:
                    self._running = False
                    return
            for txn, (calls, since) in self._seen.copy().items():
                if not txn.is_open:
                    self.remove(txn)
                elif txn.calls != calls:
                    self._seen[txn] = txn.calls, time.monotonic()
                elif time.monotonic() - since >= self._timeout:
                    self._suspend(txn, gently=False)
