"""CQL tables as core sees them: a `records.Model`."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security import marks
from facetdb.core.security.tables import Path
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end
from facetdb.errors import ConstraintViolation
from facetdb.models.wide.cql.schema import tables
from facetdb.models.wide.cql.storage import cells, checking, layout, rows, writer
from facetdb.models.wide.cql.storage.rows import DUE
from facetdb.models.wide.cql.storage.source import RowSource
from facetdb.models.wide.cql.storage.veil import RowVeil


def sources(txn: Transaction, container: Container) -> list[Source]:
    return [container.derived(RowSource)]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    yield from checking.faults(txn, tables.of(container))
    for path in marks.label_fields(txn, container):
        if _outlives(txn, container, path):
            yield f"{_outlived(container, path)}; set {path[0]} there with a longer TTL"


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    writer.expire(txn, tables.of(container), key)


def veil(container: Container, sight: Sight) -> Veil:
    return RowVeil(container, sight)


def check_labels_last(txn: Transaction, container: Container, path: Path) -> None:
    """A row that outlived its label would be open to everyone. `Writer` checks later ones."""
    if _outlives(txn, container, path):
        raise ConstraintViolation(
            f"{_outlived(container, path)}. Nothing was labelled; first set {path[0]} there with "
            "a longer TTL."
        )


def _outlives(txn: Transaction, container: Container, path: Path) -> bool:
    table = tables.of(container)
    columns, start = table.named([path]), layout.spaces(table).rows
    for _, stored in txn.scan(start, prefix_end(start)):
        row = rows.decode(stored)
        loaded = row[DUE] and cells.load(table, row, txn.now // 1000)
        if loaded and any(loaded.outlives(column.slot) for column in columns):
            return True
    return False


def _outlived(container: Container, path: Path) -> str:
    return f"in some rows of {container}, {path[0]} would expire before the rest of the row"
