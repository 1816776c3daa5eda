"""Groupings on the mirror give what the plain steps do: values, types, order and errors."""

import math
import random
import subprocess
import sys
import threading
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction

import pytest

import facetdb
from facetdb.core import tallies
from facetdb.core.cancelling import Cancellation
from facetdb.models.graph.cypher.running import tallying
from facetdb.models.graph.sources import LabelSource
from tests.proof.cells import use_tiny_mirrors

TAME = {
    "i": [-2, 0, 1, 2, 3],
    "f": [0.1, 0.2, 0.3, -1.0, 1e-3, 2.5],
    "d": [Decimal("0.10"), Decimal("-2.00"), Decimal("19.99")],
    "t": ["", "a", "B", "é", "\U0001f600", "\uffff", "a\0"],
    "b": [True, False],
    "day": [date(1, 1, 1), date(2020, 2, 29)],
    "_id": [7, 8],
}
WILD = {
    "big": [2**63 - 1, -(2**63), 2**62, 1],
    "both": [1, 1.0, 2, 2.5],
    "zero": [0.0, -0.0, 1.5],
    "nan": [math.nan, math.inf, 1.0],
    "far": [1e300, -1e300, 1.0, 1e-300],
    "ragged": [Decimal("1.0"), Decimal("1.00"), Decimal("0.1")],
    "mixed": [1, "1", True, [1]],
    "at": [datetime(2020, 1, 1), datetime(2021, 1, 1)],
    "case": [1, 2],
    "CASE": [3, 4],
    "absent": [None],
}
VALUES = TAME | WILD
ODD = [None, 1, 0.1, 1.5, 19.99, Decimal("0.1"), 2**53 + 1, math.nan, "a", True, []]
INDEXES = [f"(n:A) ON (n.{name})" for name in (*TAME, "both", "zero", "mixed")]
INDEXES += [f"()-[n:R]-() ON (n.{name})" for name in "itf"] + ["(n:B) ON (n.b, n.t)"]
PATTERNS = ["(a:A)", "(a:a)", "(a)", "()-[r:R]->()", "(a)-[r:R]->(b)", "(a:A)-[r:R]->(b)"]
PATTERNS += ["(a:A)<-[r:R]-(b:B)", "(a:A)-[r:r]->(b:A)", "(a)-[r:R]->(b:B)"]


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(tallies, "SMALL", 0)
    monkeypatch.setattr(tallies, "BUILD_COST", 1)


def properties(draw):
    return {name: draw.choice(each) for name, each in VALUES.items() if draw.random() < 0.7}


def grow(graph, draw, nodes, count):
    for _ in range(count):
        nodes.append(graph.add_node(draw.sample("ABa", draw.randint(0, 2)), properties(draw)))
    for _ in range(count * 2):
        graph.add_edge(draw.choice(nodes), draw.choice("RRr"), draw.choice(nodes), properties(draw))


def question(draw):
    pattern, given = draw.choice(PATTERNS), {}
    variables = [name for name in "abr" if f"({name}" in pattern or f"[{name}" in pattern]

    def name(among=TAME):
        return draw.choice(list(WILD if draw.random() < 0.12 else among))

    def column(among=TAME):
        return f"{draw.choice(variables)}.{name(among)}"

    def condition(depth):
        if depth and draw.random() < 0.4:
            parts = condition(depth - 1), condition(depth - 1)
            return draw.choice(["({} AND {})", "({} OR {})", "(NOT {})"]).format(*parts)
        subject, held = column(), f"p{len(given)}"
        values = ODD if draw.random() < 0.15 else VALUES[subject[2:]]
        sign = draw.choice(["=", "<>", "<", "<=", ">", ">=", "IN", "IS NULL", "IS NOT NULL", ""])
        given[held] = (
            draw.choices(values, k=draw.randint(0, 3)) if sign == "IN" else draw.choice(values)
        )
        if not sign or "NULL" in sign:
            return f"{subject} {sign}" if sign else f"{subject[0]}.{name('b')}"
        return (
            f"${held} {sign} {subject}" if sign != "IN" and depth else f"{subject} {sign} ${held}"
        )

    def total():
        whole = draw.choice(variables)
        return draw.choice(
            [
                *("count(*)", f"count({whole})", f"count(DISTINCT {whole})", f"max(id({whole}))"),
                *(f"{each}({column()})" for each in ("count", "min", "max")),
                *(f"{each}({column('iifd')})" for each in ("sum", "sum", "avg")),
                f"count(DISTINCT {column()})",
                f"sum({whole}.big)" if draw.random() < 0.5 else f"1 / (count({column()}) - 1)",
            ]
        )

    nodes = [each for each in variables if each != "r"]
    items = [draw.choice([column(), column(), *nodes[:1]]) for _ in range(draw.randint(0, 2))]
    items = [*dict.fromkeys(items), *(total() for _ in range(draw.randint(1, 2)))]
    aliases = [f"c{at}" for at in range(len(items))]
    text = ", ".join(f"{item} AS {alias}" for item, alias in zip(items, aliases, strict=True))
    if ranked := draw.sample(aliases, min(len(aliases), draw.randint(0, 2))):
        text += " ORDER BY " + ", ".join(each + draw.choice(["", " DESC"]) for each in ranked)
    text += draw.choice(["", " LIMIT 1", " LIMIT 3", " SKIP 1 LIMIT 2"])
    conditions = [condition(draw.choice([0, 2])) for _ in range(draw.choice([0, 0, 1, 1, 2]))]
    where = "WHERE " * bool(conditions) + " AND ".join(conditions)
    end = draw.choice([f"RETURN {text}", f"WITH {text} WHERE c0 IS NOT NULL RETURN *"])
    return f"MATCH {pattern} {where} {end}", given


def outcome(asked, text, given):
    try:
        return repr(asked.cypher(text, given).fetchall())
    except facetdb.Error as error:
        return repr(error)


@pytest.mark.parametrize("in_files", [False, True])
def test_the_mirror_changes_no_answer(db, eager, monkeypatch, long, in_files):
    if in_files:
        use_tiny_mirrors(monkeypatch.setattr)
    draw, nodes, answers = random.Random(in_files), [], []
    rows = tallying._Asking.rows
    monkeypatch.setattr(
        tallying._Asking, "rows", lambda *given: answers.append(rows(*given)) or answers[-1]
    )

    def compare(asked):
        for _ in range(25):
            text, given = question(draw)
            with monkeypatch.context() as patch:
                patch.setattr(tallies, "mirrored", lambda *_, **__: None)
                expected = outcome(asked, text, given)
            assert outcome(asked, text, given) == expected, (text, given)

    db.run(lambda tx: grow(tx.graph, draw, nodes, 30))
    for index in INDEXES if in_files else ():
        db.cypher(f"CREATE INDEX FOR {index}")
    for _ in range(rounds := 30 if long else 2):
        compare(db)
        with db.transaction() as tx:
            tx.cypher("MATCH (n) WHERE id(n) IN $ids DETACH DELETE n", {"ids": nodes[:3]})
            tx.cypher("MATCH (n) WHERE id(n) = $id SET n:B, n.i = 9 REMOVE n:A", {"id": nodes[5]})
            del nodes[:3]
            grow(tx.graph, draw, nodes, 3)
            compare(tx)
    assert len(answers) > rounds * 50 * 0.4


def steps(asked, text):
    return [row[0] for row in asked.cypher(text)]


def test_a_plan_shows_whether_the_mirror_answers(people, monkeypatch):
    text = "MATCH (p:Person) RETURN p.age, count(*) AS n ORDER BY n DESC LIMIT 1"
    assert "Tally" not in steps(people, f"EXPLAIN {text}") + steps(people, f"PROFILE {text}")
    monkeypatch.setattr(tallies, "SMALL", 3)
    monkeypatch.setattr(tallies, "BUILD_COST", 1)
    assert steps(people, f"EXPLAIN {text}")[:2] == ["Tally", "Top"]
    plans = [people.cypher(f"PROFILE {text}").fetchone() for _ in range(12)]
    assert plans[-1] == ("Tally", "count(*) by p.age", 1)
    assert "Tally" not in steps(people, "EXPLAIN MATCH (:Admin)-[:KNOWS]->() RETURN count(*)")
    people.cypher("CREATE INDEX FOR (p:Person) ON (p.age)")
    assert "Tally" not in steps(people, "PROFILE MATCH (p:Person {age: 30}) RETURN count(*)")


@pytest.mark.parametrize(
    ("match", "takes_it"),
    [
        ("(n:N) WHERE n.t >= 'b'", True),
        ("(n:N) WHERE n.k = 1 AND n.t IS NOT NULL", True),
        ("(n:N)-[:R]->(m) WHERE n.t > 'a' WITH m AS n, count(*) AS c", True),
        ("()-[n:R]->() WHERE n.t < 'z'", True),
        ("(n:N) WHERE n.t IN ['y', 'c', 'x', 'b', 'k']", False),
        ("(n:N) WHERE n.t IN ['y', 'c', 'x', 'b', 'k'] WITH n, count(*) AS c ORDER BY n", True),
        ("(n:N) WHERE n.t = 'b'", False),
    ],
)
def test_groups_keep_the_order_of_a_wide_index(db, monkeypatch, match, takes_it):
    draw = random.Random(0)
    rows = [{"t": chr(97 + n % 26), "k": n % 2, "g": draw.randrange(30)} for n in range(104)]
    db.cypher(
        "UNWIND $rows AS row CREATE (n:N)-[r:R]->(m) SET n = row, r = row, m = row", {"rows": rows}
    )
    for index in "(n:N) ON (n.t)", "(n:N) ON (n.k, n.t)", "()-[n:R]-() ON (n.t)":
        db.cypher(f"CREATE INDEX FOR {index}")
    text = f"MATCH {match} RETURN n.g, count(*)"
    expected = db.cypher(text).fetchall()
    use_tiny_mirrors(monkeypatch.setattr)
    monkeypatch.setattr(tallies, "SMALL", 10)
    assert [db.cypher(text).fetchall() for _ in range(3)] == [expected] * 3
    assert ("Tally" in steps(db, f"PROFILE {text}")) == takes_it


def test_a_subquery_for_each_row_keeps_its_hashed_join(people, eager):
    text = """PROFILE MATCH (p:Person)
              CALL (p) { MATCH (o:Person) WHERE o.age = p.age RETURN count(*) AS n } RETURN n"""
    assert "  NodeScan" in steps(people, text)


def test_a_ranking_counts_a_sum_of_nothing_as_zero(db, eager):
    db.cypher("UNWIND [[1, -1], [2, null], [3, 1]] AS p CREATE (:N {k: p[0], v: p[1]})")
    text = "MATCH (n:N) RETURN n.k, sum(n.v) AS s ORDER BY s {} LIMIT 1"
    assert [db.cypher(text.format(way)).fetchall() for way in ("", "DESC")] == [[(1, -1)], [(3, 1)]]


def test_a_sum_of_floats_is_rounded_once(db):
    draw = random.Random(0)
    for size in 3, 40, 3000:
        terms = [draw.uniform(-1, 1) * 10 ** draw.randint(-9, 9) for _ in range(size)]
        found = db.cypher("UNWIND $terms AS x RETURN sum(x)", {"terms": [1, *terms]})
        assert found.fetchone() == (float(1 + sum(map(Fraction, terms))),)
    for terms, total in ([1e308], math.inf), ([math.inf, -math.inf], math.nan), ([1, -1.0], 0.0):
        found = db.cypher("UNWIND $terms AS x RETURN sum(x)", {"terms": terms * 50})
        assert repr(found.fetchone()) == repr((total,))


def test_a_count_on_the_mirror_is_guarded_like_any_read(people, eager):
    with pytest.raises(facetdb.Conflict), people.transaction() as tx:  # noqa: PT012
        assert steps(tx, "PROFILE MATCH (p:Person) RETURN count(*)")[0] == "Tally"
        tx.cypher("CREATE (:Thing)")
        other = threading.Thread(target=people.cypher, args=["CREATE (:Person)"])
        other.start()
        other.join()


def test_a_cancel_stops_the_building_of_a_mirror(people, eager, monkeypatch):
    cancellation, scan, scans = Cancellation(), LabelSource.scan, []

    def cancelling_scan(*arguments):
        if scans:  # The first only finds that the label is large.
            cancellation.cancel()
        scans.append("begun")
        yield from scan(*arguments)
        scans.append("finished")

    monkeypatch.setattr(LabelSource, "scan", cancelling_scan)
    with cancellation, pytest.raises(facetdb.Cancelled):
        people.cypher("MATCH (p:Person) RETURN count(*)")
    assert scans == ["begun", "begun"]


@pytest.mark.sqlite
def test_a_small_graph_is_grouped_without_duckdb():
    script = """if 1:
        import sys, facetdb
        db = facetdb.open(":memory:")
        db.cypher("CREATE (:A)-[:R]->(:A)")
        for text in ["MATCH (a:A) RETURN count(*)", "MATCH (:A)-[r:R]->() RETURN count(r)"] * 5:
            db.cypher(text)
        sys.exit("duckdb" in sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
