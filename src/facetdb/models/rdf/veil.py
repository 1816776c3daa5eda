"""RDF as it is shown to someone from whom graphs or predicates are hidden. Keys alone decide.

A grant's part, and the one step of a label's path, is "GRAPH <iri>", "DEFAULT GRAPH" or
"PREDICATE <iri>". A quad is granted if its graph or its predicate is, and hidden if either is.

A graph is listed when its first quad is added, so the list would tell of hidden quads. Whoever is
not shown all of a graph is therefore shown its name only while they are shown a quad of it.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from facetdb.core.access import DELETE, INSERT, SELECT
from facetdb.core.catalog import Container, Index
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Pair, Transaction
from facetdb.errors import InvalidArgument
from facetdb.models.rdf import quads
from facetdb.models.rdf.terms import DEFAULT_GRAPH


class _Parts(NamedTuple):
    graphs: frozenset[str]
    predicates: frozenset[str]

    @classmethod
    def of(cls, parts: Iterable[str]) -> "_Parts":
        named = [part.split(" ", 1) for part in parts]
        graphs = {term for kind, term in named if kind == "GRAPH"}
        graphs |= {DEFAULT_GRAPH for kind, _ in named if kind == "DEFAULT"}
        return cls(frozenset(graphs), frozenset(t for kind, t in named if kind == "PREDICATE"))

    def have(self, graph: str, predicate: str) -> bool:
        return graph in self.graphs or predicate in self.predicates


class RdfVeil(Veil):
    has_parts = True

    def __init__(self, whole: Container, sight: Sight) -> None:
        super().__init__(whole, sight)
        if sight.by:
            raise InvalidArgument("a quad has no field to hold a label; label its graph with AS")
        self._hidden = _Parts.of(path[0] for path in sight.hidden if path)
        self._granted = {
            need: _Parts.of(parts)
            for need in (SELECT, INSERT, DELETE)
            if (parts := sight.granted(need))
        }

    def spares(self, start: bytes, end: bytes) -> bool:
        return not self.sight.hidden and SELECT not in self._granted

    def hides_index(self, index: Index) -> bool:
        return True

    def show(self, txn: Transaction, pairs: Sequence[Pair]) -> list[Pair]:
        return [pair for pair in pairs if self._shows(txn, pair[0])]

    def permit(self, txn: Transaction, key: bytes, value: bytes | None) -> None:
        need = DELETE if value is None else INSERT
        graph, predicate = _place(key)
        where = f"the graph {graph}" if graph else "the default graph"
        where = f"{predicate} in {where}" if predicate else where
        if self._hides(graph, predicate):
            raise self.refusal(txn, f"{where} is hidden from you")
        if need in self._granted and not self._granted[need].have(graph, predicate):
            raise self.refusal(txn, f"you have not been granted {need.name} on {where}")

    def _hides(self, graph: str, predicate: str) -> bool:
        return self.hides_records or self._hidden.have(graph, predicate)

    def _shows(self, txn: Transaction, key: bytes) -> bool:
        graph, predicate = _place(key)
        if self._hides(graph, predicate):
            return False
        is_granted = SELECT not in self._granted or self._granted[SELECT].have(graph, predicate)
        if predicate or (is_granted and not self._hidden.predicates):
            return is_granted
        if not is_granted and not self._granted[SELECT].predicates:
            return False
        return any(self._shows(txn, each) for each, _ in txn.scan(*quads.span(graph)))


def _place(key: bytes) -> tuple[str, str]:
    """A key's graph, and its predicate unless it only lists the graph."""
    if key.startswith(quads.GRAPHS):
        return quads.graph_of(key), ""
    graph, _, predicate, _ = quads.decode(key)
    return graph, predicate
