"""What follows is matched, is never stored, and goes with its premises."""

import pytest

ANIMALS = "SELECT ?x { ?x a :Animal } ORDER BY ?x"


@pytest.mark.parametrize("infer", ["rdfs", "owl-rl"])
def test_a_conclusion_comes_and_goes_with_its_premises(rdf, run, infer):
    run("""INSERT DATA { :Cat rdfs:subClassOf :Pet . :Pet rdfs:subClassOf :Animal . :tom a :Cat .
           :feeds rdfs:subPropertyOf :keeps . :keeps rdfs:range :Pet . :ana :feeds :rex, 1.50 }""")
    assert run(ANIMALS, infer=infer) == [("urn:x:rex",), ("urn:x:tom",)]
    assert run("ASK { :ana :keeps 1.50 }", infer=infer) == [(True,)]
    assert run(ANIMALS) == []
    with rdf.transaction() as tx:
        run("DELETE DATA { :Cat rdfs:subClassOf :Pet }", on=tx)
        assert run(ANIMALS, on=tx, infer=infer) == [("urn:x:rex",)]


def test_graphs_entail_apart_unless_they_are_merged(run):
    run(
        "INSERT DATA { GRAPH :g { :Cat rdfs:subClassOf :Animal . :a a :Cat } GRAPH :h {:b a :Cat} }"
    )
    assert run("SELECT * { GRAPH ?g { ?x a :Animal } }", infer="rdfs") == [("urn:x:g", "urn:x:a")]
    merged = ANIMALS.replace("{", "FROM :g FROM :h {")
    assert run(merged, infer="rdfs") == [("urn:x:a",), ("urn:x:b",)]


def test_owl_rl_follows_a_chain_between_inverses(run):
    run("""INSERT DATA { :uncle owl:propertyChainAxiom (:parent :brother); owl:inverseOf :nephew .
           :child owl:inverseOf :parent . :bo :child :al; :brother :cy }""")
    assert run("SELECT * { ?x :nephew ?y }", infer="owl-rl") == [("urn:x:cy", "urn:x:al")]


@pytest.mark.parametrize("axiom", [":K owl:hasKey (:id)", ":id a owl:InverseFunctionalProperty"])
def test_only_those_with_the_same_key_are_the_same(run, axiom):
    run(f"INSERT DATA {{ {axiom} . :a a :K; :id 1 . :b a :K; :id 1 . :c a :K; :id 2 . :d a :K }}")
    same = run("SELECT * { ?x owl:sameAs ?y } ORDER BY ?x", infer="owl-rl")
    assert same == [("urn:x:a", "urn:x:b"), ("urn:x:b", "urn:x:a")]


def test_an_inverse_needs_no_name(run):
    run("""INSERT DATA { :child rdfs:subPropertyOf [owl:inverseOf :parent] . :bo :child :al .
           [owl:onProperty [owl:inverseOf :parent]; owl:hasValue :al] rdfs:subClassOf :Elder }""")
    assert run("SELECT * { :al ?p ?o }", infer="owl-rl") == [("urn:x:parent", "urn:x:bo")]
    assert run("SELECT * { ?x a :Elder }", infer="owl-rl") == [("urn:x:bo",)]
    made_up = "ASK { ?s ?p ?o FILTER(?p = owl:sameAs || CONTAINS(STR(?o), 'uuid')) }"
    assert run(made_up, infer="owl-rl") == [(False,)]
