"""Wide tables as core sees them: a `records.Model`."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.models.wide.source import CellSource
from facetdb.models.wide.veil import CellVeil


def sources(txn: Transaction, container: Container) -> list[Source]:
    return [container.derived(CellSource)]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    return container.derived(CellSource).check(txn)


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    if container.derived(CellSource).has_expired(txn, key):
        txn.delete(key)


def veil(container: Container, sight: Sight) -> Veil:
    return CellVeil(container, sight)
