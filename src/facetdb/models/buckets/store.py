"""A bucket in the engine, with the hash tree by which two are compared.

    (bucket, 0) | leaf (3 bytes) | key  -> a `State`; the leaf is a hash of the key
    (bucket, 1) | branch (3 bytes)      -> the digests of its 32 leaves' states, XORed
    (bucket, 2) | leaf (3 bytes)        -> the digests of its states, XORed
    (bucket, 3)                         -> random bytes; see `exchange`
    (bucket, 4) | branch | a writer     -> its receipt: the clock of its versions in that branch

Invariant: both levels of the tree agree with the states, and a digest of 0 is not stored. The tree
has no stored root, which every writer would have to write.

A receipt is written with a version, by a transaction that saw the one before, and no sync moves it.
So a database that has a writer's latest receipt has heard of all those versions. See `actors`.
"""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from facetdb.core import values
from facetdb.core.catalog import Container
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import prefix_end, successor
from facetdb.errors import InvalidArgument
from facetdb.models.buckets import actors, clocks, states
from facetdb.models.buckets import definition as definitions
from facetdb.models.buckets.actors import Drawn, Writer
from facetdb.models.buckets.clocks import NOTHING, Seen, Version
from facetdb.models.buckets.states import DIGEST_BYTES, State

STATES, BRANCHES, LEAVES, MARK, RECEIPTS = range(5)
BRANCH_BITS, LEAF_BITS = 12, 17

Span = tuple[int, int]
"""The nodes of one level, from the first up to the second."""
ALL_LEAVES = 0, 1 << LEAF_BITS

_NODE_BYTES = 3
_FORK_BITS = LEAF_BITS - BRANCH_BITS
_FIRST_PAGE, _MAX_PAGE, _PAGE_BYTES = 16, 4096, 4 << 20
_BYTES_A_STEP = 10
"""For `spend`: a document is taken apart in Python."""


def leaf_of(key: str) -> int:
    return zlib.crc32(key.encode()) >> (32 - LEAF_BITS)


def place(bucket: Container, key: str) -> bytes:
    return _node(bucket, STATES, leaf_of(key)) + key.encode()


def key_at(bucket: Container, stored: bytes) -> str:
    return stored[SPACE_BYTES + _NODE_BYTES :].decode()


def read(txn: Transaction, bucket: Container, key: str) -> State:
    stored = txn.get(place(bucket, key))
    txn.spend(len(stored or b"") // _BYTES_A_STEP)
    return states.decode(stored)


def read_many(
    txn: Transaction, bucket: Container, keys: Sequence[str]
) -> Iterator[tuple[str, bytes, bytes | None]]:
    """Each key with its place and its encoded state. A few megabytes are held at a time."""
    done, size = 0, _FIRST_PAGE
    while page := keys[done : done + size]:
        places = [place(bucket, key) for key in page]
        stored = txn.get_many(places)
        yield from zip(page, places, map(stored.get, places), strict=True)
        done, size = done + size, _next_size(size, sum(map(len, stored.values())))


def write(txn: Transaction, bucket: Container, key: str, content: bytes | None, seen: Seen) -> Seen:
    """Supersede what was seen by a new version, or with None by nothing."""
    at = place(bucket, key)
    path = _path(bucket, leaf_of(key))
    txn.prefetch([at, *path, *(() if content is None else _receipts(txn, bucket, [key]))])
    old = states.decode(txn.get(at))
    if content is None:
        new, seen = old.without(seen), Seen(seen.clock)
    else:
        new, version = _added(txn, bucket, key, old, content, seen)
        seen = seen.then(version.lane, version.number)
    if new != old:
        txn.put(at, new.encode())
        flip = old.digest(key) ^ new.digest(key)
        for node in path:
            _flip(txn, node, txn.get(node), flip)
    return seen


def add_many(txn: Transaction, bucket: Container, contents: Mapping[str, bytes]) -> None:
    """`write` each, having seen nothing."""

    def added(key: str, old: State) -> State:
        return _added(txn, bucket, key, old, contents[key], NOTHING)[0]

    txn.prefetch(list(_receipts(txn, bucket, contents)))
    _change(txn, bucket, sorted(contents, key=leaf_of), added)


def absorb(txn: Transaction, bucket: Container, others: Mapping[str, State]) -> int:
    """Join another database's states with these, and say how many changed."""
    return _change(txn, bucket, list(others), lambda key, old: old.joined(others[key]))


def digests(
    txn: Transaction, bucket: Container, bits: int, spans: Iterable[Span]
) -> dict[int, int]:
    """Of the nodes that have any state, on the level that goes by so many bits of the hash.

    Only the leaves and the branches are stored. Coarser levels are worked out from the branches.
    """
    space, shift = (LEAVES, 0) if bits == LEAF_BITS else (BRANCHES, BRANCH_BITS - bits)
    ranges = _ranges(bucket, space, [(low << shift, high << shift) for low, high in spans])
    found = defaultdict[int, int](int)
    for page in txn.pages_within(ranges):
        for node, digest in page:
            found[int.from_bytes(node[-_NODE_BYTES:]) >> shift] ^= int.from_bytes(digest)
    return found


def states_in(
    txn: Transaction, bucket: Container, leaves: Iterable[Span], after: str | None = None
) -> Iterator[tuple[str, bytes]]:
    """The keys of some leaves, or those beyond one, with their encoded states.

    They come in the order of their leaves, and then of their bytes.
    """
    start = b"" if after is None else successor(place(bucket, after))
    ranges = [
        (max(low, start), high) for low, high in _ranges(bucket, STATES, leaves) if start < high
    ]
    done, size = 0, 1
    while some := ranges[done : done + size]:
        weight = 0
        for page in txn.pages(*some[0]) if size == 1 else txn.pages_within(some):
            for at, stored in page:
                weight += len(stored)
                yield key_at(bucket, at), stored
        done, size = done + size, _next_size(size, weight)


def check(txn: Transaction, bucket: Container) -> Iterator[str]:
    start, tree = bucket.space(STATES), defaultdict[bytes, int](int)
    for at, stored in txn.scan(start, prefix_end(start)):
        key = key_at(bucket, at)
        if at != place(bucket, key):
            yield f"the key {key!r} is not where its hash says"
        try:
            digest = states.received(stored).digest(key)
        except InvalidArgument:
            yield f"the versions of the key {key!r} are damaged"
            continue
        for node in _path(bucket, leaf_of(key)):
            tree[node] ^= digest
    held = dict(txn.scan(bucket.space(BRANCHES), prefix_end(bucket.space(LEAVES))))
    if held != {node: digest.to_bytes(DIGEST_BYTES) for node, digest in tree.items() if digest}:
        yield "its hash tree does not agree with its keys"


def _added(
    txn: Transaction, bucket: Container, key: str, old: State, content: bytes, seen: Seen
) -> tuple[State, Version]:
    rest = old.without(seen)
    staying = {each.lane for each in rest.siblings}
    if staying and len(staying) == len(old.siblings) >= definitions.of(bucket).max_siblings:
        raise definitions.crowded(bucket, key)
    drawn = _drawn(txn, bucket, key, rest.clock, staying)
    version = Version(drawn.lane, drawn.number, content)
    return rest.having(version), version


def _drawn(
    txn: Transaction, bucket: Container, key: str, clock: clocks.Clock, staying: set[int]
) -> Drawn:
    """A dot for a key that has this clock, and siblings on those lanes."""

    def is_free(lane: int, last: int) -> bool:
        return clock.get(lane, 0) <= last == proof.get(lane, 0) and lane not in staying

    writer = txn.store.local(actors.writers).of(bucket)
    if writer.goes_by_key(key):
        proof = clock
        actors.lend(txn, writer.by_key, key, drawn := writer.by_key.draw(key, is_free))
        return drawn
    at = _receipt(bucket, writer, key)
    proof = values.decode(stored) if (stored := txn.get(at)) else {}
    actors.lend(txn, writer.by_branch, at, drawn := writer.by_branch.draw(at, is_free))
    latest = list(clocks.joined([proof, {drawn.lane: drawn.number}]).items())
    txn.put(at, values.encode(dict(latest[-actors.MOST_LANES :])))
    return drawn


def _receipts(txn: Transaction, bucket: Container, keys: Iterable[str]) -> set[bytes]:
    """The places of those that this process needs to put these keys."""
    writer = txn.store.local(actors.writers).of(bucket)
    return {_receipt(bucket, writer, key) for key in keys if not writer.goes_by_key(key)}


def _receipt(bucket: Container, writer: Writer, key: str) -> bytes:
    return _node(bucket, RECEIPTS, leaf_of(key) >> _FORK_BITS) + writer.name


def _change(
    txn: Transaction, bucket: Container, keys: Sequence[str], change: Callable[[str, State], State]
) -> int:
    changed, by_leaf, by_node = 0, defaultdict[int, int](int), defaultdict[bytes, int](int)
    for key, at, stored in read_many(txn, bucket, keys):
        if (new := change(key, old := states.decode(stored))) != old:
            txn.put(at, new.encode())
            by_leaf[leaf_of(key)] ^= old.digest(key) ^ new.digest(key)
            changed += 1
    for leaf, flip in by_leaf.items():
        for node in _path(bucket, leaf):
            by_node[node] ^= flip
    held = txn.get_many(by_node)
    for node, flip in by_node.items():
        _flip(txn, node, held.get(node), flip)
    return changed


def _flip(txn: Transaction, node: bytes, held: bytes | None, flip: int) -> None:
    if digest := int.from_bytes(held or b"") ^ flip:
        txn.put(node, digest.to_bytes(DIGEST_BYTES))
    else:
        txn.delete(node)


def _next_size(size: int, weight: int) -> int:
    return max(1, min(size * 4, _MAX_PAGE, size * _PAGE_BYTES // (weight + 1)))


def _ranges(bucket: Container, space: int, spans: Iterable[Span]) -> list[Pair]:
    """Spans that touch are read as one."""
    joined: list[Span] = []
    for low, high in spans:
        joined.append((joined.pop()[0] if joined and joined[-1][1] == low else low, high))
    return [(_node(bucket, space, low), _node(bucket, space, high)) for low, high in joined]


def _path(bucket: Container, leaf: int) -> tuple[bytes, bytes]:
    return _node(bucket, BRANCHES, leaf >> _FORK_BITS), _node(bucket, LEAVES, leaf)


def _node(bucket: Container, space: int, number: int) -> bytes:
    return bucket.derived(_spaces)[space] + number.to_bytes(_NODE_BYTES)


def _spaces(bucket: Container) -> list[bytes]:
    return [bucket.space(number) for number in range(RECEIPTS + 1)]
