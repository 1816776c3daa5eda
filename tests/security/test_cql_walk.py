"""Cassandra's protocol: logging in, and no opcode or statement without a log-in and its grant."""

import struct
from contextlib import ExitStack
from typing import get_args

import pytest
from cassandra import AuthenticationFailed, Unauthorized
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster, NoHostAvailable

from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.parser import parse
from facetdb.server import logins
from facetdb.server.cql import events, requests
from facetdb.server.cql.replies import AUTH_SUCCESS, AUTHENTICATE, ERROR, EVENT, READY
from facetdb.server.cql.requests import AUTH_RESPONSE, BATCH, EXECUTE, PREPARE, QUERY, REGISTER
from tests.security.users import audit
from tests.server.test_cql_wire import HELLO, UNPREPARED, Link, query, sized

BAD_CREDENTIALS, UNAUTHORIZED, PROTOCOL_ERROR = 0x0100, 0x2100, 0x000A
ONE_COPY = "WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"
INSERT = "INSERT INTO shop.t (k, v) VALUES (2, 2)"
SCHEMA_EVENTS = b"\0\1\0\x0dSCHEMA_CHANGE"

NEED_A_GRANT = [
    "SELECT * FROM shop.t",
    INSERT,
    "UPDATE shop.t SET v = 1 WHERE k = 1",
    "DELETE FROM shop.t WHERE k = 1",
    f"BEGIN BATCH {INSERT} APPLY BATCH",
    "USE shop",
    f"CREATE KEYSPACE IF NOT EXISTS shop {ONE_COPY}",
    f"ALTER KEYSPACE IF EXISTS shop {ONE_COPY}",
    "CREATE TABLE IF NOT EXISTS shop.t (k int PRIMARY KEY)",
    "ALTER TABLE IF EXISTS shop.t ADD IF NOT EXISTS v int",
    "CREATE TYPE IF NOT EXISTS shop.place (city text)",
    "ALTER TYPE IF EXISTS shop.place ADD IF NOT EXISTS city text",
    "CREATE INDEX IF NOT EXISTS by_v ON shop.t (v)",
    "TRUNCATE shop.t",
    "DROP INDEX IF EXISTS shop.by_v",
    "DROP TYPE IF EXISTS shop.place",
    "DROP TABLE IF EXISTS shop.t",
    "DROP KEYSPACE IF EXISTS shop",
]
NEED_NO_GRANT = [
    "DESCRIBE SCHEMA",
    "DESCRIBE CLUSTER",
    "SELECT * FROM system.local",
    "SELECT * FROM system_schema.tables",
    "SELECT * FROM system_virtual_schema.tables",
    "USE main",
    "BEGIN BATCH APPLY BATCH",
]
HANDSHAKE = {requests.OPTIONS, requests.STARTUP, AUTH_RESPONSE}
BODIES = {
    QUERY: query("SELECT * FROM system.local"),
    PREPARE: sized(b"SELECT * FROM system.local"),
    BATCH: b"\0\0\0\0\1\0",
    REGISTER: SCHEMA_EVENTS,
}


def execute(id):
    return id + b"\0\1\0"


@pytest.fixture
def server(db, monkeypatch):
    monkeypatch.setattr(logins, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(events, "LOOK_SECONDS", 0.01)
    db.cql(f"""
        CREATE KEYSPACE shop {ONE_COPY}; CREATE TYPE shop.place (city text);
        CREATE TABLE shop.t (k int PRIMARY KEY, v int); CREATE INDEX by_v ON shop.t (v);
        INSERT INTO shop.t (k, v) VALUES (1, 7)
    """)
    with db.serve(cql_port=0) as running:
        yield running


@pytest.fixture
def connect(server):
    def connect(name=None):
        opened.callback((link := Link(server.cql_address)).close)
        link.greeting = link.call(requests.STARTUP, HELLO)
        if name:
            assert link.call(AUTH_RESPONSE, sized(f"\0{name}\0pw".encode()))[0] == AUTH_SUCCESS
        return link

    with ExitStack() as opened:
        yield connect


@pytest.fixture
def driver(server):
    def driver(name, password="pw"):
        host, port = server.cql_address
        login = name and PlainTextAuthProvider(name, password)
        opened.callback((cluster := Cluster([host], port=port, auth_provider=login)).shutdown)
        return cluster.connect()

    with ExitStack() as opened:
        yield driver


@pytest.fixture
def ana(db):
    db.sql("CREATE USER ana PASSWORD 'pw'")


def test_there_is_a_sample_of_every_statement_and_opcode():
    trees = [parse(text).statement for text in NEED_A_GRANT + NEED_NO_GRANT]
    assert set(map(type, trees)) == set(get_args(tree.Statement))
    assert len({each.kind for each in trees if isinstance(each, tree.Drop)}) == 4
    assert {*HANDSHAKE, *BODIES, EXECUTE} == set(requests.OPCODES)


def test_no_opcode_works_before_a_log_in(ana, connect):
    link = connect()
    assert link.greeting == (AUTHENTICATE, b"\0\x2forg.apache.cassandra.auth.PasswordAuthenticator")
    bodies = BODIES | {EXECUTE: execute(connect("ana").prepare("SELECT * FROM system.local"))}
    for opcode in set(range(256)) - HANDSHAKE:
        assert link.code(opcode, bodies.get(opcode, b"")) == UNAUTHORIZED, opcode


def test_a_connection_from_before_the_first_user_can_do_nothing_more(db, connect):
    id = connect().prepare("SELECT * FROM system.local")
    asked = [*BODIES.items(), (EXECUTE, execute(id)), (REGISTER, b"\0\0")]
    asked += [(QUERY, query(text)) for text in NEED_A_GRANT + NEED_NO_GRANT]
    asked += [(QUERY, query("not CQL " * 1000))]
    links = [connect() for _ in asked]
    assert {link.greeting[0] for link in links} == {READY}
    db.sql("CREATE USER ana PASSWORD 'pw'")
    for link, request in zip(links, asked, strict=True):
        assert link.code(*request) == UNAUTHORIZED, request


def test_no_statement_works_without_its_grant_whether_or_not_its_subject_exists(db, ana, connect):
    link = connect("ana")
    for text in NEED_A_GRANT:
        answer = link.call(QUERY, query(text))
        assert (answer[0], int.from_bytes(answer[1][:4])) == (ERROR, UNAUTHORIZED), text
        absent = link.call(QUERY, query(text.replace("shop", "void")))
        assert absent[1].replace(b"void", b"shop") == answer[1]
    refusals = audit(db, "times", where="event = 'refusal'")
    assert sum(times for (times,) in refusals) == 2 * len(NEED_A_GRANT)
    for text in NEED_A_GRANT:
        prepared = link.code(PREPARE, sized(text.encode()))
        assert (prepared or link.code(EXECUTE, execute(link.prepare(text)))) == UNAUTHORIZED, text
    assert link.code(BATCH, b"\0\0\1\0" + query(INSERT, b"\0\0") + b"\0\1\0") == UNAUTHORIZED
    assert [link.code(QUERY, query(text)) for text in NEED_NO_GRANT] == [None] * len(NEED_NO_GRANT)
    db.sql("GRANT ALL ON SCHEMA shop TO ana")
    assert [link.code(QUERY, query(text)) for text in NEED_A_GRANT] == [None] * len(NEED_A_GRANT)


def test_a_driver_works_for_a_user_with_one_grant_until_that_goes(db, ana, driver):
    db.sql("GRANT SELECT ON shop.t TO ana")
    session = driver("ana")
    session.set_keyspace("shop")
    select = session.prepare("SELECT v FROM t WHERE k = ?")
    assert session.execute(select, [1]).one() == (7,)
    assert list(session.cluster.metadata.keyspaces["shop"].tables) == ["t"]
    db.sql("REVOKE SELECT ON shop.t FROM ana")
    with pytest.raises(Unauthorized, match="has not been granted SELECT"):
        session.execute(select, [1])
    db.sql("DROP USER ana; CREATE USER ana SUPERUSER")
    with pytest.raises(Unauthorized, match="has been dropped"):
        session.execute("SELECT * FROM system.local")


def test_a_wrong_password_and_an_unknown_user_are_refused_alike(db, ana, driver):
    said = set()
    for login in ("ana", "wrong"), ("nobody", "wrong"), (None,):
        with pytest.raises(NoHostAvailable) as refused:
            driver(*login)
        [error] = refused.value.errors.values()
        assert isinstance(error, AuthenticationFailed)
        said.add(str(error))
    assert len(said) == 2
    driver("ana")
    assert set(audit(db, "who", "event", where="protocol = 'cql'")) == {
        ("ana", "failed login"),
        ("nobody", "failed login"),
        ("ana", "login"),
    }


def test_any_credentials_do_until_there_is_a_user(driver):
    assert driver("anyone").execute("SELECT v FROM shop.t").one() == (7,)


def test_a_bad_token_logs_nobody_in_and_is_not_recorded(db, ana, connect):
    link = connect()
    for token in b"", b"ana\0pw", b"\0ana\0pw\0", b"\0ana\0\xff", b"root\0ana\0pw":
        assert link.code(AUTH_RESPONSE, sized(token)) == BAD_CREDENTIALS
    assert link.code(AUTH_RESPONSE, struct.pack(">i", -1)) == BAD_CREDENTIALS
    assert link.code(QUERY, BODIES[QUERY]) == UNAUTHORIZED
    assert "pw" not in repr(audit(db, "who", "detail", where="protocol = 'cql'"))
    assert link.call(AUTH_RESPONSE, sized(b"ana\0ana\0pw"))[0] == AUTH_SUCCESS
    assert link.code(AUTH_RESPONSE, sized(b"\0ana\0pw")) == PROTOCOL_ERROR


def test_little_is_held_for_a_client_that_has_not_logged_in(ana, connect):
    link = connect()
    link.socket.sendall(struct.pack(">BBhBI", 4, 0, 0, AUTH_RESPONSE, 1 << 20) + bytes(1 << 16))
    assert b"until it has logged in" in link.read()[2]
    assert link.read() is None
    assert connect("ana").code(QUERY, query("USE main" + " " * (1 << 17))) is None


def test_a_prepared_statement_is_its_user_s_alone(db, ana, connect):
    db.sql("CREATE USER bob PASSWORD 'pw'; GRANT SELECT ON shop.t TO ana, bob")
    request = EXECUTE, execute(connect("ana").prepare("SELECT * FROM shop.t WHERE v = 4111"))
    assert (connect("ana").code(*request), connect("bob").code(*request)) == (None, UNPREPARED)


def test_events_tell_only_of_what_the_user_may_read(db, ana, connect):
    db.sql("GRANT SELECT ON shop.t TO ana; LABEL shop.t.v AS 'pci'")
    link = connect("ana")
    assert link.call(REGISTER, SCHEMA_EVENTS) == (READY, b"")
    db.cql("CREATE TABLE shop.plots (k int PRIMARY KEY); CREATE TYPE shop.plot (n int)")
    db.cql("ALTER TABLE shop.t ADD w int")
    assert link.read() == (-1, EVENT, b"\0\rSCHEMA_CHANGE\0\7UPDATED\0\5TABLE\0\4shop\0\1t")
    assert link.call(QUERY, query("USE main"))[0] != EVENT
