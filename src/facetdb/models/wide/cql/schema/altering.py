"""ALTER TABLE. It changes only the definition, so it takes no longer for a large table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from facetdb.core.access import DEFINE
from facetdb.core.security import marks
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.errors import BadConfiguration, Invalid
from facetdb.models.wide.cql.results import SchemaChange
from facetdb.models.wide.cql.schema import creating, keyspaces, options, properties, shapes, tables
from facetdb.models.wide.cql.schema.tables import FIRST_SLOT, Column, Dropped, Table
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tokens import quote
from facetdb.models.wide.cql.types.base import Type

Parts = dict[str, Any]
"""Those of the definition that are to be replaced."""

_SUCCESSORS = {"ascii": "text", "bigint": "timestamp", "timestamp": "bigint", "timeuuid": "uuid"}
_FIXED_LENGTH = {"bigint", "boolean", "double", "float", "int", "timestamp", "timeuuid", "uuid"}


def table(txn: Transaction, statement: tree.AlterTable, keyspace: str) -> SchemaChange | None:
    find = tables.find if statement.if_exists else tables.lookup
    found = find(txn, keyspace, statement.place.name, DEFINE)
    if found is None:
        return None
    parts = _CHANGES[type(statement.change)](txn, found, statement.change)
    changed = tables.redefine(txn, found, **parts)
    return SchemaChange("UPDATED", "TABLE", keyspace, found.name) if changed else None


def _add(txn: Transaction, table: Table, change: tree.AddColumns) -> Parts:
    keyspace, columns = keyspaces.lookup(txn, table.keyspace), _stored(table)
    typed = {column.name: column.type for column in table.columns}
    for column in change.columns:
        name, type = column.name, creating.column_type(keyspace, column)
        if name in typed:
            if change.if_not_exists:
                continue
            raise Invalid(f"the table {table} already has a column named {quote(name)}")
        kind = creating.other_kind(column, clustered=bool(table.clustering))
        if name in table.dropped:
            _check_return(table.dropped[name], type, kind)
        if table.counts != (type.name == "counter"):
            rule = "must be a counter, like" if table.counts else "cannot be a counter, unlike"
            raise BadConfiguration(f"{quote(name)} {rule} the other columns of {table}")
        typed[name] = type
        columns.append([name, type.dump(), kind, False])
        creating.check_width(table.name, len(columns))
    shapes.check_size(table.name, typed.values())
    return {"columns": columns}


def _drop(txn: Transaction, table: Table, change: tree.DropColumns) -> Parts:
    columns = _stored(table)
    dropped = {each[0]: each for each in table.container.definition["dropped"]}
    for name in change.names:
        if change.if_exists and name not in table.by_name:
            continue
        column = table.column(name)
        if column.is_key:
            raise Invalid(f"{quote(name)} is in the PRIMARY KEY, so it cannot be dropped")
        if column.type.name == "udt" and column.type.multicell:
            raise Invalid(f"{quote(name)} is a user type that is not frozen, and cannot be dropped")
        _check_not_indexed(table, column)
        columns[column.slot - FIRST_SLOT] = None
        dropped[name] = [name, shapes.anonymous(column.type).dump(), column.kind, txn.now * 1000]
    return {"columns": columns, "dropped": list(dropped.values())}


def _rename(txn: Transaction, table: Table, change: tree.RenameColumns) -> Parts:
    """Cassandra 5.0 refuses a missing column even after IF EXISTS, and so does this."""
    columns, renames = _stored(table), dict(change.renames)
    creating.check_distinct(renames.values(), "among the new names")
    for old, new in renames.items():
        column = table.column(old)
        if not column.is_key:
            raise Invalid(f"{quote(old)} is not in the PRIMARY KEY, so it cannot be renamed")
        if new in table.by_name:
            raise Invalid(f"the table {table} already has a column named {quote(new)}")
        creating.check_column_name(new)
        _check_not_indexed(table, column)
        columns[column.slot - FIRST_SLOT] = [new, *columns[column.slot - FIRST_SLOT][1:]]
        marks.rename_field(txn, table.container, old, new)
    return {"columns": columns}


def _retype(txn: Transaction, table: Table, change: tree.RetypeColumn) -> Parts:
    raise Invalid(f"the type of {quote(change.name):.80} cannot be changed; add another column")


def _set_options(txn: Transaction, table: Table, change: tree.SetOptions) -> Parts:
    given = options.gather(change.options, properties.NAMES)
    if "id" in given:
        raise BadConfiguration(f"the id of {table} cannot be changed")
    return {"options": properties.changed(table.options, given, counts=table.counts)}


def _stored(table: Table) -> list[Any]:
    return list(table.container.definition["columns"])


def _check_not_indexed(table: Table, column: Column) -> None:
    if names := [quote(each.entry.name) for each in table.indexes if each.column == column]:
        raise Invalid(f"{quote(column.name)} is indexed; first drop {', '.join(names)}")


def _check_return(was: Dropped, type: Type, kind: tables.Kind) -> None:
    """A dropped column's values never come back here, but Cassandra's rules assume they could."""
    subject = f"{quote(was.name)} was dropped as a {was.kind} column of type {was.type}"
    if was.type.name == "counter":
        raise Invalid(f"{subject}, and a counter cannot return; choose another name")
    if kind != was.kind or not _reads(shapes.anonymous(type), was.type):
        raise Invalid(f"{subject}; add it as that again, or choose another name")


def _reads(new: Type, old: Type) -> bool:
    """Whether Cassandra could read values that it had stored as `old`."""
    if new.multicell != old.multicell:
        return False
    if new.name == old.name:
        return len(new.members) >= len(old.members) and all(map(_reads, new.members, old.members))
    if new.name == "blob":
        return old.name not in _FIXED_LENGTH and not shapes.is_collection(old)
    return _SUCCESSORS.get(old.name) == new.name


_CHANGES: dict[type, Callable[[Transaction, Table, Any], Parts]] = {
    tree.AddColumns: _add,
    tree.DropColumns: _drop,
    tree.RenameColumns: _rename,
    tree.RetypeColumn: _retype,
    tree.SetOptions: _set_options,
}
