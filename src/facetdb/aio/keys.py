"""`db.keys` as a `redis.asyncio.Redis`. It opens no socket, and waits without a thread."""

from __future__ import annotations

import time
from typing import Any, NoReturn

from redis.asyncio import client

from facetdb.aio.threads import Threads
from facetdb.aio.waiting import Alarm, deadline
from facetdb.core.runners import Autocommit
from facetdb.models.keys.client.adapter import refuse, to_words
from facetdb.models.keys.client.connection import InProcessConnection
from facetdb.models.keys.client.keys import Keys
from facetdb.models.keys.commands.table import COMMANDS, Trait

_BLOCKING = {name for name, command in COMMANDS.items() if Trait.BLOCKS in command.traits}


class _Line(InProcessConnection):
    """A connection whose session wakes a task."""

    def __init__(self, keys: Keys, threads: Threads) -> None:
        super().__init__(keys._runner, db=keys._db, decode_responses=keys._decode)
        self._threads, self._alarm = threads, Alarm(keys._runner.store)

    def connect(self) -> None:
        super().connect()
        assert self._session is not None
        self._session.woken = self._alarm  # type: ignore[assignment]

    async def has_reply(self, seconds: float | None, *, stoppable: bool) -> bool:
        """Once there is one, nothing more is awaited, so no cancel can come between."""
        give_up = deadline(seconds)
        while not self._replies:
            if await self._threads.call(self.can_read, stoppable=stoppable):
                break
            if time.monotonic() >= give_up:
                return False
            session = self._session
            await self._alarm.wait(min(give_up, (session and session.deadline) or give_up))
        return True


class AsyncKeys(client.Redis):
    """Its every call is one operation of the database or the transaction that it came from."""

    connection: Any = None
    auto_close_connection_pool = single_connection_client = False

    def __init__(self, plain: Keys, threads: Threads) -> None:
        self._plain, self._threads = plain, threads

    def __repr__(self) -> str:
        return f"<async {repr(self._plain)[1:]}"

    @property
    def connection_pool(self) -> Any:  # type: ignore[override]
        """The plain one, which redis-py asks only for its settings."""
        return self._plain.connection_pool

    @property
    def response_callbacks(self) -> Any:  # type: ignore[override]
        return self._plain.response_callbacks

    def with_options(
        self, *, db: int | None = None, decode_responses: bool | None = None, **others: Any
    ) -> AsyncKeys:
        """The same keys, in the same transaction if any, with these arguments of `Redis`."""
        plain = self._plain.with_options(db=db, decode_responses=decode_responses, **others)
        return AsyncKeys(plain, self._threads)

    def client(self) -> AsyncKeys:
        return self.with_options()

    def pipeline(self, transaction: bool = True, shard_hint: str | None = None) -> _Pipeline:
        return _Pipeline(self, transaction, shard_hint)

    def pubsub(self, **options: Any) -> _PubSub:
        self._plain.pubsub()  # Which refuses a transaction.
        return _PubSub(self, **options)

    async def execute_command(self, *args: Any, **options: Any) -> Any:
        plain, threads = self._plain, self._threads
        may_wait = isinstance(plain._runner, Autocommit)
        if not (may_wait and to_words(args[:1])[0].upper() in _BLOCKING):
            return await threads.call(lambda: plain.execute_command(*args, **options))
        line = _Line(plain, threads)
        try:
            await threads.call(lambda: line.send_command(*args))
            await line.has_reply(None, stoppable=True)
            return plain.parse_response(line, args[0], **options)  # type: ignore[no-untyped-call]
        finally:
            line.disconnect()  # No thread drives it now, so this does not wait.

    async def __aenter__(self) -> AsyncKeys:
        return self

    async def __aexit__(self, *exception: object) -> None:
        """There is nothing to release."""

    async def aclose(self, close_connection_pool: bool | None = None) -> None:
        """There is nothing to release."""

    # Each of these would open a socket.

    @classmethod
    def from_url(cls, *args: Any, **options: Any) -> NoReturn:
        refuse("from_url")

    @classmethod
    def from_pool(cls, *args: Any, **options: Any) -> NoReturn:
        refuse("from_pool")

    def monitor(self) -> NoReturn:
        refuse("MONITOR")


class _Pipeline(client.Pipeline):
    """Gathers commands, and has a plain pipeline run them all in one call."""

    def __init__(self, keys: AsyncKeys, transaction: bool, shard_hint: str | None) -> None:
        super().__init__(keys.connection_pool, keys.response_callbacks, transaction, shard_hint)
        self._plain: Any = keys._plain.pipeline(transaction)
        self._threads = keys._threads

    async def immediate_execute_command(self, *args: Any, **options: Any) -> Any:
        plain = self._plain
        try:
            return await self._threads.call(
                lambda: plain.immediate_execute_command(*args, **options)
            )
        finally:
            self.watching = plain.watching

    async def execute(self, raise_on_error: bool = True) -> list[Any]:
        plain = self._plain
        plain.command_stack, plain.scripts = self.command_stack, self.scripts
        plain.explicit_transaction = self.explicit_transaction
        try:
            replies: list[Any] = await self._threads.call(lambda: plain.execute(raise_on_error))
            return replies
        finally:
            await self.reset()

    async def reset(self) -> None:  # type: ignore[override]
        self.command_stack, self.scripts = [], set()
        self.watching = self.explicit_transaction = False
        if self._plain.connection is not None:
            await self._threads.finish(self._plain.reset)


class _PubSub(client.PubSub):
    """Its calls are never stopped, since that would end the session and lose its messages."""

    def __init__(self, keys: AsyncKeys, **options: Any) -> None:
        if options.get("push_handler_func") is not None:
            refuse("push_handler_func")
        super().__init__(keys.connection_pool, **options)
        self._keys, self._threads = keys._plain, keys._threads
        self._line: _Line | None = None

    async def connect(self) -> None:
        await self._connected()

    async def execute_command(self, *args: Any) -> None:
        line = await self._connected()
        await self._threads.call(lambda: line.send_command(*args), stoppable=False)

    async def parse_response(self, block: bool = True, timeout: float = 0) -> Any:
        line = await self._connected()
        if await line.has_reply(None if block else timeout, stoppable=False):
            return line.read_response(push_request=True, disconnect_on_error=False)
        return None

    async def aclose(self) -> None:
        line, self._line = self._line, None
        if line is not None:
            await self._threads.finish(line.disconnect)
        await super().aclose()

    async def _connected(self) -> _Line:
        line = self._line = self._line or _Line(self._keys, self._threads)
        if not line.is_connected:
            line.connect()
            await self.on_connect(line)  # type: ignore[arg-type]
        return line
