"""Running plain calls on threads, so that a task always learns what became of its call.

A cancel only asks the call to stop (see `core.cancelling`), and the task goes on waiting for it.
If it fails without having written, the task gets its `CancelledError`. Otherwise the task gets the
call's outcome, and the cancel at its next `await`.
"""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from facetdb.core import cancelling
from facetdb.errors import Busy, CommitUnknown

T = TypeVar("T")
Work = Callable[[], object]

PLACES = 16
"""The calls of one database that run at once. Each may take a connection."""
_STALLED_SECONDS, _IDLE_SECONDS = 0.05, 5.0


class _Thread:
    """Runs what it is given, in order. Between its users it waits in `_idle`, and then ends."""

    def __init__(self) -> None:
        self.inbox: SimpleQueue[Work] = SimpleQueue()
        try:
            threading.Thread(target=self._run, name="facetdb-async", daemon=True).start()
        except RuntimeError as error:
            raise Busy(f"{error}. Nothing was done; begin fewer tasks at once.") from None

    @classmethod
    def take(cls) -> _Thread:
        try:
            return _idle.pop()
        except IndexError:
            return cls()

    def give_back(self) -> None:
        _idle.append(self)

    def _run(self) -> None:
        while True:
            try:
                self.inbox.get(timeout=_IDLE_SECONDS)()
            except Empty:
                with suppress(ValueError, IndexError):  # It is in use, or `_idle` has just changed.
                    _idle.remove(self)
                    return


_idle: deque[_Thread] = deque()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


class _Places(asyncio.Semaphore):
    moved_at = 0.0
    """When a call last ended."""


class Threads:
    """Where the calls of one database run, or those of one of its transactions."""

    def __init__(self, places: _Places | None = None, *, in_order: bool = False) -> None:
        self._places, self._in_order = places or _Places(PLACES), in_order
        self._own: _Thread | None = None
        self._holders = 0

    def in_order(self) -> Threads:
        """The same, for calls that must run one after another."""
        return Threads(self._places, in_order=True)

    @contextmanager
    def held(self) -> Iterator[_Thread]:
        """Calls that are in order share one thread for as long as anyone holds it."""
        thread = self._own or _Thread.take()
        if self._in_order:
            self._own, self._holders = thread, self._holders + 1
        try:
            yield thread
        finally:
            self._holders -= self._in_order
            if not self._holders:
                self._own = None
                thread.give_back()

    async def call(self, function: Callable[[], T], *, stoppable: bool = True) -> T:
        if (task := asyncio.current_task()) is not None and task.cancelling():
            await asyncio.sleep(0)  # A cancel that was put off comes now.
        await self._places.acquire()
        call = _Call(function, self._places, stoppable)
        try:
            with self.held() as thread:
                return await call.on(thread)
        finally:
            self._places.moved_at = time.monotonic()
            call.leave()

    async def finish(self, function: Callable[[], T]) -> T:
        """For cleaning up. It needs no place, and runs to its end whatever is cancelled."""
        with self.held() as thread:
            return await _Call(function, None, False).on(thread)

    @staticmethod
    def start(work: Work) -> None:
        """Nobody waits for it, and it must not raise."""
        thread = _Thread.take()
        thread.inbox.put(work)
        thread.inbox.put(thread.give_back)


class _Call(Generic[T]):
    def __init__(self, function: Callable[[], T], places: _Places | None, stoppable: bool) -> None:
        self._function, self._places, self._stoppable = function, places, stoppable
        self._loop, self._context = asyncio.get_running_loop(), copy_context()
        self._cancellation = cancelling.Impatient(self._give_way)
        self._woken: asyncio.Future[None] = self._loop.create_future()
        self._ended: tuple[Any, BaseException | None] | None = None

    def run(self) -> None:
        try:
            self._ended = self._context.run(self._run), None
        except BaseException as error:
            self._ended = None, error
        self._tell(self._wake)

    async def on(self, thread: _Thread) -> T:
        thread.inbox.put(self.run)
        cancel = None
        while self._ended is None:
            try:
                await self._woken
            except asyncio.CancelledError as error:
                cancel, self._woken = error, self._loop.create_future()
                if self._stoppable:
                    self._cancellation.cancel()
        result: T
        (result, failure), self._ended = self._ended, None
        may_have_written = self._cancellation.is_settled or isinstance(failure, CommitUnknown)
        del self._cancellation  # No cycle then keeps the arguments alive.
        if cancel is not None:
            if failure is not None and not may_have_written:
                raise cancel
            _put_off(cancel)
        if failure is not None:
            raise failure
        return result

    def leave(self) -> None:
        places, self._places = self._places, None
        if places is not None:
            places.release()

    def _run(self) -> T:
        with self._cancellation:
            cancelling.check()
            return self._function()

    def _wake(self) -> None:
        if not self._woken.done():
            self._woken.set_result(None)

    def _give_way(self) -> None:
        """A call that only waits lets another have its place, once nothing else is moving."""
        places = self._places
        if places is not None and time.monotonic() - places.moved_at > _STALLED_SECONDS:
            self._tell(self.leave)

    def _tell(self, callback: Work) -> None:
        with suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(callback)


def _put_off(cancel: asyncio.CancelledError) -> None:
    """Cancel the task again once it next waits, unless it has by then left the timeout at fault."""
    task = asyncio.current_task()
    assert task is not None
    requests = task.cancelling()

    def again() -> None:
        if task.cancelling() >= requests > 0 and task.cancel(*cancel.args):
            task.uncancel()  # It is the same request, and must be counted once.

    task.get_loop().call_soon(again)
