"""A copy of a database has its whole dataset."""

import pytest

import facetdb


@pytest.mark.parametrize("method", ["backup", "copy_to"])
def test_a_copy_keeps_the_quads_and_an_empty_graph(db, run, method, new_target, tmp_path):
    run("INSERT DATA { :a :p 01 GRAPH :g { [] :p 'x'@en-GB } }; CREATE GRAPH :empty", on=db)
    query = "SELECT * { { ?s ?p ?o } UNION { GRAPH ?g { OPTIONAL { ?s ?p ?o } } } } ORDER BY ?g"
    target = tmp_path / "backup.facet" if method == "backup" else new_target()
    getattr(db, method)(target)
    with facetdb.open(target, create=False) as copy:
        found = run(query, on=copy, terms=True)
        assert [row[-1] for row in found] == [None, "<urn:x:empty>", "<urn:x:g>"]
        assert found == run(query, on=db, terms=True)
        assert copy.check() == []
