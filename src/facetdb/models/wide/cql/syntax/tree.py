"""What a statement says. Names are folded to lower case, unless they were quoted."""

from __future__ import annotations

from typing import Literal, NamedTuple

Kind = Literal["string", "integer", "float", "boolean", "uuid", "blob", "duration"]


class Place(NamedTuple):
    """The name of a table, type, index or function."""

    keyspace: str | None
    name: str

    def __str__(self) -> str:
        return self.name if self.keyspace is None else f"{self.keyspace}.{self.name}"


class TypeName(NamedTuple):
    place: Place
    parameters: tuple[TypeName, ...] = ()
    quoted: bool = False
    """If so it names a user type, even one called "int"."""


# Expressions. A *term* is one that names no column, and so has no `Name`, `Field`, `Element`,
# `Slice` or `Star` in it, apart from the names of fields in `Pairs`.


class Constant(NamedTuple):
    kind: Kind
    text: str
    """A string's contents; "true" or "false"; otherwise as written, such as -NaN or 0xCAFE."""


class Lifted(NamedTuple):
    """A constant that was taken out of the text, so that many statements share one tree.

    It stands only where a column gives it a type: alone, or within collections and tuples.
    """

    kind: Kind
    at: int
    """Its text is `Run.literals[at]`."""


class Null(NamedTuple):
    text: str = "NULL"


class Marker(NamedTuple):
    at: int
    """Markers are numbered from 0, in the order of the text."""
    name: str | None


class Name(NamedTuple):
    name: str


class Star(NamedTuple):
    """The argument of count(*)."""

    text: str = "*"


class Items(NamedTuple):
    brackets: Literal["[]", "{}", "()"]
    """{} without items is an empty set or map. () around one item may be mere parentheses."""
    items: tuple[Expression, ...]


class Pairs(NamedTuple):
    """A map, or the fields of a user type, whose keys are then each a `Name`."""

    pairs: tuple[tuple[Expression, Expression], ...]


class Call(NamedTuple):
    function: Place
    """It may be token, count, writetime, maxwritetime or ttl."""
    arguments: tuple[Expression, ...]


class Arithmetic(NamedTuple):
    operator: str
    left: Expression
    right: Expression


class Negation(NamedTuple):
    operand: Expression


class Hint(NamedTuple):
    """(type) value"""

    type: TypeName
    value: Expression


class Cast(NamedTuple):
    value: Expression
    type: TypeName


class Field(NamedTuple):
    of: Expression
    name: str


class Element(NamedTuple):
    of: Expression
    key: Expression


class Slice(NamedTuple):
    of: Expression
    low: Expression | None
    high: Expression | None


Expression = (
    Constant | Lifted | Null | Marker | Name | Star | Items | Pairs | Call | Arithmetic | Negation
) | (Hint | Cast | Field | Element | Slice)


# Reading and writing


class Token(NamedTuple):
    columns: tuple[str, ...]


class Several(NamedTuple):
    """(a, b), as the subject of a relation."""

    columns: tuple[str, ...]


Part = Name | Element | Field
"""A column, or one element or field of a column."""


class Relation(NamedTuple):
    subject: Part | Token | Several
    operator: str
    """=, !=, <, <=, >, >=, IN, CONTAINS or CONTAINS KEY."""
    value: Expression
    """For IN, a `Marker` or `Items`."""


class Selected(NamedTuple):
    value: Expression
    alias: str | None


class Select(NamedTuple):
    json: bool
    distinct: bool
    selection: tuple[Selected, ...] | None
    """None for *."""
    table: Place
    where: tuple[Relation, ...]
    group: tuple[Expression, ...]
    order: tuple[tuple[str, bool], ...]
    """Columns, each with whether it is descending."""
    partition_limit: Expression | None
    limit: Expression | None
    filtering: bool


class Using(NamedTuple):
    timestamp: Expression | None = None
    ttl: Expression | None = None


class Assignment(NamedTuple):
    target: Part
    operator: Literal["=", "+", "-", "prepend"]
    value: Expression


Conditions = tuple[Relation, ...] | Literal["EXISTS", "NOT EXISTS"]


class Json(NamedTuple):
    value: Expression
    default_unset: bool


class Insert(NamedTuple):
    table: Place
    values: tuple[tuple[str, ...], tuple[Expression, ...]] | Json
    conditions: Conditions
    using: Using


class Update(NamedTuple):
    table: Place
    using: Using
    assignments: tuple[Assignment, ...]
    where: tuple[Relation, ...]
    conditions: Conditions


class Delete(NamedTuple):
    parts: tuple[Part, ...]
    table: Place
    using: Using
    where: tuple[Relation, ...]
    conditions: Conditions


Change = Insert | Update | Delete
BatchKind = Literal["LOGGED", "UNLOGGED", "COUNTER"]


class Batch(NamedTuple):
    kind: BatchKind
    using: Using
    changes: tuple[Change, ...]


class Use(NamedTuple):
    keyspace: str


# Definitions

Options = tuple[tuple[str, Expression], ...]
"""Each value is a `Constant`, a `Name`, `Pairs` or empty `Items`. Names may repeat."""


class ColumnDefinition(NamedTuple):
    name: str
    type: TypeName
    static: bool = False


class PrimaryKey(NamedTuple):
    partition: tuple[str, ...]
    clustering: tuple[str, ...]


class CreateKeyspace(NamedTuple):
    name: str
    if_not_exists: bool
    options: Options


class AlterKeyspace(NamedTuple):
    name: str
    if_exists: bool
    options: Options


class CreateTable(NamedTuple):
    place: Place
    if_not_exists: bool
    columns: tuple[ColumnDefinition, ...]
    keys: tuple[PrimaryKey, ...]
    """Every one that was declared. There should be exactly one."""
    order: tuple[tuple[str, bool], ...]
    options: Options


class CreateType(NamedTuple):
    place: Place
    if_not_exists: bool
    fields: tuple[ColumnDefinition, ...]


class AddColumns(NamedTuple):
    if_not_exists: bool
    columns: tuple[ColumnDefinition, ...]


class DropColumns(NamedTuple):
    if_exists: bool
    names: tuple[str, ...]


class RenameColumns(NamedTuple):
    if_exists: bool
    renames: tuple[tuple[str, str], ...]


class RetypeColumn(NamedTuple):
    name: str
    type: TypeName


class SetOptions(NamedTuple):
    options: Options


class AlterTable(NamedTuple):
    place: Place
    if_exists: bool
    change: AddColumns | DropColumns | RenameColumns | RetypeColumn | SetOptions


class AlterType(NamedTuple):
    place: Place
    if_exists: bool
    change: AddColumns | RenameColumns | RetypeColumn


class IndexTarget(NamedTuple):
    column: str
    part: Literal["", "keys", "values", "entries", "full"]


class CreateIndex(NamedTuple):
    name: str | None
    custom: bool
    if_not_exists: bool
    table: Place
    targets: tuple[IndexTarget, ...]
    using: str | None
    options: Options


class Drop(NamedTuple):
    kind: Literal["KEYSPACE", "TABLE", "TYPE", "INDEX"]
    if_exists: bool
    place: Place


class Truncate(NamedTuple):
    table: Place


class Describe(NamedTuple):
    what: str
    """CLUSTER, SCHEMA, FULL SCHEMA, KEYSPACES, KEYSPACE, ONLY KEYSPACE, TABLES, TABLE, INDEX,
    MATERIALIZED VIEW, TYPES, TYPE, FUNCTIONS, FUNCTION, AGGREGATES, AGGREGATE, or nothing."""
    place: Place | None
    internals: bool


Definition = (CreateKeyspace | AlterKeyspace | CreateTable | AlterTable | CreateType) | (
    AlterType | CreateIndex | Drop | Truncate
)
Statement = Select | Change | Batch | Use | Definition | Describe
