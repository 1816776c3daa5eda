"""The networked engine: a schema in PostgreSQL, for any number of processes and machines.

The SQL keeps to what CockroachDB and YugabyteDB also document: there is no LISTEN, no advisory
lock and no LOCK TABLE. One thread for each handle tends its idle sessions and links.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from facetdb.engine import postgres_sql as sql
from facetdb.engine import waiting
from facetdb.engine.contract import Batch, SnapshotLost
from facetdb.engine.postgres_address import Address
from facetdb.engine.postgres_link import COMMIT, SILENT, Failure, Link, Step, rows
from facetdb.engine.postgres_link import bigint as pack
from facetdb.engine.postgres_link import integer as unpack
from facetdb.engine.postgres_pool import Pool
from facetdb.engine.postgres_schema import identify
from facetdb.engine.postgres_session import PostgresSession
from facetdb.errors import Busy, CommitUnknown, Conflict, Corrupt, Error, StorageError, UsageError

_SETTLE_ENTRIES = 20_000
_SETTLE_REST = 60.0
"""How long a reader that could not number the log leaves that to others."""
_TURN_POLL, _LEASE_MS = 0.005, 3000
_COMPACT_SPELL = 0.2
_TEND_SECONDS = 0.15
"""Busy writers fill PostgreSQL's default table of predicate locks in about a second."""
_CLOSE_SECONDS = 1.0
"""`close` lets calls that are under way finish for this long."""


class PostgresEngine:
    single_writer = local = False

    def __init__(self, url: str, *, create: bool, timeout: float) -> None:
        address = Address.parse(url)
        self.name = address.name
        self._timeout = timeout
        self._pool = Pool(address, timeout, partial(_tend, weakref.ref(self)))
        self._sessions: set[PostgresSession] = set()
        """Those that have a link."""
        self._settle_due = 0.0
        self._shortage_until = 0.0
        """Until when waits are blamed on the server's having run out of memory."""
        self._turns: dict[bytes, threading.Event] = {}
        self._secret = os.urandom(8)
        link = self._pool.connect(patient=False)
        try:
            identity = identify(link, address, create=create)
        except BaseException as error:
            link.close()
            self._pool.close()
            if isinstance(error, Failure):
                raise StorageError(f"cannot open {self.name}: {error}") from None
            raise
        self._pool.give_back(link)
        caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
        self.path: Path | None = None
        self.cache_folder = caches / "facetdb" / identity.hex()
        weakref.finalize(self, self._pool.close)

    def begin(self, write: bool, patient: bool = True, serial: bool = True) -> PostgresSession:
        return PostgresSession(self, write, serial)

    def glance(self, guard: bytes, key: bytes, follow: bool) -> tuple[bytes | None, bytes | None]:
        link = self._pool.borrow()
        try:
            [result] = link.run([(sql.FOLLOW if follow else sql.GLANCE, (guard, key))])
        except Failure as failure:
            raise self._translate(failure) from None
        finally:
            self._pool.give_back(link)
        return result.get_value(0, 0), result.get_value(0, 1)

    def apply(self, guard: bytes, expected: bytes | None, batch: Batch) -> None:
        session = PostgresSession(self, True, True, (guard, expected))
        session.write(batch)
        session.commit()

    def exchange(self, key: bytes, expected: bytes | None, value: bytes) -> bool:
        return bool(self._run((sql.EXCHANGE, (key, expected, value)))[0])

    def reserve_turn(self) -> None:
        holder, give_up = self._holder(), time.monotonic() + self._timeout
        if holder not in self._turns:
            while not self._run((sql.RESERVE_TURN, (holder, pack(_LEASE_MS))))[0]:
                self._await_turn(give_up)
            released = self._turns[holder] = threading.Event()
            threading.Thread(target=self._renew, args=(holder, released), daemon=True).start()

    def release_turn(self) -> None:
        if released := self._turns.pop(self._holder(), None):
            released.set()
            self._run((sql.RELEASE_TURN, [self._holder()]))

    def obstacle(self) -> str | None:
        if time.monotonic() > self._shortage_until:
            return None
        return (
            f"{self.name} has been out of memory for {self._timeout:g} s, most likely for the "
            "locks that it keeps beside a long transaction. Nothing was written; try again when "
            "that has ended, or raise the server's max_pred_locks_per_transaction."
        )

    def settle(self) -> None:
        while self._run((sql.ANY_PENDING, ()))[0]:
            lock, number = (sql.LOCK_NUMBERS, ()), (sql.NUMBER, [pack(_SETTLE_ENTRIES)])
            [(count,)] = self._run(lock, number)[1]
            if unpack(count) < _SETTLE_ENTRIES:
                return

    def relieve(self, end_snapshots: Callable[[], None]) -> None:
        """PostgreSQL frees all that is older than the oldest snapshot."""

    def check(self) -> Iterator[str]:
        try:
            [verdicts] = self._run((sql.CHECK, ()))[0]
        except Corrupt as error:
            yield str(error)
            return
        faults = "the table kv and its index differ", "the change log has a gap"
        yield from (fault for fault, ok in zip(faults, verdicts, strict=True) if ok != b"\x01")

    def size(self) -> int:
        return unpack(self._run((sql.SIZE, ()))[0][0][0])

    def compact(self) -> None:
        give_up = time.monotonic() + self._timeout
        with closing(self._pool.connect()) as link:
            try:
                link.run([(sql.SET_LOCK_TIMEOUT, [b"%dms" % (_COMPACT_SPELL * 1000)])])
                for statement in sql.COMPACT:
                    self._rewrite(link, statement, give_up)
            except Failure as failure:
                raise StorageError(f"cannot compact {self.name}: {failure}") from None

    def close(self) -> None:
        self._pool.close()
        give_up = time.monotonic() + _CLOSE_SECONDS
        while True:
            for session in self._sessions.copy():
                session.unless_busy(PostgresSession.rollback)
            if not self._pool.open_links() or time.monotonic() > give_up:
                break
            time.sleep(_TURN_POLL)
        for link in self._pool.open_links():
            link.interrupt()

    def _rewrite(self, link: Link, vacuum: str, give_up: float) -> None:
        """Everyone queues behind a VACUUM that waits for its lock, so it waits in short spells."""
        files = rows(link.run([(sql.FILES, ())])[0])
        while True:
            try:
                link.run([(vacuum, ())])
                break
            except Failure as failure:
                if failure.state not in ("55P03", "40P01"):
                    raise
            if time.monotonic() > give_up:
                raise self._busy()
            time.sleep(_COMPACT_SPELL)
        if rows(link.run([(sql.FILES, ())])[0]) == files:  # PostgreSQL skips it with a warning.
            raise StorageError(
                f"cannot compact {self.name}: this user may not rewrite its tables. They were "
                "left as they are; connect as their owner."
            )

    def _settle_soon(self) -> None:
        """For a reader, which has no need of it, and so must neither wait for it nor fail by it."""

        def settle() -> None:
            with suppress(Error):
                self.settle()
                self._settle_due = 0.0

        if time.monotonic() >= self._settle_due:
            self._settle_due = time.monotonic() + _SETTLE_REST
            threading.Thread(target=settle, name="facetdb-settle", daemon=True).start()

    def _run(self, *steps: Step) -> list[list[Any]]:
        """Run steps that are safe to repeat as one transaction, across reconnections."""
        give_up = time.monotonic() + self._timeout
        while True:
            link = self._pool.borrow()
            try:
                results = link.run([(sql.BEGIN_PLAIN, ()), *steps, COMMIT])
                return list(map(rows, results[1:-1]))
            except Failure as failure:
                error = self._translate(failure)
                if not isinstance(error, SnapshotLost):
                    raise error from None
                if time.monotonic() > give_up:
                    raise StorageError(f"{self.name}: {failure}") from None
            finally:
                self._pool.give_back(link)
            time.sleep(_TURN_POLL)

    def _holder(self) -> bytes:
        return b"%s %d %d" % (self._secret, os.getpid(), threading.get_ident())

    def _renew(self, holder: bytes, released: threading.Event) -> None:
        with suppress(Error):  # The turn then lapses.
            while not released.wait(_LEASE_MS / 3000):
                self._run((sql.RENEW_TURN, (holder, pack(_LEASE_MS))))

    def _await_turn(self, give_up: float) -> None:
        while self._run((sql.TURN_IS_TAKEN, [self._holder()]))[0]:
            waiting.heed()
            if time.monotonic() > give_up:
                raise self._busy()
            time.sleep(_TURN_POLL)

    def _look_up(self, batch: Batch, failure: Failure) -> None:
        """Return if a commit whose answer was lost took effect; otherwise see that it never does.

        Inserting its stamp again waits for the commit, should it still be running, and then either
        finds it or shuts it out. That is a write in both cases, so a synchronous standby has the
        answer before the caller does.
        """
        try:
            [[(found,)], [(trimmed,)]] = self._run(
                (sql.FENCE, (batch.stamp, pack(batch.time))), (sql.TRIMMED, ())
            )
            if found == b"\x01":
                return
            if unpack(trimmed) < batch.time:
                raise SnapshotLost
            reason = "the change log no longer reaches back to it"
        except (Busy, StorageError, UsageError) as error:
            reason = str(error).partition(". Nothing")[0]
        raise CommitUnknown(
            f"{self.name} did not confirm a commit ({failure}), and its outcome could not be "
            f"looked up: {reason}. It may or may not have taken effect."
        ) from None

    def _translate(self, failure: Failure) -> Exception:
        if self._pool.closed:
            return UsageError("the database is closed")
        if failure.state == SILENT:
            return StorageError(
                f"{self.name}: {failure}. Nothing was written; see to the server and its standby, "
                "or open the database with a longer timeout."
            )
        if failure.state == "53200":
            self._shortage_until = time.monotonic() + 2 * self._timeout + 1
        if failure.is_disconnection or failure.state in ("40001", "40003", "40P01", "53200"):
            return SnapshotLost()
        if failure.state == "23505":
            return Conflict(
                "another commit added a key that this transaction was adding. Nothing was "
                "written; run it again, as db.run does."
            )
        if failure.state == sql.GUARD_CHANGED:
            return Conflict("the catalog changed")
        if failure.state == "55P03":
            return self._busy()
        if failure.state in ("XX001", "XX002"):
            return Corrupt(f"{self.name} is damaged ({failure}); restore it from a backup")
        return StorageError(f"{self.name}: {failure}")

    def _busy(self) -> Busy:
        return Busy(
            self.obstacle()
            or f"another client has kept {self.name} for more than {self._timeout:g} s. Nothing "
            "was written; try again, or open the database with a longer timeout."
        )


def _tend(reference: weakref.ref[PostgresEngine]) -> None:
    """Runs until the engine is closed or forgotten."""
    while (engine := reference()) is not None and not engine._pool.closed:
        for session in engine._sessions.copy():
            session.unless_busy(PostgresSession.rest)
        engine._pool.expire()
        engine = session = None  # type: ignore[assignment]
        time.sleep(_TEND_SECONDS)
