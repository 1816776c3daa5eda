"""Dotted version vectors, and the contexts that carry them to users and back.

A version is named by its *dot*: a *lane*, and a number that grows along it. A *clock* has the
latest number of some lanes, and *covers* every dot up to those. That claims nothing unseen because
of one rule, which `actors` keeps: a key's version goes on a lane only if the one before it there is
superseded. Whoever has seen a version may therefore supersede its whole lane.

Leaving a lane out of a clock is always safe, since it then claims less. So a context has the lanes
of the versions that were read, and only the latest few of those that had been superseded.

    context = base64 of: MessagePack [lanes, numbers, how many of the last are held] | check
"""

from __future__ import annotations

import base64
from collections.abc import Collection, Iterable, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

from facetdb.core import values
from facetdb.errors import Error, InvalidArgument

RECENT_LANES = 24
MAX_CONTEXT = 1 << 20
"""In characters. A lane takes about 15."""
LANE_BITS = 63

Clock = dict[int, int]
"""The lane that was written last comes last."""

_CHECK_BYTES = 8


class Version(NamedTuple):
    lane: int
    number: int
    content: bytes
    """See `contents`."""

    def __str__(self) -> str:
        return f"{self.lane:016x}.{self.number}"

    def lone_lane(self) -> int:
        """For a merge's notes, where a plain put must not stand for the earlier ones of its lane.

        They are superseded, but what they held may live on in a sibling that it has not seen.
        """
        return int.from_bytes(blake2b(str(self).encode(), digest_size=8).digest()) >> 64 - LANE_BITS


class Seen(NamedTuple):
    """What a context says."""

    clock: Clock
    held: Collection[int] = ()
    """The lanes on which something was still stored."""

    def covers(self, lane: int, number: int) -> bool:
        return self.clock.get(lane, 0) >= number

    def then(self, lane: int, number: int) -> Seen:
        """What a writer has seen once it has written this dot over it."""
        return seen_of(joined([self.clock, {lane: number}]), [lane])


NOTHING = Seen({})


def joined(clocks: Iterable[Mapping[int, int]]) -> Clock:
    whole: Clock = {}
    for clock in clocks:
        for lane, number in clock.items():
            if number > whole.get(lane, 0):
                whole.pop(lane, None)
                whole[lane] = number
    return whole


def seen_of(clock: Clock, held: Collection[int]) -> Seen:
    if len(clock) > len(held) + RECENT_LANES:
        past = [lane for lane in clock if lane not in held][-RECENT_LANES:]
        clock = {lane: clock[lane] for lane in (*past, *held)}
    return Seen(clock, held)


def context(seen: Seen, bucket: str, key: str) -> str:
    """It is good for that key in any bucket of that name, such as one that is synced with it."""
    clock, held = seen
    lanes = [*(lane for lane in clock if lane not in held), *held]
    body = values.encode([lanes, [clock[lane] for lane in lanes], len(held)])
    return _sealed(body, bucket, key)


def parse(text: str, bucket: str, key: str) -> Seen:
    try:
        if type(text) is str and len(text) <= MAX_CONTEXT:
            whole = base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))
            body = whole[:-_CHECK_BYTES]
            if text == _sealed(body, bucket, key):
                lanes, numbers, held = values.decode_sent(body)
                if is_clock(clock := dict(zip(lanes, numbers, strict=True))) and held >= 0:
                    return Seen(clock, lanes[max(len(lanes) - held, 0) :])
    except (Error, TypeError, ValueError):
        pass
    raise InvalidArgument(
        f"the context is damaged, or is not one of the key {key!r:.80} in {bucket}. Nothing was "
        "written; get the key again, and pass its context as it is."
    )


def is_clock(clock: Mapping[Any, Any]) -> bool:
    return all(
        type(lane) is type(number) is int and 0 <= lane < 1 << LANE_BITS and 0 < number < 1 << 62
        for lane, number in clock.items()
    )


def _sealed(body: bytes, bucket: str, key: str) -> str:
    named = f"{bucket.casefold()}\0{len(key)}\0{key}".encode()
    check = blake2b(named + body, digest_size=_CHECK_BYTES).digest()
    return base64.urlsafe_b64encode(body + check).rstrip(b"=").decode()
