"""A real ontology goes from rdflib to FacetDB and back, in the formats that differ most."""

import pytest
import rdflib
from outside import CONFORMANCE

import facetdb

SCHEMA_ORG = CONFORMANCE.parent / "data" / "ontology" / "schemaorg-current-https.ttl"


@pytest.mark.parametrize(("extension", "format"), [("rdf", "xml"), ("jsonld", "json-ld")])
def test_rdflib_and_facetdb_read_each_other_s_files(tmp_path, extension, format):
    theirs, path = rdflib.Graph().parse(SCHEMA_ORG), tmp_path / f"schema.{extension}"
    theirs.serialize(path, format, auto_compact=True)
    with facetdb.open(":memory:") as db:
        assert db.import_files(path).notes == []
        assert db.export_file("rdf", path).records == 17_949
        assert db.check() == []
    assert set(rdflib.Graph().parse(path, format=format)) == set(theirs)
