"""CREATE TABLE, and the rules that any new column must keep."""

from __future__ import annotations

import re
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping

from facetdb.core import catalog
from facetdb.core.access import DEFINE
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.errors import BadConfiguration, Exists, Invalid
from facetdb.models.wide.cql.results import SchemaChange
from facetdb.models.wide.cql.schema import keyspaces, options, properties, shapes, tables
from facetdb.models.wide.cql.schema.keyspaces import Keyspace
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tokens import quote
from facetdb.models.wide.cql.types.base import Type

MAX_NAME = 222
"""Of a table or an index, as in Cassandra."""
MAX_COLUMNS = 4096
"""Dropped ones count, since they keep their places in every row."""
MAX_COLUMN_NAME = 65_535
"""In bytes. The protocol can carry no more."""


def table(txn: Transaction, statement: tree.CreateTable, within: str) -> SchemaChange | None:
    name = statement.place.name
    holder = catalog.find(txn, within, name, DEFINE)
    key = _primary_key(statement)
    keyspace = keyspaces.lookup(txn, within)
    if holder is not None:
        _check_is_table(holder, name)
        if statement.if_not_exists:
            return None
        raise Exists(f"the table {keyspace}.{quote(name)} already exists", within, name)
    given = options.gather(statement.options, properties.NAMES)
    check_width(name, len(statement.columns))
    typed = {each.name: column_type(keyspace, each) for each in statement.columns}
    shapes.check_size(name, typed.values())
    kinds = _kinds(statement, key, typed)
    descending = _descending(statement, key)
    counts = _counts(typed[column] for column in kinds if kinds[column] in ("static", "regular"))
    definition = {
        "id": _identifier(txn, given.pop("id")) if "id" in given else uuid.uuid4().bytes,
        "columns": [[c, typed[c].dump(), kind, c in descending] for c, kind in kinds.items()],
        "dropped": [],
        "options": properties.initial(given, counts=counts),
    }
    check_name("a table", name)
    catalog.create(txn, within, name, tables.MODEL, definition)
    return SchemaChange("CREATED", "TABLE", within, name)


def column_type(keyspace: Keyspace, column: tree.ColumnDefinition) -> Type:
    check_column_name(column.name)
    type = keyspace.resolve(column.type)
    if type.name == "udt" and type.multicell:
        for field, declared in keyspace.types[type.label].items():
            if declared.multicell:
                raise Invalid(
                    f"the column {quote(column.name)} must be frozen<{type}>, "
                    f"since the field {quote(field)} is a collection that is not frozen"
                )
    return type


def other_kind(column: tree.ColumnDefinition, *, clustered: bool) -> tables.Kind:
    """Of a column outside the primary key."""
    if column.static and not clustered:
        raise Invalid(f"{quote(column.name)} can be static only in a table with clustering columns")
    return "static" if column.static else "regular"


def check_name(what: str, name: str) -> None:
    if not keyspaces.is_word(name, MAX_NAME):
        rule = f"up to {MAX_NAME} letters, digits and underscores"
        raise BadConfiguration(f"the name of {what} is {rule}, not {name!r:.80}")


def check_column_name(name: str) -> None:
    if len(name.encode()) > MAX_COLUMN_NAME:
        raise Invalid(f"the name {name:.40}... is longer than {MAX_COLUMN_NAME:,} bytes")


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        limit = f"{MAX_COLUMNS:,} columns, dropped ones included"
        raise Invalid(f"the table {name:.80} would have more than {limit}")


def check_distinct(names: Iterable[str], where: str) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise Invalid(f"{quote(name):.80} is named twice {where}")


def _check_is_table(holder: catalog.Container, name: str) -> None:
    """These are not `Exists`, for which drivers show words of their own that would mislead."""
    if holder.model != tables.MODEL:
        raise Invalid(f"{holder} already exists, as {catalog.noun(holder.model)}")
    if holder.name != name:
        raise Invalid(
            f"the table {tables.of(holder)} exists, and names must differ in more than case, "
            f"since SQL ignores it; choose another name than {quote(name)}"
        )


def _primary_key(statement: tree.CreateTable) -> tree.PrimaryKey:
    check_distinct((each.name for each in statement.columns), "among the columns")
    check_distinct((name for name, _ in statement.order), "in CLUSTERING ORDER")
    if len(statement.keys) != 1:
        count = len(statement.keys)
        raise Invalid(f"the table {statement.place.name:.80} needs one PRIMARY KEY, not {count}")
    return statement.keys[0]


def _kinds(
    statement: tree.CreateTable, key: tree.PrimaryKey, typed: Mapping[str, Type]
) -> dict[str, tables.Kind]:
    """Every column's kind, in the order in which they are stored."""
    check_distinct(key.partition + key.clustering, "in the PRIMARY KEY")
    kinds: dict[str, tables.Kind] = {}
    for name in key.partition + key.clustering:
        _check_key_type(name, typed.get(name))
        kinds[name] = "partition_key" if name in key.partition else "clustering"
    for column in statement.columns:
        if column.name not in kinds:
            kinds[column.name] = other_kind(column, clustered=bool(key.clustering))
        elif column.static:
            raise Invalid(f"{quote(column.name)} is in the PRIMARY KEY, so it cannot be static")
    return kinds


def _check_key_type(name: str, type: Type | None) -> None:
    subject = f"{quote(name):.80} is in the PRIMARY KEY"
    if type is None:
        raise Invalid(f"{subject}, but is not among the columns")
    if type.multicell:
        raise Invalid(f"{subject}, so it must be frozen<{type}>")
    if type.name == "counter" or shapes.has_duration(type):
        raise Invalid(f"{subject}, which can hold neither counters nor durations")


def _descending(statement: tree.CreateTable, key: tree.PrimaryKey) -> set[str]:
    named = tuple(name for name, _ in statement.order)
    if named != key.clustering[: len(named)]:
        listed = ", ".join(map(quote, key.clustering)) or "there are none"
        raise Invalid(f"CLUSTERING ORDER must name the clustering columns in order: {listed}")
    return {name for name, descending in statement.order if descending}


def _counts(others: Iterable[Type]) -> bool:
    found = {type.name == "counter" for type in others}
    if len(found) > 1:
        raise Invalid("in a table with a counter, every column outside the key must be a counter")
    return True in found


def _identifier(txn: Transaction, value: options.Written) -> bytes:
    written = options.text("id", value)
    if not re.fullmatch(r"(?i:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})", written):
        raise BadConfiguration(f"the id of a table is a UUID, not {written!r:.80}")
    identifier = uuid.UUID(written).bytes
    if any(each.container.definition["id"] == identifier for each in tables.within(txn, None)):
        raise BadConfiguration(f"another table has the id {written}; leave the option out")
    return identifier
