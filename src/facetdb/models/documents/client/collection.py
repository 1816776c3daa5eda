"""A collection, with the methods, results and errors of pymongo's `Collection`.

Each method checks its arguments as pymongo does, and then runs the code of the command that pymongo
would send. Options are keyword arguments, under pymongo's names.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pymongo import DeleteMany, DeleteOne, InsertOne, ReplaceOne, UpdateMany, UpdateOne
from pymongo.collection import Collection as PyMongoCollection
from pymongo.results import (
    BulkWriteResult,
    DeleteResult,
    InsertManyResult,
    InsertOneResult,
    UpdateResult,
)

from facetdb.core import reclaim
from facetdb.core.runners import Runner
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.documents import reads, store
from facetdb.models.documents.client import arguments, embedded
from facetdb.models.documents.client.arguments import Bulk, Keys, Shape
from facetdb.models.documents.client.cursor import Cursor, Listing
from facetdb.models.documents.client.managed import Managed
from facetdb.models.documents.errors import (
    BulkWriteError,
    InvalidOperation,
    OperationFailure,
    UnsupportedAttribute,
    WrongType,
    show,
    unsupported,
)
from facetdb.models.documents.indexes import shortcuts
from facetdb.models.documents.language.scope import Run
from facetdb.models.documents.statements import Batch, Tally
from facetdb.models.documents.values import codec
from facetdb.models.documents.values.codec import Document

if TYPE_CHECKING:
    from facetdb.models.documents.changes import ChangeStream

Filter = Mapping[str, Any]

_REQUESTS = (InsertOne, UpdateOne, UpdateMany, ReplaceOne, DeleteOne, DeleteMany)


class Collection(Managed):
    """It need not exist: its first insert or index creates it, and until then it is empty."""

    __slots__ = ()

    def __getitem__(self, name: str) -> Collection:
        """The collection whose name is this one's, a dot and `name`."""
        return Collection(self._runner, self._target.namespace, f"{self.name}.{name}")

    __iter__ = None

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if not name.startswith("_") and hasattr(PyMongoCollection, name):
                raise UnsupportedAttribute(f"Collection.{name}")
            raise AttributeError(f"a Collection has no attribute {name!r}")

    # Reading

    def find(
        self,
        filter: Filter | None = None,
        projection: Shape | None = None,
        skip: int = 0,
        limit: int = 0,
        *,
        sort: Keys | None = None,
        **options: Any,
    ) -> Cursor:
        """The matching documents, in order of insertion unless sorted."""
        cursor = Cursor(self._runner, self._target, filter, projection, options)
        if skip != 0 or limit != 0:
            cursor.skip(skip).limit(limit)
        return cursor.sort(sort) if sort else cursor

    def find_one(
        self,
        filter: Any = None,
        projection: Shape | None = None,
        skip: int = 0,
        *,
        sort: Keys | None = None,
        **options: Any,
    ) -> Document | None:
        """The first matching document. A filter that is not a mapping is taken as an `_id`."""
        if type(filter) is not dict and not isinstance(filter, Mapping):
            filter = {} if filter is None else {"_id": filter}
        if options or skip or sort:
            with self.find(filter, projection, skip, sort=sort, **options).limit(1) as cursor:
                return cursor.try_next()
        reclaim.catch_up(self._runner)
        if projection is None and len(filter) == 1:
            [(dotted, value)] = filter.items()
            if type(value) in store.PLAIN_IDS:
                stored = self._runner.glance(lambda txn: self._first_stored(txn, dotted, value))
                if stored:
                    return codec.decode(stored)
                if stored is None:
                    codec.encode(filter)  # A value that BSON cannot hold is an error, not a miss.
                    return None
        target, shape = self._target, arguments.projection(projection)
        asked = reads.Find(arguments.document("the filter", filter), shape, limit=1)
        return self._runner.read(
            lambda txn: next(reads.find(Run(txn), target, asked, stored=False), None)
        )

    def _first_stored(self, txn: Transaction, dotted: str, value: Any) -> bytes | None:
        """Empty if only a search can tell, as for a view or a table."""
        container = reads.container_of(txn, self._target)
        if container is None:
            return None if dotted == "_id" else b""
        documents = container.derived(reads.documents_in)
        return b"" if documents is None else shortcuts.first_stored(txn, documents, dotted, value)

    def count_documents(
        self, filter: Filter, *, skip: int = 0, limit: int | None = None, **options: Any
    ) -> int:
        most = 0 if limit is None else arguments.integer("limit", limit, 1)
        window = {"skip": arguments.integer("skip", skip, 0), "limit": most}
        query = arguments.document("the filter", filter)
        return int(self._command("count", options, query=query, **window)["n"])

    def estimated_document_count(self, **options: Any) -> int:
        """The exact number of documents, from a count of the `_id` index."""
        return self.count_documents({}, **options)

    def distinct(self, key: str, filter: Filter | None = None, **options: Any) -> list[Any]:
        if not isinstance(key, str):
            raise WrongType(f"the key must be a field's name, not {show(key)}")
        query = arguments.document("the filter", {} if filter is None else filter)
        values: list[Any] = self._command("distinct", options, key=str(key), query=query)["values"]
        return values

    def aggregate(self, pipeline: Sequence[Mapping[str, Any]], **options: Any) -> Listing:
        """Begin a pipeline. One that ends in `$out` or `$merge` has committed on return."""
        return aggregate(self._runner, self._target.namespace, self.name, pipeline, options)

    def watch(
        self, pipeline: Sequence[Mapping[str, Any]] | None = None, **options: Any
    ) -> ChangeStream:
        """A change stream of this collection, with the methods of pymongo's."""
        from facetdb.models.documents import changes

        return changes.watch(self._runner, *self._target, pipeline, **options)

    # Writing

    def insert_one(self, document: Any, **options: Any) -> InsertOneResult:
        """Insert a document. One without an `_id` is given one, in place."""
        validate = not options or _whole_batch("insert_one", options).validate
        target, prepared = self._target, arguments.new_document(document)
        try:
            self._runner.write(lambda txn: target.add_one(txn, prepared, validate))
        except OperationFailure as error:
            raise error.as_write_error(0) from None
        return InsertOneResult(document.get("_id", prepared[0]), True)

    def insert_many(
        self, documents: Iterable[Any], ordered: bool = True, **options: Any
    ) -> InsertManyResult:
        """Insert documents in one commit. See `bulk_write` for those that are refused."""
        bulk = _whole_batch("insert_many", options, ordered)
        many = isinstance(documents, Iterable) and not isinstance(documents, Mapping)
        new = list(map(arguments.new_document, documents)) if many else []
        if not new:
            raise WrongType("insert_many needs a list of one or more documents")
        bulk.requests.append(new)
        self._report(bulk, lambda position: codec.decode(new[position][1]))
        return InsertManyResult([identifier for identifier, _, _ in new], True)

    def update_one(
        self, filter: Filter, update: Any, upsert: bool = False, **options: Any
    ) -> UpdateResult:
        """`update` is a document of operators, or a pipeline."""
        bulk = Bulk(options)
        bulk.add_update(filter, update, False, upsert, **options)
        return self._update(bulk)

    def update_many(
        self, filter: Filter, update: Any, upsert: bool = False, **options: Any
    ) -> UpdateResult:
        """Update every match, or none if the update fails for any."""
        bulk = Bulk(options)
        bulk.add_update(filter, update, True, upsert, **options)
        return self._update(bulk)

    def replace_one(
        self, filter: Filter, replacement: Mapping[str, Any], upsert: bool = False, **options: Any
    ) -> UpdateResult:
        bulk = Bulk(options)
        bulk.add_replace(filter, replacement, upsert, **options)
        return self._update(bulk)

    def delete_one(self, filter: Filter, **options: Any) -> DeleteResult:
        return self._delete(filter, 1, options)

    def delete_many(self, filter: Filter, **options: Any) -> DeleteResult:
        return self._delete(filter, 0, options)

    def find_one_and_update(
        self,
        filter: Filter,
        update: Any,
        projection: Shape | None = None,
        sort: Keys | None = None,
        upsert: bool = False,
        return_document: bool = False,
        **options: Any,
    ) -> Document | None:
        """Update the first match and return it: as it was, unless `ReturnDocument.AFTER`."""
        change = _change(arguments.modification(update), upsert, return_document)
        return self._modify(filter, projection, options | {"sort": sort}, change)

    def find_one_and_replace(
        self,
        filter: Filter,
        replacement: Mapping[str, Any],
        projection: Shape | None = None,
        sort: Keys | None = None,
        upsert: bool = False,
        return_document: bool = False,
        **options: Any,
    ) -> Document | None:
        change = _change(arguments.replacement(replacement), upsert, return_document)
        return self._modify(filter, projection, options | {"sort": sort}, change)

    def find_one_and_delete(
        self,
        filter: Filter,
        projection: Shape | None = None,
        sort: Keys | None = None,
        **options: Any,
    ) -> Document | None:
        return self._modify(filter, projection, options | {"sort": sort}, {"remove": True})

    def bulk_write(
        self, requests: Iterable[Any], ordered: bool = True, **options: Any
    ) -> BulkWriteResult:
        """Run pymongo's `InsertOne`, `UpdateOne` and the like, in order and in one commit.

        If any is refused, those before it are kept, and those after it too unless `ordered`.
        `BulkWriteError` then says which were refused.
        """
        if not isinstance(requests, Iterable):
            raise WrongType(f"bulk_write needs a list of requests, not {show(requests)}")
        bulk = _whole_batch("bulk_write", options, ordered)
        for request in requests:
            if not isinstance(request, _REQUESTS):
                raise WrongType(f"{show(request)} is not a request such as pymongo's InsertOne")
            request._add_to_bulk(bulk)  # type: ignore[arg-type]
        if not bulk.requests:
            raise InvalidOperation("bulk_write needs at least one request")
        return BulkWriteResult(self._report(bulk, bulk.sent.__getitem__), True)

    def _commit(self, bulk: Bulk) -> Tally:
        return Batch(self._target, bulk.requests, bulk.ordered, bulk.validate).commit(self._runner)

    def _update(self, bulk: Bulk) -> UpdateResult:
        tally = self._commit(bulk)
        for error in tally.errors:
            raise error
        reply: Document = {"n": tally.matched, "nModified": tally.modified, "ok": 1.0}
        if tally.upserted:
            reply.update(n=1, upserted=tally.upserted[0])
        return UpdateResult(reply | {"updatedExisting": tally.matched > 0}, True)

    def _delete(self, filter: Filter, limit: int, options: Document) -> DeleteResult:
        bulk = Bulk(options)
        bulk.add_delete(filter, limit, **options)
        tally = self._commit(bulk)
        for error in tally.errors:
            raise error
        return DeleteResult({"n": tally.deleted, "ok": 1.0}, True)

    def _modify(
        self, filter: Filter, projection: Shape | None, options: Document, change: Document
    ) -> Document | None:
        query, fields = arguments.document("the filter", filter), arguments.projection(projection)
        reply = self._command("findAndModify", options, query=query, fields=fields, **change)
        value: Document | None = reply["value"]
        return value

    def _report(self, bulk: Bulk, sent: Callable[[int], Any]) -> Document:
        tally = self._commit(bulk)
        report = {
            "writeErrors": [
                {**error.details, "op": sent(error.details["index"])} for error in tally.errors
            ],
            "writeConcernErrors": [],
            "nInserted": tally.inserted,
            "nUpserted": len(tally.upserted),
            "nMatched": tally.matched,
            "nModified": tally.modified,
            "nRemoved": tally.deleted,
            "upserted": [{"index": at, "_id": value} for at, value in tally.upserted.items()],
        }
        if tally.errors:
            raise BulkWriteError(report)
        return report


def aggregate(
    runner: Runner, namespace: str, source: str | int, pipeline: Any, options: Document
) -> Listing:
    """`source` is a collection's name, or 1 for the namespace itself."""
    fields = arguments.options(options)
    cursor = {"batchSize": fields.pop("batchSize")} if "batchSize" in fields else {}
    body: Document = {
        "aggregate": source,
        "pipeline": arguments.pipeline(pipeline),
        "cursor": cursor,
    }
    if fields.get("explain"):
        raise InvalidArgument('to explain a pipeline, use command("explain", {"aggregate": ...})')
    if any(isinstance(stage, dict) and "$changeStream" in stage for stage in body["pipeline"]):
        raise unsupported("$changeStream in an embedded pipeline, where watch does its work")
    return Listing(embedded.results(runner, namespace, body | fields))


def _whole_batch(method: str, options: Document, ordered: bool = True) -> Bulk:
    bulk = Bulk(options, ordered)
    arguments.none_left(method, arguments.options(options))
    return bulk


def _change(update: Any, upsert: bool, after: bool) -> Document:
    new = arguments.flag("return_document", after)
    return {"update": update, "upsert": arguments.flag("upsert", upsert), "new": new}
