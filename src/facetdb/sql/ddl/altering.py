"""ALTER and COMMENT. Only a change of a column's type, or of the primary key, rewrites the rows."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from facetdb.core import catalog
from facetdb.core.access import DEFINE
from facetdb.core.catalog import Container
from facetdb.core.columns import ColumnType
from facetdb.core.records import Record
from facetdb.errors import InvalidArgument, QueryError, Unsupported, UsageError
from facetdb.models.tables import casts, lifecycle, sequences, terms, views
from facetdb.models.tables import table as tables
from facetdb.models.tables.definition import Definition, Field
from facetdb.models.tables.language import mentions
from facetdb.models.tables.table import Table
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.ddl import constraints, renaming, viewing, warehouse
from facetdb.sql.dml import rules
from facetdb.sql.dml.programs import Default, Program
from facetdb.sql.syntax.common import Expression
from facetdb.sql.syntax.definitions import Action, Alter, Comment

_MODELS = {"TABLE": tables.MODEL, "VIEW": views.MODEL, "SEQUENCE": sequences.MODEL}
_NUMBERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "DECIMAL", "NUMERIC", "FLOAT", "DOUBLE"}
_MOMENTS = {"DATE", "TIMESTAMP", "TIMESTAMPTZ"}
_KIN = (_NUMBERS, _MOMENTS, {"JSON", "JSONB"}, {"TIME", "TIMETZ"})
_ONE_WAY = {("TIMESTAMP", "TIME"), ("TIMESTAMPTZ", "TIME"), ("TIMESTAMPTZ", "TIMETZ")}


def alter(context: Context, statement: Alter) -> None:
    if not statement.actions:
        raise QueryError(f"ALTER {statement.kind} needs something to do")
    first = statement.actions[0]
    if statement.kind == "INDEX":
        return renaming.index(context, statement.name, first.value, statement.if_exists)
    if statement.if_exists and names.find(context, statement.name, DEFINE) is None:
        return None
    if statement.kind == "TABLE" and warehouse.alter(context, statement):
        return None
    container = names.require(context, statement.name, _MODELS[statement.kind], DEFINE)
    if first.kind == "RENAME":
        return renaming.container(context, container, first.value)
    if first.kind == "CONFIGURE":
        return _configure(context, container, first.value)
    table = tables.of(container)
    for action in statement.actions:
        table = _ACTIONS[action.kind](context, table, action)
    return None


def comment(context: Context, statement: Comment) -> None:
    container, text = names.find(context, statement.name, DEFINE), statement.text or None
    if container is not None and container.model == views.MODEL and not statement.column:
        view = views.of(container)._replace(comment=text)
        catalog.save(context.txn, replace(container, definition=view._asdict()))
        return
    if container is not None and warehouse.comment(context, container, statement):
        return
    table = tables.of(names.require(context, statement.name, tables.MODEL, DEFINE))
    definition = replace(table.definition, comment=text)
    if statement.column:
        definition = table.definition.with_field(table.field(statement.column).name, comment=text)
    lifecycle.redefine(context.txn, table, definition)


def _configure(context: Context, container: Container, options: dict[str, object]) -> None:
    old = sequences.of(container)
    if "next" not in options:  # Go on past all that any process may have reserved.
        used = context.txn.store.ids.reserved(context.txn, old.epoch)
        step = options.get("increment", old.increment)
        assert isinstance(step, int)
        last = old.next + (used - 1) * old.increment
        options = {**options, "next": last + step if used else old.next}
    with context.txn.as_system():  # The user may define the sequence, or the table that owns it.
        sequences.restart(context.txn, container, sequences.configured(options, old))


def _add_column(context: Context, table: Table, action: Action) -> Table:
    field, counter, declared = action.value
    if action.lenient and table.column(field.name):
        return table
    lifecycle.check_fields([*table.fields, field])
    if counter is None:
        field = constraints.pinned(context, field)
    else:
        field = constraints.with_counter(context, table.place, field, counter)
    field = field._replace(missing=constraints.default_value(context, table, field))
    definition = replace(table.definition, fields=(*table.fields, field), stamp=os.urandom(8))
    occupied = any(context.txn.scan(*table.span, limit=1))
    if occupied and field.default and constraints.is_volatile(field.default):
        table = _refill(context, table, definition, field, Default(field.default))
    elif occupied and field.missing is None and not field.nullable:
        raise table.null_refusal(field.name)
    else:
        table = lifecycle.redefine(context.txn, table, definition)
    viewing.follow_column(context, table.container, field.name, None)
    for rule in declared:
        table = constraints.add(context, table, rule)
    return table


def _drop_column(context: Context, table: Table, action: Action) -> Table:
    if action.lenient and table.column(action.name) is None:
        return table
    txn, field = context.txn, table.field(action.name)
    what, folded = f"{field.name} of {table}", field.name.casefold()
    lifecycle.check_fields([each for each in table.fields if each is not field])
    before = viewing.snapshot(context, table.container)
    for reference in table.definition.references:
        if field.name in reference.columns:
            table = lifecycle.drop_reference(txn, table, reference)
    if field.name in table.identity:
        table = constraints.drop(context, table, table.key_name, cascade=action.cascade)
    for index in table.indexes:
        if folded in terms.columns_of(index):
            table = tables.of(catalog.drop_index(txn, table.container, index.name))
    table = lifecycle.release(txn, table, what, action.cascade)
    lifecycle.drop_owned_sequence(txn, table, field)
    table = lifecycle.redefine(txn, table, _without(table.definition, field))
    if broken := viewing.disturbed(context, before):
        if not action.cascade:
            raise lifecycle.depended_on(what, f"the view {broken[0]}")
        lifecycle.drop(txn, broken, cascade=True)
    return table


def _without(definition: Definition, field: Field) -> Definition:
    """Stored rows keep the column's cell, so its place among the cells is remembered."""
    fields, dropped, folded = definition.fields, definition.dropped, field.name.casefold()
    places = [at for at in range(len(fields) + len(dropped)) if at not in dropped]
    place = places[[each.name for each in fields].index(field.name)]
    return replace(
        definition,
        fields=tuple(each for each in fields if each.name != field.name),
        checks=tuple(c for c in definition.checks if folded not in mentions.names(c.condition)),
        dropped=tuple(sorted((*dropped, place))),
        stamp=os.urandom(8),
    )


def _change_type(context: Context, table: Table, action: Action) -> Table:
    (kind, varying, using), old = action.value, table.field(action.name)
    if not _converts(old.type, kind):
        said = f"{old.name} of {table} cannot be cast to {kind} unasked"
        if not using:
            raise QueryError(f"{said}; add USING and an expression").coded("42804")
        if old.default and old.default.upper() != "NULL" and not old.identity:
            raise QueryError(f"the default of {said}; drop it first").coded("42804")
    before = viewing.snapshot(context, table.container)
    definition = table.definition.with_field(old.name, type=kind, varying=varying)
    field = old._replace(type=kind)
    if old.identity and (owned := lifecycle.owned_sequence(context.txn, table, old)):
        _configure(context, owned, {"type": kind.name})
    if not using and _is_stored_alike(old.type, kind):
        table = lifecycle.redefine(context.txn, table, definition)
    else:
        source = Expression.of(using or mentions.spelled(old.name))
        program = Program(table.columns, table.name, source)
        if program.formula is None:
            program.evaluate(context, [])
        table = _refill(context, table, definition, field, program)
    constraints.verify_column(context, table, field)
    for view in viewing.disturbed(context, before):
        said = f"the view {view} would change with the type of {old.name}"
        raise Unsupported(f"{said}; drop it first")
    return table


def _converts(old: ColumnType, new: ColumnType) -> bool:
    """Whether PostgreSQL would assign the one to the other without a CAST."""
    pair = {old.name, new.name}
    if len(pair) == 1 or new.name in ("CHAR", "VARCHAR") or any(pair <= kin for kin in _KIN):
        return True
    return (old.name, new.name) in _ONE_WAY


def _is_stored_alike(old: ColumnType, new: ColumnType) -> bool:
    if old.name == new.name == "VARCHAR":
        return not new.size or 0 < old.size <= new.size
    return old == new


def _refill(
    context: Context, table: Table, definition: Definition, field: Field, program: Program
) -> Table:
    assign = casts.assigner(field.type)

    def convert(rows: list[Record]) -> list[Record]:
        context.spend(len(rows))
        for row, value in zip(rows, program.run(context, rows), strict=True):
            try:
                row[field.name] = None if value is None else assign(value, context.zone)
            except QueryError as error:
                raise rules.misfit(table, field, error) from None
        return rows

    return lifecycle.rebuild(context.txn, table, definition, convert)


def _set_default(context: Context, table: Table, action: Action) -> Table:
    field = table.field(action.name)
    if field.identity:
        raise QueryError(f"{field.name} of {table} is an identity column; use DROP IDENTITY")
    field = constraints.pinned(context, field._replace(default=action.value))
    constraints.default_value(context, table, field)
    return _with(context, table, field)


def _set_nullable(context: Context, table: Table, action: Action) -> Table:
    field = table.field(action.name)
    if action.value and (field.name in table.identity or field.identity):
        said = f"{field.name} of {table} is in its primary key, or is an identity column"
        raise InvalidArgument(said).coded("42P16")
    if field.nullable and not action.value:
        for _, rows in table.scan(context.txn, *table.span):
            if any(row[field.name] is None for row in rows):
                raise table.null_refusal(field.name)
    return _with(context, table, field._replace(nullable=action.value))


def _add_identity(context: Context, table: Table, action: Action) -> Table:
    field, (how, options) = table.field(action.name), action.value
    made = constraints.with_counter(context, table.place, field._replace(identity=how), options)
    if field.nullable or field.default:
        raise UsageError(f"{field.name} must be NOT NULL and have no default, to be an identity")
    return _with(context, table, made)


def _drop_identity(context: Context, table: Table, action: Action) -> Table:
    if action.lenient and not table.field(action.name).identity:
        return table
    _identity_sequence(context, table, action.name)
    lifecycle.drop_owned_sequence(context.txn, table, table.field(action.name))
    field = table.field(action.name)._replace(identity="", default=None, sequence="")
    return _with(context, table, field)


def _restart(context: Context, table: Table, action: Action) -> Table:
    _configure(context, _identity_sequence(context, table, action.name), action.value)
    return table


def _identity_sequence(context: Context, table: Table, name: str) -> Container:
    field = table.field(name)
    owned = lifecycle.owned_sequence(context.txn, table, field)
    if owned is None or not field.identity:
        raise UsageError(f"{field.name} of {table} is not an identity column")
    return owned


def _drop_constraint(context: Context, table: Table, action: Action) -> Table:
    known = map(str.casefold, lifecycle.constraint_names(table))
    if action.lenient and action.name.casefold() not in known:
        return table
    return constraints.drop(context, table, action.name, cascade=action.cascade)


def _with(context: Context, table: Table, field: Field) -> Table:
    fields = tuple(field if each.name == field.name else each for each in table.fields)
    return lifecycle.redefine(context.txn, table, replace(table.definition, fields=fields))


_ACTIONS: dict[str, Callable[[Context, Table, Action], Table]] = {
    "ADD COLUMN": _add_column,
    "DROP COLUMN": _drop_column,
    "RENAME COLUMN": lambda context, table, a: renaming.column(context, table, a.name, a.value),
    "ADD CONSTRAINT": lambda context, table, a: constraints.add(context, table, a.value),
    "DROP CONSTRAINT": _drop_constraint,
    "RENAME CONSTRAINT": lambda context, t, a: renaming.constraint(context, t, a.name, a.value),
    "TYPE": _change_type,
    "DEFAULT": _set_default,
    "NULLABLE": _set_nullable,
    "ADD IDENTITY": _add_identity,
    "DROP IDENTITY": _drop_identity,
    "RESTART": _restart,
}
