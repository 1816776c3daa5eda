"""One execution of a statement: its transaction, parameters, limits and counts."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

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

_LARGE = 1024


class Run:
    __slots__ = (
        "_seconds",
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

    def __init__(self, graph: View, parameters: Mapping[str, Any], seconds: float, select: Select):
        self.graph, self.txn = graph, graph.store.txn
        self.parameters, self.select = parameters, select
        self._seconds = seconds
        self.deadline = time.monotonic() + seconds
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
        if time.monotonic() > self.deadline:
            raise OutOfTime(
                f"the statement ran for more than its {self._seconds:g} s, so it was stopped "
                "and changed nothing. See with EXPLAIN whether it lacks an index or a bound on its "
                "paths, or give it a longer timeout."
            )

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
