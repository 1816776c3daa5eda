"""Hive tables under grants and labels."""

import pytest

import facetdb
from facetdb import AccessDenied
from facetdb.sql import functions
from tests.security.users import user
from tests.warehouse import making
from tests.warehouse.making import rows

ALL = [(1, "4111", None, "a"), (2, "5500", "pci", "a"), (3, "3400", "pci", "b")]


@pytest.fixture
def folder(db, tmp_path):
    home = making.settle(db, tmp_path / "warehouse")
    columns = "(id INT, card STRING, vis STRING) PARTITIONED BY (p STRING)"
    db.sql(f"CREATE TABLE t {columns} STORED AS PARQUET", dialect="hive")
    db.sql("INSERT INTO t VALUES " + ", ".join(["(?, ?, ?, ?)"] * 3), [v for r in ALL for v in r])
    return home / "main.db" / "t"


@pytest.mark.parametrize(
    ("text", "needs"),
    [
        ("SELECT * FROM t", ["SELECT"]),
        ("INSERT INTO t VALUES (4, '', '', 'c')", ["INSERT"]),
        ("INSERT OVERWRITE TABLE t PARTITION (p = 'a') VALUES (4, '', '')", ["INSERT", "DELETE"]),
        ("UPDATE t SET id = 0 WHERE id = 1", ["SELECT", "UPDATE"]),
        ("DELETE FROM t WHERE id = 1", ["SELECT", "DELETE"]),
    ],
)
def test_a_statement_takes_each_of_its_privileges(db, folder, text, needs):
    for lacking in needs:
        held = {"SELECT", "INSERT", "UPDATE", "DELETE"} - {lacking}
        with pytest.raises(AccessDenied):
            user(db, f"{', '.join(held)} ON t").sql(text, dialect="hive").fetchall()
    assert rows(db, "FROM t") == ALL
    user(db, f"{', '.join(needs)} ON t").sql(text, dialect="hive").fetchall()


def test_a_hidden_column_is_null_and_outlasts_an_update(db, folder):
    db.sql("LABEL t.card AS 'pci'")
    clerk = user(db, "ALL ON t")
    assert rows(clerk, "SELECT DISTINCT card FROM t") == [(None,)]
    assert rows(user(db, "SELECT ON t", labels=["pci"]), "FROM t") == ALL
    clerk.sql("UPDATE t SET id = id + 10")
    for text in ["UPDATE t SET card = 'x'", "DELETE FROM t", "TRUNCATE TABLE t", "DROP TABLE t"]:
        with pytest.raises(AccessDenied):
            clerk.sql(text, dialect="hive")
    assert rows(db, "FROM t") == [(id + 10, *rest) for id, *rest in ALL]


def test_hidden_rows_and_their_partitions_do_not_exist(db, folder):
    db.sql("LABEL t BY vis")
    clerk = user(db, "ALL ON t")
    assert rows(clerk, "FROM t") == ALL[:1]
    assert clerk.sql("SHOW PARTITIONS t", dialect="hive").fetchall() == [("p=a",)]
    before = making.files(folder)
    for text in [
        "INSERT INTO t VALUES (4, '', 'pci', 'a')",
        "UPDATE t SET vis = 'pci'",
        "INSERT OVERWRITE TABLE t PARTITION (p = 'a') VALUES (4, '', '')",
    ]:
        with pytest.raises(AccessDenied):
            clerk.sql(text, dialect="hive")
    assert making.files(folder) == before
    assert clerk.sql("DELETE FROM t").rowcount == 1
    assert rows(db, "FROM t") == ALL[1:]


def test_a_partition_column_takes_no_label(db, folder):
    with pytest.raises(facetdb.InvalidArgument, match="decides where a row lies"):
        db.sql("LABEL t.p AS 'pci'")


@pytest.mark.parametrize(
    "reader",
    ["read_parquet('{}')", "'{}'", "parquet_metadata('{}')", "read_blob('{}')", "glob('{}')"],
)
def test_a_users_duckdb_opens_no_file_of_a_table(db, folder, reader, monkeypatch):
    text = f"SELECT count(*) FROM {reader.format(next(folder.rglob('*.parquet')))}"
    assert rows(db, text)[0][0] > 0
    reading = user(db, "SELECT ON t")
    assert rows(reading, "FROM t") == ALL
    with pytest.raises(facetdb.Error, match=r"not allowed here|cannot be read here"):
        reading.sql(text).fetchall()
    monkeypatch.setattr(functions, "refuse_outside", lambda query: None)
    with pytest.raises(facetdb.Error, match=r"(?i)permission|not been granted"):
        reading.sql(text).fetchall()


def test_a_user_cannot_lay_a_table_over_anothers_files(db, folder):
    maker = user(db, "ALL ON mine")
    for text in [
        f"CREATE EXTERNAL TABLE mine (card STRING) STORED AS PARQUET LOCATION '{folder}'",
        f"CREATE TABLE mine (card STRING); ALTER TABLE mine SET LOCATION '{folder}'",
        f"CREATE TABLE mine (card STRING); LOAD DATA LOCAL INPATH '{folder}' INTO TABLE mine",
    ]:
        with pytest.raises(AccessDenied, match="name a location"):
            maker.sql(text, dialect="hive")


def test_a_new_table_does_not_inherit_the_files_of_its_name(db, folder):
    db.sql("ALTER TABLE t SET TBLPROPERTIES ('EXTERNAL' = 'TRUE'); DROP TABLE t", dialect="hive")
    maker = user(db, "ALL ON t")
    maker.sql("CREATE TABLE t (card STRING) STORED AS PARQUET", dialect="hive")
    assert rows(maker, "FROM t") == []


@pytest.mark.sqlite
def test_an_encrypted_database_writes_no_plain_file_unasked(tmp_path):
    with facetdb.open(tmp_path / "sealed.facet", key=bytes(32)) as db:
        with pytest.raises(facetdb.Unsupported, match="not encrypted"):
            db.sql("CREATE TABLE t (n INT)", dialect="hive")
        db.sql(f"CREATE TABLE t (n INT) LOCATION '{tmp_path / 't'}'", dialect="hive")
        db.sql("INSERT INTO t VALUES (1)")
    assert making.in_view(tmp_path / "t") == ["1"]
