"""Running HiveQL's own statements: a table from each kind to what runs it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from facetdb.sql.context import Context
from facetdb.sql.hive import altering, creating, inserting, showing, steering
from facetdb.sql.hive.syntax import changes, controls, definitions
from facetdb.sql.reply import Reply
from facetdb.sql.syntax.common import Statement

RUNNERS: dict[type, Callable[[Context, Any], Reply | int | None]] = {
    definitions.CreateTable: creating.table,
    definitions.CreateView: creating.view,
    definitions.DefineDatabase: creating.database,
    definitions.Alter: altering.alter,
    definitions.Repair: altering.repair,
    definitions.Truncate: altering.truncate,
    changes.Insert: inserting.insert,
    changes.Load: inserting.load,
    changes.Rewrite: inserting.rewrite,
    controls.Report: showing.report,
    controls.Set: steering.set_,
    controls.Use: steering.use,
    controls.AddFiles: steering.add_files,
    controls.Cache: steering.cache,
}
"""Each gives a whole reply, a number of rows, or nothing."""


def run(context: Context, statement: Statement) -> Reply:
    outcome = RUNNERS[type(statement)](context, statement)
    return outcome if isinstance(outcome, Reply) else Reply(statement.tag, outcome)
