"""What the log and `/metrics` tell, and what they must not."""

import json
import logging
import os
import signal
import subprocess
import sys
from base64 import b64encode
from contextlib import closing, suppress
from http.client import HTTPConnection

import neo4j
import psycopg
import pymongo
import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

import facetdb
from facetdb.server import discretion, logins, logs


@pytest.mark.parametrize(
    ("language", "text", "outline"),
    [
        (
            "sql",
            """SELECT "a'b", c1 FROM t WHERE x = 'it''s' AND y > 1.5e3 AND z = $1""",
            """SELECT "a'b", c1 FROM t WHERE x = ? AND y > ? AND z = $1""",
        ),
        (
            "sql",
            r"SELECT 'a\', E'b\'c', $t$ d $$ ' $t$, true -- e'" + "\n, f",
            "SELECT ?, ?, ?, ? ?\n, f",
        ),
        ("sql", "SELECT a /* b /* c */ ' */ , 'd'", "SELECT a ?"),
        ("sql", "SELECT 'not closed", "SELECT ?"),
        ("sql", f"SELECT '{'x' * 3000}'", "SELECT ?"),
        ("sql", "CREATE USER ana PASWORD hunter2", "CREATE ..."),
        ("hive", r"""SELECT `a"`, "b\"c", 'd\'e', 5L""", """SELECT `a"`, ?, ?, ?"""),
        (
            "cypher",
            r"""MATCH (n:P {a: "b\"c"}) WHERE n.d = $d // e""",
            "MATCH (n:P {a: ?}) WHERE n.d = $d ?",
        ),
        (
            "cql",
            "INSERT INTO t (a) VALUES (0xCAFE, $$b$$, deadbeef-1234-4abc-8def-abcdefabcdef, P1D)",
            "INSERT INTO t (a) VALUES (?, ?, ?, ?)",
        ),
        (
            "mongo",
            r'find main.c {"a": {"$in": ["b\": c", 2]}}',
            'find main.c {"a": {"$in": [?, ?]}}',
        ),
        ("mongo", "db.c.find({a: /b/})", "db.c.find({a: ?"),
        (
            "sparql",
            'SELECT ?s1 { ?s1 ex:ill <http://a#b>, """c"d""" }',
            "SELECT ?s1 { ?s1 ex? ?, ? }",
        ),
        ("sql", "SELECT e'a' -- b\n'c\\'d', 'e'", "SELECT ?, ?"),
        ("hive", r"SELECT r'a\', 'b'", "SELECT ?"),
        ("sparql", "ASK { FILTER(?a<'b>c') }", "ASK { FILTER(?a?"),
        ("redis", "SET card:ana 4111", "SET ?"),
        ("redis", "auth hunter2", "auth ?"),
        ("xpath", "//a[@b = 'c']", "?"),
    ],
)
def test_an_outline_has_no_values(language, text, outline):
    assert discretion.outline((language, text)) == outline


@pytest.mark.parametrize("as_json", [True, False])
def test_an_event_is_one_printable_line(caplog, as_json):
    odd = 'é \n\r\x1b[2J\x7f\x9b\u202e\u2028\ud800 "a"=b'
    try:
        {}["4111"]
    except KeyError as error:
        logs.event(logging.ERROR, "it", error, text=odd)
    # It is not logged, since pytest's workers cannot report a lone surrogate.
    foreign = logging.LogRecord("another", logging.WARNING, "", 0, "%s", (odd,), None)
    formatter = logs.Formatter(as_json=as_json, literals=False)
    own, theirs = map(formatter.format, [*caplog.records, foreign])
    assert (own + theirs + caplog.messages[0]).isprintable()
    assert ("KeyError" in own, "test_logs.py" in own, "4111" in own) == (True, True, False)
    assert "4111" in logs.Formatter(as_json=as_json, literals=True).format(caplog.records[0])
    if as_json:
        assert json.loads(own)["text"] == json.loads(theirs)["event"] == odd


@pytest.mark.parametrize("literals", [False, True])
def test_slow_queries_have_values_only_if_asked_and_never_a_password(db, caplog, literals):
    caplog.set_level(logging.DEBUG, "facetdb")
    with (
        db.serve(slow_query=0, log_literals=literals) as server,
        redis.from_url(server.redis_url, socket_timeout=60) as keys,
        pymongo.MongoClient(server.mongo_url) as mongo,
        neo4j.GraphDatabase.driver(server.bolt_url, auth=("ana", "hunter2")) as graph,
        psycopg.connect(server.postgres_url, autocommit=True) as link,
    ):
        keys.execute_command("AUTH", "ana", "hunter2"), keys.set("card", "4111-1")
        mongo.main.c.find_one({"_id": "4111-2"})
        with suppress(pymongo.errors.OperationFailure):
            mongo.main.command("createUser", "ana", pwd="hunter2")
        graph.execute_query("CREATE (:C {card: '4111-3', other: $p})", p="hunter2")
        link.execute("SELECT '4111-4', %s", ["hunter2"])
        with suppress(psycopg.Error):
            link.execute("SELECT '4111-5'::INT")
        link.execute("CREATE USER ana PASSWORD 'hunter2'")
    texts = [each.fields["text"] for each in caplog.records if "text" in each.fields]
    assert "hunter2" not in caplog.text
    assert [f"4111-{n}" in caplog.text for n in range(1, 6)] == [literals] * 5
    if not literals:
        assert {"SET ?", "SELECT ?, $1", "CREATE (:C {card: ?, other: $p})"} <= set(texts)


@pytest.mark.sqlite
def test_the_command_logs_json_from_start_to_stop(tmp_path):
    with facetdb.open(tmp_path / "d.facet", key="key words") as db:
        db.sql("CREATE USER ana PASSWORD 'right' SUPERUSER")
    (tmp_path / "key").write_text("key words\n")
    options = 'database = "d.facet"\nkey_file = "key"\nredis_port = 0\nlog_level = "debug"\n'
    (tmp_path / "f.toml").write_text(options)
    command = [sys.executable, "-m", "facetdb", "serve", "--config", tmp_path / "f.toml"]
    variables = os.environ | {"FACETDB_SLOW_QUERY": "0", "FACETDB_SLOW": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=variables, **pipes) as process:
        try:
            url = next(line for line in process.stdout if "://" in line).split()[-1]
            with redis.from_url(url, username="ana", password="right", socket_timeout=60) as client:
                client.set("k", "v")
                with pytest.raises(redis.RedisError):
                    client.execute_command("AUTH", "hunter2", "hunter2")
        finally:
            process.send_signal(signal.SIGTERM)
        written = process.communicate(timeout=60)[1]
    events = {each["event"]: each for each in map(json.loads, written.splitlines())}
    told = "unknown variable", "started", "slow query", "log-in refused", "stopping", "stopped"
    assert [name for name in events if name in told] == list(told)
    assert events["started"]["redis"] == int(url.rpartition(":")[2])
    assert (events["slow query"]["user"], events["slow query"]["level"]) == ("ana", "warning")
    assert [word for word in ("hunter2", "right", "key words") if word in written] == []


def scrape(server, login=""):
    headers = {"authorization": f"Basic {b64encode(login.encode()).decode()}"} if login else {}
    with closing(HTTPConnection("127.0.0.1", server.ports["http"], timeout=30)) as link:
        link.request("GET", "/metrics", headers=headers)
        if (response := link.getresponse()).status != 200:
            return response.status
        families = text_string_to_metric_families(response.read().decode())
    return {
        (each.name.removeprefix("facetdb_"), *sorted(each.labels.values())): each.value
        for family in families
        for each in family.samples
    }


def test_metrics_count_what_each_server_did(db, server, client, mongo):
    client.ping()
    before = scrape(server)
    client.set("k", "v"), client.pipeline(False).get("k").get("k").execute()
    for refused in (lambda: client.incr("k"), lambda: mongo.command("nothing")):
        with pytest.raises((redis.ResponseError, pymongo.errors.OperationFailure)):
            refused()
    with psycopg.connect(server.postgres_url, autocommit=True) as link, suppress(psycopg.Error):
        link.execute("SELECT nothing")
    with pytest.raises(facetdb.Conflict), db.transaction() as tx:  # noqa: PT012
        tx.keys.append("k", "w")
        client.set("k", "x")
    with db.serve(http_port=0, redis_port=0) as other:
        now, theirs = scrape(server), scrape(other)
    grown = {key: now[key] - before[key] for key in now}
    assert (grown["requests_total", "redis"], theirs["requests_total", "redis"]) == (5, 0)
    assert [grown["errors_total", name] for name in server.ports] == [1, 1, 0, 0, 1, 0]
    assert (now["connections", "redis"], now["connections_accepted_total", "postgres"]) == (1, 1)
    assert grown["commits_total",] >= 2
    assert grown["conflicts_total",] >= 1
    assert now["size_bytes",] > 0
    jobs = "job_duration_seconds"
    assert grown[f"{jobs}_count", "redis"] == grown[f"{jobs}_bucket", "30.0", "redis"] >= 4
    assert grown[f"{jobs}_sum", "redis"] > 0


def test_metrics_are_for_superusers_and_monitors(db, server, monkeypatch):
    monkeypatch.setattr(logins, "FIRST_PAUSE", 0)
    db.sql("CREATE USER ana PASSWORD 'a'; CREATE ROLE facetdb_monitor")
    assert [scrape(server, login) for login in ("", "ana:b", "ana:a")] == [401, 401, 403]
    db.sql("GRANT facetdb_monitor TO ana")
    assert scrape(server, "ana:a")["refused_logins_total", "http"] == 1
