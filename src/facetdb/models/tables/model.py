"""Tables as core sees them: a `records.Model`."""

from collections.abc import Iterator

from facetdb.core.catalog import Container
from facetdb.core.records import Source
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.errors import ConstraintViolation
from facetdb.models.tables import references
from facetdb.models.tables import table as tables
from facetdb.models.tables.veil import TableVeil


def sources(txn: Transaction, container: Container) -> list[Source]:
    return [tables.of(container)]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    table = tables.of(container)
    yield from table.check(txn)
    for reference in table.definition.references:
        if table.place not in references.related(txn, reference.parent).definition.referrers:
            yield f"the table that {reference.name} refers to does not know of it"
        try:
            references.verify(txn, table, reference)
        except ConstraintViolation as error:
            yield str(error)


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """Rows do not expire."""


def veil(container: Container, sight: Sight) -> Veil:
    return TableVeil(container, sight)
