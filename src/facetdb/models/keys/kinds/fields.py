"""A value that maps names to bytes: a hash, or a set, whose values are all empty.

    small    head's data = MessagePack [field, value, field, value, ...], in order of insertion
    large    (kv, ELEMENTS, value id, FIELDS, slot, field) -> value

Most hashes are small, and one read then serves any command or any SQL row. One that outgrows its
head stays stored by element, so a cursor never sees its order change. No hash is empty.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter

from facetdb.core import values
from facetdb.core.catalog import Container
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import pack_int, prefix_end
from facetdb.errors import Corrupt
from facetdb.models.keys import elements, slots
from facetdb.models.keys.heads import HASH, NEVER, SET, Head, Kind, make_head
from facetdb.models.keys.keyspace import Changes, Keyspace
from facetdb.models.keys.replies import MAX_REPLY_BYTES, too_large

MAX_HEAD_BYTES = 4096
"""A write costs the engine a page of this size in any case."""

_FIELDS = pack_int(0)
_PROBE_COST = 32
"""About how many fields can be read in order for the cost of drawing one at random."""
_STEPS_TO_NAME, _STEPS_TO_WRITE, _STEPS_TO_DRAW = 2, 3, 3


def prefix_of(container: Container, head: Head) -> bytes:
    return elements.anchor(container, head.value_id) + _FIELDS


def fits_in_head(count: int, strings: Iterable[bytes]) -> bool:
    return count <= elements.FEW and sum(map(len, strings)) <= MAX_HEAD_BYTES


def in_head(head: Head) -> dict[bytes, bytes]:
    flat = iter(values.decode(head.data) if head.data else ())
    return dict(zip(flat, flat, strict=True))


def pages(txn: Transaction, container: Container, head: Head) -> Iterator[Iterable[Pair]]:
    """Every field with its value, a bounded number at a time."""
    if not head.value_id:
        txn.spend(head.length)
        yield in_head(head).items()
        return
    prefix = prefix_of(container, head)
    for page in txn.pages(prefix, prefix_end(prefix), first=min(head.length + 1, elements.FEW)):
        txn.spend(len(page) * _STEPS_TO_NAME)
        yield _named(prefix, page)


def among(container: Container, head: Head, pairs: Sequence[Pair]) -> Iterable[Pair]:
    """The fields in a head, or else in these pairs of its value."""
    return _named(prefix_of(container, head), pairs) if head.value_id else in_head(head).items()


def faults(txn: Transaction, container: Container, head: Head) -> Iterator[str]:
    flat = values.decode(head.data) if head.data else []
    if type(flat) is not list or any(type(half) is not bytes for half in flat):
        raise Corrupt("the fields in a head cannot be decoded")
    held = in_head(head)
    count, misplaced, valued = len(held), 0, any(held.values())
    if head.value_id:
        prefix = prefix_of(container, head)
        for key, value in txn.scan(prefix, prefix_end(prefix)):
            count += 1
            valued |= bool(value)
            misplaced += key != slots.key_of(prefix, slots.name_of(prefix, key))
    if valued and head.kind is SET:
        yield "is a set, but has values as a hash does"
    if misplaced:
        yield f"has {misplaced} fields in the wrong slot"
    if count != head.length:
        yield f"has {count} fields, but its head says {head.length}"
    elif not count:
        yield "is empty"


def store_set(keys: Keyspace, name: bytes, batches: Iterable[Iterable[bytes]]) -> int:
    """Replace a key of any kind by a new set and return its size, unless there are no members.

    No member may repeat. The key stays as it was until `batches` ends, so they may be read from it.
    """
    txn, container = keys.txn, keys.container
    head, waiting = Head(SET, NEVER, b""), list[bytes]()
    for batch in batches:
        waiting += batch
        if head.value_id or not fits_in_head(len(waiting), waiting):
            txn.spend(len(waiting) * _STEPS_TO_WRITE)
            value_id = head.value_id or elements.create(txn, container)
            head = head._replace(value_id=value_id, length=head.length + len(waiting))
            prefix = prefix_of(container, head)
            txn.insert_many({slots.key_of(prefix, member): b"" for member in waiting})
            waiting = []
    if waiting:
        flat = [half for member in waiting for half in (member, b"")]
        head = head._replace(data=values.encode(flat), length=len(waiting))
    if head.length:
        keys.put(name, head)
    return head.length


class Fields:
    """The fields of one key. A missing key has none, and its first write creates it."""

    __slots__ = ("_head", "_keys", "_name")

    def __init__(self, keys: Keyspace, name: bytes, kind: Kind = HASH) -> None:
        self._keys = keys
        self._name = name
        self._head = keys.get(name, kind) or Head(kind, NEVER, b"")

    def __len__(self) -> int:
        return self._head.length

    @property
    def is_by_element(self) -> bool:
        """If so, fields are read in the order of `slots.key_of`."""
        return bool(self._head.value_id)

    def get(self, field: bytes) -> bytes | None:
        if not self._head.value_id:
            return in_head(self._head).get(field)
        return self._keys.txn.get(slots.key_of(self._prefix, field))

    def get_many(self, fields: Iterable[bytes]) -> dict[bytes, bytes]:
        """The values of those fields that exist."""
        fields = list(fields)
        if not self._head.value_id:
            self._keys.txn.spend((len(fields) + len(self)) // 8)
            held = in_head(self._head)
            return {field: held[field] for field in fields if field in held}
        self._keys.txn.spend(len(fields) * _STEPS_TO_NAME)
        prefix = self._prefix
        wanted = {slots.key_of(prefix, field): field for field in fields}
        return {wanted[key]: value for key, value in self._keys.txn.get_many(wanted).items()}

    def items(self) -> Iterator[Pair]:
        return chain.from_iterable(pages(self._keys.txn, self._keys.container, self._head))

    def reply_items(self) -> list[Pair]:
        """All of them, unless they are more than a reply may hold."""
        found: list[Pair] = []
        weight = 0
        for page in pages(self._keys.txn, self._keys.container, self._head):
            found += page
            if self._head.value_id:
                weight += sum(map(len, map(itemgetter(1), page)))
                if weight > MAX_REPLY_BYTES:
                    raise too_large()
        return found

    def names(self) -> Iterator[list[bytes]]:
        """Every field without its value, a bounded number at a time."""
        for page in pages(self._keys.txn, self._keys.container, self._head):
            yield [field for field, _ in page]

    def step(self, cursor: int, count: int) -> tuple[int, Iterable[Pair]]:
        """The next cursor, and about `count` fields from this one on. A small hash is one step."""
        if not self._head.value_id:
            return 0, self.items()
        cursor, pairs = slots.step(self._keys.txn, self._prefix, cursor, count)
        self._keys.txn.spend(len(pairs) * _STEPS_TO_NAME)
        return cursor, _named(self._prefix, pairs)

    def sample(self, count: int) -> list[Pair]:
        """Up to `count` different fields, at random."""
        if count >= len(self):
            return list(self.items())
        self._keys.txn.spend(count * _STEPS_TO_DRAW)
        if self._cheaper_to_read_all(count):
            return slots.chance.sample(list(self.items()), count)
        drawn: dict[bytes, bytes] = {}
        while len(drawn) < count:
            drawn.update([self._draw()])
        return list(drawn.items())

    def choices(self, count: int) -> list[Pair]:
        """`count` fields at random, which may repeat, or none if there are none."""
        if not self:
            return []
        self._keys.txn.spend(count * _STEPS_TO_DRAW)
        if self._cheaper_to_read_all(count):
            return slots.chance.choices(list(self.items()), k=count)
        return [self._draw() for _ in range(count)]

    def update(self, changes: Mapping[bytes, bytes]) -> int:
        """Set fields, and return how many of them are new."""
        for field in changes:
            slots.check_name(field)
        before = self._head
        if before.value_id:
            stored = self._by_key(before, changes)
            self._keys.txn.spend(len(changes) * _STEPS_TO_NAME)
            added = len(stored) - len(self._keys.txn.get_many(stored))
            self._put(make_head((*before[:4], before.length + added)), stored)
        else:
            self._write_whole({**in_head(before), **changes})
        return self._head.length - before.length

    def add(self, members: Iterable[bytes]) -> int:
        """Give empty values to those fields that are missing, and return how many they are."""
        wanted, head = dict.fromkeys(members, b""), self._head
        held = self.get_many(wanted) if head.value_id else in_head(head)
        added = {member: b"" for member in wanted if member not in held}
        if added:
            slots.check_name(max(added, key=len))
            if head.value_id:
                self._write_apart(head._replace(length=head.length + len(added)), added)
            else:
                self._write_whole(held | added)
        return len(added)

    def delete(self, fields: Sequence[bytes]) -> int:
        """Delete fields, and the key with the last of them. Return how many there were."""
        doomed, head = self.get_many(fields), self._head
        if not doomed:
            return 0
        if len(doomed) == head.length:
            self._keys.remove(self._name)
            self._head = Head(head.kind, NEVER, b"")
        elif head.value_id:
            shorter = head._replace(length=head.length - len(doomed))
            self._write_apart(shorter, dict.fromkeys(doomed))
        else:
            self._write_whole({f: value for f, value in in_head(head).items() if f not in doomed})
        return len(doomed)

    @property
    def _prefix(self) -> bytes:
        return prefix_of(self._keys.container, self._head)

    def _cheaper_to_read_all(self, draws: int) -> bool:
        return not self._head.value_id or draws * _PROBE_COST >= len(self)

    def _draw(self) -> Pair:
        near = list(islice(slots.from_anywhere(self._keys.txn, self._prefix), slots.SAMPLE))
        key, value = slots.chance.choice(near)
        return slots.name_of(self._prefix, key), value

    def _write_whole(self, fields: dict[bytes, bytes]) -> None:
        kind, expires = self._head.kind, self._head.expires
        flat = list(chain.from_iterable(fields.items()))
        if fits_in_head(len(fields), flat):
            self._head = make_head((kind, expires, values.encode(flat), 0, len(fields)))
            self._keys.put(self._name, self._head)
        else:
            value_id = elements.create(self._keys.txn, self._keys.container)
            self._write_apart(Head(kind, expires, b"", value_id, len(fields)), fields)

    def _write_apart(self, head: Head, changes: Changes) -> None:
        self._put(head, self._by_key(head, changes))

    def _by_key(self, head: Head, changes: Changes) -> Changes:
        prefix = prefix_of(self._keys.container, head)
        self._keys.txn.spend(len(changes) * _STEPS_TO_WRITE)
        return {slots.key_of(prefix, field): value for field, value in changes.items()}

    def _put(self, head: Head, stored: Changes) -> None:
        self._keys.put(self._name, head, stored)
        self._head = head


def _named(prefix: bytes, pairs: Iterable[Pair]) -> list[Pair]:
    return [(slots.name_of(prefix, key), value) for key, value in pairs]
