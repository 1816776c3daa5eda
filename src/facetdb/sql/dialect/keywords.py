"""Words that DuckDB reserves and PostgreSQL does not. Where one can only be a name, it is quoted.

SELECT at, by FROM events ORDER BY at
SELECT "at", "by" FROM events ORDER BY "at"
"""

from __future__ import annotations

from collections.abc import Iterator

from facetdb.core.columns import quote
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.tables.language.expressions import COMPARISONS
from facetdb.models.tables.language.lexer import Edit

_JOINS = ("JOIN", "LEFT", "RIGHT", "FULL", "INNER", "SEMI", "ANTI")
_FOLLOWED_BY = {
    "AT": ("TIME", "("),
    "MAP": ("(", "{"),
    "UNPACK": ("(",),
    **dict.fromkeys(("SEMI", "ANTI", "ASOF", "POSITIONAL"), _JOINS),
}
"""These are keywords only before one of some words."""
_CLAUSES = ("SHOW", "DESCRIBE", "SUMMARIZE", "PIVOT", "UNPIVOT", "GLOB")
_OPERATORS = (",", "+", "/", "||", "::", "!=", *COMPARISONS)
_BEFORE_VALUES = (*_OPERATORS, "SELECT", "DISTINCT", "WHERE", "BY", "AND", "OR", "WHEN", "THEN")

WORDS = ("BY", "LAMBDA", *_FOLLOWED_BY, *_CLAUSES)


def quoted(cursor: Cursor) -> Iterator[Edit]:
    """The cursor is at one of `WORDS`."""
    if not _is_keyword(cursor):
        yield cursor.token.start, cursor.token.end, quote(cursor.token.value)


def _is_keyword(cursor: Cursor) -> bool:
    word, after = cursor.word, cursor.peek().word
    before = cursor.tokens[cursor.at - 1].word if cursor.at else ""
    if word in _FOLLOWED_BY:
        return after in _FOLLOWED_BY[word]
    if word == "BY":
        return before in ("ORDER", "GROUP", "PARTITION") or after in ("NAME", "POSITION")
    if word == "LAMBDA":
        ahead = 2
        while cursor.peek(ahead).word == ",":
            ahead += 2
        return cursor.peek(ahead).word.startswith(":") and cursor.peek(ahead).word != "::"
    return before not in _BEFORE_VALUES and after not in (*_OPERATORS, ")", ".")
