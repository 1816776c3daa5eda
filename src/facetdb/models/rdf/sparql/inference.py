"""Entailment: adding to one graph of a store all that follows from it.

A rule is a CONSTRUCT, which the evaluator runs until nothing is new. Rules are named as in the
W3C's tables. Left out are the axioms, the rules that only find contradictions, and what holds of
everything: that it is an rdfs:Resource, an owl:Thing, or the same as itself.

The library `reasonable` is not used, since it equates any two subjects of an inverse functional
property, and lacks chains and keys. `owlrl` is too slow, and serves the tests as a second opinion.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any
from uuid import uuid4

import pyoxigraph as ox

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_OWL = "http://www.w3.org/2002/07/owl#"
_PREFIXES = {"rdf": _RDF, "": "http://www.w3.org/2000/01/rdf-schema#", "owl": _OWL}
_MEMBER = "rdf:rest*/rdf:first"
_SAME = "?y owl:sameAs ?z"
_OTHERS = "FILTER(!sameTerm(?y, ?z) && !isLiteral(?z))"
_ONE = "owl:onProperty ?p FILTER(STR(?n) = '1')"

Rule = tuple[str, str, str]
"""What follows; from what in the schema; and from what in the data, which is matched second."""

_RDFS: dict[str, Rule] = {
    "rdfs5": ("?p :subPropertyOf ?q", "?p :subPropertyOf+ ?q", ""),
    "rdfs7": ("?x ?q ?y", "?p :subPropertyOf ?q", "?x ?p ?y"),
    "rdfs2": ("?x a ?c", "?p :domain ?c", "?x ?p ?y"),
    "rdfs3": ("?y a ?c", "?p :range ?c", "?x ?p ?y"),
    "rdfs11": ("?c :subClassOf ?d", "?c :subClassOf+ ?d", ""),
    "rdfs9": ("?x a ?d", "?c :subClassOf ?d", "?x a ?c"),
}
_OWL_RL: dict[str, Rule] = {
    "scm-eqc1": ("?c :subClassOf ?d", "?c owl:equivalentClass|^owl:equivalentClass ?d", ""),
    "scm-eqc2": ("?c owl:equivalentClass ?d", "?c :subClassOf ?d", "?d :subClassOf ?c"),
    "scm-eqp1": (
        "?p :subPropertyOf ?q",
        "?p owl:equivalentProperty|^owl:equivalentProperty ?q",
        "",
    ),
    "scm-eqp2": ("?p owl:equivalentProperty ?q", "?p :subPropertyOf ?q", "?q :subPropertyOf ?p"),
    "scm-dom": ("?p :domain ?c", "?q :domain ?b", "?p :subPropertyOf? ?q . ?b :subClassOf? ?c"),
    "scm-rng": ("?p :range ?c", "?q :range ?b", "?p :subPropertyOf? ?q . ?b :subClassOf? ?c"),
    "scm-int": ("?c :subClassOf ?d", f"?c owl:intersectionOf/{_MEMBER} ?d", ""),
    "scm-uni": ("?c :subClassOf ?d", f"?d owl:unionOf/{_MEMBER} ?c", ""),
    **{
        name: (
            "?c :subClassOf ?d",
            f"?c owl:{kind} ?v; owl:onProperty ?p",
            f"?v {wider} ?w . ?d owl:{kind} ?w; owl:onProperty ?q . {narrower} FILTER(?c != ?d)",
        )
        for name, kind, wider, narrower in [
            ("scm-hv", "hasValue", "owl:sameAs?", "?p :subPropertyOf? ?q"),
            ("scm-svf", "someValuesFrom", ":subClassOf?", "?p :subPropertyOf? ?q"),
            ("scm-avf", "allValuesFrom", ":subClassOf?", "?q :subPropertyOf? ?p"),
        ]
    },
    **_RDFS,
    "prp-inv": ("?y ?q ?x", "?p owl:inverseOf|^owl:inverseOf ?q", "?x ?p ?y"),
    "prp-symp": ("?y ?p ?x", "?p a owl:SymmetricProperty", "?x ?p ?y"),
    "prp-fp": (_SAME, "?p a owl:FunctionalProperty", f"?x ?p ?y, ?z {_OTHERS}"),
    "prp-ifp": (_SAME, "?p a owl:InverseFunctionalProperty", f"?y ?p ?x . ?z ?p ?x {_OTHERS}"),
    "cls-int1": (
        "?x a ?c",
        "?c owl:intersectionOf ?list . ?list rdf:first ?first",
        f"?x a ?first FILTER NOT EXISTS {{ ?list {_MEMBER} ?d FILTER NOT EXISTS {{ ?x a ?d }} }}",
    ),
    "cls-svf": (
        "?x a ?r",
        "?r owl:someValuesFrom ?c; owl:onProperty ?p",
        "?x ?p ?y FILTER(?c = owl:Thing || EXISTS { ?y a ?c })",
    ),
    "cls-avf": ("?y a ?c", "?r owl:allValuesFrom ?c; owl:onProperty ?p", "?x a ?r; ?p ?y"),
    "cls-hv1": ("?x ?p ?y", "?r owl:hasValue ?y; owl:onProperty ?p", "?x a ?r"),
    "cls-hv2": ("?x a ?r", "?r owl:hasValue ?y; owl:onProperty ?p", "?x ?p ?y"),
    "cls-maxc2": (_SAME, f"?r owl:maxCardinality ?n; {_ONE}", f"?x a ?r; ?p ?y, ?z {_OTHERS}"),
    "cls-maxqc": (
        _SAME,
        f"?r owl:maxQualifiedCardinality ?n; owl:onClass ?c; {_ONE}",
        f"?x a ?r; ?p ?y, ?z {_OTHERS} FILTER(?c = owl:Thing || EXISTS {{ ?y a ?c . ?z a ?c }})",
    ),
    "cls-oo": ("?x a ?c", f"?c owl:oneOf/{_MEMBER} ?x", ""),
    "eq-sym, eq-trans": (_SAME, f"?y (owl:sameAs|^owl:sameAs)+ ?z {_OTHERS}", ""),
    "eq-rep-s": ("?z ?p ?x", _SAME, "?y ?p ?x FILTER(?p != owl:sameAs)"),
    "eq-rep-p": ("?x ?z ?v", _SAME, "?x ?y ?v"),
    "eq-rep-o": ("?x ?p ?z", _SAME, "?x ?p ?y FILTER(?p != owl:sameAs)"),
}


def _derived_rules(store: ox.Store, graph: Any) -> Iterator[Rule]:
    """prp-trp, prp-spo2 and prp-key, which are written for each axiom that the graph has."""

    def objects(subject: Any, predicate: str) -> list[Any]:
        if not isinstance(subject, ox.NamedNode | ox.BlankNode):
            return []
        found = store.quads_for_pattern(subject, ox.NamedNode(predicate), None, graph)
        return sorted((quad.object for quad in found), key=str)

    def steps(cell: Any) -> list[str]:
        """Empty unless it is a list of properties, each named or the inverse of one that is."""
        found: dict[Any, str] = {}
        while cell != ox.NamedNode(f"{_RDF}nil"):
            members, rests = objects(cell, f"{_RDF}first"), objects(cell, f"{_RDF}rest")
            ways = [str(each) for each in members if isinstance(each, ox.NamedNode)]
            inverses = (each for one in members for each in objects(one, f"{_OWL}inverseOf"))
            ways += [f"^{each}" for each in inverses if isinstance(each, ox.NamedNode)]
            if cell in found or not (ways and rests):
                return []
            found[cell], cell = ways[0], rests[0]
        return list(found.values())

    def axioms(pattern: str) -> Any:
        query = f"SELECT ?it ?list {{ ?it {pattern} FILTER isIRI(?it) }}"
        return store.query(query, prefixes=_PREFIXES, default_graph=graph)

    for transitive, _ in axioms("a owl:TransitiveProperty"):
        yield f"?x {transitive} ?y", f"?x {transitive}+ ?y", ""
    for chained, listed in axioms("owl:propertyChainAxiom ?list"):
        if path := steps(listed):
            yield f"?x {chained} ?y", f"?x {'/'.join(path)} ?y", ""
    for keyed, listed in axioms("owl:hasKey ?list"):
        if keys := steps(listed):
            shared = "".join(f"?y {key} ?k{n} . ?z {key} ?k{n} . " for n, key in enumerate(keys))
            yield _SAME, f"?y a {keyed}", f"{shared} FILTER EXISTS {{ ?z a {keyed} }} {_OTHERS}"


def _apply(store: ox.Store, graph: Any, rule: Rule) -> bool:
    """Whether anything was new."""
    head, schema, data = rule
    where = f"{{ {schema} }} LATERAL {{ {data} }} FILTER NOT EXISTS {{ {head} }}"
    query = f"CONSTRUCT {{ {head} }} WHERE {{ {where} }}"
    found: Any = store.query(query, prefixes=_PREFIXES, default_graph=graph)
    store.extend(
        new := [ox.Quad(each.subject, each.predicate, each.object, graph) for each in found]
    )
    return bool(new)


REGIMES: dict[str, Callable[[ox.Store, Any], Iterable[Rule]]] = {
    "rdfs": lambda store, graph: _RDFS.values(),
    "owl-rl": lambda store, graph: [*_OWL_RL.values(), *_derived_rules(store, graph)],
}


def _stand_ins(store: ox.Store, graph: Any) -> list[ox.NamedNode]:
    """No predicate is a blank node, so [owl:inverseOf :p] is made the same as a new IRI."""
    inverses = store.quads_for_pattern(None, ox.NamedNode(f"{_OWL}inverseOf"), None, graph)
    blanks = {quad.subject for quad in inverses if isinstance(quad.subject, ox.BlankNode)}
    names = {blank: ox.NamedNode(f"urn:uuid:{uuid4()}") for blank in blanks}
    same = ox.NamedNode(f"{_OWL}sameAs")
    store.extend(ox.Quad(blank, same, name, graph) for blank, name in names.items())
    return list(names.values())


def entail(store: ox.Store, graph: Any, regime: str) -> None:
    stand_ins = _stand_ins(store, graph) if regime == "owl-rl" else []
    while sum(_apply(store, graph, rule) for rule in REGIMES[regime](store, graph)):
        pass
    for name in stand_ins:
        for s, p, o in (name, None, None), (None, name, None), (None, None, name):
            for quad in list(store.quads_for_pattern(s, p, o, graph)):
                store.remove(quad)
