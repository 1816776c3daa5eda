"""Buckets on real Cassandra nodes that are killed, split apart, and joined by others.

The tests share one ring. The last two make it grow.
"""

import json
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count

import pytest
import trustme
from cassandra import ConsistencyLevel
from cassandra.query import SimpleStatement

import facetdb
from facetdb.cli import main
from tests import rings, servers
from tests.rings import eventually

pytestmark = [pytest.mark.xdist_group("ring"), pytest.mark.timeout(3600)]

PATIENT = {"timeout": 60}
MOST_TOMBSTONES = 2000


@pytest.fixture(scope="module")
def testbed():
    with rings.Testbed(tombstone_failure_threshold=MOST_TOMBSTONES) as running:
        yield running


@pytest.fixture
def ring(testbed):
    """Whole, whatever the test before has done to it."""
    testbed.settle()
    return testbed


@pytest.fixture
def stack(ring):
    with ExitStack() as exits:
        yield exits


@pytest.fixture
def client(ring, stack, request):
    """Gives a bucket in the test's keyspace, as a new process would have it."""
    usual = re.sub(r"\W", "_", request.node.name.removeprefix("test_"))
    usual = f"{usual[:30]}_{usual[-10:]}"

    def connect(*nodes, keyspace=usual, options=None, **arguments):
        db = stack.enter_context(facetdb.open(":memory:"))
        url = ring.url(*nodes, keyspace=keyspace, **PATIENT | (options or {}))
        return db.create_bucket("carts", ring=url, **arguments)

    connect.keyspace = usual
    return connect


def cql(ring, text, node=None):
    with ring.driver(node or ring.nodes[0]) as cluster:
        return cluster.connect().execute(text).all()


def read_one_replica_only(ring, keyspace):
    """A read at r=1 then shows just what its coordinator holds, and repairs nothing."""
    cql(ring, f"ALTER TABLE {keyspace}.carts WITH speculative_retry = 'NONE'")


def holders(ring, keyspace, keys):
    """By a plain driver's reckoning."""
    with ring.driver(ring.nodes[0]) as cluster:
        cluster.schema_metadata_enabled = True
        cluster.connect()
        found = {key: cluster.metadata.get_replicas(keyspace, key.encode()) for key in keys}
    return {key: {host.address for host in hosts} for key, hosts in found.items()}


def adding(item):
    return lambda items: items | {item}


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as exited:
        main(list(arguments))
    out, err = capsys.readouterr()
    assert exited.value.code == 0, err
    return out, err


@contextmanager
def load(*steps):
    """Repeat each step on a thread. It gives a function that waits for so many more of each."""
    done, stop = [0] * len(steps), threading.Event()

    def repeat(at):
        while not stop.is_set():
            steps[at](done[at])
            done[at] += 1

    def goes_on(rounds):
        goals = [each + rounds for each in done]
        servers.until(
            lambda: any(each.done() for each in running) or all(map(int.__ge__, done, goals)), 1800
        )
        for each in running:
            if each.done():
                each.result()

    with ThreadPoolExecutor(len(steps)) as pool:
        running = [pool.submit(repeat, at) for at in range(len(steps))]
        try:
            yield goes_on
        finally:
            stop.set()
    for each in running:
        each.result()


def test_a_log_in_is_needed_and_its_password_never_shows(ring, tmp_path, monkeypatch, capsys):
    path, hosts = tmp_path / "shop.facet", f"{ring.hosts[0]}:{ring.port}"
    with facetdb.open(path) as db:
        with pytest.raises(facetdb.AccessDenied, match="wants a log-in"):
            db.create_bucket("carts", ring=f"cassandra://{hosts}")
        with pytest.raises(facetdb.AccessDenied, match="refused the log-in of facet") as refused:
            db.create_bucket("carts", ring=f"cassandra://facet:not-it@{hosts}")
        assert "not-it" not in str(refused.value)

        monkeypatch.setenv("FACETDB_RING_PASSWORD", rings.PASSWORD)
        by_name = f"cassandra://facet@{hosts}?password_env=FACETDB_RING_PASSWORD&timeout=60"
        db.create_bucket("named", ring=by_name, n=3, r=2, w=2).put("ana", 1)
        db.create_bucket("given", ring=ring.url(**PATIENT), n=3, r=2, w=2).put("ana", 2)
        shown = [db.info(), db.describe_ring("given"), db.bucket("given")]
    shown += [*command(capsys, "ring", str(path), "given"), path.read_bytes()]
    assert "s3cret" not in repr(shown)

    with facetdb.open(path) as db:
        assert [db.bucket(name).get("ana").values for name in ("named", "given")] == [[1], [2]]
    monkeypatch.delenv("FACETDB_RING_PASSWORD")
    with facetdb.open(path) as db, pytest.raises(facetdb.Error, match="FACETDB_RING_PASSWORD"):
        db.bucket("named").get("ana")


def test_tls_verifies_the_nodes(ring, client, tmp_path):
    stranger = tmp_path / "stranger.pem"
    trustme.CA().cert_pem.write_to_path(stranger)
    for options in [
        {"tls": "true"},
        {"tls_ca": stranger},
        {"tls_ca": ring.authority, "tls_name": "other.test"},
    ]:
        with pytest.raises(facetdb.StorageError, match=r"TLS .* failed.*certificate"):
            client(options=options)

    client(options={"tls_ca": ring.authority}).put("ana", b"tea" * 100_000)
    named = client(options={"tls_ca": ring.authority, "tls_name": "ring.test"})
    assert named.get("ana").values == [b"tea" * 100_000]
    links = cql(ring, "SELECT username, ssl_enabled FROM system_views.clients")
    assert (rings.USER, True) in links


def test_overlapping_quorums_are_measured_as_never_stale(ring, capsys):
    options = "--n 3 --r 1,2 --w 1,2 --operations 200 --clients 4 --keys 2 --format jsonl"
    out, err = command(capsys, "consistency", ring.url(**PATIENT), *options.split())
    rows = {(row["r"], row["w"]): row for row in map(json.loads, out.splitlines())}
    for row in rows["1", "1"], rows["2", "2"]:
        assert row["reads"] > row["reads_failed"]
        assert row["writes"] > row["writes_failed"]
    assert rows["2", "2"]["stale_reads"] == rows["2", "2"]["read_your_writes_breaches"] == 0
    [scratch] = re.findall(r"Dropped (\w+)", err)
    assert scratch not in str(cql(ring, "SELECT keyspace_name FROM system_schema.keyspaces"))


def test_reads_get_past_more_tombstones_than_cassandra_allows(ring, stack):
    db = stack.enter_context(facetdb.open(":memory:"))
    carts = db.create_bucket("carts", ring=ring.url(keyspace="graves", **PATIENT))
    carts.put_many({f"key {at}": at for at in range(20)})
    session = stack.enter_context(ring.driver(ring.nodes[0])).connect()

    def bury(key, lanes):
        text = "DELETE FROM graves.carts USING TIMESTAMP 1 WHERE key = %s AND lane IN ({})"
        statement = SimpleStatement(text.format(",".join(lanes)), None, ConsistencyLevel.ALL)
        session.execute(statement, [key])

    step = (1 << 63) // (MOST_TOMBSTONES + 100)
    lanes = [str(lane) for lane in range(1, 1 << 63, step)]
    for at in range(20):
        bury(f"key {at}", lanes[:200])
    assert db.sql("SELECT count(*), sum(value::INT) FROM carts").fetchall() == [(20, 190)]

    bury("key 7", lanes)
    got = carts.get("key 7")
    carts.put("key 7", "new", got.context)
    assert (got.values, carts.get("key 7").values) == ([7], ["new"])
    assert db.sql("SELECT count(*) FROM carts").fetchall() == [(20,)]


def test_both_sides_of_a_partition_take_writes_and_none_is_lost(ring, client, stack, long):
    *majority, minority = ring.nodes
    west, east = (
        client(*majority, n=3, r=1, w=1, merge="set"),
        client(minority, r=1, w=1, merge="set"),
    )
    plain = f"{client.keyspace}.plain"
    cql(
        ring,
        f"CREATE TABLE {plain} (key text PRIMARY KEY, items text) WITH speculative_retry = '50ms'",
    )
    columns = [stack.enter_context(ring.driver(node)).connect() for node in (majority[0], minority)]

    def column(session, level=ConsistencyLevel.ONE):
        text = f"SELECT items FROM {plain} WHERE key = 'ana'"
        rows = session.execute(SimpleStatement(text, consistency_level=level))
        return {item for row in rows for item in json.loads(row.items)}

    def add(side, item):
        (west, east)[side].update("ana", adding(item))
        items = json.dumps(sorted(column(columns[side]) | {item}))
        columns[side].execute(f"UPDATE {plain} SET items = %s WHERE key = 'ana'", [items])
        acknowledged.add(item)

    acknowledged = set()
    for split in range(5 if long else 1):
        west.update("ana", adding("gone"), w="all")
        east.get("ana")
        ring.wires.split(minority)
        east.update("ana", lambda items: items - {"gone"})
        for at in range(200 if long else 30):
            add(at % 2, f"item {split}.{at}")
        assert f"item {split}.0" not in east.merged("ana")
        assert f"item {split}.1" not in west.merged("ana")
        if not split:
            with ThreadPoolExecutor() as pool:
                read = pool.submit(east.get, "ben", r=2).exception
                write = pool.submit(east.put, "ben", "doubtful", w=2).exception
            assert [(e.answered, e.required) for e in (read(), write())] == [(1, 2), (1, 2)]
            assert "needs 2 of 3 replicas, and 1 answered" in str(read())
            assert "may still appear" in str(write())
        ring.settle()

        assert len(west.get("ana", r="all").values) >= 2
        assert west.merged("ana", r="all") == east.merged("ana", r="all") == acknowledged
        assert column(columns[0], ConsistencyLevel.ALL) < acknowledged
    west.update("ana", lambda items: items, r="all", w="all")
    assert len(east.get("ana").values) == 1


def test_a_node_that_hangs_is_passed_over(ring, client):
    carts, keys = client(n=3, r=2, w=2), [f"key {at}" for at in range(8)]
    contexts = {key: carts.put(key, "before") for key in keys}
    carts.get(keys[0])
    ring.nodes[-1].process.send_signal(signal.SIGSTOP)
    try:
        for key in keys:
            carts.put(key, "after", contexts[key])
            assert carts.get(key).values == ["after"]
    finally:
        ring.nodes[-1].process.send_signal(signal.SIGCONT)


@pytest.fixture
def victims(ring, long):
    return ring.nodes if long else ring.nodes[-1:]


def test_a_killed_node_stops_nothing_and_catches_up_by_hints(ring, client, victims, long):
    carts, reader = client(n=3, r=2, w=2), client(r=2, w=2)
    lone = client(keyspace="lone", n=1, options={"timeout": 30})
    rounds, contexts, acknowledged, numbers = 1000 if long else 60, {}, {}, count(1)

    def write(at):
        key, number = f"key {at % 5}", next(numbers)
        contexts[key] = carts.put(key, number, contexts.get(key))
        acknowledged[key] = number

    def read(at):
        floor = acknowledged.get(key := f"key {at % 5}", 0)
        assert max(reader.get(key).values, default=0) >= floor

    for victim in victims:
        missed = {f"missed by {victim.host}: {at}": at for at in range(rounds)}
        held = holders(ring, "lone", [f"{victim.host} {at}" for at in range(40)])
        orphan, hinted, *_ = (key for key, hosts in held.items() if hosts == {victim.host})
        with load(write, read, read) as goes_on:
            goes_on(rounds)
            victim.kill()
            goes_on(rounds)
            carts.put_many(missed)

            with ThreadPoolExecutor() as pool:
                of_all = pool.submit(carts.put, "all", 1, w=3).exception
                of_one = pool.submit(lone.put, orphan, 1, w=1).exception
                pool.submit(lone.put, hinted, "only a hint", w="any").result()
            assert [(e.answered, e.required) for e in (of_all(), of_one())] == [(2, 3), (0, 1)]
        ring.settle()

        read_one_replica_only(ring, client.keyspace)
        alone = client(victim, r=1)

        def has_caught_up(alone=alone, missed=missed, hinted=hinted):
            assert all(alone.get(key).values == [value] for key, value in missed.items())
            assert all(alone.get(key).values == [last] for key, last in acknowledged.items())
            assert lone.get(hinted).values == ["only a hint"]

        eventually(has_caught_up)
        cql(ring, f"ALTER TABLE {client.keyspace}.carts WITH speculative_retry = '50ms'")


def test_without_hints_a_node_catches_up_by_repair(ring, client, long):
    *others, victim = ring.nodes
    carts, keys = (
        client(*others, n=3, r=2, w=2),
        [f"key {at}" for at in range(2000 if long else 40)],
    )
    contexts = {key: carts.put(key, "old", w="all") for key in keys[::2]}
    other = client(*others)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda node: node.tool("disablehandoff"), others))
    victim.kill()
    for key in keys[1:]:
        other.put(key, "new", contexts.get(key))
    other.delete(keys[0], contexts[keys[0]])
    with pytest.raises(facetdb.QuorumNotMet):  # By then no message is still waiting to be sent.
        other.put("last", 1, w="all")
    ring.settle()

    read_one_replica_only(ring, client.keyspace)
    alone = client(victim, r=1)
    assert [alone.get(key).values for key in keys] == [["old"], []] * (len(keys) // 2)
    victim.tool("repair", "--full", client.keyspace)
    assert [alone.get(key).values for key in keys] == [[]] + [["new"]] * (len(keys) - 1)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda node: node.tool("enablehandoff"), others))


def test_a_fourth_node_joins_under_load_and_takes_a_quarter(ring, client, tmp_path, capsys, long):
    path, keys = str(tmp_path / "shop.facet"), [f"key {at}" for at in range(5000 if long else 400)]
    with facetdb.open(path) as db:
        url = ring.url(keyspace=client.keyspace, **PATIENT)
        db.create_bucket("carts", ring=url, n=3).put_many({key: key for key in keys}, w="all")
        assert [node.share for node in db.describe_ring("carts").nodes] == [1, 1, 1]
    before, acknowledged, pause = holders(ring, client.keyspace, keys), {}, threading.Event().wait

    def shopper(name):
        def step(at):
            carts.update(key := f"cart {at % 20}", adding(item := f"{name} {at}"))
            acknowledged.setdefault(key, set()).add(item)
            pause(0.02)  # The new node needs the processor too.

        carts = client(r=2, w=2, merge="set")
        return step

    with load(shopper("ana"), shopper("ben")) as goes_on:
        goes_on(20)
        (fourth := ring.add()).start()
        ring.settle()
        goes_on(40)

    after = holders(ring, client.keyspace, keys)
    moved = [(key, host) for key in keys for host in after[key] - before[key]]
    assert {host for _, host in moved} == {fourth.host}
    assert 0.2 < len(moved) / (3 * len(keys)) < 0.3
    read_one_replica_only(ring, client.keyspace)
    alone, carts = client(fourth, r=1), client(r="all", merge="set")
    assert all(alone.get(key).values == [key] for key, _ in moved)
    assert all(carts.get(key).values == [key] for key in keys)
    assert {key: carts.merged(key) for key in acknowledged} == acknowledged

    out, _ = command(capsys, "ring", path, "carts", "--key", keys[0])
    rows = {row[0].partition(":")[0]: row[1:] for row in map(str.split, out.splitlines()[4:])}
    assert [row[:4] for row in rows.values()] == [["up", "dc1", "rack1", "16"]] * 4
    assert {host for host, row in rows.items() if row[-1] == "yes"} == after[keys[0]]
    shares = {host: float(row[4].rstrip("%")) / 100 for host, row in rows.items()}
    assert sum(shares.values()) == pytest.approx(3, abs=0.01)
    assert shares[fourth.host] == pytest.approx(len(moved) / len(keys), abs=0.06)


def test_two_data_centres_each_keep_their_own_quorum(ring, client, stack, monkeypatch):
    (far := ring.add("dc2")).start()
    ring.settle()
    with pytest.raises(facetdb.InvalidArgument, match=r"as in n=\{'dc1': 3, 'dc2': 1\}"):
        client(n=3)
    with pytest.raises(
        facetdb.InvalidArgument, match="no data centre named 'dc3'; it has dc1, dc2"
    ):
        client(options={"dc": "dc3"})
    n, local = {"dc1": 3, "dc2": 1}, {"r": "local_quorum", "w": "local_quorum", "merge": "set"}
    with pytest.raises(facetdb.InvalidArgument, match="name it with dc="):
        client(n=n, **local)

    db = stack.enter_context(facetdb.open(":memory:"))
    url = ring.url(keyspace=client.keyspace, dc="dc1", **PATIENT)
    near = db.create_bucket("carts", ring=url, n=n, **local)
    monkeypatch.setenv("HERE", "dc2")
    away = client(options={"dc_env": "HERE"}, **local)
    near.update("ana", adding("tea"), w="each_quorum")
    assert away.merged("ana", r="local_one") == {"tea"}

    ring.wires.split(far)
    near.update("ana", adding("cup"))
    away.update("ana", adding("jam"))
    assert (near.merged("ana"), away.merged("ana")) == ({"tea", "cup"}, {"tea", "jam"})
    with pytest.raises(facetdb.QuorumNotMet, match="w='each_quorum'"):
        near.put("ben", [], w="each_quorum")
    ring.settle()
    assert away.merged("ana", r="all") == {"tea", "cup", "jam"}

    far.kill()
    nodes = db.describe_ring("carts").nodes
    assert {(node.dc, node.state) for node in nodes} == {("dc1", "up"), ("dc2", "down")}
    assert nodes[-1].share == 1
    with pytest.raises(facetdb.QuorumNotMet):
        away.get("ana")
