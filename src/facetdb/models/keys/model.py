"""Keys as core sees them: a `records.Model`."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.models.keys import elements, keyspace
from facetdb.models.keys.check import faults
from facetdb.models.keys.sources import hashes, lists, sets, sorted_sets, streams, strings
from facetdb.models.keys.veil import KeyVeil


def sources(txn: Transaction, container: Container) -> list[Source]:
    modules = strings, hashes, lists, sets, sorted_sets, streams
    return [container.derived(source) for module in modules for source in module.SOURCES]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    return faults(txn, container)


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """`key` is a head that is due, or the anchor of a value that has lost its head."""
    if elements.anchor_of(container, key) is None:
        keyspace.expire(txn, container, key)
    else:
        elements.reclaim(txn, key)


def veil(container: Container, sight: Sight) -> Veil:
    return KeyVeil(container, sight)
