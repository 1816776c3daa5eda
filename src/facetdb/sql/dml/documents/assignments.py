"""A SET clause, for a collection. NULL stores a null, and DEFAULT removes the field."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from facetdb.core.columns import fold
from facetdb.errors import QueryError
from facetdb.sql.context import Context
from facetdb.sql.dml.documents.fields import Fields, at_hand
from facetdb.sql.syntax.changes import Assignment


class Setting:
    def __init__(
        self, context: Context, fields: Fields, alias: str, assignments: Sequence[Assignment]
    ) -> None:
        for (first, *others), _ in assignments:
            if others and fold(first) == fold(alias) and fields.find([first]).shape is None:
                said = f"SET names a field without its collection: write {'.'.join(others)}"
                raise QueryError(said).coded("42703")
        self._fields = fields
        self._named = fields.named(path for path, _ in assignments)
        self._known = [at_hand(context, cell) for _, cell in assignments]
        self.computed = [
            cell.text
            for (_, cell), known in zip(assignments, self._known, strict=True)
            if cell and known is None
        ]
        """The expressions that a query must evaluate."""

    def applied(self, stored: bytes, computed: Sequence[Any]) -> bytes:
        rest = iter(computed)
        given = [next(rest) if known is None else known for known in self._known]
        return self._fields.changed(stored, zip(self._named, given, strict=True))
