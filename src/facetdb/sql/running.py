"""Running one statement in a context: a table from each kind of statement to what runs it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from facetdb.core import catalog
from facetdb.core.security import gate, policy
from facetdb.errors import NotFound, UsageError
from facetdb.models.tables import table as tables
from facetdb.models.tables.language import lexer
from facetdb.models.warehouse import discretion
from facetdb.sql import names, point, reports
from facetdb.sql.context import LOCAL, LOCATIONS, Context
from facetdb.sql.dml import inserts, targets
from facetdb.sql.lowering import lowered
from facetdb.sql.reply import Reply
from facetdb.sql.syntax.changes import Change, Delete, Insert, Update
from facetdb.sql.syntax.common import HIVE, Explain, Statement
from facetdb.sql.syntax.controls import CopyFrom, Maintain, Savepoint, SetConstraints, Show
from facetdb.sql.syntax.selects import Describe, Select


def run(context: Context, statement: Statement) -> Reply:
    """`context.params` may be a function of the context that gives them."""
    client = context.client
    if not statement.is_plain:  # A plain one opens a table, and meets the gate there.
        gate.require_login(context.txn)
    if statement.writes and client.settings.read_only:
        raise UsageError(f"cannot run {statement.tag} in a read-only transaction").coded("25006")
    if callable(context.params):
        context.params = context.params(context)
    if client.confined:
        is_permitted = LOCATIONS in client.permits and policy.rights(context.txn).total
        discretion.decide(context.txn, shown=is_permitted)
    reply = _RUNNERS.get(type(statement), _define)(context, statement)
    return reply._replace(counters=context.counters) if context.scans or context.faults else reply


def _select(context: Context, statement: Select) -> Reply:
    context.unit.locks |= statement.locks
    if context.client.engine == LOCAL and (reply := point.select(context, statement)) is not None:
        return reply
    context.take_time()
    from facetdb.sql import evaluation

    return evaluation.select(context, lowered(context, statement.text, statement.dialect))


def _change(context: Context, statement: Change) -> Reply:
    if context.client.engine != LOCAL:
        statement = _computed(context, statement)
    return targets.change(context, statement)


def _computed(context: Context, statement: Change) -> Change:
    """An INSERT of the rows that its query has given on another engine."""
    if not isinstance(statement, Insert):
        context.require_local(statement.tag)
    elif statement.query:
        targets.of(context, statement)
        query = lowered(context, inserts.source_query(statement), statement.dialect)
        return replace(statement, prefix="", query=query)
    else:
        cells = (cell.text for row in statement.rows for cell in row if cell and not cell.node)
        if any(token.word == "FROM" for text in cells for token in lexer.tokens(text)):
            context.require_local("a subquery in VALUES")
    return statement


def _define(context: Context, statement: Statement) -> Reply:
    if statement.dialect == HIVE:
        context.take_time()
        from facetdb.sql.hive import running

        return running.run(context, statement)
    from facetdb.sql import ddl

    return ddl.run(context, statement)


def _savepoint(context: Context, statement: Savepoint) -> Reply:
    client, txn, unit = context.client, context.txn, context.unit
    if statement.tag == "SAVEPOINT":
        unit.save(txn, statement.name, (client.settings, client.lasting))
    elif statement.tag == "RELEASE":
        unit.release(txn, statement.name)
    else:
        client.settings, client.lasting = unit.roll_back(txn, statement.name)
    return Reply(statement.tag)


def _set_constraints(context: Context, statement: SetConstraints) -> Reply:
    entries = catalog.within(context.txn) if statement.names else []
    known = {
        reference.name.casefold()
        for container in entries
        if container.model == tables.MODEL
        and gate.knows(context.txn, container.namespace, container.name)
        for reference in tables.of(container).definition.references
        if reference.deferrable
    }
    for name in statement.names:
        if name.casefold() not in known:
            raise NotFound(f"there is no deferrable constraint named {name}").coded("42704")
    context.unit.set_timing(context.txn, statement.names, statement.deferred)
    return Reply(statement.tag)


def _maintain(context: Context, statement: Maintain) -> Reply:
    """There are no dead rows to remove, and no statistics to gather."""
    for name in statement.tables:
        if names.source(context, name) is None:
            raise names.missing(context, name)
    return Reply(statement.tag)


_RUNNERS: dict[type, Callable[[Context, Any], Reply]] = {
    Select: _select,
    **dict.fromkeys((Insert, Update, Delete), _change),
    CopyFrom: targets.copy,
    Savepoint: _savepoint,
    SetConstraints: _set_constraints,
    Maintain: _maintain,
    Show: reports.show,
    Describe: reports.describe,
    Explain: reports.explain,
}
