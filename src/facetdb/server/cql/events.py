"""Telling a driver that the schema has changed, whichever process or protocol changed it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from facetdb.core.security import gate, policy
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.results import SchemaChange
from facetdb.models.wide.cql.system import inventory

LOOK_SECONDS = 0.2
KINDS = ("SCHEMA_CHANGE", "STATUS_CHANGE", "TOPOLOGY_CHANGE")
"""The last two never happen, as there is one node."""

_Name = tuple[Any, str, str]
"""What kind of thing, its keyspace and its name."""


class Sight(NamedTuple):
    version: object
    """Of the catalog."""
    things: Mapping[_Name, Any]
    """Each with something that is equal for as long as it is unchanged. Keyspaces come first."""


def look(txn: Transaction, last: Sight | None) -> Sight:
    """What the principal may read. One who is no longer logged in is told nothing more."""
    if last is None:
        gate.require_login(txn)
    elif last.version is txn.catalog_version or not policy.rights(txn).logged_in:
        return last
    things: dict[_Name, Any] = {}
    for keyspace, tables in inventory.of_users(txn):
        things["KEYSPACE", keyspace.name, ""] = keyspace.replication, keyspace.durable_writes
        for label, fields in keyspace.types.items():
            things["TYPE", keyspace.name, label] = list(fields.items())
        for table in tables:
            entry = table.container
            things["TABLE", keyspace.name, table.name] = entry.definition, entry.indexes
    return Sight(txn.catalog_version, things)


def changes(before: Sight, after: Sight) -> Iterator[SchemaChange]:
    if before is not after:
        for name in reversed(list(before.things)):
            if name not in after.things:
                yield SchemaChange("DROPPED", *name)
        for name, thing in after.things.items():
            if thing != before.things.get(name):
                yield SchemaChange("UPDATED" if name in before.things else "CREATED", *name)
