"""Unions, intersections and differences of sorted sets, and of plain sets, whose scores are 1.

An intersection or a difference walks one input and looks its members up in the others, in batches.
Scores are combined from the smallest input to the largest, as in Redis: rounding depends on it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from facetdb.core.access import DELETE, SELECT
from facetdb.core.batches import batched
from facetdb.models.keys.commands.sorted_sets import listed, store
from facetdb.models.keys.commands.table import ONE_KEY, STORING, UPSERT, command, counted
from facetdb.models.keys.doubles import double
from facetdb.models.keys.heads import SET
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds.fields import Fields
from facetdb.models.keys.kinds.scores import Item, Scores, in_order
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.replies import CommandError, Reply, syntax_error

Aggregate = Callable[[float, float], float]

_FIRST_BATCH, _MAX_BATCH = 64, 4096


class _Plain:
    """A plain set, read as a sorted one."""

    def __init__(self, keys: Keyspace, name: bytes) -> None:
        self._fields = Fields(keys, name, SET)

    def __len__(self) -> int:
        return len(self._fields)

    def items(self) -> Iterator[Item]:
        return ((member, 1.0) for member, _ in self._fields.items())

    def get_many(self, members: Iterable[bytes]) -> dict[bytes, float]:
        return dict.fromkeys(self._fields.get_many(members), 1.0)


class _Request(NamedTuple):
    keys: Keyspace
    inputs: list[Scores | _Plain]
    weights: list[float]
    aggregate: Aggregate
    with_scores: bool
    limit: int

    def smallest_first(self) -> list[tuple[Scores | _Plain, float]]:
        return sorted(zip(self.inputs, self.weights, strict=True), key=lambda pair: len(pair[0]))

    def look_up(self, source: Scores | _Plain, batch: dict[bytes, float]) -> dict[bytes, float]:
        self.keys.txn.spend(len(batch) + min(len(source), _FIRST_BATCH))
        return source.get_many(batch) if batch else {}


def _or_zero(score: float) -> float:
    return 0.0 if math.isnan(score) else score


_AGGREGATES: dict[bytes, Aggregate] = {
    b"SUM": lambda held, score: _or_zero(held + score),
    b"MIN": min,
    b"MAX": max,
}


def _inputs(keys: Keyspace, command_name: str, words: Sequence[bytes]) -> list[Scores | _Plain]:
    size = integer(words[0])
    if size < 1:
        raise CommandError(f"at least 1 input key is needed for '{command_name.lower()}' command")
    if size >= len(words):
        raise syntax_error()
    names = words[1 : 1 + size]
    return [
        _Plain(keys, name) if head and head.kind is SET else Scores(keys, name)
        for name, head in zip(names, keys.find_many(names), strict=True)
    ]


def _request(keys: Keyspace, name: str, words: Sequence[bytes], *allowed: bytes) -> _Request:
    """Read: numkeys key... and the options that are `allowed`."""
    inputs = _inputs(keys, name, words)
    request = _Request(keys, inputs, [1.0] * len(inputs), _AGGREGATES[b"SUM"], False, 0)
    lengths = {b"WEIGHTS": len(inputs), b"AGGREGATE": 1, b"WITHSCORES": 0, b"LIMIT": 1}
    at = 1 + len(inputs)
    while at < len(words):
        option = words[at].upper()
        if option not in allowed or at + lengths[option] >= len(words):
            raise syntax_error()
        request = _with_option(request, option, words[at + 1 : at + 1 + lengths[option]])
        at += 1 + lengths[option]
    return request


def _with_option(request: _Request, option: bytes, values: Sequence[bytes]) -> _Request:
    if option == b"WEIGHTS":
        return request._replace(weights=[double(v, "weight value is not a float") for v in values])
    if option == b"AGGREGATE":
        if values[0].upper() not in _AGGREGATES:
            raise syntax_error()
        return request._replace(aggregate=_AGGREGATES[values[0].upper()])
    if option == b"LIMIT":
        complaint = "LIMIT can't be negative"
        if (limit := integer(values[0], complaint)) < 0:
            raise CommandError(complaint)
        return request._replace(limit=limit)
    return request._replace(with_scores=True)


def _batches(items: Iterator[Item]) -> Iterator[dict[bytes, float]]:
    return map(dict, batched(items, _FIRST_BATCH, _MAX_BATCH))


def _union(request: _Request) -> Iterable[Item]:
    result: dict[bytes, float] = {}
    for source, weight in request.smallest_first():
        request.keys.txn.spend(len(source))
        for member, score in source.items():
            weighted, held = _or_zero(score * weight), result.get(member)
            result[member] = weighted if held is None else request.aggregate(held, weighted)
    return result.items()


def _intersection(request: _Request) -> Iterator[Item]:
    (first, first_weight), *others = request.smallest_first()
    for batch in _batches(first.items()):
        kept = {member: _or_zero(score * first_weight) for member, score in batch.items()}
        for source, weight in others:
            found = request.look_up(source, kept)
            kept = {m: request.aggregate(kept[m], score * weight) for m, score in found.items()}
        yield from kept.items()


def _difference(request: _Request) -> Iterator[Item]:
    first, *others = request.inputs
    for batch in _batches(first.items()):
        for source in others:
            for member in request.look_up(source, batch):
                del batch[member]
        yield from batch.items()


def _enter(name: str, combine: Callable[[_Request], Iterable[Item]], *options: bytes) -> None:
    """Enter a command and its twin that stores the result."""
    storing = f"{name}STORE"

    @command(name, SELECT, keys=counted(1))
    def read(keys: Keyspace, size: bytes, first: bytes, *more: bytes) -> Reply:
        request = _request(keys, name, (size, first, *more), b"WITHSCORES", *options)
        return listed(in_order(dict(combine(request))), request.with_scores)

    @command(storing, SELECT, *UPSERT, DELETE, keys=counted(2, ONE_KEY), roles=STORING)
    def write(keys: Keyspace, target: bytes, size: bytes, first: bytes, *more: bytes) -> int:
        request = _request(keys, storing, (size, first, *more), *options)
        return store(keys, target, dict(combine(request)), storing.lower().encode())


_enter("ZUNION", _union, b"WEIGHTS", b"AGGREGATE")
_enter("ZINTER", _intersection, b"WEIGHTS", b"AGGREGATE")
_enter("ZDIFF", _difference)


@command("ZINTERCARD", SELECT, keys=counted(1))
def zintercard(keys: Keyspace, size: bytes, first: bytes, *more: bytes) -> int:
    request = _request(keys, "ZINTERCARD", (size, first, *more), b"LIMIT")
    return sum(1 for _ in islice(_intersection(request), request.limit or None))
