"""Grants and labels by graph and by predicate."""

import pytest

import facetdb
from tests.security.users import audit, user

PREFIX = "PREFIX : <http://e/> "
G, P = "RDF GRAPH 'http://e/g'", "RDF PREDICATE 'http://e/p'"


@pytest.fixture(autouse=True)
def _quads(db):
    """Each object names its graph and its predicate."""
    update(db, "INSERT DATA { :s :p 'p'; :P 'P' GRAPH :g { :s :p 'gp'; :P 'gP' } }")
    update(db, "INSERT DATA { GRAPH :G { :s :p 'Gp' } }; CREATE GRAPH :empty")


def update(view, text):
    view.sparql(PREFIX + text)


def seen(view):
    return {text for (text,) in view.sql("SELECT object FROM rdf.quads")}


def graphs(view):
    return {iri.removeprefix("http://e/") for (iri,) in view.sparql("SELECT * { GRAPH ?g {} }")}


@pytest.mark.parametrize(
    ("granted", "labelled", "objects", "named"),
    [
        (G, None, "gp gP", "g"),
        (P, None, "p gp Gp", "g G"),
        (f"{G}, {P}", None, "p gp gP Gp", "g G"),
        ("RDF DEFAULT GRAPH, RDF GRAPH '<http://e/empty>'", None, "p P", "empty"),
        ("rdf", G, "p P Gp", "G empty"),
        ("rdf", P, "P gP", "g"),
        ("rdf", "RDF DEFAULT GRAPH", "gp gP Gp", "g G empty"),
        (G, P, "gP", "g"),
        ("ALL SCHEMAS", "rdf", "", ""),
    ],
)
def test_what_is_shown(db, granted, labelled, objects, named):
    ana = user(db, f"SELECT ON {granted}", name="ana")
    if labelled:
        db.sql(f"LABEL {labelled} AS 'pii'")
    assert (seen(ana), graphs(ana)) == (set(objects.split()), set(named.split()))
    db.sql("GRANT LABEL 'pii' TO ana; GRANT SELECT ON rdf TO ana")
    assert seen(ana) == seen(db)


@pytest.mark.parametrize("text", ["CLEAR ALL", "DROP ALL", "DELETE WHERE { GRAPH ?g {?s ?p ?o} }"])
def test_hidden_quads_outlast_any_deletion(db, text):
    db.sql(f"LABEL {P} AS 'pii'")
    ana = user(db, "ALL ON rdf")
    update(ana, text)
    assert (seen(db) - {"P"}, graphs(ana)) == ({"p", "gp", "Gp"}, set())


def test_a_replacing_import_keeps_hidden_quads(db, tmp_path):
    db.sql(f"LABEL {P} AS 'pii'")
    (path := tmp_path / "a.nt").write_text('<a:s> <a:p> "new" .')
    with pytest.raises(facetdb.AccessDenied):
        user(db, "SELECT, INSERT ON rdf").import_files(path, "http://e/g", replace=True)
    user(db, f"ALL ON {G}").import_files(path, "http://e/g", replace=True)
    assert seen(db) == {"p", "P", "gp", "new", "Gp"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("INSERT DATA { GRAPH :g { :s :q 1 } GRAPH :G { :s :q 1 } }", "not been granted INSERT"),
        ("INSERT DATA { GRAPH :g { :s :P 1 } }", "is hidden"),
        ("DELETE DATA { GRAPH :g { :s :P 'missing' } }", "is hidden"),
        ("DELETE DATA { :s :p 'p' }", "not been granted DELETE"),
        ("CLEAR ALL", "not been granted DELETE"),
        ("CREATE GRAPH :new", "not been granted INSERT"),
    ],
)
def test_a_write_beyond_the_policy_is_refused_whole(db, text, said):
    db.sql("LABEL RDF PREDICATE 'http://e/P' AS 'pii'")
    before, ana = seen(db), user(db, "SELECT ON rdf", f"INSERT, DELETE ON {G}", f"INSERT ON {P}")
    with pytest.raises(facetdb.AccessDenied, match=said):
        update(ana, text)
    update(ana, "INSERT DATA { GRAPH :other { :s :p 'new' } }")
    assert seen(db) == {*before, "new"}


def test_an_iri_is_no_pattern_when_revoking(db):
    ana = user(db, f"SELECT ON {G}, RDF GRAPH 'http://e/*'", name="ana")
    db.sql("REVOKE SELECT ON RDF GRAPH 'http://e/*' FROM ana")
    assert seen(ana) == {"gp", "gP"}
    assert ("REVOKE SELECT ON RDF GRAPH '<http://e/*>' FROM ana",) in audit(db, "detail")
    db.sql("REVOKE SELECT ON rdf FROM ana")
    with pytest.raises(facetdb.AccessDenied):
        seen(ana)


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("LABEL RDF PREDICATE 'foaf:name' AS 'x'", "prefixed name"),
        ("LABEL RDF GRAPH 'staff' AS 'x'", "not an absolute IRI"),
        ("LABEL rdf.quads.object AS 'x'", "by graph or predicate"),
        ("LABEL rdf BY object", "no field to hold a label"),
        (f"LABEL {G} BY object", "whole records"),
        ("GRANT SELECT ON rdf.quads TO PUBLIC", "RDF GRAPH 'iri'"),
        (f"AUDIT SELECT ON {G}", "whole containers"),
    ],
)
def test_a_statement_that_would_do_nothing_is_refused(db, statement, said):
    with pytest.raises(facetdb.Error, match=said):
        db.sql(statement)
