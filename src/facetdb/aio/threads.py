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
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from facetdb.core import cancelling
from facetdb.errors import Busy, CommitUnknown, UsageError

T = TypeVar("T")
Work = Callable[[], object]

PLACES = 16
"""The calls of one database and one loop that run at once. Each may take a connection."""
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
    """One loop's."""

    def __init__(self) -> None:
        super().__init__(PLACES)
        self.loop = asyncio.get_running_loop()
        self.moved_at = 0.0
        """When a call last ended."""
        self.losers = asyncio.Lock()


class Calls:
    """All the calls of one database, from any loop. Ask for it with `store.owned(Calls)`."""

    def __init__(self, _: object = None) -> None:
        self.running: set[_Call[Any]] = set()
        self._here = threading.local()

    @property
    def places(self) -> _Places:
        places: _Places | None = getattr(self._here, "places", None)
        if places is None or places.loop is not asyncio.get_running_loop():
            places = self._here.places = _Places()
        return places

    def close(self) -> None:
        for call in self.running.copy():
            call.stop("the database is closed")


class Threads:
    """Where the calls of one database run, or those of one of its transactions."""

    def __init__(self, calls: Calls, *, in_order: bool = False) -> None:
        self._calls, self._in_order = calls, in_order
        self._order = asyncio.Lock() if in_order else nullcontext()
        self._own: _Thread | None = None
        self._holders = 0
        self._latest: _Call[Any] | None = None
        self._is_first = False

    def in_order(self) -> Threads:
        """The same, for calls that must run one after another. They take one place in all."""
        return Threads(self._calls, in_order=True)

    @asynccontextmanager
    async def first_in_line(self, seconds: float) -> AsyncIterator[None]:
        """For a transaction that will make other writers wait, which one task at a time may do.

        The rest wait here without a thread. Its calls share one, to which a lock or a turn
        belongs. They need no place, since those who wait for it may have them all.
        """
        line = self._calls.places.losers
        try:
            async with asyncio.timeout(seconds):
                await line.acquire()
        except TimeoutError:
            raise Busy(
                f"other tasks kept this transaction from its turn for {seconds:g} s. "
                "Nothing was written; try again."
            ) from None
        try:
            self._is_first = True
            with self._held():
                yield
        finally:
            self._is_first = False
            line.release()

    def stop(self, why: str) -> None:
        """Have the call of a transaction that is running raise `UsageError`."""
        if self._latest is not None:
            self._latest.stop(why)

    @contextmanager
    def _held(self) -> Iterator[_Thread]:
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
        async with self._order:
            places, running = self._calls.places, self._calls.running
            if needs_place := not self._is_first:
                await places.acquire()
            running.add(call := _Call(function, places if needs_place else None, stoppable))
            if self._in_order:
                self._latest = call
            try:
                with self._held() as thread:
                    return await call.on(thread)
            finally:
                self._latest, places.moved_at = None, time.monotonic()
                running.remove(call)
                call.leave()

    async def finish(self, function: Callable[[], T]) -> T:
        """For cleaning up. It needs no place, and runs to its end whatever is cancelled."""
        with self._held() as thread:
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
        self._cancellation = cancelling.Cancellation(on_wait=self._give_way)
        self._woken: asyncio.Future[None] = self._loop.create_future()
        self._ended: tuple[Any, BaseException | None] | None = None
        self._process, self._why = os.getpid(), ""

    def stop(self, why: str) -> None:
        """From any thread. Unless it is too late, the task gets a `UsageError` that says why."""
        if self._process == os.getpid() and self._stoppable:
            self._why = why
            self._cancellation.cancel()

    def run(self) -> None:
        try:
            self._ended = self._context.run(self._run), None
        except BaseException as error:
            self._ended = None, error
        self._tell(self._wake)

    async def on(self, thread: _Thread) -> T:
        thread.inbox.put(self.run)
        task, cancel = asyncio.current_task(), None
        earlier = task.cancelling() if task else 0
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
        del self._function  # No cycle then keeps the arguments alive.
        if failure is not None and not may_have_written:
            if cancel is not None:
                raise cancel
            if self._why:
                raise UsageError(f"{self._why}, so this call was stopped, and wrote nothing")
        if task is not None and cancel is not None:
            _put_off(task, cancel, earlier)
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


def _put_off(task: asyncio.Task[Any], cancel: asyncio.CancelledError, earlier: int) -> None:
    """Cancel the task again once it next waits, unless all who asked are timeouts that it has left.

    `earlier` is how many requests it had when the call began.
    """
    requests = min(task.cancelling(), earlier + 1)

    def again() -> None:
        if task.cancelling() >= requests > 0 and task.cancel(*cancel.args):
            task.uncancel()  # It is the same request, and must be counted once.

    task.get_loop().call_soon(again)
