"""Stopping, from another thread or at a timeout, whatever one request is doing, in any language.

Its transactions raise `Cancelled` at their next read, `spend` or write to the engine, and go on
raising it, so that nothing can swallow the error and commit. A wait for another writer ends too.
Work that does none of those, as in DuckDB or Spark, says how it is stopped with `stopping`.
A request that has committed is *settled* and runs to its end, since its client must not be told
that nothing was written.

Cancellations nest, as a statement's does within the server's, and any of them stops the work.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from facetdb.engine import waiting
from facetdb.errors import Cancelled, CommitUnknown

TIMED_OUT = "canceling statement due to statement timeout"
"""In PostgreSQL's words, which some of its clients look for."""

pending: set[Cancellation] = set()
"""Those that are cancelled and still running. A hot path calls `check` only if there are any."""

_enclosing: ContextVar[tuple[Cancellation, ...]] = ContextVar("cancellations", default=())
_REPEAT_SECONDS = 0.01


class Cancellation:
    """One request's. It is worked on `with` this, in one block or in several that take turns."""

    def __init__(self, timeout: float = 0, on_wait: Callable[[], None] | None = None) -> None:
        """The `timeout` runs from now. `on_wait` is called now and then during any wait."""
        self._deadline, self._on_wait = timeout and time.monotonic() + timeout, on_wait
        self._stoppers: list[Callable[[], object]] = []
        self._timer: threading.Timer | None = None
        self._lock = threading.Lock()
        self._is_running = self._has_raised = self.is_settled = False
        self.reason = ""
        """The message of its error. It is empty until it is cancelled."""

    def cancel(self, reason: str = str(Cancelled())) -> None:
        """From any thread, and also before or between its blocks. It never waits for the work."""
        if self.reason:
            return
        with self._lock:
            self.reason = reason
            if self._is_running:
                pending.add(self)
            if self._stoppers:
                threading.Thread(target=self._insist, name="facetdb-cancel", daemon=True).start()

    def heed(self) -> None:
        """`check`, for work that is too short to be done `with` this."""
        self._seconds_left()
        if self.reason:
            raise Cancelled(self.reason)

    def __enter__(self) -> None:
        if left := self._seconds_left():  # First, since starting a thread may raise.
            self._timer = threading.Timer(left, self.cancel, [TIMED_OUT])
            self._timer.daemon = True
            self._timer.start()
        self._tokens = _enclosing.set((*_enclosing.get(), self)), waiting.watcher.set(_may_go_on)
        with self._lock:
            self._is_running, self._has_raised = True, False
            if self.reason:
                pending.add(self)

    def __exit__(self, *exception: object) -> None:
        if self._timer is not None:
            self._timer.cancel()
        _enclosing.reset(self._tokens[0])
        waiting.watcher.reset(self._tokens[1])
        with self._lock:
            self._is_running = False
            pending.discard(self)

    def _seconds_left(self) -> float:
        """0 if there is no timeout, or if it has passed, which cancels."""
        if self._deadline:
            if (left := self._deadline - time.monotonic()) > 0:
                return min(left, threading.TIMEOUT_MAX)
            self.cancel(TIMED_OUT)
        return 0

    def _insist(self) -> None:
        """An interruption that comes just before a query begins is lost, so it is repeated."""
        while True:
            with self._lock:
                if not self._stoppers or self.is_settled:
                    return
                for stop in self._stoppers:
                    stop()
            time.sleep(_REPEAT_SECONDS)


def check() -> None:
    for each in _enclosing.get():
        if each.reason and not each.is_settled:
            each._has_raised = True
            raise Cancelled(each.reason) from None


def while_waiting() -> bool:
    """`check`, for a wait of any length. True if a cancel has come too late to raise."""
    waiting.may_go_on()
    check()
    return any(each.reason for each in _enclosing.get())


def settle(settled: bool = True) -> None:
    """A commit does this. Work that can undo its earlier commits says False to stay cancellable."""
    for each in _enclosing.get():
        each.is_settled = settled


@contextmanager
def stopping(*stoppers: Callable[[], object]) -> Iterator[None]:
    """Have a cancel call these again and again, on another thread, for as long as this block lasts.

    Whatever then fails within the block is said to be cancelled.
    """
    enclosing = _enclosing.get()
    for each in enclosing:
        with each._lock:
            each._stoppers += stoppers
    try:
        check()
        yield
    except Exception as error:
        if not isinstance(error, CommitUnknown):
            check()
        raise
    finally:
        for each in enclosing:
            with each._lock:
                for stop in stoppers:
                    each._stoppers.remove(stop)


def _may_go_on() -> bool:
    """After a cancel has raised, a wait is that of the bookkeeping which clears up."""
    for each in (enclosing := _enclosing.get()):
        if each._on_wait is not None:
            each._on_wait()
    return any(each._has_raised for each in enclosing) or not any(
        each.reason and not each.is_settled for each in enclosing
    )
