"""The keyspaces and tables that the principal may read, from one pass over the catalog."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from facetdb.core import catalog
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.schema import keyspaces, tables, tuning
from facetdb.models.wide.cql.schema.keyspaces import Keyspace
from facetdb.models.wide.cql.schema.tables import Table
from facetdb.models.wide.cql.system import virtual

_LOCAL = {"replication": {"class": tuning.LOCATORS + "LocalStrategy"}}
_NO_KEYSPACES = {*keyspaces.SYSTEM, *catalog.SHARED, *(c.namespace for c in catalog.ADMIN.values())}


class Listed(NamedTuple):
    keyspace: Keyspace
    tables: list[Table]


def of_users(txn: Transaction) -> list[Listed]:
    """In order of name, ignoring case, and so are the tables of each."""
    found: dict[str, list[catalog.Container]] = {catalog.MAIN: []}
    for container in catalog.containers(txn):
        if container.namespace not in _NO_KEYSPACES:
            found.setdefault(container.namespace, []).append(container)
    return [_listed(name, found[name]) for name in sorted(found, key=str.casefold)]


@cache
def of_system(name: str) -> Listed:
    found = [virtual.table(name, table) for table in virtual.SHAPES[name]]
    return Listed(Keyspace(name, _LOCAL), found)


def _listed(name: str, containers: list[catalog.Container]) -> Listed:
    found = [tables.of(each) for each in containers if each.model == tables.MODEL]
    if containers and not containers[0].name:
        return Listed(keyspaces.of(containers[0]), found)
    return Listed(keyspaces.around(name, found), found)
