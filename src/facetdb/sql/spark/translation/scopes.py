"""Typed expressions, and what the names in a query stand for.

Spark is given only names that we make, so its own rules for resolving them never apply.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple, Protocol

from sqlglot import ErrorLevel, exp

from facetdb.core.columns import Column, ColumnType, fold
from facetdb.errors import Unsupported
from facetdb.models.tables.language.cursor import Name
from facetdb.sql.udfs import Udf

NULL = ColumnType("NULL")
_MAX_SQL = 1 << 22


class Typed(NamedTuple):
    sql: str
    kind: ColumnType
    """Of a DECIMAL, only the scale is sure."""
    constant: Any = None
    """The value of a literal or a parameter. Text takes the type of what it meets."""


class Selected(NamedTuple):
    sql: str
    columns: Sequence[tuple[str, Typed]]
    """Each one's folded name, and its name and type in `sql`."""


class Surroundings(Protocol):
    udfs: Mapping[str, Udf]

    def table(self, name: Name) -> tuple[str, Sequence[Column]]:
        """The name of its view in Spark, and its columns."""

    def use(self, table: Name, column: str) -> None: ...
    def parameter(self, name: str) -> Any: ...
    def call(self, udf: Udf, arguments: Sequence[str]) -> str: ...
    def quotient(self, one: str, other: str) -> str: ...


class Field(NamedTuple):
    """A column of something in FROM."""

    source: str
    name: str
    value: Typed
    of_table: tuple[Name, str] | None = None
    is_merged: bool = False
    """Whether USING has put another in its place, so that it is found only with its source."""


@dataclass
class Scope:
    surroundings: Surroundings
    query: Callable[[exp.Expr, Scope], Selected]
    outer: Scope | None = None
    defined: Mapping[str, Selected] = field(default_factory=dict)
    """The common table expressions, each with its name for its `sql`."""
    fields: list[Field] = field(default_factory=list)
    aliases: dict[str, Typed] = field(default_factory=dict)
    windows: Mapping[str, exp.Expr] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=count)

    def inner(self) -> Scope:
        return replace(self, outer=self, fields=[], aliases={}, windows={})

    def new_name(self, letter: str) -> str:
        return f"facetdb_{letter}{next(self.numbers)}"

    def taken(self, found: Field) -> Typed:
        if found.of_table is not None:
            self.surroundings.use(*found.of_table)
        return found.value

    def find(self, path: Sequence[str]) -> tuple[Typed, Sequence[str]] | None:
        """The column with which a dotted name begins, and the rest of the name."""
        folded = list(map(fold, path))
        for each in self.fields:
            if [each.source, each.name] == folded[:2]:
                return self.taken(each), path[2:]
        for each in self.fields:
            if each.name == folded[0] and not each.is_merged:
                return self.taken(each), path[1:]
        if folded[0] in self.aliases:
            return self.aliases[folded[0]], path[1:]
        for each in self.fields:  # After a namespace.
            if [each.source, each.name] == folded[1:3] and each.of_table:
                return self.taken(each), path[3:]
        return self.outer.find(path) if self.outer else None


def refusal(what: str) -> Unsupported:
    return Unsupported(
        f"{what} is not supported on Spark in FacetDB's own SQL, as its rows might differ; "
        'write the query with dialect="hive", or use engine="local"'
    )


def refused(node: exp.Expr, *of: Typed) -> Unsupported:
    types = " and ".join(dict.fromkeys(each.kind.name for each in of))
    spelled = node.sql("duckdb", comments=False, unsupported_level=ErrorLevel.IGNORE).strip()
    return refusal(f"{spelled[:80]}{f', of {types},' if of else ''}")


def only(node: exp.Expr, *known: str) -> None:
    """Refuse a node that has any other part, which would otherwise be lost."""
    for part, value in node.args.items():
        if value and part not in known:
            inner = value[0] if isinstance(value, list) else value
            is_clause = isinstance(node, exp.Query) and isinstance(inner, exp.Expr)
            raise refused(inner if is_clause else node)


def bounded(value: Typed) -> Typed:
    """A few rules spell an operand more than once."""
    if len(value.sql) > _MAX_SQL:
        raise refusal("an expression of this size")
    return value
