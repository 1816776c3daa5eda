"""The relations of `pg_catalog` that describe the user's schemas, with PostgreSQL 15's columns.

Every source is an ordinary table, and its access method tells its model. Where PostgreSQL has a
parse tree, such as `adbin`, there is the text that `pg_get_expr` would make of it.
"""

from __future__ import annotations

from collections.abc import Iterator

from facetdb.core.columns import ColumnType
from facetdb.models.tables import definition, sequences, terms, views
from facetdb.models.tables.definition import Check, Field, Reference
from facetdb.models.tables.language import mentions
from facetdb.sql import oids
from facetdb.sql.system import definitions, pg_server
from facetdb.sql.system.inventory import (
    CHECK,
    INDEX,
    SEQUENCE,
    TABLE,
    VIEW,
    Constraint,
    Key,
    Listing,
    Relation,
    hashed,
)
from facetdb.sql.system.relations import Rows, relation

CLASSES, CONSTRAINTS = 1259, 2606

_HEAP, _BTREE = 2, 403
_METHODS = {"documents": 9001, "wide": 9002, "keys": 9003, "graph": 9004, "cql": 9005}
_METHODS |= {"rdf": 9008}
_IDENTITIES = {"": "", definition.ALWAYS: "a", definition.BY_DEFAULT: "d"}
_ACTIONS = {definition.NO_ACTION: "a", definition.RESTRICT: "r", definition.CASCADE: "c"}
_ACTIONS |= {definition.SET_NULL: "n", definition.SET_DEFAULT: "d"}
_DESCENDING = 3
"""In `indoption`: DESC, and with it NULLS FIRST."""


@relation("pg_namespace", "oid:oid nspname nspowner:oid=10 nspacl:text[]=null", oid=2615)
def _namespaces(listing: Listing) -> Rows:
    return ((oid, name) for name, oid in listing.inventory.namespaces.items())


@relation("pg_am", "oid:oid amname amhandler=- amtype", oid=2601)
def _methods(listing: Listing) -> Rows:
    models = ((oid, name, "t") for name, oid in _METHODS.items())
    return [(_HEAP, "heap", "t"), (_BTREE, "btree", "i"), *models]


@relation(
    "pg_class",
    """oid:oid relname relnamespace:oid reltype:oid=0 reloftype:oid=0 relowner:oid=10 relam:oid
    relfilenode:oid=0 reltablespace:oid=0 relpages=0 reltuples:real=-1 relallvisible=0
    reltoastrelid:oid=0 relhasindex:bool relisshared=false relpersistence=p relkind relnatts:int2
    relchecks:int2 relhasrules=false relhastriggers:bool relhassubclass=false relrowsecurity=false
    relforcerowsecurity=false relispopulated=true relreplident=d relispartition=false
    relrewrite:oid=0 relfrozenxid:oid=0 relminmxid:oid=0 relacl:text[]=null reloptions:text[]=null
    relpartbound=null""",
    oid=CLASSES,
)
def _classes(listing: Listing) -> Rows:
    for each in listing.inventory.relations.values():
        model = each.container.model if each.container else ""
        method = {TABLE: _METHODS.get(model, _HEAP), INDEX: _BTREE}.get(each.kind, 0)
        named = each.oid, each.name, listing.inventory.namespaces[each.namespace], method
        checks = sum(rule.kind == CHECK for rule in each.constraints)
        count = len(each.declared) if each.source and not each.source.schemaless else None
        yield *named, bool(each.keys), each.kind, count, checks, _has_triggers(listing, each)


@relation(
    "pg_attribute",
    """attrelid:oid attname atttypid:oid attstattarget=-1 attlen:int2 attnum:int2 attndims:int
    attcacheoff=-1 atttypmod:int attbyval:bool attalign=i attstorage attcompression=
    attnotnull:bool atthasdef:bool atthasmissing=false attidentity attgenerated= attisdropped=false
    attislocal=true attinhcount=0 attcollation:oid attacl:text[]=null attoptions:text[]=null
    attfdwoptions:text[]=null attmissingval=null""",
    oid=1249,
    subject="attrelid",
)
def _attributes(listing: Listing) -> Rows:
    for owner, fields in listing.described():
        for number, field in enumerate(fields, start=1):
            kind = oids.TYPES[definitions.type_oid(field)]
            yield (
                *(owner.oid, field.name, kind.oid, kind.size, number, int(bool(kind.element))),
                *(oids.modifier_of(field.type), 0 < kind.size <= 8, pg_server.storage(kind)),
                *(not field.nullable, definitions.default(field) is not None),
                *(_IDENTITIES[field.identity], pg_server.collation(kind)),
            )


@relation("pg_attrdef", "oid:oid adrelid:oid adnum:int2 adbin", oid=2604)
def _defaults(listing: Listing) -> Rows:
    for owner, number, field in _declared(listing):
        if (text := definitions.default(field)) is not None:
            yield hashed(str(owner.oid), "default", field.name), owner.oid, number, text


@relation("pg_description", "objoid:oid classoid:oid=1259 objsubid:int description", oid=2609)
def _comments(listing: Listing) -> Rows:
    yield from ((each.oid, 0, each.comment) for each in listing.inventory.own if each.comment)
    yield from ((r.oid, n, field.comment) for r, n, field in _declared(listing) if field.comment)


@relation(
    "pg_index",
    """indexrelid:oid indrelid:oid indnatts:int2 indnkeyatts:int2 indisunique:bool
    indnullsnotdistinct:bool indisprimary:bool indisexclusion=false indimmediate=true
    indisclustered=false indisvalid=true indcheckxmin=false indisready=true indislive=true
    indisreplident=false indkey:int2[] indcollation:oid[] indclass:oid[] indoption:int2[] indexprs
    indpred""",
    oid=2610,
)
def _indexes(listing: Listing) -> Rows:
    for oid, key in listing.inventory.keys.items():
        entry, numbers = key.entry, key.owner.numbers(key.columns)
        parts = zip(definitions.index_parts(key, pretty=False), numbers, strict=True)
        computed = ", ".join(part for part, number in parts if not number)
        yield (
            *(oid, key.owner.oid, len(numbers), len(numbers), entry.unique),
            *(bool(entry.options.get(terms.NULLS_EQUAL)), key.primary, numbers),
            *([0] * len(numbers), [0] * len(numbers)),
            [_DESCENDING * (way == -1) for _, way in entry.fields],
            *(computed or None, definitions.predicate(key, pretty=False)),
        )


@relation(
    "pg_constraint",
    """oid:oid conname connamespace:oid contype condeferrable:bool condeferred:bool
    convalidated=true conrelid:oid contypid:oid=0 conindid:oid conparentid:oid=0 confrelid:oid
    confupdtype confdeltype confmatchtype conislocal=true coninhcount=0 connoinherit=false
    conkey:int2[] confkey:int2[] conpfeqop:oid[]=null conppeqop:oid[]=null conffeqop:oid[]=null
    confdelsetcols:int2[]=null conexclop:oid[]=null conbin""",
    oid=CONSTRAINTS,
)
def _constraints(listing: Listing) -> Rows:
    inventory = listing.inventory
    for each in inventory.constraints.values():
        owner, rule = each.owner, each.rule
        named = each.oid, each.name, inventory.namespaces[owner.namespace], each.kind
        numbers = owner.numbers(constrained(each))
        if isinstance(rule, Reference):
            key = inventory.target(rule)
            yield (
                *(*named, rule.deferrable, rule.deferred, owner.oid),
                *((key.relation.oid, key.owner.oid) if key else (0, 0)),
                *(_ACTIONS[rule.on_update], _ACTIONS[rule.on_delete], "f" if rule.full else "s"),
                *(numbers, key and key.owner.numbers(rule.parent_columns), None),
            )
        else:
            index = rule.relation.oid if isinstance(rule, Key) else 0
            text = condition(each) if isinstance(rule, Check) else None
            yield *named, False, False, owner.oid, index, 0, " ", " ", " ", numbers, None, text


@relation(
    "pg_depend",
    "classid:oid objid:oid objsubid=0 refclassid:oid=1259 refobjid:oid refobjsubid:int deptype",
    oid=2608,
)
def _dependencies(listing: Listing) -> Rows:
    """Only of a sequence on its column, and of a foreign key on its index."""
    inventory = listing.inventory
    for owner, number, field in _declared(listing):
        if field.sequence and (sequence := inventory.at((owner.namespace, field.sequence))):
            yield CLASSES, sequence.oid, owner.oid, number, "i" if field.identity else "a"
    for each in inventory.constraints.values():
        if isinstance(each.rule, Reference) and (key := inventory.target(each.rule)):
            yield CONSTRAINTS, each.oid, key.relation.oid, 0, "n"


@relation(
    "pg_sequence",
    """seqrelid:oid seqtypid:oid seqstart:int8 seqincrement:int8 seqmax:int8 seqmin:int8
    seqcache:int8=1 seqcycle=false""",
    oid=2224,
)
def _sequence(listing: Listing) -> Rows:
    for each, kind, its in counters(listing):
        yield each.oid, kind, its.start, its.increment, its.most, its.least


@relation(
    "pg_sequences",
    """schemaname sequencename sequenceowner data_type start_value:int8 min_value:int8
    max_value:int8 increment_by:int8 cycle=false cache_size:int8=1 last_value:int8=null""",
)
def _sequences(listing: Listing) -> Rows:
    for each, kind, its in counters(listing):
        numbers = its.start, its.least, its.most, its.increment
        yield *each.place, listing.owner, definitions.type_name(kind), *numbers


@relation(
    "pg_tables",
    """schemaname tablename tableowner tablespace=null hasindexes:bool hasrules=false
    hastriggers:bool rowsecurity=false""",
)
def _tables(listing: Listing) -> Rows:
    for each in listing.inventory.relations.values():
        if each.kind == TABLE:
            yield *each.place, listing.owner, bool(each.keys), _has_triggers(listing, each)


@relation("pg_views", "schemaname viewname viewowner definition")
def _views(listing: Listing) -> Rows:
    return ((*each.place, listing.owner, text) for each, text in queries(listing))


@relation("pg_indexes", "schemaname tablename indexname tablespace=null indexdef")
def _index_definitions(listing: Listing) -> Rows:
    for key in listing.inventory.keys.values():
        yield *key.owner.place, key.relation.name, definitions.index(listing, key, pretty=False)


@relation(
    "pg_stat_user_tables",
    """relid:oid schemaname relname seq_scan:int8=null idx_scan:int8=null n_tup_ins:int8=null
    n_tup_upd:int8=null n_tup_del:int8=null n_live_tup:int8=null n_dead_tup:int8=null""",
)
def _statistics(listing: Listing) -> Rows:
    return ((each.oid, *each.place) for each in listing.inventory.own if each.kind == TABLE)


def counters(listing: Listing) -> Iterator[tuple[Relation, int, sequences.Sequence]]:
    """Each sequence, with the oid of its type."""
    for each in listing.inventory.own:
        if each.kind == SEQUENCE and each.container:
            its = sequences.of(each.container)
            yield each, oids.oid_of(ColumnType(its.type)), its


def queries(listing: Listing) -> Iterator[tuple[Relation, str]]:
    for each in listing.inventory.own:
        if each.kind == VIEW and each.container:
            yield each, definitions.view(listing, views.of(each.container).query)


def constrained(constraint: Constraint) -> list[str]:
    """The names of its own table's columns that it is about."""
    if not isinstance(constraint.rule, Check):
        return list(constraint.rule.columns)
    known = {each.name.casefold(): each.name for each in constraint.owner.declared}
    return [known[name] for name in mentions.names(constraint.rule.condition) if name in known]


def condition(check: Constraint) -> str:
    assert isinstance(check.rule, Check)
    return definitions.expression(check.rule.condition, check.owner.declared, pretty=False)


def _declared(listing: Listing) -> Iterator[tuple[Relation, int, Field]]:
    for owner in listing.inventory.own:
        yield from ((owner, *pair) for pair in enumerate(owner.declared, start=1))


def _has_triggers(listing: Listing, owner: Relation) -> bool:
    """PostgreSQL keeps foreign keys by triggers, and psql looks for them only where it has some."""
    table, inventory = owner.table, listing.inventory
    if table is None:
        return False
    return bool(inventory.references(table)) or any(map(inventory.at, table.definition.referrers))
