"""A collection's documents.

    (collection, DOCUMENTS, record id) -> the document as BSON, with `_id` first

Record ids grow with time and never change, so key order is insertion order. The collection's
first index is `_id_`, a unique one like any other; `indexing` says what the indexes hold.

Invariants: every document has an `_id` that is not an array or a regular expression, and is
within the limits of `codec`. Each write obeys the collection's validator, unless it is told not
to `validate`. Except in `capped`, nothing counts the documents: that would be a key for every
writer.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from bson import ObjectId, Regex
from bson.raw_bson import RawBSONDocument

from facetdb.core import catalog, ids
from facetdb.core.access import Privilege
from facetdb.core.catalog import Container, Index
from facetdb.core.indexes import IndexedSource, NewRecord
from facetdb.core.records import Conditions, Narrowing, Record, Rows
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import prefix_end
from facetdb.errors import Corrupt, InvalidArgument
from facetdb.models.documents import options, validators
from facetdb.models.documents.errors import (
    DuplicateKeyError,
    InvalidDocument,
    InvalidName,
    NotACollection,
    OperationFailure,
    Reason,
    Refusal,
    WriteError,
    WrongType,
    show,
)
from facetdb.models.documents.indexes import bounds, planner
from facetdb.models.documents.indexes.indexing import ID_INDEX, MAX_TERM_BYTES, PLAIN, DocumentIndex
from facetdb.models.documents.values import codec, paths
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import type_name

MODEL = "documents"

PLAIN_IDS = PLAIN
"""Those types of `_id` that need no check."""

Prepared = tuple[Any, bytes, Document | None]
"""A new document's `_id`, its BSON, and perhaps that BSON as it was decoded `roughly`."""

_DOCUMENTS = 0
_KEPT_BYTES = 1024


class Documents(IndexedSource):
    """Get one with `of`, `lookup` or `create`. A write that raises may be half done."""

    schemaless = True
    identity = ("_id",)
    integer_keys = True

    def __init__(self, container: Container) -> None:
        self.container = container
        self.name = container.name
        self.prefix = container.space(_DOCUMENTS)
        self.by_name = {entry.name: DocumentIndex(entry, container) for entry in container.indexes}
        self.id_index = self.by_name[ID_INDEX]
        self._id_key = self.id_index.pattern.key
        self._guarded = validators.is_enforced(container)

    @property
    def whole(self) -> Any:
        return of(self.container.whole)

    # Reading

    def decode(self, key: bytes, value: bytes) -> Record:
        return codec.decode(value)

    def rows(self, txn: Transaction, pairs: Sequence[Pair]) -> Iterator[Rows]:
        yield Rows([key for key, _ in pairs], codec.decode_many([value for _, value in pairs]))

    def stored_under(self, txn: Transaction, identifier: Any) -> bytes | None:
        """The BSON of the document with this `_id`, in one read."""
        return txn.follow(self.id_index.prefix + self._id_key(identifier))

    def pair_under(self, txn: Transaction, identifier: Any) -> Pair | None:
        """`stored_under`, with the document's key."""
        key = txn.get(self.id_index.prefix + self._id_key(identifier))
        return (key, value) if key and (value := txn.get(key)) else None

    def count(self, txn: Transaction) -> int:
        entries = self.id_index.prefix
        return sum(map(len, txn.pages(entries, prefix_end(entries))))

    def narrow(self, txn: Transaction, conditions: Conditions) -> Narrowing | None:
        plan = planner.choose(txn, self.by_name.values(), bounds.of_conditions(conditions))
        if plan is None:
            return None
        via = "key" if plan.index is self.id_index else f"index {plan.index.name}"
        return Narrowing(via, chain.from_iterable(plan.record_keys(txn)))

    # Writing

    def add(self, txn: Transaction, documents: Sequence[Mapping[str, Any]]) -> None:
        """Insert documents, a few thousand at a time at best, and leave the arguments unchanged.

        The first that is refused raises an error whose `position` is its place in `documents`.
        """
        prepared: list[Prepared] = []
        try:
            for document in documents:
                prepared.append(prepare(document))
        except Refusal as error:
            error.position = len(prepared)
            raise next(iter(self.add_prepared(txn, prepared)), error) from None
        for refusal in self.add_prepared(txn, prepared):
            raise refusal

    def add_prepared(
        self,
        txn: Transaction,
        batch: Sequence[Prepared],
        *,
        keep_going: bool = False,
        validate: bool = True,
    ) -> list[OperationFailure]:
        """Insert in order, and return an error with a `position` for each that is refused.

        A refused document leaves nothing. Unless `keep_going`, none after it is tried.
        """
        rows = self._new_rows(txn, batch)
        try:
            if validate and self._guarded:
                for row in rows:
                    validators.of(txn, self.container).check(row[2])
            clashes = self.insert_many(txn, rows, keep_going=keep_going)
        except (
            OperationFailure
        ) as error:  # From the validator or `terms`, before anything was written.
            if len(rows) == 1:
                return [error.as_write_error(0)]
            return self._add_halves(txn, batch, keep_going, validate)
        return [self._pinpoint(txn, error, rows[at]).as_write_error(at) for at, error in clashes]

    def add_one(self, txn: Transaction, prepared: Prepared, *, validate: bool = True) -> None:
        """Insert without reading, if `txn` is still hopeful."""
        [row] = self._new_rows(txn, [prepared])
        if validate and self._guarded:
            validators.of(txn, self.container).check(row[2])
        try:
            self.insert(txn, *row)
        except DuplicateKeyError as error:
            raise self._pinpoint(txn, error, row) from None

    def update(
        self,
        txn: Transaction,
        key: bytes,
        value: bytes,
        old: Record,
        new: Record,
        *,
        validate: bool = True,
    ) -> None:
        """Replace a document by one with an equal `_id`. `value` is the BSON of `new`."""
        if validate and self._guarded:
            validators.of(txn, self.container).check(new, old)
        try:
            self.replace(txn, key, value, old, new)
        except DuplicateKeyError as error:
            raise self._pinpoint(txn, error, (key, value, new)) from None

    def restore(self, txn: Transaction, key: bytes, value: bytes, old: Record, new: Record) -> None:
        """`update`, after `delete`: so documents may take each other's unique values."""
        if self._guarded:
            validators.of(txn, self.container).check(new, old)
        try:
            self.insert(txn, key, value, new)
        except DuplicateKeyError as error:
            raise self._pinpoint(txn, error, (key, value, new)) from None

    def _record_ids(self, txn: Transaction, count: int) -> range:
        return txn.store.ids.records(count)

    def _new_rows(self, txn: Transaction, batch: Sequence[Prepared]) -> list[NewRecord]:
        identifiers, stored, rough = zip(*batch, strict=True) if batch else ((), (), ())
        records: Sequence[Any] = rough
        if len(self.by_name) == 1 and not self._guarded:  # Nothing needs more than the `_id`.
            records = [{"_id": identifier} for identifier in identifiers]
        elif self._guarded or not (
            all(rough) and all(index.plain_values(records) for index in self.by_name.values())
        ):
            records = codec.decode_many(stored)
        keys = ids.record_keys(self.prefix, self._record_ids(txn, len(batch)))
        return list(zip(keys, stored, records, strict=True))

    def _add_halves(
        self, txn: Transaction, batch: Sequence[Prepared], keep_going: bool, validate: bool
    ) -> list[OperationFailure]:
        """Find the documents that are refused, while the rest still go in by the batch."""
        half = len(batch) // 2
        refused = self.add_prepared(txn, batch[:half], keep_going=keep_going, validate=validate)
        if keep_going or not refused:
            later = self.add_prepared(txn, batch[half:], keep_going=keep_going, validate=validate)
            refused += [error.as_write_error(half + error.details["index"]) for error in later]
        return refused

    # Indexes

    def terms(self, index: Index, record: Record) -> Collection[bytes]:
        if index.name == ID_INDEX and type(record["_id"]) not in PLAIN_IDS:
            check_id(record["_id"])
        return self.by_name[index.name].terms(record)

    def sole_terms(self, index: Index, records: Sequence[Record]) -> list[bytes] | None:
        own = self.by_name[index.name]
        terms = list(map(own.pattern.key, own.plain_values(records) or ()))
        return terms if terms and max(map(len, terms)) <= MAX_TERM_BYTES else None

    def duplicate(self, index: Index | None, record: Record) -> DuplicateKeyError:
        assert index is not None
        first, *others = self.by_name[index.name].values(record).values()
        if others:
            first = {path: [first[path], *(row[path] for row in others)] for path in first}
        return self._duplicate(index, first)

    def _pinpoint(self, txn: Transaction, error: Exception, row: NewRecord) -> DuplicateKeyError:
        """Say which element of an array is the duplicate, as `duplicate` cannot."""
        assert isinstance(error, DuplicateKeyError)
        index = self.by_name[error.details["indexName"]]
        values = index.values(row[2])
        if len(values) > 1:
            holders = txn.get_many(index.prefix + term for term in values)
            for term, value in values.items():
                if holders.get(index.prefix + term, row[0]) != row[0]:
                    return self._duplicate(index.entry, value)
        return error

    def _duplicate(self, index: Index, value: Document) -> DuplicateKeyError:
        # Libraries such as MongoEngine recognise the error by MongoDB's opening words.
        container = self.container
        staged = container.namespace == catalog.STAGING
        where = "" if staged else f" collection: {container.namespace}.{container.name}"
        return DuplicateKeyError(
            f"E11000 duplicate key error{where} index: {index.name} dup key: {show(value)}. "
            "Another document has this value, so this write was not applied.",
            Reason.DuplicateKey,
            {"keyPattern": dict(index.fields), "keyValue": value, "indexName": index.name},
        )

    def check(self, txn: Transaction) -> Iterator[str]:
        sound = True
        for key, value in txn.scan(*self.span):
            try:
                document = codec.decode(value)
                codec.encode(document)
                if next(iter(document), None) != "_id":
                    raise Corrupt("it does not begin with an _id")
                check_id(document["_id"])
            except (Corrupt, Refusal) as error:
                sound = False
                yield f"record {key.hex()}: {error}"
        if sound:
            yield from super().check(txn)


def prepare(document: Mapping[str, Any]) -> Prepared:
    """Encode a new document, with a new `_id` if it has none. It is left unchanged."""
    if type(document) is not dict:
        if isinstance(document, RawBSONDocument):
            return _prepare_raw(bytes(document.raw))
        if not isinstance(document, Mapping):
            raise WrongType(f"a document is a dict, not {show(document)}")
    if "_id" not in document:
        document = {"_id": ObjectId(), **document}
    identifier, value = document["_id"], codec.encode(document)
    if type(identifier) not in PLAIN_IDS:
        identifier = codec.normalise({"_id": identifier})["_id"]
    return identifier, value, None


def prepare_sent(
    documents: Sequence[RawBSONDocument | Document], *, keep: bool = False
) -> list[Prepared]:
    """`prepare`, with the errors that a client is given. Some dozens at a time are quickest.

    To `keep` small ones as they were decoded may spare decoding them again for the indexes.
    """
    raws = [bytes(each.raw) for each in documents if type(each) is RawBSONDocument]
    if len(raws) < len(documents):
        return list(map(prepare, documents))
    try:
        decoded = codec.decode_many(raws, roughly=True)
    except Corrupt:
        decoded = list(map(codec.decode_sent, raws))
    keep = keep and sum(map(len, raws)) <= _KEPT_BYTES * len(raws)
    return list(map(_prepare_decoded, raws, decoded, repeat(keep)))


def _prepare_raw(raw: bytes) -> Prepared:
    try:
        return _prepare_decoded(raw, codec.decode(raw))
    except Corrupt as error:
        raise InvalidDocument(str(error)) from None


def _prepare_decoded(raw: bytes, document: Document, keep: bool = False) -> Prepared:
    """The bytes are kept, with the types that decoding loses. Drivers put `_id` first."""
    identifier = document["_id"] if "_id" in document else ObjectId()
    if type(identifier) not in PLAIN_IDS:
        identifier = codec.decode(raw)["_id"]
    if not codec.begins_with_id(raw, identifier):
        raw = codec.with_id(raw, identifier)
    codec.check_limits(document, raw)
    return identifier, raw, document if keep else None


def check_id(identifier: Any) -> None:
    if type(identifier) is list or type(identifier) is Regex:
        raise WriteError(f"_id cannot be of type {type_name(identifier)}", Reason.InvalidIdField)
    pending = [identifier]
    while pending:
        value = pending.pop()
        if type(value) is list:
            pending += value
        elif (fields := paths.fields_of(value)) is not None:
            pending += fields.values()
            for name in fields:
                if name.startswith("$") and (
                    type(value) is dict or name not in paths.REFERENCE_FIELDS
                ):
                    raise WriteError(
                        f"_id cannot contain the field {show(name)}, which begins with '$'",
                        Reason.DollarPrefixedFieldName,
                    )


def check_name(name: str) -> None:
    if "$" in name or "\x00" in name or "" in name.split(".") or len(name) > catalog.MAX_NAME:
        raise InvalidName(
            f"a collection cannot be named {show(name)}: a name has 1 to {catalog.MAX_NAME} "
            "characters, no '$' or null character, and a '.' only between other characters"
        )


def of(container: Container) -> Documents:
    """A view has no documents of its own, and is refused."""
    return container.derived(_open)


def _open(container: Container) -> Documents:
    if options.is_view(container):
        raise NotACollection(
            f"{container} is a view, and this needs a collection", Reason.CommandNotSupportedOnView
        )
    if container.veil is not None:
        from facetdb.models.documents.veil import VeiledDocuments

        return VeiledDocuments(container)
    if options.of(container).get("capped"):
        from facetdb.models.documents.capped import Capped

        return Capped(container)
    return Documents(container)


def lookup(txn: Transaction, namespace: str, name: str, *needs: Privilege) -> Documents | None:
    try:
        container = catalog.lookup(txn, namespace, name, MODEL, *needs)
    except InvalidArgument as error:
        raise NotACollection(str(error), Reason.CommandNotSupportedOnView) from None
    return None if container is None else container.derived(_open)


def create(
    txn: Transaction, namespace: str, name: str, chosen: Document | None = None
) -> Documents:
    """`chosen` has the options, already checked."""
    check_name(name)
    container = catalog.create(txn, namespace, name, MODEL, options.definition(chosen or {}))
    return of(catalog.add_index(txn, container, ID_INDEX, (("_id", 1),), unique=True))
