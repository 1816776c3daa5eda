"""The change feed and MongoDB's change streams. A cancel loses no change of either."""

from __future__ import annotations

from collections.abc import AsyncIterator, Generator
from typing import Any, Self

from facetdb.aio.threads import Threads
from facetdb.aio.waiting import after_a_commit
from facetdb.aio.wrapping import Shown, Wrapper
from facetdb.core.feed import Change, ChangeFeed, check_wait
from facetdb.database import Database
from facetdb.errors import UsageError
from facetdb.models.documents.changes import ChangeStream
from facetdb.models.documents.values.codec import Document


class AsyncChangeFeed(AsyncIterator[Change]):
    """For one task. It begins when it is awaited or first read, and needs no closing."""

    def __init__(
        self, db: Database, threads: Threads, name: str, since: str | None, wait: float | None
    ) -> None:
        check_wait(wait)
        self._begin = lambda: db.changes(name, since)
        self._store, self._threads, self._wait = db._store, threads, wait
        self._plain: ChangeFeed | None = None

    @property
    def token(self) -> str:
        """Resumes after the last change delivered."""
        if self._plain is None:
            raise UsageError("this feed has not begun, so it has no token; await it first")
        return self._plain.token

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self._begun().__await__()
        return self

    async def __anext__(self) -> Change:
        plain = await self._begun()
        change = await after_a_commit(
            lambda: next(plain, None), self._wait, self._store, self._threads
        )
        if change is None:
            raise StopAsyncIteration
        return change

    async def _begun(self) -> ChangeFeed:
        if self._plain is None:
            self._plain = await self._threads.call(self._begin)
        return self._plain


class AsyncChangeStream(Wrapper[ChangeStream], AsyncIterator[Document]):
    """With the methods of pymongo's `AsyncChangeStream`. For one task."""

    alive = Shown[bool]()
    resume_token = Shown[Document]()

    async def try_next(self) -> Document | None:
        """The next event, or None if none comes within `max_await_time_ms`."""
        plain = self._plain
        return await after_a_commit(self._look, plain._wait, plain._store, self._threads) or None

    async def next(self) -> Document:
        while self.alive:
            if (event := await self.try_next()) is not None:
                return event
        raise StopAsyncIteration

    __anext__ = next

    async def close(self) -> None:
        self._plain.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _look(self) -> Document | None:
        """Empty if the stream has ended."""
        changes = self._plain._changes
        while (event := changes.next_event()) is None and changes.is_behind:
            pass
        return {} if event is None and changes.exhausted else event
