"""SQL text as tokens, by PostgreSQL's rules, and changes to a text by its tokens' places."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from facetdb.errors import QueryError

WORD, NAME, STRING, NUMBER, PARAMETER, SYMBOL, END = (
    *("word", "name", "string", "number"),
    *("parameter", "symbol", "end"),
)

_LETTER = r"A-Za-z_\x80-\U0010ffff"
_TOKEN = re.compile(
    rf"""(?:[\s\xa0\ufeff]++|--[^\n\r]*+)*+(?:
      (?P<escaped>[eE]'(?:[^'\\]++|\\.|'')*+')
    | (?P<word>[{_LETTER}][{_LETTER}0-9$]*+)
    | (?P<number>(?:[0-9][0-9_]*+\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)
    | (?P<string>'(?:[^']++|'')*+')
    | (?P<name>"(?:[^"]++|"")*+")
    | (?P<dollars>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$)
    | (?P<parameter>\$[{_LETTER}0-9]++|\?)
    | (?P<comment>/\*)
    | (?P<operator>(?:(?!--|/\*)[-+*/<>=~!@\#%^&|`]){{1,63}})
    | (?P<symbol>::|:=|.)
    | (?P<end>\Z))""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_ESCAPE = re.compile(
    rb"''|\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.DOTALL
)
_CONTROLS = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t"}
_UNUSUAL = frozenset("~!@#%^&|`")

OPENERS, CLOSERS = frozenset("([{"), frozenset(")]}")


class Token(NamedTuple):
    kind: str
    value: str
    """What it stands for, without quotes and escapes."""
    word: str
    """For matching: a bare word in capitals, or a symbol. Anything else has none."""
    start: int
    end: int


Edit = tuple[int, int, str]
"""The start and end of some text, and what takes its place."""


def tokens(text: str) -> list[Token]:
    """The last one is of the kind `END`."""
    return scan(text, _TOKEN, _unescaped)


def scan(text: str, pattern: re.Pattern[str], unescape: Callable[[str], str]) -> list[Token]:
    """For any dialect whose pattern names its groups as `_TOKEN` does."""
    found: list[Token] = []
    at = 0
    while True:
        match = pattern.match(text, at)
        assert match is not None
        kind = match.lastgroup or END
        start, at = match.span(kind)
        raw = match[kind]
        if kind == WORD:
            found.append(Token(WORD, raw, raw.upper() if raw.isascii() else raw, start, at))
        elif kind in (SYMBOL, "operator"):
            if kind == SYMBOL and raw in "'\"`":
                raise syntax_error(text, start, f"the quote {raw} is never closed")
            if len(raw) > 1 and _UNUSUAL.isdisjoint(raw):
                raw = raw.rstrip("+-") or raw[0]  # So that a=-1 is not an operator =-.
                at = start + len(raw)
            found.append(Token(SYMBOL, raw, raw, start, at))
        elif kind in (STRING, NAME):
            found.append(Token(kind, raw[1:-1].replace(raw[0] * 2, raw[0]), "", start, at))
        elif kind == "escaped":
            found.append(Token(STRING, unescape(raw), "", start, at))
        elif kind == "dollars":
            if (close := text.find(raw, at)) < 0:
                raise syntax_error(text, start, f"the quote {raw} is never closed")
            found.append(Token(STRING, text[at:close], "", start, close + len(raw)))
            at = close + len(raw)
        elif kind == "comment":
            at = after_comment(text, start)
        else:
            found.append(Token(kind, raw, "", start, at))
            if kind == END:
                return found


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The edits must not overlap."""
    pieces, done = list[str](), 0
    for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
        pieces += text[done:start], new
        done = end
    return "".join([*pieces, text[done:]])


def parameter_key(name: str) -> int | str:
    """The index or name of the parameter that is spelled `$name`."""
    return int(name) - 1 if name.isascii() and name.isdecimal() and len(name) < 10 else name


def syntax_error(text: str, at: int, cause: str) -> QueryError:
    line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
    return QueryError(f"syntax error at line {line}, column {column}: {cause}")


def after_comment(text: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    raise syntax_error(text, start, "the comment is never closed")


def _unescaped(raw: str) -> str:
    def meaning(match: re.Match[bytes]) -> bytes:
        octal, byte, short, long, other = match.groups()
        if octal or byte:
            return bytes([int(octal, 8) & 0xFF if octal else int(byte, 16)])
        if short or long:
            return chr(int(short or long, 16)).encode(errors="surrogatepass")
        return _CONTROLS.get(other, other) if other else b"'"

    try:
        halves = _ESCAPE.sub(meaning, raw[2:-1].encode()).decode(errors="surrogatepass")
        return halves.encode("utf-16", "surrogatepass").decode("utf-16")
    except (ValueError, OverflowError):
        raise QueryError("the escapes of an E'...' string are not valid Unicode").coded(
            "22021"
        ) from None
