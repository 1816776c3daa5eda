"""XML collections as core sees them: a `records.Model`."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security.veils import Shut, Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.xml.store import Documents


def sources(txn: Transaction, container: Container) -> list[Source]:
    return [container.derived(Documents)]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    return container.derived(Documents).check(txn)


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """Documents do not expire."""


def veil(container: Container, sight: Sight) -> Veil:
    if sight.by or any(sight.hidden):
        raise InvalidArgument(
            "an XML collection takes a label only as a whole, not on a column, a path or a document"
        )
    return Shut(container, sight)
