"""Reading a command as mongosh writes it. It is parsed, and never evaluated.

    command = "db" { "." name | "[" string "]" | "(" values ")" }
    value   = JSON, with bare keys, either quote, /patterns/, comments and ObjectId(...) and its kin

So there are no variables, operators or functions. A whole number is an integer and stays exact.
"""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from bson import Binary, Code, DatetimeMS, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.errors import BSONError

from facetdb.errors import QueryError
from facetdb.models.documents.values.codec import MAX_DEPTH
from facetdb.models.tables.language.lexer import syntax_error

_TOKEN = re.compile(
    r"""(?:\s++|//[^\n]*+|/\*.*?\*/)*+(?:
      (?P<word>(?:[^\W\d]|\$)[\w$]*+)
    | (?P<number>0[xX][0-9a-fA-F]++|(?:(?:0|[1-9][0-9]*+)(?:\.[0-9]*+)?|\.[0-9]++)
                 (?:[eE][-+]?[0-9]++)?)
    | (?P<string>'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+")
    | (?P<pattern>/(?!\*)(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++/[a-z]*+)
    | (?P<sign>.) | (?P<end>\Z))""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(
    r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]+)\}|(.))", re.DOTALL
)
_ESCAPED = dict(zip("bfnrtv0\n", [*"\b\f\n\r\t\v\0", ""], strict=True))
_CONSTANTS = {"true": True, "false": False, "null": None, "NaN": math.nan, "Infinity": math.inf}


class Step(NamedTuple):
    """One link of a chain such as `db.orders.find()`."""

    name: str
    arguments: list[Any] | None
    """None if it is not called."""


def parse(text: str) -> list[Step]:
    """What follows `db`."""
    return _Parser(text).command()


def _date(value: str | int | None = None) -> datetime | DatetimeMS:
    if type(value) is int:
        return DatetimeMS(value)
    moment = datetime.now(UTC) if value is None else datetime.fromisoformat(value)  # type: ignore[arg-type]
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _integer(value: str | int, bits: int) -> int:
    if type(value) not in (str, int) or not -(1 << bits - 1) <= int(value) < 1 << bits - 1:
        raise ValueError(f"it takes a whole number of {bits} bits")
    return int(value)


def _regex(pattern: str, flags: str = "") -> Regex[str]:
    if not set(flags) <= set("imsux"):
        raise ValueError("the flags of a pattern are i, m, s, u and x")
    return Regex(pattern, flags)


def _decimal(value: str | int) -> Decimal:
    if type(value) not in (str, int):
        raise ValueError("give its digits in quotes, so that they are not rounded")
    return Decimal(value)


CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "ObjectId": ObjectId,
    **dict.fromkeys(("ISODate", "Date"), _date),
    **dict.fromkeys(("NumberInt", "Int32"), lambda value: _integer(value, 32)),
    **dict.fromkeys(("NumberLong", "Long"), lambda value: Int64(_integer(value, 64))),
    **dict.fromkeys(("NumberDecimal", "Decimal128"), _decimal),
    "Double": float,
    "UUID": lambda text: UUID(text),
    "BinData": lambda kind, text: Binary(base64.b64decode(text, validate=True), kind),
    "Timestamp": Timestamp,
    "RegExp": _regex,
    "Code": Code,
    "MinKey": MinKey,
    "MaxKey": MaxKey,
}


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._end, self._depth = text, 0, 0
        self._kind, self._word, self._start = "", "", 0
        self._advance()

    def command(self) -> list[Step]:
        if not self._take("db"):
            raise self._unexpected("a command that begins with db, such as db.orders.find()")
        steps: list[Step] = []
        while self._word in (".", "["):
            if self._advance() == "[":
                name = self._string() if self._kind == "string" else self._fail("a name in quotes")
                self._expect("]")
            else:
                name = self._advance() if self._kind == "word" else self._fail("a name")
            steps.append(Step(name, self._items(")", self._value) if self._take("(") else None))
        self._take(";")
        if self._kind != "end":
            raise self._unexpected("the end of the command")
        return steps

    def _value(self) -> Any:
        if self._take("{"):
            document: dict[str, Any] = {}
            self._items("}", lambda: self._member(document))
            return document
        if self._take("["):
            return self._items("]", self._value)
        if self._word in ("-", "+"):
            sign = -1 if self._advance() == "-" else 1
            is_number = self._kind == "number" or self._word == "Infinity"
            return sign * self._value() if is_number else self._fail("a number")
        if self._kind == "string":
            return self._string()
        if self._word in _CONSTANTS:
            return _CONSTANTS[self._advance()]
        start = self._start
        try:
            return self._made()
        except (ArithmeticError, AttributeError, BSONError, TypeError, ValueError) as error:
            said = f"{self._text[start : self._start].strip():.80} is not a value"
            cause = f": {error}" if type(error) is ValueError else ""
            raise syntax_error(self._text, start, said + cause) from None

    def _made(self) -> Any:
        if self._kind == "number":
            digits = self._advance()
            is_whole = digits.isdecimal() or digits[:2] in ("0x", "0X")
            return int(digits, 0) if is_whole else float(digits)
        if self._kind == "pattern":
            return _regex(*self._advance()[1:].rsplit("/", 1))
        is_new = self._take("new")
        if self._word not in CONSTRUCTORS or (self._word == "Date" and not is_new):
            raise self._unexpected("a value (JavaScript is not evaluated here)")
        make = CONSTRUCTORS[self._advance()]
        self._expect("(")
        return make(*self._items(")", self._value))

    def _member(self, document: dict[str, Any]) -> None:
        start = self._start
        if self._kind == "string":
            name = self._string()
        else:
            is_bare = self._kind == "word" or self._word.isdecimal()
            name = self._advance() if is_bare else self._fail("a field's name")
        if name in document:
            raise syntax_error(self._text, start, f"the field {name!r:.60} is given twice")
        self._expect(":")
        document[name] = self._value()

    def _items(self, closer: str, item: Callable[[], Any]) -> list[Any]:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise QueryError(f"brackets are nested more than {MAX_DEPTH} deep")
        found = []
        while not self._take(closer):
            found.append(item())
            if self._word != closer and not self._take(","):
                raise self._unexpected(f"a comma or {closer}")
        self._depth -= 1
        return found

    def _string(self) -> str:
        def meaning(escape: re.Match[str]) -> str:
            if escape[4] is None:
                return chr(int(escape[escape.lastindex or 0], 16))
            if escape[4] in "xu123456789":
                raise ValueError
            return _ESCAPED.get(escape[4], escape[4])

        start = self._start
        try:
            halves = _ESCAPE.sub(meaning, self._advance()[1:-1])
            return halves.encode("utf-16", "surrogatepass").decode("utf-16")
        except (OverflowError, ValueError):
            raise syntax_error(self._text, start, "this string has a malformed escape") from None

    def _advance(self) -> str:
        token = _TOKEN.match(self._text, self._end)
        assert token is not None
        passed, self._kind = self._word, token.lastgroup or "end"
        self._word, (self._start, self._end) = token[self._kind], token.span(self._kind)
        return passed

    def _take(self, word: str) -> bool:
        return self._word == word and bool(self._advance())

    def _expect(self, word: str) -> None:
        if not self._take(word):
            raise self._unexpected(word)

    def _fail(self, wanted: str) -> str:
        raise self._unexpected(wanted)

    def _unexpected(self, wanted: str) -> QueryError:
        found = f"{self._word:.40}" or "the end"
        return syntax_error(self._text, self._start, f"expected {wanted}, and found {found}")
