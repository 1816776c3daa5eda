"""What the names in an expression can mean."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from facetdb.core.columns import Column, ColumnType, fold, quote
from facetdb.errors import QueryError
from facetdb.sql.hive.queries import nodes
from facetdb.sql.hive.queries.values import Value


class Field(NamedTuple):
    name: str
    value: Value
    table: tuple[str, ...] = ()
    """What may come before its name, folded: an alias, or a namespace and a table."""
    hidden: bool = False
    """One side's column of USING, which only its table's name finds."""


class Relation(NamedTuple):
    """A compiled query."""

    sql: str
    columns: list[Column]
    labels: list[str]
    """The names that `sql` gives the columns, of which no two are alike."""

    def fields(self, handle: str, alias: str = "") -> list[Field]:
        return [
            Field(name, Value(f"{quote(handle)}.{quote(label)}", kind), (fold(alias),))
            for (name, kind, _), label in zip(self.columns, self.labels, strict=True)
        ]


@dataclass(frozen=True)
class Scope:
    fields: Sequence[Field] = ()
    outer: Scope | None = None
    commons: Mapping[str, Relation] = field(default_factory=dict)
    """What WITH names. The `sql` of each is the name that it has in the result."""
    before: Sequence[Field] = ()
    """Names that hide the fields: a lambda's parameters, or in ORDER BY the select list's."""
    after: Sequence[Field] = ()
    """The select list's aliases, where the fields hide them."""
    windows: Mapping[str, nodes.Window] = field(default_factory=dict)
    keys: Sequence[Value] = ()
    """Of grouping sets."""
    lambdas: int = 0

    def find(self, parts: Sequence[str]) -> tuple[Value, Sequence[str]] | None:
        """A column, and the rest of the parts, which name members of it."""
        folded = tuple(map(fold, parts))
        for fields in (self.before, self.fields, self.after):
            for at in reversed(range(min(len(parts), 3))):
                found = {
                    each.value.sql: each
                    for each in fields
                    if fold(each.name) == folded[at]
                    and (each.table[-at:] == folded[:at] if at else not each.hidden)
                }
                if len(found) > 1:
                    said = f"the column {'.'.join(parts)} is ambiguous; put its table before it"
                    raise QueryError(said).coded("42702")
                for each in found.values():
                    return each.value._replace(name=parts[at], heading=""), parts[at + 1 :]
        return self.outer.find(parts) if self.outer else None

    def unknown(self, parts: Sequence[str]) -> QueryError:
        known = ", ".join(list(dict.fromkeys(each.name for each in self.fields))[:20])
        said = f"there is no column named {'.'.join(parts)}"
        return QueryError(f"{said}; there are {known}" if known else said).coded("42703")


def labelled(names: Sequence[str]) -> list[str]:
    taken: dict[str, str] = {}
    for name in names:
        label = name.replace("\0", " ") or " "
        while fold(label) in taken:
            label = f"{label} {len(taken)}"
        taken[fold(label)] = label
    return list(taken.values())


def relation(sql: str, names: Sequence[str], kinds: Sequence[ColumnType]) -> Relation:
    return Relation(sql, list(map(Column, names, kinds)), labelled(names))


def select_list(values: Sequence[Value], labels: Sequence[str]) -> str:
    pairs = zip(values, labels, strict=True)
    return ", ".join(f"{value.sql} AS {quote(label)}" for value, label in pairs)
