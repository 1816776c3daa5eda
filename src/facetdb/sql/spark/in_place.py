"""Which files of a Hive table Spark may read where they lie.

Those are the ones in which it can only find the rows that `warehouse.formats` finds. Text is never
among them: Spark has no reader with Hive's rules for it, and would not count what does not parse.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO

import pyarrow as pa

from facetdb.core.columns import Column, ColumnType
from facetdb.core.store import Store
from facetdb.errors import Error
from facetdb.models.warehouse import partitions, places
from facetdb.models.warehouse.definition import Definition, leaves
from facetdb.models.warehouse.formats import parquet
from facetdb.models.warehouse.table import HiveTable, Split
from facetdb.sql.spark import spelling
from facetdb.sql.spark.cluster import Cluster

_READERS = 16
_OLD_CALENDAR = {b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96"}


def readable(
    cluster: Cluster,
    store: Store,
    table: HiveTable,
    splits: Sequence[Split],
    columns: Sequence[Column],
) -> list[Split]:
    definition = table.definition
    if table.veil is not None or definition.format.name not in _FORMATS:
        return []
    stored = [column for column in columns if column in definition.stored]
    read_schema, unlike = _FORMATS[definition.format.name]
    if any(leaf.name in unlike for column in stored for leaf in leaves(column.type)):
        return []
    if any(column.type.name == "CHAR" for column in columns):  # We take off its padding.
        return []
    named = [
        each
        for each in splits
        if _is_in_view(definition, each) and cluster.reaches(places.url(store, each.file.at))
    ]
    with ThreadPoolExecutor(_READERS) as pool:
        verdicts = list(pool.map(partial(_has_columns, store, read_schema, stored), named))
    return [each for each, verdict in zip(named, verdicts, strict=True) if verdict]


def _is_in_view(definition: Definition, split: Split) -> bool:
    """Whether it has its public name, in the folder whose name gives its partition's values."""
    folder, _, name = split.file.at.rpartition("/")
    if not split.file.size or split.file.at != split.file.location or ":" in name:
        return False
    if not definition.partitioned:
        return not places.is_hidden(name)
    usual = partitions.name(definition.partitioned, split.partition.texts)
    return folder == f"{definition.location}/{usual}"


def _has_columns(
    store: Store,
    read_schema: Callable[[IO[bytes]], pa.Schema | None],
    columns: Sequence[Column],
    split: Split,
) -> bool:
    try:
        with places.reading(store, [split.file.at]) as stream:
            schema = read_schema(stream)
    except (Error, OSError, pa.ArrowException):  # Staging it will tell what is wrong.
        return False
    held = {each.name.casefold(): spelling.of_arrow(each.type) for each in schema or ()}
    if schema is None or len(held) < len(schema):
        return False
    return all(_is_alike(held.get(name.casefold()), kind) for name, kind, _ in columns)


def _is_alike(held: ColumnType | None, declared: ColumnType) -> bool:
    if held is None or any(not leaf.name.isupper() for leaf in leaves(held)):
        return False
    return spelling.type_name(held).lower() == spelling.type_name(declared).lower()


def _of_parquet(stream: IO[bytes]) -> pa.Schema | None:
    file = parquet.opened(stream, "")
    return file.schema_arrow if _OLD_CALENDAR.isdisjoint(file.metadata.metadata or ()) else None


def _of_orc(stream: IO[bytes]) -> pa.Schema | None:
    from pyarrow import orc

    schema = orc.ORCFile(stream).schema
    return None if "originalTransaction" in schema.names else schema


_FORMATS = {"parquet": (_of_parquet, ()), "orc": (_of_orc, ("DATE", "TIMESTAMP"))}
"""Each with the types that Spark reads otherwise: in Java's own zone, and its older calendar."""
