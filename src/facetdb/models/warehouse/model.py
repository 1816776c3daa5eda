"""Hive tables as core sees them: a `records.Model`."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import BadFile, Corrupt
from facetdb.models.warehouse import folders
from facetdb.models.warehouse import table as tables


def sources(txn: Transaction, container: Container) -> list[Source]:
    return [tables.of(container)]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    """An external table's files are not the database's to answer for."""
    table = tables.of(container)
    if not table.definition.external:
        from facetdb.models.warehouse.reading import Scan

        try:
            for _ in Scan(txn.store, table, table.splits(txn)).read(
                [c.name for c in table.columns]
            ):
                pass
        except (BadFile, Corrupt) as error:
            yield str(error)


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """Rows do not expire."""


def veil(container: Container, sight: Sight) -> Veil:
    from facetdb.models.warehouse.veil import HiveVeil

    return HiveVeil(container, sight)


def release(txn: Transaction, container: Container) -> None:
    from facetdb.models.warehouse import lifecycle

    lifecycle.release(txn, container)


def tidy(store: Store) -> bool:
    """For a writer to call in passing, so it waits for no server."""
    return folders.tidy(store, remote=False)
