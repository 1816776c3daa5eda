"""What a statement is compiled against, and what it is then run with."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.syntax.tree import Marker, TypeName
from facetdb.models.wide.cql.types.base import Type

if TYPE_CHECKING:
    from facetdb.models.wide.cql.schema.tables import Column, Table


class _Unset:
    def __repr__(self) -> str:
        return "UNSET"


UNSET: Any = _Unset()
"""A bound value that leaves its column, or its option, alone."""


class Heading(NamedTuple):
    """A column of a result, or a bind marker."""

    name: str
    type: Type
    keyspace: str = ""
    table: str = ""


class Scope:
    """One statement's compilation. It learns the type of each marker from where that stands."""

    def __init__(self, resolve: Callable[[TypeName], Type], table: Table) -> None:
        self._resolve, self._table = resolve, table
        self.names_user_type = False
        self.keyspace, self.table, self.partition = table.keyspace, table.name, table.partition
        self.variables: dict[int, Heading] = {}
        self.markers: dict[Column, int] = {}
        """For a column that WHERE restricts by markers, the number of the last."""

    def resolve(self, name: TypeName) -> Type:
        type = self._resolve(name)
        self.names_user_type |= type.contains(lambda part: part.name == "udt")
        return type

    def aside(self) -> Scope:
        """For markers that are not the statement's own."""
        return Scope(self._resolve, self._table)

    def declare(self, marker: Marker, name: str, type: Type) -> None:
        """`name` is what the marker is called unless it has a name of its own."""
        self.variables[marker.at] = Heading(marker.name or name, type, self.keyspace, self.table)


class Run:
    """One execution of a statement."""

    __slots__ = ("literals", "txn", "values")

    def __init__(self, txn: Transaction, values: Sequence[Any], literals: Sequence[str]) -> None:
        self.txn = txn
        self.values = values
        """For each marker a value of its type, None or `UNSET`."""
        self.literals = literals
        """The text of each `Lifted` constant."""


Term = Callable[[Run], Any]
"""Gives a value, None or `UNSET`."""


class Options(NamedTuple):
    """What a driver sends beside a statement."""

    timestamp: int | None = None
    """For the writes that name none."""
    page_size: int | None = None
    paging_state: bytes | None = None
    address: tuple[str, int] = ("127.0.0.1", 9042)
    """Where the client connected, which system.local tells it."""
    page_bytes: int | None = None
    """A page is refused as soon as it is seen to be larger."""
