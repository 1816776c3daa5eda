"""CREATE TABLE, VIEW and DATABASE."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from facetdb.core import catalog
from facetdb.core.access import DEFINE, SELECT
from facetdb.core.catalog import MAIN
from facetdb.core.columns import NUMERIC, Column, decimal
from facetdb.core.transaction import Transaction
from facetdb.errors import NotFound, QueryError, Unsupported
from facetdb.models.tables import lifecycle as table_lifecycle
from facetdb.models.tables import views
from facetdb.models.tables.definition import Field
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Name
from facetdb.models.warehouse import definition as definitions
from facetdb.models.warehouse import lifecycle
from facetdb.models.warehouse import table as tables
from facetdb.models.warehouse.definition import Buckets, Definition, Format
from facetdb.sql import evaluation, names
from facetdb.sql.context import Context
from facetdb.sql.ddl import creating, viewing
from facetdb.sql.hive import naming, properties, queries
from facetdb.sql.hive.syntax.definitions import CreateTable, CreateView, DefineDatabase
from facetdb.sql.lowering import lowered
from facetdb.sql.syntax import definitions as sql
from facetdb.sql.syntax.common import HIVE
from facetdb.sql.warehouse import changes

_ANY_NUMBER = decimal(38, 18)
_REMARKS = "hive remarks"
"""The key of a database's comment and properties, in its namespace's entry."""


def table(context: Context, statement: CreateTable) -> int | None:
    txn, place = context.txn, names.place(context, statement.name)
    existing = catalog.find(txn, *place, DEFINE)
    location = "" if statement.location is None else naming.location(context, statement.location)
    if existing is not None and statement.if_missing:
        return 0 if statement.query else None
    creating.make_room(context, place, None)
    query = statement.query and lowered(context, statement.query, HIVE)
    columns = selected(context, query) if query else statement.columns
    definition = _like(context, statement.like) if statement.like else _of(statement, columns)
    definition = definition._replace(
        location=location,
        external=statement.external,
        format=statement.storage.format(definition.format),
        comments={**definition.comments, **statement.comments},
    )
    definition = properties.with_properties(definition, statement.properties)
    check_names(definition.columns)
    if location and (query or not definition.external):
        lifecycle.refuse_filled(txn, location)
    made = lifecycle.create(txn, *place, definition)
    if not query:
        return None
    return changes.stage(context, made, query, [column.name for column in columns]).publish()


def view(context: Context, statement: CreateView) -> None:
    """It is stored compiled, so that a client of any dialect can read it."""
    name, text = statement.name, statement.query
    if statement.tag == "ALTER VIEW":
        found = names.require(context, name, views.MODEL, DEFINE)
        name = found.namespace, found.name
    head = sql.Create(name, statement.replace, statement.if_missing)
    if creating.site(context, head)[1] is not None and statement.if_missing:
        return
    if statement.parameters:
        raise QueryError("a view cannot have parameters").coded("42P02")
    if queries.scripts_in(text):
        raise Unsupported("a view cannot run a script; use CREATE TABLE AS to keep its rows")
    compiled = queries.compiled(context, text, empty=True)
    if statement.names and len(statement.names) != len(evaluation.names_of(context, compiled)):
        raise QueryError("a view must name all of its query's columns, or none")
    edits = [
        (start, end, naming.spelled((found.namespace, found.name)))
        for read, start, end in queries.tables_in(text)
        if not read[0] and (found := names.find(context, read, SELECT)) is not None  # type: ignore[assignment]
    ]
    plain = sql.CreateView(name, head.replace, head.if_missing, statement.names, compiled)
    viewing.create(context, plain, hive=lexer.edited(text, edits), comment=statement.comment)


def database(context: Context, statement: DefineDatabase) -> None:
    txn, name = context.txn, names.place(context, (statement.name, ""))[0]
    catalog.find(txn, name, "", DEFINE)
    location = None if statement.location is None else naming.location(context, statement.location)
    if statement.tag == "ALTER DATABASE":
        naming.database(context, name)
    elif statement.if_missing and (name == MAIN or catalog.within(txn, name)):
        return
    else:
        catalog.create_namespace(txn, name)
    if location is not None:
        lifecycle.set_location(txn, name, location)
    if statement.comment or statement.properties:
        entry, (comment, own) = catalog.namespace_entry(txn, name), remarks(txn, name)
        said = statement.comment or comment, {**own, **statement.properties}
        catalog.save(txn, replace(entry, definition={**entry.definition, _REMARKS: said}))


def remarks(txn: Transaction, namespace: str) -> tuple[str, Mapping[str, str]]:
    """A database's comment and properties."""
    entry = catalog.entry(txn, namespace, "")
    held: Any = entry.definition if entry else {}
    comment, own = held.get(_REMARKS, ("", {}))
    return comment, own


def selected(context: Context, query: str) -> list[Column]:
    """The columns of a lowered query, as files would hold them."""
    found = evaluation.columns_of(context, query, evaluation.types_of(context, query))
    pairs = zip(evaluation.names_of(context, query), found, strict=True)
    return [Column(name, _ANY_NUMBER if c.type == NUMERIC else c.type) for name, c in pairs]


def check_names(columns: Sequence[Column]) -> None:
    table_lifecycle.check_fields([Field(column.name, column.type) for column in columns])


def _of(statement: CreateTable, columns: Sequence[Column]) -> Definition:
    def column(name: str) -> Column:
        for each in (*columns, *(c for c in statement.partitioned if isinstance(c, Column))):
            if each.name.casefold() == name.casefold():
                return each
        raise NotFound(f"the table has no column named {name}").coded("42703")

    moved = [column(each) for each in statement.partitioned if isinstance(each, str)]
    partitioned = (
        column(each) if isinstance(each, str) else each for each in statement.partitioned
    )
    if (buckets := statement.buckets) is not None:
        order = tuple((column(name).name, down) for name, down in buckets.order)
        buckets = Buckets(tuple(column(n).name for n in buckets.columns), buckets.number, order)
    stored = tuple(each for each in columns if each not in moved)
    format = Format("parquet") if statement.query else Format()
    return Definition(stored, "", format, tuple(partitioned), buckets)


def _like(context: Context, name: Name) -> Definition:
    """A Hive table's columns and storage, or the columns of anything else."""
    container = names.find(context, name, SELECT)
    if container is None or container.model != definitions.MODEL:
        query = queries.compiled(context, f"SELECT * FROM {naming.spelled(name)}", empty=True)
        return Definition(tuple(selected(context, query)), "")
    old = tables.of(container).definition
    comments = {column: said for column, said in old.comments.items() if column}
    return old._replace(properties={}, comments=comments, borrowed=False)
