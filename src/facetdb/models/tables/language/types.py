"""The names of column types, as PostgreSQL reads them, with DuckDB's STRUCT and MAP."""

from __future__ import annotations

from functools import lru_cache

from facetdb.core import columns
from facetdb.core.columns import CLOCKS, MAX_PRECISION, ColumnType
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.models.tables.language.cursor import Cursor

MAX_LENGTH = 10_485_760
_MAX_DEPTH = 16

_SPELLINGS = {
    "BOOLEAN": "BOOLEAN BOOL",
    "TINYINT": "TINYINT INT1",
    "SMALLINT": "SMALLINT INT2",
    "INTEGER": "INTEGER INT INT4",
    "BIGINT": "BIGINT INT8",
    "FLOAT": "REAL FLOAT4",
    "DOUBLE": "DOUBLE FLOAT FLOAT8",
    "NUMERIC": "NUMERIC DECIMAL DEC",
    "VARCHAR": "VARCHAR TEXT NVARCHAR STRING BPCHAR",
    "CHAR": "CHAR CHARACTER NCHAR",
    "BLOB": "BLOB BYTEA VARBINARY",
    "TIMESTAMP": "TIMESTAMP DATETIME",
    **{name: name for name in ("DATE", "TIME", "TIMETZ", "TIMESTAMPTZ", "INTERVAL")},
    **{name: name for name in ("UUID", "JSON", "JSONB", "STRUCT", "MAP")},
}
NAMES = {word: name for name, words in _SPELLINGS.items() for word in words.split()}
"""From the first word of a type to the name that it has here."""


def parse(cursor: Cursor, depth: int = 0) -> ColumnType:
    if depth > _MAX_DEPTH:
        raise InvalidArgument(f"a type may be nested {_MAX_DEPTH} deep at most").coded("54001")
    cursor.take("PG_CATALOG", ".")
    word = cursor.name().upper()
    if word not in NAMES:
        raise Unsupported(f"the column type {word} is not supported").coded("42704")
    name = NAMES[word]
    kind = _nested(cursor, name, depth) if name in ("STRUCT", "MAP") else _scalar(cursor, word)
    if cursor.take("ARRAY") and cursor.word != "[":
        return _holding(columns.list_of(kind))
    while cursor.take("["):
        if not cursor.take("]"):
            raise Unsupported("a list of a fixed length is not supported; leave the number out")
        depth += 1
        if depth > _MAX_DEPTH:
            return parse(cursor, depth)
        kind = _holding(columns.list_of(kind))
    return kind


@lru_cache(maxsize=256)
def named(text: str) -> ColumnType:
    cursor = Cursor(text)
    kind = parse(cursor)
    cursor.finish()
    return kind


def _scalar(cursor: Cursor, word: str) -> ColumnType:
    name = NAMES[word]
    if name == "DOUBLE":
        cursor.take("PRECISION")
    elif name == "CHAR" and cursor.take("VARYING"):
        name = "VARCHAR"
    elif name == "INTERVAL":
        cursor.refuse("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND", within="an INTERVAL type")
    sizes = cursor.bracketed(cursor.integer) if cursor.word == "(" else ()
    if name in ("TIME", "TIMESTAMP"):
        name += "TZ" * (cursor.take_any("WITH TIME ZONE", "WITHOUT TIME ZONE") == "WITH TIME ZONE")
    if not sizes:
        return ColumnType(name, int(name == "CHAR"))
    if name == "NUMERIC" and len(sizes) <= 2:
        precision, scale = (*sizes, 0)[:2]
        if not 0 <= scale <= precision <= MAX_PRECISION or not precision:
            raise Unsupported(
                f"DECIMAL takes a precision of 1 to {MAX_PRECISION} and a scale no greater"
            )
        return columns.decimal(precision, scale)
    size = sizes[0] if len(sizes) == 1 else -1
    if name in ("CHAR", "VARCHAR") and word != "TEXT" and 0 < size <= MAX_LENGTH:
        return ColumnType("CHAR" if word == "BPCHAR" else name, size)
    if word == "FLOAT" and 0 < size <= 53:
        return columns.FLOAT if size <= 24 else columns.DOUBLE
    if (name in CLOCKS and size >= 0) or (name == "INTERVAL" and size == 6):
        return ColumnType(name, 1, size) if size < 6 else ColumnType(name)
    said = f"the type {word} cannot have the size {', '.join(map(str, sizes))}"
    raise InvalidArgument(said + f"; the most for text is {MAX_LENGTH:,}" * (size > MAX_LENGTH))


def _nested(cursor: Cursor, name: str, depth: int) -> ColumnType:
    if name == "MAP":
        pair = cursor.bracketed(lambda: parse(cursor, depth + 1))
        if len(pair) != 2 or pair[0].members:
            raise InvalidArgument("a MAP takes a type of keys, which is not nested, and of values")
        return _holding(columns.map_of(*pair))
    members = cursor.bracketed(lambda: (cursor.name(), parse(cursor, depth + 1)))
    if len({member.casefold() for member, _ in members}) < len(members):
        raise InvalidArgument("a STRUCT repeats the name of a field").coded("42701")
    return _holding(columns.struct_of(dict(members)))


def _holding(kind: ColumnType) -> ColumnType:
    if any(member == columns.NUMERIC for _, member in kind.members):
        raise Unsupported("a NUMERIC within a list, STRUCT or MAP needs its precision and scale")
    return kind
