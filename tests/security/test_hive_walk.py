"""Every kind of HiveQL statement, from a PostgreSQL client that lacks a grant or a permit.

Each sample is run about things that exist, whose names begin with `here`, and again about things
that do not, and must fare alike.
"""

import gzip
import re
from contextlib import contextmanager

import psycopg
import pytest
from psycopg import errors

from facetdb.errors import AccessDenied, Error
from facetdb.sql import syntax
from facetdb.sql.hive import altering, running, showing
from facetdb.sql.hive.syntax import PARSERS
from tests.security.test_sql_walk import outcome

ALTERS = [
    *("ADD PARTITION (p = 9)", "DROP PARTITION (p = 1)", "SET LOCATION 'FOLDER'"),
    *("ADD COLUMNS (m INT)", "SET TBLPROPERTIES ('a' = 'b')", "UNSET TBLPROPERTIES ('a')"),
    *("SET SERDEPROPERTIES ('field.delim' = ',')", "RENAME TO x", "RECOVER PARTITIONS"),
]
REFUSED = [
    *("SELECT * FROM here", "FROM here_view SELECT n", "WITH a AS (SELECT * FROM here) TABLE a"),
    *("TABLE here", "(SELECT * FROM here_ns.t)", "MAP n USING 'cat' FROM here"),
    *("REDUCE n USING 'cat' FROM here", "INSERT INTO here VALUES (1, 1)", "DELETE FROM here"),
    *("FROM (SELECT 1 AS n) s INSERT INTO here SELECT n, n INSERT INTO here SELECT n, n",),
    *("INSERT OVERWRITE TABLE here PARTITION (p = 1) IF NOT EXISTS VALUES (1)",),
    *("LOAD DATA INPATH 'FOLDER' INTO TABLE here", "UPDATE here SET n = 1", "ADD FILE here"),
    *("TRUNCATE TABLE here", "TRUNCATE TABLE here PARTITION (p = 1)", "MSCK REPAIR TABLE here"),
    *("REPAIR TABLE here", "CREATE TABLE IF NOT EXISTS here (n INT)", "DROP TABLE IF EXISTS here"),
    *("CREATE TABLE here AS SELECT 1 AS n", "CREATE VIEW IF NOT EXISTS here_view AS SELECT 1"),
    *(
        "ALTER VIEW here_view AS SELECT 1",
        "ALTER VIEW here_view RENAME TO x",
        "DROP VIEW here_view",
    ),
    *("CREATE DATABASE IF NOT EXISTS here_ns", "ALTER DATABASE here_ns SET DBPROPERTIES (a = 'b')"),
    *(f"ALTER TABLE here {action}" for action in ALTERS),
    *("DROP DATABASE IF EXISTS here_ns", "USE here_ns", "SHOW TABLES IN here_ns"),
    *("SHOW COLUMNS IN here", "SHOW PARTITIONS here", "SHOW CREATE TABLE here", "DESC here"),
    *("SHOW TBLPROPERTIES here", "DESCRIBE FORMATTED here", "DESCRIBE DATABASE here_ns"),
    *("DESCRIBE SELECT * FROM here", "CACHE TABLE here", "UNCACHE TABLE IF EXISTS here"),
    *("ANALYZE TABLE here COMPUTE STATISTICS", "REFRESH TABLE here", "EXPLAIN DELETE FROM here"),
    *("EXPLAIN SELECT * FROM here", "EXPLAIN INSERT INTO here VALUES (1, 1)"),
    *("PREPARE p AS SELECT n FROM here", "PREPARE p AS INSERT INTO here VALUES ($1, 1)"),
    *("DECLARE c CURSOR WITH HOLD FOR SELECT * FROM here", "GRANT SELECT ON here TO ana"),
    *("REVOKE ALL ON here FROM ana", "LABEL here.n AS NULL", "AUDIT ALL ON here"),
    "NOAUDIT ALL ON here",
]
FREE = [
    *("VALUES (1)", "SHOW TABLES", "SHOW VIEWS", "SHOW DATABASES", "SHOW FUNCTIONS 'ab*'", "SET"),
    *("SET hive.exec.parallel=true; RESET", "CLEAR CACHE", "UNLISTEN *", "BEGIN; ABORT"),
    *("BEGIN; SAVEPOINT s; ROLLBACK TO s; RELEASE s; COMMIT", "START TRANSACTION; END"),
    "PREPARE q AS SELECT 1; EXECUTE q; DEALLOCATE q",
    *("DECLARE d CURSOR WITH HOLD FOR SELECT 1; MOVE d; FETCH d; CLOSE d", "DISCARD ALL"),
]
SCRIPT = "SELECT TRANSFORM (n) USING 'touch FOLDER/ran' AS (n) FROM here"
SCRIPTS = [
    *(SCRIPT, f"CREATE TABLE made AS {SCRIPT}", f"INSERT INTO here_ns.t {SCRIPT}"),
    f"FROM ({SCRIPT}) s INSERT INTO here_ns.t SELECT n INSERT INTO here_ns.t SELECT n",
    *(f"PREPARE p AS {SCRIPT}; EXECUTE p", f"DECLARE c CURSOR WITH HOLD FOR {SCRIPT}"),
    *(f"DELETE FROM here WHERE n IN ({SCRIPT})", "ADD FILE FOLDER/rows"),
]
LOCATIONS = [
    *("CREATE EXTERNAL TABLE made (n INT) LOCATION 'FOLDER/a'",),
    *("CREATE TABLE made2 LOCATION 'FOLDER/b' AS SELECT 1 AS n",),
    *("CREATE DATABASE made LOCATION 'FOLDER/c'", "ALTER DATABASE here_ns SET LOCATION 'FOLDER/d'"),
    *("LOAD DATA LOCAL INPATH 'FOLDER/rows' INTO TABLE here PARTITION (p = 1)",),
    *("INSERT OVERWRITE DIRECTORY 'FOLDER/e' SELECT 1", "ALTER TABLE here SET LOCATION 'FOLDER/f'"),
    *("PREPARE d AS INSERT OVERWRITE DIRECTORY $1 SELECT 1; EXECUTE d('FOLDER/g')",),
    *("EXPLAIN INSERT OVERWRITE LOCAL DIRECTORY 'FOLDER/h' SELECT 1",),
    *("ALTER TABLE here ADD PARTITION (p = 5) LOCATION 'FOLDER/i'",),
    *("ALTER TABLE here PARTITION (p = 1) SET LOCATION 'FOLDER/j'",),
    *("ALTER TABLE here SET TBLPROPERTIES ('EXTERNAL' = 'TRUE')",),
]


@pytest.fixture
def connect(db, tmp_path):
    (tmp_path / "rows").write_text("1\n")
    script = f"""
        ALTER DATABASE default SET LOCATION '{tmp_path}/home';
        CREATE TABLE here (n INT, tag STRING) PARTITIONED BY (p INT);
        CREATE TABLE here_ns.t (n INT);
        INSERT INTO here VALUES (1, 'secret', 1), (2, NULL, 2);
        CREATE VIEW here_view AS SELECT n FROM here;
        CREATE USER ana PASSWORD 'pw'; CREATE USER root SUPERUSER PASSWORD 'pw'
    """
    db.sql(script, dialect="hive")

    @contextmanager
    def connected(user, **permits):
        login = {"user": user, "password": "pw", "autocommit": True, "options": "-c dialect=hive"}
        with (
            db.serve(postgres_port=0, **permits) as server,
            psycopg.connect(server.postgres_url, **login) as opened,
        ):
            yield opened

    return connected


def test_every_kind_of_statement_has_a_sample():
    texts = [each.strip() for text in REFUSED + FREE for each in text.split(";")]
    statements = [syntax.parse(text, dialect="hive").statements[0] for text in texts]
    assert {re.match(r"\w+|\(", text)[0] for text in texts} == set(PARSERS)
    assert set(map(type, statements)) >= set(running.RUNNERS)
    assert {getattr(each, "kind", "") for each in statements} >= set(showing.REPORTS)
    assert {each.action.kind for each in statements if hasattr(each, "action")} > {
        *altering.ACTIONS
    }


def test_no_statement_works_without_its_grant(db, connect, tmp_path):
    with connect("ana", allow_locations=True, allow_scripts=True) as pg:
        for texts, state in ((REFUSED, "42501"), (FREE, None)):
            for text in (each.replace("FOLDER", str(tmp_path / "new")) for each in texts):
                pg.execute("SET dialect = hive")
                found = outcome(pg, text)
                assert found[0] == state, (text, found)
                assert outcome(pg, text.replace("here", "gone")) == found, text
    recorded = db.sql("SELECT sum(times) FROM admin.audit WHERE event = 'refusal'").fetchone()
    assert recorded == (2 * len(REFUSED),)


@pytest.mark.parametrize(
    ("user", "permits", "said"),
    [
        ("root", {}, "not started with --allow-"),
        ("ana", {"allow_locations": True, "allow_scripts": True}, "takes a superuser"),
    ],
)
def test_a_client_neither_runs_scripts_nor_names_locations(
    db, connect, tmp_path, user, permits, said
):
    db.sql("GRANT ALL ON ALL SCHEMAS TO ana")
    with connect(user, **permits) as pg:
        for text in SCRIPTS + LOCATIONS:
            with pytest.raises((errors.InsufficientPrivilege), match=said):
                pg.execute(text.replace("FOLDER", str(tmp_path)))
            pg.execute("DEALLOCATE ALL")
        for text in (f"CREATE VIEW v AS {SCRIPT}", f"EXPLAIN {SCRIPT}", f"DESCRIBE {SCRIPT}"):
            assert outcome(pg, text.replace("FOLDER", str(tmp_path)))[0] in (None, "0A000", "42501")
        next((tmp_path / "home/here").rglob("part*")).unlink()
        assert outcome(pg, "SELECT * FROM here")[1].startswith("a path of the table is missing")
        for text in ("DESCRIBE FORMATTED here", "SHOW CREATE TABLE here", "DESC DATABASE default"):
            assert str(tmp_path) not in repr(pg.execute(text).fetchall())
        assert pg.execute("MSCK REPAIR TABLE here").fetchall() == [("Forgot a missing file",)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "rows"]


def test_each_permit_allows_only_its_own(connect, tmp_path):
    with connect("root", allow_scripts=True) as pg:
        pg.execute(SCRIPT.replace("FOLDER", str(tmp_path)))
        assert (tmp_path / "ran").exists()
        assert outcome(pg, LOCATIONS[0].replace("FOLDER", str(tmp_path)))[0] == "42501"
    with connect("root", allow_locations=True) as pg:
        for text in LOCATIONS:
            pg.execute(text.replace("FOLDER", str(tmp_path)))
        assert str(tmp_path) in repr(pg.execute("SHOW CREATE TABLE here").fetchall())
        assert outcome(pg, SCRIPT.replace("FOLDER", str(tmp_path)))[0] == "42501"


def test_overwriting_takes_delete_and_a_sight_of_every_row(db, connect):
    def ana(text):
        return db.as_user("ana").sql(text, dialect="hive").fetchall()

    overwrite = "INSERT OVERWRITE TABLE here PARTITION (p = 2) VALUES (3, NULL)"
    db.sql("GRANT SELECT, INSERT ON here TO ana")
    ana("INSERT INTO here VALUES (4, NULL, 2)")
    with pytest.raises(AccessDenied, match="DELETE"):
        ana(overwrite)
    db.sql("GRANT ALL ON here TO ana")
    ana(overwrite)
    db.sql("LABEL here BY tag")
    assert ana("SHOW PARTITIONS here") == [("p=2",)]
    for p in (1, 7):  # The first is hidden, and the second does not exist.
        for text in (
            f"INSERT OVERWRITE TABLE here PARTITION (p = {p}) IF NOT EXISTS VALUES (3, NULL)",
            f"TRUNCATE TABLE here PARTITION (p = {p})",
            f"ALTER TABLE here DROP PARTITION (p = {p})",
        ):
            with pytest.raises(AccessDenied):
                ana(text)
    assert db.sql("SELECT n FROM here ORDER BY n").fetchall() == [(1,), (3,)]


def test_an_error_in_the_midst_of_a_result_names_no_file(db, connect, tmp_path):
    create = "CREATE EXTERNAL TABLE far STORED AS ORC LOCATION ? AS SELECT id FROM range(70000)"
    db.sql(create, [str(tmp_path / "far")], dialect="hive")
    (tmp_path / "far" / "secret").write_text("not ORC")
    with connect("root") as pg, pytest.raises(psycopg.Error, match="a path of the table") as caught:
        pg.execute("SELECT * FROM far")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("damage", ["missing", "garbled", "looped"])
def test_no_way_of_reading_shows_a_user_a_path(db, tmp_path, damage):
    folder = tmp_path / "secret"
    create = "CREATE TABLE t STORED AS ORC LOCATION ? AS SELECT 1 AS n"
    db.sql(create, [str(folder / "t")], dialect="hive")
    db.collection("c").insert_one({"n": 1})
    db.sql("CREATE USER ana; GRANT SELECT ON t TO ana; GRANT SELECT ON c TO ana")
    [file] = folder.rglob("part*")
    file.unlink()
    if damage == "garbled":
        file.write_text("not ORC")
    elif damage == "looped":
        file.parent.rmdir()
        file.parent.symlink_to(file.parent)
    lookup = {"$lookup": {"from": "t", "localField": "n", "foreignField": "n", "as": "found"}}
    for read in (
        lambda who: who.sql("FROM t").fetchall(),
        lambda who: list(who.collection("c").aggregate([lookup])),
        lambda who: who.mapreduce("t", lambda row: [(1, 1)], lambda _, ones: sum(ones)),
        lambda who: who.export_file("t", tmp_path / "out.csv"),
    ):
        with pytest.raises(Error, match="secret"):
            read(db)
        with pytest.raises(Error, match="a path of the table") as caught:
            read(db.as_user("ana"))
        assert "secret" not in str(caught.value)
    db.sql("ALTER TABLE t SET TBLPROPERTIES ('EXTERNAL' = 'TRUE')", dialect="hive")  # For `check`.


def test_a_user_reads_compressed_text(db, connect, tmp_path):
    (tmp_path / "rows.gz").write_bytes(gzip.compress(b"7\n"))
    load = "LOAD DATA LOCAL INPATH ? INTO TABLE here_ns.t"
    db.sql(load, [str(tmp_path / "rows.gz")], dialect="hive")
    assert db.as_user("root").sql("FROM here_ns.t").fetchall() == [(7,)]
