"""A place among a statement's tokens, from which parsers descend."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeVar

from facetdb.core.columns import fold
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.lexer import CLOSERS, END, NAME, OPENERS, WORD, Token

T = TypeVar("T")

Name = tuple[str, str]
"""A namespace and a name. As it was written, the namespace may be empty."""


class Cursor:
    __slots__ = ("at", "folds", "text", "tokens")

    def __init__(self, text: str, tokens: list[Token] | None = None, *, folds: bool = False):
        """If it `folds`, a name without quotes is read in lower case, as PostgreSQL does."""
        self.text, self.folds = text, folds
        self.tokens = tokens or lexer.tokens(text)
        self.at = 0

    @property
    def token(self) -> Token:
        return self.tokens[self.at]

    @property
    def word(self) -> str:
        return self.tokens[self.at].word

    @property
    def ended(self) -> bool:
        return self.tokens[self.at].kind == END

    def peek(self, ahead: int = 1) -> Token:
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)]

    def advance(self) -> Token:
        if self.ended:
            raise self.unexpected()
        self.at += 1
        return self.tokens[self.at - 1]

    def sees(self, *words: str) -> bool:
        return all(self.peek(ahead).word == word for ahead, word in enumerate(words))

    def take(self, first: str, *others: str) -> bool:
        """Pass these words if they come next, and say whether they did."""
        if self.tokens[self.at].word != first or (others and not self.sees(first, *others)):
            return False
        self.at += 1 + len(others)
        return True

    def take_any(self, *phrases: str) -> str:
        """Pass the first of these phrases that comes next, and return it, or else ""."""
        return next((phrase for phrase in phrases if self.take(*phrase.split())), "")

    def expect(self, *words: str) -> None:
        if not self.take(*words):
            raise self.unexpected(" ".join(words))

    def expect_any(self, *phrases: str) -> str:
        if not (phrase := self.take_any(*phrases)):
            raise self.unexpected(" or ".join(phrases))
        return phrase

    def finish(self) -> None:
        if not self.ended:
            raise self.unexpected()

    def refuse(self, *phrases: str, within: str = "") -> None:
        """Say that it is not supported, if one of these phrases comes next."""
        if phrase := self.take_any(*phrases):
            raise Unsupported(f"{phrase} is not supported{' in ' * bool(within)}{within}")

    def unexpected(self, wanted: str = "") -> QueryError:
        token = self.token
        found = "the end" if self.ended else repr(self.text[token.start : token.end][:40])
        cause = f"expected {wanted}, not {found}" if wanted else f"did not expect {found}"
        return lexer.syntax_error(self.text, token.start, cause)

    def name(self) -> str:
        token = self.token
        if token.kind not in (WORD, NAME) or not token.value:
            raise self.unexpected("a name")
        self.at += 1
        return fold(token.value) if self.folds and token.kind == WORD else token.value

    def qualified(self) -> Name:
        first = self.name()
        if not self.take("."):
            return "", first
        second = self.name()
        if self.word == ".":
            raise QueryError(f"{first}.{second}... has too many parts; write namespace.name")
        return first, second

    def integer(self) -> int:
        sign = -1 if self.take_any("-", "+") == "-" else 1
        if not self.token.value.isdecimal() or self.token.kind != lexer.NUMBER:
            raise self.unexpected("a whole number")
        return sign * int(self.advance().value[:40])

    def string(self) -> str:
        if self.token.kind != lexer.STRING:
            raise self.unexpected("a string")
        return self.advance().value

    def several(self, item: Callable[[], T]) -> tuple[T, ...]:
        """One or more, with commas between."""
        found = [item()]
        while self.take(","):
            found.append(item())
        return tuple(found)

    def bracketed(self, item: Callable[[], T]) -> tuple[T, ...]:
        self.expect("(")
        found = self.several(item)
        self.expect(")")
        return found

    def until(self, stops: Collection[str] = ()) -> str:
        """Pass an expression or a query, and return its text, which is never empty.

        It ends at the bracket around it, or at one of `stops` that is in no bracket of its own.
        """
        tokens, first, depth = self.tokens, self.at, 0
        at = first
        while (token := tokens[at]).kind != END:
            word = token.word
            if word and not (at > first and tokens[at - 1].word == "."):
                if not depth and (word in CLOSERS or (word in stops and self._stops(at, first))):
                    break
                depth += word in OPENERS or word == "CASE"
                depth -= word in CLOSERS or (word == "END" and depth > 0)
            at += 1
        if at == first:
            raise self.unexpected("an expression")
        self.at = at
        return self.text[tokens[first].start : tokens[at - 1].end]

    def _stops(self, at: int, first: int) -> bool:
        word, before = self.tokens[at].word, self.tokens[at - 1].word
        if word == "ON":
            return self.tokens[at + 1].word == "CONFLICT"
        if word in ("NULL", "NOT"):
            return at > first and before not in ("IS", "NOT")
        return word != "FROM" or before != "DISTINCT"
