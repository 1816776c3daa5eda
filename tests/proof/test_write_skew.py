"""Two transactions that are each harmless, and together would break a rule. One must lose.

With many writers, the two are also held until both have checked their reads, which leaves it to
the engine to stop them.
"""

import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import facetdb
from facetdb.core.reads import Reads, Rereads
from facetdb.core.transaction import Transaction
from tests.proof import cells


def empty_range(db):
    rooms = db.create_wide("rooms", {"f": {}})

    def book(tx, me):
        if not list(tx.wide("rooms").scan(row_prefix=b"9:")):
            tx.wide("rooms").put(f"9:{me}", {"f:by": "me"})

    return book, lambda: len(list(rooms.scan())) == 1


def unique_index(db):
    db.collection("users").create_index("email", unique=True)

    def join(tx, me):
        tx.collection("users").insert_one({"_id": me, "email": "same"})

    return join, lambda: db.collection("users").count_documents({}) == 1


def missing_keys(db):
    def take(tx, me):
        if not tx.keys.exists(f"lock {1 - me}"):
            tx.keys.set(f"lock {me}", 1)

    return take, lambda: db.keys.dbsize() == 1


def mirror_scan(db):
    db.sql("CREATE TABLE doctors (id INT PRIMARY KEY, on_call BOOLEAN)")
    db.sql("INSERT INTO doctors SELECT range, range < 2 FROM range(50)")
    count = "SELECT count(*) FROM doctors WHERE on_call"
    assert db.sql(f"EXPLAIN {count}").fetchone()[1] == "mirror"

    def leave(tx, me):
        if tx.sql(count).fetchone() == (2,):
            tx.sql("UPDATE doctors SET on_call = false WHERE id = ?", [me])

    return leave, lambda: db.sql(count).fetchone() == (1,)


def node_and_its_new_edge(db):
    one, other = db.graph.add_node("N"), db.graph.add_node("N")
    db.graph.delete_edge(db.graph.add_edge(one, "TO", other))

    def change(tx, me):
        tx.graph.delete_node(other) if me else tx.graph.add_edge(one, "TO", other)

    return change, lambda: len(list(db.graph.nodes("N"))) == 1 + len(list(db.graph.edges()))


def sparql_pattern(db):
    def book(tx, me):
        if not tx.sparql("SELECT * { ?who <a:booked> <a:room> }").fetchall():
            tx.sparql(f"INSERT DATA {{ <a:{me}> <a:booked> <a:room> }}")

    return book, lambda: db.sql("SELECT count(*) FROM rdf.quads").fetchone() == (1,)


CASES = [
    empty_range,
    unique_index,
    missing_keys,
    mirror_scan,
    sparql_pattern,
    node_and_its_new_edge,
]


def race(db, case, monkeypatch):
    """How many of the two committed, and whether the rule still holds."""
    cells.use_tiny_mirrors(monkeypatch.setattr)
    step, holds = case(db)
    have_read, have_checked = threading.Barrier(2), threading.Barrier(2)
    write, waiting = Transaction._write, set()

    def write_together(txn, session):
        if txn in waiting and not db._store.engine.single_writer:
            waiting.remove(txn)
            have_checked.wait(100)
        write(txn, session)

    def attempt(me):
        try:
            with db.transaction() as tx:
                step(tx, me)
                waiting.add(tx._runner.txn)
                have_read.wait(100)
        except facetdb.Conflict:
            return 0
        return 1

    monkeypatch.setattr(Transaction, "_write", write_together)
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(attempt, [0, 1])), holds()


@pytest.mark.parametrize("case", CASES)
def test_exactly_one_commits(db, case, monkeypatch):
    assert race(db, case, monkeypatch) == (1, True)


@pytest.mark.parametrize("case", [case for case in CASES if case is not unique_index])
def test_unchecked_reads_are_caught(new_db, case, monkeypatch):
    monkeypatch.setattr(Reads, "hold", lambda *_: True)
    monkeypatch.setattr(Rereads, "hold", lambda *_: True)
    with new_db() as db:
        assert race(db, case, monkeypatch) == (2, False)
        assert bool(db.check()) == (case is node_and_its_new_edge)


@pytest.mark.parametrize("case", [case for case in CASES if case is not unique_index])
def test_a_weaker_isolation_in_postgres_is_caught(postgres, case, monkeypatch):
    weaker = "BEGIN ISOLATION LEVEL REPEATABLE READ"
    monkeypatch.setattr("facetdb.engine.postgres_sql.BEGIN_WRITE", weaker)
    with facetdb.open(postgres.new_url()) as db:
        assert race(db, case, monkeypatch) == (2, False)


def seen_beside_a_commit(url, monkeypatch):
    """What a reader saw of x and y, and what x became.

    One transaction copies y to x. After it has checked its read, another sets y, and the reader
    reads. If the reader sees the new y without the copy, the copy must not be of the old one.
    """

    def write_late(txn, session):
        if txn.store is copier._store and not seen:
            other.keys.set("y", "new")
            seen.extend(other.keys.mget("x", "y"))
        write(txn, session)

    write, seen = Transaction._write, []
    with facetdb.open(url) as copier, facetdb.open(url) as other:
        other.keys.mset({"x": "none", "y": "old"})
        other._store.upkeep_due = math.inf  # Its reads would also order the two.
        monkeypatch.setattr(Transaction, "_write", write_late)
        copier.run(lambda tx: tx.keys.set("x", tx.keys.get("y")))
        assert other.check() == []
        return seen, other.keys.get("x")


def test_a_transaction_that_only_reads_has_its_place_in_the_order(postgres, monkeypatch):
    assert seen_beside_a_commit(postgres.new_url(), monkeypatch) == ([b"none", b"new"], b"new")


def test_a_weaker_isolation_for_readers_is_caught(postgres, monkeypatch):
    weaker = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    monkeypatch.setattr("facetdb.engine.postgres_sql.BEGIN_READ", weaker)
    assert seen_beside_a_commit(postgres.new_url(), monkeypatch) == ([b"none", b"new"], b"old")
