"""Redis's glob patterns, matched in time bounded by the pattern's length times the name's.

Whatever lies between two stars has a fixed length, so its earliest match is as good as any later
one. Each is therefore an atomic group, which the regular expression engine never reopens.
"""

import re
from collections.abc import Callable

from facetdb.core.transaction import Transaction
from facetdb.models.keys.replies import CommandError

MAX_PATTERN_BYTES = 100_000
MAX_COMPARISONS = 100_000_000

_STEPS_TO_COMPILE_A_BYTE = 5
_MEMBER = re.compile(rb"\\(.)|([^\]])-(.)|([^\]])", re.DOTALL)
_TOKEN = re.compile(
    rb"(?P<star>\*+)|(?P<any>\?)"
    rb"|\[(?P<negated>\^?)(?P<members>(?:\\.|[^\]]-.|[^\]])*+)\]?"
    rb"|\\?(?P<literal>.)",
    re.DOTALL,
)


def matcher(pattern: bytes, txn: Transaction) -> Callable[[bytes], object]:
    """`sieve`, for a command: it spends, and refuses a match that would hold up the process."""
    if len(pattern) > MAX_PATTERN_BYTES:
        raise CommandError(f"a pattern may have {MAX_PATTERN_BYTES:,} bytes at most")
    txn.spend(_STEPS_TO_COMPILE_A_BYTE * len(pattern))
    test = sieve(pattern)
    if len(pattern) < 16:
        return test

    def guarded(name: bytes) -> object:
        spend_on_match(txn, pattern, name)
        return test(name)

    return guarded


def spend_on_match(txn: Transaction, pattern: bytes, name: bytes) -> None:
    comparisons = len(pattern.partition(b"*")[2]) * len(name)
    if comparisons > MAX_COMPARISONS:
        raise CommandError(
            f"matching a name with a pattern may take {MAX_COMPARISONS:,} steps at most; shorten "
            "the name, or the part of the pattern after its first *"
        )
    txn.spend(1 + comparisons // 500)


def sieve(pattern: bytes) -> Callable[[bytes], object]:
    """A test of whole names. As in Redis, every pattern is valid: `[` need not be closed."""
    if pattern == b"*":
        return lambda name: True
    return re.compile(expression(pattern), re.DOTALL).fullmatch


def expression(pattern: bytes) -> bytes:
    """A regular expression, for `re.DOTALL`, that must match the whole of a name."""
    if pattern == b"*":
        return b".*"
    stretches: list[list[bytes]] = [[]]
    for token in _TOKEN.finditer(pattern):
        if token["star"]:
            stretches.append([])
        else:
            stretches[-1].append(_one_byte(token))
    whole, *starred = map(b"".join, stretches)
    if starred:
        whole += b"".join(b"(?>.*?%b)" % stretch for stretch in starred[:-1])
        # Of the patterns made of stars, Redis lets only a lone one match the empty name.
        whole = b"(?=.)%b.*%b" % (whole, starred[-1])
    return whole


def _one_byte(token: re.Match[bytes]) -> bytes:
    if token["any"]:
        return b"."
    if token["literal"]:
        return re.escape(token["literal"])
    ranges = []
    for escaped, first, last, plain in _MEMBER.findall(token["members"]):
        ends = escaped + first + last + plain
        ranges.append(b"\\x%02x-\\x%02x" % (min(ends), max(ends)))
    if not ranges:
        return b"." if token["negated"] else b"(?!)"
    return b"[%b%b]" % (token["negated"], b"".join(ranges))
