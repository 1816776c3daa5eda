"""CQL tables as core sees them: a `records.Model`."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.schema import tables
from facetdb.models.wide.cql.storage import checking, writer
from facetdb.models.wide.cql.storage.source import RowSource
from facetdb.models.wide.cql.storage.veil import RowVeil


def sources(txn: Transaction, container: Container) -> list[Source]:
    return [container.derived(RowSource)]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    return checking.faults(txn, tables.of(container))


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    writer.expire(txn, tables.of(container), key)


def veil(container: Container, sight: Sight) -> Veil:
    return RowVeil(container, sight)
