"""A bucket in the engine, with the hash tree by which two are compared.

    (bucket, 0) | leaf (3 bytes) | key  -> a `State`; the leaf is a hash of the key
    (bucket, 1) | branch (3 bytes)      -> the digests of its 32 leaves' states, XORed
    (bucket, 2) | leaf (3 bytes)        -> the digests of its states, XORed

Invariant: both levels of the tree agree with the states, and a digest of 0 is not stored. The tree
has no stored root, which every writer would have to write.
"""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from facetdb.core.catalog import Container
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end
from facetdb.models.buckets import definition as definitions
from facetdb.models.buckets import states
from facetdb.models.buckets.actors import Actor
from facetdb.models.buckets.clocks import Seen, Version
from facetdb.models.buckets.states import DIGEST_BYTES, State

STATES, BRANCHES, LEAVES = range(3)
BRANCH_BITS, LEAF_BITS = 12, 17

_NODE_BYTES = 3
_REMEMBERED_KEYS = 10_000


def leaf_of(key: str) -> int:
    return zlib.crc32(key.encode()) >> (32 - LEAF_BITS)


def place(bucket: Container, key: str) -> bytes:
    return _node(bucket, STATES, leaf_of(key)) + key.encode()


def key_at(bucket: Container, stored: bytes) -> str:
    return stored[len(bucket.space(STATES)) + _NODE_BYTES :].decode()


def read(txn: Transaction, bucket: Container, key: str) -> State:
    return states.decode(txn.get(place(bucket, key)))


def read_many(txn: Transaction, bucket: Container, keys: Collection[str]) -> dict[str, State]:
    places = {key: place(bucket, key) for key in keys}
    stored = txn.get_many(places.values())
    return {key: states.decode(stored.get(at)) for key, at in places.items()}


def write(txn: Transaction, bucket: Container, key: str, content: bytes | None, seen: Seen) -> Seen:
    """Supersede what was seen by a new version, or with None by nothing."""
    txn.prefetch([place(bucket, key), *_path(bucket, leaf_of(key))])
    old = read(txn, bucket, key)
    new = old.without(seen)
    if content is None:
        seen = Seen(seen.clock)
    else:
        if len(new.siblings) == len(old.siblings) >= definitions.of(bucket).max_siblings:
            raise definitions.crowded(bucket, key)
        actor, name = txn.store.local(_actor), (bucket.id, key)
        drawn = actor.knowingly(name, new.clock, [each.lane for each in new.siblings])
        txn.after_failure += (lambda: actor.give_back(name, drawn),)
        new = new.having(Version(drawn.lane, drawn.number, content))
        seen = seen.then(drawn.lane, drawn.number)
    _replace(txn, bucket, {key: (old, new)})
    return seen


def absorb(txn: Transaction, bucket: Container, others: Mapping[str, State]) -> dict[str, State]:
    """Join another database's states with these, and return those that changed."""
    olds = read_many(txn, bucket, others)
    return _replace(txn, bucket, {key: (old, old.joined(others[key])) for key, old in olds.items()})


def branches(txn: Transaction, bucket: Container) -> dict[int, int]:
    """The digest of each that has any state."""
    start = bucket.space(BRANCHES)
    return _digests(txn.scan(start, prefix_end(start)))


def leaves(txn: Transaction, bucket: Container, within: Iterable[int]) -> dict[int, int]:
    """The digests of the leaves of some branches."""
    shift = LEAF_BITS - BRANCH_BITS
    ranges = [
        (_node(bucket, LEAVES, n << shift), _node(bucket, LEAVES, n + 1 << shift))
        for n in sorted(within)
    ]
    return _digests(pair for page in txn.pages_within(ranges) for pair in page)


def states_in(
    txn: Transaction, bucket: Container, within: Iterable[int]
) -> Iterator[tuple[str, State]]:
    """The keys of some leaves."""
    ranges = [(_node(bucket, STATES, n), _node(bucket, STATES, n + 1)) for n in sorted(within)]
    for page in txn.pages_within(ranges):
        yield from ((key_at(bucket, at), states.decode(stored)) for at, stored in page)


def check(txn: Transaction, bucket: Container) -> Iterator[str]:
    start, tree = bucket.space(STATES), defaultdict[bytes, int](int)
    for at, stored in txn.scan(start, prefix_end(start)):
        key = key_at(bucket, at)
        if at != place(bucket, key):
            yield f"the key {key!r} is not where its hash says"
        for node in _path(bucket, leaf_of(key)):
            tree[node] ^= states.received(stored).digest(key)
    held = txn.scan(bucket.space(BRANCHES), prefix_end(bucket.space(LEAVES)))
    if {node: int.from_bytes(digest) for node, digest in held} != {
        n: d for n, d in tree.items() if d
    }:
        yield "its hash tree does not agree with its keys"


def _replace(
    txn: Transaction, bucket: Container, changes: Mapping[str, tuple[State, State]]
) -> dict[str, State]:
    changed, flips = {}, defaultdict[bytes, int](int)
    for key, (old, new) in changes.items():
        if new != old:
            txn.put(place(bucket, key), new.encode())
            changed[key], flip = new, old.digest(key) ^ new.digest(key)
            for node in _path(bucket, leaf_of(key)):
                flips[node] ^= flip
    held = txn.get_many(flips)
    for node, flip in flips.items():
        if digest := int.from_bytes(held.get(node, b"")) ^ flip:
            txn.put(node, digest.to_bytes(DIGEST_BYTES))
        else:
            txn.delete(node)
    return changed


def _path(bucket: Container, leaf: int) -> tuple[bytes, bytes]:
    return _node(bucket, BRANCHES, leaf >> LEAF_BITS - BRANCH_BITS), _node(bucket, LEAVES, leaf)


def _node(bucket: Container, space: int, number: int) -> bytes:
    return bucket.space(space) + number.to_bytes(_NODE_BYTES)


def _digests(pairs: Iterable[tuple[bytes, bytes]]) -> dict[int, int]:
    return {int.from_bytes(node[-_NODE_BYTES:]): int.from_bytes(digest) for node, digest in pairs}


def _actor(store: Store) -> Actor:
    return Actor(_REMEMBERED_KEYS)
