"""The fixtures, as a user's project meets them."""

import subprocess
import sys

import pytest

import facetdb
from facetdb_pytest import Clock

pytest_plugins = ["pytester"]

PROJECT = """
import time
from datetime import timedelta

import neo4j, psycopg, pymongo, pytest, redis
from cassandra.cluster import Cluster


def test_five_drivers_and_the_clock(facetdb_server, facetdb_db, facetdb_clock):
    server, clock = facetdb_server, facetdb_clock
    host, port = server.cql_address
    with (
        redis.from_url(server.redis_url) as keys,
        pymongo.MongoClient(server.mongo_url) as mongo,
        neo4j.GraphDatabase.driver(server.bolt_url) as graph,
        Cluster([host], port=port, protocol_version=4) as cassandra,
        psycopg.connect(server.postgres_url, autocommit=True) as sql,
    ):
        clock.freeze()
        began, cql, sessions = clock.now(), cassandra.connect("main"), mongo.main.sessions
        keys.set("token", "t", ex=10)
        sessions.create_index("at", expireAfterSeconds=10)
        sessions.insert_many([{"at": began} for _ in range(300)])
        cql.execute("CREATE TABLE codes (id int PRIMARY KEY)")
        cql.execute("INSERT INTO codes (id) VALUES (1) USING TTL 10")
        feed = facetdb_db.changes("sessions")

        def left():
            codes = cql.execute("SELECT * FROM codes").all()
            return keys.ttl("token"), sessions.count_documents({}), len(codes)

        clock.advance(9)
        assert left() == (1, 300, 1)
        clock.advance(2)
        assert left() == (-2, 0, 0)
        clock.advance(timedelta(days=30))
        now = began + timedelta(days=30, seconds=11)
        assert sql.execute("SELECT now()").fetchone() == (now,) == (clock.now(),)
        assert graph.execute_query("RETURN datetime()").records[0][0].to_native() == now
        assert [change.operation for change in feed] == ["delete"] * 300


@pytest.mark.parametrize("attempt", [1, 2])
def test_each_test_begins_clean(facetdb_db, facetdb_clock, attempt):
    assert facetdb_db.keys.incr("n") == 1
    assert facetdb_clock() == pytest.approx(time.time(), abs=3000)
    with facetdb_db.transaction():
        facetdb_clock.advance(86_400)
"""


@pytest.mark.sqlite
def test_a_project_that_uses_the_fixtures(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(PROJECT)
    pytester.runpytest_subprocess("-p", "facetdb_pytest").assert_outcomes(passed=3)


@pytest.mark.sqlite
def test_loading_the_plugin_loads_nothing_else():
    code = "import sys, pytest; before = {*sys.modules}; import facetdb_pytest\n"
    code += "print({*sys.modules} - before)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"{'facetdb_pytest'}\n"


@pytest.mark.parametrize("step", [-1, float("nan"), 1e30, "1"])
def test_the_clock_only_moves_forward(step):
    with pytest.raises(facetdb.InvalidArgument, match="moves forward"):
        Clock().advance(step)
