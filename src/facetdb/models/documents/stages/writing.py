"""$out and $merge. They write through `store`, so validators and indexes apply.

Neither lets the pipeline read what it has written: $out fills a container that has no name yet,
and $merge reads all of its input first.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import Any

from bson import ObjectId

from facetdb.core import catalog, staging
from facetdb.core.access import DEFINE, DELETE, INSERT, SELECT, UPDATE
from facetdb.core.transaction import Transaction
from facetdb.models.documents import options, store
from facetdb.models.documents.errors import (
    DocumentTooLarge,
    DuplicateKeyError,
    OperationFailure,
    Reason,
    bad_value,
    show,
)
from facetdb.models.documents.expressions.table import follow
from facetdb.models.documents.indexes import definitions
from facetdb.models.documents.indexes.indexing import DocumentIndex, same_collation
from facetdb.models.documents.language import updates
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.language.scope import Scope
from facetdb.models.documents.pipeline import setting, spilling
from facetdb.models.documents.queries import Match, Query, Search
from facetdb.models.documents.stages import table
from facetdb.models.documents.stages.joining import bind_variables
from facetdb.models.documents.stages.table import Step, options_of, stage, without_meta
from facetdb.models.documents.store import Documents, Prepared
from facetdb.models.documents.values import codec, paths
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import MISSING
from facetdb.models.documents.writes import BYPASS, Target

_INTERNAL_DATABASES = ("admin", "config", "local")
_WHEN_MATCHED = ("merge", "replace", "keepExisting", "fail")
_WHEN_NOT_MATCHED = ("insert", "discard", "fail")
_NEED_INSERT = ("keepExisting", "fail")
_WRITE_STEPS = 30


def _target(namespace: str, name: str, system_code: int, internal_code: int) -> Target:
    if not namespace or not name or not set(namespace).isdisjoint('/\\. "$\x00'):
        raise OperationFailure(f"cannot write to {namespace}.{name}", Reason.InvalidNamespace)
    store.check_name(name)
    if name.startswith("system."):
        raise OperationFailure(f"a pipeline cannot write to {name}", system_code)
    if namespace in _INTERNAL_DATABASES:
        raise OperationFailure(f"a pipeline cannot write to {namespace}", internal_code)
    return Target(namespace, name)


def _prepare(document: Document) -> Prepared:
    try:
        return store.prepare(document)
    except DocumentTooLarge as error:
        raise OperationFailure(str(error), Reason.BSONObjectTooLarge) from None


# $out


@stage("$out")
def _out(operand: Any, scope: Scope) -> Step:
    target = _target(*_parse_out(operand, scope), 17385, 31321)
    validate = setting.of(scope).validate

    def out(documents: Iterable[Document]) -> Iterator[Document]:
        txn = scope.run.txn
        old = store.lookup(txn, *target, DEFINE, INSERT, DELETE)
        if old is not None and options.of(old.container).get("capped"):
            raise OperationFailure(f"$out cannot replace {old}, which is capped", 17152)
        new = _empty_like(txn, old)
        for batch in spilling.chunks(map(_prepare, map(without_meta, documents))):
            scope.run.spend(_WRITE_STEPS * len(batch))
            for refusal in new.add_prepared(txn, batch, validate=validate):
                raise refusal
        if old is not None:
            catalog.drop(txn, old.container)
        catalog.rename(txn, new.container, *target)
        yield from ()

    return out


def _parse_out(operand: Any, scope: Scope) -> tuple[str, str]:
    if type(operand) is str:
        return scope.namespace, operand
    fields = Fields(options_of("$out", operand, 16990), "$out")
    fields.require("coll", "db")
    fields.refuse("timeseries")
    namespace, name = fields.text("db"), fields.text("coll")
    fields.done()
    return namespace or "", name or ""


def _empty_like(txn: Transaction, old: Documents | None) -> Documents:
    """A staged collection with the options and indexes of another."""
    if old is None:
        return store.create(txn, catalog.STAGING, staging.new_name())
    if any(index.building for index in old.by_name.values()):
        raise OperationFailure(
            f"an index of {old} is being built; run $out when that is done",
            Reason.ConflictingOperationInProgress,
        )
    model = old.container
    new = catalog.create(txn, catalog.STAGING, staging.new_name(), model.model, model.definition)
    return definitions.copy_indexes(txn, model, new)


# $merge


@stage("$merge")
class _Merge:
    """Each document is written whole or not at all, so that a failure can keep those before it."""

    def __init__(self, operand: Any, scope: Scope) -> None:
        written = {"into": operand} if type(operand) is str else operand
        fields = Fields(options_of("$merge", written, Reason.TypeMismatch), "$merge")
        self._scope, self._validate = scope, setting.of(scope).validate
        self._on = _parse_on(fields.anything("on", "_id"))
        self._matched, self._unmatched = _parse_modes(fields)
        let, into = fields.document("let"), fields.anything("into", MISSING)
        fields.done()
        self._target = _target(*_parse_into(into, scope), 31319, 31320)
        if let is not None and type(self._matched) is not list:
            raise OperationFailure("$merge takes 'let' only if whenMatched is a pipeline", 51199)
        if (let or {}).get("new", "$$ROOT") != "$$ROOT":
            raise OperationFailure("in $merge, the variable 'new' can only be $$ROOT", 51273)
        self._inner, self._fill = bind_variables({**(let or {}), "new": "$$ROOT"}, scope)
        if type(self._matched) is list:
            table.parse(self._matched, scope)
        needs = [SELECT, *[INSERT] * (self._unmatched == "insert")]
        needs += [UPDATE] * (self._matched not in _NEED_INSERT)
        self._needs = (*needs, *BYPASS[self._validate])
        self._check_unique()

    @cached_property
    def _pipeline(self) -> updates.Update:
        """As in MongoDB, its stages are not judged until a document matches."""
        return updates.Pipeline(list(self._matched), self._inner)

    def __call__(self, documents: Iterable[Document]) -> Iterator[Document]:
        run, clash = self._scope.run, None
        for document in spilling.Spool(documents, self._scope, "$merge"):
            run.spend(_WRITE_STEPS)
            try:
                run.txn.atomically(partial(self._write, without_meta(document)))
            except DuplicateKeyError as error:
                if self._matched != "fail":
                    raise
                clash = clash or error  # As in MongoDB, the others are still inserted.
            except DocumentTooLarge as error:
                raise OperationFailure(str(error), Reason.BSONObjectTooLarge) from None
        if clash is not None:
            raise clash
        yield from ()

    def _check_unique(self) -> None:
        documents = store.lookup(self._scope.run.txn, *self._target, *self._needs)
        indexes = documents.by_name.values() if documents else ()
        if list(self._on) != ["_id"] and not any(map(self._identifies, indexes)):
            raise OperationFailure(
                f"$merge needs a unique index on {', '.join(self._on)} in {self._target.name}, "
                "with the pipeline's collation and no partial filter",
                51183,
            )

    def _identifies(self, index: DocumentIndex) -> bool:
        return (
            index.unique
            and index.partial is None
            and set(index.specification["key"]) == set(self._on)
            and same_collation(index.collation, self._scope.collation)
        )

    def _write(self, given: Document, txn: Transaction) -> None:
        if "_id" in self._on and "_id" not in given:
            given = {"_id": ObjectId(), **given}
        documents = store.lookup(txn, *self._target, *self._needs)
        wanted = {dotted: _key_value(given, dotted, path) for dotted, path in self._on.items()}
        found = self._find(documents, wanted) if documents and self._matched != "fail" else None
        if documents and found:
            self._revise(documents, found, given)
        elif self._unmatched == "insert":
            documents = documents or self._target.for_insert(txn)
            for refusal in documents.add_prepared(txn, [_prepare(given)], validate=self._validate):
                raise refusal
        elif self._unmatched == "fail":
            raise OperationFailure(
                f"$merge found no document with {show(wanted)} in {self._target.name}",
                Reason.MergeStageNoMatchingDocument,
            )

    def _find(self, documents: Documents, wanted: Document) -> Match | None:
        identifier = wanted.get("_id") if len(wanted) == 1 else None
        by_id = same_collation(documents.id_index.collation, self._scope.collation)
        if by_id and type(identifier) in store.PLAIN_IDS:
            pair = documents.pair_under(self._scope.run.txn, identifier)
            return None if pair is None else (pair, codec.decode(pair[1]))
        query = Query(self._scope, {dotted: {"$eq": v} for dotted, v in wanted.items()}, limit=1)
        return next(iter(Search(documents, query)), None)

    def _revise(self, documents: Documents, found: Match, given: Document) -> None:
        (key, stored), old = found
        txn = self._scope.run.txn
        if self._matched == "keepExisting":
            return
        if type(self._matched) is list:
            self._fill(given)
            change: updates.Update = self._pipeline
        else:
            change = updates.Replacement(
                old | given if self._matched == "merge" else given, self._scope
            )
        value = change.revise(old, stored, txn.now)
        if value is not None and value != stored:
            documents.update(txn, key, value, old, codec.decode(value), validate=self._validate)


def _key_value(document: Document, dotted: str, path: paths.Path) -> Any:
    value = follow(document, path)
    if type(value) is list or value is None or value is MISSING:
        raise OperationFailure(
            f"$merge matches on {dotted}, so that cannot be missing, null or an array",
            51185 if type(value) is list else 51132,
        )
    return value


def _parse_into(into: Any, scope: Scope) -> tuple[str, str]:
    if into is MISSING:
        raise OperationFailure("$merge needs 'into', a collection", Reason.IDLFailedToParse)
    if type(into) is str:
        return scope.namespace, into
    fields = Fields(options_of("'into' in $merge", into, 51178), "into")
    namespace, name = fields.text("db"), fields.text("coll")
    fields.done()
    return namespace or scope.namespace, name or ""


def _parse_on(written: Any) -> dict[str, paths.Path]:
    names = [written] if type(written) is str else written
    if type(names) is not list or not names or any(type(name) is not str for name in names):
        raise OperationFailure(
            f"'on' in $merge is a field's name or an array of them, not {show(written)}",
            51186 if type(names) is not list else 51134 if names else 51187,
        )
    if len(set(names)) < len(names):
        raise OperationFailure("'on' in $merge names a field twice", 31465)
    return {name: paths.split_strictly(name, "field in 'on'") for name in names}


def _parse_modes(fields: Fields) -> tuple[str | list[Any], str]:
    matched, unmatched = fields.anything("whenMatched", "merge"), fields.text("whenNotMatched")
    unmatched = "insert" if unmatched is None else unmatched
    if type(matched) not in (str, list):
        raise OperationFailure(f"whenMatched is a word or a pipeline, not {show(matched)}", 51191)
    if type(matched) is str and matched not in _WHEN_MATCHED:
        raise bad_value(f"whenMatched is a pipeline or one of {', '.join(_WHEN_MATCHED)}")
    if unmatched not in _WHEN_NOT_MATCHED:
        raise bad_value(f"whenNotMatched is one of {', '.join(_WHEN_NOT_MATCHED)}")
    if matched in _NEED_INSERT and unmatched != "insert":
        raise OperationFailure(f"whenMatched {show(matched)} needs whenNotMatched 'insert'", 51181)
    return matched, unmatched
