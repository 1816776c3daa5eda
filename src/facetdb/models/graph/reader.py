"""Reading the graph inside a transaction. Ids must be ints; `graph.Graph` checks users' ids."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, Literal

from facetdb.core import catalog, indexes
from facetdb.core.access import Privilege
from facetdb.core.batches import batched
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import pack_int, prefix_end
from facetdb.errors import NotFound
from facetdb.models.graph import indexed, names
from facetdb.models.graph.layout import (
    NAMESPACE,
    Edge,
    Hop,
    Layout,
    Node,
    decode_edge,
    decode_hops,
    decode_node,
    pack_name,
)
from facetdb.models.graph.properties import term

Direction = Literal["out", "in", "both"]
OPPOSITE: dict[Direction, Direction] = {"out": "in", "in": "out", "both": "both"}

_FIRST_HOPS = 512
"""Adjacency keys are tiny, so nearly every node's should come in one read."""


class GraphReader:
    """The graph as one operation sees it. It is cheap to make, and must not outlive that."""

    __slots__ = ("container", "layout", "txn")

    def __init__(self, txn: Transaction, *needs: Privilege) -> None:
        self.txn = txn
        self.container = catalog.shared(txn, NAMESPACE, *needs)
        self.layout = self.container.derived(Layout)

    def labels(self) -> list[str]:
        return [name for name, _ in names.known(self.txn, self.layout, names.LABEL)]

    def edge_types(self) -> list[str]:
        return [name for name, _ in names.known(self.txn, self.layout, names.TYPE)]

    def possible_types(self) -> list[str]:
        """`edge_types` and perhaps hidden ones: quicker, but only for where to look for edges."""
        if self.container.veil is None:
            return self.edge_types()
        with self.txn.as_system():
            return self.edge_types()

    # Nodes

    def node(self, node: int) -> Node:
        key = self.layout.node_key(node)
        value = self.txn.get(key)
        if value is None:
            raise missing_node(node)
        return decode_node(key, value)

    def nodes(self, label: str | None, equal: Mapping[str, Any]) -> Iterator[Node]:
        """The nodes with a label and these fitted values, in order of id. None means absent."""
        wanted = {name: term(value) for name, value in equal.items()}
        keys = None if label is None else self._look_up(label, equal)
        if keys is None:
            prefix = self.layout.nodes
            pages = indexed.node_pages(self.txn, self.layout, label, prefix, prefix_end(prefix))
        else:
            pages = self._fetch(keys)
        for key, value in chain.from_iterable(pages):
            node = decode_node(key, value)
            if label is None or label in node.labels:
                for name, expected in wanted.items():
                    if term(node.properties.get(name)) != expected:
                        break
                else:
                    yield node

    def _look_up(self, label: str, equal: Mapping[str, Any]) -> Iterable[bytes] | None:
        """Candidates' keys from the best index, or None if no index applies."""
        usable = [
            (index, value)
            for name, value in equal.items()
            if value is not None
            and (index := indexed.index_on(self.container, indexed.LABEL, label, [name]))
        ]
        if not usable:
            return None
        index, value = max(usable, key=lambda choice: choice[0].unique)
        start = term(value)
        return chain.from_iterable(indexes.record_keys(self.txn, index, start, prefix_end(start)))

    # Edges

    def edge(self, edge: int) -> Edge:
        """An edge of unknown type, looked for under every type in one read."""
        keys = [self.layout.edge_key(type, edge) for type in self.possible_types()]
        for key, value in self.txn.get_many(keys).items():
            return decode_edge(key, value)
        raise NotFound(f"the graph has no edge with the id {edge}")

    def edge_pages(self, type: str | None) -> Iterator[list[Edge]]:
        prefix = self.layout.edges + (b"" if type is None else pack_name(type))
        for pairs in self.txn.pages(prefix, prefix_end(prefix)):
            yield [decode_edge(key, value) for key, value in pairs]

    def edges_of(self, hops: Iterable[Hop]) -> Iterator[Edge]:
        """The records of some hops' edges, in order, read in batches."""
        keys = (self.layout.edge_key(type, edge) for type, _, edge in hops)
        for key, value in chain.from_iterable(self._fetch(keys)):
            yield decode_edge(key, value)

    def hops(self, node: int, type: str | None, direction: Direction) -> Iterator[Hop]:
        """A node's edges, by type and then by other end, without reading their records.

        "both" gives the outgoing ones and then the incoming, and a loop only once.
        """
        if direction == "both":
            incoming = (hop for hop in self.hops(node, type, "in") if hop[1] != node)
            return chain(self.hops(node, type, "out"), incoming)
        side = self.layout.outgoing if direction == "out" else self.layout.incoming
        head = side + pack_int(node)
        prefix = head if type is None else head + pack_name(type)
        pages = self.txn.pages(prefix, prefix_end(prefix), first=_FIRST_HOPS)
        return decode_hops(chain.from_iterable(pages), len(head))

    def _fetch(self, keys: Iterable[bytes]) -> Iterator[list[Pair]]:
        return chain.from_iterable(map(self.txn.pages_of, batched(keys, 16, 4096)))


def missing_node(node: int) -> NotFound:
    return NotFound(f"the graph has no node with the id {node}")
