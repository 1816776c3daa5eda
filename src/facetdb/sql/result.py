"""What a statement returns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import cache
from importlib import import_module
from itertools import chain, islice
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol

from facetdb.core.columns import Column, ColumnType
from facetdb.core.scalars import Duration
from facetdb.errors import QueryError, Unsupported

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Row = tuple[Any, ...]


class Columnar(Protocol):
    """Rows that know their own columns."""

    def __len__(self) -> int: ...
    def names(self) -> list[str]: ...
    def columns(self) -> list[Column]: ...
    def rows(self) -> Iterator[Row]: ...
    def batches(self) -> Iterator[list[Row]]: ...
    def arrow(self) -> pyarrow.Table: ...


class Result:
    """The whole answer, which stays readable after its transaction has ended.

    `fetchone`, `fetchmany`, `fetchall` and iteration share one position, and give tuples.
    `arrow`, `df` and `pl` always give every row.
    """

    __slots__ = ("_data", "_declared", "_unread", "counters", "rowcount")

    def __init__(
        self,
        columns: Sequence[Column],
        data: list[Row] | Columnar,
        counters: Mapping[str, int] | None = None,
    ) -> None:
        """Rows in a list need their `columns`; a `Columnar` knows its own."""
        self._declared = columns
        self._data = data
        self._unread = iter(for_python(columns, data)) if isinstance(data, list) else data.rows()
        self.rowcount = len(data)
        """How many rows were returned, or else inserted, updated or deleted."""
        self.counters = counters or {}
        """Such as {"nodes_created": 2} from Cypher, or {"unparsed_rows": 1} from a Hive table."""

    @classmethod
    def written(cls, count: int) -> Result:
        result = cls((), [])
        result.rowcount = count
        return result

    @property
    def columns(self) -> list[str]:
        """The names of the columns. A statement that only writes has none."""
        if isinstance(self._data, list):
            return [column.name for column in self._declared]
        return self._data.names()

    @property
    def types(self) -> list[ColumnType]:
        """The type of each column."""
        if isinstance(self._data, list):
            return [column.type for column in self._declared]
        return [column.type for column in self._data.columns()]

    def fetchone(self) -> Row | None:
        return next(self._unread, None)

    def fetchmany(self, size: int) -> list[Row]:
        return list(islice(self._unread, size))

    def fetchall(self) -> list[Row]:
        return list(self._unread)

    def __iter__(self) -> Iterator[Row]:
        return self._unread

    def read_ahead(self, size: int) -> None:
        """Make Python's values for the next rows now, so that fetching them costs nothing.

        One that Python cannot hold raises only when it is fetched, since `arrow` can give it.
        """
        rows: list[Row] = []
        try:
            rows.extend(islice(self._unread, size))
        except QueryError as error:
            self._unread = _raising(error)
        self._unread = chain(rows, self._unread)

    def exact_rows(self) -> Iterator[Row]:
        """Every row, with a `Duration` for each interval, which keeps its months."""
        if isinstance(self._data, list):
            return iter(self._data)
        return chain.from_iterable(self._data.batches())

    def arrow(self) -> pyarrow.Table:
        if not isinstance(self._data, list):
            return self._data.arrow()
        import pyarrow

        from facetdb.columnar.arrow import to_result

        arrays = []
        for at, (name, kind, _) in enumerate(self._declared):
            try:
                arrays.append(to_result(kind, [row[at] for row in self._data]))
            except pyarrow.ArrowInvalid as error:
                said = f"Arrow cannot hold the column {name} ({error}); fetch the rows instead"
                raise QueryError(said).coded("22003") from None
        return pyarrow.table(arrays, names=self.columns)

    def df(self) -> pandas.DataFrame:
        """A pandas DataFrame. An integer column with nulls is `Int64`, so it stays exact."""
        import pyarrow

        nullable = {pyarrow.int64(): _extra("pandas").Int64Dtype()}
        table = self.arrow()
        frame = table.to_pandas()
        for at, column in enumerate(table.columns):
            if column.null_count and pyarrow.types.is_integer(column.type):
                frame.isetitem(at, column.cast("int64").to_pandas(types_mapper=nullable.get))
        return frame

    def pl(self) -> polars.DataFrame:
        """A Polars DataFrame."""
        return _extra("polars").DataFrame(self.arrow())  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<facetdb.Result columns={self.columns} rowcount={self.rowcount}>"

    def _repr_html_(self) -> str:
        """For a notebook: the first rows, wherever the position is."""
        from facetdb.sql import notebook

        data = self._data
        rows = for_python(self._declared, data) if isinstance(data, list) else data.rows()
        return notebook.table(self.columns, rows, self.rowcount, counted(self.counters))


def for_python(columns: Sequence[Column], rows: list[Row]) -> Iterable[Row]:
    """With a `timedelta` for each interval, in which a month has 30 days."""
    for column in columns:
        if column.type.members or column.type.name == "INTERVAL":
            return map(_plain, rows)
    return rows


def _plain(value: Any) -> Any:
    if type(value) is Duration:
        try:
            return timedelta(value.months * 30 + value.days, microseconds=value.nanoseconds // 1000)
        except OverflowError as error:
            raise QueryError(f"Python cannot hold this INTERVAL: {error}").coded("22008") from None
    if type(value) is dict:
        return {_plain(key): _plain(item) for key, item in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value


@cache
def _extra(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise Unsupported(f"this needs {name}; install the extra facetdb[{name}]") from None


def counted(counters: Mapping[str, int]) -> str:
    """A result's counters, in words."""
    return ", ".join(f"{what.replace('_', ' ')}: {n:,}" for what, n in counters.items() if n)


def _raising(error: Exception) -> Iterator[Row]:
    yield from ()
    raise error
