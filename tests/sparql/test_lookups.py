"""A look-up by subject answers as the evaluator does, and needs no derived store."""

from contextvars import Context
from itertools import product

import pytest
from pyoxigraph import NamedNode

import facetdb
from facetdb.models.rdf.sparql import derived, lookups

OBJECTS = [
    *("1", "01", "-1.50", "1e3", "true", '"7"^^xsd:int', '"x"^^xsd:integer', '"x"^^:own', "[]"),
    *(
        '""',
        r'"a\tb\n\"\\\u0001é"',
        '"a"@en-GB',
        f'"{"long" * 99}"',
        ":b",
        '"2024-01-31"^^xsd:date',
    ),
]
TRIPLES = [":a ?p ?o", ":a :p ?o", ":ab a ?o", ":none ?p ?o", ":a ?p []", ":a ?o ?o", ":a ?p 1"]
TRIPLES += [":a :p/:q ?o", ":a :p|:q ?o", ":a ^:q ?o", ":a :q* ?o", "?s ?p ?o", ":a ?p ?o, ?n"]
SELECTS = ["*", "?o", "?o ?p", "DISTINCT ?p", "?unbound ?o", "(COUNT(*) AS ?count)"]


@pytest.fixture
def filled(run):
    run(f"""INSERT DATA {{
        :a :p {", ".join(OBJECTS)} ; :q :b, :q . :b :q :a . :ab a :T . GRAPH :g {{ :a :p 9 }} }}""")


@pytest.mark.parametrize("terms", [False, True])
def test_it_answers_as_the_evaluator_does(run, filled, terms):
    for select, triple, more in product(SELECTS, TRIPLES, ["", "FROM :g"]):
        quick, plain = (
            sorted(run(f"SELECT {select} {more} {{ {triple} {test} }}", terms=terms), key=repr)
            for test in ("", "FILTER(true)")
        )
        assert repr(quick) == repr(plain), (select, triple, more)


def test_only_a_large_one_loads_the_quads(run, filled, monkeypatch):
    lent, lend = [], derived.Derived.lend
    monkeypatch.setattr(derived.Derived, "lend", lambda *given: lent.append(1) or lend(*given))
    assert len(run("SELECT ?o { ?s :p ?o }", {"s": NamedNode("urn:x:a")})) == len(OBJECTS)
    assert not lent
    monkeypatch.setattr(lookups, "_MOST_BYTES", 100)
    assert len(run("SELECT ?o { :a :p ?o }")) == len(OBJECTS)
    assert lent


def test_it_conflicts_only_with_its_own_subject(rdf, run):
    def count_beside(subject):
        with rdf.transaction() as tx:
            found = run("SELECT ?o { :a :p ?o }", on=tx)
            run(f"INSERT DATA {{ :count :p {len(found)} }}", on=tx)
            Context().run(run, f"INSERT DATA {{ {subject} :p 2 }}")

    count_beside(":ab")
    with pytest.raises(facetdb.Conflict):
        count_beside(":a")
