"""INSERT, LOAD DATA, UPDATE and DELETE.

All the INSERTs of a statement see the tables as they were before it: each one's rows are set aside
first, and only then does any of them change its target.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from facetdb.core.access import DELETE, INSERT, SELECT, UPDATE
from facetdb.core.catalog import Container
from facetdb.core.columns import Column
from facetdb.errors import InvalidArgument, QueryError, Unsupported
from facetdb.models.warehouse import lifecycle, loading, partitions, places, writing
from facetdb.models.warehouse import table as tables
from facetdb.models.warehouse.definition import MODEL, Definition
from facetdb.models.warehouse.table import HiveTable
from facetdb.sql import evaluation, names
from facetdb.sql.context import SPARK, Context
from facetdb.sql.dml import targets
from facetdb.sql.hive import creating, naming, queries, sharing
from facetdb.sql.hive.syntax.changes import Insert, Load, Rewrite, ToDirectory, ToTable
from facetdb.sql.lowering import lowered
from facetdb.sql.reply import Reply
from facetdb.sql.syntax import changes as sql
from facetdb.sql.syntax.common import HIVE, Expression
from facetdb.sql.syntax.policies import Text
from facetdb.sql.warehouse import changes


class Pending(NamedTuple):
    """An INSERT whose rows are set aside."""

    publish: Callable[[], int]
    clear: Callable[[], None] = lambda: None
    """Removes what it overwrites. All do that first, so that none removes another's rows."""


class _IntoFiles(NamedTuple):
    table: HiveTable
    listed: Sequence[str] | None
    fixed: Mapping[str, str]
    overwrite: bool
    is_needless: bool
    """Whether IF NOT EXISTS has found its partition."""

    def columns(self, context: Context) -> Sequence[Column]:
        return changes.targets(self.table, self.listed, self.fixed)

    def stage(self, context: Context, query: str, *, alone: bool) -> Pending:
        kinds = [column.type for column in self.columns(context)]
        if len(evaluation.names_of(context, query)) == len(kinds):  # Or `stage` explains.
            query = queries.assigned(context, query, kinds)
        staged = changes.stage(
            context, self.table, query, self.listed, self.fixed, overwrite=self.overwrite
        )
        return Pending(staged.publish, staged.clear)


class _IntoRecords(NamedTuple):
    container: Container
    listed: tuple[str, ...] | None

    def columns(self, context: Context) -> Sequence[Column]:
        known = {each.name.casefold(): each for each in targets.columns_of(context, self.container)}
        named = [name.casefold() for name in self.listed or known]
        return [known[name] for name in named] if known.keys() >= {*named} else []

    def stage(self, context: Context, query: str, *, alone: bool) -> Pending:
        query = query if alone else f"FROM {sharing.kept(context, query)}"
        place = self.container.namespace, self.container.name
        statement = sql.Insert("", place, place[1], None, self.listed, query=query)
        return Pending(lambda: targets.change(context, statement).rowcount or 0)


class _IntoDirectory(NamedTuple):
    definition: Definition

    def columns(self, context: Context) -> Sequence[Column]:
        return []

    def stage(self, context: Context, query: str, *, alone: bool) -> Pending:
        columns = creating.selected(context, query)
        if len({column.name.casefold() for column in columns}) < len(columns):
            columns = [Column(f"_col{at}", column.type) for at, column in enumerate(columns)]
        definition = self.definition._replace(stored=tuple(columns))
        query = queries.assigned(context, query, [column.type for column in columns])
        query = query if alone else f"FROM {sharing.kept(context, query)}"

        def publish() -> int:
            with closing(evaluation.tables(context, query)) as rows:
                return writing.to_directory(context.txn, definition, rows)

        return Pending(publish)


Target = _IntoFiles | _IntoRecords | _IntoDirectory


def insert(context: Context, statement: Insert) -> int:
    found = [(branch, target(context, branch.target)) for branch in statement.branches]
    _refuse_overlaps([each for _, each in found])
    found = [
        pair for pair in found if not (isinstance(pair[1], _IntoFiles) and pair[1].is_needless)
    ]
    branches, alone = [branch for branch, _ in found], len(found) < 2
    if alone or context.client.engine == SPARK:
        texts = (lowered(context, statement.query(branch), HIVE) for branch in branches)
    else:
        texts = sharing.compiled(context, statement, branches)
    pending = [
        each.stage(context, text, alone=alone) for (_, each), text in zip(found, texts, strict=True)
    ]
    for each in pending:
        each.clear()
    return sum(each.publish() for each in pending)


def target(context: Context, written: ToTable | ToDirectory) -> Target:
    """It checks the privileges, so call it before anything is read or run."""
    if isinstance(written, ToDirectory):
        folder = _location(context, written.location, local=written.local)
        lifecycle.refuse_shared(context.txn, folder)
        return _IntoDirectory(Definition((), folder, written.format, external=True))
    container = names.find(context, written.name, INSERT, *[DELETE] * written.overwrite)
    if container is None:
        raise names.missing(context, written.name)
    if container.model == MODEL:
        return _into_files(context, tables.of(container), written)
    targets.of(context, sql.Insert("", written.name, "", None))
    if written.overwrite or written.spec:
        raise Unsupported(
            f"OVERWRITE and PARTITION are for Hive tables, and {container} is none; "
            "use DELETE and INSERT INTO, which can be one transaction"
        ).coded("42809")
    return _IntoRecords(container, written.columns)


def load(context: Context, statement: Load) -> None:
    name, overwrite, spec, *_ = statement.target
    table = naming.table(context, name, INSERT, *[DELETE] * overwrite)
    source = _location(context, statement.location, local=statement.local)
    texts = naming.whole(context, table, spec)
    loading.load(context.txn, table, source, texts, move=not statement.local, overwrite=overwrite)


def rewrite(context: Context, statement: Rewrite) -> Reply:
    context.require_local(statement.tag)
    return targets.change(context, plain(context, statement))


def plain(context: Context, statement: Rewrite, *, empty: bool = False) -> sql.Update | sql.Delete:
    """The same in FacetDB's own SQL. A script in it runs now; with `empty`, it is refused."""
    name, alias = statement.name, statement.alias
    container = names.find(context, name, SELECT, UPDATE if statement.assignments else DELETE)
    if container is None:
        raise names.missing(context, name)

    def compiled(text: str, column: str = "") -> Expression:
        if empty and queries.scripts_in(f"SELECT {text}"):
            raise Unsupported(f"EXPLAIN {statement.tag} is not supported with a script")
        kind = tables.of(container).column(column).type if column and is_hive else None
        return Expression(queries.expression(context, text, name, alias, kind), None)

    is_hive, where = container.model == MODEL, None
    if statement.where:
        where = compiled(statement.where)
    if not statement.assignments:
        return sql.Delete("", name, alias, None, "", where)
    listed = (sql.Assignment((each,), compiled(text, each)) for each, text in statement.assignments)
    return sql.Update("", name, alias, None, "", where, tuple(listed))


def _into_files(context: Context, table: HiveTable, written: ToTable) -> _IntoFiles:
    fixed, listed = naming.fixed(context, table, written.spec), written.columns
    named = [term.column for term in naming.terms(context, table, written.spec)]
    dynamic = [name for name in named if name not in fixed]
    ordered = [each.name for each in table.definition.partitioned if each.name in dynamic]
    if listed is not None:
        given = {name.casefold() for name in listed}
        listed = (*listed, *(name for name in dynamic if name.casefold() not in given))
    elif dynamic != ordered:
        raise QueryError(f"name the partition columns in the table's order: {', '.join(ordered)}")
    if written.overwrite:
        changes.refuse_veiled(context, table)
    texts = naming.whole(context, table, written.spec) if written.if_missing else ()
    is_there = bool(texts and partitions.find(context.txn, table.container, texts))
    return _IntoFiles(table, listed, fixed, written.overwrite, is_there)


def _location(context: Context, written: Text, *, local: bool) -> str:
    location = naming.location(context, written)
    if local and not places.is_local(location):
        raise InvalidArgument(f"{location} is not LOCAL; leave that word out")
    return location


def _refuse_overlaps(found: Sequence[Target]) -> None:
    folders = [each.definition.location for each in found if isinstance(each, _IntoDirectory)]
    for at, folder in enumerate(folders):
        if any(places.is_within(folder, other) for other in folders[:at] + folders[at + 1 :]):
            raise InvalidArgument("each INSERT OVERWRITE DIRECTORY needs a folder of its own")
