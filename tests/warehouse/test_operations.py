"""Hive tables under the commands and the models that know nothing of Hive."""

import shutil

import pytest

import facetdb
from facetdb.core.columns import BIGINT, VARCHAR, list_of, map_of
from facetdb.models.warehouse import copying, folders, lifecycle
from facetdb.models.warehouse.definition import Format
from tests.warehouse import making
from tests.warehouse.making import columns, files, in_view, rows

NUMBERS, BY_P = columns(n=BIGINT), columns(p=VARCHAR)
ROWS = [(1, "a"), (2, "b")]


@pytest.fixture
def folder(db, home):
    made = making.create(db, "t", NUMBERS, partitioned=BY_P)
    db.sql("INSERT INTO t VALUES (0, 'a')")
    making.overwrite(db, "t", ROWS)
    return made


def test_a_backup_has_the_snapshots_files_and_can_be_moved(db, folder, tmp_path):
    (folder / "p=a" / "theirs").write_text("3\n")
    making.create(db, "e", NUMBERS, location=folder / "p=b", external=True)

    def meanwhile(doing, *_):
        if doing == "Verifying":
            making.overwrite(db, "t", [(9, "z")])

    (tmp_path / "made").mkdir()
    report = db.backup(tmp_path / "made" / "b.facet", progress=meanwhile)
    assert (report.files, report.file_size, report.not_copied) == (3, 6, ())
    (tmp_path / "made").rename(tmp_path / "moved")
    with facetdb.open(tmp_path / "moved" / "b.facet") as copy:
        assert rows(copy, "FROM t") == [*ROWS, (3, "a")]
        assert (rows(copy, "FROM e"), copy.check()) == ([(2,)], [])
        copy.sql("UPDATE t SET n = 5 WHERE n = 1; DROP TABLE e")
        assert in_view(tmp_path / "moved" / "b.facet-warehouse") == ["2", "3", "5"]
        copy.sql("DROP TABLE t")
        assert making.create(copy, "u", NUMBERS).is_relative_to(tmp_path / "moved")
    assert files(tmp_path / "moved" / "b.facet-warehouse") == []
    assert rows(db, "FROM t") == [(9, "z")]


def test_a_backup_needs_no_tidying_to_have_finished(db, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "tidy", lambda *_, **__: None)
    making.overwrite(db, "t", [(9, "z")])
    db.backup(tmp_path / "b.facet")
    assert in_view(tmp_path / "b.facet-warehouse") == ["9"]


def test_a_copy_never_deletes_the_originals_files(db, tmp_path, clock):
    theirs = making.create(db, "own", NUMBERS, location=tmp_path / "own")
    db.sql("INSERT INTO own VALUES (1)")
    making.overwrite(db, "own", [(2,)])
    before = files(theirs)
    assert db.backup(tmp_path / "b.facet").not_copied == ("own",)
    with facetdb.open(tmp_path / "b.facet", clock=lambda: clock() + 10**6) as copy:
        (tmp_path / "more").write_text("3\n")
        for write in [
            "INSERT OVERWRITE TABLE own VALUES (3)",
            "INSERT INTO own VALUES (3)",
            f"LOAD DATA LOCAL INPATH '{tmp_path / 'more'}' INTO TABLE own",
        ]:
            with pytest.raises(facetdb.InvalidArgument, match="that this one was copied from"):
                copy.sql(write, dialect="hive")
        assert rows(copy, "FROM own") == [(2,)]
        copy.sql("DROP TABLE own")
        copy.reclaim()
    assert files(theirs) == before


@pytest.mark.parametrize("external", ["TRUE", "FALSE"])
def test_a_restored_copy_can_take_its_tables_over(db, tmp_path, external):
    theirs = making.create(db, "own", NUMBERS, location=tmp_path / "own")
    db.backup(tmp_path / "b.facet")
    with facetdb.open(tmp_path / "b.facet") as copy:
        copy.sql(f"ALTER TABLE own SET TBLPROPERTIES ('EXTERNAL'='{external}')", dialect="hive")
        copy.sql("INSERT INTO own VALUES (3)")
    assert in_view(theirs) == ["3"]


def test_a_copy_to_a_server_needs_a_folder(db, folder, postgres, tmp_path):
    url = postgres.new_url()
    with pytest.raises(facetdb.Unsupported, match="--warehouse"):
        db.copy_to(url)
    with pytest.raises(facetdb.InvalidArgument, match="overlaps"):
        db.copy_to(url, warehouse=folder.parent / "inside")
    assert db.copy_to(url, warehouse=tmp_path / "shared").files == 2
    with facetdb.open(url) as copy:
        assert making.create(copy, "u", NUMBERS) == tmp_path / "shared" / "u"
        copy.copy_to(tmp_path / "back.facet")
        copy.sql("DROP TABLE t")
    assert (files(tmp_path / "shared"), rows(db, "FROM t")) == ([], ROWS)
    with facetdb.open(tmp_path / "back.facet") as back:
        assert (rows(back, "FROM t"), back.check()) == (ROWS, [])


def test_an_encrypted_copy_gets_plain_files_only_when_asked(db, folder, tmp_path):
    key, path = bytes(32), tmp_path / "sealed.facet"
    with pytest.raises(facetdb.Unsupported, match="would not encrypt"):
        db.backup(path, key=key)
    db.copy_to(path, key=key, warehouse=tmp_path / "plain")
    with facetdb.open(path, key=key) as sealed:
        assert rows(sealed, "FROM t") == ROWS
        assert sealed.backup(tmp_path / "again.facet").not_copied == ("t",)


@pytest.mark.parametrize("is_new", [True, False])
def test_a_copy_is_all_or_nothing(db, folder, tmp_path, monkeypatch, is_new):
    (place := tmp_path / "place").mkdir()
    path, beside = place / "b.facet", place / "b.facet-warehouse"
    is_new or facetdb.open(path).close()
    beside.mkdir()
    (beside / "old").touch()
    with pytest.raises(facetdb.AlreadyExists, match=r"b\.facet-warehouse"):
        db.copy_to(path)
    assert files(beside) == ["old"]
    shutil.rmtree(beside)
    digests = iter([b"1", b"1", b"2", b"spoiled"])
    monkeypatch.setattr(copying, "_digest", lambda *_: next(digests))
    with pytest.raises(facetdb.StorageError, match="differs"):
        db.copy_to(path)
    assert [each.name for each in place.iterdir()] == ["b.facet"] * (not is_new)
    monkeypatch.undo()
    assert db.copy_to(path).files == 2


def test_info_counts_rows_and_bytes_and_outlives_a_bad_file(db, folder, tmp_path):
    (tmp_path / "bad").write_text("not ORC")
    making.create(db, "bad", NUMBERS, Format("orc"), tmp_path / "bad", external=True)
    *_, bad, good = db.info().containers
    assert (bad.records, good.records) == ({}, {"t": 2})
    db.sql("INSERT INTO t SELECT 123456789, 'a' FROM range(1000)")
    assert db.info().containers[-1].size == good.size + 10_000


def test_compact_deletes_the_files_that_are_due(db, folder, clock):
    clock.advance(601)
    db.compact()
    assert (len(files(folder)), rows(db, "FROM t")) == (2, ROWS)


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_export_has_the_rows(db, folder, tmp_path, ending):
    db.export_file("t", tmp_path / f"t.{ending}")
    db.import_files(tmp_path / f"t.{ending}", into="back")
    assert rows(db, "SELECT n, p FROM back") == ROWS


def test_import_into_a_hive_table_is_refused_with_the_way(db, folder, tmp_path):
    (tmp_path / "new.csv").write_text("n,p\n5,c\n")
    with pytest.raises(facetdb.Error, match="LOAD DATA"):
        db.import_files(tmp_path / "new.csv", into="t")
    assert rows(db, "FROM t") == ROWS


def test_lookup_reads_it(db, home):
    making.create(db, "t", columns(n=BIGINT, tags=list_of(VARCHAR), m=map_of(VARCHAR, BIGINT)))
    db.sql("INSERT INTO t VALUES (1, ['x'], MAP {'k': 2}), (2, [], NULL)")
    db.collection("c").insert_one({"_id": 1})
    lookup = {"from": "t", "localField": "_id", "foreignField": "n", "as": "found"}
    [joined] = db.collection("c").aggregate([{"$lookup": lookup}])
    assert joined["found"] == [{"n": 1, "tags": ["x"], "m": {"k": 2}}]


def test_it_has_no_change_feed(db, folder):
    with pytest.raises(facetdb.Unsupported, match="no change feed"):
        db.changes("t")


def test_a_namespace_loses_its_tables_and_their_files_only_to_sql(db, tmp_path):
    """MongoDB's and CQL's commands drop only what those models can see."""
    db.cql(
        "CREATE KEYSPACE n WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"
    )
    making.write(db, lambda txn: lifecycle.set_location(txn, "n", str(tmp_path / "n")))
    making.write(db, lambda txn: lifecycle.create(txn, "n", "t", making.Definition(NUMBERS, "")))
    db.sql("INSERT INTO n.t VALUES (1)")
    db.collection("c", namespace="n").database.command("dropDatabase")
    db.cql("DROP KEYSPACE n")
    assert (rows(db, "FROM n.t"), in_view(tmp_path / "n")) == ([(1,)], ["1"])
    db.sql("DROP SCHEMA n CASCADE")
    assert files(tmp_path / "n") == []
