"""CREATE and DROP INDEX. Legacy and storage-attached indexes are stored alike, and differ only in
the queries that they permit. An index's name is unique within its keyspace."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import chain, count

from facetdb.core import catalog
from facetdb.core.access import DEFINE
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.errors import BadConfiguration, Invalid, missing, unsupported
from facetdb.models.wide.cql.results import SchemaChange
from facetdb.models.wide.cql.schema import creating, keyspaces, options, shapes, tables
from facetdb.models.wide.cql.schema.tables import Column, Table
from facetdb.models.wide.cql.storage import indexing
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tokens import quote
from facetdb.models.wide.cql.types.base import Type

_LEGACY = "legacy_local_table"
_ATTACHED = "org.apache.cassandra.index.sai.StorageAttachedIndex"
_ATTACHED_ALIASES = ("sai", "storageattachedindex")
_ANALYSIS = ("case_sensitive", "normalize", "ascii")


def create(txn: Transaction, statement: tree.CreateIndex, keyspace: str) -> SchemaChange | None:
    table = tables.lookup(txn, keyspace, statement.table.name, DEFINE)
    using, settings = _method(statement)
    taken = _owners(tables.within(txn, keyspace))
    if statement.name in taken:
        if statement.if_not_exists:
            return None
        raise Invalid(f"the index {quote(keyspace)}.{quote(statement.name)} already exists")
    column, part = _target(table, statement.targets)
    name = statement.name or _free_name(table, column, taken)
    creating.check_name("an index", name)
    if using:
        _check_attached(column, part, settings)
    chosen = {"part": part, "using": using, "settings": settings}
    for other in table.indexes:
        if (other.column, other.part, bool(other.using)) == (column, part, bool(using)):
            if statement.if_not_exists and other.entry.options == chosen:
                return None
            raise Invalid(
                f"{quote(other.entry.name)} already indexes {quote(column.name)} that way"
            )
    container = catalog.add_index(txn, table.container, name, ((column.name, 1),), options=chosen)
    indexing.build(txn, tables.of(container), name)
    return SchemaChange("UPDATED", "TABLE", keyspace, table.name)


def drop(txn: Transaction, statement: tree.Drop, keyspace: str) -> SchemaChange | None:
    """An index that the principal cannot list is taken for missing."""
    name = statement.place.name
    keyspaces.require_reach(txn, keyspace)
    table = _owners(tables.readable(txn, keyspace)).get(name)
    if table is None:
        if statement.if_exists:
            return None
        raise missing("index", f"{quote(keyspace):.80}.{quote(name):.80}")
    catalog.drop_index(txn, tables.lookup(txn, keyspace, table.name, DEFINE).container, name)
    return SchemaChange("UPDATED", "TABLE", keyspace, table.name)


def _owners(found: list[Table]) -> dict[str, Table]:
    return {each.entry.name: table for table in found for each in table.indexes}


def _method(statement: tree.CreateIndex) -> tuple[str, dict[str, str]]:
    """The class, which is empty for a legacy index, and its settings."""
    given = options.gather(statement.options, ("options",))
    using = _LEGACY if statement.using is None else statement.using
    if using == _ATTACHED or using.lower() in _ATTACHED_ALIASES:
        return using, dict(sorted(options.mapping("options", given.get("options", {})).items()))
    if using.endswith("SASIIndex"):
        raise unsupported("SASI indexes", "write USING 'sai'")
    if using.lower() != _LEGACY:
        raise BadConfiguration(f"FacetDB has no index class {using!r:.80}; write USING 'sai'")
    if statement.custom:
        raise BadConfiguration("a CUSTOM index needs a class; write USING 'sai'")
    if given:
        raise Invalid("only an index with a class, such as USING 'sai', takes options")
    return "", {}


def _target(table: Table, targets: tuple[tree.IndexTarget, ...]) -> tuple[Column, str]:
    if table.counts:
        raise Invalid(f"{table} is a table of counters, so it cannot be indexed")
    if len(targets) != 1:
        raise Invalid(f"an index is on one column, not {len(targets)}")
    column, part = table.column(targets[0].column), targets[0].part
    name, type = quote(column.name), column.type
    if shapes.has_duration(type):
        raise Invalid(f"{name} cannot be indexed, since durations have no order")
    if table.partition == (column,):
        raise Invalid(f"{name} is the whole partition key, so it needs no index")
    if type.name == "udt" and type.multicell:
        raise Invalid(f"{name} cannot be indexed, since it is a user type that is not frozen")
    offered = _parts(type)
    if type.multicell and not part:
        part = "values"
    if part not in offered:
        forms = " or ".join(f"{each}({name})" if each else name for each in offered)
        raise Invalid(f"{name} is of type {type}, so its index is on {forms}")
    return column, part


def _parts(type: Type) -> tuple[str, ...]:
    if not shapes.is_collection(type):
        return ("",)
    if not type.multicell:
        return ("full",)
    return ("values", "keys", "entries") if type.name == "map" else ("values",)


def _check_attached(column: Column, part: str, settings: dict[str, str]) -> None:
    members = column.type.members
    held = {"keys": members[:1], "values": members[-1:], "entries": members}.get(part)
    names = [each.name for each in held or (column.type,)]
    if "blob" in names:
        raise Invalid(f"a storage-attached index cannot hold the blobs of {quote(column.name)}")
    for key, value in settings.items():
        if key not in _ANALYSIS:
            raise BadConfiguration(f"a storage-attached index has no option {key!r:.80}")
        if names not in (["text"], ["ascii"]):
            raise Invalid(f"{key} is an option for text, and {quote(column.name)} is {column.type}")
        if not options.BOOLEAN(value):
            raise Invalid(f"the option {key} is true or false, not {value!r:.80}")
        if column.is_key:
            raise Invalid(f"{key} is not for {quote(column.name)}, which is in the primary key")
        if (key, value.lower()) == ("ascii", "true"):
            raise unsupported("the index option ascii", "index a column that holds the folded text")


def _free_name(table: Table, column: Column, taken: Collection[str]) -> str:
    stem = re.sub(r"\W", "", f"{table.name}_{column.name}_idx", flags=re.ASCII)
    names = chain([stem], (f"{stem}_{number}" for number in count(1)))
    return next(name for name in names if name not in taken)
