"""Reading a document of any RDF format, in bounded memory. No file or URL in it is ever read."""

from collections.abc import Iterator

from pyoxigraph import RdfFormat

from facetdb.models.rdf.formats import jsonld, rdfxml, turtle
from facetdb.models.rdf.formats.common import Document
from facetdb.models.rdf.terms import Quad

_READERS = {
    "turtle": (turtle.read, RdfFormat.TURTLE),
    "trig": (turtle.read, RdfFormat.TRIG),
    "ntriples": (turtle.read, RdfFormat.N_TRIPLES),
    "nquads": (turtle.read, RdfFormat.N_QUADS),
    "rdfxml": (rdfxml.read, RdfFormat.RDF_XML),
    "jsonld": (jsonld.read, RdfFormat.JSON_LD),
}


def parse(document: Document, format: str) -> Iterator[Quad]:
    """A fault raises `BadFile`, with the line and column, after the quads that precede it."""
    read, grammar = _READERS[format]
    return read(document, grammar)
