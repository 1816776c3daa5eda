"""What TRUNCATE, ALTER TABLE and COMMENT do to a Hive table. Each says whether it named one."""

from __future__ import annotations

from facetdb.core.access import DEFINE, DELETE
from facetdb.core.catalog import Container
from facetdb.errors import Unsupported
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.ddl import renaming
from facetdb.sql.syntax.definitions import Alter, Comment

_MODEL = "hive"
"""The model itself is imported only for one of its tables."""


def truncate(context: Context, name: Name) -> bool:
    container = names.find(context, name, DELETE)
    if container is None or container.model != _MODEL:
        return False
    context.take_time()
    from facetdb.models.warehouse import table as tables
    from facetdb.sql.warehouse import changes

    changes.truncate(context, tables.of(container))
    return True


def alter(context: Context, statement: Alter) -> bool:
    container, action = names.find(context, statement.name, DEFINE), statement.actions[0]
    if container is None or container.model != _MODEL:
        return False
    if action.kind != "RENAME":
        said = f"{container} is a Hive table, which this dialect only renames; alter it in HiveQL"
        raise Unsupported(said).coded("42809")
    renaming.container(context, container, action.value)
    return True


def comment(context: Context, container: Container, statement: Comment) -> bool:
    if container.model != _MODEL:
        return False
    context.take_time()
    from facetdb.models.warehouse import lifecycle
    from facetdb.models.warehouse import table as tables
    from facetdb.sql.hive import properties

    table = tables.of(container)
    column = statement.column and table.column(statement.column).name
    changed = properties.commented(table.definition, column, statement.text)
    lifecycle.redefine(context.txn, table, changed)
    return True
