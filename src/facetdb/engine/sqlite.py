"""The embedded engine: one SQLite file in WAL mode, for any number of threads and processes.

Readers never wait. Writers take turns: threads queue on a mutex, and processes poll SQLite's lock.

No connection crosses a `fork`. A child inherits SQLite's memory of its file locks but not the
locks, and then even a new connection loses commits. So every connection is closed before a fork,
and both sides connect again when they next need to.
"""

import errno
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import apsw

from facetdb.engine import sqlite_sql as sql
from facetdb.engine import waiting
from facetdb.engine.contract import Batch, LogRow, Pair, Position, SnapshotLost
from facetdb.engine.encryption import SALT_BYTES, Cipher, Key
from facetdb.engine.sqlite_file import Link, first_link, salt_of
from facetdb.errors import (
    Busy,
    CommitUnknown,
    Conflict,
    Corrupt,
    StorageError,
    UsageError,
    WrongKey,
)

_CHECKPOINT_PAGES = 4000
"""This fills the 16 MB that the WAL's file keeps anyway."""
_RESTART_PAGES = 16_000
"""Overlapping readers keep the WAL from starting over. Past 64 MB, wait briefly for them."""
_WASTED_PAGES = 64_000
"""If they leave no gap, `relieve` makes one once the WAL has 256 MB that none of them needs."""
_RESTART_PATIENCE, _COMPACT_PATIENCE = 0.1, 1.0
_IDLE_LINKS = 16
"""From here on, one statement with an array of keys is quicker than one for each."""


class SQLiteEngine:
    single_writer = local = True

    def __init__(
        self, target: str, *, create: bool, timeout: float, key: Key | None = None
    ) -> None:
        self.name = target
        self._durable = target != ":memory:"
        self._timeout = timeout
        self._closed = False
        self._stopped: str | None = None
        """Why writing has stopped: the disk has failed, and may not say so again."""
        self._keeps_wal = self._must_recover = False
        self._wal_pages, self._checkpoint_at = 0, _CHECKPOINT_PAGES
        self._is_held_up = False
        """Whether a snapshot kept the last checkpoint from starting a long WAL over."""
        self._wasted_pages = 0
        """Those of the WAL that the last checkpoint found copied into the file."""
        self._idle: deque[Link] = deque()
        self._links: set[Link] = set()
        self._turn = threading.Lock()
        self._writing_thread: int | None = None
        self._remove_files: Any = None
        self._path = Path(target).resolve() if self._durable else self._scratch_file()
        self.path: Path | None = self._path
        self.cache_folder = self._path.with_name(f"{self._path.name}-cache")
        self._cipher: Cipher | None = None
        try:
            self._open(key, create or not self._durable)
        except apsw.Error as error:
            raise self._translate(error) from error
        except OSError as error:
            raise StorageError(f"cannot open {target}: {error.strerror}") from error
        weakref.finalize(self, _close_all, self._links)

    def begin(self, write: bool, patient: bool = True, serial: bool = True) -> "SQLiteSession":
        patience = self._timeout if patient else 0.0
        if write:
            self._take_turn(patience)
        elif self._is_held_up and len(self._idle) == len(self._links):  # A gap between snapshots.
            self._restart_wal(lambda: None)
        session = SQLiteSession(self, write)
        try:
            session.start(patience)
        except BaseException:
            session.rollback()
            raise
        return session

    def glance(self, guard: bytes, key: bytes, follow: bool) -> tuple[bytes | None, bytes | None]:
        link = self._borrow()
        try:
            with link.lock:
                row = link.cursor.execute(sql.GLANCES[follow], (guard, key)).fetchall()[0]
        except apsw.Error as error:
            raise self._translate(error) from error
        finally:
            self._give_back(link)
        return row  # type: ignore[return-value]

    def apply(self, guard: bytes, expected: bytes | None, batch: Batch) -> None:
        session = self.begin(write=True)
        try:
            if session.get(guard) != expected:
                raise Conflict("the catalog changed")
            session.write(batch)
            session.commit()
        finally:
            session.rollback()

    def exchange(self, key: bytes, expected: bytes | None, value: bytes) -> bool:
        session = self.begin(write=True)
        try:
            if session.get(key) != expected:
                return False
            session.query(sql.PUTS[0], (key, value))
            session.commit()
        except SnapshotLost:
            return False
        finally:
            session.rollback()
        return True

    def reserve_turn(self) -> None:
        """A writable session has the only turn already."""

    def release_turn(self) -> None:
        pass

    def obstacle(self) -> None:
        pass

    def settle(self) -> None:
        """Entries are numbered as they are written."""

    def relieve(self, end_snapshots: Callable[[], None]) -> None:
        if self._wasted_pages >= _WASTED_PAGES:
            self._restart_wal(end_snapshots)

    def check(self) -> Iterator[str]:
        session = self.begin(write=False)
        try:
            for (report,) in session.query("PRAGMA integrity_check"):
                if report != "ok":
                    yield from report.splitlines()
            apart = "SELECT k FROM kv WHERE v IS NULL"
            for (key,) in session.query(f"{apart} EXCEPT SELECT k FROM large"):
                yield f"the value of key {key.hex()} is missing"
            for (key,) in session.query(f"SELECT k FROM large EXCEPT {apart}"):
                yield f"a large value has lost its key {key.hex()}"
            if session.query("SELECT max(number) - min(number) + 1 = count(*) FROM log") != [(1,)]:
                yield "the change log has a gap"
        except Corrupt as error:
            yield str(error)
        finally:
            session.rollback()

    def size(self) -> int:
        session = self.begin(write=False)
        try:
            pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(session.query(pages)[0][0])
        except SnapshotLost:
            return self.size()
        finally:
            session.rollback()

    def compact(self) -> None:
        self._take_turn(self._timeout)
        try:
            link = self._borrow()
            try:
                with link.lock:
                    link.cursor.execute("VACUUM")
                    self._checkpoint(link, apsw.SQLITE_CHECKPOINT_TRUNCATE, _COMPACT_PATIENCE)
            finally:
                self._give_back(link)
            if self._stopped:
                raise StorageError(f"{self.name}: {self._stopped}; reopen the database")
        except apsw.Error as error:
            if isinstance(error, apsw.IOError):
                self._stopped = f"a compaction failed ({error})"
            raise self._translate(error) from error
        except MemoryError:
            raise StorageError(
                f"there is too little memory to compact {self.name}, which was left as it is. "
                "A backup is compact too, and needs little."
            ) from None
        finally:
            self._end_turn()

    def close(self) -> None:
        with _connecting:
            self._closed = True
            self._disconnect()
            _engines.discard(self)
        if self._remove_files:
            self._remove_files()

    def _open(self, key: Key | None, create: bool) -> None:
        salt = None
        if key is not None:
            salt = salt_of(self._path)
            self._cipher = key.cipher(salt or os.urandom(SALT_BYTES))
        try:
            with _connecting:
                link = first_link(
                    self._path,
                    self._cipher,
                    create=create,
                    durable=self._durable,
                    patience=self._timeout,
                )
                self._links.add(link)
                self._idle.append(link)
                _engines.add(self)
        except WrongKey:
            if key is None or salt_of(self._path) == salt:
                raise
            self._open(key, create)  # Another process made the file first, with a salt of its own.

    def _scratch_file(self) -> Path:
        """A file for ":memory:". In SQLite's own memory mode a reader would block the writer."""
        import tempfile

        folder = tempfile.mkdtemp(prefix="facetdb-")
        self._remove_files = weakref.finalize(self, _remove_folder, folder, os.getpid())
        return Path(folder, "memory.facet")

    def _take_turn(self, patience: float) -> None:
        if not waiting.acquire(self._turn, patience):
            raise self._busy()
        if self._stopped:  # Perhaps by the writer that this one waited for.
            self._turn.release()
            raise StorageError(f"writing has stopped since {self._stopped}; reopen the database")
        self._writing_thread = threading.get_ident()

    def _end_turn(self) -> None:
        if self._must_recover:
            self._force_recovery()
        self._writing_thread = None
        self._turn.release()

    def _borrow(self) -> Link:
        try:
            return self._idle.pop()
        except IndexError:
            return self._connect()

    def _connect(self) -> Link:
        with _connecting:
            if self._closed:
                raise UsageError("the database is closed")
            try:
                link = Link(self._path, self._cipher, durable=self._durable, patience=self._timeout)
            except apsw.Error as error:
                raise self._translate(error) from error
            self._links.add(link)
            link.keeps_wal = self._keeps_wal
            return link

    def _give_back(self, link: Link) -> None:
        if link.closed or len(self._idle) >= _IDLE_LINKS:
            link.close()
            self._links.discard(link)
        else:
            self._idle.append(link)

    def _disconnect(self) -> None:
        _close_all(self._links)
        self._idle.clear()

    def _checkpoint_if_due(self, link: Link) -> None:
        """Copy the WAL into the file, and try less often while a snapshot prevents it."""
        pages = link.wal_pages
        if pages < self._wal_pages:
            self._checkpoint_at, self._wasted_pages = _CHECKPOINT_PAGES, 0
        self._wal_pages = pages
        if pages < self._checkpoint_at:
            return
        self._checkpoint_at = pages + max(_CHECKPOINT_PAGES, pages // 4)
        self._checkpoint(link, apsw.SQLITE_CHECKPOINT_PASSIVE, _RESTART_PATIENCE)
        self._is_held_up = pages >= _RESTART_PAGES and not self._checkpoint(
            link, apsw.SQLITE_CHECKPOINT_TRUNCATE, _RESTART_PATIENCE
        )

    def _restart_wal(self, prepare: Callable[[], None]) -> None:
        """Between commits. If it fails, the next checkpoint says when to try again."""
        if not self._turn.acquire(blocking=False):
            return
        try:
            self._writing_thread = threading.get_ident()
            self._is_held_up, self._wasted_pages = False, 0
            prepare()
            link = self._borrow()
            with link.lock:
                self._checkpoint(link, apsw.SQLITE_CHECKPOINT_TRUNCATE, _RESTART_PATIENCE)
            self._give_back(link)
        finally:
            self._end_turn()

    def _checkpoint(self, link: Link, mode: int, patience: float) -> bool:
        """Writers wait while this waits for readers, and a reader may be waiting to write."""
        if self._stopped:
            return False
        link.patience = patience
        try:
            _, self._wasted_pages = link.connection.wal_checkpoint(mode=mode)
        except apsw.IOError as error:
            self._must_recover = True
            for engine in self._sharing():  # At once: a `close` may be waiting for this link.
                engine._stopped, engine._keeps_wal = f"a checkpoint failed ({error})", True
                for each in list(engine._links):
                    each.keeps_wal = True
            return False
        except apsw.Error:
            return False  # The commit is safe in the WAL, and the next one copies the same pages.
        finally:
            link.patience = self._timeout
        return True

    def _force_recovery(self) -> None:
        """Close all of this process's connections to the file, which keep its WAL.

        After a failed sync the kernel may have dropped pages that an earlier, partial checkpoint
        copied. SQLite takes those from the WAL again only when a first connection recovers it.
        """
        with _connecting:
            self._must_recover = False
            for engine in self._sharing():
                engine._disconnect()

    def _sharing(self) -> list["SQLiteEngine"]:
        return [engine for engine in _engines.copy() if engine._path == self._path]

    def _translate(self, error: apsw.Error) -> Exception:
        if isinstance(error, apsw.ConnectionClosedError | apsw.CursorClosedError):
            return UsageError("the database is closed") if self._closed else SnapshotLost()
        if isinstance(error, apsw.ConstraintError):
            return Conflict("another commit took a key that this transaction was adding")
        if isinstance(error, apsw.BusyError):
            return self._busy()
        if isinstance(error, apsw.CorruptError | apsw.NotADBError):
            return Corrupt(f"{self.name} is damaged ({error}); restore it from a backup")
        if isinstance(error, apsw.FullError):
            return StorageError(f"the disk under {self.name} is full. Nothing was written.")
        if isinstance(error, apsw.CantOpenError) and _lacks_descriptors():
            return StorageError(
                f"cannot use {self.name}: the process has too many open files. End some "
                "transactions or cursors, which take two each, or raise `ulimit -n`."
            )
        return StorageError(f"{self.name}: {error}")

    def _busy(self) -> Busy:
        return Busy(
            f"another writer has kept {self.name} for more than {self._timeout:g} s. Nothing was "
            "written; try again, or open the database with a longer timeout."
        )


class SQLiteSession:
    __slots__ = ("_engine", "_has_turn", "_link", "_process", "movable", "writable")

    def __init__(self, engine: SQLiteEngine, write: bool) -> None:
        self._engine = engine
        self._link: Link | None = None
        self._process = _process
        self.writable = self._has_turn = write
        self.movable = False

    def start(self, patience: float) -> None:
        while True:
            self._link = link = self._engine._borrow()
            link.patience = patience
            try:
                self.query("BEGIN IMMEDIATE" if self.writable else "BEGIN")
            except SnapshotLost:  # A fork closed the link just after it left the pool.
                continue
            finally:
                link.patience = self._engine._timeout
            return

    def query(
        self,
        statement: str,
        parameters: Sequence[Any] = (),
        take: Callable[[apsw.Cursor], list[Any]] = apsw.Cursor.fetchall,
    ) -> list[Any]:
        link = self._link
        if link is None:
            raise SnapshotLost
        try:
            with link.lock:
                return take(link.cursor.execute(statement, parameters))
        except apsw.Error as error:
            raise self._engine._translate(error) from error

    def get(self, key: bytes) -> bytes | None:
        rows = self.query(sql.GET, (key,))
        return rows[0][0] if rows else None

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return dict(self.query(sql.GET_MANY, (apsw.carray(tuple(keys)),))) if keys else {}

    def get_small(self, keys: Sequence[bytes]) -> dict[bytes, bytes | None]:
        known: dict[bytes, bytes | None] = dict.fromkeys(keys)
        for key, value in self.query(sql.GET_INLINE, (apsw.carray(tuple(known)),)) if keys else ():
            if value is None:
                del known[key]
            else:
                known[key] = value
        return known

    def scan(self, start: bytes, end: bytes, reverse: bool, limit: int | None) -> list[Pair]:
        return self.query(sql.SCANS[reverse], (start, end, -1 if limit is None else limit))

    def scan_many(self, ranges: Sequence[Pair], limit: int) -> list[list[Pair]]:
        return [self.query(sql.SCANS[False], (start, end, limit)) for start, end in ranges]

    def measure(self, start: bytes, end: bytes) -> tuple[int, int]:
        [(keys, size)] = self.query(sql.MEASURE, (start, end))
        return keys, int(size)

    def write(self, batch: Batch) -> None:
        link = self._link
        if link is None:
            raise SnapshotLost
        try:
            with link.lock:
                sql.write(link.cursor, batch)
        except apsw.Error as error:
            raise self._engine._translate(error) from error

    def position(self) -> Position:
        [row] = self.query("SELECT number, stamp FROM log ORDER BY number DESC LIMIT 1")
        return Position(*row)

    def stamp_at(self, number: int) -> bytes | None:
        rows = self.query("SELECT stamp FROM log WHERE number = ?", (number,))
        return rows[0][0] if rows else None

    def read_log(self, after: int, limit: int) -> list[LogRow]:
        return self.query(sql.READ_LOG, (after, limit), sql.log_page)

    def weigh_log(self, after: int, limit: int) -> list[tuple[int, int]]:
        return self.query(sql.WEIGH_LOG, (after, limit))

    def trim_log(self, before: int, below: int, keep: int, limit: int) -> int:
        return len(self.query(f"{sql.TRIM} RETURNING 1", (before, below, keep, limit)))

    def commit(self) -> None:
        link, engine = self._link, self._engine
        try:
            if link is None:
                raise SnapshotLost
            if self.writable:
                with link.lock:
                    link.cursor.execute("COMMIT")
                    engine._checkpoint_if_due(link)
        except apsw.IOError as error:
            # The kernel may have dropped the unsynced pages and will not report it again.
            engine._stopped = f"a commit failed ({error})"
            raise CommitUnknown(
                f"{engine.name}: {error} during a commit, which may or may not be on the disk. "
                "Reopen the database to find out, and to write again."
            ) from error
        except apsw.Error as error:
            raise engine._translate(error) from error
        finally:
            self.rollback()

    def rollback(self) -> None:
        link = self._link
        try:
            if link is not None and self._process is _process:
                with link.lock:
                    self._link = None
                    try:
                        if link.connection.in_transaction:
                            link.cursor.execute("ROLLBACK")
                    except apsw.Error:
                        link.close()
                self._engine._give_back(link)
        finally:
            if self._has_turn and self._process is _process:
                self._has_turn = False
                self._engine._end_turn()

    def suspend(self) -> None:
        link = self._link
        if link is not None:
            with link.lock:
                if self._link is link:
                    link.close()


def _lacks_descriptors() -> bool:
    """Whether there are fewer than the three that a connection may need."""
    with ExitStack() as opened:
        try:
            for _ in range(3):
                opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            return error.errno in (errno.EMFILE, errno.ENFILE)
    return False


def _close_all(links: set[Link]) -> None:
    for link in list(links):
        link.close()
    links.clear()


def _remove_folder(folder: str, owner: int) -> None:
    import shutil

    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


_engines: weakref.WeakSet[SQLiteEngine] = weakref.WeakSet()
_connecting = threading.RLock()
"""Held to open a connection, and across a fork so that none is opened."""
_forking = threading.Lock()
_held_for_fork = ExitStack()
_process = object()
"""Replaced in a child, so that inherited sessions leave the child's pool and mutex alone."""


def _before_fork() -> None:
    _forking.acquire()
    with _connecting:
        engines = list(_engines)
    for engine in engines:
        # Let another thread finish its write. Should it not, its session is lost like the rest.
        writing_here = engine._writing_thread == threading.get_ident()
        if not writing_here and engine._turn.acquire(timeout=engine._timeout):
            _held_for_fork.callback(engine._turn.release)
    _held_for_fork.enter_context(_connecting)
    for engine in _engines:
        engine._disconnect()


def _after_fork_in_parent() -> None:
    _held_for_fork.close()
    _forking.release()


def _after_fork_in_child() -> None:
    global _process, _connecting
    _process, _connecting = object(), threading.RLock()
    _held_for_fork.pop_all()
    _forking.release()
    for engine in _engines:
        engine._turn, engine._writing_thread = threading.Lock(), None
        engine._idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
