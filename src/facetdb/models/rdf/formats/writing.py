"""Writing quads, which come in the order of their keys, with every literal as it is spelled.

A format without graphs is given the quads of one.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from facetdb.errors import Unsupported
from facetdb.models.rdf import terms
from facetdb.models.rdf.terms import XSD_STRING, Quad

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
WITH_GRAPHS = ("trig", "nquads", "jsonld")

_NODE_QUADS = 1000
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_LETTER = "A-Za-z_\xc0-\xd6\xd8-\xf6\xf8-\xff"
_REVERSED_NAME = re.compile(f"[{_LETTER}0-9.-]*[{_LETTER}]")
_SYNTAX = "RDF ID about parseType resource nodeID datatype Description li"
_SYNTAX += " aboutEach aboutEachPrefix bagID"
_RESERVED = {RDF + name for name in _SYNTAX.split()}


def xml_text(text: str) -> str:
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return text.replace("\r", "&#13;")


def xml_attribute(text: str) -> str:
    return xml_text(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")


def _ntriples(quads: Iterable[Quad]) -> Iterator[str]:
    return (f"{subject} {predicate} {object_} .\n" for _, subject, predicate, object_ in quads)


def _nquads(quads: Iterable[Quad]) -> Iterator[str]:
    return map(terms.line, quads)


def _turtle(quads: Iterable[Quad], indent: str = "") -> Iterator[str]:
    for subject, its in groupby(quads, itemgetter(1)):
        before = indent + subject
        for _, _, predicate, object_ in its:
            yield f"{before}\n{indent}    {predicate} {object_}"
            before = " ;"
        yield " .\n"


def _trig(quads: Iterable[Quad]) -> Iterator[str]:
    for graph, its in groupby(quads, itemgetter(0)):
        yield graph and f"{graph} {{\n"
        yield from _turtle(its, graph and "    ")
        yield graph and "}\n"


def _rdfxml(quads: Iterable[Quad]) -> Iterator[str]:
    yield f'<?xml version="1.0" encoding="utf-8"?>\n<rdf:RDF xmlns:rdf="{RDF}">\n'
    for subject, its in groupby(quads, itemgetter(1)):
        yield f"  <rdf:Description {_xml_node(subject, 'about')}>\n"
        for quad in its:
            namespace, name = _xml_name(quad[2])
            kind, value, datatype, language = _plain(quad, "RDF/XML")
            start = f'    <p:{name} xmlns:p="{namespace}"'
            if kind != "literal":
                yield f"{start} {_xml_node(quad[3], 'resource')}/>\n"
                continue
            if _NOT_XML.search(value) or "--" in (language or ""):
                raise _unfit("RDF/XML", quad[3])
            if language:
                start += f' xml:lang="{language}"'
            elif datatype != XSD_STRING:
                start += f' rdf:datatype="{xml_attribute(datatype or "")}"'
            yield f"{start}>{xml_text(value)}</p:{name}>\n"
        yield "  </rdf:Description>\n"
    yield "</rdf:RDF>\n"


def _xml_node(term: str, attribute: str) -> str:
    if term[0] == "_":  # A label may begin with a digit, and an XML name may not.
        return f'rdf:nodeID="n{term[2:]}"'
    return f'rdf:{attribute}="{xml_attribute(term[1:-1])}"'


@lru_cache(maxsize=1024)
def _xml_name(predicate: str) -> tuple[str, str]:
    iri = predicate[1:-1]
    found = _REVERSED_NAME.match(iri[::-1])
    if found is None or iri in _RESERVED:
        raise _unfit("RDF/XML", f"the predicate {predicate}")
    return xml_attribute(iri[: -found.end()]), iri[-found.end() :]


def _jsonld(quads: Iterable[Quad]) -> Iterator[str]:
    """In expanded form. Each node names its graph, so that no item of the array is large."""
    before = "\n"
    yield "["
    for (graph, subject), its in groupby(quads, itemgetter(0, 1)):
        while some := list(islice(its, _NODE_QUADS)):
            node: dict[str, Any] = {"@id": subject.strip("<>")}
            for quad in some:
                node.setdefault(quad[2][1:-1], []).append(_json_value(quad))
            node = {"@id": graph.strip("<>"), "@graph": [node]} if graph else node
            yield before + json.dumps(node, ensure_ascii=False)
            before = ",\n"
    yield "\n]\n"


def _json_value(quad: Quad) -> dict[str, Any]:
    kind, value, datatype, language = _plain(quad, "JSON-LD")
    if kind != "literal":
        return {"@id": value}
    if language:
        tag, _, direction = language.partition("--")
        return {"@value": value, "@language": tag} | (
            {"@direction": direction} if direction else {}
        )
    return {"@value": value} if datatype == XSD_STRING else {"@value": value, "@type": datatype}


def _plain(quad: Quad, format: str) -> terms.Parts:
    if (parts := terms.parts(quad[3])).kind == "triple":
        raise _unfit(format, quad[3])
    return parts


def _unfit(format: str, what: str) -> Unsupported:
    return Unsupported(f"{format} cannot hold {what:.200}; choose Turtle, TriG or N-Quads")


WRITERS: dict[str, Callable[[Iterable[Quad]], Iterator[str]]] = {
    "turtle": _turtle,
    "trig": _trig,
    "ntriples": _ntriples,
    "nquads": _nquads,
    "rdfxml": _rdfxml,
    "jsonld": _jsonld,
}
