"""HiveQL from PostgreSQL's clients, from `dbapi`, and from the command line."""

import asyncio

import asyncpg
import psycopg
import pytest
from psycopg import errors

from facetdb import dbapi
from facetdb.cli import main


@pytest.fixture
def url(db, hive):
    hive("CREATE TABLE t (n INT, s STRING) PARTITIONED BY (p INT)")
    with db.serve(postgres_port=0) as server:
        yield server.postgres_url


@pytest.fixture
def pg(url):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SET dialect = 'hive'")
        yield connection


def test_a_session_changes_its_dialect(pg):
    assert pg.execute('SELECT 7 / 2, "a"').fetchone() == (3.5, "a")
    assert pg.execute("SHOW dialect").fetchone() == ("hive",)
    listed = (
        "SELECT relname::text FROM pg_catalog.pg_class WHERE relname OPERATOR(pg_catalog.~) '^t$'"
    )
    assert pg.execute(listed).fetchall() == [("t",)]
    with pytest.raises(errors.SyntaxError, match="by itself"):
        pg.execute("SET dialect = sql; SELECT 7 / 2")
    pg.execute("RESET dialect")
    assert pg.execute("SELECT 7 / 2").fetchone() == (3,)
    with (
        pytest.raises(errors.WrongObjectType, match="LOAD DATA"),
        pg.cursor().copy("COPY t FROM STDIN"),
    ):
        pass


def test_transactions_cursors_and_the_policy_work_in_hiveql(db, pg):
    pg.execute("CREATE DATABASE d; USE d; CREATE TABLE u (n INT)")
    with pg.transaction():
        pg.execute("INSERT INTO u VALUES (%s)", [1])
        with pg.transaction(force_rollback=True):
            pg.execute("INSERT OVERWRITE TABLE u VALUES (2); USE default")
        assert db.sql("FROM d.u").fetchall() == []
        with pg.cursor("named") as cursor:
            assert cursor.execute("SELECT n / 2 FROM `u` WHERE n = %s", [1]).fetchall() == [(0.5,)]
    pg.execute("PREPARE half AS SELECT n / $1 FROM u")
    assert pg.execute("EXECUTE half(4)").fetchall() == [(0.25,)]
    pg.execute("CREATE USER ana; GRANT SELECT ON TABLE `u` TO ana; LABEL u.n AS 'secret'")
    assert db.as_user("ana").sql("SELECT n FROM d.u", dialect="hive").fetchall() == [(None,)]
    pg.execute("GRANT SELECT ON DATABASE default TO USER ana; LABEL `default`.t.s AS 'secret'")
    assert db.as_user("ana").sql("SELECT n FROM t", dialect="hive").fetchall() == []


def test_statements_are_described_before_they_run(url):
    async def talk():
        pg = await asyncpg.connect(url, server_settings={"dialect": "hive"})
        try:
            await pg.executemany("INSERT INTO t VALUES ($1, $2, $3)", [(1, "a", 1), (3, "b", 2)])
            await pg.execute("UPDATE t SET s = $1 WHERE n = $2", "c", 3)
            query = await pg.prepare("SELECT n / 2 AS half, s FROM t WHERE p = $1")
            assert [each.type.name for each in query.get_attributes()] == ["float8", "text"]
            rows = [*await query.fetch(2), *await pg.fetch("SHOW PARTITIONS t")]
            return list(map(tuple, [*rows, *await pg.fetch("MSCK REPAIR TABLE t")]))
        finally:
            await pg.close()

    assert asyncio.run(talk()) == [(1.5, "c"), ("p=1",), ("p=2",)]


def test_a_client_is_told_of_rows_that_did_not_parse(hive, pg, tmp_path):
    (tmp_path / "part").write_text("1\nx\ny\n")
    hive("CREATE EXTERNAL TABLE raw (n INT) LOCATION ?", [str(tmp_path)])
    notices = []
    pg.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    pg.execute("SELECT * FROM t")
    assert pg.execute("SELECT sum(n) FROM raw").fetchone() == (1,)
    pg.execute("INSERT INTO t SELECT n, '', 1 FROM raw")
    assert [notice[:16] for notice in notices] == ["unparsed rows: 2"] * 2


def test_dbapi_speaks_hiveql(db, hive):
    connection = dbapi.connect(db)
    connection.execute("SET dialect TO hive")
    connection.execute("CREATE TABLE t (n INT) STORED AS ORC")
    connection.cursor().executemany("INSERT INTO t VALUES (?)", [[1], [2]])
    connection.commit()
    connection.execute("TRUNCATE TABLE t")
    connection.rollback()
    assert connection.execute("SELECT sum(n) / 2 FROM t").fetchall() == [(1.5,)]
    connection.close()


@pytest.mark.sqlite
def test_the_command_takes_hiveql(tmp_path, capsys):
    (tmp_path / "rows").write_text("1\nx\n")
    text = f"""CREATE TABLE t (n INT); LOAD DATA LOCAL INPATH '{tmp_path / "rows"}' INTO TABLE t;
        SELECT sum(n) / 2 AS half FROM t"""
    with pytest.raises(SystemExit) as exited:
        main(["sql", str(tmp_path / "new.facet"), text, "--dialect", "hive", "--format", "csv"])
    out, err = capsys.readouterr()
    assert (exited.value.code or 0, out.split(), err[:16]) == (
        0,
        ["half", "0.5"],
        "unparsed rows: 1",
    )
