"""Long requests of every protocol are listed, and a cancel stops them and leaves nothing."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, Request, build_opener

import neo4j
import psycopg
import pymongo
import pytest
import redis

import facetdb
from facetdb.core import cancelling
from facetdb.core.access import OWNER
from facetdb.core.modes import Mode
from facetdb.core.runners import Within
from facetdb.models.documents.indexes import definitions
from facetdb.models.documents.javascript import engine
from facetdb.models.keys.client.keys import Keys
from facetdb.models.wide.cql import statements
from facetdb.server import scheduler

FOREVER = "SELECT sum(a.range * b.range) FROM range(1000000) a, range(1000000) b"


def on_loop(server, call):
    async def run():
        return call(server._site.activity)

    return asyncio.run_coroutine_threadsafe(run(), server._loop).result(30)


def until(found):
    give_up = time.monotonic() + 60
    while not (result := found()):
        assert time.monotonic() < give_up
        time.sleep(0.01)
    return result


def listed(server, words):
    def found(activity):
        return [each for each in activity.running(OWNER, True) if words in each.text]

    return until(lambda: on_loop(server, found))[0]


@pytest.fixture
def cancelled(server):
    """Makes a call, cancels it once it has run for a moment, and gives its entry and its error."""

    def run(words, call):
        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(call)
            listed(server, words)
            time.sleep(0.1)
            entry = until(lambda: cancel(listed(server, words)))
            return entry, outcome.exception(60)

    def cancel(entry):
        return on_loop(server, lambda activity: activity.cancel(entry.id, OWNER, True)) and entry

    return run


@pytest.mark.parametrize("prepare", [False, True])
def test_sql(db, server, cancelled, prepare):
    db.sql("CREATE TABLE t (n DOUBLE)")
    text = f"INSERT INTO t {FOREVER}"
    with psycopg.connect(server.postgres_url, autocommit=True) as link:
        entry, error = cancelled("INSERT", lambda: link.execute(text, prepare=prepare))
        assert type(error) is psycopg.errors.QueryCanceled
        assert link.execute("SELECT count(*) FROM t").fetchall() == [(0,)]
        [own] = on_loop(server, lambda activity: activity.connections(OWNER, True))
    assert entry[1:6] == (own.id, "postgres", "anonymous", "sql", text)
    assert time.time() - 120 < own.since <= entry.since <= time.time()
    assert not on_loop(server, lambda activity: activity.cancel(entry.id, OWNER, True))
    assert not cancelling.pending


@pytest.mark.parametrize(
    "text",
    [
        "UNWIND range(1, 99999) AS a UNWIND range(1, 99999) AS b RETURN sum(a * b)",
        f"CALL facetdb.sql('{FOREVER}') YIELD row RETURN row",
    ],
    ids=["itself", "in SQL"],
)
def test_cypher(server, cancelled, text):
    text = f"CREATE (:Lost) WITH 1 AS one {text}"
    with neo4j.GraphDatabase.driver(server.bolt_url) as driver, driver.session() as session:
        entry, error = cancelled("Lost", lambda: session.run(text).consume())
        assert (entry.language, entry.text) == ("cypher", text)
        assert error.code == "Neo.ClientError.Transaction.Terminated"
        assert session.run("MATCH (n) RETURN count(n)").value() == [0]


def _looping(inner):
    return {"$reduce": {"input": {"$range": [0, 20000]}, "initialValue": 0, "in": inner}}


@pytest.mark.parametrize(
    "endless",
    [
        _looping(_looping({"$add": ["$$value", "$_id"]})),
        {"$function": {"body": "function() { for (;;); }", "args": [], "lang": "js"}},
    ],
    ids=["expression", "javascript"],
)
def test_mongo(mongo, cancelled, endless, monkeypatch):
    monkeypatch.setattr(engine, "MAX_SECONDS", 100)  # Longer than the error is waited for.
    mongo.c.insert_many([{"_id": 1}, {"_id": 2}])
    change = [{"$set": {"n": {"$cond": [{"$eq": ["$_id", 1]}, 0, endless]}}}]
    entry, error = cancelled("update", lambda: mongo.c.update_many({}, change))
    assert entry.text.startswith('update main.c {"ordered": true, "updates": [{"q": {}, "u": [{')
    assert (type(error), error.code) == (pymongo.errors.OperationFailure, 11601)
    assert list(mongo.c.find()) == [{"_id": 1}, {"_id": 2}]


def test_a_mongo_transaction(mongo, cancelled):
    mongo.c.insert_one({"_id": 1})
    endless = {"$expr": _looping(_looping({"$add": ["$$value", "$_id"]}))}
    with mongo.client.start_session() as session:
        session.start_transaction()
        mongo.c.insert_one({"_id": 2}, session=session)
        _, error = cancelled("find", lambda: mongo.c.find_one(endless, session=session))
        assert error.code == 11601
        with pytest.raises(pymongo.errors.OperationFailure, match="aborted"):
            session.commit_transaction()
    assert mongo.c.count_documents({}) == 1


def test_an_index_that_is_half_built_is_taken_away(db, mongo, cancelled, monkeypatch):
    steps, advance = [], definitions._advance

    def never_done(txn, build):
        steps.append(build)
        return build if len(steps) > 1 else advance(txn, build)

    mongo.c.insert_many([{"n": n} for n in range(3000)])
    monkeypatch.setattr(definitions, "_advance", never_done)
    _, error = cancelled("createIndexes", lambda: mongo.c.create_index("n"))
    assert (error.code, list(mongo.c.index_information()), db.check()) == (11601, ["_id_"], [])


def test_cql(db, server, cancelled, monkeypatch):
    """CQL has no loops, so a statement that repeats itself stands for one on a large table."""
    from cassandra import InvalidRequest
    from cassandra.cluster import Cluster

    db.cql("CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t (k) VALUES (1)")
    host, port = server.cql_address
    with Cluster([host], port=port, protocol_version=4, schema_metadata_enabled=False) as cluster:
        session = cluster.connect()
        prepared, run = session.prepare("INSERT INTO t (k) VALUES (?)"), statements.Prepared.run

        def endlessly(self, txn, *rest):
            while run(self, txn, *rest) is None and self.statement.writes:
                txn.spend(1)
            return run(self, txn, *rest)

        monkeypatch.setattr(statements.Prepared, "run", endlessly)
        entry, error = cancelled("INSERT", lambda: session.execute(prepared, [2]))
        assert (entry.language, entry.text) == ("cql", "INSERT INTO t (k) VALUES (?)")
        assert (type(error), "cancelled" in str(error)) == (InvalidRequest, True)
        assert list(session.execute("SELECT * FROM t")) == [(1,)]


def test_sparql(db, server, cancelled):
    db.sparql(f"INSERT DATA {{ {' '.join(f'<urn:s> <urn:p> {n} .' for n in range(100))} }}")
    text = "INSERT DATA { <urn:s> <urn:lost> 1 }; INSERT { <urn:s> <urn:lost> ?n } WHERE { SELECT "
    text += f"(SUM(?a + ?f) AS ?n) {{ {' '.join(f'?s ?p ?{name} .' for name in 'abcdef')} }} }}"
    form = {"content-type": "application/sparql-update"}
    request = Request(f"{server.http_url}/sparql", text.encode(), form)
    entry, error = cancelled("INSERT", lambda: build_opener(ProxyHandler({})).open(request))
    with error:
        assert (entry.language, error.headers["facetdb-error"]) == ("sparql", "Cancelled")
        assert error.code < 500
    assert db.sparql("SELECT * { ?s <urn:lost> ?o }").fetchall() == []


def test_a_script_cannot_catch_it(client, cancelled):
    script = "redis.call('set', 'k', 1) while true do pcall(function() while true do end end) end"
    entry, error = cancelled("EVAL", lambda: client.eval(script, 0))
    assert (entry.language, entry.text) == ("redis", f"EVAL {script} 0")
    assert (type(error), str(error)) == (redis.ResponseError, str(facetdb.Cancelled()))
    assert client.get("k") is None


def test_a_blocked_pop_takes_nothing(client, cancelled):
    entry, error = cancelled("BLPOP", lambda: client.blpop("jobs"))
    assert (entry.text, str(error)) == ("BLPOP jobs 0", f"UNBLOCKED {facetdb.Cancelled()}")
    assert (client.rpush("jobs", 1), client.llen("jobs")) == (1, 1)


@pytest.mark.sqlite
def test_a_write_that_waits_for_the_lock(db, server, client):
    with ThreadPoolExecutor(1) as pool:
        with db._runner.block(Mode.LOCKED):
            outcome = pool.submit(client.set, "k", "v")
            entry = listed(server, "SET k v")
            assert on_loop(server, lambda activity: activity.cancel(entry.id, OWNER, True))
        assert "cancelled" in str(outcome.exception(60))
    assert (client.get("k"), client.set("k", "w")) == (None, True)


@pytest.mark.sqlite
def test_a_long_one_need_not_wait_for_the_lock(db, client, cancelled):
    with db._runner.block(Mode.LOCKED):
        _, error = cancelled("EVAL", lambda: client.eval("return redis.call('incr', 'k')", 0))
    assert ("cancelled" in str(error), client.get("k")) == (True, None)


def test_a_request_that_has_committed_runs_to_its_end(db):
    early, late = cancelling.Cancellation(), cancelling.Cancellation()
    with early, pytest.raises(facetdb.Cancelled):
        db._runner.write(lambda txn: (txn.begin(), Keys(Within(txn)).set("k", 1), early.cancel()))
    assert db.keys.get("k") is None
    with late:
        db.keys.set("k", "late")
        late.cancel()
        assert db.keys.append("k", "r") == 5


@pytest.mark.parametrize("alone", [False, True])
def test_a_cancel_that_comes_as_a_pop_begins_to_wait(server, monkeypatch, alone):
    found_nothing, go_on = threading.Event(), threading.Event()
    conclude, submit = scheduler.conclude, scheduler.Lane.submit

    def on_a_thread(lane, job, done):
        lane._local, job.long = False, alone
        submit(lane, job, done)

    def slowly(job, outcome):
        if "BLPOP" in str(job.said()):
            found_nothing.set()
            go_on.wait(60)
        conclude(job, outcome)

    monkeypatch.setattr(scheduler.Lane, "submit", on_a_thread)
    monkeypatch.setattr(scheduler, "conclude", slowly)
    with redis.from_url(server.redis_url) as client, ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(client.blpop, "jobs", 3)
        assert found_nothing.wait(60)
        entry = listed(server, "BLPOP")
        assert on_loop(server, lambda activity: activity.cancel(entry.id, OWNER, True))
        go_on.set()
        assert "cancelled" in str(outcome.exception(60))


def test_users_know_only_of_their_own(db, server):
    db.sql("CREATE USER ana PASSWORD 'a'; CREATE USER bo PASSWORD 'b'")
    db.sql("GRANT ALL ON NAMESPACE kv TO ana")
    url = f"{server.redis_url}?socket_timeout=60"
    with (
        redis.from_url(url, username="ana", password="a") as ana,
        redis.from_url(url, username="bo", password="b") as bo,
        ThreadPoolExecutor(1) as pool,
    ):
        bo.ping()
        outcome = pool.submit(ana.blpop, "jobs")

        def look(activity):
            # In one turn of the loop, since a pop is listed anew when it begins to wait.
            if not (found := [e for e in activity.running(OWNER, True) if "BLPOP" in e.text]):
                return False
            who, id = {e.principal.user: e.principal for e in server._connections}, found[0].id
            assert [each.user for each in activity.connections(who["bo"], False)] == ["bo"]
            assert activity.running(who["bo"], False) == []
            assert not activity.cancel(id, who["bo"], False)
            assert id in [each.id for each in activity.running(who["ana"], False)]
            return activity.cancel(id, who["ana"], False)

        until(lambda: on_loop(server, look))
        assert "cancelled" in str(outcome.exception(60))
