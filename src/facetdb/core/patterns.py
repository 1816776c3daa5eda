"""Regular expressions in Java's dialect, compiled by `regex`, whose searches take a time limit."""

import re
from functools import lru_cache
from typing import Any

from facetdb.errors import InvalidArgument

MAX_UNROLLED = 100_000

_ESCAPES = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_ASCII_CLASSES = {r"\w": "a-zA-Z0-9_", r"\d": "0-9", r"\s": r"\x20\t-\r"}
_ATOM = r"\\.|\[(?:\\.|[^\]\\])*+\]?"
_PIECES = re.compile(
    _ATOM + r"|\{0*+(?P<least>[0-9]{1,18})[0-9,]*+\}?|(?P<aside>\(\?(?:#[^)]*+\)?|[-\w]*+\)))|.",
    re.DOTALL,
)
_VERBOSE = re.compile(r"\(\?[^\Wx]*+x")
_LAYOUT = re.compile(rf"({_ATOM}|\(\?#)|\s|#[^\n]*", re.DOTALL)
"""What a verbose pattern ignores, unless it is within the first group."""


@lru_cache(maxsize=256)
def java(pattern: str, flags: str = "") -> Any:
    """`flags` are written as in a pattern: "(?s)"."""
    import regex

    def as_in_java(escape: re.Match[str]) -> str:
        if escape[1] is not None:
            return regex.escape(escape[1], special_only=False)
        members = _ASCII_CLASSES.get(escape[0].lower())
        return f"[{'^' * escape[0].isupper()}{members}]" if members else escape[0]

    translated = _ESCAPES.sub(as_in_java, pattern)
    if len(pattern) > MAX_UNROLLED or _unrolled(translated) > MAX_UNROLLED:
        raise InvalidArgument(
            f"the regular expression is too large: it may have {MAX_UNROLLED:,} parts, with its "
            "repetitions spelled out"
        )
    try:
        return regex.compile(f"(?-f){flags}{translated}", regex.VERSION1)
    except (regex.error, OverflowError, RecursionError, ValueError, KeyError) as error:
        raise InvalidArgument(
            f"{pattern!r:.80} is not a valid regular expression: {error}"
        ) from None


def _unrolled(pattern: str) -> int:
    """The pieces that compiling makes: a copy for each repeat that is required, and one more."""
    if _VERBOSE.search(pattern):
        pattern = _LAYOUT.sub(r"\1", pattern)
    groups, last = [0], 0
    for piece in _PIECES.finditer(pattern):
        if piece[0] == "(":
            groups.append(0)
        elif piece[0] == "+" or piece["least"]:
            copies = last * int(piece["least"] or 1)
            groups[-1] += copies
            last += copies
        elif not piece["aside"]:
            last = groups.pop() if piece[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
        if groups[-1] > MAX_UNROLLED:
            break
    return sum(groups)
