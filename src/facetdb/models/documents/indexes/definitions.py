"""Creating, changing and dropping indexes.

Every index begins as `BUILDING` (see `core.indexes`), and those of one request become ready
together. A build that fails drops them. One that is cut off leaves them listed, maintained and
unused, until the same request finishes them or they are dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from bson import Int64

from facetdb.core import cancelling, catalog, filling
from facetdb.core.access import DEFINE
from facetdb.core.catalog import Container, Index
from facetdb.core.indexes import BUILDING, NO_NEW_REPEATS
from facetdb.core.runners import Autocommit, Runner, Within
from facetdb.core.transaction import Transaction
from facetdb.errors import DuplicateKey, Error
from facetdb.models.documents import options, store
from facetdb.models.documents.errors import OperationFailure, Reason, bad_value, show, unsupported
from facetdb.models.documents.indexes import expiring, specifications
from facetdb.models.documents.indexes.indexing import ID_INDEX, DocumentIndex, matching
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.language.scope import Run
from facetdb.models.documents.store import Documents
from facetdb.models.documents.values import codec
from facetdb.models.documents.values.codec import Document

if TYPE_CHECKING:
    from facetdb.models.documents.writes import Target

MAX_INDEXES = 64


class Build(NamedTuple):
    container: Container
    pending: frozenset[int]
    """The ids of the indexes that are not ready."""
    created_collection: bool
    indexes_before: int
    added: int


def existing(container: Container | None, name: str) -> Documents:
    """The collection that a command about indexes names."""
    if container is None:
        raise OperationFailure(f"ns does not exist: {name}", Reason.NamespaceNotFound)
    if options.is_view(container):
        raise OperationFailure(
            f"{container} is a view, which has no indexes", Reason.CommandNotSupportedOnView
        )
    return store.of(container)


def find(documents: Documents, which: str | Document) -> DocumentIndex:
    """The index that has this name, or this key pattern."""
    found = matching(documents.by_name.values(), which)
    if not found:
        raise OperationFailure(
            f"index not found with name [{which}]; {documents} has {', '.join(documents.by_name)}",
            Reason.IndexNotFound,
        )
    if len(found) > 1:
        raise OperationFailure(
            f"{documents} has several indexes on {show(which)}; give the name of one",
            Reason.AmbiguousIndexKeyPattern,
        )
    return found[0]


# Creating


def create_indexes(txn: Transaction, target: Target, wanted: Sequence[Document]) -> Build:
    """Create and fill those that do not exist yet, and the collection if need be, in one step.

    `wanted` come from `specifications.parse`.
    """
    build = _begin(txn, target, wanted)
    while build.pending:
        build = _advance(txn, build)
    return build


def copy_indexes(txn: Transaction, source: Container, empty: Container) -> Documents:
    """Give a container that has neither documents nor indexes the ready indexes of another."""
    for entry in source.indexes:
        empty = catalog.add_index(
            txn, empty, entry.name, entry.fields, unique=entry.unique, options=entry.options
        )
    documents = store.of(empty)
    for index in documents.by_name.values():
        if "expireAfterSeconds" in index.specification:
            expiring.begin(txn, documents, index)
    return documents


def create_in_steps(
    runner: Runner, target: Target, wanted: Sequence[Document], start: Callable[[Transaction], Run]
) -> Build:
    """`create_indexes`, in as many short transactions as it takes."""
    if isinstance(runner, Within):
        return runner.write(lambda txn: create_indexes(txn, target, wanted))

    def begin(txn: Transaction) -> tuple[Run, Build]:
        return start(txn), _advance(txn, _begin(txn, target, wanted))

    def spend(txn: Transaction) -> None:
        run.txn = txn
        run.spend(1)

    def opener(txn: Transaction) -> Documents:
        spend(txn)
        return _required(txn, build)[0]

    def advance(txn: Transaction) -> Build:
        spend(txn)
        return _advance(txn, build)

    run, build = runner.write(begin)
    try:
        for entry in build.container.indexes:
            if entry.id in build.pending:
                filling.fill_sorted(runner, opener, entry)
        while build.pending:
            cancelling.settle(False)
            build = runner.write(advance, long=True)
    except Exception:
        cancelling.settle()
        with suppress(Error):  # The caller's runner may refuse every write once its time is up.
            patient = Autocommit(runner.store, runner.principal, nested=True)
            patient.write(lambda txn: _abandon(txn, build))
        raise
    return build


def _begin(txn: Transaction, target: Target, wanted: Sequence[Document]) -> Build:
    container = catalog.lookup(txn, *target, store.MODEL, DEFINE)
    documents = existing(container, target.name) if container else store.create(txn, *target)
    before, pending, added = len(documents.by_name), set(), set()
    default = options.collation_for(documents.container, None)
    for asked in wanted:
        specification = specifications.collated(asked, default)
        if specifications.is_on_id(specification):
            continue
        index = _present(documents, specification)
        if index is None:
            documents = _add(txn, documents, specification, building=True)
            index = documents.by_name[specification["name"]]
            documents.begin_filling(txn, index.entry)
            added.add(index.name)
        elif index.name in added:
            raise OperationFailure(f"{index.name} is asked for twice", Reason.IndexAlreadyExists)
        if index.building:
            pending.add(index.entry.id)
    return Build(documents.container, frozenset(pending), container is None, before, len(added))


def _advance(txn: Transaction, build: Build) -> Build:
    if not build.pending:
        return build
    documents, indexes = _required(txn, build)
    unready = [index for index in indexes if index.building]
    if not all(documents.fill(txn, index.entry) for index in unready):
        return build._replace(container=documents.container)
    for index in unready:
        documents = _redefine(txn, documents, index.entry, index.specification)
        if "expireAfterSeconds" in index.specification:
            expiring.begin(txn, documents, index)
    return build._replace(container=documents.container, pending=frozenset())


def _required(txn: Transaction, build: Build) -> tuple[Documents, list[DocumentIndex]]:
    documents, indexes = _still_listed(txn, build)
    if documents is None or len(indexes) < len(build.pending):
        raise OperationFailure(
            f"an index of {build.container}, or the collection, was dropped during its build",
            Reason.IndexBuildAborted,
        )
    return documents, indexes


def _abandon(txn: Transaction, build: Build) -> None:
    documents, indexes = _still_listed(txn, build)
    if documents is not None:
        drop_indexes(txn, documents, [index for index in indexes if index.building])


def _still_listed(txn: Transaction, build: Build) -> tuple[Documents | None, list[DocumentIndex]]:
    """The collection, which may have been renamed, and what it has of the pending indexes."""
    was = build.container
    container = catalog.find(txn, was.namespace, was.name, DEFINE)
    if container is None or container.id != was.id:
        container = next((each for each in catalog.containers(txn) if each.id == was.id), None)
    if container is None:
        return None, []
    documents = store.of(container)
    return documents, [
        each for each in documents.by_name.values() if each.entry.id in build.pending
    ]


def _present(documents: Documents, wanted: Document) -> DocumentIndex | None:
    identity = specifications.identity(wanted)
    if (named := documents.by_name.get(wanted["name"])) is not None:
        same = specifications.identity(named.specification) == identity
        if same and specifications.settings(named.specification) == specifications.settings(wanted):
            return named
        raise OperationFailure(
            f"{documents} has another index named {named.name}: {named.specification}. Drop it, "
            "or choose another name.",
            Reason.IndexOptionsConflict if same else Reason.IndexKeySpecsConflict,
        )
    for index in documents.by_name.values():
        both_text = index.kind == "text" and "text" in wanted["key"].values()
        if both_text or specifications.identity(index.specification) == identity:
            raise OperationFailure(
                f"{documents} already has such an index, under the name {index.name}",
                Reason.IndexOptionsConflict,
            )
    if len(documents.by_name) >= MAX_INDEXES:
        raise OperationFailure(
            f"{documents} already has {MAX_INDEXES} indexes; drop one first",
            Reason.CannotCreateIndex,
        )
    return None


def _add(
    txn: Transaction, documents: Documents, specification: Document, *, building: bool
) -> Documents:
    key = specification["key"]
    container = catalog.add_index(
        txn,
        documents.container,
        specification["name"],
        tuple(
            (dotted, -1 if type(way) is not str and way < 0 else 1) for dotted, way in key.items()
        ),
        unique=bool(specification.get("unique")),
        options=_options(specification) | ({BUILDING: True} if building else {}),
    )
    return store.of(container)


def _redefine(
    txn: Transaction, documents: Documents, entry: Index, specification: Document
) -> Documents:
    changed, container = entry._replace(options=_options(specification)), documents.container
    entries = tuple(changed if each.id == entry.id else each for each in container.indexes)
    return store.of(catalog.save(txn, replace(container, indexes=entries)))


def _options(specification: Document) -> dict[str, Any]:
    flags = {NO_NEW_REPEATS: True} if specification.get("prepareUnique") else {}
    return {"specification": codec.encode(specification), **flags}


# Changing


def modify_index(txn: Transaction, documents: Documents, request: Document) -> Document:
    """Apply collMod's option `index`, and return the fields that it adds to the reply.

    This saves the container, so look it up again before changing it further.
    """
    which, asked = _read_modification(request)
    index = find(documents, which)
    _check_modification(index, asked)
    old = index.specification
    reply: Document = {}
    for name, value in asked.items():
        if name == "expireAfterSeconds":
            reply |= {f"{name}_old": Int64(old[name])} if name in old else {}
            reply[f"{name}_new"] = Int64(value)
        elif name in ("unique", "forceNonUnique"):
            reply |= {f"{name}_new": True} if index.unique != (name == "unique") else {}
        elif value != bool(old.get(name)):
            reply |= {f"{name}_old": not value, f"{name}_new": value}
    new = old | asked
    if "unique_new" in reply or "forceNonUnique_new" in reply:
        new |= {"unique": not index.unique, "prepareUnique": False}
        _rebuild(txn, documents, index, specifications.arranged(new))
    elif reply:
        _redefine(txn, documents, index.entry, specifications.arranged(new))
        if "expireAfterSeconds" in asked and "expireAfterSeconds" not in old:
            expiring.begin(txn, documents, index)
    return reply


def _read_modification(request: Document) -> tuple[str | Document, Document]:
    fields = Fields(request, "collMod.index")
    name, key = fields.text("name"), fields.document("keyPattern")
    seconds = fields.integer("expireAfterSeconds")
    read = {"expireAfterSeconds": seconds and min(seconds, specifications.MAX_SECONDS)}
    read |= {flag: fields.truth(flag) for flag in ("hidden", *_OF_UNIQUENESS)}
    fields.done()
    asked = {option: value for option, value in read.items() if value is not None}
    which = key if name is None else name
    if which is None or (name is not None and key is not None):
        raise _invalid("give either the index's name or its keyPattern")
    if not asked:
        raise _invalid("give expireAfterSeconds, hidden, unique or prepareUnique for the index")
    if seconds is not None and seconds < 0:
        raise _invalid("expireAfterSeconds cannot be negative")
    if asked.get("unique") is False or asked.get("forceNonUnique") is False:
        raise bad_value("unique and forceNonUnique can only be true")
    if len(asked.keys() & _OF_UNIQUENESS) > 1:
        raise _invalid(f"give only one of {', '.join(_OF_UNIQUENESS)}")
    return which, asked


_OF_UNIQUENESS = ("unique", "prepareUnique", "forceNonUnique")


def _check_modification(index: DocumentIndex, asked: Document) -> None:
    if "expireAfterSeconds" in asked and (
        index.name == ID_INDEX or len(index.pattern.fields) > 1 or index.coverage
    ):
        raise _invalid("expireAfterSeconds needs an index on one field other than _id")
    if index.name == ID_INDEX and asked.keys() != {"unique"}:
        raise bad_value("the index on _id cannot be hidden or changed")
    if index.building:
        raise OperationFailure(
            f"the index {index.name} is being built", Reason.ConflictingOperationInProgress
        )
    if index.kind and asked.get("prepareUnique"):
        raise unsupported(f"prepareUnique on a {index.kind} index")
    if "unique" in asked and not (index.unique or index.specification.get("prepareUnique")):
        raise _invalid("set prepareUnique on the index before making it unique")


def _rebuild(
    txn: Transaction, documents: Documents, index: DocumentIndex, specification: Document
) -> None:
    """Unique entries have a form of their own, so a new index takes the place of the old."""
    place = list(documents.by_name).index(index.name)
    documents = _add(txn, drop_indexes(txn, documents, [index]), specification, building=False)
    *entries, new = documents.container.indexes
    entries.insert(place, new)
    catalog.save(txn, replace(documents.container, indexes=tuple(entries)))
    try:
        documents.build(txn, new)
    except DuplicateKey:
        raise OperationFailure(
            f"{index.name} has repeated values; remove them before making it unique",
            Reason.CannotConvertIndexToUnique,
        ) from None
    if "expireAfterSeconds" in specification:
        expiring.begin(txn, documents, documents.by_name[index.name])


def _invalid(message: str) -> OperationFailure:
    return OperationFailure(message, Reason.InvalidOptions)


# Dropping


def drop_indexes(
    txn: Transaction, documents: Documents, doomed: Sequence[DocumentIndex]
) -> Documents:
    container = documents.container
    for name in dict.fromkeys(index.name for index in doomed):
        if name == ID_INDEX:
            raise _invalid("the index on _id cannot be dropped")
        container = catalog.drop_index(txn, container, name)
    return store.of(container)
