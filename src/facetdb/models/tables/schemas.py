"""The `records.Model` of the entries that hold no records: views, sequences and schemas."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument


def sources(txn: Transaction, container: Container) -> list[Source]:
    return []


def check(txn: Transaction, container: Container) -> Iterator[str]:
    return iter(())


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """They have no keys."""


def veil(container: Container, sight: Sight) -> Veil:
    raise InvalidArgument(f"a {container.model} holds no records to label")
