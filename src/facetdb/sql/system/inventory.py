"""What the principal may read, as PostgreSQL's relations and constraints, each with an oid.

| What | Its oid |
|---|---|
| a container or an index | 16384 + twice its id |
| a table's primary key, as an index | one more than the table's |
| what has no id: a schema, a constraint, `kv.*`, `graph.*` | a hash of its name, above 2^30 |

Only `Listing.fields` reads a record, so nothing else costs more as the data grows.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from facetdb.core import access, catalog
from facetdb.core.access import SELECT
from facetdb.core.catalog import MAIN, Container, Index
from facetdb.core.columns import VARCHAR, Column
from facetdb.core.records import Source
from facetdb.core.security import gate
from facetdb.errors import Error
from facetdb.models.tables import sequences, terms, views
from facetdb.models.tables.definition import Check, Field, Reference
from facetdb.models.tables.language.cursor import Name
from facetdb.models.tables.language.mentions import spelled
from facetdb.models.tables.table import Table
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.system import relations
from facetdb.sql.system.relations import CATALOG, INFORMATION_SCHEMA

if TYPE_CHECKING:
    from facetdb.sql.system.roles import Role

TABLE, VIEW, SEQUENCE, INDEX = "r", "v", "S", "i"
"""The values of `relkind`."""
PRIMARY, UNIQUE, CHECK, FOREIGN = "p", "u", "c", "f"
"""The values of `contype`."""
OWNER = 10
"""The oid of the role that owns everything: whoever opens the database."""

_FIRST_OID, _FIRST_HASHED, _HASHES = 16384, 1 << 30, 1 << 29
_KINDS = {views.MODEL: VIEW, sequences.MODEL: SEQUENCE}
_DOCUMENTS, _DOCUMENT_KEY, _CQL, _HIVE = "documents", "_id_", "cql", "hive"


@dataclass(eq=False)
class Relation:
    oid: int
    namespace: str
    name: str
    kind: str
    container: Container | None = None
    """None for a system relation or an index."""
    source: Source | None = None
    keys: list[Key] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)

    @property
    def place(self) -> Name:
        return self.namespace, self.name

    @property
    def qualified(self) -> str:
        return f"{spelled(self.namespace)}.{spelled(self.name)}"

    @property
    def table(self) -> Table | None:
        return self.source if isinstance(self.source, Table) else None

    @property
    def declared(self) -> Sequence[Field]:
        """Its first columns, which are known without a look at its records."""
        if self.table:
            return self.table.fields
        fields = _as_fields(self.source.columns) if self.source else ()
        return [each._replace(comment=self._hive_comments.get(each.name)) for each in fields]

    @property
    def comment(self) -> str | None:
        if self.kind == VIEW and self.container:
            return views.of(self.container).comment
        return self.table.definition.comment if self.table else self._hive_comments.get("")

    @property
    def _hive_comments(self) -> Mapping[str, str]:
        is_hive = self.container is not None and self.container.model == _HIVE
        return self.container.definition["comments"] if self.container and is_hive else {}

    def numbers(self, columns: Sequence[str]) -> list[int]:
        """The `attnum` of each; 0 for an expression, or for a field whose place is inferred."""
        known = [each.name for each in self.declared] or (
            self.source.identity if self.source else ()
        )
        return [known.index(name) + 1 if name in known else 0 for name in columns]


class Key(NamedTuple):
    """An index, or a primary key as one."""

    relation: Relation
    owner: Relation
    entry: Index
    primary: bool

    @property
    def columns(self) -> list[str]:
        return [name for name, _ in self.entry.fields]


class Constraint(NamedTuple):
    oid: int
    name: str
    kind: str
    owner: Relation
    rule: Key | Check | Reference


class Inventory:
    """Never changed once made, but for `built`."""

    def __init__(self, containers: Sequence[Container], sources: Sequence[Source]) -> None:
        self.namespaces = {CATALOG: 11, INFORMATION_SCHEMA: 13000, MAIN: 2200}
        self.relations: dict[int, Relation] = {}
        self.keys: dict[int, Key] = {}
        self.constraints: dict[int, Constraint] = {}
        self.built: dict[Any, Any] = {}
        """What `building` has made of it."""
        self._hashes: set[int] = set()
        self._places: dict[Name, Relation] = {}
        for place, system in relations.every().items():
            kind = TABLE if system.oid else VIEW
            self._add(Relation(system.oid or self._hashed(*place), *place, kind))
        for each in containers:
            if each.namespace not in self.namespaces:
                self.namespaces[each.namespace] = self._hashed(each.namespace)
            if each.model in _KINDS:
                self._add(
                    Relation(_oid(each.id), each.namespace, each.name, _KINDS[each.model], each)
                )
        listed = [self._add_source(source) for source in sources]
        for relation in listed:  # Later, as an index must not take the place of a table.
            self._add_rules(relation)

    @property
    def own(self) -> Iterator[Relation]:
        """Those that are neither indexes nor the system's."""
        return (each for each in self.relations.values() if each.container)

    def at(self, place: Name) -> Relation | None:
        return self._places.get((place[0].casefold(), place[1].casefold()))

    def references(self, table: Table) -> list[Reference]:
        """Its foreign keys, but for those that would name a table that may not be read."""
        return [each for each in table.definition.references if self.at(each.parent)]

    def target(self, reference: Reference) -> Key | None:
        """What a foreign key refers to, if the principal may read it."""
        parent, wanted = self.at(reference.parent), set(reference.parent_columns)
        keys = (each for each in (parent.keys if parent else ()) if each.entry.unique)
        whole = (each for each in keys if not each.entry.options.get(terms.WHERE))
        return next((each for each in whole if set(each.columns) == wanted), None)

    def _add(self, relation: Relation) -> Relation:
        self.relations[relation.oid] = relation
        self._places.setdefault((relation.namespace.casefold(), relation.name.casefold()), relation)
        return relation

    def _add_source(self, source: Source) -> Relation:
        container = source.container
        place = container.namespace, source.name
        oid = _oid(container.id) if container.name else self._hashed(*place)
        return self._add(Relation(oid, *place, TABLE, container, source))

    def _add_rules(self, owner: Relation) -> None:
        rules: list[tuple[str, str, Key | Check | Reference]] = []
        for oid, name, entry, primary in _indexes(owner):
            key = Key(self._add(Relation(oid, owner.namespace, name, INDEX)), owner, entry, primary)
            self.keys[oid] = key
            owner.keys.append(key)
            if primary or entry.options.get(terms.CONSTRAINT):
                rules.append((name, PRIMARY if primary else UNIQUE, key))
        if table := owner.table:
            rules += [(each.name, CHECK, each) for each in table.definition.checks]
            rules += [(each.name, FOREIGN, each) for each in self.references(table)]
        for name, kind, rule in rules:
            made = Constraint(self._hashed(str(owner.oid), name), name, kind, owner, rule)
            self.constraints[made.oid] = made
            owner.constraints.append(made)

    def _hashed(self, *parts: str) -> int:
        oid = hashed(*parts)
        while oid in self._hashes:
            oid += 1
        self._hashes.add(oid)
        return oid


class Listing:
    """The inventory as one statement sees it."""

    def __init__(self, context: Context) -> None:
        txn = context.txn
        containers = tuple(catalog.containers(txn))
        # The graph's labels come and go without the catalog.
        shared = tuple(
            s.name for each in containers if not each.name for s in _sources(context, each)
        )
        made = _shelf(containers, shared)
        if not made:
            made.append(
                Inventory(containers, [s for c in containers for s in _sources(context, c)])
            )
        self.inventory = made[0]
        self.context = context
        self.path = context.client.settings.path
        self.user = context.user
        self.owner = self.user if txn.principal.is_guest else access.OWNER.user
        self.database = context.client.database
        self.wanted: Callable[[Relation], bool] = lambda _: True
        """Whether the statement may use the columns of a relation."""
        self._fields: dict[int, Sequence[Field]] = {}

    def find(self, name: Name) -> Relation | None:
        searched = names.namespaces(self.context, name[0])
        places = ((each, name[1]) for each in (searched if name[0] else (CATALOG, *searched)))
        return next(filter(None, map(self.inventory.at, places)), None)

    def relation(self, given: str) -> Relation | None:
        """By its oid or by its name, as a function is given it."""
        if given.isdecimal():
            return self.inventory.relations.get(int(given))
        return self.find(names.from_text(given))

    def schema(self, name: str) -> str:
        """What the catalog calls a schema that a statement calls `name`."""
        return MAIN if name == "public" and name not in self.inventory.namespaces else name

    @cached_property
    def roles(self) -> list[Role]:
        from facetdb.sql.system import roles

        return roles.known(self)

    def is_visible(self, relation: Relation) -> bool:
        found = self.find(("", relation.name))
        return found is not None and found.namespace == relation.namespace

    def shown(self, place: Name) -> str:
        """A relation's name, with its schema only if the search path would not find it."""
        found = self.find(("", place[1]))
        visible = found.namespace == place[0] if found else place[0] in self.path
        return ".".join(map(spelled, place[visible:]))

    def described(self) -> Iterator[tuple[Relation, Sequence[Field]]]:
        """The relations that are wanted, with their columns."""
        for each in self.inventory.relations.values():
            if self.wanted(each):
                if each.oid not in self._fields:
                    self._fields[each.oid] = self.fields(each)
                yield each, self._fields[each.oid]

    def fields(self, relation: Relation) -> Sequence[Field]:
        """For a source without a schema, this may build its mirror."""
        context, source = self.context, relation.source
        if source is not None and source.schemaless:
            known = {each.name: each for each in relation.declared}
            return [
                known.get(name) or Field(name, part.type, name not in source.identity)
                for name, part in context.planner.shape(context.txn, source).parts
            ]
        if key := self.inventory.keys.get(relation.oid):
            kinds = {each.name: each.type for each in key.owner.declared}
            return [Field(name, kinds.get(name, VARCHAR)) for name in key.columns]
        if relation.container is None:
            return _as_fields(relations.every()[relation.place].columns)
        return self._view_fields(relation.container) if relation.kind == VIEW else relation.declared

    def _view_fields(self, container: Container) -> Sequence[Field]:
        """A view that cannot be read as things stand must not hide every other's columns."""
        from facetdb.sql import evaluation

        view = views.of(container)
        untyped = [Field(name, VARCHAR) for name, _ in view.columns]
        if not all(gate.allows(self.context.txn, SELECT, *each) for each in view.reads):
            return untyped
        try:
            found = evaluation.columns_of(self.context, view.select, {})
        except Error as error:
            if not error.sqlstate.startswith("42"):
                raise
            return untyped
        return [Field(name, each.type) for (name, _), each in zip(view.columns, found, strict=True)]


def hashed(*parts: str) -> int:
    return _FIRST_HASHED + zlib.crc32("\0".join(parts).encode()) % _HASHES


@lru_cache(maxsize=8)
def _shelf(containers: tuple[Container, ...], shared: tuple[str, ...]) -> list[Inventory]:
    """Where the inventory of these entries is kept. An entry that changes is another object."""
    return []


def _sources(context: Context, container: Container) -> list[Source]:
    return context.txn.store.model(container.model).sources(context.txn, container)


def _oid(owner: int) -> int:
    return _FIRST_OID + 2 * owner


def _as_fields(columns: Sequence[Column]) -> list[Field]:
    return [Field(*column) for column in columns]


def _indexes(owner: Relation) -> Iterator[tuple[int, str, Index, bool]]:
    """Each one's oid, name and entry, and whether it is the primary key."""
    assert owner.source is not None
    if (table := owner.table) and table.identity:
        fields = tuple((name, 1) for name in table.identity)
        yield owner.oid + 1, table.key_name, Index(0, table.key_name, fields, True, {}), True
    container = owner.source.container
    for entry in container.indexes:
        if container.model == _DOCUMENTS:  # Its indexes' names are unique only among themselves.
            primary = entry.name == _DOCUMENT_KEY
            name = f"{owner.name}_{'pkey' if primary else entry.name}"
            yield (
                _oid(entry.id),
                name,
                entry._replace(unique=entry.unique or primary, options={}),
                primary,
            )
        elif table and not entry.options.get(terms.HIDDEN):
            yield _oid(entry.id), entry.name, entry, False
        elif container.model == _CQL or (
            not table and owner.name in _subjects(owner.source, entry)
        ):
            yield _oid(entry.id), entry.name, entry._replace(options={}), False


def _subjects(source: Source, entry: Index) -> list[str]:
    """The source's name, if an index of the graph is on its label or its type."""
    given = ((entry.options.get(what), getattr(source, what, None)) for what in ("label", "type"))
    return [source.name for its, own in given if its is not None and its == own]
