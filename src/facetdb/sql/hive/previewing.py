"""What a statement would read, take and give, for EXPLAIN and for a client that prepares it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal

from facetdb.core import catalog
from facetdb.core.access import DEFINE
from facetdb.core.columns import INTEGER, Column, ColumnType, backticked
from facetdb.errors import QueryError
from facetdb.models.tables.language.cursor import Cursor, Name
from facetdb.models.tables.language.lexer import NAME, PARAMETER, WORD, Token
from facetdb.sql import evaluation, names
from facetdb.sql.context import Context
from facetdb.sql.hive import altering, creating, inserting, lexer, queries, showing, types
from facetdb.sql.hive.syntax import common
from facetdb.sql.hive.syntax.changes import Branch, Insert, Rewrite, ToTable
from facetdb.sql.hive.syntax.controls import Report
from facetdb.sql.hive.syntax.definitions import CreateTable, Repair
from facetdb.sql.syntax.changes import Change
from facetdb.sql.syntax.common import Statement
from facetdb.sql.syntax.selects import Select

_Typed = Iterator[tuple[str, ColumnType]]
"""Parameters, as they are spelled without the `$`, and their types."""

_SAMPLES = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER"), 1),
    **dict.fromkeys(("DECIMAL", "NUMERIC"), Decimal("1.0")),
    **dict.fromkeys(("FLOAT", "DOUBLE"), 1.0),
    **dict.fromkeys(("VARCHAR", "CHAR"), ""),
    "BIGINT": 1 << 40,
    "BOOLEAN": True,
    "BLOB": b"",
    "DATE": date(2000, 1, 1),
    "TIMESTAMP": datetime(2000, 1, 1),
    "TIMESTAMPTZ": datetime(2000, 1, 1, tzinfo=UTC),
}
"""A query is compiled with its parameters' values, so describing it takes one of each type."""
_COMPARING = (*common.COMPARISONS, "<=>", "BETWEEN", "IN")


def plain(context: Context, statement: Statement) -> list[Select | Change]:
    """Statements of FacetDB's own SQL that read what this one does. No script is run."""
    if isinstance(statement, Rewrite):
        return [inserting.plain(context, statement, empty=True)]
    if isinstance(statement, CreateTable):
        catalog.find(context.txn, *names.place(context, statement.name), DEFINE)
    for branch in statement.branches if isinstance(statement, Insert) else ():
        inserting.target(context, branch.target)
    found: list[Select | Change] = []
    for text in _queries(statement):
        found.append(Select(queries.compiled(context, text, empty=True)))
        for name, _, _ in queries.tables_in(text) if queries.scripts_in(text) else ():
            found.append(Select(f"FROM {names.spelled(name)}"))
    return found


def columns(
    context: Context, statement: Statement, kinds: Sequence[ColumnType | None]
) -> Sequence[Column] | None:
    if isinstance(statement, Report):
        return showing.REPORTS[statement.kind].columns
    if not isinstance(statement, Select):
        return altering.REPAIRED if isinstance(statement, Repair) else None
    samples = [_SAMPLES.get(kind.name if kind else "VARCHAR") for kind in kinds]
    given, context.params = context.params, samples
    try:
        query = queries.compiled(context, statement.text, empty=True)
    finally:
        context.params = given
    return evaluation.columns_of(context, query, {})


def parameter_types(context: Context, statement: Statement) -> _Typed:
    """Of those that are cast, or are alone a value of VALUES, or meet a column by themselves."""
    texts = list(_queries(statement))
    read = [name for text in texts for name, _, _ in queries.tables_in(text)]
    if isinstance(statement, Rewrite):
        read.append(statement.name)
        texts += statement.where, *(f"{backticked(c)} = {v}" for c, v in statement.assignments)
    for branch in statement.branches if isinstance(statement, Insert) else ():
        yield from _inserted(context, branch)
    known = _columns_of(context, read)
    for text in texts:
        cursor = Cursor(text, lexer.tokens(text))
        for at, token in enumerate(cursor.tokens):
            if token.kind == PARAMETER and (kind := _type_at(cursor, at, known)) is not None:
                yield token.value[1:], kind


def _queries(statement: Statement) -> Iterator[str]:
    if isinstance(statement, Select):
        yield statement.text
    elif isinstance(statement, CreateTable) and statement.query:
        yield statement.query
    elif isinstance(statement, Insert):
        yield from map(statement.query, statement.branches)


def _inserted(context: Context, branch: Branch) -> _Typed:
    if not isinstance(target := branch.target, ToTable):
        return
    unvalued = tuple(term._replace(value=None) for term in target.spec)
    listed = inserting.target(context, target._replace(spec=unvalued)).columns(context)
    cursor = Cursor(branch.body, lexer.tokens(branch.body))
    while cursor.take_any("VALUES", ",") and cursor.word == "(":
        cells = cursor.bracketed(lambda: lexer.tokens(common.until(cursor, (",",))))
        for [first, *rest], column in zip(cells, listed, strict=False):
            if first.kind == PARAMETER and len(rest) == 1:
                yield first.value[1:], column.type


def _columns_of(context: Context, tables: Sequence[Name]) -> dict[str, set[ColumnType]]:
    known: dict[str, set[ColumnType]] = {}
    for table in dict.fromkeys(tables):
        for name, kind, _ in creating.selected(context, f"FROM {names.spelled(table)}"):
            known.setdefault(name.casefold(), set()).add(kind)
    return known


def _type_at(cursor: Cursor, at: int, known: dict[str, set[ColumnType]]) -> ColumnType | None:
    def of(token: Token) -> ColumnType | None:
        kinds = known.get(token.value.casefold(), set()) if token.kind in (WORD, NAME) else set()
        return next(iter(kinds)) if len(kinds) == 1 else None

    tokens, cursor.at = cursor.tokens, at + 1
    if tokens[at - 1].word in ("LIMIT", "OFFSET"):
        return INTEGER
    if cursor.take("::") or (tokens[at - 2].word.endswith("CAST") and cursor.take("AS")):
        with suppress(QueryError):
            return types.parse(cursor)
    if cursor.word in _COMPARING and (kind := of(cursor.peek())):
        return kind
    while at > 0 and (tokens[at].kind == PARAMETER or tokens[at].word in (",", "(", "AND")):
        at -= 1  # To the start of a list, or of BETWEEN.
    if at < 1 or tokens[at].word not in _COMPARING:
        return None
    return of(tokens[at - 1 - (tokens[at - 1].word == "NOT")])
