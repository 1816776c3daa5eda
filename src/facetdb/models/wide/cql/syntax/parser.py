"""Feeding tokens to the grammar, and explaining those that it refuses."""

from __future__ import annotations

from collections.abc import Container
from functools import cache
from importlib import resources
from typing import Any, NamedTuple, get_args

from lark import Lark
from lark.exceptions import UnexpectedToken

from facetdb.errors import Error
from facetdb.models.wide.cql.errors import Invalid, unsupported
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.builder import Builder, Misplaced
from facetdb.models.wide.cql.syntax.tokens import END, Token, syntax_error, tokenize

MAX_DEPTH = 100
"""Of brackets, and of operators in a row."""
MAX_MARKERS = 65_535

_KINDS = get_args(tree.Kind)
_USES_OF_DATA = ("SELECT", "INSERT", "UPDATE", "DELETE", "BEGIN", "USE")
_AFTER_A_NAME = (",", ".", "=", "!=", "<", "<=", ">", ">=", "+", "/", "%", "FROM", "AS", "IN")
"""Where a keyword or a name could stand, a word before one of these is a name."""
_ONLY_BEFORE = dict.fromkeys(("CAST", "KEYS", "VALUES"), "(")
_NAMED = {"NAME": "a name", "CONSTANT": "a constant", "MARKER": "?", END: "the end"}
_MAX_EXPECTED = 8

_OTHER_OBJECTS = {
    "MATERIALIZED": ("materialized views", "use a second table, an index, or a view in SQL"),
    **dict.fromkeys(("FUNCTION", "OR"), ("user-defined functions", "")),
    "AGGREGATE": ("user-defined aggregates", ""),
    "TRIGGER": ("triggers", "use the change feed"),
    **dict.fromkeys(
        ("ROLE", "USER", "IDENTITY"),
        ("roles and users in CQL", "use CREATE USER, CREATE ROLE, ALTER and DROP in SQL"),
    ),
}
_BEYOND = {
    **dict.fromkeys(("GRANT", "REVOKE"), ("permissions in CQL", "use GRANT and REVOKE in SQL")),
    "LIST": ("permissions in CQL", "query admin.users and admin.grants with SQL"),
    "MASKED": ("masked columns", ""),
    "COMPACT": ("COMPACT STORAGE", "leave it out"),
    "ANN": ("vector search", ""),
    "LIKE": ("LIKE in CQL", "query the table with SQL"),
    "IS": ("IS NOT NULL in CQL", "query the table with SQL"),
}
"""Words that the grammar refuses although Cassandra takes them: what they are, and what to do."""


class Parsed(NamedTuple):
    statement: tree.Statement
    markers: int


def parse(text: str, *, lifting: bool = False) -> Parsed:
    """With `lifting`, a read or a write has only `Lifted` constants, or else a syntax error."""
    return _Reader(text, lifting).read()


@cache
def _grammar(start: str) -> tuple[Lark, dict[str, str]]:
    """The parser, and the name of the terminal for each keyword and sign."""
    source = resources.files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    lark = Lark(source, start=start, parser="lalr", lexer="basic", transformer=Builder())
    return lark, {terminal.pattern.value: terminal.name for terminal in lark.terminals}


class _Reader:
    def __init__(self, text: str, lifting: bool) -> None:
        self._text = text
        self._tokens = list(tokenize(text))
        while self._tokens and self._tokens[-1].key == ";":
            self._tokens.pop()
        self._tokens += [Token(END, "", len(text))] * 4
        self._at = self._constants = self._markers = 0
        self._depths = [0]
        """For each open bracket, how deep the tree is there."""
        uses_data = self._tokens[0].key in _USES_OF_DATA
        self._lifting = lifting and uses_data
        lark, self._terminals = _grammar("use_of_data" if uses_data else "definition")
        self._parser: Any = lark.parse_interactive("")

    def read(self) -> Parsed:
        try:
            while self._ahead(0).type != END:
                self._advance()
            return Parsed(self._parser.feed_token(self._ahead(0)), self._markers)
        except UnexpectedToken:
            raise self._refusal() from None
        except Misplaced as error:
            raise syntax_error(self._text, self._tokens[self._at - 1].start, str(error)) from None

    def _ahead(self, distance: int) -> Token:
        return self._tokens[self._at + distance]

    def _advance(self) -> None:
        token, choices, size = self._ahead(0), self._parser.choices(), 1
        if token.type in _KINDS:
            fed = self._constant(token, choices)
        elif token.key == "?":
            fed = Token("MARKER", "?", token.start, self._marker(None))
        elif token.key == ":" and "MARKER" in choices and self._ahead(1).is_name:
            fed, size = Token("MARKER", ":", token.start, self._marker(self._ahead(1).name)), 2
        elif token.type == "SIGN" or self._is_keyword(token, choices):
            self._count_depth(token.key)
            if token.key == "(" and "_HINT" in choices and self._is_hint():
                self._parser.feed_token(Token("_HINT", "", token.start))
            fed = Token(self._terminals.get(token.key, "SIGN"), token.key, token.start)
        elif "CALLED" in choices and (size := self._called()):
            keyspace = token.name if size > 1 else None
            place = tree.Place(keyspace, self._ahead(size - 1).name)
            fed = Token("CALLED", token.text, token.start, place)
        else:
            named = token.is_name and token.text != '""'
            fed, size = Token("NAME" if named else "WORD", token.text, token.start, token.name), 1
        self._parser.feed_token(fed)
        self._at += size

    def _constant(self, token: Token, choices: Container[str]) -> Token:
        kind: Any = token.type
        at, self._constants = self._constants, self._constants + 1
        value = tree.Lifted(kind, at) if self._lifting else tree.Constant(kind, token.value)
        if token.text[0] == "P" and "-" not in token.text and "CONSTANT" not in choices:
            if self._lifting:
                raise Misplaced("this duration is a name")
            return Token("NAME", token.text, token.start, token.name)
        return Token("CONSTANT", token.text, token.start, value)

    def _marker(self, name: str | None) -> tree.Marker:
        if self._markers == MAX_MARKERS:
            raise Invalid(f"a statement may have {MAX_MARKERS:,} bind markers at most")
        self._markers += 1
        return tree.Marker(self._markers - 1, name)

    def _count_depth(self, key: str) -> None:
        depths = self._depths
        if key in ("(", "[", "{", "<"):
            depths.append(depths[-1] + 1)
        elif key in (")", "]", "}", ">", "AND") and len(depths) > 1:
            depths.pop()
        if key in ("+", "-", "*", "/", "%", ".", "[", "]", ")"):
            depths[-1] += 1
        elif key in (",", "AND", "INSERT", "UPDATE", "DELETE"):
            depths[-1] = len(depths) - 1
        if depths[-1] > MAX_DEPTH:
            raise Invalid(f"an expression or a type may be nested {MAX_DEPTH} deep at most")

    def _is_keyword(self, token: Token, choices: Container[str]) -> bool:
        if self._terminals.get(token.key) not in choices:
            return False
        following = self._ahead(1)
        if token.key == "TOKEN":
            return "CALLED" not in choices
        if not token.is_name or not ("NAME" in choices or "CALLED" in choices):
            return True
        if token.key in _ONLY_BEFORE:
            return following.key == _ONLY_BEFORE[token.key]
        return following.key not in _AFTER_A_NAME

    def _called(self) -> int:
        """How many tokens make up the name of a function that begins here, if one does."""
        size = 3 if self._ahead(0).is_name and self._ahead(1).key == "." else 1
        last = self._ahead(size - 1)
        return size * ((last.is_name or last.key == "TOKEN") and self._ahead(size).key == "(")

    def _is_hint(self) -> bool:
        """Whether this bracket holds a type, and a value follows it."""
        distance = depth = 0
        while (token := self._ahead(distance := distance + 1)).key != ")":
            depth += (token.key == "<") - (token.key == ">")
            within = depth and (token.key == "," or token.type == "integer")
            if not (token.is_name or within or token.key in ("<", ">", ".", "SET")):
                return False
        after = self._ahead(distance + 1)
        called = after.is_name and self._ahead(distance + 2).key in ("(", ".")
        selected = after.is_name and self._tokens[0].key == "SELECT"
        opens = after.key in ("(", "[", "{", "?", ":", "NULL", "TOKEN")
        return distance > 1 and (called or selected or opens or after.type in _KINDS)

    def _refusal(self) -> Error:
        token, before = self._ahead(0), self._tokens[self._at - 1]
        first, second = (each.key for each in self._tokens[:2])
        if first in ("CREATE", "ALTER", "DROP", "ADD") and second in _OTHER_OBJECTS:
            return unsupported(*_OTHER_OBJECTS[second])
        if before.key == "COMPACT" and token.key == "STORAGE":
            return unsupported(*_BEYOND["COMPACT"])
        if token.key in _BEYOND:
            return unsupported(*_BEYOND[token.key])
        if (first, token.key) == ("ALTER", "USING"):
            return unsupported("USING TIMESTAMP in ALTER TABLE", "leave it out")
        found = f"unexpected {token.text[:40]!r}" if token.text else "the statement ends too soon"
        if token.key == ";":
            return syntax_error(self._text, token.start, "expected one whole statement")
        return syntax_error(self._text, token.start, found + self._expected(token))

    def _expected(self, token: Token) -> str:
        choices = self._parser.choices()
        if not self._at:
            return ""
        if "NAME" in choices and token.key[:1].isalpha() and "CALLED" not in choices:
            return f'; as a name, this word must be quoted: "{token.name}"'
        if "CALLED" in choices:
            return "; expected a value"
        spelled = {name: text for text, name in self._terminals.items()} | _NAMED
        listed = sorted({spelled[name] for name in choices if name in spelled})
        return f"; expected {' or '.join(listed)}" if 0 < len(listed) <= _MAX_EXPECTED else ""
