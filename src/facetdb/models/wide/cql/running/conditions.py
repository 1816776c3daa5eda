"""The conditions after IF, other than EXISTS and NOT EXISTS."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.expressions import compile_term
from facetdb.models.wide.cql.run import UNSET, Run, Scope, Term
from facetdb.models.wide.cql.running.operations import part_of
from facetdb.models.wide.cql.running.restrictions import COMPARISONS, contained, require_order
from facetdb.models.wide.cql.schema.tables import Column, Table
from facetdb.models.wide.cql.storage.indexing import terms_of
from facetdb.models.wide.cql.storage.rows import Row
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.types import Type

Holds = Callable[[Run, Any], bool]
"""It is given the present value, or None."""


class Condition(NamedTuple):
    column: Column
    holds: Callable[[Run, Row | None], bool]


def compile_condition(table: Table, relation: tree.Relation, scope: Scope) -> Condition:
    part: Any = relation.subject
    column = table.column(part.name if isinstance(part, tree.Name) else part.of.name)
    if column.is_key or column.type is types.COUNTER:
        what = "in the primary key" if column.is_key else "a counter"
        raise Invalid(f"{column.name} is {what}, so it cannot be in a condition")
    if isinstance(part, tree.Name):
        whole = _test(column.type, column.name, relation, scope)
        return Condition(column, lambda run, row: whole(run, row and row[column.slot]))
    key, type, name = part_of(column, part, scope)
    test = _test(type, name, relation, scope)

    def holds(run: Run, row: Row | None) -> bool:
        return test(run, _element(column, (row and row[column.slot]) or (), key(run)))

    return Condition(column, holds)


def _element(column: Column, value: tuple[Any, ...], key: Any) -> Any:
    if key is None or key is UNSET or (column.type.name == "list" and key < 0):
        raise Invalid(f"what names an element of {column.name} cannot be null, unset or negative")
    if column.type.name != "map":
        return value[key] if key < len(value) else None
    term = column.type.members[0].term
    return {term(each): item for each, item in value}.get(term(key))


def _test(type: Type, name: str, relation: tree.Relation, scope: Scope) -> Holds:
    sign, value = relation.operator, relation.value

    def given(term: Term, run: Run) -> Any:
        value = term(run)
        if value is UNSET:
            raise Invalid(f"the value in the condition on {name} cannot be unset")
        return value

    def term_of(value: Any) -> bytes | None:
        empty = type.multicell and type.name != "udt" and not value  # Which is the same as null.
        return None if value is None or empty else type.term(value)

    def known(value: Any) -> Any:
        if value is None:
            raise Invalid(f"{name} can be compared with null or nothing only by = and !=")
        return value

    if sign.startswith("CONTAINS"):
        part, member, marker = contained(name, type, sign)
        wanted = compile_term(value, member, marker, scope)
        return lambda run, present: (
            member.term(known(given(wanted, run))) in terms_of(type, part, present or ())
        )
    if sign == "IN" and isinstance(value, tree.Items):
        terms = [compile_term(item, type, name, scope) for item in value.items]
        return lambda run, present: (
            term_of(present) in [term_of(v) for t in terms if (v := t(run)) is not UNSET]
        )
    if sign == "IN":
        listed = compile_term(value, types.list_of(type), f"in({name})", scope)
        return lambda run, present: term_of(present) in map(term_of, known(given(listed, run)))
    term = compile_term(value, type, name, scope)
    if sign in ("=", "!="):
        return lambda run, present: (term_of(present) == term_of(given(term, run))) == (sign == "=")
    require_order(name, type)

    def compare(run: Run, present: Any) -> bool:
        bound = known(term_of(given(term, run)))
        return present is not None and bool(COMPARISONS[sign](type.term(present), bound))

    return compare
