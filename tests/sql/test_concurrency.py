"""Constraints, sequences and savepoints in transactions that overlap, and SQL beside writers."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import facetdb
from facetdb import dbapi
from facetdb.sql.duck import instances

FAMILY = """
    CREATE TABLE parents (id INT PRIMARY KEY, name TEXT UNIQUE);
    CREATE TABLE children (id SERIAL PRIMARY KEY, parent INT REFERENCES parents, age INT);
    INSERT INTO parents VALUES (1, 'a')
"""
ADOPT = "INSERT INTO children (parent, age) VALUES (1, -1)"


def elsewhere(work, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("INSERT INTO parents VALUES (2, 'b')", "INSERT INTO parents VALUES (3, 'b')"),
        ("UPDATE parents SET name = 'b' WHERE id = 1", "INSERT INTO parents VALUES (3, 'b')"),
        (ADOPT, "DELETE FROM parents WHERE id = 1"),
        (ADOPT, "UPDATE parents SET id = 2"),
        (ADOPT, "ALTER TABLE children ADD CHECK (age > 0)"),
        ("INSERT INTO children (parent) VALUES (1)", "ALTER TABLE children ALTER age SET NOT NULL"),
        (f"{ADOPT}; {ADOPT}", "CREATE UNIQUE INDEX ON children (age)"),
    ],
)
@pytest.mark.parametrize("swapped", [False, True])
def test_two_writes_that_are_each_allowed_do_not_both_commit(db, one, other, swapped):
    db.sql(FAMILY)
    first, second = (other, one) if swapped else (one, other)

    def race():
        with db.transaction() as tx:
            tx.sql(first)
            elsewhere(db.sql, second)

    with pytest.raises(facetdb.Conflict):
        race()
    with pytest.raises(facetdb.ConstraintViolation):
        db.sql(first)


def test_a_cascade_takes_a_child_that_is_added_meanwhile(db):
    db.sql(FAMILY.replace("REFERENCES parents", "REFERENCES parents ON DELETE CASCADE"))
    connection = dbapi.connect(db)
    connection.execute("DELETE FROM parents WHERE id = 1")
    db.sql(ADOPT)
    connection.commit()
    assert db.sql("FROM children").fetchall() == []


def test_many_handles_keep_every_constraint(target):
    with facetdb.open(target) as db:
        db.sql(FAMILY.replace("REFERENCES parents", "REFERENCES parents ON UPDATE CASCADE"))

    def work(seed):
        draw, born = random.Random(seed), []
        with facetdb.open(target) as db:
            for _ in range(60):
                n, m = draw.randrange(4), draw.randrange(4)
                text = draw.choice(
                    [
                        f"INSERT INTO parents VALUES ({n}, 'p{m}')",
                        f"INSERT INTO children (parent) VALUES ({n}) RETURNING id",
                        # This one succeeds however the threads take turns.
                        f"INSERT INTO parents (id) VALUES ({n}) ON CONFLICT DO NOTHING;"
                        f"INSERT INTO children (parent) VALUES ({n}) RETURNING id",
                        f"DELETE FROM children WHERE parent = {n}",
                        f"DELETE FROM parents WHERE id = {n}",
                        f"UPDATE parents SET id = {m} WHERE id = {n}",
                    ]
                )
                with suppress(facetdb.ConstraintViolation):
                    born += db.run(lambda tx, text=text: tx.sql(text).fetchall())
        return born

    with ThreadPoolExecutor(4) as pool:
        born = [id for some in pool.map(work, range(4)) for id in some]
    assert len(set(born)) == len(born) > 10
    with facetdb.open(target) as db:
        assert db.check() == []
        assert db.sql("FROM children ANTI JOIN parents ON parent = parents.id").fetchall() == []


def test_serial_numbers_have_no_gap_across_openings_and_attempts(target):
    for _ in range(3):
        with facetdb.open(target) as db:
            db.sql("CREATE TABLE IF NOT EXISTS t (id SERIAL PRIMARY KEY, n INT DEFAULT round(3.5))")
            db.sql("INSERT INTO t VALUES (DEFAULT), (DEFAULT), (DEFAULT)")
            db.run(lambda tx: tx.sql("INSERT INTO t DEFAULT VALUES"))
            db.sql("INSERT INTO t (n) FROM range(6)")
    with facetdb.open(target) as db:
        assert db.sql("SELECT list(id ORDER BY id) FROM t").fetchone() == (list(range(1, 31)),)


def test_setting_a_sequence_takes_back_what_another_handle_has_reserved(target):
    with facetdb.open(target) as one, facetdb.open(target) as other:
        one.sql("CREATE SEQUENCE s")
        assert one.sql("SELECT max(nextval('s')) FROM range(5)").fetchone() == (5,)
        other.sql("SELECT setval('s', 100)")
        assert one.sql("SELECT nextval('s')").fetchone() == (101,)


def test_for_update_makes_even_a_reader_lose(db):
    db.sql(FAMILY)

    def read(lock):
        with db.transaction() as tx:
            tx.sql(f"SELECT name FROM parents WHERE id = 1 {lock}")
            elsewhere(db.sql, "UPDATE parents SET name = name || 'x'")

    read("")
    with pytest.raises(facetdb.Conflict):
        read("FOR UPDATE")


def test_a_savepoint_undoes_every_model_and_ddl(db):
    with db.transaction() as tx:
        tx.sql("CREATE TABLE t (n INT); INSERT INTO t VALUES (1); SAVEPOINT s")
        tx.keys.set("k", "v")
        tx.sql("ALTER TABLE t ADD m INT; TRUNCATE t; CREATE TABLE u (n INT)")
        tx.sql("ROLLBACK TO SAVEPOINT s")
        tx.sql("INSERT INTO t VALUES (2)")
    assert (db.keys.get("k"), db.sql("FROM t ORDER BY n").fetchall()) == (None, [(1,), (2,)])
    with pytest.raises(facetdb.NotFound):
        db.sql("FROM u")


def test_a_deferred_key_is_judged_at_the_commit(db):
    db.sql(FAMILY.replace("REFERENCES parents", "REFERENCES parents INITIALLY DEFERRED"))

    def adopt(parent, *then):
        with db.transaction() as tx:
            tx.sql("INSERT INTO children (parent) VALUES (?)", [parent])
            for text in then:
                tx.sql(text)

    adopt(2, "INSERT INTO parents VALUES (2, 'b')")
    with pytest.raises(facetdb.ConstraintViolation, match="parent = 3"):
        adopt(3, "SAVEPOINT s", "INSERT INTO parents VALUES (3, 'c')", "ROLLBACK TO s")
    assert db.sql("SELECT parent FROM children").fetchall() == [(2,)]


def test_a_query_spares_a_core_only_while_writers_are_busy(db, monkeypatch):
    monkeypatch.setattr(instances, "_TELLING_SECONDS", 0)
    monkeypatch.setattr(instances, "_BUSY_COMMITS", 0)
    db.create_function("write", lambda: elsewhere(db.keys.incr, "n"), [], "BIGINT")

    def threads():
        return int(
            db.sql("SELECT value FROM duckdb_settings() WHERE name = 'threads'").fetchone()[0]
        )

    cores = threads()
    db.sql("SELECT write() FROM range(3)")
    assert [threads(), threads()] == [max(cores - 1, 1), cores]
    db.keys.incr("n"), db.keys.incr("n"), threads()
    assert threads() == cores


@pytest.mark.sqlite
def test_a_query_that_is_its_whole_transaction_holds_no_snapshot_in_duckdb(db):
    engine = db._store.engine
    db.create_function("held", lambda: len(engine._links) - len(engine._idle), [], "BIGINT")
    db.collection("c").insert_one({})
    assert db.sql("SELECT held() FROM c").fetchall() == [(0,)]
    assert db.sql("SELECT 1 FROM c; SELECT held() FROM c").fetchall() == [(1,)]
    with db.transaction() as tx:
        assert tx.sql("SELECT held() FROM c").fetchall() == [(1,)]
