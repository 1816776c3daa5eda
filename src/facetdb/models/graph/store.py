"""Writing the graph inside a transaction, one element at a time or in bulk.

    store = beneath.open_store(txn, SELECT, INSERT)
    store.add_nodes([NewNode(["Airport"], {"code": "AUS"}, ImportKey("Airport", "AUS")), ...])
    sources, targets = store.resolve(["AUS", ...]), store.resolve(["LHR", ...], "Airport")
    store.add_edges([NewEdge(sources[0], "ROUTE", targets[0], {"miles": 4901}), ...], resolved=True)

`layout` gives the keys and their invariants. A write that raises may be half done, so its
operation must fail or be undone.

An edge never writes its nodes. Adding one reads them, and deleting a node reads its adjacency, so
whichever of two such transactions commits second finds that its reads were overwritten.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from facetdb.core import values
from facetdb.core.indexes import NewRecord
from facetdb.errors import ConstraintViolation, DuplicateKey, Error, InvalidArgument, NotFound
from facetdb.models.graph import names
from facetdb.models.graph.indexed import EdgeRecords, NodeRecords
from facetdb.models.graph.layout import SEQUENCE, Edge, Node, encode_edge, encode_node, pack_name
from facetdb.models.graph.layout import ImportKey as ImportKey
from facetdb.models.graph.properties import fit
from facetdb.models.graph.reader import GraphReader, missing_node

MAX_IMPORT_TEXT = 65_535


class NewNode(NamedTuple):
    labels: str | Iterable[str]
    properties: Mapping[str, Any] | None = None
    import_key: ImportKey | None = None


class NewEdge(NamedTuple):
    source: int
    type: str
    target: int
    properties: Mapping[str, Any] | None = None


class BadItem(Error):
    """One item of a batch was refused. The message is that of `cause`."""

    def __init__(self, position: int, cause: Exception) -> None:
        super().__init__(position, cause)
        self.position = position
        """Where the item stands in the batch, from 0."""
        self.cause = cause

    def __str__(self) -> str:
        return str(self.cause)


class IdLedger:
    """Put one in `txn.private` to learn the ids that it draws, or to give it a failed one's."""

    def __init__(self, spare: Iterable[range] = ()) -> None:
        self.drawn: list[range] = []
        self.spare = deque(spare)


class GraphStore(GraphReader):
    """Bulk methods work best on a few thousand items, and raise `BadItem` for one they refuse."""

    __slots__ = ()

    # Nodes

    def add_node(self, labels: str | Iterable[str], properties: Mapping[str, Any] | None) -> int:
        labels, fitted = fit_labels(labels), fit(properties)
        txn, layout, value = self.txn, self.layout, encode_node(labels, fitted, None)
        names.register(txn, layout, names.LABEL, labels)
        [node] = self.new_ids(1)
        record = {"labels": labels, "properties": fitted}
        self._records.insert(txn, layout.node_key(node), value, record)
        for label in labels:
            txn.insert(layout.label_key(label, node), b"")
        return node

    def add_nodes(self, nodes: Sequence[NewNode]) -> range:
        """Add nodes, and return their ids in the same order."""
        ids, layout = self.new_ids(len(nodes)), self.layout
        rows: list[NewRecord] = []
        listed: dict[bytes, bytes] = {}
        used: dict[str, None] = {}
        keyed: list[tuple[int, bytes, ImportKey]] = []
        for node, (labels, properties, import_key) in zip(ids, nodes, strict=True):
            try:
                labels, fitted = fit_labels(labels), fit(properties)
                if import_key is not None:
                    space, text = import_key
                    keyed.append((node, self._import_entry(space, text), import_key))
                value = encode_node(labels, fitted, import_key)
            except InvalidArgument as error:
                raise BadItem(node - ids.start, error) from error
            rows.append((layout.node_key(node), value, {"labels": labels, "properties": fitted}))
            for label in labels:
                listed[layout.label_key(label, node)] = b""
                used[label] = None
        self._add_import_keys(keyed, ids.start)
        names.register(self.txn, layout, names.LABEL, used)
        for position, refusal in self._records.insert_many(self.txn, rows):
            raise BadItem(position, refusal) from refusal
        self.txn.insert_many(listed)
        return ids

    def replace_node(
        self, old: Node, labels: str | Iterable[str], properties: Mapping[str, Any]
    ) -> Node:
        """`old` must be the node as the transaction now has it."""
        txn, layout = self.txn, self.layout
        new = Node(old.id, fit_labels(labels), fit(properties), old.import_key)
        value = encode_node(new.labels, new.properties, new.import_key)
        self._records.replace(txn, layout.node_key(old.id), value, old._asdict(), new._asdict())
        added = [label for label in new.labels if label not in old.labels]
        names.register(txn, layout, names.LABEL, added)
        for label in added:
            txn.put(layout.label_key(label, old.id), b"")
        for label in set(old.labels).difference(new.labels):
            txn.delete(layout.label_key(label, old.id))
        return new

    def delete_node(self, node: Node, detach: bool) -> None:
        """`node` must be as the transaction now has it. `detach` deletes its edges too."""
        if detach:
            for type, other, edge in self.hops(node.id, None, "out"):
                self.delete_edge(edge, node.id, type, other)
            for type, other, edge in self.hops(node.id, None, "in"):
                self.delete_edge(edge, other, type, node.id)
        elif next(self.hops(node.id, None, "both"), None):
            raise still_has_edges(node.id, "pass detach=True")
        self.remove_node(node)

    def remove_node(self, node: Node) -> None:
        """Delete a node alone. The caller must see to it that no edge is left at it."""
        txn, layout = self.txn, self.layout
        self._records.delete(txn, layout.node_key(node.id), node._asdict())
        for label in node.labels:
            txn.delete(layout.label_key(label, node.id))
        if node.import_key is not None:
            self._delete_import_key(node.import_key)

    # Edges

    def add_edge(
        self, source: int, type: str, target: int, properties: Mapping[str, Any] | None
    ) -> int:
        txn, layout = self.txn, self.layout
        value = encode_edge(source, target, fitted := fit(properties))
        start, end = layout.node_key(source), layout.node_key(target)
        entry = names.key(layout, names.TYPE, type)
        found = txn.get_many((start, end, entry))
        if start not in found or end not in found:
            raise missing_node(target if start in found else source)
        if entry not in found:
            names.register(txn, layout, names.TYPE, [type])
        [edge] = self.new_ids(1)
        record, outgoing, incoming = layout.edge_keys(edge, source, type, target)
        self._edges.insert(txn, record, value, {"type": type, "properties": fitted})
        txn.insert_many({outgoing: b"", incoming: b""})
        return edge

    def add_edges(self, edges: Sequence[NewEdge], *, resolved: bool = False) -> range:
        """Add edges, and return their ids in the same order. Plain tuples of four will do.

        Say `resolved` only if every end came from `resolve` or `add_nodes` in this transaction,
        which has deleted no node since. The nodes are then not read again.
        """
        if not resolved:
            self._require_ends(edges)
        ids, edge_keys = self.new_ids(len(edges)), self.layout.edge_keys
        pairs: dict[bytes, bytes] = {}
        for edge, (source, type, target, properties) in zip(ids, edges, strict=True):
            try:
                record, outgoing, incoming = edge_keys(edge, source, type, target)
                pairs[record] = encode_edge(source, target, fit(properties))
            except InvalidArgument as error:
                raise BadItem(edge - ids.start, error) from error
            pairs[outgoing] = pairs[incoming] = b""
        names.register(self.txn, self.layout, names.TYPE, dict.fromkeys([new[1] for new in edges]))
        if self.indexes_edges:
            keys = list(pairs)[::3]
            rows = [(key, pairs[key], self._edges.decode(key, pairs.pop(key))) for key in keys]
            for position, refusal in self._edges.insert_many(self.txn, rows):
                raise BadItem(position, refusal) from refusal
        self.txn.insert_many(pairs)
        return ids

    def replace_edge(self, old: Edge, properties: Mapping[str, Any]) -> Edge:
        """`old` must be an edge that the transaction now has."""
        new = old._replace(properties=fit(properties))
        value = encode_edge(new.source, new.target, new.properties)
        key = self.layout.edge_key(new.type, new.id)
        self._edges.replace(self.txn, key, value, old._asdict(), new._asdict())
        return new

    def delete_edge(self, edge: int, source: int, type: str, target: int) -> None:
        keys = self.layout.edge_keys(edge, source, type, target)
        if self.indexes_edges and (stored := self.txn.get(keys[0])) is not None:
            self._edges.delete(self.txn, keys[0], self._edges.decode(keys[0], stored))
        for key in keys:
            self.txn.delete(key)

    def _require_ends(self, edges: Sequence[NewEdge]) -> None:
        ends = {edge[0] for edge in edges} | {edge[2] for edge in edges}
        keys = {self.layout.node_key(node): node for node in ends}
        missing = {keys[key] for key in keys.keys() - self.txn.get_many(keys).keys()}
        if missing:
            for position, (source, _, target, _) in enumerate(edges):
                if source in missing or target in missing:
                    raise BadItem(position, missing_node(source if source in missing else target))

    # Import keys

    def resolve(self, texts: Sequence[str], space: str | None = None) -> list[int]:
        """The node that has each text as its import key, in one space or else in any.

        A text that names no node is refused, and so is one that names nodes in several spaces.
        """
        entries: dict[str, bytes] = {}
        for text in dict.fromkeys(texts):
            try:
                entries[text] = self._import_entry(space or "", text)
            except InvalidArgument as error:
                raise BadItem(texts.index(text), error) from error
        found = self.txn.get_many(entries.values())
        resolved: dict[str, int] = {}
        for text, entry in entries.items():
            holders = values.decode(found[entry]) if entry in found else {}
            if space in holders:
                resolved[text] = holders[space]
            elif space is None and len(holders) == 1:
                [resolved[text]] = holders.values()
            else:
                raise BadItem(texts.index(text), _unresolved(text, space, list(holders)))
        return [resolved[text] for text in texts]

    def _import_entry(self, space: str, text: str) -> bytes:
        if not isinstance(space, str) or not isinstance(text, str) or len(text) > MAX_IMPORT_TEXT:
            raise InvalidArgument(
                f"a node's key is text of at most {MAX_IMPORT_TEXT:,} characters in a space named "
                f"by text, unlike {text!r:.80} in {space!r:.80}"
            )
        return self.layout.import_key(text)

    def _add_import_keys(self, keyed: Sequence[tuple[int, bytes, ImportKey]], first: int) -> None:
        stored = self.txn.get_many([entry for _, entry, _ in keyed])
        holders = {entry: values.decode(value) for entry, value in stored.items()}
        for node, entry, (space, text) in keyed:
            if holders.setdefault(entry, {}).setdefault(space, node) != node:
                taken = DuplicateKey(f"another node has the key {text!r:.80}{_within(space)}")
                raise BadItem(node - first, taken)
        for entry in stored:
            self.txn.put(entry, values.encode(holders.pop(entry)))
        self.txn.insert_many({entry: values.encode(new) for entry, new in holders.items()})

    def _delete_import_key(self, import_key: ImportKey) -> None:
        entry = self.layout.import_key(import_key.text)
        stored = self.txn.get(entry)
        holders = {} if stored is None else values.decode(stored)
        holders.pop(import_key.space, None)
        if holders:
            self.txn.put(entry, values.encode(holders))
        else:
            self.txn.delete(entry)

    @property
    def _records(self) -> NodeRecords:
        return self.container.derived(NodeRecords)

    @property
    def _edges(self) -> EdgeRecords:
        return self.container.derived(EdgeRecords)

    @property
    def indexes_edges(self) -> bool:
        return bool(self._edges.indexes)

    def new_ids(self, count: int) -> range:
        ledger: IdLedger = self.txn.private.get(IdLedger) or IdLedger()
        if ledger.spare and len(ledger.spare[0]) == count:
            return ledger.spare.popleft()
        ids = self.txn.store.ids.numbers(self.txn, SEQUENCE, count) if count else range(0)
        ledger.drawn.append(ids)
        return ids


def still_has_edges(node: int, remedy: str) -> ConstraintViolation:
    return ConstraintViolation(
        f"node {node} still has edges, so it was not deleted; delete them first, or {remedy}"
    )


def fit_labels(labels: str | Iterable[str] | None) -> tuple[str, ...]:
    """One label or several as a tuple without repeats, in the order given."""
    if labels is None:
        return ()
    several = isinstance(labels, Iterable) and not isinstance(labels, str | bytes | Mapping)
    given: tuple[Any, ...] = tuple(labels) if several else (labels,)
    for label in given:
        pack_name(label)
    return given if len(given) < 2 else tuple(dict.fromkeys(given))


def _within(space: str | None) -> str:
    return f" in the key space {space}" if space else ""


def _unresolved(text: str, space: str | None, spaces: list[str]) -> Error:
    shown = ", ".join(map(repr, sorted(spaces)))
    if space is None and spaces:
        return InvalidArgument(
            f"the key {text!r:.80} is ambiguous: nodes have it in the key spaces {shown}"
        )
    elsewhere = f"; only the key spaces {shown} have it" if spaces else ""
    return NotFound(f"no node has the key {text!r:.80}{_within(space)}{elsewhere}")
