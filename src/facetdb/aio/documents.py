"""Collections and cursors. What pymongo's async API awaits is awaited here."""

# mypy refuses a method with **options as a Concatenate, since its self has a name.
# mypy: disable-error-code="arg-type"

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self

from facetdb.aio.feeds import AsyncChangeStream
from facetdb.aio.threads import Threads
from facetdb.aio.wrapping import AsyncItems, Shown, Wrapper, awaited, prompt
from facetdb.models.documents.client import arguments
from facetdb.models.documents.client.collection import Collection
from facetdb.models.documents.client.cursor import Cursor, Listing
from facetdb.models.documents.client.namespace import DocumentDatabase
from facetdb.models.documents.values.codec import Document

P = ParamSpec("P")


class _Borrowing:
    """What the plain object refuses by name, or takes for a collection's name, this one does."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):
                raise AttributeError(f"an {type(self).__name__} has no attribute {name!r}")
            found = getattr(self._plain, name)
            return AsyncCollection(found, self._threads)


class AsyncListing(AsyncItems[Document]):
    """Documents to be read once, as from pymongo's `AsyncCommandCursor`."""

    _plain: Listing

    @property
    def alive(self) -> bool:
        """False once it is known that there are no more documents."""
        return bool(self._ready) or self._plain.alive

    async def next(self) -> Document:
        return await anext(self)

    async def try_next(self) -> Document | None:
        try:
            return await anext(self)
        except StopAsyncIteration:
            return None

    async def to_list(self, length: int | None = None) -> list[Document]:
        """The remaining documents, or the next `length` of them."""
        most = None if length is None else arguments.integer("length", length, 1)
        documents: list[Document] = []
        try:
            while len(documents) != most and (document := await self.try_next()) is not None:
                documents.append(document)
        except BaseException:  # After a cancel they are still to be had.
            self._ready.extendleft(reversed(documents))
            raise
        return documents

    def batch_size(self, batch_size: int) -> Self:
        self._plain.batch_size(batch_size)
        return self


def _chained(
    method: Callable[Concatenate[Cursor, P], Cursor],
) -> Callable[Concatenate[AsyncCursor, P], AsyncCursor]:
    @wraps(method)
    def call(self: AsyncCursor, /, *args: P.args, **options: P.kwargs) -> AsyncCursor:
        method(self._plain, *args, **options)
        return self

    return call


class AsyncCursor(AsyncListing, _Borrowing):
    """Reads nothing until its first document is asked for."""

    _plain: Cursor

    def __init__(self, plain: Cursor, threads: Threads) -> None:
        super().__init__(plain, threads)
        if "tailable" in plain._command:  # Reading ahead would wait for more.
            self._most_ahead, self._survives_a_cancel = 1, True

    allow_disk_use = _chained(Cursor.allow_disk_use)
    collation = _chained(Cursor.collation)
    comment = _chained(Cursor.comment)
    hint = _chained(Cursor.hint)
    limit = _chained(Cursor.limit)
    max = _chained(Cursor.max)
    max_await_time_ms = _chained(Cursor.max_await_time_ms)
    max_time_ms = _chained(Cursor.max_time_ms)
    min = _chained(Cursor.min)
    skip = _chained(Cursor.skip)
    sort = _chained(Cursor.sort)
    where = _chained(Cursor.where)

    async def distinct(self, key: str) -> list[Any]:
        return await self._threads.call(lambda: self._plain.distinct(key))

    async def explain(self) -> Document:
        return await self._threads.call(self._plain.explain)

    def clone(self) -> AsyncCursor:
        return AsyncCursor(self._plain.clone(), self._threads)

    async def rewind(self) -> Self:
        await self.close()
        self._plain.rewind()
        return self


class AsyncCollection(Wrapper[Collection], _Borrowing):
    name = Shown[str]()
    full_name = Shown[str]()

    @property
    def database(self) -> AsyncDocumentDatabase:
        return AsyncDocumentDatabase(self._plain.database, self._threads)

    def __getitem__(self, name: str) -> AsyncCollection:
        return AsyncCollection(self._plain[name], self._threads)

    __iter__ = None

    find = prompt(Collection.find, AsyncCursor)
    aggregate = awaited(Collection.aggregate, AsyncListing)
    list_indexes = awaited(Collection.list_indexes, AsyncListing)
    watch = awaited(Collection.watch, AsyncChangeStream)

    bulk_write = awaited(Collection.bulk_write)
    count_documents = awaited(Collection.count_documents)
    create_index = awaited(Collection.create_index)
    create_indexes = awaited(Collection.create_indexes)
    delete_many = awaited(Collection.delete_many)
    delete_one = awaited(Collection.delete_one)
    distinct = awaited(Collection.distinct)
    drop = awaited(Collection.drop)
    drop_index = awaited(Collection.drop_index)
    drop_indexes = awaited(Collection.drop_indexes)
    estimated_document_count = awaited(Collection.estimated_document_count)
    find_one = awaited(Collection.find_one)
    find_one_and_delete = awaited(Collection.find_one_and_delete)
    find_one_and_replace = awaited(Collection.find_one_and_replace)
    find_one_and_update = awaited(Collection.find_one_and_update)
    index_information = awaited(Collection.index_information)
    insert_many = awaited(Collection.insert_many)
    insert_one = awaited(Collection.insert_one)
    options = awaited(Collection.options)
    rename = awaited(Collection.rename)
    replace_one = awaited(Collection.replace_one)
    update_many = awaited(Collection.update_many)
    update_one = awaited(Collection.update_one)


class AsyncDocumentDatabase(Wrapper[DocumentDatabase], _Borrowing):
    name = Shown[str]()

    get_collection = __getitem__ = prompt(DocumentDatabase.get_collection, AsyncCollection)
    __iter__ = None

    aggregate = awaited(DocumentDatabase.aggregate, AsyncListing)
    command = awaited(DocumentDatabase.command)
    create_collection = awaited(DocumentDatabase.create_collection, AsyncCollection)
    list_collection_names = awaited(DocumentDatabase.list_collection_names)
    list_collections = awaited(DocumentDatabase.list_collections, AsyncListing)
    watch = awaited(DocumentDatabase.watch, AsyncChangeStream)

    async def drop_collection(
        self, name_or_collection: str | AsyncCollection, **options: Any
    ) -> Document:
        name = _name(name_or_collection)
        return await self._threads.call(lambda: self._plain.drop_collection(name, **options))

    async def validate_collection(
        self, name_or_collection: str | AsyncCollection, **options: Any
    ) -> Document:
        name = _name(name_or_collection)
        return await self._threads.call(lambda: self._plain.validate_collection(name, **options))


def _name(given: str | AsyncCollection) -> str:
    return given.name if isinstance(given, AsyncCollection) else given
