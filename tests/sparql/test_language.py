"""What queries and updates answer and refuse. The W3C's cases are run from .ci."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyoxigraph as ox
import pytest

import facetdb

XSD = "http://www.w3.org/2001/XMLSchema#"
SPELLED = [
    f'"01"^^<{XSD}integer>',
    f'"1"^^<{XSD}integer>',
    f'"1"^^<{XSD}int>',
    f'"1.50"^^<{XSD}decimal>',
    f'"1.5"^^<{XSD}decimal>',
    f'"1E3"^^<{XSD}double>',
    f'"1"^^<{XSD}boolean>',
    f'"-0"^^<{XSD}integer>',
    f'"x"^^<{XSD}integer>',
    f'"2020-01-01T00:00:00.000+00:00"^^<{XSD}dateTime>',
    f'"PT60M"^^<{XSD}duration>',
    '"colour"@en-GB',
    '"a\\tb\\n\\"c\\" \\\\ \\u0001\u00a0"@de-CH',
    f'"{"long " * 100}"',
]


def test_terms_keep_their_spelling_through_patterns_results_and_updates(run):
    run(f"INSERT DATA {{ :a :p {', '.join(SPELLED)} }}")
    run("INSERT { :b :p ?c } WHERE { :a :p ?o BIND(COALESCE(IF(true, ?o, 0)) AS ?c) }")
    for query in ["SELECT ?o { :b :p ?o }", "CONSTRUCT WHERE { :b :p ?o }"]:
        assert sorted(row[-1] for row in run(query, terms=True)) == sorted(SPELLED)
    for term in SPELLED:
        assert run(f"SELECT (COUNT(*) AS ?n) {{ :a :p {term} }}") == [(1,)]
        assert run(f"SELECT ({term} AS ?o) {{}}", terms=True) == [(term,)]
    run("DELETE { ?s :p ?o } WHERE { ?s :p ?o }")
    assert run("ASK { ?s ?p ?o }") == [(False,)]


def test_oddly_spelled_literals_compute_by_value(run):
    run('INSERT DATA { :a :p 1.50 . :b :p 010 . :c :p "9"^^xsd:int . :d :q "x"@en-GB }')
    assert run("SELECT ?s { ?s :p ?o FILTER(?o > 2) } ORDER BY ?o") == [("urn:x:c",), ("urn:x:b",)]
    assert run("SELECT (SUM(?o) AS ?n) { ?s :p ?o }") == [(Decimal("20.5"),)]
    assert run("SELECT (STR(?o) AS ?t) { :a :p ?o }") == [("1.50",)]
    assert run("SELECT (DATATYPE(?o) AS ?t) { :c :p ?o }") == [(f"{XSD}int",)]
    assert run('SELECT ?s { ?s :q ?o FILTER(LANG(?o) = "en-GB") }') == [("urn:x:d",)]
    assert run('ASK { :d :q "x"@EN-gb }') == [(True,)]
    assert run('SELECT ?s { BIND(STRDT("010", xsd:integer) AS ?o) ?s :p ?o }') == [("urn:x:b",)]
    for extreme, holder in ("MIN", "urn:x:a"), ("MAX", "urn:x:b"):
        query = f"SELECT ?s {{ {{ SELECT ({extreme}(?o) AS ?m) {{ ?x :p ?o }} }} ?s :p ?m }}"
        assert run(query) == [(holder,)]


@pytest.mark.parametrize(
    "value",
    [
        *("", '" } ; DROP ALL #', "\\u0022 \t\n\0 é 😀", True, False, -7, 10**30, 1e-7, 2.0),
        *(float("inf"), Decimal("42.50"), date(2020, 2, 29), time(1, 2, 3)),
        *(datetime(2020, 1, 2, 3, 4, 5, 6), datetime(2020, 1, 2, tzinfo=UTC)),
    ],
    ids=repr,
)
def test_a_parameter_comes_back_as_itself(run, value):
    run("INSERT DATA { ?s :p ?v }", {"s": ox.NamedNode("urn:x:a"), "v": value})
    assert repr(run("SELECT ?o { :a :p ?o }")) == repr([(value,)])
    assert run("SELECT ?s ?v { { SELECT ?s ?v { ?s :p ?v } } }", {"v": value}) == [
        ("urn:x:a", value)
    ]


def test_a_literal_without_an_exact_value_is_its_text(run):
    texts = {
        "1_0": "integer",
        "2020-02-30": "date",
        "00:00:00.123456789": "time",
        "P1M": "duration",
    }
    listed = " ".join(f'"{text}"^^xsd:{kind}' for text, kind in texts.items())
    assert {text for (text,) in run(f"SELECT * {{ VALUES ?v {{ {listed} }} }}")} == set(texts)


def test_each_form_has_its_columns(rdf):
    assert rdf.sparql("INSERT DATA { <x:a> <x:p> 1, [] }").counters == {"quads_inserted": 2}
    for text, columns, count in [
        ("SELECT * { ?z ?y ?x OPTIONAL { ?x ?q [] } }", ["z", "y", "x", "q"], 2),
        ("SELECT ?s (COUNT(*) AS ?n) { ?s ?p ?o } GROUP BY ?s ORDER BY ?n", ["s", "n"], 1),
        ("SELECT * { <x:a> <x:p> [] }", [], 2),
        ("ASK {}", ["ask"], 1),
        ("DESCRIBE <x:a>", ["subject", "predicate", "object"], 2),
    ]:
        result = rdf.sparql(text)
        assert (result.columns, result.rowcount) == (columns, count)


def test_the_evaluators_departures_are_mended(run):
    run("INSERT DATA { GRAPH :g { :a :p 1 } GRAPH :h { :a :p 1, 2 } }; CREATE GRAPH :empty")
    assert run("SELECT (COUNT(*) AS ?n) FROM :g FROM :h { ?s ?p ?o }") == [(2,)]
    counts = "SELECT ?n { GRAPH ?g { SELECT (COUNT(*) AS ?n) { ?s ?p ?o } } } ORDER BY ?g"
    assert run(counts) == [(0,), (1,), (2,)]
    assert run("SELECT ?o { :nowhere :p* ?o }") == [("urn:x:nowhere",)]
    made = run('SELECT (BNODE("b") AS ?x) (BNODE("b") AS ?y) { VALUES ?n { 1 2 } }')
    assert [x == y for x, y in made] == [True, True]
    assert made[0] != made[1]
    nested = "REPLACE(" * 40 + '"a"' + ', "a", "b")' * 40
    assert run(f"SELECT ({nested} AS ?x) {{}}") == [("b",)]


def test_a_failed_update_leaves_nothing(run):
    with pytest.raises(facetdb.NotFound, match="no graph <urn:x:g>"):
        run("INSERT DATA { :a :p 1 }; DROP GRAPH :g")
    assert run("ASK { ?s ?p ?o }") == [(False,)]


def test_sql_joins_with_sparql_and_sees_its_own_transaction(rdf):
    query = "SELECT * { ?s a <x:B>; <x:n> ?n FILTER(?n > ?least) }"
    with rdf.transaction() as tx:
        below = "<http://www.w3.org/2000/01/rdf-schema#subClassOf>"
        tx.sparql(f"INSERT DATA {{ <x:a> a <x:A>; <x:n> 1, 2 . <x:A> {below} <x:B> }}")
        sql = "SELECT s, n + m FROM sparql(?, {'least': ?}, infer := 'rdfs'), (VALUES (10)) t(m)"
        assert tx.sql(sql, [query, 1]).fetchall() == [("x:a", 12)]
        assert tx.sql("SELECT s FROM sparql(?, {'least': 0})", [query]).fetchall() == []
    for bad in ["'DROP ALL'", "'ASK {}', depth := 1", "1"]:
        with pytest.raises(facetdb.QueryError, match=r"sparql\(\) takes a query"):
            rdf.sql(f"FROM sparql({bad})")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("SELECT * {\n  ?s ?p }", "line 2, column 9: expected an object, but found '}'"),
        ('ASK { ?s ?p "\\u0041" ?x }', "line 1, column 22: expected . or }"),
        ("ASK { ?s ex:p ?o }", "column 10: the prefix ex: is not declared"),
        ("ASK { <a> ?p ?o }", "column 7: <a> is not a valid IRI; a relative one needs a BASE"),
        ('ASK { ?s ?p "a }', "column 13: expected an object, but found a string that is not"),
        ('ASK { ?s ?p "\\ud800" }', "column 13: the string has the bad escape"),
        ("SELECT ?s (SUM(?o) AS ?n) { ?s ?p ?o }", "column 8: ?s must be in GROUP BY"),
        ("ASK { ?s ?p ?o BIND(1 AS ?o) }", "column 26: ?o is in use already"),
        ("ASK { FILTER(COUNT(*) > 1) }", "column 14: COUNT belongs in SELECT"),
        ("ASK { FILTER(STR()) }", "column 14: STR takes 1 argument"),
        ("INSERT DATA { ?s <x:p> 1 }", "column 15: DATA cannot have a variable"),
        ("DELETE WHERE { [] <x:p> 1 }", "column 16: DELETE cannot have a blank node"),
        ("ASK {} ; DROP ALL", "column 8: expected the end"),
        pytest.param("ASK " + "{" * 9999, "column 69: brackets may be nested 64 deep", id="deep"),
        pytest.param(" " * (5 << 20), "may have 4,194,304 characters", id="long"),
    ],
)
def test_a_fault_is_located(shared, text, said):
    with pytest.raises(facetdb.QueryError) as caught:
        shared.sparql(text)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("ASK { SERVICE <x:s> {} }", "SERVICE"),
        ("ASK { ?s ?p ?o.sErViCe#\nSILENT?s{} }", "SERVICE"),
        ("ASK { FILTER EXISTS { S\\u0045RVICE <x:s> {} } }", "SERVICE"),
        ("INSERT {} WHERE { ?s ?p ?o; \\U00000053ERVICE <x:s> {} }", "SERVICE"),
        ("CLEAR ALL;#\rload silent <x:s>", "LOAD"),
        ("ASK { FILTER(<x:f>(1)) }", "the function <x:f>"),
    ],
)
def test_what_would_reach_outside_is_refused_by_name(shared, text, name):
    with pytest.raises(facetdb.Unsupported, match=f"{name} is not supported"):
        shared.sparql(text)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0 / 1.5", 0),
        ("1 + 1 / 3 * 1.5", Decimal("1.499999999999999999")),
        ("10 -2*3 - 8/2/2", 2),
        ("1 / 0", None),
        ("true > false && false <= '1'^^xsd:boolean && !((1 = 1) < (1 = 2))", True),
        ("true < 1", None),
        ("IF('a'@en, 1, 2) + IF(''@en, 10, 20)", 21),
        ("!'a'@en || !('a'@en && 1) || 'x'^^xsd:integer || 'x'^^xsd:boolean", False),
        ("!:a", None),
        (r"xsd:integer(' 12\n') + xsd:decimal(' 1.5') + xsd:double('1e0 ')", 14.5),
        ("xsd:boolean(' true ')", True),
        ("xsd:date(' 2020-01-02 ')", date(2020, 1, 2)),
        ("xsd:string(' a ')", " a "),
        ("xsd:integer('1 2')", None),
        ("xsd:integer(' 1.5')", None),
        ("!(" * 20 + "'a' < 'b' && 2 > 1 + 0" + " && 1)" * 20, True),
        ("'2' * 2", None),
        ("(1 + 2 * " * 30 + "0" + ")" * 30, 2**30 - 1),
        ("(" * 9 + "-1e0 / 0" + ")" * 9, float("-inf")),
        ("(" * 9 + "01 / 4 * 2e0" + ")" * 9, 0.5),
        ("REPLACE('ab', '(a)(b)', '$2_$1x')", "b_ax"),
        ("REPLACE('ab', '(a)', CONCAT('$1', '0'))", "a0b"),
        (r"REPLACE('ab', 'a', '\\$1\\\\')", "$1\\b"),
        ("REPLACE('a.', '.', '$1', 'q')", "a$1"),
        ("REPLACE('ab', 'a', '$')", None),
        ("STRDT('a', <http://www.w3.org/1999/02/22-rdf-syntax-ns#dirLangString>)", None),
    ],
    ids=lambda each: str(each)[:40],
)
def test_what_the_evaluator_would_get_wrong_is_computed_rightly(run, expression, value):
    assert run(f"SELECT ({expression} AS ?it) {{}}") == [(value,)]


def test_solutions_are_counted_as_the_standard_has_them(run):
    run("INSERT DATA { :a :net 5; :tax 5; :item 1, 2; :next :a }")
    assert run("SELECT (SUM(?n) AS ?sum) { :a :net|:tax ?n }") == [(10,)]
    assert run("SELECT * { :a !(:net|:tax|:item|^:net) ?n }") == [("urn:x:a",)] * 2
    assert run("SELECT (COUNT(DISTINCT *) AS ?n) { ?s :item [] }") == [(1,)]
    grouped = "SELECT ?k (COUNT(*) AS ?n) { ?s :item ?o } GROUP BY (?s AS ?k)"
    assert run(grouped) == [("urn:x:a", 2)]


def test_a_graph_that_a_blank_node_names_is_queried_as_any_other(rdf, run, tmp_path):
    (path := tmp_path / "signed.trig").write_text("_:g { _:g <x:by> 'ana' } <x:h> { [] <x:by> 1 }")
    rdf.import_files(path)
    assert run("SELECT ?who { GRAPH ?g { ?g <x:by> ?who } }") == [("ana",)]
    within = "SELECT ?o { GRAPH ?h { ?s ?p ?o } FILTER EXISTS { GRAPH ?s { ?a ?b ?c } } }"
    assert run(within) == run(within, infer="rdfs") == [("ana",)]
    run("DELETE WHERE { GRAPH ?g { ?s ?p 'ana' } }")
    assert run("SELECT ?o { GRAPH ?g { ?s ?p ?o } }") == [(1,)]


def test_those_words_are_harmless_elsewhere(shared):
    text = "PREFIX SERVICE: <x:> SELECT ('LOAD' AS ?service) (SERVICE:a AS ?b) {} # SERVICE"
    assert shared.sparql(text).fetchall() == [("LOAD", "x:a")]


@pytest.mark.parametrize(
    "options",
    [
        *({"params": given} for given in ({"typo": 1}, {"s": None}, {"s": "\ud800"}, [1])),
        *({"infer": "owl"}, {"timeout": 0}),
    ],
    ids=ascii,
)
def test_a_bad_argument_is_refused(shared, options):
    with pytest.raises(facetdb.InvalidArgument):
        shared.sparql("ASK { ?s ?p ?o }", **options)
