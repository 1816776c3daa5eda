"""`db.graph`: the property graph's Python interface."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from operator import index
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from facetdb.core import catalog
from facetdb.core.access import DEFINE, DELETE, INSERT, SELECT, UPDATE
from facetdb.core.runners import Runner
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, NotFound
from facetdb.models.graph import indexed, paths
from facetdb.models.graph.adjacency import Way
from facetdb.models.graph.beneath import open_store
from facetdb.models.graph.layout import MAX_ID, NAMESPACE, Edge, Node, Properties, pack_name
from facetdb.models.graph.paths import Path
from facetdb.models.graph.properties import fit
from facetdb.models.graph.reader import Direction, GraphReader
from facetdb.models.graph.store import fit_labels

if TYPE_CHECKING:
    from facetdb.models.graph.algorithms import Projection

T = TypeVar("T")
Labels = str | Iterable[str]

_DIRECTIONS = get_args(Direction)


class Graph:
    """Nodes and edges are named by their ids. An id that names nothing raises `NotFound`.

    A `type` of None means every type. A `direction` is "out", "in" or "both".
    """

    __slots__ = ("_runner",)

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    # Nodes

    def add_node(self, labels: Labels = (), properties: Mapping[str, Any] | None = None) -> int:
        """Add a node with one label, several or none, and return its id."""
        labels = fit_labels(labels)
        return self._runner.write(lambda txn: open_store(txn, INSERT).add_node(labels, properties))

    def node(self, id: int) -> Node:
        id = _id(id)
        return self._runner.glance(lambda txn: GraphReader(txn, SELECT).node(id))

    def nodes(
        self, label: str | None = None, properties: Mapping[str, Any] | None = None, **equal: Any
    ) -> Iterator[Node]:
        """The nodes that have a label and all of these property values, lazily, in order of id.

        Give the values as a dict, as keywords or both. None asks for nodes without that property.
        """
        wanted = _filter(label, properties, equal)
        return self._runner.stream(lambda txn: GraphReader(txn, SELECT).nodes(label, wanted))

    def find_node(
        self, label: str | None = None, properties: Mapping[str, Any] | None = None, **equal: Any
    ) -> Node | None:
        """The first node that `nodes` would give, or None."""
        wanted = _filter(label, properties, equal)
        return self._runner.read(
            lambda txn: next(GraphReader(txn, SELECT).nodes(label, wanted), None)
        )

    def update_node(
        self,
        id: int,
        properties: Mapping[str, Any] | None = None,
        *,
        add_labels: Labels = (),
        remove_labels: Labels = (),
        replace: bool = False,
    ) -> Node:
        """Set some properties, removing those given as None, and return the node as it now is.

        `replace` removes the properties that are not given, too.
        """
        id, changes = _id(id), _with_nones(properties)
        added, removed = fit_labels(add_labels), fit_labels(remove_labels)

        def update(txn: Transaction) -> Node:
            store = open_store(txn, SELECT, UPDATE)
            old = store.node(id)
            labels = [*(label for label in old.labels if label not in removed), *added]
            return store.replace_node(old, labels, changes if replace else old.properties | changes)

        return self._runner.write(update)

    def delete_node(self, id: int, detach: bool = False) -> None:
        """Delete a node. One that has edges is refused, unless `detach` deletes those too."""
        id = _id(id)

        def delete(txn: Transaction) -> None:
            store = open_store(txn, DELETE)
            store.delete_node(store.node(id), detach)

        self._runner.write(delete)

    # Edges

    def add_edge(
        self, a: int, type: str, b: int, properties: Mapping[str, Any] | None = None
    ) -> int:
        """Add an edge from `a` to `b`, and return its id. Loops and parallel edges are allowed."""
        a, b = _id(a), _id(b)
        return self._runner.write(
            lambda txn: open_store(txn, INSERT).add_edge(a, type, b, properties)
        )

    def edge(self, id: int) -> Edge:
        id = _id(id)
        return self._runner.read(lambda txn: GraphReader(txn, SELECT).edge(id))

    def edges(
        self, node: int | None = None, type: str | None = None, direction: Direction = "out"
    ) -> Iterator[Edge]:
        """A node's edges, lazily. Without a node, those of the whole graph."""
        _check_way(type, direction)
        if node is None:
            return self._runner.stream(
                lambda txn: chain.from_iterable(GraphReader(txn, SELECT).edge_pages(type))
            )
        id = _id(node)

        def read(txn: Transaction) -> Iterator[Edge]:
            graph = GraphReader(txn, SELECT)
            graph.node(id)
            return graph.edges_of(graph.hops(id, type, direction))

        return self._runner.stream(read)

    def update_edge(self, id: int, properties: Mapping[str, Any], *, replace: bool = False) -> Edge:
        """Change an edge's properties as `update_node` does a node's."""
        id, changes = _id(id), _with_nones(properties)

        def update(txn: Transaction) -> Edge:
            store = open_store(txn, SELECT, UPDATE)
            old = store.edge(id)
            return store.replace_edge(old, changes if replace else old.properties | changes)

        return self._runner.write(update)

    def delete_edge(self, id: int) -> None:
        id = _id(id)

        def delete(txn: Transaction) -> None:
            store = open_store(txn, DELETE)
            edge = store.edge(id)
            store.delete_edge(edge.id, edge.source, edge.type, edge.target)

        self._runner.write(delete)

    # Traversal

    def neighbors(self, a: int, type: str | None = None, direction: Direction = "out") -> list[int]:
        """The ids of the nodes one edge away, each once."""
        a = _id(a)
        _check_way(type, direction)

        def read(txn: Transaction) -> list[int]:
            graph = GraphReader(txn, SELECT)
            found = {other: None for _, other, _ in graph.hops(a, type, direction)}
            if not found:
                graph.node(a)
            return list(found)

        return self._runner.read(read)

    def degree(self, a: int, type: str | None = None, direction: Direction = "out") -> int:
        """The number of edges that `edges` would give."""
        a = _id(a)
        _check_way(type, direction)

        def read(txn: Transaction) -> int:
            graph = GraphReader(txn, SELECT)
            count = sum(1 for _ in graph.hops(a, type, direction))
            if not count:
                graph.node(a)
            return count

        return self._runner.read(read)

    def shortest_path(
        self,
        a: int,
        b: int,
        type: str | None = None,
        direction: Direction = "out",
        weight: str | None = None,
    ) -> Path | None:
        """The node ids on a path from `a` to `b`, both included, or None if there is no path.

        It has the fewest edges, or the least sum of the property named by `weight`.
        """
        a, b = _id(a), _id(b)
        _check_way(type, direction)
        if weight is not None and not isinstance(weight, str):
            raise InvalidArgument(f"weight is the name of a property, not {weight!r}")

        def search(txn: Transaction) -> Path | None:
            graph = GraphReader(txn, SELECT)
            graph.node(a)
            graph.node(b)
            if weight is None:
                return paths.fewest_edges(graph, a, b, type, direction, txn.spend)
            return paths.least_weight(graph, a, b, type, direction, weight, txn.spend)

        return self._runner.read(search)

    # Algorithms. Those with a `label` work on its nodes, and the edges between them.

    def all_shortest_paths(
        self,
        a: int,
        b: int,
        type: str | None = None,
        direction: Direction = "out",
        weight: str | None = None,
    ) -> list[Path]:
        """Every path that is as short as the one that `shortest_path` gives."""
        a, b = self.node(a).id, self.node(b).id
        return self._project(
            lambda part: list(part.all_shortest_paths(a, b)), None, type, direction, weight
        )

    def pagerank(
        self,
        label: str | None = None,
        type: str | None = None,
        direction: Direction = "out",
        weight: str | None = None,
        damping: float = 0.85,
    ) -> dict[int, float]:
        """Each node's score, highest first. The scores add up to 1."""
        return self._project(lambda part: part.pagerank(damping), label, type, direction, weight)

    def centrality(
        self,
        kind: str = "degree",
        label: str | None = None,
        type: str | None = None,
        direction: Direction = "out",
    ) -> dict[int, float]:
        """Each node's "degree", "betweenness", "closeness" or "eigenvector", highest first."""
        return self._project(lambda part: part.centrality(kind), label, type, direction)

    def components(
        self, label: str | None = None, type: str | None = None, direction: Direction = "both"
    ) -> list[list[int]]:
        """The connected groups of nodes, largest first. With "out", the strongly connected."""
        return self._project(lambda part: part.components(), label, type, direction)

    def similar(
        self, a: int, type: str | None = None, direction: Direction = "out", limit: int = 10
    ) -> dict[int, float]:
        """The nodes whose neighbors are most like those of `a`, by Jaccard's index, best first."""
        from facetdb.models.graph.algorithms import similar

        a = self.node(a).id
        _check_way(type, direction)
        way = Way([type] if type else [], direction)
        return self._runner.read(
            lambda txn: similar(GraphReader(txn, SELECT), a, way, limit, txn.spend)
        )

    def _project(
        self,
        work: Callable[[Projection], T],
        label: str | None,
        type: str | None,
        direction: Direction,
        weight: str | None = None,
    ) -> T:
        from facetdb.models.graph.algorithms import Projection

        _check_way(type, direction)
        return self._runner.read(
            lambda txn: work(Projection(GraphReader(txn, SELECT), label, type, direction, weight))
        )

    # Schema

    def labels(self) -> list[str]:
        """Every label that a node has had, in order."""
        return self._runner.read(lambda txn: GraphReader(txn, SELECT).labels())

    def edge_types(self) -> list[str]:
        """Every type that an edge has had, in order."""
        return self._runner.read(lambda txn: GraphReader(txn, SELECT).edge_types())

    def create_index(self, label: str, property: str, unique: bool = False) -> None:
        """Index a property of a label's nodes, unless it is indexed in that way already."""

        def create(txn: Transaction) -> None:
            container = catalog.shared(txn, NAMESPACE, DEFINE)
            indexed.create_index(txn, container, indexed.LABEL, label, [property], bool(unique))

        self._runner.write(create)

    def drop_index(self, label: str, property: str) -> None:
        def drop(txn: Transaction) -> None:
            container = catalog.shared(txn, NAMESPACE, DEFINE)
            found = indexed.index_on(container, indexed.LABEL, label, [property])
            if found is None:
                raise NotFound(
                    f"the graph has no index on the property {property} of {label} nodes"
                )
            catalog.drop_index(txn, container, found.name)

        self._runner.write(drop)


def _id(given: Any) -> int:
    if type(given) is not int and type(given) is not bool and hasattr(given, "__index__"):
        given = index(given)  # Such as a NumPy integer, out of a data frame.
    if type(given) is not int or abs(given) > MAX_ID:
        hint = "; pass its .id" if isinstance(given, Node | Edge) else ""
        raise InvalidArgument(f"an id is an integer of 64 bits, not {given!r:.80}{hint}")
    return given


def _check_way(type: str | None, direction: str) -> None:
    if type is not None:
        pack_name(type)
    if direction not in _DIRECTIONS:
        raise InvalidArgument(f'direction is "out", "in" or "both", not {direction!r}')


def _with_nones(properties: Mapping[str, Any] | None) -> Properties:
    fitted = fit(properties)
    return {name: fitted.get(name) for name in properties or ()}


def _filter(
    label: str | None, properties: Mapping[str, Any] | None, equal: Properties
) -> Properties:
    if label is not None:
        pack_name(label)
    return _with_nones(properties) | _with_nones(equal)
