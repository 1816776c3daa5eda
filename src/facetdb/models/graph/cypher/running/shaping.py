"""The steps that keep, compute, group and order rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from operator import itemgetter
from typing import Any, NamedTuple

from facetdb.models.graph.adjacency import NodeId
from facetdb.models.graph.cypher.errors import BadSyntax
from facetdb.models.graph.cypher.functions.aggregates import Fold
from facetdb.models.graph.cypher.running.operators import truth
from facetdb.models.graph.cypher.running.run import Batch, Eval, Row, Run
from facetdb.models.graph.cypher.running.steps import (
    BATCH,
    Batches,
    Work,
    evaluated,
    in_batches,
    sliced,
)
from facetdb.models.graph.cypher.values import order, sizes
from facetdb.models.graph.cypher.values.kinds import Walk

_LARGE = frozenset({list, dict, Walk})


def fetched(slots: Sequence[int]) -> Work:
    def work(batches: Batches, seed: Row) -> Batches:
        for batch in batches:
            if len(batch) > 1 or len(slots) > 1:
                seed[0].graph.fetch([row[slot] for slot in slots for row in batch])
            yield batch

    return work


def filtered(test: Eval) -> Work:
    def work(batches: Batches, seed: Row) -> Batches:
        for batch in batches:
            for rows, answers in evaluated(seed[0], batch, test):
                if kept := list(compress(rows, map(truth, answers))):
                    yield kept

    return work


def computed(items: Sequence[tuple[int, Eval]]) -> Work:
    def compute(row: Row) -> None:
        for slot, value in items:
            row[slot] = value(row)

    def work(batches: Batches, seed: Row) -> Batches:
        for batch in batches:
            if len(batch) == 1:
                seed[0].spend(1)
                compute(batch[0])
                yield batch
            else:
                yield from map(itemgetter(0), evaluated(seed[0], batch, compute))

    return work


def picked(items: Sequence[tuple[int, int, str, Eval]]) -> Work:
    """`computed` for properties alone, which take no time to speak of, a column at a time.

    An item is a slot to fill, that of a holder, a name, and how to read it from any holder.
    """

    def work(batches: Batches, seed: Row) -> Batches:
        run: Run = seed[0]
        nodes = run.graph.nodes
        for batch in batches:
            run.spend(len(batch))
            for slot, source, name, read in items:
                for row in batch:
                    holder = row[source]
                    row[slot] = nodes[holder][1].get(name) if type(holder) is NodeId else read(row)
            yield batch

    return work


def unwound(source: Eval, slot: int) -> Work:
    def each(rows: Batch, lists: list[Any]) -> Iterator[Row]:
        for row, items in zip(rows, lists, strict=True):
            if items is not None:
                for row[slot] in items if type(items) in (list, range) else [items]:
                    yield row.copy()

    def work(batches: Batches, seed: Row) -> Batches:
        for batch in batches:
            for rows, lists in evaluated(seed[0], batch, source):
                for made in in_batches(each(rows, lists)):
                    seed[0].spend(len(made))
                    yield made

    return work


def distinct(slots: Sequence[int]) -> Work:
    def work(batches: Batches, seed: Row) -> Batches:
        seen: set[Any] = set()
        for batch in batches:
            if kept := _unseen(seed[0], batch, _row_keys(seed[0], batch, slots), seen):
                yield kept

    return work


def count_of(count: Eval, word: str) -> Eval:
    def evaluate(seed: Row) -> int:
        if type(value := count(seed)) is not int or value < 0:
            raise BadSyntax(f"{word} needs an integer that is not negative, not {value!r:.80}")
        return value

    return evaluate


def paged(skip: Eval | None, limit: Eval | None) -> Work:
    def work(batches: Batches, seed: Row) -> Batches:
        return page(iter(batches), skip(seed) if skip else 0, limit(seed) if limit else 1 << 63)

    def page(batches: Iterator[Batch], skipped: int, left: int) -> Batches:
        while left and (batch := next(batches, None)):
            if kept := batch[skipped : skipped + left]:
                left -= len(kept)
                yield kept
            skipped = max(0, skipped - len(batch))

    return work


def ordered(keys: Sequence[tuple[int, bool]], wanted: Sequence[Eval]) -> Work:
    """`keys` are slots, each with whether it descends. Any `wanted` add up to the rows needed."""

    def sort(run: Run, rows: Batch) -> Batch:
        for slot, descending in reversed(keys):
            run.spend(len(rows))
            column = _keys(run, [row[slot] for row in rows], sorting=True)
            places = sorted(range(len(rows)), key=column.__getitem__, reverse=descending)
            rows = list(map(rows.__getitem__, places))
        return rows

    def work(batches: Batches, seed: Row) -> Batches:
        run: Run = seed[0]
        top = sum(count(seed) for count in wanted) if wanted else None
        rows: Batch = []
        trimmed = False
        for batch in batches:
            rows += batch
            if not trimmed:
                run.hold_rows(batch)
            if top is not None and len(rows) > 2 * top + BATCH:
                rows, trimmed = sort(run, rows)[:top], True
        yield from sliced(sort(run, rows)[:top])

    return work


class Total(NamedTuple):
    slot: int
    fold: Fold
    arguments: Sequence[Eval]
    """count(*) has none."""
    distinct: bool


class _Group:
    __slots__ = ("row", "seen", "states")

    def __init__(self, row: Row, totals: int) -> None:
        self.row = row
        """Its first, which has the keys, and whatever the query around this one has."""
        self.states: list[Any] = [None] * totals
        self.seen: dict[int, set[Any]] = {}


def grouped(keys: Sequence[int], totals: Sequence[Total], lumps: int | None) -> Work:
    """If there are `lumps`, every total counts the ids that the rows have in that slot."""

    def count(run: Run, group: _Group, rows: Batch) -> None:
        lists = [row[lumps or 0] for row in rows]
        for at, total in enumerate(totals):
            if total.distinct:
                seen = group.seen.setdefault(at, set())
                seen.update(*lists)
                run.hold(80 * (len(seen) - (group.states[at] or 0)))
                group.states[at] = len(seen)
            else:
                group.states[at] = (group.states[at] or 0) + sum(map(len, lists))

    def add(run: Run, group: _Group, rows: Batch) -> None:
        for at, (_, fold, arguments, is_distinct) in enumerate(totals):
            values: list[Any] = rows
            if arguments:
                values = [value for value in map(arguments[0], rows) if value is not None]
            if is_distinct:
                seen = group.seen.setdefault(at, set())
                values = _unseen(run, values, _keys(run, values), seen)
            if values:
                if fold.keeps_values:
                    run.hold(sizes.weigh(values))
                elif arguments and type(values[0]) in _LARGE:
                    run.spend(sizes.weigh(values) // 100)
                group.states[at] = fold.add(group.states[at], values)

    def work(batches: Batches, seed: Row) -> Batches:
        run: Run = seed[0]
        groups: dict[Any, _Group] = {}
        for batch in batches:
            run.spend(len(batch) // 2)
            parts: dict[Any, Batch] = defaultdict(list) if keys else {(): batch}
            for key, row in zip(_row_keys(run, batch, keys), batch, strict=True) if keys else ():
                parts[key].append(row)
            new = {
                key: _Group(rows[0], len(totals))
                for key, rows in parts.items()
                if key not in groups
            }
            if new and keys:
                run.hold_rows([group.row for group in new.values()])
                run.hold(300 * len(new))
            groups.update(new)
            for key, rows in parts.items():
                (count if lumps else add)(run, groups[key], rows)
        if not groups and not keys:
            groups[()] = _Group(seed.copy(), len(totals))
        for some in in_batches(groups.values()):
            run.spend(len(some) * len(totals))
            for group in some:
                for total, state in zip(totals, group.states, strict=True):
                    further = [argument(group.row) for argument in total.arguments[1:]]
                    group.row[total.slot] = total.fold.finish(state, *further)
            yield [group.row for group in some]

    return work


def _keys(run: Run, values: list[Any], *, sorting: bool = False) -> list[Any]:
    """For grouping or sorting, within the limits. A large value that repeats gets one key."""
    if _LARGE.isdisjoint(map(type, values)):
        return (order.sort_keys if sorting else order.group_keys)(values)
    different = {id(value): value for value in values}
    sizes.check(4 * sizes.weigh(list(different.values())))
    keys = {}
    for number, value in different.items():
        run.spend(len(value) if type(value) in (list, dict) else 1)
        keys[number] = (order.sort_key if sorting else order.group_key)(value)
    return [keys[id(value)] for value in values]


def _row_keys(run: Run, batch: Batch, slots: Sequence[int]) -> list[Any]:
    columns = [_keys(run, [row[slot] for row in batch]) for slot in slots]
    if len(columns) == 1:
        return columns[0]
    return list(zip(*columns, strict=True)) if slots else [()] * len(batch)


def _unseen(run: Run, items: list[Any], keys: list[Any], seen: set[Any]) -> list[Any]:
    """The first of each key that is not yet `seen`, which it then is."""
    run.spend(len(items) // 4)
    add = seen.add
    new = [key not in seen and not add(key) for key in keys]
    run.hold(100 * sum(new) + sizes.weigh(list(compress(keys, new))))
    return list(compress(items, new))
