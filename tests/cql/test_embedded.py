"""`db.cql`: what the golden scripts, which go through the server, cannot show."""

import random
import threading
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest

import facetdb
from facetdb.models.wide.cql import statements
from facetdb.models.wide.cql.syntax import tokens
from tests.cql import recording


@pytest.fixture
def cql(db):
    db.cql("CREATE TABLE t (k int, c int, s text STATIC, v text, l list<int>, PRIMARY KEY (k, c))")
    return lambda text, *params: db.cql(text, params).fetchall()


def test_values_come_back_as_they_went_in(db):
    db.cql("CREATE TABLE o (id uuid PRIMARY KEY, at timestamp, total decimal, tags set<text>)")
    row = UUID(int=7), datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC), Decimal("42.50"), {"a", "b"}
    db.cql("INSERT INTO o (id, at, total, tags) VALUES (?, ?, ?, ?)", row)
    result = db.cql("SELECT id, at, total, tags FROM o WHERE id = :id", {"id": UUID(int=7)})
    assert (result.columns, result.fetchall()) == (["id", "at", "total", "tags"], [row])
    assert result.arrow().to_pylist() == [dict(zip(result.columns, [*row[:3], ["a", "b"]]))]  # noqa: B905


@pytest.mark.parametrize(
    ("text", "params", "said"),
    [
        ("INSERT INTO t (k, c, v) VALUES (1, 1, ?)", [5], "invalid value for v"),
        ("INSERT INTO t (k, c, v) VALUES (1, 'x', 'a')", None, "invalid value for c"),
        ("INSERT INTO t (k, v) VALUES (1, 'a')", None, "c of the clustering key"),
        ("UPDATE t SET v = 'a' WHERE c = 1", None, "k of the partition key"),
        ("SELECT w FROM t", None, "no column named w"),
        ("SELECT * FROM u", None, "main.u does not exist"),
        ("SELECT * FROM t WHERE v = 'a'", None, "ALLOW FILTERING"),
        ("SELECT * FROM t WHERE k = ?", [], "1 bind markers, and 0 values"),
        ("SELECT * FROM t WHERE k = :k", {"j": 1}, "no value was given for :k"),
        ("SELECT * FROM t WHERE k = ?", "1", "a list or a dict"),
        ("SELECT *\nFROM t WHERE", None, "line 2, column 13"),
        ("SELECT * FROM t WHERE k IN ? AND c IN ?", [range(999), range(999)], "may name 100,000"),
        (f"SELECT {'(' * 200}k{')' * 200} FROM t", None, "nested 100 deep"),
        (f"SELECT k{' + k' * 5000} FROM t", None, "nested 100 deep"),
        ("CREATE MATERIALIZED VIEW m AS SELECT * FROM t", None, "materialized views"),
        ("USE main", None, "pass keyspace="),
        ("", None, "ends too soon"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_names_its_cause(db, cql, text, params, said):
    with pytest.raises(facetdb.Error, match=said):
        db.cql(text, params)


def test_a_batch_that_fails_leaves_nothing(db, cql):
    good = "INSERT INTO t (k, c) VALUES (1, 1); DELETE FROM t WHERE k = 2;"
    cql("INSERT INTO t (k, c) VALUES (2, 1)")
    with db.transaction() as tx:
        for on in tx, tx:
            with pytest.raises(facetdb.InvalidArgument, match="l has 0 elements"):
                on.cql(
                    f"BEGIN BATCH {good} UPDATE t SET l[0] = 1 WHERE k = 3 AND c = 1 APPLY BATCH"
                )
        tx.cql("INSERT INTO t (k, c) VALUES (4, 1)")
    assert sorted(cql("SELECT k FROM t")) == [(2,), (4,)]


def test_a_script_is_one_transaction_and_may_use_a_keyspace(db):
    script = """
        CREATE KEYSPACE shop
            WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
        USE shop; CREATE TABLE t (k text PRIMARY KEY); -- a comment; with a semicolon
        BEGIN BATCH INSERT INTO t (k) VALUES (';'); APPLY BATCH; SELECT * FROM t;
    """
    with pytest.raises(facetdb.NotFound):
        db.cql(script + "SELECT * FROM missing")
    assert db.cql(script).fetchall() == [(";",)]
    assert db.cql("SELECT k FROM t", keyspace="shop").fetchall() == [(";",)]


def test_a_syntax_error_is_placed_within_the_whole_script(cql):
    with pytest.raises(facetdb.QueryError, match="line 3, column 25: unexpected 'FORM'"):
        cql("SELECT * FROM t;\n-- and then\n  TRUNCATE t;  SELECT * FORM t")


def test_it_commits_with_the_other_models_or_not_at_all(db, cql):
    def checkout(tx, fail):
        tx.keys.incr("orders")
        tx.cql("INSERT INTO t (k, c, v) VALUES (1, 1, 'tea')")
        assert tx.sql("SELECT v FROM t").fetchall() == [("tea",)]
        if fail:
            raise KeyError

    with pytest.raises(KeyError):
        db.run(lambda tx: checkout(tx, True))
    assert (db.keys.get("orders"), cql("SELECT v FROM t")) == (None, [])
    db.run(lambda tx: checkout(tx, False))
    assert (db.keys.get("orders"), cql("SELECT v FROM t")) == (b"1", [("tea",)])


@pytest.mark.parametrize(
    "other", ["INSERT INTO t (k, c) VALUES (1, 5)", "UPDATE t SET s = 'x' WHERE k = 1"]
)
def test_a_transaction_loses_if_its_slice_changes(db, cql, other):
    def race():
        with db.transaction() as tx:
            tx.cql("SELECT * FROM t WHERE k = 1 AND c > 3")
            (thread := threading.Thread(target=db.cql, args=[other])).start()
            thread.join()
            tx.cql("INSERT INTO t (k, c) VALUES (2, 1)")

    with pytest.raises(facetdb.Conflict):
        race()
    assert cql("SELECT * FROM t WHERE k = 2") == []


def test_conditions_and_counters_lose_nothing_among_threads(db):
    db.cql("CREATE TABLE n (k int PRIMARY KEY, n counter); CREATE TABLE u (k int PRIMARY KEY)")
    won = []

    def work():
        for k in range(20):
            db.cql("UPDATE n SET n = n + 1 WHERE k = 0")
            won.extend(
                [k] * db.cql("INSERT INTO u (k) VALUES (?) IF NOT EXISTS", [k]).fetchone()[0]
            )

    threads = [threading.Thread(target=work) for _ in range(4)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert (sorted(won), db.cql("SELECT n FROM n").fetchall()) == (list(range(20)), [(80,)])


@pytest.mark.parametrize("seconds", [0, -5])
def test_the_later_write_wins_although_the_clock_has_not_advanced(cql, clock, seconds):
    for write, left in [
        ("INSERT INTO t (k, c, v, l) VALUES (1, 1, 'z', [9])", [("z", [9])]),
        ("INSERT INTO t (k, c, v, l) VALUES (1, 1, 'a', [1])", [("a", [1])]),
        ("DELETE FROM t WHERE k = 1 AND c > 0", []),
        ("UPDATE t SET v = 'b' WHERE k = 1 AND c = 1", [("b", None)]),
        ("DELETE FROM t WHERE k = 1 AND c = 1", []),
        ("UPDATE t SET l = l + [2] WHERE k = 1 AND c = 1", [(None, [2])]),
        ("DELETE FROM t WHERE k = 1", []),
        ("INSERT INTO t (k, c) VALUES (1, 1)", [(None, None)]),
    ]:
        cql(write)
        clock.advance(seconds)
        assert cql("SELECT v, l FROM t") == left, write


def test_a_counter_starts_again_after_its_deletion(db):
    db.cql("CREATE TABLE n (k int PRIMARY KEY, n counter)")
    for deletion in "DELETE FROM n WHERE k = 0", "DELETE n FROM n WHERE k = 0":
        db.cql("UPDATE n SET n = n + 5 WHERE k = 0")
        db.cql(deletion)
        db.cql("UPDATE n SET n = n + 1 WHERE k = 0")
        assert db.cql("SELECT n FROM n").fetchall() == [(1,)]


def test_a_plan_follows_its_table(db, cql):
    cql("INSERT INTO t (k, c, v) VALUES (1, 1, 'a')")
    cql("UPDATE t SET v = 'b' WHERE k = 1 AND c = 2")
    assert cql("SELECT * FROM t WHERE k = 1 AND c = 1") == [(1, 1, None, None, "a")]
    db.cql("ALTER TABLE t DROP (v, s); ALTER TABLE t ADD v text")
    assert cql("SELECT * FROM t WHERE k = 1 AND c = 1") == [(1, 1, None, None)]
    assert cql("SELECT c FROM t") == db.sql("SELECT c FROM t").fetchall() == [(1,)]


def test_texts_that_differ_only_in_constants_share_a_statement():
    one, two = (
        statements.prepare(f"UPDATE t SET v = '{v}', l = [{n}] WHERE k = {n} AND c = 1", "main")
        for v, n in (("it''s", 1), ("?", -22))
    )
    assert one.statement is two.statement
    assert (one.literals, two.literals) == (["it's", "1", "1", "1"], ["?", "-22", "-22", "1"])


def test_lifting_finds_the_constants_that_the_tokenizer_does():
    pieces = [*"-.'\"$ \n/*=,(e_1P", "--", "$$", "0x", "ab", "nan", "true", "1h", "P1D", "T", "µs"]
    pieces += ["deadbeef-0000-1000-8000-00000000000a", "abcdef12-", "Infinity", "1.5", "..", "+="]
    draw = random.Random(0)
    texts = ["".join(draw.choices(pieces, k=draw.randint(1, 8))) for _ in range(20_000)]
    texts += [text for script in recording.SCRIPTS for _, text, _ in recording.read(script)]
    compared = 0
    for text in texts:
        try:
            found = [(each.type, each.value) for each in tokens.tokenize(text)]
        except facetdb.QueryError:
            continue
        shape, literals = tokens.lift(text)
        kinds = list(filter(None, shape[1::2]))
        assert list(zip(kinds, literals, strict=True)) == [p for p in found if p[1] is not None], (
            text
        )
        compared += 1
    assert compared > 5000
