"""The step that has the mirror group a whole label or type, or else runs the plain steps.

Groups come in the order in which those steps would have met them, so that nothing but time tells
which way was taken. That order is their `Lead`'s, and from a node, by the ids of the other end and
of the edge.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from facetdb.core import tallies
from facetdb.core.tallies import Field, Reach, Table, Tally, Total
from facetdb.models.graph import names
from facetdb.models.graph.adjacency import NodeId
from facetdb.models.graph.cypher.errors import CypherError
from facetdb.models.graph.cypher.running import questions
from facetdb.models.graph.cypher.running.questions import Column, Doubt, Question
from facetdb.models.graph.cypher.running.run import Batch, Row, Run
from facetdb.models.graph.cypher.running.steps import Batches, Lead, Plan, Step, flow, sliced
from facetdb.models.graph.sources import GraphSource, LabelSource, NodeSource, TypeSource

Sources = dict[int, GraphSource]
"""By slot, with the edges first if there are any."""


class _Request(NamedTuple):
    lead: Lead
    sources: Sources
    reach: Reach | None
    """It is wide, or None if the plain steps would read all of a large source."""


def either(question: Question, plain: Plan) -> Step:
    """`plain` begins a query, so it is given only the seed."""
    first, *rest = plain
    plans = [[*each, *rest] for each in first.inner] if first.choose else [plain]
    leads = [plan[0].lead for plan in plans]

    def begun(seed: Row) -> tuple[Plan, _Request | None]:
        """The plain steps, and what the mirror could be asked instead."""
        # To choose among large scans reads thousands of each, and only decides the order of ties.
        if len(plans) > 1 and not question.shows_ties and all(e and e.is_whole for e in leads):
            requests = [_request(question, lead, seed) for lead in leads if lead]
            if all(each and not each.reach for each in requests):
                return plain, requests[0]
        at = first.choose(seed) if first.choose else 0
        return plans[at], (lead := leads[at]) and _request(question, lead, seed)

    def work(batches: Batches, seed: Row) -> Batches:
        # Under a veil, a profile would tell of the mirror's state, and so of hidden writes.
        is_telling = seed[0].profile is not None and _is_veiled(seed[0])
        steps, request = (plain, None) if is_telling else begun(seed)
        rows = request and _answer(question, request, seed)
        yield from flow(steps, batches, seed) if rows is None else flow([tally], sliced(rows), seed)

    def choose(seed: Row) -> int:
        return int(not _is_veiled(seed[0]) and begun(seed)[1] is not None)

    tally = Step("Tally", plain[-1].detail, lambda batches, seed: batches)
    return Step("Choose", "", work, inner=[plain, [tally]], choose=choose)


def _is_veiled(run: Run) -> bool:
    return run.graph.store.container.veil is not None


def _answer(question: Question, request: _Request, seed: Row) -> Batch | None:
    run: Run = seed[0]
    lead, sources, reach = request
    if tables := tallies.mirrored(
        run.txn, *sources.values(), seconds=run.seconds_left, reach=reach
    ):
        with suppress(Doubt):
            return _Asking(question, sources, tables).rows(lead, seed)
    return None


def _request(question: Question, lead: Lead, seed: Row) -> _Request | None:
    """None if the plain steps read little, or meet the groups in an order that is not known."""
    run: Run = seed[0]
    if run.counts or (lead.order is None and question.shows_ties):
        return None
    reach = Reach(_counts(question, lead, seed))
    if not (lead.is_whole or reach.is_wide) or not (sources := _sources(question, run)):
        return None
    main = next(iter(sources.values()))
    if not tallies.is_large(run.txn, main):
        return None
    scanned = sources.get(lead.slot) if lead.is_whole else None
    if scanned is main or (scanned and tallies.is_large(run.txn, scanned)):
        return _Request(lead, sources, None)
    return _Request(lead, sources, reach) if reach.is_wide else None


def _counts(question: Question, lead: Lead, seed: Row) -> Iterator[int]:
    """Of what the plain steps would meet. A few nodes may lead to few edges, or to many."""
    run, edges = seed[0], question.edges
    with suppress(CypherError):  # Those steps will raise it.
        for found in lead.pages(seed):
            run.spend(len(found))
            yield len(found)
            if edges is not None and lead.slot != edges.slot:
                way = edges.way if lead.slot == edges.source else edges.way.reversed()
                for fan in chain.from_iterable(run.graph.adjacency.of(found, way)):
                    yield len(fan.ids)


def _sources(question: Question, run: Run) -> Sources:
    """None at all if a label or the type is unknown."""
    edges, store = question.edges, run.graph.store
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


class _Asking:
    def __init__(self, question: Question, sources: Sources, tables: Sequence[Table]) -> None:
        self._question, self._sources, self._main = question, sources, tables[0]
        self._tables = dict(zip(sources, tables, strict=True))
        edges = question.edges
        self._ends = {edges.source: "_from", edges.target: "_to"} if edges else {}

    def rows(self, lead: Lead, seed: Row) -> Batch:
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

    def _tally(self, lead: Lead, seed: Row) -> Tally:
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
            as_met=question.shows_ties,
            places=self._places(lead) if question.shows_ties else (),
        )

    def _places(self, lead: Lead) -> list[Field]:
        """What orders the rows, as far as rows of different groups can tie."""
        edges, keyed = self._question.edges, {key.column.slot for key in self._question.keys}
        slots = [lead.slot]
        if edges is not None and lead.slot != edges.slot and keyed != {lead.slot}:
            slots += [*(self._ends.keys() - {lead.slot}), *(keyed & {edges.slot})]
        terms = [questions.shown(self._field(Column(lead.slot, name))) for name in lead.order or ()]
        return terms + [self._field(Column(slot, None)) for slot in slots]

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
