"""What a job's source means, and the records that it gives."""

import gzip
from datetime import datetime
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import facetdb


def records(db, source, **options):
    found = db.mapreduce(source, lambda each: [(repr(each), each)], lambda _, all: all, **options)
    return [record for _, record in found]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (here := tmp_path / "in").mkdir()
    monkeypatch.chdir(here)
    return here


def test_a_collection_gives_its_documents_as_they_are_stored(db):
    documents = [{"_id": 1, "v": "text"}, {"_id": 2, "v": [Decimal("1.50")], "V": datetime.min}]
    db.collection("mixed").insert_many(documents)
    assert records(db, "mixed") == records(db, "MAIN.Mixed") == documents


def test_every_model_and_both_kinds_of_view_can_be_read(db):
    db.sql("CREATE TABLE t (n INT); INSERT INTO t VALUES (1); CREATE VIEW v AS SELECT n FROM t")
    db.keys.set("k", "v")
    db.collection("c").insert_many([{"_id": 1}, {"_id": 2}])
    db.documents().create_collection("few", viewOn="c", pipeline=[{"$limit": 1}])
    assert records(db, "t") == records(db, "v") == [{"n": 1}]
    assert records(db, "kv.strings") == [{"key": "k", "value": "v", "expires_at": None}]
    assert records(db, "few") == [{"_id": 1}]


def test_a_query_takes_parameters_and_gives_pythons_values(db):
    query = "select sum(range) AS n, ?::UUID AS u FROM range(4)"
    assert repr(records(db, query, params=[UUID(int=1)])) == repr([{"n": 6, "u": UUID(int=1)}])
    assert records(db, "SELECT 7 / 2 AS n", dialect="hive") == [{"n": 3.5}]
    db.sql("CREATE TABLE t (n INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    assert records(db, "SELECT n FROM t WHERE n = 2") == [{"n": 2}]
    for wrong in ("DELETE FROM t", "SELECT 1; SELECT 2", "SELECT 1 AS a, 2 AS a"):
        with pytest.raises(facetdb.QueryError):
            records(db, wrong)


def test_a_job_in_a_transaction_sees_its_writes_and_its_snapshot(db):
    db.collection("c").insert_one({"_id": 1})
    with pytest.raises(ZeroDivisionError), db.transaction() as tx:  # noqa: PT012
        tx.collection("c").insert_one({"_id": 2})
        tx.mapreduce("c", lambda each: [(0, each["_id"])], lambda _, ids: sum(ids), into="out")
        assert tx.sql("SELECT key, value FROM out").fetchall() == [(0, 3)]
        raise ZeroDivisionError
    assert db.documents().list_collection_names() == ["c"]


def test_a_write_during_a_job_is_not_seen(db):
    db.collection("c").insert_many({"_id": n} for n in range(3000))
    added = []

    def meddle(progress):
        if progress.done and not added:
            added.append(db.collection("c").delete_many({"_id": {"$gt": 2000}}))

    counted = db.mapreduce("c", lambda _: [(0, 1)], lambda _, ones: sum(ones), progress=meddle)
    assert added
    assert counted.fetchall() == [(0, 3000)]


def test_a_name_is_a_container_unless_it_is_spelled_as_a_path(db, folder):
    db.collection("orders").insert_one({"_id": 1})
    db.collection("log", "audit").insert_one({"_id": 2})
    for name in ("orders", "ordrs", "audit.log", "a.txt"):
        (folder / name).write_text("line")
    assert records(db, "orders") == [{"_id": 1}]
    assert records(db, "audit.log") == [{"_id": 2}]
    for path in ("./orders", "a.txt", ["orders"], folder / "audit.log"):
        assert records(db, path) == ["line"]
    with pytest.raises(facetdb.NotFound, match=r"did you mean orders.*write \./ordrs"):
        records(db, "ordrs")
    with pytest.raises(facetdb.NotFound, match="no files at"):
        records(db, "b.txt")
    with pytest.raises(facetdb.InvalidArgument, match="a source is"):
        records(db, [{"a": 1}])


def test_folders_patterns_and_compression(db, folder):
    for day in ("d1", "d2"):
        (folder / day).mkdir()
        (folder / day / "_SUCCESS").write_text("no")
    (folder / "d1/a").write_bytes(b"\xef\xbb\xbfa\r\n\nb\x0cc")
    (folder / "d2/a.gz").write_bytes(gzip.compress(b"z\n"))
    for source in (folder, "d?/a*", "*/*", ["d1", "d2/a.gz"]):
        assert records(db, source) == ["", "a", "b\x0cc", "z"]
    (folder / "cut.gz").write_bytes(gzip.compress(b"line\n" * 99)[:-9])
    with pytest.raises(facetdb.Error, match=r"cut\.gz"):
        records(db, "cut.gz")


def test_bytes_that_are_not_utf8_are_counted(db, folder):
    (folder / "a.txt").write_bytes(b"caf\xe9\nok\n")
    assert db.mapreduce("a.txt", lambda _: [], max).counters == {"garbled_lines": 1}
    assert records(db, "a.txt", encoding="cp1252") == ["café", "ok"]


def test_records_of_json_csv_and_parquet(db, folder):
    rows = [{"a": "1", "b": 'x,"\ny'}, {"a": "2", "b": ""}]
    (folder / "a.jsonl").write_text('{"a":"1","b":"x,\\"\\ny"}\n\n{"a":"2","b":""}')
    (folder / "a.csv.gz").write_bytes(gzip.compress(b'a,b\r\n1,"x,""\ny"\r\n\r\n2,\r\n'))
    (folder / "semi").write_text('a ; b\n1;"x,""\ny"\n \n;\n2;\n')
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    for name in ("a.jsonl", "a.csv.gz", "a.parquet"):
        assert records(db, name) == rows
    assert records(db, "./semi", format="csv", delimiter=";") == rows
    assert len(records(db, "a.jsonl", format="text")) == 3


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.jsonl", b"{}\n" * 500 + b"{oops\n", "line 501"),
        ("a.csv", b"a,b\n1,2\n3\n", "line 3: it has 1 fields"),
        ("a.csv", b"a;b\n1;2\n", "give the delimiter"),
        ("a.csv", b"a,a\n1,2\n", "repeats 'a'"),
        ("a.csv", b"a\ncaf\xe9\n", "give its encoding"),
        ("a.json", b"[{}, {}]", "not an object"),
        ("a.txt", "a".encode("utf-16"), "UTF-16; give its encoding"),
        ("a.parquet", b"text", "not a Parquet file"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_named(db, folder, name, content, said):
    (folder / name).write_bytes(content)
    with pytest.raises(facetdb.BadFile, match=said):
        records(db, name)


def test_a_user_reads_only_what_is_granted_and_no_files(db, folder):
    db.collection("staff").insert_one({"_id": 1, "pay": 9})
    db.collection("secret").insert_one({"_id": 1})
    db.sql("CREATE USER ana; GRANT SELECT ON staff TO ana")
    db.sql("LABEL staff.pay AS 'hr'")
    (folder / "a.txt").write_text("line")
    ana = db.as_user("ana")
    assert records(ana, "staff") == [{"_id": 1}]
    assert records(ana, "SELECT pay FROM staff") == [{"pay": None}]
    for source in ("secret", "a.txt", "missing.txt", "FROM read_text('a.txt')"):
        with pytest.raises(facetdb.AccessDenied):
            records(ana, source)
