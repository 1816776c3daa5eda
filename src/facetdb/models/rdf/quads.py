"""RDF quads, each stored once. Terms are as in `terms`, and are trusted to be well formed.

    (rdf, QUADS,  graph, subject, predicate, object) -> empty, or the object if the key lacks it
    (rdf, GRAPHS, graph)                             -> empty; a named graph, which may be empty

In a key a language tag is in lower case, and a long object is "#" and its hash.

Invariant: every named graph that has a quad is listed.
There is no other order: finding quads by predicate or object is the derived store's work.

Get the container from `catalog.shared(txn, "rdf", ...)`: with SELECT to read, INSERT to add or
create, DELETE to remove, and both SELECT and DELETE to clear or drop.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b

from facetdb.core.catalog import SHARED, Container
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.transaction import Pair, Transaction
from facetdb.core.tuples import pack, prefix_end
from facetdb.errors import InvalidArgument
from facetdb.models.rdf.terms import DEFAULT_GRAPH, Quad, folded

NAMESPACE = "rdf"
QUADS, GRAPHS = (SHARED[NAMESPACE].space(number) for number in range(2))
SPAN = QUADS, prefix_end(QUADS)
GRAPHS_SPAN = GRAPHS, prefix_end(GRAPHS)
HASHED = "#"

_LONG = 200
_QUADS = QUADS.decode()


def encode(quad: Quad) -> Pair:
    """The key is what `pack` gives, since a term has nothing that it would escape."""
    graph, subject, predicate, spelled = quad
    held = folded(spelled)
    try:
        if len(held) > _LONG:
            held = HASHED + blake2b(held.encode(), digest_size=24).hexdigest()
        key = f"{_QUADS}\5{graph}\0\5{subject}\0\5{predicate}\0\5{held}\0".encode()
    except UnicodeEncodeError:
        raise InvalidArgument(f"{quad!r:.200} is not valid Unicode text") from None
    return key, b"" if held == spelled else spelled.encode()


def decode(key: bytes, value: bytes = b"") -> Quad:
    """Without the value a long object begins with `HASHED`; `encode` tells whether one is it."""
    graph, subject, predicate, held = key[SPACE_BYTES + 1 : -1].decode().split("\0\5")
    return graph, subject, predicate, value.decode() if value else held


def decode_all(pairs: Sequence[Pair]) -> list[Quad]:
    return [decode(key, value) for key, value in pairs]


def span(*first: str) -> tuple[bytes, bytes]:
    """The keys of the quads that begin with this graph, then subject, then predicate."""
    prefix = QUADS + pack(*first)
    return prefix, prefix_end(prefix)


def graph_key(graph: str) -> bytes:
    return GRAPHS + pack(graph)


def graph_of(key: bytes) -> str:
    """For a key of either space."""
    return key[SPACE_BYTES + 1 : key.index(0, SPACE_BYTES)].decode()


def scan(txn: Transaction, rdf: Container, graph: str | None = None) -> Iterator[list[Quad]]:
    """The quads of one graph or of all, in pages. Writing meanwhile is safe."""
    return map(decode_all, txn.pages(*(SPAN if graph is None else span(graph))))


def add(txn: Transaction, rdf: Container, quads: Iterable[Quad]) -> None:
    """Whether they are there already is not read, so writers do not conflict."""
    listed, put = {DEFAULT_GRAPH}, txn.put
    for quad in quads:
        put(*encode(quad))
        if quad[0] not in listed:
            listed.add(quad[0])
            with txn.as_system():  # The quad was permitted, but the veil may hide an empty graph.
                if txn.get(key := graph_key(quad[0])) is None:
                    put(key, b"")


def remove(txn: Transaction, rdf: Container, quads: Iterable[Quad]) -> None:
    """Missing ones are passed over. A graph stays listed when its last quad goes."""
    for quad in quads:
        txn.delete(encode(quad)[0])


def graphs(txn: Transaction, rdf: Container) -> list[str]:
    """The named graphs.

    Whoever is not shown all of a graph is shown its name only while they are shown a quad of it.
    So under a veil this can change with no write in `GRAPHS_SPAN`.
    """
    return [graph_of(key) for key, _ in txn.scan(*GRAPHS_SPAN)]


def has_graph(txn: Transaction, rdf: Container, graph: str) -> bool:
    return graph == DEFAULT_GRAPH or txn.get(graph_key(graph)) is not None


def create_graph(txn: Transaction, rdf: Container, graph: str) -> bool:
    """False if it exists."""
    if has_graph(txn, rdf, graph):
        return False
    txn.put(graph_key(graph), b"")
    return True


def clear_graph(txn: Transaction, rdf: Container, graph: str) -> None:
    """Remove the quads that are shown. Hidden ones stay."""
    txn.delete_range(*span(graph))


def drop_graph(txn: Transaction, rdf: Container, graph: str) -> bool:
    """False if it does not exist. It stays, for those who may see them, if it has hidden quads."""
    if not has_graph(txn, rdf, graph):
        return False
    clear_graph(txn, rdf, graph)
    if graph != DEFAULT_GRAPH:
        txn.delete(key := graph_key(graph))
        if rdf.veil is not None:
            with txn.as_system():
                if any(txn.scan(*span(graph), limit=1)):
                    txn.put(key, b"")
    return True
