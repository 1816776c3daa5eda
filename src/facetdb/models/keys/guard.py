"""The keys as a command sees them when its principal has a veil.

The command runs beneath the veil, so that it can write to a key that may not be read. Each name
that it was given is checked before it begins, so a refusal depends on no data. Any other name that
it comes upon needs SELECT, and cannot be written. Listings go through the veil.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from facetdb.core import expiry
from facetdb.core.access import DELETE, INSERT, SELECT, UPDATE
from facetdb.core.catalog import Container
from facetdb.core.layout import OWNER_BYTES
from facetdb.core.reading import NO_VEILS
from facetdb.core.transaction import Transaction
from facetdb.models.keys import heads, slots
from facetdb.models.keys.heads import Head, Kind
from facetdb.models.keys.keyspace import Changes, Keyspace
from facetdb.models.keys.veil import KeyVeil, Needs

_WRITING = frozenset((INSERT, UPDATE, DELETE))


class Guarded(Keyspace):
    """Use it in a `with` block, which puts the transaction's veils back as they were."""

    __slots__ = ("_lifted", "_usable", "_veil", "_writable")

    def __init__(self, txn: Transaction, container: Container, number: int) -> None:
        super().__init__(txn, container, number)
        assert isinstance(container.veil, KeyVeil)
        self._veil = container.veil
        self._usable: set[bytes] = set()
        self._writable: set[bytes] = set()

    def __enter__(self) -> Guarded:
        self._lifted = self.txn.veils
        if self._lifted:
            self.txn.veils = NO_VEILS
        return self

    def __exit__(self, *ignored: object) -> None:
        if self.txn.veils is not self._lifted:
            self.txn.veils = self._lifted

    def admit(self, named: Iterable[tuple[bytes, Needs]]) -> None:
        for name, needs in named:
            if not self._veil.open_to(needs)(name):
                self._veil.require(self.txn, needs, name)
            elif needs:
                self._usable.add(name)
                if not _WRITING.isdisjoint(needs):
                    self._writable.add(name)

    def fresh(self, number: int) -> Keyspace:
        other = Guarded(self.txn, self.container, number)
        other._usable, other._writable = self._usable, self._writable
        return other

    # By name

    def find_many(self, names: Iterable[bytes]) -> list[Head | None]:
        names = list(names)
        self._stored.update({name: None for name in names if not self._exists_for_us(name)})
        return super().find_many(names)

    def put(self, name: bytes, head: Head, changes: Changes | None = None) -> None:
        self._check_write(name)
        super().put(name, head, changes)

    def awaited(self, names: Sequence[bytes]) -> list[bytes]:
        return super().awaited([name for name in names if self._exists_for_us(name)])

    def _load(self, name: bytes) -> Head | None:
        return super()._load(name) if self._exists_for_us(name) else None

    def _unlist(self, name: bytes, head: Head) -> None:
        self._check_write(name)
        super()._unlist(name, head)

    def _exists_for_us(self, name: bytes) -> bool:
        if name in self._usable:
            return True
        if self._veil.hides(name):
            return False
        self._veil.require(self.txn, (SELECT,), name)
        return True

    def _check_write(self, name: bytes) -> None:
        if name not in self._writable:
            raise self._veil.refusal(self.txn, "the command would write a key that it did not name")

    # Whole databases

    def count(self) -> int:
        return sum(1 for _ in self.names())

    def count_expiring(self) -> Counter[int]:
        scheduled = expiry.keys_due(self.txn, after=self.txn.now)
        return self._count_by_database(filter(self._veil.shows, scheduled))

    def names(self) -> Iterator[bytes]:
        self._draw()
        return super().names()

    def step(self, cursor: int, count: int) -> tuple[int, list[tuple[bytes, Kind]]]:
        self._draw()
        return super().step(cursor, count)

    def random_name(self) -> bytes | None:
        self._draw()
        return super().random_name()

    def clear(self) -> None:
        """Delete the keys that may be deleted."""
        is_doomed = self._veil.open_to((DELETE,))
        for key, stored in self._pairs():
            if is_doomed(slots.name_of(self.prefix, key)):
                self._abandon(key, heads.decode(stored))
                self.txn.delete(key)
        self._stored.clear()

    def swap(self, other: Keyspace) -> None:
        raise self._veil.refusal(self.txn, "SWAPDB would move keys that are out of your reach")

    def _draw(self) -> None:
        self.txn.veils = {self.prefix[:OWNER_BYTES]: self._veil}
