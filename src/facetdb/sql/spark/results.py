"""Spark's answer as rows that the rest of the statement reads, named and typed as it is locally."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from facetdb.core.columns import Column, ColumnType, quote
from facetdb.errors import Unsupported
from facetdb.sql.context import Context
from facetdb.sql.duck.answers import Answer, stored_type
from facetdb.sql.duck.streams import Spool
from facetdb.sql.spark import spelling
from facetdb.sql.spark.work import Work

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def kept(work: Work, context: Context, frame: DataFrame, local: Answer) -> str:
    """Run it, and give the query that stands for its rows. `local` describes it."""
    from pyspark.sql.functions import col

    if len(frame.schema) != len(local.types):
        raise _unlike(f"{len(frame.schema)} columns", f"{len(local.types)}")
    kinds = [stored_type(each, lenient=True) for each in local.types]
    numbered = frame.toDF(*(f"c{at}" for at in range(len(kinds))))
    pairs = list(zip(numbered.schema, kinds, strict=True))
    writable = numbered.select([col(f.name).cast(_writable(f.dataType, k)) for f, k in pairs])
    batches = work.fetch(writable)
    spool = Spool(context.txn.store, (_conformed(batch, kinds) for batch in batches))
    held = [
        Column(f"c{at}", _with_places(kind, spelling.of_arrow(arrow)))
        for at, (kind, arrow) in enumerate(zip(kinds, spool.types, strict=True))
    ]
    listed = [
        f"{f'CAST({c.name} AS HUGEINT)' if duck.id == 'hugeint' else c.name} AS {quote(name)}"
        for c, duck, name in zip(held, local.types, local.names(), strict=True)
    ]
    source = context.keep(spool.view("Spark's result", held))
    # A query that divides decimals shows them without the zeros that only their scale put there.
    return f"SELECT {', '.join(listed)} FROM {source}{' WHERE 1.0 / 1 = 1' * bool(local.padded)}"


def _writable(held: Any, kind: ColumnType) -> Any:
    """A type with the same values that Parquet has, and with our names for its fields."""
    from pyspark.sql import types

    members = [member for _, member in kind.members]
    if isinstance(held, types.NullType):
        return types.DataType.fromDDL(spelling.type_name(kind))
    if isinstance(held, types.ArrayType) and kind.name == "LIST":
        return types.ArrayType(_writable(held.elementType, members[0]))
    if isinstance(held, types.MapType) and kind.name == "MAP":
        return types.MapType(*map(_writable, (held.keyType, held.valueType), members))
    if isinstance(held, types.StructType) and kind.name == "STRUCT" and len(held) == len(members):
        pairs = zip(held, kind.members, strict=True)
        fields = [types.StructField(name, _writable(f.dataType, of)) for f, (name, of) in pairs]
        return types.StructType(fields)
    if members or not isinstance(held, types.AtomicType) or "interval" in held.simpleString():
        raise _unlike(held.simpleString(), str(kind))
    return held


def _conformed(batch: pa.Table, kinds: Sequence[ColumnType]) -> pa.Table:
    pairs = zip(batch.schema, kinds, strict=True)
    return batch.cast(pa.schema([(each.name, _zoned(each.type, kind)) for each, kind in pairs]))


def _zoned(held: pa.DataType, kind: ColumnType) -> pa.DataType:
    """DuckDB would apply the client's zone to a timestamp that should have none."""
    members = [member for _, member in kind.members]
    if kind.name == "LIST":
        return pa.list_(_zoned(held.value_type, members[0]))
    if kind.name == "MAP":
        return pa.map_(*map(_zoned, (held.key_type, held.item_type), members))
    if members:
        pairs = zip(held, members, strict=True)
        return pa.struct([(each.name, _zoned(each.type, member)) for each, member in pairs])
    if pa.types.is_timestamp(held):
        return pa.timestamp("us", "UTC" if kind.name == "TIMESTAMPTZ" else None)
    return held


def _with_places(kind: ColumnType, held: ColumnType) -> ColumnType:
    """A description has no rows, and so does not know how many places a NUMERIC column needs."""
    if kind.name == held.name == "DECIMAL" and held.scale > kind.scale:
        return held
    if not kind.members:
        return kind
    pairs = zip(kind.members, held.members, strict=True)
    return kind._replace(members=tuple((n, _with_places(k, h)) for (n, k), (_, h) in pairs))


def _unlike(there: str, here: str) -> Unsupported:
    return Unsupported(
        f"Spark's result has {there}, which cannot be taken back as {here}; "
        'CAST it, or use engine="local"'
    )
