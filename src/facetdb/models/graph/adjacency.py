"""The edges of many nodes at once, as columns, without reading the edges' records."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, NamedTuple

from facetdb.core.layout import SPACE_BYTES
from facetdb.core.transaction import Pair
from facetdb.core.tuples import pack_int, prefix_end
from facetdb.models.graph.layout import ZERO, pack_name, unpack_name
from facetdb.models.graph.reader import OPPOSITE, Direction, GraphReader
from facetdb.models.graph.remembered import Known, Remembered

_FEW = 1024
"""A node with more edges than this is read in pages, and is not remembered."""
_NODE_BYTES, _FAN_BYTES, _EDGE_BYTES = 150, 260, 17
"""About the memory that each takes while it is remembered."""

_number = int.from_bytes


class NodeId(int):
    """An id that can be told from a number."""

    __slots__ = ()


class Link(NamedTuple):
    """An edge without its properties."""

    id: int
    source: NodeId
    type: str
    target: NodeId


class Way:
    """Which of a node's edges to follow. No `types` means any."""

    __slots__ = ("_reversed", "direction", "key", "sides", "types")

    def __init__(self, types: Sequence[str], direction: Direction) -> None:
        self.types, self.direction = tuple(dict.fromkeys(types)), direction
        self._reversed: Way | None = None
        self.key = repr((self.types, direction))
        sides = {"out": [True], "in": [False], "both": [True, False]}[direction]
        names = [pack_name(type) for type in self.types] or [b""]
        self.sides = [(outgoing, name) for outgoing in sides for name in names]

    def reversed(self) -> Way:
        self._reversed = self._reversed or Way(self.types, OPPOSITE[self.direction])
        return self._reversed


class Fan:
    """Some edges of one node, with one type and one direction."""

    __slots__ = ("_edges", "ids", "node", "outgoing", "type")

    def __init__(self, node: int, type: str, outgoing: bool, pairs: list[Pair], at: int) -> None:
        """The keys have the other end's id at `at`."""
        self.node, self.type, self.outgoing = node, type, outgoing
        ids, edges, start = [], [], at + 1
        for key, _ in pairs:
            end = start + key[at] - ZERO
            ids.append(_number(key[start:end]))
            edges.append(_number(key[end + 1 :]))
        self.ids: Sequence[int] = array("q", ids)
        """Of the other ends, ascending."""
        self._edges = array("q", edges)

    def others(self) -> Iterator[NodeId]:
        return map(NodeId, self.ids)

    def links(self) -> list[Link]:
        own = repeat(NodeId(self.node))
        sources, targets = (own, self.others()) if self.outgoing else (self.others(), own)
        rows = zip(self._edges, sources, repeat(self.type), targets, strict=False)
        return list(map(tuple.__new__, repeat(Link), rows))

    def links_to(self, other: int) -> Iterator[Link]:
        source, target = (NodeId(self.node), NodeId(other))[:: 1 if self.outgoing else -1]
        for edge in self._edges[bisect_left(self.ids, other) : bisect_right(self.ids, other)]:
            yield Link(edge, source, self.type, target)

    def may_have(self, link: Link) -> bool:
        return link[1 if self.outgoing else 3] == self.node and link[2] == self.type


class Adjacency:
    """It remembers what it has read, so call `forget` after a write to the edges."""

    __slots__ = ("_graph", "_known")

    def __init__(self, graph: GraphReader) -> None:
        self._graph = graph
        self._known: Known | None = None

    @property
    def shared(self) -> Known | None:
        """What other statements have learned, once that has been looked up."""
        return self._known if self._graph.txn.only_reads else None

    def forget(self) -> None:
        self._known = Known()

    def of(self, nodes: Sequence[int], way: Way) -> list[Iterable[Fan]]:
        """The edges of each node. A loop comes only once."""
        graph, known = self._graph, self._known
        if known is None:
            known = self._known = graph.txn.store.local(Remembered).for_reader(graph)
        found: list[Any] = known.recall(way.key, nodes)
        if None not in found:
            return found
        read: dict[int, Any] = {node: None for at, node in enumerate(nodes) if found[at] is None}
        whole, size = {}, 0
        for node, fans in zip(read, self._read([*read], repeat(b""), way), strict=True):
            read[node] = fans
            if type(fans) is list:
                whole[node] = fans
                size += _NODE_BYTES
                for fan in fans:
                    size += _FAN_BYTES + _EDGE_BYTES * len(fan.ids)
        known.learn(way.key, whole, size)
        return list(map(read.get, nodes, found))

    def between(self, ends: Sequence[tuple[int, int]], way: Way) -> list[Iterable[Fan]]:
        """For each node, its edges to one other. That costs the same however many more it has."""
        if not way.types:
            if not (types := self._graph.possible_types()):
                return [()] * len(ends)
            way = Way(types, way.direction)
        return self._read([node for node, _ in ends], (pack_int(other) for _, other in ends), way)

    def _read(self, nodes: list[int], tails: Iterable[bytes], way: Way) -> list[Iterable[Fan]]:
        layout, sides = self._graph.layout, way.sides
        heads = layout.incoming, layout.outgoing
        ranges = [
            (prefix := heads[outgoing] + packed + name + tail, prefix + b"\xff")
            for packed, tail in zip(map(pack_int, nodes), tails, strict=False)
            for outgoing, name in sides
        ]
        found = enumerate(self._graph.txn.scan_few(ranges, _FEW))
        loops = way.direction != "both"
        result: list[Iterable[Fan]] = []
        for node in nodes:
            fans: list[Fan] = []
            many: list[tuple[bool, bytes]] = []
            for outgoing, _ in sides:
                at, pairs = next(found)
                if pairs is None:
                    many.append((outgoing, ranges[at][0]))
                elif pairs:
                    fans += _fans(node, outgoing, pairs, outgoing or loops)
            result.append(_Paged(self._graph, node, fans, many, loops) if many else fans)
        return result


@dataclass
class _Paged:
    graph: GraphReader
    node: int
    read: list[Fan]
    unread: list[tuple[bool, bytes]]
    loops: bool

    def __iter__(self) -> Iterator[Fan]:
        return chain(self.read, self._pages())

    def _pages(self) -> Iterator[Fan]:
        for outgoing, prefix in self.unread:
            for pairs in self.graph.txn.pages(prefix, prefix_end(prefix), first=_FEW):
                yield from _fans(self.node, outgoing, pairs, outgoing or self.loops)


def _fans(node: int, outgoing: bool, pairs: list[Pair], loops: bool) -> list[Fan]:
    """Cut up a page of one node's keys by type."""
    fans, named = [], SPACE_BYTES + 1 + pairs[0][0][SPACE_BYTES] - ZERO
    while pairs:
        key = pairs[0][0]
        at = key.index(0, named) + 1
        if pairs[-1][0].startswith(head := key[:at]):
            run, pairs = pairs, []
        else:
            end = bisect_left(pairs, (head + b"\xff",))
            run, pairs = pairs[:end], pairs[end:]
        if not loops:
            loop = head + key[SPACE_BYTES:named]
            run = [pair for pair in run if not pair[0].startswith(loop)]
        if run:
            fans.append(Fan(node, unpack_name(key[named:at]), outgoing, run, at))
    return fans
