"""Sync, with a side that is open here and with one that is served."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

import pytest

import facetdb
from facetdb.core import catalog, values
from facetdb.models.buckets import exchange, states, store
from facetdb.models.buckets.definition import MODEL, Definition
from facetdb.server import logins
from facetdb.transfer import served, sync
from tests.buckets.sides import Cut, Failing, everything
from tests.cli.conftest import facetdb_command as facetdb_command
from tests.security.users import user
from tests.servers import certify

ALL_FOUR = "SELECT, INSERT, UPDATE, DELETE"


@pytest.fixture
def other(new_db):
    with new_db() as database:
        yield database
        assert database.check() == []


@pytest.fixture
def url(other):
    with other.serve(http_port=0) as server:
        yield server.http_url


@pytest.fixture(params=["open", "served"])
def there(request, other):
    return other if request.param == "open" else request.getfixturevalue("url")


def test_differences_move_both_ways_and_conflicts_become_siblings(db, other, there):
    ours, theirs = db.create_bucket("b", merge="set", max_siblings=2), other.bucket("b")
    ours.put_many({key: [0] for key in ("same", "ours", "theirs", "both", "gone")})
    assert facetdb.sync(db, there, "b")[:2] == (5, 0)
    for bucket, key in [(ours, "ours"), (ours, "both"), (theirs, "both"), (theirs, "theirs")]:
        bucket.update(key, lambda items, n=1 + (bucket is theirs): items | {n})
    theirs.delete("gone", theirs.get("gone").context)
    assert facetdb.sync(db, there, "b")[:2] == (2, 3)
    assert everything(db) == everything(other)
    merged = {key: theirs.merged(key) for key in everything(db)}
    assert merged == {"same": {0}, "ours": {0, 1}, "theirs": {0, 2}, "both": {0, 1, 2}}
    with pytest.raises(facetdb.TooManySiblings):
        theirs.put("both", [3])
    assert facetdb.sync(there, db, "b") == (0, 0, 0)


def test_a_value_moves_only_to_a_side_that_has_not_heard_of_it(db, other, there):
    db.bucket("b").put("k", bytes(100_000))
    assert 100_000 < facetdb.sync(there, db, "b").size < 100_100
    other.bucket("b").put("k", "small", other.bucket("b").get("k").context)
    assert facetdb.sync(db, there, "b") == (0, 1, pytest.approx(40, abs=10))


def test_any_names_and_crowded_leaves_in_small_batches(db, other, there, monkeypatch):
    for module in (exchange, sync):
        monkeypatch.setattr(module, "BATCH_KEYS", 7)
        monkeypatch.setattr(module, "MAX_NODES", 2)
    monkeypatch.setattr(store, "leaf_of", lambda key: sum(key.encode()) % 5 * 32767)
    name, keys = "a/b ?é%41", [f"{'é' * (n % 2 * 500)}\n{n}" for n in range(150)]
    db.bucket(name, "x&y").put_many(dict.fromkeys(keys[:100], "ours"))
    other.bucket(name, "x&y").put_many(dict.fromkeys(keys[50:], "theirs"))
    assert facetdb.sync(db, there, name, namespace="x&y")[:2] == (100, 100)
    for each in (db, other):
        counts = [len(each.bucket(name, "x&y").get(key).values) for key in keys]
        assert (counts, each.check()) == ([1] * 50 + [2] * 50 + [1] * 50, [])
        each.drop_bucket(name, "x&y")


def test_little_is_said_about_what_is_the_same(db, other, url, monkeypatch):
    def counted(self, path, arguments):
        response, body = post(self, path, arguments)
        sizes.append(len(values.encode(arguments)) + len(body))
        return response, body

    sizes, post = [], served.Served._post
    monkeypatch.setattr(served.Served, "_post", counted)
    db.bucket("b").put_many({f"key{n}": bytes(100) for n in range(6000)})
    first = facetdb.sync(db, url, "b")
    assert (first.sent, len(sizes) < 10) == (6000, True)
    sizes.clear()
    other.bucket("b").put("key7", "new")
    assert facetdb.sync(db, url, "b")[:2] == (0, 1)
    assert sum(sizes) < first.size / 300


def test_a_sync_that_is_cut_keeps_what_moved_and_goes_on(db, other, monkeypatch):
    monkeypatch.setattr(exchange, "BATCH_BYTES", 200)
    db.bucket("b").put_many({str(n): "ours" for n in range(40)})
    other.bucket("b").put_many({str(n): "theirs" for n in range(20, 60)})
    held = []
    for steps in count(1):
        with suppress(Cut):
            left = [steps]
            sync.sync(Failing(db, left), Failing(other, left), "main", "b")
            break
        held.append(sum(len(found) for each in (db, other) for found in everything(each).values()))
    assert held == sorted(held)
    assert len(set(held)) > 3
    assert everything(db) == everything(other)
    assert sum(map(len, everything(db).values())) == 80


def test_writers_go_on_meanwhile(db, other, there):
    def write(each):
        for n in range(60):
            each.bucket("b").update(str(n % 6), lambda total: total + 1)

    for each in (db, other):
        each.create_bucket("b", merge="counter")
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write, each) for each in (db, other)]
        while not all(each.done() for each in writers):
            facetdb.sync(db, there, "b")
    assert [each.result() for each in writers] == [None, None]
    facetdb.sync(db, there, "b")
    assert {each.bucket("b").merged(key) for each in (db, other) for key in "012345"} == {20}


def test_what_cannot_be_synced_is_refused_by_name(db, other, there, tmp_path):
    db.bucket("b").put("k", 1)
    other.bucket("its").put("k", 1)
    other.collection("b").insert_one({})
    for first, name, kind, said in [
        (db, "bb", facetdb.NotFound, "has a bucket named bb"),
        (db, "b", facetdb.InvalidArgument, "is a collection, not a bucket"),
        (other, "its", facetdb.InvalidArgument, "are the same database"),
        (tmp_path / "typo.facet", "its", facetdb.NotFound, "typo"),
        (None, "its", facetdb.InvalidArgument, "a side of a sync"),
    ]:
        with pytest.raises(kind, match=said):
            facetdb.sync(first, there, name)
    assert not (tmp_path / "typo.facet").exists()
    assert {"bb", "its"}.isdisjoint(each.name for each in db.info().containers)


def test_a_bucket_on_a_ring_is_refused_before_anything_is_made(db, new_db):
    definition = Definition(ring={})._asdict()
    with new_db() as far, far.serve(http_port=0) as server:
        far._runner.write(lambda txn: catalog.create(txn, "main", "b", MODEL, definition))
        for sides in [(db, far), (far, db), (db, server.http_url)]:
            with pytest.raises(facetdb.Unsupported, match="b is on a Cassandra ring"):
                facetdb.sync(*sides, "b")
    assert "b" not in [each.name for each in db.info().containers]


def test_it_needs_every_grant_and_nothing_hidden(db, other):
    db.bucket("b").put("k", 1)
    with pytest.raises(facetdb.AccessDenied, match="ALL"):
        facetdb.sync(db, user(other, f"{ALL_FOUR} ON SCHEMA main"), "b")
    other.bucket("b").put("k", 2)
    for lacking in ALL_FOUR.split(", "):
        granted = ", ".join(set(ALL_FOUR.split(", ")) - {lacking})
        with pytest.raises(facetdb.AccessDenied, match=lacking):
            facetdb.sync(db, user(other, f"{granted} ON b"), "b")
    other.sql("LABEL b AS 'pii'")
    with pytest.raises(facetdb.AccessDenied, match="hidden"):
        facetdb.sync(user(other, f"{ALL_FOUR} ON b"), db, "b")
    assert (everything(db), everything(other)) == ({"k": [1]}, {"k": [2]})
    assert facetdb.sync(db, user(other, f"{ALL_FOUR} ON b", labels=["pii"]), "b")[:2] == (1, 1)


def test_a_login_over_verified_tls(db, other, tmp_path, monkeypatch):
    monkeypatch.setattr(logins, "FIRST_PAUSE", 0)
    other.bucket("b").put("k", 1)
    other.sql(f"CREATE USER ana PASSWORD 'sé:cret'; GRANT {ALL_FOUR} ON b TO ana")
    files = certify(tmp_path, "127.0.0.1")
    (tmp_path / "another").mkdir()
    with other.serve(http_port=0, **files.options) as server:
        host, right = (
            f"127.0.0.1:{server.ports['http']}",
            {"password": "sé:cret", "ca_file": files.ca},
        )
        for url, options, kind, said in [
            (f"https://ana@{host}", {"ca_file": None}, facetdb.StorageError, "not trusted"),
            (f"https://ana@{host}", {"ca_file": tmp_path}, facetdb.InvalidArgument, "cannot read"),
            (f"https://ana@{host}", {"password": "crete"}, facetdb.AccessDenied, "is wrong"),
            (f"https://ana@{host}", {"password": None}, facetdb.InvalidArgument, "needs a pass"),
            (f"https://{host}", {}, facetdb.AccessDenied, "name in the URL"),
            (f"https://ana:secret@{host}", {}, facetdb.InvalidArgument, "does not belong"),
            (f"https://ana:12/secret@{host}", {}, facetdb.InvalidArgument, "is written"),
            (f"https://{host}?password=secret", {}, facetdb.InvalidArgument, "is written"),
            (f"http://ana@{host}", {}, facetdb.StorageError, "cannot reach"),
        ]:
            with pytest.raises(kind, match=said) as refused:
                facetdb.sync(db, url, "b", **right | options)
            assert "cret" not in str(refused.value)
        assert facetdb.sync(db, f"https://ana@{host}/", "b", **right)[:2] == (0, 1)


def test_a_certificate_for_another_name_is_not_trusted(db, other, tmp_path):
    files = certify(tmp_path, "localhost")
    with other.serve(http_port=0, **files.options) as server:
        url = f"https://127.0.0.1:{server.ports['http']}"
        with pytest.raises(facetdb.StorageError, match="not trusted"):
            facetdb.sync(db, url, "b", ca_file=files.ca)


def test_plain_text_beyond_loopback_must_be_asked_for(db, url, monkeypatch):
    db.bucket("b").put("k", 1)
    monkeypatch.setattr(served, "_is_loopback", lambda host: False)
    with pytest.raises(facetdb.InvalidArgument, match="plain text"):
        facetdb.sync(db, url, "b")
    assert facetdb.sync(db, url, "b", private_network=True).sent == 1


@contextmanager
def answering(answer):
    """A server that hangs up after each answer, and the paths that it was asked for."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            asked.append(self.path)
            status, body = answer(self.path, self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response_only(status)
            self.send_header("Content-Type", exchange.MEDIA_TYPE)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)
            self.close_connection = True

    asked = []
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (307, b"", "redirect, which is not followed"),
        (200, b"<html>", "not that of a FacetDB server"),
        (200, values.encode(7), "not that of a FacetDB server"),
        (502, b"<html>", "status 502"),
    ],
)
def test_another_kind_of_server_gets_one_request(db, status, body, said):
    db.bucket("b").put("k", 1)
    with answering(lambda *_: (status, body)) as (url, asked):
        with pytest.raises(facetdb.StorageError, match=said):
            facetdb.sync(db, url, "b")
        assert len(asked) == 1


def test_a_connection_that_the_server_closed_is_made_again(db, other):
    def answer(path, body):
        step = path.partition("?")[0].rpartition("/")[2]
        side = sync.Opened(other._runner)
        return 200, values.encode(side.take(step, "main", "b", values.decode(body)))

    db.bucket("b").put("k", 1)
    with answering(answer) as (url, _):
        assert facetdb.sync(db, url, "b").sent == 1


SOUND = states.decode(values.encode([{1: 1}, [[1, values.encode(["v"])]]])).encode()
DAMAGED = [
    *(SOUND[:at] for at in range(len(SOUND))),
    *(values.encode([clock, []]) for clock in ({1: 0}, {-1: 1}, {1: 1 << 62}, {"1": 1}, [1])),
    *(values.encode([{1: 1, 2: 1}, [[n, b"\x91\1"] for n in ns]]) for ns in ([2, 1], [1, 1], [3])),
    *(values.encode([{1: 1}, [[1, values.encode(c)]]]) for c in ([], [None], [{1: 2}], "ab")),
]


def test_a_malformed_step_changes_nothing(db):
    db.create_bucket("b")
    steps = [("absorb", [[["sound", SOUND], ["k", each]]]) for each in DAMAGED]
    steps += [("absorb", [each]) for each in ([["", SOUND]], [["k", SOUND]] * 2, [1], "k")]
    steps += [("children", each) for each in ([1, [0]], [17, [0]], [0, [1]], [6, [2, 1]], [0], 7)]
    steps += [("within", [6, ["0"], None]), ("within", [6, [0], ""]), ("states", [[1]])]
    steps += [("create", [1, None]), ("create", [9, "last"]), ("mark", [bytes(99)])]
    for step, arguments in steps:
        with pytest.raises(facetdb.InvalidArgument):
            sync.Opened(db._runner).take(step, "main", "b", arguments)
    assert everything(db) == {}
    assert sync.Opened(db._runner).take("absorb", "main", "b", [[["k", SOUND]]]) == 1


def test_the_command(facetdb_command, target, other, url, tmp_path, monkeypatch):
    monkeypatch.setattr(logins, "FIRST_PAUSE", 0)
    other.bucket("b", "shop").put_many({"ana": 1, "bo": 2})
    other.sql("CREATE USER root PASSWORD 'secret' SUPERUSER")
    url, laptop = url.replace("//", "//root@"), tmp_path / "laptop.facet"
    bucket = "--bucket", "b", "--namespace", "shop"
    (tmp_path / "password").write_text("secret\n")
    (tmp_path / "key").write_text("hex:" + "ab" * 32)
    monkeypatch.setenv("FACETDB_PASSWORD", "secret")
    assert (facetdb_command("sync", laptop, url, *bucket).status, laptop.exists()) == (1, False)
    keyed = *bucket, "--key-file", tmp_path / "key"
    refused = facetdb_command("sync", laptop, url.replace("root", "eve"), *keyed, "--create")
    assert (refused.status, list(tmp_path.glob("laptop*"))) == (1, [])
    done = facetdb_command("sync", laptop, url, *keyed, "--create")
    assert (done.status, done.out) == (0, "")
    assert done.err.startswith("Synced b: 0 keys sent, 2 keys received, ")
    assert (
        "2 keys sent" in facetdb_command("sync", laptop, target, *keyed, "--create", "--plain").err
    )
    monkeypatch.setenv("FACETDB_PASSWORD", "wrong")
    assert facetdb_command("sync", target, url, *bucket).status == 1
    for option in ("--password-file", "--second-password-file"):
        assert (
            facetdb_command("sync", target, url, *bucket, option, tmp_path / "password").status == 0
        )
    second_key = "--second-key-file", tmp_path / "key"
    assert facetdb_command("sync", target, laptop, *bucket, *second_key).status == 0
    for arguments, said in [
        ((target, target), "same database"),
        ((target, url.replace("@", ":secret@")), "does not belong"),
        ((target, url, "--password-file", "secret"), "cannot read"),
    ]:
        failed = facetdb_command("sync", *arguments, *bucket)
        assert (failed.status, said in failed.err, "secret" in failed.err) == (1, True, False)
