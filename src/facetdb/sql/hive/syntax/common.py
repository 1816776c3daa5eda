"""The parts that several of HiveQL's statements are made of."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from facetdb.core.catalog import MAIN
from facetdb.errors import QueryError
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Cursor, Name
from facetdb.sql.syntax.common import HIVE, Statement
from facetdb.sql.syntax.policies import Given, Text
from facetdb.sql.syntax.selects import Select

DEFAULT = "default"
"""What HiveQL calls the namespace `main`."""
QUERY_WORDS = ("SELECT", "FROM", "WITH", "VALUES", "TABLE", "MAP", "REDUCE", "(")
COMPARISONS = ("=", "==", "<>", "!=", "<", "<=", ">", ">=")


class HiveStatement(Statement):
    """One that FacetDB's own SQL lacks."""

    dialect = HIVE


class Term(NamedTuple):
    """One column of a PARTITION clause."""

    column: str
    operator: str = ""
    """Empty for a dynamic column, whose values come with the rows."""
    value: Text = None


Spec = tuple[Term, ...]


def database(cursor: Cursor) -> str:
    return _namespace(cursor.name())


def table(cursor: Cursor) -> Name:
    """In lower case, as Hive keeps names."""
    namespace, name = cursor.qualified()
    return _namespace(namespace), name.lower()


def text(cursor: Cursor) -> str | Given:
    if cursor.token.kind == lexer.PARAMETER:
        return Given(lexer.parameter_key(cursor.advance().value[1:]))
    return cursor.string()


def comment(cursor: Cursor) -> str:
    return cursor.string() if cursor.take("COMMENT") else ""


def properties(cursor: Cursor) -> dict[str, str]:
    def pair() -> tuple[str, str]:
        key = property_name(cursor)
        cursor.take("=")
        is_bare = cursor.token.kind == lexer.NUMBER or cursor.word in ("TRUE", "FALSE")
        return key, cursor.advance().value.lower() if is_bare else cursor.string()

    pairs = cursor.bracketed(pair)
    if len(found := dict(pairs)) < len(pairs):
        raise QueryError("a property is named more than once")
    return found


def property_name(cursor: Cursor) -> str:
    if cursor.token.kind == lexer.STRING:
        return cursor.string()
    steps = [cursor.name()]
    while cursor.take("."):
        steps.append(cursor.name())
    return ".".join(steps)


def spec(cursor: Cursor, operators: Collection[str] = ("=",), *, dynamic: bool = False) -> Spec:
    """A PARTITION clause, if one comes next."""

    def term() -> Term:
        column, operator = cursor.name(), cursor.take_any(*operators)
        if not (operator or dynamic):
            raise cursor.unexpected(f"= and a value for {column}")
        return Term(column, operator, _constant(cursor)) if operator else Term(column)

    return cursor.bracketed(term) if cursor.take("PARTITION") else ()


def until(cursor: Cursor, stops: Collection[str] = ()) -> str:
    """`Cursor.until`, where only brackets nest: in HiveQL a column may be called `end`."""
    first, depth = cursor.at, 0
    while not cursor.ended:
        word, is_field = cursor.word, cursor.tokens[cursor.at - 1].word == "."
        if not depth and (word in lexer.CLOSERS or (word in stops and not is_field)):
            break
        depth += (word in lexer.OPENERS) - (word in lexer.CLOSERS)
        cursor.advance()
    if cursor.at == first:
        raise cursor.unexpected("an expression")
    return since(cursor, first)


def since(cursor: Cursor, first: int) -> str:
    """The text of the tokens that have been passed, from the one at `first`."""
    return cursor.text[cursor.tokens[first].start : cursor.tokens[cursor.at - 1].end]


def query(cursor: Cursor, stops: Collection[str] = ()) -> str:
    if cursor.word not in QUERY_WORDS:
        raise cursor.unexpected("a query")
    return until(cursor, stops)


def select(cursor: Cursor) -> Select:
    statement = Select(query(cursor))
    statement.dialect = HIVE
    return statement


def _namespace(written: str) -> str:
    return MAIN if written.lower() == DEFAULT else written.lower()


def _constant(cursor: Cursor) -> Text:
    if cursor.take("NULL"):
        return None
    if word := cursor.take_any("TRUE", "FALSE"):
        return word.lower()
    sign = cursor.take_any("-", "+")
    if cursor.token.kind == lexer.NUMBER:
        return sign.strip("+") + cursor.advance().value.upper().rstrip("LSYBDF")
    cursor.take_any("DATE", "TIMESTAMP")
    if sign or cursor.token.kind not in (lexer.STRING, lexer.PARAMETER):
        raise cursor.unexpected("a constant")
    return text(cursor)
