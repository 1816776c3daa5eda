"""Logging in to Bolt, and what each message, clause and procedure needs."""

from contextlib import closing, suppress

import neo4j
import pytest
from neo4j.exceptions import AuthError, Forbidden

from facetdb import AccessDenied
from facetdb.models.graph.cypher.procedures.table import PROCEDURES
from facetdb.models.graph.cypher.syntax import builder, tree
from facetdb.models.graph.cypher.values import kinds
from facetdb.server import logins
from facetdb.server.bolt import conversation, framing, session
from facetdb.server.bolt.conversation import BEGIN, COMMIT, HELLO, LOGOFF, LOGON, PULL, RESET, RUN
from tests.security.users import audit, user
from tests.server.test_bolt_wire import FAILURE, HANDSHAKE, SUCCESS, Link, packed

UNAUTHORIZED = "Neo.ClientError.Security.Unauthorized"
FORBIDDEN = "Neo.ClientError.Security.Forbidden"
LATEST = HANDSHAKE[:6] + b"\4\5" + bytes(12)

ANA = {"scheme": "basic", "principal": "ana", "credentials": "secret"}
OPEN_RESULT = packed(RUN, "MATCH (n) RETURN n", {}, {})
MESSAGES = {  # Its fields, and what must come before it.
    "HELLO": ([{}], []),
    "LOGON": ([{"scheme": "none"}], []),
    "LOGOFF": ([], []),
    "RESET": ([], []),
    "ROLLBACK": ([], [packed(BEGIN, {})]),
    "TELEMETRY": ([1], []),
    "ROUTE": ([{}, [], {}], []),
    "BEGIN": ([{}], []),
    "RUN": (["RETURN 1", {}, {}], []),
    "COMMIT": ([], [packed(BEGIN, {}), packed(RUN, "CREATE (:Lost)", {}, {})]),
    "PULL": ([{"n": 1}], [OPEN_RESULT]),
    "DISCARD": ([{"n": -1}], [OPEN_RESULT]),
}
GIVING_UP = {"LOGOFF", "RESET", "ROLLBACK"}
TAGS = {name: tag for tag, (name, _, _) in conversation._REQUESTS.items()}

CLAUSES = {
    tree.Match: [("MATCH (n) RETURN n", "SELECT"), ("EXPLAIN MATCH (n) RETURN n", "SELECT")],
    tree.Projection: [
        ("RETURN COUNT { () }", "SELECT"),
        ("RETURN [(a)-->() | a]", "SELECT"),
        ("CREATE (a) RETURN exists((a)--())", "SELECT INSERT"),
    ],
    tree.Unwind: [("UNWIND COLLECT { MATCH (n) RETURN n } AS n RETURN n", "SELECT")],
    tree.Create: [("CREATE ()-[:R]->()", "INSERT")],
    tree.Merge: [
        ("MERGE (:A)", "SELECT INSERT"),
        ("MERGE (a:A) ON MATCH SET a.n = 1", "SELECT INSERT UPDATE"),
    ],
    tree.Update: [
        ("MATCH (n) SET n.n = 1", "SELECT UPDATE"),
        ("MATCH (n) REMOVE n:B", "SELECT UPDATE"),
    ],
    tree.Delete: [("MATCH (n:B) DETACH DELETE n", "SELECT DELETE")],
    tree.Foreach: [("FOREACH (n IN [1] | CREATE ())", "INSERT")],
    tree.CallSubquery: [("CALL { CREATE () }", "INSERT")],
    tree.CallProcedure: [("CALL facetdb.sql('FROM graph.A')", "SELECT")],
    tree.Finish: [("MATCH (n) FINISH", "SELECT")],
    tree.CreateIndex: [("CREATE INDEX i FOR (a:A) ON (a.n)", "DEFINE")],
    tree.DropIndex: [("DROP CONSTRAINT c IF EXISTS", "DEFINE")],
}
PRIVILEGES = ["SELECT", "INSERT", "UPDATE", "DELETE"]
ARGUMENTS = {kinds.STRING: "'SELECT 1'", kinds.INTEGER: "1", kinds.LIST | kinds.MAP: "[]"}
WITHOUT_A_GRANT = {"dbms.components", "db.ping", "db.awaitindexes", "facetdb.sql"}
WITHOUT_A_GRANT |= {"show.procedures", "show.functions", "show.databases", "show.user"}


@pytest.fixture
def server(db, monkeypatch):
    monkeypatch.setattr(logins, "FIRST_PAUSE", 0.001)
    db.cypher("UNWIND range(1, 3) AS n CREATE (:A {n: n})")
    with db.serve() as running:
        yield running


@pytest.fixture
def ana(db):
    db.sql("CREATE USER ana PASSWORD 'secret'; GRANT SELECT, INSERT ON graph TO ana")


def connect(server, token=None):
    link = Link(server.ports["bolt"], LATEST)
    assert link.tags(packed(HELLO, {})) == [SUCCESS]
    assert token is None or link.tags(packed(LOGON, token)) == [SUCCESS]
    return closing(link)


def code(link, message):
    link.send(message)
    return link.reply().fields[0].get("code")


def driver(server, auth=("ana", "secret")):
    return neo4j.GraphDatabase.driver(server.bolt_url, auth=auth, max_connection_pool_size=1)


def test_no_message_works_before_a_login(server, ana):
    assert MESSAGES.keys() == TAGS.keys()
    for name, (fields, _) in MESSAGES.items():
        with connect(server) as link:
            assert link.tags(packed(TAGS[name], *fields)) == [FAILURE], name
            assert link.reply() is None


@pytest.mark.parametrize("who", ["guest", "dropped"])
def test_no_message_works_once_its_client_is_nobody(db, server, who):
    if who == "dropped":
        db.sql("CREATE USER ana PASSWORD 'secret'; GRANT ALL ON graph TO ana")
    links = {}
    for name, (_, earlier) in MESSAGES.items():
        links[name] = link = connect(server, ANA).thing
        assert not earlier or set(link.tags(*earlier)) == {SUCCESS}
    db.sql("CREATE USER root SUPERUSER" + "; DROP USER ana" * (who == "dropped"))
    for name, link in links.items():
        with closing(link):
            said = code(link, packed(TAGS[name], *MESSAGES[name][0]))
        if name in ("HELLO", "LOGON"):
            assert said == "Neo.ClientError.Request.Invalid"
        else:
            assert said in ([None] if name in GIVING_UP else [UNAUTHORIZED, FORBIDDEN]), name
    assert db.graph.find_node("Lost") is None


def test_every_clause_needs_its_grants(db):
    assert CLAUSES.keys() == {*tree.Clause.__subclasses__(), tree.CreateIndex, tree.DropIndex}
    db.cypher("CREATE (:A)")
    lacking = {
        privilege: user(db, f"{', '.join(set(PRIVILEGES) - {privilege})} ON graph")
        for privilege in PRIVILEGES
    }
    lacking["DEFINE"] = user(db, f"{', '.join(PRIVILEGES)} ON graph")
    for text, needs in (sample for samples in CLAUSES.values() for sample in samples):
        for privilege, who in lacking.items():
            if privilege in needs or needs == "DEFINE":
                with pytest.raises(AccessDenied):
                    who.cypher(text)
            else:
                who.cypher(text)
    user(db, "ALL ON graph").cypher(CLAUSES[tree.CreateIndex][0][0])


def test_every_procedure_and_listing_needs_a_login_and_most_a_grant(db):
    nobody, dropped = user(db), user(db, "ALL ON graph", name="gone")
    db.sql("DROP USER gone")
    texts = {f"show.{name.lower()}": f"SHOW {words}" for words, name in builder._SHOWN.items()}
    for name, procedure in PROCEDURES.items():
        given = [ARGUMENTS.get(kind, "null") for kind in procedure.accepts]
        text = texts.get(name, f"CALL {name}({', '.join(given)})")
        with pytest.raises(AccessDenied):
            dropped.cypher(text)
        if name in WITHOUT_A_GRANT:
            nobody.cypher(text)
        else:
            with pytest.raises(AccessDenied, match="not been granted SELECT on graph"):
                nobody.cypher(text)


def test_sql_within_cypher_has_the_users_rights(db):
    db.collection("orders").insert_one({})
    reader = user(db, "SELECT ON graph")
    with pytest.raises(AccessDenied):
        reader.cypher("CALL facetdb.sql('FROM orders')")
    with pytest.raises(AccessDenied):
        user(db, "SELECT ON orders").sql("FROM cypher('MATCH (n) RETURN n')")


@pytest.mark.parametrize("version", [(4, 4), (5, 0), (5, 4)], ids=str)
def test_the_driver_logs_in(db, server, ana, version, monkeypatch):
    monkeypatch.setattr(framing, "VERSIONS", [version])
    with driver(server) as opened:
        [current] = opened.execute_query("SHOW CURRENT USER").records
        assert (current["user"], current["roles"]) == ("ana", ["PUBLIC"])
        with pytest.raises(Forbidden, match="not been granted DELETE"):
            opened.execute_query("MATCH (n) DELETE n")
    said = []
    for auth in ("ana", "wrong"), ("bob", "secret"), None, neo4j.bearer_auth("token"):
        with driver(server, auth) as opened, pytest.raises(AuthError) as refused:
            opened.verify_connectivity()
        assert refused.value.code == UNAUTHORIZED
        said.append(refused.value.message)
    assert said[0] == said[1]
    assert ("'none'" in said[2], "'bearer'" in said[3]) == (True, True)
    assert audit(db, "who", "event", where="protocol = 'bolt'") == [
        ("ana", "login"),
        ("ana", "refusal"),
        *[(name, "failed login") for name in ("ana", "bob", None, None)],
    ]


def test_a_session_with_other_credentials_has_only_their_rights(db, server, ana):
    db.sql("CREATE USER bob PASSWORD 'other'")
    count = "MATCH (n) RETURN count(n)"
    with driver(server) as opened:
        assert opened.execute_query(count).records[0][0] == 3
        with pytest.raises(Forbidden):
            opened.execute_query(count, auth_=("bob", "other"))
        with pytest.raises(AuthError):
            opened.execute_query(count, auth_=("bob", "wrong"))
        assert opened.execute_query(count).records[0][0] == 3
        with pytest.raises(neo4j.exceptions.ClientError, match="imp_user"):
            opened.execute_query(count, impersonated_user_="bob")


def test_logging_off_drops_what_was_open_and_is_never_ignored(db, server, ana):
    db.sql("CREATE USER bob PASSWORD 'other'")
    bob = packed(LOGON, ANA | {"principal": "bob", "credentials": "other"})
    with connect(server, ANA) as link:
        link.tags(packed(BEGIN, {}), packed(RUN, "CREATE (n:Lost) RETURN n", {}, {}))
        assert link.tags(packed(LOGOFF), bob, packed(PULL, {"n": 1})) == [SUCCESS, SUCCESS, FAILURE]
    with connect(server, ANA) as link:
        assert link.tags(packed(LOGOFF), bob, packed(RESET)) == [SUCCESS] * 3
        assert code(link, OPEN_RESULT) == FORBIDDEN
    assert db.graph.find_node("Lost") is None


@pytest.mark.parametrize("change", ["REVOKE SELECT ON graph FROM ana", "LABEL graph.A.n AS 'x'"])
def test_a_revocation_reaches_what_is_open(db, server, ana, change):
    begun = packed(BEGIN, {}), packed(RUN, "CREATE (:Lost)", {}, {})
    with connect(server, ANA) as one, connect(server, ANA) as two, connect(server, ANA) as three:
        one.tags(OPEN_RESULT, packed(PULL, {"n": 1}), count=3)
        two.tags(*begun)
        three.tags(*begun)
        db.sql(change)
        assert code(one, packed(PULL, {"n": 1})) == FORBIDDEN
        assert code(two, OPEN_RESULT) == FORBIDDEN
        assert code(three, packed(COMMIT)) == FORBIDDEN
    assert db.graph.find_node("Lost") is None


def test_a_change_that_takes_nothing_away_disturbs_nothing(db, server, ana):
    with driver(server) as opened, opened.session() as own, own.begin_transaction() as tx:
        tx.run("CREATE (:Kept)").consume()
        db.sql("CREATE USER bob; GRANT UPDATE ON graph TO ana")
        assert tx.run("MATCH (a:A) RETURN count(a)").single()[0] == 3
    assert db.graph.find_node("Kept") is not None


def test_the_driver_is_told_when_its_user_is_dropped(db, server, ana):
    with driver(server) as opened:
        opened.execute_query("RETURN 1")
        db.sql("CREATE USER root SUPERUSER; DROP USER ana")
        with pytest.raises(AuthError, match="has been dropped"):
            opened.execute_query("RETURN 1")


def test_little_may_be_sent_before_a_login(server, ana):
    large = "x" * session.MAX_BEFORE_LOGIN
    with connect(server) as link:
        link.send(packed(LOGON, ANA | {"padding": large}))
        with suppress(ConnectionResetError):
            assert link.reply() is None
    with connect(server, ANA) as link:
        assert link.tags(packed(RUN, "RETURN $x", {"x": large}, {})) == [SUCCESS]
