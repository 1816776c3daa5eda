"""A read outside a transaction shows no conflict, and no sum of two states, if its snapshot goes.

A fork takes snapshots away, and PostgreSQL may end one at any read to keep the serial order.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from operator import attrgetter

import neo4j
import psycopg
import pytest

import facetdb
from facetdb.core.access import SYSTEM
from facetdb.core.transaction import Transaction

LAST = 200
GROUP = [{"$group": {"_id": None, "sum": {"$sum": "$sum"}}}]
CYPHER = "MATCH (a:Account) RETURN sum(a.sum)"


def lose_at_each_read(attempt, write, is_watched):
    """The Nth attempt loses its snapshot after its Nth read, and `write` commits meanwhile.

    Returns the number of attempts. The last had no Nth read.
    """
    ask, to_go = Transaction._ask, 0

    def ask_and_lose(txn, *given):
        nonlocal to_go
        answer = ask(txn, *given)
        if is_watched(txn) and (to_go := to_go - 1) == 0:
            txn.suspend()
            pool.submit(write).result()
        return answer

    with ThreadPoolExecutor(1) as pool, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Transaction, "_ask", ask_and_lose)
        for reads in count(1):
            to_go = reads
            attempt()
            if to_go > 0:
                break
    return reads


def is_a_users(txn):
    return txn.principal.proof != SYSTEM.proof


def over_bolt(server):
    with neo4j.GraphDatabase.driver(server.bolt_url) as driver, driver.session() as session:
        return session.run(CYPHER).single()[0]


def over_postgres(server):
    with psycopg.connect(server.postgres_url, autocommit=True) as connection:
        return connection.execute("SELECT sum(sum) FROM accounts").fetchone()[0]


def after_another(accounts, stage):
    """The sum is not the first result."""
    return list(accounts.aggregate([{"$limit": 2}, stage]))[-1]


def of_rows(db):
    rows = [row for _, row in db.wide("pairs").scan()]
    return sum(row[b"a:"] == row[b"b:"] for row in rows)


UNION = {"$unionWith": {"coll": "accounts", "pipeline": GROUP}}
LOOKUP = {"$lookup": {"from": "accounts", "let": {"n": "$_id"}, "pipeline": GROUP, "as": "all"}}
SUMS = {
    "aggregate": lambda db, *_: db.collection("accounts").aggregate(GROUP).next()["sum"],
    "$unionWith": lambda db, *_: after_another(db.collection("accounts"), UNION)["sum"],
    "$lookup": lambda db, *_: after_another(db.collection("accounts"), LOOKUP)["all"][0]["sum"],
    "cypher": lambda db, *_: db.cypher(CYPHER).fetchone()[0],
    "wide rows": lambda db, *_: of_rows(db),
    "pymongo": lambda _, __, mongo: mongo.accounts.aggregate(GROUP).next()["sum"],
    "neo4j": lambda _, server, __: over_bolt(server),
    "psycopg": lambda _, server, __: over_postgres(server),
}


def fill_pairs(on, value):
    with on.wide("pairs").batch() as batch:
        for number in range(LAST + 1):
            batch.put(b"%04d" % number, {"a:": value, "b:": value})


def transfer(tx):
    """From the first account to the last."""
    for number, change in (0, -1), (LAST, 1):
        tx.collection("accounts").update_one({"_id": number}, {"$inc": {"sum": change}})
        tx.cypher("MATCH (a:Account {n: $n}) SET a.sum = a.sum + $by", {"n": number, "by": change})
    fill_pairs(tx, os.urandom(8))


@pytest.mark.parametrize("add_up", SUMS.values(), ids=SUMS)
def test_a_sum_is_of_one_state_whichever_read_loses_the_snapshot(db, server, mongo, add_up):
    db.collection("accounts").insert_many({"_id": n, "sum": 1} for n in range(LAST + 1))
    db.cypher("CREATE INDEX FOR (a:Account) ON (a.n)")
    db.cypher(f"UNWIND range(0, {LAST}) AS n CREATE (:Account {{n: n, sum: 1}})")
    db.create_wide("pairs", {"a": {"max_versions": 1}, "b": {"max_versions": 1}})
    fill_pairs(db, b"")

    def attempt():
        assert add_up(db, server, mongo) == LAST + 1

    reads = lose_at_each_read(attempt, partial(db.run, transfer), is_a_users)
    assert reads > 2
    assert db.collection("accounts").find_one(LAST)["sum"] == reads


def bump(tx):
    total = tx.keys.incr("sum")
    tx.collection("accounts").update_one({}, {"$set": {"sum": total}}, upsert=True)
    tx.sql("UPDATE ledger SET sum = ? WHERE id = 1", [total])  # By key, so it needs no mirror.
    tx.cypher("MERGE (a:Account) SET a.sum = $total", {"total": total})
    tx.sparql(f"DROP ALL; INSERT DATA {{ <x:a> <x:sum> {total} }}")


TOTALS = {
    "SQL on documents": lambda tx: tx.sql("SELECT sum(sum) FROM accounts").fetchone()[0],
    "SQL on a table": lambda tx: tx.sql("SELECT sum(sum) FROM ledger").fetchone()[0],
    "SQL on nodes": lambda tx: tx.sql("SELECT sum(sum) FROM graph.Account").fetchone()[0],
    "aggregate": lambda tx: tx.collection("accounts").aggregate(GROUP).next()["sum"],
    "cypher": lambda tx: tx.cypher(CYPHER).fetchone()[0],
    "sparql": lambda tx: tx.sparql("SELECT (SUM(?n) AS ?all) { ?a ?p ?n }").fetchone()[0],
}


@pytest.mark.parametrize("add_up", TOTALS.values(), ids=TOTALS)
def test_a_transaction_never_sums_one_state_and_goes_on_in_another(db, add_up):
    db.sql("CREATE TABLE ledger (id INT PRIMARY KEY, sum INT); INSERT INTO ledger VALUES (1, 0)")
    db.run(bump)

    def attempt():
        with suppress(facetdb.Conflict), db.transaction() as tx:
            assert add_up(tx) == int(tx.keys.get("sum"))

    reads = lose_at_each_read(attempt, partial(db.run, bump), attrgetter("is_interactive"))
    assert int(db.keys.get("sum")) == reads > 2


def test_a_selective_scan_gets_on_however_often_it_loses_its_snapshot(db, monkeypatch):
    ask, reads = Transaction._ask, count(1)

    def ask_and_lose(txn, *given):
        answer = ask(txn, *given)
        if next(reads) % 4 == 0:
            txn.suspend()
        return answer

    table = db.create_wide("t", {"a": {}})
    with table.batch() as batch:
        for number in range(1000):
            batch.put(b"%04d" % number, {"a:": b"%d" % number})
    db.collection("c").insert_many({"_id": number} for number in range(1000))
    monkeypatch.setattr(Transaction, "_ask", ask_and_lose)
    assert [key for key, _ in table.scan(filter="ValueFilter(=, 'binary:999')")] == [b"0999"]
    assert list(db.collection("c").find({"_id": {"$mod": [1000, 999]}})) == [{"_id": 999}]
