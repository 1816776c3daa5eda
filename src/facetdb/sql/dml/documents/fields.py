"""The fields that a statement names, and a document with values in them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from facetdb.columnar.shapes import REST, Shape
from facetdb.core.columns import fold
from facetdb.errors import QueryError, Unsupported
from facetdb.models.documents.errors import show
from facetdb.models.documents.store import Documents
from facetdb.models.documents.values import elements
from facetdb.models.documents.values.elements import Element
from facetdb.sql.context import Context
from facetdb.sql.dml.documents import values
from facetdb.sql.dml.documents.values import ABSENT, Copied, Settled, Untyped
from facetdb.sql.syntax.changes import Cell

ID = ("_id",)


class Field(NamedTuple):
    path: tuple[str, ...]
    """Spelled as it is stored, as far as any document has it."""
    shape: Shape | None

    def __str__(self) -> str:
        return ".".join(self.path)


class Fields:
    def __init__(self, context: Context, documents: Documents) -> None:
        self._context, self._documents = context, documents
        self.shape = context.planner.shape(context.txn, documents)
        context.inferred = True

    def named(self, paths: Iterable[Sequence[str]]) -> list[Field]:
        found = list(map(self.find, paths))
        folded = sorted(tuple(map(fold, field.path)) for field in found)
        for one, other in pairwise(folded):
            if other[: len(one)] == one:
                raise QueryError(f"{'.'.join(one)} is named more than once").coded("42701")
        return found

    def find(self, path: Sequence[str]) -> Field:
        shape: Shape | None = self.shape
        stored = []
        for step in path:
            if fold(step) == REST:
                raise Unsupported(
                    f"{REST} only shows the fields of {self._documents} that have no column; "
                    "name those fields themselves"
                )
            name, shape = values.member(shape, step)
            stored.append(name)
        return Field(tuple(stored), shape)

    def element(self, field: Field, value: Any, stored: bytes | None = None) -> Element | None:
        """What to store in a field of a new document, or of the `stored` one."""
        if type(value) is Copied:
            return value.element
        if type(value) is Settled:
            return elements.of(value.value)
        old = stored and elements.value_of(elements.find(stored, field.path))
        if type(value) is Untyped:
            value = self._typed(field, value.value, old)
        return elements.of(values.fitted(value, field.shape, old))

    def changed(self, stored: bytes, assigned: Iterable[tuple[Field, Any]]) -> bytes:
        new = stored
        for field, value in assigned:
            try:
                new = elements.replaced(new, field.path, self.element(field, value, stored))
            except elements.NoDocument as error:
                name, held = error.args
                raise QueryError(
                    f"cannot set {field} in {self._document(stored)}: its {name} is {show(held)}, "
                    "which has no fields"
                ).coded("42804") from None
            if field.path[:1] == ID and elements.find(new, ID) != elements.find(stored, ID):
                raise QueryError(
                    f"_id cannot be changed, as it would be in {self._document(stored)}; insert a "
                    "new document and delete that one"
                ).coded("428C9")
        return new

    def _typed(self, field: Field, value: Any, old: Any) -> Any:
        if type(value) is str:
            try:
                value = values.read(value, field.shape, self._context.zone)
            except QueryError as error:
                said = (
                    f"{field} of {self._documents}: {error}; to store text there, CAST it to TEXT"
                )
                raise QueryError(said).coded(error.sqlstate) from None
        # A served parameter has the type of its column, which may be wider than this field's.
        if self._context.client.served and isinstance(old, int) and type(old) is not bool:
            return value if (number := values.whole(value)) is None else number
        return value

    def _document(self, stored: bytes) -> str:
        identifier = elements.value_of(elements.find(stored, ID))
        return f"the document of {self._documents} with _id {show(identifier)}"


def at_hand(context: Context, cell: Cell) -> Copied | Untyped | None:
    """The value of DEFAULT, a literal or a parameter, which DuckDB would only blur."""
    if cell is None:
        return ABSENT
    if cell.node is None or cell.node.kind not in ("constant", "parameter"):
        return None
    own = cell.node.value
    return Untyped(own if cell.node.kind == "constant" else context.params[own])
