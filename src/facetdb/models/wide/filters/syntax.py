"""From the text of a filter to a compiled one.

    either   = both { "OR" both }
    both     = unary { "AND" unary }
    unary    = ( "SKIP" | "WHILE" ) unary | "(" either ")" | call
    call     = name "(" [ argument { "," argument } ] ")"
    argument = text | number | "true" | "false" | operator | "?"

Text is any bytes in single quotes, with a quote written twice. "?" is our own addition: it takes
the next parameter as an argument, so that a parameter is never parsed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from facetdb.errors import InvalidArgument, Unsupported
from facetdb.models.wide.arguments import WrongType, as_bytes, as_integer, brief, shown
from facetdb.models.wide.filters import sieves
from facetdb.models.wide.filters.sieves import Filter
from facetdb.models.wide.filters.vocabulary import FILTERS

MAX_DEPTH = 32
MAX_CALLS = 10_000
MAX_JOINED = 256
"""Under AND each is a generator within the next, and Python's stack must hold them all."""
MAX_BYTES = 1 << 20

_TOKEN = re.compile(
    rb"""\s*+(?: (?P<text>'(?:[^']++|'')*+') | (?P<number>[0-9]+) | (?P<operator>[<>!]=|[<>=])
        | (?P<boolean>(?i:true|false)\b) | (?P<word>\w+) | (?P<sign>.) | (?P<end>\Z) )""",
    re.VERBOSE | re.DOTALL,
)
_MAX_DIGITS = 20
_LITERALS: dict[str, Callable[[bytes], Any]] = {
    "text": lambda raw: raw[1:-1].replace(b"''", b"'"),
    "number": lambda raw: as_integer(
        int(raw.lstrip(b"0")[:_MAX_DIGITS] or 0), "a filter's number", 0
    ),
    "operator": bytes.decode,
    "boolean": lambda raw: raw.lower() == b"true",
}
_UNARY = {b"SKIP": sieves.skip, b"WHILE": sieves.until_failure}


class _Token(NamedTuple):
    kind: str
    raw: bytes
    start: int


def compile_filter(given: Any, params: Any, reverse: bool = False) -> Filter | None:
    """None if there is no text."""
    text = b"" if given is None else as_bytes(given, "filter")
    if not isinstance(params, list | tuple | None):
        raise WrongType(f"filter_params is a list or tuple, not {brief(params)}")
    if len(text) > MAX_BYTES:
        raise InvalidArgument(f"a filter may have {MAX_BYTES:,} bytes")
    return _Parser(text, params or (), reverse).whole()


class _Parser:
    def __init__(self, text: bytes, params: Sequence[Any], reverse: bool) -> None:
        self._text, self._params, self._reverse = text, params, reverse
        self._used = self._calls = 0
        self._joined = 0
        """The most filters that a cell passes through in a row, in what was last parsed."""
        self._next = self._token_at(0)

    def whole(self) -> Filter | None:
        found = None if self._next.kind == "end" else self._either(0)
        if self._next.kind != "end":
            raise self._unexpected("AND, OR or the end")
        if self._used < len(self._params):
            raise self._miscounted("fewer")
        return found

    def _either(self, depth: int) -> Filter:
        return self._series(b"OR", sieves.any_of, lambda: self._both(depth))

    def _both(self, depth: int) -> Filter:
        return self._series(b"AND", sieves.all_of, lambda: self._unary(depth))

    def _series(
        self, word: bytes, join: Callable[[list[Filter]], Filter], operand: Callable[[], Filter]
    ) -> Filter:
        operands, joined = [operand()], self._joined
        while self._accept(word):
            operands.append(operand())
            joined = joined + self._joined if word == b"AND" else max(joined, self._joined)
            if joined > MAX_JOINED:
                raise InvalidArgument(f"AND may join {MAX_JOINED} filters")
        self._joined = joined
        return join(operands) if len(operands) > 1 else operands[0]

    def _unary(self, depth: int) -> Filter:
        if depth > MAX_DEPTH:
            raise InvalidArgument(f"a filter may nest {MAX_DEPTH} deep")
        if self._next.raw in _UNARY:
            return _UNARY[self._take().raw](self._unary(depth + 1))
        if self._accept(b"("):
            inner = self._either(depth + 1)
            self._expect(b")")
            return inner
        return self._call()

    def _call(self) -> Filter:
        if self._next.kind != "word":
            raise self._unexpected("the name of a filter")
        name = self._take().raw.decode()
        entry = FILTERS.get(name)
        if entry is None:
            raise Unsupported(
                f"the filter {name:.80} is not supported; there are {', '.join(sorted(FILTERS))}"
            )
        self._calls, self._joined = self._calls + 1, 1
        if self._calls > MAX_CALLS:
            raise InvalidArgument(f"a filter may be made of {MAX_CALLS:,} others")
        arguments = self._arguments()
        kinds = [kind for kind, _ in arguments]
        if not any(_fits(form, kinds) for form in entry.forms):
            forms = " or ".join(f"({form})" for form in entry.forms)
            raise InvalidArgument(f"{name} takes {forms}, not ({', '.join(kinds):.200})")
        direction = {"reverse": self._reverse} if entry.is_directed else {}
        return entry.make(*(value for _, value in arguments), **direction)

    def _arguments(self) -> list[tuple[str, Any]]:
        self._expect(b"(")
        if self._accept(b")"):
            return []
        arguments = [self._argument()]
        while self._accept(b","):
            arguments.append(self._argument())
        self._expect(b")")
        return arguments

    def _argument(self) -> tuple[str, Any]:
        if self._accept(b"?"):
            if self._used == len(self._params):
                raise self._miscounted("more")
            self._used += 1
            return _parameter(self._params[self._used - 1])
        if self._next.kind not in _LITERALS:
            raise self._unexpected(
                "text in single quotes, a number from 0, a boolean or an operator"
            )
        kind, raw, _ = self._take()
        return kind, _LITERALS[kind](raw)

    def _accept(self, raw: bytes) -> bool:
        return self._next.raw == raw and bool(self._take())

    def _expect(self, raw: bytes) -> None:
        if not self._accept(raw):
            raise self._unexpected(f"'{raw.decode()}'")

    def _take(self) -> _Token:
        token = self._next
        self._next = self._token_at(token.start + len(token.raw))
        return token

    def _token_at(self, offset: int) -> _Token:
        found = _TOKEN.match(self._text, offset)
        assert found is not None
        assert found.lastgroup is not None
        return _Token(found.lastgroup, found[found.lastgroup], found.start(found.lastgroup))

    def _unexpected(self, wanted: str) -> InvalidArgument:
        start = self._next.start
        there = repr(shown(self._text[start : start + 40])) if self._next.raw else "nothing"
        return InvalidArgument(f"the filter needs {wanted} at byte {start + 1}, but has {there}")

    def _miscounted(self, how: str) -> InvalidArgument:
        return InvalidArgument(f"the filter has {how} ? than its {len(self._params)} filter_params")


def _parameter(given: Any) -> tuple[str, Any]:
    if isinstance(given, bool):
        return "boolean", given
    if isinstance(given, Integral):
        return "number", as_integer(given, "a filter's number", 0)
    return "text", as_bytes(given, "a filter's parameter, unless an integer or a boolean,")


def _fits(form: str, kinds: list[str]) -> bool:
    if form.endswith(", ..."):
        return set(kinds) == {form.removesuffix(", ...")}
    return form == ", ".join(kinds)
