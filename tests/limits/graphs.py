"""The limits of property graphs and of RDF."""

import json

import pytest

import facetdb
from tests.limits.cases import Checked, Costly, Exact, Past, Rough, Shown, many, nested


def chains(u):
    assert u.db.cypher(f"RETURN {many('3 * 2 - 5', 1500, ' + ')}").fetchall() == [(1500,)]
    joined = "UNWIND [1, 1] AS n RETURN " + many("n", 40, " + ") + " + 'a'" + " + n" * 600
    assert u.db.cypher(f"{joined} AS text, count(*)").fetchall() == [("40a" + "1" * 600, 2)]
    assert u.db.cypher(f"RETURN {many('7 = #', 1000, ' OR ')}").fetchall() == [(True,)]
    with pytest.raises(facetdb.QueryError, match="nested too deeply"):
        u.db.cypher(f"RETURN {many('1', 1500, ' ^ ')}")


def rdf_xml(u, entities, properties):
    names = 'xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="a:"'
    node = f"<r:Description>{properties}</r:Description>"
    u.load("rdf", f"<!DOCTYPE r [{entities}]><r:RDF {names}>{node}</r:RDF>")


def chained_terms(u, count):
    terms = {f"t{at}": f"t{at + 1}:x/" for at in range(count)} | {f"t{count}": "a:/"}
    u.load("jsonld", json.dumps({"@context": terms, "t0": 1}))


def wide_rows(u, ending):
    """A million rows of 10 KB."""
    numbers = many("#", 1000, " ")
    u.db.sparql(
        f"SELECT ?long {{ VALUES ?a {{ {numbers} }} VALUES ?b {{ {numbers} }} "
        f"BIND (CONCAT('{'x' * 10_000}', STR(?a), '-', STR(?b)) AS ?long) }} {ending}",
        timeout=None,
    )


CASES = {
    "Graphs and Cypher": {
        "A label or an edge type": Exact(
            "models.graph.layout:MAX_NAME_BYTES", lambda u, n: u.db.graph.add_node("L" * n, {})
        ),
        "A property's nesting": Exact(
            "models.graph.properties:MAX_DEPTH",
            lambda u, n: u.db.graph.add_node("N", {"a": nested(lambda inner: [inner], n)}),
        ),
        "A node's key in an import": Exact(
            "models.graph.store:MAX_IMPORT_TEXT",
            lambda u, n: u.load("csv", f"id\n{'k' * n}\n", kind="nodes", key="id"),
        ),
        "A statement": Exact(
            "models.graph.cypher.statements:MAX_TEXT",
            lambda u, n: u.db.cypher("RETURN 1".ljust(n)),
            low=1000,
        ),
        "Brackets within each other": Exact(
            "models.graph.cypher.syntax.tokens:MAX_DEPTH",
            lambda u, n: u.db.cypher(f"RETURN {nested('(#)', n)}"),
        ),
        "A chain of `^`, `XOR`, properties or indexes; reading clauses in a row": Checked(
            "", chains
        ),
        "A parameter's nesting": Exact(
            "models.graph.cypher.values.outside:MAX_DEPTH",
            lambda u, n: u.db.cypher("RETURN size($a)", {"a": nested(lambda inner: [inner], n)}),
        ),
        "Rows that are sorted, grouped, collected, written or returned in process": Past(
            "models.graph.cypher.values.sizes:MAX_BYTES",
            lambda u, n: u.db.cypher(f"RETURN range(1, {n})"),
        ),
        "A regular expression's parts, repeats spelled out; also in wide tables and SQL": Rough(
            "core.patterns:MAX_UNROLLED",
            lambda u, n: u.db.cypher(f"RETURN 'a' =~ '(a{{100}}){{{n // 100}}}'"),
        ),
        "Its groups that capture": Exact(
            "core.patterns:MAX_GROUPS",
            lambda u, n: u.db.cypher(f"RETURN 'a' =~ '{'(a)' * n}'"),
            low=10,
        ),
    },
    "RDF and SPARQL": {
        "A term in a file": Shown(
            "models.rdf.formats.common:MAX_TERM",
            "transfer/test_rdf.py::a_term_or_node_beyond_the_limit_is_refused",
        ),
        "Triple terms within each other": Exact(
            "models.rdf.formats.turtle:MAX_NESTING",
            lambda u, n: u.load("ttl", f"<a:s> <a:p> {nested('<<( <a:s> <a:p> # )>>', n)} ."),
        ),
        "RDF/XML's nesting": Rough(
            "models.rdf.formats.rdfxml:MAX_DEPTH",
            lambda u, n: rdf_xml(u, "", nested('<e:p r:parseType="Resource">#</e:p>', n, "")),
        ),
        "RDF/XML's entities": Exact(
            "models.rdf.formats.rdfxml:MAX_ENTITIES",
            lambda u, n: rdf_xml(u, many('<!ENTITY e# "x">', n, ""), "<e:p>1</e:p>"),
        ),
        "JSON-LD's nesting": Rough(
            "models.rdf.formats.jsonld:MAX_DEPTH",
            lambda u, n: u.load("jsonld", nested('{"a:p": #}', n)),
        ),
        "JSON-LD's terms that define each other": Rough(
            "models.rdf.formats.jsonld:MAX_CHAIN", chained_terms
        ),
        "An outermost node of JSON-LD": Shown(
            "models.rdf.formats.jsonld:MAX_NODE",
            "transfer/test_rdf.py::a_term_or_node_beyond_the_limit_is_refused",
        ),
        "A request": Exact(
            "models.rdf.sparql.syntax.requests:MAX_TEXT",
            lambda u, n: u.db.sparql("CLEAR ALL".ljust(n)),
            low=1000,
        ),
        "Brackets within each other": Past(
            "models.rdf.sparql.syntax.tokens:MAX_DEPTH",
            lambda u, n: u.db.sparql(f"ASK {nested('{#}', n, '')}"),
        ),
        "A query as it is rewritten for the evaluator": Past(
            "models.rdf.sparql.syntax.texts:MAX_WRITTEN",
            lambda u, n: u.db.sparql(f"ASK {{ {'?s ?p ?o . ' * n} }}"),
            low=100,
        ),
        "The quads that one `DELETE`, `INSERT` or `LOAD` names": Exact(
            "models.rdf.sparql.updates:MAX_QUADS",
            lambda u, n: u.db.sparql(
                f"INSERT {{ <a:s> <a:p> ?o }} WHERE {{ VALUES ?o {{ {many('#', n, ' ')} }} }}"
            ),
            low=5,
        ),
        "A number that an expression computes with": Shown(
            "models.rdf.sparql.operators:MAX_DIGITS",
            "sparql/test_numbers.py::a_number_past_the_limit_is_refused",
        ),
        "A query's memory, on Linux": Costly(
            "models.rdf.sparql.worker:MAX_MEMORY",
            lambda u, n: wide_rows(u, "ORDER BY ?long"),
            said="out of memory",
        ),
        "An answer": Costly("models.rdf.sparql.worker:MAX_ANSWER", lambda u, n: wide_rows(u, "")),
    },
}
