"""Queries. All but the plainest are only text here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from facetdb.errors import QueryError
from facetdb.models.tables.cells import Misfit
from facetdb.models.tables.language import expressions, lexer
from facetdb.models.tables.language.cursor import Cursor, Name
from facetdb.models.tables.language.expressions import RESERVED, Node
from facetdb.sql.syntax.common import Outputs, Statement, alias, outputs

FIRST_WORDS = ("SELECT", "FROM", "VALUES", "TABLE", "PIVOT", "UNPIVOT", "SUMMARIZE", "(")
LOCKS = ("FOR UPDATE", "FOR NO KEY UPDATE", "FOR SHARE", "FOR KEY SHARE")

_MAX_PLAIN_TOKENS = 5000


class Order(NamedTuple):
    node: Node
    descending: bool
    nulls_first: bool


class Outline(NamedTuple):
    """A query for some columns of some rows of one table."""

    outputs: Outputs
    table: Name
    alias: str
    where: Node
    order: tuple[Order, ...]
    limit: Node | None
    offset: Node | None


@dataclass(eq=False)
class Select(Statement):
    text: str
    outline: Outline | None = None
    locks: bool = False
    """Whether it has FOR UPDATE, or the like."""
    tag, writes = "SELECT", False


@dataclass(eq=False)
class Describe(Statement):
    table: Name
    tag, writes = "DESCRIBE", False


def select(cursor: Cursor) -> Select:
    first = cursor.at
    text = cursor.until()
    end, cursor.at = cursor.at, first
    try:
        outline = _outline(cursor) if end - first < _MAX_PLAIN_TOKENS else None
    except (Misfit, QueryError):
        outline = None
    outline, cursor.at = outline if cursor.at == end else None, end
    words = [token.word for token in cursor.tokens[first:end]]
    locks = "FOR" in words and any(lock in " ".join(words) for lock in LOCKS)
    statement = Select(text, outline, locks)
    statement.is_plain, statement.writes = outline is not None, "SETVAL" in words
    return statement


def describe(cursor: Cursor) -> Statement:
    first = cursor.at
    cursor.advance()
    if cursor.token.kind in (lexer.WORD, lexer.NAME) and cursor.word not in RESERVED:
        name = cursor.qualified()
        if cursor.ended:
            return Describe(name)
    cursor.at = first
    return select(cursor)


def _outline(cursor: Cursor) -> Outline:
    cursor.expect("SELECT")
    listed = outputs(cursor, ("FROM",))
    cursor.expect("FROM")
    table, known_as = cursor.qualified(), alias(cursor)
    cursor.expect("WHERE")
    where = expressions.parse(cursor)
    order = cursor.several(lambda: _order(cursor)) if cursor.take("ORDER", "BY") else ()
    limit = expressions.parse(cursor) if cursor.take("LIMIT") else None
    offset = expressions.parse(cursor) if cursor.take("OFFSET") else None
    if cursor.take_any(*LOCKS):
        cursor.take("NOWAIT")
    if listed.items is None:
        raise Misfit
    return Outline(listed, table, known_as or table[1], where, order, limit, offset)


def _order(cursor: Cursor) -> Order:
    if (node := expressions.parse(cursor)).kind != "column":
        raise Misfit
    descending = cursor.take_any("ASC", "DESC") == "DESC"
    nulls = cursor.take_any("NULLS FIRST", "NULLS LAST")
    return Order(node, descending, nulls == "NULLS FIRST" if nulls else descending)
