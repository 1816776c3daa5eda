"""A table of one snapshot as files that Spark can read: its own, or a staged copy.

Rows are staged only as `evaluation` or a veiled scan gives them, so Spark gets nothing hidden.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import reduce
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from facetdb.core.access import SELECT
from facetdb.core.arrow_types import arrow_type
from facetdb.core.catalog import Container
from facetdb.core.columns import Column, backticked, fold, quote
from facetdb.models.tables.language.cursor import Name
from facetdb.models.warehouse import definition as definitions
from facetdb.models.warehouse import partitions, places, reading
from facetdb.models.warehouse import table as hive_tables
from facetdb.models.warehouse.table import HiveTable, Split
from facetdb.sql import evaluation, names
from facetdb.sql.context import Context
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.duck.answers import stored_type
from facetdb.sql.duck.streams import Spool
from facetdb.sql.query import Query
from facetdb.sql.reading import mentions
from facetdb.sql.reading.mentions import Mention
from facetdb.sql.spark import in_place, spelling
from facetdb.sql.spark.faults import Unreadable
from facetdb.sql.spark.holdings import Cached
from facetdb.sql.spark.staging import Folder
from facetdb.sql.spark.work import Work
from facetdb.sql.warehouse import pruning

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Need(NamedTuple):
    """How much of a table a query can depend on."""

    name: Name
    columns: Collection[str] | None = None
    """Folded, and perhaps with other words among them. None is all."""
    mentions: Sequence[Mention] = ()
    """All of them, if they are known: their conditions rule out partitions."""

    def among(self, columns: Sequence[Column]) -> list[Column]:
        return [c for c in columns if self.columns is None or fold(c.name) in self.columns]


class Files(NamedTuple):
    format: str
    urls: Sequence[str]
    held: Sequence[Column]
    """The relation's columns, under the names that they have there."""
    base: str = ""
    """The folder beneath which the names of folders give values."""


class Relation:
    def __init__(self, names: Sequence[str], parts: Sequence[Files]) -> None:
        self._names, self._parts = names, parts
        self._identity = os.urandom(8).hex()

    def frame(self, work: Work, *, naive: str = "TIMESTAMP") -> DataFrame:
        listed = (
            scan.selectExpr(*(backticked(column.name) for column in part.held))
            for part, scan in zip(self._parts, self.scans(work, naive), strict=True)
        )
        return reduce(lambda one, other: one.union(other), listed).toDF(*self._names)

    def scans(self, work: Work, naive: str = "TIMESTAMP") -> Iterator[DataFrame]:
        """Spark's cache knows a scan by its files and its options, so one option is our own."""
        session, for_hadoop = work.session, work.cluster.for_hadoop
        for format, urls, held, base in self._parts:
            schema = (
                f"{backticked(c.name)} {spelling.type_name(c.type, naive=naive)}" for c in held
            )
            options = {"facetdb": self._identity, "__globPaths__": "false"}
            options |= {"basePath": for_hadoop(base)} if base else {"recursiveFileLookup": "true"}
            reader = session.read.format(format).schema(", ".join(schema)).options(**options)
            scan = reader.load([*map(for_hadoop, urls)])
            listed = scan._jdf.queryExecution().analyzed().relation().inputFiles()
            if len(listed) != len(urls):  # It passes over one that has just gone.
                raise Unreadable(f"Spark does not find all of {urls[0]} and the files beside it")
            yield scan


def of(work: Work, context: Context, need: Need, *, directly: bool = True) -> Relation:
    """Unless it may be read `directly`, all of it is staged."""
    container = names.find(context, need.name, SELECT)
    if container is not None and container.id in work.cluster.holdings.chosen and directly:
        return _cached(work, context, need.name, container)
    if container is None or container.model != definitions.MODEL:
        return staged(work.folder, context, need)
    table = hive_tables.of(container)
    every = partitions.every(context.txn, container)
    if need.mentions:
        splits = pruning.splits(context, table, need.mentions, every)
    else:
        splits = table.splits(context.txn, every)
    columns = need.among(table.columns) or [table.columns[-1]]
    return _of_files(work, work.folder, context, table, splits, columns, directly)


def mentions_of(context: Context, query: Query, name: Name) -> list[Mention]:
    """Where a query names this container, in any spelling. There are none if some may not be it."""
    container = names.find(context, name, SELECT)
    alike = [each for each in mentions.of(query) if fold(each.name[1]) == fold(name[1])]
    if container is None or any(each.optional for each in alike):
        return []
    found = mentions.containers(context, query)
    return [mention for mention, named in found if named.id == container.id]


def staged(folder: Folder, context: Context, need: Need) -> Relation:
    with closing(evaluation.tables(context, _select(context, need))) as batches:
        return of_rows(folder, batches)


def of_rows(folder: Folder, batches: Iterable[pa.Table]) -> Relation:
    """There must be a batch, which may be empty."""
    rest = iter(batches)
    first = next(rest)
    return Relation(first.column_names, [_written(folder, first.schema, chain([first], rest))])


def _select(context: Context, need: Need) -> str:
    source, listed = names.spelled(need.name), []
    described = evaluation.describe(context, f"SELECT * FROM {source}", {})
    for name, held in zip(described.names(), described.types, strict=True):
        kind = stored_type(held, lenient=True)
        if need.among([Column(name, kind)]):
            # A NUMERIC has the places of its values, which no description knows.
            is_ready = "DECIMAL" in str(held) and spelling.portable(kind) == kind
            cast = f"CAST({quote(name)} AS {duck_type(spelling.portable(kind))})"
            listed.append(f"{quote(name) if is_ready else cast} AS {quote(name)}")
    return f"SELECT {', '.join(listed) or 'true AS facetdb_row'} FROM {source}"


def _written(folder: Folder, schema: pa.Schema, batches: Iterable[pa.Table]) -> Files:
    held = [Column(f"c{at}", spelling.of_arrow(each)) for at, each in enumerate(schema.types)]
    numbered = (batch.rename_columns([column.name for column in held]) for batch in batches)
    return Files("parquet", folder.write(numbered), held)


def _of_files(
    work: Work,
    folder: Folder,
    context: Context,
    table: HiveTable,
    splits: Sequence[Split],
    columns: Sequence[Column],
    directly: bool,
) -> Relation:
    store, definition, parts = context.txn.store, table.definition, []
    wanted = [column.name for column in columns]
    direct = in_place.readable(work.cluster, store, table, splits, columns) if directly else []
    if direct:
        urls = [places.url(store, each.file.at) for each in direct]
        base = places.url(store, definition.location) if definition.partitioned else ""
        parts.append(Files(definition.format.name, urls, columns, base))
    taken = set(direct)
    if (rest := [each for each in splits if each not in taken and each.file.size]) or not parts:
        scan = context.scans[table.container.id, folder.url] = reading.Scan(store, table, rest)
        schema = pa.schema([(column.name, arrow_type(column.type)) for column in columns])
        rows = (each.cast(schema) for each in _spending(context, scan.read(wanted)))
        parts.append(_written(folder, schema, chain([schema.empty_table()], rows)))
    return Relation(wanted, parts)


def _spending(context: Context, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
    for batch in batches:
        context.spend(len(batch))
        yield batch


def _cached(work: Work, context: Context, name: Name, container: Container) -> Relation:
    """A Hive table is known to be the same by its files, and any other by its rows."""
    make: Callable[[Folder], Relation]
    version: object
    if container.model == definitions.MODEL:
        table = hive_tables.of(container)
        splits = table.splits(context.txn)
        version = table.definition, [(part, file.at, file.stamp) for part, file in splits]

        def make(folder: Folder) -> Relation:
            return _of_files(work, folder, context, table, splits, table.columns, True)
    else:
        rows = evaluation.spooled(context, _select(context, Need(name)))
        version = _digest(rows)

        def make(folder: Folder) -> Relation:
            return of_rows(folder, rows.read())

    def persisted() -> Cached:
        folder = work.lasting_folder()
        try:
            relation = make(folder)
            return Cached(version, relation, folder, [s.persist() for s in relation.scans(work)])
        except BaseException:
            folder.remove()
            raise

    sight = getattr(container.veil, "sight", None)
    holdings = work.cluster.holdings
    entry = holdings.take((container.id, sight), version, persisted)
    work.at_end(holdings.release, entry)
    return entry.relation


def _digest(rows: Spool) -> bytes:
    digest = hashlib.sha256()
    for batch in rows.read():
        digest.update(batch.schema.serialize())
        for each in batch.to_batches():
            digest.update(each.serialize())
    return digest.digest()
