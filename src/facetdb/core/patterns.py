"""Users' regular expressions, compiled by `regex`, whose searches take a time limit.

Compiling has none, and copies a part for each repeat, so a pattern is measured first.
"""

import re
from functools import lru_cache
from typing import Any

from facetdb.errors import InvalidArgument

MAX_UNROLLED = 100_000
MAX_GROUPS = 4000
"""Compiling takes time by the square of those that capture."""

_ESCAPES = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_ASCII_CLASSES = {r"\w": "a-zA-Z0-9_", r"\d": "0-9", r"\s": r"\x20\t-\r"}
_ATOM = r"\\.|\[(?:\\.|[^\]\\])*+\]?"
_PIECES = re.compile(
    _ATOM + r"|\{0*+(?P<least>[0-9]{1,18})[0-9,]*+\}?|(?P<aside>\(\?(?:#[^)]*+\)?|[-\w]*+\)))|.",
    re.DOTALL,
)
_GROUPS = re.compile(r"\\.|(\()(?!\?(?:[-\w]*+[:)]|<?[=!]|>))", re.DOTALL)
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

    return _compiled(pattern, f"(?-f){flags}{_ESCAPES.sub(as_in_java, pattern)}", regex.VERSION1)


@lru_cache(maxsize=256)
def plain(pattern: str, flags: str = "") -> Any:
    """`java`, for one that needs no translation."""
    return _compiled(pattern, flags + pattern, 0)


def stopped(pattern: str, seconds: float) -> InvalidArgument:
    """For a search that raised `TimeoutError` or `MemoryError`."""
    return InvalidArgument(
        f"the regular expression {pattern!r:.80} was stopped, as one match may take "
        f"{seconds:g} s; look for a repeat within a repeat"
    ).coded("2201B")


def _compiled(pattern: str, translated: str, version: int) -> Any:
    import regex

    if len(pattern) > MAX_UNROLLED or _unrolled(translated) > MAX_UNROLLED:
        raise InvalidArgument(
            f"the regular expression is too large: it may have {MAX_UNROLLED:,} parts, with its "
            "repetitions spelled out"
        )
    if _GROUPS.findall(translated).count("(") > MAX_GROUPS:
        raise InvalidArgument(f"a regular expression may have {MAX_GROUPS:,} groups that capture")
    try:
        return regex.compile(translated, version, cache_pattern=False)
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
