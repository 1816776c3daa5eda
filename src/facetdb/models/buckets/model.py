"""Buckets as core sees them: a `records.Model`."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security.veils import Shut, Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.buckets import definition as definitions
from facetdb.models.buckets import store
from facetdb.models.buckets.lifecycle import release as release
from facetdb.models.buckets.ring.source import RingSource
from facetdb.models.buckets.source import BucketSource


def sources(txn: Transaction, container: Container) -> list[Source]:
    if definitions.of(container).ring is not None:
        return [container.derived(RingSource)]
    return [container.derived(BucketSource)]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    if definitions.of(container).ring is not None:
        return container.derived(RingSource).check(txn)
    return store.check(txn, container)


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """Versions do not expire."""


def veil(container: Container, sight: Sight) -> Veil:
    if sight.by or any(sight.hidden):
        raise InvalidArgument("a bucket takes a label only as a whole")
    return Shut(container, sight)
