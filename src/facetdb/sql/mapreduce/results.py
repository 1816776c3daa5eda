"""A job's pairs as a `result.Columnar`. Its rows are the job's own values, and its types SQL's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from functools import cached_property
from numbers import Integral
from typing import Any

import pyarrow as pa

from facetdb.columnar.arrow import to_array
from facetdb.columnar.shapes import Shape, of_columns
from facetdb.core.columns import Column
from facetdb.sql.mapreduce.work import Pair
from facetdb.sql.result import Row

_NAMES = ("key", "value")
_PLAIN = {str, float, bool, bytes, type(None)}


class Pairs:
    def __init__(self, pairs: list[Pair]) -> None:
        self._pairs = pairs

    def __len__(self) -> int:
        return len(self._pairs)

    def names(self) -> list[str]:
        return list(_NAMES)

    def columns(self) -> list[Column]:
        return [Column(name, part.type) for name, part in self._shape.parts]

    def rows(self) -> Iterator[Row]:
        return iter(self._pairs)

    def batches(self) -> Iterator[list[Row]]:
        yield self._pairs

    def arrow(self) -> pa.Table:
        values = self._values()
        return pa.table({name: to_array(part, values[name]) for name, part in self._shape.parts})

    @cached_property
    def _shape(self) -> Shape:
        return of_columns(self._values())

    def _values(self) -> dict[str, list[Any]]:
        return {name: [_typed(pair[at]) for pair in self._pairs] for at, name in enumerate(_NAMES)}


def _typed(value: Any) -> Any:
    """In the kinds that a census knows. A tuple is a STRUCT of `_1`, `_2` and so on."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Integral):
        return int(value) if -(1 << 63) <= int(value) < 1 << 63 else Decimal(int(value))
    if isinstance(value, tuple):
        names = getattr(value, "_fields", None) or [f"_{at + 1}" for at in range(len(value))]
        return dict(zip(names, map(_typed, value), strict=True))
    if isinstance(value, Mapping):
        return {str(name): _typed(item) for name, item in value.items()}
    return list(map(_typed, value)) if isinstance(value, list | Set) else value
