"""Stopping a running statement from another thread: on a client's request, or at its timeout."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from facetdb.core import cancelling
from facetdb.core.transaction import TooLong, Transaction
from facetdb.errors import ProgramFailed, QueryError

_AMPLE = 1 << 200
_REPEAT_SECONDS = 0.01


class Watch:
    """One statement's. DuckDB is interrupted, and a transaction has its allowance taken away."""

    def __init__(self, timeout: float = 0) -> None:
        self._deadline = timeout and time.monotonic() + timeout
        self._reason = ""
        self._stoppers: list[Callable[[], None]] = []
        self._lock = threading.Lock()
        self.stopped = threading.Event()

    def stop(self, reason: str = "user request") -> None:
        if not self.stopped.is_set():
            self._reason = reason
            self.stopped.set()
            threading.Thread(target=self._insist, name="facetdb-cancel", daemon=True).start()

    def check(self) -> None:
        if self.stopped.is_set():
            error = QueryError(f"canceling statement due to {self._reason}")
            raise error.coded("57014") from None

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Whatever fails within, once the statement is stopped, is said to be cancelled."""
        timer = None
        if self._deadline:
            seconds = min(self._deadline - time.monotonic(), threading.TIMEOUT_MAX)
            timer = threading.Timer(seconds, self.stop, ["statement timeout"])
            timer.start()
        try:
            with cancelling.stopping(self.stop):
                self.check()
                yield
        except (TooLong, QueryError, ProgramFailed):
            self.check()
            raise
        finally:
            if timer is not None:
                timer.cancel()

    @contextmanager
    def stopping(self, stopper: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self._stoppers.append(stopper)
        try:
            self.check()
            yield
        finally:
            with self._lock:
                self._stoppers.remove(stopper)

    @contextmanager
    def over(self, txn: Transaction) -> Iterator[None]:
        txn.allowance = _AMPLE
        try:
            with self.stopping(lambda: setattr(txn, "allowance", -1)):
                yield
        finally:
            txn.allowance = None

    def _insist(self) -> None:
        """An interruption that comes just before a query begins is lost, so it is repeated."""
        while True:
            with self._lock:
                if not self._stoppers:
                    return
                for stopper in self._stoppers:
                    stopper()
            time.sleep(_REPEAT_SECONDS)
