"""The view of a Hive table for one statement.

Its files are decoded here and streamed, since a confined DuckDB may open none of them. The owner's
reads local Parquet by itself, where it can only get the same values, and does that sooner.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

import pyarrow as pa

from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import BIGINT, INTEGER_BITS, Column, ColumnType, literal, quote
from facetdb.core.spelling import quantity
from facetdb.errors import Error
from facetdb.models.warehouse import partitions, places, reading
from facetdb.models.warehouse.cache import Cache
from facetdb.models.warehouse.formats import parquet, typed
from facetdb.models.warehouse.table import HiveTable, Split
from facetdb.sql.context import Context
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.duck import streams
from facetdb.sql.duck.views import Feed, View
from facetdb.sql.names import KEY_NAME
from facetdb.sql.reading.mentions import Mention
from facetdb.sql.warehouse import pruning

_NOT_FOR_DUCKDB = set("*?[")


def planned(
    context: Context, table: HiveTable, mentions: Sequence[Mention], *, keyed: bool, empty: bool
) -> tuple[View, str]:
    """The view, and what EXPLAIN says of it. If it is `keyed`, a row's key is its `PLACE`."""
    every = [] if empty else partitions.every(context.txn, table.container)
    splits = [] if empty else pruning.splits(context, table, mentions, every)
    scan = reading.Scan(context.txn.store, table, splits)
    if not empty:
        context.scans[table.container.id, mentions[0].slot] = scan
    detail = quantity(len(splits), "file")
    if table.definition.partitioned:
        detail += f" in {len({each.partition for each in splits}):,} of {len(every):,} partitions"
    feed = None if keyed else _direct(context, table, splits)
    view = streams.fed(table, feed) if feed else _streamed(scan, keyed)
    return view, "of what you may see" if table.veil else detail


def _streamed(scan: reading.Scan, keyed: bool) -> View:
    columns = [*[Column(KEY_NAME, BIGINT)] * keyed, *scan.table.columns]
    names = [*[reading.PLACE] * keyed, *(column.name for column in scan.table.columns)]
    types = [arrow_type(column.type) for column in columns]
    return streams.view(scan.table, columns, types, lambda at: scan.read([names[n] for n in at]))


def _direct(context: Context, table: HiveTable, splits: Sequence[Split]) -> Feed | None:
    store, splits = context.txn.store, [each for each in splits if each.file.size]
    if table.definition.format.name != "parquet" or context.is_confined or not splits:
        return None
    if table.veil is not None or table.container.id in store.local(Cache).chosen:
        return None
    paths = [places.url(store, each.file.at) for each in splits]
    if not all(places.is_local(path) and _NOT_FOR_DUCKDB.isdisjoint(path) for path in paths):
        return None
    try:
        schemas = [_schema(path, each.file.stamp) for path, each in zip(paths, splits, strict=True)]
    except (OSError, Error):
        return None
    selects = []
    for schema, run in groupby(zip(schemas, paths, splits, strict=True), lambda each: each[0]):
        _, named, its_splits = zip(*run, strict=True)
        if (listed := _select_list(table, schema, its_splits)) is None:
            return None
        files = ", ".join(map(literal, named))
        selects.append(f"SELECT {listed} FROM read_parquet([{files}], hive_partitioning = false)")
    return Feed(" UNION ALL ".join(selects), intact=lambda: all(map(os.path.exists, paths)))


@lru_cache(maxsize=1 << 14)
def _schema(path: str, stamp: str) -> pa.Schema:
    with open(path, "rb") as stream:
        return parquet.opened(stream, path).schema_arrow


def _select_list(table: HiveTable, schema: pa.Schema, splits: Sequence[Split]) -> str | None:
    folded = {name.casefold() for name in schema.names}
    if len(folded) < len(schema) or "file_index" in folded:
        return None
    held, values = typed.matched(schema.names, table.definition.stored), []
    for name, kind, _ in table.definition.stored:
        if name in held and not _is_alike(schema.field(held[name]).type, kind):
            return None
        values.append(quote(held[name]) if name in held else "NULL")
    for at, column in enumerate(table.definition.partitioned):
        texts = [each.partition.texts[at] for each in splits]
        spelled = ["NULL" if text == partitions.NULL else literal(text) for text in texts]
        listed = f"CAST([{', '.join(spelled)}] AS {duck_type(column.type)}[])"
        values.append(
            f"{listed}[CAST(file_index AS BIGINT) + 1]" if len({*texts}) > 1 else spelled[0]
        )
    pairs = zip(values, table.columns, strict=True)
    return ", ".join(f"CAST({v} AS {duck_type(c.type)}) AS {quote(c.name)}" for v, c in pairs)


def _is_alike(held: pa.DataType, kind: ColumnType) -> bool:
    """Whether DuckDB's CAST is sure to do what `typed.conformed` does."""
    members = [member for _, member in kind.members]
    if kind.name == "LIST":
        return pa.types.is_list(held) and _is_alike(held.value_type, members[0])
    if kind.name == "MAP":
        is_map = pa.types.is_map(held)
        return is_map and all(map(_is_alike, (held.key_type, held.item_type), members))
    if kind.name == "STRUCT":
        names = [name for name, _ in kind.members]
        is_same = pa.types.is_struct(held) and [each.name for each in held] == names
        return is_same and all(map(_is_alike, (each.type for each in held), members))
    if kind.name in INTEGER_BITS:
        return bool(pa.types.is_signed_integer(held) and held.bit_width <= INTEGER_BITS[kind.name])
    return kind.name != "CHAR" and bool(held == arrow_type(kind))
