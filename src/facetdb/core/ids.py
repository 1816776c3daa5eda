"""New ids, without a key that every writer must write.

Record ids begin with the time, so records keep their order of insertion across processes. They
are 63-bit and never shown. Sequence numbers are small enough to show to people and to JavaScript;
each process reserves them in blocks, so they have gaps and follow no order across processes.

Store a new id with `Transaction.insert`, which fails the commit rather than overwrite a record.
"""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress
from itertools import repeat
from typing import TYPE_CHECKING

from facetdb.core.layout import SEQUENCES
from facetdb.core.reading import UNBOUNDED
from facetdb.core.tuples import pack, pack_int, unpack_int
from facetdb.engine.contract import Engine, SnapshotLost
from facetdb.errors import Error

if TYPE_CHECKING:
    from facetdb.core.transaction import Transaction

_FIRST_BLOCK, _MAX_BLOCK = 32, 1 << 16
_MAX_SERIAL_BLOCK, _BRISK_SECONDS = 1024, 1.0


class Ids:
    """One process's supply of ids for one database."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next_record = 0
        self._blocks: dict[str, range] = {}
        self._block_size = _FIRST_BLOCK
        self._paces: dict[str, tuple[int, float]] = {}
        """For each sequence of `serial`, the size of its last block, and when that was taken."""
        self._reserving = threading.Lock()

    def records(self, count: int) -> range:
        # The random byte separates processes whose clock counts only microseconds.
        now = time.time_ns() ^ os.urandom(1)[0]
        with self._lock:
            first = max(now, self._next_record)
            self._next_record = first + count
        return range(first, first + count)

    def numbers(self, txn: Transaction, sequence: str, count: int) -> range:
        """`count` consecutive numbers, from 1 up, that no commit has used or will use."""
        with self._lock:
            taken = _take(self._blocks, sequence, count)
        if taken is not None:
            return taken
        own: dict[str, range] = txn.private.setdefault(Ids, {})
        taken = _take(own, sequence, count)
        if taken is not None:
            return taken
        self._block_size = min(self._block_size * 2, _MAX_BLOCK)
        size = count + self._block_size
        if txn.excludes_writers:
            block = self._reserve_within(txn, sequence, size, own)
            own[sequence] = block[count:]
        else:
            block = _reserve_aside(txn.store.engine, sequence, size)
            with self._lock:
                self._blocks[sequence] = block[count:]
        return block[:count]

    def serial(self, txn: Transaction, sequence: str) -> tuple[int, bool]:
        """One number, with as few gaps as may be: blocks grow only while they are used up quickly.

        Also says whether the number stays reserved if `txn` does not commit.
        """
        if (number := self._next(sequence)) is not None:
            return number, True
        txn.spend(UNBOUNDED)  # Reserving apart may wait for a writer, but never has to be undone.
        if txn.holds_write_lock:
            own: dict[str, range] = txn.private.setdefault(Ids, {})
            if not own.get(sequence):
                own[sequence] = self._reserve_within(txn, sequence, self._pace(sequence), own)
            number, own[sequence] = own[sequence][0], own[sequence][1:]
            return number, False
        with self._reserving:
            while (number := self._next(sequence)) is None:
                block = _reserve_aside(txn.store.engine, sequence, self._pace(sequence))
                with self._lock:
                    self._blocks[sequence] = block
        return number, True

    def reserved(self, txn: Transaction, sequence: str) -> int:
        """The greatest number that any process may have taken, as far as `txn` can see."""
        stored = txn.get(SEQUENCES + pack(sequence))
        seen = unpack_int(stored, 0) if stored else 1
        return max(seen, self._blocks.get(sequence, range(0)).stop) - 1

    def forget(self, txn: Transaction, sequence: str) -> None:
        """Remove a sequence whose name will never be used again."""
        txn.delete(SEQUENCES + pack(sequence))

    def give_back(self, engine: Engine) -> None:
        """Return what `serial` has not used, wherever nobody has reserved more since."""
        for sequence in list(self._paces):
            with self._lock:
                block = self._blocks.pop(sequence, None)
            if block:
                with suppress(Error, SnapshotLost):
                    key = SEQUENCES + pack(sequence)
                    engine.exchange(key, pack_int(block.stop), pack_int(block.start))

    def _next(self, sequence: str) -> int | None:
        with self._lock:
            taken = _take(self._blocks, sequence, 1)
        return None if taken is None else taken[0]

    def _pace(self, sequence: str) -> int:
        now = time.monotonic()
        size, then = self._paces.get(sequence, (0, now))
        size = min(size * 2, _MAX_SERIAL_BLOCK) if now - then < _BRISK_SECONDS else size // 2
        self._paces[sequence] = max(size, 1), now
        return max(size, 1)

    def _reserve_within(
        self, txn: Transaction, sequence: str, size: int, own: dict[str, range]
    ) -> range:
        """Reserve in `txn` itself, as no other transaction can write while it runs.

        Others may use the rest of the block only once the reservation has been committed.
        """
        if sequence not in own:

            def restate(txn: Transaction) -> None:  # A savepoint may have undone the reservation.
                txn.put(SEQUENCES + pack(sequence), pack_int(own[sequence].stop))

            def share() -> None:
                with self._lock:
                    self._blocks[sequence] = own[sequence]

            block = _reserve(txn, sequence, size, 0)
            txn.before_commit.append(restate)
            txn.after_commit.append(share)
            return block
        return _reserve(txn, sequence, size, own[sequence].stop)


def record_keys(prefix: bytes, numbers: range) -> list[bytes]:
    """`prefix + pack_int(number)` for each of some consecutive ids."""
    first = prefix + pack_int(numbers.start)
    if len(numbers) == 1:
        return [first]
    if len(prefix + pack_int(numbers.stop)) != len(first):
        return [prefix + pack_int(number) for number in numbers]
    start = int.from_bytes(first)
    return list(map(int.to_bytes, range(start, start + len(numbers)), repeat(len(first))))


def _take(blocks: dict[str, range], sequence: str, count: int) -> range | None:
    block = blocks.get(sequence)
    if block is None or len(block) < count:
        return None
    blocks[sequence] = block[count:]
    return block[:count]


def _reserve_aside(engine: Engine, sequence: str, size: int) -> range:
    key = SEQUENCES + pack(sequence)
    while True:
        with suppress(SnapshotLost):
            stored, _ = engine.glance(key, key, False)
            first = unpack_int(stored, 0) if stored else 1
            if engine.exchange(key, stored, pack_int(first + size)):
                return range(first, first + size)


def _reserve(txn: Transaction, sequence: str, size: int, at_least: int) -> range:
    key = SEQUENCES + pack(sequence)
    stored = txn.get(key)
    first = max(at_least, unpack_int(stored, 0) if stored else 1)
    txn.put(key, pack_int(first + size))
    return range(first, first + size)
