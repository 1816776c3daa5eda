"""The Arrow type of each column type."""

import pyarrow as pa

from facetdb.core.columns import ColumnType

_TYPES = {
    "BOOLEAN": pa.bool_(),
    "TINYINT": pa.int8(),
    "SMALLINT": pa.int16(),
    "INTEGER": pa.int32(),
    "BIGINT": pa.int64(),
    "FLOAT": pa.float32(),
    "DOUBLE": pa.float64(),
    **dict.fromkeys(("CHAR", "VARCHAR", "JSON", "JSONB", "INTERVAL", "TIMETZ"), pa.string()),
    "BLOB": pa.binary(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "TIMESTAMP": pa.timestamp("us"),
    "TIMESTAMPTZ": pa.timestamp("us", "UTC"),
    "UUID": pa.uuid(),
}


def arrow_type(kind: ColumnType) -> pa.DataType:
    if kind.name == "DECIMAL":
        return pa.decimal128(kind.size, kind.scale)
    if kind.name == "LIST":
        return pa.list_(arrow_type(kind.element))
    if kind.name == "STRUCT":
        return pa.struct([(name, arrow_type(member)) for name, member in kind.members])
    if kind.name == "MAP":
        return pa.map_(*(arrow_type(member) for _, member in kind.members))
    return _TYPES[kind.name]
