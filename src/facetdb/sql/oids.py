"""PostgreSQL's types: their numbers and names, and which of ours each stands for."""

from __future__ import annotations

from typing import NamedTuple

from facetdb.core import columns
from facetdb.core.columns import CLOCKS, ColumnType, list_of
from facetdb.models.tables.spelling.kinds import innermost, is_record, is_spelled_as_json


class PostgresType(NamedTuple):
    """A row of `pg_type`."""

    oid: int
    name: str
    sql_name: str
    """As `format_type` gives it."""
    size: int
    """In bytes: -1 if it varies, -2 for a C string."""
    category: str
    array: int
    """The oid of its array type, or 0."""
    kind: ColumnType | None
    """What a parameter of this type is read as. None leaves it to the context."""
    element: int = 0
    """For an array type, the oid of its elements."""


OID = ColumnType("BIGINT", scale=1)
"""A BIGINT that is served as `oid`. asyncpg needs that of the query by which it learns of types."""

_BASE_TYPES = [
    PostgresType(*row)
    for row in (
        (16, "bool", "boolean", 1, "B", 1000, columns.BOOLEAN),
        (17, "bytea", "bytea", -1, "U", 1001, columns.BLOB),
        (18, "char", '"char"', 1, "Z", 1002, columns.VARCHAR),
        (19, "name", "name", 64, "S", 1003, columns.VARCHAR),
        (20, "int8", "bigint", 8, "N", 1016, columns.BIGINT),
        (21, "int2", "smallint", 2, "N", 1005, columns.SMALLINT),
        (22, "int2vector", "int2vector", -1, "A", 1006, None),
        (23, "int4", "integer", 4, "N", 1007, columns.INTEGER),
        (24, "regproc", "regproc", 4, "N", 1008, columns.VARCHAR),
        (25, "text", "text", -1, "S", 1009, columns.VARCHAR),
        (26, "oid", "oid", 4, "N", 1028, columns.BIGINT),
        (27, "tid", "tid", 6, "U", 1010, None),
        (28, "xid", "xid", 4, "U", 1011, columns.BIGINT),
        (29, "cid", "cid", 4, "U", 1012, columns.BIGINT),
        (30, "oidvector", "oidvector", -1, "A", 1013, None),
        (114, "json", "json", -1, "U", 199, columns.JSON),
        (142, "xml", "xml", -1, "U", 143, columns.VARCHAR),
        (194, "pg_node_tree", "pg_node_tree", -1, "Z", 0, columns.VARCHAR),
        (600, "point", "point", 16, "G", 1017, None),
        (650, "cidr", "cidr", -1, "I", 651, None),
        (700, "float4", "real", 4, "N", 1021, columns.FLOAT),
        (701, "float8", "double precision", 8, "N", 1022, columns.DOUBLE),
        (705, "unknown", "unknown", -2, "X", 0, None),
        (790, "money", "money", 8, "N", 791, None),
        (829, "macaddr", "macaddr", 6, "U", 1040, None),
        (869, "inet", "inet", -1, "I", 1041, None),
        (1033, "aclitem", "aclitem", 12, "U", 1034, None),
        (1042, "bpchar", "character", -1, "S", 1014, columns.VARCHAR),
        (1043, "varchar", "character varying", -1, "S", 1015, columns.VARCHAR),
        (1082, "date", "date", 4, "D", 1182, columns.DATE),
        (1083, "time", "time without time zone", 8, "D", 1183, columns.TIME),
        (1114, "timestamp", "timestamp without time zone", 8, "D", 1115, columns.TIMESTAMP),
        (1184, "timestamptz", "timestamp with time zone", 8, "D", 1185, columns.TIMESTAMPTZ),
        (1186, "interval", "interval", 16, "T", 1187, columns.INTERVAL),
        (1266, "timetz", "time with time zone", 12, "D", 1270, columns.TIMETZ),
        (1560, "bit", "bit", -1, "V", 1561, None),
        (1562, "varbit", "bit varying", -1, "V", 1563, None),
        (1700, "numeric", "numeric", -1, "N", 1231, columns.NUMERIC),
        (2202, "regprocedure", "regprocedure", 4, "N", 2207, columns.VARCHAR),
        (2203, "regoper", "regoper", 4, "N", 2208, columns.VARCHAR),
        (2204, "regoperator", "regoperator", 4, "N", 2209, columns.VARCHAR),
        (2205, "regclass", "regclass", 4, "N", 2210, columns.VARCHAR),
        (2206, "regtype", "regtype", 4, "N", 2211, columns.VARCHAR),
        (2249, "record", "record", -1, "P", 2287, None),
        (2278, "void", "void", 4, "P", 0, None),
        (2950, "uuid", "uuid", 16, "U", 2951, columns.UUID),
        (3734, "regconfig", "regconfig", 4, "N", 3735, columns.VARCHAR),
        (3802, "jsonb", "jsonb", -1, "U", 3807, columns.JSONB),
        (4089, "regnamespace", "regnamespace", 4, "N", 4090, columns.VARCHAR),
        (4096, "regrole", "regrole", 4, "N", 4097, columns.VARCHAR),
    )
]


def _array_of(base: PostgresType) -> PostgresType:
    category, kind = "P" if base.category == "P" else "A", base.kind and list_of(base.kind)
    names = f"_{base.name}", f"{base.sql_name}[]"
    return PostgresType(base.array, *names, -1, category, 0, kind, base.oid)


TYPES = {
    row.oid: row for row in (*_BASE_TYPES, *(_array_of(base) for base in _BASE_TYPES if base.array))
}
"""By oid. The `reg` types are read as text, since a client gives a name as often as a number."""
OIDS = {row.name: row.oid for row in TYPES.values()}

_SERVED_AS = {
    "BOOLEAN": "bool",
    "TINYINT": "int2",
    "SMALLINT": "int2",
    "INTEGER": "int4",
    "BIGINT": "int8",
    "FLOAT": "float4",
    "DOUBLE": "float8",
    "DECIMAL": "numeric",
    "NUMERIC": "numeric",
    "CHAR": "bpchar",
    "JSON": "json",
    "JSONB": "jsonb",
    "BLOB": "bytea",
    "DATE": "date",
    "TIME": "time",
    "TIMETZ": "timetz",
    "TIMESTAMP": "timestamp",
    "TIMESTAMPTZ": "timestamptz",
    "INTERVAL": "interval",
    "UUID": "uuid",
}
LENGTH_WORD = 4
"""PostgreSQL adds the size of a value's header to a length or a precision."""


def oid_of(kind: ColumnType) -> int:
    """The type that a column is served as. What PostgreSQL has no name for is text."""
    if is_spelled_as_json(kind):
        return OIDS["json"]
    if kind.name == "LIST":
        return TYPES[oid_of(innermost(kind)[0])].array
    if kind == OID:
        return OIDS["oid"]
    if is_record(kind):
        return OIDS["record"]
    if kind.name == "VARCHAR" and kind.size:
        return OIDS["varchar"]
    return OIDS[_SERVED_AS.get(kind.name, "text")]


def modifier_of(kind: ColumnType) -> int:
    """`atttypmod`: the length, or the precision and scale, packed in one number. -1 for none."""
    kind = innermost(kind)[0]
    if not kind.size:
        return -1
    if kind.name == "DECIMAL":
        return (kind.size << 16 | kind.scale & 0x7FF) + LENGTH_WORD
    return kind.scale if kind.name in CLOCKS else kind.size + LENGTH_WORD


def size_of(oid: int) -> int:
    return TYPES[oid].size if oid in TYPES else -1


def type_of(oid: int) -> ColumnType | None:
    """The type of a parameter that a client declares. None for 0, `unknown` and what we lack."""
    return TYPES[oid].kind if oid in TYPES else None
