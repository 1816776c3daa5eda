"""Intersections, unions and differences of sets, made a batch of members at a time.

An intersection reads its smallest set and a difference its first, and each looks those members up
in the others. A union merges its sets, which are all stored in one order.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from heapq import merge
from itertools import chain, groupby, islice

from facetdb.core.access import DELETE, SELECT
from facetdb.core.batches import batched
from facetdb.models.keys import slots
from facetdb.models.keys.commands import counts
from facetdb.models.keys.commands.outcomes import finish_store
from facetdb.models.keys.commands.sets import listed
from facetdb.models.keys.commands.table import ALL_KEYS, STORING, UPSERT, command, counted
from facetdb.models.keys.events import SETS
from facetdb.models.keys.heads import SET
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds.fields import Fields, store_set
from facetdb.models.keys.replies import CommandError, Members, Reply, syntax_error

_Batches = Iterator[list[bytes]]

_STORE = (SELECT, *UPSERT, DELETE)
_BATCH = 1024
_STEPS_TO_MERGE = 2


@command("SINTER", SELECT, keys=ALL_KEYS)
def sinter(keys: Keyspace, key: bytes, *more: bytes) -> Reply:
    return Members(listed(_intersection(keys, (key, *more))))


@command("SUNION", SELECT, keys=ALL_KEYS)
def sunion(keys: Keyspace, key: bytes, *more: bytes) -> Reply:
    return Members(listed(_union(keys, (key, *more))))


@command("SDIFF", SELECT, keys=ALL_KEYS)
def sdiff(keys: Keyspace, key: bytes, *more: bytes) -> Reply:
    return Members(listed(_difference(keys, (key, *more))))


@command("SINTERSTORE", *_STORE, keys=ALL_KEYS, roles=STORING)
def sinterstore(keys: Keyspace, target: bytes, key: bytes, *more: bytes) -> int:
    return _store(keys, b"sinterstore", target, _intersection(keys, (key, *more)))


@command("SUNIONSTORE", *_STORE, keys=ALL_KEYS, roles=STORING)
def sunionstore(keys: Keyspace, target: bytes, key: bytes, *more: bytes) -> int:
    return _store(keys, b"sunionstore", target, _union(keys, (key, *more)))


@command("SDIFFSTORE", *_STORE, keys=ALL_KEYS, roles=STORING)
def sdiffstore(keys: Keyspace, target: bytes, key: bytes, *more: bytes) -> int:
    return _store(keys, b"sdiffstore", target, _difference(keys, (key, *more)))


@command("SINTERCARD", SELECT, keys=counted(1))
def sintercard(keys: Keyspace, number: bytes, first: bytes, *more: bytes) -> int:
    size, words, limit = counts.of_keys(number), (first, *more), 0
    if size > len(words):
        raise CommandError("Number of keys can't be greater than number of args")
    for at in range(size, len(words), 2):
        if words[at].upper() != b"LIMIT" or at + 1 == len(words):
            raise syntax_error()
        limit = counts.at_least(words[at + 1], 0, "LIMIT can't be negative")
    common = chain.from_iterable(_intersection(keys, words[:size]))
    return sum(1 for _ in islice(common, limit or None))


def _store(keys: Keyspace, event: bytes, target: bytes, batches: _Batches) -> int:
    return finish_store(keys, SETS, event, target, store_set(keys, target, batches))


def _intersection(keys: Keyspace, names: Sequence[bytes]) -> _Batches:
    smallest, *others = sorted(_sets(keys, names), key=len)
    return _sift(smallest, others, present=True)


def _difference(keys: Keyspace, names: Sequence[bytes]) -> _Batches:
    first, *others = _sets(keys, names)
    if names[0] in names[1:]:
        return iter(())
    return _sift(first, list(filter(None, others)), present=False)


def _union(keys: Keyspace, names: Sequence[bytes]) -> _Batches:
    order = partial(slots.key_of, b"")

    def in_order(members: Fields) -> Iterator[bytes]:
        for batch in members.names():
            keys.txn.spend(len(batch) * _STEPS_TO_MERGE)
            yield from batch if members.is_by_element else sorted(batch, key=order)

    merged = merge(*map(in_order, _sets(keys, names)), key=order)
    yield from batched((member for member, _ in groupby(merged)), _BATCH)


def _sift(source: Fields, others: Sequence[Fields], present: bool) -> _Batches:
    """The members of `source` that are in all of the others, or else in none of them."""
    for batch in source.names():
        for other in others:
            if not batch:
                break
            found = other.get_many(batch)
            batch = [member for member in batch if (member in found) is present]
        yield batch


def _sets(keys: Keyspace, names: Sequence[bytes]) -> list[Fields]:
    """Each of these sets once. Any key of another kind is an error, needed or not."""
    distinct = dict.fromkeys(names)
    keys.find_many(distinct)
    return [Fields(keys, name, SET) for name in distinct]
