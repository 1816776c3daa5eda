"""What the server promises whatever the protocol: sharing commits, not waiting, and stopping."""

import logging
import multiprocessing
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import facetdb
from facetdb.core.modes import Mode
from facetdb.core.tail import Tail
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.models.keys import inbox, session
from facetdb.models.keys.commands.table import COMMANDS, UPSERT, Command
from facetdb.server import connection
from facetdb.server.scheduler import Scheduler
from tests.servers import Wire, facetdb_server, request, until


@pytest.fixture
def define(monkeypatch):
    """Adds a command, to stand for any that behaves so."""

    def add(handler, *needs):
        name = handler.__name__.upper()
        monkeypatch.setitem(COMMANDS, name.encode(), Command(name, handler, 1, needs))

    return add


class Gate:
    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def wait(self):
        self.reached.set()
        assert self.opened.wait(30)
        return 1


@pytest.mark.sqlite
def test_writes_that_arrive_together_share_a_commit_but_not_a_failure(db, connect, define):
    gate = Gate()

    def hold(keys):
        return gate.wait()

    def crash(keys):
        COMMANDS[b"SET"].handler(keys, b"half", b"done")
        raise ZeroDivisionError

    define(hold)
    define(crash, *UPSERT)
    first, faulty, *others = wires = [connect() for _ in range(22)]
    for wire in wires:
        wire.call("PING")
    first.send("HOLD")
    gate.reached.wait()
    faulty.send("CRASH")
    for wire in others:
        wire.send("INCR", "n")
    before = db._store.commits
    gate.opened.set()
    assert sorted(int(wire.reply()[1:]) for wire in others) == list(range(1, 21))
    assert faulty.reply() == b"-ERR internal error; the server's log has the details\r\n"
    assert db._store.commits - before < 10
    assert db.keys.keys() == [b"n"]


@pytest.mark.parametrize("needs", [(), UPSERT], ids=["reading", "writing"])
def test_a_slow_command_does_not_hold_up_reads(client, wire, define, needs):
    gate = Gate()

    def slow(keys):
        keys.txn.spend(UNBOUNDED)
        return gate.wait()

    define(slow, *needs)
    client.set("k", "v")
    wire.socket.sendall(request("ECHO", "a") + request("SLOW") + request("ECHO", "b"))
    gate.reached.wait()
    assert client.get("k") == b"v"
    gate.opened.set()
    assert [wire.reply() for _ in range(3)] == [b"$1\r\na\r\n", b":1\r\n", b"$1\r\nb\r\n"]


@pytest.mark.parametrize(
    "command",
    [
        "KEYS *",
        "DBSIZE",
        "HGETALL h",
        "LRANGE l 0 -1",
        "SORT l",
        "HRANDFIELD small -100000",
        "FLUSHALL",
        "COPY h other",
        "EVAL return 0",
    ],
)
def test_unbounded_work_is_done_on_a_thread(db, wire, command, monkeypatch):
    many = dict.fromkeys(range(6000), 1)
    db.keys.pipeline().mset(many).hset("h", mapping=many).rpush("l", *many).execute()
    db.keys.hset("small", "f", 1)
    threads, finish = [], session._One.finish

    def spy(job, result):
        threads.append(threading.current_thread().name)
        finish(job, result)

    monkeypatch.setattr(session._One, "finish", spy)
    assert not wire.call(*command.split()).startswith(b"-")
    assert "-long" in threads[0]


@pytest.mark.sqlite
def test_reads_go_on_while_another_has_the_write_lock(target):
    with facetdb.open(target) as db, facetdb.open(target) as other, db.serve() as server:
        writer, reader = Wire(server.ports["redis"]), Wire(server.ports["redis"])
        with writer, reader:
            with other._runner.block(Mode.LOCKED):
                writer.send("SET", "k", "v")
                assert [reader.call("GET", "k") for _ in range(20)] == [b"$-1\r\n"] * 20
            assert writer.reply() + reader.call("GET", "k") == b"+OK\r\n$1\r\nv\r\n"


@pytest.mark.sqlite
def test_a_write_that_cannot_commit_is_an_error_and_the_server_goes_on(target):
    with (
        facetdb.open(target, timeout=0.05) as db,
        facetdb.open(target) as other,
        db.serve() as server,
        Wire(server.ports["redis"]) as wire,
    ):
        with other._runner.block(Mode.LOCKED):
            wire.socket.sendall(request("INCR", "n") * 2)
            assert [b"Nothing was written" in wire.reply() for _ in range(2)] == [True, True]
        assert wire.call("INCR", "n") == b":1\r\n"


def test_a_client_that_never_reads_is_not_served_and_in_the_end_dropped(
    server, client, monkeypatch
):
    monkeypatch.setattr(connection, "MAX_SPOOLED_BYTES", 8 << 20)
    client.set("big", bytes(100_000))
    frames = (request("GET", "big") + request("INCR", "n")) * 10_000
    with Wire(server.ports["redis"]) as wire, pytest.raises(ConnectionError):
        wire.socket.sendall(frames * 100)
    assert int(client.get("n")) < 300


def test_a_subscriber_that_never_reads_is_disconnected(server, client, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_UNDELIVERED_BYTES", 1 << 20)
    with Wire(server.ports["redis"]) as wire:
        wire.call("SUBSCRIBE", "c")
        assert any(client.publish("c", bytes(500_000)) == 0 for _ in range(200))


def test_a_waiter_that_never_reads_does_not_starve_the_next(client, connect):
    first, second = connect(), connect()
    first.socket.sendall(b"HELLO 3\r\nSUBSCRIBE c\r\nBLPOP q 0\r\n")
    until(lambda: client.info("clients")["blocked_clients"] == 1)
    for _ in range(25):
        client.publish("c", bytes(1 << 20))
    second.send("BLPOP", "q", 0)
    until(lambda: client.info("clients")["blocked_clients"] == 2)
    client.rpush("q", "a", "b")
    assert second.reply().endswith(b"b\r\n")


def test_a_newcomer_does_not_overtake_those_who_wait(client, connect):
    waiting = [connect() for _ in range(20)]
    for count, wire in enumerate(waiting, 1):
        wire.send("BLPOP", "q", 0)
        until(lambda: client.info("clients")["blocked_clients"] == count)  # noqa: B023
    assert client.pipeline(False).rpush("q", *range(21)).blpop("q").execute()[1][1] == b"20"


def test_a_long_pipeline_may_be_sent_before_anything_is_read(client):
    pipe, words = client.pipeline(transaction=False), [b"%d" % n * 30_000 for n in range(600)]
    for word in words:
        pipe.echo(word)
    assert pipe.execute() == words
    assert client.ping()


def test_a_group_fetches_little_more_than_it_uses(connect, monkeypatch):
    fetched, prefetch = [], Transaction.prefetch
    monkeypatch.setattr(
        Transaction, "prefetch", lambda txn, keys: fetched.append(len(keys)) or prefetch(txn, keys)
    )
    wires = [connect() for _ in range(30)]
    for wire in wires:
        wire.socket.sendall(b"".join(request("GET", n) for n in range(256)))
    assert [wire.file.read(5 * 256) for wire in wires] == [b"$-1\r\n" * 256] * 30
    assert max(fetched) < 800


@pytest.mark.parametrize(
    ("error", "answer"),
    [(facetdb.StorageError("gone"), b"-ERR gone\r\n"), (ZeroDivisionError(), b"")],
)
@pytest.mark.parametrize("words", ["BLPOP q 0", "SUBSCRIBE c"])
def test_a_failure_after_the_commit_concerns_one_request(
    connect, monkeypatch, error, answer, words
):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(Tail, "follow", fail)
    wire = connect()
    wire.socket.sendall(request("INCR", "n") + request(*words.split()))
    assert wire.reply() + wire.reply() == b":1\r\n" + answer
    assert connect().call("INCR", "n") == b":2\r\n"


def test_what_cannot_commit_before_the_server_stops_is_refused(db, define, monkeypatch):
    gate = Gate()

    def slow(keys):
        keys.txn.spend(UNBOUNDED)
        COMMANDS[b"SET"].handler(keys, b"late", b"1")
        return gate.wait()

    define(slow, *UPSERT)
    refuse = Scheduler.refuse_writes
    monkeypatch.setattr(Scheduler, "refuse_writes", lambda it: refuse(it) or gate.opened.set())
    monkeypatch.setattr("facetdb.server.server._GRACE_SECONDS", 0)
    with db.serve() as server, Wire(server.ports["redis"]) as wire:
        wire.send("SLOW")
        gate.reached.wait()
        server.close()
        assert wire.rest() == b"-ERR the server is stopping. Nothing was written.\r\n"
    assert db.keys.get("late") is None


def test_a_client_that_is_still_sending_gets_every_reply_when_the_server_stops(db):
    def send():
        wire.socket.sendall(request("INCR", "n") * 1_000_000)
        return wire.rest().count(b"\n")

    with db.serve() as server, Wire(server.ports["redis"]) as wire, ThreadPoolExecutor(2) as pool:
        answered = pool.submit(send)
        until(lambda: int(db.keys.get("n") or 0) > 2000)
        pool.submit(server.close)
        assert answered.result() == int(db.keys.get("n"))
        wire.close()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_keep_the_sockets_open(db):
    child = multiprocessing.get_context("fork").Process(target=signal.pause)
    with db.serve() as server, Wire(server.ports["redis"]) as wire:
        wire.call("PING")
        child.start()
        try:
            server.close()
            assert wire.rest() == b""
            assert db.serve(redis_port=server.ports["redis"]).ports == {
                "redis": server.ports["redis"]
            }
        finally:
            child.kill()


def test_expired_keys_are_reclaimed_while_nobody_writes(db, clock, client):
    client.set("k", 1, ex=10)
    before = db._store.commits
    clock.advance(11)
    until(lambda: db._store.commits > before)
    clock.advance(-11)
    assert client.get("k") is None


def test_a_taken_port_is_named_with_its_option(db, server):
    port = server.ports["redis"]
    with pytest.raises(facetdb.CannotListen, match=rf"port {port} .* using it.*--redis-port"):
        db.serve(redis_port=port)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "example.invalid"])
def test_only_loopback_is_served(db, host):
    with pytest.raises(facetdb.InvalidArgument, match="no users"):
        db.serve(host=host)


def test_closing_the_database_stops_its_servers(new_db, caplog):
    with new_db() as db:
        server = db.serve()
        wire = Wire(server.ports["redis"])
        wire.call("SUBSCRIBE", "c")
    with wire:
        assert wire.rest() == b""
    server.close()
    assert not [each for each in threading.enumerate() if each.name == "facetdb-server"]
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_with_every_write_answered(target, stop):
    def count(port):
        with Wire(port) as wire, suppress(ConnectionError):
            while wire.call("INCR", "n"):
                answered.append(1)

    answered = []
    with facetdb_server(target) as server, ThreadPoolExecutor(4) as pool:
        with Wire(server.port) as waiting:
            waiting.send("BLPOP", "q", 0)
            counting = [pool.submit(count, server.port) for _ in range(4)]
            until(lambda: len(answered) > 100)
            server.process.send_signal(stop)
            assert (server.process.wait(30), waiting.rest()) == (0, b"")
        for each in counting:
            each.result()
    with facetdb.open(target) as db:
        assert int(db.keys.get("n")) == len(answered)


def test_the_command_reports_a_taken_port(target):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [sys.executable, "-m", "facetdb", "serve", target, "--redis-port", port]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, "")
    assert "--redis-port" in done.stderr
    assert "Traceback" not in done.stderr


def test_served_writes_are_seen_by_sql(db, client):
    client.set("greeting", "hello")
    assert db.sql("SELECT key, value FROM kv.strings").fetchall() == [("greeting", "hello")]
