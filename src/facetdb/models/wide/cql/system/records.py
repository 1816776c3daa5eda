"""The records of system_schema and system_virtual_schema.

Drivers read them after every change to the schema, so those of a table are kept for as long as its
definition.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from facetdb.core.catalog import Container
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.schema import properties, tables
from facetdb.models.wide.cql.schema.keyspaces import VIRTUAL
from facetdb.models.wide.cql.schema.tables import Table
from facetdb.models.wide.cql.system import inventory, node, statements
from facetdb.models.wide.cql.system.inventory import Listed
from facetdb.models.wide.cql.system.node import Address, Record

Source = Callable[[Transaction, Address], Iterable[Record]]
Maker = Callable[[Listed], Iterable[Record]]

_NULL_BY_DEFAULT = ("allow_auto_snapshot", "cdc", "incremental_backups", "memtable")


def source(keyspace: str, name: str) -> Source:
    if (keyspace, name) == ("system", "local"):
        return node.local
    make = _MAKERS.get(name)
    if make is None:
        return lambda txn, address: ()
    if keyspace == VIRTUAL:
        return lambda txn, address: make(inventory.of_system(VIRTUAL))

    def records(txn: Transaction, address: Address) -> Iterator[Record]:
        own = map(inventory.of_system, ("system", "system_schema"))
        for listed in (*own, *inventory.of_users(txn)):
            yield from make(listed)

    return records


def _keyspace(listed: Listed) -> Iterator[Record]:
    yield {
        "keyspace_name": listed.keyspace.name,
        "durable_writes": listed.keyspace.durable_writes,
        "replication": _map(listed.keyspace.replication),
    }


def _types(listed: Listed) -> Iterator[Record]:
    for label, fields in listed.keyspace.types.items():
        yield {
            "keyspace_name": listed.keyspace.name,
            "type_name": label,
            "field_names": tuple(fields),
            "field_types": tuple(map(str, fields.values())),
        }


def _of_each_table(make: Callable[[Table], Iterable[Record]]) -> Maker:
    def complete(container: Container) -> list[Record]:
        place = {"keyspace_name": container.namespace, "table_name": container.name}
        return [place | record for record in make(tables.of(container))]

    return lambda listed: (r for table in listed.tables for r in table.container.derived(complete))


def _table(table: Table) -> Iterator[Record]:
    shown = {
        name: _map(value) if isinstance(value, dict) else value
        for name, value in properties.in_force(table.options).items()
        if name not in _NULL_BY_DEFAULT or value != properties.DEFAULTS[name]
    }
    yield shown | {
        "id": table.container.definition["id"],
        "flags": ("compound", "counter") if table.counts else ("compound",),
        "dclocal_read_repair_chance": 0.0,
        "read_repair_chance": 0.0,
    }


def _columns(table: Table) -> Iterator[Record]:
    positions = {
        c.name: at for key in (table.partition, table.clustering) for at, c in enumerate(key)
    }
    for column in table.columns:
        order = "desc" if column.descending else "asc"
        yield {
            "column_name": column.name,
            "clustering_order": order if column.kind == "clustering" else "none",
            "column_name_bytes": column.name.encode(),
            "kind": column.kind,
            "position": positions.get(column.name, -1),
            "type": str(column.type),
        }


def _dropped_columns(table: Table) -> Iterator[Record]:
    for name, type, kind, microseconds in table.dropped.values():
        time = microseconds // 1000
        yield {"column_name": name, "dropped_time": time, "kind": kind, "type": str(type)}


def _indexes(table: Table) -> Iterator[Record]:
    for index in table.indexes:
        options = {"target": statements.target(index), **index.entry.options["settings"]}
        if index.using:
            options["class_name"] = index.using
        kind = "CUSTOM" if index.using else "COMPOSITES"
        yield {"index_name": index.entry.name, "kind": kind, "options": _map(options)}


def _map(entries: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple(sorted(entries.items()))


_MAKERS: dict[str, Maker] = {
    "keyspaces": _keyspace,
    "types": _types,
    "tables": _of_each_table(_table),
    "columns": _of_each_table(_columns),
    "dropped_columns": _of_each_table(_dropped_columns),
    "indexes": _of_each_table(_indexes),
}
"""By the name of the table. Any other is empty."""
