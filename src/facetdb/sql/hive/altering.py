"""ALTER TABLE, MSCK REPAIR and TRUNCATE. None of them moves or rewrites a file."""

from __future__ import annotations

from collections.abc import Callable

from facetdb.core.access import DEFINE, DELETE
from facetdb.core.columns import VARCHAR, Column
from facetdb.errors import AlreadyExists, Unsupported
from facetdb.models.tables import views
from facetdb.models.warehouse import lifecycle, partitions
from facetdb.models.warehouse.table import HiveTable
from facetdb.sql import ddl, names
from facetdb.sql.context import LOCATIONS, Context
from facetdb.sql.ddl import viewing
from facetdb.sql.hive import creating, naming, properties
from facetdb.sql.hive.syntax.definitions import Alter, Repair, Truncate
from facetdb.sql.reply import Reply
from facetdb.sql.syntax import definitions as sql
from facetdb.sql.syntax.definitions import Action
from facetdb.sql.warehouse import changes, guards

REPAIRED = [Column("change", VARCHAR)]


def alter(context: Context, statement: Alter) -> None:
    action = statement.action
    if action.kind == "RENAME":
        _rename(context, statement)
    else:
        ACTIONS[action.kind](context, naming.table(context, statement.name, DEFINE), action)


def repair(context: Context, statement: Repair) -> Reply:
    table = naming.table(context, statement.name, DEFINE)
    lines = lifecycle.repair(context.txn, table, add=statement.add, drop=statement.drop)
    return Reply("SELECT", len(lines), REPAIRED, [(line,) for line in lines])


def truncate(context: Context, statement: Truncate) -> None:
    if not statement.spec:
        ddl.run(context, sql.Truncate((statement.name,), restart=False, cascade=False))
        return
    table = naming.table(context, statement.name, DELETE)
    changes.refuse_truncating(context, table)
    every = partitions.every(context.txn, table.container)
    chosen = naming.matching(context, table, statement.spec, every)
    if not chosen and len(statement.spec) == len(table.definition.partitioned):
        raise naming.no_partition(context, table, statement.spec)
    changes.truncate(context, table, chosen)


def _rename(context: Context, statement: Alter) -> None:
    namespace, name = statement.action.value
    if (container := names.find(context, statement.name, DEFINE)) is None:
        raise names.missing(context, statement.name)
    if namespace and namespace.casefold() != container.namespace.casefold():
        raise Unsupported(f"RENAME TO cannot move {container} to another database")
    kind = "VIEW" if container.model == views.MODEL else statement.tag.split()[1]
    plain = sql.Alter(kind, statement.name, False, (Action("RENAME", value=name),))
    plain.tag = statement.tag
    ddl.run(context, plain)


def _add_partitions(context: Context, table: HiveTable, action: Action) -> None:
    for spec, written in action.value:
        texts = naming.whole(context, table, spec)
        folder = None if written is None else naming.location(context, written)
        if partitions.find(context.txn, table.container, texts) is None:
            lifecycle.add_partition(context.txn, table, texts, folder)
        elif not action.lenient:
            name = partitions.name(table.definition.partitioned, texts)
            raise AlreadyExists(f"{table} already has the partition {name}").coded("42710")


def _drop_partitions(context: Context, table: HiveTable, action: Action) -> None:
    every, doomed = partitions.every(context.txn, table.container), []
    for spec in action.value:
        if not ((found := naming.matching(context, table, spec, every)) or action.lenient):
            raise naming.no_partition(context, table, spec)
        doomed += found
    lifecycle.drop_partitions(context.txn, table, list(dict.fromkeys(doomed)))


def _set_location(context: Context, table: HiveTable, action: Action) -> None:
    txn, (spec, written) = context.txn, action.value
    folder = naming.location(context, written)
    if spec:
        if (
            partitions.find(txn, table.container, texts := naming.whole(context, table, spec))
            is None
        ):
            raise naming.no_partition(context, table, spec)
        lifecycle.add_partition(txn, table, texts, folder)
        return
    listed = partitions.every(txn, table.container) if table.definition.partitioned else []
    moved = lifecycle.redefine(txn, table, table.definition._replace(location=folder))
    for partition in listed:  # As in Hive, they stay where they are.
        partitions.add(txn, moved.container, *partition)


def _add_columns(context: Context, table: HiveTable, action: Action) -> None:
    (columns, comments), old = action.value, table.definition
    new = old._replace(stored=old.stored + columns, comments={**old.comments, **comments})
    creating.check_names(new.columns)
    lifecycle.redefine(context.txn, table, new)
    for column in columns:
        viewing.follow_column(context, table.container, column.name, None)


def _set_properties(context: Context, table: HiveTable, action: Action) -> None:
    new = properties.with_properties(old := table.definition, action.value)
    if (new.external, new.borrowed) != (old.external, old.borrowed):  # Whose the files are.
        guards.require(context, LOCATIONS)
    lifecycle.redefine(context.txn, table, new)


def _unset_properties(context: Context, table: HiveTable, action: Action) -> None:
    new = properties.without(table.definition, action.value, if_exists=action.lenient)
    lifecycle.redefine(context.txn, table, new)


def _set_options(context: Context, table: HiveTable, action: Action) -> None:
    format = properties.with_options(table.definition.format, action.value)
    lifecycle.redefine(context.txn, table, table.definition._replace(format=format))


ACTIONS: dict[str, Callable[[Context, HiveTable, Action], None]] = {
    "ADD PARTITION": _add_partitions,
    "DROP PARTITION": _drop_partitions,
    "SET LOCATION": _set_location,
    "ADD COLUMNS": _add_columns,
    "SET TBLPROPERTIES": _set_properties,
    "UNSET TBLPROPERTIES": _unset_properties,
    "SET SERDEPROPERTIES": _set_options,
}
