"""Waiting for another thread or process without holding a thread."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from facetdb.aio.threads import Threads
from facetdb.core.store import Store
from facetdb.core.tail import Tail

T = TypeVar("T")

_LOOK_SECONDS = 0.25
"""How soon one who waits notices that the database was closed."""


class Alarm:
    """Any thread may `set` it, and one task waits for that."""

    def __init__(self, store: Store) -> None:
        self._store, self._loop, self._event = store, asyncio.get_running_loop(), asyncio.Event()

    def set(self, *_: object) -> None:
        with suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(self._event.set)

    def clear(self) -> None:
        """For a plain reader that takes this for a `threading.Event`. Only `wait` clears it."""

    async def wait(self, until: float) -> None:
        """Return when it has been set, the database is closed, or the monotonic clock says so."""
        event = self._event
        while not (event.is_set() or self._store.closed) and (left := until - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, _LOOK_SECONDS)):
                    await event.wait()
        event.clear()


def deadline(seconds: float | None) -> float:
    return time.monotonic() + (math.inf if seconds is None else seconds)


async def after_a_commit(
    look: Callable[[], T | None], seconds: float | None, store: Store, threads: Threads
) -> T | None:
    """What `look` finds: at once, or after one of the commits of the next `seconds`."""
    give_up = deadline(seconds)
    if (found := await threads.call(look)) is not None or time.monotonic() >= give_up:
        return found
    alarm, tail = Alarm(store), store.local(Tail)
    await threads.call(lambda: tail.follow(alarm.set))
    try:
        while (found := await threads.call(look)) is None and time.monotonic() < give_up:
            await alarm.wait(give_up)
        return found
    finally:
        tail.leave(alarm.set)
