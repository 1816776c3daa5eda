"""The graph as core sees it: a `records.Model`."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.models.graph import names
from facetdb.models.graph.check import faults
from facetdb.models.graph.sources import LabelSource, TypeSource
from facetdb.models.graph.veil import GraphVeil


def sources(txn: Transaction, container: Container) -> list[Source]:
    return [
        (LabelSource if kind == names.LABEL else TypeSource)(container, name, table)
        for kind, name, table in names.tables(txn, container)
    ]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    return faults(txn, container)


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """Nodes and edges do not expire."""


def veil(container: Container, sight: Sight) -> Veil:
    return GraphVeil(container, sight)
