"""Making the members of an async class from its plain namesake's, with their types and docs."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from contextlib import suppress
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from facetdb.aio.threads import Threads
from facetdb.core import cancelling
from facetdb.errors import Cancelled, Error, UsageError

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
W = TypeVar("W")
Plain = TypeVar("Plain", covariant=True)

_AHEAD_ITEMS, _AHEAD_SECONDS = 100, 0.005


class Wrapper(Generic[Plain]):
    def __init__(self, plain: Plain, threads: Threads) -> None:
        self._plain, self._threads = plain, threads

    def __repr__(self) -> str:
        return f"<async {repr(self._plain).removeprefix('<')}"


class Shown(Generic[R]):
    """An attribute that the plain object can give at once."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, wrapper: Wrapper[Any] | None, owner: type | None = None) -> R:
        return self if wrapper is None else getattr(wrapper._plain, self._name)  # type: ignore[return-value]


@overload
def awaited(
    method: Callable[Concatenate[S, P], R],
) -> Callable[Concatenate[Wrapper[S], P], Coroutine[Any, Any, R]]: ...
@overload
def awaited(
    method: Callable[Concatenate[S, P], R], wrap: Callable[[R, Threads], W]
) -> Callable[Concatenate[Wrapper[S], P], Coroutine[Any, Any, W]]: ...
def awaited(method: Any, wrap: Any = None) -> Any:
    """For a method that may take time. `wrap` is given its result, on its thread."""
    name = method.__name__

    @wraps(method)
    async def call(self: Wrapper[Any], /, *args: Any, **options: Any) -> Any:
        for given in filter(callable, (*args, *options.values())):
            if iscoroutinefunction(given):
                raise UsageError(
                    f"{name} calls its function on a thread, and would never await it; "
                    "give it a def, not an async def"
                )

        def run() -> Any:
            result = getattr(self._plain, name)(*args, **options)
            return result if wrap is None else wrap(result, self._threads)

        return await self._threads.call(run)

    return call


def prompt(
    method: Callable[Concatenate[S, P], R], wrap: Callable[[R, Threads], W]
) -> Callable[Concatenate[Wrapper[S], P], W]:
    """For a method that only makes an object, without a look at the database."""

    @wraps(method)
    def call(self: Wrapper[S], /, *args: P.args, **options: P.kwargs) -> W:
        return wrap(method(self._plain, *args, **options), self._threads)

    return call


def streamed(
    method: Callable[Concatenate[S, P], Iterator[R]],
) -> Callable[Concatenate[Wrapper[S], P], AsyncItems[R]]:
    """For a method that gives an iterator. It is called when the first item is asked for."""

    @wraps(method)
    def call(self: Wrapper[S], /, *args: P.args, **options: P.kwargs) -> AsyncItems[R]:
        def items() -> Iterator[R]:
            yield from method(self._plain, *args, **options)

        return AsyncItems(items(), self._threads)

    return call


class AsyncItems(Wrapper[Iterator[R]], AsyncIterator[R]):
    """An iterator for one task. It reads a few items ahead, so that most need no thread."""

    _most_ahead = _AHEAD_ITEMS
    _survives_a_cancel = False

    def __init__(self, plain: Iterator[R], threads: Threads) -> None:
        super().__init__(plain, threads)
        self._ready: deque[R] = deque()
        self._then: Exception | None = None
        """What the plain iterator raised after those."""
        self._holder: asyncio.AbstractEventLoop | None = None
        """The loop that reads it, while it may hold a snapshot."""

    async def __anext__(self) -> R:
        if not self._ready and self._then is None:
            self._holder = asyncio.get_running_loop()
            await self._threads.call(self._read_ahead)
        if self._ready:
            return self._ready.popleft()
        assert self._then is not None
        error, self._holder = self._then, None
        if not isinstance(error, _Broken):
            self._then = None
        raise error

    async def close(self) -> None:
        """Let go of the snapshot. One that is read to its end, or dropped, does so itself."""
        self._ready.clear()
        self._then = self._holder = None
        await self._threads.finish(_closer(self._plain))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __del__(self) -> None:
        if self._holder is not None:
            with suppress(RuntimeError):  # The loop is closed, so there is none to block.
                self._holder.call_soon_threadsafe(self._threads.start, _closer(self._plain))

    def _read_ahead(self) -> None:
        stop = time.monotonic() + _AHEAD_SECONDS
        try:
            for item in self._plain:
                self._ready.append(item)
                if len(self._ready) >= self._most_ahead or time.monotonic() > stop:
                    return
            self._then = StopAsyncIteration()
        except Exception as error:
            try:
                cancelling.check()  # A model may have given a cancel an error of its own.
            except Cancelled:
                if not self._survives_a_cancel:
                    self._then = _Broken("a cancel stopped this cursor; begin another")
                raise
            self._then = error


class _Broken(UsageError):
    """Ending quietly instead would pass off a part of the result as the whole."""


def _closer(plain: Iterator[Any]) -> Callable[[], None]:
    def close() -> None:
        with suppress(Error):
            closable: Generator[Any] = plain  # type: ignore[assignment]
            closable.close()

    return close
