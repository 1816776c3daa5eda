"""What a statement would read and give, for EXPLAIN and for a client that prepares it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from facetdb.core import catalog
from facetdb.core.access import DEFINE
from facetdb.core.columns import Column, ColumnType
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.tables.language.lexer import PARAMETER
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.hive import altering, inserting, lexer, queries, showing
from facetdb.sql.hive.syntax import common
from facetdb.sql.hive.syntax.changes import Insert, Rewrite
from facetdb.sql.hive.syntax.controls import Report
from facetdb.sql.hive.syntax.definitions import CreateTable, Repair
from facetdb.sql.syntax.changes import Change
from facetdb.sql.syntax.common import Statement
from facetdb.sql.syntax.selects import Select


def plain(context: Context, statement: Statement) -> list[Select | Change]:
    """Statements of FacetDB's own SQL that read what this one does. No script is run."""
    if isinstance(statement, Rewrite):
        return [inserting.plain(context, statement)]
    found: list[Select | Change] = []
    for text in _queries(context, statement):
        found.append(Select(queries.compiled(context, text, empty=True)))
        for name, _, _ in queries.tables_in(text) if queries.scripts_in(text) else ():
            found.append(Select(f"FROM {names.spelled(name)}"))
    return found


def columns(statement: Statement) -> Sequence[Column] | None:
    """Of what is not a query."""
    if isinstance(statement, Report):
        return showing.REPORTS[statement.kind].columns
    return altering.REPAIRED if isinstance(statement, Repair) else None


def assigned(context: Context, statement: Statement) -> Iterator[tuple[str, ColumnType]]:
    """Each parameter that is by itself a value of VALUES, with the type of its column."""
    for branch in statement.branches if isinstance(statement, Insert) else ():
        cursor = Cursor(branch.body, lexer.tokens(branch.body))
        listed = inserting.target(context, branch.target).columns(context)
        while cursor.take_any("VALUES", ",") and cursor.word == "(":
            cells = cursor.bracketed(lambda: lexer.tokens(common.until(cursor, (",",))))  # noqa: B023
            for [first, *rest], column in zip(cells, listed, strict=False):
                if first.kind == PARAMETER and len(rest) == 1:
                    yield first.value[1:], column.type


def _queries(context: Context, statement: Statement) -> Iterator[str]:
    if isinstance(statement, Select):
        yield statement.text
    elif isinstance(statement, CreateTable) and statement.query:
        catalog.find(context.txn, *names.place(context, statement.name), DEFINE)
        yield statement.query
    for branch in statement.branches if isinstance(statement, Insert) else ():
        assert isinstance(statement, Insert)
        inserting.target(context, branch.target)
        yield statement.query(branch)
