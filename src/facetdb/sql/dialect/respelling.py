"""PostgreSQL's words for what DuckDB has under other words. Respelling twice changes nothing more.

SELECT x::float, '{1}'::int[] FROM pg_catalog.pg_class FOR UPDATE
SELECT x::DOUBLE, [CAST('1' AS INTEGER)]::INTEGER[] FROM pg_class
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator
from datetime import UTC

from facetdb.core.columns import CLOCKS, INTEGER_BITS, ColumnType, literal, quote
from facetdb.errors import Error, Unsupported
from facetdb.models.tables import spelling
from facetdb.models.tables.language import lexer, types
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.tables.language.lexer import STRING, Edit, Token
from facetdb.sql.dialect import keywords
from facetdb.sql.dialect.values import duck_literal, duck_type
from facetdb.sql.syntax.selects import LOCKS
from facetdb.sql.system import INFORMATION

CYPHER, SPARQL = "cypher", "sparql"
"""The table function."""
JSON_STEP = "facetdb_json_step"
"""Marks a `->` that is spelled `->>` for now, as only that binds as tightly as in PostgreSQL."""
XOR = "facetdb_xor"
"""`a | facetdb_xor() | b` stands for `a # b`, and binds as it does."""
QUANTIFIED = {
    f"facetdb_{operator}_{quantifier}".replace(" ", "_"): (operator, quantifier)
    for operator in ("like", "ilike", "not like", "not ilike")
    for quantifier in ("any", "all")
}
"""`x = facetdb_like_any(p)` stands for `x LIKE ANY (p)`, which DuckDB cannot parse."""

_KEYWORDS = {
    "CURRENT_TIMESTAMP": "now()",
    "CURRENT_DATE": "CAST(now() AS DATE)",
    "CURRENT_TIME": "CAST(now() AS TIMETZ)",
    "LOCALTIMESTAMP": "CAST(now() AS TIMESTAMP)",
    "LOCALTIME": "CAST(CAST(now() AS TIMESTAMP) AS TIME)",
    "CURRENT_CATALOG": "current_database()",
    "CURRENT_SCHEMA": "current_schema()",
    **dict.fromkeys(("CURRENT_USER", "CURRENT_ROLE", "SESSION_USER"), "current_user()"),
}
_ALIASES = {"OID": "BIGINT", "XID": "BIGINT", "NAME": "VARCHAR", "char": "VARCHAR"}
_TEXTS = types.named("text[]")
_BEFORE_VALUES = ("SELECT", "THEN", "ELSE")
_BEFORE_COLUMNS = (*_BEFORE_VALUES, "BY", "WHERE", "HAVING", "DISTINCT", "WHEN", "AND", "OR", "NOT")
_SYSTEM_SCHEMAS = ("pg_catalog", "information_schema")
_VIEW_NAME = re.compile(r"(?:cypher|sparql)_[0-9a-f]{16}")


def respelled(text: str) -> str:
    cursor = Cursor(text)
    edits: list[Edit] = []
    calls: list[str] = []
    """The word before each bracket that is open."""
    while not cursor.ended:
        first, word = cursor.at, cursor.word
        if word in ("(", ")"):
            calls = [*calls, cursor.tokens[first - 1].word] if word == "(" else calls[:-1]
        if word == "::" or (word == "AS" and calls[-1:] in (["CAST"], ["TRY_CAST"])):
            edits += _cast(cursor, calls[-1] if calls else "")
        elif word in _RULES and not _is_a_name(cursor):
            edits += _RULES[word](cursor)
        elif cursor.token.kind == lexer.NAME and cursor.token.value in _SYSTEM_SCHEMAS:
            edits += _schema(cursor)
        elif cursor.token.kind == STRING and text[cursor.token.start] != "'":
            edits += [_instead(cursor.token, literal(cursor.token.value))]
        cursor.at = max(cursor.at, first + 1)
    return lexer.edited(text, {(e[0], e[1]): e for e in edits}.values()) if edits else text


def _is_a_name(cursor: Cursor) -> bool:
    before = [token.word for token in cursor.tokens[max(cursor.at - 2, 0) : cursor.at]]
    return before[-1:] in (["."], ["AS"]) and before != ["PG_CATALOG", "."]


def _instead(token: Token, new: str) -> Edit:
    return token.start, token.end, new


def _passed(cursor: Cursor, first: int, new: str) -> Edit:
    return cursor.tokens[first].start, cursor.tokens[cursor.at - 1].end, new


def _cast(cursor: Cursor, within: str) -> Iterator[Edit]:
    mark = cursor.at
    before, operand = cursor.tokens[mark - 2], cursor.tokens[mark - 1]
    if operand.word == ")" and before.kind == STRING and mark > 3:
        outside, opener = cursor.tokens[mark - 4 : mark - 2]
        if opener.word == "(" and (outside.kind == lexer.SYMBOL or outside.word in _BEFORE_VALUES):
            before, operand = opener, before
    cursor.advance()
    cursor.take("PG_CATALOG", ".")
    name, token = cursor.at, cursor.token
    if within in ("NEXTVAL", "CURRVAL", "SETVAL") and operand.kind == STRING:
        if cursor.take("REGCLASS") and cursor.tokens[mark].word == "::":
            yield _passed(cursor, mark, "")
            return
        cursor.at = name
    if alias := _ALIASES.get(token.word or token.value):
        cursor.tokens[name] = token._replace(kind=lexer.WORD, value=alias, word=alias)
    try:
        kind = types.parse(cursor)
    except Error:  # One of DuckDB's own, or of the system catalog's.
        cursor.at = mark + 1
        if name > cursor.at:
            cursor.at = name
            yield _passed(cursor, mark + 1, "")
        return
    if not (kind.name in CLOCKS and kind.size):
        yield _passed(cursor, mark + 1, _spelled(kind))
    lone = (
        before.word == "(" if cursor.tokens[mark].word == "AS" else before.word not in types.NAMES
    )
    strict = operand.kind == STRING and lone and within != "TRY_CAST"
    if strict and (value := _constant(operand.value, kind)) is not None:
        yield _instead(operand, value)


def _spelled(kind: ColumnType) -> str:
    """`corrections` knows these by their spelling."""
    if kind.name in ("CHAR", "VARCHAR") and kind.size:
        return f"VARCHAR({kind.size})"
    return kind.name if kind.name in ("NUMERIC", "JSONB") else duck_type(kind)


def _constant(text: str, kind: ColumnType) -> str | None:
    """A string that DuckDB would misread as this type, in a form that it cannot."""
    strict = kind.name in (*INTEGER_BITS, "NUMERIC", "JSONB")
    strict |= kind.name == "LIST" and text.lstrip().startswith("{")
    if strict or kind.name in ("BLOB", "INTERVAL", "TIMETZ"):
        try:
            return duck_literal(spelling.reader(kind)(text, UTC), kind)
        except Error:
            if strict:
                raise
    return None


def _schema(cursor: Cursor) -> Iterator[Edit]:
    if cursor.peek().word == ".":
        first, is_call = cursor.at, cursor.peek(3).word == "("
        kept = cursor.token.value.lower() == "information_schema" and not is_call
        cursor.at += 2
        yield _passed(cursor, first, f"{quote(INFORMATION)}." if kept else "")


def _ancestors(cursor: Cursor) -> Iterator[Edit]:
    """Nothing is partitioned. Like it, `unnest` may be in FROM or in a select list."""
    first = cursor.at
    if cursor.take("PG_PARTITION_ANCESTORS", "("):
        cursor.until()
        cursor.expect(")")
        yield _passed(cursor, first, "unnest(CAST([] AS BIGINT[]))")


def _operator(cursor: Cursor) -> Iterator[Edit]:
    first = cursor.at
    if cursor.take("OPERATOR", "(", "PG_CATALOG", ".") and cursor.peek().word == ")":
        symbol = cursor.advance().value
        cursor.advance()
        yield _passed(cursor, first, f" {symbol} ")


def _collation(cursor: Cursor) -> Iterator[Edit]:
    """These all order by code point, as DuckDB does unasked."""
    first = cursor.at
    cursor.advance()
    cursor.take("PG_CATALOG", ".")
    if cursor.token.value.lower() in ("c", "posix", "default"):
        cursor.advance()
        yield _passed(cursor, first, "")


def _lock(cursor: Cursor) -> Iterator[Edit]:
    first = cursor.at
    if cursor.take_any(*LOCKS):
        if cursor.take("OF"):
            cursor.several(cursor.qualified)
        if cursor.take("SKIP", "LOCKED"):
            raise Unsupported(
                "SKIP LOCKED is not supported: no row is ever locked. Claim rows with "
                "UPDATE ... RETURNING, as a statement on its own."
            )
        cursor.take("NOWAIT")  # Nothing waits.
        yield _passed(cursor, first, "")


def _only(cursor: Cursor) -> Iterator[Edit]:
    if cursor.tokens[cursor.at - 1].word in ("FROM", "JOIN"):
        yield _instead(cursor.token, "")


def _keyword(cursor: Cursor) -> Iterator[Edit]:
    if cursor.peek().word != "(":
        yield _instead(cursor.token, _KEYWORDS[cursor.word])


def _json_step(cursor: Cursor) -> Iterator[Edit]:
    """DuckDB no longer takes `->` for a lambda, so each one is a step."""
    first, start = cursor.at, cursor.peek().start
    cursor.advance()
    cursor.take("-")
    if cursor.ended or cursor.word in ("[", "CASE", "ARRAY"):
        return
    if cursor.word != "(":
        cursor.advance()
    while cursor.take("."):
        cursor.advance()
    if cursor.take("("):
        cursor.until()
        cursor.expect(")")
    while cursor.take("::"):
        types.parse(cursor)
    step = respelled(cursor.text[start : cursor.tokens[cursor.at - 1].end])
    yield _passed(cursor, first, f"->> {JSON_STEP}({step})")


def _json_path(cursor: Cursor) -> Iterator[Edit]:
    """`#>` and `#>>` are steps too, by a path."""
    first, as_text = cursor.at, cursor.advance().word == "#>>"
    start, path = cursor.token.start, cursor.advance()
    if path.word in ("ARRAY", "("):
        closer = "]" if cursor.take("[") else ")"
        cursor.until()
        cursor.expect(closer)
    written = cursor.text[start : cursor.tokens[cursor.at - 1].end]
    if cursor.take("::"):
        types.parse(cursor)
    if path.kind == STRING:
        written = _constant(path.value, _TEXTS) or written
    step = f"facetdb_json_path(CAST({respelled(written)} AS VARCHAR[]))"
    yield _passed(cursor, first, f"->> {step if as_text else f'{JSON_STEP}({step})'}")


def _xor(cursor: Cursor) -> Iterator[Edit]:
    """Where no operand comes before it, `#1` is DuckDB's first column."""
    before = cursor.tokens[cursor.at - 1]
    is_operator = before.kind == lexer.SYMBOL and before.word not in (")", "]")
    if not is_operator and before.word not in _BEFORE_COLUMNS:
        yield _instead(cursor.token, f" | {XOR}() | ")


def _similar(cursor: Cursor) -> Iterator[Edit]:
    """To DuckDB the pattern of SIMILAR TO is a regular expression."""
    if not cursor.take("SIMILAR", "TO") or cursor.word == "FACETDB_SIMILAR":
        return
    first, pattern = cursor.at, cursor.advance()
    if pattern.word == "(":
        cursor.until()
        cursor.expect(")")
    written = cursor.text[pattern.start : cursor.tokens[cursor.at - 1].end]
    cursor.refuse("ESCAPE", within="SIMILAR TO")
    if cursor.word in ("||", ".", "(", "->>"):
        raise Unsupported("a pattern of SIMILAR TO that is an expression must be in brackets")
    yield _passed(cursor, first, f"facetdb_similar({respelled(written)})")


def _quantified(cursor: Cursor) -> Iterator[Edit]:
    first = cursor.at
    negated = cursor.take("NOT")
    operator = cursor.take_any("LIKE", "ILIKE")
    if operator and cursor.peek().word == "(" and (quantifier := cursor.take_any("ANY", "ALL")):
        yield _passed(cursor, first, f"= facetdb_{'not_' * negated}{operator}_{quantifier}".lower())
    else:
        cursor.at = first


def _unnest(cursor: Cursor) -> Iterator[Edit]:
    """DuckDB takes several lists side by side only in a select list."""
    first = cursor.at
    if cursor.take("UNNEST", "(") and cursor.word != ")":
        lists = cursor.several(lambda: cursor.until((",",)))
        if len(lists) > 1 and not any(":=" in each or "=>" in each for each in lists):
            cursor.expect(")")
            if cursor.take("WITH", "ORDINALITY"):
                longest = f"greatest({', '.join(f'len({each})' for each in lists)})"
                lists += (f"range(1, {longest} + 1)",)
            listed = ", ".join(f"unnest({each})" for each in lists)
            yield _passed(cursor, first, respelled(f"(SELECT {listed})"))
            return
    cursor.at = first


def _other_language(cursor: Cursor) -> Iterator[Edit]:
    """Give the call a first argument: the name of the view that will have its rows."""
    if cursor.peek().word == "(" and not _VIEW_NAME.fullmatch(cursor.peek(2).value):
        first, end, language = cursor.at, cursor.peek().end, cursor.peek(0).word.lower()
        cursor.at += 2
        digest = hashlib.blake2b(cursor.until().encode(), digest_size=8).hexdigest()
        cursor.at = first
        yield end, end, f"'{language}_{digest}', "


_RULES: dict[str, Callable[[Cursor], Iterator[Edit]]] = {
    **dict.fromkeys(("PG_CATALOG", "INFORMATION_SCHEMA"), _schema),
    **dict.fromkeys(_KEYWORDS, _keyword),
    **dict.fromkeys(keywords.WORDS, keywords.quoted),
    "OPERATOR": _operator,
    "COLLATE": _collation,
    "FOR": _lock,
    "ONLY": _only,
    "->": _json_step,
    **dict.fromkeys(("#>", "#>>"), _json_path),
    **dict.fromkeys(("NOT", "LIKE", "ILIKE"), _quantified),
    "#": _xor,
    "SIMILAR": _similar,
    "UNNEST": _unnest,
    "PG_PARTITION_ANCESTORS": _ancestors,
    **dict.fromkeys((CYPHER.upper(), SPARQL.upper()), _other_language),
}
