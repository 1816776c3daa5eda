"""One scan for several INSERTs: `FROM source INSERT ... INSERT ...`.

Each table and subquery of the source is read once, into a spool, and every INSERT reads that. Only
the columns that the statement may mean are kept, and of a lone source only the rows that some
INSERT's WHERE wants, so that partitions are still pruned.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa

from facetdb.core.columns import backticked, decimal, quote
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.tables.language.lexer import NAME, WORD, edited
from facetdb.sql import evaluation, udfs
from facetdb.sql.context import Context
from facetdb.sql.hive import lexer, queries
from facetdb.sql.hive.syntax import common
from facetdb.sql.hive.syntax.changes import Branch, Insert

_JOINING = "JOIN INNER LEFT RIGHT FULL CROSS NATURAL SEMI ANTI LATERAL ON USING PIVOT UNPIVOT"
_AFTER_WHERE = "GROUP HAVING WINDOW QUALIFY ORDER SORT DISTRIBUTE CLUSTER LIMIT"
_NOT_ALIASES, _CLAUSES = frozenset(_JOINING.split()), frozenset(_AFTER_WHERE.split())
_UNSHAREABLE = frozenset(("SELECT", "RAND", "RANDOM", "RANDN", "UUID", "SHUFFLE"))
"""A condition with one of these is not tested twice."""


class _Relation(NamedTuple):
    start: int
    end: int
    """Of its text, with any alias."""
    alias: str


def compiled(
    context: Context, statement: Insert, branches: Sequence[Branch]
) -> Generator[str, None, None]:
    """The query of each branch."""
    prefix, source = statement.prefix, statement.source
    relations, replaced, edits = list(_relations(source)), {}, []
    named = _named([source, *(branch.body for branch in branches)], relations)
    for at, (start, end, alias) in enumerate(relations):
        where = _wanted(context, branches) if source[start:end] == source else ""
        whole = queries.compiled(context, f"{prefix}SELECT * FROM {source[start:end]}\n{where}")
        every = evaluation.names_of(context, whole)
        needed = [name for name in every if named is None or name.casefold() in named]
        listed = ", ".join(map(quote, needed or every[:1]))
        name = f"facetdb_source_{at}"
        replaced[name] = kept(context, f"SELECT {listed} FROM ({whole}\n)")
        edits.append((start, end, f"{name} {backticked(alias)}" if alias else name))
    source = edited(source, edits)
    for branch in branches:
        rest = f"{source}\n{branch.body}"
        reads_more = any(token.word == "FROM" for token in lexer.tokens(rest))
        yield queries.compiled(context, f"{prefix * reads_more}FROM {rest}", replaced=replaced)


def kept(context: Context, query: str) -> str:
    """Run a lowered query now, and give the name of its rows."""
    columns = evaluation.describe(context, query, evaluation.types_of(context, query)).columns()
    spool = evaluation.spooled(context, query)
    for at, held in enumerate(spool.types):
        if pa.types.is_decimal(held) and columns[at].type.name == "DECIMAL":
            # Only its rows tell how many places a NUMERIC needs.
            columns[at] = columns[at]._replace(type=decimal(held.precision, held.scale))
    return context.keep(spool.view("rows", columns))


def _relations(source: str) -> Iterator[_Relation]:
    """The tables and subqueries of a FROM clause."""
    cursor = Cursor(source, lexer.tokens(source))
    yield from _joined(cursor)


def _joined(cursor: Cursor) -> Iterator[_Relation]:
    while True:
        if cursor.word == "(" and cursor.peek().word not in common.QUERY_WORDS:
            cursor.advance()
            yield from _joined(cursor)
            cursor.expect(")")
        elif cursor.word != "LATERAL":
            yield _relation(cursor)
        stops = ["JOIN", ",", "LATERAL"]
        while not cursor.ended and cursor.word not in (")", *stops[:-1]):
            if cursor.take("LATERAL"):  # Commas now lie between the names of its columns.
                stops = ["JOIN", "LATERAL"]
            else:
                common.until(cursor, stops)
        if not cursor.take_any("JOIN", ","):
            return


def _relation(cursor: Cursor) -> _Relation:
    def brackets() -> None:
        if cursor.take("("):
            cursor.word == ")" or common.until(cursor)
            cursor.expect(")")

    start, alias = cursor.token.start, "" if cursor.word == "(" else cursor.qualified()[1]
    brackets()
    while alias.upper() == "VALUES" and cursor.take(","):
        brackets()
    if cursor.take("TABLESAMPLE"):
        brackets()
    if cursor.take("AS") or (cursor.token.kind in (WORD, NAME) and cursor.word not in _NOT_ALIASES):
        alias = cursor.name()
        brackets()
    return _Relation(start, cursor.tokens[cursor.at - 1].end, alias)


def _named(texts: Sequence[str], relations: Sequence[_Relation]) -> set[str] | None:
    """Every word that may be a column of the source. None if all of its columns may be meant."""
    outside = edited(texts[0], [(start, end, " ") for start, end, _ in relations])
    tokens = [token for text in (outside, *texts[1:]) for token in lexer.tokens(text)]
    for before, token in pairwise(tokens):
        is_star = token.word == "*" and before.word in ("SELECT", "DISTINCT", "ALL", ",", ".")
        if is_star or token.word in ("NATURAL", "PIVOT", "UNPIVOT"):
            return None
    words = [token.word for token in tokens]
    if any(
        words[at + 1 : at + 3] == ["(", "*"] and word != "COUNT" for at, word in enumerate(words)
    ):
        return None
    if {"MAP", "REDUCE"} & {before.word for before, token in pairwise(tokens) if token.word == "*"}:
        return None
    return {token.value.casefold() for token in tokens if token.kind in (WORD, NAME)}


def _wanted(context: Context, branches: Sequence[Branch]) -> str:
    """A WHERE clause for the rows that any branch takes, or nothing if that may be all."""
    conditions = []
    for branch in branches:
        cursor = Cursor(branch.body, lexer.tokens(branch.body))
        common.until(cursor, ("WHERE", "LATERAL", "UNION", "EXCEPT", "INTERSECT", "MINUS"))
        if not cursor.take("WHERE"):
            return ""
        first = cursor.at
        conditions.append(f"({common.until(cursor, _CLAUSES)}\n)")
        words = {token.word for token in cursor.tokens[first:]}
        if words & (_UNSHAREABLE | {name.upper() for name in udfs.registered(context.txn.store)}):
            return ""
    return f"WHERE {' OR '.join(conditions)}"
