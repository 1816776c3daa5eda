"""Choosing the dot of a new version.

Every process is an actor, with lanes drawn at random that nothing stored can make it share. So
neither a fork nor a database that was copied or restored ever repeats a dot. It has several lanes
since it may write siblings, and takes one again only as `clocks` allows.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Hashable, Mapping
from itertools import count
from typing import NamedTuple

from facetdb.models.buckets.clocks import LANE_BITS

_LANES_A_KEY = 8


class Drawn(NamedTuple):
    lane: int
    number: int
    follows: int
    """The number before it on its lane, for that key, as far as the actor remembers; or 0."""
    is_first: bool
    """Whether the actor remembers no other version of the key."""


class Actor:
    """One process's, for one purpose. It remembers what it last drew for so many keys."""

    def __init__(self, most_keys: int) -> None:
        self._most_keys, self._lock = most_keys, threading.Lock()
        self._base, self._numbers = _random_lane(), count(1)
        self._last: dict[Hashable, dict[int, int]] = {}

    def blindly(self, key: Hashable, seen: Mapping[int, int]) -> Drawn:
        """For a writer that knows only its own context.

        It cannot tell what became of a version that it has forgotten, so it then starts anew.
        """
        with self._lock:
            if key not in self._last and len(self._last) >= self._most_keys:
                self._base, self._last = _random_lane(), {}
            mine = self._last.get(key)
            if mine is None:
                return self._take(key, self._base)
            free = (lane for lane, number in mine.items() if seen.get(lane) == number)
            return self._take(key, next(free, 0) or _random_lane())

    def knowingly(self, key: Hashable, clock: Mapping[int, int], staying: Collection[int]) -> Drawn:
        """For a transaction that has the key's whole clock, and the lanes of its other siblings.

        It need remember only what other open transactions have drawn.
        """
        with self._lock:
            if key not in self._last and len(self._last) >= self._most_keys:
                del self._last[next(iter(self._last))]
            mine, limit = self._last.get(key, {}), next(self._numbers)
            lanes = ((self._base + step) % (1 << LANE_BITS) for step in count())
            free = (
                n for n in lanes if n not in staying and mine.get(n, 0) <= clock.get(n, 0) < limit
            )
            return self._take(key, next(free))

    def give_back(self, key: Hashable, drawn: Drawn) -> None:
        """Call it only if the version is sure never to have been stored."""
        with self._lock:
            mine = self._last.get(key, {})
            if mine.get(drawn.lane) == drawn.number:
                mine[drawn.lane] = drawn.follows
                if not drawn.follows:
                    del mine[drawn.lane]

    def _take(self, key: Hashable, lane: int) -> Drawn:
        mine = self._last.setdefault(key, {})
        drawn = Drawn(lane, next(self._numbers), mine.get(lane, 0), not mine)
        mine.pop(lane, None)
        mine[lane] = drawn.number
        if len(mine) > _LANES_A_KEY:
            del mine[next(iter(mine))]
        return drawn


def _random_lane() -> int:
    return int.from_bytes(os.urandom(8)) >> (64 - LANE_BITS)
