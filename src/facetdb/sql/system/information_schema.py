"""The SQL standard's views of the catalog, with the values that PostgreSQL gives them."""

from __future__ import annotations

from collections.abc import Iterator

from facetdb.core.columns import CLOCKS, INTEGER_BITS, ColumnType
from facetdb.models.tables import sequences, terms
from facetdb.models.tables.definition import Field, Reference
from facetdb.sql.oids import TYPES
from facetdb.sql.system import definitions, pg_schema
from facetdb.sql.system.inventory import (
    CHECK,
    FOREIGN,
    PRIMARY,
    TABLE,
    UNIQUE,
    VIEW,
    Constraint,
    Key,
    Listing,
    Relation,
)
from facetdb.sql.system.relations import Rows, relation, vacant

_TABLE = "table_catalog table_schema table_name"
_CONSTRAINT = "constraint_catalog constraint_schema constraint_name"
_TABLE_TYPES = {TABLE: "BASE TABLE", VIEW: "VIEW"}
_CONSTRAINT_TYPES = {
    PRIMARY: "PRIMARY KEY",
    UNIQUE: "UNIQUE",
    FOREIGN: "FOREIGN KEY",
    CHECK: "CHECK",
}
_BITS = {**INTEGER_BITS, "TINYINT": 16, "FLOAT": 24, "DOUBLE": 53}
_MAX_OCTETS = 1 << 30


@relation(
    "schemata",
    """catalog_name schema_name schema_owner default_character_set_catalog=null
    default_character_set_schema=null default_character_set_name=null sql_path=null""",
)
def _schemata(listing: Listing) -> Rows:
    return ((listing.database, name, listing.owner) for name in listing.inventory.namespaces)


@relation(
    "tables",
    f"""{_TABLE} table_type self_referencing_column_name=null reference_generation=null
    user_defined_type_catalog=null user_defined_type_schema=null user_defined_type_name=null
    is_insertable_into is_typed=NO commit_action=null""",
)
def _tables(listing: Listing) -> Rows:
    for each in listing.inventory.relations.values():
        if each.kind in _TABLE_TYPES:
            yield listing.database, *each.place, _TABLE_TYPES[each.kind], _yes(_is_writable(each))


@relation(
    "columns",
    f"""{_TABLE} column_name ordinal_position:int column_default is_nullable data_type
    character_maximum_length:int character_octet_length:int numeric_precision:int
    numeric_precision_radix:int numeric_scale:int datetime_precision:int interval_type=null
    interval_precision:int=null character_set_catalog=null character_set_schema=null
    character_set_name=null collation_catalog=null collation_schema=null collation_name=null
    domain_catalog=null domain_schema=null domain_name=null udt_catalog udt_schema=pg_catalog
    udt_name scope_catalog=null scope_schema=null scope_name=null maximum_cardinality:int=null
    dtd_identifier is_self_referencing=NO is_identity identity_generation identity_start
    identity_increment identity_maximum identity_minimum identity_cycle=NO is_generated=NEVER
    generation_expression=null is_updatable""",
    subject="table_name",
)
def _columns(listing: Listing) -> Rows:
    for owner, fields in listing.described():
        for number, field in enumerate(fields if owner.kind in _TABLE_TYPES else (), start=1):
            kind = TYPES[definitions.type_oid(field)]
            yield (
                *(listing.database, *owner.place, field.name, number, definitions.default(field)),
                *(_yes(field.nullable), "ARRAY" if kind.element else kind.sql_name),
                *(*_lengths(field.type), *_digits(field.type), _places(field.type)),
                *(listing.database, kind.name, str(number), _yes(bool(field.identity))),
                *(field.identity or None, *_counting(listing, owner, field)),
                _yes(_is_writable(owner)),
            )


@relation(
    "views",
    f"""{_TABLE} view_definition check_option=NONE is_updatable=NO is_insertable_into=NO
    is_trigger_updatable=NO is_trigger_deletable=NO is_trigger_insertable_into=NO""",
)
def _views(listing: Listing) -> Rows:
    return ((listing.database, *each.place, text) for each, text in pg_schema.queries(listing))


@relation(
    "sequences",
    """sequence_catalog sequence_schema sequence_name data_type numeric_precision:int
    numeric_precision_radix=2 numeric_scale=0 start_value minimum_value maximum_value increment
    cycle_option=NO""",
)
def _sequences(listing: Listing) -> Rows:
    """Without those of identity columns."""
    tables = listing.inventory.own
    hidden = {(t.namespace, f.sequence) for t in tables for f in t.declared if f.identity}
    for each, kind, its in pg_schema.counters(listing):
        if each.place not in hidden:
            numbers = map(str, (its.start, its.least, its.most, its.increment))
            yield listing.database, *each.place, TYPES[kind].sql_name, _BITS[its.type], *numbers


@relation(
    "table_constraints",
    f"""{_CONSTRAINT} {_TABLE} constraint_type is_deferrable initially_deferred enforced=YES
    nulls_distinct""",
)
def _constraints(listing: Listing) -> Rows:
    for each, named in _named(listing):
        rule = each.rule
        timing = (rule.deferrable, rule.deferred) if isinstance(rule, Reference) else (False, False)
        equal = isinstance(rule, Key) and rule.entry.options.get(terms.NULLS_EQUAL)
        yield (
            *(*named, listing.database, *each.owner.place, _CONSTRAINT_TYPES[each.kind]),
            *(*map(_yes, timing), _yes(not equal) if each.kind == UNIQUE else None),
        )


@relation(
    "key_column_usage",
    f"{_CONSTRAINT} {_TABLE} column_name ordinal_position:int position_in_unique_constraint:int",
)
def _key_columns(listing: Listing) -> Rows:
    for each, named in _named(listing):
        rule = each.rule
        for at, name in enumerate(pg_schema.constrained(each) if each.kind != CHECK else ()):
            theirs = None
            if isinstance(rule, Reference) and (key := listing.inventory.target(rule)):
                theirs = key.columns.index(rule.parent_columns[at]) + 1
            yield *named, listing.database, *each.owner.place, name, at + 1, theirs


@relation("constraint_column_usage", f"{_TABLE} column_name {_CONSTRAINT}")
def _used_columns(listing: Listing) -> Rows:
    """A foreign key uses its parent's."""
    for each, named in _named(listing):
        place, used = each.owner.place, pg_schema.constrained(each)
        if isinstance(each.rule, Reference):
            place = each.rule.parent
            used = list(each.rule.parent_columns) if listing.inventory.at(place) else []
        yield from ((listing.database, *place, name, *named) for name in used)


@relation(
    "referential_constraints",
    f"""{_CONSTRAINT} unique_constraint_catalog unique_constraint_schema unique_constraint_name
    match_option update_rule delete_rule""",
)
def _references(listing: Listing) -> Rows:
    for each, named in _named(listing):
        if isinstance(rule := each.rule, Reference):
            key = listing.inventory.target(rule)
            target = (listing.database, *key.relation.place) if key else (None, None, None)
            yield *named, *target, "FULL" if rule.full else "NONE", rule.on_update, rule.on_delete


@relation("check_constraints", f"{_CONSTRAINT} check_clause")
def _checks(listing: Listing) -> Rows:
    for each, named in _named(listing):
        if each.kind == CHECK:
            yield *named, f"({pg_schema.condition(each)})"


_SPECIFIC = "specific_catalog specific_schema specific_name"
vacant(
    "routines", f"{_SPECIFIC} routine_catalog routine_schema routine_name routine_type data_type"
)
vacant("parameters", f"{_SPECIFIC} ordinal_position:int parameter_mode parameter_name data_type")
vacant("domains", "domain_catalog domain_schema domain_name data_type domain_default")
vacant(
    "triggers",
    """trigger_catalog trigger_schema trigger_name event_manipulation event_object_catalog
    event_object_schema event_object_table action_statement action_orientation action_timing""",
)


def _named(listing: Listing) -> Iterator[tuple[Constraint, tuple[str, str, str]]]:
    for each in listing.inventory.constraints.values():
        yield each, (listing.database, each.owner.namespace, each.name)


def _yes(truth: bool) -> str:
    return "YES" if truth else "NO"


def _is_writable(owner: Relation) -> bool:
    return owner.container is not None and owner.container.model in ("table", "documents")


def _lengths(kind: ColumnType) -> tuple[int | None, int | None]:
    if kind.name not in ("CHAR", "VARCHAR"):
        return None, None
    return kind.size or None, 4 * kind.size or _MAX_OCTETS


def _digits(kind: ColumnType) -> tuple[int | None, int | None, int | None]:
    """Precision, radix and scale."""
    if kind.name in _BITS:
        return _BITS[kind.name], 2, 0 if kind.name in INTEGER_BITS else None
    if kind.name == "DECIMAL":
        return kind.size, 10, kind.scale
    return None, 10 if kind.name == "NUMERIC" else None, None


def _places(kind: ColumnType) -> int | None:
    if kind.name in (*CLOCKS, "INTERVAL"):
        return kind.scale if kind.size else 6
    return 0 if kind.name == "DATE" else None


def _counting(listing: Listing, owner: Relation, field: Field) -> tuple[str | None, ...]:
    found = listing.inventory.at((owner.namespace, field.sequence)) if field.identity else None
    if found is None or found.container is None:
        return (None,) * 4
    its = sequences.of(found.container)
    return tuple(map(str, (its.start, its.increment, its.most, its.least)))
