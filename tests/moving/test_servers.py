"""Live sources, played by FacetDB's own server. The real ones are in .ci/test_moving.py."""

import sys
from contextlib import contextmanager

import neo4j
import pymongo
import pytest
from cassandra.cluster import Cluster

import facetdb
from tests.moving import samples
from tests.moving.samples import counts, subjects


@pytest.fixture
def origin():
    with facetdb.open(":memory:") as database:
        yield database


@pytest.fixture
def source(origin):
    return origin.serve()


@contextmanager
def cql_session(server):
    with Cluster(["127.0.0.1"], server.ports["cql"], protocol_version=4) as cluster:
        yield cluster.connect()


def test_keys_keep_their_values_expiry_and_groups(db, clock, origin, source):
    samples.fill_keys(origin.keys)
    origin.keys.with_options(db=3).set("elsewhere", 1)
    db.keys.set("ours", 1)
    report = db.copy_from(source.redis_url.removesuffix("/0"))
    assert counts(report) == {"kv (database 0)": 462, "kv (database 3)": 1}
    assert (report.changed, db.keys.delete("ours")) == ([], 1)
    assert samples.seen_keys(db.keys) == samples.seen_keys(origin.keys)
    clock.advance(5001)
    assert db.keys.exists("brief", "hash") == 1


def test_a_url_with_a_number_leaves_the_other_databases_and_says_so(db, origin, source):
    origin.keys.set("a", 1)
    origin.keys.with_options(db=3).set("b", 1)
    report = db.copy_from(source.redis_url.removesuffix("/0") + "/3")
    assert (db.keys.keys(), db.keys.with_options(db=3).keys()) == ([], [b"b"])
    assert "the database 0, with 1 key" in subjects(report.not_carried)
    assert report.left_behind == []


def test_a_pending_entry_that_was_deleted_is_listed(db, origin, source):
    id_ = origin.keys.xadd("s", {"a": 1})
    origin.keys.xgroup_create("s", "g", "0")
    origin.keys.xreadgroup("g", "ana", {"s": ">"})
    origin.keys.xdel("s", id_)
    assert "1 of the pending entries of 's'" in subjects(db.copy_from(source.redis_url).not_carried)


def test_a_source_that_changes_is_copied_and_reported(db, origin, source):
    origin.keys.mset({"a": 1, "b": 2})
    report = db.copy_from(source.redis_url, progress=lambda *_: origin.keys.delete("a"))
    assert [each[2:] for each in report.copied] == [(2, 1)]
    assert "changed during the copy" in report.changed[0].reason


def test_a_taken_key_refuses_the_whole_copy(db, origin, source):
    origin.keys.mset({f"k{n}": n for n in range(500)})
    db.keys.set("k499", "ours")
    with pytest.raises(facetdb.AlreadyExists, match="the key 'k499' in database 0"):
        db.copy_from(source.redis_url)
    assert (db.keys.keys(), db.keys.get("k499")) == ([b"k499"], b"ours")


def test_collections_keep_their_bytes_options_and_indexes(db, source):
    with pymongo.MongoClient(source.mongo_url) as theirs:
        samples.fill_documents(theirs.shop)
        theirs.other.things.insert_one({})
        report = db.copy_from(source.mongo_url.rstrip("/") + "/shop")
        with pymongo.MongoClient(db.serve().mongo_url) as ours:
            assert samples.seen_documents(ours.shop) == samples.seen_documents(theirs.shop)
    assert counts(report)["shop.orders"] == 1501
    assert (report.changed, subjects(report.not_carried)) == ([], {"the database other"})
    with pytest.raises(facetdb.AlreadyExists, match=r"already has shop\.log, .*Nothing was copied"):
        db.copy_from(source.mongo_url)
    assert db.documents("other").list_collection_names() == []


def test_an_interrupted_copy_leaves_nothing(db, origin, source):
    def interrupt(doing, done, share):
        if doing == "Copying second":
            raise KeyboardInterrupt

    for name in ("first", "second"):
        origin.collection(name).insert_one({})
    with pytest.raises(KeyboardInterrupt):
        db.copy_from(source.mongo_url, progress=interrupt)
    assert db.info().containers == []


def test_a_graph_keeps_its_values_and_indexes(db, source):
    with neo4j.GraphDatabase.driver(source.bolt_url) as theirs:
        samples.fill_graph(theirs)
        report = db.copy_from(source.bolt_url)
        with neo4j.GraphDatabase.driver(db.serve().bolt_url) as ours:
            assert samples.seen_graph(ours) == samples.seen_graph(theirs)
    assert counts(report) == {"graph (nodes)": 1202, "graph (edges)": 1200}
    with pytest.raises(facetdb.AlreadyExists, match="nodes labelled Odd"):
        db.copy_from(source.bolt_url)


def test_an_edge_whose_node_came_too_late_is_listed(db, origin, source):
    def add(doing, done, share):
        if "nodes" in doing:
            origin.cypher("MATCH (a:A) CREATE (a)-[:LATE]->(:B)")

    origin.cypher("CREATE (a:A)-[:SELF]->(a)")
    report = db.copy_from(source.bolt_url, progress=add)
    assert counts(report) == {"graph (nodes)": 1, "graph (edges)": 1}
    assert "1 of the edges of graph (edges)" in subjects(report.left_behind)


def test_rows_keep_each_cell_s_timestamp_and_ttl(db, source):
    with cql_session(source) as theirs:
        samples.fill_rows(theirs, "shop")
        theirs.execute(samples.ONE_ELEMENT.format(ks="shop"))
        report = db.copy_from(f"cassandra://127.0.0.1:{source.ports['cql']}")
        with cql_session(db.serve()) as ours:
            assert samples.seen_rows(ours, "shop") == samples.seen_rows(theirs, "shop")
            assert samples.described(ours, "shop") == samples.described(theirs, "shop")
    assert counts(report) == {
        "shop.Hits": 1,
        "shop.brief": 602,
        "shop.members": 1,
        "shop.rare": 1,
        "shop.visits": 3,
    }
    assert (subjects(report.changed), report.not_carried) == ({"1 of the rows of shop.members"}, [])


def test_a_reader_s_log_in_is_enough_and_no_password_is_shown(db, origin):
    origin.keys.set("k", 1)
    origin.collection("c").insert_one({})
    origin.cypher("CREATE (:N)")
    origin.cql("CREATE TABLE t (k int PRIMARY KEY)")
    origin.sql(
        "CREATE USER reader PASSWORD 'right/s3cret'; GRANT SELECT ON c, t, kv, graph TO reader"
    )
    server = origin.serve()
    for scheme, port in [
        ("redis", server.ports["redis"]),
        ("mongodb", server.ports["mongo"]),
        ("bolt", server.ports["bolt"]),
        ("cassandra", server.ports["cql"]),
    ]:
        url = f"{scheme}://reader:{{}}@127.0.0.1:{port}"
        for password, error in ("wrong-s3cret", "AccessDenied"), ("a/s3cret", "InvalidArgument"):
            with pytest.raises(getattr(facetdb, error)) as raised:
                db.copy_from(url.format(password))
            assert "s3cret" not in str(raised.value)
        report = db.copy_from(url.format("right%2Fs3cret"))
        assert report.copied
        assert "s3cret" not in repr(report)


@pytest.mark.parametrize("scheme", ["redis", "mongodb", "bolt", "cassandra"])
def test_an_unknown_option_is_refused(db, source, scheme):
    with pytest.raises((facetdb.InvalidArgument, facetdb.Unsupported), match="option"):
        db.copy_from(f"{scheme}://127.0.0.1:{source.ports['redis']}/?colour=red")


def test_an_unknown_scheme_and_a_missing_driver_are_named(db, source, monkeypatch):
    with pytest.raises(facetdb.Unsupported, match="from a mysql:// URL; the sources are redis://"):
        db.copy_from("mysql://ana:s3cret@127.0.0.1/shop")
    monkeypatch.setitem(sys.modules, "neo4j", None)
    monkeypatch.delitem(sys.modules, "facetdb.transfer.moving.graph", raising=False)
    with pytest.raises(facetdb.Unsupported, match=r"facetdb\[neo4j\]"):
        db.copy_from(source.bolt_url)


def test_only_an_administrator_may_copy(db, source):
    db.sql("CREATE USER ana PASSWORD 'x'; GRANT ALL ON kv TO ana")
    with pytest.raises(facetdb.AccessDenied):
        db.as_user("ana").copy_from(source.redis_url)
