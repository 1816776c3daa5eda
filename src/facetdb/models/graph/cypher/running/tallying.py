"""The step that has the mirror group a whole label or type, or else runs the plain steps.

Groups come in the order in which those steps would have met them, so that nothing but time tells
which way was taken. That order is by the id of what they scan, and from a node, by the ids of the
other end and of the edge.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from facetdb.core import tallies
from facetdb.core.tallies import Field, Table, Tally, Total
from facetdb.models.graph import names
from facetdb.models.graph.adjacency import NodeId
from facetdb.models.graph.cypher.errors import CypherError
from facetdb.models.graph.cypher.running import finding, questions
from facetdb.models.graph.cypher.running.questions import Column, Doubt, Question
from facetdb.models.graph.cypher.running.run import Batch, Row, Run
from facetdb.models.graph.cypher.running.steps import Batches, Plan, Step, flow, sliced
from facetdb.models.graph.sources import GraphSource, LabelSource, NodeSource, TypeSource

Sources = dict[int, GraphSource]
"""By slot, with the edges first if there are any."""


def either(question: Question, plain: Plan) -> Step:
    """`plain` begins a query, so it is given only the seed."""

    def begun(seed: Row) -> Plan:
        first, *rest = plain
        return [*first.inner[first.choose(seed)], *rest] if first.choose else plain

    def work(batches: Batches, seed: Row) -> Batches:
        run: Run = seed[0]
        steps, rows = begun(seed), None
        # Under a veil, a profile would tell of the mirror's state, and so of hidden writes.
        if run.profile is None or run.graph.store.container.veil is None:
            rows = _answer(question, steps[0].scans, seed)
        yield from flow(steps, batches, seed) if rows is None else flow([tally], sliced(rows), seed)

    def choose(seed: Row) -> int:
        run: Run = seed[0]
        sources = _sources(question, begun(seed)[0].scans, run)
        is_shown = sources and run.graph.store.container.veil is None
        return int(bool(is_shown and tallies.is_large(run.txn, next(iter(sources.values())))))

    tally = Step("Tally", plain[-1].detail, lambda batches, seed: batches)
    return Step("Choose", "", work, inner=[plain, [tally]], choose=choose)


def _answer(question: Question, lead: int | None, seed: Row) -> Batch | None:
    run: Run = seed[0]
    if lead is None or not (sources := _sources(question, lead, run)):
        return None
    seconds = run.seconds_left / 2  # The other half is kept for the plain steps.
    if tables := tallies.mirrored(run.txn, *sources.values(), seconds=seconds):
        with suppress(Doubt):
            return _Asking(question, sources, tables).rows(lead, seed)
    return None


def _sources(question: Question, lead: int | None, run: Run) -> Sources:
    """None at all if the plain steps read little, or if the statement has written."""
    edges, store = question.edges, run.graph.store
    if lead is None or run.counts or (edges and not _leads_to_many(question, lead, run)):
        return {}
    known = run.txn.on_snapshot(lambda bare: list(names.tables(bare, store.container)))
    tables = {(kind, name): table for kind, name, table in known}
    read = {column.slot for column in question.columns() if column.name is not None}
    sources: Sources = {}
    try:
        if edges is not None:
            [type] = edges.way.types
            sources[edges.slot] = TypeSource(store.container, type, tables[names.TYPE, type])
        for slot, label in question.labels.items():
            if label is not None:
                sources[slot] = LabelSource(store.container, label, tables[names.LABEL, label])
            elif edges is None or slot in read:
                sources[slot] = NodeSource(store.container)
    except KeyError:
        return {}
    return sources


def _leads_to_many(question: Question, lead: int, run: Run) -> bool:
    """A few nodes with few edges are quicker to follow, however many edges the type has."""
    edges, found = question.edges, 0
    if edges is None or lead == edges.slot:
        return True
    way = edges.way if lead == edges.source else edges.way.reversed()
    for nodes in finding.all_nodes(question.labels[lead])(run):
        run.spend(len(nodes))
        found += len(nodes)
        for fan in chain.from_iterable(run.graph.adjacency.of(nodes, way)):
            if (found := found + len(fan.ids)) > tallies.SMALL:
                return True
        if found > tallies.SMALL:
            return True
    return False


class _Asking:
    def __init__(self, question: Question, sources: Sources, tables: Sequence[Table]) -> None:
        self._question, self._sources, self._main = question, sources, tables[0]
        self._tables = dict(zip(sources, tables, strict=True))
        edges = question.edges
        self._ends = {edges.source: "_from", edges.target: "_to"} if edges else {}

    def rows(self, lead: int, seed: Row) -> Batch:
        question, run = self._question, seed[0]
        try:
            whole = self._tally(lead, seed)
            top = questions.cut(question, whole, seed)
        except CypherError:  # The plain steps raise it, if they ever need that value.
            raise Doubt from None
        groups = top and self._main.tally(top)
        if top is None or (groups and questions.is_misranked(top, groups)):
            groups = self._main.tally(whole)
        if groups is None:
            raise Doubt
        rows: Batch = []
        for some in sliced(groups):
            run.spend(len(some) * len(question.totals))
            rows += (made := [self._row(group, seed) for group in some])
            run.hold_rows(made)
        return rows

    def _tally(self, lead: int, seed: Row) -> Tally:
        """After the question's own totals comes a count for each average."""
        question, field = self._question, self._field
        totals = [questions.total(each, field) for each in question.totals]
        averaged = [each.column for each in question.totals if each.function == "avg"]
        return Tally(
            [questions.shown(field(key.column)) for key in question.keys],
            totals + [Total("count", field(column)) for column in averaged if column],
            [questions.condition(check, field, seed) for check in question.where],
            joins=[
                (field(Column(slot, None)), _found(self._tables[slot], "_id"))
                for slot in self._tables
                if slot in self._ends
            ],
            as_met=True,
            places=[field(Column(slot, None)) for slot in self._places(lead)],
        )

    def _places(self, lead: int) -> list[int]:
        """The slots whose ids order the rows, as far as rows of different groups can tie."""
        edges, keyed = self._question.edges, {key.column.slot for key in self._question.keys}
        if edges is None or lead == edges.slot or keyed == {lead}:
            return [lead]
        return [lead, *(self._ends.keys() - {lead}), *(keyed & {edges.slot})]

    def _field(self, column: Column) -> Field:
        slot, name = column
        if name is None:
            return _found(self._main, self._ends.get(slot, "_id"))
        return _found(self._tables[slot], self._sources[slot].column(name))

    def _row(self, group: Sequence[Any], seed: Row) -> Row:
        keys, totals, row = self._question.keys, self._question.totals, seed.copy()
        counts = iter(group[len(keys) + len(totals) :])
        for key, value in zip(keys, group, strict=False):
            row[key.slot] = NodeId(value) if key.is_node else value
        for (slot, function, _), value in zip(totals, group[len(keys) :], strict=False):
            if function in ("sum", "avg"):
                value = questions.finish(function, value, next(counts) if function == "avg" else 0)
            row[slot] = value
        return row


def _found(table: Table, name: str) -> Field:
    if (field := table.field(name)) is None:
        raise Doubt
    return field
