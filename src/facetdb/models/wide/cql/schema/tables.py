"""A table's definition.

    {"id": 16 bytes, "columns": [[name, type, kind, descending], ...],
     "dropped": [[name, type, kind, microseconds since 1970], ...], "options": {name: value}}

The partition key's columns come first, then the clustering ones, then the others as they were
added. A column's place in that list is its place in every stored row, so one that is dropped leaves
None there for ever. A type is what `Type.dump` gives, user types included, so that a table can be
read without its keyspace. "dropped" has the last column dropped under each name, with tuples in
place of user types. "options" has those that were given.

An index has one field, its column's name, and the options {"part", "using", "settings"}.
"""

from __future__ import annotations

import heapq
from array import array
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple
from unicodedata import normalize

from facetdb.core import catalog, values
from facetdb.core.access import Privilege
from facetdb.core.catalog import Container, Index
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.errors import NotFound
from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.syntax.tokens import quote
from facetdb.models.wide.cql.types.base import Type

MODEL = "cql"
FIRST_SLOT = 2
"""A stored row begins with two items of its own."""
GRACE_SECONDS = 864_000
MAX_TTL = 630_720_000

Fold = Callable[[str], str] | None
Kind = Literal["partition_key", "clustering", "static", "regular"]


class Column(NamedTuple):
    name: str
    type: Type
    kind: Kind
    descending: bool
    slot: int
    """Where a row has its value."""

    @property
    def is_key(self) -> bool:
        return self.kind in ("partition_key", "clustering")


class Dropped(NamedTuple):
    name: str
    type: Type
    kind: Kind
    microseconds: int


class Secondary(NamedTuple):
    """A secondary index. Its entry's one field is the column's name, and these are its options."""

    entry: Index
    column: Column
    part: Literal["", "keys", "values", "entries", "full"]
    """What it holds of a collection. It is empty for other columns."""
    using: str
    """The class as it was written for a storage-attached index, and empty for a legacy one."""

    @property
    def fold(self) -> Fold:
        """What it does to text before it compares that, if anything."""
        settings = {key: value.lower() for key, value in self.entry.options["settings"].items()}
        lower = settings.get("case_sensitive") == "false"
        if settings.get("normalize") == "true":
            return lambda text: normalize("NFC", text.lower() if lower else text)
        return str.lower if lower else None


class Table:
    """Get it with `lookup` or `of`. The object stays the same for as long as the definition."""

    def __init__(self, container: Container) -> None:
        self.container = container
        self.keyspace, self.name = container.namespace, container.name
        stored = container.definition["columns"]
        self.width = FIRST_SLOT + len(stored)
        """The length of a row that has every slot."""
        self.has_gaps = None in stored
        every = [
            Column(each[0], types.load(each[1]), each[2], each[3], slot)
            for slot, each in enumerate(stored, FIRST_SLOT)
            if each is not None
        ]
        self.by_name = {column.name: column for column in every}
        self.partition = tuple(column for column in every if column.kind == "partition_key")
        self.clustering = tuple(column for column in every if column.kind == "clustering")
        self.key = self.partition + self.clustering
        others = _in_order(every[len(self.key) :])
        self.others = tuple(others)
        self.statics = tuple(column for column in others if column.kind == "static")
        self.regulars = tuple(column for column in others if column.kind == "regular")
        self.columns = self.key + self.statics + self.regulars
        """In the order of SELECT *."""
        self.dropped = {
            name: Dropped(name, types.load(dumped), kind, time)
            for name, dumped, kind, time in container.definition["dropped"]
        }
        ever: list[Column | Dropped] = [*others, *self.dropped.values()]
        self.counts = any(column.type.name == "counter" for column in ever)
        self.options: Mapping[str, Any] = container.definition["options"]
        self.default_ttl: int = self.options.get("default_time_to_live", 0)
        self.grace: int = self.options.get("gc_grace_seconds", GRACE_SECONDS)
        """For how many seconds a tombstone is kept."""
        self.indexes = tuple(
            Secondary(
                each, self.by_name[each.fields[0][0]], each.options["part"], each.options["using"]
            )
            for each in container.indexes
        )
        self.hidden = self.named(container.veil.sight.hidden if container.veil else ())
        """From those to whom the catalog gives this object."""

    def __str__(self) -> str:
        return f"{quote(self.keyspace)}.{quote(self.name)}"

    def named(self, paths: Collection[tuple[str, ...]]) -> tuple[Column, ...]:
        """The columns that these paths of labels cover."""
        return tuple(c for c in self.columns if (c.name.casefold(),) in paths) if paths else ()

    def column(self, name: str) -> Column:
        found = self.by_name.get(name)
        if found is None:
            raise Invalid(f"the table {self} has no column named {quote(name):.80}")
        return found


def within(txn: Transaction, keyspace: str | None) -> list[Table]:
    """The tables of a keyspace, or of all, whoever may read them."""
    found = (each for each in catalog.within(txn, keyspace) if each.model == MODEL)
    return [of(each) for each in found if keyspace in (None, each.namespace)]


def readable(txn: Transaction, keyspace: str) -> list[Table]:
    """The tables of a keyspace that the principal may read, without their hidden indexes."""
    return list(map(of, gate.listed(txn, [table.container for table in within(txn, keyspace)])))


def redefine(txn: Transaction, table: Table, **parts: Any) -> bool:
    """Replace parts of the definition, and tell whether that changed it."""
    changed = {**table.container.definition, **parts}
    if values.encode(changed) == values.encode(table.container.definition):
        return False
    catalog.save(txn, replace(table.container, definition=changed))
    return True


def of(container: Container) -> Table:
    return container.derived(Table)


def find(txn: Transaction, keyspace: str, name: str, *needs: Privilege) -> Table | None:
    """None if there is no such container. One of another model is an error."""
    container = catalog.lookup(txn, keyspace, name, MODEL, *needs)
    return None if container is None else container.derived(Table)


def lookup(txn: Transaction, keyspace: str, name: str, *needs: Privilege) -> Table:
    container = catalog.lookup(txn, keyspace, name, MODEL, *needs)
    if container is None:
        raise NotFound(f"the table {quote(keyspace)}.{quote(name)} does not exist")
    return container.derived(Table)


def _in_order(columns: list[Column]) -> list[Column]:
    """By name, as in Cassandra, which sorts multicell columns apart from the rest, taking only a
    name's first byte as signed, and merges the two lists taking every byte so."""

    def signed(column: Column) -> array[int]:
        return array("b", column.name.encode())

    ordered = sorted(columns, key=lambda column: (signed(column)[:1], column.name.encode()))
    lists = ([c for c in ordered if c.type.multicell == multicell] for multicell in (False, True))
    return list(heapq.merge(*lists, key=signed))
