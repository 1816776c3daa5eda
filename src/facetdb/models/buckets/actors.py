"""Choosing the dot of a new version.

Every process is an actor, with lanes drawn at random that nothing stored can make it share. So
neither a fork nor a database that was copied or restored ever repeats a dot. It has several lanes
since it may write siblings, and takes one again only as `clocks` allows. No two buckets share a
lane, not even one that was dropped and its namesake, since they may come to be synced.

A database may be put back to an earlier state while it is open, and a version that it loses may
live on in one that was synced. So an actor takes a lane again only on proof that its last version
there has been heard of, and never takes one that it has forgotten.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from facetdb.core.catalog import Container
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.models.buckets.clocks import LANE_BITS

MOST_LANES = 128
"""How many a `Writer` remembers for a key or a branch: more than a key's siblings usually take."""

_WRITERS_KEYS = 10_000
_MOST_BUCKETS = 1000

T = TypeVar("T")


class Drawn(NamedTuple):
    lane: int
    number: int
    follows: int
    """The number before it on its lane, for that key, as far as the actor remembers; or 0."""
    is_first: bool
    """Whether the actor remembers no other version of the key."""


class Actor:
    """One process's, for one purpose. It remembers what it last drew for so many keys."""

    def __init__(self, most_keys: int | None, most_lanes: int = 8) -> None:
        self._most_keys, self._most_lanes, self._lock = most_keys, most_lanes, threading.Lock()
        self._base, self._number = _random_lane(), 0
        self._last: dict[Hashable, dict[int, int]] = {}

    def draw(self, key: Hashable, is_free: Callable[[int, int], bool]) -> Drawn:
        """`is_free` is asked of a lane and the last number that was drawn on it, or else 0."""
        with self._lock:
            if key not in self._last and len(self._last) == self._most_keys:
                self._base, self._last = _random_lane(), {}
            mine = self._last.get(key, {self._base: 0})
            free = (lane for lane, number in mine.items() if is_free(lane, number))
            if (lane := min(free, default=None)) is None:
                # No number is drawn twice, so this one is new. Siblings then sort as they were put.
                lane = (self._base + self._number + 1) % (1 << LANE_BITS)
                lane = lane if is_free(lane, 0) else _random_lane()
            return self._take(key, lane)

    def blindly(self, key: Hashable, seen: Mapping[int, int]) -> Drawn:
        """For a writer that knows only its own context."""
        return self.draw(key, lambda lane, number: seen.get(lane, 0) == number)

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
        if len(mine) > self._most_lanes:
            del mine[next(iter(mine))]
        return drawn


class Writer:
    """The actors that name a process's versions in the engine.

    Neither forgets a key, which would add a lane to its clock with nearly every write of a large
    bucket. One has the first keys, and its proof is the key's own clock. The other has the rest by
    their branches, which are few, and its proof is a receipt that `store` keeps for each.
    """

    def __init__(self) -> None:
        self.name = os.urandom(8)
        self.by_key, self.by_branch = Actor(None, MOST_LANES), Actor(None, MOST_LANES)
        self._keys: set[str] = set()

    def goes_by_key(self, key: str) -> bool:
        if len(self._keys) < _WRITERS_KEYS:
            self._keys.add(key)
        return key in self._keys


class Cast(Generic[T]):
    """A process's actors for one purpose, one for each bucket."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._actors: dict[int, T] = {}

    def of(self, bucket: Container) -> T:
        if (actor := self._actors.get(bucket.id)) is None:
            if len(self._actors) >= _MOST_BUCKETS:
                self._actors.clear()
            actor = self._actors.setdefault(bucket.id, self._make())
        return actor


def writers(store: Store) -> Cast[Writer]:
    """For `Store.local`."""
    return Cast(Writer)


def mergers(store: Store) -> Cast[Actor]:
    """For `Store.local`: those that name the changes in a merge's notes."""
    return Cast(partial(Actor, 100_000))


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
