"""`Database` and `Transaction` for asyncio. Loading this loads all that their accessors need."""

# mypy refuses a method with **options as a Concatenate, since its self has a name.
# mypy: disable-error-code="arg-type"

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, ExitStack, asynccontextmanager
from functools import cached_property, wraps
from inspect import isawaitable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Self, TypeVar

from facetdb.aio import Opening
from facetdb.aio.documents import AsyncCollection, AsyncDocumentDatabase
from facetdb.aio.feeds import AsyncChangeFeed
from facetdb.aio.keys import AsyncKeys
from facetdb.aio.models import AsyncBucket, AsyncGraph, AsyncWideTable, AsyncXmlCollection
from facetdb.aio.threads import Calls, Threads
from facetdb.aio.wrapping import Shown, Wrapper, awaited, prompt
from facetdb.core.attempts import QUICK, Attempts
from facetdb.core.modes import Mode
from facetdb.core.runners import Within
from facetdb.core.store import open_blocks
from facetdb.database import Database, Transaction, _Models
from facetdb.errors import Cancelled, Conflict, UsageError

if TYPE_CHECKING:
    from facetdb.server.server import Server
    from facetdb.sql.result import Result

P = ParamSpec("P")
T = TypeVar("T")
Closable = TypeVar("Closable", bound="Database | Server")
Models = TypeVar("Models", bound=_Models, covariant=True)

_ROWS_AHEAD = 100_000


def _ready(result: Result, _: Threads) -> Result:
    result.read_ahead(_ROWS_AHEAD)
    return result


class _AsyncModels(Wrapper[Models]):
    """The accessors that a database and a transaction share."""

    @cached_property
    def keys(self) -> AsyncKeys:
        """A `redis.asyncio.Redis` that runs in this process."""
        return AsyncKeys(self._plain.keys, self._threads)

    @cached_property
    def graph(self) -> AsyncGraph:
        """The property graph."""
        return AsyncGraph(self._plain.graph, self._threads)

    bucket = prompt(_Models.bucket, AsyncBucket)
    collection = prompt(_Models.collection, AsyncCollection)
    documents = prompt(_Models.documents, AsyncDocumentDatabase)
    wide = prompt(_Models.wide, AsyncWideTable)
    xml = prompt(_Models.xml, AsyncXmlCollection)

    create_bucket = awaited(_Models.create_bucket, AsyncBucket)
    create_wide = awaited(_Models.create_wide, AsyncWideTable)
    drop_bucket = awaited(_Models.drop_bucket)
    spark_frame = awaited(_Models.spark_frame)
    write_frame = awaited(_Models.write_frame)

    cql = awaited(_Models.cql, _ready)
    cypher = awaited(_Models.cypher, _ready)
    mapreduce = awaited(_Models.mapreduce, _ready)
    sparql = awaited(_Models.sparql, _ready)
    sql = awaited(_Models.sql, _ready)


class AsyncTransaction(_AsyncModels[Transaction]):
    """The models as one transaction sees them. Its calls run one at a time, in order."""


class _Closing(Wrapper[Closable]):
    async def close(self) -> None:
        """Close it, even if this task is cancelled meanwhile. Its running calls are stopped."""
        await self._threads.finish(self._plain.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class AsyncServer(_Closing["Server"]):
    """A running server, which has a thread and a loop of its own."""

    bolt_url = Shown[str]()
    cql_address = Shown[tuple[str, int]]()
    http_url = Shown[str]()
    mongo_url = Shown[str]()
    ports = Shown[dict[str, int]]()
    postgres_url = Shown[str]()
    redis_url = Shown[str]()
    urls = Shown[dict[str, str]]()


def _serving(
    method: Callable[Concatenate[Database, P], Server],
) -> Callable[Concatenate[Wrapper[Database], P], Opening[AsyncServer]]:
    start = awaited(method, AsyncServer)

    @wraps(method)
    def serve(
        self: Wrapper[Database], /, *args: P.args, **options: P.kwargs
    ) -> Opening[AsyncServer]:
        return Opening(start(self, *args, **options))

    return serve


class AsyncDatabase(_AsyncModels[Database], _Closing[Database]):
    """An open database, for the tasks of any loop; see `open_async`."""

    def __init__(self, plain: Database) -> None:
        """Use an open `Database` from asyncio as well. Closing either closes both."""
        if not isinstance(plain, Database):
            raise UsageError("AsyncDatabase takes an open Database; for a path, use open_async")
        super().__init__(plain, Threads(plain._store.owned(Calls)))

    @property
    def plain(self) -> Database:
        """The same database with the plain API, for code on other threads."""
        return self._plain

    name = Shown[str]()

    serve = _serving(Database.serve)

    backup = awaited(Database.backup)
    check = awaited(Database.check)
    compact = awaited(Database.compact)
    copy_from = awaited(Database.copy_from)
    copy_to = awaited(Database.copy_to)
    create_function = awaited(Database.create_function)
    describe_ring = awaited(Database.describe_ring)
    export_file = awaited(Database.export_file)
    import_files = awaited(Database.import_files)
    info = awaited(Database.info)
    reclaim = awaited(Database.reclaim)
    unwatch = awaited(Database.unwatch)

    def transaction(self) -> AbstractAsyncContextManager[AsyncTransaction]:
        """A serializable transaction that commits when the block ends, unless the block raises.

        It blocks no one. If another commit changed what it read, it raises `Conflict`.
        """
        return self._block(self._threads.in_order(), Mode.OPTIMISTIC)

    async def run(self, function: Callable[[AsyncTransaction], Awaitable[T]]) -> T:
        """Await `function(tx)` in a transaction, again after each `Conflict`, and commit it."""
        store = self._plain._store
        threads, attempts = self._threads.in_order(), Attempts(store)
        async with AsyncExitStack() as losing:
            while True:
                try:
                    async with self._block(threads, attempts.mode) as tx:
                        if not isawaitable(work := function(tx)):
                            raise UsageError(
                                "the function given to run must be an async def that awaits its "
                                "calls on tx. Nothing was written."
                            )
                        return await work
                except (Conflict, ExceptionGroup) as error:  # A TaskGroup wraps its tasks' errors.
                    if isinstance(error, ExceptionGroup) and not error.subgroup(Conflict):
                        raise
                    if attempts.failed + 1 == QUICK:  # From now on it may hold up other writers.
                        await losing.enter_async_context(threads.first_in_line(store.timeout))
                        losing.push_async_callback(threads.finish, attempts.finish)
                    if not await threads.call(attempts.wait):
                        raise

    async def as_user(self, name: str) -> AsyncDatabase:
        """The same database under a user's grants and labels. Closing it does nothing."""
        return AsyncDatabase(await self._threads.call(lambda: self._plain.as_user(name)))

    def changes(
        self, name: str, since: str | None = None, wait: float | None = 0
    ) -> AsyncChangeFeed:
        """The committed changes to whatever SQL calls `name`, from now or after a token.

        It begins when it is awaited or first read. Iteration stops when nothing has changed for
        `wait` seconds; None waits for ever.
        """
        return AsyncChangeFeed(self._plain, self._threads, name, since, wait)

    @asynccontextmanager
    async def _block(self, threads: Threads, mode: Mode) -> AsyncIterator[AsyncTransaction]:
        stack = ExitStack()

        def begin() -> Within:
            return Within(stack.enter_context(self._plain._runner.block(mode)))

        try:
            within = await threads.call(begin)
            open_blocks.set((*open_blocks.get(), within.txn))
            yield AsyncTransaction(Transaction(within), threads)
            await threads.call(stack.close)
        except BaseException:
            threads.stop("its transaction has ended")  # Another task may have a call running.
            await threads.finish(lambda: stack.__exit__(Cancelled, Cancelled(), None))
            raise
        finally:
            open_blocks.set(tuple(txn for txn in open_blocks.get() if txn.is_open))
