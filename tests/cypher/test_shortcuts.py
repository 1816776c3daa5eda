"""What is remembered between statements, and look-ups without a plan, against the plain path."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from uuid import UUID

import pytest

import facetdb
from facetdb.core.transaction import Transaction
from facetdb.models.graph import remembered

AROUND = [
    "MATCH (a:N)-[r:R]->(b) RETURN a.n, id(r), b",
    "MATCH (a:N)<-[r]-(b) RETURN a.n, id(r), b.v",
    "MATCH (a:N)-[:R|S]-(b) RETURN a.n, labels(b), b.v",
]
WRITES = [
    "MATCH (a:N {n: $a}), (b:N {n: $b}) CREATE (a)-[:R]->(b)",
    "MATCH (a:N {n: $a}), (b:N {n: $b}) CREATE (a)-[:S]->(b)",
    "MATCH (:N {n: $a})-[r]->() WITH r LIMIT 1 DELETE r",
    "MATCH (a:N {n: $a}) SET a.v = [$b]",
    "MATCH (a:N {n: $a}) SET a:M",
    "MATCH (a:N {n: $a}) DETACH DELETE a CREATE (:N {n: $a})",
]


@pytest.mark.parametrize("room", [2000, 1 << 20])
def test_what_is_remembered_follows_every_write(target, room, monkeypatch):
    monkeypatch.setattr(remembered, "_MAX_BYTES", room)
    draw = random.Random(room)
    with facetdb.open(target) as db, facetdb.open(target) as other:
        db.cypher("UNWIND range(0, 5) AS n CREATE (:N {n: n})")
        for _ in range(60):
            given = {"a": draw.randrange(6), "b": draw.randrange(6)}
            draw.choice([db, other]).cypher(draw.choice(WRITES + WRITES[:2]), given)
            for query in draw.sample(AROUND, 2):
                found = db.cypher(query).fetchall()
                with db.transaction() as tx:  # Which shares nothing.
                    assert found == tx.cypher(query).fetchall()


def test_a_write_costs_readers_only_the_nodes_that_it_touched(db, monkeypatch):
    db.cypher("UNWIND range(0, 9) AS n CREATE (:N {n: n})-[:R]->()")
    query, asked, scan_few = "MATCH (:N)-[:R]->(b) RETURN count(b)", [], Transaction.scan_few
    db.cypher(query)
    db.cypher("MATCH (a:N {n: 3}) CREATE (a)-[:R]->()")

    def counted(txn, ranges, limit):
        asked.extend(ranges)
        return scan_few(txn, ranges, limit)

    monkeypatch.setattr(Transaction, "scan_few", counted)
    assert db.cypher(query).fetchall() == [(11,)]
    assert len(asked) == 1


def test_readers_of_different_snapshots_share_nothing_false(db):
    db.cypher("CREATE (a:Hub {edges: 0}), (a)-[:R]->({v: 0}), (a)-[:R]->({v: 0})")
    query = "MATCH (a:Hub)-[:R]->(b) RETURN a.edges, count(b) - 2, min(b.v), max(b.v)"
    step = """MATCH (a:Hub) SET a.edges = a.edges + 1 CREATE (a)-[:R]->()
              WITH a MATCH (a)-->(b) SET b.v = a.edges"""
    with ThreadPoolExecutor(3) as pool:
        work = [pool.submit(db.cypher, query if n % 8 else step) for n in range(240)]
    for row in (row for each in work for row in each.result()):
        assert len(set(row)) == 1


KEYS = [0, 1, 1.0, Decimal(2), 2.5, True, "", "a", "a\0", "x" * 3000, UUID(int=1), [1], None]


def test_a_look_up_by_a_unique_key_gives_what_its_plan_does(db):
    db.cypher("CREATE CONSTRAINT FOR (n:N) REQUIRE n.k IS UNIQUE")
    for number, key in enumerate(KEYS):
        db.graph.add_node("Other", {"k": key})
        with suppress(facetdb.DuplicateKey):
            db.graph.add_node(["M", "N"], {"k": key, "v": [number]})

    def compare(asked):
        for key in [*KEYS, 2, 7, "b", str(UUID(int=1))]:
            for match in "MATCH (n:N {k: $k})", "MATCH (n:N) WHERE n.k = $k":
                for items in "n", "n.v", "n.none AS a, n.v, n.k", "n.v, n":
                    query = f"{match} RETURN {items}"
                    found, planned = (asked.cypher(query + s, {"k": key}) for s in ("", " SKIP 0"))
                    assert found.columns == planned.columns
                    assert repr(found.fetchall()) == repr(planned.fetchall())

    compare(db)
    with db.transaction() as tx:
        tx.cypher("MATCH (n:N {k: 1}) SET n.k = 7")
        compare(tx)
    db.cypher(f"DROP CONSTRAINT `{db.cypher('SHOW CONSTRAINTS YIELD name').fetchone()[0]}`")
    db.cypher("CREATE (:N {k: 7})")
    compare(db)
