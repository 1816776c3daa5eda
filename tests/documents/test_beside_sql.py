"""MongoDB's commands and the change feed, beside SQL's types, indexes, views and DDL."""

from datetime import datetime
from decimal import Decimal

import pytest

import facetdb


def test_json_intervals_and_maps_are_read_as_documents(db):
    db.sql("CREATE TABLE t (j JSONB, i INTERVAL, m MAP(INT, JSON), n NUMERIC)")
    db.sql("""INSERT INTO t VALUES ('{"a": [1, 2.5]}', '1 year 2 hours', MAP {1: 'true'}, 1.50)""")
    assert list(db.collection("t").find({"j.a": 2.5})) == [
        {"j": {"a": [1, 2.5]}, "i": "P1YT2H", "m": {"1": True}, "n": Decimal("1.50")}
    ]


def test_an_index_of_a_table_changes_no_answer(db):
    rows = """(1, 1.5, 'a', '2024-01-01', 1), (2, NULL, 'b ', NULL, 1),
        (NULL, -2, NULL, '2024-01-02', 2)"""
    for name in ("plain", "indexed"):
        db.sql(f"CREATE TABLE {name} (i INT, d DECIMAL(4,1), c CHAR(2), t TIMESTAMP(0), k INT)")
        db.sql(f"INSERT INTO {name} VALUES {rows}")
    for columns in ("i DESC", "d", "c", "t", "k, i"):
        db.sql(f"CREATE INDEX ON indexed ({columns})")
    db.sql("CREATE UNIQUE INDEX ON indexed (k) WHERE i > 1")
    operands = [None, 1, 1.5, 1e30, -2, Decimal("1.55"), "a", "b", "b ", datetime(2024, 1, 1)]
    tests = [{op: v} for op in ("$eq", "$gt", "$lte") for v in operands] + [{"$in": []}]
    for wanted in [{name: test} | k for name in "idctk" for test in tests for k in ({}, {"k": 1})]:
        plain, indexed = (list(db.collection(n).find(wanted)) for n in ("plain", "indexed"))
        assert indexed == plain, wanted


def test_views_sequences_and_schemas_are_left_alone(db):
    orders = db.collection("orders")
    orders.insert_one({"_id": 1})
    db.sql("CREATE VIEW v AS SELECT 1 AS one; CREATE SEQUENCE s; CREATE SCHEMA empty")
    assert orders.database.list_collection_names() == ["orders"]
    for name in ("v", "s"):
        with pytest.raises(facetdb.InvalidArgument, match="only SQL can read"):
            db.collection(name).find_one()
        with pytest.raises(facetdb.InvalidArgument, match="not a collection"):
            orders.aggregate([{"$out": name}])
        with pytest.raises(facetdb.InvalidArgument, match="not a collection"):
            orders.rename(name, dropTarget=True)
    for namespace in ("main", "empty"):
        db.collection("x", namespace=namespace).database.command("dropDatabase")
    assert {each.name: each.model for each in db.info().containers} == {
        "empty": "schema",
        "s": "sequence",
        "v": "view",
    }


def test_a_feed_goes_on_across_new_columns_and_says_when_it_cannot(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, a INT, b TEXT)")
    feed = db.changes("t", wait=0)
    db.sql("INSERT INTO t VALUES (1, 2, 'x')")
    db.sql("ALTER TABLE t DROP a; ALTER TABLE t ADD c INT DEFAULT 4")
    db.sql("TRUNCATE t")
    row = {"id": 1, "b": "x", "c": 4}
    assert [(each.before, each.after) for each in feed] == [(None, row), (row, None)]
    db.sql("ALTER TABLE t ALTER c TYPE TEXT")
    with pytest.raises(facetdb.HistoryLost, match="rebuilt"):
        next(feed)
