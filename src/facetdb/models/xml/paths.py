"""Reading XPath 1.0, as far as an index needs: which comparisons must hold for a document to match.

Whatever is not recognised asks nothing of a document, so it can only cost time.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lxml import etree

Step = tuple[str, str]
"""The "/" or "//" before a test, and the test with any namespace in braces."""
Steps = tuple[Step, ...]
Tokens = Sequence[str]

_NAME = r"[A-Za-z_\x80-\U0010ffff][\w.\-\x80-\U0010ffff]*"
_TOKEN = re.compile(
    rf"""'[^']*'|"[^"]*"|\d+\.?\d*|\.\d+|//|\.\.|::|[!<>]=|\$?{_NAME}(?::(?:{_NAME}|\*))?|\S""",
    re.ASCII,
)
_TEST = re.compile(rf"(@?)(?:({_NAME}):)?({_NAME}|\*)")
_NUMBER = re.compile(r"-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)")
_REVERSED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_BEFORE_OPERAND = {"@", "::", "(", "[", ",", "/", "//", "|", "+", "-", "!=", *_REVERSED}
_AND, _OR = " and ", " or "
_OPERATORS = {"and": _AND, "or": _OR, "div": " div ", "mod": " mod ", "*": " * "}
_DOUBT = " ? "
"""Precedes a name where an operator is due. libxml2 reads `a orb` as `a or b`."""
_ROOT: Steps = (("/", "*"),)
_MAX_TOKENS = 400
_XML = {"xml": "http://www.w3.org/XML/1998/namespace"}


class Comparison(NamedTuple):
    """Some node at these steps compares so with the value."""

    steps: Steps
    operator: str
    value: str | float


class Choice(NamedTuple):
    """Of the parts, all must hold, or else any."""

    every: bool
    parts: Sequence[Comparison | Choice]


Need = Comparison | Choice
_NOTHING = Choice(True, ())


def tokens(expression: str) -> list[str]:
    """An operator that could be a name has a space on each side."""
    found: list[str] = []
    for token in _TOKEN.findall(expression):
        follows_operand = found and found[-1] not in _BEFORE_OPERAND and found[-1][0] != " "
        if follows_operand and token not in _OPERATORS and _TEST.fullmatch(token):
            found.append(_DOUBT)
        found.append(_OPERATORS.get(token, token) if follows_operand else token)
    return found


def unbound(words: Tokens, namespaces: Collection[str], variables: Collection[str]) -> str | None:
    """The first prefix or variable that has no value. lxml tells only once it comes to one."""
    for word in words:
        if word[0] == "$" and word[1:] not in variables:
            return f"the variable {word}"
        if (found := _TEST.fullmatch(word)) and found[2] not in (None, *_XML, *namespaces):
            return f"the namespace prefix {found[2]}"
    return None


def indexable(path: str, namespaces: Mapping[str, str]) -> Steps | None:
    """Its steps, if it is from the root and lxml follows it in time linear in the document."""
    words = tokens(path)
    if not words or words[0] not in ("/", "//") or "//" in words[1:] or {"[", "."} & set(words):
        return None
    found = _Reader(namespaces, {}).path(words, ())
    return found and found[0]


def covers(index: Steps, steps: Steps) -> bool:
    """Whether every node at `steps` is also at `index`."""
    if len(steps) < len(index) or (index[0][0] == "/" and len(steps) > len(index)):
        return False
    return all(
        (way == "//" or own_way == "/") and test in (own, _wildcard(own))
        for (way, test), (own_way, own) in zip(index, steps[-len(index) :], strict=True)
    )


def need(
    expression: str, namespaces: Mapping[str, str], variables: Mapping[str, Any], *, filters: bool
) -> Need:
    """What holds of any document for which a sound expression is true, or else selects a node."""
    words, reader = tokens(expression), _Reader(namespaces, variables)
    if len(words) > _MAX_TOKENS or _DOUBT in words:
        return _NOTHING
    return reader.condition(words, _ROOT) if filters else reader.selection(words, _ROOT)


class _Reader(NamedTuple):
    namespaces: Mapping[str, str]
    variables: Mapping[str, Any]

    def condition(self, words: Tokens, base: Steps) -> Need:
        for word in (_OR, _AND):
            if len(parts := _split(words, [word])[::2]) > 1:
                return Choice(word == _AND, [self.condition(part, base) for part in parts])
        match _split(words, {"!=", *_REVERSED}):
            case [left, [operator], right] if operator in _REVERSED:
                either = (left, operator, right), (right, _REVERSED[operator], left)
                return Choice(True, [self._comparison(*each, base) for each in either])
            case [_] if words and words[0] == "(" and len(list(_outermost(words))) == 1:
                return self.condition(words[1:-1], base)
        return self.selection(words, base)

    def selection(self, words: Tokens, base: Steps) -> Need:
        found = [self.path(part, base) for part in _split(words, ["|"])[::2]]
        return Choice(False, [each[1] for each in found if each]) if all(found) else _NOTHING

    def path(self, words: Tokens, base: Steps) -> tuple[Steps, Need] | None:
        """If it has only steps down, those, and what its predicates need."""
        parts, needs = _split(words, ["/", "//"]), []
        steps, parts = (base, [["/"], *parts]) if parts[0] else ((), parts[1:])
        for [way], step in zip(parts[::2], parts[1::2], strict=True):
            starts = [at for at in _outermost(step) if step[at] == "["]
            test, ends = step[: min(starts, default=None)], [*starts[1:], len(step)]
            if list(test) != ["."] or way != "/":
                if (name := self._test(test)) is None:
                    return None
                steps = (*steps, (way, name))
            for start, end in zip(starts, ends, strict=False):
                if len(list(_outermost(step[start:end]))) > 1:
                    return None
                needs.append(self.condition(step[start + 1 : end - 1], steps))
        return (steps, Choice(True, needs)) if steps else None

    def _test(self, words: Tokens) -> str | None:
        if list(words) == ["text", "(", ")"]:
            return "text()"
        found = _TEST.fullmatch("".join(words))
        if found is None or len(words) != 1 + len(found[1]):
            return None
        sign, prefix, name = found.groups()
        if prefix is None:
            return sign + name
        uri = _XML.get(prefix) or self.namespaces.get(prefix)
        return None if uri is None else f"{sign}{{{uri}}}{name}"

    def _comparison(self, left: Tokens, operator: str, right: Tokens, base: Steps) -> Need:
        found, value = self.path(left, base), self._constant(right)
        if found is None or value is None:
            return _NOTHING
        return Choice(True, [Comparison(found[0], operator, value), found[1]])

    def _constant(self, words: Tokens) -> str | float | None:
        if _NUMBER.fullmatch(joined := "".join(words)):
            return float(etree.XPath(joined)(etree.Element("any")))  # type: ignore[arg-type]
        if len(words) == 1 and joined[0] in "'\"":
            return joined[1:-1]
        value = self.variables.get(joined[1:]) if len(words) == 1 and joined[0] == "$" else None
        return value if type(value) in (str, float) else None


def _wildcard(test: str) -> str:
    return test if test == "text()" else "@*" if test[0] == "@" else "*"


def _outermost(words: Tokens) -> Iterator[int]:
    """The places of the tokens outside all brackets. An opening bracket stands for its group."""
    depth = 0
    for at, word in enumerate(words):
        if not depth:
            yield at
        depth += (word in ("(", "[")) - (word in (")", "]"))


def _split(words: Tokens, marks: Collection[str]) -> list[Tokens]:
    """The parts between the outermost marks, with each mark as a part between them."""
    parts: list[Tokens] = []
    start = 0
    for at in _outermost(words):
        if words[at] in marks:
            parts += words[start:at], words[at : at + 1]
            start = at + 1
    return [*parts, words[start:]]
