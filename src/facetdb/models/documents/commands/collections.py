"""The commands that make, alter, list and remove collections and views."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar
from uuid import UUID

from facetdb.core import catalog, history
from facetdb.core.access import DEFINE
from facetdb.core.catalog import Container
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.models.documents import lifecycle, options, store, validators, writes
from facetdb.models.documents.commands.common import check_namespace
from facetdb.models.documents.commands.table import Call, Trait, command
from facetdb.models.documents.errors import OperationFailure, Reason, bad_value, show, unsupported
from facetdb.models.documents.indexes import definitions
from facetdb.models.documents.language import filters
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.language.scope import Run, Scope
from facetdb.models.documents.values import collation
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.writes import Target

_MAX_FULL_NAME = 255
_MAX_CAPPED_BYTES, _MAX_CAPPED_DOCUMENTS = 1 << 50, (1 << 31) - 1
_ALL = 1 << 31
_IMAGES = "changeStreamPreAndPostImages"
_VALIDATION = {"validator": None, "validationLevel": "strict", "validationAction": "error"}
"""With the defaults, which `collMod` writes out."""

Found = TypeVar("Found", bound=Container | None)


@command("create", Trait.WRITES | Trait.IN_TRANSACTION)
def create(call: Call) -> Document:
    target, fields = writes.target(call.namespace, call.collection()), call.fields
    _check_new_name(target, Reason.InvalidNamespace)
    fields.refuse("timeseries", "clusteredIndex", "encryptedFields", "temp")
    _refuse_expiry(fields)
    if fields.truth("autoIndexId") is False:
        raise unsupported("a collection without an index on _id")
    for name in ("storageEngine", "indexOptionDefaults"):
        if fields.document(name):
            raise unsupported(f"the option {name} of create")
    chosen = _cap(fields) | _validation(fields) | _collation(fields) | _view(fields)
    chosen |= _images(fields)
    _check_id_index(fields.document("idIndex"), chosen)
    fields.done()
    if "viewOn" in chosen:
        if _IMAGES in chosen:
            raise _invalid("a view has no documents of its own to keep images of")
        chosen.setdefault("pipeline", [])
        # MongoDB accepts a cap and a validator too, which have no writes to act on.
        chosen = {n: chosen[n] for n in ("viewOn", "pipeline", "collation") if n in chosen}
    elif "pipeline" in chosen:
        raise _invalid("a pipeline needs viewOn")
    call.runner.write(lambda txn: lifecycle.create(call.start(txn), target, _in_force(chosen)))
    return {}


@command("collMod", Trait.WRITES | Trait.ALONE)
def modify(call: Call) -> Document:
    target, fields = Target(call.namespace, call.collection()), call.fields
    fields.refuse("timeseries")
    _refuse_expiry(fields)
    index, dry_run = fields.document("index"), bool(fields.truth("dryRun"))
    expected = _take_uuid(fields)
    changes = _validation(fields) | _view(fields) | _images(fields)
    changes |= _limits(fields, "cappedSize", "cappedMax")
    fields.done()
    if dry_run and (not (index or {}).get("unique") or changes):
        raise _invalid("dryRun is only for making an index unique")

    def alter(txn: Transaction) -> Document:
        container = _expected(lifecycle.existing(txn, target), expected)
        _check_applicable(container, [*changes, *["index"] * (index is not None)])
        if changes:
            chosen = options.of(container) | changes
            if not changes.keys().isdisjoint(_VALIDATION):
                chosen = chosen | {n: chosen.get(n, v) for n, v in _VALIDATION.items() if v}
            container = lifecycle.alter(call.start(txn), container, _in_force(chosen))
        reply = {} if index is None else definitions.modify_index(txn, store.of(container), index)
        if dry_run:
            raise _Rehearsed
        return reply

    with suppress(_Rehearsed):
        return call.runner.write(alter)
    return {}


class _Rehearsed(Exception):
    """Undoes a dry run that has succeeded."""


def _check_applicable(container: Container, changed: list[str]) -> None:
    is_view, capped = options.is_view(container), "capped" in options.of(container)
    for name in changed:
        if is_view != (name in ("viewOn", "pipeline")):
            raise _invalid(f"{container} is {'a' if is_view else 'no'} view, and has no {name}")
        if name in ("size", "max") and not capped:
            raise _invalid(f"{container} is not capped")


def _in_force(chosen: Document) -> Document:
    """Without the options that only say that there is no such thing."""
    idle = {"validator": {}, _IMAGES: {"enabled": False}}
    return {name: value for name, value in chosen.items() if value != idle.get(name)}


def _cap(fields: Fields) -> Document:
    capped, limits = fields.truth("capped"), _limits(fields, "size", "max")
    if capped and "size" not in limits:
        raise _invalid("a capped collection needs a size")
    if limits and not capped:
        raise _invalid("size and max need capped: true")
    return {"capped": True, **limits} if capped else {}


def _limits(fields: Fields, size_name: str, max_name: str) -> Document:
    size, most = fields.integer(size_name, 1), fields.integer(max_name)
    if (size or 0) > _MAX_CAPPED_BYTES or (most or 0) > _MAX_CAPPED_DOCUMENTS:
        raise bad_value(f"a cap is of 1 PB and {_MAX_CAPPED_DOCUMENTS:,} documents at most")
    return _given(size=size, max=most if most is None or most > 0 else _MAX_CAPPED_DOCUMENTS)


def _validation(fields: Fields) -> Document:
    return _given(
        validator=fields.document("validator"),
        validationLevel=fields.choice("validationLevel", validators.LEVELS),
        validationAction=fields.choice("validationAction", validators.ACTIONS),
    )


def _collation(fields: Fields) -> Document:
    parsed = collation.parse(fields.document("collation") or {})
    return _given(collation=parsed and parsed.spec)


def _view(fields: Fields) -> Document:
    source, pipeline = fields.text("viewOn"), fields.array("pipeline")
    if source == "":
        raise bad_value("viewOn needs the name of a collection")
    if source and (source[0] == "." or "$" in source or "\x00" in source):
        raise OperationFailure(f"{show(source)} cannot name a collection", Reason.InvalidNamespace)
    if pipeline is not None:
        fields.rest["pipeline"] = [stage for stage in pipeline if stage is not None]
    return _given(viewOn=source, pipeline=fields.documents("pipeline"))


def _images(fields: Fields) -> Document:
    """Only stored: a change stream can have images of any collection."""
    if (written := fields.document(_IMAGES)) is None:
        return {}
    inner = Fields(written, _IMAGES)
    inner.require("enabled")
    enabled = inner.flag("enabled")
    inner.done()
    return {_IMAGES: {"enabled": enabled}}


def _check_id_index(written: Document | None, chosen: Document) -> None:
    """Tools such as mongorestore describe it, but there is only one way for it to be."""
    if written is None:
        return
    if "viewOn" in chosen:
        raise _invalid("a view has no index")
    fields = Fields(written, "idIndex")
    fields.require("key", "name")
    key, _, _ = fields.document("key"), fields.text("name"), fields.integer("v")
    differs = "collation" in written and _collation(fields).get("collation") != chosen.get(
        "collation"
    )
    fields.done(Reason.InvalidIndexSpecificationOption)
    if key != {"_id": 1} or differs:
        raise bad_value("idIndex must be on {_id: 1}, with the collation of its collection")


def _refuse_expiry(fields: Fields) -> None:
    if fields.anything("expireAfterSeconds") is not None:
        raise _invalid("expireAfterSeconds belongs to an index here; create a TTL index")


def _given(**values: Any) -> Document:
    return {name: value for name, value in values.items() if value is not None}


def _invalid(message: str) -> OperationFailure:
    return OperationFailure(message, Reason.InvalidOptions)


@command("drop", Trait.WRITES)
def drop(call: Call) -> Document:
    target, expected = Target(call.namespace, call.collection()), _take_uuid(call.fields)
    call.fields.done()
    dropped = call.runner.write(lambda txn: _expected(lifecycle.drop(txn, target), expected))
    if dropped is None:
        return {}
    return _given(nIndexesWas=len(dropped.indexes) or None, ns=".".join(target))


@command("dropDatabase", Trait.WRITES)
def drop_database(call: Call) -> Document:
    """Tables and the like stay: a client of this protocol cannot have made them."""
    if Fields({"dropDatabase": call.argument}, "dropDatabase").integer("dropDatabase") != 1:
        raise OperationFailure("the value of dropDatabase must be 1", 5255100)
    call.fields.done()

    def drop_all(txn: Transaction) -> None:
        gate.require(txn, DEFINE, call.namespace)
        doomed = [
            container
            for container in catalog.within(txn, call.namespace)
            if (container.model, container.namespace) == (store.MODEL, call.namespace)
        ]
        for container in doomed:
            catalog.drop(txn, container)
        if doomed:
            history.announce_empty(txn, store.MODEL, call.namespace)

    call.runner.write(drop_all)
    return {}


@command("renameCollection", Trait.WRITES | Trait.ADMIN)
def rename(call: Call) -> Document:
    fields = call.fields
    fields.rest["from"] = call.argument
    fields.require("from", "to")
    source, target = (_full_name(fields.text(name) or "") for name in ("from", "to"))
    replace, _, expected = fields.flag("dropTarget"), fields.flag("stayTemp"), _take_uuid(fields)
    fields.done()
    _check_new_name(target, Reason.IllegalOperation)

    def move(txn: Transaction) -> None:
        _expected(lifecycle.existing(txn, source), expected)
        lifecycle.rename(txn, source, writes.target(*target), bool(replace))

    call.runner.write(move)
    return {}


def _full_name(written: str) -> Target:
    namespace, _, name = written.partition(".")
    check_namespace(namespace)
    if not name or "\x00" in name:
        raise OperationFailure(
            f"a full name is like database.collection, not {show(written)}", Reason.InvalidNamespace
        )
    return Target(namespace, name)


def _check_new_name(target: Target, code: Reason) -> None:
    if "$" in target.name or (target.name.startswith("system.") and target.name != "system.js"):
        raise OperationFailure(f"the name {show(target.name)} is reserved", code)
    if len(".".join(target).encode()) > _MAX_FULL_NAME:
        raise OperationFailure(
            f"a collection's name may have {_MAX_FULL_NAME} bytes, with its database's", code
        )


def _take_uuid(fields: Fields) -> UUID | None:
    value = fields.anything("collectionUUID")
    if value is not None and not isinstance(value, UUID):
        raise fields.mismatch("collectionUUID", value, "UUID")
    return value


def _expected(container: Found, uuid: UUID | None) -> Found:
    if uuid is not None and (container is None or lifecycle.uuid_of(container) != uuid):
        raise OperationFailure(
            f"the collection does not have the UUID {uuid}", Reason.CollectionUUIDMismatch
        )
    return container


@command("listCollections")
def list_collections(call: Call) -> Document:
    fields = call.fields
    filter, name_only = fields.document("filter") or {}, fields.flag("nameOnly")
    fields.flag("authorizedCollections")  # No others are ever listed.
    cursor = Fields(fields.document("cursor") or {}, "listCollections.cursor")
    size = cursor.integer("batchSize", 0)
    cursor.done()
    fields.done()

    def entries(run: Run) -> Iterator[Document]:
        matches = filters.compile_filter(filters.parse(filter, Scope(run, call.namespace)))
        for entry in map(lifecycle.describe, lifecycle.listed(run.txn, call.namespace)):
            shown = {"name": entry["name"], "type": entry["type"]} if name_only else entry
            if matches(shown):
                yield shown

    return call.cursor("$cmd.listCollections", entries, _ALL if size is None else size)
