"""Durations: months, days and nanoseconds, which share a sign. The term is those three ints.

On the wire each is a *vint*: the number with its sign moved to the lowest bit, after as many 1 bits
as there are bytes beyond the first.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from facetdb.core import columns, scalars
from facetdb.core.scalars import DAY, HOUR, MINUTE, SECOND, in_nanoseconds, split_units
from facetdb.core.tuples import pack
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.types.base import Spelled, is_integer
from facetdb.models.wide.cql.types.numbers import read_integer

Parts = tuple[int, int, int]

_UNITS = {
    "y": (0, 12),
    "mo": (0, 1),
    "w": (1, 7),
    "d": (1, 1),
    "h": (2, HOUR),
    "m": (2, MINUTE),
    "s": (2, SECOND),
    "ms": (2, 1_000_000),
    "us": (2, 1000),
    "ns": (2, 1),
}
"""For each unit, the part that it adds to, and how much."""
_ISO_UNITS = ("y", "mo", "d", "h", "m", "s")
_FORMS: list[tuple[re.Pattern[str], Iterable[str]]] = [
    (re.compile(pattern, re.ASCII), units)
    for pattern, units in (
        ("(?i)(?=.)" + "".join(rf"(?:(\d++){unit})?" for unit in _UNITS), _UNITS),
        (r"P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?", _ISO_UNITS),
        (r"P(\d{4})-(\d\d)-(\d\d)T(\d\d):(\d\d):(\d\d)", _ISO_UNITS),
        (r"P(\d+)W", ("w",)),
    )
]
_BOUNDS = (1 << 31, 1 << 31, 1 << 63)


class Duration(Spelled):
    name, column_type, kinds = "duration", columns.INTERVAL, ("duration", "integer")
    code = 0x15
    """Before version 5 of the protocol it is a custom type, named by its Java class."""

    def to_python(self, value: Parts) -> scalars.Duration:
        return scalars.Duration(*value)

    def to_sql(self, value: Parts) -> scalars.Duration:
        return scalars.Duration(value[0], value[1], split_units(value[2], 1000)[0] * 1000)

    def encode(self, value: Parts) -> bytes:
        return b"".join(map(_vint, value))

    def decode(self, raw: bytes) -> Parts:
        parts: list[int] = []
        at = 0
        while at < len(raw) and len(parts) < 3:
            extra = 8 - (raw[at] ^ 0xFF).bit_length()
            folded = int.from_bytes(raw[at : at + extra + 1]) & (1 << _vint_bits(extra)) - 1
            parts.append(folded >> 1 ^ -(folded & 1))
            at += extra + 1
        if len(parts) < 3 or at != len(raw):
            raise Invalid("the bytes of a duration are three variable-length integers")
        return _checked(*parts)

    def term(self, value: Parts) -> bytes:
        return pack(*value)

    def read(self, text: str) -> Parts:
        sign, bare = -1 if text[:1] == "-" else 1, text.removeprefix("-").replace("µ", "u")
        for pattern, units in _FORMS:
            if found := pattern.fullmatch(bare):
                parts = [0, 0, 0]
                for unit, count in zip(units, found.groups("0"), strict=True):
                    part, size = _UNITS[unit]
                    parts[part] += sign * size * read_integer(count)
                return _checked(*parts)
        raise self.misspelled(text, "1y2mo3d4h5m6s, with the greatest unit first, or P1DT2H")

    def spell(self, value: Parts) -> str:
        left, words = [abs(part) for part in value], ["-"] if min(value) < 0 else []
        for unit, (part, size) in _UNITS.items():
            if unit != "w" and left[part] >= size:
                count, left[part] = divmod(left[part], size)
                words.append(f"{count}{unit}")
        return "".join(words)

    def from_json(self, parsed: Any) -> Any:
        return (0, 0, 0) if parsed == "" else super().from_json(parsed)

    def from_python(self, given: Any) -> Parts:
        if isinstance(given, timedelta):
            return _checked(0, *split_units(in_nanoseconds(given), DAY))
        parts = [getattr(given, part, None) for part in ("months", "days", "nanoseconds")]
        if not all(map(is_integer, parts)):
            raise self.misfit(given, "a Duration or a timedelta")
        return _checked(*parts)


def _checked(*parts: Any) -> Parts:
    if min(parts) < 0 < max(parts):
        raise Invalid("the months, days and nanoseconds of a duration must have the same sign")
    if not all(-bound <= part < bound for part, bound in zip(parts, _BOUNDS, strict=True)):
        raise Invalid("a duration has 32 bits each for months and days, and 64 for nanoseconds")
    return parts


def _vint_bits(extra: int) -> int:
    return 64 if extra == 8 else 7 * (extra + 1)


def _vint(number: int) -> bytes:
    folded = number << 1 ^ number >> 63
    extra = min(8, max(0, folded.bit_length() - 1) // 7)
    return ((0xFF00 >> extra & 0xFF) << 8 * extra | folded).to_bytes(extra + 1)


DURATION = Duration()
