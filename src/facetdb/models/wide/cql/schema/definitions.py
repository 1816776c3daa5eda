"""The way in for every statement that changes the schema, and for TRUNCATE."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from facetdb.core import catalog
from facetdb.core.access import DEFINE, DELETE
from facetdb.core.security import trail
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.results import SchemaChange
from facetdb.models.wide.cql.schema import altering, creating, indexes, keyspaces, tables, usertypes
from facetdb.models.wide.cql.storage import layout
from facetdb.models.wide.cql.syntax import tree

Definer = Callable[[Transaction, Any, str], SchemaChange | None]
"""It is given the keyspace that the statement is about."""


def define(txn: Transaction, statement: tree.Definition, keyspace: str) -> SchemaChange | None:
    """`keyspace` is the session's. None means that the schema is as it was."""
    subject = _keyspace_of(statement) or keyspace
    if subject in keyspaces.SYSTEM:
        invalid = subject == keyspaces.VIRTUAL or isinstance(statement, tree.CreateKeyspace)
        said = f"{subject} is a system keyspace, so neither it nor its tables can be changed"
        raise Invalid(said) if invalid else trail.refusal(txn, said, subject)
    kind = statement.kind if isinstance(statement, tree.Drop) else type(statement)
    return _DEFINERS[kind](txn, statement, subject)


def _keyspace_of(statement: tree.Definition) -> str | None:
    match statement:
        case tree.CreateKeyspace() | tree.AlterKeyspace():
            return statement.name
        case tree.Drop(kind="KEYSPACE"):
            return statement.place.name
        case tree.CreateIndex() | tree.Truncate():
            return statement.table.keyspace
    return statement.place.keyspace


def _drop_table(txn: Transaction, statement: tree.Drop, keyspace: str) -> SchemaChange | None:
    find = tables.find if statement.if_exists else tables.lookup
    table = find(txn, keyspace, statement.place.name, DEFINE)
    if table is None:
        return None
    catalog.drop(txn, table.container)
    return SchemaChange("DROPPED", "TABLE", keyspace, table.name)


def _truncate(txn: Transaction, statement: tree.Truncate, keyspace: str) -> None:
    table = tables.lookup(txn, keyspace, statement.table.name, DELETE)
    if (veil := table.container.veil) is not None:
        raise veil.refusal(txn, "TRUNCATE would destroy what is hidden from you")
    layout.truncate(txn, table)


_DEFINERS: dict[type | str, Definer] = {
    tree.CreateKeyspace: keyspaces.create,
    tree.AlterKeyspace: keyspaces.alter,
    "KEYSPACE": keyspaces.drop,
    tree.CreateTable: creating.table,
    tree.AlterTable: altering.table,
    "TABLE": _drop_table,
    tree.CreateType: usertypes.create,
    tree.AlterType: usertypes.alter,
    "TYPE": usertypes.drop,
    tree.CreateIndex: indexes.create,
    "INDEX": indexes.drop,
    tree.Truncate: _truncate,
}
