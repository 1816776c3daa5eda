"""A Hive table as it is shown to those from whom some of its columns or rows are hidden.

Its rows are not in the engine, so `reading` applies this to each block as it leaves its file. A
hidden column is never decoded. The engine's keys, which list partitions, are all hidden.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from facetdb.core.catalog import Container
from facetdb.core.columns import Column
from facetdb.core.security.tables import Path
from facetdb.core.security.veils import Shut, Sight
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.warehouse import definition as definitions


class HiveVeil(Shut):
    def __init__(self, whole: Container, sight: Sight) -> None:
        super().__init__(whole, sight)
        self._definition = definitions.of(whole)
        named = {path: self._column(path) for path in sight.hidden if path}
        self.unknown = frozenset(path for path, column in named.items() if column is None)
        self.columns = frozenset(column.name for column in named.values() if column is not None)
        """The names of those that are hidden."""
        buckets = self._definition.buckets
        placing = [*(each.name for each in self._definition.partitioned)]
        placing += [*buckets.columns, *(name for name, _ in buckets.order)] if buckets else []
        for name in sorted(self.columns.intersection(placing)):
            raise InvalidArgument(
                f"{name} decides where a row lies, and cannot be hidden; hide whole rows with "
                "LABEL ... BY"
            )
        self.by = [self._label_column(path) for path in sorted(sight.by)]
        """The columns that hold the rows' labels."""

    def admitted(self, rows: int, columns: Mapping[str, pa.Array]) -> Any:
        """For each row, whether it is shown. `columns` has those of `by`."""
        shown = np.full(rows, () not in self.sight.hidden)
        for name in self.by:
            labels = columns[name].dictionary_encode(null_encoding="encode")
            admits = [self.sight.admits(label) for label in labels.dictionary.to_pylist()]
            shown &= np.array(admits, bool)[labels.indices.to_numpy()]
        return shown

    def check_rows(self, txn: Transaction, rows: pa.Table) -> None:
        """`check_new`, for whole rows."""
        labels = {name: rows[name].combine_chunks() for name in self.by}
        if not self.admitted(len(rows), labels).all():
            raise self.refusal(txn, "the row's label is malformed, or would hide it from you")

    def _column(self, path: Path) -> Column | None:
        named = (each for each in self._definition.columns if each.name.casefold() == path[0])
        if (column := next(named, None)) is not None and len(path) > 1:
            raise InvalidArgument(f"a part of {column.name} takes no label; label the whole column")
        return column

    def _label_column(self, path: Path) -> str:
        if (column := self._column(path)) is None:
            said = f"there is no column named {path[0]} to hold the rows' labels"
            raise InvalidArgument(said).coded("42703")
        if column.type.name != "VARCHAR" or column.type.size:  # A longer label would be cut.
            said = f"the rows' labels must be STRING, and {column.name} is a {column.type}"
            raise InvalidArgument(said).coded("42804")
        return column.name
