"""Cassandra's protocol, byte by byte."""

import random
import socket
import struct
import threading
from contextlib import ExitStack

import pytest

from facetdb.models.wide.cql.running.selects import SelectPlan
from facetdb.server.cql import framing, registry

ERROR, STARTUP, READY, OPTIONS, SUPPORTED, QUERY, RESULT, PREPARE, EXECUTE = (
    0,
    1,
    2,
    5,
    6,
    7,
    8,
    9,
    10,
)
REGISTER, EVENT, BATCH = 11, 12, 13
PROTOCOL_ERROR, INVALID, UNPREPARED = 0x0A, 0x2200, 0x2500
HELLO = b"\0\1\0\x0bCQL_VERSION\0\x053.0.0"


def frame(opcode, body=b"", stream=0, flags=0, version=4):
    return struct.pack(">BBhBI", version, flags, stream, opcode, len(body)) + body


def sized(raw):
    return struct.pack(">i", len(raw)) + raw


def query(text, rest=b"\0\1\0"):
    return sized(text.encode()) + rest


class Link:
    def __init__(self, address):
        self.socket = socket.create_connection(address, timeout=30)
        self.file = self.socket.makefile("rb")

    def close(self):
        self.file.close()
        self.socket.close()

    def read(self):
        """The stream, opcode and body of a response, or None at the end."""
        if head := self.file.read(9):
            *_, stream, opcode, size = struct.unpack(">BBhBI", head)
            return stream, opcode, self.file.read(size)
        return None

    def call(self, *arguments, **options):
        self.socket.sendall(frame(*arguments, **options))
        return self.read()[1:]

    def code(self, *arguments, **options):
        opcode, body = self.call(*arguments, **options)
        return int.from_bytes(body[:4]) if opcode == ERROR else None

    def prepare(self, text):
        return self.call(PREPARE, sized(text.encode()))[1][4:22]


@pytest.fixture
def connect(db, server):
    def connect(start=True):
        opened.callback((link := Link(server.cql_address)).close)
        if start:
            assert link.call(STARTUP, HELLO) == (READY, b"")
        return link

    db.cql("CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t (k, v) VALUES (1, 7)")
    with ExitStack() as opened:
        yield connect


def test_frames_are_the_same_however_they_are_split():
    whole = frame(OPTIONS, stream=3) + frame(QUERY, b"abc", stream=-2, flags=4) + frame(BATCH, b"x")
    for size in 1, 2, 7, 10, len(whole):
        framer = framing.Framer()
        for at in range(0, len(whole), size):
            framer.feed(whole[at : at + size])
        assert framer.unread == len(whole)
        frames = list(iter(framer.take, None))
        assert frames == [(0, 3, OPTIONS, b""), (4, -2, QUERY, b"abc"), (0, 0, BATCH, b"x")]


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (frame(OPTIONS, version=5), b"unsupported protocol version (5)"),
        (b"\x02\0\0\x05\0\0\0\0", b"unsupported protocol version (2)"),
        (b"GET / HTTP/1.1\r\n\r\n", b"unsupported protocol version"),
        (struct.pack(">BBhBI", 4, 0, 0, QUERY, 1 << 31), b"67,108,864 bytes at most"),
        (frame(QUERY, query("SELECT * FROM t")[:-2]), b"ends too soon"),
        (frame(QUERY, struct.pack(">i", -5)), b"ends too soon"),
        (frame(QUERY, sized(b"\xff") + b"\0\1\0"), b"not UTF-8"),
        (frame(QUERY, query("SELECT * FROM t", b"\0\x63\0")), b"no consistency level 99"),
        (frame(QUERY, query("SELECT * FROM t"), flags=1), b"not compressed"),
        (frame(BATCH, b"\x07\0\0\0\1\0"), b"no known kind"),
        (frame(REGISTER, b"\0\1\0\1X"), b"no event named X"),
        (frame(STARTUP, HELLO), b"not the opcode 1"),
        (frame(RESULT), b"not the opcode 8"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_bad_frame_closes_its_connection_alone(connect, sent, said):
    bad, good = connect(), connect()
    bad.socket.sendall(sent)
    _, opcode, body = bad.read()
    assert (opcode, int.from_bytes(body[:4]), bad.read()) == (ERROR, PROTOCOL_ERROR, None)
    assert said in body
    assert good.call(QUERY, query("SELECT v FROM t"))[1].endswith(sized(b"\0\0\0\7"))


def test_damaged_requests_never_fail_the_server(connect, caplog):
    link, draw = connect(), random.Random(0)
    id = link.prepare("SELECT * FROM t WHERE k > ? ALLOW FILTERING")
    values = b"\0\1" + sized(bytes(4))
    state = sized(b"\x93\xc4\x04\x20\x04a\x00\x05\x00")
    bodies = [
        (EXECUTE, id + b"\0\1\x2d" + values + struct.pack(">i", 1) + state + bytes(8)),
        (BATCH, b"\0\0\1\0" + query("DELETE FROM t WHERE k = ?", values) + b"\0\1\x20" + bytes(8)),
        (QUERY, query("UPDATE t SET v = :v WHERE k = 2", b"\0\1\x41\0\1\0\1v" + values[2:])),
    ]
    assert [link.code(*each) for each in bodies] == [None] * 3
    for _ in range(400):
        opcode, body = draw.choice(bodies)
        at = draw.randrange(len(body))
        damaged = body[:at] + draw.randbytes(draw.randrange(2)) + body[at + 1 :]
        code = link.code(opcode, damaged)
        assert code != 0
        link = connect() if code == PROTOCOL_ERROR else link
    assert not caplog.records


def test_what_is_not_offered_is_refused_by_name(connect):
    assert connect(start=False).code(QUERY, query("SELECT * FROM t")) == PROTOCOL_ERROR
    lz4 = b"\0\2" + HELLO[2:] + b"\0\x0bCOMPRESSION\0\3lz4"
    assert b"lz4 compression" in connect(start=False).call(STARTUP, lz4)[1]
    assert b"tracing" in connect().call(QUERY, query("SELECT * FROM t"), flags=2)[1]


def test_a_long_query_does_not_hold_up_its_connection(connect, monkeypatch):
    release, run = threading.Event(), SelectPlan.run

    def slow(plan, reader, *arguments):
        if not plan.is_point:
            reader.txn.spend(1 << 30)
            assert release.wait(30)
        return run(plan, reader, *arguments)

    monkeypatch.setattr(SelectPlan, "run", slow)
    link = connect()
    link.socket.sendall(frame(QUERY, query("SELECT count(*) FROM t"), stream=1))
    assert link.call(QUERY, query("SELECT * FROM t WHERE k = 1"), stream=2)[0] == RESULT
    release.set()
    assert link.read()[:2] == (1, RESULT)


def test_every_request_is_answered_although_the_client_has_stopped_sending(connect, db):
    link, streams = connect(), range(1000)
    texts = (f"INSERT INTO t (k) VALUES ({n})" for n in streams)
    link.socket.sendall(b"".join(frame(QUERY, query(t), stream=n) for n, t in enumerate(texts)))
    link.socket.shutdown(socket.SHUT_WR)
    assert sorted(each[:2] for each in iter(link.read, None)) == [(n, RESULT) for n in streams]
    assert db.cql("SELECT count(*) FROM t").fetchone() == (1000,)


def test_a_statement_must_be_prepared_again_if_its_markers_change_or_it_is_old(
    connect, db, monkeypatch
):
    link, text = connect(), "UPDATE t SET v = ? WHERE k = 1"
    execute = link.prepare(text) + b"\0\1\1\0\1" + sized(b"\0\0\0\7")
    db.cql("ALTER TABLE t ADD w int")
    assert link.code(EXECUTE, execute) is None
    db.cql("DROP TABLE t; CREATE TABLE t (k int PRIMARY KEY, v float)")
    assert link.code(EXECUTE, execute) == UNPREPARED
    assert link.prepare(text) == execute[:18]
    assert link.code(EXECUTE, execute) is None
    monkeypatch.setattr(registry, "MAX_WEIGHT", 1)
    link.prepare("SELECT * FROM t")
    assert link.code(EXECUTE, execute) == UNPREPARED


def test_schema_events_tell_of_changes_made_in_any_way(connect, db):
    def events(count):
        bodies = [link.read()[2] for _ in range(count)]
        return [b" ".join(filter(bytes.isalpha, words(body))).decode() for body in bodies]

    def words(body):
        return body.translate(bytes(c if chr(c).isalpha() else 32 for c in range(256))).split()[2:]

    link = connect()
    assert link.call(REGISTER, b"\0\1\0\x0dSCHEMA_CHANGE") == (READY, b"")
    db.cql("CREATE TYPE p (a int); CREATE INDEX ON t (v)")
    assert events(2) == ["CREATED TYPE main p", "UPDATED TABLE main t"]
    db.sql("DROP TABLE t; CREATE SCHEMA other")
    assert events(2) == ["DROPPED TABLE main t", "CREATED KEYSPACE other"]
