"""Reading and writing a bucket's keys on its ring. `versions` says what the rows mean."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

from facetdb.core.catalog import Container
from facetdb.core.store import Store
from facetdb.errors import Busy, Error, InvalidArgument, QuorumNotMet
from facetdb.models.buckets import definition as definitions
from facetdb.models.buckets.actors import Actor, Cast, Drawn
from facetdb.models.buckets.clocks import LANE_BITS, Seen, Version
from facetdb.models.buckets.ring import faults, keyspaces, quorums, versions
from facetdb.models.buckets.ring import placement as placements
from facetdb.models.buckets.ring.connections import Connections
from facetdb.models.buckets.ring.quorums import Quorum

_REMEMBERED_KEYS = 100_000
_PAGE = 112
"""Rows. A key within the usual limit of siblings is read at one instant, and a page of the largest
values stays under the 128 MB that nodes can send each other."""
_LANES_A_PAGE, _READS = 100_000, 10
_MOST_DELETED = 60_000
"""A batch holds 65,535 statements."""
_LANES, _TOKENS = range(1 << LANE_BITS), range(-1 << 63, 1 << 63)
_SLICES = 8

COUNT_SECONDS = 1.0
"""How long a put waits to learn how many siblings its key has."""
_NEW_IN_A_ROW, _SAMPLED = 8, 32
"""Once so many counts in a row have found new keys, only one such put in so many is counted."""
_FAILURES: tuple[type[Exception], ...] = (*faults.FAILURES, QuorumNotMet)


class Replicas:
    """Threads may share it, but it must not cross a fork. It connects when it is first used."""

    def __init__(self, store: Store, bucket: Container) -> None:
        self.bucket, self._placement = bucket, placements.of(bucket)
        self._connection = store.owned(Connections).to(self._placement.address)
        self._actor = store.local(_cast).of(bucket)
        self._levels: dict[Quorum, int] = {}
        self._new_in_a_row = self._uncounted = 0
        table = self._placement.qualified
        self._select = f"SELECT lane, version FROM {table} WHERE key = ?"
        self._select_lanes = f"SELECT lane FROM {table} WHERE key = ?"
        self._select_numbers = f"SELECT lane, writetime(version) FROM {table} WHERE key = ?"
        self._select_tokens = (
            f"SELECT token(key), key, lane, version FROM {table} "
            "WHERE token(key) >= ? AND token(key) <= ?"
        )
        self._insert = (
            f"INSERT INTO {table} (key, lane, version) VALUES (?, ?, ?) USING TIMESTAMP ? AND TTL ?"
        )
        self._delete = f"DELETE FROM {table} USING TIMESTAMP ? WHERE key = ? AND lane = ?"

    def read(self, key: str, r: Quorum | None) -> tuple[list[Version], Seen]:
        level = self._level("r", r := r or self._placement.r)
        try:
            return versions.resolved(self._partition(key, level))
        except _FAILURES as error:
            raise self._unmet(error, "r", r) from None

    def write(
        self,
        key: str,
        content: bytes | None,
        seen: Seen,
        w: Quorum | None,
        *,
        resolves: bool = False,
    ) -> Seen:
        """Supersede what was seen by a new version, or with None by nothing.

        One that `resolves` all that has just been read is never refused for the key's siblings.
        """
        level = self._level("w", w := w or self._placement.w)
        if len(seen.held) > _MOST_DELETED:
            raise InvalidArgument(f"a context may supersede {_MOST_DELETED:,} siblings at most")
        connection = self._connection
        drawn, version, deleted, after = versions.mutation(self._actor, key, content, seen)
        counts = drawn and not resolves and self._should_count(drawn, seen)
        if drawn and counts and self._is_crowded(key, drawn, seen):
            self._actor.give_back(key, drawn)
            raise definitions.crowded(self.bucket, key)
        try:
            statements = [
                connection.bound(self._delete, (number, key, lane), level)
                for lane, number in deleted
            ]
            if drawn:
                row = key, drawn.lane, version, drawn.number, self._grace if content is None else 0
                statements.append(connection.bound(self._insert, row, level))
            if statements:
                connection.run(connection.together(statements, level))
        except _FAILURES as error:
            raise self._unmet(error, "w", w) from None
        return after

    def scan(self) -> Iterator[tuple[str, list[Version]]]:
        """Every key, at the bucket's R. Each is read at its own moment."""
        level = self._level("r", self._placement.r)
        try:
            for key, rows in self._between(_TOKENS, level):
                yield key, versions.resolved(rows)[0]
        except _FAILURES as error:
            raise self._unmet(error, "r", self._placement.r) from None

    def differences(self) -> Iterator[str]:
        return keyspaces.differences(self._connection, self._placement)

    def _partition(self, key: str, level: int) -> list[Any]:
        """Its rows, with every write that came before the call, or one that supersedes it.

        Between two requests a write can put its row among the lanes that have been read, and delete
        rows that have not. So what takes several is checked against a list of the lanes made first.
        """
        rows, more = self._first_page(self._select, (key,), level)
        if not more:
            return rows
        for _ in range(_READS):
            listed = self._rows(self._select_numbers, (key,), level, _LANES_A_PAGE)
            rows = self._rows(self._select, (key,), level, _PAGE)
            if versions.cover(rows, listed):
                return rows
        raise Busy(
            f"{key!r:.80} in {self.bucket} has many siblings, and they were resolved again each "
            "time that they were being read; try again"
        )

    def _first_page(self, text: str, values: tuple[Any, ...], level: int) -> tuple[list[Any], bool]:
        """And whether there may be more. It is empty if it would pass too many tombstones."""
        try:
            page = self._connection.run(self._connection.bound(text, values, level, _PAGE))
        except faults.FAILURES as error:
            if not faults.is_overgrown(error):
                raise
            return [], True
        return page.current_rows, page.paging_state is not None

    def _rows(
        self, text: str, values: tuple[Any, ...], level: int, page: int, lanes: range = _LANES
    ) -> list[Any]:
        """Of a partition. Cassandra fails a read that passes too many tombstones, so it is cut."""
        try:
            if lanes is _LANES:
                return list(self._pages(text, values, level, page))
            sliced = f"{text} AND lane >= ? AND lane <= ? ALLOW FILTERING"
            return list(self._pages(sliced, (*values, lanes[0], lanes[-1]), level, page))
        except faults.FAILURES as error:
            if not faults.is_overgrown(error) or not lanes[1:]:
                raise
        parts = (self._rows(text, values, level, page, part) for part in _slices(lanes))
        return [row for part in parts for row in part]

    def _between(self, tokens: range, level: int) -> Iterator[tuple[str, list[Any]]]:
        """The keys of a stretch of the ring. It too is cut where tombstones lie thick.

        A page begins again at the key in which the last one ended, so that none is read in halves.
        """
        while tokens:
            ends = tokens[0], tokens[-1]
            rows, more = self._first_page(self._select_tokens, ends, level)
            if more and not rows and tokens[1:]:
                for part in _slices(tokens):
                    yield from self._between(part, level)
                return
            last = (rows[-1][0] if rows else tokens[0]) if more else tokens.stop
            whole = [row for row in rows if row[0] < last]
            for key, its_rows in groupby(whole, itemgetter(1)):
                yield key, [row[2:] for row in its_rows]
            if more and not whole:
                found = self._rows(self._select_tokens, (last, last), level, _PAGE)
                for key in sorted({row[1] for row in found}):
                    yield key, self._partition(key, level)
                last += 1
            tokens = range(last, tokens.stop)

    def _pages(self, text: str, values: tuple[Any, ...], level: int, size: int) -> Iterator[Any]:
        statement, resume = self._connection.bound(text, values, level, size), None
        while True:
            page = self._connection.run(statement, resume=resume)
            yield from page.current_rows
            if (resume := page.paging_state) is None:
                return

    def _should_count(self, drawn: Drawn, seen: Seen) -> bool:
        """Whether a put may be blind, and is not one of a load of new keys."""
        if not drawn.is_first:
            return not drawn.follows
        if seen.clock:
            return False
        self._uncounted = (self._uncounted + 1) % _SAMPLED
        return self._new_in_a_row < _NEW_IN_A_ROW or not self._uncounted

    def _is_crowded(self, key: str, drawn: Drawn, seen: Seen) -> bool:
        """No, if the ring does not tell: it must stay writable."""
        connection, limit = self._connection, definitions.of(self.bucket).max_siblings
        try:
            statement = connection.bound(self._select_lanes, (key,), quorums.LEVELS["one"])
            lanes = len(connection.run(statement, COUNT_SECONDS).current_rows)
            if drawn.is_first:
                self._new_in_a_row = 0 if lanes else self._new_in_a_row + 1
            # One replica may be behind, and not every row is a sibling, so a refusal looks closer.
            siblings = self.read(key, None)[0] if lanes >= limit else []
        except _FAILURES:
            return False
        return len(siblings) >= limit and not any(seen.covers(*each[:2]) for each in siblings)

    @cached_property
    def _grace(self) -> int:
        """A version that deletes lasts as long as a tombstone would."""
        return max(keyspaces.grace(self._connection, self._placement), 1)

    def _level(self, letter: str, given: Quorum) -> int:
        if (level := self._levels.get(given)) is None:
            dc = self._placement.address.local_dc()
            level = self._levels[given] = quorums.level(letter, given, self._placement.n, dc)
        return level

    def _unmet(self, error: Exception, letter: str, given: Quorum) -> Error:
        n, writes = self._placement.n, letter == "w"
        what = f"the {'write to' if writes else 'read of'} {self.bucket} at {letter}={given!r}"
        needed = quorums.required(given, n, self._placement.address.local_dc())
        return faults.unmet(error, what, needed, quorums.total(n), writes=writes)


def _slices(whole: range) -> list[range]:
    size = whole.stop - whole.start
    cuts = (whole.start + size * at // _SLICES for at in range(_SLICES + 1))
    return [range(low, high) for low, high in pairwise(cuts) if low < high]


def _cast(store: Store) -> Cast[Actor]:
    return Cast(lambda: Actor(_REMEMBERED_KEYS))
