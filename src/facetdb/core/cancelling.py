"""Stopping, from another thread, whatever one request is doing, in any language.

Its transactions raise `Cancelled` at their next read, `spend` or write to the engine, and go on
raising it, so that nothing can swallow the error and commit. Work that does none of those, as in
DuckDB or a child process, says how it is stopped with `stopping`. A request that has committed is
*settled* and runs to its end, since its client must not be told that nothing was written.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from facetdb.engine import waiting
from facetdb.errors import Cancelled

pending: set[Cancellation] = set()
"""Those that are cancelled and still running. A hot path calls `check` only if there are any."""

_current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)
_lock = threading.Lock()


class Cancellation:
    """One request's. Its thread works `with` it, once."""

    __slots__ = ("_ended", "_stoppers", "_token", "is_settled")

    def __init__(self) -> None:
        self._stoppers: list[Callable[[], object]] = []
        self._ended = self.is_settled = False

    def cancel(self) -> None:
        """From any thread, and also before the work has begun."""
        with _lock:
            if not self._ended:
                pending.add(self)
                for stop in self._stoppers:
                    stop()

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
        with _lock:
            self._ended = True
            pending.discard(self)


class Impatient(Cancellation):
    """It also ends a wait for another writer. `on_wait` is called now and then during any wait."""

    __slots__ = ("_has_raised", "_on_wait", "_watching")

    def __init__(self, on_wait: Callable[[], None]) -> None:
        super().__init__()
        self._on_wait, self._has_raised = on_wait, False

    def __enter__(self) -> None:
        super().__enter__()
        self._watching = waiting.watcher.set(self._may_go_on)

    def __exit__(self, *exception: object) -> None:
        waiting.watcher.reset(self._watching)
        super().__exit__()

    def _may_go_on(self) -> bool:
        """After it has raised, a wait is that of the bookkeeping which clears up."""
        self._on_wait()
        return self not in pending or self.is_settled or self._has_raised


def check() -> None:
    if (own := _current.get()) is not None and own in pending and not own.is_settled:
        if isinstance(own, Impatient):
            own._has_raised = True
        raise Cancelled


def is_possible() -> bool:
    return _current.get() is not None


def while_waiting() -> bool:
    """`check`, for a wait of any length. True if a cancel has come too late to raise."""
    waiting.may_go_on()
    check()
    return _current.get() in pending


def settle(settled: bool = True) -> None:
    """A commit does this. Work that can undo its earlier commits says False to stay cancellable."""
    if (own := _current.get()) is not None:
        own.is_settled = settled


@contextmanager
def stopping(stop: Callable[[], object]) -> Iterator[None]:
    """Have a cancel call `stop`, which must not wait, for as long as this block lasts."""
    own = _current.get() or Cancellation()
    with _lock:
        own._stoppers.append(stop)
        if own in pending:
            stop()
    try:
        yield
    finally:
        with _lock:
            own._stoppers.remove(stop)
