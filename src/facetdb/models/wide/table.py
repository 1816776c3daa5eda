"""`db.wide(name)`: a wide table, with the methods of happybase's `Table`, and HBase's others."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NoReturn

from facetdb.core import catalog
from facetdb.core.access import DEFINE, INSERT, SELECT, UPDATE, Privilege
from facetdb.core.runners import Runner
from facetdb.core.security import marks
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import open_bytes
from facetdb.errors import Unsupported
from facetdb.models.wide import altering, cells, mutations
from facetdb.models.wide.altering import Options
from facetdb.models.wide.arguments import (
    Text,
    WrongType,
    as_bytes,
    as_columns,
    as_count,
    as_integer,
    as_row,
    as_time_range,
    as_timestamp,
    brief,
)
from facetdb.models.wide.batch import Batch
from facetdb.models.wide.cells import ALL_VERSIONS
from facetdb.models.wide.families import MODEL, Families, define, describe, family_name, lookup
from facetdb.models.wide.filters.syntax import compile_filter
from facetdb.models.wide.mutations import COUNTS, READ_AND_PUT, Delete, DeleteVersion, Mutation, Put
from facetdb.models.wide.rows import Request, Row, View, between
from facetdb.models.wide.walks import Walk, Window

TimeRange = tuple[int | None, int | None] | None
Deletes = Sequence[Text | tuple[Text, int | None]] | bool | None


class WideTable:
    """Timestamps are milliseconds since 1970.

    As in HBase, a read's `timestamp` admits only older versions, and a delete's also includes
    that one. `wal` has no effect, since every write is durable.

    Reads also take these, by keyword:
    - `time_range=(start, end)` admits the versions from `start` up to but not including `end`.
    - `versions=n` makes each value a list of up to n versions, newest first.
    - `filter` is in HBase's filter language, and each ? in it takes one of `filter_params`.

    Writes that make cells take a `label`, such as "pii&eu". Only users who satisfy it see those
    cells. An append or an increment also keeps the label of the version that it builds on.
    """

    __slots__ = ("_runner", "name", "namespace")

    def __init__(self, runner: Runner, namespace: str, name: str) -> None:
        catalog.check_name(name)
        self._runner = runner
        self.namespace = namespace
        self.name = name

    def __repr__(self) -> str:
        return f"<facetdb.WideTable {self.namespace}.{self.name}>"

    # Definition

    def create(self, families: Mapping[Any, Mapping[str, Any] | None]) -> None:
        """Create the table. `families` is as for happybase's `create_table`."""
        definition = define(families)
        self._runner.write(
            lambda txn: catalog.create(txn, self.namespace, self.name, MODEL, definition)
        )

    def drop(self) -> None:
        """Remove the table and all of its cells."""
        self._define(lambda txn, table: catalog.drop(txn, table.container))

    def families(self) -> dict[bytes, dict[str, Any]]:
        table = self._runner.read(self._readable)
        return {name: describe(family) for name, family in table.by_name.items()}

    def add_family(self, name: Text, options: Options = None) -> None:
        family = family_name(name)
        self._define(lambda txn, table: altering.add(txn, table, family, options))

    def alter_family(self, name: Text, options: Options) -> None:
        """Change the options that are given. Cells that either setting hides are removed."""
        family = family_name(name)
        self._define(lambda txn, table: altering.alter(txn, table, family, options))

    def drop_family(self, name: Text) -> None:
        """Remove a family and all of its cells."""
        family = family_name(name)
        self._define(lambda txn, table: altering.drop(txn, table, family))

    def regions(self) -> NoReturn:
        raise Unsupported("regions is not supported: a wide table is not divided into regions")

    # Reading

    def row(
        self,
        row: Text,
        columns: Sequence[Text] | None = None,
        timestamp: int | None = None,
        include_timestamp: bool = False,
        *,
        time_range: TimeRange = None,
        versions: int | None = None,
        filter: Text | None = None,
        filter_params: Sequence[Any] | None = None,
    ) -> Row:
        """The newest value of each column. A missing row gives an empty dict."""
        key = as_row(row)
        request = _request(
            columns, timestamp, include_timestamp, time_range, versions, filter, filter_params
        )
        return self._runner.read(lambda txn: self._view(txn, request).row(key))

    def row_pages(
        self,
        row: Text,
        columns: Sequence[Text] | None = None,
        timestamp: int | None = None,
        include_timestamp: bool = False,
        *,
        page_size: int = 1000,
        after: Text | None = None,
        reverse: bool = False,
        time_range: TimeRange = None,
        versions: int | None = None,
        filter: Text | None = None,
        filter_params: Sequence[Any] | None = None,
    ) -> Iterator[Row]:
        """`row` for a very wide one: lazily, in dicts of `page_size` columns.

        To resume, give the last column of a page as `after`. With `reverse`, columns descend.
        """
        key, size = as_row(row), as_integer(page_size, "page_size", 1)
        mark = None if after is None else as_bytes(after, "after")
        request = _request(
            columns, timestamp, include_timestamp, time_range, versions, filter, filter_params
        )
        return self._runner.stream(
            lambda txn: self._view(txn, request).pages(key, size, mark, bool(reverse))
        )

    def rows(
        self,
        rows: Iterable[Text],
        columns: Sequence[Text] | None = None,
        timestamp: int | None = None,
        include_timestamp: bool = False,
        *,
        time_range: TimeRange = None,
        versions: int | None = None,
        filter: Text | None = None,
        filter_params: Sequence[Any] | None = None,
    ) -> list[tuple[bytes, Row]]:
        """Those of the rows that have anything to show, in the order given, from one snapshot."""
        if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
            raise WrongType(f"rows is a list of row keys, not {brief(rows)}")
        keys = list(map(as_row, rows))
        request = _request(
            columns, timestamp, include_timestamp, time_range, versions, filter, filter_params
        )
        return self._runner.read(lambda txn: list(self._view(txn, request).rows(keys)))

    def cells(
        self,
        row: Text,
        column: Text,
        versions: int | None = None,
        timestamp: int | None = None,
        include_timestamp: bool = False,
        *,
        time_range: TimeRange = None,
        include_label: bool = False,
    ) -> list[Any]:
        """The versions of one column, newest first.

        With `include_label`, each is a tuple that ends in its own label, or None.
        """
        key, name = as_row(row), as_bytes(column, "a column")
        most = as_count(versions, "versions") or ALL_VERSIONS
        window = Window(*as_time_range(time_range, timestamp), most)

        def read(txn: Transaction) -> list[Any]:
            family, qualifier = self._readable(txn).one_column(name)
            found = Walk(txn, family, window).column(key, qualifier)
            if include_label:
                head = cells.column_key(family, key, qualifier)
                keys = [cells.version_key(head, cell[3]) for cell in found]
                labels = map(cells.label_of, map(txn.get_many(keys).__getitem__, keys))
                return [
                    (value, at, label) if include_timestamp else (value, label)
                    for (*_, at, value), label in zip(found, labels, strict=True)
                ]
            return [(value, at) if include_timestamp else value for _, _, _, at, value in found]

        return self._runner.read(read)

    def scan(
        self,
        row_start: Text | None = None,
        row_stop: Text | None = None,
        row_prefix: Text | None = None,
        columns: Sequence[Text] | None = None,
        filter: Text | None = None,
        timestamp: int | None = None,
        include_timestamp: bool = False,
        batch_size: int = 1000,
        scan_batching: int | None = None,
        limit: int | None = None,
        sorted_columns: bool = False,
        reverse: bool = False,
        *,
        time_range: TimeRange = None,
        versions: int | None = None,
        filter_params: Sequence[Any] | None = None,
    ) -> Iterator[tuple[bytes, Row]]:
        """The rows from `row_start` up to but not including `row_stop`, lazily.

        With `reverse`, `row_start` is the greater key. `scan_batching` splits each row into parts
        of that many columns, and `limit` then counts parts. Reads size themselves, whatever
        `batch_size` says.
        """
        reverse = bool(reverse)
        if row_prefix is None:
            start = b"" if row_start is None else as_bytes(row_start, "row_start")
            stop = b"" if row_stop is None else as_bytes(row_stop, "row_stop")
            span = between(start, stop, reverse)
        elif row_start is None and row_stop is None:
            span = open_bytes(as_bytes(row_prefix, "row_prefix"))
        else:
            raise WrongType("row_prefix cannot be combined with row_start or row_stop")
        request = _request(
            columns,
            timestamp,
            include_timestamp,
            time_range,
            versions,
            filter,
            filter_params,
            reverse,
        )
        part_size, most = as_count(scan_batching, "scan_batching"), as_count(limit, "limit")
        as_integer(batch_size, "batch_size", 1)

        def read(txn: Transaction) -> Iterator[tuple[bytes, Row]]:
            view = self._view(txn, request)
            found = islice(view.scan(span, reverse, part_size), most)
            return ((key, OrderedDict(row)) for key, row in found) if sorted_columns else found

        return self._runner.stream(read)

    # Writing

    def put(
        self,
        row: Text,
        data: Mapping[Any, Text],
        timestamp: int | None = None,
        wal: bool = True,
        *,
        label: str | None = None,
    ) -> None:
        """Add a version of each column in `data`. Without a timestamp it is always the newest."""
        puts, at = [Put(row, data, label)], as_timestamp(timestamp)

        def write(txn: Transaction) -> None:
            mutations.putting(txn, self._open(txn, INSERT, UPDATE), puts, at)()

        self._runner.write(write)

    def delete(
        self,
        row: Text,
        columns: Sequence[Text] | None = None,
        timestamp: int | None = None,
        wal: bool = True,
    ) -> None:
        """Delete a row, or some of its families ("family") and columns ("family:qualifier")."""
        self._apply([Delete(row, columns)], as_timestamp(timestamp))

    def delete_version(self, row: Text, column: Text, timestamp: int | None = None) -> None:
        """Delete the one version of a column at `timestamp`, or else its newest."""
        self._apply([DeleteVersion(row, column, timestamp)], None)

    def mutate_row(
        self,
        row: Text,
        put: Mapping[Any, Text] | None = None,
        delete: Deletes = None,
        timestamp: int | None = None,
        *,
        label: str | None = None,
    ) -> None:
        """Delete and then put, atomically.

        `delete` is True for the row, or lists families, columns and (column, timestamp) pairs.
        """
        self._apply(mutations.of_row(as_row(row), put, delete, label), as_timestamp(timestamp))

    def append(
        self, row: Text, data: Mapping[Any, Text], *, label: str | None = None
    ) -> dict[bytes, bytes]:
        """Add to the end of each column's newest value atomically, and return the new values."""
        return self._runner.write(
            lambda txn: mutations.append(txn, self._open(txn, *READ_AND_PUT), Put(row, data, label))
        )

    def batch(
        self,
        timestamp: int | None = None,
        batch_size: int | None = None,
        transaction: bool = False,
        wal: bool = True,
    ) -> Batch:
        """`batch_size` sends whenever that many columns have been collected."""
        return Batch(self._apply, timestamp, batch_size, transaction)

    # Conditional writes say whether they were made. A `value` of None means an absent column.

    def check_and_put(
        self,
        row: Text,
        column: Text,
        value: Text | None,
        data: Mapping[Any, Text],
        timestamp: int | None = None,
        *,
        label: str | None = None,
    ) -> bool:
        """`put`, if the newest value of `column` is `value`."""
        return self._apply_if(row, column, "=", value, [Put(row, data, label)], timestamp)

    def check_and_delete(
        self,
        row: Text,
        column: Text,
        value: Text | None,
        columns: Sequence[Text] | None = None,
        timestamp: int | None = None,
    ) -> bool:
        """`delete`, if the newest value of `column` is `value`."""
        return self._apply_if(row, column, "=", value, [Delete(row, columns)], timestamp)

    def check_and_mutate(
        self,
        row: Text,
        column: Text,
        op: str,
        value: Text | None,
        put: Mapping[Any, Text] | None = None,
        delete: Deletes = None,
        timestamp: int | None = None,
        *,
        label: str | None = None,
    ) -> bool:
        """`mutate_row`, if the newest value of `column` is `op` `value`, such as "<" b"5"."""
        changes = mutations.of_row(row, put, delete, label)
        return self._apply_if(row, column, op, value, changes, timestamp)

    # Counters are columns that hold a signed big-endian integer of 8 bytes.

    def counter_get(self, row: Text, column: Text) -> int:
        """The counter's value. A missing counter is created, as 0."""
        found = self.cells(row, column, versions=1)
        if not found:
            return self.counter_inc(row, column, 0)
        return mutations.count_in(found[0], as_bytes(column, "a column"))

    def counter_set(
        self, row: Text, column: Text, value: int = 0, *, label: str | None = None
    ) -> None:
        count = as_integer(value, "a counter's value", COUNTS[0], COUNTS[-1])
        self.put(row, {as_bytes(column, "a column"): mutations.counter(count)}, label=label)

    def counter_inc(
        self, row: Text, column: Text, value: int = 1, *, label: str | None = None
    ) -> int:
        """Add to a counter atomically, and return its new value. A missing one starts at 0."""
        return self._add(row, column, _step(value), label)

    def counter_dec(
        self, row: Text, column: Text, value: int = 1, *, label: str | None = None
    ) -> int:
        return self._add(row, column, -_step(value), label)

    def _add(self, row: Text, column: Text, step: int, label: str | None) -> int:
        key, name = as_row(row), as_bytes(column, "a column")
        return self._runner.write(
            lambda txn: mutations.add(txn, self._open(txn, *READ_AND_PUT), key, name, step, label)
        )

    def _apply(self, changes: Sequence[Mutation], timestamp: int | None) -> None:
        def write(txn: Transaction) -> None:
            table = self._open(txn, *mutations.needs(changes))
            if table.container.veil and any(type(c) is Put and c.label for c in changes):
                marks.expect_labelled_cells(txn, table.container)  # For the deletes among them.
                table = self._open(txn, *mutations.needs(changes))
            for step in mutations.plan(txn, table, changes, timestamp):
                step()

        self._runner.write(write)

    def _apply_if(
        self, row: Text, column: Text, op: str, value: Any, changes: list[Mutation], timestamp: Any
    ) -> bool:
        key, name, at = as_row(row), as_bytes(column, "a column"), as_timestamp(timestamp)
        holds = mutations.condition(op, value)

        def write(txn: Transaction) -> bool:
            table = self._open(txn, SELECT, *mutations.needs(changes))
            steps = list(mutations.plan(txn, table, changes, at))  # A bad one fails either way.
            family, qualifier = table.granted(txn, SELECT).one_column(name)
            if not holds(cells.newest(txn, family, key, qualifier)[0]):
                return False
            for step in steps:
                step()
            return True

        return self._runner.write(write)

    def _define(self, change: Callable[[Transaction, Families], None]) -> None:
        self._runner.write(lambda txn: change(txn, self._open(txn, DEFINE)))

    def _open(self, txn: Transaction, *needs: Privilege) -> Families:
        return lookup(txn, self.namespace, self.name, *needs)

    def _readable(self, txn: Transaction) -> Families:
        return lookup(txn, self.namespace, self.name, SELECT).granted(txn, SELECT)

    def _view(self, txn: Transaction, request: Request) -> View:
        return View(txn, self._readable(txn), request)


def _request(
    columns: Any,
    timestamp: Any,
    with_timestamps: bool,
    time_range: Any,
    versions: Any,
    filter: Any,
    params: Any,
    reverse: bool = False,
) -> Request:
    return Request(
        as_columns(columns),
        *as_time_range(time_range, timestamp),
        as_count(versions, "versions"),
        with_timestamps,
        None if filter is None and params is None else compile_filter(filter, params, reverse),
    )


def _step(value: int) -> int:
    return as_integer(value, "a counter's step", COUNTS[0], COUNTS[-1])
