"""TLS on every port, with each protocol's stock driver."""

import asyncio
import socket
import ssl
import struct
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPSConnection
from pathlib import Path

import asyncpg
import neo4j
import psycopg
import pymongo
import pytest
import redis
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster
from cryptography.hazmat.primitives import serialization

import facetdb
from facetdb.server import logins
from tests.server.test_postgres_wire import Client, message, startup
from tests.servers import Wire, certify, request, until

SSL_REQUEST = message(b"", struct.pack(">I", 80877103))
GSS_REQUEST = message(b"", struct.pack(">I", 80877104))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """For a host name, and for no address."""
    return certify(tmp_path_factory.mktemp("tls"), "localhost")


@pytest.fixture
def trust(files):
    return ssl.create_default_context(cafile=files.ca)


@pytest.fixture
def server(db, files):
    with db.serve(**files.options) as running:
        yield running


@pytest.fixture
def ana(db):
    db.sql("CREATE USER ana PASSWORD 'secret' SUPERUSER")
    return "ana", "secret"


def secured(wire, trust):
    wire.file.close()
    wire.socket = trust.wrap_socket(
        wire.socket, server_hostname="localhost", suppress_ragged_eofs=False
    )
    wire.file = wire.socket.makefile("rb")
    return wire


def test_the_urls_say_so_and_have_the_name_of_the_certificate(ana, server):
    assert [url.replace(str(server.ports[name]), "N") for name, url in server.urls.items()] == [
        "rediss://localhost:N",
        "mongodb://localhost:N/?tls=true",
        "bolt+s://localhost:N",
        "cassandra://localhost:N?ssl=true",
        "postgresql://localhost:N/facetdb?sslmode=verify-full",
        "https://localhost:N",
    ]


def test_redis(server, files):
    """The pipeline fills the buffers both ways before any of it is read."""
    with redis.from_url(server.redis_url, ssl_ca_certs=files.ca) as client:
        value, pipeline = bytes(range(256)) * 4096, client.pipeline(transaction=False)
        for _ in range(24):
            pipeline.echo(value)
        assert pipeline.execute() == [value] * 24


def test_mongo(db, ana, server, files):
    login = {"username": "ana", "password": "secret", "tlsCAFile": files.ca}
    with pymongo.MongoClient(server.mongo_url, **login) as client:
        client.main.orders.insert_one({"_id": 1})
        assert client.primary == ("localhost", server.ports["mongo"])
    assert list(db.collection("orders").find()) == [{"_id": 1}]


@pytest.mark.parametrize("scheme", ["bolt+s", "neo4j+s"])
def test_bolt(ana, server, files, scheme, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", files.ca)
    with neo4j.GraphDatabase.driver(server.bolt_url.replace("bolt+s", scheme), auth=ana) as driver:
        assert driver.execute_query("RETURN 7").records[0][0] == 7


def test_cql(ana, server, trust):
    options = {"ssl_context": trust, "ssl_options": {"server_hostname": server.cql_address[0]}}
    options |= {"auth_provider": PlainTextAuthProvider(*ana), "protocol_version": 4}
    with Cluster(["127.0.0.1"], port=server.cql_address[1], **options) as cluster:
        [row] = cluster.connect().execute("SELECT rpc_address FROM system.local")
    assert row.rpc_address == "127.0.0.1"


def test_http(ana, server, trust):
    login = {"Authorization": f"Basic {b64encode(b'ana:secret').decode()}"}
    with closing(HTTPSConnection("localhost", server.ports["http"], context=trust)) as link:
        for origin, status in [(server.http_url, 200), (server.http_url.replace("s:", ":"), 403)]:
            link.request("GET", "/whoami", headers={**login, "Origin": origin})
            with link.getresponse() as response:
                assert (response.status, response.read()[:2]) == (status, b'{"')


@pytest.mark.parametrize("binding", ["require", "disable"])
def test_postgres(ana, server, files, binding):
    login = {"user": "ana", "password": "secret", "channel_binding": binding}
    with psycopg.connect(server.postgres_url, sslrootcert=files.ca, **login) as pg:
        assert pg.execute("SELECT current_user").fetchone() == ("ana",)


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_request_to_cancel_comes_with_tls_or_without(server, trust, encrypted):
    def secure(client):
        client.socket.sendall(SSL_REQUEST)
        assert client.socket.recv(1) == b"S"
        return secured(client, trust)

    def cancelled():
        with Client(server.ports["postgres"]) as other:
            assert (secure(other) if encrypted else other).talk(cancel) == ""
        return answer.done()

    with Client(server.ports["postgres"]) as pg, ThreadPoolExecutor(1) as thread:
        assert secure(pg).talk(startup()).startswith("RK")
        cancel = message(b"", struct.pack(">I", 80877102), pg.bodies[1])
        answer = thread.submit(pg.talk, message(b"Q", "SELECT pg_sleep(20)"))
        until(cancelled)
        assert answer.result() == "E57014Z"


def test_asyncpg(ana, server, trust):
    async def who():
        pg = await asyncpg.connect(server.postgres_url, user="ana", password="secret", ssl=trust)
        try:
            return await pg.fetchval("SELECT current_user")
        finally:
            await pg.close()

    assert asyncio.run(who()) == "ana"


@pytest.mark.parametrize(
    ("sent", "expected"), [(startup(), "E28000"), (SSL_REQUEST + startup(), "E08P01")]
)
def test_postgres_takes_nothing_in_plain_text(server, sent, expected):
    with Client(server.ports["postgres"]) as client:
        assert client.talk(sent) == expected


def test_postgres_notices_that_the_offer_of_binding_was_removed(ana, server, trust, monkeypatch):
    monkeypatch.setattr(logins, "FIRST_PAUSE", 0)
    with Client(server.ports["postgres"]) as client:
        for sent, answer in [(GSS_REQUEST, b"N"), (SSL_REQUEST, b"S")]:
            client.socket.sendall(sent)
            assert client.socket.recv(1) == answer
        secured(client, trust).talk(startup(), until="R")
        assert client.bodies[0][4:] == b"SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0"
        first = b"y,,n=,r=abc"
        assert client.talk(message(b"p", "SCRAM-SHA-256", struct.pack(">I", 11), first)) == "E28P01"


def test_no_port_answers_plain_text(db, server):
    for name in server.ports.keys() - {"postgres"}:
        with Wire(server.ports[name]) as wire:
            wire.send("SET", "k", 1)
            assert wire.rest()[:1] in (b"", b"\x15")  # An alert of TLS.
    assert db.keys.get("k") is None


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1:DeprecationWarning")
def test_the_oldest_version_is_1_2(server, trust):
    trust.set_ciphers("DEFAULT:@SECLEVEL=0")
    trust.minimum_version, trust.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_2
    with Wire(server.ports["redis"]) as wire:
        assert secured(wire, trust).call("PING") == b"+PONG\r\n"
    trust.maximum_version = ssl.TLSVersion.TLSv1_1
    with Wire(server.ports["redis"]) as wire, pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL"):
        secured(wire, trust)


def test_a_client_that_has_stopped_sending_gets_its_answers(wire, trust):
    secured(wire, trust).socket.sendall(request("INCR", "n") * 600)
    socket.socket.shutdown(wire.socket, socket.SHUT_WR)
    assert wire.rest().split() == [b":%d" % n for n in range(1, 601)]


def test_the_last_writes_of_a_client_that_says_goodbye_are_kept(db, wire, trust):
    secured(wire, trust).socket.sendall(request("INCR", "n") * 600)
    wire.socket.setblocking(False)
    with pytest.raises(ssl.SSLError):
        wire.socket.unwrap()
    until(lambda: db.keys.get("n") == b"600")


def test_the_reply_before_a_close_arrives_although_more_was_sent(wire, trust):
    secured(wire, trust).socket.sendall(request("QUIT") + request("PING") * 50_000)
    assert wire.rest() == b"+OK\r\n"


def test_stopping_ends_sessions_in_order_and_handshakes_at_once(server, connect, trust):
    silent, talking = connect(), secured(connect(), trust)
    assert talking.call("PING") == b"+PONG\r\n"
    server.close()
    assert (silent.rest(), talking.rest()) == (b"", b"")


def test_the_key_may_be_in_the_file_of_the_certificate(db, files, trust, tmp_path):
    both = tmp_path / "both.pem"
    both.write_text(Path(files.key).read_text() + Path(files.cert).read_text())
    with db.serve(tls_cert=both) as server, Wire(server.ports["redis"]) as wire:
        assert secured(wire, trust).call("PING") == b"+PONG\r\n"


def test_a_file_that_cannot_be_used_is_named(db, files, tmp_path):
    other, locked, torn = certify(tmp_path, "localhost"), tmp_path / "locked", tmp_path / "torn"
    key = serialization.load_pem_private_key(Path(files.key).read_bytes(), None)
    how = serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"phrase")
    locked.write_bytes(key.private_bytes(serialization.Encoding.PEM, *how))
    lines = Path(files.cert).read_text().splitlines(True)
    torn.write_text("".join(lines[:3] + lines[-1:]))
    for cert, key, said in [
        (None, files.key, "needs its certificate"),
        (tmp_path / "none", files.key, "cannot read the TLS certificate .*none: no such file"),
        (files.cert, tmp_path, "cannot read the TLS key .*: is a directory"),
        (files.key, files.key, "key.pem holds no certificate"),
        (torn, files.key, "torn holds no certificate"),
        (files.cert, None, "cert.pem holds no private key .*--tls-key"),
        (files.cert, other.key, "key values mismatch"),
        (files.cert, locked, "has a passphrase"),
    ]:
        with pytest.raises(facetdb.InvalidArgument, match=said):
            db.serve(tls_cert=cert, tls_key=key)
