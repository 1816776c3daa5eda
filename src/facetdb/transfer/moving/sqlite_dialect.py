"""The SQL in a SQLite file's schema, as FacetDB's. What cannot be translated is `Unsupported`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from facetdb.errors import Unsupported

_QUOTED = TokenType.STRING, TokenType.IDENTIFIER


class Clauses(NamedTuple):
    """What CREATE TABLE says, and no pragma does."""

    checks: list[tuple[str | None, str]]
    """Each one's name, if any, and condition."""
    others: list[str]


def clauses(create: str) -> Clauses:
    found, tokens = Clauses([], []), sqlglot.tokenize(create, "sqlite")
    words = ["" if each.token_type in _QUOTED else each.text.upper() for each in tokens]
    for at, word in enumerate(words[:-2]):
        if word == "CHECK" and words[at + 1] == "(":
            name = tokens[at - 1].text if words[at - 2] == "CONSTRAINT" else None
            condition = create[tokens[at + 1].end + 1 : _closing(tokens, at + 1).start]
            found.checks.append((name, condition.strip()))
        elif word == "COLLATE" and tokens[at + 1].text.upper() != "BINARY":
            found.others.append(f"COLLATE {tokens[at + 1].text}")
        elif words[at : at + 2] == ["INITIALLY", "DEFERRED"]:
            found.others.append("INITIALLY DEFERRED")
        elif words[at : at + 2] == ["ON", "CONFLICT"] and words[at + 2] != "ABORT":
            found.others.append(f"ON CONFLICT {words[at + 2]}")
    return found._replace(others=list(dict.fromkeys(found.others)))


def expression(text: str) -> str:
    with _translating():
        return _spelled(sqlglot.parse_one(text, "sqlite"))


def query_of(create_view: str) -> str:
    with _translating():
        tokens = sqlglot.tokenize(create_view, "sqlite")
        start = next(each for each in tokens if each.token_type == TokenType.ALIAS)
        return _spelled(sqlglot.parse_one(create_view[start.end + 1 :], "sqlite"))


def terms_of(create_index: str) -> str:
    """An index's columns in their brackets, and its WHERE."""
    with _translating():
        tokens = sqlglot.tokenize(create_index, "sqlite")
        at = [each.token_type for each in tokens].index(TokenType.L_PAREN)
        end = _closing(tokens, at)
        listed, rest = create_index[tokens[at].end + 1 : end.start], create_index[end.end + 1 :]
        query = sqlglot.parse_one(f"SELECT 1 {rest}\nORDER BY {listed}", "sqlite")
        terms = []
        for ordered in query.args["order"].expressions:
            term = ordered.this
            if term.is_string:  # SQLite takes it for a name.
                term = exp.column(term.name)
            spelled = _spelled(term) if isinstance(term, exp.Column) else f"({_spelled(term)})"
            terms.append(spelled + " DESC" * bool(ordered.args.get("desc")))
        where = query.args.get("where")
        return f"({', '.join(terms)}) {_spelled(where) if where else ''}"


def _closing(tokens: list[Token], opening: int) -> Token:
    depth = 0
    for token in tokens[opening:]:
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        if not depth:
            break
    return token


def _spelled(tree: exp.Expr) -> str:
    return tree.transform(_as_sqlite_means).sql(
        "postgres", identify=True, comments=False, unsupported_level=ErrorLevel.RAISE
    )


def _as_sqlite_means(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Like):
        return exp.ILike(**node.args)
    if isinstance(node, exp.Collate | exp.Command):
        raise Unsupported(f"FacetDB has nothing like {node.sql('sqlite')}")
    return node


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except (SqlglotError, RecursionError) as error:
        said = str(error).partition("\n")[0]
        raise Unsupported(f"it cannot be translated from SQLite's dialect: {said}") from None
