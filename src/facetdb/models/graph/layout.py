"""The graph's keys and values.

    (graph, NODES,  node)                        -> [labels, properties, import key or None]
    (graph, LABELS, label, node)                 -> empty
    (graph, EDGES,  type, edge)                  -> [source, target, properties]
    (graph, OUT,    source, type, target, edge)  -> empty
    (graph, IN,     target, type, source, edge)  -> empty
    (graph, NAMES,  kind, label or type)         -> its name in SQL
    (graph, TABLES, name in SQL, case-folded)    -> empty
    (graph, IMPORT, text)                        -> {key space: node}

A hop is one range scan, and so is finding the edges of a type between two given nodes. Keys spell
out labels and types, so neither a hop nor a decoder has to consult the registry first.

Invariants:
- An OUT key and an IN key exist exactly when their edge does, and so do the nodes at both ends.
- A LABELS key, or a member of an IMPORT value, exists exactly when its node's record lists it.
- Every label and type in use is in NAMES. Nothing leaves NAMES or TABLES.
- Nodes and edges draw their ids from one sequence, so an id never names both.

No degree or count is stored: it would be a key that every writer of a busy node writes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from facetdb.core import values
from facetdb.core.catalog import Container
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.transaction import Pair
from facetdb.core.tuples import pack_int, pack_text, unpack, unpack_int
from facetdb.errors import InvalidArgument

NAMESPACE = "graph"
SEQUENCE = "graph"
MAX_ID = (1 << 63) - 1
MAX_NAME_BYTES = 255
"""Keeps every key that holds a label or type below the length at which core shortens keys."""

_NODES, _LABELS, _EDGES, _OUT, _IN, _NAMES, _TABLES, _IMPORT = range(8)
ZERO = pack_int(0)[0]
"""A packed id begins with this plus its length, which lets a hop be cut up without `unpack`."""

Properties = dict[str, Any]


class ImportKey(NamedTuple):
    """What a file called a node. The text is unique within its space."""

    space: str
    text: str


class Node(NamedTuple):
    id: int
    labels: tuple[str, ...]
    properties: Properties
    import_key: ImportKey | None = None


class Edge(NamedTuple):
    id: int
    source: int
    type: str
    target: int
    properties: Properties


Hop = tuple[str, int, int]
"""An edge as seen from one end: its type, the node at the other end, and its id."""


class Layout:
    """The prefixes of the graph's spaces. Get one with `container.derived(Layout)`."""

    def __init__(self, container: Container) -> None:
        self.nodes = container.space(_NODES)
        self.labels = container.space(_LABELS)
        self.edges = container.space(_EDGES)
        self.outgoing = container.space(_OUT)
        self.incoming = container.space(_IN)
        self.names = container.space(_NAMES)
        self.tables = container.space(_TABLES)
        self.imports = container.space(_IMPORT)

    def node_key(self, node: int) -> bytes:
        return self.nodes + pack_int(node)

    def label_key(self, label: str, node: int) -> bytes:
        return self.labels + pack_name(label) + pack_int(node)

    def edge_key(self, type: str, edge: int) -> bytes:
        return self.edges + pack_name(type) + pack_int(edge)

    def edge_keys(self, edge: int, source: int, type: str, target: int) -> tuple[bytes, ...]:
        """An edge's record, OUT and IN keys."""
        name, own, start, end = pack_name(type), pack_int(edge), pack_int(source), pack_int(target)
        return (
            self.edges + name + own,
            b"".join((self.outgoing, start, name, end, own)),
            b"".join((self.incoming, end, name, start, own)),
        )

    def import_key(self, text: str) -> bytes:
        return self.imports + pack_text(text)


def pack_name(name: str) -> bytes:
    """A label or type as part of a key. Raises `InvalidArgument` if it cannot be one."""
    if not isinstance(name, str):
        raise InvalidArgument(f"a label or edge type is text, not {name!r}")
    return _pack_name(name)


@lru_cache(maxsize=4096)
def _pack_name(name: str) -> bytes:
    packed = pack_text(name)
    if not 0 < len(packed) - 2 <= MAX_NAME_BYTES or "\x00" in name:
        raise InvalidArgument(
            f"a label or edge type has 1 to {MAX_NAME_BYTES} bytes and no NUL, unlike {name[:80]!r}"
        )
    return packed


@lru_cache(maxsize=4096)
def unpack_name(packed: bytes) -> str:
    name: str = unpack(packed)[0]
    return name


def encode_node(
    labels: Sequence[str], properties: Mapping[str, Any], import_key: ImportKey | None
) -> bytes:
    return values.encode((labels, properties, import_key))


def decode_node(key: bytes, value: bytes) -> Node:
    labels, properties, import_key = values.decode(value)
    return Node(
        unpack_int(key, SPACE_BYTES),
        tuple(labels),
        properties,
        import_key and ImportKey(*import_key),
    )


def encode_edge(source: int, target: int, properties: Mapping[str, Any]) -> bytes:
    return values.encode((source, target, properties))


def decode_edge(key: bytes, value: bytes) -> Edge:
    source, target, properties = values.decode(value)
    end = key.index(0, SPACE_BYTES) + 1
    return Edge(unpack_int(key, end), source, unpack_name(key[SPACE_BYTES:end]), target, properties)


def own_part(key: bytes) -> bytes:
    """A NODES, OUT or IN key, as far as its own node's id."""
    return key[: SPACE_BYTES + 1 + key[SPACE_BYTES] - ZERO]


def decode_hops(pairs: Iterable[Pair], offset: int) -> Iterator[Hop]:
    """Decode OUT or IN keys whose type begins at `offset`."""
    head, name, at, number = b"\xff", "", 0, int.from_bytes
    for key, _ in pairs:
        if not key.startswith(head):
            at = key.index(0, offset) + 1
            head, name = key[:at], unpack_name(key[offset:at])
        middle = at + 1 + key[at] - ZERO
        yield name, number(key[at + 1 : middle]), number(key[middle + 1 :])
