"""The SPARQL Protocol, and the command."""

import json
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pyoxigraph as ox
import pytest

from facetdb.cli import main

DATA = """INSERT DATA { <x:a> <http://x/p> 01, "<é&>\\r\\n,"@fr, <x:b> .
          GRAPH <x:g> { <x:a> <http://x/p> 2 } GRAPH <x:h> { <x:a> <http://x/p> 3 } }"""
OBJECTS = [
    ox.Literal("01", datatype=ox.NamedNode("http://www.w3.org/2001/XMLSchema#integer")),
    ox.Literal("<é&>\r\n,", language="fr"),
    ox.NamedNode("x:b"),
]
SELECT = "SELECT ?o ?none { ?s ?p ?o } ORDER BY STR(?o)"
FORM = "application/x-www-form-urlencoded"


@pytest.fixture(scope="module")
def server(shared):
    with shared.serve(http_port=0) as running:
        yield running


@pytest.fixture
def send(rdf, server):
    rdf.sparql(DATA)

    def request(given=(), body=None, kind=FORM, **headers):
        connection = HTTPConnection(urlsplit(server.http_url).netloc)
        headers |= {} if body is None else {"content-type": kind}
        method = "GET" if body is None else "POST"
        connection.request(method, f"/sparql?{urlencode(given, True)}", body, headers)
        with connection.getresponse() as reply:
            found = reply.status, reply.headers.get_content_type(), reply.read()
        connection.close()
        return found

    return request


def values(reply):
    return [row["o"]["value"] for row in json.loads(reply[2])["results"]["bindings"]]


def test_a_query_comes_in_three_ways(send):
    by_get = send({"query": SELECT})
    assert by_get[:2] == (200, "application/sparql-results+json")
    assert send(body=urlencode({"query": SELECT})) == by_get
    assert send(body=SELECT, kind="application/sparql-query; charset=utf-8") == by_get


@pytest.mark.parametrize("name", ["JSON", "XML", "TSV"])
def test_results_are_read_back(send, name):
    format = getattr(ox.QueryResultsFormat, name)
    rows = send({"query": SELECT}, accept=format.media_type)[2]
    assert [tuple(row) for row in ox.parse_query_results(rows, format)] == [
        (each, None) for each in OBJECTS
    ]


@pytest.mark.parametrize("name", ["TURTLE", "N_TRIPLES", "N_QUADS", "TRIG", "RDF_XML", "JSON_LD"])
def test_graphs_are_read_back(send, name):
    format = getattr(ox.RdfFormat, name)
    _, kind, body = send({"query": "CONSTRUCT WHERE { ?s ?p ?o }"}, accept=format.media_type)
    assert (kind, {q.object for q in ox.parse(body, format)}) == (format.media_type, {*OBJECTS})


def test_the_best_accepted_type_is_chosen(send):
    csv = 200, "text/csv", 'o,none\r\n01,\r\n"<é&>\r\n,",\r\nx:b,\r\n'.encode()
    assert send({"query": SELECT}, accept="text/html, application/xml;q=0.5, text/*;q=0.9") == csv
    assert send({"query": SELECT}, accept="*/*, text/csv") == csv
    assert send({"query": SELECT, "format": "csv"}) == csv
    assert send({"query": SELECT}, accept="text/turtle, text/csv;q=0")[0] == 406


def test_the_dataset_parameters_replace_the_querys(send):
    query = SELECT.replace("{", "FROM <x:none> {")
    assert values(send({"query": query, "default-graph-uri": ["x:g", "x:h"]})) == ["2", "3"]
    named = {"query": "SELECT ?o { GRAPH ?g { ?s ?p ?o } }", "named-graph-uri": "x:h"}
    assert values(send(named)) == ["3"]
    update = "INSERT { <x:c> <x:q> ?o } WHERE { ?s ?p ?o }"
    assert send({"using-graph-uri": "x:g"}, update, "application/sparql-update")[0] == 204
    assert values(send({"query": "SELECT ?o { <x:c> ?p ?o }"})) == ["2"]


def test_inference_is_a_parameter(send):
    rule = "INSERT DATA { <http://x/p> <http://www.w3.org/2000/01/rdf-schema#range> <x:C> }"
    assert send(body=urlencode({"update": rule}))[0] == 204
    assert values(send({"query": "SELECT ?o { ?o a <x:C> }", "infer": "rdfs"})) == ["x:b"]


def test_a_bad_request_has_its_status_and_writes_nothing(send):
    drop = urlencode({"update": "DROP ALL"})
    using = urlencode({"update": "WITH <x:g> DELETE { ?s ?p ?o } WHERE { ?s ?p ?o }"})
    for status, reply in [
        (400, send({"update": "DROP ALL"})),
        (400, send({"query": "DROP ALL"})),
        (400, send(body="DROP ALL", kind="application/sparql-query")),
        (400, send(body="ASK {}", kind="application/sparql-update")),
        (400, send({"query": "ASK {}"}, drop)),
        (400, send({"depth": "1"}, drop)),
        (400, send({"using-graph-uri": "x:h"}, using)),
        (400, send({"query": "ASK {}", "default-graph-uri": "no iri"})),
        (400, send({"query": "ASK {"})),
        (400, send(body=b"\xff", kind="application/sparql-query")),
        (400, send()),
        (400, send(body=urlencode({"update": "DROP ALL; LOAD SILENT <urn:x:a>"}))),
        (403, send(body=drop, origin="http://elsewhere.example")),
        (415, send(body="DROP ALL", kind="text/plain")),
    ]:
        assert reply[0] == status, reply
    assert len(values(send({"query": SELECT}))) == 3


def test_the_command(target, capsys):
    for arguments in [DATA], ["SELECT ?o { GRAPH <x:g> { ?s ?p ?o } }", "--format", "jsonl"]:
        with pytest.raises(SystemExit, match="0"):
            main(["sparql", target, *arguments])
    out, err = capsys.readouterr()
    assert (json.loads(out), err) == ({"o": 2}, "OK, quads inserted: 5\n")
