"""The table of system relations: each one's columns, beside the function that makes its rows.

    "oid:oid relname relkind=r relhasrules=false relacl:text[]=null"

A column is text unless its type or its constant says otherwise. A row is a tuple of the columns
that have no constant, in their order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from facetdb.core.columns import BIGINT, Column
from facetdb.core.records import Record
from facetdb.models.tables.language import types
from facetdb.models.tables.language.cursor import Name

if TYPE_CHECKING:
    from facetdb.sql.system.inventory import Listing

Rows = Iterable[tuple[Any, ...]]
Make = Callable[["Listing"], Rows]

CATALOG, INFORMATION_SCHEMA = "pg_catalog", "information_schema"

_CONSTANTS = {"null": None, "true": True, "false": False}


class SystemRelation(NamedTuple):
    place: Name
    oid: int
    """PostgreSQL's, where clients may know it by heart. Otherwise 0."""
    columns: tuple[Column, ...]
    constants: Record
    make: Make
    subject: str
    """If its rows are other relations' columns, the column that says whose."""
    lasting: bool
    """Whether its rows change only with the catalog."""

    def records(self, rows: Rows) -> list[Record]:
        names = [each.name for each in self.columns if each.name not in self.constants]
        return [dict(zip(names, row, strict=True)) | self.constants for row in rows]


_RELATIONS: dict[Name, SystemRelation] = {}


@cache
def every() -> dict[Name, SystemRelation]:
    from facetdb.sql.system import information_schema, pg_schema, pg_server, roles  # noqa: F401

    return _RELATIONS


def relation(
    name: str, columns: str, *, oid: int = 0, subject: str = "", lasting: bool = True
) -> Callable[[Make], Make]:
    def register(make: Make) -> Make:
        place = CATALOG if name.startswith("pg_") else INFORMATION_SCHEMA, name
        constants: Record = {}
        declared = tuple(_column(each, constants) for each in columns.split())
        _RELATIONS[place] = SystemRelation(place, oid, declared, constants, make, subject, lasting)
        return make

    return register


def vacant(name: str, columns: str, *, oid: int = 0) -> None:
    """A relation that lists what FacetDB does not have. Clients read it all the same."""
    relation(name, columns, oid=oid)(lambda _: ())


def _column(written: str, constants: Record) -> Column:
    declared, is_constant, text = written.partition("=")
    name, _, kind = declared.partition(":")
    value = int(text) if text.lstrip("-").isdecimal() else _CONSTANTS.get(text, text)
    if is_constant:
        constants[name] = value
    kind = kind or {bool: "bool", int: "int"}.get(type(value), "text")
    return Column(name, types.named(kind.replace("oid", BIGINT.name)))
