"""Adding constraints and defaults to a table, whose rows must meet them, and dropping them."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC
from typing import Any

from facetdb.core import catalog
from facetdb.core.access import DEFINE, UPDATE
from facetdb.core.columns import INTEGER_BITS, literal
from facetdb.errors import AlreadyExists, InvalidArgument, NotFound, QueryError, Unsupported
from facetdb.models.tables import (
    casts,
    dependents,
    lifecycle,
    references,
    sequences,
    spelling,
    terms,
)
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Check, Field, Reference
from facetdb.models.tables.language import lexer, mentions
from facetdb.models.tables.language.cursor import Name
from facetdb.models.tables.table import Table
from facetdb.sql import names, system
from facetdb.sql.context import Context
from facetdb.sql.dml import rules
from facetdb.sql.dml.programs import Default
from facetdb.sql.syntax.common import Expression
from facetdb.sql.syntax.declarations import Rule, Unique

_VOLATILE = {"nextval", "random", "gen_random_uuid", "uuid", "uuidv4", "uuidv7", "clock_timestamp"}
_OF_SEQUENCES = ("nextval", "currval", "lastval")


def add(context: Context, table: Table, rule: Rule) -> Table:
    if rule.name.casefold() in map(str.casefold, lifecycle.constraint_names(table)):
        raise AlreadyExists(f"{table} already has a constraint named {rule.name}").coded("42710")
    if isinstance(rule, Check):
        return _add_check(context, table, rule)
    columns = tuple(table.field(name).name for name in rule.columns)
    if len(set(columns)) < len(columns):
        raise QueryError("a constraint names a column more than once").coded("42701")
    if isinstance(rule, Reference):
        return _add_reference(context, table, rule._replace(columns=columns))
    return _add_unique(context, table, rule._replace(columns=columns))


def drop(context: Context, table: Table, name: str, *, cascade: bool) -> Table:
    txn, definition, wanted = context.txn, table.definition, name.casefold()
    if wanted not in map(str.casefold, lifecycle.constraint_names(table)):
        raise NotFound(f"{table} has no constraint named {name}").coded("42704")
    for reference in definition.references:
        if reference.name.casefold() == wanted:
            return lifecycle.drop_reference(txn, table, reference)
    checks = tuple(check for check in definition.checks if check.name.casefold() != wanted)
    if len(checks) < len(definition.checks):
        return lifecycle.redefine(txn, table, replace(definition, checks=checks))
    if table.identity and table.key_name.casefold() == wanted:
        table = lifecycle.rebuild(txn, table, replace(definition, key=(), key_name=""))
    else:
        [index] = [index for index in table.indexes if index.name.casefold() == wanted]
        table = tables.of(catalog.drop_index(txn, table.container, index.name))
    return lifecycle.release(txn, table, f"the constraint {name}", cascade)


def relation_name(context: Context, place: Name, wanted: str, parts: list[str], end: str) -> str:
    """A name for an index, a key or a sequence of the table at `place`."""
    taken = [*lifecycle.relation_names(context.txn, place[0]), place[1]]
    return lifecycle.free_name(wanted, taken, [place[1], *parts], end)


def with_counter(context: Context, place: Name, field: Field, options: dict[str, Any]) -> Field:
    """Give a column a sequence of its own, and that as its default."""
    if field.type.name not in INTEGER_BITS:
        raise InvalidArgument(f"{field.name} cannot count: it is a {field.type}, not an integer")
    name = relation_name(context, place, "", [field.name], "seq")
    counter = sequences.configured({**options, "type": field.type.name})
    with context.txn.as_system():
        made = sequences.create(context.txn, place[0], name, counter)
    return field._replace(default=f"nextval({_sequence_literal(made)}::regclass)", sequence=name)


def pinned(context: Context, field: Field) -> Field:
    """A default means its sequences and its moment as the session that declares it does.

    That user must be allowed to draw from them, since all who write the table then will.
    """
    edits = []
    for token, _ in names.drawn_by(field.default or ""):
        meant = names.sequence(context, token.value, UPDATE)
        if meant is not names.default_sequence(context, token.value):
            edits.append((token.start, token.end, _sequence_literal(meant)))
    if field.default and edits:
        return field._replace(default=lexer.edited(field.default, edits))
    node = Expression.of(field.default).node if field.default else None
    is_text = node is not None and node.kind == "constant" and type(node.value) is str
    if node is None or not is_text or field.type.name != "TIMESTAMPTZ":
        return field
    moment = spelling.reader(field.type)(node.value, context.zone)
    return field._replace(default=literal(spelling.writer(field.type)(moment, UTC)))


def is_volatile(default: str) -> bool:
    return any(token.word.lower() in _VOLATILE for token in lexer.tokens(default))


def default_value(context: Context, table: Table, field: Field) -> Any:
    """Refuse a default that would fail every INSERT. One that is not volatile has its value."""
    if field.default is None:
        return None
    _refuse_reading(field.default, f"the default of {field.name}", _OF_SEQUENCES)
    program = Default(field.default)
    if is_volatile(field.default):
        if program.formula is None:
            program.evaluate(context, [])
        return None
    [value] = program.run(context, [{}])
    try:
        return None if value is None else casts.assigner(field.type)(value, context.zone)
    except QueryError as error:
        raise rules.misfit(table, field, error) from None


def verify(context: Context, table: Table, check: Check) -> None:
    program = rules.condition(table, check)
    if program.formula is None:
        program.evaluate(context, [])
    for _, rows in table.scan(context.txn, *table.span):
        rules.enforce(context, table, check, program, rows)


def verify_column(context: Context, table: Table, field: Field) -> None:
    """Its default, and each CHECK and foreign key that it is part of, once it has a new type."""
    default_value(context, table, field)
    for check in table.definition.checks:
        if field.name.casefold() in mentions.names(check.condition):
            verify(context, table, check)
    for reference in table.definition.references:
        if field.name in reference.columns:
            dependents.require(context.txn, reference.parent, table, DEFINE)
            lifecycle.verify_reference(context.txn, table, reference)
    for child, reference in references.incoming(context.txn, table):
        if field.name in reference.parent_columns:
            dependents.require(context.txn, child.place, table, DEFINE)
            lifecycle.verify_reference(context.txn, child, reference)


def unqualified(text: str, table: Table) -> str:
    """A stored expression must outlast the name of its table."""
    tokens = lexer.tokens(text)
    edits = [
        (token.start, dot.end, "")
        for token, dot in itertools.pairwise(tokens)
        if dot.word == "." and token.value.casefold() == table.name.casefold()
    ]
    return text if table.column(table.name) else lexer.edited(text, edits)


def _sequence_literal(sequence: catalog.Container) -> str:
    parts = [sequence.namespace] * (sequence.namespace != catalog.MAIN) + [sequence.name]
    return literal(".".join(map(mentions.spelled, parts)))


def _refuse_reading(text: str, what: str, allowed: Collection[str] = ()) -> None:
    """A stored expression is run with others' rights, so its author must reach nothing by it."""
    tokens = lexer.tokens(text)
    has_query = any(token.word == "SELECT" or token.kind == lexer.PARAMETER for token in tokens)
    called = {"nextval"} if any(token.word == "NEXTVAL" for token in tokens) else set()
    if not has_query and Expression.of(text).node is None:
        from sqlglot import exp

        from facetdb.sql import query as queries
        from facetdb.sql.duck import hosting

        query = queries.of(f"SELECT ({text}\n)")
        has_query = bool(query.tree.expressions[0].find(exp.Query, exp.Table, exp.Describe))
        called = {each for each in hosting.calls(query.text) if hosting.reads(frozenset([each]))}
    if has_query:
        raise Unsupported(f"{what} cannot hold a parameter or a query")
    for cast, token in itertools.pairwise(tokens) if not allowed else ():
        if cast.word in ("::", "AS", ".") and token.value.upper() in system.CASTS:
            called.add(token.value)
    for name in sorted(called.difference(allowed)):
        raise Unsupported(f"{what} cannot use {name}, which reads or changes the database")


def _add_check(context: Context, table: Table, check: Check) -> Table:
    _refuse_reading(check.condition, "a CHECK")
    text = unqualified(check.condition, table)
    named = [field.name for field in filter(None, map(table.column, mentions.names(text)))]
    parts = [table.name, *named] if len(named) == 1 else [table.name]
    name = lifecycle.free_name(check.name, lifecycle.constraint_names(table), parts, "check")
    check = Check(name, text)
    verify(context, table, check)
    checks = tuple(sorted((*table.definition.checks, check)))
    return lifecycle.redefine(context.txn, table, replace(table.definition, checks=checks))


def _add_unique(context: Context, table: Table, rule: Unique) -> Table:
    txn = context.txn
    if rule.primary:
        if table.identity:
            raise InvalidArgument("a table has only one primary key").coded("42P16")
        name = relation_name(context, table.place, rule.name, [], "pkey")
        table = lifecycle.rebuild(txn, table, lifecycle.keyed(table.definition, rule.columns, name))
    else:
        name = relation_name(context, table.place, rule.name, list(rule.columns), "key")
        options = {terms.CONSTRAINT: True, terms.NULLS_EQUAL: rule.nulls_equal}
        fields = tuple((column, 1) for column in rule.columns)
        table = lifecycle.add_index(txn, table, name, fields, True, options)
    return lifecycle.settle(txn, table)


def _add_reference(context: Context, table: Table, rule: Reference) -> Table:
    parent = tables.of(names.require(context, rule.parent, tables.MODEL, DEFINE))
    theirs = tuple(parent.field(name).name for name in rule.parent_columns) or parent.identity
    if len(theirs) != len(rule.columns):
        said = f"the foreign key has {len(rule.columns)} columns, and the key of {parent} has"
        raise QueryError(f"{said} {len(theirs) or 'none'}").coded("42830")
    taken, parts = lifecycle.constraint_names(table), [table.name, *rule.columns]
    name = lifecycle.free_name(rule.name, taken, parts, "fkey")
    reference = rule._replace(name=name, parent=parent.place, parent_columns=theirs)
    return lifecycle.add_reference(context.txn, table, reference)
