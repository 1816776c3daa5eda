"""RDF as core sees it: a `records.Model`, whose one source is `rdf.quads`."""

from collections.abc import Iterator
from itertools import chain, product, starmap

from facetdb.core.batches import batched
from facetdb.core.catalog import Container
from facetdb.core.columns import VARCHAR, Column
from facetdb.core.records import Conditions, Narrowing, Record, Source, points
from facetdb.core.security.veils import Sight, Veil
from facetdb.core.transaction import Transaction
from facetdb.models.rdf import quads, terms
from facetdb.models.rdf.terms import DEFAULT_GRAPH
from facetdb.models.rdf.veil import RdfVeil

_FEW_GRAPHS = 256
"""A subject is looked up in each graph while there are fewer than this."""


class QuadSource(Source):
    name, prefix = "quads", quads.QUADS
    identity = "graph", "subject", "predicate", "object", "kind", "datatype", "language"
    columns = tuple(
        Column(name, VARCHAR, name in ("graph", "datatype", "language")) for name in identity
    )

    def __init__(self, container: Container) -> None:
        self.container = container

    def decode(self, key: bytes, value: bytes) -> Record:
        graph, subject, predicate, object_ = quads.decode(key, value)
        kind, text, datatype, language = terms.parts(object_)
        return {
            "graph": graph.strip("<>") or None,
            "subject": subject.strip("<>"),
            "predicate": predicate[1:-1],
            "object": text,
            "kind": kind,
            "datatype": datatype,
            "language": language,
        }

    def narrow(self, txn: Transaction, conditions: Conditions) -> Narrowing | None:
        graphs, subjects = _named(conditions, "graph"), _named(conditions, "subject")
        if graphs is None and subjects is not None:
            listed = txn.scan(*quads.GRAPHS_SPAN, limit=_FEW_GRAPHS)
            graphs = [DEFAULT_GRAPH, *(quads.graph_of(key) for key, _ in listed)]
            if len(graphs) > _FEW_GRAPHS:
                return None
        if graphs is None:
            return None
        spans = starmap(quads.span, product(graphs, *[] if subjects is None else [subjects]))
        pages = chain.from_iterable(map(txn.pages_within, batched(spans, _FEW_GRAPHS)))
        return Narrowing("key", (key for page in pages for key, _ in page))


def _named(conditions: Conditions, column: str) -> list[str] | None:
    """The terms that a column must be one of, if the conditions list them."""
    names = points(conditions, column)
    return names and [each if each.startswith("_:") else f"<{each}>" for each in names]


def sources(txn: Transaction, container: Container) -> list[Source]:
    return [container.derived(QuadSource)]


def check(txn: Transaction, container: Container) -> Iterator[str]:
    from pyoxigraph import RdfFormat, parse

    listed = {DEFAULT_GRAPH}
    for pair in txn.scan(*quads.SPAN):
        try:
            quad = quads.decode(*pair)
            [parsed] = parse(terms.line(quad), RdfFormat.N_QUADS)
        except (SyntaxError, ValueError):
            yield f"the key {pair[0]!r:.200} does not hold a quad"
            continue
        if quads.encode(quad) != pair or terms.text(parsed.object) != terms.folded(quad[3]):
            yield f"{terms.line(quad)!r:.200} is not under its own key"
        if quad[0] not in listed and not quads.has_graph(txn, container, quad[0]):
            yield f"the graph {quad[0]} has quads, and is not listed"
        listed.add(quad[0])


def expire(txn: Transaction, container: Container, key: bytes) -> None:
    """Quads do not expire."""


def veil(container: Container, sight: Sight) -> Veil:
    return RdfVeil(container, sight)
