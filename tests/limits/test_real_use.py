"""What real programs generate stays within the limits, and gives the right answer."""

import resource
from contextlib import ExitStack, closing
from decimal import Decimal

import pytest

import facetdb
from facetdb.models.keys.kinds import fields
from facetdb.server import door
from facetdb.server.cql import requests
from tests.limits.cases import many, nested
from tests.server import test_cql_wire as cql
from tests.servers import Wire

pytestmark = pytest.mark.sqlite

GENERATED = {
    "ORs": (f"SELECT a FROM t WHERE {many('a = 1#', 1000, ' OR ')}", 14),
    "ORs in brackets": (f"SELECT a FROM t WHERE {nested('(# OR a = 1)', 100, 'a = 14')}", 14),
    "UNIONs": (f"SELECT max(n) FROM ({many('SELECT # n', 300, ' UNION ALL ')})", 299),
    "subqueries": (nested("SELECT a FROM (#) s", 100, "SELECT a FROM t"), 14),
    "CASEs": (f"SELECT {nested('CASE WHEN a = 1 THEN 0 ELSE # END', 100, 'a')} FROM t", 14),
    "a mean of many columns": (f"SELECT ({many('a', 40, ' + ')}) / 64.0 FROM t", Decimal("8.75")),
    "a long concatenation": (
        f"""SELECT {many("'#''s'", 40, " || ")} || a / 4 AS line FROM t GROUP BY line""",
        many("#'s", 40, "") + "3",
    ),
    "a series in FROM": ("SELECT n FROM generate_series(1, 1000000000000) s(n) LIMIT 1", 1),
    "a series of long steps": ("SELECT len(range(0, 1000000000000, 100000000000))", 10),
}


@pytest.mark.parametrize(("query", "answer"), GENERATED.values(), ids=GENERATED)
def test_a_generated_query_runs(db, query, answer):
    db.sql("CREATE TABLE t (a INT); INSERT INTO t VALUES (14)")
    assert db.sql(query).fetchall() == [(answer,)]


@pytest.mark.parametrize(
    "call",
    [
        "generate_series(1, 1000000000)",
        "range((10 ^ 12)::BIGINT)",
        "range(0, -1000000000, -1)",
        "repeat('abcd', 300 * 1000 * 1000)",
        "lpad('a', 2000000000)",
        "repeat('abcd', n) FROM (VALUES (1), (300000000)) AS v (n)",
        "repeat(repeat(repeat('abc', 999), 999), 999)",
        "len(range(n * 1000)) FROM (VALUES (1), (300000)) AS v (n)",
        "len(range(TIMESTAMP '2000-01-01', TIMESTAMP '2020-01-01', '1 second'))",
        "list_resize([1], n) FROM (VALUES (300000000)) AS v (n)",
    ],
)
def test_a_few_zeros_too_many_are_refused(db, call):
    with pytest.raises(facetdb.QueryError, match="would build a value of more than 1,024 MB"):
        db.sql(f"SELECT {call}")


def test_a_size_is_judged_wherever_it_comes_from(db):
    db.sql("CREATE TABLE t (s TEXT); CREATE SEQUENCE q; INSERT INTO t VALUES ('ab')")
    for huge in (
        lambda: db.sql("SELECT rpad('a', ?, 'b')", [2_000_000_000]),
        lambda: db.sql("UPDATE t SET s = repeat(s, ?)", [1 << 30]),
        lambda: db.sql("SELECT repeat(s, 1000000000) FROM t", dialect="hive"),
        lambda: db.sql("SELECT sequence(1, 1000000000)", dialect="hive"),
    ):
        with pytest.raises(facetdb.QueryError, match="would build a value of more than 1,024 MB"):
            huge()
    small = "repeat(nextval('q')::text, ?), repeat([1], 2), repeat(NULL, 2), lpad(s, ?), range(?)"
    found = db.sql(f"SELECT {small} FROM t", [2, 3, 2]).fetchall()
    assert found == [("11", [1, 1], None, " ab", [0, 1])]


@pytest.mark.parametrize("rest", ["", "PER PARTITION LIMIT 1"])
def test_a_page_that_is_too_large_is_refused_before_it_is_encoded(db, monkeypatch, rest):
    db.cql("CREATE TABLE t (k int, c int, v text, PRIMARY KEY (k, c))")
    for n in range(300):
        db.cql("INSERT INTO t (k, c, v) VALUES (?, 0, ?)", [n, "x" * 100])
    monkeypatch.setattr(requests, "MAX_RESULT_BYTES", 5000)
    with db.serve(cql_port=0) as server, closing(cql.Link(server.cql_address)) as link:
        link.call(cql.STARTUP, cql.HELLO)
        assert b"over 5,000 bytes" in link.call(cql.QUERY, cql.query(f"SELECT * FROM t {rest}"))[1]
        assert link.code(cql.QUERY, cql.query(f"SELECT * FROM t {rest} LIMIT 40")) is None
    assert len(db.cql(f"SELECT * FROM t {rest}").fetchall()) == 300


def test_a_hash_that_is_too_large_is_refused_as_it_is_read(db, monkeypatch):
    db.keys.hset("h", mapping=dict.fromkeys(range(200), "x" * 100))
    monkeypatch.setattr(fields, "MAX_REPLY_BYTES", 5000)
    for whole in (db.keys.hgetall, db.keys.hvals):
        with pytest.raises(facetdb.Error, match="ask for it in parts"):
            whole("h")
    assert len(db.keys.hkeys("h")) == 200


def test_names_and_ranges_are_refused_as_they_are_read(db, monkeypatch):
    names = [f"{n:0100}" for n in range(200)]
    db.keys.mset(dict.fromkeys(names, 1))
    db.keys.zadd("z", dict.fromkeys(names, 1))
    monkeypatch.setattr("facetdb.models.keys.replies.MAX_REPLY_BYTES", 5000)
    for whole in (db.keys.keys, lambda: db.keys.zrange("z", 0, -1)):
        with pytest.raises(facetdb.Error, match="ask for it in parts"):
            whole()
    assert len(db.keys.keys("*7")) == len(db.keys.zrange("z", 0, 19)) == 20


def test_the_usual_soft_limit_of_open_files_is_no_obstacle(db):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 4096:
        pytest.skip("the hard limit of open files is too low for the clients")
    with ExitStack() as opened:
        opened.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
        db.serve(redis_port=0).close()
        assert resource.getrlimit(resource.RLIMIT_NOFILE) == (1024, hard)
        door.allow_more_files()
        port = opened.enter_context(db.serve(redis_port=0)).ports["redis"]
        clients = [opened.enter_context(Wire(port)) for _ in range(1100)]
        for client in clients:
            client.send("INCR", "n")
        assert sorted(int(client.reply()[1:]) for client in clients) == list(range(1, 1101))
