"""What a database holds, and how much room each part takes."""

from typing import NamedTuple

from facetdb.core import catalog, layout
from facetdb.core.catalog import Container, Index
from facetdb.core.security import policy
from facetdb.core.transaction import Transaction
from facetdb.engine.contract import FORMAT_VERSION
from facetdb.errors import Error


class IndexInfo(NamedTuple):
    name: str
    fields: tuple[tuple[str, int], ...]
    unique: bool
    entries: int
    size: int


class ContainerInfo(NamedTuple):
    name: str
    model: str
    records: dict[str, int]
    """For each of its tables in SQL, the number of rows, unless they are on another server."""
    size: int
    """The bytes of its keys, values and files, without its indexes and the engine's overhead."""
    indexes: list[IndexInfo]
    uncounted: str = ""
    """Why there are no `records`, if they lie on a server that could not be read."""


class Info(NamedTuple):
    name: str
    format: int
    size: int
    """The bytes on the disk; for a user who may not see everything, those of the containers."""
    containers: list[ContainerInfo]


def describe(txn: Transaction) -> Info:
    found = [_container(txn, container) for container in catalog.containers(txn)]
    built_in = {*catalog.SHARED, *map(str, catalog.ADMIN.values())}
    used = [each for each in found if each.size or each.name not in built_in]
    size = txn.store.size() if policy.rights(txn).total else sum(each.size for each in used)
    return Info(txn.store.name, FORMAT_VERSION, size, used)


def _container(txn: Transaction, container: Container) -> ContainerInfo:
    sources = txn.store.model(container.model).sources(txn, container)
    veil, records, uncounted = container.veil, dict[str, int](), ""
    size = veil.size(txn) if veil else txn.measure(*layout.owner_range(container.id))[1]
    for source in sources:
        try:
            count, outside = source.extent(txn)
        except Error as error:
            if not source.remote:
                raise
            count, outside, uncounted = None, 0, str(error)
        records |= {} if count is None else {str(source): count}
        size += outside
    return ContainerInfo(
        str(container),
        container.model,
        records,
        size,
        [_index(txn, index) for index in container.indexes],
        uncounted,
    )


def _index(txn: Transaction, index: Index) -> IndexInfo:
    measured = txn.measure(*layout.owner_range(index.id))
    return IndexInfo(index.name, index.fields, index.unique, *measured)
