"""What the catalog holds for a Hive table: a `Definition`, as a map."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from facetdb.core.catalog import Container
from facetdb.core.columns import INTEGER_BITS, Column, ColumnType
from facetdb.errors import InvalidArgument, Unsupported

MODEL = "hive"
TEXTS = ("VARCHAR", "CHAR")
MAX_BUCKETS = 1024

_DISCRETE = (*INTEGER_BITS, *TEXTS, "BOOLEAN", "DATE")
_SCALARS = (*_DISCRETE, "FLOAT", "DOUBLE", "DECIMAL", "TIMESTAMP", "BLOB")


class Format(NamedTuple):
    """How rows lie in a file. Each module of `formats` says which of the options it reads."""

    name: str = "text"
    """text, csv, regex, json, parquet or orc."""
    field: str = "\x01"
    item: str = "\x02"
    key: str = "\x03"
    escape: str = ""
    quote: str = '"'
    null: str = "\\N"
    last_takes_rest: bool = False
    pattern: str = ""
    encoding: str = "utf-8"
    header: int = 0
    footer: int = 0
    """How many lines of each file are not rows."""
    compression: str = ""
    """For writing Parquet and ORC; empty is Snappy. A text file's ending tells its own."""


class Buckets(NamedTuple):
    columns: tuple[str, ...]
    number: int
    order: tuple[tuple[str, bool], ...] = ()
    """The columns by which each file is sorted, and whether downwards."""


class Definition(NamedTuple):
    stored: tuple[Column, ...]
    """The columns that the files hold."""
    location: str
    """As `places.canonical` gives it."""
    format: Format = Format()
    partitioned: tuple[Column, ...] = ()
    buckets: Buckets | None = None
    external: bool = False
    comments: Mapping[str, str] = {}
    """For each column that has one, and under "" for the table."""
    properties: Mapping[str, str] = {}
    """The user's own, which change nothing."""
    placed: bool = False
    """Whether the database chose the location. A backup then has the files."""
    borrowed: bool = False
    """Whether it came with a copy of the database, and its files are still the original's."""

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.stored + self.partitioned

    def check(self) -> None:
        from facetdb.models.warehouse import formats

        if not self.stored:
            raise InvalidArgument("a table needs a column that it is not partitioned by")
        names = [column.name.casefold() for column in self.columns]
        for name in (name for at, name in enumerate(names) if name in names[:at]):
            raise InvalidArgument(f"the column {name} is named more than once").coded("42701")
        for name, kind, _ in self.stored:
            for leaf in (leaf for leaf in leaves(kind) if leaf.name not in _SCALARS):
                raise Unsupported(f"a Hive table cannot hold the {leaf} of {name}; CAST it")
        for name, kind, _ in self.partitioned:
            if kind.name not in (*_DISCRETE, "DECIMAL", "TIMESTAMP"):
                raise Unsupported(f"a table cannot be partitioned by {name}, which is a {kind}")
        if self.buckets is not None:
            self._check_buckets(self.buckets)
        formats.of(self.format).check(self.format, self.stored)

    def _check_buckets(self, buckets: Buckets) -> None:
        kinds = {column.name: column.type for column in self.stored}
        if not 0 < buckets.number <= MAX_BUCKETS:
            raise InvalidArgument(f"a table has from 1 to {MAX_BUCKETS:,} buckets")
        for name in (*buckets.columns, *(name for name, _ in buckets.order)):
            if name not in kinds:
                raise InvalidArgument(f"{name} is not a column that the files hold").coded("42703")
        for name in buckets.columns:
            if kinds[name].name not in _DISCRETE:
                raise Unsupported(f"buckets cannot be chosen by {name}, which is a {kinds[name]}")

    def dump(self) -> dict[str, Any]:
        return self._asdict() | {"format": self.format._asdict()}


def of(container: Container) -> Definition:
    return container.derived(_load)


def leaves(kind: ColumnType) -> Iterator[ColumnType]:
    if not kind.members:
        yield kind
    for _, member in kind.members:
        yield from leaves(member)


def _load(container: Container) -> Definition:
    held = dict(container.definition)
    for part in ("stored", "partitioned"):
        held[part] = tuple(Column(name, ColumnType.load(kind)) for name, kind, _ in held[part])
    if held["buckets"]:
        columns, number, order = held["buckets"]
        held["buckets"] = Buckets(tuple(columns), number, tuple(map(tuple, order)))
    held["format"] = Format(**held["format"])
    return Definition(**held)
