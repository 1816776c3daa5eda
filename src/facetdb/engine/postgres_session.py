"""One transaction on PostgreSQL.

Round trips are what costs, so BEGIN travels with the first read, and the writes travel with COMMIT.

While a SERIALIZABLE transaction is open, PostgreSQL keeps the predicate locks of every commit
beside it, in a table that soon fills. One that only reads is let off once the writers that it began
beside have ended harmlessly, but only when it next reads. Hence `rest`.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from facetdb.engine import postgres_sql as sql
from facetdb.engine.contract import (
    LOG_PAGE_BYTES,
    Batch,
    LogRow,
    Pair,
    Position,
    SnapshotLost,
    is_full,
)
from facetdb.engine.postgres_link import (
    COMMIT,
    ROLLBACK,
    UNCONFIRMED,
    Failure,
    Link,
    Step,
    array,
    rows,
)
from facetdb.engine.postgres_link import bigint as pack
from facetdb.engine.postgres_link import integer as unpack
from facetdb.errors import UsageError

if TYPE_CHECKING:
    from facetdb.engine.postgres import PostgresEngine

_STATEMENT_BYTES = 8 << 20
"""CockroachDB takes statements of up to 16 MiB."""
_MAX_RUNS = 64
_MANY_PENDING = 100
_REST: list[Step] = [(sql.GET, [b""]), (sql.IS_TRACKED, ()), (sql.UNLOCK_TABLES, ())]


class PostgresSession:
    """It takes a link when it first has something to send, and gives it back when it ends."""

    def __init__(
        self,
        engine: PostgresEngine,
        write: bool,
        serial: bool = True,
        guard: tuple[bytes, bytes | None] | None = None,
    ) -> None:
        if engine._pool.closed:
            raise UsageError("the database is closed")
        self.writable = write
        self.movable = False
        self._used = False
        """Whether it has sent anything since the last `rest`."""
        self._rested = False
        self._engine = engine
        self._lock = threading.RLock()
        self._link: Link | None = None
        self._ended = False
        self._process = os.getpid()
        self._position: Position | None = None
        self._written: Batch | None = None
        begin = (sql.BEGIN_WRITE if write else sql.BEGIN_READ) if serial else sql.BEGIN_APART
        self._unsent: list[Step] = [(begin, ())]
        if guard:
            self._unsent.append((sql.AWAIT_TURN_AND_GUARD, (engine._holder(), *guard)))
        elif write:
            self._unsent.append((sql.AWAIT_TURN, [engine._holder()]))

    def get(self, key: bytes) -> bytes | None:
        [result] = self._send((sql.GET, [key]))
        return result.get_value(0, 0) if result.ntuples else None

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return self._get(sql.GET_MANY, keys)

    def get_small(self, keys: Sequence[bytes]) -> dict[bytes, bytes | None]:
        found = self._get(sql.GET_SMALL, keys)
        return {key: found.get(key) for key in keys if found.get(key, b"") is not None}

    def scan(self, start: bytes, end: bytes, reverse: bool, limit: int | None) -> list[Pair]:
        bounds = start, end, None if limit is None else pack(limit)
        return self._rows(sql.SCAN_BACK if reverse else sql.SCAN, *bounds)

    def scan_many(self, ranges: Sequence[Pair], limit: int) -> list[list[Pair]]:
        steps = [(sql.SCAN, (start, end, pack(limit))) for start, end in ranges]
        return list(map(rows, self._send(*steps))) if steps else []

    def measure(self, start: bytes, end: bytes) -> tuple[int, int]:
        [(keys, size)] = self._rows(sql.MEASURE, start, end)
        return unpack(keys), unpack(size)

    def write(self, batch: Batch) -> None:
        if self._written is not None:  # Hold one batch at most.
            self._send()
        self._unsent += _steps(batch)
        self._written, self._position = batch, None

    def position(self) -> Position:
        if self._position is None or self._ended:
            last, pending = map(rows, self._send((sql.LAST, ()), (sql.PENDING_STAMPS, ())))
            [(number, stamp)] = last
            self._position = Position(unpack(number), stamp, frozenset(s for (s,) in pending))
            if len(pending) > _MANY_PENDING and not self.writable:  # For the next reader's sake.
                self._engine._settle_soon()
        return self._position

    def stamp_at(self, number: int) -> bytes | None:
        if self._position is not None and self._position.number == number:
            return self._position.stamp
        return next((stamp for (stamp,) in self._rows(sql.STAMP_AT, pack(number))), None)

    def read_log(self, after: int, limit: int) -> list[LogRow]:
        rows = self._log_rows(sql.NUMBERED, pack(after), pack(limit), pack(LOG_PAGE_BYTES))
        return rows if is_full(rows, limit) else rows + self._log_rows(sql.PENDING)

    def _log_rows(self, statement: str, *parameters: bytes) -> list[LogRow]:
        found = self._rows(statement, *parameters)
        return [LogRow(n and unpack(n), stamp, entry, unpack(at)) for n, stamp, entry, at in found]

    def weigh_log(self, after: int, limit: int) -> list[tuple[int, int]]:
        found = self._rows(sql.WEIGH, pack(after), pack(limit))
        return [(unpack(number), unpack(size)) for number, size in found]

    def trim_log(self, before: int, below: int, keep: int, limit: int) -> int:
        [(count,)] = self._rows(sql.TRIM, *map(pack, (before, below, keep, limit)))
        return unpack(count)

    def commit(self) -> None:
        try:
            if self.writable:
                self._send(COMMIT)
        finally:
            self.rollback()

    def rollback(self) -> None:
        if self._process != os.getpid():
            return
        with self._lock:
            link = self._link
            if link is not None:
                # PostgreSQL keeps what a transaction read in the serial order only if it commits.
                try:
                    link.run([ROLLBACK if self.writable else COMMIT], wait=False)
                except Failure:
                    link.close()
            self._end()

    suspend = rollback

    def unless_busy(self, action: Callable[[PostgresSession], None]) -> None:
        """From any thread, call `rest` or `rollback` if that needs no waiting."""
        if self._process == os.getpid() and self._lock.acquire(blocking=False):
            try:
                action(self)
            finally:
                self._lock.release()

    def rest(self) -> None:
        """If it has only read, and not since the last call, get it out of other clients' way.

        It keeps its snapshot unless PostgreSQL must still track it, and its user can move.
        """
        used, self._used = self._used, False
        if used:
            self._rested = False
        elif not (self.writable or self._rested or self._link is None):
            # The garbage collector may roll back from within this call, and must not find the link.
            link, self._link = self._link, None
            try:
                if not self.movable:
                    link.run([(sql.GET, [b""])])
                elif link.run(_REST)[1].ntuples:
                    self._ended = True
                else:
                    self._rested = True
            except Failure:
                link.close()
                self._ended = True
            self._link = link
            if self._ended:
                self.rollback()

    def _get(self, text: str, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        if not keys:
            return {}
        steps = [(text, [array(part)]) for part in _parts(keys, list(map(len, keys)))]
        return {key: value for result in self._send(*steps) for key, value in rows(result)}

    def _rows(self, text: str, *parameters: bytes | None) -> list[Any]:
        return rows(self._send((text, parameters))[0])

    def _send(self, *steps: Step) -> list[Any]:
        """Send what has been waiting and then `steps`, and return the results of those."""
        engine, commits = self._engine, COMMIT in steps
        give_up = None
        with self._lock:
            self._used = True
            while not self._ended:
                begins = self._link is None
                link = self._link or self._begin()
                try:
                    results = link.run([*self._unsent, *steps])[len(self._unsent) :]
                except Failure as error:
                    failure = error
                else:
                    self._unsent = []
                    if commits:
                        self._end()
                    return results
                self._end()
                if begins and failure.state == sql.NOT_OUR_TURN:
                    give_up = give_up or time.monotonic() + engine._timeout
                    engine._await_turn(give_up)
                    self._ended = False
                elif commits and self._written and (link.closed or failure.state == UNCONFIRMED):
                    engine._look_up(self._written, failure)
                    return []
                else:
                    raise engine._translate(failure)
        raise UsageError("the database is closed") if engine._pool.closed else SnapshotLost

    def _begin(self) -> Link:
        self._link = self._engine._pool.borrow()
        self._engine._sessions.add(self)
        if self.movable:
            self._unsent.append((sql.SAVEPOINT, ()))
        return self._link

    def _end(self) -> None:
        link, self._link, self._ended = self._link, None, True
        if link is not None:
            self._engine._sessions.discard(self)
            self._engine._pool.give_back(link)


def _steps(batch: Batch) -> list[Step]:
    """A batch as statements. A small one locks its rows in key order, so two cannot deadlock."""
    steps: list[Step] = [(sql.CLEAR, span) for span in batch.clears]
    runs: list[tuple[str, Sequence[Pair]]] = [
        (sql.DELETE, [(key, b"") for key in batch.deletes]),
        (sql.PUT, batch.puts),
        (sql.INSERT, batch.inserts),
    ]
    runs = [run for run in runs if run[1]]
    if len(runs) > 1 and sum(len(pairs) for _, pairs in runs) <= _MAX_RUNS:
        ordered = sorted((pair, text) for text, pairs in runs for pair in pairs)
        runs = [(text, [pair for pair, _ in run]) for text, run in groupby(ordered, itemgetter(1))]
    for text, pairs in runs:
        for part in _parts(pairs, [len(key) + len(value) for key, value in pairs]):
            keys, values = zip(*part, strict=True)
            steps.append(
                (text, [array(keys)] if text is sql.DELETE else [array(keys), array(values)])
            )
    steps.append((sql.APPEND, (batch.stamp, pack(batch.time), batch.entry)))
    return steps


def _parts(items: Sequence[Any], sizes: list[int]) -> Iterator[Sequence[Any]]:
    first = total = 0
    for at, size in enumerate(sizes if sum(sizes) > _STATEMENT_BYTES else ()):
        total += size
        if total > _STATEMENT_BYTES and at > first:
            yield items[first:at]
            first, total = at, size
    yield items[first:]
