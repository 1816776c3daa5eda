"""What the catalog holds of a table.

    {"columns":    [[name, type, nullable], ...],
     "key":        [name, ...],
     "defaults":   {name: SQL},
     "traits":     {name: {any of the other members of `Field`}},
     "key name", "checks", "references", "referrers", "dropped", "stamp", "comment"}

All but the first three may be missing. Indexes, UNIQUE constraints among them, are the container's.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from facetdb.core.columns import Column, ColumnType
from facetdb.models.tables.language.cursor import Name

ALWAYS, BY_DEFAULT = "ALWAYS", "BY DEFAULT"
NO_ACTION, RESTRICT, CASCADE = "NO ACTION", "RESTRICT", "CASCADE"
SET_NULL, SET_DEFAULT = "SET NULL", "SET DEFAULT"


class Field(NamedTuple):
    name: str
    type: ColumnType
    nullable: bool = True
    default: str | None = None
    """SQL. An identity column has one too."""
    varying: bool = False
    """Whether text of any length was declared VARCHAR and not TEXT. Only tools care."""
    identity: str = ""
    """ALWAYS or BY DEFAULT, for an identity column."""
    sequence: str = ""
    """The sequence, in the table's namespace, that goes when this column does."""
    missing: Any = None
    """The value in the rows that were stored before the column was added."""
    comment: str | None = None

    @property
    def column(self) -> Column:
        return Column(self.name, self.type, self.nullable)


class Check(NamedTuple):
    name: str
    condition: str


class Reference(NamedTuple):
    """A foreign key."""

    name: str
    columns: tuple[str, ...]
    parent: Name
    parent_columns: tuple[str, ...]
    on_delete: str = NO_ACTION
    on_update: str = NO_ACTION
    full: bool = False
    """MATCH FULL: either all of its columns are NULL, or none."""
    deferrable: bool = False
    deferred: bool = False


@dataclass(frozen=True)
class Definition:
    fields: tuple[Field, ...]
    key: tuple[str, ...] = ()
    key_name: str = ""
    """Empty stands for the table's name and "_pkey"."""
    checks: tuple[Check, ...] = ()
    references: tuple[Reference, ...] = ()
    referrers: tuple[Name, ...] = ()
    """The tables that have a foreign key to this one."""
    dropped: tuple[int, ...] = ()
    """The places in a stored row whose columns are gone, in order."""
    stamp: bytes = b""
    """Random bytes, new whenever a column is added or dropped."""
    comment: str | None = None

    def with_field(self, name: str, **changes: Any) -> Definition:
        fields = (each._replace(**changes) if each.name == name else each for each in self.fields)
        return replace(self, fields=tuple(fields))

    def dump(self) -> dict[str, Any]:
        usual = Field._field_defaults
        traits = {
            each.name: {
                name: v for name in _TRAITS if (v := getattr(each, name)) is not usual[name]
            }
            for each in self.fields
        }
        return {
            "columns": [each.column for each in self.fields],
            "key": self.key,
            "defaults": {each.name: each.default for each in self.fields if each.default},
            "traits": {name: some for name, some in traits.items() if some},
            "key name": self.key_name,
            "checks": self.checks,
            "references": self.references,
            "referrers": self.referrers,
            "dropped": self.dropped,
            "stamp": self.stamp,
            "comment": self.comment,
        }

    @classmethod
    def load(cls, stored: Mapping[str, Any]) -> Definition:
        defaults, traits = stored["defaults"], stored.get("traits", {})
        return cls(
            tuple(
                Field(name, ColumnType.load(kind), null, defaults.get(name), **traits.get(name, {}))
                for name, kind, null in stored["columns"]
            ),
            tuple(stored["key"]),
            stored.get("key name", ""),
            tuple(Check(*each) for each in stored.get("checks", ())),
            tuple(
                Reference(name, tuple(own), (parent[0], parent[1]), tuple(theirs), *rest)
                for name, own, parent, theirs, *rest in stored.get("references", ())
            ),
            tuple((namespace, name) for namespace, name in stored.get("referrers", ())),
            tuple(stored.get("dropped", ())),
            stored.get("stamp", b""),
            stored.get("comment"),
        )


_TRAITS = Field._fields[4:]
