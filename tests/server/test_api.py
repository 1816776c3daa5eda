"""The JSON API. Who may use it is tested in tests/security."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from urllib.request import urlopen

import pytest
from bson import Code, Int64, ObjectId

from facetdb.core.scalars import with_nanoseconds
from facetdb.server.http import pages, routes
from facetdb.server.http.api import queries, values
from facetdb.server.scheduler import Scheduler
from tests.apis import ENDLESS, Api, Failed
from tests.servers import until

MANUAL = Path(__file__).parents[2] / "docs" / "http-api.md"
ODD = """a "b" 'c'; `d` <e>"""


def typed(kind, value):
    return {"$type": kind, "value": value}


@pytest.fixture
def server(db):
    with db.serve(http_port=0) as running:
        yield running


@pytest.fixture
def api(server):
    return Api(server)


def test_the_manual_has_every_route_and_no_other():
    served = {
        (method, re.sub(r"{(\w+).*?}", lambda part: part[1].upper(), entry.pattern.path))
        for entry in routes.ROUTES
        for method in entry.pattern.methods - {"HEAD"}
    }
    assert set(re.findall(r"^\| `([A-Z]+) (/[^`?]*)", MANUAL.read_text(), re.MULTILINE)) == served


def test_the_console_is_served_whole_under_its_policy(server):
    named = set()
    for name in pages._contents():
        with urlopen(f"{server.http_url}/console/{name}") as response:
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
            text = response.read().decode()
        named |= set(re.findall(r'"(?:\./|console/)([\w.]+)"', text))
        assert set(re.findall(r"https?://[\w.]+", text)) <= {"http://www.w3.org"}
    assert named | {"index.html"} == set(pages._contents())
    with pytest.raises(OSError, match="404"):
        urlopen(f"{server.http_url}/console/..%2Fpages.py")


@pytest.mark.parametrize(
    ("value", "spelled"),
    [
        ([None, True, 1.5, "a", Int64(2**53 - 1)], [None, True, 1.5, "a", 2**53 - 1]),
        (-(2**53), typed("integer", "-9007199254740992")),
        (Decimal("0.10000000000000000000010"), typed("decimal", "0.10000000000000000000010")),
        (float("-inf"), typed("float", "-Infinity")),
        (b"\x00\xff", typed("bytes", "\\x00ff")),
        (ObjectId("a" * 24), typed("objectid", "a" * 24)),
        (Code("f()"), typed("bson", '{"$code":"f()"}')),
        (
            with_nanoseconds(datetime(2024, 1, 31), 7),
            typed("timestamp", "2024-01-31T00:00:00.000000007"),
        ),
        (typed("integer", "1"), typed("map", [["$type", "integer"], ["value", "1"]])),
        ({"2": 1, "1": 2}, typed("map", [["2", 1], ["1", 2]])),
        ({1: "a"}, typed("map", [[1, "a"]])),
    ],
    ids=repr,
)
def test_a_value_is_spelled_exactly(value, spelled):
    assert values.Spelling().value(value) == spelled


def test_an_answer_is_bounded_and_says_where_it_is_cut(api, monkeypatch):
    cut = api.run("SELECT * FROM range(5)", limit=2)
    assert (cut["rows"], cut["count"], cut["more"]) == ([[0], [1]], 5, True)
    assert not api.run("SELECT * FROM range(2)", limit=2)["more"]
    monkeypatch.setattr(values, "MAX_TEXT", 300)
    monkeypatch.setattr(values, "MAX_ANSWER", 1000)
    cut = api.run("SELECT repeat('a', 301), range(10000), 7 FROM range(2)")
    [[text, numbers, last]] = cut["rows"]
    assert (text, numbers["$type"], last, cut["more"]) == (typed("cut", "a" * 300), "cut", 7, True)
    assert 100 < len(numbers["value"]) < 300


def test_every_language_shares_one_transaction(db, api):
    db.sql("CREATE TABLE t (n INT PRIMARY KEY)")
    writes = "BEGIN\nINSERT INTO t VALUES (1);\ndb.c.insertOne({_id: 1})\nSET k é\nCREATE (:A);\n"
    with pytest.raises(Failed, match=r"400 .*add COMMIT") as caught:
        api.script(writes)
    assert (len(caught.value.answer["results"]), caught.value.answer["rolled_back"]) == (5, True)
    assert (db.keys.dbsize(), db.sql("FROM t").fetchall()) == (0, [])
    reads = "COMMIT\nFROM t;\ndb.c.find()\nGET k\nMATCH (a) RETURN a"
    *_, table, documents, key, nodes = api.script(writes + reads)
    told = {"language": "sql", "line": 7, "status": "", "count": 1, "more": False}
    assert table == told | {"columns": ["n"], "rows": [[1]]}
    assert (documents["value"], key["value"]) == ([{"_id": 1}], "é")
    assert nodes["rows"][0][0]["value"]["labels"] == ["A"]


def test_a_scripts_transaction_holds_only_so_many_writes(db, api, monkeypatch):
    db.sql("CREATE TABLE t (s TEXT)")
    monkeypatch.setattr("facetdb.sql.context.MAX_UNWRITTEN_BYTES", 5000)
    insert = f"INSERT INTO t VALUES ('{'x' * 1000}');\n"
    api.script(f"BEGIN\n{insert * 2}COMMIT")
    with pytest.raises(Failed, match="an open transaction may hold"):
        api.script(f"BEGIN\n{insert * 9}COMMIT")
    assert db.sql("SELECT count(*) FROM t").fetchall() == [(2,)]


def test_a_failure_is_told_beside_what_was_done_before_it(db, api):
    with pytest.raises(Failed, match="400 WRONGTYPE") as caught:
        api.script("SET a 1\nLPUSH a 2\nSET b 1")
    answer = caught.value.answer
    assert (len(answer["results"]), answer["line"], answer["rolled_back"]) == (1, 2, False)
    assert db.keys.keys() == [b"a"]


def test_a_text_that_may_be_misread_is_refused_or_gets_a_hint(db, api):
    db.cql("CREATE KEYSPACE k WITH replication = {'class': 'SimpleStrategy'}")
    with pytest.raises(Failed, match="two languages"):
        api.script("CREATE TABLE k.c (a int PRIMARY KEY)")
    for text in ["SELECT 1\nFROM range(1)\nGET k", "UNWIND [1] AS a\nRETURN a\nGET k"]:
        with pytest.raises(Failed, match="line 4, column") as caught:
            api.script(f"PING\n{text}")
        assert "Lines 2 to 4 were read as one" in caught.value.answer["hint"]


def test_a_failed_commit_is_told_as_a_rollback(db, api):
    db.sql("CREATE TABLE t (a int PRIMARY KEY, b int REFERENCES t DEFERRABLE INITIALLY DEFERRED)")
    with pytest.raises(Failed, match="409") as caught:
        api.script("BEGIN\nINSERT INTO t VALUES (1, 2)\nCOMMIT")
    assert (caught.value.answer["line"], caught.value.answer["rolled_back"]) == (3, True)


def test_parameters_stay_values_and_a_plan_writes_nothing(db, api):
    body = b'{"text": "SELECT ?, ?", "params": ["\'; --", 0.12345678901234567890123]}'
    [[text, number]] = api.call("POST", "query", body)["results"][0]["rows"]
    assert (text, number) == ("'; --", typed("decimal", "0.12345678901234567890123"))
    assert api.run("CREATE (:A)", explain=True)["columns"] == ["step", "detail"]
    assert list(db.graph.nodes()) == []


@pytest.mark.parametrize(
    ("body", "said"),
    [
        *(
            (each, "not a JSON object")
            for each in (b"{", b"[]", b"[" * 9000, b'{"text":"\\ud800"}')
        ),
        ({}, "needs text"),
        ({"text": 1}, "text must be text"),
        ({"text": "-- nothing"}, "1 to 1,000 statements"),
        ({"text": "PING\n" * 1001}, "1 to 1,000 statements"),
        ({"text": "PING", "language": "command"}, "not a language"),
        ({"text": "PING", "limit": 0}, "from 1 to 10,000"),
        ({"text": "PING", "timeout": 1}, "no member 'timeout'"),
        ({"text": "PING\nPING", "params": []}, "one statement"),
        ({"text": "SET a 1\n\\quit"}, "line 2 is a command of the shell"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_bad_request_is_refused_and_runs_nothing(db, api, body, said):
    with pytest.raises(Failed, match=f"400 .*{said}"):
        api.call("POST", "query", body)
    assert db.keys.dbsize() == 0


@pytest.mark.parametrize("how", ["handle", "activity"])
def test_a_query_is_listed_and_cancelled(db, api, how):
    with ThreadPoolExecutor(1) as pool:
        script = pool.submit(api.script, f"SET a 1\n{ENDLESS};\nSET b 1", handle="mine")
        [found] = until(lambda: [r for r in api.get("activity")["running"] if r["text"] == ENDLESS])
        connections = {each["id"]: each["protocol"] for each in api.get("activity")["connections"]}
        assert connections[found["connection"]] == "http"
        if how == "handle":
            api.call("DELETE", "query", handle="mine")
        else:
            api.call("DELETE", f"activity/{found['id']}")
        with pytest.raises(Failed, match=r"409 .*cancel"):
            script.result()
    assert db.keys.keys() == [b"a"]
    with pytest.raises(Failed, match="404"):
        api.call("DELETE", f"activity/{found['id']}")


@pytest.mark.parametrize(("seconds", "jobs"), [(3600, 1), (0, 5)])
def test_quick_statements_share_a_job(db, server, api, monkeypatch, seconds, jobs):
    api.get("activity")  # Once it answers, the server has made its site.
    monkeypatch.setattr(queries, "_JOB_SECONDS", seconds)
    monkeypatch.setattr(server._site.activity, "slow_seconds", 3600)
    made, run_alone = [], Scheduler.run_alone
    monkeypatch.setattr(Scheduler, "run_alone", lambda *a: made.append(a) or run_alone(*a))
    api.script("SET a 1\nINCR a\nINCR a")
    assert (db.keys.get("a"), len(made)) == (b"3", jobs)


def test_a_script_is_held_to_the_timeout_that_it_sets(api):
    with pytest.raises(Failed, match=r"409 .*statement timeout"):
        api.script(f"SET a 1\nSET statement_timeout = 50;\n{ENDLESS}")


def test_a_query_ends_with_its_client_or_its_server(server, api, monkeypatch):
    with closing(api.send("POST", "query", {"text": ENDLESS})):
        until(lambda: api.get("activity")["running"])
    until(lambda: not api.get("activity")["running"])
    monkeypatch.setattr("facetdb.server.server._GRACE_SECONDS", 0)
    with closing(api.send("POST", "query", {"text": ENDLESS})) as link:
        until(lambda: api.get("activity")["running"])
        server.close()
        assert link.getresponse().status == 409


def test_every_container_is_browsed_and_its_examples_run(db, api, tmp_path):
    db.collection(ODD, "side").insert_one({ODD: "x", "order": 1.5})
    db.collection("stats").insert_one({"pivot": "x"})
    db.collection("check").insert_one({"user": "x"})
    db.xml("x").put("a", "<a/>")
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, a TEXT); INSERT INTO t VALUES (1, 'x')")
    db.sql("CREATE VIEW v AS SELECT a FROM t")
    db.cql("CREATE TABLE c (id int PRIMARY KEY, a text)")
    db.cql("INSERT INTO c (id, a) VALUES (1, 'x')")
    db.create_wide("w", {"f": {}}).put("r", {"f:q": "x"})
    db.bucket("b").put("k", {"a": 1})
    node = db.graph.add_node(ODD, {"name": "x"})
    db.graph.add_edge(node, "MATCH", node, {})
    api.script("SET 'a b' 1\nHSET h f 1\nRPUSH l 1\nSADD s 1\nZADD z 1 m\nXADD x * f 1")
    (tmp_path / "a.nt").write_text("<urn:a> <urn:b> <urn:c> .\n")
    db.import_files(tmp_path / "a.nt")
    examples, models = api.get("examples")["examples"], set()
    for entry in api.get("containers")["containers"]:
        models.add(model := entry.pop("model"))
        [record] = api.get("records", **entry)["records"]
        assert api.get("count", **entry)["count"] == (None if model == "view" else 1)
        assert set(record) == {each["name"] for each in api.get("schema", **entry)["columns"]}
        examples += api.get("container", **entry)["examples"]
    assert models == {
        "documents",
        "table",
        "view",
        "cql",
        "wide",
        "bucket",
        "graph",
        "keys",
        "rdf",
        "xml",
    }
    for example in examples:
        result = api.run(example["text"], language=example["language"])
        assert result.get("rows") or result["value"], example


def test_the_drafts_for_an_empty_database_run(api):
    drafts = api.get("examples")["examples"]
    assert [api.run(each["text"])["language"] for each in drafts if each["draft"]] == [
        each["language"] for each in drafts
    ]
    assert not any("draft" in each for each in api.get("examples")["examples"])


def test_records_come_in_pages_and_a_label_has_its_own_indexes(db, api):
    db.collection("c").insert_many([{"_id": n} for n in range(5)])
    db.sql("CREATE VIEW v AS SELECT _id FROM c ORDER BY 1")
    for name in "cv":
        found = [api.get("records", name=name, offset=at, limit=2) for at in (1, 3)]
        assert found == [
            {"records": [{"_id": 1}, {"_id": 2}], "more": True},
            {"records": [{"_id": 3}, {"_id": 4}], "more": False},
        ]
    for label in "AB":
        db.graph.create_index(label, "n", unique=True)
        db.graph.add_node(label, {"n": 1})
    assert api.get("container", namespace="graph", name="A")["indexes"] == [
        {"name": "A(n)", "fields": [{"field": "n", "descending": False}], "unique": True}
    ]
    with pytest.raises(Failed, match="404"):
        api.get("records", namespace="graph", name="C")


def test_changes_are_followed_from_a_token(db, api):
    orders = db.collection("a.b")
    orders.insert_one({"_id": 1, "n": 1})
    db.collection("b", "a").insert_one({})
    assert api.get("container", name="a.b")["watched"] is False
    token = api.call("POST", "changes", {}, name="a.b")["token"]
    assert api.get("container", name="a.b")["watched"] is True
    orders.update_one({}, {"$inc": {"n": 1}})
    answer = api.call("POST", "changes", {"since": token}, name="a.b")
    images = {"before": {"_id": 1, "n": 1}, "after": {"_id": 1, "n": 2}}
    assert answer["changes"] == [{"operation": "update", "key": {"_id": 1}, **images}]
    assert api.call("POST", "changes", {"since": answer["token"]}, name="a.b")["changes"] == []
    with pytest.raises(Failed, match="could mean another"):
        api.call("POST", "changes", {}, namespace="a", name="b")
    api.call("DELETE", "changes", name="a.b")
    with pytest.raises(Failed, match="410"):
        api.call("POST", "changes", {"since": token}, name="a.b")


def test_users_and_the_audit_log(db, server):
    assert Api(server).get("users") == {"users": []}
    assert Api(server).get("audit") == {"entries": [], "more": False}
    db.sql("CREATE USER Ana PASSWORD 'x' SUPERUSER; CREATE ROLE staff; GRANT staff TO ana")
    db.sql("GRANT LABEL 'pci' TO ana; GRANT SELECT ON orders TO public")
    api = Api(server, "ana", "x")
    ana, _, public = api.get("users")["users"]
    assert (ana["name"], ana["roles"], ana["labels"]) == ("Ana", ["staff"], ["pci"])
    assert public["grants"] == [
        {"privilege": "SELECT", "namespace": "main", "name": "orders", "part": None}
    ]
    newest = api.get("audit", event="policy", text="STAFF", limit=1)
    assert ([e["detail"] for e in newest["entries"]], newest["more"]) == (
        ["GRANT staff TO ana"],
        True,
    )
    assert api.get("audit", text="' OR ''='")["entries"] == []
