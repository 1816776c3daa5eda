"""A key's versions in Cassandra: a partition, with a row for each lane.

    CREATE TABLE carts (key text, lane bigint, version blob, PRIMARY KEY (key, lane))
    version = MessagePack [number, the clock of its writer's context, content or nil if it deletes]

A row is written with its version's number as its timestamp. So Cassandra's own rule, that the
greatest timestamp wins, keeps the latest version of each lane, and no clock of any machine counts.
The same mutation deletes the rows that its context saw, each with the number that was seen. Those
tombstones keep a superseded version away after its lane has left the contexts, and spare any later
one on its lane. A process that goes on writing a key overwrites one row, and leaves no tombstone.

A delete is such a version too where it can go on a lane of its writer's, so that the lane stays in
the key's contexts and serves again. Otherwise it is only the tombstones.

Nothing here does any I/O.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from facetdb.core import values
from facetdb.models.buckets import clocks
from facetdb.models.buckets.actors import Actor, Drawn
from facetdb.models.buckets.clocks import Seen, Version


class Mutation(NamedTuple):
    """It must be applied to a partition as one: a statement, or an unlogged batch."""

    drawn: Drawn | None
    """The lane and the timestamp of its row, unless it has none."""
    version: bytes
    deleted: list[tuple[int, int]]
    """Lanes, each with the timestamp of its deletion."""
    after: Seen
    """The context of its writer from then on."""


def resolved(rows: Iterable[tuple[int, bytes]]) -> tuple[list[Version], Seen]:
    """A partition's siblings. A replica that missed a write may hold rows that others cover."""
    held: list[Any] = [(lane, *values.decode(stored)) for lane, stored in rows]
    past = clocks.joined(clock for _, _, clock, _ in held)
    siblings = [
        Version(lane, number, content)
        for lane, number, _, content in held
        if content is not None and number > past.get(lane, 0)
    ]
    clock = clocks.joined([past, {lane: number for lane, number, _, _ in held}])
    return siblings, clocks.seen_of(clock, [lane for lane, _, _, _ in held])


def cover(rows: Iterable[tuple[int, bytes]], listed: Iterable[tuple[int, int]]) -> bool:
    """Whether rows hold each listed version, a lane and its number, or one that has seen it."""
    held: list[Any] = [(lane, *values.decode(stored)) for lane, stored in rows]
    own = {lane: number for lane, number, _, _ in held}
    clock = clocks.joined([own, *(past for _, _, past, _ in held)])
    return all(number <= clock.get(lane, 0) for lane, number in listed)


def mutation(actor: Actor, key: Hashable, content: bytes | None, seen: Seen) -> Mutation:
    """What supersedes all that was seen, by a new version or with None by nothing."""
    drawn = actor.blindly(key, seen.clock)
    if content is None and not drawn.follows:
        actor.give_back(key, drawn)
        # With no row to carry the clock, a replica that lags needs a tombstone for all of it.
        return Mutation(None, b"", list(seen.clock.items()), clocks.seen_of(seen.clock, ()))
    past = clocks.seen_of(seen.clock, ()).clock
    past = {lane: number for lane, number in past.items() if lane != drawn.lane}
    deleted = [(lane, seen.clock[lane]) for lane in seen.held if lane != drawn.lane]
    version = values.encode([drawn.number, past, content])
    return Mutation(drawn, version, deleted, seen.then(drawn.lane, drawn.number))
