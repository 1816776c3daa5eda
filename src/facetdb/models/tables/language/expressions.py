"""Plain expressions as trees: the small part of SQL that `formulas` computes without DuckDB.

    balance - $1 >= 0      (">=", [("-", [("column", ("", "balance")), ("parameter", 0)]), ...])

Whatever else is met raises `Misfit`, valid or not. DuckDB is the judge of that.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from facetdb.errors import Error
from facetdb.models.tables.cells import Misfit
from facetdb.models.tables.language import lexer, types
from facetdb.models.tables.language.cursor import Cursor

COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")
MATCHES = ("~", "~*", "LIKE")
RESERVED = frozenset(
    """ALL AND ANY ARRAY AS ASC BETWEEN CASE CAST COLLATE CROSS CURRENT_CATALOG CURRENT_ROLE
    CURRENT_SCHEMA CURRENT_TIME CURRENT_USER DEFAULT DESC DISTINCT ELSE END EXCEPT EXISTS FETCH FOR
    FROM FULL GROUP HAVING ILIKE IN INNER INTERSECT INTO IS ISNULL JOIN LEFT LIKE LIMIT LOCALTIME
    NATURAL NOT NOTNULL OFFSET ON OR ORDER QUALIFY RETURNING RIGHT SELECT SESSION_USER SET SOME
    TABLE THEN UNION USER USING WHEN WHERE WINDOW WITH""".split()  # noqa: SIM905
)
FUNCTIONS = {
    **dict.fromkeys(("now", "transaction_timestamp", "gen_random_uuid"), 0),
    **dict.fromkeys(("lower", "upper", "length", "char_length", "abs", "nextval"), 1),
    "coalesce": 2,
}
"""With the number of their arguments."""

_MAX_DEPTH, _MAX_CHAIN = 12, 8
_SIGNS = (("||",), ("+", "-"), ("*", "/", "%"))
"""The last bind most tightly."""
_NUMBER = re.compile(r"[0-9]{1,38}(\.[0-9]{1,38})?")
_TYPED_STRINGS = ("DATE", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL", "UUID")
_CONSTANTS = {"NULL": None, "TRUE": True, "FALSE": False}
_CLOCKS = {
    "CURRENT_TIMESTAMP": "timestamptz",
    "LOCALTIMESTAMP": "timestamp",
    "CURRENT_DATE": "date",
}


class Node(NamedTuple):
    kind: str
    """An operator, a function, or one of: column, constant, parameter, cast, in, any, null."""
    value: Any = None
    parts: tuple[Node, ...] = ()

    def walk(self) -> Iterator[Node]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def conjuncts(self) -> Iterator[Node]:
        """The conditions that must all hold for this one to hold."""
        for part in self.parts if self.kind == "AND" else ():
            yield from part.conjuncts()
        if self.kind != "AND":
            yield self


def parse(cursor: Cursor) -> Node:
    """Read an expression, and stop at what cannot continue it."""
    try:
        return _junction(cursor, 0, "OR")
    except Error:
        raise Misfit from None


@lru_cache(maxsize=4096)
def tree(text: str) -> Node | None:
    """The expression that is the whole of a text, if it is a plain one."""
    cursor = Cursor(text)
    try:
        node = parse(cursor)
    except Misfit:
        return None
    return node if cursor.ended else None


def _junction(cursor: Cursor, depth: int, word: str) -> Node:
    if depth > _MAX_DEPTH:
        raise Misfit
    parts: list[Node] = []
    while not parts or cursor.take(word):
        parts.append(_junction(cursor, depth, "AND") if word == "OR" else _test(cursor, depth))
    return parts[0] if len(parts) == 1 else Node(word, None, tuple(parts))


def _test(cursor: Cursor, depth: int) -> Node:
    if cursor.take("NOT"):
        if depth > _MAX_DEPTH:
            raise Misfit
        return Node("NOT", None, (_test(cursor, depth + 1),))
    left = _sum(cursor, depth)
    word = "<>" if cursor.word == "!=" else cursor.word
    if word in COMPARISONS:
        cursor.advance()
        if word == "=" and cursor.take("ANY", "("):
            return Node("any", None, (left, _closed(cursor, depth)))
        return Node(word, None, (left, _sum(cursor, depth)))
    if cursor.take("IS"):
        negated = cursor.take("NOT")
        cursor.expect("NULL")
        node = Node("null", None, (left,))
    elif (negated := cursor.take("NOT", "IN")) or cursor.take("IN"):
        node = Node("in", None, (left, *cursor.bracketed(lambda: _sum(cursor, depth + 1))))
    elif (negated := cursor.take("NOT", "BETWEEN")) or cursor.take("BETWEEN"):
        low = Node(">=", None, (left, _sum(cursor, depth)))
        cursor.expect("AND")
        node = Node("AND", None, (low, Node("<=", None, (left, _sum(cursor, depth)))))
    elif (negated := cursor.take("NOT", "LIKE")) or cursor.take("LIKE"):
        node = Node("LIKE", None, (left, _sum(cursor, depth)))
    elif sign := cursor.take_any("~", "~*", "!~", "!~*"):  # It binds as || does.
        node, negated = Node(sign.lstrip("!"), None, (left, _sum(cursor, depth, 1))), "!" in sign
    else:
        return left
    return Node("NOT", None, (node,)) if negated else node


def _sum(cursor: Cursor, depth: int, level: int = 0) -> Node:
    def operand() -> Node:
        return _sum(cursor, depth, level + 1) if level + 1 < len(_SIGNS) else _signed(cursor, depth)

    node = operand()
    for _ in range(_MAX_CHAIN):
        if cursor.word not in _SIGNS[level]:
            return node
        node = Node(cursor.advance().word, None, (node, operand()))
    raise Misfit


def _signed(cursor: Cursor, depth: int) -> Node:
    negated = cursor.take("-")
    node = _primary(cursor, depth)
    for _ in range(3):
        if cursor.take("::"):
            node = _cast(cursor, node)
    return Node("negative", None, (node,)) if negated else node


def _primary(cursor: Cursor, depth: int) -> Node:
    token = cursor.advance()
    word = token.word
    if token.kind == lexer.PARAMETER:
        return Node("parameter", lexer.parameter_key(token.value[1:]))
    if token.kind == lexer.STRING:
        return Node("constant", token.value)
    if token.kind == lexer.NUMBER and (number := _NUMBER.fullmatch(token.value)):
        return Node("constant", (Decimal if number[1] else int)(token.value))
    if word in _CONSTANTS:
        return Node("constant", _CONSTANTS[word])
    if word == "(":
        return _closed(cursor, depth)
    if word == "CAST" and cursor.take("("):
        node = _junction(cursor, depth + 1, "OR")
        cursor.expect("AS")
        node = _cast(cursor, node)
        cursor.expect(")")
        return node
    if word in _CLOCKS:
        return Node("cast", types.named(_CLOCKS[word]), (Node("now"),))
    if word in RESERVED or token.kind not in (lexer.WORD, lexer.NAME):
        raise Misfit
    if cursor.token.kind == lexer.STRING and word in _TYPED_STRINGS:
        return Node("cast", types.named(word), (Node("constant", cursor.string()),))
    if cursor.word == "(":
        return _call(cursor, word.lower(), depth)
    return Node("column", (token.value, cursor.name()) if cursor.take(".") else ("", token.value))


def _closed(cursor: Cursor, depth: int) -> Node:
    node = _junction(cursor, depth + 1, "OR")
    cursor.expect(")")
    return node


def _cast(cursor: Cursor, node: Node) -> Node:
    if node.kind == "constant" and cursor.take("REGCLASS"):
        return Node("regclass", node.value)
    return Node("cast", types.parse(cursor), (node,))


def _call(cursor: Cursor, name: str, depth: int) -> Node:
    parts: tuple[Node, ...] = ()
    if not cursor.take("(", ")"):
        parts = cursor.bracketed(lambda: _junction(cursor, depth + 1, "OR"))
    if FUNCTIONS.get(name) != len(parts):
        raise Misfit
    return Node(name, None, parts)
