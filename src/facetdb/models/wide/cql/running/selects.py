"""SELECT: limits, groups, order and pages, over the rows that `finding` supplies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from operator import itemgetter, length_hint
from typing import Any, NamedTuple

from facetdb.core.layout import SPACE_BYTES
from facetdb.core.tuples import prefix_end
from facetdb.errors import Error
from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import BadRequest, Invalid, page_too_large
from facetdb.models.wide.cql.expressions import compile_selection, compile_selector, compile_term
from facetdb.models.wide.cql.results import Page
from facetdb.models.wide.cql.run import UNSET, Options, Run, Scope, Term
from facetdb.models.wide.cql.running import filtering
from facetdb.models.wide.cql.running.finding import Finder
from facetdb.models.wide.cql.running.where import Where
from facetdb.models.wide.cql.schema.tables import Column, Table
from facetdb.models.wide.cql.storage import layout, rows
from facetdb.models.wide.cql.storage.reader import Reader
from facetdb.models.wide.cql.storage.rows import Row
from facetdb.models.wide.cql.syntax import tree

_UNLIMITED = 1 << 62
_LIKELY_ROWS = 128
"""How many rows to read at first, when more are wanted."""

Keyed = tuple[bytes, Row]


class _Scale:
    """Weighs a page as it grows, at no more than it takes on the wire."""

    def __init__(self, most: int | None) -> None:
        self._most, self._weight = most, 0

    def add(self, more: list[Row]) -> None:
        if self._most is not None:
            self._weight += 4 * sum(map(len, more)) + sum(map(length_hint, chain(*more)))
            if self._weight > self._most:
                raise page_too_large(self._most)


class _Resume(NamedTuple):
    """A paging state. It only narrows the search, so a forged one shows nothing more."""

    place: bytes
    """That of the last row that was read."""
    left: int
    """How many more LIMIT allows."""
    taken: int
    """How many have come from that row's partition."""


class SelectPlan:
    def __init__(self, table: Table, select: tree.Select, scope: Scope) -> None:
        self.table, self._distinct = table, select.distinct
        self.where = where = Where.compile(table, select.where, scope)
        self._selection = selection = compile_selection(table, select, scope)
        self.headings = selection.headings
        indexed = filtering.admit(where, select.filtering)
        kinds = {column.kind for column in selection.columns}
        self._has_statics = "static" in kinds.union(column.kind for column in where.by_column)
        only_static = "static" in kinds and kinds <= {"static", "partition_key"}
        if only_static and where.clustering and select.selection:
            raise Invalid("a SELECT of only static columns cannot restrict clustering columns")
        self._group = _grouping(table, where, select, scope) if select.group else None
        self._whole = selection.aggregates and not select.group
        if self._whole and select.partition_limit:
            raise Invalid("PER PARTITION LIMIT cannot be used with aggregates, except in groups")
        self._reverse = _is_reversed(table, where, select.order, indexed)
        merges = select.order and any(each.kind == "IN" for each in where.partition)
        self._merge_by = [table.column(name) for name, _ in select.order] if merges else []
        if select.distinct:
            _check_distinct(where, select, selection.columns.union(self._merge_by))
        self._limit = _count(select.limit, "[limit]", scope)
        self._partition_limit = _count(select.partition_limit, "[per_partition_limit]", scope)
        self._ungrouped = not (select.group or self._whole)
        self._plain = self._ungrouped and not (select.distinct or select.partition_limit)
        self.is_point = (
            self._plain
            and where.names_one_partition
            and where.names_rows
            and all(each.kind == "=" for each in where.clustering)
            and not (where.others or where.token or table.statics or select.limit)
        )
        """Whether it reads one key."""

    def key(self, run: Run) -> bytes:
        """The one that it reads, if it `is_point`."""
        where = self.where
        return layout.spaces(self.table).rows + where.partitions(run)[0][0] + where.rows(run)[0][0]

    def run(self, reader: Reader, run: Run, options: Options) -> Page:
        size = options.page_size or _UNLIMITED
        if self.is_point and size > 1 and options.paging_state is None:
            row = reader.get(self.key(run))
            return Page(self.headings, [] if row is None else self._selection.project(run, [row]))
        resume = _Resume(b"", self._limit(run), 0)
        if options.paging_state is not None:
            resume = _resumed(options.paging_state, resume.left)
        most, each = min(size, resume.left), 1 if self._distinct else self._partition_limit(run)
        after = resume.place and reader.prefix + resume.place
        likely = min(most if self._plain else each + 1, _LIKELY_ROWS) + bool(self.table.statics)
        finder = Finder(reader, self.where, run, self._reverse, after, likely)
        pages = self._merge_by and options.page_size
        if pages and not (self._ungrouped and finder.is_futile(self._has_statics)):
            raise Invalid(
                "a query with both ORDER BY and IN on the partition key cannot be paged; turn "
                "paging off, or sort in the client"
            )
        if self._merge_by and not self._whole:
            return Page(self.headings, self._merged(finder, run, most, each))
        if self._plain:
            found, last, taken = *self._first_rows(finder, run, most, options.page_bytes), 0
        else:
            results, scale = [], _Scale(options.page_bytes)
            for result in islice(self._results(finder, run, each, after, resume.taken), most):
                results.append(result)
                scale.add([result.row])
            found = [result.row for result in results]
            last, taken = results[-1][2:] if results else (b"", 0)
        left = resume.left - len(found)
        if len(found) < size or not left or self._whole:
            return Page(self.headings, found)
        return Page(self.headings, found, rows.encode((last[SPACE_BYTES:], left, taken)))

    def _first_rows(
        self, finder: Finder, run: Run, most: int, most_bytes: int | None
    ) -> tuple[list[Row], bytes]:
        found: list[Row] = []
        scale, weighed = _Scale(most_bytes), 0
        for keys, batch in finder.batches():
            if found:  # A page of one batch is small, and is not weighed.
                scale.add(found[weighed:])
            room, weighed = most - len(found), len(found)
            found += self._selection.project(run, batch[:room])  # type: ignore[arg-type]
            if len(batch) >= room:
                return found, keys[room - 1]
        return found, b""

    def _results(
        self, finder: Finder, run: Run, each: int, after: bytes = b"", taken: int = 0
    ) -> Iterator[_Result]:
        """One for each group, or row. `each` is how many a partition may give."""
        fold = self._selection.fold
        if self._whole and not self._distinct:
            found = chain.from_iterable(map(itemgetter(1), finder.batches()))
            yield _Result(fold(run, found), (), b"", 0)
            return
        keyed = chain.from_iterable(zip(*batch, strict=True) for batch in finder.batches())
        groups = self._groups(finder, run, keyed, each, after, taken)
        if self._whole:
            yield _Result(fold(run, (next(group)[1] for group, _ in groups)), (), b"", 0)
            return
        for group, count in groups:
            seen = _Ends(islice(group, 1 if self._distinct else None))
            row = fold(run, seen)
            yield _Result(row, seen.first, seen.last, count)

    def _groups(
        self, finder: Finder, run: Run, keyed: Iterator[Keyed], each: int, after: bytes, taken: int
    ) -> Iterator[tuple[Iterator[Keyed], int]]:
        """Each with its number within its partition."""
        group = self._group
        for head, within in groupby(keyed, lambda pair: pair[0][: layout.partition_end(pair[0])]):
            count = taken if after.startswith(head) else 0
            parts = groupby(within, (lambda pair: group(run, pair[1])) if group else itemgetter(0))
            for _, members in islice(parts, max(each - count, 0)):
                run.txn.spend(10)
                count += 1
                yield members, count
            finder.done_with = head

    def _merged(self, finder: Finder, run: Run, most: int, each: int) -> list[Row]:
        """The rows of several partitions in the order of their clustering columns."""
        columns = self._merge_by

        def order(result: _Result) -> bytes:
            values = [result.first[column.slot] for column in columns]
            return b"" if None in values else prefix_end(layout.clustering(columns, values))

        results = self._results(finder, run, min(each, most))
        return [result.row for result in sorted(results, key=order, reverse=self._reverse)[:most]]


class _Result(NamedTuple):
    row: Row
    first: Row
    """The first of the rows that it was made from."""
    last: bytes
    """The key of the last."""
    number: int
    """Within its partition."""


class _Ends:
    """Passes rows on, and remembers the first, and the key of the last."""

    def __init__(self, keyed: Iterable[Keyed]) -> None:
        self._keyed, self.last = keyed, b""
        self.first: Row = ()

    def __iter__(self) -> Iterator[Row]:
        for key, row in self._keyed:
            self.first, self.last = self.first or row, key
            yield row


def _resumed(state: bytes, limit: int) -> _Resume:
    try:
        resume = _Resume(*rows.decode(state))
        layout.partition_end(bytes(SPACE_BYTES) + resume.place)
        if type(resume.left) is type(resume.taken) is int and resume.left > 0 <= resume.taken:
            return resume._replace(left=min(resume.left, limit))
    except (Error, TypeError, ValueError, IndexError):
        pass
    raise BadRequest("the paging state is not one that this server gave")


def _count(expression: tree.Expression | None, name: str, scope: Scope) -> Term:
    if expression is None:
        return lambda run: _UNLIMITED
    term = compile_term(expression, types.INT, name, scope)

    def count(run: Run) -> Any:
        value = term(run)
        if value is not UNSET and (value is None or value <= 0):
            raise Invalid(f"a LIMIT must be 1 or more, not {'null' if value is None else value}")
        return _UNLIMITED if value is UNSET else value

    return count


def _check_distinct(where: Where, select: tree.Select, columns: frozenset[Column]) -> None:
    for column in (*columns, *where.by_column):
        if column.kind not in ("partition_key", "static"):
            raise Invalid(f"DISTINCT is for partition key and static columns, unlike {column.name}")
    if select.partition_limit:
        raise Invalid("DISTINCT gives one row a partition, so it takes no PER PARTITION LIMIT")
    for column in () if where.names_partitions else where.table.partition:
        if column not in columns:
            raise Invalid(f"DISTINCT must select the whole partition key, and lacks {column.name}")


def _grouping(
    table: Table, where: Where, select: tree.Select, scope: Scope
) -> Callable[[Run, Row], Any]:
    """What tells one group from the next within a partition."""
    count, function = 0, None
    for expression in select.group:
        if function is not None:
            raise Invalid("a function can only be the last in GROUP BY")
        if isinstance(expression, tree.Name):
            column = table.column(expression.name)
        else:
            type, function = compile_selector(table, expression, scope)
            listed = select._replace(selection=(tree.Selected(expression, None),))
            used = compile_selection(table, listed, scope).columns
            if [column.kind for column in used] != ["clustering"]:
                raise Invalid("a function in GROUP BY takes exactly one clustering column")
            [column] = used
        count = _following(where, table.key, count, column, "GROUP BY", "primary key")
    if count < len(table.partition):
        raise Invalid(f"GROUP BY needs the whole partition key, and lacks {table.key[count].name}")
    if select.distinct and count > len(table.partition):
        raise Invalid("DISTINCT cannot be grouped by clustering columns")
    columns = table.key[len(table.partition) : count - (function is not None)]

    def group(run: Run, row: Row) -> Any:
        if row[table.key[-1].slot] is None:  # Only the static row.
            return None
        head = layout.clustering(columns, [row[column.slot] for column in columns])
        value = function and function(run, row)
        return head if value is None else head + type.term(value)

    return group


def _is_reversed(
    table: Table, where: Where, order: tuple[tuple[str, bool], ...], indexed: bool
) -> bool:
    count, reversals = 0, set()
    for name, descending in dict(order).items():
        column = table.column(name)
        if indexed or not where.names_partitions:
            raise Invalid("ORDER BY needs = or IN on the partition key, and cannot use an index")
        count = _following(where, table.clustering, count, column, "ORDER BY", "clustering")
        reversals.add(descending != column.descending)
    if len(reversals) > 1:
        raise Invalid("ORDER BY must follow the table's clustering order, or reverse all of it")
    return True in reversals


def _following(
    where: Where, columns: tuple[Column, ...], count: int, column: Column, clause: str, kind: str
) -> int:
    """How many of `columns` are covered once `column` is named after the first `count`."""
    rest = columns[count:]
    if column not in rest or not all(map(where.is_fixed, rest[: rest.index(column)])):
        raise Invalid(
            f"{clause} takes {kind} columns in their order, leaving out only those that = fixes; "
            f"it cannot take {column.name} here"
        )
    return count + rest.index(column) + 1
