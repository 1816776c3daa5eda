"""What the audit log records, and that tampering shows."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import facetdb
from facetdb.core.modes import Mode
from facetdb.core.security import audit as chains
from facetdb.core.security import trail
from facetdb.core.tuples import prefix_end
from tests.security.users import audit, user
from tests.servers import Wire


def test_changes_to_the_policy_are_recorded_with_their_commit(db):
    db.sql("CREATE USER ana PASSWORD 'hunter2'; GRANT SELECT, DELETE ON KEYS 'a''*' TO ana")
    with db.transaction() as tx:
        tx.sql("SAVEPOINT s; CREATE ROLE undone; ROLLBACK TO s; CREATE ROLE kept")
        with suppress(facetdb.Error):
            tx.sql("CREATE ROLE failed; CREATE ROLE kept")
    assert audit(db, "who", "event", "detail") == [
        ("owner", "policy", "CREATE USER ana PASSWORD ..."),
        ("owner", "policy", "GRANT SELECT, DELETE ON KEYS 'a''*' TO ana"),
        ("owner", "policy", "CREATE ROLE kept"),
    ]


def test_the_last_change_in_the_log_is_the_one_in_force(db):
    db.sql("CREATE ROLE r")
    given, taken = "GRANT LABEL 'x' TO r", "REVOKE LABEL 'x' FROM r"
    db.sql(f"{given}; {taken}; {given}; DROP ROLE r")
    details = [detail for (detail,) in audit(db, "detail")]
    assert details == ["CREATE ROLE r", given, taken, given, "DROP ROLE r"]


def test_a_refusal_that_its_operation_survives_is_recorded(db):
    ana = user(db, "ALL ON KEYS 'a*'")
    ana.keys.get("a")
    replies = ana.keys.pipeline(transaction=False).get("b").set("b", 1).execute(False)
    assert all("permission denied" in str(reply) for reply in replies)

    def survive(txn):
        trail.refusal(txn, "no")

    ana._runner.write(survive)
    assert sum(times for (times,) in audit(db, "times", where="event = 'refusal'")) == 3


EXITING = """
import atexit, sys, threading, facetdb
db = facetdb.open(sys.argv[1])
busy = threading.Event()

def read_for_ever():
    while True:
        db.keys.get("k")
        busy.set()

threading.Thread(target=read_for_ever, daemon=True).start()
busy.wait()
atexit.register(db.collection("c").find_one)
"""


def test_a_program_ends_beside_a_daemon_that_reads_and_its_last_read_is_recorded(tmp_path):
    with facetdb.open(path := tmp_path / "exiting.facet") as db:
        db.collection("c").insert_one({})
        db.sql("AUDIT SELECT ON c, kv")
        subprocess.run([sys.executable, "-c", EXITING, path], check=True, timeout=30)
        assert audit(db, "event", "times", where="object = 'main.c'") == [
            ("policy", 1),
            ("read", 1),
        ]


CRASHING = """
import contextlib, os, sys, facetdb
from facetdb.core.security import logins, trail
trail._GATHERING_SECONDS = trail._PATIENCE_SECONDS = 60
ana = facetdb.open(sys.argv[1]).as_user("ana")
with contextlib.suppress(facetdb.Error):
    eval(sys.argv[2])
os._exit(0)
"""


@pytest.mark.parametrize(
    ("call", "event"),
    [
        ("ana.collection('c').find_one()", "read"),
        ("ana.collection('c').insert_one({})", "refusal"),
        ("ana._runner.read(lambda txn: logins.by_password(txn, 'ana', 'secret'))", "login"),
    ],
)
def test_a_crash_loses_no_event_that_was_answered(tmp_path, call, event):
    with facetdb.open(path := tmp_path / "crashing.facet") as db:
        db.collection("c").insert_one({})
        db.sql("CREATE USER ana PASSWORD 'secret'; GRANT SELECT ON c TO ana; AUDIT SELECT ON c")
        subprocess.run([sys.executable, "-c", CRASHING, path, call], check=True, timeout=50)
        assert audit(db, "who", where=f"event = '{event}'") == [("ana",)]


def test_an_audited_read_goes_on_beside_a_long_write(db):
    db.keys.set("k", 1)
    db.sql("AUDIT SELECT ON kv")
    with ThreadPoolExecutor(1) as reader, db._runner.block(Mode.LOCKED) as txn:
        txn.begin()
        assert reader.submit(db.keys.get, "k").result() == b"1"
    assert audit(db, "object", where="event = 'read'") == [("kv",)]


@pytest.mark.parametrize("key", ["audited", "forbidden"])
def test_only_its_own_client_waits_for_an_event(db, monkeypatch, key):
    db.sql("CREATE USER ana PASSWORD 'secret'; GRANT SELECT ON KEYS 'a*' TO ana")
    db.sql("AUDIT SELECT ON kv" if key == "audited" else "SELECT 1")
    waiters, wait = [], trail.Trail.wait

    def noted(self):
        waiters.append(threading.current_thread().name)
        wait(self)

    monkeypatch.setattr(trail.Trail, "wait", noted)
    monkeypatch.setattr(trail, "_PATIENCE_SECONDS", 60)
    with db.serve(redis_port=0) as server, Wire(server.ports["redis"]) as client:
        assert client.call("AUTH", "nobody", "guess").startswith(b"-WRONGPASS")
        assert waiters == []
        client.call("AUTH", "ana", "secret")
        client.call("GET", key)
    assert len(waiters) == 2
    assert "facetdb-server" not in waiters
    assert audit(db, "times", where="who = 'ana' AND event <> 'login'") == [(1,)]


def test_each_refusal_is_recorded_once(db):
    db.collection("c").insert_one({"_id": 1})
    ana = user(db, name="ana")
    uses = [lambda c: c.find_one({"_id": 1}), lambda c: c.insert_one({}), lambda c: c.drop()]
    for use in uses * 2:
        with pytest.raises(facetdb.AccessDenied):
            use(ana.collection("c"))
    refusals = audit(db, "who", "object", "times", where="event = 'refusal'")
    assert {each[:2] for each in refusals} == {("ana", "main.c")}
    assert sum(times for _, _, times in refusals) == 6


def test_uses_of_a_container_are_recorded_on_request(db, clock):
    db.sql("CREATE TABLE t (a INT PRIMARY KEY); CREATE TABLE other (a INT)")
    ana = user(db, "ALL ON SCHEMA main", name="ana")
    db.sql("AUDIT ALL ON t")
    for who, statement in [
        (ana, "INSERT INTO t VALUES (1), (2)"),
        (ana, "INSERT INTO other VALUES (1)"),
        (ana, "INSERT INTO t VALUES (1)"),
        (ana, "SELECT * FROM t WHERE a = 1"),
        (db, "SELECT count(*) FROM t JOIN other USING (a)"),
        (ana, "ALTER TABLE t ADD b INT"),
        (db, "NOAUDIT SELECT ON t"),
        (ana, "FROM t"),
    ]:
        clock.advance(1)
        with suppress(facetdb.DuplicateKey):
            who.sql(statement)
    assert audit(db, "who", "event", "object", "times", where="event <> 'policy'") == [
        ("ana", "write", "main.t", 1),
        ("ana", "read", "main.t", 1),
        ("owner", "read", "main.t", 1),
        ("ana", "define", "main.t", 1),
    ]


def test_audited_transactions_do_not_conflict_over_the_log(db):
    db.collection("c").insert_one({})
    db.sql("AUDIT INSERT ON c")

    def write(number):
        with db.transaction() as tx:
            tx.collection("c").insert_one({"_id": number})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(40)))
    assert audit(db, "times", where="event = 'write'") == [(1,)] * 40


def test_the_log_can_be_granted_and_followed_but_not_written(db):
    auditor = user(db, "SELECT ON admin.audit")
    feed = auditor.changes("admin.audit")
    db.sql("CREATE ROLE r")
    assert [change.after["detail"] for change in feed] == ["CREATE ROLE r"]
    for statement in ("DELETE FROM", "TRUNCATE", "DROP TABLE"):
        with pytest.raises(facetdb.AccessDenied, match="only be read"):
            db.sql(f"{statement} admin.audit")


@pytest.mark.parametrize(
    ("tamper", "fault"),
    [
        (lambda txn, p: txn.put(p[1][0], p[1][1].replace(b"ROLE b", b"ROLE x")), "entry 2 of"),
        (lambda txn, p: txn.delete(p[0][0]), "lacks its entries from 1 to 1"),
        (lambda txn, p: txn.delete(p[2][0]), "does not end with the entry 3"),
        (lambda txn, p: (txn.put(p[0][0], p[1][1]), txn.put(p[1][0], p[0][1])), "entry 1 of"),
    ],
)
def test_check_finds_tampering(new_db, tamper, fault):
    with new_db() as db:
        db.sql("CREATE ROLE a; CREATE ROLE b; CREATE ROLE c")
        span = chains.ENTRIES, prefix_end(chains.ENTRIES)
        db._runner.write(lambda txn: tamper(txn, list(txn.scan(*span))))
        assert fault in db.check()[0]


def test_an_audited_read_is_refused_while_the_log_cannot_keep_up(db, monkeypatch):
    db.keys.set("k", 1)
    db.sql("AUDIT SELECT ON kv")
    monkeypatch.setattr(trail, "MAX_WAITING", 0)
    with pytest.raises(facetdb.Busy, match="audit log"):
        db.keys.get("k")


def test_a_feed_is_recorded_when_it_shows_something(db):
    db.collection("c").insert_one({})
    feed = db.changes("c")
    db.sql("AUDIT SELECT ON c")
    assert [list(feed) for _ in range(3)] == [[]] * 3
    assert audit(db, "times", where="event = 'read'") == []
    db.collection("c").insert_one({})
    assert len(list(feed)) == 1
    assert audit(db, "times", where="event = 'read'") == [(1,)]
