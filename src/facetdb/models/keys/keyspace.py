"""The numbered databases: every key's head, and the elements of the values too large for one.

    (kv, HEADS,    database, slot, name)  -> a head; see `heads` and `slots`
    (kv, ELEMENTS, value id)              -> empty; reserves the id
    (kv, ELEMENTS, value id, part, ...)   -> an element

Elements know neither the name nor the database of their key, so RENAME and MOVE move only the
head. A kind numbers the parts of its values, and gives each the order in which it is read. What
is looked up by name and walked by a cursor goes on with (slot, name), as in `fields`. What has an
order of its own, such as a position, a score or a stream id, goes on with that.

Invariants:
- A commit that changes a key's elements writes its head, in the same entry of the change log.
- A head that expires is in `core.expiry` at that time. From then on no command sees it.
- A value id belongs to exactly one head, or else is in `core.expiry` to be reclaimed.

Keys are not counted, since every writer would write the count: DBSIZE has the engine count them.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from facetdb.core import catalog, expiry
from facetdb.core.access import Privilege
from facetdb.core.catalog import Container
from facetdb.core.security import gate
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import pack_int, prefix_end
from facetdb.models.keys import elements, events, heads, slots
from facetdb.models.keys.heads import NEVER, Head, Kind
from facetdb.models.keys.replies import wrong_type

if TYPE_CHECKING:
    from facetdb.models.keys.veil import KeyVeil

Changes = Mapping[bytes, bytes | None]

NAMESPACE = "kv"
DATABASES = 16

HEADS = 0

_SPACE = catalog.SHARED[NAMESPACE].space(HEADS)
PREFIXES = [_SPACE + pack_int(number) for number in range(DATABASES)]
"""The prefix of each database's heads."""


class Keyspace:
    """One database as one command sees it. It remembers heads, so make one for each command."""

    __slots__ = ("_key", "_name", "_stored", "container", "may_wait", "number", "prefix", "txn")

    def __init__(
        self,
        txn: Transaction,
        container: Container,
        number: int,
        name: bytes | None = None,
        key: bytes = b"",
    ) -> None:
        """`key` is that of `name`, if the caller has worked it out already."""
        self.txn = txn
        self.container = container
        self.number = number
        self.prefix = PREFIXES[number]
        self._stored: dict[bytes, Head | None] = {}
        self._name, self._key = name, key
        self.may_wait = False
        """Whether the client will wait, should its command be blocked."""

    def database(self, number: int) -> Keyspace:
        return self if number == self.number else self.fresh(number)

    def fresh(self, number: int) -> Keyspace:
        """One for the same command that remembers no heads."""
        return Keyspace(self.txn, self.container, number)

    def require(self, privilege: Privilege, name: bytes | None = None) -> None:
        """Ask for a privilege that only one option of a command needs, perhaps on one key."""
        if (veil := veil_of(open_(self.txn, (privilege,)))) and name is not None:
            veil.require(self.txn, (privilege,), name)

    def awaited(self, names: Sequence[bytes]) -> list[bytes]:
        """The keys of the heads that a client who waits for these names, or watches them, heeds."""
        return [slots.key_of(self.prefix, name) for name in names]

    def key_of(self, name: bytes) -> bytes:
        """The key under which a name's head is stored."""
        if name is not self._name:  # A command usually reads one head, and then writes it.
            self._name, self._key = name, slots.key_of(self.prefix, name)
        return self._key

    def notify(self, kind: str, event: bytes, name: bytes) -> None:
        """Publish a keyspace notification, if its class, from `events`, is turned on."""
        if self.container.definition and kind in self.container.derived(events.settings).classes:
            events.notify(self.txn, self.container, self.number, event, name)

    # Reading

    def find(self, name: bytes) -> Head | None:
        """The head of a key of any kind, unless it is missing or has expired."""
        head = self._load(name)
        return None if head is None or NEVER < head.expires <= self.txn.now else head

    def get(self, name: bytes, kind: Kind) -> Head | None:
        """`find`, for a command that is an error on any other kind."""
        head = self._load(name)
        if head is None or NEVER < head.expires <= self.txn.now:
            return None
        if head.kind is not kind:
            raise wrong_type()
        return head

    def find_many(self, names: Iterable[bytes]) -> list[Head | None]:
        """`find` for each name, in one read that later calls for these names do not repeat."""
        names = list(names)
        wanted = {slots.key_of(self.prefix, n): n for n in names if n not in self._stored}
        found = self.txn.get_many(wanted)
        for key, name in wanted.items():
            self._stored[name] = heads.decode(found[key]) if key in found else None
        return [self.find(name) for name in names]

    def count(self) -> int:
        span = self.prefix, prefix_end(self.prefix)
        if self.txn.buffered(*span):
            return sum(1 for _ in self._live(self._pairs()))
        due = sum(key.startswith(self.prefix) for key in expiry.keys_due(self.txn, self.txn.now))
        return self.txn.measure(*span)[0] - due

    def count_expiring(self) -> Counter[int]:
        """For each database, how many of its keys are yet to expire."""
        return self._count_by_database(expiry.keys_due(self.txn, after=self.txn.now))

    def names(self) -> Iterator[bytes]:
        return (slots.name_of(self.prefix, key) for key, _ in self._live(self._pairs()))

    def step(self, cursor: int, count: int) -> tuple[int, list[tuple[bytes, Kind]]]:
        """The next cursor, and the keys among about `count` heads from this one on."""
        cursor, pairs = slots.step(self.txn, self.prefix, cursor, count)
        return cursor, [(slots.name_of(self.prefix, k), head.kind) for k, head in self._live(pairs)]

    def random_name(self) -> bytes | None:
        live = self._live(slots.from_anywhere(self.txn, self.prefix))
        keys = [key for key, _ in islice(live, slots.SAMPLE)]
        return slots.name_of(self.prefix, slots.chance.choice(keys)) if keys else None

    # Writing

    def put(self, name: bytes, head: Head, changes: Changes | None = None) -> None:
        """Make this the key's head, and put or delete some of its elements.

        Elements that it no longer points to are discarded.
        """
        old, key = self._load(name), self.key_of(name)
        if old is None:
            slots.check_name(name)
        if old is not None and old.value_id and old.value_id != head.value_id:
            elements.discard(self.txn, self.container, old)
        if self.container.definition and self.find(name) is None:
            self._notify_if_expired(name, old)
            self.notify(events.NEW, b"new", name)
        if (expired := NEVER if old is None else old.expires) != head.expires:
            self._reschedule(key, expired, head.expires)
        if changes:
            self.txn.put_beside(key, head.encode(), changes)
        else:
            self.txn.put(key, head.encode())
        self._stored[name] = head

    def remove(self, name: bytes) -> None:
        """Delete a key, whether or not it has expired."""
        head = self._load(name)
        if head is not None:
            self._notify_if_expired(name, head)
            self._unlist(name, head)
            if head.value_id:
                elements.discard(self.txn, self.container, head)

    def set_expiry(self, name: bytes, head: Head, at: int | None) -> None:
        """Have an existing key expire at a time, which may have passed, or with None never."""
        if at is not None and at <= self.txn.now:
            self.remove(name)
            self.notify(events.GENERIC, b"del", name)
        else:
            elements.restate(self.txn, self.container, head)
            self.put(name, head._replace(expires=at or NEVER))
            self.notify(events.GENERIC, b"persist" if at is None else b"expire", name)

    def move(self, name: bytes, head: Head, target: Keyspace, new_name: bytes) -> None:
        """Put an existing key in the place of another, in this database or in `target`."""
        elements.restate(self.txn, self.container, head)
        self._unlist(name, head)
        target.remove(new_name)
        target.put(new_name, head)

    def copy(self, head: Head, name: bytes) -> None:
        self.remove(name)
        self.put(name, elements.copy(self.txn, self.container, head))

    def clear(self) -> None:
        """Delete every key. Elements go later, unless the change feed is to see them go."""
        empty = True
        for key, stored in self._pairs():
            empty = False
            self._abandon(key, heads.decode(stored))
        if not empty:
            self.txn.delete_range(self.prefix, prefix_end(self.prefix))
        self._stored.clear()

    def swap(self, other: Keyspace) -> None:
        """Exchange all keys with another database, a page of heads at a time."""
        spare = _SPACE + pack_int(DATABASES)
        for source, target in [
            (self.prefix, spare),
            (other.prefix, self.prefix),
            (spare, other.prefix),
        ]:
            for key, stored in self.txn.scan(source, prefix_end(source)):
                moved, head = target + key[len(source) :], heads.decode(stored)
                elements.restate(self.txn, self.container, head)
                self._reschedule(key, head.expires, NEVER)
                self._reschedule(moved, NEVER, head.expires)
                self.txn.delete(key)
                self.txn.put(moved, stored)
        self._stored.clear()

    def _abandon(self, key: bytes, head: Head) -> None:
        self._reschedule(key, head.expires, NEVER)
        if head.value_id:
            dispose = elements.discard if self.container.watch else elements.unlink
            dispose(self.txn, self.container, head)

    def _count_by_database(self, keys: Iterable[bytes]) -> Counter[int]:
        return Counter(_database_of(key) for key in keys if key.startswith(_SPACE))

    def _notify_if_expired(self, name: bytes, head: Head | None) -> None:
        if head is not None and NEVER < head.expires <= self.txn.now:
            self.notify(events.EXPIRED, b"expired", name)

    def _load(self, name: bytes) -> Head | None:
        if name in self._stored:
            return self._stored[name]
        stored = self.txn.get(self._key if name is self._name else self.key_of(name))
        head = self._stored[name] = None if stored is None else heads.decode(stored)
        return head

    def _pairs(self) -> Iterator[Pair]:
        return self.txn.scan(self.prefix, prefix_end(self.prefix))

    def _live(self, pairs: Iterable[Pair]) -> Iterator[tuple[bytes, Head]]:
        now = self.txn.now
        for key, stored in pairs:
            head = heads.decode(stored)
            if not NEVER < head.expires <= now:
                yield key, head

    def _unlist(self, name: bytes, head: Head) -> None:
        key = slots.key_of(self.prefix, name)
        self._reschedule(key, head.expires, NEVER)
        self.txn.delete(key)
        self._stored[name] = None

    def _reschedule(self, key: bytes, old: int, new: int) -> None:
        if old != new:
            if old != NEVER:
                expiry.cancel(self.txn, key, old)
            if new != NEVER:
                expiry.schedule(self.txn, key, new)


def open_(txn: Transaction, needs: tuple[Privilege, ...]) -> Container:
    """The container, for a command. If it has a veil, the caller must go by that; see `guard`."""
    if not needs:
        gate.require_login(txn)
    return catalog.unscreened(txn, NAMESPACE, needs)


def veil_of(container: Container) -> KeyVeil | None:
    return container.veil  # type: ignore[return-value]


def name_of(key: bytes) -> bytes:
    """The name in the key of a head, in any database."""
    return slots.name_of(PREFIXES[_database_of(key)], key)


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """Remove the head stored under `key` if its time has come."""
    stored = txn.get(key)
    if stored is not None and NEVER < (head := heads.decode(stored)).expires <= txn.now:
        keys = Keyspace(txn, container, _database_of(key))
        keys.notify(events.EXPIRED, b"expired", slots.name_of(keys.prefix, key))
        txn.delete(key)
        if head.value_id:
            elements.discard(txn, container, head)


def _database_of(key: bytes) -> int:
    return bisect_right(PREFIXES, key) - 1
