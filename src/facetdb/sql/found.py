"""The rows of a language without declared types. As columns, their types are inferred."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from facetdb.core.columns import Column
from facetdb.sql.result import Row

if TYPE_CHECKING:
    import pyarrow

    from facetdb.columnar.shapes import Shape


class Found:
    """A `result.Columnar`. Each value passes through `plain` on its way into a column."""

    __slots__ = ("_names", "_plain", "_rows")

    def __init__(
        self,
        names: Sequence[str],
        rows: list[Row],
        plain: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        self._names, self._rows, self._plain = names, rows, plain

    def __len__(self) -> int:
        return len(self._rows)

    def names(self) -> list[str]:
        return list(self._names)

    def columns(self) -> list[Column]:
        return [Column(name, part.type) for name, part in self.typed()[0].parts]

    def rows(self) -> Iterator[Row]:
        return iter(self._rows)

    def batches(self) -> Iterator[list[Row]]:
        yield self._rows

    def arrow(self) -> pyarrow.Table:
        return self.typed()[1]

    def typed(self) -> tuple[Shape, pyarrow.Table]:
        import pyarrow

        from facetdb.columnar.arrow import to_array
        from facetdb.columnar.shapes import of_columns

        columns = {
            name: [self._plain(row[at]) for row in self._rows]
            for at, name in enumerate(self._names)
        }
        shape = of_columns(columns)
        arrays = [to_array(part, columns[name]) for name, part in shape.parts]
        return shape, pyarrow.table(arrays, names=self.names())
