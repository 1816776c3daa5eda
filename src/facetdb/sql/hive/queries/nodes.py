"""A HiveQL query as it was written. Whatever has no node here is refused by the parser."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from facetdb.core.columns import ColumnType
from facetdb.models.tables.language.cursor import Name
from facetdb.models.warehouse.definition import Format
from facetdb.sql.hive.queries.values import Value


class Reference(NamedTuple):
    parts: tuple[str, ...]


class Star(NamedTuple):
    parts: tuple[str, ...] = ()
    excepted: tuple[str, ...] = ()


class Parameter(NamedTuple):
    name: str


class Cast(NamedTuple):
    operand: Expression
    type: ColumnType
    is_try: bool = False


class Member(NamedTuple):
    operand: Expression
    name: str


class Lambda(NamedTuple):
    names: tuple[str, ...]
    body: Expression


class Order(NamedTuple):
    key: Expression
    descending: bool = False
    nulls_first: bool = True


class Window(NamedTuple):
    base: str = ""
    partition: tuple[Expression, ...] = ()
    order: tuple[Order, ...] = ()
    frame: str = ""
    """As both languages spell it."""


class Call(NamedTuple):
    """Of a function, whose name is in lower case, or of an operator."""

    name: str
    arguments: tuple[Expression, ...]
    distinct: bool = False
    ignores_nulls: bool = False
    filter: Expression | None = None
    window: Window | None = None


class Subquery(NamedTuple):
    query: Query
    test: str = ""
    """EXISTS, IN, or nothing for its one value."""
    operands: tuple[Expression, ...] = ()


Expression = Value | Reference | Star | Parameter | Cast | Member | Lambda | Call | Subquery


class Item(NamedTuple):
    value: Expression
    aliases: tuple[str, ...] = ()


class Table(NamedTuple):
    name: Name
    start: int
    end: int


class Sample(NamedTuple):
    bucket: int
    """From 1."""
    buckets: int
    keys: tuple[Expression, ...]


class Aliased(NamedTuple):
    source: Table | Query | Call
    alias: str = ""
    columns: tuple[str, ...] = ()
    sample: Sample | None = None


class Join(NamedTuple):
    left: Source
    right: Source
    kind: str
    """INNER, LEFT, RIGHT, FULL, SEMI or ANTI."""
    on: Expression | None = None
    using: tuple[str, ...] = ()
    natural: bool = False


class LateralView(NamedTuple):
    source: Source | None
    call: Call
    outer: bool
    alias: str
    columns: tuple[str, ...]


Source = Aliased | Join | LateralView


class Script(NamedTuple):
    command: str
    columns: tuple[tuple[str, ColumnType], ...]
    """None are named if there is no AS."""
    given: Format | None
    taken: Format | None


@dataclass
class Select:
    items: tuple[Item, ...] = ()
    distinct: bool = False
    script: Script | None = None
    source: Source | None = None
    where: Expression | None = None
    groups: tuple[tuple[Expression, ...], ...] | None = None
    """Its grouping sets, of which a plain GROUP BY has one."""
    has_sets: bool = False
    keys: tuple[Expression, ...] = ()
    """All that is grouped by, in the order of writing."""
    having: Expression | None = None
    windows: dict[str, Window] = field(default_factory=dict)


class Rows(NamedTuple):
    rows: tuple[tuple[Expression, ...], ...]


class Combination(NamedTuple):
    operator: str
    left: Body
    right: Body


class Query(NamedTuple):
    body: Body
    commons: tuple[Aliased, ...] = ()
    """What WITH names."""
    order: tuple[Order, ...] = ()
    spread: tuple[Expression, ...] = ()
    """DISTRIBUTE BY."""
    limit: Expression | None = None
    offset: Expression | None = None


Body = Select | Rows | Combination | Query
