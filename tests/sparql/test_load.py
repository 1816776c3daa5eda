"""LOAD reads the files of a folder that the owner allows, and nothing else."""

from contextlib import suppress

import pytest

import facetdb

EVERYTHING = "SELECT ?g ?o { { ?s ?p ?o } UNION { GRAPH ?g { ?s ?p ?o } } } ORDER BY ?g"


@pytest.fixture
def folder(tmp_path):
    (allowed := tmp_path / "my data").mkdir()
    (allowed / "good.ttl").write_text("<#it> <x:p> 01 .")
    (allowed / "bad.ttl").write_text("<x:s> <x:p> 1 .\n<x:s> oops")
    (tmp_path / "outside.ttl").write_text("<x:s> <x:p> 2 .")
    (allowed / "link.ttl").symlink_to(tmp_path / "outside.ttl")
    return allowed


def test_a_file_is_loaded_as_part_of_a_transaction(rdf, run, folder):
    load = f"BASE <{folder.as_uri()}/> LOAD <good.ttl>; LOAD <good.ttl> INTO GRAPH :g"
    with pytest.raises(facetdb.Unsupported, match="--load-from"):
        run(load)
    with suppress(KeyError), rdf.transaction() as tx:
        run(load, on=tx, load_from=folder)
        assert run(EVERYTHING, on=tx) == [(None, 1), ("urn:x:g", 1)]
        raise KeyError
    assert run(EVERYTHING) == []
    run(load, load_from=folder)
    assert run(f"ASK {{ <{folder.as_uri()}/good.ttl#it> <x:p> 01 }}") == [(True,)]


@pytest.mark.parametrize(("name", "said"), [("bad.ttl", "line 2"), ("none.ttl", "no file")])
def test_a_file_that_fails_adds_nothing(run, folder, name, said):
    with pytest.raises(facetdb.BadFile, match=said):
        run(f"LOAD <{folder.as_uri()}/{name}>", load_from=folder)
    run(f"LOAD SILENT <{folder.as_uri()}/{name}>", load_from=folder)
    assert run(EVERYTHING) == []


@pytest.mark.parametrize(
    "iri", ["{}/link.ttl", "{}/../outside.ttl", "{}/%2E%2E/outside.ttl", "{}/%00.ttl", "urn:x:a"]
)
def test_nothing_outside_the_folder_is_read(run, folder, iri):
    with pytest.raises(facetdb.InvalidArgument, match="only files under"):
        run(f"LOAD SILENT <{iri.format(folder.as_uri())}>", load_from=folder)


def test_only_the_owner_can_allow_it(db, folder):
    db.sql("CREATE USER root SUPERUSER")
    with pytest.raises(facetdb.AccessDenied, match="only the owner"):
        db.as_user("root").sparql(f"LOAD <{folder.as_uri()}/good.ttl>", load_from=folder)
