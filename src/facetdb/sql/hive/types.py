"""Hive's types, read and spelled, and the clause that says how text holds them."""

from __future__ import annotations

import re

from facetdb.core import columns
from facetdb.core.columns import MAX_PRECISION, ColumnType, fold
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.warehouse.definition import Format

MAX_DEPTH = 24

_PLAIN = {
    "BOOLEAN": columns.BOOLEAN,
    **dict.fromkeys(("TINYINT", "BYTE"), columns.TINYINT),
    **dict.fromkeys(("SMALLINT", "SHORT"), columns.SMALLINT),
    **dict.fromkeys(("INT", "INTEGER"), columns.INTEGER),
    **dict.fromkeys(("BIGINT", "LONG"), columns.BIGINT),
    **dict.fromkeys(("FLOAT", "REAL"), columns.FLOAT),
    **dict.fromkeys(("DOUBLE PRECISION", "DOUBLE"), columns.DOUBLE),
    "STRING": columns.VARCHAR,
    "BINARY": columns.BLOB,
    "DATE": columns.DATE,
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ"), columns.TIMESTAMP),
}
_SPELLINGS = {"INTEGER": "int", "VARCHAR": "string", "BLOB": "binary", "TIMESTAMPTZ": "timestamp"}
_LONGEST = {"CHAR": 255, "VARCHAR": 65_535}
_BYTE = re.compile(r"-?[0-9]{1,3}")


def parse(cursor: Cursor, depth: int = 0) -> ColumnType:
    if depth > MAX_DEPTH:
        raise Unsupported(f"a type nests {MAX_DEPTH} levels at most")
    if word := cursor.take_any(*_PLAIN):
        return _PLAIN[word]
    if cursor.take_any("DECIMAL", "DEC", "NUMERIC"):
        return _decimal(cursor)
    if word := cursor.take_any(*_LONGEST):
        cursor.expect("(")
        if not 0 < (length := cursor.integer()) <= _LONGEST[word]:
            raise InvalidArgument(f"the length of a {word} is from 1 to {_LONGEST[word]:,}")
        cursor.expect(")")
        return ColumnType(word, length)
    cursor.refuse("UNIONTYPE", "INTERVAL", "VARIANT", "VOID", "TIME", within="a Hive type")
    if not (word := cursor.take_any("ARRAY", "MAP", "STRUCT")):
        raise cursor.unexpected("a type")
    cursor.expect("<")
    if word == "STRUCT":
        fields = cursor.several(lambda: _field(cursor, depth + 1))
        if len({fold(name) for name, _ in fields}) < len(fields):
            raise InvalidArgument("the fields of a STRUCT must have different names").coded("42701")
        kind = columns.struct_of(dict(fields))
    elif word == "MAP":
        key = parse(cursor, depth + 1)
        cursor.expect(",")
        kind = columns.map_of(key, parse(cursor, depth + 1))
    else:
        kind = columns.list_of(parse(cursor, depth + 1))
    cursor.expect(">")
    return kind


def spelled(kind: ColumnType) -> str:
    """As DESCRIBE shows it: `array<int>`."""
    if kind.name == "STRUCT":
        return f"struct<{','.join(f'{name}:{spelled(its)}' for name, its in kind.members)}>"
    if kind.members:
        inner = ",".join(spelled(its) for _, its in kind.members)
        return f"{'map' if kind.name == 'MAP' else 'array'}<{inner}>"
    return _SPELLINGS.get(str(kind), str(kind).lower())


def row_format(cursor: Cursor, usual: Format = Format()) -> Format:  # noqa: B008
    """What follows `ROW FORMAT DELIMITED`. Any of those words that come next are passed first."""
    cursor.take("ROW", "FORMAT")
    cursor.take("DELIMITED")
    found = usual
    if cursor.take("FIELDS", "TERMINATED", "BY"):
        found = found._replace(field=_delimiter(cursor))
        if cursor.take("ESCAPED", "BY"):
            found = found._replace(escape=cursor.string())
    if cursor.take("COLLECTION", "ITEMS", "TERMINATED", "BY"):
        found = found._replace(item=_delimiter(cursor))
    if cursor.take("MAP", "KEYS", "TERMINATED", "BY"):
        found = found._replace(key=_delimiter(cursor))
    if cursor.take("LINES", "TERMINATED", "BY") and _delimiter(cursor) != "\n":
        raise Unsupported("LINES TERMINATED BY takes only '\\n'")
    if cursor.take("NULL", "DEFINED", "AS"):
        found = found._replace(null=cursor.string())
    return found


def _delimiter(cursor: Cursor) -> str:
    """Hive takes a number for the code of a character."""
    written = cursor.string()
    return chr(int(written)) if _BYTE.fullmatch(written) and 0 <= int(written) < 128 else written


def _decimal(cursor: Cursor) -> ColumnType:
    precision, scale = 10, 0
    if cursor.take("("):
        precision = cursor.integer()
        scale = cursor.integer() if cursor.take(",") else 0
        cursor.expect(")")
    if not (0 < precision <= MAX_PRECISION and 0 <= scale <= precision):
        raise InvalidArgument(
            f"a DECIMAL has from 1 to {MAX_PRECISION} digits, and no more places than digits"
        )
    return columns.decimal(precision, scale)


def _field(cursor: Cursor, depth: int) -> tuple[str, ColumnType]:
    name = cursor.name()
    cursor.take(":")
    kind = parse(cursor, depth)
    if cursor.take("COMMENT"):
        cursor.string()
    return name, kind
