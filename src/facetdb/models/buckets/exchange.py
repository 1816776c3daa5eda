"""The steps of a sync, as one database takes them. `transfer.sync` puts them in order.

Each is a transaction of its own, does a bounded amount of work, and may be repeated. Its arguments
and its result are plain values, which are the same in one process and over HTTP. The arguments come
from outside, so each step checks them.

A node of the hash tree is known by the first bits of the hash, as many as its level has.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from facetdb.core import catalog
from facetdb.core.access import DELETE, INSERT, SELECT, UPDATE
from facetdb.core.catalog import Container
from facetdb.core.layout import MAX_VALUE_BYTES
from facetdb.core.security import trail
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.errors import InvalidArgument, NotFound, Unsupported
from facetdb.models.buckets import contents, merges, states, store
from facetdb.models.buckets import definition as definitions
from facetdb.models.buckets.definition import MODEL, MOST_SIBLINGS, Definition
from facetdb.models.buckets.store import BRANCH_BITS, LEAF_BITS, Span

LEVELS = 0, 6, BRANCH_BITS, LEAF_BITS
BATCH_KEYS, BATCH_BYTES = 4096, 2 << 20
"""A batch ends with the key that reaches either."""
MAX_NODES = 256
"""How many a step takes the children of."""
MEDIA_TYPE = "application/vnd.facetdb.sync.1+msgpack"
MAX_MESSAGE = MAX_VALUE_BYTES + 16 * BATCH_BYTES
"""A batch may end with a key that has all the siblings that the engine can hold."""

Page = tuple[list[tuple[str, Any]], bool]
"""Something of each of some keys, and whether more keys may follow."""


class Step(NamedTuple):
    run: Callable[..., Any]
    """It is given the transaction, the bucket and the arguments."""
    writes: bool
    takes: tuple[type | tuple[type, ...], ...]


STEPS: dict[str, Step] = {}


def take(step: str, namespace: str, name: str, arguments: Any, txn: Transaction) -> Any:
    """Take one of the `STEPS`."""
    txn.spend(UNBOUNDED)
    run, _, takes = STEPS[step]
    bucket = admit(namespace, name, txn)
    _expect(type(arguments) is list and len(arguments) == len(takes))
    _expect(all(map(isinstance, arguments, takes)))
    return run(txn, _Named(namespace, name, bucket), *arguments)


def admit(namespace: str, name: str, txn: Transaction) -> Container | None:
    """The bucket, if there is one. It refuses unless the principal may sync it."""
    catalog.check_name(namespace, "namespace")
    catalog.check_name(name)
    bucket = catalog.lookup(txn, namespace, name, MODEL, SELECT, INSERT, UPDATE, DELETE)
    if bucket is not None and bucket.veil is not None:
        said = f"permission denied to sync {bucket}: it is hidden from you"
        raise trail.refusal(txn, said, str(bucket))
    if bucket is not None and definitions.of(bucket).ring is not None:
        raise Unsupported(
            f"{bucket} is on a Cassandra ring, and sync is only for buckets in the engine. A ring "
            "reconciles its own replicas, by hints and by repair."
        )
    return bucket


def leaves_of(bits: int, node: int) -> Span:
    return node << LEAF_BITS - bits, node + 1 << LEAF_BITS - bits


class _Named(NamedTuple):
    namespace: str
    name: str
    found: Container | None

    @property
    def bucket(self) -> Container:
        if self.found is None:
            raise NotFound(f"there is no bucket named {self.name}")
        return self.found


def _step(*takes: type | tuple[type, ...], writes: bool = False) -> Callable[[Any], None]:
    def register(run: Callable[..., Any]) -> None:
        STEPS[run.__name__.lstrip("_")] = Step(run, writes, takes)

    return register


_OPTIONAL_TEXT = str, type(None)


@_step()
def _describe(txn: Transaction, named: _Named) -> list[Any] | None:
    """What "create" takes, or None if there is no such bucket."""
    if named.found is None:
        return None
    definition = definitions.of(named.found)
    return [definition.max_siblings, definition.merge]


@_step(int, _OPTIONAL_TEXT, writes=True)
def _create(txn: Transaction, named: _Named, max_siblings: int, merge: str | None) -> None:
    _expect(1 < max_siblings <= MOST_SIBLINGS)
    merges.check(merge)
    if named.found is None:
        definition = Definition(max_siblings, merge)._asdict()
        catalog.create(txn, named.namespace, named.name, MODEL, definition)


@_step(bytes, writes=True)
def _mark(txn: Transaction, named: _Named, mark: bytes) -> None:
    """A database that shows another's new mark is that one. Nothing else tells it from a copy."""
    _expect(len(mark) <= 16)
    txn.put(named.bucket.space(store.MARK), mark)


@_step()
def _marked(txn: Transaction, named: _Named) -> bytes | None:
    return txn.get(named.bucket.space(store.MARK))


@_step(int, list)
def _children(txn: Transaction, named: _Named, bits: int, parents: list[int]) -> list[int]:
    """The digest of every child of these nodes, in order."""
    _expect(bits in LEVELS[:-1] and len(parents) <= MAX_NODES)
    finer = LEVELS[LEVELS.index(bits) + 1]
    spans = [(n << finer - bits, n + 1 << finer - bits) for n in _nodes(bits, parents)]
    found = store.digests(txn, named.bucket, finer, spans)
    return [found.get(node, 0) for span in spans for node in range(*span)]


@_step(int, list, _OPTIONAL_TEXT)
def _within(
    txn: Transaction, named: _Named, bits: int, nodes: list[int], after: str | None
) -> Page:
    """The encoded states beneath some nodes."""
    return _page(_beneath(txn, named.bucket, bits, nodes, after), lambda key, stored: stored)


@_step(int, list, _OPTIONAL_TEXT)
def _digests(
    txn: Transaction, named: _Named, bits: int, nodes: list[int], after: str | None
) -> Page:
    """The digests of those states."""
    pairs = _beneath(txn, named.bucket, bits, nodes, after)
    return _page(pairs, lambda key, stored: states.decode(stored).digest(key))


@_step(list)
def _states(txn: Transaction, named: _Named, keys: list[str]) -> Page:
    """The encoded states of the first of these keys."""
    return _page(_of(txn, named.bucket, keys), lambda key, stored: stored)


@_step(list)
def _outlines(txn: Transaction, named: _Named, keys: list[str]) -> Page:
    """The same without their contents, which is enough to tell who has news for whom."""
    pairs = _of(txn, named.bucket, keys)
    return _page(pairs, lambda key, stored: states.decode(stored).outline().encode())


@_step(list, writes=True)
def _absorb(txn: Transaction, named: _Named, pairs: list[Any]) -> int:
    """Join keys' encoded states with these, and say how many changed. No sibling is refused."""
    _expect(len(pairs) <= BATCH_KEYS)
    others = {}
    for pair in pairs:
        _expect(isinstance(pair, list | tuple) and len(pair) == 2)
        key, encoded = pair
        contents.check_key(key)
        _expect(key not in others and type(encoded) is bytes)
        others[key] = states.received(encoded)
    return store.absorb(txn, named.bucket, others)


def _beneath(
    txn: Transaction, bucket: Container, bits: int, nodes: list[int], after: str | None
) -> Iterable[tuple[str, bytes]]:
    _expect(bits in LEVELS)
    if after is not None:
        contents.check_key(after)
    return store.states_in(txn, bucket, [leaves_of(bits, n) for n in _nodes(bits, nodes)], after)


def _of(txn: Transaction, bucket: Container, keys: list[str]) -> Iterable[tuple[str, bytes]]:
    _expect(len(keys) <= BATCH_KEYS)
    for key in keys:
        contents.check_key(key)
    nothing = states.EMPTY.encode()
    return ((key, stored or nothing) for key, _, stored in store.read_many(txn, bucket, keys))


def _page(pairs: Iterable[tuple[str, bytes]], told: Callable[[str, bytes], Any]) -> Page:
    page, weight = [], 0
    for key, stored in pairs:
        page.append((key, told(key, stored)))
        weight += len(key) + len(stored)
        if len(page) == BATCH_KEYS or weight >= BATCH_BYTES:
            return page, True
    return page, False


def _nodes(bits: int, nodes: list[int]) -> list[int]:
    _expect(all(type(node) is int and 0 <= node < 1 << bits for node in nodes))
    _expect(nodes == sorted(set(nodes)))
    return nodes


def _expect(is_so: bool) -> None:
    if not is_so:
        raise InvalidArgument(
            "this step of a sync is malformed, and changed nothing. Do both sides have the same "
            "version of FacetDB?"
        )
