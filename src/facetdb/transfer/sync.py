"""Reconciling one bucket in two databases, by walking their hash trees together.

The walk goes depth first, and only into nodes that differ. What lies beneath a node that one side
lacks is sent as it is. In a leaf that both have, the keys' digests are compared, and then their
clocks, so a value moves only to a side that has not heard of it.

Joining states is idempotent and commutative, and each batch is a commit. So nothing is remembered
between runs, and neither a failure nor a writer can do harm. A write that is made meanwhile moves
now or the next time.
"""

from __future__ import annotations

import heapq
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import Any, NamedTuple, Protocol

from facetdb.core.runners import Autocommit
from facetdb.core.security.gate import spelled
from facetdb.errors import InvalidArgument, NotFound
from facetdb.models.buckets import exchange, states, store
from facetdb.models.buckets.exchange import BATCH_KEYS, LEVELS, MAX_NODES

Progress = Callable[[str, int, float | None], None]
"""Is told what is being done, the keys changed so far, and the share of the work that is done."""


class SyncReport(NamedTuple):
    sent: int
    """The keys that changed in the second database. A deleted key counts too."""
    received: int
    """Those that changed in the first."""
    size: int
    """The bytes of the keys and versions that moved, both ways."""


class Side(Protocol):
    name: str

    def take(self, step: str, namespace: str, bucket: str, arguments: list[Any]) -> Any:
        """One of `exchange.STEPS`."""


class Opened:
    """A side that this process has open."""

    def __init__(self, runner: Autocommit) -> None:
        self._runner, self.name = runner, runner.store.name

    def take(self, step: str, namespace: str, bucket: str, arguments: list[Any]) -> Any:
        run = self._runner.write if exchange.STEPS[step].writes else self._runner.survey
        return run(partial(exchange.take, step, namespace, bucket, arguments))


def sync(
    first: Side, second: Side, namespace: str, bucket: str, progress: Progress | None = None
) -> SyncReport:
    one, other = _Party(first, namespace, bucket), _Party(second, namespace, bucket)
    definitions = one.ask("describe"), other.ask("describe")
    if not any(definitions):
        raise NotFound(
            f"neither {first.name} nor {second.name} has a bucket named "
            f"{bucket if namespace == 'main' else spelled(namespace, bucket)}"
        )
    for party, its, theirs in zip((one, other), definitions, reversed(definitions), strict=True):
        if its is None:
            party.ask("create", *theirs)
    one.ask("mark", mark := os.urandom(16))
    if other.ask("marked") == mark:
        raise InvalidArgument(
            f"{first.name} and {second.name} are the same database; a sync needs two"
        )
    _Walk(one, other, progress).descend(0, [0])
    return SyncReport(other.changed, one.changed, one.size + other.size)


class _Party:
    def __init__(self, side: Side, namespace: str, bucket: str) -> None:
        self._side, self._bucket = side, (namespace, bucket)
        self.changed = self.size = 0

    def ask(self, step: str, *arguments: Any) -> Any:
        return self._side.take(step, *self._bucket, list(arguments))

    def beneath(self, step: str, bits: int, nodes: list[int]) -> Iterator[list[Any]]:
        """The pages of a step that takes nodes."""
        after, more = None, bool(nodes)
        while more:
            page, more = self.ask(step, bits, nodes, after)
            if not page:
                return
            yield page
            after = page[-1][0]

    def of(self, step: str, keys: list[str]) -> Iterator[list[Any]]:
        """The pages of a step that takes keys."""
        while keys and (page := self.ask(step, keys)[0]):
            yield page
            keys = keys[len(page) :]


class _Walk:
    def __init__(self, one: _Party, other: _Party, progress: Progress | None) -> None:
        self._one, self._other, self._progress = one, other, progress

    def descend(self, bits: int, parents: list[int]) -> None:
        """Reconcile what lies beneath some nodes of one level."""
        one, other = self._one, self._other
        finer = LEVELS[LEVELS.index(bits) + 1]
        fork = 1 << finer - bits
        nodes = [parent * fork + child for parent in parents for child in range(fork)]
        ours, theirs = (party.ask("children", bits, parents) for party in (one, other))
        differing = [row for row in zip(nodes, ours, theirs, strict=True) if row[1] != row[2]]
        self._move(one.beneath("within", finer, [n for n, _, b in differing if not b]), other)
        self._move(other.beneath("within", finer, [n for n, a, _ in differing if not a]), one)
        shared = [node for node, a, b in differing if a and b]
        if finer == LEVELS[-1]:
            self._compare(shared)
        else:
            for at in range(0, len(shared), MAX_NODES):
                self.descend(finer, shared[at : at + MAX_NODES])

    def _compare(self, leaves: list[int]) -> None:
        one, other = self._one, self._other
        differences = self._differences(leaves)
        while batch := list(islice(differences, BATCH_KEYS)):
            outward = [key for key, holders in batch if holders == [one]]
            inward = [key for key, holders in batch if holders == [other]]
            shared = [key for key, holders in batch if len(holders) == 2]
            outlines = (_outlines(party, shared) for party in (one, other))
            for key, ours, theirs in zip(shared, *outlines, strict=True):
                joined = ours.joined(theirs)
                outward += [key] * (joined != theirs)
                inward += [key] * (joined != ours)
            self._move(one.of("states", outward), other)
            self._move(other.of("states", inward), one)

    def _differences(self, leaves: list[int]) -> Iterator[tuple[str, list[_Party]]]:
        """The keys whose states differ, each with those who have it."""

        def listed(party: _Party) -> Iterator[tuple[str, int, _Party]]:
            for page in party.beneath("digests", LEVELS[-1], leaves):
                yield from ((key, digest, party) for key, digest in page)

        both = heapq.merge(
            listed(self._one), listed(self._other), key=lambda row: (store.leaf_of(row[0]), row[0])
        )
        for key, group in groupby(both, lambda row: row[0]):
            rows = list(group)
            if len(rows) == 1 or rows[0][1] != rows[1][1]:
                yield key, [party for _, _, party in rows]

    def _move(self, pages: Iterator[Sequence[Any]], to: _Party) -> None:
        for page in pages:
            to.changed += to.ask("absorb", page)
            to.size += sum(len(key.encode()) + len(encoded) for key, encoded in page)
            if self._progress is not None:
                self._progress("Syncing", self._one.changed + self._other.changed, None)


def _outlines(party: _Party, keys: list[str]) -> Iterator[states.State]:
    for page in party.of("outlines", keys):
        yield from (states.received(encoded, is_outline=True) for _, encoded in page)
