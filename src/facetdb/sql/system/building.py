"""A system relation's rows as a view, made once for as long as they stay the same.

The columns of a collection cost a mirror, and those of a view cost a query. So a relation that
lists columns has only those of the relations that the query's conditions leave:

    pg_class c JOIN pg_attribute a ON a.attrelid = c.oid WHERE c.relname = 'orders'

DuckDB applies the conditions again, so these tests only have to pass all that could match.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from sqlglot import exp

from facetdb.core.columns import fold
from facetdb.errors import Error
from facetdb.models.tables.language.cursor import Name
from facetdb.models.tables.language.lexer import parameter_key
from facetdb.sql import functions, names
from facetdb.sql.context import Context
from facetdb.sql.duck.views import View
from facetdb.sql.reading import pushdown
from facetdb.sql.reading.mentions import Mention
from facetdb.sql.system import relations
from facetdb.sql.system.inventory import Listing, Relation
from facetdb.sql.system.relations import SystemRelation

Test = Callable[[Relation], bool]
Reference = tuple[str, str]
"""A column, after its table's alias if it was written with one."""

_MAX_BUILT = 128


def view(
    context: Context, system: SystemRelation, mentions: Sequence[Mention], empty: bool
) -> View:
    if empty:
        return _without_rows(system.place)
    listing = Listing(context)
    built = listing.inventory.built
    key: list[object] = [system.place, listing.owner, listing.database, listing.path]
    if system.subject:
        tests = [list(_tests(listing, each.node, system.subject)) for each in mentions]
        listing.wanted = lambda each: any(all(test(each) for test in its) for its in tests)
        key += [(each.oid, *(() if each.table else its)) for each, its in listing.described()]
    found: View | None = built.get(tuple(key))
    if found is None:
        records = system.records(system.make(listing))
        found = functions.computed(system.place[1], system.columns, records)
        if len(built) >= _MAX_BUILT:
            built.clear()
        if system.lasting:
            built[tuple(key)] = found
    return found


@cache
def _without_rows(place: Name) -> View:
    return functions.computed(place[1], relations.every()[place].columns, [])


def _tests(listing: Listing, table: exp.Table, subject: str) -> Iterator[Test]:
    """What a relation must pass for this mention to use any of its columns."""
    query = table.parent.parent if isinstance(table.parent, exp.From | exp.Join) else None
    if not isinstance(query, exp.Select) or not pushdown.is_plain(table, query):
        return
    conditions = [c for c, only in pushdown.conditions_of(query) if only in (None, id(table))]
    same = _equals({(fold(table.alias_or_name), subject), ("", subject)}, conditions)
    by_oid, by_name = (same, set()) if subject == "attrelid" else (set(), same)
    sources = (each.this for each in (query.args["from_"], *query.args.get("joins", ())))
    for each in sources:
        if fold(each.name) == "pg_class" and (fold(each.alias_or_name), "oid") in by_oid:
            by_name |= {(fold(each.alias_or_name), "relname"), ("", "relname")}
    for condition in conditions:
        column, values = _restriction(listing.context, condition)
        if column in by_oid and not isinstance(condition, exp.Like):
            yield _among(listing, values)
        elif column in by_name:
            yield _named(values, patterns=isinstance(condition, exp.Like))


def _equals(known: set[Reference], conditions: Sequence[exp.Expr]) -> set[Reference]:
    equalities = (each for each in conditions if isinstance(each, exp.EQ))
    pairs = [(_reference(each.left), _reference(each.right)) for each in equalities]
    for _ in pairs:
        known |= {each for pair in pairs if known.intersection(pair) for each in pair if each}
    return known


def _reference(node: exp.Expr) -> Reference | None:
    return (fold(node.table), fold(node.name)) if isinstance(node, exp.Column) else None


def _restriction(context: Context, condition: exp.Expr) -> tuple[Reference | None, list[str]]:
    """The column that a condition compares with constants, and those as text."""
    if not isinstance(condition, exp.EQ | exp.In | exp.Like) or condition.args.get("negate"):
        return None, []
    operands = condition.expressions if isinstance(condition, exp.In) else [condition.expression]
    values = [text for each in operands if (text := _constant(context, each)) is not None]
    return (_reference(condition.this) if 0 < len(values) == len(operands) else None), values


def _constant(context: Context, node: exp.Expr) -> str | None:
    while isinstance(node, exp.Paren) or (isinstance(node, exp.Cast) and not node.to.expressions):
        node = node.this
    if isinstance(node, exp.Placeholder):
        value = context.params[parameter_key(node.name)]
        return str(value) if type(value) in (int, str) else None
    return node.name if isinstance(node, exp.Literal) else None


def _among(listing: Listing, values: Sequence[str]) -> Test:
    """Each value is an oid, or a name that is cast to one."""
    try:
        found = [listing.find(names.from_text(each)) for each in values if not each.isdecimal()]
    except Error:
        return lambda _: True
    oids = {int(each) for each in values if each.isdecimal()} | {each.oid for each in found if each}
    return lambda relation: relation.oid in oids


def _named(values: Sequence[str], *, patterns: bool) -> Test:
    if not patterns:
        return lambda relation: relation.name in values
    head = re.split(r"[%\\]", values[0])[0]
    start = re.compile(".".join(map(re.escape, head.split("_"))), re.DOTALL)
    matches = start.fullmatch if head == values[0] else start.match
    return lambda relation: matches(relation.name) is not None
