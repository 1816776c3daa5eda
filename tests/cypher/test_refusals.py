"""Bad input, valid Cypher that is not supported, and statements that would never end."""

import random
import tracemalloc

import pytest

import facetdb
from facetdb.models.graph.cypher.syntax import parser
from facetdb.models.graph.cypher.syntax.builder import Builder
from facetdb.models.graph.cypher.values import sizes
from tests.cypher.test_clauses import READS, WRITES

ERRORS = {
    "MATCH (n)\n  RETURN n,, 1": (
        "SyntaxError",
        r"unexpected ','.*\(line 2, column 12\)\n  RETURN n,, 1\n {11}\^",
    ),
    "MATCH (n RETURN n": ("SyntaxError", "unexpected 'RETURN'.*column 10"),
    "RETURN 'open": ("SyntaxError", "never closed.*column 8"),
    "RETURN 1; RETURN 2": ("SyntaxError", "one statement"),
    "": ("SyntaxError", "ends too soon"),
    "MATCH (n) RETURN m": ("SyntaxError", "`m` is not defined.*column 18"),
    "MATCH (n)": ("SyntaxError", "must end with RETURN"),
    "MATCH (n) RETURN n.a + count(*)": ("SyntaxError", "not a grouping key"),
    "MATCH (n) CALL { RETURN n.a AS a } RETURN a": ("SyntaxError", "not defined"),
    "RETURN toUpper(1)": ("SyntaxError", "needs STRING, not INTEGER"),
    "RETURN " + "[" * 101 + "]" * 101: ("SyntaxError", "nested more than 100"),
    "RETURN " + "NOT " * 5000 + "true": ("SyntaxError", "nested too deeply"),
    "RETURN 1" + " ^ 1" * 5000: ("SyntaxError", "nested too deeply"),
    "MATCH (n) " + "WITH n WHERE true " * 3000 + "RETURN n": ("SyntaxError", "nested too deeply"),
    "RETURN reduce(v = 1, n IN range(1, 2000) | [v])": ("SyntaxError", "nested too deeply"),
    "RETURN $missing": ("ParameterMissing", r"\$missing"),
    "UNWIND [1, 'a'] AS v RETURN toUpper(v)": ("TypeError", "needs STRING"),
    "RETURN 9223372036854775807 + 1": ("ArithmeticError", "64-bit"),
    "RETURN date('2024-02-30')": ("ArgumentError", "out of range"),
    "RETURN date('9999-12-31') + duration('P1D')": ("ArithmeticError", "out of range"),
    "RETURN datetime({timezone: '../etc'})": ("ArgumentError", "no time zone"),
    "RETURN 'a' =~ '((a{999}){999}){999}'": ("ArgumentError", "too large"),
    "MATCH (n) DETACH DELETE n RETURN n.name": ("EntityNotFound", "deleted"),
    "CALL nothing.here()": ("ProcedureNotFound", "nothing.here"),
    "CALL facetdb.pageRank({colour: 1})": ("ArgumentError", "no option colour"),
}
UNSUPPORTED = {
    "LOAD CSV FROM 'file:///a.csv' AS row RETURN row": "LOAD CSV",
    "USE other MATCH (n) RETURN n": "USE",
    "MATCH (n:A) USING INDEX n:A(x) RETURN n": "hints",
    "MATCH ((a)-->(b)){1,3} RETURN a": "parenthesized",
    "MATCH (a) ((x)-->(y))+ (b) RETURN a": "parenthesized",
    "MATCH p = SHORTEST 2 (a)-->+(b) RETURN p": "path selectors",
    "MATCH ALL SHORTEST (a)-->+(b) RETURN a": "path selectors",
    "RETURN 1 IS :: INTEGER": "type predicates",
    "CALL { CREATE () } IN TRANSACTIONS ON ERROR CONTINUE": "IN TRANSACTIONS",
    "CALL { CREATE () } IN 3 CONCURRENT TRANSACTIONS": "IN TRANSACTIONS",
    "CREATE FULLTEXT INDEX i FOR (n:A) ON EACH [n.x]": "FULLTEXT",
    "CREATE INDEX FOR (n:A) ON (n.x) OPTIONS {}": "OPTIONS",
    "CREATE CONSTRAINT FOR (n:A) REQUIRE n.x IS NOT NULL": "IS NOT NULL",
    "CREATE CONSTRAINT FOR (n:A) REQUIRE n.x IS NODE KEY": "IS NODE KEY",
    "RETURN 'a' IS NORMALIZED": "NORMALIZED",
    "RETURN trim(BOTH 'x' FROM 'xax')": "trim",
    "DROP INDEX $name": "a parameter as the name",
    "MATCH (n) RETURN count(ALL n)": "ALL before",
    "CREATE DATABASE other": "CREATE DATABASE",
    "SHOW TRANSACTIONS": "SHOW TRANSACTIONS",
    "CYPHER runtime=parallel RETURN 1": "runtime",
    "RETURN apoc.coll.sum([1])": "apoc.coll.sum",
}


@pytest.mark.parametrize("query", ERRORS, ids=lambda query: query[:40])
def test_error(unchanging, query):
    code, message = ERRORS[query]
    with pytest.raises(facetdb.QueryError, match=message) as caught:
        unchanging.cypher(query)
    assert caught.value.code.endswith(code)


@pytest.mark.parametrize("query", UNSUPPORTED)
def test_valid_cypher_is_not_called_a_syntax_error(unchanging, query):
    with pytest.raises(facetdb.Unsupported, match=UNSUPPORTED[query]):
        unchanging.cypher(query)


def test_damaged_statements_raise_only_our_errors(people):
    draw, queries = random.Random(0), [query.split() for query in (*READS, *WRITES)]
    for _ in range(1500):
        words, other = draw.choice(queries).copy(), draw.choice(queries)
        at = draw.randrange(len(words))
        words[at : at + draw.randint(0, 2)] = other[draw.randrange(len(other)) :][
            : draw.randint(0, 2)
        ]
        with pytest.raises(facetdb.Error), people.transaction() as tx:  # noqa: PT012
            tx.cypher(" ".join(words))
            raise facetdb.Error


def test_long_scripts_and_deep_brackets_within_the_limits_run(db):
    db.cypher(" ".join(f"MERGE (n{n}:N {{n: {n}}}) CREATE (n{n})-[:R]->()" for n in range(700)))
    assert db.cypher("MATCH ()-->() RETURN " + "(" * 99 + "count(*)" + ")" * 99).fetchone() == (
        700,
    )


@pytest.fixture(scope="module")
def dense(new_db):
    with new_db() as db:
        db.cypher("UNWIND range(1, 12) AS n CREATE (:N {n: n})")
        db.cypher("MATCH (a), (b) WHERE a <> b CREATE (a)-[:R]->(b)")
        yield db


@pytest.mark.parametrize(
    "query",
    [
        "MATCH (a)-[*]->(b) RETURN count(*)",
        "MATCH (a)-[*200..]->(b) RETURN b LIMIT 1",
        "MATCH (a)-->()-->()-->()-->()-->()-->()-->()-->()-->()-->(b) RETURN count(*)",
        "MATCH p = shortestPath(({n: 1})-[*]->({n: 2})) WHERE length(p) = 999 RETURN p",
        "CREATE (:New) WITH 1 AS one MATCH (a)-[*]-(b) WHERE a.n + b.n < 0 SET b.n = 1",
        "UNWIND range(1, 9999999999) AS n RETURN max(n)",
        "WITH range(1, 99999) AS l UNWIND l AS n WITH l WHERE l < l + n RETURN count(*)",
        "WITH range(1, 999999) AS l RETURN any(a IN l WHERE any(b IN l WHERE false))",
        "RETURN reduce(s = '', n IN range(1, 60) | s + 'a') + '!' =~ '(a|aa)+(?=b)'",
        "CALL facetdb.sql('SELECT sum(a.range * b.range) FROM range(999999) a, range(999999) b')",
    ],
)
def test_a_runaway_is_stopped_in_time(dense, query):
    with pytest.raises(facetdb.QueryError, match=r"more than its 0\.2 s"):
        dense.cypher(query, timeout=0.2)
    assert dense.graph.find_node("New") is None


@pytest.mark.parametrize(
    "query",
    [
        "MATCH p = (a)-[*]->(b) RETURN p",
        "MATCH p = (a)-[*]->(b) RETURN size(collect(p))",
        "MATCH p = (a)-[*]->(b) RETURN count(DISTINCT p)",
        "MATCH p = (a)-[*]->(b) WITH p ORDER BY length(p) RETURN count(*)",
        "MATCH (a)-[*]->(b) SET b.n = 0",
        "RETURN size(range(1, 9999999999))",
        "RETURN size([a IN range(1, 9999) | range(1, 9999)])",
        "RETURN size(reduce(v = 'a', n IN range(1, 99) | v + v))",
        "RETURN reduce(v = [], n IN range(1, 99) | [v, v]) = []",
    ],
)
def test_a_runaway_is_stopped_at_the_memory_limit(dense, query, monkeypatch):
    monkeypatch.setattr(sizes, "MAX_BYTES", 4 << 20)
    with pytest.raises(facetdb.QueryError, match="4 MB of memory"):
        dense.cypher(query)


def test_large_values_are_not_computed_a_whole_batch_at_a_time(db):
    query = "UNWIND range(1, 1400) AS n WITH $text + n AS text RETURN count(text + 1)"
    tracemalloc.start()
    try:
        assert db.cypher(query, {"text": "x" * (1 << 20)}).fetchone() == (1400,)
        assert tracemalloc.get_traced_memory()[1] < 1 << 30
    finally:
        tracemalloc.stop()


def test_every_rule_of_the_grammar_builds_something():
    rules = parser._grammar()[0].rules
    named = {
        rule.alias or rule.origin.name for rule in rules if rule.alias or not rule.options.expand1
    }
    assert [name for name in named if name[0] != "_" and not hasattr(Builder, name)] == []


def test_what_rows_share_or_have_let_go_does_not_count(db, monkeypatch):
    monkeypatch.setattr(sizes, "MAX_BYTES", 8 << 20)
    db.cypher("WITH range(1, 3000) AS all UNWIND all AS n CREATE (:N {n: n})")
    sorted_often = (
        "MATCH (n) CALL () { UNWIND range(1, 30) AS m RETURN m ORDER BY m } RETURN count(m)"
    )
    assert db.cypher(sorted_often).fetchone() == (90_000,)
