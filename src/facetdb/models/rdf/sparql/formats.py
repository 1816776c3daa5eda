"""An answer in the standard formats, by their media types. The first of each table is the usual."""

from __future__ import annotations

import csv
import json
import re
from collections.abc import Callable
from functools import partial
from io import StringIO
from typing import Any

from facetdb.errors import InvalidArgument
from facetdb.models.rdf import terms
from facetdb.models.rdf.formats.writing import WRITERS, xml_attribute, xml_text
from facetdb.models.rdf.sparql.answers import TRIPLE, Answer

Writer = Callable[[Answer], bytes]

_NOT_IN_XML = re.compile("[\0-\b\v\f\x0e-\x1f\ufffe\uffff]")


def _described(term: str) -> dict[str, Any]:
    """As in the JSON format."""
    kind, value, datatype, language = terms.parts(term)
    if kind == "triple":
        parts = map(_described, term[4:-4].split(" ", 2))
        return {"type": kind, "value": dict(zip(TRIPLE, parts, strict=True))}
    if kind != "literal":
        return (
            {"type": "uri", "value": value}
            if kind == "iri"
            else {"type": "bnode", "value": value[2:]}
        )
    if language:
        language, _, direction = language.partition("--")
        directed = {"its:dir": direction} if direction else {}
        return {"type": kind, "value": value, "xml:lang": language, **directed}
    if datatype == terms.XSD_STRING:
        return {"type": kind, "value": value}
    return {"type": kind, "value": value, "datatype": datatype}


def _bindings(answer: Answer) -> list[dict[str, Any]]:
    return [
        {name: _described(term) for name, term in zip(answer.variables, row, strict=True) if term}
        for row in answer.rows()
    ]


def _json(answer: Answer) -> bytes:
    whole: dict[str, Any]
    if answer.form == "ASK":
        whole = {"head": {}, "boolean": answer.data}
    else:
        whole = {"head": {"vars": answer.variables}, "results": {"bindings": _bindings(answer)}}
    return json.dumps(whole, ensure_ascii=False, separators=(",", ":")).encode()


def _element(described: dict[str, Any]) -> str:
    kind, value = described.pop("type"), described.pop("value")
    if "its:dir" in described:
        described["xmlns:its"] = "http://www.w3.org/2005/11/its"
    if kind == "triple":
        inner = "".join(f"<{part}>{_element(each)}</{part}>" for part, each in value.items())
    else:
        inner = xml_text(value)
    attributes = "".join(f' {name}="{xml_attribute(text)}"' for name, text in described.items())
    return f"<{kind}{attributes}>{inner}</{kind}>"


def _xml(answer: Answer) -> bytes:
    head = "".join(f'<variable name="{name}"/>' for name in answer.variables)
    if answer.form == "ASK":
        body = f"<boolean>{str(answer.data).lower()}</boolean>"
    else:
        rows = (
            "".join(f'<binding name="{name}">{_element(it)}</binding>' for name, it in row.items())
            for row in _bindings(answer)
        )
        body = f"<results>{''.join(f'<result>{row}</result>' for row in rows)}</results>"
    opening = '<?xml version="1.0"?>\n<sparql xmlns="http://www.w3.org/2005/sparql-results#">'
    text = f"{opening}<head>{head}</head>{body}</sparql>\n"
    if found := _NOT_IN_XML.search(text):
        said = f"the answer has the character U+{ord(found[0]):04X}, which XML cannot hold"
        raise InvalidArgument(f"{said}; ask for another format")
    return text.encode()


def _csv(answer: Answer) -> bytes:
    writer = csv.writer(text := StringIO())
    writer.writerow(answer.columns)
    writer.writerows([term and terms.parts(term).value for term in row] for row in answer.rows())
    return text.getvalue().encode()


def _tsv(answer: Answer) -> bytes:
    if isinstance(answer.data, bytes) and answer.variables:
        return answer.data
    lines = ["\t".join(f"?{name}" for name in answer.columns)]
    lines += ("\t".join(term or "" for term in row) for row in answer.rows())
    return "".join(f"{line}\n" for line in lines).encode()


def _graph(format: str, answer: Answer) -> bytes:
    triples = ((terms.DEFAULT_GRAPH, s or "", p or "", o or "") for s, p, o in answer.rows())
    return "".join(WRITERS[format](triples)).encode()


RESULTS: dict[str, Writer] = {
    "application/sparql-results+json": _json,
    "application/sparql-results+xml": _xml,
    "text/csv": _csv,
    "text/tab-separated-values": _tsv,
    "application/json": _json,
    "application/xml": _xml,
}
GRAPHS: dict[str, Writer] = {
    "text/turtle": partial(_graph, "turtle"),
    "application/n-triples": partial(_graph, "ntriples"),
    "application/n-quads": partial(_graph, "nquads"),
    "application/trig": partial(_graph, "trig"),
    "application/rdf+xml": partial(_graph, "rdfxml"),
    "application/ld+json": partial(_graph, "jsonld"),
}


def for_form(form: str) -> dict[str, Writer]:
    return RESULTS if form in ("SELECT", "ASK") else GRAPHS
