import math
import threading

import pytest

import facetdb
from facetdb.core import reclaim


@pytest.fixture
def table(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (0, 0)")
    return db


def summary(feed):
    return [(change.operation, change.key["id"]) for change in feed]


def test_changes_come_in_commit_order_with_their_values(table):
    feed = table.changes("t")
    table.sql("INSERT INTO t VALUES (1, 10)")
    table.keys.set("elsewhere", 1)
    table.sql("UPDATE t SET n = 11 WHERE id = 1")
    table.sql("DELETE FROM t WHERE id = 1")
    assert [(c.operation, c.key, c.before, c.after) for c in feed] == [
        ("insert", {"id": 1}, None, {"id": 1, "n": 10}),
        ("update", {"id": 1}, {"id": 1, "n": 10}, {"id": 1, "n": 11}),
        ("delete", {"id": 1}, {"id": 1, "n": 11}, None),
    ]
    assert list(feed) == []
    table.sql("INSERT INTO t VALUES (2, 0)")
    assert summary(feed) == [("insert", 2)]


def test_only_the_net_effect_of_a_commit_is_a_change(table):
    feed = table.changes("t")
    table.sql("INSERT INTO t VALUES (1, 1), (2, 2); DELETE FROM t WHERE id = 1; UPDATE t SET n = 0")
    with pytest.raises(facetdb.DuplicateKey):
        table.sql("INSERT INTO t VALUES (3, 3), (0, 0)")
    assert [change.after for change in feed] == [{"id": 2, "n": 0}]


def test_every_token_resumes_just_after_its_change_in_another_handle(target):
    with facetdb.open(target) as db:
        db.sql("CREATE TABLE t (id INT PRIMARY KEY)")
        start = db.changes("t").token
    with facetdb.open(target) as db:
        for values in ["(1), (2), (3)", "(4)", "(5), (6)"]:
            db.sql(f"INSERT INTO t VALUES {values}")
        changes = list(db.changes("t", since=start))
        assert [change.key["id"] for change in changes] == [1, 2, 3, 4, 5, 6]
        feed = db.changes("t", since=start)
        for done, change in enumerate(changes):
            assert list(db.changes("t", since=feed.token)) == changes[done:]
            assert list(db.changes("t", since=change.token)) == changes[done + 1 :]
            next(feed)


def test_a_feed_waits_for_another_handle(target):
    with facetdb.open(target) as db, facetdb.open(target) as writer:
        db.sql("CREATE TABLE t (id INT PRIMARY KEY)")
        assert list(db.changes("t", wait=0.03)) == []
        feed = db.changes("t", wait=None)
        later = threading.Timer(0.05, writer.sql, ["INSERT INTO t VALUES (1)"])
        later.start()
        assert next(feed).after == {"id": 1}
        later.join()


def test_a_token_lasts_while_idle_but_not_once_changes_were_trimmed(table, clock):
    table.changes("t")
    table.reclaim()
    token = table.changes("t").token
    clock.advance(30 * 86_400)
    table.sql("INSERT INTO t VALUES (1, 1)")
    table.reclaim()
    assert summary(table.changes("t", since=token)) == [("insert", 1)]
    table.sql("INSERT INTO t VALUES (2, 2)")
    clock.advance(2 * 86_400)
    table.reclaim()
    with pytest.raises(facetdb.HistoryLost, match="no longer reaches"):
        table.changes("t", since=token)


def test_the_log_keeps_so_many_bytes_whichever_handle_wrote_them(target, monkeypatch):
    monkeypatch.setattr(reclaim, "MAX_LOG_BYTES", 100_000)
    monkeypatch.setattr(reclaim, "_STEP_ENTRIES", 7)
    with facetdb.open(target) as writer:
        writer.sql("CREATE TABLE t (id INT PRIMARY KEY, note TEXT)")
        writer._store.upkeep_due, tokens = math.inf, []
        for number in range(30):
            tokens.append(writer.changes("t").token)
            writer.sql("INSERT INTO t VALUES (?, ?)", [number, "x" * 10_000])
    with facetdb.open(target) as db:
        db.reclaim()
        assert summary(db.changes("t", since=tokens[20])) == [("insert", n) for n in range(20, 30)]
        with pytest.raises(facetdb.HistoryLost, match="no longer reaches"):
            db.changes("t", since=tokens[19])
        assert db.check() == []


@pytest.mark.parametrize(
    "gap",
    [
        lambda db: db.unwatch("t"),
        lambda db: db.sql("DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, n INT)"),
    ],
)
def test_a_feed_never_skips_a_gap_in_silence(table, gap):
    feed = table.changes("t")
    gap(table)
    table.sql("INSERT INTO t VALUES (1, 1)")
    table.changes("t")
    with pytest.raises(facetdb.HistoryLost):
        next(feed)


def test_bad_names_and_tokens_are_refused(table, new_db):
    with pytest.raises(facetdb.NotFound):
        table.changes("nothing")
    for token in ["", "!!", "AAAA", 7]:
        with pytest.raises(facetdb.InvalidArgument, match="not a change feed token"):
            table.changes("t", since=token)
    with new_db() as other:
        other.sql("CREATE TABLE t (id INT)")
        with pytest.raises(facetdb.HistoryLost):
            table.changes("t", since=other.changes("t").token)
