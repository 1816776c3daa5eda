"""CREATE, ALTER and DROP TYPE.

Invariant: every copy of a user type, in another type or in a table, equals the keyspace's own.
A type only gains fields at its end, so stored values stay as they are.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from facetdb.core.access import DEFINE
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import BadSyntax, Invalid, missing
from facetdb.models.wide.cql.results import SchemaChange
from facetdb.models.wide.cql.schema import creating, keyspaces, shapes, tables
from facetdb.models.wide.cql.schema.keyspaces import Fields, Keyspace
from facetdb.models.wide.cql.schema.tables import FIRST_SLOT, Column, Table
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tokens import quote
from facetdb.models.wide.cql.types.base import Type

_RESERVED = {"bitstring", "byte", "complex", "enum", "interval", "macaddr"}


def create(txn: Transaction, statement: tree.CreateType, within: str) -> SchemaChange | None:
    label = statement.place.name
    if label in types.SCALARS or label in _RESERVED:
        raise BadSyntax(f"{label} is reserved as the name of a built-in type; choose another")
    gate.require(txn, DEFINE, within)
    keyspace = keyspaces.lookup(txn, within)
    if label in keyspace.types:
        if statement.if_not_exists:
            return None
        raise Invalid(f"the type {keyspace}.{quote(label)} already exists")
    creating.check_column_name(label)
    creating.check_distinct((each.name for each in statement.fields), "among the fields")
    fields = {each.name: _field_type(keyspace, each) for each in statement.fields}
    _save(txn, keyspace, keyspace.types | {label: fields})
    return SchemaChange("CREATED", "TYPE", within, label)


def alter(txn: Transaction, statement: tree.AlterType, within: str) -> SchemaChange | None:
    label, change = statement.place.name, statement.change
    keyspace = _holder(txn, within, label, statement.if_exists)
    if keyspace is None:
        return None
    if isinstance(change, tree.AddColumns):
        fields = _with_field(txn, keyspace, label, change)
    elif isinstance(change, tree.RenameColumns):
        fields = _renamed(keyspace.types[label], label, change)
    else:
        raise Invalid(f"the type of {quote(change.name):.80} cannot be changed; add another field")
    if list(fields) == list(keyspace.types[label]):
        return None
    _replace(txn, keyspace, label, fields)
    return SchemaChange("UPDATED", "TYPE", within, label)


def drop(txn: Transaction, statement: tree.Drop, within: str) -> SchemaChange | None:
    label = statement.place.name
    keyspace = _holder(txn, within, label, statement.if_exists)
    if keyspace is None:
        return None
    kept = {name: fields for name, fields in keyspace.types.items() if name != label}
    users = [
        f"the type {quote(name)}"
        for name, fields in kept.items()
        if any(shapes.uses(each, label) for each in fields.values())
    ]
    users += [f"the table {t}" for t in tables.within(txn, within) if _using(t.columns, label)]
    if users:
        raise Invalid(f"the type {quote(label)} cannot be dropped while {users[0]} uses it")
    _save(txn, keyspace, kept)
    return SchemaChange("DROPPED", "TYPE", within, label)


def _holder(txn: Transaction, within: str, label: str, if_exists: bool) -> Keyspace | None:
    """The keyspace, if it has the type."""
    gate.require(txn, DEFINE, within)
    keyspace = keyspaces.find(txn, within)
    if keyspace is not None and label in keyspace.types:
        return keyspace
    if if_exists:
        return None
    raise missing("type", f"{quote(within):.80}.{quote(label):.80}")


def _field_type(keyspace: Keyspace, field: tree.ColumnDefinition) -> Type:
    creating.check_column_name(field.name)
    type = keyspace.resolve(field.type)
    if type.name == "counter":
        raise Invalid(f"{quote(field.name)} is a field of a type, so it cannot be a counter")
    if type.name == "udt" and type.multicell:
        raise Invalid(f"{quote(field.name)} is a field of a type, so it must be frozen<{type}>")
    return type


def _with_field(
    txn: Transaction, keyspace: Keyspace, label: str, change: tree.AddColumns
) -> Fields:
    fields, (field,) = keyspace.types[label], change.columns
    type = _field_type(keyspace, field)
    if field.name in fields:
        if change.if_not_exists:
            return fields
        raise Invalid(f"the type {quote(label)} already has a field named {quote(field.name)}")
    if shapes.uses(type, label):
        raise Invalid(f"a field of type {type} would make {quote(label)} contain itself")
    for table in tables.within(txn, keyspace.name):
        if _using(table.partition, label):
            raise Invalid(f"{quote(label)} is in the partition key of {table}, so it cannot grow")
    return fields | {field.name: type}


def _renamed(fields: Fields, label: str, change: tree.RenameColumns) -> Fields:
    renames = dict(change.renames)
    for old, new in renames.items():
        creating.check_column_name(new)
        if old not in fields and not change.if_exists:
            raise Invalid(f"the type {quote(label)} has no field named {quote(old):.80}")
    names = [renames.get(name, name) for name in fields]
    creating.check_distinct(names, "among the fields")
    return dict(zip(names, fields.values(), strict=True))


def _replace(txn: Transaction, keyspace: Keyspace, label: str, fields: Fields) -> None:
    new = types.user_type(keyspace.name, label, fields, fields.values())
    declared = keyspace.types | {label: fields}
    _save(txn, keyspace, {name: _with(new, each) for name, each in declared.items()})
    for table in tables.within(txn, keyspace.name):
        if _using(table.columns, label):
            _replace_in(txn, table, new)


def _replace_in(txn: Transaction, table: Table, new: Type) -> None:
    typed = _with(new, {column.name: column.type for column in table.columns})
    shapes.check_size(table.name, typed.values())
    stored = list(table.container.definition["columns"])
    for name, _, kind, descending, slot in table.columns:
        stored[slot - FIRST_SLOT] = [name, typed[name].dump(), kind, descending]
    tables.redefine(txn, table, columns=stored)


def _with(new: Type, members: Fields) -> Fields:
    return {name: shapes.substituted(type, new) for name, type in members.items()}


def _using(columns: Iterable[Column], label: str) -> bool:
    return any(shapes.uses(column.type, label) for column in columns)


def _save(txn: Transaction, keyspace: Keyspace, declared: Mapping[str, Fields]) -> None:
    for label, fields in declared.items():
        types.user_type(keyspace.name, label, fields, fields.values())  # Refuses one too large.
    stored = {
        label: [[name, type.dump()] for name, type in fields.items()]
        for label, fields in sorted(declared.items())
    }
    keyspaces.save(txn, keyspace, types=stored)
