"""The graph as one statement sees it, with the records that it has read lately.

The transaction has the truth, so these may be forgotten at any time. Whoever writes a record puts
it here too. A dict of properties is replaced, and never changed.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, TypeVar

from facetdb.core import values
from facetdb.core.tuples import pack_int
from facetdb.models.graph.adjacency import Adjacency, Link, NodeId
from facetdb.models.graph.cypher.errors import Deleted
from facetdb.models.graph.cypher.values.kinds import Walk
from facetdb.models.graph.layout import Edge, ImportKey, Node, Properties
from facetdb.models.graph.remembered import RECORDS
from facetdb.models.graph.store import GraphStore

_REMEMBERED_BYTES = 24 << 20
_OVERHEAD, _FEW, _SMALL = 120, 64, 4096

T = TypeVar("T")


class _Nodes(dict[int, Sequence[Any]]):
    """For each node, its labels, properties and import key."""

    __slots__ = ("store",)
    store: GraphStore

    def __missing__(self, node: int) -> Sequence[Any]:
        stored = self.store.txn.get(self.store.layout.node_key(node))
        if stored is None:
            raise Deleted(f"node {node:d} has been deleted")
        record = self[node] = values.decode(stored)
        return record  # type: ignore[no-any-return]


class _Edges(dict[Link, Properties]):
    __slots__ = ("store",)
    store: GraphStore

    def __missing__(self, link: Link) -> Properties:
        stored = self.store.txn.get(self.store.layout.edge_key(link.type, link.id))
        if stored is None:
            raise Deleted(f"relationship {link.id} has been deleted")
        properties = self[link] = values.decode(stored)[2]
        return properties  # type: ignore[no-any-return]


class View:
    __slots__ = ("_bytes", "adjacency", "deleted", "edges", "memo", "nodes", "store", "undetached")

    def __init__(self, store: GraphStore) -> None:
        self.store, self.adjacency = store, Adjacency(store)
        self.nodes, self.edges = _Nodes(), _Edges()
        self.nodes.store = self.edges.store = store
        self.deleted: set[int] = set()
        """The ids of the nodes and edges that this statement has deleted."""
        self.undetached: list[NodeId] = []
        """Those of the nodes that must have no edge left when the statement ends."""
        self.memo: dict[object, Any] = {}
        """For what is compiled to keep things in, under itself. Every write empties it."""
        self._bytes = 0

    def properties(self, holder: NodeId | Link | Properties) -> Properties:
        if isinstance(holder, dict):
            return holder
        return self.edges[holder] if isinstance(holder, Link) else self.nodes[holder][1]

    def labels(self, node: NodeId) -> Sequence[str]:
        """A deleted node has none."""
        return () if node in self.deleted else self.nodes[node][0]

    def node(self, node: NodeId) -> Node:
        labels, properties, key = ((), {}, None) if node in self.deleted else self.nodes[node]
        return Node(int(node), tuple(labels), properties, key and ImportKey(*key))

    def edge(self, link: Link) -> Edge:
        properties = {} if link.id in self.deleted else self.edges[link]
        return Edge(link.id, int(link.source), link.type, int(link.target), properties)

    def fetch(self, wanted: Iterable[Any]) -> None:
        """Read together the records of the nodes and edges among some values, or in their paths."""
        self.make_room(0)
        nodes, edges = self.nodes, self.edges
        ids: list[NodeId] = []
        links: list[Link] = []
        for value in wanted:
            kind = type(value)
            if kind is NodeId:
                if value not in nodes:
                    ids.append(value)
            elif kind is Link:
                if value not in edges:
                    links.append(value)
            elif kind is Walk:
                ids += [node for node in value.nodes if node not in nodes]
                links += [link for link in value.links if link not in edges]
        if len(ids) > 1:
            self._fetch_nodes(ids)
        if len(links) > 1:
            key = self.store.layout.edge_key
            for page in self._read({key(link.type, link.id): link for link in links}):
                edges.update({link: record[2] for link, record in self._decoded(page)})

    def _fetch_nodes(self, ids: list[NodeId]) -> None:
        """Statements that follow edges share their small records, unless something is hidden."""
        shared = self.adjacency.shared if self.store.container.veil is None else None
        if shared is not None and any(known := shared.recall(RECORDS, ids)):
            self.nodes.update(self._decoded(dict(compress(zip(ids, known, strict=True), known))))
            ids = [node for node in ids if node not in self.nodes]
        prefix = self.store.layout.nodes
        for page in self._read({prefix + pack_int(node): node for node in ids}) if ids else ():
            before = self._bytes
            self.nodes.update(self._decoded(page))
            if shared is not None and max(map(len, page.values()), default=0) <= _SMALL:
                shared.learn(RECORDS, page, self._bytes - before)

    def _read(self, keys: dict[bytes, T]) -> Iterator[dict[T, bytes]]:
        """Pages of stored records. If they take too much room, the rest are read as needed."""
        txn = self.store.txn
        for pairs in txn.pages_of([*keys]) if len(keys) > _FEW else [txn.get_many(keys).items()]:
            yield {keys[key]: stored for key, stored in pairs}
            if self._bytes > 4 * _REMEMBERED_BYTES:
                return

    def _decoded(self, page: dict[T, bytes]) -> Iterator[tuple[T, Any]]:
        stored = page.values()
        self._bytes += sum(map(len, stored)) + _OVERHEAD * len(page)
        return zip(page, values.decode_many(stored), strict=True)

    def make_room(self, size: int) -> None:
        """Call it before remembering records of about that many bytes."""
        if self._bytes > _REMEMBERED_BYTES or len(self.nodes) + len(self.edges) > 100_000:
            self.nodes.clear()
            self.edges.clear()
            self._bytes = 0
        self._bytes += size
