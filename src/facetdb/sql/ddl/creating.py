"""CREATE TABLE, SCHEMA and SEQUENCE."""

from __future__ import annotations

from collections.abc import Sequence

from facetdb.core import catalog
from facetdb.core.access import DEFINE
from facetdb.core.catalog import Container
from facetdb.core.columns import Column
from facetdb.errors import AlreadyExists, InvalidArgument, QueryError
from facetdb.models.tables import lifecycle, sequences
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Reference
from facetdb.models.tables.language.cursor import Name
from facetdb.models.tables.table import Table
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.ddl import constraints
from facetdb.sql.dml import inserts
from facetdb.sql.lowering import lowered
from facetdb.sql.syntax.declarations import Rule, Unique
from facetdb.sql.syntax.definitions import (
    Create,
    CreateSchema,
    CreateSequence,
    CreateTable,
    CreateTableAs,
)


def table(context: Context, statement: CreateTable) -> None:
    place, existing = site(context, statement)
    if existing is not None and statement.if_missing:
        return
    lifecycle.check_fields([each.field for each in statement.columns])
    make_room(context, place, existing if statement.replace else None)
    rules = [*(rule for each in statement.columns for rule in each.rules), *statement.rules]
    keys = [rule for rule in rules if isinstance(rule, Unique) and rule.primary]
    if len(keys) > 1:
        raise InvalidArgument("a table has only one primary key").coded("42P16")
    fields = [
        constraints.pinned(context, field)
        if counter is None
        else constraints.with_counter(context, place, field, counter)
        for field, counter, _ in statement.columns
    ]
    key = keys[0].columns if keys else ()
    name = constraints.relation_name(context, place, keys[0].name, [], "pkey") if keys else ""
    made = lifecycle.create(context.txn, *place, fields, key, name)
    for field in made.fields:
        constraints.default_value(context, made, field)
    # A foreign key may refer to a unique constraint of the same table that is declared after it.
    for rule in sorted(rules, key=lambda each: isinstance(each, Reference)):
        if rule not in keys and not _is_repeated(rule, made):
            made = constraints.add(context, made, rule)


def _is_repeated(rule: Rule, table: Table) -> bool:
    """A UNIQUE without a name is left out if it says what another constraint has said."""
    if not isinstance(rule, Unique) or rule.name or rule.nulls_equal:
        return False
    wanted = tuple(table.field(name).name for name in rule.columns)
    return any(each.unique and tuple(each.names) == wanted for each in table.orderings)


def table_as(context: Context, statement: CreateTableAs) -> int:
    context.take_time()
    from facetdb.sql import evaluation
    from facetdb.sql.duck.answers import stored_type

    place, existing = site(context, statement)
    if existing is not None and statement.if_missing:
        return 0
    text = f"FROM ({statement.query}\n) LIMIT 0"
    if statement.filled:
        text = lowered(context, statement.query, statement.dialect)
    columns, answer = evaluation.table(context, text)
    for kind in answer.types:
        stored_type(kind)
    named = renamed([column.name for column in columns], statement.names)
    make_room(context, place, existing if statement.replace else None)
    declared = [Column(name, column.type) for name, column in zip(named, columns, strict=True)]
    made = lifecycle.create(context.txn, *place, declared)
    return inserts.load(context, made, inserts.as_records(named, answer.batches()))


def schema(context: Context, statement: CreateSchema) -> None:
    if statement.name[0]:
        raise QueryError("the name of a schema has one part")
    name = names.namespaces(context, statement.name[1])[-1]
    try:
        catalog.create_namespace(context.txn, name)
    except AlreadyExists:
        if not statement.if_missing:
            raise


def sequence(context: Context, statement: CreateSequence) -> None:
    place, existing = site(context, statement)
    if existing is None or not statement.if_missing:
        make_room(context, place, None)
        sequences.create(context.txn, *place, sequences.configured(statement.options))


def site(context: Context, statement: Create) -> tuple[Name, Container | None]:
    """Where it is to be, and what is there now."""
    place = names.place(context, statement.name)
    return place, catalog.find(context.txn, *place, DEFINE)


def make_room(context: Context, place: Name, replaced: Container | None) -> None:
    if replaced is not None and replaced.model == tables.MODEL:
        lifecycle.vacate(context.txn, replaced)
    catalog.check_vacant(context.txn, *place)
    lifecycle.free_name(place[1], lifecycle.relation_names(context.txn, place[0]), [], "")


def renamed(selected: Sequence[str], given: Sequence[str]) -> list[str]:
    if len(given) > len(selected):
        raise QueryError(f"{len(given)} names were given for {len(selected)} columns")
    return [*given, *selected[len(given) :]]
