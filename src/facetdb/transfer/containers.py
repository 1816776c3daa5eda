"""Loading a collection or a table, so that a failure at any point leaves it as it was.

A new or replacing container is staged over many commits and published in one, so other writers go
on meanwhile. An append is one transaction, which on a file holds the write lock throughout.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from facetdb.core import catalog, staging
from facetdb.core.access import DEFINE, INSERT
from facetdb.core.catalog import STAGING, Container
from facetdb.core.columns import Column
from facetdb.core.modes import Mode
from facetdb.core.records import Record, place_of
from facetdb.core.runners import Autocommit
from facetdb.core.security import gate
from facetdb.core.security.tables import Label
from facetdb.core.transaction import Transaction
from facetdb.errors import (
    AlreadyExists,
    BadFile,
    Conflict,
    ConstraintViolation,
    DuplicateKey,
    Error,
    InvalidArgument,
    QueryError,
    Unsupported,
)
from facetdb.models.documents import options
from facetdb.models.documents import store as documents
from facetdb.models.documents.errors import DuplicateKeyError, Refusal
from facetdb.models.documents.indexes import definitions
from facetdb.models.tables import lifecycle
from facetdb.models.tables import table as tables
from facetdb.transfer import dependents, labels
from facetdb.transfer.batches import DOCUMENTS, TABLE, Records, batch_size
from facetdb.transfer.files import refusal, show

Insert = Callable[[Transaction, Container, Iterable[list[Record]]], None]
"""Adds records to a table as one statement, under its defaults and constraints, which need SQL."""


class Target(NamedTuple):
    namespace: str
    name: str
    existing: Container | None

    def __str__(self) -> str:
        return self.name if self.namespace == catalog.MAIN else f"{self.namespace}.{self.name}"


def find_target(txn: Transaction, into: str) -> Target:
    """What "name" or "namespace.name" means. As in SQL, case is ignored."""
    catalog.check_name(into)
    namespace, name = place_of(txn, into)
    catalog.check_name(namespace, "namespace")
    catalog.check_name(name)
    if namespace.casefold() in catalog.SHARED:
        raise refusal(
            f"the namespace {namespace} holds no collections or tables; for the graph, pass "
            "--as nodes or --as edges with the label or type alone",
            InvalidArgument,
        )
    found = catalog.find(txn, namespace, name, INSERT)
    if found is None:
        return Target(catalog.spelling(txn, namespace), name, None)
    if found.model == "hive":
        way = "use LOAD DATA, or import under another name and then INSERT ... SELECT"
        raise refusal(f"{found} is a Hive table; {way}", Unsupported)
    if found.model not in (DOCUMENTS, TABLE):
        raise refusal(
            f"{found} is neither a collection nor a table; choose another name", Unsupported
        )
    return Target(found.namespace, found.name, found)


def append(
    runner: Autocommit,
    existing: Container,
    batches: Iterable[Records],
    insert: Insert,
    guards: Sequence[Label],
) -> None:
    with runner.block(Mode.LOCKED, spills=True) as txn:
        container = catalog.find(txn, existing.namespace, existing.name, INSERT)
        if container is None or container.id != existing.id:
            raise refusal(f"{existing} was dropped or replaced meanwhile; try again", Conflict)
        labels.adopt(txn, container, guards)
        ahead = dependents.ForwardReferences(container)
        for batch in batches:
            _add(txn, ahead.container, batch, insert)
            ahead.note(txn, batch)
        ahead.settle(txn)


def create(
    runner: Autocommit,
    target: Target,
    columns: Sequence[Column] | None,
    key: Sequence[str],
    batches: Iterable[Records],
    guards: Sequence[Label],
) -> None:
    """Make a table, or without `columns` a collection, in the place of any that is there.

    A collection that replaces another gets its options and indexes.
    """
    name, old = staging.new_name(), target.existing

    def begin(txn: Transaction) -> None:
        gate.require(txn, DEFINE, target.namespace, target.name)
        _define(txn, name, columns, key, old)
        if columns is None:
            documents.check_name(target.name)
        if old is None:  # Find out now, not after the load, if the name cannot be had.
            catalog.check_vacant(txn, target.namespace, target.name)
        else:
            dependents.refuse_replacing(txn, old, columns)
        staging.renew(txn, name)

    def fill(txn: Transaction, batch: Records) -> None:
        _add(txn, staging.renew(txn, name), batch)

    def publish(txn: Transaction) -> None:
        current = catalog.find(txn, target.namespace, target.name, DEFINE)
        if current is not None:
            if old is None or current.id != old.id:
                raise refusal(f"another writer made {target} meanwhile; try again", AlreadyExists)
            dependents.refuse_replacing(txn, current, columns)
            lifecycle.vacate(txn, current)
        labels.adopt(txn, staging.publish(txn, name, target.namespace, target.name), guards)

    try:
        runner.write(begin)
        for batch in batches:
            runner.write(partial(fill, batch=batch))
        runner.write(publish)
    except BaseException:
        with suppress(Error):  # The lease then runs out, to the same effect.
            runner.write(lambda txn: staging.abandon(txn, name))
        raise


def with_ids(batch: Records, key: Sequence[str]) -> Records:
    """Give each document the `_id` that its key makes: the value, or for several an object."""
    for document, line in zip(batch.records, batch.lines, strict=True):
        for name in key:
            if document.get(name) is None:
                raise batch.reader.file.fault(line, f"the key {show(name)} has no value here")
        identifier = {name: document[name] for name in key} if len(key) > 1 else document[key[0]]
        if document.setdefault("_id", identifier) is not identifier and (
            document["_id"] != identifier
        ):
            raise batch.reader.file.fault(
                line,
                f"the record already has the _id {show(document['_id'])}, which --key would "
                "overwrite; leave out --key",
            )
    return batch


def _define(
    txn: Transaction,
    name: str,
    columns: Sequence[Column] | None,
    key: Sequence[str],
    old: Container | None,
) -> Container:
    if columns is not None:
        return lifecycle.create(txn, STAGING, name, columns, key).container
    if old is None or old.model != DOCUMENTS or options.is_view(old):
        return documents.create(txn, STAGING, name).container
    empty = catalog.create(txn, STAGING, name, DOCUMENTS, old.definition)
    return definitions.copy_indexes(txn, old, empty).container


def _unconstrained(txn: Transaction, container: Container, batches: Iterable[list[Record]]) -> None:
    for records in batches:
        tables.of(container).add(txn, records)


def _add(
    txn: Transaction, container: Container, batch: Records, insert: Insert = _unconstrained
) -> None:
    if container.model == TABLE:
        table = tables.of(container)
        size = batch_size(len(table.columns))  # A row has every column, however few the file has.
        for start in range(0, len(batch.records), size):
            part = slice(start, start + size)
            records, lines = batch.records[part], batch.lines[part]
            _add_rows(txn, container, batch._replace(records=records, lines=lines), insert)
        return
    try:
        documents.of(container).add(txn, batch.records)
    except Refusal as error:
        cause = str(error)
        if isinstance(error, DuplicateKeyError):
            pairs = error.details["keyValue"].items()
            shown = ", ".join(f"{name} = {show(value)}" for name, value in pairs)
            cause = f"another document has {shown}, which must be unique"
        raise refused(batch, error.position or 0, error, cause) from None


def _add_rows(txn: Transaction, container: Container, batch: Records, insert: Insert) -> None:
    try:
        txn.atomically(lambda _: insert(txn, container, [batch.records]))
    except (ConstraintViolation, InvalidArgument, QueryError):
        for position, record in enumerate(batch.records):
            try:
                insert(txn, container, [[record]])
            except (ConstraintViolation, InvalidArgument, QueryError) as error:
                raise refused(batch, position, error, str(error)) from None
        raise


def refused(batch: Records, position: int, error: Exception, cause: str) -> Error:
    """A model's refusal of one record, as an error that says where in the file that is."""
    kinds = (DuplicateKey, ConstraintViolation)
    kind = next((kind for kind in kinds if isinstance(error, kind)), BadFile)
    return refusal(f"{batch.reader.file.place(batch.lines[position])}: {cause}", kind)
