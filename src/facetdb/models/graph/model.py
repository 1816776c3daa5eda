"""The graph as core sees it: a `records.Model`."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.graph import names
from facetdb.models.graph.check import faults
from facetdb.models.graph.layout import Layout
from facetdb.models.graph.sources import LabelSource, TypeSource


def sources(txn: Transaction, container: Container) -> list[Source]:
    layout = container.derived(Layout)
    return [
        *(LabelSource(container, *label) for label in names.known(txn, layout, names.LABEL)),
        *(TypeSource(container, *type) for type in names.known(txn, layout, names.TYPE)),
    ]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    return faults(txn, container)


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """Nodes and edges do not expire."""


def veil(container: Container, sight: Sight) -> Veil:
    raise InvalidArgument(f"{container} takes no labels")
