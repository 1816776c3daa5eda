"""Verifying a database: the engine's structures, the catalog, and each model's invariants."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from facetdb.core import catalog, changelog, layout
from facetdb.core.access import ADMINISTER
from facetdb.core.catalog import Container
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end, unpack_int
from facetdb.engine.contract import Session
from facetdb.errors import Busy, Conflict, Corrupt

MAX_FAULTS_EACH = 100
UNCHECKED = "was not checked"
"""Begins what a model says of data on a server that it could not read. That is no damage."""


def faults(txn: Transaction) -> Iterator[str]:
    """Describe what is wrong, a line at a time. A sound database yields nothing."""
    gate.require(txn, ADMINISTER)
    yield from _guarded("engine", txn.store.engine.check())
    yield from _guarded("change log", _check_log(txn))
    try:
        containers = catalog.containers(txn, staged=True)
    except Corrupt as error:
        yield f"catalog: {error}"
        return
    yield from _guarded("catalog", _check_owners(txn, containers))
    for container in containers:
        yield from _guarded(str(container), txn.store.model(container.model).check(txn, container))


def _guarded(where: str, found: Iterator[str]) -> Iterator[str]:
    try:
        for fault in islice(found, MAX_FAULTS_EACH):
            yield f"{where}: {fault}"
    except (Busy, Conflict):
        raise
    except Exception as error:  # Damaged bytes can fail a decoder in any way.
        yield f"{where}: cannot be read: {error}"


def _check_log(txn: Transaction) -> Iterator[str]:
    def misordered(session: Session) -> list[int | None]:
        rows = changelog.rows_after(session, 0)
        return [row.number for row in rows if (keys := changelog.decode(row).keys) != sorted(keys)]

    for number in txn.use_session(misordered):
        yield f"entry {number} lists its keys out of order"


def _check_owners(txn: Transaction, containers: list[Container]) -> Iterator[str]:
    """Every key belongs to exactly one container or index, or to one that was dropped."""
    owners = Counter(container.id for container in containers)
    owners.update(index.id for container in containers for index in container.indexes)
    for marker, _ in txn.scan(layout.GARBAGE, prefix_end(layout.GARBAGE)):
        owners[unpack_int(marker, len(layout.GARBAGE))] += 1
    next_owner = catalog.next_owner(txn)
    for owner, uses in owners.items():
        if uses > 1 or owner >= next_owner:
            yield f"id {owner} is used twice, or will be"
    start = layout.owner_range(0)[1]
    while found := list(txn.scan(start, layout.EVERYTHING[1], limit=1)):
        owner = layout.owner_of(found[0][0])
        if owner not in owners:
            yield f"there are keys under id {owner}, which belongs to nothing"
        start = layout.owner_range(owner)[1]
