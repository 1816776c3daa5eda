"""A statement's records between requests, and the transactions that clients hold open.

A transaction is an ordinary optimistic one. Neo4j's takes locks instead, so its applications seldom
lose. Before a loser is told so, its statements are therefore run again as one operation. If they
answer just as the client was answered, it would have asked the same again, and that run commits.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Generator, Iterable
from hashlib import blake2b

from facetdb.core.attempts import reread
from facetdb.core.deadlines import TIMEOUT
from facetdb.core.modes import Mode
from facetdb.core.runners import Autocommit, Within
from facetdb.core.security import leases
from facetdb.core.transaction import Transaction
from facetdb.errors import Conflict, Error
from facetdb.models.graph.cypher.errors import OutOfTime, too_deep
from facetdb.models.graph.cypher.running.steps import sliced
from facetdb.models.graph.cypher.statements import Execution, Rows
from facetdb.models.graph.cypher.values import sizes
from facetdb.models.graph.store import IdLedger
from facetdb.server.bolt import replies
from facetdb.server.bolt.structures import Structures

PORTION = 1001
"""How many records are made ahead: what drivers pull at a time, and one to see if more follow."""

_PORTION_BYTES = 1 << 20
_MAX_REPLAYED = 1000


class Stream:
    def __init__(
        self, execution: Execution, batches: Iterable[Rows], structures: Structures
    ) -> None:
        self.execution, self.structures = execution, structures
        self._batches = iter(batches)
        self.ready: deque[bytes] = deque()
        self.ended = False
        """Whether all that remains is `ready`."""
        self._digest = blake2b(digest_size=16)

    @classmethod
    def of_rows(cls, execution: Execution, rows: Rows, structures: Structures) -> Stream:
        return cls(execution, sliced(rows), structures).fill()

    @property
    def answer(self) -> bytes | None:
        """A digest of all that it told the client, unless it was given up."""
        if not self.ended:
            return None
        return self._digest.digest() + repr(sorted(self.execution.counts.items())).encode()

    def fill(self, *, whole: bool = False) -> Stream:
        size = 0
        while not self.ended and (whole or (len(self.ready) < PORTION and size < _PORTION_BYTES)):
            if (batch := next(self._batches, None)) is None:
                self.ended = True
                break
            try:
                made = replies.records(batch, self.structures)
            except RecursionError:
                raise too_deep() from None
            self._digest.update(joined := b"".join(made))
            sizes.check(size := size + len(joined) + 50 * len(made))
            self.ready += made
        return self

    def take(self, most: int) -> list[bytes]:
        """Those that are ready, up to `most` unless that is negative."""
        count = len(self.ready) if most < 0 else min(most, len(self.ready))
        return [self.ready.popleft() for _ in range(count)]

    def close(self) -> None:
        self.ready.clear()
        if isinstance(self._batches, Generator):
            self._batches.close()


def reading(runner: Autocommit, execution: Execution, structures: Structures) -> Stream:
    """From one snapshot, which a reader who pauses for too long loses.

    If it is lost before the first portion is ready, the client has seen nothing of it.
    """

    def begin() -> Stream:
        fresh = execution.again()
        return Stream(fresh, _batches(runner, fresh), structures).fill()

    return reread(runner.store, begin)


def _batches(runner: Autocommit, execution: Execution) -> Generator[Rows, None, None]:
    txn = Transaction(runner.store, runner.principal, Mode.READ)
    try:
        yield from runner.store.idle.stream(txn, execution.batches)
        txn.commit()
    finally:
        txn.rollback()


class _Differs(Exception):
    pass


class OpenTransaction:
    """It takes its snapshot at its first statement."""

    def __init__(self, seconds: float | None, read_only: bool) -> None:
        self.read_only, self.has_written = read_only, False
        self._deadline = None if seconds is None else time.monotonic() + seconds
        self._txn: Transaction | None = None
        self.lease: leases.Lease | None = None
        self._ids = IdLedger()
        self._told: list[Stream] | None = []
        """None once they are too many to run again."""

    @property
    def seconds_left(self) -> float:
        if self._deadline is None:
            return TIMEOUT
        if (left := self._deadline - time.monotonic()) <= 0:
            raise OutOfTime("the transaction outlasted its timeout. Nothing was written.")
        return round(left + 0.0005, 3)

    def run(self, runner: Autocommit, execution: Execution, structures: Structures) -> Stream:
        if self._txn is None:
            self._txn = Transaction(runner.store, runner.principal, Mode.OPTIMISTIC)
            self._txn.private[IdLedger] = self._ids
            runner.store.idle.add(self._txn)
            self.lease = leases.take(self._txn)
        if execution.prepared.writes:
            self.has_written = True
            stream = Stream.of_rows(execution, execution.through(Within(self._txn)), structures)
        else:
            stream = Stream(execution, execution.batches(self._txn), structures).fill()
        if self._told is not None:
            self._told = [*self._told, stream] if len(self._told) < _MAX_REPLAYED else None
        return stream

    def commit(self, runner: Autocommit) -> None:
        try:
            if self._txn is not None and self.seconds_left:
                self._txn.commit()
        except Conflict as conflict:
            if self._told is None or not all(stream.answer for stream in self._told):
                raise
            try:
                runner.write(self._replay)
            except _Differs:
                raise conflict from None
        finally:
            self.close()

    def close(self) -> None:
        if self._txn is not None:
            self._txn.rollback()
            self._txn.store.idle.remove(self._txn)

    def _replay(self, txn: Transaction) -> None:
        txn.private[IdLedger] = IdLedger(self._ids.drawn)
        for told in self._told or ():
            again, answer = told.execution.again(), told.answer
            try:
                stream = Stream(again, again.batches(txn), told.structures)
                while not stream.fill().ended:
                    stream.ready.clear()
            except Error as error:
                if error.retryable or not txn.is_open:
                    raise
                raise _Differs from None
            if stream.answer != answer:
                raise _Differs
