"""The `core.tallies.Port`: a model's grouped reads, on the mirrors and in the DuckDB of SQL."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from facetdb.columnar.census import Census
from facetdb.columnar.shapes import Shape
from facetdb.core import cancelling, columns
from facetdb.core.columns import fold
from facetdb.core.records import Source
from facetdb.core.security import gate
from facetdb.core.tallies import EACH, Field, Tally
from facetdb.core.transaction import Transaction
from facetdb.errors import Cancelled, Conflict, QueryError, StorageError
from facetdb.sql.duck.views import View
from facetdb.sql.names import INTERNAL, KEY_NAME
from facetdb.sql.reading.grouping import Grouping, Inexact
from facetdb.sql.reading.mirror import Costly
from facetdb.sql.reading.parts import folder_name
from facetdb.sql.reading.planner import Planners

T = TypeVar("T")

MAX_BYTES = 64 << 20
"""Of an answer, as Arrow."""

_GIVEN_UP = ("53200", "58030")
"""Out of memory, or a file has gone: the plain path then has the last word."""
_NOTHING = Shape("null", columns.VARCHAR)


def tables(
    txn: Transaction, sources: Sequence[Source], share: float, seconds: float | None
) -> list[Table] | None:
    planner = txn.store.owned(Planners).here()
    start = time.monotonic()
    deadline = None if seconds is None else start + seconds
    planner.tidy(txn)
    for source in sources:
        txn.depend_on(*source.basis)

    def read(share: float) -> list[Table]:
        views = (View(each, planner.image(txn, each, share), txn.now, True) for each in sources)
        return [Table(txn, view, deadline) for view in views]

    with suppress(Costly, StorageError, Conflict):
        with suppress(Costly):
            return read(0)  # Bounded work, which needs no timer.
        if share:
            return _in_time(None if seconds is None else start + seconds / 2, lambda: read(share))
    return None


class Table:
    def __init__(self, txn: Transaction, view: View, deadline: float | None) -> None:
        self._txn, self.view, self._deadline = txn, view, deadline
        self.name = INTERNAL, f"tallied {folder_name(view.source)}"
        self.size = sum(part.rows for part in view.image.parts) + len(view.image.fresh)

    def field(self, *path: str | None) -> Field | None:
        shape, census = self.view.image.shape, self.view.image.possible
        if fold(path[0] or "") == KEY_NAME:  # The view's column of keys has taken its name.
            return None
        for step in path:
            if shape.kind not in ("null", "list" if step is EACH else "object"):
                return None
            shape = dict(shape.parts).get(step or "", _NOTHING)
            if shape.kind == "declared":
                known = shape.type == columns.BIGINT and len(path) == 1
                return Field(self, path, "integer", frozenset({"integer"})) if known else None
            inner = census.element if step is EACH else census.fields.get(step)
            if shape.kind == "rest" or (inner is None and step is not EACH and census.closed):
                return None
            census = inner or Census()
            if shape.kind == "null" and census.facts.keys() - {("null", 0)}:
                return None  # It is in `_rest`.
        return _described(self, path, shape, census)

    def tally(self, tally: Tally) -> list[tuple[Any, ...]] | None:
        image, chosen = self.view.image, tally.keys or tally.where or tally.unnest or tally.joins
        only_counts = not chosen and {total.of for total in tally.totals} == {None}
        if only_counts and not (image.changed or self.view.source.expiry):
            return [(self.size,) * len(tally.totals)][: tally.limit]
        try:
            grouping = Grouping(self, tally)
        except Inexact:
            return None
        views = {table.name: table.view for table in grouping.tables}
        parts = [part for view in views.values() for part in view.image.parts]
        folders = {part.path.parent for part in parts if part.path}
        instances = self._txn.store.owned(Planners).here().instances
        rights = gate.require_login(self._txn)

        def run() -> list[tuple[Any, ...]] | None:
            with instances.workspace(rights, True, folders) as workspace:
                workspace.show(views)
                with cancelling.stopping(workspace.interrupt):
                    [answer] = workspace.answers(grouping.sql, grouping.params, 0)
            fits = len(answer.raw) <= tally.most and answer.raw.nbytes <= MAX_BYTES
            return grouping.rows(answer.raw) if fits else None

        return _in_time(self._deadline, run)


def _described(table: Table, path: tuple[str | None, ...], shape: Shape, census: Census) -> Field:
    facts, kind, scale = {name for name, _ in census.facts}, shape.kind, shape.type.scale
    if kind == "decimal" and "float" in facts:  # The column has their spellings, not their values.
        kind = "mixed"
    if any(name == "exponent" and size != -scale for name, size in census.facts):
        facts.add("ragged")
    return Field(table, path, kind, frozenset(facts), 10 ** census.largest("digits"), scale)


def _in_time(deadline: float | None, work: Callable[[], T]) -> T | None:
    seconds = 0 if deadline is None else max(deadline - time.monotonic(), 0.001)
    try:
        with cancelling.Cancellation(seconds):
            return work()
    except Cancelled:
        cancelling.check()
    except QueryError as error:
        if error.sqlstate not in _GIVEN_UP:
            raise
    return None
