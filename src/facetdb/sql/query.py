"""A query's text, and what can be told of it without a database.

sqlglot's tree is for planning only. DuckDB is given the text, so that nothing depends on how
sqlglot would spell it again.
"""

from __future__ import annotations

from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, cast

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import TokenType

from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import bounds, udfs
from facetdb.sql.dialect.respelling import respelled

_CACHED_TEXT = 50_000
_WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Copy, exp.Into)


class Query:
    def __init__(self, text: str) -> None:
        self.text = respelled(text)
        self.tokens = lexer.tokens(self.text)
        self.parameters = {t.value[1:] for t in self.tokens if t.kind == lexer.PARAMETER}
        """As they are spelled, without the `$`."""
        self.plans: dict[Any, Any] = {}
        """What later stages have worked out, kept as long as the query is."""

    @cached_property
    def tree(self) -> exp.Expr:
        try:
            tree = _parse(self.text)
        except ParseError as error:
            raise _described(error) from None
        except SqlglotError as error:
            raise QueryError(f"syntax error: {error.__cause__ or error}") from None
        except RecursionError:
            raise bounds.too_deep() from None
        if isinstance(tree, exp.Command):
            raise Unsupported(f"this form of {self.tokens[0].word} is not supported")
        if node := tree.find(*_WRITES):
            raise Unsupported(f"{node.key.upper()} is not supported within a query")
        return tree

    @cached_property
    def tables(self) -> list[exp.Table]:
        """Every name that is read from: of a table, a file or a common table expression."""
        found = self.tree.find_all(exp.Table)
        return [table for table in found if isinstance(table.this, exp.Identifier)]

    def is_file(self, table: exp.Table) -> bool:
        """Whether the name is a string, as in FROM 'sales.csv'."""
        start = table.this.meta.get("start")
        return start is not None and self.text[start] == "'"


def of(text: str) -> Query:
    return _cached(text) if len(text) <= _CACHED_TEXT else Query(text)


_cached = lru_cache(maxsize=512)(Query)


def table_name(table: exp.Table) -> Name:
    if table.catalog:
        raise QueryError(f"{table.sql('duckdb')} has too many parts; write namespace.name")
    return table.db, table.name


def is_plain_name(node: exp.Expr) -> bool:
    """Whether this names a table, with at most a namespace and an alias."""
    return (
        isinstance(node, exp.Table)
        and isinstance(node.this, exp.Identifier)
        and not node.alias_column_names
        and {clause for clause, value in node.args.items() if value} <= {"this", "db", "alias"}
    )


def parser_like(base: type[Parser]) -> type[Parser]:
    """One that takes no user's function, such as `predict`, for another dialect's."""
    return _without(cast("Any", base), frozenset(udfs.NAMES)) if udfs.NAMES else base


@lru_cache(maxsize=4)
def _without(base: Any, names: frozenset[str]) -> type[Parser]:
    tables = {
        table: {name: f for name, f in getattr(base, table).items() if name.lower() not in names}
        for table in ("FUNCTIONS", "FUNCTION_PARSERS")
    }
    return type(base.__name__, (base,), tables)


def _parse(text: str) -> exp.Expr:
    dialect = sqlglot.Dialect.get_or_raise("duckdb")
    parser, tokens = parser_like(dialect.parser_class), dialect.tokenize(text)
    for token, following in pairwise(tokens):
        # sqlglot takes `range < 2` or `list < 2` for the start of another dialect's type.
        if following.token_type is TokenType.LT and token.token_type in parser.NESTED_TYPE_TOKENS:
            token.token_type = TokenType.VAR
    try:
        [tree, *others] = parser(dialect=dialect).parse(tokens, text)
    except (RecursionError, ParseError) as error:
        if "recursion" not in str(error):
            raise
        [tree, *others] = bounds.relaying(parser)(dialect=dialect).parse(tokens, text)
    if tree is None or others:
        raise QueryError("syntax error: this is not one query")
    return tree


def _described(error: ParseError) -> QueryError:
    if not error.errors:
        return QueryError(f"syntax error: {error}")
    first = error.errors[0]
    if "recursion" in first["description"]:
        return bounds.too_deep()
    column = max(1, first["col"] - len(first["highlight"]) + 1)
    cause = first["description"].partition(" but got <Token")[0].partition(" for <class")[0]
    place = f"line {first['line']}, column {column}"
    return QueryError(f"syntax error at {place}, near {first['highlight']!r}: {cause}")
