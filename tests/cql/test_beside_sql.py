"""A CQL table as SQL, MongoDB, export, backup and the change feed see it."""

import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import facetdb
from facetdb.sql.reading import mirror

AT = datetime(2026, 5, 1, tzinfo=UTC)


@pytest.fixture(autouse=True)
def orders(db):
    db.cql("""
        CREATE TYPE address (city text, zip int);
        CREATE TABLE orders (who text, at timestamp, tier text STATIC, total decimal,
            items map<text, int>, ship frozen<address>, PRIMARY KEY (who, at));
        CREATE INDEX by_ship ON orders (ship);
        INSERT INTO orders (who, at, tier, total, items, ship)
            VALUES ('ALFKI', '2026-05-01', 'gold', 42.50, {'tea': 2}, {city: 'Berlin'});
        INSERT INTO orders (who, at, total) VALUES ('ALFKI', '2026-06-01', 7) USING TTL 60;
        INSERT INTO orders (who, tier) VALUES ('BONAP', 'new')
    """)


def test_it_joins_with_other_models(db):
    db.collection("customers").insert_many([{"_id": "ALFKI", "n": 1}, {"_id": "BONAP", "n": 2}])
    assert db.sql("""
        SELECT n, tier, sum(total), max(ship.city), max(items['tea'])
        FROM orders JOIN customers ON _id = who GROUP BY ALL ORDER BY n
    """).fetchall() == [(1, "gold", Decimal("49.50"), "Berlin", 2), (2, "new", None, None, None)]
    stage = {"from": "orders", "localField": "_id", "foreignField": "who", "as": "orders"}
    found = db.collection("customers").aggregate([{"$lookup": stage}])
    assert [len(each["orders"]) for each in found] == [2, 1]


def test_its_index_is_dropped_in_cql(db):
    with pytest.raises(facetdb.errors.Unsupported, match="use DROP INDEX in CQL"):
        db.sql("DROP INDEX IF EXISTS by_ship")


def test_the_key_narrows_a_query(db):
    query = "SELECT total FROM orders WHERE who = 'ALFKI' AND at <= ?"
    assert db.sql(query, [AT]).fetchall() == [(Decimal("42.50"),)]
    assert "1 row fetched" in str(db.sql(f"EXPLAIN {query}", [AT]).fetchall())
    assert db.sql("SELECT * FROM orders WHERE who = ''").fetchall() == []


def test_the_catalog_lists_its_types(db):
    listed = "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = ?"
    assert dict(db.sql(listed, ["orders"]))["at"] == "timestamp with time zone"
    indexes = db.sql("SELECT indexname FROM pg_indexes WHERE tablename = 'orders'")
    assert indexes.fetchall() == [("by_ship",)]


def test_sql_does_not_write_it_and_cql_reads_only_its_own(db):
    with pytest.raises(facetdb.Unsupported, match="orders is a CQL table"):
        db.sql("DELETE FROM orders")
    db.sql("CREATE TABLE plain (k int PRIMARY KEY); DROP TABLE orders")
    with pytest.raises(facetdb.InvalidArgument, match="plain is a table, not a CQL table"):
        db.cql("SELECT * FROM plain")


def test_dropping_a_keyspace_spares_the_other_models(db):
    db.collection("customers").insert_one({"_id": "ALFKI"})
    db.cql("DROP KEYSPACE main")
    assert [each.name for each in db.info().containers] == ["customers"]


def test_columns_that_differ_only_in_case(db):
    db.cql("""CREATE TABLE t (a int PRIMARY KEY, "A" int); INSERT INTO t (a, "A") VALUES (1, 2)""")
    assert db.sql("SELECT a, a_ FROM t").fetchall() == [(1, 2)]


def test_the_mirror_s_files_follow_static_columns_and_expiry(target, clock, monkeypatch):
    monkeypatch.setattr(mirror, "MEMORY_ROWS", 20)
    totals = "SELECT count(*), count(v), sum(s) FROM t"
    with facetdb.open(target, clock=clock) as db:
        db.cql("CREATE TABLE t (k int, c int, s int STATIC, v int, PRIMARY KEY (k, c))")
        db.cql("UPDATE t SET s = 1, v = 1 WHERE k IN ? AND c IN ?", [range(20), range(5)])
        db.cql("UPDATE t USING TTL 10 SET s = 2 WHERE k = 0")
        db.cql("INSERT INTO t (k, c) VALUES (1, 9) USING TTL 30")
        db.cql("UPDATE t USING TTL 20 SET v = 1 WHERE k = 1 AND c = 9")
        assert db.sql(totals).fetchone() == (101, 101, 106)
        assert "Parquet" in str(db.sql(f"EXPLAIN {totals}").fetchall())
        db.cql("UPDATE t SET s = 3 WHERE k = 2; DELETE FROM t WHERE k = 3 AND c >= 0")
        clock.advance(10)
        assert db.sql(totals).fetchone() == (97, 96, 102)
    clock.advance(10)
    with facetdb.open(target, clock=clock) as db:
        assert db.sql(totals).fetchone() == (97, 95, 102)
        clock.advance(10)
        assert db.sql(totals).fetchone() == (96, 95, 101)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "ejson"])
def test_a_time_is_exported_to_the_microsecond(db, tmp_path, suffix):
    db.cql("CREATE TABLE t (at time PRIMARY KEY); INSERT INTO t (at) VALUES ('01:02:03.456789123')")
    db.export_file("t", path := tmp_path / f"t.{suffix}")
    assert re.findall(r"01:02:03\.\d+", path.read_text()) == ["01:02:03.456789"]


def test_export_backup_and_the_feed(db, clock, tmp_path):
    feed = db.changes("orders")
    db.cql("UPDATE orders SET total = 1 WHERE who = 'ALFKI' AND at = ?", [AT])
    db.cql("UPDATE orders SET tier = 'old' WHERE who = 'BONAP'")
    db.cql("DELETE FROM orders WHERE who = 'ALFKI' AND at > ?", [AT])
    assert [(c.operation, c.key["who"], c.key["at"] and c.key["at"].month) for c in feed] == [
        ("update", "ALFKI", 5),
        ("update", "BONAP", None),
        ("delete", "ALFKI", 6),
    ]
    for suffix in "csv", "jsonl", "parquet":
        assert db.export_file("orders", tmp_path / f"orders.{suffix}").records == 2
    db.backup(tmp_path / "copy.facet")
    with facetdb.open(tmp_path / "copy.facet", clock=clock) as copy:
        query = "SELECT * FROM orders WHERE ship = {city: 'Berlin'}"
        assert copy.cql(query).fetchall() == db.cql(query).fetchall() != []


def test_what_sql_s_types_cannot_hold_is_named(db, tmp_path):
    db.cql("CREATE TABLE odd (k int PRIMARY KEY, clock time, x decimal, n varint)")
    db.cql(f"INSERT INTO odd (k, clock, x, n) VALUES (1, '01:02:03.000000004', 1e3, {10**90})")
    with pytest.raises(facetdb.QueryError, match="Arrow cannot hold the column n"):
        db.cql("SELECT n FROM odd").arrow()
    notes = db.export_file("odd", path := tmp_path / "odd.parquet").notes
    assert notes == ("nanoseconds are cut off in clock; a .cql file keeps them",)
    db.import_files(path, "back", types={"n": "VARCHAR"})
    assert db.sql("SELECT x, n FROM back").fetchall() == [(1000, str(10**90))]
