"""The leading $match, $unwind and $group of a pipeline, as a tally of the collection's mirror.

The result is that of the stages themselves, in every type and digit and in the order of the
groups, or there is none. `columns` has the rules by which that is proved.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import chain, compress, repeat, takewhile
from typing import Any, Literal, cast

from bson import Int64

from facetdb.core import tallies
from facetdb.core.tallies import EACH, Field, Logic, Table, Tally, Test, Total
from facetdb.models.documents.language import filters
from facetdb.models.documents.pipeline import columns, spilling
from facetdb.models.documents.pipeline.columns import Column, Unproven, require
from facetdb.models.documents.queries import Search
from facetdb.models.documents.stages import grouping, selecting
from facetdb.models.documents.stages.table import Written
from facetdb.models.documents.values import numbers
from facetdb.models.documents.values.codec import Document

Output = Callable[[], Iterable[Any]]
"""Once the tally has been read, it gives one field of every group."""

_ARITHMETIC: dict[str, Literal["+", "-", "*"]] = {"$add": "+", "$subtract": "-", "$multiply": "*"}
_NO_STAGE = Written("", None)
_MAX_PARTS = 300
"""Fields, conditions and operands in all, which keeps a tally within what DuckDB can bind."""
_COUNTING_EFFORT = 0.25
"""A plain count decodes few documents, if any, so it takes more of them to pay for a mirror."""


class Summary:
    """The stages have been compiled, so they are well formed."""

    def __init__(self, search: Search, stages: Sequence[Written]) -> None:
        """`stages` are those after the leading $match, which is `search`. It may be `Unproven`."""
        self.source, query = search.documents, search.query
        self.wanted, self.scope = query.filter, query.scope
        self.before = list(takewhile(lambda each: each.name in ("$match", "$unwind"), stages))
        require(len(self.before) < len(stages) and "CURRENT" not in self.scope.variables)
        (name, operand), *after = stages[len(self.before) :]
        self.has_id = name != "$count"
        self.group: Document = operand
        if name == "$count":
            self.group = {"_id": None, operand: {"$count": {}}}
        elif name == "$sortByCount":
            self.group = {"_id": operand, "count": {"$count": {}}}
            after.insert(0, Written("$sort", {"count": -1}))
        else:
            require(name == "$group" and type(operand) is dict)
        self.after = after
        """The stages that go on from its documents."""
        # An index changes neither the documents that are found nor their order, only the cost.
        pages = chain.from_iterable(plan.record_keys(self.scope.run.txn) for plan in search.plans)
        self._reach = tallies.Reach(map(len, pages)) if search.plans else None
        require(self._reach is None or self._reach.is_wide)
        form = _Reading(self, None).tally
        only_counts = not (form.keys or form.unnest or form.totals[1:])
        self._effort = _COUNTING_EFFORT if only_counts else 1

    def documents(self) -> list[Document] | None:
        try:
            return self._reading(asking=False).documents()
        except Unproven:
            return None

    def is_ready(self) -> bool:
        """Whether the mirror would be asked now. A veiled reader is never told."""
        try:
            return self.source.container.veil is None and bool(self._reading(asking=True))
        except Unproven:
            return False

    def _reading(self, *, asking: bool) -> "_Reading":
        run, effort = self.scope.run, self._effort
        seconds = None if run.seconds is None else run.seconds_left(math.inf)
        found = tallies.mirrored(
            run.txn, self.source, seconds=seconds, effort=effort, reach=self._reach, asking=asking
        )
        if found is None:
            raise Unproven
        return _Reading(self, found[0])


class _Reading:
    """A summary of one table. Without a table every field is empty, which checks only its form."""

    def __init__(self, summary: Summary, table: Table | None) -> None:
        self._table, self._scope, self._has_id = cast("Table", table), summary.scope, summary.has_id
        self._parts = 0
        self._lists: list[Field] = []
        self._keys: list[Field] = []
        self._totals = {Total("count"): 0}
        self._sizes: dict[str, Total] = {}
        """For the fields that are just a sum or a count."""
        self._answer: list[Sequence[Any]] = []
        """By column."""
        where = [] if summary.wanted == filters.EVERYTHING else [self._condition(summary.wanted)]
        for name, operand in summary.before:
            if name == "$match":
                where.append(self._condition(filters.parse(operand, self._scope)))
            else:
                path, index, preserve = selecting.parse_unwind(operand)
                require(not index and not preserve)
                self._lists.append(self._field(path))
                require(self._lists[-1].kind in ("list", "null"))
        fields = dict(summary.group)
        self._outputs = {"_id": self._identifier(fields.pop("_id"))}
        for name, written in fields.items():
            [(accumulator, operand)] = written.items()
            self._outputs[name] = self._accumulated(name, accumulator, operand)
        first, second = [*summary.after, _NO_STAGE, _NO_STAGE][:2]
        sort: Document = first.operand if first.name == "$sort" else {}
        is_cut = sort and second.name == "$limit"
        self._cut = (*next(iter(sort.items())), second.operand) if is_cut else None
        """The first field of the next stage's sort, its direction, and how many are then kept."""
        self.tally = Tally(
            self._keys,
            list(self._totals),
            where,
            self._lists,
            as_met=type(sort.get("_id")) is not int,
            # Well short of where the plain path would spill, and so give another order.
            most=spilling.MAX_MEMORY // (2 * grouping.weight_of(len(fields))),
        )

    def documents(self) -> list[Document]:
        rows = self._rows(self.tally)
        if not rows or not rows[0][len(self._keys)]:
            return []
        for at, key in enumerate(self._keys):
            if len(self._keys) > 1 and "null" in key.facts:
                # Among several, a missing one is left out, and so makes another group than null.
                require(all(row[at] is not None for row in rows))
        self._answer = list(zip(*self._contenders(rows), strict=True))
        names = list(self._outputs)[not self._has_id :]
        values = zip(*(self._outputs[name]() for name in names), strict=True)
        return list(map(dict, map(zip, repeat(names), values)))

    def _contenders(self, rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        """Without the groups that surely miss the cut, which spares them proofs and sorting."""
        name, way, limit = self._cut or ("", 0, 0)
        if name not in self._sizes or {type(way), type(limit)} != {int} or limit >= len(rows):
            return rows
        at = len(self._keys) + self._totals[self._sizes[name]]
        ranges = [columns.range_of_sum(row[at]) for row in rows]
        if way < 0:
            least = heapq.nlargest(limit, (low for low, _ in ranges))[-1]
            return list(compress(rows, (high >= least for _, high in ranges)))
        most = heapq.nsmallest(limit, (high for _, high in ranges))[-1]
        return list(compress(rows, (low <= most for low, _ in ranges)))

    def _rows(self, tally: Tally) -> list[tuple[Any, ...]]:
        rows = self._table.tally(tally)
        self._scope.run.spend(len(rows or ()))
        if rows is None:
            raise Unproven
        return rows

    def _spend(self, parts: int) -> None:
        self._parts += parts
        require(self._parts <= _MAX_PARTS)

    def _field(self, names: Sequence[str]) -> Field:
        """As the stages so far have left it."""
        self._spend(1)
        path: tallies.Path = ()
        for name in names:
            path += (name,)
            while any(path == each.path for each in self._lists):
                path += (EACH,)
        require(path)
        empty = Field(self._table, path, "null", frozenset())
        field = empty if self._table is None else self._table.field(*path)
        if field is None or (field.kind == "text" and self._scope.collation):
            raise Unproven
        return field

    def _named(self, written: Any) -> Field:
        require(type(written) is str and written[:1] == "$" and written[:2] != "$$")
        return self._field(written[1:].split("."))

    def _picked(self, written: Any) -> Field:
        """A field whose values are to be in the result."""
        columns.require_scalar(field := self._named(written))
        columns.require_typed(field)
        return field

    def _condition(self, node: filters.Node) -> Test | Logic:
        if isinstance(node, filters.Logic):
            self._spend(len(node.children))
            parts = list(map(self._condition, node.children))
            if node.operator == "$and":
                return Logic("all", parts)
            return Logic("any" if node.operator == "$or" else "none", parts)
        field = self._field(node.path)
        if node.operator == "$exists":
            return columns.exists(field)
        return columns.compared(field, node.operator, node.operand)

    def _identifier(self, written: Any) -> Output:
        if type(written) not in (dict, list) and not grouping.is_computed(written):
            return lambda: [written]
        if type(written) is not dict:
            self._keys.append(self._picked(written))
            return lambda: columns.restored(self._keys[0], self._answer[0])
        require(written and not grouping.is_computed(written))
        self._keys += map(self._picked, written.values())

        def compound() -> Iterable[Document]:
            parts = list(map(columns.restored, self._keys, self._answer))
            whole = map(zip, repeat(written), zip(*parts, strict=True))
            if len(parts) == 1:
                return map(dict, whole)
            return [{name: value for name, value in each if value is not None} for each in whole]

        return compound

    def _total(self, total: Total) -> Callable[[], Sequence[Any]]:
        at = len(self._keys) + self._totals.setdefault(total, len(self._totals))
        return lambda: self._answer[at]

    def _accumulated(self, name: str, accumulator: str, operand: Any) -> Output:
        if accumulator in ("$min", "$max"):
            field = self._picked(operand)
            extremes = self._total(Total("min" if accumulator == "$min" else "max", field))
            return lambda: columns.restored(field, extremes())
        if accumulator == "$count":
            accumulator, operand = "$sum", 1
        if accumulator == "$sum" and type(operand) in (int, Int64):
            counts, long = self._total(Total("count")), type(operand) is Int64
            if operand > 0:
                self._sizes[name] = Total("count")
            return lambda: [numbers.narrowest(operand * count, long=long) for count in counts()]
        require(accumulator in ("$sum", "$avg"))
        columns.require_summable(column := self._number(operand))
        sums = self._sums(column, typed=accumulator == "$sum")
        if accumulator == "$sum":
            self._sizes[name] = Total("sum", column)
            return lambda: [0 if total is None else total for total in sums()]
        counts = self._total(Total("count", column))
        return lambda: [
            numbers.quotient(total, count) if count else None
            for total, count in zip(sums(), counts(), strict=True)
        ]

    def _number(self, written: Any) -> Column:
        if type(written) is not dict:
            return self._named(written)
        name, operands = next(iter(written.items()), ("", []))
        require(name in _ARITHMETIC and type(operands) is list)
        require(len(operands) > 1)
        self._spend(len(operands))
        parts = [self._number(each) if grouping.is_computed(each) else each for each in operands]
        return cast("Column", reduce(partial(columns.calculated, _ARITHMETIC[name]), parts))

    def _sums(self, column: Column, *, typed: bool) -> Output:
        """Unless they must be `typed`, an int may stand for a long, and a double for either."""
        sums = self._total(Total("sum", column))
        if column.kind == "float":
            return lambda: self._doubles(column, sums(), typed)
        if column.kind != "integer" or not typed:
            return sums
        wanted = [Total("min", column), Total("max", column)] * columns.needs_extremes(column)
        parts = [sums, *map(self._total, wanted)]
        return lambda: [
            None if each[0] is None else columns.whole_sum(column, *each)
            for each in zip(*(part() for part in parts), strict=True)
        ]

    def _doubles(self, column: Column, nears: Sequence[Any], typed: bool) -> list[Any]:
        """A group in doubt has its values read. The larger it is, the less likely is that."""
        sums = [near and columns.double_sum(column, near, typed=typed) for near in nears]
        places = {
            tuple(part[at] for part in self._answer[: len(self._keys)]): at
            for at, total in enumerate(sums)
            if total is None and nears[at]
        }
        if places:
            among = [
                Logic("any", [Test(key, "in", list(set(part) - {None})), Test(key, "null")])
                for key, part in zip(self._keys, zip(*places, strict=True), strict=True)
            ]
            again = self.tally._replace(
                totals=[Total("values", column)], where=[*self.tally.where, *among], as_met=False
            )
            for *key, values in self._rows(again):
                if (at := places.get(tuple(key))) is not None:
                    self._scope.run.spend(len(values))
                    sums[at] = columns.added_up(column, values, typed=typed)
        return sums
