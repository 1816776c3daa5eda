"""SPARQL against the W3C's cases, a real ontology, another reasoner and real clients."""

import json
import random
import sys

import owlrl
import pytest
import rdflib
from outside import CONFORMANCE, output
from rdflib.plugins.stores.sparqlstore import SPARQLUpdateStore
from SPARQLWrapper import CSV, JSON, POST, POSTDIRECTLY, TURTLE, XML, SPARQLWrapper

import facetdb

DATA = CONFORMANCE.parent / "data"
PREFIXES = {"": "urn:x:", "rdfs": rdflib.RDFS, "owl": rdflib.OWL, "schema": "https://schema.org/"}
PROLOGUE = "".join(f"PREFIX {name}: <{iri}>\n" for name, iri in PREFIXES.items())
X = rdflib.Namespace("urn:x:")

FAILING = {
    # It wants `!=` to be an error between a date with a time zone and the same day without one.
    # SPARQL defines no operator on xsd:date, and pyoxigraph says that the two differ.
    "sparql10/open-world/date-2"
}
ONTOLOGY = """
    :A rdfs:subClassOf :B . :B rdfs:subClassOf :C . :a a :A .
    :p rdfs:subPropertyOf :q . :q rdfs:subPropertyOf :r; rdfs:domain :A; rdfs:range :B . :b :p :c .
    :p owl:inverseOf :inverse . :near a owl:TransitiveProperty, owl:SymmetricProperty .
    :a :near :b . :b :near :d . :d owl:sameAs :e . :D owl:equivalentClass :B .
    :q owl:equivalentProperty :q2 . :chain owl:propertyChainAxiom (:near :p) .
    :mother a owl:FunctionalProperty . :f :mother :g, :h .
    :id a owl:InverseFunctionalProperty . :i :id :k . :j :id :k .
    :K owl:hasKey (:code) . :l a :K; :code 1 . :m a :K; :code 1 .
    :I owl:intersectionOf (:A :J) . :n a :A, :J . :o a :I . :U owl:unionOf (:J :Z) .
    :O owl:oneOf (:s :t) . :V owl:hasValue :c; owl:onProperty :p . :u a :V .
    :W owl:hasValue :c; owl:onProperty :q .
    :S owl:someValuesFrom :B; owl:onProperty :p . :S2 owl:someValuesFrom :C; owl:onProperty :p .
    :S3 owl:someValuesFrom :B; owl:onProperty :q .
    :F owl:allValuesFrom :Z; owl:onProperty :q . :F2 owl:allValuesFrom :Z; owl:onProperty :p .
    :F3 owl:allValuesFrom :U; owl:onProperty :q . :b a :F .
    :M owl:maxCardinality 1; owl:onProperty :has . :v a :M; :has :w, :x .
    :Q owl:maxQualifiedCardinality 1; owl:onProperty :owns; owl:onClass :Z .
    :v a :Q; :owns :y, :z, :other . :y a :Z . :z a :Z .
"""


@pytest.fixture
def url(tmp_path):
    with facetdb.open(tmp_path / "rdf.facet") as db, db.serve(http_port=0) as server:
        yield f"{server.http_url}/sparql"


def test_the_w3c_cases(tmp_path):
    scores = tmp_path / "scores.json"
    with facetdb.open(":memory:") as db, db.serve(http_port=0) as server:
        options = "--url", f"{server.http_url}/sparql", "--min", 99.8, "--json", scores
        print(output(sys.executable, CONFORMANCE / "rdf" / "run.py", *options))
        assert db.check() == []
    assert set(json.loads(scores.read_text())["failures"]) == FAILING


def test_the_schemaorg_hierarchy_by_paths_and_by_inference():
    questions = json.loads((DATA / "answers.json").read_text(encoding="utf-8"))["questions"]
    [question] = [each for each in questions if each["id"] == "schemaorg-hierarchy"]
    with facetdb.open(":memory:") as db:
        db.import_files(DATA / question["files"][0])

        def found(pattern, infer=None):
            rows = db.sparql(f"{PROLOGUE} SELECT DISTINCT ?x {{ {pattern} }}", infer=infer)
            return sorted(x for (x,) in rows)

        [(triples,)] = db.sparql("SELECT (COUNT(*) AS ?n) { ?s ?p ?o }")
        paths, inferred = ("rdfs:subClassOf+", "a/rdfs:subClassOf*"), ("rdfs:subClassOf", "a")
        for infer, (below, is_a) in (None, paths), ("rdfs", inferred):
            assert question["answer"] == {
                "triples": triples,
                "below_organization": len(found(f"?x {below} schema:Organization", infer)),
                "enumeration_members": len(found(f"?x {is_a} schema:Enumeration", infer)),
                "above_hospital": found(f"schema:Hospital {below} ?x", infer),
            }
        # OWL also follows equivalentClass, to and from other vocabularies.
        ours = 'FILTER STRSTARTS(STR(?x), "https://schema.org/")'
        assert question["answer"]["above_hospital"] == found(
            f"schema:Hospital rdfs:subClassOf ?x {ours}", "owl-rl"
        )


def random_ontology(seed):
    pick = random.Random(seed).choice

    def statement():
        a, b, c, d, e, p, q, r = (
            f":{pick(s)}" for s in ["abcde"] * 2 + ["CDEFG"] * 3 + ["pqr"] * 3
        )
        kind = pick(["Transitive", "Symmetric", "Functional", "InverseFunctional"])
        restriction = pick([f"someValuesFrom {d}", f"allValuesFrom {d}", f"hasValue {a}"])
        return pick(
            [
                *[f"{a} {p} {b}", f"{a} a {c}"] * 4,
                *(f"{c} rdfs:subClassOf {d}", f"{p} rdfs:subPropertyOf {q}"),
                *(f"{p} rdfs:domain {c}", f"{p} rdfs:range {c}", f"{p} a owl:{kind}Property"),
                *(f"{p} owl:inverseOf {q}", f"{a} owl:sameAs {b}", f"{c} owl:equivalentClass {d}"),
                *(f"{c} owl:intersectionOf ({d} {e})", f"{c} owl:unionOf ({d} {e})"),
                f"{p} owl:propertyChainAxiom ({q} {r})",
                f"[ owl:onProperty {p}; owl:{restriction}; owl:equivalentClass {c} ]",
            ]
        )

    # Without these, owlrl does not know that a class is its own subclass.
    declared = [f":{c} a owl:Class ." for c in "CDEFG"]
    declared += [f":{p} a owl:ObjectProperty ." for p in "pqr"]
    return "\n".join(declared + [f"{statement()} ." for _ in range(14)])


def test_inference_agrees_with_owlrl(long):
    """Keys that differ are tested elsewhere, since owlrl passes over a key's last property."""

    def telling(found):
        named = {tuple(map(str, triple)) for triple in found}
        return {(s, p, o) for s, p, o in named if s != o and s[:6] == o[:6] == "urn:x:"}

    semantics = {"rdfs": owlrl.RDFS_Semantics, "owl-rl": owlrl.OWLRL_Semantics}
    drawn = map(random_ontology, range(300 if long else 12))
    with facetdb.open(":memory:") as db:
        for triples in [ONTOLOGY, *drawn]:
            db.sparql(f"{PROLOGUE} DROP ALL; INSERT DATA {{ {triples} }}")
            for infer, rules in semantics.items():
                graph = rdflib.Graph().parse(data=PROLOGUE + triples, format="turtle")
                owlrl.DeductiveClosure(rules).expand(graph)
                found = db.sparql("SELECT * { ?s ?p ?o }", infer=infer)
                assert telling(found) == telling(graph), triples


def test_sparqlwrapper(url):
    def ask(text, format=XML, directly=False):
        client = SPARQLWrapper(url, returnFormat=format)
        client.setQuery(PROLOGUE + text)
        if client.isSparqlUpdateRequest() or directly:
            client.setMethod(POST)
        if directly:
            client.setRequestMethod(POSTDIRECTLY)
        return client.query()

    ask('INSERT DATA { :a :name "Zoë"@nl }')
    ask("INSERT DATA { :a :age 7 }", directly=True)
    select = "SELECT ?n { :a :name ?n }"
    for directly in (False, True):
        assert ask(select, JSON, directly).convert()["results"]["bindings"] == [
            {"n": {"type": "literal", "value": "Zoë", "xml:lang": "nl"}}
        ]
    assert ask(select).convert().getElementsByTagName("literal")[0].firstChild.data == "Zoë"
    assert ask(select, CSV).convert().decode() == "n\r\nZoë\r\n"
    assert ask("ASK { :a :age 7 }", JSON).convert()["boolean"] is True
    described = ask("DESCRIBE :a").convert()
    assert described.value(X.a, X.age).toPython() == 7
    assert set(rdflib.Graph().parse(data=ask("DESCRIBE :a", TURTLE).convert())) == set(described)


def test_rdflibs_store(url):
    store = SPARQLUpdateStore(url, url)
    graph, name = rdflib.Graph(store, X.g), rdflib.Literal('Zoë "Z"\nB', lang="nl")
    graph.add((X.a, X.name, name))
    graph.addN((X.a, X.age, rdflib.Literal(age), graph) for age in (6, 7))
    graph.remove((None, X.age, rdflib.Literal(6)))
    assert (len(graph), graph.value(X.a, X.name)) == (2, name)
    graph.update(
        "DELETE { ?s ?p ?o } INSERT { ?s ?p 8 } WHERE { ?s ?p ?o }", initBindings={"p": X.age}
    )
    rows = graph.query("SELECT ?o { ?s x:age ?o }", initNs={"x": X}, initBindings={"s": X.a})
    assert [row.o.toPython() for row in rows] == [8]
    assert set(graph.query("CONSTRUCT WHERE { ?s ?p ?o }")) == set(graph)
    assert list(store.contexts()) == [X.g]
    store.remove_graph(graph)
    assert list(store.contexts()) == []


def test_rdflibs_terms_are_parameters():
    given = {"iri": X.a, "text": rdflib.Literal('a\n"b"', lang="en")}
    with facetdb.open(":memory:") as db:
        found = db.sparql("SELECT ?iri ?text {}", given, terms=True).fetchall()
    assert found == [("<urn:x:a>", '"a\\n\\"b\\""@en')]
