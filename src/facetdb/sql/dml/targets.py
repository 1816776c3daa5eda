"""From a statement that writes to the model that it writes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from facetdb.core import catalog
from facetdb.core.access import DELETE, INSERT, SELECT, UPDATE, Privilege
from facetdb.core.catalog import Container
from facetdb.core.columns import Column
from facetdb.errors import Unsupported
from facetdb.models.tables import table as tables
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.dml import inserts, updates
from facetdb.sql.reply import Reply
from facetdb.sql.syntax.changes import Change, Delete, Insert, Update
from facetdb.sql.syntax.controls import CopyFrom

Supply = Callable[[Sequence[Column]], Iterable[Sequence[Sequence[Any]]]]
"""The parameter of COPY: given the columns, it reads its batches of rows from their start."""

_COLLECTION, _HIVE = "documents", "hive"
"""Those models' names. They and their statements are imported only when they are written."""

_OF_TABLES: dict[type, Callable[..., Reply]] = {
    Insert: inserts.insert,
    Update: updates.update,
    Delete: updates.delete,
}
_NEEDS = {Insert: (INSERT,), Update: (SELECT, UPDATE), Delete: (SELECT, DELETE)}


def change(context: Context, statement: Change) -> Reply:
    container = context.target = of(context, statement)
    if container.model == _COLLECTION:
        from facetdb.sql.dml.documents import statements

        return statements.change(context, container, statement)
    if container.model == _HIVE:
        context.take_time()
        from facetdb.sql.warehouse import changes

        return changes.change(context, container, statement)
    return _OF_TABLES[type(statement)](context, tables.of(container), statement)


def of(context: Context, statement: Change) -> Container:
    needs: tuple[Privilege, ...] = _NEEDS[type(statement)]
    if isinstance(statement, Insert):
        updating = statement.conflict is not None and bool(statement.conflict.assignments)
        needs += (SELECT, UPDATE) * updating + (SELECT,) * (statement.returning is not None)
    return _writable(context, statement.table, statement.tag, needs)


def columns_of(context: Context, container: Container) -> Sequence[Column]:
    if container.model == _COLLECTION:
        from facetdb.sql.dml.documents import statements

        return statements.columns_of(context, container)
    return context.txn.store.model(container.model).sources(context.txn, container)[0].columns


def copy(context: Context, statement: CopyFrom) -> Reply:
    container = _writable(context, statement.table, "COPY", (INSERT,))
    columns = copied_columns(context, statement)
    supply: Supply = context.params[0]
    if container.model == _COLLECTION:
        from facetdb.sql.dml.documents import statements

        return Reply("COPY", statements.copy(context, container, columns, supply(columns)))
    records = inserts.as_records([column.name for column in columns], supply(columns))
    return Reply("COPY", inserts.load(context, tables.of(container), records))


def copied_columns(context: Context, statement: CopyFrom) -> list[Column]:
    container = _writable(context, statement.table, "COPY", (INSERT,))
    if container.model == _COLLECTION:
        from facetdb.sql.dml.documents import statements

        return statements.copied_columns(context, container, statement.columns)
    table = tables.of(container)
    return [table.by_name[name] for name in inserts.targets(table, statement.columns)]


def _writable(context: Context, name: Name, verb: str, needs: Sequence[Privilege]) -> Container:
    container = names.find(context, name, *needs)
    if container is None:
        raise names.missing(context, name)
    if container.model == _COLLECTION:
        context.take_time()
        from facetdb.sql.dml.documents import statements

        statements.collection(container, verb)
    elif container.model == _HIVE and verb == "COPY":
        said = f"COPY FROM cannot fill the Hive table {container}; use LOAD DATA, or copy into"
        raise Unsupported(f"{said} a table and INSERT from there").coded("42809")
    elif container.model not in (tables.MODEL, _HIVE):
        said = f"{verb} changes tables and collections, and {container} is"
        raise Unsupported(f"{said} {catalog.noun(container.model)}").coded("42809")
    return container
