"""Comparisons such as `>=, 'binary:abc'`: a test of bytes, and the ranges that can meet it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from facetdb.core import patterns
from facetdb.core.keyset import Range, merge
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.models.wide import spans
from facetdb.models.wide.arguments import shown
from facetdb.models.wide.cells import EVERY

MAX_MATCH_SECONDS = 1.0

OPERATORS: dict[str, Callable[[bytes, bytes], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
"""What is stored stands on the left."""

Match = Callable[[bytes], bool]


class Comparison(NamedTuple):
    matches: Match
    spans: Sequence[Range] = (EVERY,)
    """Of packed bytes: all that match lie in these."""


def comparison(op: str, comparator: bytes) -> Comparison:
    kind, colon, operand = comparator.partition(b":")
    make = _COMPARATORS.get(kind.lower()) if colon else None
    if make is None:
        raise Unsupported(
            f"{shown(comparator)!r:.80} is not a supported comparator; begin it with one of "
            + ", ".join(f"{shown(name)}:" for name in _COMPARATORS)
        )
    return make(op, operand)


def binary(op: str, operand: bytes) -> Comparison:
    compare = OPERATORS[op]
    return Comparison(lambda raw: compare(raw, operand), _around(op, *spans.exactly(operand)))


def binary_prefix(op: str, operand: bytes) -> Comparison:
    compare, size = OPERATORS[op], len(operand)
    return Comparison(
        lambda raw: compare(raw[:size], operand), _around(op, *spans.beginning(operand))
    )


def _substring(op: str, operand: bytes) -> Comparison:
    wanted = _text(operand).lower()
    return _found_or_not(op, lambda raw: wanted in _text(raw).lower())


def _regex(op: str, operand: bytes, flags: str = "(?s)") -> Comparison:
    written = _text(operand)
    search = patterns.java(written, flags).search

    def is_found(raw: bytes) -> bool:
        try:
            return search(_text(raw), timeout=MAX_MATCH_SECONDS) is not None
        except (TimeoutError, MemoryError):
            raise patterns.stopped(written, MAX_MATCH_SECONDS) from None

    return _found_or_not(op, is_found)


_COMPARATORS: dict[bytes, Callable[[str, bytes], Comparison]] = {
    b"binary": binary,
    b"binaryprefix": binary_prefix,
    b"regexstring": _regex,
    b"regexstringnocase": lambda op, operand: _regex(op, operand, "(?si)"),
    b"substring": _substring,
}


def _found_or_not(op: str, is_found: Match) -> Comparison:
    if op not in ("=", "!="):
        raise InvalidArgument(f"regexstring and substring go with = or !=, not with {op}")
    return Comparison(is_found if op == "=" else lambda raw: not is_found(raw))


def _around(op: str, equal: Range) -> list[Range]:
    if op == "!=":
        return [EVERY]
    sides = {"<": (EVERY[0], equal[0]), "=": equal, ">": (equal[1], EVERY[1])}
    return merge(sides[sign] for sign in op)


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")
