"""The relations of a WHERE clause, compiled, and merged so that each column has one restriction."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import BadSyntax, Invalid
from facetdb.models.wide.cql.expressions import compile_term
from facetdb.models.wide.cql.run import UNSET, Run, Scope, Term
from facetdb.models.wide.cql.schema.tables import Column, Fold, Secondary, Table
from facetdb.models.wide.cql.storage.indexing import term_of, terms_of
from facetdb.models.wide.cql.storage.rows import Row
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.types import Type

Values = tuple[Any, ...]
"""One for each column of a restriction. None is null."""
Test = Callable[[Row], bool]

COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

_UNORDERED = ("text", "ascii", "boolean", "uuid")
"""A storage-attached index finds these only by equality."""


class Bound(NamedTuple):
    operator: str
    values: Callable[[Run], Values]


class Member(NamedTuple):
    """What a collection must contain."""

    part: Literal["keys", "values", "entries"]
    term: Callable[[Run, Fold], bytes]


@dataclass(eq=False)
class Restriction:
    columns: tuple[Column, ...]
    kind: Literal["=", "IN", "slice", "contains"]
    choices: Callable[[Run], list[Values]] = lambda run: []
    """For = and IN."""
    term: Term | None = None
    """For = on one column."""
    bounds: list[Bound] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    joint: bool = False
    """Whether it is a range or a choice of whole tuples, which cannot be filtered."""

    def __str__(self) -> str:
        return ", ".join(column.name for column in self.columns)

    def merge(self, other: Restriction) -> None:
        if self.kind != other.kind or self.kind in ("=", "IN"):
            raise Invalid(f"{self} has two restrictions that cannot be combined; keep one")
        if self.columns[0] != other.columns[0]:
            raise Invalid(f"the bounds on ({self}) and ({other}) must begin with the same column")
        if {b.operator[0] for b in self.bounds} & {b.operator[0] for b in other.bounds}:
            raise Invalid(f"{self} has two bounds on the same side; keep one")
        self.columns = max(self.columns, other.columns, key=len)
        self.joint |= other.joint
        self.bounds += other.bounds
        self.members += other.members

    def is_served_by(self, index: Secondary) -> bool:
        if index.column not in self.columns or self.kind == "IN":
            return False
        if self.kind == "contains":
            return any(member.part == index.part for member in self.members)
        if self.kind == "=":
            return index.part in ("", "full")
        type = index.column.type
        return bool(index.using) and type.name not in _UNORDERED and not type.members

    def tests(self, run: Run, indexes: Sequence[Secondary]) -> list[Test]:
        """What a row must pass, where its key has not settled that. An index may fold the text."""
        slot, type = self.columns[0].slot, self.columns[0].type
        folds = {i.part: fold for i in indexes if self.is_served_by(i) and (fold := i.fold)}
        if self.kind == "contains":
            return [
                _containing(slot, type, part, term(run, folds.get(part)), folds.get(part))
                for part, term in self.members
            ]
        if fold := folds.get(""):
            return [_containing(slot, type, "", term_of(type, self.choices(run)[0][0], fold), fold)]
        if self.kind == "slice":
            return [
                _comparing(slot, type, COMPARISONS[sign], values(run)[0])
                for sign, values in self.bounds
            ]
        choices = self.choices(run)
        return [
            _among(column.slot, column.type, [values[at] for values in choices])
            for at, column in enumerate(self.columns)
        ]


def compile_relation(table: Table, relation: tree.Relation, scope: Scope) -> Restriction:
    """One on a token has the column of `token_column`."""
    subject, sign, value = relation
    if isinstance(subject, tree.Field):
        raise BadSyntax(f"WHERE cannot restrict the field {subject.name}, only whole columns")
    if sign == "!=":
        raise Invalid("WHERE cannot use !=; use < and >, or query the table with SQL")
    if isinstance(subject, tree.Several):
        return _several(_adjacent(table, subject.columns), sign, value, scope)
    if isinstance(subject, tree.Token):
        if sign.startswith(("IN", "CONTAINS")):
            raise BadSyntax(f"a token cannot be restricted by {sign}")
        return _single(_token_column(table, subject.columns), sign, value, scope)
    if isinstance(subject, tree.Element):
        return _entry(table.column(str(subject.of[0])), subject.key, sign, value, scope)
    column = table.column(subject.name)
    if sign.startswith("CONTAINS"):
        part, member, name = contained(column.name, column.type, sign)
        term = _required(compile_term(value, member, name, scope), column)
        found = Member(part, lambda run, fold: term_of(member, term(run), fold))
        return Restriction((column,), "contains", members=[found])
    if column.type.multicell:
        raise Invalid(f"{column.name} is not frozen, so it cannot be restricted by {sign}")
    return _single(column, sign, value, scope)


def contained(name: str, type: Type, sign: str) -> tuple[Literal["keys", "values"], Type, str]:
    """What CONTAINS or CONTAINS KEY looks among, its type, and the name of a marker for it."""
    if sign == "CONTAINS KEY" and type.name == "map":
        return "keys", type.members[0], f"key({name})"
    if sign == "CONTAINS" and type.name in ("list", "set", "map"):
        return "values", type.members[-1], f"value({name})"
    raise Invalid(f"{sign} cannot be used on {name}, whose type is {type}")


def require_order(name: str, type: Type) -> None:
    if type.contains(lambda part: part is types.DURATION):
        raise Invalid(f"durations have no order, so {name} cannot be compared with < or >")


def _single(column: Column, sign: str, value: tree.Expression, scope: Scope) -> Restriction:
    def compiled(expression: tree.Expression) -> Term:
        if isinstance(expression, tree.Marker):
            scope.markers[column] = expression.at
        return _required(compile_term(expression, column.type, column.name, scope), column)

    if sign == "IN" and isinstance(value, tree.Items):
        if len(value.items) == 1:
            return _single(column, "=", value.items[0], scope)
        terms = list(map(compiled, value.items))
        return Restriction((column,), "IN", lambda run: [(term(run),) for term in terms])
    if sign == "IN":
        listed = compile_term(value, types.list_of(column.type), f"in({column.name})", scope)
        items = _required(listed, column)
        return Restriction((column,), "IN", lambda run: [(item,) for item in items(run)])
    term = compiled(value)
    if sign == "=":
        return Restriction((column,), "=", lambda run: [(term(run),)], term)
    require_order(column.name, column.type)
    return Restriction((column,), "slice", bounds=[Bound(sign, lambda run: (term(run),))])


def _entry(
    column: Column, key: tree.Expression, sign: str, value: tree.Expression, scope: Scope
) -> Restriction:
    if column.type.name != "map" or not column.type.multicell or sign != "=":
        raise Invalid(
            f"{column.name}[...] can be restricted only by =, in a map that is not frozen"
        )
    first, second = column.type.members
    keys = _required(compile_term(key, first, f"key({column.name})", scope), column)
    items = _required(compile_term(value, second, f"value({column.name})", scope), column)
    member = Member("entries", lambda run, _: first.term(keys(run)) + second.term(items(run)))
    return Restriction((column,), "contains", members=[member])


def _several(
    columns: tuple[Column, ...], sign: str, value: tree.Expression, scope: Scope
) -> Restriction:
    names, whole = ",".join(c.name for c in columns), types.tuple_of([c.type for c in columns])

    def complete(values: Any) -> Values:
        if not isinstance(values, tuple) or len(values) != len(columns) or None in values:
            raise Invalid(f"({names}) is restricted by a value for each column, and none is null")
        return values

    def compiled(expression: tree.Expression) -> Callable[[Run], Values]:
        if isinstance(expression, tree.Marker):
            term = compile_term(expression, whole, f"({names})", scope)
            return lambda run: complete(term(run))
        if not isinstance(expression, tree.Items) or expression.brackets != "()":
            raise BadSyntax(f"({names}) is compared with values in parentheses, or a bind marker")
        if len(expression.items) != len(columns):
            raise Invalid(f"({names}) needs {len(columns)} values, not {len(expression.items)}")
        terms = [
            _required(compile_term(item, column.type, column.name, scope), column)
            for item, column in zip(expression.items, columns, strict=True)
        ]
        return lambda run: tuple([term(run) for term in terms])

    if sign.startswith("CONTAINS"):
        raise BadSyntax(f"({names}) cannot be restricted by {sign}")
    if sign in COMPARISONS:
        return Restriction(columns, "slice", bounds=[Bound(sign, compiled(value))], joint=True)
    if sign == "IN" and isinstance(value, tree.Marker):
        listed = compile_term(value, types.list_of(whole), f"in({names})", scope)
        items, joint = _required(listed, columns[0]), len(columns) > 1
        return Restriction(columns, "IN", lambda run: list(map(complete, items(run))), joint=joint)
    choices = value.items if sign == "IN" and isinstance(value, tree.Items) else [value]
    if len(set(map(type, choices))) > 1:
        raise BadSyntax(f"({names}) IN takes either tuples or bind markers, not both")
    each = list(map(compiled, choices))
    kind: Any = "=" if len(each) == 1 else "IN"
    joint = kind == "IN" and len(columns) > 1
    return Restriction(columns, kind, lambda run: [one(run) for one in each], joint=joint)


def _adjacent(table: Table, names: Sequence[str]) -> tuple[Column, ...]:
    columns = tuple(map(table.column, names))
    slots = range(columns[0].slot, columns[0].slot + len(columns))
    if any(c.kind != "clustering" or c.slot != at for c, at in zip(columns, slots, strict=True)):
        raise Invalid(f"({', '.join(names)}) must be adjacent clustering columns, in their order")
    return columns


def _token_column(table: Table, names: Sequence[str]) -> Column:
    if tuple(map(table.column, names)) != table.partition:
        wanted = ", ".join(column.name for column in table.partition)
        raise Invalid(f"token takes the whole partition key, in its order: token({wanted})")
    return Column("partition key token", types.BIGINT, "partition_key", False, -1)


def _required(term: Term, column: Column) -> Term:
    def required(run: Run) -> Any:
        value = term(run)
        if value is None or value is UNSET:
            state = "null" if value is None else "unset"
            raise Invalid(f"the value for {column.name} cannot be {state}")
        return value

    return required


def _containing(slot: int, type: Type, part: str, term: bytes, fold: Fold) -> Test:
    return lambda row: row[slot] is not None and term in terms_of(type, part, row[slot], fold)


def _comparing(slot: int, type: Type, holds: Callable[[Any, Any], bool], value: Any) -> Test:
    if type.natural:
        return lambda row: row[slot] is not None and holds(row[slot], value)
    term, bound = type.term, type.term(value)
    return lambda row: row[slot] is not None and holds(term(row[slot]), bound)


def _among(slot: int, type: Type, values: list[Any]) -> Test:
    if type.natural:
        wanted = set(values)
        return lambda row: row[slot] in wanted
    term, terms = type.term, set(map(type.term, values))
    return lambda row: row[slot] is not None and term(row[slot]) in terms
