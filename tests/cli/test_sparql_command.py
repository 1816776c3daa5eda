"""Only an update that succeeds makes a database."""

import pytest


@pytest.mark.parametrize(
    "text", ["ASK {}", "LOAD <x:a>", "INSERT DATA { <x:a> <x:p> 1 }; DROP GRAPH <x:g>"]
)
def test_a_refused_request_leaves_no_file(facetdb_command, tmp_path, text):
    for options in [(), ("--load-from", tmp_path)]:
        assert facetdb_command("sparql", tmp_path / "new.facet", text, *options).status == 1
    assert list(tmp_path.iterdir()) == []


def test_an_update_makes_the_database_and_is_applied_once(facetdb_command, target):
    assert facetdb_command("sparql", target, "INSERT DATA { [] <x:p> 1 }").status == 0
    found = facetdb_command("sparql", target, "SELECT ?o { ?s ?p ?o }", "--format", "csv")
    assert found.out.split() == ["o", "1"]
