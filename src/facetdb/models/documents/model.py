"""Collections as core sees them: a `records.Model`."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.models.documents import options, store
from facetdb.models.documents.indexes import expiring


def sources(txn: Transaction, container: Container) -> list[Source]:
    return [] if options.is_view(container) else [store.of(container)]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    return iter(()) if options.is_view(container) else store.of(container).check(txn)


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    expiring.visit(txn, store.of(container), key)


def veil(container: Container, sight: Sight) -> Veil:
    from facetdb.models.documents.veil import CollectionVeil

    return CollectionVeil(container, sight)
