"""The API for asyncio. Each class wraps its plain namesake, whose calls it runs on threads.

    threads    which thread runs a call, and what a cancel does to it
    wrapping   making an async method of a plain one, with its types
    waiting    waiting for a commit without a thread
    database, keys, documents, models, feeds    the classes

This module is loaded with `facetdb`. The others are loaded by `open_async`, away from the loop.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Generator
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar

from facetdb.database import Database, open

if TYPE_CHECKING:
    from facetdb.aio.database import AsyncDatabase


class _Closable(Protocol):
    async def close(self) -> None: ...


P = ParamSpec("P")
T = TypeVar("T", bound=_Closable)


class Opening(Coroutine[Any, Any, T], Generic[T]):
    """Await it, or enter it with `async with`, which then closes what it opened."""

    def __init__(self, opens: Coroutine[Any, Any, T]) -> None:
        self._opens = opens

    def __await__(self) -> Generator[Any, None, T]:
        return self._opens.__await__()

    def send(self, value: Any) -> Any:
        return self._opens.send(value)

    def throw(self, *error: Any) -> Any:
        return self._opens.throw(*error)

    def close(self) -> None:
        self._opens.close()

    async def __aenter__(self) -> T:
        self._opened = await self._opens
        return self._opened

    async def __aexit__(self, *exception: object) -> None:
        await self._opened.close()


def _for_asyncio(plain: Callable[P, Database]) -> Callable[P, Opening[AsyncDatabase]]:
    def open_async(*args: P.args, **options: P.kwargs) -> Opening[AsyncDatabase]:
        """`facetdb.open` for asyncio, with the same arguments. Await it, or use `async with`."""

        async def opens() -> AsyncDatabase:
            import asyncio

            await asyncio.to_thread(import_module, "facetdb.aio.database")
            from facetdb.aio.database import AsyncDatabase
            from facetdb.aio.threads import Calls, Threads

            return AsyncDatabase(await Threads(Calls()).call(lambda: plain(*args, **options)))

        return Opening(opens())

    return open_async


open_async = _for_asyncio(open)
