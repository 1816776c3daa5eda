"""Numbers past the evaluator's 64 bits and 18 places, and aggregates."""

import random
from decimal import Decimal

import pytest

import facetdb

MOST, HUGE = 2**63 - 1, 10**30


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (f"{MOST} * 2", MOST * 2),
        (f"{MOST} + 1 - 2", MOST - 1),
        (f"{MOST} + 1 > {MOST}", True),
        (f"-(-{MOST} - 1) = ABS(-{MOST} - 1)", True),
        (f"{HUGE} / 4", HUGE // 4),
        (f"{HUGE} / 0", None),
        (f"{HUGE} * 2e0", 2e30),
        (f"{HUGE} != 1 && {HUGE} = 0{HUGE}.0 && {HUGE} && isNumeric({HUGE})", True),
        (f"{HUGE} IN (1, 0{HUGE}) && 1 NOT IN ({HUGE}, :a) && 1 NOT IN ()", True),
        (f"ROUND(-{HUGE}.5) + CEIL({HUGE}.1) + FLOOR(-0.0000000000000000000001)", 0),
        (f"xsd:integer('{HUGE}') - xsd:integer({HUGE}.9)", 0),
        (f"xsd:double({HUGE})", 1e30),
        ("xsd:integer(1e19)", 10**19),
        (f"STRDT('{HUGE}', xsd:integer) > 1", True),
        (f"'{2**64 - 1}'^^xsd:unsignedLong + 1", 2**64),
        ("0.1234567890123456789012 * 2", Decimal("0.2469135780246913578024")),
    ],
    ids=lambda each: str(each)[:40],
)
def test_an_expression_is_exact(run, expression, value):
    assert run(f"SELECT ({expression} AS ?it) {{}}") == [(value,)]


def test_a_sum_may_outgrow_its_values(run):
    query = f"SELECT (SUM(?n) AS ?s) (AVG(?n) AS ?a) {{ VALUES ?n {{ {MOST} {MOST} }} }}"
    assert run(query + f" HAVING(SUM(?n) > {MOST})") == [(2 * MOST, MOST)]


def test_stored_numbers_of_any_size_are_filtered_sorted_and_aggregated(db, run):
    draw = random.Random(0).randrange
    numbers = sorted({0, *(draw(-(10**size), 10**size) for size in [*range(40)] * 2)})
    run(f"INSERT DATA {{ :a :p {', '.join(map(str, numbers))} }}", on=db)
    found = run("SELECT ?n { :a :p ?n FILTER(?n != 0) } ORDER BY ?n", on=db)
    assert found == [(n,) for n in numbers if n]
    query = "SELECT (MIN(?n) AS ?a) (MAX(?n) AS ?b) (SUM(?n) AS ?c) { :a :p ?n }"
    assert run(query, on=db) == [(numbers[0], numbers[-1], sum(numbers))]


def test_a_number_past_the_limit_is_refused(run):
    for expression in ["9" * 1001 + " > 1", " * ".join([str(MOST)] * 60)]:
        with pytest.raises(facetdb.QueryError, match="more than 1,000 digits"):
            run(f"ASK {{ FILTER({expression}) }}")


def test_distinct_values_are_terms_and_a_missing_one_is_the_lowest(run):
    query = "SELECT (SUM(DISTINCT ?n) AS ?s) (AVG(DISTINCT ?n) AS ?a) { VALUES ?n { 1 1 01 +4 } }"
    assert run(query) == [(6, 2)]
    query = "SELECT (MAX(?n) AS ?a) (MIN(?n) AS ?b) (SUM(?n) AS ?c) {{ VALUES ?n {{ {} }} }}"
    for values, most in [("1 UNDEF 02", 2), (f"UNDEF {HUGE} 1", HUGE), ("UNDEF", None)]:
        assert run(query.format(values)) == [(most, None, None)]


def test_a_huge_integer_is_a_decimal_in_a_column(rdf):
    query = f"SELECT ({HUGE} AS ?n) {{}}"
    assert rdf.sparql(query).arrow().to_pylist() == [{"n": Decimal(HUGE)}]
    assert rdf.sql("FROM sparql(?)", [query]).fetchall() == [(Decimal(HUGE),)]
