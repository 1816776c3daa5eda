"""The edges of many nodes at once, as columns, without reading the edges' records."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple

from facetdb.core.transaction import Pair
from facetdb.core.tuples import pack_int, prefix_end
from facetdb.models.graph.layout import ZERO, pack_name, unpack_name
from facetdb.models.graph.reader import OPPOSITE, Direction, GraphReader
from facetdb.models.graph.remembered import Known, Remembered

_FEW = 1024
"""A node with more edges than this is read in pages, and is not remembered."""
_REMEMBERED = 300_000
"""Edges, at about 110 bytes each."""

_key = itemgetter(0)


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

    __slots__ = ("_edge_at", "_keys", "ids", "node", "outgoing", "type")

    def __init__(
        self, node: NodeId, type: str, outgoing: bool, keys: Sequence[bytes], at: int
    ) -> None:
        """The keys have the other end's id at `at`, and all those ids are equally long."""
        self.node, self.type, self.outgoing, self._keys = node, type, outgoing, keys
        end = at + 1 + keys[0][at] - ZERO
        self._edge_at = end + 1
        self.ids: Sequence[int] = tuple(
            map(int.from_bytes, map(itemgetter(slice(at + 1, end)), keys))
        )
        """Of the other ends, ascending. Plain numbers cost the garbage collector nothing."""

    def others(self) -> Iterator[NodeId]:
        return map(NodeId, self.ids)

    def links(self) -> list[Link]:
        edges = map(int.from_bytes, map(itemgetter(slice(self._edge_at, None)), self._keys))
        own = repeat(self.node)
        sources, targets = (own, self.others()) if self.outgoing else (self.others(), own)
        rows = zip(edges, sources, repeat(self.type), targets, strict=False)
        return list(map(tuple.__new__, repeat(Link), rows))

    def links_to(self, other: int) -> Iterator[Link]:
        source, target = (self.node, NodeId(other))[:: 1 if self.outgoing else -1]
        for key in self._keys[bisect_left(self.ids, other) : bisect_right(self.ids, other)]:
            yield Link(int.from_bytes(key[self._edge_at :]), source, self.type, target)

    def may_have(self, link: Link) -> bool:
        return link[1 if self.outgoing else 3] == self.node and link[2] == self.type


class Adjacency:
    """It remembers what it has read, so call `forget` after a write to the edges."""

    __slots__ = ("_graph", "_known")

    def __init__(self, graph: GraphReader) -> None:
        self._graph = graph
        self._known: Known | None = None

    def forget(self) -> None:
        self._known = Known()

    def of(self, nodes: Sequence[int], way: Way) -> list[Iterable[Fan]]:
        """The edges of each node. A loop comes only once."""
        graph, known = self._graph, self._known
        if known is None:
            known = self._known = graph.txn.store.local(Remembered).for_reader(graph)
        fans = known.fans.get(way.key) or known.fans.setdefault(way.key, {})
        found: list[Any] = list(map(fans.get, nodes))
        if None not in found:
            return found
        wanted = list({node: None for node, own in zip(nodes, found, strict=True) if own is None})
        read = dict(zip(wanted, self._read(wanted, repeat(b""), way), strict=True))
        if known.size > _REMEMBERED:
            known.fans, known.size = {}, 0
        for node, own in read.items():
            if isinstance(own, list):
                fans[node] = own
                known.size += 4 + sum([len(fan.ids) for fan in own])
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
        found = zip(ranges, self._graph.txn.scan_few(ranges, _FEW), strict=True)
        loops = way.direction != "both"
        result: list[Iterable[Fan]] = []
        for node in map(NodeId, nodes):
            fans: list[Fan] = []
            many: list[tuple[bool, bytes]] = []
            for (outgoing, _), ((prefix, _), pairs) in zip(sides, found, strict=False):
                if pairs is None:
                    many.append((outgoing, prefix))
                elif pairs:
                    fans += _fans(node, outgoing, len(heads[0]), pairs, outgoing or loops)
            result.append(_Paged(self._graph, node, fans, many, loops) if many else fans)
        return result


@dataclass
class _Paged:
    graph: GraphReader
    node: NodeId
    read: list[Fan]
    unread: list[tuple[bool, bytes]]
    loops: bool

    def __iter__(self) -> Iterator[Fan]:
        return chain(self.read, self._pages())

    def _pages(self) -> Iterator[Fan]:
        start = len(self.graph.layout.outgoing)
        for outgoing, prefix in self.unread:
            for pairs in self.graph.txn.pages(prefix, prefix_end(prefix), first=_FEW):
                yield from _fans(self.node, outgoing, start, pairs, outgoing or self.loops)


def _fans(node: NodeId, outgoing: bool, start: int, pairs: list[Pair], loops: bool) -> list[Fan]:
    """Cut up a page of one node's keys, which have its id at `start`."""
    keys, fans, first = tuple(map(_key, pairs)), [], 0
    named = start + 1 + keys[0][start] - ZERO
    while first < len(keys):
        key = keys[first]
        at = key.index(0, named) + 1
        end = bisect_left(keys, key[:at] + bytes((key[at] + 1,)), first)
        type, run = unpack_name(key[named:at]), keys[first:end]
        fan = Fan(node, type, outgoing, run, at)
        if loops or node not in fan.ids:
            fans.append(fan)
        elif run := tuple(each for each, other in zip(run, fan.ids, strict=True) if other != node):
            fans.append(Fan(node, type, outgoing, run, at))
        first = end
    return fans
