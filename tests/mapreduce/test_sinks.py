"""Where keys and values go in each model, and that they go all or none."""

import pyarrow as pa
import pytest

import facetdb
from facetdb.core.columns import BIGINT, VARCHAR, Column
from facetdb.sql import sinks
from facetdb.sql.context import Client, Context
from facetdb.sql.unit import Unit

TABLES = {
    "sql": lambda db: db.sql("CREATE TABLE t (word TEXT PRIMARY KEY, n INT)"),
    "hive": lambda db: db.sql("CREATE TABLE t (word STRING, n INT)", dialect="hive"),
    "cql": lambda db: db.cql("CREATE TABLE t (word text PRIMARY KEY, n int)"),
}
MAKERS = [
    pytest.param(make, id=name, marks=[pytest.mark.sqlite] * (name == "hive"))
    for name, make in TABLES.items()
]


def write(db, pairs, into="t", **options):
    job = "SELECT 1", lambda _: pairs, lambda _, values: values
    return db.mapreduce(*job, into=into, **options).rowcount


def rows(db, listed="*", name="t"):
    return db.sql(f"SELECT {listed} FROM {name} ORDER BY ALL").fetchall()


@pytest.mark.parametrize("make", MAKERS)
def test_a_table_is_added_to_replaced_or_left_as_it_was(db, make):
    make(db)
    assert write(db, [("a", 1), ("b", {"N": 2})]) == 2
    assert write(db, [("c", None)]) == 1
    assert rows(db) == [("a", 1), ("b", 2), ("c", None)]
    for wrong in ("many", 2**40, {"m": 1}, (1, 2), {"word": "other"}):
        with pytest.raises(facetdb.Error):
            write(db, [("d", 4), ("e", wrong)], replace=True)
    assert rows(db) == [("a", 1), ("b", 2), ("c", None)]
    write(db, [("a", 9)], replace=True)
    assert rows(db) == [("a", 9)]
    write(db, [], replace=True)
    assert rows(db) == []


def test_columns_are_filled_by_name_or_from_left_to_right(db):
    db.sql("CREATE TABLE t (a TEXT, b INT, c INT, d INT DEFAULT 7)")
    write(db, [(("x", 1), (2, 3)), (("y", 1), {"c": 2})])
    assert rows(db) == [("x", 1, 2, 3), ("y", 1, 2, 7)]
    db.sql("CREATE TABLE named (id SERIAL, value INT[], key TEXT)")
    write(db, [("k", [1, 2])], "named")
    assert rows(db, name="named") == [(1, [1, 2], "k")]
    db.sql("CREATE TABLE nested (a TEXT, b JSONB)")
    write(db, [("k", {"a": 1})], "nested")
    assert rows(db, "a, b->>'a'", "nested") == [("k", "1")]


def test_a_tables_constraints_hold(db):
    db.sql("CREATE TABLE p (id INT PRIMARY KEY)")
    db.sql("CREATE TABLE t (id INT REFERENCES p DEFERRABLE INITIALLY DEFERRED, n INT)")
    with pytest.raises(facetdb.ConstraintViolation):
        write(db, [(1, 1)])
    with pytest.raises(facetdb.ConstraintViolation), db.transaction() as tx:
        write(tx, [(1, 1)])
    with db.transaction() as tx:
        write(tx, [(1, 1)])
        tx.sql("INSERT INTO p VALUES (1)")
    assert rows(db) == [(1, 1)]


def test_a_collection_is_made_and_keeps_its_indexes_when_replaced(db):
    write(db, [(("a", 1), {"n": 1}), ("b", 2), ("b", 2)])
    found = db.collection("t").find({}, {"_id": 0})
    assert list(found) == [{"key": "b", "value": 2}] * 2 + [{"key": ["a", 1], "value": {"n": 1}}]
    write(db, [("a", 1)], replace=True)
    db.collection("t").create_index("key", unique=True)
    with pytest.raises(facetdb.DuplicateKey):
        write(db, [("c", 1), ("c", 2)], replace=True)
    with pytest.raises(facetdb.Error):
        write(db, [("c", 1), ("d", object)])
    assert rows(db, "key, value") == [("a", 1)]


def test_a_job_that_replaces_its_source_loses_no_write(db):
    write(db, [("a", 1)])
    added = []

    def meddle(progress):
        if progress.stage == "reduce" and not added:
            added.append(db.collection("t").insert_one({"key": "a", "value": 10}))

    job = lambda each: [(each["key"], each["value"])], lambda _, values: sum(values)
    db.mapreduce("t", *job, into="t", replace=True, progress=meddle)
    assert rows(db, "key, value") == [("a", 11)]


def test_a_wide_table_takes_dicts_of_cells(db):
    table = db.create_wide("t", {"f": {}})
    write(db, [("r", {"f:n": 1, b"f:b": b"\xff"}), (2, {"f:n": "x"})])
    assert dict(table.scan()) == {b"r": {b"f:n": b"1", b"f:b": b"\xff"}, b"2": {b"f:n": b"x"}}
    write(db, [("r", {"f:m": [1]})], replace=True)
    for wrong in (1, {"n": 1}, {"g:n": 1}):
        with pytest.raises(facetdb.Error):
            write(db, [("a", {"f:n": 1}), ("b", wrong)])
    assert dict(table.scan()) == {b"r": {b"f:m": b"[1]"}}


def test_strings_take_one_value_for_each_key(db):
    write(db, [("a", 1), ("b", {"n": 1})], "kv.strings")
    for wrong in ([("c", 1), ("c", 2)], [("c", 1), ("d", None)]):
        with pytest.raises(facetdb.InvalidArgument):
            write(db, wrong, "kv.strings")
    assert db.keys.mget("a", "b", "c") == [b"1", b'{"n":1}', None]


def test_other_targets_are_refused_before_the_job_runs(db):
    db.sql("CREATE VIEW v AS SELECT 1 AS n; CREATE SEQUENCE s")
    db.documents().create_collection("few", viewOn="c", pipeline=[])
    for into in ("v", "s", "few", "kv.hashes", "graph.Person"):
        with pytest.raises(facetdb.Unsupported, match=into):
            db.mapreduce("SELECT 1", lambda _: 1 / 0, max, into=into)
    with pytest.raises(facetdb.Unsupported, match="replace"):
        write(db, [], "kv.strings", replace=True)


@pytest.mark.parametrize("make", MAKERS)
def test_a_user_writes_only_as_granted(db, make):
    make(db)
    db.sql("CREATE USER ana; GRANT INSERT, UPDATE ON t TO ana")
    ana = db.as_user("ana")
    write(ana, [("a", 1)])
    for into, replace in [("t", True), ("new", False), ("kv.strings", False)]:
        with pytest.raises(facetdb.AccessDenied):
            write(ana, [("b", 1)], into, replace=replace)
    db.sql("GRANT SELECT, DELETE ON t TO ana; LABEL t.n AS 'hr'")
    with pytest.raises(facetdb.AccessDenied):
        write(ana, [("b", 1)], replace=True)
    assert rows(db) == [("a", 1)]


def test_rows_and_arrow_are_matched_by_name(db):
    TABLES["sql"](db)
    columns = [Column("N", BIGINT), Column("word", VARCHAR)]
    batches = [[(1, "a")], pa.table({"x": [2], "y": ["b"]}), []]
    count = db._runner.write(
        lambda txn: sinks.write(Context(txn, Client(), Unit()), "t", columns, batches)
    )
    assert (count, rows(db)) == (2, [("a", 1), ("b", 2)])
