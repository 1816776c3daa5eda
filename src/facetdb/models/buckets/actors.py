"""Choosing the dot of a new version.

Every process is an actor, with lanes drawn at random that nothing stored can make it share. So
neither a fork nor a database that was copied or restored ever repeats a dot. It has several lanes
since it may write siblings, and takes one again only as `clocks` allows. No two buckets share a
lane, not even one that was dropped and its namesake, since they may come to be synced.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Hashable, Mapping
from typing import Any, NamedTuple

from facetdb.core.catalog import Container
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.models.buckets.clocks import LANE_BITS

_LANES_A_KEY = 8
_MOST_BUCKETS = 1000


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
        self._base, self._number = _random_lane(), 0
        self._last: dict[Hashable, dict[int, int]] = {}
        self._era: int | None = None
        self._has_forgotten = False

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

    def knowingly(
        self, key: Hashable, clock: Mapping[int, int], staying: Collection[int], era: int
    ) -> Drawn:
        """For a transaction that has the key's whole clock, and the lanes of its other siblings.

        That clock tells it what it has forgotten, unless the engine's `era` has changed: a version
        may then be gone from here, and live on in a database that was synced.
        """
        with self._lock:
            if self._era is None:
                self._era = era
            if key not in self._last and len(self._last) >= self._most_keys:
                self._last, self._has_forgotten = {}, True
            if self._has_forgotten and era != self._era:
                self._base, self._era, self._has_forgotten = _random_lane(), era, False
            mine, lane = self._last.get(key, {}), self._base
            while lane in staying or not mine.get(lane, 0) <= clock.get(lane, 0) <= self._number:
                lane = (lane + 1) % (1 << LANE_BITS)
            return self._take(key, lane)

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
        self._number += 1
        drawn = Drawn(lane, self._number, mine.get(lane, 0), not mine)
        mine.pop(lane, None)
        mine[lane] = drawn.number
        if len(mine) > _LANES_A_KEY:
            del mine[next(iter(mine))]
            self._has_forgotten = True
        return drawn


class Cast:
    """A process's actors for one purpose, one for each bucket."""

    def __init__(self, most_keys: int) -> None:
        self._most_keys = most_keys
        self._actors: dict[int, Actor] = {}

    def of(self, bucket: Container) -> Actor:
        if (actor := self._actors.get(bucket.id)) is None:
            if len(self._actors) >= _MOST_BUCKETS:
                self._actors.clear()
            actor = self._actors.setdefault(bucket.id, Actor(self._most_keys))
        return actor


def writers(store: Store) -> Cast:
    """For `Store.local`: those that name versions in the engine."""
    return Cast(10_000)


def mergers(store: Store) -> Cast:
    """For `Store.local`: those that name the changes in a merge's notes."""
    return Cast(100_000)


def lend(txn: Transaction, actor: Actor, key: Hashable, drawn: Drawn) -> None:
    """Have a dot given back if the transaction fails, so that its lane can be taken again."""
    loans: list[Any] | None = txn.private.get(lend)
    if loans is None:
        loans = txn.private[lend] = []

        def give_back() -> None:
            for lender, *loan in reversed(loans):
                lender.give_back(*loan)

        txn.after_failure += (give_back,)
    loans.append((actor, key, drawn))


def _random_lane() -> int:
    return int.from_bytes(os.urandom(8)) >> (64 - LANE_BITS)
