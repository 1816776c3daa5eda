"""PostgreSQL's protocol, through psycopg."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from time import sleep
from uuid import UUID

import psycopg
import pytest
from psycopg import errors
from psycopg.pq import TransactionStatus
from psycopg.types.json import Jsonb

from facetdb.core.modes import Mode
from facetdb.server.postgres.channel import Channel
from facetdb.sql import context, evaluation
from tests.server.test_activity import listed
from tests.servers import until

SAMPLES = {
    "boolean": True,
    "smallint": -3,
    "bigint": 2**62,
    "numeric": Decimal("1234567890123456789.0123456789"),
    "decimal(6,2)": Decimal("1.50"),
    "real": 0.5,
    "float": 0.1,
    "varchar(9)": "it's é\\",
    "char(3)": "a  ",
    "bytea": b"\x00\xff",
    "date": date(2020, 2, 29),
    "time": time(1, 2, 3, 4),
    "timetz": time(1, tzinfo=timezone(timedelta(hours=-3))),
    "timestamp": datetime(2020, 1, 1, 0, 0, 0, 1),
    "timestamptz": datetime(2020, 1, 1, tzinfo=UTC),
    "interval": timedelta(days=2, microseconds=5),
    "uuid": UUID(int=7),
    "int[]": [1, None],
    "text[]": ["a,b", '"'],
}
ENDLESS = "SELECT count(*) FROM range(1e15::bigint) WHERE hash(range) = 9"


@pytest.fixture
def session(server):
    with ExitStack() as opened:

        def connect(**options):
            made = psycopg.connect(server.postgres_url, **{"autocommit": True, **options})
            opened.callback(made.close)
            return made

        yield connect


@pytest.fixture
def pg(session):
    connection = session()
    connection.execute("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (1, 0)")
    return connection


def ids(connection):
    return [id for (id,) in connection.execute("SELECT id FROM t ORDER BY id")]


@pytest.mark.parametrize("binary", [False, True])
def test_every_type_goes_in_and_comes_out(pg, binary):
    columns = ", ".join(f"c{at} {kind}" for at, kind in enumerate(SAMPLES))
    pg.execute(f"CREATE TABLE every (id INT PRIMARY KEY, {columns}, j JSONB)")
    mark, values = "%b" if binary else "%t", (1, *SAMPLES.values())
    pg.execute(f"INSERT INTO every VALUES ({', '.join([mark] * 21)})", [*values, Jsonb({"a": [1]})])
    for query in ("SELECT * FROM every WHERE id = 1", "SELECT * FROM every"):
        assert pg.execute(query, binary=binary).fetchall() == [(*values, {"a": [1]})]
    for at, value in enumerate(SAMPLES.values()):
        assert pg.execute(f"SELECT id FROM every WHERE c{at} = {mark}", [value]).fetchall() == [
            (1,)
        ]


def test_every_model_is_queried(db, pg):
    db.collection("orders").insert_one({"_id": 1, "ship": {"to": "DE"}, "tags": ["a"]})
    db.keys.set("k", "v")
    db.graph.add_node("Person", {"n": 1})
    query = "SELECT ship, tags, value, p.n FROM orders, kv.strings, graph.Person p WHERE p.n = %s"
    assert pg.execute(query, [1]).fetchall() == [({"to": "DE"}, ["a"], "v", 1)]


def test_statements_that_come_together_commit_together(pg):
    with pytest.raises(errors.UniqueViolation) as raised:
        pg.execute("INSERT INTO t VALUES (2, 0); INSERT INTO t VALUES (1, 0)")
    about = raised.value.diag
    assert (about.schema_name, about.table_name, about.constraint_name) == ("main", "t", "t_pkey")
    with pytest.raises(errors.UniqueViolation):
        pg.cursor().executemany("INSERT INTO t VALUES (%s, 0)", [[3], [1], [4]])
    pg.execute("INSERT INTO t VALUES (5, 0); BEGIN; INSERT INTO t VALUES (6, 0)")
    assert pg.info.transaction_status == TransactionStatus.INTRANS
    pg.execute("ROLLBACK")
    assert ids(pg) == [1]


def test_an_error_spoils_a_transaction_back_to_its_savepoint(pg):
    pg.execute("BEGIN; INSERT INTO t VALUES (2, 0); SAVEPOINT s; INSERT INTO t VALUES (3, 0)")
    with pytest.raises(errors.SyntaxError):
        pg.execute("SELEC")
    assert pg.info.transaction_status == TransactionStatus.INERROR
    with pytest.raises(errors.InFailedSqlTransaction):
        pg.execute("SELECT 1")
    pg.execute("ROLLBACK TO s; COMMIT")
    assert (ids(pg), pg.info.transaction_status) == ([1, 2], TransactionStatus.IDLE)


def test_a_commit_of_a_spoiled_transaction_is_a_rollback(pg):
    pg.execute("BEGIN")
    pg.execute("INSERT INTO t VALUES (2, 0)")
    with pytest.raises(errors.DivisionByZero):
        pg.execute("SELECT 1 / 0")
    assert (pg.execute("COMMIT").statusmessage, ids(pg)) == ("ROLLBACK", [1])


def test_no_update_is_lost_between_clients(pg, session):
    def work(connection):
        for _ in range(15):
            with connection.transaction():  # This never loses: it is told nothing that changes.
                connection.execute("UPDATE t SET n = n + 1 WHERE id = 1")
            while True:
                try:
                    with connection.transaction():
                        [n] = connection.execute(
                            "SELECT n FROM t WHERE id = 1 FOR UPDATE"
                        ).fetchone()
                        connection.execute("UPDATE t SET n = %s WHERE id = 1", [n + 1])
                    break
                except errors.SerializationFailure:
                    continue

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [session() for _ in range(4)]))
    assert pg.execute("SELECT n FROM t").fetchone() == (120,)


def test_a_short_transaction_that_breaks_a_deferred_key_fails_alone(pg, session):
    pg.execute("CREATE TABLE c (p INT REFERENCES t INITIALLY DEFERRED)")
    pg.execute("BEGIN")
    pg.execute("INSERT INTO c VALUES (9)")
    with pytest.raises(errors.ForeignKeyViolation):
        pg.execute("COMMIT")
    assert pg.info.transaction_status == TransactionStatus.IDLE
    assert pg.execute("SELECT * FROM c").fetchall() == []


def test_untyped_text_is_read_as_the_column_now_is(pg):
    for kind, expected in (("INT", 7), ("TEXT", "007")):
        pg.execute(f"DROP TABLE IF EXISTS v; CREATE TABLE v (x {kind})")
        assert pg.execute("INSERT INTO v VALUES (%s) RETURNING x", ["007"]).fetchone() == (
            expected,
        )
    with pytest.raises(errors.InvalidTextRepresentation):
        pg.execute("SELECT * FROM t WHERE n + 1 = %s", ["1.4"])


@pytest.mark.parametrize("form", ["text", "csv", "binary"])
def test_copy_goes_both_ways_and_leaves_nothing_when_it_fails(pg, form):
    pg.execute("CREATE TABLE c (id SERIAL, note TEXT CHECK (note <> 'bad'), n INT)")
    rows = [(f'a\t"{n}\n', n or None) for n in range(5000)]

    def load(rows):
        with pg.cursor().copy(f"COPY c (note, n) FROM STDIN (FORMAT {form})") as copy:
            copy.set_types(["text", "int4"])
            for row in rows:
                copy.write_row(row) if form != "csv" else copy.write(spelled(row))

    def spelled(row):
        return '"{}",{}\n'.format(row[0].replace('"', '""'), row[1] or "")

    with pytest.raises(errors.CheckViolation):
        load([*rows, ("bad", 1)])
    load(rows)
    with pg.cursor().copy(
        f"COPY (SELECT note, n FROM c ORDER BY id) TO STDOUT (FORMAT {form})"
    ) as copy:
        copy.set_types(["text", "int4"])
        if form == "csv":
            assert b"".join(copy).decode() == "".join(map(spelled, rows))
        else:
            assert list(copy.rows()) == rows


def test_an_endless_result_streams(pg):
    with pg.transaction(), pg.cursor("endless") as cursor:
        cursor.execute("SELECT range FROM range(1e15::bigint)")
        assert cursor.fetchmany(3000)[-1] == (2999,)
        assert ids(pg) == [1]
        assert cursor.fetchone() == (3000,)


@pytest.mark.parametrize("query", [ENDLESS, "SELECT pg_sleep(600)", f"CREATE TABLE x AS {ENDLESS}"])
def test_a_statement_is_cancelled_and_others_go_on_meanwhile(pg, session, query):
    busy = session()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(busy.execute, query)
        pg.execute("INSERT INTO t VALUES (2, 0)")
        assert ids(pg) == [1, 2]
        until(lambda: busy.cancel_safe() or running.done())
    with pytest.raises(errors.QueryCanceled, match="user request"):
        running.result()
    assert ids(busy) == [1, 2]


def test_a_timeout_stops_a_load_and_a_stream(session):
    pg = session(options="-c statement_timeout=150")
    for query in ("CREATE TABLE x AS FROM range(3000000)", "FROM range(1e15::bigint)"):
        with pytest.raises(errors.QueryCanceled, match="statement timeout"):
            pg.execute(query)
    with pytest.raises(errors.UndefinedTable):
        session().execute("FROM x")


def test_each_statement_of_a_message_has_its_own_timeout(pg):
    with pytest.raises(errors.QueryCanceled, match="statement timeout"):
        pg.execute("SELECT pg_sleep(0); SET statement_timeout = 20; SELECT pg_sleep(600)")


@pytest.mark.sqlite
@pytest.mark.parametrize("before", ["", "BEGIN; INSERT INTO t VALUES (2, 0)"])
@pytest.mark.parametrize("why", ["user request", "statement timeout"])
def test_a_short_write_that_is_stopped_while_it_waits_writes_nothing(db, server, pg, before, why):
    pg.execute(before)
    if why == "statement timeout":
        pg.execute("SET statement_timeout = 20")
    with ThreadPoolExecutor(1) as pool:
        with db._runner.block(Mode.LOCKED):
            running = pool.submit(pg.execute, "COMMIT" if before else "INSERT INTO t VALUES (2, 0)")
            listed(server, "COMMIT" if before else "INSERT")
            if why == "user request":
                pg.cancel_safe()
            sleep(0.03)
        with pytest.raises(errors.QueryCanceled, match=why):
            running.result()
    assert db.sql("SELECT id FROM t").fetchall() == [(1,)]


@pytest.mark.parametrize(
    "rows",
    ["SELECT range, 0 FROM range(2, 112)", "VALUES " + ",".join(f"({n},0)" for n in range(2, 112))],
    ids=["on a thread", "plain"],
)
def test_a_statement_that_has_committed_sends_its_rows_despite_a_cancel(pg, monkeypatch, rows):
    send = Channel.send
    monkeypatch.setattr(Channel, "send", lambda *given: given[0].tasks.cancel() or send(*given))
    assert len(pg.execute(f"INSERT INTO t {rows} RETURNING id").fetchall()) == 110
    with pytest.raises(errors.QueryCanceled):
        pg.execute("FROM t")


def test_a_stopping_server_ends_a_running_query(db, monkeypatch):
    monkeypatch.setattr("facetdb.server.server._GRACE_SECONDS", 0.05)
    begun, select = threading.Event(), evaluation.select
    monkeypatch.setattr(evaluation, "select", lambda *given: begun.set() or select(*given))
    with ThreadPoolExecutor(1) as pool, db.serve(postgres_port=0) as server:
        connection = psycopg.connect(server.postgres_url, autocommit=True)
        running = pool.submit(connection.execute, ENDLESS)
        assert begun.wait(30)
    assert isinstance(running.exception(), psycopg.OperationalError)


def test_a_query_past_the_memory_spills_or_stops(db):
    with db.serve(postgres_port=0, sql_memory=64) as server:
        pg = psycopg.connect(server.postgres_url, autocommit=True)
        ranked = "SELECT row_number() OVER (ORDER BY hash(range)) AS n FROM range(5000000)"
        assert pg.execute(f"SELECT max(n) FROM ({ranked})").fetchone() == (5_000_000,)
        with pytest.raises(errors.OutOfMemory):
            pg.execute("SELECT len(list(range)) FROM range(1e9::bigint)")
        assert pg.execute("SELECT 1").fetchone() == (1,)
        pg.close()


def test_writes_past_the_limits_are_refused(pg, monkeypatch):
    monkeypatch.setattr(context, "MAX_UNWRITTEN_BYTES", 100_000)
    monkeypatch.setattr(evaluation, "MAX_HELD_BYTES", 1 << 20)
    with pytest.raises(errors.ProgramLimitExceeded, match="several parts"):
        pg.execute("INSERT INTO t SELECT range, 0 FROM range(1e15::bigint)")
    with pytest.raises(errors.ProgramLimitExceeded, match="Commit"), pg.transaction():
        pg.execute("INSERT INTO t SELECT range, 0 FROM range(2, 20000)")
    assert ids(pg) == [1]


@pytest.mark.parametrize(
    "query",
    [
        "FROM '{file}'",
        'FROM "{file}"',
        "FROM read_text('{file}')",
        "FROM system.main.read_csv('{file}')",
        "FROM t, LATERAL glob('{file}')",
        "FROM query('FROM read_text(''{file}'')')",
        "DESCRIBE '{file}'",
        "INSERT INTO t FROM read_csv('{file}')",
        "UPDATE t SET n = (SELECT max(n) FROM read_csv('{file}'))",
        "CREATE VIEW v AS FROM read_csv('{file}')",
        "FROM outside",
        "COPY t FROM '{file}'",
        "COPY t TO '{file}'",
        "ATTACH '{file}'",
        "SET enable_external_access = true",
    ],
)
def test_a_client_reads_and_writes_no_file(db, pg, tmp_path, query):
    file = tmp_path / "own.csv"
    file.write_text("id,n\n7,7\n")
    db.sql(f"CREATE VIEW outside AS FROM read_csv('{file}')")
    with pytest.raises((errors.ProgrammingError, errors.NotSupportedError)):
        pg.execute(query.format(file=file))
    assert (file.read_text(), ids(pg)) == ("id,n\n7,7\n", [1])


def test_settings_are_reported_and_go_back_with_their_transaction(session):
    pg = session(application_name="shop", options="-c timezone=Asia/Tokyo")
    assert pg.info.parameter_status("application_name") == "shop"
    pg.execute("BEGIN; SET TIME ZONE 'Europe/Paris'")
    assert pg.info.parameter_status("TimeZone") == "Europe/Paris"
    pg.execute("ROLLBACK")
    [moment] = pg.execute("SELECT '2020-01-01 09:00'::timestamptz").fetchone()
    assert moment == datetime(2020, 1, 1, tzinfo=UTC)
    with pytest.raises(psycopg.OperationalError, match="work_mem is not supported"):
        session(options="-c work_mem=1MB")


def test_a_json_parameter_is_nested_values_in_a_new_field(db, pg):
    db.collection("notes").insert_one({"_id": 1})
    pg.execute("UPDATE notes SET body = %s WHERE _id = 1", [Jsonb({"a": [1]})])
    assert db.collection("notes").find_one() == {"_id": 1, "body": {"a": [1]}}


def test_a_short_result_is_whole_before_its_scale_is_settled(pg):
    query = "SELECT avg(n) FROM (VALUES (1)) v(n) UNION ALL SELECT avg(n) FROM (SELECT %s) v(n)"
    assert sorted(pg.execute(query, [2**63 - 1])) == [(1,), (2**63 - 1,)]


def test_a_question_mark_asks_for_a_key(pg):
    tests = "j ? %s, j ? 'z' OR j->'a' ? 'b', j ?| '{z,a}', j ?& %s::text[], NULL::jsonb ?& '{a}'"
    query = f"""SELECT {tests} FROM (SELECT '{{"a": {{"b": 1}}}}'::jsonb) v(j)"""
    assert pg.execute(query, ["a", ["a", "z"]]).fetchone() == (True, True, True, False, None)


def test_connections_with_the_same_rights_share_the_types_of_parameters(db, monkeypatch):
    db.sql("CREATE TABLE shared_types (a INT PRIMARY KEY); INSERT INTO shared_types VALUES (7)")
    asked, work_out = [], evaluation.parameter_types
    monkeypatch.setattr(evaluation, "parameter_types", lambda *a: asked.append(a) or work_out(*a))
    with db.serve(postgres_port=0) as server:
        for _ in range(3):
            with psycopg.connect(server.postgres_url) as client:
                found = client.execute("SELECT a FROM shared_types WHERE a = %s", ["7"])
                assert found.fetchall() == [(7,)]
    assert len(asked) == 1
