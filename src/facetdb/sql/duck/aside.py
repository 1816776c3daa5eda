"""Keeping Ctrl-C working during a query.

DuckDB can miss a signal, or hang on one. Python gives signals to the main thread, so that thread
hands its queries to another one and only waits.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_LOOK_SECONDS = 0.05
"""A signal that another thread receives does not end a wait."""


class _Task:
    def __init__(self, work: Callable[[], Any]) -> None:
        self.work = work
        self.outcome: tuple[Any, BaseException | None] | None = None
        self.claim = threading.Lock()
        """Taken by the helper to run it, or by its owner to see that it never runs."""
        self.running = threading.Lock()
        self.running.acquire()

    def run(self) -> None:
        if not self.claim.acquire(blocking=False):
            return
        try:
            self.outcome = self.work(), None
        except BaseException as error:
            self.outcome = None, error
        self.running.release()


class _Helper(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="facetdb-query", daemon=True)
        self.tasks: SimpleQueue[_Task] = SimpleQueue()

    def run(self) -> None:
        while True:
            self.tasks.get().run()


_helper = _Helper()


def interruptibly(work: Callable[[], T], interrupt: Callable[[], None]) -> T:
    """`work()`. If a signal's handler raises meanwhile, `interrupt` is called until it ends."""
    global _helper
    if threading.current_thread() is not threading.main_thread():
        return work()
    if not _helper.is_alive():  # Also in a forked child.
        _helper = _Helper()
        _helper.start()
    task = _Task(work)
    try:
        _helper.tasks.put(task)
        while task.outcome is None:
            task.running.acquire(timeout=_LOOK_SECONDS)
    finally:
        begun = not task.claim.acquire(blocking=False)
        while begun and task.outcome is None:
            interrupt()
            task.running.acquire(timeout=_LOOK_SECONDS)
    result: T
    result, error = task.outcome
    if error is not None:
        raise error
    return result
