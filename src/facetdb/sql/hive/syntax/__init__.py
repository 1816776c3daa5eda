"""From HiveQL to statements. Only their outline is parsed here; queries stay text.

What steers a transaction or the security policy is read as in FacetDB's own SQL.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

from facetdb.core.catalog import MAIN
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.tables.language.lexer import NAME, STRING, WORD, Token
from facetdb.sql.hive import lexer
from facetdb.sql.hive.syntax import changes, common, controls, definitions
from facetdb.sql.syntax import controls as sql
from facetdb.sql.syntax import policies
from facetdb.sql.syntax.common import Explain, Statement

_REFUSED = frozenset("MERGE EXPORT IMPORT LOCK UNLOCK DFS SOURCE LIST RELOAD KILL COPY".split())  # noqa: SIM905
_SHARED = (
    *("BEGIN", "START", "COMMIT", "END", "ROLLBACK", "ABORT", "SAVEPOINT", "RELEASE"),
    *("DEALLOCATE", "CLOSE", "DISCARD", "UNLISTEN", "FETCH", "MOVE"),
)


def statement(cursor: Cursor) -> Statement:
    word = cursor.word
    if word in _REFUSED:
        raise Unsupported(f"{word} is not supported in HiveQL")
    if word not in PARSERS:
        found = cursor.text[cursor.token.start : cursor.token.end][:40]
        raise QueryError(f"syntax error: a statement cannot begin with {found or 'nothing'}")
    if word in ("DECLARE", "PREPARE", "EXECUTE"):
        cursor.tokens = [*map(_as_name, cursor.tokens[:2]), *cursor.tokens[2:]]
    if word in _SHARED:
        cursor.tokens = list(map(_as_name, cursor.tokens))
    return (policies.account if policies.is_about_accounts(cursor) else PARSERS[word])(cursor)


def asks_of_catalog(text: str) -> bool:
    """Whether it is one query that names `pg_catalog`, as PostgreSQL's tools send of themselves."""
    if "pg_catalog." not in text:
        return False
    words = [token.word for token in lexer.tokens(text)]
    is_query = words[0] in ("SELECT", "WITH") and not {";", "INSERT"} & {*words[:-2]}
    return is_query and ("PG_CATALOG", ".") in pairwise(words)


def _as_name(token: Token) -> Token:
    """Drivers put the names of savepoints, cursors and prepared statements in double quotes."""
    return token._replace(kind=NAME) if token.kind == STRING else token


def _explain(cursor: Cursor) -> Statement:
    cursor.expect("EXPLAIN")
    options = "EXTENDED FORMATTED CODEGEN COST ANALYZE DEPENDENCY AUTHORIZATION VECTORIZATION CBO"
    cursor.refuse(*options.split(), "EXPLAIN", within="EXPLAIN")
    return Explain(statement(cursor))


def _execute(cursor: Cursor) -> Statement:
    found = sql.execute(cursor)
    assert isinstance(found, sql.Execute)
    for text, node in found.arguments:
        if node is None or node.kind not in ("constant", "negative", "parameter"):
            raise Unsupported(f"in HiveQL, EXECUTE takes constants, and {text:.40} is none")
    return found


def _policy(cursor: Cursor) -> Statement:
    """Hive's spellings are put in our terms: `default`, ON DATABASE, and USER or ROLE."""
    old, new = cursor.tokens, list[Token]()
    for before, token, after in zip([old[-1], *old], old, [*old[1:], old[-1]], strict=False):
        is_named = after.kind in (WORD, NAME) and after.word not in ("TO", "FROM", "AS", "BY")
        is_schema = before.word in ("DATABASE", "SCHEMA") or after.word == "." != before.word
        if token.word == "DATABASE" and before.word == "ON" and is_named:
            new.append(token._replace(word="SCHEMA"))
        elif token.kind in (WORD, NAME) and token.value.lower() == common.DEFAULT and is_schema:
            new.append(token._replace(value=MAIN))
        elif not (token.word in ("USER", "ROLE") and is_named):
            new.append(token)
    found = policies.PARSERS[cursor.word](inner := Cursor(cursor.text, new))
    inner.finish()
    cursor.at = len(old) - 1
    return found


PARSERS: dict[str, Callable[[Cursor], Statement]] = {
    **{word: sql.PARSERS[word] for word in _SHARED},
    **dict.fromkeys(policies.PARSERS, _policy),
    **changes.PARSERS,
    **definitions.PARSERS,
    **controls.PARSERS,
    "PREPARE": lambda cursor: sql.prepare(cursor, statement),
    "DECLARE": lambda cursor: sql.declare(cursor, common.select),
    "EXECUTE": _execute,
    "EXPLAIN": _explain,
}
