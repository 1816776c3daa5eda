"""Where a server may listen, what it calls itself, and for how long a guest may stay."""

import select
import socket
import subprocess
import sys
from ipaddress import ip_address

import psycopg
import pymongo
import pytest
from pymongo import monitoring

import facetdb
from facetdb.server import accepted, server
from facetdb.server.settings import Settings, address_to_listen_on
from tests.servers import Wire, certify, until


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
@pytest.mark.parametrize(
    ("users", "tls", "private", "refusal"),
    [
        (False, False, False, "no users"),
        (False, True, True, "no users"),
        (True, False, False, "unencrypted"),
        (True, False, "no", "unencrypted"),
        (True, True, False, None),
        (True, False, True, None),
    ],
)
def test_beyond_loopback_it_needs_users_and_secrecy(host, users, tls, private, refusal):
    given = {"users": users, "tls": tls, "private_network": private}
    assert address_to_listen_on("localhost", **given) == ip_address("127.0.0.1")
    if refusal is None:
        assert address_to_listen_on(host, **given) == ip_address(host)
    else:
        with pytest.raises(facetdb.InvalidArgument, match=refusal):
            address_to_listen_on(host, **given)


def test_serve_decides_before_it_listens(db, tmp_path, monkeypatch):
    asked, listen = [], server._listen

    def on_loopback(address, *others):
        asked.append(str(address))
        return listen(ip_address("127.0.0.1"), *others)

    monkeypatch.setattr(server, "_listen", on_loopback)
    tls = certify(tmp_path, "*.example.com", "db.example.com").options
    db.sql("CREATE ROLE staff")
    with pytest.raises(facetdb.InvalidArgument, match="no users"):
        db.serve(host="0.0.0.0", private_network=True, **tls)
    db.sql("CREATE USER ana")
    with pytest.raises(facetdb.InvalidArgument, match=r"--tls-cert.*--private-network"):
        db.serve(host="0.0.0.0")
    with pytest.raises(facetdb.InvalidArgument, match="give an IP address"):
        db.serve(host="db.example.com", **tls)
    assert asked == []
    with db.serve(host="0.0.0.0", redis_port=0, **tls) as running:
        assert running.redis_url.startswith("rediss://db.example.com:")
    with db.serve(host="0.0.0.0", redis_port=0, private_network=True) as running:
        assert running.redis_url.startswith(f"redis://{socket.gethostname().lower()}:")
    assert asked == ["0.0.0.0"] * 2


@pytest.mark.parametrize(
    ("address", "certified", "name"),
    [
        ("127.0.0.1", ("db.example.com",), "127.0.0.1"),
        ("::1", ("localhost", "::1"), "::1"),
        ("192.0.2.1", (), "192.0.2.1"),
        ("192.0.2.1", ("db.example.com", "192.0.2.1"), "192.0.2.1"),
        ("192.0.2.1", ("localhost", "db.example.com"), "db.example.com"),
    ],
)
def test_its_name_fits_its_certificate(address, certified, name):
    assert Settings(certified=certified).name_for(ip_address(address)) == name


def test_a_guest_that_does_not_log_in_is_dropped(db, monkeypatch):
    class Heart(monitoring.ServerHeartbeatListener):
        started = succeeded = lambda *_: None
        failed = lambda _, event: failures.append(event)  # noqa: E731

    failures = []
    monkeypatch.setattr(accepted, "LOGIN_SECONDS", 0.8)
    running = db.serve()
    founder = psycopg.connect(running.postgres_url, autocommit=True)
    founder.execute("CREATE USER ana PASSWORD 'secret'")
    login = {"heartbeatFrequencyMS": 500, "event_listeners": [Heart()]}
    with (
        founder,
        psycopg.connect(running.postgres_url, user="ana", password="secret") as ana,
        pymongo.MongoClient(running.mongo_url, **login) as mongo,
    ):
        until(lambda: mongo.primary)
        for wire in [Wire(port) for port in running.ports.values()]:
            with wire:
                assert wire.rest() == b""
        assert [each.execute("SELECT 1").fetchone() for each in (founder, ana)] == [(1,), (1,)]
        assert failures == []


def test_without_users_a_guest_may_stay(db, monkeypatch):
    monkeypatch.setattr(accepted, "LOGIN_SECONDS", 0.02)
    with Wire(db.serve().ports["redis"]) as wire:
        assert select.select([wire.socket], [], [], 0.2)[0] == []
        assert wire.call("PING") == b"+PONG\r\n"


def test_kerberos_names_its_extra(db, monkeypatch):
    monkeypatch.setitem(sys.modules, "gssapi", None)
    with pytest.raises(facetdb.Unsupported, match=r"facetdb\[kerberos\]"):
        db.serve(keytab="services.keytab")


def test_starting_loads_nothing_of_http_or_tls():
    program = "import facetdb, sys; facetdb.open(':memory:').serve().close(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"starlette", "uvicorn", "gssapi", "facetdb.server.tls"} & set(loaded) == set()
