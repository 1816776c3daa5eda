"""Writing a veiled graph. A write is judged by what its user sees, and is then made on the whole.

So hidden properties are kept, and every index and name stays true. Only two refusals depend on what
is hidden: a repeat of a unique value or an import key, and deleting a node that has hidden edges.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any

from facetdb.core.access import Privilege
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_int, prefix_end
from facetdb.errors import DuplicateKey, InvalidArgument
from facetdb.models.graph import indexed
from facetdb.models.graph.layout import Edge, Node, Properties, decode_edge
from facetdb.models.graph.properties import fit
from facetdb.models.graph.store import BadItem, GraphStore, NewEdge, NewNode, fit_labels
from facetdb.models.graph.veil import GraphVeil


def open_store(txn: Transaction, *needs: Privilege) -> GraphStore:
    """The graph, for any principal to write."""
    store = GraphStore(txn, *needs)
    return store if store.container.veil is None else VeiledStore(store)


class VeiledStore(GraphStore):
    __slots__ = ("_rules", "_veil", "_whole")

    def __init__(self, store: GraphStore) -> None:
        self.txn, self.container, self.layout = store.txn, store.container, store.layout
        assert isinstance(store.container.veil, GraphVeil)
        self._veil, self._rules = store.container.veil, store.container.veil.rules
        self._whole = copy(store)
        self._whole.container = store.container.whole

    # Nodes

    def add_node(self, labels: str | Iterable[str], properties: Mapping[str, Any] | None) -> int:
        self._check_shown(labels := fit_labels(labels), fit(properties))
        with self.txn.as_system():
            return self._whole.add_node(labels, properties)

    def add_nodes(self, nodes: Sequence[NewNode]) -> range:
        self._check_all_shown((labels, properties) for labels, properties, _ in nodes)
        with self.txn.as_system():
            return self._whole.add_nodes(nodes)

    def replace_node(
        self, old: Node, labels: str | Iterable[str], properties: Mapping[str, Any]
    ) -> Node:
        labels, given = fit_labels(labels), fit(properties)
        self._check_relabelling(old.labels, labels)
        with self.txn.as_system(), self._discreetly(indexed.LABEL, labels):
            stored = self._whole.node(old.id)
            merged = self._merged(old.labels, stored.properties, labels, given)
            return self._veil.redacted(self._whole.replace_node(stored, labels, merged))

    def remove_node(self, node: Node) -> None:
        self._check_deletion(node.labels)
        with self.txn.as_system():
            if self._veil.hides_records and self._has_hidden_edges(node.id):
                raise self._veil.collision(self.txn)
            self._whole.remove_node(node)

    def _check_relabelling(self, old: Sequence[str], new: Sequence[str]) -> None:
        rules = self._rules
        for label in old:
            if label not in new and rules.hides_under(label):
                why = f"removing the label {label} would expose properties that are hidden from you"
                raise self._veil.refusal(self.txn, why)
        before, after = rules.of(*old), rules.of(*new)
        if (before.by ^ after.by) & before.hidden:
            why = "the change of labels turns on a property that is hidden from you"
            raise self._veil.refusal(self.txn, why)

    def _has_hidden_edges(self, node: int) -> bool:
        for side in self.layout.outgoing, self.layout.incoming:
            prefix = side + pack_int(node)
            for pairs in self.txn.pages(prefix, prefix_end(prefix)):
                if len(self._veil.show(self.txn, pairs)) < len(pairs):
                    return True
        return False

    # Edges

    def add_edge(
        self, source: int, type: str, target: int, properties: Mapping[str, Any] | None
    ) -> int:
        try:
            return self.add_edges([NewEdge(source, type, target, properties)]).start
        except BadItem as error:
            raise error.cause from None

    def add_edges(self, edges: Sequence[NewEdge], *, resolved: bool = False) -> range:
        if not resolved:
            self._require_ends(edges)
        self._check_all_shown(([type], properties) for _, type, _, properties in edges)
        with self.txn.as_system():
            return self._whole.add_edges(edges, resolved=True)

    def replace_edge(self, old: Edge, properties: Mapping[str, Any]) -> Edge:
        key, given = self.layout.edge_key(old.type, old.id), fit(properties)
        with self.txn.as_system(), self._discreetly(indexed.TYPE, [old.type]):
            stored = decode_edge(key, self.txn.get(key) or b"")
            merged = self._merged([old.type], stored.properties, [old.type], given)
            self._whole.replace_edge(stored, merged)
        return old._replace(properties=given)

    def delete_edge(self, edge: int, source: int, type: str, target: int) -> None:
        self._check_deletion([type])
        with self.txn.as_system():
            self._whole.delete_edge(edge, source, type, target)

    # Either, whose `names` are its labels or its type

    def _check_shown(self, names: Sequence[str], properties: Properties) -> None:
        if not self._rules.admit(self._rules.of(*names), properties):
            why = "the element's label is malformed, or would hide it from you"
            raise self._veil.refusal(self.txn, why)

    def _check_all_shown(self, elements: Iterable[tuple[Any, Mapping[str, Any] | None]]) -> None:
        for position, (names, properties) in enumerate(elements):
            try:
                self._check_shown(fit_labels(names), fit(properties))
            except InvalidArgument as error:
                raise BadItem(position, error) from error

    def _check_deletion(self, names: Sequence[str]) -> None:
        if self._rules.of(*names).hidden:
            why = "deleting the element would destroy its hidden properties"
            raise self._veil.refusal(self.txn, why)

    def _merged(
        self, old: Sequence[str], stored: Properties, new: Sequence[str], given: Properties
    ) -> Properties:
        if any(map(self._rules.of(*new).hides, given)):
            raise self._veil.refusal(self.txn, "the write sets a property that is hidden from you")
        hides = self._rules.of(*old).hides
        merged = given | {name: value for name, value in stored.items() if hides(name)}
        self._check_shown(new, merged)
        return merged

    @contextmanager
    def _discreetly(self, option: str, names: Sequence[str]) -> Iterator[None]:
        """The error for a repeat quotes the element's values in that index."""
        try:
            yield
        except DuplicateKey:
            hides = self._rules.of(*names).hides
            for index in self._whole.container.indexes:
                applies = index.unique and index.options.get(option) in names
                if applies and any(map(hides, indexed.fields_of(index))):
                    raise self._veil.collision(self.txn) from None
            raise
