"""Feeding tokens to the grammar, and explaining those that it refuses.

No word of Cypher is reserved, and "(" or "[" may begin a pattern or a value. Both doubts are
settled here, by what the grammar can take next and by looking ahead.
"""

from __future__ import annotations

from collections.abc import Container
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from lark import Lark
from lark.exceptions import UnexpectedToken

from facetdb.errors import Error
from facetdb.models.graph.cypher.errors import BadSyntax, unsupported
from facetdb.models.graph.cypher.syntax import tree
from facetdb.models.graph.cypher.syntax.builder import Builder
from facetdb.models.graph.cypher.syntax.tokens import END, Token, tokenize

_ONLY_BEFORE = dict.fromkeys(("EXISTS", "COUNT", "COLLECT"), "{") | dict.fromkeys(
    ("ALL", "ANY", "NONE", "SINGLE", "REDUCE", "SHORTESTPATH", "ALLSHORTESTPATHS"), "("
)
"""Where a name could stand as well, these are keywords only before this bracket."""
_PATH_NAMES = ("INDEX", "CONSTRAINT", "RANGE", "TEXT", "BTREE")
_KINDS = {"NAME": "a name", "NUMBER": "a number", "PROCEDURE": "a procedure", "_PIPE": "|"}
_MAX_EXPECTED = 8

_BEYOND = {
    "LOAD": ("LOAD CSV", "use facetdb import, or CALL facetdb.sql"),
    "USING": ("USING hints", ""),
    "USE": ("USE", "a database has one graph"),
    "::": ("type predicates", "compare valueType(x)"),
    **dict.fromkeys(("TYPED", "NORMALIZED"), ("IS TYPED and IS NORMALIZED", "")),
    **dict.fromkeys(("CONCURRENT", "ERROR", "REPORT"), ("options of IN TRANSACTIONS", "")),
    **{word: (word, "") for word in ("INSERT", "LET", "FILTER", "NEXT", "OPTIONS")},
    **{word: (word, "") for word in ("GRANT", "DENY", "REVOKE", "ALTER", "RENAME", "TERMINATE")},
    **{word: (f"{word} DATABASE", "") for word in ("START", "STOP")},
}
"""Tokens that the grammar refuses although Neo4j takes them: what they begin, and what to do."""
_PATH_SELECTORS = ("SHORTEST", "ANY", "ALL", "REPEATABLE", "DIFFERENT")
_OTHER_OBJECTS = ("DATABASE", "COMPOSITE", "ALIAS", "USER", "ROLE", "SERVER", "OR")
_OTHER_INDEXES = ("FULLTEXT", "VECTOR", "POINT", "LOOKUP")


class Parsed(NamedTuple):
    statement: tree.Statement
    mode: str
    """EXPLAIN, PROFILE or nothing."""


def parse(text: str) -> Parsed:
    return _Reader(text).read()


@cache
def _grammar() -> tuple[Lark, dict[str, str]]:
    """The parser, and the name of the terminal for each keyword and sign."""
    source = resources.files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    lark = Lark(source, parser="lalr", lexer="basic", transformer=Builder())
    return lark, {terminal.pattern.value: terminal.name for terminal in lark.terminals}


class _Item(Token):
    """Marks where a projected item begins. When the item has been read, `written` is its text."""

    __slots__ = ("_reader",)

    def __init__(self, reader: _Reader, start: int) -> None:
        super().__init__("ITEM", "", start)
        self._reader = reader

    @property
    def written(self) -> str:
        return self._reader.text[self.start : self._reader.tokens[self._reader.at - 1].end]


class _Reader:
    def __init__(self, text: str) -> None:
        lark, self._terminals = _grammar()
        self._parser: Any = lark.parse_interactive("")
        self.text, self.tokens, self.at = text, tokenize(text), 0

    def read(self) -> Parsed:
        mode = self._prefix()
        try:
            while self._ahead(0).type != END and self._ahead(0).key != ";":
                self._advance()
            statement = self._parser.feed_token(Token(END, "", self._ahead(0).start))
        except UnexpectedToken:
            raise self._refusal() from None
        if self._ahead(1).type != END:
            raise BadSyntax("expected one statement, and here is another", self._ahead(1).start)
        return Parsed(statement, mode)

    def _ahead(self, distance: int) -> Token:
        return self.tokens[self.at + distance]

    def _prefix(self) -> str:
        mode = ""
        while (word := self._ahead(0).key) in ("EXPLAIN", "PROFILE", "CYPHER"):
            self.at += 1
            if word != "CYPHER":
                mode = "EXPLAIN" if mode == "EXPLAIN" else word  # It promises that nothing runs.
                continue
            self.at += self._ahead(0).type == "NUMBER"
            if self._ahead(1).key == "=":
                raise unsupported(f"the option {self._ahead(0).text}")
        return mode

    def _advance(self) -> None:
        token, choices, size = self._ahead(0), self._parser.choices(), 1
        if "ITEM" in choices and not self._is_keyword(token, choices):
            choices = self._mark(_Item(self, token.start))
        if marker := self._marker(token, choices):
            choices = self._mark(Token(marker, "", token.start))
        if token.key in ("TYPED", "NORMALIZED") and self.tokens[self.at - 1].key == "IS":
            raise self._refusal()
        kind = token.type
        if token.key and (kind == "SIGN" or self._is_keyword(token, choices)):
            kind = self._terminals.get(token.key, kind)
            if token.key in ("REDUCE", "FOREACH") and (bars := self._ahead(1).bars):
                bars[-(token.key == "REDUCE")].type = "_PIPE"
        elif token.is_name:
            kind, size = self._name(choices)
        if size > 1:
            dotted = ".".join(part.name for part in self.tokens[self.at : self.at + size : 2])
            token = Token(kind, dotted, token.start)
        written, token.type = token.type, "_PIPE" if token.type == "_PIPE" else kind
        self._parser.feed_token(token)
        token.type = written
        self.at += size

    def _mark(self, marker: Token) -> Any:
        self._parser.feed_token(marker)
        return self._parser.choices()

    def _is_keyword(self, token: Token, choices: Container[str]) -> bool:
        if self._terminals.get(token.key) not in choices:
            return False
        following = self._ahead(1).key
        if "NAME" not in choices:
            return True
        if token.key in _PATH_NAMES:
            return following != "="
        return _ONLY_BEFORE.get(token.key, following) == following

    def _name(self, choices: Container[str]) -> tuple[str, int]:
        """The terminal for the name that begins here, and how many tokens make it up."""
        size = 1
        if "FUNCTION" in choices or "PROCEDURE" in choices:
            while self._ahead(size).key == "." and self._ahead(size + 1).is_name:
                size += 2
            if "PROCEDURE" in choices:
                return "PROCEDURE", size
            if self._ahead(size).key == "(":
                return "FUNCTION", size
        return "NAME", 1

    def _marker(self, token: Token, choices: Container[str]) -> str:
        if "_PATTERN" not in choices or token.key not in ("(", "["):
            return ""
        if token.key == "(":
            return "_PATTERN" if self._is_pattern(self.at) else ""
        first, second = self._ahead(1), self._ahead(2)
        if token.has_commas and not token.bars:
            return ""
        if first.is_name and second.key == "IN" and first.key not in ("NULL", "TRUE", "FALSE"):
            marker = "_COMPREHENSION"
        elif token.bars and self._is_pattern(self.at + (3 if second.key == "=" else 1)):
            marker = "_PATTERN_COMPREHENSION"
        else:
            return ""
        if token.bars:
            token.bars[-1].type = "_PIPE"
        return marker

    def _is_pattern(self, at: int) -> bool:
        """Whether a node, an edge and the next node's bracket begin here."""
        tokens = self.tokens
        if tokens[at].key != "(" or (close := tokens[at].close) < 0:
            return False
        inner = tokens[at + 1 + tokens[at + 1].is_name]
        if inner.key not in (")", ":", "{", "WHERE") and inner.type != "PARAMETER":
            return False
        at = close + 1 + (tokens[close + 1].key == "<")
        if tokens[at].key != "-":
            return False
        at = tokens[at + 1].close + 1 if tokens[at + 1].key == "[" else at + 1
        return at > 0 and tokens[at].key == "-" and tokens[at + 1].key in (">", "(")

    def _refusal(self) -> Error:
        token, before = self._ahead(0), self.tokens[self.at - 1]
        first, second = (each.key for each in self.tokens[:2])
        if token.key in _BEYOND:
            return unsupported(*_BEYOND[token.key])
        if first in ("CREATE", "DROP") and second in _OTHER_OBJECTS:
            return unsupported(f"{first} {second}{' REPLACE' * (second == 'OR')}")
        if first == "CREATE" and second in _OTHER_INDEXES:
            return unsupported(f"{second} indexes")
        batched = before.key in ("TRANSACTIONS", "ROW", "ROWS")
        if (batched and token.key == "ON") or self._ahead(1).key == "CONCURRENT":
            return unsupported(*_BEYOND["ERROR"])
        if token.key == "FROM" or before.key in ("BOTH", "LEADING", "TRAILING"):
            return unsupported("trim(... FROM ...)", "use btrim, ltrim or rtrim")
        if token.type == "PARAMETER" and before.key in ("INDEX", "CONSTRAINT"):
            return unsupported("a parameter as the name of an index or a constraint")
        if before.key == "ALL" and self.tokens[self.at - 2].key in ("(", "RETURN", "WITH"):
            return unsupported("ALL before a value", "leave it out, as it is the default")
        if before.key in _PATH_SELECTORS or token.key in _PATH_SELECTORS[:3]:
            return unsupported("path selectors and match modes", "use shortestPath")
        if token.key == "(" and "(" in (before.key, self._ahead(1).key):
            return unsupported("parenthesized path patterns", "quantify an edge, as in -->{1,3}")
        found = f"unexpected {token.text[:40]!r}" if token.text else "the statement ends too soon"
        return BadSyntax(f"syntax error: {found}{self._expected()}", token.start)

    def _expected(self) -> str:
        choices = self._parser.choices()
        if "STRING" in choices or "ITEM" in choices:
            return "; expected an expression"
        spelled = {name: text for text, name in self._terminals.items()} | _KINDS
        listed = sorted({spelled[name] for name in choices if name in spelled})
        return f"; expected {' or '.join(listed)}" if 0 < len(listed) <= _MAX_EXPECTED else ""
