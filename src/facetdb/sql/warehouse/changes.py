"""INSERT, UPDATE and DELETE, of a Hive table's rows. HiveQL's statements come to these too."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

from facetdb.core.catalog import Container
from facetdb.core.columns import Column, literal, quote
from facetdb.errors import QueryError, Unsupported
from facetdb.models.warehouse import partitions, rewriting, writing
from facetdb.models.warehouse import table as tables
from facetdb.models.warehouse.partitions import Partition
from facetdb.models.warehouse.table import HiveTable
from facetdb.sql import evaluation
from facetdb.sql.context import Context
from facetdb.sql.dialect import COMPILED
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.dml import inserts, selection
from facetdb.sql.names import INTERNAL
from facetdb.sql.reply import Reply
from facetdb.sql.syntax.changes import Change, Delete, Insert, Update


def change(context: Context, container: Container, statement: Change) -> Reply:
    table = tables.of(container)
    if statement.returning is not None or getattr(statement, "conflict", None):
        raise Unsupported(f"{table} is a Hive table, which takes no RETURNING or ON CONFLICT")
    if isinstance(statement, Insert):
        query = inserts.source_query(statement) if statement.query else _values(statement)
        listed = statement.columns
        if statement.by_name:
            listed = tuple(evaluation.describe(context, query, {}).names())
        return Reply("INSERT", stage(context, table, query, listed).publish())
    assert isinstance(statement, Update | Delete)
    return Reply(statement.tag, _rewrite(context, table, statement))


class Staged:
    """An insert whose files are written. Until it is published, nothing sees them."""

    def __init__(
        self,
        context: Context,
        table: HiveTable,
        written: writing.Written,
        replaced: Sequence[Partition],
    ) -> None:
        self._txn, self._table, self._written, self._replaced = (
            context.txn,
            table,
            written,
            replaced,
        )

    def clear(self) -> None:
        """Remove what it overwrites, ahead of `publish`."""
        writing.clear(self._txn, self._table, self._replaced)
        self._replaced = ()

    def publish(self) -> int:
        """Returns the number of rows."""
        writing.publish(self._txn, self._table, self._written, self._replaced)
        return self._written.rows


def stage(
    context: Context,
    table: HiveTable,
    query: str,
    listed: Sequence[str] | None = None,
    fixed: Mapping[str, str] = {},
    *,
    overwrite: bool = False,
) -> Staged:
    """Write a query's rows, whose columns are those `listed`, or else all that are not `fixed`.

    `fixed` has texts of partition columns, as `partitions.text_of` spells them. To `overwrite` is
    to replace the partitions that get rows, and the one that `fixed` names if it has all columns.
    The caller has checked the privileges: INSERT, and to overwrite, DELETE.
    """
    txn, partitioned = context.txn, table.definition.partitioned
    if overwrite:
        refuse_veiled(context, table)
    with closing(
        evaluation.tables(context, _arranged(context, table, query, listed, fixed))
    ) as rows:
        written = writing.write(txn, table, rows)
    replaced = list(written.files) if overwrite else []
    if len(fixed) == len(partitioned):
        named = writing.partition_for(txn, table, tuple(fixed[each.name] for each in partitioned))
        written.files.setdefault(named, [])
        replaced = [named] * overwrite
    return Staged(context, table, written, replaced)


def truncate(context: Context, table: HiveTable, chosen: Sequence[Partition] | None = None) -> None:
    """Remove the files of some partitions, or of all. The partitions stay."""
    refuse_truncating(context, table)
    every = partitions.every(context.txn, table.container) if chosen is None else chosen
    writing.clear(context.txn, table, every)


def refuse_truncating(context: Context, table: HiveTable) -> None:
    refuse_veiled(context, table)
    if table.definition.external:
        said = f"{table} is EXTERNAL, so its files are not the database's to TRUNCATE"
        raise Unsupported(said).coded("42809")


def refuse_veiled(context: Context, table: HiveTable) -> None:
    """Call it before anything is said of the partitions, some of which may be hidden."""
    if table.veil is not None:
        why = "replacing its rows would destroy what is hidden in them"
        raise table.veil.refusal(context.txn, why)


def targets(
    table: HiveTable, listed: Sequence[str] | None, fixed: Mapping[str, str]
) -> list[Column]:
    """The columns that a query's go to."""
    if listed is None:
        return [column for column in table.columns if column.name not in fixed]
    columns = [table.column(name) for name in listed]
    if len({*(column.name for column in columns), *fixed}) < len(columns) + len(fixed):
        raise QueryError("a column is named more than once").coded("42701")
    return columns


def _arranged(
    context: Context,
    table: HiveTable,
    query: str,
    listed: Sequence[str] | None,
    fixed: Mapping[str, str],
) -> str:
    """A query with all of the table's columns, in their order and of their types."""
    given, width = targets(table, listed, fixed), len(evaluation.names_of(context, query))
    if width != len(given):
        names = ", ".join(column.name for column in given)
        raise QueryError(f"INSERT has {width} values for the {len(given)} of {table}: {names}")
    values = {column.name: f"c{at}" for at, column in enumerate(given)}
    values |= {name: literal(text) for name, text in fixed.items() if text != partitions.NULL}
    selected = (f"{_cast(values.get(c.name, 'NULL'), c)} AS {quote(c.name)}" for c in table.columns)
    order = table.definition.buckets.order if table.definition.buckets else ()
    places = {column.name: at for at, column in enumerate(table.columns, start=1)}
    keys = (
        f"{places[name]} {'DESC NULLS LAST' if down else 'NULLS FIRST'}" for name, down in order
    )
    aliases = ", ".join(f"c{at}" for at in range(width))
    ordering = f" ORDER BY {', '.join(keys)}" if order else ""
    head = f"SELECT {COMPILED}" if query.startswith(f"SELECT {COMPILED}") else "SELECT"
    return f"{head} {', '.join(selected)} FROM ({query}\n) AS given({aliases}){ordering}"


def _cast(value: str, column: Column) -> str:
    return f"CAST({value} AS {duck_type(column.type)})"


def _values(statement: Insert) -> str:
    rows = (
        ", ".join(f"{cell.text}\n" if cell else "NULL" for cell in row) for row in statement.rows
    )
    return f"{statement.prefix}VALUES ({'), ('.join(rows)})"


def _rewrite(context: Context, table: HiveTable, statement: Update | Delete) -> int:
    assigned = dict(_assigned(table, statement)) if isinstance(statement, Update) else None
    if assigned is not None and len(assigned) < len(statement.assignments):  # type: ignore[union-attr]
        raise QueryError("SET names a column more than once")
    names = None if assigned is None else list(assigned)
    rewriting.check(context.txn, table, names)
    query = selection.query(statement, list((assigned or {}).values()))
    found = evaluation.spooled(context, f"{query}\nORDER BY 1", {selection.TARGET: table})
    scan = context.scans[table.container.id, (INTERNAL, selection.TARGET)]
    return rewriting.rewrite(context.txn, table, scan.splits, found.read(), names)


def _assigned(table: HiveTable, statement: Update) -> Iterator[tuple[str, str]]:
    for (name, *fields), value in statement.assignments:
        if fields:
            raise Unsupported(f"SET cannot change one field of {name}; give its whole value")
        selection.refuse_sets(value.text if value else "")
        column = table.column(name)
        yield column.name, _cast(f"({value.text}\n)" if value else "NULL", column)
