"""Names, the access gate, and the reclaiming of what is dropped or abandoned."""

import pytest

import facetdb
from facetdb.core import catalog, layout, reclaim, staging
from facetdb.core.columns import BIGINT, Column
from facetdb.models.tables import lifecycle
from tests.security.users import user


def stored_keys(db):
    start = layout.owner_range(0)[1]
    return db._runner.read(lambda txn: sum(1 for _ in txn.scan(start, b"\xff")))


def test_names_are_unique_ignoring_case_and_across_models(db):
    db.collection("Orders").insert_one({})
    with pytest.raises(facetdb.AlreadyExists, match="Orders already exists, as a collection"):
        db.sql("CREATE TABLE orders (a INT)")
    with pytest.raises(facetdb.AlreadyExists):
        db.collection("orders").insert_one({})
    db.collection("orders").drop()
    with pytest.raises(facetdb.InvalidArgument, match="a collection, not a wide table"):
        db.wide("Orders").row("a")
    assert db.sql("SELECT count(*) FROM ORDERS").fetchone() == (1,)


def test_a_namespace_has_one_spelling(db):
    db.collection("a", "Shop").insert_one({})
    db.sql("CREATE TABLE shop.b (n INT)")
    assert ("Shop", "b", "table") in db.sql("SHOW TABLES").fetchall()
    with pytest.raises(facetdb.AlreadyExists, match="namespace Shop"):
        db.collection("c", "SHOP").insert_one({})


@pytest.mark.parametrize("namespace", ["kv", "Graph", "", "pg_catalog", "x" * 256])
def test_reserved_and_malformed_namespaces_are_refused(db, namespace):
    with pytest.raises(facetdb.InvalidArgument):
        db.create_wide("t", {"f": {}}, namespace)


def test_a_dropped_container_is_reclaimed_in_bounded_steps_with_its_mirror(db):
    things = db.collection("things")
    things.insert_many({"n": n} for n in range(12_000))
    things.create_index("n")
    db.sql("SELECT count(*) FROM things")
    assert list(db._store.cache_folder.rglob("*.parquet"))
    things.drop()
    left = stored_keys(db)
    assert reclaim.step(db._store)
    assert 0 < left - stored_keys(db) < 6000
    db.reclaim()
    assert stored_keys(db) == 0
    assert not list(db._store.cache_folder.rglob("*.parquet"))


def test_a_staged_container_is_unseen_and_goes_when_its_lease_ends(db, clock):
    name = staging.new_name()

    def stage(txn):
        lifecycle.create(txn, catalog.STAGING, name, [Column("a", BIGINT)]).add(txn, [{"a": 1}])
        staging.renew(txn, name)

    db._runner.write(stage)
    assert {row[0] for row in db.sql("SHOW TABLES")} == {"kv", "rdf"}
    db.reclaim()
    assert stored_keys(db) == 1
    clock.advance(3601)
    db.reclaim()
    assert stored_keys(db) == 0
    with pytest.raises(facetdb.NotFound, match="reclaimed"):
        db._runner.write(lambda txn: staging.publish(txn, name, "main", "t"))


def test_check_finds_keys_that_belong_to_nothing(new_db):
    with new_db() as db:
        db._runner.write(lambda txn: txn.put(layout.space(99, 0), b""))
        assert db.check() == ["catalog: there are keys under id 99, which belongs to nothing"]


READS = [
    lambda db: db.keys.get("k"),
    lambda db: db.keys.hgetall("h"),
    lambda db: db.collection("c").find_one({"_id": 1}),
    lambda db: list(db.collection("c").find()),
    lambda db: db.wide("w").row("r"),
    lambda db: list(db.wide("w").scan()),
    lambda db: db.graph.find_node("N"),
    lambda db: db.changes("t"),
    lambda db: list(db.graph.edges()),
    lambda db: db.sql("SELECT n FROM t WHERE id = 1"),
    *(
        lambda db, name=name: db.sql(f"FROM {name}")
        for name in ["t", "c", "w", "graph.N", "kv.strings"]
    ),
]
WRITES = [
    lambda db: db.keys.set("k", 2),
    lambda db: db.keys.delete("k"),
    lambda db: db.collection("c").insert_one({}),
    lambda db: db.collection("c").update_many({}, {"$set": {"a": 1}}),
    lambda db: db.collection("c").delete_many({}),
    lambda db: db.collection("c").create_index("a"),
    lambda db: db.collection("c").drop(),
    lambda db: db.wide("w").put("r", {"f:q": "v"}),
    lambda db: db.wide("w").delete("r"),
    lambda db: db.graph.add_node("N"),
    lambda db: db.graph.delete_node(1),
    lambda db: db.sql("INSERT INTO t VALUES (2, 2)"),
    lambda db: db.sql("INSERT INTO t SELECT 2, 2"),
    lambda db: db.sql("UPDATE t SET n = 2 WHERE id = 1"),
    lambda db: db.sql("UPDATE t SET n = 2"),
    lambda db: db.sql("DELETE FROM t"),
    lambda db: db.sql("CREATE TABLE u (a INT)"),
    lambda db: db.sql("DROP TABLE t"),
    lambda db: db.unwatch("t"),
]


def test_every_model_passes_through_the_gate(db):
    db.keys.set("k", 1)
    db.collection("c").insert_one({"_id": 1})
    db.create_wide("w", {"f": {}}).put("r", {"f:q": "v"})
    db.graph.add_node("N")
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 1)")
    stranger, reader = user(db), user(db, "SELECT ON ALL SCHEMAS")
    for use in READS:
        use(reader)
        with pytest.raises(facetdb.AccessDenied):
            use(stranger)
    for use in WRITES:
        with pytest.raises(facetdb.AccessDenied):
            use(reader)
    assert stranger.sql("SHOW TABLES").fetchall() == []
