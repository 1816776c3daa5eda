"""Containers as DataFrames, and DataFrames into containers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from facetdb.core import columns
from facetdb.core.arrow_types import arrow_type
from facetdb.core.columns import Column, ColumnType
from facetdb.core.runners import Runner
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.sql import names, sinks
from facetdb.sql.context import Client, Context
from facetdb.sql.duck.streams import Spool
from facetdb.sql.result import Result
from facetdb.sql.spark import relations, spelling
from facetdb.sql.spark.work import begun
from facetdb.sql.unit import Unit

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_KINDS = {
    "boolean": columns.BOOLEAN,
    "byte": columns.TINYINT,
    "short": columns.SMALLINT,
    "integer": columns.INTEGER,
    "long": columns.BIGINT,
    "float": columns.FLOAT,
    "double": columns.DOUBLE,
    **dict.fromkeys(("string", "char", "varchar", "void"), columns.VARCHAR),
    "binary": columns.BLOB,
    "date": columns.DATE,
    "timestamp": columns.TIMESTAMPTZ,
    "timestamp_ntz": columns.TIMESTAMP,
}


def read(runner: Runner, name: str) -> DataFrame:
    """Its rows are always staged, as a table's own files may go while it is still in use."""
    need = relations.Need(names.from_text(name))
    with begun(runner.store) as work:
        base, folder = work.cluster.base(), work.lasting_folder()
        try:
            relation = runner.read(lambda txn: relations.staged(folder, _context(txn), need))
            scan = relation.frame(work, naive="TIMESTAMP_NTZ")._jdf
            # All that is made from the frame refers to this RDD, so it tells when the files may go.
            rows = scan.queryExecution().toRdd()
            frame = base._jsparkSession.internalCreateDataFrame(rows, scan.schema(), False)
            work.cluster.holdings.lend(base._jvm.java.lang.ref.WeakReference(rows), folder)
        except BaseException:
            folder.remove()
            raise
    from pyspark.sql import DataFrame

    return DataFrame(frame, base)


def write(runner: Runner, frame: DataFrame, into: str, *, replace: bool = False) -> Result:
    """Spark computes it once, before the transaction that writes it begins."""
    if not hasattr(frame, "_jdf") or frame.isStreaming or not frame.columns:
        said = "write_frame takes a DataFrame of Spark's that has columns and is no stream"
        raise InvalidArgument(f"{said}, unlike {frame!r:.80}")
    with begun(runner.store) as work:
        runner.read(lambda txn: sinks.check(_context(txn), into, replace=replace))
        plain = _plain(frame)
        pairs = zip(frame.columns, plain.schema, strict=True)
        declared = [Column(name, _kind(name, each.dataType)) for name, each in pairs]
        schema = pa.schema([(f"c{at}", arrow_type(c.type)) for at, c in enumerate(declared)])
        batches = (each.cast(schema).rename_columns(frame.columns) for each in work.fetch(plain))
        rows = Spool(runner.store, batches)

    def operation(context: Context) -> int:
        return sinks.write(context, into, declared, rows.read(), replace=replace)

    return Result.written(sinks.writing(runner, operation))


def _context(txn: Transaction) -> Context:
    gate.require_login(txn)
    return Context(txn, Client(), txn.private.get(Unit) or Unit())


def _plain(frame: DataFrame) -> DataFrame:
    """With numbered columns, and MLlib's vectors as lists."""
    from pyspark.sql.functions import col, when

    numbered, listed = frame.toDF(*(f"c{at}" for at in range(len(frame.columns)))), []
    for name, field in zip(frame.columns, numbered.schema, strict=True):
        column = col(field.name)
        if field.dataType.simpleString() == "vector":
            from pyspark.ml.functions import vector_to_array

            column = when(column.isNotNull(), vector_to_array(column))
        else:
            kind = _kind(name, field.dataType)
            column = column.cast(spelling.type_name(kind, naive="TIMESTAMP_NTZ"))
        listed.append(column.alias(field.name))
    return numbered.select(listed)


def _kind(name: str, held: Any) -> ColumnType:
    match held.typeName():
        case "decimal":
            return columns.decimal(held.precision, held.scale)
        case "array":
            return columns.list_of(_kind(name, held.elementType))
        case "map":
            return columns.map_of(_kind(name, held.keyType), _kind(name, held.valueType))
        case "struct" if len(held):
            return columns.struct_of({each.name: _kind(name, each.dataType) for each in held})
        case known if known in _KINDS:
            return _KINDS[known]
    raise Unsupported(f"the column {name} holds a {held.simpleString()}; cast it, or leave it out")
