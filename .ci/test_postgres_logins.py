"""psql and JDBC log in with a password, with TLS, and with a ticket from a real KDC."""

import os
import subprocess

import psycopg
import pytest
import realms
from outside import CLIENTS, output
from test_postgres_clients import JDBC

import facetdb
from tests import servers
from tests.security.users import audit
from tests.server.test_postgres_wire import Client, message, startup

ANA = f"ana@{realms.NAME}"


def psql(port, *commands, typed="", environment=(), **options):
    options = {"host": "localhost", "hostaddr": "127.0.0.1", "port": port, **options}
    target = psycopg.conninfo.make_conninfo(dbname="facetdb", **options)
    done = subprocess.run(
        ["psql", "-XAtw", target, *(f"--command={each}" for each in commands)],
        input=typed,
        capture_output=True,
        text=True,
        env={**os.environ, **dict(environment)},
        start_new_session=True,  # Without a terminal, it reads passwords from standard input.
    )
    return done.stdout + done.stderr


@pytest.fixture
def db(target):
    with facetdb.open(target) as opened:
        opened.collection("orders").insert_one({"_id": 1, "card": "4111", "visibility": "pci"})
        yield opened
        assert opened.check() == []


def test_psql_founds_the_policy_and_changes_a_password(db):
    port = db.serve().ports["postgres"]
    founded = psql(
        port,
        "CREATE USER ana PASSWORD 'secret'",
        "CREATE ROLE analyst",
        "GRANT analyst TO ana",
        "GRANT SELECT ON orders TO analyst",
        "LABEL orders.card AS 'pci'",
        "LABEL KEYS 'secret:*' AS 'ops'",
    )
    assert founded.split("\n") == [*["CREATE ROLE"] * 2, *["GRANT"] * 2, *["LABEL"] * 2, ""]
    assert "no password supplied" in psql(port, "SELECT 1", user="ana")
    seen = psql(port, "SELECT * FROM orders", user="ana", password="secret")
    assert seen == "1|pci|\n"
    psql(port, r"\password", typed="newer\nnewer\n", user="ana", password="secret")
    assert psql(port, "SELECT current_user", user="ana", password="newer") == "ana\n"
    assert "password is wrong" in psql(port, "SELECT 1", user="ana", password="secret")


def test_psql_binds_its_login_to_the_certificate(db, tmp_path):
    db.sql("CREATE USER ana PASSWORD 'secret'")
    files = servers.certify(tmp_path, "localhost")
    port = db.serve(**files.options).ports["postgres"]
    options = {"sslmode": "verify-full", "sslrootcert": files.ca, "channel_binding": "require"}
    assert psql(port, "SELECT current_user", user="ana", password="secret", **options) == "ana\n"


def test_jdbc_logs_in_with_tls_and_without(db, tmp_path):
    fetch = "dependency:copy", f"-Dartifact={JDBC}", f"-DoutputDirectory={tmp_path}"
    output("mvn", "--batch-mode", "--quiet", *fetch, cwd=tmp_path)
    [jar], files = tmp_path.glob("*.jar"), servers.certify(tmp_path, "localhost")
    db.sql("CREATE USER ana PASSWORD 'secret'")
    for options, more in [({}, "?"), (files.options, f"&sslrootcert={files.ca}&")]:
        url = f"jdbc:{db.serve(**options).postgres_url}{more}user=ana&password=secret"
        assert output("java", "-cp", jar, CLIENTS / "PostgresLogin.java", url) == "ana\n"


def test_a_ticket_logs_in_its_own_user_and_no_other(db, realm):
    db.sql(f"CREATE USER ana KERBEROS '{ANA}'; CREATE USER bo PASSWORD 'secret'")
    db.sql(f"""CREATE USER "ana@work" KERBEROS 'worker@{realms.NAME}'""")
    port = db.serve(keytab=realm.keytab).ports["postgres"]

    def who(holder, user):
        return psql(port, "SELECT current_user", user=user, environment=realm.ticket(holder))

    assert who("ana", ANA) == "ana\n"
    assert who("worker", "ana@work") == "ana@work\n"
    refusals = {who("ana", "ana@work"), who("eve", ANA), who("eve", f"eve@{realms.NAME}")}
    assert [each.rpartition("FATAL:")[2].strip() for each in refusals] == [
        "the name or the password is wrong"
    ]
    assert psql(port, "SELECT current_user", user="bo", password="secret") == "bo\n"
    assert audit(db, "who", "detail", where="event = 'login'")[0] == (
        "ana",
        f"Kerberos, as {ANA}",
    )
    assert len(audit(db, "who", where="event = 'failed login'")) == 3


def test_the_way_to_log_in_does_not_show_who_exists_and_a_bad_ticket_fails(db, realm):
    db.sql(f"CREATE USER ana KERBEROS '{ANA}'")
    port, asked = db.serve(keytab=realm.keytab).ports["postgres"], {}
    for name in ("ana", "nobody", ANA, "nobody@ELSEWHERE"):
        with Client(port) as client:
            client.talk(startup(3 << 16, "user", name), until="R")
            asked[name] = client.bodies[0][3]
            if "@" in name:
                assert client.talk(message(b"p", b"no ticket")) == "E28P01"
    assert asked == {"ana": 10, "nobody": 10, ANA: 7, "nobody@ELSEWHERE": 7}


def test_the_command_takes_a_keytab_beside_tls(db, target, realm, tmp_path):
    db.sql(f"CREATE USER ana KERBEROS '{ANA}'")
    files = servers.certify(tmp_path, "localhost")
    options = "--keytab", realm.keytab, "--tls-cert", files.cert, "--tls-key", files.key
    with servers.facetdb_server(target, *options) as running:
        login = {"user": ANA, "environment": realm.ticket("ana"), "sslmode": "require"}
        assert psql(running.ports["postgresql"], "SELECT current_user", **login) == "ana\n"


@pytest.mark.parametrize("content", [None, b"", b"not a keytab"])
def test_a_keytab_that_cannot_be_used_is_named_at_the_start(db, realm, tmp_path, content):
    if content is not None:
        (tmp_path / "keys").write_bytes(content)
    with pytest.raises(facetdb.InvalidArgument, match=r"cannot use the keytab .*keys: \w"):
        db.serve(keytab=tmp_path / "keys")
