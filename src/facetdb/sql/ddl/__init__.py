"""Statements that define things. Each is part of its transaction, like any other write."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from facetdb.sql import unit
from facetdb.sql.context import Context
from facetdb.sql.ddl import altering, creating, dropping, indexes, policies, viewing
from facetdb.sql.reply import Reply
from facetdb.sql.syntax import definitions
from facetdb.sql.syntax.common import Statement
from facetdb.sql.syntax.policies import Account, Audit, DropAccounts, Grant, Label

_RUNNERS: dict[type, Callable[[Context, Any], int | None]] = {
    definitions.CreateTable: creating.table,
    definitions.CreateTableAs: creating.table_as,
    definitions.CreateSchema: creating.schema,
    definitions.CreateSequence: creating.sequence,
    definitions.CreateView: viewing.create,
    definitions.CreateIndex: indexes.create,
    definitions.Drop: dropping.drop,
    definitions.Truncate: dropping.truncate,
    definitions.Alter: altering.alter,
    definitions.Comment: altering.comment,
    Account: policies.account,
    DropAccounts: policies.drop_accounts,
    Grant: policies.grant,
    Label: policies.label,
    Audit: policies.audit,
}


def run(context: Context, statement: Statement) -> Reply:
    if isinstance(statement, definitions.Alter):  # They are kept by name, which may now change.
        unit.settle(context.txn, context.unit.doubts)
    return Reply(statement.tag, _RUNNERS[type(statement)](context, statement))
