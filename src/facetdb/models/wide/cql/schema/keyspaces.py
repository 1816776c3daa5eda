"""Keyspaces, which are namespaces, and the statements that define them.

Every namespace is a keyspace, with default settings until CQL gives it others. What CQL knows of it
is under "cql" in the definition of the namespace's own entry:

    {"replication": {name: text}, "durable_writes": bool,
     "types": {name: [[field, type], ...]}}

Any key may be missing. One that has "replication" counts as created. A field's type is what
`Type.dump` gives, frozen only if it was declared so.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from facetdb.core import catalog, values
from facetdb.core.access import DEFINE, SELECT
from facetdb.core.catalog import Container
from facetdb.core.security import gate, policy
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import Exists, Invalid, missing
from facetdb.models.wide.cql.results import SchemaChange
from facetdb.models.wide.cql.schema import options, tables, tuning
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tokens import quote
from facetdb.models.wide.cql.types.base import Type

VIRTUAL = "system_virtual_schema"
SYSTEM = frozenset(("system", "system_schema", VIRTUAL))
MAX_NAME = 48

Fields = dict[str, Type]
"""A user type's, as they were declared."""

_KEY = "cql"
_OPTIONS = ("replication", "durable_writes")
_ONE_COPY = {"class": tuning.LOCATORS + "SimpleStrategy", "replication_factor": "1"}


class Keyspace:
    def __init__(self, name: str, stored: Mapping[str, Any]) -> None:
        self.name, self.stored = name, stored
        self.replication: Mapping[str, str] = stored.get("replication", _ONE_COPY)
        self.durable_writes: bool = stored.get("durable_writes", True)
        self.types: dict[str, Fields] = {
            label: {field: types.load(dumped) for field, dumped in fields}
            for label, fields in stored.get("types", {}).items()
        }

    def __str__(self) -> str:
        return quote(self.name)

    def user_type(self, label: str) -> Type:
        if label not in self.types:
            raise missing("type", f"{self}.{quote(label):.80}")
        fields = self.types[label]
        return types.user_type(self.name, label, fields, fields.values())

    def resolve(self, written: tree.TypeName) -> Type:
        return types.resolve(written, self._own_type)

    def _own_type(self, place: tree.Place) -> Type:
        if place.keyspace not in (None, self.name):
            raise Invalid(f"the type {place!s:.160} is not of {self}, so it cannot be used there")
        return self.user_type(place.name)


def of(entry: Container) -> Keyspace:
    """From a namespace's own entry."""
    return entry.derived(_load)


def find(txn: Transaction, name: str) -> Keyspace | None:
    """The keyspace of exactly this name, unless it is one of the system's."""
    if name in SYSTEM or name in catalog.SHARED:
        return None
    if entry := catalog.find(txn, name, ""):
        return of(entry) if entry.namespace == name else None
    exists = name == catalog.MAIN or any(c.namespace == name for c in catalog.within(txn, name))
    return Keyspace(name, {}) if exists else None


def lookup(txn: Transaction, name: str) -> Keyspace:
    if found := find(txn, name):
        return found
    raise missing("keyspace", f"{quote(name):.80}")


def require(txn: Transaction, name: str) -> None:
    """For USE. Any grant within a keyspace is enough, and every session begins in main."""
    if name not in SYSTEM and name != catalog.MAIN:
        require_reach(txn, name)
        lookup(txn, name)


def require_reach(txn: Transaction, name: str) -> None:
    if not policy.rights(txn).reaches(name):
        gate.require(txn, SELECT, name)


def around(name: str, found: Iterable[tables.Table]) -> Keyspace:
    """For one who may use these tables but not read their keyspace: only the types they have."""
    used = {}
    waiting = [column.type for table in found for column in table.columns if column.type.members]
    while waiting:
        type = waiting.pop()
        waiting += type.members
        if type.name == "udt":
            dumped = (member.dump() for member in type.members)
            used[type.label] = list(zip(type.fields, dumped, strict=True))
    return Keyspace(name, {"types": used})


def resolver(txn: Transaction, table: tables.Table) -> Callable[[tree.TypeName], Type]:
    """For a statement about `table`. It reads the catalog only when it is asked."""
    name = table.keyspace

    def resolve(written: tree.TypeName) -> Type:
        entry = catalog.find(txn, name, "")
        if entry is not None and gate.allows(txn, SELECT, name, ""):
            return of(entry).resolve(written)
        return around(name, [table]).resolve(written)

    return resolve


def save(txn: Transaction, keyspace: Keyspace, **parts: Any) -> bool:
    """Replace parts of what is stored, and tell whether that changed it."""
    stored = {**keyspace.stored, **parts}
    if values.encode(stored) == values.encode(keyspace.stored):
        return False
    entry = catalog.namespace_entry(txn, keyspace.name)
    catalog.save(txn, replace(entry, definition={**entry.definition, _KEY: stored}))
    return True


def create(txn: Transaction, statement: tree.CreateKeyspace, name: str) -> SchemaChange | None:
    """A namespace that CQL has not created is adopted."""
    gate.require(txn, DEFINE, name)
    keyspace = find(txn, name) or _new(txn, name)
    given = options.gather(statement.options, _OPTIONS)
    if "replication" not in given:
        example = "{'class': 'SimpleStrategy', 'replication_factor': 1}"
        raise Invalid(f"a keyspace needs the option replication, such as {example}")
    if "replication" in keyspace.stored:
        if statement.if_not_exists:
            return None
        raise Exists(f"the keyspace {keyspace} already exists", name)
    _configure(txn, keyspace, given)
    return SchemaChange("CREATED", "KEYSPACE", name)


def alter(txn: Transaction, statement: tree.AlterKeyspace, name: str) -> SchemaChange | None:
    gate.require(txn, DEFINE, name)
    given = options.gather(statement.options, _OPTIONS)
    if statement.if_exists and not find(txn, name):
        return None
    if given.get("replication") == {}:
        del given["replication"]
    changed = _configure(txn, lookup(txn, name), given)
    return SchemaChange("UPDATED", "KEYSPACE", name) if changed else None


def drop(txn: Transaction, statement: tree.Drop, name: str) -> SchemaChange | None:
    """The containers of other models stay, and keep the namespace in being.

    A table with anything hidden from the principal refuses the whole statement.
    """
    entry = catalog.find(txn, name, "", DEFINE)
    if statement.if_exists and not find(txn, name):
        return None
    lookup(txn, name)
    for table in tables.within(txn, name):
        catalog.drop(txn, tables.lookup(txn, name, table.name, DEFINE).container)
    if entry is not None:
        catalog.drop(txn, entry)
    return SchemaChange("DROPPED", "KEYSPACE", name)


def is_word(name: str, longest: int) -> bool:
    """Whether Cassandra takes it as the name of a keyspace, table or index."""
    return len(name) <= longest and re.fullmatch(r"\w+", name, re.ASCII) is not None


def _new(txn: Transaction, name: str) -> Keyspace:
    if not is_word(name, MAX_NAME):
        rule = f"up to {MAX_NAME} letters, digits and underscores"
        raise Invalid(f"the name of a keyspace is {rule}, not {name!r:.80}")
    if (spelled := catalog.spelling(txn, name)) != name:
        raise Invalid(
            f"the keyspace {quote(spelled)} exists, and names must differ in more than case, "
            f"since SQL ignores it; choose another name than {quote(name)}"
        )
    return Keyspace(name, {})


def _configure(txn: Transaction, keyspace: Keyspace, given: Mapping[str, options.Written]) -> bool:
    replication, durable = keyspace.replication, keyspace.durable_writes
    if "replication" in given:
        replication = tuning.replication(given["replication"], replication)
    if "durable_writes" in given:
        durable = options.flag("durable_writes", given["durable_writes"])
    return save(txn, keyspace, replication=replication, durable_writes=durable)


def _load(entry: Container) -> Keyspace:
    return Keyspace(entry.namespace, entry.definition.get(_KEY, {}))
