"""What FacetDB needs from an engine: an ordered map and an append-only log, changed together.

Keys are at most `MAX_KEY` bytes and sort bytewise. Ranges include their start and exclude their
end. An engine may be used from any thread, and on both sides of a `fork`. It raises only
`facetdb.errors` and `SnapshotLost`.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

FORMAT_VERSION = 1
"""Covers the engine's tables and every key layout above them."""

MAX_KEY = 512
LOG_PAGE_BYTES = 4 << 20

Pair = tuple[bytes, bytes]


class SnapshotLost(Exception):
    """The session was ended from outside, or could not be serialized with those beside it.

    Nothing that it wrote was kept, and the same calls may succeed in a new session.
    """


class Batch(NamedTuple):
    """Writes, applied in the order of these fields, and the log entry that describes them."""

    clears: Sequence[Pair]
    deletes: Sequence[bytes]
    puts: Sequence[Pair]
    inserts: Sequence[Pair]
    """Like `puts`, but a key that is already there raises `Conflict`."""
    stamp: bytes
    """Random, so that it names this entry among those of every database."""
    time: int
    """Milliseconds since 1970, for trimming the log."""
    entry: bytes


class LogRow(NamedTuple):
    number: int | None
    """Consecutive, in an order that respects every dependency; None until it is assigned."""
    stamp: bytes
    entry: bytes
    time: int


def is_full(rows: Sequence[LogRow], limit: int) -> bool:
    """Whether a page of the log ended for its size, so that more entries may follow."""
    if not rows or rows[-1].number is None:
        return False
    return len(rows) >= limit or sum(len(row.entry) for row in rows) >= LOG_PAGE_BYTES


class Position(NamedTuple):
    """Which log entries a snapshot includes: those up to `number`, and the `pending` ones."""

    number: int
    stamp: bytes
    pending: frozenset[bytes] = frozenset()
    """Stamps of the visible entries that have no number yet."""

    def follows(self, other: "Position") -> bool:
        """Whether this is the later of two positions in one history."""
        return (self.number, len(self.pending)) > (other.number, len(other.pending))


class Session(Protocol):
    """One engine transaction. It reads one snapshot, and its own writes.

    It ends with `commit` or `rollback`, and is used by one thread at a time.
    """

    writable: bool
    """Whether it was begun for writing. If not, `write` and `trim_log` must not be called."""

    movable: bool
    """Whether its user can go on in another session, and so the engine may `suspend` an idle one.

    It begins false. It may be true only if it was so at the first read, and not `writable`.
    """

    def get(self, key: bytes) -> bytes | None:
        """The value, or None when the key is missing."""

    def get_many(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values of those keys that exist, in one round trip."""

    def get_small(self, keys: Sequence[bytes]) -> dict[bytes, bytes | None]:
        """`get_many`, with None for a missing key, and without values of over about 1 KB."""

    def scan(self, start: bytes, end: bytes, reverse: bool, limit: int | None) -> list[Pair]:
        """The first `limit` pairs of the range, or the last ones in descending order."""

    def scan_many(self, ranges: Sequence[Pair], limit: int) -> list[list[Pair]]:
        """The first `limit` pairs of each range, in one round trip."""

    def measure(self, start: bytes, end: bytes) -> tuple[int, int]:
        """How many keys the range has, and the bytes of those keys and their values."""

    def write(self, batch: Batch) -> None:
        """Apply a batch and append its entry. After an error only `rollback` may follow.

        The error may come from a later call instead.
        """

    def position(self) -> Position:
        """Where this snapshot stands in the log. The log is never empty.

        In a writable session this, like `read_log`, counts as reading what every commit writes.
        """

    def stamp_at(self, number: int) -> bytes | None:
        """The stamp of an entry, or None if it was trimmed or is not in this snapshot."""

    def read_log(self, after: int, limit: int) -> list[LogRow]:
        """The next numbered entries, until they make a page that `is_full`.

        If they run out before that, all unnumbered ones follow.
        """

    def weigh_log(self, after: int, limit: int) -> list[tuple[int, int]]:
        """The number and the size in bytes of each of the next numbered entries."""

    def trim_log(self, before: int, below: int, keep: int, limit: int) -> int:
        """Delete up to `limit` of the oldest entries, and return how many.

        An entry goes when its successor was written before the time `before`, or is not among
        the newest `keep`. So a position stays valid however long the database is idle. It also
        goes if its number is less than `below`.
        """

    def commit(self) -> None:
        """Make the writes durable and end the session, also when this raises.

        `CommitUnknown` is the only error after which the writes may have been kept.
        """

    def rollback(self) -> None:
        """Discard the writes and end the session. Never raises; may be repeated."""

    def suspend(self) -> None:
        """From any thread, let go of the snapshot. Later calls raise `SnapshotLost`."""


class Engine(Protocol):
    name: str
    """The target, without secrets, for messages."""

    cache_folder: Path
    """Where derived files belong. It need not exist."""

    path: Path | None
    """The database's file, if it is one."""

    single_writer: bool
    """How the engine keeps transactions serializable.

    If true, a writable session excludes other writers. If false, they run side by side, and any
    call that might break serializability raises `SnapshotLost`.
    """

    local: bool
    """Whether a call takes only this machine's time, so that an event loop may make it."""

    def begin(self, write: bool, patient: bool = True, serial: bool = True) -> Session:
        """Start a session. Raises `Busy` when another writer outlasts the timeout.

        Unless it is `patient`, a local engine does not wait for another writer at all. Unless it
        is `serial`, it may be left out of the serial order, and then burdens no one however long it
        runs. It still sees what a crash at one moment would leave, and its inserts still conflict.
        """

    def glance(self, guard: bytes, key: bytes, follow: bool) -> tuple[bytes | None, bytes | None]:
        """Read `guard` and `key` from one snapshot in one step, without a session.

        With `follow`, the value of `key` is itself a key, and that key's value is returned.
        """

    def apply(self, guard: bytes, expected: bytes | None, batch: Batch) -> None:
        """Commit a batch in one step, or raise `Conflict` if `guard` has another value."""

    def exchange(self, key: bytes, expected: bytes | None, value: bytes) -> bool:
        """Durably set a short key if it has the expected value, outside transactions and the log.

        It may say no although it did. It never makes a session fail.
        """

    def reserve_turn(self) -> None:
        """Have other threads and processes begin no write until `release_turn`, or until we die.

        This only ends starvation: nothing depends on it for being right.
        """

    def release_turn(self) -> None:
        """Does nothing unless this thread has the turn."""

    def obstacle(self) -> str | None:
        """The message for `Busy`, if sessions have lately been lost to more than contention."""

    def settle(self) -> None:
        """Give numbers to the committed log entries that lack one."""

    def relieve(self, end_snapshots: Callable[[], None]) -> None:
        """If snapshots that keep overlapping have wasted much space, end them all and free it.

        One snapshot, however long it is held, is no reason. This never waits for a writer.
        """

    def check(self) -> Iterator[str]:
        """Describe each fault in the engine's own structures."""

    def size(self) -> int:
        """The bytes that the database takes on its disk."""

    def compact(self) -> None:
        """Give unused space back to the file system. Others may have to wait meanwhile."""

    def close(self) -> None:
        """End every session. Later calls raise `UsageError`. May be repeated."""
