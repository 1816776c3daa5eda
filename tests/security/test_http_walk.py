"""The HTTP port: every route without a log-in, and from a foreign page."""

import json
import re
from base64 import b64encode
from contextlib import closing
from http.client import HTTPConnection

import pytest
from starlette.responses import JSONResponse

import facetdb
from facetdb.core.security import accounts, passwords
from facetdb.models.buckets import exchange
from facetdb.server import logins
from facetdb.server.http import basic, routes
from facetdb.server.http.api import sessions
from tests.apis import ENDLESS, Api, Failed
from tests.security.users import audit
from tests.servers import Wire, until

PUBLIC = {
    (method, path): status
    for path, status in {"/healthz": 200, "/": 200, "/console/1": 404, "/api/session": 200}.items()
    for method in ("GET", "HEAD")
} | {("POST", "/api/session"): 415}
PRIVILEGES = "SELECT", "INSERT", "UPDATE", "DELETE"
EVERY = [
    (method, re.sub(r"{.*?}", "1", entry.pattern.path))
    for entry in routes.ROUTES
    for method in sorted(entry.pattern.methods)
]


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(logins, "FIRST_PAUSE", 0)


@pytest.fixture
def server(db):
    with db.serve(http_port=0, allowed_hosts=["DB.example.com"]) as running:
        yield running


@pytest.fixture
def ask(server):
    """The status and the body. All of a test's requests share one connection."""
    with closing(HTTPConnection("127.0.0.1", server.ports["http"], timeout=30)) as link:

        def asked(path="/whoami", login=None, method="GET", sent=None, **headers):
            if login is not None:
                headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
            link.request(method, path, sent, {k.replace("_", "-"): v for k, v in headers.items()})
            response = link.getresponse()
            body, asked.headers = response.read().decode("latin-1"), response.headers
            return response.status, json.loads(body) if body.startswith("{") else body

        yield asked


@pytest.fixture
def ana(db):
    db.sql("CREATE USER ana PASSWORD 'se:cret'; CREATE ROLE staff; GRANT staff TO ana")
    db.sql("GRANT LABEL 'pci' TO staff")
    return "ana:se:cret"


def test_until_there_is_a_user_anyone_is_the_owner(server, ask):
    assert server.http_url == f"http://127.0.0.1:{server.ports['http']}"
    owner = 200, {"user": "owner", "superuser": True, "roles": [], "labels": []}
    assert ask() == ask(login="any:thing") == owner


def test_no_route_works_without_a_login(ask, ana):
    for method, path in [*EVERY, ("GET", "/nothing"), ("POST", "/healthz"), ("GET", "/healthz/")]:
        for login in (None, "ana:guess"):
            status, _ = ask(path, login, method)
            assert status == PUBLIC.get((method, path), 401), (method, path)
    assert ask.headers["WWW-Authenticate"].startswith("Basic ")
    assert ask("/nothing", ana)[0] == 404
    assert (ask("/whoami", ana, "POST")[0], ask.headers["Allow"]) == (405, "GET, HEAD")


def test_a_login_lasts_for_one_request_and_failures_look_alike(db, ask, ana):
    her = {"user": "ana", "superuser": False, "roles": ["staff"], "labels": ["pci"]}
    assert ask(login=ana, X_Forwarded_For="192.0.2.1") == (200, her)
    assert ask() == (401, {"error": "permission denied: log in first"})
    wrong = [ask(login=each) for each in ("ana:guess", "eve:guess", "se;cret")]
    wrong += [ask(Authorization=each) for each in ("Basic \xff", "Digest YW5hOnNlOmNyZXQ=", "")]
    assert wrong == [(401, {"error": "the name or the password is wrong"})] * 6
    events = audit(db, "event", "who", where="protocol = 'http' AND address LIKE '127.0.0.1:%'")
    assert list(dict.fromkeys(events)) == [
        ("login", "ana"),
        ("refusal", "anonymous"),
        *(("failed login", name) for name in ("ana", "eve", None)),
    ]


def test_a_key_is_derived_once_but_a_revocation_is_felt_at_once(db, ask, ana, clock, monkeypatch):
    derived, matches = [], passwords.matches
    monkeypatch.setattr(passwords, "matches", lambda *given: derived.append(1) or matches(*given))
    assert [ask(login=ana)[0] for _ in range(5)] == [200] * 5
    db.sql("REVOKE staff FROM ana")
    assert (ask(login=ana)[1]["roles"], len(derived)) == ([], 1)
    clock.advance(basic.REMEMBERED_SECONDS)
    assert (ask(login=ana)[0], len(derived)) == (200, 2)
    db.sql("ALTER USER ana PASSWORD 'newer'")
    assert (ask(login=ana)[0], ask(login="ana:newer")[0]) == (401, 200)
    db.sql("DROP USER ana")
    assert ask(login="ana:newer")[0] == 401


def test_a_remembered_password_is_no_way_around_the_slowing(db, ask, ana, monkeypatch):
    assert ask(login=ana)[0] == 200
    monkeypatch.setattr(logins, "FIRST_PAUSE", 0.02)
    monkeypatch.setattr(logins, "PATIENCE", 0)
    monkeypatch.setattr(logins.Doorway, "_record", lambda *_: logins._Record(9, float("inf")))
    assert ask(login=ana) == (401, {"error": "too many log-ins have failed; try again later"})
    throttled = "SELECT who FROM admin.audit WHERE detail = 'too many attempts'"
    assert db.sql(throttled).fetchall() == [(None,)]  # Or each name could add an entry.


@pytest.mark.parametrize(
    "headers",
    [
        *({"Host": h} for h in ("evil.example", "localhost.evil.example:80", "192.0.2.1", "")),
        {"Host": "localhost:80@evil.example"},
        {"Host": "evil.example", "Origin": "http://evil.example"},
        *({"Origin": o} for o in ("null", "", "https://evil.example", "http://127.0.0.1:3")),
        {"Origin": "https://db.example.com:8443"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ],
    ids=str,
)
def test_no_route_answers_a_foreign_page(db, ask, headers):
    assert {ask(path, None, method, **headers)[0] for method, path in EVERY} == {403}
    assert not [name for name in ask.headers if name.lower().startswith("access-control")]


def test_its_own_pages_and_names_are_answered(ask):
    for headers in [
        *({"Host": h} for h in ("LocalHost", "localhost:9", "[::1]:8420", "db.example.com:443")),
        {"Host": "localhost:9", "Origin": "http://localhost:9", "Sec_Fetch_Site": "same-origin"},
        {"Origin": "https://db.example.com"},
        {"Sec_Fetch_Site": "none"},
    ]:
        assert ask(**headers)[0] == 200, headers


@pytest.mark.parametrize("host", ["*", "*.example.com", "https://example.com", "", 1])
def test_an_allowed_host_is_one_name(db, host):
    with pytest.raises(facetdb.InvalidArgument, match="one name"):
        db.serve(allowed_hosts=[host])


def test_health_is_whether_the_database_answers(db, ask, ana, monkeypatch):
    def fail(*_):
        raise facetdb.StorageError("cannot read /srv/shop.facet")

    assert ask("/healthz") == (200, "ok\n")
    assert "server" not in ask.headers
    with monkeypatch.context() as patch:
        patch.setattr(type(db._store.engine), "begin", fail)
        assert ask("/healthz") == (503, "unavailable\n")
        assert ask() == (503, {"error": "the database is unavailable"})
    assert ask("/healthz")[0] == 200


def test_a_new_route_is_closed_and_works_as_its_user(db, ask, ana):
    async def add_role(visit):
        name = visit.request.path_params["name"]
        await visit.write(lambda txn: accounts.create(txn, name, None))
        return JSONResponse({"added": name})

    routes.route("PUT", "/roles/{name}")(add_role)
    try:
        assert [ask("/roles/ops", login, "PUT")[0] for login in (None, ana)] == [401, 403]
        db.sql("ALTER USER ana SUPERUSER")
        assert ask("/roles/ops", ana, "PUT") == (200, {"added": "ops"})
        assert ask("/roles/ops", ana, "PUT")[0] == 409
    finally:
        routes.ROUTES.pop()
    assert audit(db, "who", "protocol", where="detail = 'CREATE ROLE ops'") == [("ana", "http")]


def bucket_requests(db):
    """What each needs, and how it is asked."""
    key, seen = "/buckets/carts/keys/k", {"FacetDB_Context": db.bucket("carts").get("k").context}
    yield {"SELECT"}, (key, "GET"), {}
    yield {"SELECT"}, (key, "HEAD"), {}
    yield {"INSERT"}, (key, "PUT"), {}
    yield {"INSERT"}, (key, "PUT"), {"sent": bytes(100_000)}
    yield {"INSERT", "UPDATE"}, (key, "PUT"), seen
    yield {"DELETE"}, (key, "DELETE"), seen
    for step in exchange.STEPS:
        options = {"sent": b"\x90", "Content_Type": exchange.MEDIA_TYPE}
        yield set(PRIVILEGES), (f"/buckets/carts/sync/{step}", "POST"), options


@pytest.mark.parametrize("lacking", PRIVILEGES)
def test_each_route_of_a_bucket_needs_its_grants(db, ask, ana, lacking):
    db.bucket("carts").put("k", "s3cr3t")
    db.sql(f"GRANT {', '.join(set(PRIVILEGES) - {lacking})} ON carts TO ana")
    for needs, (path, method), options in bucket_requests(db):
        before, (status, _) = db.bucket("carts").get("k"), ask(path, ana, method, **options)
        assert (status == 403) == (lacking in needs), (method, path)
        assert status != 403 or db.bucket("carts").get("k") == before
        assert ask(path.replace("carts", "missing"), ana, method, **options)[0] in (400, 403)
    assert set(audit(db, "who", "protocol", where="event = 'refusal'")) == {("ana", "http")}


def test_a_hidden_bucket_is_empty_and_takes_nothing(db, ask, ana):
    db.bucket("carts").put("k", "s3cr3t")
    db.sql("GRANT ALL ON carts TO ana; LABEL carts AS 'pii'")
    before = db.bucket("carts").get("k")
    for _, (path, method), options in bucket_requests(db):
        status, body = ask(path, ana, method, **options)
        assert status == (404 if method in ("GET", "HEAD") else 403), (method, path)
        assert "s3cr3t" not in str(body)
        assert ask.headers["FacetDB-Context"] != before.context
    assert db.bucket("carts").get("k") == before
    db.sql("GRANT LABEL 'pii' TO ana")
    assert ask("/buckets/carts/keys/k", ana) == (200, '"s3cr3t"')


@pytest.mark.parametrize(
    "end",
    [
        lambda db, api, clock: api.call("DELETE", "session"),
        lambda db, api, clock: clock.advance(sessions.SESSION_SECONDS),
        lambda db, api, clock: db.sql("ALTER USER ana PASSWORD 'newer'"),
        lambda db, api, clock: db.sql("DROP USER ana; CREATE USER ana PASSWORD 'se:cret'"),
    ],
    ids=["log-out", "time", "password", "account"],
)
def test_a_session_ends(db, server, ask, ana, clock, end):
    api = Api(server, "ana", "se:cret")
    assert ask(**api.headers)[1]["roles"] == ["staff"]
    end(db, api, clock)
    closed = [each for each in EVERY if each not in PUBLIC]
    assert {ask(path, None, method, **api.headers)[0] for method, path in closed} == {401}


def test_a_session_takes_a_password_and_sets_no_cookie(db, server, ask, ana, monkeypatch):
    for name in "ana", "eve":
        with pytest.raises(Failed, match="401 the name or the password is wrong"):
            Api(server, name, "guess")
    assert audit(db, "who", where="event = 'failed login'") == [("ana",), ("eve",)]
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 2)
    oldest, newer = Api(server, "ana", "se:cret"), Api(server, "ana", "se:cret")
    sent = json.dumps({"user": "ana", "password": "se:cret"})
    assert ask("/api/session", None, "POST", sent, Content_Type="text/plain")[0] == 415
    assert ask("/api/session", None, "POST", sent, Content_Type="application/json")[0] == 200
    assert "Set-Cookie" not in ask.headers
    assert [ask(**each.headers)[0] for each in (oldest, newer)] == [401, 200]


def test_the_api_gives_nothing_without_a_grant(db, server, ana):
    db.collection("orders").insert_one({"n": 1})
    db.sql("CREATE VIEW recent AS FROM orders")
    api = Api(server, "ana", "se:cret")
    assert api.get("containers") == {"containers": []}
    assert "orders.find" not in str(api.get("examples"))
    asked = [("GET", path, None) for path in ("container", "schema", "records")]
    for method, path, body in [*asked, ("POST", "changes", {}), ("DELETE", "changes", None)]:
        for name in "orders", "recent", "missing":
            with pytest.raises(Failed, match="403"):
                api.call(method, path, body, name=name)
    for text in "FROM orders", "db.orders.find()", "GET a", "MATCH (n) RETURN n":
        with pytest.raises(Failed, match="403"):
            api.run(text)
    for path, tables in ("audit", ["audit"]), ("users", ["users", "grants"]):
        for table in tables:
            with pytest.raises(Failed, match="403"):
                api.get(path)
            db.sql(f"GRANT SELECT ON admin.{table} TO ana")
        assert "ana" in str(api.get(path))


def test_a_reader_may_watch_but_not_stop_the_logging_and_is_audited(db, server, ana):
    db.collection("orders").insert_one({"n": 1})
    db.sql("GRANT SELECT ON orders TO ana; AUDIT SELECT ON orders")
    api = Api(server, "ana", "se:cret")

    def reads():
        return sum(times for [times] in audit(db, "times", where="event = 'read' AND who = 'ana'"))

    for path in "examples", "container", "schema", "records":
        before = reads()
        api.get(path, **{} if path == "examples" else {"name": "orders"})
        assert reads() > before, path
    token, before = api.call("POST", "changes", {}, name="orders")["token"], reads()
    api.call("POST", "changes", {"since": token}, name="orders")
    assert reads() == before
    with pytest.raises(Failed, match="403"):
        api.call("DELETE", "changes", name="orders")


def test_a_user_neither_sees_nor_cancels_the_query_of_another(db, server, ana):
    db.sql("CREATE USER bo PASSWORD 'x'")
    hers, his = Api(server, "ana", "se:cret"), Api(server, "bo", "x")
    with closing(his.send("POST", "query", {"text": ENDLESS, "handle": "h"})):
        [running] = until(lambda: his.get("activity")["running"])
        seen = hers.get("activity")
        assert (seen["running"], {each["user"] for each in seen["connections"]}) == ([], {"ana"})
        hers.call("DELETE", "query", handle="h")
        with pytest.raises(Failed, match="404"):
            hers.call("DELETE", f"activity/{running['id']}")
        assert [each["id"] for each in his.get("activity")["running"]] == [running["id"]]


def test_a_query_opens_no_file_even_for_the_owner(server, tmp_path):
    (path := tmp_path / "a.csv").write_text("s3cr3t\n1\n")
    for text, language in [
        (f"FROM '{path}'", "sql"),
        (f"COPY (SELECT 1) TO '{path}'", "sql"),
        (f"CALL facetdb.sql(\"FROM '{path}'\")", "cypher"),
        (f"CREATE EXTERNAL TABLE t (a STRING) LOCATION '{tmp_path}'", "hive"),
    ]:
        with pytest.raises(Failed) as caught:
            Api(server).run(text, language=language)
        assert "s3cr3t" not in str(caught.value)
    assert path.read_text() == "s3cr3t\n1\n"


def test_what_is_not_http_ends_its_connection(server):
    with Wire(server.ports["http"]) as wire:
        wire.socket.sendall(b"FLUSHALL\r\n\r\n")
        assert wire.rest().startswith(b"HTTP/1.1 400 ")


def test_the_other_ports_drop_what_a_browser_sends(db):
    db.keys.set("kept", 1)
    with db.serve() as server:
        for name in server.ports.keys() - {"http"}:
            for method in ("GET", "HEAD", "POST", "OPTIONS"):
                with Wire(server.ports[name]) as wire:
                    sent = f"{method} / HTTP/1.1\r\nHost: localhost\r\n\r\nFLUSHALL\r\n"
                    wire.socket.sendall(sent.encode())
                    assert not wire.rest().startswith(b"HTTP"), (name, method)
    assert db.keys.get("kept") == b"1"
