"""From text to statements. Only their outline is parsed here, and no library is needed for it.

Queries and expressions stay slices of the user's own text, for DuckDB to read. Beside the text of
a plain one is its tree, from which `formulas` can answer at once.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from facetdb.errors import InvalidArgument, QueryError, Unsupported
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.tables.language.lexer import Token
from facetdb.sql.syntax import changes, controls, definitions, policies, selects
from facetdb.sql.syntax.common import HIVE, KEY_TESTS, SQL, Explain, Statement

_CACHED_TEXT = 10_000
_LIFTABLE = re.compile(r"\s*(?:select|insert|update|delete)\b", re.IGNORECASE)
_UNLIFTABLE = re.compile(r"[$?\\{]|--|/\*")
_LITERAL = re.compile(
    r"""("[^"]*")|(?<![\w.'])(?:'([^']*(?:''[^']*)*)'|([0-9]{1,18})(\.[0-9]{1,18})?)(?![\w.'])"""
)
_REFUSED = frozenset(
    """ATTACH CALL CHECKPOINT CLUSTER DETACH DO EXPORT IMPORT INSTALL LISTEN LOAD LOCK MERGE
    NOTIFY PRAGMA REASSIGN REFRESH REINDEX USE""".split()  # noqa: SIM905
)


class Parsed(NamedTuple):
    statements: tuple[Statement, ...]
    constants: list[Any] | None = None
    """Literals that were taken out of the one statement, to be given as its parameters."""


def parse(text: str, *, folds: bool = False, dialect: str = SQL) -> Parsed:
    """The statements of a text, with semicolons between. There may be none.

    Plain statements that differ only in their literals share one object, and so one plan.
    """
    if not isinstance(text, str):
        raise InvalidArgument(f"a statement is text, not {type(text).__name__}")
    if dialect != SQL:
        return _of_dialect(text, folds, dialect)
    if len(text) > _CACHED_TEXT:
        return Parsed(_statements(text, folds))
    return _remembered(text, folds)


def _of_dialect(text: str, folds: bool, dialect: str) -> Parsed:
    if dialect != HIVE:
        raise Unsupported(f"the dialect {dialect!r} is not supported; it is 'sql' or 'hive'")
    from facetdb.sql.hive import lexer as hive_lexer
    from facetdb.sql.hive import syntax as hive

    if folds and hive.asks_of_catalog(text):
        return parse(text, folds=folds)
    return Parsed(_statements(text, False, hive_lexer.tokens, hive.statement))


@lru_cache(maxsize=1024)
def _remembered(text: str, folds: bool) -> Parsed:
    if _LIFTABLE.match(text) and not _UNLIFTABLE.search(text):
        constants: list[Any] = []

        def lift(found: re.Match[str]) -> str:
            name, string, whole, fraction = found.groups()
            if name:
                return name
            number = whole and (Decimal(whole + fraction) if fraction else int(whole))
            constants.append(number if whole else string.replace("''", "'"))
            return f"${len(constants)}"

        template = _LITERAL.sub(lift, text)
        if constants and _is_unicode(text) and (plain := _plain(template, folds)):
            return Parsed(plain, constants)
    return Parsed(_statements(text, folds))


@lru_cache(maxsize=512)
def _plain(template: str, folds: bool) -> tuple[Statement, ...]:
    try:
        statements = _statements(template, folds)
    except (QueryError, InvalidArgument, Unsupported):
        return ()
    return statements if statements[0].is_plain else ()


def _statements(
    text: str,
    folds: bool,
    tokens_of: Callable[[str], list[Token]] = lexer.tokens,
    one: Callable[[Cursor], Statement] | None = None,
) -> tuple[Statement, ...]:
    if not _is_unicode(text) or "\0" in text:
        raise InvalidArgument("the statement is not valid Unicode text, or has a NUL").coded(
            "22021"
        )
    tokens = tokens_of(text)
    if marks := [each for each in tokens if each.kind == lexer.PARAMETER and each.value == "?"]:
        if not folds and sum(each.kind == lexer.PARAMETER for each in tokens) > len(marks):
            raise QueryError("use either ? or $ for parameters, not both")
        numbers = [(each.start, each.end, f"${n} ") for n, each in enumerate(marks, start=1)]
        text = lexer.edited(text, [_key_test(text, each) for each in marks] if folds else numbers)
        tokens = tokens_of(text)
    cursors = (Cursor(text, each, folds=folds) for each in _split(tokens))
    statements = tuple(_whole(cursor, one or _one) for cursor in cursors)
    if any(isinstance(each, controls.Set) and "dialect" in each.values for each in statements[:-1]):
        raise QueryError("a text is read in one dialect, so send SET dialect by itself")
    if len(statements) > 1 and any(statement.parameters for statement in statements):
        raise InvalidArgument("a text with parameters may hold only one statement").coded("42601")
    return statements


def _key_test(text: str, mark: Token) -> lexer.Edit:
    """To PostgreSQL's clients `?` is an operator of JSON. See `dialect.json_operators`."""
    operator = text[mark.start : mark.end + 1]
    operator = operator if operator in KEY_TESTS else "?"
    return mark.start, mark.start + len(operator), f" @> {KEY_TESTS[operator]}(NULL, NULL) || "


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _split(tokens: list[Token]) -> Iterator[list[Token]]:
    first = 0
    for at, token in enumerate(tokens):
        if token.word == ";" or token.kind == lexer.END:
            if at > first:
                yield [*tokens[first:at], Token(lexer.END, "", "", token.start, token.start)]
            first = at + 1


def _whole(cursor: Cursor, one: Callable[[Cursor], Statement]) -> Statement:
    statement = one(cursor)
    cursor.finish()
    if isinstance(statement, controls.Prepare):
        statement.statement.parameters = _parameters(cursor.tokens)
    else:
        statement.parameters = _parameters(cursor.tokens)
    return statement


def _parameters(tokens: list[Token]) -> frozenset[int | str]:
    keys = {lexer.parameter_key(each.value[1:]) for each in tokens if each.kind == lexer.PARAMETER}
    numbers = [key for key in keys if isinstance(key, int)]
    if numbers and (len(numbers) < len(keys) or not 0 <= min(numbers) <= max(numbers) < 1 << 20):
        raise QueryError("number the parameters from $1, or name them all").coded("42P02")
    return frozenset(range(max(numbers) + 1) if numbers else keys)


def _one(cursor: Cursor) -> Statement:
    word = cursor.word
    if word in _REFUSED:
        raise Unsupported(f"{word} is not supported")
    if word not in _PARSERS:
        found = cursor.text[cursor.token.start : cursor.token.end][:40]
        raise QueryError(f"syntax error: a statement cannot begin with {found or 'nothing'}")
    return (policies.account if policies.is_about_accounts(cursor) else _PARSERS[word])(cursor)


def _explain(cursor: Cursor) -> Statement:
    cursor.expect("EXPLAIN")
    cursor.refuse("ANALYZE", "ANALYSE", "VERBOSE", "EXPLAIN", within="EXPLAIN")
    if cursor.word == "(" and cursor.peek().word not in _PARSERS.keys() - {"ANALYZE"}:
        raise Unsupported("EXPLAIN takes no options")
    return Explain(_one(cursor))


def _with(cursor: Cursor) -> Statement:
    start = cursor.at
    prefix = cursor.until(changes.PARSERS)
    if cursor.word in changes.PARSERS and cursor.tokens[cursor.at - 1].word == ")":
        return changes.PARSERS[cursor.word](cursor, f"{prefix}\n")
    cursor.at = start
    return selects.select(cursor)


_PARSERS: dict[str, Callable[[Cursor], Statement]] = {
    **dict.fromkeys(selects.FIRST_WORDS, selects.select),
    **changes.PARSERS,
    **definitions.PARSERS,
    **controls.PARSERS,
    **policies.PARSERS,
    **dict.fromkeys(("DESCRIBE", "DESC"), selects.describe),
    "PREPARE": lambda cursor: controls.prepare(cursor, _one),
    "WITH": _with,
    "EXPLAIN": _explain,
}
