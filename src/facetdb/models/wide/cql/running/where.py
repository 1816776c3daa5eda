"""A whole WHERE clause: the partitions and places that it names, and what is left to filter."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import product
from math import prod

from facetdb.core.keyset import Range, merge
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.run import Run, Scope
from facetdb.models.wide.cql.running.restrictions import (
    Bound,
    Restriction,
    Values,
    compile_relation,
)
from facetdb.models.wide.cql.schema.tables import Column, Table
from facetdb.models.wide.cql.storage import indexing, layout
from facetdb.models.wide.cql.storage.layout import EVERY_ROW, MAX_TOKEN, MIN_TOKEN
from facetdb.models.wide.cql.syntax import tree

MAX_KEYS = 100_000
"""How many partitions, or rows, the lists of IN may name together."""


class Where:
    def __init__(self, table: Table, restrictions: Iterable[Restriction]) -> None:
        self.table = table
        self.by_column: dict[Column, Restriction] = {}
        for new in restrictions:
            found = (self.by_column.get(column) for column in new.columns)
            if earlier := next(filter(None, found), None):
                earlier.merge(new)
            self.by_column.update(dict.fromkeys(new.columns, earlier or new))
        every = sorted(set(self.by_column.values()), key=lambda each: each.columns[0].slot)
        self.token = every.pop(0) if every and every[0].columns[0].slot < 0 else None
        self.partition = [each for each in every if each.columns[0].kind == "partition_key"]
        self.clustering = [each for each in every if each.columns[0].kind == "clustering"]
        self.others = [each for each in every if not each.columns[0].is_key]

        self.names_partitions = len(self.partition) == len(table.partition) and all(
            each.kind in ("=", "IN") for each in self.partition
        )
        self.leading: list[Restriction] = []
        """The restrictions of clustering columns that a range of places can stand for."""
        count = 0
        for each in self.clustering:
            if each.kind == "contains" or each.columns[0] != table.clustering[count]:
                break
            self.leading.append(each)
            if each.kind == "slice":
                break
            count += len(each.columns)
        self.names_rows = count == len(table.clustering)
        self._partition_terms = [each.term for each in self.partition if each.term]
        self._clustering_terms = [each.term for each in self.leading if each.term]
        self.names_one_partition = len(self._partition_terms) == len(table.partition)

    @classmethod
    def compile(cls, table: Table, relations: Sequence[tree.Relation], scope: Scope) -> Where:
        return cls(table, [compile_relation(table, each, scope) for each in relations])

    def is_fixed(self, column: Column) -> bool:
        return column in self.by_column and self.by_column[column].kind == "="

    def partitions(self, run: Run) -> list[tuple[bytes, Values]]:
        """If it `names_partitions`: each with its key's values, in the order of those."""
        columns = self.table.partition
        if self.names_one_partition:
            keys = [tuple([term(run) for term in self._partition_terms])]
        else:
            by_term = {
                layout.clustering(columns, key): key for key in _product(run, self.partition)
            }
            keys = [by_term[term] for term in sorted(by_term)]
        found = [(layout.partition(columns, key), key) for key in keys]
        if self.token is None:
            return found
        spans = self._token_spans(run)
        return [each for each in found if any(low <= each[0] < high for low, high in spans)]

    def tokens(self, run: Run) -> Range:
        """The places that a scan of the table must cover."""
        low, high = self._token_bounds(run)
        # The least token stands for the end of the ring, as well as for its start.
        return layout.tokens(low, MAX_TOKEN if high is None or high[0] == MIN_TOKEN else high[1])

    def rows(self, run: Run) -> list[tuple[bytes, Values]]:
        """If it `names_rows`: the rest of each one's place, and its values, in order of place."""
        columns = self.table.clustering
        if len(self._clustering_terms) == len(columns):
            key = tuple([term(run) for term in self._clustering_terms])
            return [(layout.clustering(columns, key), key)]
        keys = _product(run, self.leading)
        return sorted({layout.clustering(columns, key): key for key in keys}.items())

    def spans(self, run: Run) -> list[Range]:
        """The rests of the places that `leading` admits, in order."""
        if not self.leading:
            return [EVERY_ROW]
        last, columns = self.leading[-1], self.table.clustering
        sliced = last.kind == "slice"
        within = [layout.WHOLE]
        if sliced:
            within = reduce(_common, [_beyond(last.columns, bound, run) for bound in last.bounds])
            if len(self.leading) == 1:
                return within
        keys = _product(run, self.leading[:-1] if sliced else self.leading)
        heads = sorted({layout.clustering(columns, key) for key in keys})
        return [(head + start, head + end) for head in heads for start, end in within]

    def _token_bounds(self, run: Run) -> tuple[int, tuple[int, int] | None]:
        """The least token admitted; and the upper bound as it was given, and the greatest."""
        low, high = MIN_TOKEN, None
        if self.token is not None:
            for (value,) in self.token.choices(run):
                low, high = value, (value, value)
            for sign, values in self.token.bounds:
                [value] = values(run)
                if sign[0] == ">":
                    low = value + (sign == ">")
                else:
                    high = value, value - (sign == "<")
        return low, high

    def _token_spans(self, run: Run) -> list[Range]:
        """Among partitions that are named, a range of tokens may wrap around."""
        low, high = self._token_bounds(run)
        if high is not None and low > high[0] + 1:
            return [layout.tokens(MIN_TOKEN, high[1]), layout.tokens(low, MAX_TOKEN)]
        return [layout.tokens(low, MAX_TOKEN if high is None else high[1])]


def limit_keys(run: Run, count: int) -> None:
    if count > MAX_KEYS:
        raise Invalid(f"IN names {count:,} keys here, and a statement may name {MAX_KEYS:,}")
    run.txn.spend(5 * count)


def _product(run: Run, restrictions: Sequence[Restriction]) -> list[Values]:
    choices = [each.choices(run) for each in restrictions]
    limit_keys(run, prod(map(len, choices)))
    return [sum(parts, ()) for parts in product(*choices)]


def _beyond(columns: Sequence[Column], bound: Bound, run: Run) -> list[Range]:
    """The terms of these columns that pass a bound, which compares values and not places."""
    values, head, spans = bound.values(run), b"", []
    for count, (column, value) in enumerate(zip(columns, values, strict=False), 1):
        term = layout.clustering((column,), (value,))
        side = indexing.above if (bound.operator[0] == ">") != column.descending else indexing.below
        start, end = side(term, count == len(values) and bound.operator[-1] == "=")
        spans.append((head + start, head + end))
        head += term
    return spans if len(spans) == 1 else merge(spans)


def _common(one: list[Range], other: list[Range]) -> list[Range]:
    spans = [(max(a[0], b[0]), min(a[1], b[1])) for a in one for b in other]
    return [span for span in spans if span[0] < span[1]]
