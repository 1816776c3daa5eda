"""Buckets on a ring of one real node, with their catalog on each engine."""

import json
import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures import TimeoutError as StillWaiting
from dataclasses import replace
from urllib.request import ProxyHandler, Request, build_opener

import psycopg
import pytest
from cassandra.cluster import Cluster, Session

import facetdb
from facetdb import AccessDenied, InvalidArgument, TooManySiblings, Unsupported, UsageError
from facetdb.cli import main
from facetdb.core import catalog
from facetdb.models.buckets.ring import permits, replicas
from facetdb.models.buckets.ring.connections import Connection
from tests import clusters
from tests.postgres.relay import Relay
from tests.rings import eventually

pytestmark = [pytest.mark.xdist_group("cassandra"), pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def cql(cassandra_port):
    """The node is shared, so the keyspaces of these tests go with them."""
    with Cluster(port=cassandra_port, protocol_version=5) as cluster:
        session = cluster.connect()

        def run(text):
            return session.execute(text, timeout=60).all()

        before = keyspaces(run)
        yield run
        for name in keyspaces(run) - before:
            run(f'DROP KEYSPACE "{name}"')


@pytest.fixture
def url(cassandra_port, cql):
    return lambda keyspace="": f"cassandra://127.0.0.1:{cassandra_port}/{keyspace}?timeout=60"


@pytest.fixture
def keyspace():
    return f"shop_{os.urandom(4).hex()}"


@pytest.fixture
def db(tmp_path):
    with facetdb.open(tmp_path / "shop.facet") as database:
        yield database


@pytest.fixture
def carts(db, url, keyspace):
    return db.create_bucket("carts", ring=url(keyspace), n=1, max_siblings=5)


@pytest.fixture(autouse=True)
def _patience(monkeypatch):
    """On a busy machine, a server that is slow must not pass for one that is away."""
    monkeypatch.setattr(permits, "WAIT_SECONDS", 60)
    monkeypatch.setattr(replicas, "COUNT_SECONDS", 60)


@pytest.fixture
def requests(monkeypatch):
    """Every request that the driver is asked to send."""
    sent, execute = [], Session.execute

    def noted(session, statement, *arguments, **options):
        sent.append(statement)
        return execute(session, statement, *arguments, **options)

    monkeypatch.setattr(Session, "execute", noted)
    return sent


def keyspaces(cql):
    return {name for (name,) in cql("SELECT keyspace_name FROM system_schema.keyspaces")}


def as_a_new_process(db):
    """It has new actors, and keeps its connections."""
    db._store._locals.clear()


def in_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(300)
    assert child.exitcode == 0


def test_a_put_replaces_exactly_what_its_context_has_seen(carts):
    assert carts.get("ana").values == []
    first = carts.put("ana", {"items": ["tea"]})
    carts.put("ana", b"\x00cup")
    carts.put("ana", "jam", first)
    carts.put("ana", "again", first)
    got = carts.get("ana")
    assert sorted(map(repr, got.values)) == ["'again'", "'jam'", "b'\\x00cup'"]

    carts.put("ana", "unseen")
    deleted = carts.delete("ana", got.context)
    assert carts.get("ana").values == ["unseen"]
    carts.put("ana", "back", deleted)
    assert sorted(carts.get("ana").values) == ["back", "unseen"]
    with pytest.raises(InvalidArgument, match="context"):
        carts.put("ben", 1, got.context)
    with pytest.raises(InvalidArgument, match="r=2 cannot be met"):
        carts.get("ana", r=2)
    carts.put(odd := "'; DROP TABLE carts; --\0é" * 30, large := os.urandom(1 << 20), w="any")
    assert carts.get(odd, r="all").values == [large]


def test_threads_lose_no_update(db, url):
    tally = db.create_bucket("tally", ring=url(), n=1, merge="counter")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: tally.update("hits", lambda n: n + 1), range(400)))
    assert tally.merged("hits") == 400


def test_a_deleting_version_lasts_as_long_as_a_tombstone(db, carts, cql, keyspace):
    carts.delete("ana", carts.put("ana", 1))
    [(left,)] = cql(f"SELECT ttl(version) FROM {keyspace}.carts")
    assert 863_000 < left <= 864_000
    carts.put("ana", 2, carts.get("ana").context)
    assert cql(f"SELECT ttl(version) FROM {keyspace}.carts") == [(None,)]
    as_a_new_process(db)
    carts.delete("ana", carts.get("ana").context)
    assert cql(f"SELECT * FROM {keyspace}.carts") == []


@pytest.mark.parametrize("writer", ["one process", "a process each", "a stale context"])
def test_too_many_siblings_refuse_only_blind_puts(db, carts, writer):
    stale = carts.put("ana", "old") if writer == "a stale context" else None

    def put(value):
        if writer == "a process each":
            as_a_new_process(db)
        return carts.put("ana", value, stale)

    contexts = [put(value) for value in range(5)]
    for _ in range(2):
        with pytest.raises(TooManySiblings, match="5 siblings"):
            put("one too many")
    carts.put("ana", 5, contexts[0])
    got = carts.get("ana")
    assert sorted(got.values) == [1, 2, 3, 4, 5]
    carts.put("ana", "merged", got.context)
    put("beside it")
    assert sorted(carts.get("ana").values) == ["beside it", "merged"]


def test_an_update_is_never_refused_though_others_crowd_the_key_meanwhile(carts):
    def overtaken(_):
        carts.delete("ana", carts.get("ana").context)
        for value in range(5):
            carts.put("ana", value)
        return 5

    carts.put("ana", 0)
    carts.update("ana", overtaken, max)
    assert sorted(carts.get("ana").values) == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("request_number", [1, 2, 3])
@pytest.mark.parametrize("scans", [False, True])
def test_siblings_that_are_resolved_between_two_pages_are_not_missed(
    db, url, monkeypatch, scans, request_number
):
    crowd = db.create_bucket(f"torn_{scans}_{request_number}", ring=url(), n=1, max_siblings=256)
    for value in range(20):
        crowd.put("ana", value)
    context, run, sent = crowd.get("ana").context, Connection.run, []

    def overtaken(connection, *arguments, **options):
        page = run(connection, *arguments, **options)
        sent.append(page)
        if len(sent) == request_number:
            crowd.put("ana", "all", context)
        return page

    monkeypatch.setattr(replicas, "_PAGE", 19)
    monkeypatch.setattr(Connection, "run", overtaken)
    if scans:
        found = db.sql(f"SELECT siblings FROM torn_{scans}_{request_number}").fetchall()
        assert found == [(1,)]
    else:
        assert crowd.get("ana").values == ["all"]


def test_more_siblings_than_a_page_are_all_read_and_resolved(db, url):
    crowd = db.create_bucket("crowd", ring=url(), n=1, max_siblings=256)
    for value in range(256):
        crowd.put("ana", value)
    got = crowd.get("ana")
    assert sorted(got.values) == list(range(256))
    assert db.sql("SELECT count(*), min(siblings) FROM crowd").fetchall() == [(256, 256)]
    crowd.put("ana", "all", got.context)
    assert crowd.get("ana").values == ["all"]


def test_a_load_of_new_keys_takes_one_request_each_and_an_old_key_ends_that(db, carts, requests):
    carts.put_many(dict.fromkeys(map(str, range(400)), 1))
    assert 400 < len(requests) < 425
    as_a_new_process(db)
    carts.put_many(dict.fromkeys(map(str, range(1000, 1020)), 1))
    del requests[:]
    carts.put_many(dict.fromkeys(map(str, range(100)), 2))
    assert len(requests) > 165


def test_a_busy_key_keeps_few_tombstones_and_a_small_context(db, carts, cassandra_port, keyspace):
    def tombstones():
        text = f"SELECT * FROM {keyspace}.carts WHERE key = 'ana'"
        trace = session.execute(text, trace=True).get_query_trace(60)
        [said] = (e.description for e in trace.events if "tombstone cells" in e.description)
        return int(said.split()[5])

    with Cluster(port=cassandra_port, protocol_version=5) as cluster:
        session, context = cluster.connect(), None
        for number in range(20_000):
            context = carts.put("ana", number, context)
        assert (carts.get("ana").values, eventually(tombstones)) == ([19_999], 0)
        assert len(context) == len(carts.get("ana").context) < 40

        for _ in range(300):
            as_a_new_process(db)
            carts.update("ana", lambda number: number + 1, max)
        assert (carts.get("ana").values, eventually(tombstones)) == ([20_299], 300)
        assert len(carts.get("ana").context) < 400


def test_both_sides_of_a_fork_write_and_neither_repeats_a_version(carts):
    context, stop = carts.put("ana", "first"), threading.Event()

    def keep_busy():
        while not stop.is_set():
            carts.get("ben")

    with ThreadPoolExecutor() as pool:
        busy = pool.submit(keep_busy)
        try:
            for child in range(3):
                in_child(lambda child=child: carts.put("ana", f"child {child}", context))
        finally:
            stop.set()
    busy.result()
    carts.put("ana", "parent", context)
    assert sorted(carts.get("ana").values) == ["child 0", "child 1", "child 2", "parent"]


def test_a_child_that_exits_in_the_usual_way_leaves_its_parent_connected(db, carts):
    program = f"""import os, facetdb
db = facetdb.open({db.name!r})
carts = db.bucket("carts")
carts.put("ana", 1)
for uses in False, True:
    if not (child := os.fork()):
        raise SystemExit(uses and carts.get("ana").values != [1])
    assert os.waitpid(child, 0)[1] == 0
print(carts.get("ana").values)"""
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", program], capture_output=True)
    assert (done.stdout, done.stderr, done.returncode) == (b"[1]\n", b"", 0)


def test_buckets_share_one_session_which_closes_with_the_database(db, carts, url):
    sessions, execute = set(), Session.execute
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Session, "execute", lambda s, *a, **o: sessions.add(s) or execute(s, *a, **o))
        db.create_bucket("other", ring=url(), n=1).put("ana", 1)
        carts.put("ana", 1)
    db.close()
    assert [each.is_shutdown for each in sessions] == [True]
    with pytest.raises(UsageError, match="closed"):
        carts.get("ana")


def test_a_private_keyspace_goes_with_its_bucket(db, url, cql):
    before = keyspaces(cql)
    with pytest.raises(InvalidArgument, match="n=3 needs as many nodes"):
        db.create_bucket("carts", ring=url())
    db.create_bucket("carts", ring=url(), n=1).put("ana", 1)
    with pytest.raises(facetdb.AlreadyExists):
        db.create_bucket("Carts", ring=url(), n=1)
    [private] = keyspaces(cql) - before
    for text in "DROP TABLE carts", "DROP SCHEMA main CASCADE":
        with pytest.raises(Unsupported, match=r"db.drop_bucket\('carts'\)"):
            db.sql(text)
    db.drop_bucket("carts", keep_data=True)
    assert db.bucket("carts").get("ana").values == []
    assert db.create_bucket("carts", ring=url(private)).get("ana").values == [1]
    db.drop_bucket("carts")

    db.create_bucket('Ana\'s "carts"', "a shop", ring=url(), n=1).put("ana", 1)
    db.compact()
    db.drop_bucket('Ana\'s "carts"', "a shop")
    assert keyspaces(cql) == before | {private}


def test_a_named_keyspace_is_shared_verified_and_kept(db, carts, url, keyspace, cql):
    context = carts.put("ana", 1)
    with facetdb.open(":memory:") as other:
        with pytest.raises(InvalidArgument, match="not n=2"):
            other.create_bucket("carts", ring=url(keyspace), n=2)
        with pytest.raises(InvalidArgument, match="Cassandra's own"):
            other.create_bucket("carts", ring=url("system_auth"))
        cql(f"CREATE TABLE {keyspace}.orders (id int PRIMARY KEY)")
        with pytest.raises(InvalidArgument, match="columns of a bucket"):
            other.create_bucket("orders", ring=url(keyspace))
        assert other.create_bucket("lists", ring=url(keyspace)).get("ana").values == []
        other.create_bucket("carts", ring=url(keyspace)).put("ana", 2, context)
        with pytest.raises(Unsupported, match="never drops"):
            other.drop_bucket("carts", keep_data=False)
        other.drop_bucket("carts")
    assert (carts.get("ana").values, db.check()) == ([2], [])

    doubled = {"class": "SimpleStrategy", "replication_factor": 2}
    cql(f"ALTER KEYSPACE {keyspace} WITH replication = {doubled}")
    assert "now has n=2" in db.check()[0]
    cql(f"DROP KEYSPACE {keyspace}")
    assert "has no table" in db.check()[0]
    with pytest.raises(facetdb.NotFound, match="gone from the ring"):
        carts.get("ana")


def test_dropping_in_a_copy_must_say_what_becomes_of_the_data(target, url, tmp_path, postgres, cql):
    copies, before = [str(tmp_path / "backup.facet"), postgres.new_url()], keyspaces(cql)
    with facetdb.open(target) as db:
        db.create_bucket("carts", ring=url(), n=1).put("ana", 1)
        for copy in copies:
            db.copy_to(copy)
    if os.path.exists(target):
        copies.append(shutil.copy(target, tmp_path / "by hand.facet"))
    for copy in copies:
        with facetdb.open(copy) as db:
            assert db.bucket("carts").get("ana").values == [1]
            with pytest.raises(UsageError, match="this one is a copy"):
                db.drop_bucket("carts")
            db.drop_bucket("carts", keep_data=True)
    with facetdb.open(target) as db:
        assert db.bucket("carts").get("ana").values == [1]
        db.backup(tmp_path / "last.facet")
        db.drop_bucket("carts")
    assert keyspaces(cql) == before
    with facetdb.open(tmp_path / "last.facet") as db:
        db.drop_bucket("carts", keep_data=False)


def test_it_stays_out_of_transactions_and_says_why(db, carts):
    carts.put("ana", 1)
    with db.transaction() as tx:
        for use in [
            lambda: tx.bucket("carts").get("ana"),
            lambda: tx.bucket("carts").put("ana", 2),
            lambda: tx.sql("SELECT * FROM carts WHERE key = 'ana'"),
            lambda: tx.drop_bucket("carts"),
        ]:
            with pytest.raises(Unsupported, match="has no transactions"):
                use()
        with pytest.raises(UsageError, match="inside its own transaction"):
            carts.put("ana", 2)
    assert carts.get("ana").values == [1]
    with pytest.raises(Unsupported, match="no change feed"):
        next(iter(db.changes("carts")))


def test_sql_export_and_info_see_what_they_would_in_the_engine(db, carts, tmp_path, requests):
    for bucket in carts, db.bucket("local"):
        bucket.put_many({f"key {at}": {"total": at} for at in range(300)})
        bucket.put("key 1", b"raw")
        bucket.delete("key 2", bucket.get("key 2").context)
    for text in [
        "SELECT * EXCLUDE version FROM {0}",
        "SELECT count(*), sum((value->>'total')::INT) FROM {0}",
        "SELECT key, bytes FROM {0} WHERE siblings > 1",
        "SELECT value FROM {0} WHERE key IN ('key 1', 'key 2', '', 'none', NULL) OR key = 'key 3'",
        "SELECT key FROM {0} WHERE key > 'key 98'",
        "SELECT a.key, b.key FROM {0} a, {0} b WHERE a.key = 'key 1' AND b.key = 'key 3'",
        "SELECT count(*) FROM {0} a JOIN {0} b USING (key) WHERE a.key = 'key 1'",
    ]:
        ours, theirs = (db.sql(text.format(name) + " ORDER BY ALL") for name in ("carts", "local"))
        assert ours.arrow() == theirs.arrow(), text
    del requests[:]
    assert db.sql("SELECT siblings FROM carts WHERE key = ?", ["key 1"]).fetchall() == [(2,), (2,)]
    assert len(requests) == 1

    assert sorted(carts.keys()) == sorted(db.bucket("local").keys())
    db.sql("CREATE TABLE kept AS SELECT key FROM carts")
    assert db.sql("SELECT count(*) FROM kept").fetchall() == [(300,)]
    db.export_file("carts", tmp_path / "carts.jsonl")
    exported = [json.loads(line) for line in (tmp_path / "carts.jsonl").read_text().splitlines()]
    assert sorted((row["key"], row["version"]) for row in exported) == sorted(
        db.sql("SELECT key, version FROM carts").fetchall()
    )
    assert db.export_file("carts", tmp_path / "carts.parquet").records == 300
    assert (db.info().containers[0].records, db.check()) == ({"carts": 300}, [])
    with pytest.raises(facetdb.Error, match="bucket"):
        db.sql("DELETE FROM carts")


def test_a_served_client_reads_it_outside_a_transaction(db, carts):
    carts.put("ana", 1)
    with db.serve(postgres_port=0) as server, psycopg.connect(server.postgres_url) as link:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="has no transactions"):
            link.execute("SELECT key FROM carts")
        link.rollback()
        link.autocommit = True
        assert link.execute("SELECT key FROM carts WHERE key = %s", ["ana"]).fetchall() == [
            ("ana",)
        ]


def test_it_is_served_over_http(db, carts):
    def ask(method, query, body=None, **headers):
        at = f"{server.http_url}/buckets/carts/keys/ana?{query}"
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        with build_opener(ProxyHandler({})).open(
            Request(at, body, headers, method=method)
        ) as reply:
            return reply.status, reply.read(), reply.headers["FacetDB-Context"]

    with db.serve(http_port=0) as server:
        assert ask("PUT", "w=1", b'"tea"', Content_Type="application/json")[0] == 204
        status, body, context = ask("GET", "r=all")
        assert (status, json.loads(body), carts.get("ana").values) == (200, "tea", ["tea"])
        assert ask("DELETE", "w=any", FacetDB_Context=context)[0] == 204
    assert carts.get("ana").values == []


@pytest.mark.parametrize("silent", [False, True], ids=["refusing", "silent"])
def test_info_and_check_go_on_without_the_ring(db, carts, capsys, silent):
    def move(txn):
        bucket = catalog.find(txn, "main", "carts")
        ring = bucket.definition["ring"]
        address = ring["address"] | {"hosts": [away.getsockname()], "timeout": 0.5}
        definition = bucket.definition | {"ring": ring | {"address": address}}
        catalog.save(txn, replace(bucket, definition=definition))

    db.bucket("local").put("ana", 1)
    with socket.socket() as away:
        away.bind(("127.0.0.1", 0))
        if silent:
            away.listen()
        db._runner.write(move)
        assert [(c.records, "cannot be reached" in c.uncounted) for c in db.info().containers] == [
            ({}, True),
            ({"local": 1}, False),
        ]
        for use in lambda: carts.put("ana", 1), lambda: db.sql("FROM carts").fetchall():
            with pytest.raises(facetdb.QuorumNotMet, match="needs 1 of 1 replicas, and 0 answered"):
                use()
        with pytest.raises(SystemExit):
            main(["check", db.name])
    out, err = capsys.readouterr()
    assert out.startswith("carts: was not checked: the ring")
    assert "no damage was found" in err


def test_grants_labels_and_the_audit_log_apply_at_once(target, url):
    with facetdb.open(target) as db:
        context = db.create_bucket("carts", ring=url(), n=1).put("ana", 1)
        db.sql("CREATE USER ana; GRANT SELECT, INSERT ON carts TO ana")
        ana = db.as_user("ana")
        carts = ana.bucket("carts")
        carts.put("ben", 2)
        for use in [
            lambda: carts.put("ana", 2, context),
            lambda: carts.delete("ana", context),
            lambda: ana.drop_bucket("carts"),
            lambda: ana.describe_ring("carts"),
        ]:
            with pytest.raises(AccessDenied):
                use()
        assert ana.sql("SELECT count(*) FROM carts").fetchall() == [(2,)]

        db.sql("LABEL carts AS 'staff'")
        assert (
            carts.get("ana").values == list(carts.keys()) == ana.sql("FROM carts").fetchall() == []
        )
        assert ana.info().containers[0].records == {"carts": 0}
        with pytest.raises(AccessDenied, match="hidden"):
            carts.put("cat", 3)
        db.sql("GRANT LABEL 'staff' TO ana; AUDIT SELECT, INSERT ON carts")
        carts.put("cat", carts.get("ana").values)
        db.sql("REVOKE SELECT ON carts FROM ana")
        with pytest.raises(AccessDenied, match="not been granted SELECT"):
            carts.get("ana")
        events = "SELECT event, count(*) FROM admin.audit WHERE who = 'ana' GROUP BY 1 ORDER BY 1"
        assert db.sql(events).fetchall() == [("read", 1), ("refusal", 6), ("write", 1)]


def test_what_another_process_commits_is_soon_known(target, url):
    with facetdb.open(target) as db, facetdb.open(target) as other:
        db.create_bucket("carts", ring=url(), n=1).put("ana", 1)
        db.sql("CREATE USER ana; GRANT SELECT ON carts TO ana")
        carts = db.as_user("ana").bucket("carts")
        assert carts.get("ana").values == [1]
        other.sql("REVOKE SELECT ON carts FROM ana")
        if not os.path.exists(target):
            threading.Event().wait(permits.FRESH_SECONDS * 1.1)
        with pytest.raises(AccessDenied):
            carts.get("ana")
        other.drop_bucket("carts")
        other.bucket("carts").put("ana", "in the engine")
        if not os.path.exists(target):
            threading.Event().wait(permits.FRESH_SECONDS * 1.1)
        assert db.bucket("carts").get("ana").values == ["in the engine"]


@pytest.mark.parametrize("outage", ["stopped", "stalled"])
def test_the_ring_goes_on_while_postgres_is_away(url, outage, request, monkeypatch):
    cluster = clusters.Cluster.create(fsync="off")
    request.addfinalizer(cluster.__exit__)
    cluster.start()
    relay = Relay(cluster.port)
    request.addfinalizer(relay.close)
    port = relay.port if outage == "stalled" else cluster.port
    with facetdb.open(cluster.url.replace(f":{cluster.port}/", f":{port}/"), timeout=5) as db:
        for name in "carts", "audited":
            db.create_bucket(name, ring=url(), n=1, merge="counter")
        db.sql(
            "CREATE USER ana; GRANT SELECT, INSERT, UPDATE ON carts TO ana; AUDIT ALL ON audited"
        )
        carts, audited = db.as_user("ana").bucket("carts"), db.bucket("audited")
        carts.get("ana")
        audited.get("ana")
        db.sql("FROM admin.audit")
        witness = facetdb.open(":memory:")
        request.addfinalizer(witness.close)
        keyspace = db.describe_ring("audited").url.rpartition("/")[2]
        beside = witness.create_bucket("audited", ring=url(keyspace))

        monkeypatch.setattr(permits, "WAIT_SECONDS", 1)
        cluster.stop() if outage == "stopped" else relay.flowing.clear()
        with ThreadPoolExecutor() as pool:
            try:
                closed = pool.submit(audited.put, "ana", 1)
                for _ in range(30):
                    carts.update("ana", lambda count: count + 1)
                    threading.Event().wait(permits.FRESH_SECONDS / 10)
                got = carts.get("ana")
                assert got.values == [30]
                with pytest.raises(AccessDenied, match="not been granted DELETE"):
                    carts.delete("ana", got.context)
                with pytest.raises(facetdb.Error if outage == "stopped" else StillWaiting):
                    closed.result(None if outage == "stopped" else 0)
                assert beside.get("ana").values == []
            finally:
                cluster.start() if outage == "stopped" else relay.flowing.set()

        def has_recorded_the_refusal():
            refusals = "SELECT who, object FROM admin.audit WHERE event = 'refusal'"
            assert db.sql(refusals).fetchall() == [("ana", "main.carts")]

        eventually(has_recorded_the_refusal, 60)
        db.sql("DROP USER ana")
        monkeypatch.setattr(permits, "WAIT_SECONDS", 60)
        with pytest.raises(AccessDenied, match="dropped"):
            carts.get("ana")
