"""One execution of a statement: its transaction, parameters, limits and counts."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from facetdb.core import cancelling
from facetdb.core.transaction import Transaction
from facetdb.models.graph.cypher.errors import OutOfTime
from facetdb.models.graph.cypher.running.view import View
from facetdb.models.graph.cypher.values import sizes

Row = list[Any]
Batch = list[Row]
"""Is never empty. Whoever is given one may change it, and its rows."""
Eval = Callable[[Row], Any]
Select = Callable[[Transaction, str, Any, float], tuple[Sequence[str], Iterable[Sequence[Any]]]]
"""Runs a SQL query with parameters, for some seconds at most, and gives its columns and rows."""

DEFAULT_SECONDS = 60.0
_LARGE = 1024


class Limit:
    """The time that a statement may take. Another thread may `cancel` it."""

    __slots__ = ("cancelled", "seconds", "stop")

    def __init__(self, seconds: float | None = DEFAULT_SECONDS) -> None:
        self.seconds = math.inf if seconds is None else seconds
        self.cancelled = False
        self.stop: Callable[[], None] | None = None

    def cancel(self) -> None:
        self.cancelled = True
        if self.stop is not None:
            self.stop()


class Run:
    __slots__ = (
        "_limit",
        "_weighed",
        "counts",
        "deadline",
        "graph",
        "held",
        "parameters",
        "profile",
        "select",
        "txn",
    )

    def __init__(self, graph: View, parameters: Mapping[str, Any], limit: Limit, select: Select):
        self.graph, self.txn = graph, graph.store.txn
        self.parameters, self.select = parameters, select
        self._limit = limit
        self.deadline = time.monotonic() + limit.seconds
        self.held = 0
        """About how many bytes its steps keep. Whoever finishes with some may put it back."""
        self._weighed: set[int] = set()
        self.counts: dict[str, int] = {}
        """What was written, under the names of Neo4j's counters."""
        self.profile: Counter[object] | None = None
        """The rows that each step has given, if they are being counted."""

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def spend(self, steps: int) -> None:
        """Account for some microseconds of work, and stop if the time is up."""
        self.txn.spend(steps)
        if self._limit.cancelled:
            raise OutOfTime("the statement was cancelled, and changed nothing")
        if time.monotonic() > self.deadline:
            raise OutOfTime(
                f"the statement ran for more than its {self._limit.seconds:g} s, so it was stopped "
                "and changed nothing. See with EXPLAIN whether it lacks an index or a bound on its "
                "paths, or give it a longer timeout."
            )

    @contextmanager
    def elsewhere(self) -> Iterator[None]:
        """Have `Limit.cancel` reach work that never calls `spend`, as in DuckDB."""
        inner = cancelling.Cancellation()
        self._limit.stop = inner.cancel
        self.spend(0)
        try:
            with cancelling.stopping(inner.cancel), inner:
                yield
        finally:
            self.spend(0)

    def hold(self, size: int) -> None:
        self.held += size
        sizes.check(self.held + self.txn.unwritten_bytes)

    def hold_rows(self, rows: Batch) -> None:
        """Judge by the last row. A large value that many rows share is counted once."""
        each, large = 80 + 8 * len(rows[-1]), 0
        for slot, value in enumerate(rows[-1]):
            if value is not None and (weight := sizes.weigh(value)) >= _LARGE:
                new = {id(row[slot]) for row in rows} - self._weighed
                self._weighed |= new
                large += weight * len(new)
            elif value is not None:
                each += weight
        self.hold(each * len(rows) + large)

    def count(self, what: str, amount: int = 1) -> None:
        if amount:
            self.counts[what] = self.counts.get(what, 0) + amount
