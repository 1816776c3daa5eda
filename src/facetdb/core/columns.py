"""Column types: the vocabulary that tables, SQL, import and export share.

| Type | Python value |
|---|---|
| BOOLEAN | bool |
| TINYINT, SMALLINT, INTEGER, BIGINT | int |
| FLOAT, DOUBLE | float |
| DECIMAL(precision, scale) | Decimal |
| NUMERIC | Decimal of up to 38 digits, each with a scale of its own |
| VARCHAR, VARCHAR(length) | str |
| CHAR(length) | str, without trailing spaces |
| JSON, JSONB | str: as it was given, and in PostgreSQL's normal form |
| BLOB | bytes |
| DATE, TIME, TIMESTAMP | date, naive time, naive datetime |
| TIMETZ, TIMESTAMPTZ | time with a fixed offset, datetime in UTC |
| INTERVAL | `scalars.Duration`, in whole microseconds |
| UUID | UUID |
| LIST, STRUCT, MAP | list, dict, dict |
"""

from __future__ import annotations

from typing import Any, NamedTuple

MAX_PRECISION = 38
_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}
INTEGER_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64}
CLOCKS = ("TIME", "TIMETZ", "TIMESTAMP", "TIMESTAMPTZ")


class ColumnType(NamedTuple):
    """A type. `str` spells it as SQL does."""

    name: str
    size: int = 0
    """The precision of a DECIMAL, or the length of a CHAR or VARCHAR (0 for any length).

    For a time or timestamp it is 1 if `scale` says how many places its seconds keep.
    """
    scale: int = 0
    members: tuple[tuple[str, ColumnType], ...] = ()
    """The fields of a STRUCT, the "key" and "value" of a MAP, or the unnamed element of a LIST."""

    @property
    def element(self) -> ColumnType:
        return self.members[0][1]

    def __str__(self) -> str:
        if self.name == "DECIMAL":
            return f"DECIMAL({self.size},{self.scale})"
        if self.name == "LIST":
            return f"{self.element}[]"
        if self.name == "STRUCT":
            return f"STRUCT({', '.join(f'{quote(name)} {kind}' for name, kind in self.members)})"
        if self.name == "MAP":
            return f"MAP({self.members[0][1]}, {self.members[1][1]})"
        size = self.scale if self.name in CLOCKS else self.size
        return f"{self.name}({size})" if self.size else self.name

    def widened(self) -> ColumnType:
        """This type with every DECIMAL in it at the greatest precision."""
        if self.name == "DECIMAL":
            return self._replace(size=MAX_PRECISION)
        return self._replace(members=tuple((name, kind.widened()) for name, kind in self.members))

    @classmethod
    def load(cls, stored: Any) -> ColumnType:
        """Rebuild a type from the nested lists that MessagePack or JSON makes of it."""
        name, size, scale, members = stored
        return cls(name, size, scale, tuple((field, cls.load(kind)) for field, kind in members))


class Column(NamedTuple):
    name: str
    type: ColumnType
    nullable: bool = True


BOOLEAN = ColumnType("BOOLEAN")
TINYINT = ColumnType("TINYINT")
SMALLINT = ColumnType("SMALLINT")
INTEGER = ColumnType("INTEGER")
BIGINT = ColumnType("BIGINT")
FLOAT = ColumnType("FLOAT")
DOUBLE = ColumnType("DOUBLE")
VARCHAR = ColumnType("VARCHAR")
BLOB = ColumnType("BLOB")
DATE = ColumnType("DATE")
TIME = ColumnType("TIME")
TIMESTAMP = ColumnType("TIMESTAMP")
TIMESTAMPTZ = ColumnType("TIMESTAMPTZ")
TIMETZ = ColumnType("TIMETZ")
INTERVAL = ColumnType("INTERVAL")
NUMERIC = ColumnType("NUMERIC")
JSON = ColumnType("JSON")
JSONB = ColumnType("JSONB")
UUID = ColumnType("UUID")


def decimal(precision: int, scale: int) -> ColumnType:
    return ColumnType("DECIMAL", precision, scale)


def list_of(element: ColumnType) -> ColumnType:
    return ColumnType("LIST", members=(("", element),))


def struct_of(fields: dict[str, ColumnType]) -> ColumnType:
    return ColumnType("STRUCT", members=tuple(fields.items()))


def map_of(key: ColumnType, value: ColumnType) -> ColumnType:
    return ColumnType("MAP", members=(("key", key), ("value", value)))


def fold(identifier: str) -> str:
    """A name as DuckDB compares it: only ASCII letters have case."""
    return identifier.lower() if identifier.isascii() else identifier.translate(_ASCII_LOWER)


def quote(identifier: str) -> str:
    """Spell any name as a SQL identifier."""
    return '"' + identifier.replace('"', '""') + '"'


def backticked(identifier: str) -> str:
    """Spell any name for Cypher, HiveQL or Spark."""
    return "`" + identifier.replace("`", "``") + "`"


def literal(text: str) -> str:
    """Spell any text as a string of SQL or CQL."""
    return "'" + text.replace("'", "''") + "'"
