"""PEP 249, and the sessions behind it."""

from datetime import date
from decimal import Decimal

import pandas
import pytest

import facetdb
from facetdb import dbapi


@pytest.fixture
def connection(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(6,2), day DATE)")
    db.sql("INSERT INTO t VALUES (1, 10, '2020-01-02')")
    opened = dbapi.connect(db)
    yield opened
    opened.close()


def ids(db):
    return [id for (id,) in db.sql("SELECT id FROM t ORDER BY id")]


def test_a_cursor_describes_and_fetches(connection):
    cursor = connection.cursor()
    assert (cursor.description, cursor.rowcount) == (None, -1)
    assert cursor.executemany("INSERT INTO t (id) VALUES (?)", [[2], [3], [4]]).rowcount == 3
    with pytest.raises(dbapi.ProgrammingError):
        cursor.fetchone()
    for text in ("SELECT * FROM t WHERE id IN (1, 2, 3, 4) ORDER BY id", "FROM t ORDER BY id"):
        cursor.execute(text)
        assert cursor.description[1] == ("price", "DECIMAL", None, None, 6, 2, None)
        assert [each[1] for each in cursor.description] == [
            dbapi.NUMBER,
            dbapi.NUMBER,
            dbapi.DATETIME,
        ]
        assert cursor.fetchone() == (1, Decimal("10.00"), date(2020, 1, 2))
        assert (len(cursor.fetchmany()), len(list(cursor)), cursor.fetchall()) == (1, 2, [])


def test_nothing_is_seen_until_the_commit(db, connection):
    connection.execute("INSERT INTO t (id) VALUES (2)")
    assert ids(db) == [1]
    connection.commit()
    connection.execute("DELETE FROM t")
    connection.rollback()
    connection.execute("DROP TABLE t")
    connection.close()
    assert ids(db) == [1, 2]
    with pytest.raises(dbapi.InterfaceError):
        connection.cursor()


def test_autocommit_keeps_each_call_whole(db, connection):
    connection.autocommit = True
    connection.execute("INSERT INTO t (id) VALUES (2)")
    with pytest.raises(dbapi.IntegrityError):
        connection.cursor().executemany("INSERT INTO t (id) VALUES (?)", [[3], [1]])
    assert ids(db) == [1, 2]


@pytest.mark.parametrize(
    ("sql", "kind", "state"),
    [
        ("INSERT INTO t (id) VALUES (1)", dbapi.IntegrityError, "23505"),
        ("UPDATE t SET price = 10000", dbapi.DataError, "22003"),
        ("FROM missing", dbapi.ProgrammingError, "42P01"),
        ("LISTEN x", dbapi.NotSupportedError, "0A000"),
        ("SET statement_timeout = 20; SELECT pg_sleep(30)", dbapi.OperationalError, "57014"),
    ],
)
def test_an_error_has_its_class_and_spoils_the_transaction(db, connection, sql, kind, state):
    connection.execute("INSERT INTO t (id) VALUES (2)")
    with pytest.raises(kind) as raised:
        connection.execute(sql)
    assert isinstance(raised.value, facetdb.Error)
    assert raised.value.sqlstate == state
    with pytest.raises(dbapi.InternalError, match="nothing was written"):
        connection.commit()
    assert ids(db) == [1]


def test_a_loser_commits_if_it_would_have_been_told_the_same(db, connection):
    connection.execute("UPDATE t SET price = price + 1 WHERE id = 1")
    db.sql("UPDATE t SET price = price * 2")
    connection.commit()
    assert db.sql("SELECT price FROM t").fetchone() == (21,)


@pytest.mark.parametrize("read", ["SELECT price FROM t WHERE id = 1", "SELECT sum(price) FROM t"])
def test_a_loser_that_was_told_otherwise_loses(db, connection, read):
    [price] = connection.execute(read).fetchone()
    connection.execute("UPDATE t SET price = ? WHERE id = 1", [price + 1])
    db.sql("UPDATE t SET price = price * 2")
    with pytest.raises(dbapi.SerializationFailure):
        connection.commit()
    assert db.sql("SELECT price FROM t").fetchone() == (20,)


def test_a_second_run_keeps_the_numbers_times_and_savepoints_of_the_first(db, connection, clock):
    db.sql(
        "CREATE TABLE log (id SERIAL, u UUID DEFAULT gen_random_uuid(), at TIMESTAMP DEFAULT now())"
    )
    connection.execute("UPDATE t SET price = price + 1 WHERE id = 1")
    connection.execute("SAVEPOINT s; INSERT INTO log DEFAULT VALUES")
    with pytest.raises(dbapi.IntegrityError):
        connection.execute("INSERT INTO t (id) VALUES (1)")
    connection.execute("ROLLBACK TO s")
    told = connection.execute("INSERT INTO log DEFAULT VALUES RETURNING *").fetchall()
    clock.advance(60)
    db.sql("UPDATE t SET price = 0")
    connection.commit()
    assert (db.sql("FROM log").fetchall(), told[0][0]) == (told, 2)


def test_settings_cursors_and_prepared_statements(connection):
    def rows(text):
        return connection.execute(text).fetchall()

    connection.execute("CREATE TABLE shop.t (n INT); INSERT INTO shop.t FROM range(5)")
    connection.execute("SET search_path = shop, public; SET LOCAL TIME ZONE 'Asia/Tokyo'")
    assert rows("SELECT TIMESTAMPTZ '2020-01-01 00:00Z'::text") == [("2020-01-01 09:00:00+09",)]
    connection.execute("DECLARE c CURSOR FOR FROM t ORDER BY n; MOVE 1 IN c")
    assert (rows("FETCH 2 FROM c"), rows("FETCH ALL c")) == ([(1,), (2,)], [(3,), (4,)])
    connection.execute("PREPARE p AS SELECT n FROM t WHERE n > $1")
    assert rows("EXECUTE p ('3')") == [(4,)]
    connection.commit()
    assert rows("SHOW timezone") + rows("SHOW search_path") == [("UTC",), ("shop, public",)]
    connection.execute("RESET ALL; SET TRANSACTION READ ONLY")
    with pytest.raises(dbapi.InternalError, match="read-only"):
        connection.execute("DELETE FROM t")


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_pandas_reads_through_it(target):
    connection = dbapi.connect(target)
    assert pandas.read_sql("SELECT ? AS n", connection, params=[5]).n.tolist() == [5]
    connection.close()


def test_a_second_run_has_the_parameters_of_the_first(db, connection):
    db.sql("CREATE TABLE log (n INT, l INT[])")
    connection.execute("UPDATE t SET price = price + 1")

    def reused(row):
        for n in range(3):
            row[0] = row[1][0] = n
            yield row

    connection.cursor().executemany("INSERT INTO log VALUES (?, ?)", reused([0, [0]]))
    db.sql("UPDATE t SET price = 0")
    connection.commit()
    assert db.sql("FROM log ORDER BY n").fetchall() == [(n, [n]) for n in range(3)]


@pytest.mark.parametrize(
    ("failing", "meanwhile"),
    [
        ("SET LOCAL statement_timeout = 20; SELECT pg_sleep(600)", "UPDATE t SET price = 0"),
        ("INSERT INTO u VALUES (1, 1)", "UPDATE t SET price = 0; UPDATE u SET a = 2, b = 1"),
    ],
)
def test_a_loser_that_met_a_timeout_or_another_error_loses(db, connection, failing, meanwhile):
    db.sql("CREATE TABLE u (a INT UNIQUE, b INT UNIQUE); INSERT INTO u VALUES (1, 2)")
    connection.execute("UPDATE t SET price = price + 1; SAVEPOINT s")
    with pytest.raises(dbapi.DatabaseError):
        connection.execute(failing)
    connection.execute("ROLLBACK TO s")
    db.sql(meanwhile)
    with pytest.raises(dbapi.SerializationFailure):
        connection.commit()


def test_a_cursor_goes_with_what_it_has_read(connection):
    def is_open(name):
        try:
            connection.execute(f"SAVEPOINT probe; FETCH 1 FROM {name}")
        except dbapi.ProgrammingError:
            connection.execute("ROLLBACK TO probe")
            return False
        return True

    connection.execute("DECLARE kept CURSOR WITH HOLD FOR FROM t")
    connection.commit()
    connection.execute("DECLARE a CURSOR WITH HOLD FOR FROM t; SAVEPOINT s")
    connection.execute("DECLARE b CURSOR FOR FROM t; ROLLBACK TO s")
    assert list(map(is_open, ["kept", "a", "b"])) == [True, True, False]
    connection.rollback()
    assert list(map(is_open, ["kept", "a"])) == [True, False]


def test_a_loser_is_not_run_again_on_other_columns(db, connection):
    connection.execute("INSERT INTO t VALUES (50, 7)")
    db.sql("DROP TABLE t; CREATE TABLE t (price INT, id INT)")
    with pytest.raises(dbapi.SerializationFailure):
        connection.commit()
