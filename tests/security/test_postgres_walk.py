"""PostgreSQL's log-in, and every message and statement without a log-in or without a grant."""

import asyncio
import struct
from contextlib import ExitStack

import asyncpg
import psycopg
import pytest
from psycopg import errors

from facetdb import dbapi
from facetdb.server import logins
from facetdb.server.postgres import codec, conversation
from facetdb.sql import session, syntax
from tests.security.users import audit
from tests.server.test_postgres_wire import (
    FLUSH,
    SYNC,
    Client,
    bind,
    execute,
    message,
    parse,
    startup,
)

MESSAGES = {
    "Q": message(b"Q", "SELECT * FROM t"),
    "P": parse("SELECT * FROM t"),
    "B": bind(name="s"),
    "D": message(b"D", b"S", "s"),
    "E": execute(1, "held"),
    "C": message(b"C", b"S", "s"),
    "H": FLUSH,
    "S": SYNC,
    "F": message(b"F", bytes(10)),
    "X": message(b"X"),
    "d": message(b"d", b"9\n"),
    "c": message(b"c"),
    "f": message(b"f", "no"),
    "p": message(b"p", "secret"),
}
INERT = {"P": "1", "B": "2", "C": "3", **dict.fromkeys("HSdcf", "")}
"""These touch only the connection, so one that has lost its log-in is still answered."""

NEED_NO_GRANT = [
    *("SELECT 1", "VALUES (1)", "(SELECT 1)", "SHOW timezone", "SET timezone = 'UTC'", "RESET ALL"),
    *("BEGIN", "START TRANSACTION", "COMMIT", "END", "ROLLBACK", "ABORT", "UNLISTEN *"),
    *("BEGIN; SAVEPOINT a; RELEASE a", "SET CONSTRAINTS ALL DEFERRED", "VACUUM", "ANALYSE"),
    *("DISCARD ALL", "DEALLOCATE ALL", "CLOSE ALL", "PREPARE one AS SELECT 1; EXECUTE one"),
    "DECLARE b CURSOR WITH HOLD FOR SELECT 1; MOVE b; FETCH b",
]
NEED_A_GRANT = [
    *("SELECT * FROM t", "SELECT * FROM t WHERE id = 1", "FROM t", "TABLE t", "SUMMARIZE t"),
    *("PIVOT t ON id", "UNPIVOT t ON id", "WITH u AS (FROM t) FROM u", "EXPLAIN SELECT * FROM t"),
    *("DESCRIBE t", "DESC t", "ANALYZE t", "COPY t TO STDOUT", "COPY t FROM STDIN"),
    *("INSERT INTO t VALUES (9)", "UPDATE t SET id = 9", "DELETE FROM t", "TRUNCATE t"),
    *("CREATE TABLE u (id INT)", "ALTER TABLE t ADD n INT", "DROP TABLE t"),
    *("COMMENT ON TABLE t IS 'x'", "PREPARE p AS SELECT * FROM t; EXECUTE p"),
    *("DECLARE c CURSOR WITH HOLD FOR SELECT * FROM t", "CREATE USER eve", "DROP USER ana"),
    *("GRANT ALL ON t TO ana", "REVOKE ALL ON t FROM ana", "LABEL t.id AS 'x'"),
    *("AUDIT SELECT ON t", "NOAUDIT SELECT ON t"),
]


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(logins, "FIRST_PAUSE", 0)


@pytest.fixture
def server(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
    with db.serve(postgres_port=0) as running:
        yield running


@pytest.fixture
def connect(server):
    with ExitStack() as opened:

        def connected(user="ana", password="secret"):
            made = psycopg.connect(
                server.postgres_url, autocommit=True, user=user, password=password
            )
            opened.callback(made.close)
            return made

        yield connected


@pytest.fixture
def raw(server):
    with ExitStack() as opened:
        yield lambda: opened.enter_context(Client(server.ports["postgres"]))


@pytest.fixture
def ana(db, connect):
    db.sql("CREATE USER ana PASSWORD 'secret'; GRANT SELECT, INSERT ON t TO ana")
    return connect()


def test_the_samples_cover_the_tables():
    assert set(MESSAGES) == set(map(chr, codec._KINDS)) >= set(conversation._HANDLERS)
    texts = [each for text in NEED_NO_GRANT + NEED_A_GRANT for each in text.split("; ")]
    assert set(syntax._PARSERS) <= {"(" if t[0] == "(" else t.split()[0] for t in texts}
    assert set(session._CONTROLS) <= {type(syntax.parse(t).statements[0]) for t in texts}


def test_no_message_is_answered_before_the_login(db, raw):
    db.sql("CREATE USER ana")
    for kind, sample in MESSAGES.items():
        client = raw()
        assert client.talk(startup(), until="R") == "R"
        assert client.talk(sample) == "E08P01", kind
    assert raw().talk(startup(), MESSAGES["Q"]) == "RE08P01"


def test_no_message_or_statement_works_for_a_guest_once_there_is_a_user(db, raw):
    samples = {**MESSAGES, **{text: message(b"Q", text) for text in NEED_NO_GRANT + NEED_A_GRANT}}
    clients = {name: raw() for name in samples}
    for name, client in clients.items():
        client.talk(startup())
        if name in MESSAGES:
            client.talk(message(b"Q", "DECLARE held CURSOR WITH HOLD FOR SELECT * FROM t"))
            assert client.talk(parse("SELECT * FROM t", "s"), SYNC) == "1Z"
    db.sql("CREATE USER ana")
    answers = {name: client.talk(samples[name], SYNC) for name, client in clients.items()}
    expected = dict.fromkeys(samples, "E28000") | {"F": "E0A000Z", "p": "E08P01Z", "X": ""}
    assert answers == expected | {kind: f"{answer}Z" for kind, answer in INERT.items()}


def test_no_statement_works_without_its_grant(db, connect):
    db.sql("CREATE USER ana PASSWORD 'secret'")
    pg = connect()
    for text in NEED_NO_GRANT:
        pg.execute(text)
        pg.execute("ROLLBACK")
    for text in NEED_A_GRANT:
        with pytest.raises(errors.InsufficientPrivilege):
            pg.execute(text)
    assert sum(n for [n] in audit(db, "times", where="event = 'refusal'")) == len(NEED_A_GRANT)


def test_a_wrong_password_and_an_unknown_user_look_alike(db, server, ana):
    async def outcome(user, password):
        try:
            pg = await asyncpg.connect(server.postgres_url, user=user, password=password)
        except asyncpg.PostgresError as error:
            return error.sqlstate, str(error)
        try:
            return await pg.fetchval("SELECT current_user")
        finally:
            await pg.close()

    db.sql("CREATE USER bare; CREATE ROLE staff")
    wrong = {asyncio.run(outcome(user, "guess")) for user in ("ana", "eve", "bare", "staff")}
    assert wrong == {("28P01", "the name or the password is wrong")}
    assert asyncio.run(outcome("ANA", "secret")) == "ana"
    assert ana.info.parameter_status("is_superuser") == "off"
    assert audit(db, "event", "who", where="protocol = 'postgres'") == [
        ("login", "ana"),
        *(("failed login", user) for user in ("ana", "eve", "bare", "staff")),
        ("login", "ana"),
    ]


@pytest.mark.parametrize(
    ("mechanism", "first", "expected"),
    [
        ("PLAIN", b"n,,n=,r=abc", "E08P01"),
        ("SCRAM-SHA-256-PLUS", b"p=tls-server-end-point,,n=,r=abc", "E08P01"),
        ("SCRAM-SHA-256", b"", "E28P01"),
        ("SCRAM-SHA-256", b"n,,n=,r=\xff", "E28P01"),
    ],
)
def test_a_faulty_exchange_ends_the_connection(db, raw, mechanism, first, expected):
    db.sql("CREATE USER ana")
    sent = message(b"p", mechanism, struct.pack(">I", len(first)), first)
    assert raw().talk(startup(), sent) == f"R{expected}"


def test_little_is_held_for_a_client_that_has_not_logged_in(db, raw):
    db.sql("CREATE USER ana")
    client = raw()
    client.talk(startup(), until="R")
    assert client.talk(b"p" + struct.pack(">I", 200 << 20) + bytes(100_000), until="E") == "E08P01"


@pytest.mark.parametrize("begin", ["", "BEGIN; "])
def test_the_connection_that_creates_the_first_user_sets_the_policy(db, connect, begin):
    db.collection("orders").insert_many(
        [{"_id": n, "card": f"411{n}", "visibility": v} for n, v in enumerate(["eu", "", "pci"])]
    )
    founder, other = connect("anyone"), connect("anyone")
    founder.execute(f"{begin}CREATE USER ana PASSWORD 'secret'")
    founder.execute("CREATE ROLE analyst; GRANT analyst TO ana; GRANT SELECT ON orders TO analyst")
    founder.execute("COMMIT")
    founder.execute("LABEL orders.card AS 'pci'; LABEL orders BY visibility")
    founder.execute("LABEL KEYS 'secret:*' AS 'ops'")
    with pytest.raises(errors.InvalidAuthorizationSpecification):
        other.execute("SELECT 1")
    ana, query = connect(), "SELECT * FROM orders ORDER BY _id"
    assert [set(row) - {None} for row in ana.execute(query)] == [{1, ""}]
    founder.execute("GRANT LABEL %s TO ana", ["pci"])
    assert ana.execute(query).fetchall() == [(1, "4111", ""), (2, "4112", "pci")]


def test_a_user_changes_its_own_password_without_sending_it(ana, connect):
    verifier = ana.pgconn.encrypt_password(b"newer", b"ana", b"scram-sha-256").decode()
    ana.execute(f"ALTER USER ana PASSWORD '{verifier}'")
    assert connect("ana", "newer").execute("SELECT session_user").fetchone() == ("ana",)
    with pytest.raises(psycopg.OperationalError, match="password is wrong"):
        connect()


def test_nobody_becomes_someone_else(ana, server):
    for text, named in [
        ("SET ROLE owner", "ROLE"),
        ("SET LOCAL ROLE owner", "role"),
        ("SET SESSION AUTHORIZATION owner", "SESSION AUTHORIZATION"),
        ("SET LOCAL SESSION AUTHORIZATION owner", "session_authorization"),
        ("SELECT set_config('session_authorization', 'owner', false)", "session_authorization"),
    ]:
        with pytest.raises(psycopg.Error, match=f"{named} (is not supported|cannot be changed)"):
            ana.execute(text)
    ana.execute("RESET ALL; DISCARD ALL")
    assert ana.execute("SELECT current_user").fetchone() == ("ana",)


def test_a_dropped_user_is_disconnected_although_the_name_is_back(db, ana):
    db.sql("DROP USER ana; CREATE USER ana PASSWORD 'secret' SUPERUSER")
    with pytest.raises(errors.InvalidAuthorizationSpecification, match="has been dropped"):
        ana.execute("SHOW timezone")


@pytest.fixture(params=["psycopg", "dbapi"])
def either(request, db, ana):
    """A session of ana's, and what it raises for a refusal."""
    if request.param == "psycopg":
        return ana, errors.InsufficientPrivilege
    return dbapi.connect(db.as_user("ana"), autocommit=True), dbapi.ProgrammingError


@pytest.mark.parametrize(
    ("opening", "step"),
    [
        ("BEGIN; SELECT * FROM t", "SELECT * FROM t WHERE id = 1"),
        ("BEGIN; INSERT INTO t VALUES (9)", "COMMIT"),
        ("BEGIN; INSERT INTO t SELECT 9 FROM range(1)", "COMMIT"),
        ("BEGIN; DECLARE c CURSOR FOR SELECT * FROM t; FETCH c", "FETCH c"),
        ("DECLARE c CURSOR WITH HOLD FOR SELECT * FROM t", "FETCH c"),
        ("BEGIN; DECLARE c CURSOR WITH HOLD FOR SELECT * FROM t; COMMIT", "MOVE c"),
    ],
)
def test_a_revocation_reaches_what_is_open(db, either, opening, step):
    pg, refusal = either
    pg.execute(opening)
    db.sql("REVOKE SELECT ON t FROM ana")
    with pytest.raises(refusal, match="narrowed"):
        pg.execute(step)
    pg.execute("ROLLBACK")
    assert pg.execute("SELECT current_user").fetchone() == ("ana",)
    assert db.sql("SELECT count(*) FROM t").fetchone() == (3,)


def test_a_new_grant_disturbs_nothing_that_is_open(db, either):
    pg, _ = either
    pg.execute("BEGIN; DECLARE c CURSOR FOR SELECT * FROM t ORDER BY 1; INSERT INTO t VALUES (9)")
    db.sql("GRANT DELETE ON t TO ana")
    assert pg.execute("FETCH 2 FROM c").fetchall() == [(1,), (2,)]
    pg.execute("COMMIT")
    assert db.sql("SELECT max(id) FROM t").fetchone() == (9,)


def test_a_revocation_reaches_the_rows_that_dbapi_has_not_handed_out(db, ana):
    cursor = dbapi.connect(db.as_user("ana"), autocommit=True).execute("FROM t ORDER BY 1")
    assert cursor.fetchone() == (1,)
    db.sql("REVOKE SELECT ON t FROM ana")
    with pytest.raises(dbapi.ProgrammingError, match="narrowed"):
        cursor.fetchone()


@pytest.mark.parametrize("text", ["SELECT * FROM t", "SELECT * FROM t WHERE id IN (1, 2)"])
def test_a_suspended_portal_stops(db, raw, text):
    client = raw()
    client.talk(startup())
    assert client.talk(parse(text), bind(), execute(1), FLUSH, until="s") == "12Ds"
    db.sql("CREATE USER ana")
    assert client.talk(execute(1), SYNC) == "E42501Z"


def test_a_copy_stops_between_its_batches(db, ana):
    text = "COPY (SELECT repeat('x', 1000) || i FROM t, range(20000) r(i)) TO STDOUT"
    seen = []

    def read():
        with ana.cursor().copy(text) as rows:
            for row in rows:
                if not seen:
                    db.sql("REVOKE SELECT ON t FROM ana")
                seen.append(len(row))

    with pytest.raises(errors.InsufficientPrivilege):
        read()
    assert 0 < len(seen) < 60_000
