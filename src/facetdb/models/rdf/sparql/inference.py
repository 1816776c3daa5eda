"""Entailment: adding to one graph of a store all that follows from it.

RDFS is six rules, which the evaluator runs. OWL 2 RL is the library `reasonable`, and the rules
that it lacks. Rules are named as in the W3C's tables. Left out are the axioms and the triples that
hold of everything, such as that it is an rdfs:Resource, an owl:Thing or the same as itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import pyoxigraph as ox

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_OWL = "http://www.w3.org/2002/07/owl#"
_PREFIXES = {"rdf": _RDF, "": "http://www.w3.org/2000/01/rdf-schema#", "owl": _OWL}
_ONE = "FILTER(STR(?n) = '1')"

Rule = tuple[str, str]
"""What follows, and from what."""

_RDFS: dict[str, Rule] = {
    "rdfs5": ("?p :subPropertyOf ?q", "?p :subPropertyOf+ ?q"),
    "rdfs7": ("?x ?q ?y", "?p :subPropertyOf ?q . ?x ?p ?y"),
    "rdfs2": ("?x a ?c", "?p :domain ?c . ?x ?p ?y"),
    "rdfs3": ("?y a ?c", "?p :range ?c . ?x ?p ?y"),
    "rdfs11": ("?c :subClassOf ?d", "?c :subClassOf+ ?d"),
    "rdfs9": ("?x a ?d", "?c :subClassOf ?d . ?x a ?c"),
}
_MEMBERS = "/rdf:rest*/rdf:first"
_OWL_RL: dict[str, Rule] = {
    "scm-spo": _RDFS["rdfs5"],
    "scm-sco": _RDFS["rdfs11"],
    "scm-dom": ("?q :domain ?d", "?p :domain ?c . ?q :subPropertyOf? ?p . ?c :subClassOf? ?d"),
    "scm-rng": ("?q :range ?d", "?p :range ?c . ?q :subPropertyOf? ?p . ?c :subClassOf? ?d"),
    "scm-int": ("?c :subClassOf ?d", f"?c owl:intersectionOf{_MEMBERS} ?d"),
    "scm-uni": ("?c :subClassOf ?d", f"?d owl:unionOf{_MEMBERS} ?c"),
    "cls-oo": ("?x a ?c", f"?c owl:oneOf{_MEMBERS} ?x"),
    "cls-maxc2": (
        "?y owl:sameAs ?z",
        f"?r owl:maxCardinality ?n; owl:onProperty ?p . ?x a ?r; ?p ?y, ?z {_ONE}",
    ),
    "cls-maxqc3, cls-maxqc4": (
        "?y owl:sameAs ?z",
        "?r owl:maxQualifiedCardinality ?n; owl:onProperty ?p; owl:onClass ?c . "
        f"?x a ?r; ?p ?y, ?z {_ONE} FILTER(?c = owl:Thing || EXISTS {{ ?y a ?c . ?z a ?c }})",
    ),
    "scm-hv": (
        "?c :subClassOf ?d",
        "?c owl:hasValue ?v; owl:onProperty/:subPropertyOf/^owl:onProperty ?d . ?d owl:hasValue ?v",
    ),
}
for _name, _narrower, _same in [
    ("scm-eqc", ":subClassOf", "owl:equivalentClass"),
    ("scm-eqp", ":subPropertyOf", "owl:equivalentProperty"),
]:
    _OWL_RL[f"{_name}1"] = f"?a {_narrower} ?b . ?b {_narrower} ?a", f"?a {_same} ?b"
    _OWL_RL[f"{_name}2"] = f"?a {_same} ?b", f"?a {_narrower} ?b . ?b {_narrower} ?a"
for _name, _from, _ends in [
    ("scm-svf", "owl:someValuesFrom", "?c :subClassOf ?d"),
    ("scm-avf", "owl:allValuesFrom", "?d :subClassOf ?c"),
]:
    _OWL_RL[f"{_name}1"] = (
        "?c :subClassOf ?d",
        f"?c {_from}/:subClassOf/^{_from} ?d; owl:onProperty ?p . ?d owl:onProperty ?p",
    )
    _OWL_RL[f"{_name}2"] = (
        _ends,
        f"?c owl:onProperty/:subPropertyOf/^owl:onProperty ?d; {_from} ?v . ?d {_from} ?v",
    )
_TRIVIAL = {f"<{_OWL}Thing>", f"<{_OWL}Nothing>"}
_SAME = ox.NamedNode(f"{_OWL}sameAs")


def _ask(store: ox.Store, graph: Any, query: str) -> Any:
    return store.query(query, prefixes=_PREFIXES, default_graph=graph)


def _add(store: ox.Store, graph: Any, triples: Iterable[Any]) -> bool:
    """Whether any was new. Nothing is said to be the same as itself, or as a literal."""
    quads = {
        ox.Quad(s, p, o, graph)
        for s, p, o in triples
        if p != _SAME or not (s == o or isinstance(o, ox.Literal))
    }
    store.extend(new := [quad for quad in quads if quad not in store])
    return bool(new)


def _apply(store: ox.Store, graph: Any, rules: Iterable[Rule]) -> bool:
    """Until nothing more follows. Returns whether anything did."""
    queries = [f"CONSTRUCT {{ {head} }} WHERE {{ {body} }}" for head, body in rules]
    grew, idle, at = False, 0, 0
    while idle < len(queries):
        is_new = _add(store, graph, _ask(store, graph, queries[at % len(queries)]))
        grew, idle, at = grew or is_new, 0 if is_new else idle + 1, at + 1
    return grew


def _lists(store: ox.Store, graph: Any, predicate: str) -> Iterator[tuple[Any, list[Any]]]:
    """Each subject of the predicate, with the IRIs in its list, if that is well formed."""
    first, rest, nil = (ox.NamedNode(_RDF + name) for name in ("first", "rest", "nil"))

    def follow(cell: Any, link: ox.NamedNode) -> Any:
        is_cell = isinstance(cell, ox.NamedNode | ox.BlankNode)
        found = store.quads_for_pattern(cell, link, None, graph) if is_cell else ()
        return min((quad.object for quad in found), key=str, default=None)

    for quad in store.quads_for_pattern(None, ox.NamedNode(_OWL + predicate), None, graph):
        cell, items = quad.object, {}
        while cell not in items and cell not in (nil, None):
            items[cell], cell = follow(cell, first), follow(cell, rest)
        if cell == nil and items:
            yield quad.subject, list(items.values())


def _listed_rules(store: ox.Store, graph: Any) -> Iterator[Rule]:
    """prp-spo2 and prp-key. A member without a name can be the inverse of one with a name."""

    def steps(members: list[Any]) -> list[str]:
        inverse, found = ox.NamedNode(f"{_OWL}inverseOf"), []
        for member in members:
            if isinstance(member, ox.BlankNode):
                others = (q.object for q in store.quads_for_pattern(member, inverse, None, graph))
                found += [f"^{each}" for each in others if isinstance(each, ox.NamedNode)][:1]
            elif isinstance(member, ox.NamedNode):
                found.append(str(member))
        return found if len(found) == len(members) else []

    for chained, members in _lists(store, graph, "propertyChainAxiom"):
        if isinstance(chained, ox.NamedNode) and (path := steps(members)):
            yield f"?x {chained} ?y", f"?x {'/'.join(path)} ?y"
    for keyed, members in _lists(store, graph, "hasKey"):
        if isinstance(keyed, ox.NamedNode) and (keys := steps(members)):
            shared = "".join(f"?x {key} ?k{n} . ?y {key} ?k{n} . " for n, key in enumerate(keys))
            yield "?x owl:sameAs ?y", f"{shared} ?x a {keyed} . ?y a {keyed}"


def _reason(store: ox.Store, graph: Any) -> None:
    """The library is given numbers for all but IRIs, since it changes some literals."""
    from rdflib import BNode, Literal, URIRef
    from reasonable import PyReasoner

    ours: dict[Any, Any] = {}

    @cache
    def theirs(term: Any) -> Any:
        if isinstance(term, ox.NamedNode):
            made = URIRef(term.value)
        else:
            made = (BNode if isinstance(term, ox.BlankNode) else Literal)(f"n{len(ours)}")
        ours[str(made)] = term
        return made

    given = [tuple(map(theirs, q.triple)) for q in store.quads_for_pattern(None, None, None, graph)]
    reasoner = PyReasoner()
    reasoner.from_graph(given)
    found = ([ours.get(str(t)) or ox.NamedNode(t) for t in triple] for triple in reasoner.reason())
    sound = (
        (s, p, o)
        for s, p, o in found
        if isinstance(s, ox.NamedNode | ox.BlankNode)
        and isinstance(p, ox.NamedNode)
        and _TRIVIAL.isdisjoint((str(s), str(o)))
    )
    _add(store, graph, sound)


def _owl_rl(store: ox.Store, graph: Any) -> None:
    _apply(store, graph, _OWL_RL.values())
    while True:
        _reason(store, graph)
        if not _apply(store, graph, [*_OWL_RL.values(), *_listed_rules(store, graph)]):
            return


REGIMES: dict[str, Callable[[ox.Store, Any], object]] = {
    "rdfs": lambda store, graph: _apply(store, graph, _RDFS.values()),
    "owl-rl": _owl_rl,
}
