"""Security labels in exported files, so that an import hides what the original hid.

A file's labels are on paths within its records, and name no container. An export has those that
its user satisfies, since the data of any other is not in it.
"""

from collections.abc import Sequence
from functools import reduce

from facetdb.core import values
from facetdb.core.catalog import Container
from facetdb.core.columns import VARCHAR, Column
from facetdb.core.records import Record, Source
from facetdb.core.security import labels, marks, policy
from facetdb.core.security.tables import AS, BY, Label, place
from facetdb.core.transaction import Transaction
from facetdb.errors import AccessDenied, InvalidArgument, NotFound
from facetdb.models.graph import indexed
from facetdb.models.graph.layout import Layout
from facetdb.models.graph.rules import ANY
from facetdb.models.graph.sources import LabelSource, TypeSource
from facetdb.models.wide import cells
from facetdb.models.wide.arguments import shown
from facetdb.models.wide.source import CellSource

_LABEL = "label"
_BY_VALUE = ("keys", "rdf")
"""The models whose labels are on patterns and IRIs, which mean nothing to a table of their rows."""


class _LabelledCells(CellSource):
    """Each cell with all that it takes to see it: its own label, its column's and its family's."""

    columns = (*CellSource.columns, Column(_LABEL, VARCHAR))

    def __init__(self, container: Container, found: Sequence[Label]) -> None:
        super().__init__(container)
        self._fixed = {label.path: label.expression for label in found if label.kind == AS}

    def decode(self, key: bytes, value: bytes) -> Record:
        record = super().decode(key, value)
        path = record["family"].casefold(), shown(cells.qualifier_of(key)).casefold()
        fixed = (self._fixed.get(path[:steps]) for steps in range(3))
        return record | {_LABEL: reduce(labels.both, fixed, cells.label_of(value) or None)}


def _loses_its_field(txn: Transaction, container: Container, found: Sequence[Label]) -> bool:
    """Whether records are labelled by a field that is hidden, so that the file's would be open."""
    every = policy.of(txn).labels.get(place(container.namespace, container.name), ())
    steps = int(container.namespace == "graph")  # One node may have the labels of both.
    hidden = [each.path[steps:] for each in every if each not in found and each.path[steps:]]
    fields = (each.path[steps:] for each in found if each.kind == BY)
    return any(field[: len(path)] == path for field in fields for path in hidden)


def _shown(txn: Transaction, container: Container) -> list[Label]:
    """Those that guard anything that the principal sees of it."""
    rights = policy.rights(txn)
    found = rights.policy.labels.get(place(container.namespace, container.name), ())
    return [label for label in found if rights.total or not label.hides_from(rights.tokens)]


def for_file(txn: Transaction, source: Source) -> tuple[Source, list[Label] | None]:
    """The records to write, and the labels that guard them as here. None if no labels could."""
    found = _shown(txn, source.container)
    if not found:
        return source, []
    if source.container.model in _BY_VALUE or _loses_its_field(txn, source.container, found):
        return source, None
    if isinstance(source, CellSource):
        return _LabelledCells(source.container, found), [Label(BY, (_LABEL,))]
    if isinstance(source, LabelSource | TypeSource):
        # A node comes back with one label, which must then hide all that any of its others did.
        names = {ANY, *map(str.casefold, graph_names(txn, source))}
        found = [each._replace(path=each.path[1:]) for each in found if {*each.path[:1]} <= names]
    return source, found


def left_out(txn: Transaction, container: Container) -> tuple[str, ...]:
    """The note for a file that cannot hold labels, if there are any."""
    said = (
        f"the security labels of {container} are not in this file. To keep its data hidden, label "
        "the place that it is loaded into first."
    )
    return (said,) if _shown(txn, container) else ()


def adopt(txn: Transaction, container: Container, found: Sequence[Label], scope: str = "") -> None:
    """Give the target of an import its file's labels. `scope` is the label or type in the graph."""
    head = (scope.casefold(),) * bool(scope)
    try:
        marks.adopt(txn, container, [each._replace(path=head + each.path) for each in found])
    except (AccessDenied, InvalidArgument, NotFound) as error:
        raise type(error)(
            f"the file's security labels cannot be applied: {error}. Nothing was imported; to "
            "import the data without them, pass --drop-labels."
        ) from None


def graph_names(txn: Transaction, source: LabelSource | TypeSource) -> set[str]:
    """Its type, or every label that any of its nodes has."""
    if isinstance(source, TypeSource):
        return {source.type}
    pages = indexed.node_pages(txn, source.container.derived(Layout), source.label, *source.span)
    others = (name for page in pages for _, node in page for name in values.decode(node)[0])
    return {source.label, *others}
