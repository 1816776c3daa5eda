"""The syntax tree. Equal text gives equal nodes, wherever it stands.

Checking keeps the expression nodes, and puts a `Symbol` in the place of each `Variable`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from facetdb.models.graph.reader import Direction


@dataclass(frozen=True)
class Expr:
    at: int | None = field(default=None, compare=False, kw_only=True)
    """Its offset in the text, for messages."""


@dataclass(frozen=True)
class Constant(Expr):
    value: bool | int | float | str | None
    kind: type = field(init=False)
    """It keeps 1, 1.0 and true apart."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", type(self.value))


@dataclass(frozen=True)
class Parameter(Expr):
    name: str


@dataclass(frozen=True)
class Variable(Expr):
    name: str


@dataclass(frozen=True)
class Property(Expr):
    of: Expr
    name: str


@dataclass(frozen=True)
class Operation(Expr):
    """An operator as it is written, or one of these:

    "[]" an index, "[..]" a slice, "[,]" a list, "neg" and "pos" the signs, "{.}" a map projection
    (the subject, whether with all properties, and a map), ":" whether the first operand has the
    label that the second names, or else any label. "..." is a long chain of arithmetic, worked from
    the left, with each sign as a `Constant` between two operands.
    """

    operator: str
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Label(Expr):
    """A leaf of a label expression, whose other nodes are AND, OR and NOT. None is any label."""

    name: Expr | None


@dataclass(frozen=True)
class HasLabels(Expr):
    of: Expr
    labels: Expr


@dataclass(frozen=True)
class MapOf(Expr):
    names: tuple[str, ...]
    values: tuple[Expr, ...]


@dataclass(frozen=True)
class Call(Expr):
    """`name` is in lower case. count(*) has no arguments."""

    name: str
    arguments: tuple[Expr, ...]
    distinct: bool = False


@dataclass(frozen=True)
class Case(Expr):
    subject: Expr | None
    whens: tuple[Expr, ...]
    thens: tuple[Expr, ...]
    otherwise: Expr


@dataclass(frozen=True)
class Loop(Expr):
    kind: str
    """LIST for a comprehension, REDUCE, or ALL, ANY, NONE or SINGLE."""
    variable: Expr
    source: Expr
    where: Expr | None = None
    result: Expr | None = None
    total: Expr | None = None
    initial: Expr | None = None


@dataclass(frozen=True)
class Subquery(Expr):
    kind: str
    """EXISTS, COUNT, COLLECT, or PATTERN for a bare pattern, which may name nothing new."""
    query: Query


def parts(expr: Expr) -> Iterator[Expr]:
    """The expressions directly within one. Those of a subquery's clauses are not among them."""
    for value in vars(expr).values():
        for item in value if type(value) is tuple else (value,):
            if isinstance(item, Expr):
                yield item


def within(expr: Expr) -> Iterator[Expr]:
    """An expression, and its parts at any depth."""
    pending = [expr]
    while pending:
        yield (found := pending.pop())
        pending += parts(found)


def joined(operator: str, operands: tuple[Expr, ...]) -> Expr:
    return operands[0] if len(operands) == 1 else Operation(operator, operands, at=operands[0].at)


# Patterns

Span = tuple[int, float]
"""The least and the most edges. The latter may be infinite."""
Shortest = Literal["", "one", "all"]


@dataclass(frozen=True)
class Element:
    """A node, or with a `direction` an edge."""

    variable: Variable | None
    labels: Expr | None
    properties: Expr | None
    where: Expr | None
    direction: Direction | None = None
    span: Span | None = None


@dataclass(frozen=True)
class Pattern:
    elements: tuple[Element, ...]
    """Nodes and edges in turn, from a node to a node."""
    shortest: Shortest = ""
    variable: Variable | None = None


# Clauses


@dataclass(frozen=True)
class Clause:
    pass


@dataclass(frozen=True)
class Query:
    branches: tuple[tuple[Clause, ...], ...]
    distinct: bool = False


@dataclass(frozen=True)
class Match(Clause):
    patterns: tuple[Pattern, ...]
    where: Expr | None = None
    optional: bool = False


@dataclass(frozen=True)
class Unwind(Clause):
    source: Expr
    variable: Variable


@dataclass(frozen=True)
class Item:
    value: Expr
    name: str
    aliased: bool = True


@dataclass(frozen=True)
class Projection(Clause):
    """WITH, or RETURN."""

    items: tuple[Item, ...]
    star: Literal["", "by name", "as declared"] = ""
    """In what order it takes all the variables, if it does."""
    distinct: bool = False
    order: tuple[tuple[Expr, bool], ...] = ()
    """Each key, and whether it descends."""
    skip: Expr | None = None
    limit: Expr | None = None
    where: Expr | None = None
    returns: bool = False


@dataclass(frozen=True)
class Finish(Clause):
    pass


@dataclass(frozen=True)
class Create(Clause):
    patterns: tuple[Pattern, ...]


@dataclass(frozen=True)
class Change:
    kind: Literal["property", "replace", "merge", "add labels", "remove labels"]
    of: Expr
    operands: tuple[Expr, ...]
    """A property's name and value; a map; or the labels' names."""


@dataclass(frozen=True)
class Update(Clause):
    """SET, or REMOVE."""

    changes: tuple[Change, ...]


@dataclass(frozen=True)
class Merge(Clause):
    pattern: Pattern
    on_create: tuple[Change, ...]
    on_match: tuple[Change, ...]


@dataclass(frozen=True)
class Delete(Clause):
    targets: tuple[Expr, ...]
    detach: bool


@dataclass(frozen=True)
class Foreach(Clause):
    variable: Variable
    source: Expr
    clauses: tuple[Clause, ...]


@dataclass(frozen=True)
class CallProcedure(Clause):
    name: str
    arguments: tuple[Expr, ...] | None
    yields: tuple[tuple[Variable, Variable], ...] | None = None
    """Each output, and what it is called here. None takes them all."""
    where: Expr | None = None
    optional: bool = False


@dataclass(frozen=True)
class CallSubquery(Clause):
    imports: tuple[Variable, ...] | Literal["*"] | None
    """None if a leading WITH names them."""
    query: Query
    optional: bool
    batch_size: Expr | None


# Schema


@dataclass(frozen=True)
class CreateIndex:
    name: str | None
    if_absent: bool
    on_edges: bool
    owner: str
    fields: tuple[str, ...]
    unique: bool


@dataclass(frozen=True)
class DropIndex:
    name: str
    if_present: bool
    unique: bool


Statement = Query | CreateIndex | DropIndex
