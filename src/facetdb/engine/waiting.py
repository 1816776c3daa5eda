"""Letting whoever made a call hear that it waits for another writer, and end that wait."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar

from facetdb.errors import Cancelled

watcher: ContextVar[Callable[[], bool] | None] = ContextVar("watcher", default=None)
"""Is called now and then during a wait, and says whether to go on."""

_FIRST_LOOK, _LAST_LOOK = 0.02, 0.16


def may_go_on() -> bool:
    return (asked := watcher.get()) is None or asked()


def heed() -> None:
    """Only for a wait that comes before the commit."""
    if not may_go_on():
        raise Cancelled


def acquire(lock: threading.Lock, seconds: float) -> bool:
    """`lock.acquire(timeout=seconds)`, which may raise `Cancelled`."""
    if watcher.get() is None:
        return lock.acquire(timeout=seconds)
    give_up, look = time.monotonic() + seconds, _FIRST_LOOK
    while not lock.acquire(timeout=min(look, seconds)):
        if time.monotonic() >= give_up:
            return False
        heed()
        look = min(look * 2, _LAST_LOOK)
    return True
