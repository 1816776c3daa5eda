"""A plan is a sequence of steps, each a function from batches of rows to batches of rows.

A step that reads is lazy, so LIMIT stops the steps before it. One that writes is not: it is given
all of its rows at once, and has finished before the next step begins. That is why a clause sees
every write of the clauses before it, and none of those after.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from facetdb.core.batches import batched
from facetdb.core.transaction import UNBOUNDED
from facetdb.models.graph.cypher.running.run import Batch, Eval, Row, Run

T = TypeVar("T")

Batches = Iterable[Batch]
Work = Callable[[Batches, Row], Batches]
"""Its second argument is the seed: the row that its query or subquery began with."""

BATCH = 1024
_SLICE_SECONDS = 0.02


class Lead(NamedTuple):
    """How a step finds what may be many of a label or type."""

    slot: int
    pages: Callable[[Row], Iterable[list[Any]]]
    is_whole: bool
    order: Sequence[str] | None
    """They come in the order of these properties and then of their ids. None if it is unknown."""


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    detail: str
    work: Work
    writes: bool = False
    inner: Sequence[Sequence[Step]] = ()
    """The plans that it runs, for EXPLAIN."""
    choose: Callable[[Row], int] | None = None
    """Which of `inner` it would run for a row, if it runs only one."""
    in_lumps: tuple[int, Work] | None = None
    """A slot that it fills, and quicker work that fills it with a list of ids for each row."""
    lead: Lead | None = None


Plan = Sequence[Step]


def flow(plan: Plan, batches: Batches, seed: Row) -> Batches:
    run: Run = seed[0]
    base = run.held
    for step in plan:
        if step.writes:
            batches = [_gather(run, batches, base)]
        batches = step.work(batches, seed)
        if run.profile is not None:
            batches = _counted(run, step, batches)
    return batches


def from_seed(plan: Plan, seed: Row) -> Batches:
    return flow(plan, [[seed.copy()]], seed)


def in_batches(items: Iterable[T], first: int = 16, most: int = BATCH) -> Iterator[list[T]]:
    return batched(items, first, most)


def evaluated(run: Run, batch: Batch, value: Eval) -> Iterator[tuple[Batch, list[Any]]]:
    """Some rows at a time, with their values. The batch is used up.

    Rows come all at once, unless their values are slow to compute, as large ones are. So the time
    limit is kept to, and what the later steps have finished with is freed before more is made.
    """
    while True:
        values, stop = [], perf_counter() + _SLICE_SECONDS
        for row in batch:
            values.append(value(row))
            if perf_counter() > stop:
                break
        if len(values) == len(batch):
            run.spend(len(values))
            yield batch, values
            return
        run.spend(UNBOUNDED)
        yield batch[: len(values)], values
        del batch[: len(values)]


def sliced(items: list[T]) -> list[list[T]]:
    return [items[at : at + BATCH] for at in range(0, len(items), BATCH)]


def rows_of(batches: Batches) -> Iterator[Row]:
    return chain.from_iterable(batches)


def _gather(run: Run, batches: Batches, base: int) -> Batch:
    """All the rows. What the steps before have held is free once they have ended."""
    rows: Batch = []
    own = 0
    for batch in batches:
        rows += batch
        before = run.held
        if len(rows) > 1:
            run.hold_rows(batch)
        own += run.held - before
    run.held = base + own
    return rows


def _counted(run: Run, step: Step, batches: Batches) -> Batches:
    assert run.profile is not None
    run.profile[step] += 0
    for batch in batches:
        run.profile[step] += len(batch)
        yield batch
