"""The `records.Model` of the entries that hold no records: views, sequences and schemas."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.transaction import Transaction


def sources(txn: Transaction, container: Container) -> list[Source]:
    return []


def check(txn: Transaction, container: Container) -> Iterator[str]:
    return iter(())


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """They have no keys."""
