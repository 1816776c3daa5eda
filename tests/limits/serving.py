"""The limits that all models share, those that can be set, and those of each protocol."""

import resource
import socket
import struct
import threading

import neo4j
import psycopg
import pytest
import redis

from facetdb.models.buckets import exchange
from facetdb.models.wide.cql.running.selects import SelectPlan
from facetdb.server import door, scheduler
from facetdb.server.cql import session as cql_session
from tests.apis import Failed
from tests.limits.cases import MB, Checked, Exact, Past, Refused, Rough, Shown, many, nested
from tests.server import test_bolt_wire as bolt
from tests.server import test_cql_wire as cql
from tests.servers import Wire, until


def connections(u):
    files = [256, 1024]
    u.patch.setattr(resource, "getrlimit", lambda _: tuple(files))
    u.patch.setattr(resource, "setrlimit", lambda _, limits: files.__setitem__(0, limits[0]))
    assert door.room() == 192
    door.allow_more_files()
    assert door.room() == 768
    files[1] = resource.RLIM_INFINITY
    door.allow_more_files()
    assert door.room() == door.MAX_CONNECTIONS

    u.patch.setattr(door, "MAX_CONNECTIONS", 2)
    first, second = (u.enter_context(Wire(u.server.ports["redis"])) for _ in range(2))
    assert first.call("PING") == second.call("PING") == b"+PONG\r\n"
    said = "there are 2 connections already"
    with pytest.raises(redis.RedisError, match=said), redis.from_url(u.server.redis_url) as late:
        late.ping()
    with pytest.raises(psycopg.OperationalError, match=f"FATAL:  {said}"):
        u.pg()
    with pytest.raises(Failed, match=f"503 {said}"):
        u.api().get("languages")
    with pytest.raises(Refused, match=f"(?s)^\x84\0\0\7\0.*\x10\1..{said}"):
        u.refusal("cql", cql.frame(cql.STARTUP, cql.HELLO, stream=7))
    assert u.connect("mongo").recv(1) == b""
    assert first.call("SET", "k", 1) == b"+OK\r\n"
    second.close()
    until(lambda: len(u.server._connections) == 1)
    assert u.pg().execute("SELECT 1").fetchone() == (1,)


def keepalive(u):
    u.connect("redis")
    [accepted] = until(lambda: list(u.server._connections))
    with socket.fromfd(accepted.descriptor, socket.AF_INET, socket.SOCK_STREAM) as link:
        assert link.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        idle = getattr(socket, "TCP_KEEPIDLE", None) or socket.TCP_KEEPALIVE
        assert link.getsockopt(socket.IPPROTO_TCP, idle) == door.KEEPALIVE_SECONDS


def held_queries(u):
    """Sends CQL queries that stay on their threads. The third must wait for one of two to end."""
    began, ended, release, run = [], [], threading.Semaphore(0), SelectPlan.run

    def held(plan, reader, *arguments):
        reader.txn.spend(1 << 30)
        began.append(len(ended))
        assert release.acquire(timeout=30)
        ended.append(plan)
        return run(plan, reader, *arguments)

    u.db.cql("CREATE TABLE t (k int PRIMARY KEY)")
    u.patch.setattr(SelectPlan, "run", held)
    u.callback((link := cql.Link(u.server.cql_address)).close)
    link.call(cql.STARTUP, cql.HELLO)
    asked = (cql.frame(cql.QUERY, cql.query("SELECT * FROM t"), stream=n) for n in range(3))
    link.socket.sendall(b"".join(asked))
    until(lambda: len(began) >= 2)
    release.release(3)
    assert [link.read()[1] for _ in range(3)] == [cql.RESULT] * 3
    assert [bool(each) for each in began] == [False, False, True]


def threads(u):
    u.patch.setattr(scheduler, "_LONG_THREADS", 2)
    held_queries(u)


def cql_requests(u):
    u.patch.setattr(cql_session, "MAX_RUNNING", 2)
    held_queries(u)


def cql_page(u, size):
    table = u.name()
    u.db.cql(f"CREATE TABLE {table} (k text PRIMARY KEY)")
    u.db.cql(f"INSERT INTO {table} (k) VALUES (?)", ["k" * size])
    u.callback((link := cql.Link(u.server.cql_address)).close)
    link.call(cql.STARTUP, cql.HELLO)
    opcode, answer = link.call(cql.QUERY, cql.query(f"SELECT * FROM {table}"))
    if opcode == cql.ERROR:
        raise Refused(answer[6:].decode())


def indexed_text(u, size):
    u.db.sql("CREATE TABLE IF NOT EXISTS t (k TEXT PRIMARY KEY)")
    u.db.sql("INSERT INTO t VALUES (?)", ["k" * size])


def mongo_cursors(u, count):
    things = u.mongo.main[u.things.name]
    cursors = [things.aggregate([], batchSize=0) for _ in range(count)]
    for cursor in cursors:
        cursor.close()


def mongo_transactions(u, count):
    sessions = [u.enter_context(u.mongo.start_session()) for _ in range(count)]
    for session in sessions:
        session.start_transaction()
        u.mongo.main.things.find_one(session=session)
    for session in sessions:
        session.abort_transaction()


def mongo_writes(u, size):
    with u.mongo.start_session() as session, session.start_transaction():
        u.mongo.main.things.insert_one({"a": "x" * size}, session=session)


def bolt_results(u, count):
    driver = u.enter_context(neo4j.GraphDatabase.driver(u.server.bolt_url))
    with driver.session(fetch_size=1) as session, session.begin_transaction() as tx:
        try:
            for _ in range(count):
                tx.run("UNWIND [1, 2, 3] AS n RETURN n")
        except neo4j.exceptions.Neo4jError as error:
            raise Refused(error.message) from None


def bolt_values(u, count):
    driver = u.enter_context(neo4j.GraphDatabase.driver(u.server.bolt_url))
    try:
        driver.execute_query("RETURN size($rows)", rows=[{"a": []}] * (count // 3))
    except neo4j.exceptions.Neo4jError as error:
        raise Refused(error.message) from None


def bolt_nesting(u, depth):
    hello = bolt.packed(bolt.HELLO, nested(lambda inner: {"a": inner}, depth))
    u.refusal("bolt", bolt.HANDSHAKE + bolt.framing.framed(hello))


def postgres_message(u, size):
    start = struct.pack(">ii", 20, 3 << 16) + b"user\0owner\0\0"
    u.refusal("postgres", start + b"Q" + size.to_bytes(4))


def body(request, kind="application/json"):
    head = f"{request} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: {kind}"
    return lambda u, size: u.refusal("http", f"{head}\r\nContent-Length: {size}\r\n\r\n".encode())


CASES = {
    "Limits that you can set": {
        "Connections": Checked("server.door:MAX_CONNECTIONS", connections),
        "A write's wait for other writers": Shown(
            "database:open(timeout)",
            "core/test_file.py::a_writer_gives_up_after_the_timeout_and_readers_go_on",
        ),
        "An unused transaction or cursor": Shown(
            "database:open(idle_timeout)",
            "core/test_transactions.py::an_idle_transaction_whose_reads_went_stale",
        ),
        "A change feed's token": Shown(
            "database:open(log_retention) core.reclaim:MAX_LOG_ENTRIES :MAX_LOG_BYTES",
            "core/test_feed.py::a_token_lasts_while_idle_but_not_once_changes_were_trimmed",
        ),
        "The SQL queries of clients with the same rights": Shown(
            "", "server/test_postgres.py::a_query_past_the_memory_spills_or_stops"
        ),
        "A Cypher statement": Shown(
            "core.deadlines:TIMEOUT",
            "cypher/test_refusals.py::a_runaway_is_stopped_in_time",
        ),
        "A SPARQL query": Shown(
            "database:Database.sparql(timeout)",
            "sparql/test_derived.py::a_runaway_is_stopped_without_a_reload",
        ),
        "An XPath, XQuery or XSLT query": Shown(
            "core.deadlines:TIMEOUT",
            "xml/test_confinement.py::a_runaway_stops_and_the_next_query_runs",
        ),
        "A bucket key's siblings": Shown(
            "database:Database.create_bucket(max_siblings)",
            "buckets/test_bucket.py::the_limit_of_siblings_refuses_only_what_would_add_one",
        ),
    },
    "Every model": {
        "The name of a container or a namespace": Exact(
            "core.catalog:MAX_NAME", lambda u, n: u.db.create_bucket("n" * n)
        ),
        "A stored key, or an indexed value": Rough("core.layout:MAX_KEY_BYTES", indexed_text),
        "A stored value: a row, a cell, a node": Rough(
            "core.layout:MAX_VALUE_BYTES",
            lambda u, n: u.db.graph.add_node("N", {"a": "x" * n}),
            low=10_000,
        ),
        "A password": Exact(
            "core.security.passwords:MAX_LENGTH",
            lambda u, n: u.db.sql(f"CREATE USER {u.name()} PASSWORD '{'p' * n}'"),
        ),
        "A security label": Shown(
            "core.security.labels:MAX_LENGTH",
            "security/test_labels.py::a_bad_label_is_refused_even_if_its_start_is_satisfied",
        ),
        "A pattern, path or IRI in a grant or a label": Exact(
            "core.security.grants:MAX_PATTERN",
            lambda u, n: u.db.sql(f"CREATE ROLE r{n}; GRANT SELECT ON KEYS '{'k' * n}' TO r{n}"),
        ),
        "On a file, pages of the write-ahead log that no snapshot needs": Shown(
            "engine.sqlite:_WASTED_PAGES", "core/test_file.py::cursors_that_always_overlap"
        ),
        "Audit events that wait to be written": Shown(
            "core.security.trail:MAX_WAITING",
            "security/test_audit.py::an_audited_read_is_refused_while_the_log_cannot_keep_up",
        ),
    },
    "Every connection": {
        "The time to log in, where there are users": Shown(
            "server.accepted:LOGIN_SECONDS",
            "server/test_admission.py::a_guest_that_does_not_log_in_is_dropped",
        ),
        "The wait of a log-in, after failed ones": Shown(
            "server.logins:PATIENCE",
            "security/test_http_walk.py::a_remembered_password_is_no_way_around_the_slowing",
        ),
        "Silence": Checked("server.door:KEEPALIVE_SECONDS", keepalive),
        "Replies that are not read; then requests behind those": Shown(
            "server.connection:MAX_UNSENT_BYTES :MAX_SPOOLED_BYTES",
            "server/test_server.py::a_client_that_never_reads_is_not_served_and_in_the_end_dropped",
        ),
        "Requests on threads, in the whole server": Checked(
            "server.scheduler:_LONG_THREADS :_NETWORKED_THREADS", threads
        ),
        "A request, once the server is stopping": Shown(
            "server.server:_GRACE_SECONDS",
            "server/test_postgres.py::a_stopping_server_ends_a_running_query",
        ),
    },
    "Redis clients": {
        "Before a log-in": Shown(
            "server.redis.session:MAX_STRANGER_REQUESTS "
            "server.redis.parser:MAX_WARY_WORDS :MAX_WARY_WORD_BYTES",
            "security/test_redis_walk.py::a_stranger_is_given_little_room",
        ),
        "An argument": Past(
            "server.redis.parser:MAX_WORD_BYTES",
            lambda u, n: u.refusal("redis", b"*1\r\n$%d\r\n" % n),
        ),
        "The arguments of a request": Past(
            "server.redis.parser:MAX_WORDS", lambda u, n: u.refusal("redis", b"*%d\r\n" % n)
        ),
        "A request": Shown(
            "server.redis.parser:MAX_REQUEST_BYTES",
            "server/test_parser.py::a_request_is_limited_as_a_whole",
        ),
        "An inline request": Past(
            "server.redis.parser:MAX_INLINE_BYTES", lambda u, n: u.refusal("redis", b"x" * (n - 1))
        ),
        "A reply": Shown(
            "models.keys.replies:MAX_REPLY_BYTES",
            "server/test_protocol.py::a_reply_past_the_limit_is_refused_and_its_command_undone",
        ),
        "Messages that a subscriber has not read": Shown(
            "models.keys.inbox:MAX_UNDELIVERED_BYTES",
            "server/test_server.py::a_subscriber_that_never_reads_is_disconnected",
        ),
    },
    "MongoDB clients": {
        "A message before a log-in": Shown(
            "server.mongo.session:_LARGE_BYTES",
            "security/test_mongo_walk.py::a_large_message_is_held_only_for_one_who_has_logged_in",
        ),
        "A message": Shown(
            "models.documents.commands.describing:MAX_MESSAGE_BYTES",
            "server/test_mongo_wire.py::a_bad_header_closes_that_connection_alone",
        ),
        "The writes in a message": Exact(
            "models.documents.commands.writing:MAX_REQUESTS",
            lambda u, n: u.mongo.main.command("insert", "c", documents=[{}] * n),
            low=5,
        ),
        "Open cursors, in the whole server": Exact(
            "models.documents.cursors:MAX_OPEN", mongo_cursors, low=3
        ),
        "Open transactions, in the whole server": Exact(
            "models.documents.sessions:MAX_OPEN", mongo_transactions, low=3
        ),
        "The writes of a transaction": Rough(
            "models.documents.sessions:MAX_UNWRITTEN_BYTES", mongo_writes, low=MB
        ),
        "A transaction; an idle cursor, also with `noCursorTimeout`": Shown(
            "models.documents.sessions:LIFETIME_SECONDS models.documents.cursors:IDLE_SECONDS",
            "server/test_mongo_sessions.py::what_is_abandoned_times_out",
        ),
    },
    "Neo4j clients": {
        "Before a log-in": Shown(
            "server.bolt.session:MAX_BEFORE_LOGIN",
            "security/test_bolt_walk.py::little_may_be_sent_before_a_login",
        ),
        "A message": Shown(
            "server.bolt.framing:MAX_MESSAGE",
            "server/test_bolt_wire.py::a_message_past_the_limit_closes_its_connection",
        ),
        "A message's nesting": Past("server.bolt.packstream:MAX_DEPTH", bolt_nesting),
        "A message's values, the keys of maps included": Rough(
            "server.bolt.packstream:MAX_VALUES", bolt_values, low=3000
        ),
        "A transaction's results that are not yet pulled": Exact(
            "server.bolt.conversation:_MAX_STREAMS", bolt_results, low=3
        ),
    },
    "Cassandra clients": {
        "Before a log-in": Shown(
            "server.cql.session:MAX_EARLY_BYTES",
            "security/test_cql_walk.py::little_is_held_for_a_client_that_has_not_logged_in",
        ),
        "A request": Past(
            "server.cql.framing:MAX_REQUEST_BYTES",
            lambda u, n: u.refusal("cql", b"\4\0\0\0\7" + n.to_bytes(4)),
        ),
        "A page of a result": Rough("server.cql.replies:MAX_RESULT_BYTES", cql_page, low=1000),
        "A connection's requests under way": Checked(
            "server.cql.session:MAX_RUNNING :MAX_RUNNING_BYTES", cql_requests
        ),
        "Prepared statements, in the whole server": Shown(
            "server.cql.registry:MAX_WEIGHT",
            "server/test_cql_wire.py::a_statement_must_be_prepared_again",
        ),
    },
    "PostgreSQL clients": {
        "Before a log-in; the start-up message": Shown(
            "server.postgres.session:_MAX_UNPROVEN_BYTES server.postgres.codec:_MAX_STARTUP_BYTES",
            "security/test_postgres_walk.py::little_is_held_for_a_client_that_has_not_logged_in",
        ),
        "A message": Past("server.postgres.codec:MAX_MESSAGE_BYTES", postgres_message),
        "A line of `COPY`": Shown(
            "server.postgres.copy_dialects:MAX_RECORD",
            "server/test_postgres_values.py::a_line_has_a_limit",
        ),
        "The dimensions of an array in binary": Exact(
            "server.postgres.binary:MAX_DIMENSIONS",
            lambda u, n: u.pg().execute(f"SELECT {nested('[#]', n)}", binary=True),
        ),
        "An open transaction's writes; the rows that a statement works out": Shown(
            "sql.context:MAX_UNWRITTEN_BYTES sql.evaluation:MAX_HELD_BYTES",
            "server/test_postgres.py::writes_past_the_limits_are_refused",
        ),
        "A session's prepared statements": Exact(
            "sql.session:MAX_PREPARED",
            lambda u, n: u.pg().execute(many("PREPARE p# AS SELECT 1", n, ";")),
            low=3,
        ),
        "A session's cursors, and its portals": Exact(
            "sql.session:MAX_CURSORS",
            lambda u, n: u.pg().execute("BEGIN;" + many("DECLARE c# CURSOR FOR SELECT 1", n, ";")),
            low=3,
        ),
        "A session's own settings": Exact(
            "sql.settings:_MAX_CUSTOM",
            lambda u, n: u.pg().execute(many("SET app.s# = 1", n, ";")),
            low=5,
        ),
        "A setting": Exact(
            "sql.settings:_MAX_VALUE", lambda u, n: u.pg().execute(f"SET app.s = '{'x' * n}'")
        ),
    },
    "HTTP clients": {
        "A body that stalls": Shown(
            "server.http.visit:SILENT_SECONDS",
            "buckets/test_http.py::a_body_that_does_not_come_is_not_waited_for",
        ),
        "The body of `/api/query`": Past(
            "server.http.api.queries:MAX_BODY", body("POST /api/query")
        ),
        "The body of any other `/api` request": Past(
            "server.http.api.messages:SMALL_BODY", body("POST /api/session")
        ),
        "The body of `/sparql`": Past(
            "server.http.sparql:MAX_BODY", body("POST /sparql", "application/sparql-query")
        ),
        "A bucket's value as JSON text": Past(
            "server.http.buckets:MAX_JSON_BYTES", body("PUT /buckets/b/keys/k")
        ),
        "A step of a sync": Past(
            "models.buckets.exchange:MAX_MESSAGE",
            body(f"POST /buckets/b/sync/{min(exchange.STEPS)}", exchange.MEDIA_TYPE),
        ),
        "The statements of a script": Exact(
            "server.http.api.queries:MAX_STATEMENTS",
            lambda u, n: u.api().script("PING\n" * n, language="redis"),
            low=5,
        ),
        "The rows of a result that may be asked for": Exact(
            "server.http.api.queries:MAX_ROWS",
            lambda u, n: u.api().run("PING", language="redis", limit=n),
        ),
        "An answer; a text in it": Shown(
            "server.http.api.values:MAX_ANSWER :MAX_TEXT",
            "server/test_api.py::an_answer_is_bounded_and_says_where_it_is_cut",
        ),
        "A console's token": Shown(
            "server.http.api.sessions:SESSION_SECONDS", "security/test_http_walk.py::a_session_ends"
        ),
        "A user's tokens": Shown(
            "server.http.api.sessions:MAX_SESSIONS",
            "security/test_http_walk.py::a_session_takes_a_password_and_sets_no_cookie",
        ),
    },
}
