"""A transaction: one snapshot, a buffer of writes over it, and a record of what was read.

Every model reads and writes through this class, and leaves the commit to its caller.

An optimistic transaction commits by *moving*: it begins a writable session, which has the newest
snapshot, and checks that all it has read still holds there (see `reads`). It then could as well
have run at that moment, so the history is serializable. The same move revives a snapshot that was
ended by a fork, by a lost connection or for being idle.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

from facetdb.core import cancelling, changelog, longkeys, milestones
from facetdb.core.access import SYSTEM, Principal
from facetdb.core.attempts import Attempts
from facetdb.core.buffer import Notice, WriteBuffer
from facetdb.core.cancelling import pending
from facetdb.core.changelog import Image, Position
from facetdb.core.keyset import KeySet
from facetdb.core.layout import CATALOG_VERSION, MAX_KEY_BYTES, MAX_VALUE_BYTES, OWNER_BYTES
from facetdb.core.longkeys import STEM
from facetdb.core.milestones import Milestone
from facetdb.core.modes import APART, MOVABLE, WRITING, Mode
from facetdb.core.reading import BYTES_A_STEP as BYTES_A_STEP
from facetdb.core.reading import CALL_COST, NO_VEILS, NOTHING, UNREAD, Reading
from facetdb.core.reading import UNBOUNDED as UNBOUNDED
from facetdb.core.reading import TooLong as TooLong
from facetdb.core.reads import Reads, Rereads
from facetdb.engine.contract import Pair as Pair
from facetdb.engine.contract import Session, SnapshotLost
from facetdb.errors import Busy, Cancelled, Conflict, InvalidArgument, UsageError

if TYPE_CHECKING:
    from facetdb.core.security.veils import Screen
    from facetdb.core.store import CachedCatalog, Store

T = TypeVar("T")

SPILL_BYTES = 32 << 20
"""A one-shot operation hands its writes to the engine, uncommitted, when it has this many."""


class Restart(Exception):
    """A one-shot operation must run again: it assumed something false, or lost its snapshot."""


class LetGo(Exception):
    """A transaction has read after `let_go`."""


class Transaction(Reading):
    """Keys are full keys of any length; ranges include their start and exclude their end."""

    __slots__ = (
        "_catalog",
        "_ended",
        "_hoped",
        "_is_steady",
        "_now",
        "_process",
        "_session",
        "_spills",
        "after_commit",
        "after_failure",
        "before_commit",
        "calls",
        "opened",
        "principal",
        "private",
        "store",
        "watched",
    )

    def __init__(self, store: Store, principal: Principal, mode: Mode, spills: bool = False):
        self.store = store
        self.principal = principal
        self.watched: dict[bytes, Any] = {}
        """Owner prefixes whose writes are logged with their values and with this notice.

        The catalog fills it.
        """
        self.private: dict[Any, Any] = {}
        """State that lives as long as this transaction, under a key of its user's choosing."""
        self.opened: dict[Any, Any] | None = {}
        """For remembering what the catalog has handed out. None if it must be asked each time."""
        self.before_commit: list[Callable[[Transaction], None]] = []
        self.after_commit: list[Callable[[], None]] = []
        self.after_failure: tuple[Callable[[], None], ...] = ()
        """Called once it is certain that the transaction will never have committed."""
        self.calls = 0
        """Grows with every read of the engine, so that an idle transaction can be told."""
        self.allowance = None
        self.veils = NO_VEILS
        self._prefetched = NOTHING
        self._mode = mode
        self._hoped: tuple[bytes, ...] = ()
        """Keys claimed without looking. Inserting them at commit is what confirms that."""
        self._spills = spills
        self._is_steady = False
        self._process = store.process
        self._catalog: CachedCatalog | None = store.catalog
        self._writes = WriteBuffer()
        self._reads = None
        self._session: Session | None = None
        self._now: int | None = None
        self._ended: Exception | None = None
        if mode is not Mode.HOPEFUL:
            self._start()

    @property
    def now(self) -> int:
        """Milliseconds since 1970. Time stands still from the first time that this is asked."""
        if self._now is None:
            self._now = self.store.now()
        return self._now

    # The principal

    def act_for(self, principal: Principal) -> None:
        """Between the operations of different clients."""
        if principal.proof != self.principal.proof or self.veils:
            self.veils, self.opened = NO_VEILS, None if self._catalog is None else {}
        self.principal = principal

    @contextmanager
    def as_system(self) -> Iterator[None]:
        """Lift every veil, and have the gate allow anything. Nothing read within may be shown."""
        held = self.principal, self.veils
        self.principal = self.principal._replace(proof=SYSTEM.proof)
        self.veils, self.opened = NO_VEILS, None
        try:
            yield
        finally:
            (self.principal, self.veils), self.opened = held, None

    def _shown(self, screen: Screen, pairs: Sequence[Pair]) -> list[Pair]:
        self.spend(4 * len(pairs))
        held, self.veils = self.veils, NO_VEILS
        try:
            return screen.show(self, pairs)
        finally:
            self.veils = held

    def _permit(self, writes: Iterable[tuple[bytes, bytes | None]]) -> None:
        held, self.veils = self.veils, NO_VEILS
        try:
            for key, value in writes:
                if screen := held.get(key[:OWNER_BYTES]):
                    screen.permit(self, key, value)
        finally:
            self.veils = held

    @property
    def events(self) -> Sequence[Any]:
        """For the audit log. Like writes, they are undone with their savepoint."""
        return self._writes.events

    def add_event(self, event: Any) -> None:
        self._check_write(0, 0)
        self._writes.events.append(event)

    # Writing

    def put(self, key: bytes, value: bytes) -> None:
        if self.veils:
            self._permit([(key, value)])
        self._check_write(len(key), len(value))
        self._writes.set(key, value)

    def put_beside(self, key: bytes, value: bytes, others: Mapping[bytes, bytes | None]) -> None:
        """`put`, and put or delete others in the same log entry, even in a commit that spills."""
        if self.veils:
            self._permit([(key, value), *others.items()])
        self._check_write(len(key), len(value))
        for other, its_value in others.items():
            if len(other) > MAX_KEY_BYTES or len(its_value or b"") > BYTES_A_STEP:
                self._check_size(len(other), len(its_value or b""))
            self._writes.set(other, its_value)
        self._writes.set(key, value)

    def insert(self, key: bytes, value: bytes) -> None:
        """Put a key that should be new, such as a generated id. If not, the commit conflicts."""
        if self.veils:
            self._permit([(key, value)])
        self._check_write(len(key), len(value))
        self._writes.add(key, value)

    def insert_many(self, pairs: dict[bytes, bytes]) -> None:
        if self.veils:
            self._permit(pairs.items())
        if pairs:
            self._check_write(max(map(len, pairs)), max(map(len, pairs.values())))
            self._writes.add_many(pairs)

    def insert_sorted(self, pairs: list[Pair]) -> None:
        """`insert_many` for short keys, about in order. One that spills skips its buffer."""
        is_plain = not (self.watched or self.veils or self._writes.marked)
        if len(pairs) > _FEW_SORTED and self._spills and is_plain:
            self._check_write(0, max(map(len, map(itemgetter(1), pairs))))
            self.end_log_entry(pairs[:-1])
            pairs = pairs[-1:]  # A commit goes by its buffer to tell whether it wrote.
        self.insert_many(dict(pairs))

    def claim(self, key: bytes, value: bytes) -> bool:
        """Put a key unless it exists, and say whether it was put."""
        if self._session is None and key not in self._writes.values and len(self._hoped) < 16:
            self._hoped += (key,)
        elif self.get(key) is not None:
            return False
        self.insert(key, value)
        return True

    def delete(self, key: bytes) -> None:
        if self.veils:
            self._permit([(key, None)])
        self._check_write(0, 0)
        self._writes.set(key, None)

    def delete_range(self, start: bytes, end: bytes) -> None:
        """Delete a range within one container, unread unless it is watched or veiled."""
        owner = start[:OWNER_BYTES]
        if max(len(start), len(end)) > STEM or owner in self.watched or owner in self.veils:
            for key, _ in self.scan(start, end):
                self.delete(key)
        elif start < end:
            self._check_write(0, 0)
            self._writes.clear(start, end)

    def announce(self, owner: int, value: Any, size: int) -> None:
        """Log a notice of about `size` bytes with this commit. It is stored nowhere else."""
        self._check_write(0, size)
        self._writes.notices.append((owner, value))
        self._writes.size += size + 100

    def end_log_entry(self, inserts: Sequence[Pair] = ()) -> None:
        """In a one-shot operation, have the writes so far logged apart from those to come."""
        try:
            if self._writes or inserts:
                self._flush()
            if inserts:
                assert self._session is not None
                self._session.write(changelog.sorted_batch(inserts, self.store.now()))
        except SnapshotLost:
            self._end(_interrupted())
            raise _interrupted() from None
        except BaseException as error:  # The engine may hold half of the batch.
            self._end(error if isinstance(error, Conflict) else _ENDED)
            raise

    def atomically(self, operation: Callable[[Transaction], T]) -> T:
        """Run `operation`. If it raises, its writes are undone and this transaction may go on."""
        self._check_write(0, 0)
        self._writes.mark()
        try:
            result = operation(self)
        except BaseException:
            self._writes.undo()
            raise
        self._writes.release()
        return result

    def open_savepoint(self) -> None:
        """They nest, with each other and with `atomically`. A commit keeps those left open."""
        self._check_write(0, 0)
        self._writes.mark()

    def close_savepoint(self, *, undo: bool) -> None:
        """Close the newest. What was read since stays read."""
        (self._writes.undo if undo else self._writes.release)()

    def milestone(self) -> Milestone | None:
        """For `take_over`. None unless all that it has done is to read and write a few keys."""
        writes, so_far = self._writes, None if self._reads is None else self._reads.so_far()
        if so_far is None or self._catalog is None or self.veils or self.watched:
            return None
        if writes.clears or writes.notices or writes.events or writes.marked:
            return None
        if self.before_commit or self.after_commit or self.after_failure:
            return None
        number, reads = so_far
        if len(reads.keys) + len(reads.ranges) + len(writes.values) > milestones.MAX_KEYS:
            return None
        copied = KeySet(reads.keys, reads.ranges)
        return Milestone(number, copied, writes.values.copy(), writes.fresh.copy())

    def take_over(self, passed: Sequence[Milestone]) -> int:
        """Make the writes of the last of another's milestones that still holds, and count those."""
        if not (passed and self.holds_write_lock):
            return 0
        if count := self._ask(milestones.standing, passed, self._writes):
            self._check_write(0, 0)
            last = passed[count - 1]
            for key, value in last.values.items():
                if value is not None and key in last.fresh:
                    self._writes.add(key, value)
                else:
                    self._writes.set(key, value)
        return count

    # The catalog

    def read_catalog(self, key: bytes) -> bytes | None:
        """Read a catalog key, through a cache that lasts until the catalog changes."""
        if self._catalog is not None:
            entry: bytes | None = self._catalog[1].get(key, UNREAD)
            if entry is not UNREAD:
                if self._reads is not None:
                    self._reads.key(key, entry)
                return entry
        entry = self.get(key)
        if self._catalog is not None:
            self.store.remember(self._catalog[1], key, entry)
        return entry

    @property
    def catalog_version(self) -> object | None:
        """Stays the same object while the catalog does. None once this transaction changes it."""
        return self._catalog

    def forget_catalog(self) -> None:
        """For after its keys have been written as any others."""
        self._catalog = self.opened = None

    def write_catalog(self, key: bytes, value: bytes | None, version: bytes) -> None:
        self._check_write(0, 0)
        self.begin()
        self._catalog = self.opened = None
        self._writes.set(key, value)
        self._writes.set(CATALOG_VERSION, version)

    # The change log

    def changed_since(self, position: Position, start: bytes, end: bytes) -> KeySet | None:
        """The keys of a range that may differ between `position` and this snapshot.

        `position` may be newer than the snapshot. None means that the log cannot tell.
        """
        here = self.position()
        if here == position:
            return KeySet()
        self.spend(CALL_COST * abs(here.number - position.number))
        changed = self._ask(changelog.difference, position, here, start, end)
        if changed is None and (position.number > here.number or position.pending):
            newest = self.store.engine.begin(write=False)
            try:
                changed = changelog.difference(newest, position, here, start, end)
            except SnapshotLost:
                return None
            finally:
                newest.rollback()
        return changed

    def buffered(self, start: bytes, end: bytes) -> KeySet:
        """The keys of a range that this transaction has written over its snapshot."""
        if not self._writes:
            return KeySet()
        return KeySet(self._writes.values, self._writes.clears).within(start, end)

    def own_write(self, key: bytes) -> object:
        """Something that stays the same object until this transaction next writes the key."""
        writes = self._writes
        return writes.values.get(key, writes.cleared(key))

    def on_snapshot(self, operation: Callable[[Transaction], T]) -> T:
        """Read the bare snapshot, to fill a cache: no buffered write is seen, no read is noted."""

        def bare(_: Transaction) -> T:
            held, self._writes, self._reads = (self._writes, self._reads), WriteBuffer(), None
            try:
                return operation(self)
            finally:
                self._writes, self._reads = held

        self.position()  # Revive the snapshot now, or the operation would begin in vain.
        return self.steadily(bare)

    def steadily(self, operation: Callable[[Transaction], T]) -> T:
        """Run a reading operation on one snapshot. If that is lost, it runs again on the next.

        A transaction that cannot go on in another raises `Conflict`, as it would at any read.
        """
        if self._is_steady:
            return operation(self)
        attempts = None
        while True:
            session = self._session or self._start()
            movable, session.movable, self._is_steady = session.movable, False, True
            try:
                return operation(self)
            except SnapshotLost:
                attempts = self._pause(attempts)
            finally:
                session.movable, self._is_steady = movable, False
            self.position()

    # Life cycle

    @property
    def is_open(self) -> bool:
        return self._ended is None

    @property
    def may_write(self) -> bool:
        return self._mode in WRITING or self._mode is Mode.OPTIMISTIC

    @property
    def is_one_shot(self) -> bool:
        """Whether it is one operation's, which `Restart` has run again."""
        return self._spills

    @property
    def is_interactive(self) -> bool:
        return self._mode is Mode.OPTIMISTIC and not self._spills

    @property
    def unwritten_bytes(self) -> int:
        """About how much memory its buffered writes take."""
        return self._writes.size

    @property
    def is_current(self) -> bool:
        """Whether it is open and belongs to this process, not to the one it was forked from."""
        return self._ended is None and self._process is self.store.process

    @property
    def excludes_writers(self) -> bool:
        """Whether this transaction has, or is about to take, the only write lock."""
        if not self.store.engine.single_writer:
            return False
        return self._session is None or self._session.writable

    @property
    def holds_write_lock(self) -> bool:
        return self._session is not None and self.excludes_writers

    @property
    def unverified(self) -> bool:
        """Whether anything that was hoped for has yet to be confirmed."""
        return self._mode is Mode.HOPEFUL and (self._session is None or bool(self._hoped))

    def begin(self) -> None:
        """Take the snapshot, and any lock, now. Nothing is left to be hoped about the catalog."""
        self._ask(lambda _: None)

    def ensure_open(self) -> None:
        if self._ended is not None:
            raise type(self._ended)(*self._ended.args)
        if self._process is not self.store.process:
            raise UsageError("a transaction cannot be used after a fork; begin one in the child")

    def confirm_reads(self) -> None:
        """Raise `Conflict` if what was read has changed. A commit that writes does it anyway."""
        if self._reads is not None and not self._writes:
            try:
                self._move(write=False)
            except SnapshotLost:
                raise _interrupted() from None

    def commit(self) -> None:
        """Make the writes durable and end the transaction, also when this raises."""
        undoing = self.after_failure
        if type(self._ended) is LetGo:
            self._ended = None
        try:
            self.ensure_open()
            for action in self.before_commit:
                action(self)
            self._require_hopes_checkable()
            wrote, undoing, self.after_failure = bool(self._writes), self.after_failure, ()
            if wrote and self._reads is not None:
                self._commit_optimistically()
            elif wrote and self._session is None and not self.watched:
                assert self._catalog is not None
                batch = changelog.make_batch(self._writes, self.store.now())
                self.store.engine.apply(CATALOG_VERSION, self._catalog[0], batch)
            else:
                if wrote:
                    self._flush()
                (self._session or self._start()).commit()
        except (Busy, Cancelled, Conflict, SnapshotLost) as error:
            self.after_failure = undoing
            self.store.conflicts += isinstance(error, Conflict | SnapshotLost)
            if isinstance(error, SnapshotLost):
                raise _interrupted() from None
            raise
        finally:
            self.rollback()
        if wrote and self.principal.proof != SYSTEM.proof:
            cancelling.settle()
        for reaction in self.after_commit:
            reaction()
        if wrote:
            self.store.committed()

    def rollback(self) -> None:
        """End the transaction. Does nothing if it has ended."""
        self._end(_ENDED)
        if self.after_failure and self._process is self.store.process:
            undoing, self.after_failure = self.after_failure, ()
            for action in undoing:
                action()

    def let_go(self) -> None:
        """End a READ's snapshot ahead of its commit. Any further read raises `LetGo`.

        SQLite's WAL cannot start over under a snapshot, and a sync that lengthens it is slow.
        """
        if self._mode is Mode.READ and self.store.engine.single_writer and not self.before_commit:
            self._end(LetGo())

    def suspend(self, *, gently: bool = False) -> None:
        """From any thread, let go of the snapshot until the transaction is next used.

        `gently` leaves it alone if it could not go on in another.
        """
        session = self._session
        if session is not None and not session.writable and (session.movable or not gently):
            session.suspend()

    def _end(self, reason: Exception) -> None:
        session, self._session = self._session, None
        if self._ended is None:
            self._ended = reason
        if session is not None:
            session.rollback()

    def _start(self) -> Session:
        self.ensure_open()
        engine, mode = self.store.engine, self._mode
        write, patient, serial = mode in WRITING, mode is not Mode.PROMPT, mode not in APART
        attempts = None
        try:
            while True:
                self._session = session = engine.begin(write, patient, serial)
                session.movable = mode in MOVABLE
                try:
                    changed = self._refresh_catalog(session)
                    if mode is Mode.OPTIMISTIC:
                        single = engine.single_writer
                        self._reads = Reads(session.position()) if single else Rereads()
                    break
                except SnapshotLost:
                    session.rollback()
                    attempts = self._pause(attempts)
        except BaseException:
            self.rollback()
            raise
        if changed and mode is Mode.HOPEFUL:
            self._end(Restart())
            raise Restart
        return session

    def _refresh_catalog(self, session: Session) -> bool:
        if self._catalog is None:
            return False
        version = session.get(CATALOG_VERSION)
        if version == self._catalog[0]:
            return False
        self._catalog, self.opened = self.store.catalog_at(version), None if self.veils else {}
        return True

    def _ask(self, call: Callable[..., T], *arguments: Any) -> T:
        if pending:
            self._heed_cancel()
        self.calls += 1
        attempts = None
        try:
            while True:
                try:
                    if attempts:
                        self._move(write=False)
                    return call(self._session or self._start(), *arguments)
                except SnapshotLost:
                    if self._is_steady:
                        raise
                    attempts = self._pause(attempts)
        except (Busy, Conflict) as error:
            self._end(error)
            raise

    def _heed_cancel(self) -> None:
        if self.principal.proof != SYSTEM.proof:  # Bookkeeping must be done in any case.
            cancelling.check()

    def _pause(self, attempts: Attempts | None) -> Attempts:
        attempts = attempts or Attempts(self.store, writer=False)
        attempts.wait_or_give_up()
        return attempts

    def _move(self, write: bool) -> Session:
        """Go on in the newest snapshot, unless it contradicts what was read.

        After `SnapshotLost`, move again.
        """
        self.ensure_open()
        assert self._session is not None
        try:
            if self._reads is None and self._mode is not Mode.CURSOR:
                raise _interrupted()
            self._session.rollback()
            if not write:
                self.store.idle.make_room(self)
            self._session = session = self.store.engine.begin(write)
            session.movable = not write
            if self._reads is not None and not self._reads.hold(session, self._writes):
                raise Conflict(
                    "another commit changed data that this transaction read. Nothing was "
                    "written; run it again."
                )
            if not write or self._spills:
                self._refresh_catalog(session)
        except SnapshotLost:
            raise
        except BaseException as error:
            self._end(error if isinstance(error, Conflict) else _ENDED)
            raise
        return session

    def _commit_optimistically(self) -> None:
        attempts = None
        try:
            while True:
                try:
                    session = self._move(write=True)
                    self._write(session)
                    return session.commit()
                except SnapshotLost:
                    attempts = attempts or Attempts(self.store)
                    attempts.wait_or_give_up()
        finally:
            if attempts:
                attempts.finish()

    def _check_write(self, key_size: int, value_size: int) -> None:
        if self._ended is not None:
            self.ensure_open()
        if key_size > MAX_KEY_BYTES or value_size > BYTES_A_STEP:
            self._check_size(key_size, value_size)
        if self._writes.size > SPILL_BYTES and self._spills and not self._writes.marked:
            self.end_log_entry()

    def _check_size(self, key_size: int, value_size: int) -> None:
        if key_size > MAX_KEY_BYTES:
            raise InvalidArgument(
                f"a key or indexed value may have {MAX_KEY_BYTES:,} bytes at most"
            )
        if value_size > MAX_VALUE_BYTES:
            raise InvalidArgument(f"a value may have {MAX_VALUE_BYTES:,} bytes at most")
        self.spend(value_size // BYTES_A_STEP)

    def _require_hopes_checkable(self) -> None:
        for key in self._hoped:
            if self._writes.values.get(key) is None or self._writes.clears:
                raise Restart

    def _flush(self) -> None:
        self._require_hopes_checkable()
        session = self._session or self._start()
        if not session.writable:
            session = self._move(write=True)
            self._reads = None
        self._write(session)
        events = self._writes.events
        self._writes, self._hoped, self._prefetched = WriteBuffer(), (), NOTHING
        self._writes.events = events

    def _write(self, session: Session) -> None:
        self._heed_cancel()
        images: list[Image] = []
        notices: list[Notice] = []
        if self.watched:
            after = self._writes.values
            keys = [key for key in after if key[:OWNER_BYTES] in self.watched]
            before = longkeys.get_many(session, keys)
            images = [(key, before.get(key), after[key]) for key in keys]
            owners = dict.fromkeys(key[:OWNER_BYTES] for key in keys)
            notices = [(0, self.watched[owner]) for owner in owners]
        session.write(changelog.make_batch(self._writes, self.store.now(), images, notices))


_FEW_SORTED = 1000
_ENDED = UsageError("this transaction has ended; begin another")


def _interrupted() -> Conflict:
    return Conflict("the transaction lost its snapshot. Nothing was written; run it again.")
