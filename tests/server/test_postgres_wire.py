"""PostgreSQL's protocol, byte by byte: what drivers rarely send, and what none should."""

import random
import socket
import struct

import pytest

from facetdb.server.contract import ProtocolError
from facetdb.server.postgres.codec import Framer
from tests.servers import Wire

SYNC, FLUSH = b"S\0\0\0\4", b"H\0\0\0\4"


def message(kind, *parts):
    body = b"".join(p.encode() + b"\0" if isinstance(p, str) else p for p in parts)
    return kind + struct.pack(">I", len(body) + 4) + body


def startup(version=3 << 16, *more):
    return message(b"", struct.pack(">I", version), "user", "ana", *more, "")


def parse(text, name=""):
    return message(b"P", name, text, b"\0\0")


def bind(*values, name="", portal=""):
    given = [struct.pack(">I", len(each)) + each for each in values]
    return message(b"B", portal, name, struct.pack(">HH", 0, len(values)), *given, b"\0\0")


def execute(most=0, portal=""):
    return message(b"E", portal, struct.pack(">I", most))


class Client(Wire):
    def talk(self, *messages, until="Z"):
        """The kinds of the replies, with an error's SQLSTATE after its E."""
        if messages:
            self.socket.sendall(b"".join(messages))
        kinds, self.bodies = "", []
        while head := self.file.read(5):
            self.bodies.append(body := self.file.read(int.from_bytes(head[1:]) - 4))
            kinds += chr(head[0]) + (body.partition(b"\0C")[2][:5] * (head[0] == ord("E"))).decode()
            if chr(head[0]) == until:
                break
        return kinds


@pytest.fixture
def raw(server):
    with Client(server.ports["postgres"]) as client:
        yield client


@pytest.fixture
def pg(db, raw):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t FROM range(5)")
    assert raw.talk(startup()).startswith("RKS")
    return raw


def test_a_portal_gives_its_rows_a_few_at_a_time(pg):
    opening = parse("SELECT id FROM t WHERE id > $1"), bind(b"0", portal="p")
    assert pg.talk(*opening, execute(3, "p"), FLUSH, until="s") == "12DDDs"
    assert pg.talk(execute(3, "p"), SYNC) == "DCZ"
    assert pg.talk(execute(3, "p"), SYNC) == "E34000Z"


def test_a_statement_is_described_without_being_run(db, pg):
    text = "DELETE FROM t WHERE id = $1 OR $2 RETURNING id, id / 2.0"
    assert pg.talk(parse(text, "s"), message(b"D", b"S", "s"), SYNC) == "1tTZ"
    assert pg.bodies[1] == struct.pack(">HII", 2, 23, 16)
    assert pg.talk(bind(b"1", b"f", name="s"), message(b"D", b"P", ""), SYNC) == "2TZ"
    assert db.sql("SELECT count(*) FROM t").fetchone() == (5,)


@pytest.mark.parametrize("text", ["SELECT * FROM t", "INSERT INTO t VALUES (9) RETURNING *"])
def test_a_described_statement_refuses_to_change_its_columns(db, pg, text):
    assert pg.talk(parse(text, "s"), message(b"D", b"S", "s"), SYNC) == "1tTZ"
    db.sql("ALTER TABLE t ALTER id TYPE TEXT")
    assert pg.talk(bind(name="s"), execute(), SYNC) == "2E0A000Z"
    assert db.sql("SELECT count(*) FROM t").fetchone() == (5,)


def test_after_an_error_all_is_passed_over_until_sync(db, pg):
    insert = parse("INSERT INTO t VALUES ($1)")
    steps = [each for value in (b"7", b"x", b"8") for each in (bind(value), execute())]
    assert pg.talk(insert, *steps, SYNC) == "12C2E22P02Z"
    assert db.sql("SELECT max(id) FROM t").fetchone() == (4,)


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        ([message(b"Q", "")], "IZ"),
        ([message(b"Q", b"SELECT '\xff'\0")], "E22021Z"),
        ([message(b"Q", b"SELECT 1")], "E08P01Z"),
        ([message(b"Q", "SELECT $1")], "E42P02Z"),
        ([message(b"Q", "SELECT " + "(" * 5000 + "1" + ")" * 5000)], "E54001Z"),
        ([parse("SELECT 1; SELECT 2"), SYNC], "E42601Z"),
        ([parse("SELECT $1"), bind(), SYNC], "1E08P01Z"),
        ([parse("SELECT 1", "s"), parse("SELECT 1", "s"), SYNC], "1E42P05Z"),
        ([bind(name="none"), SYNC], "E26000Z"),
        ([parse(""), bind(), execute(), SYNC], "12IZ"),
        ([message(b"F", bytes(10))], "E0A000Z"),
        (
            [message(b"Q", "COPY t FROM STDIN"), message(b"d", b"9\n"), message(b"f", "no")],
            "GE57014Z",
        ),
    ],
)
def test_a_faulty_message_is_answered_and_the_session_goes_on(pg, sent, expected):
    assert pg.talk(*sent) == expected
    assert pg.talk(message(b"Q", "SELECT * FROM t")) == "TDDDDDCZ"


@pytest.mark.parametrize("sent", [b"Q\x7f\xff\xff\xff", b"Q\0\0\0\1", b"?\0\0\0\4"])
def test_a_broken_frame_closes_the_connection(pg, sent):
    assert pg.talk(sent) == "E08P01"


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (b"POST / HTTP/1.1\r\n\r\n", "E08P01"),
        (startup(2 << 16), "E0A000"),
        (startup(3 << 16, "client_encoding", "LATIN1"), "E22023"),
        (message(b"", struct.pack(">III", 80877102, 1, 0)), ""),
    ],
)
def test_a_wrong_start_closes_the_connection(raw, sent, expected):
    assert raw.talk(sent) == expected


def test_tls_and_a_newer_version_are_declined(raw):
    raw.socket.sendall(message(b"", struct.pack(">I", 80877103)))
    assert raw.file.read(1) == b"N"
    assert raw.talk(startup(3 << 16 | 2)).startswith("vRK")


def test_a_client_that_leaves_loses_its_transaction(db, server, pg):
    assert pg.talk(message(b"Q", "BEGIN; DELETE FROM t")) == "CCZ"
    assert pg.talk(message(b"Q", "COPY t FROM STDIN"), until="G") == "G"
    pg.close()
    server.close()
    assert db.sql("SELECT count(*) FROM t").fetchone() == (5,)


def test_framing_does_not_depend_on_how_the_bytes_arrive():
    draw = random.Random(1)
    whole = startup() + parse("SELECT 1") + bind(b"x") + SYNC
    expected = Framer()
    expected.feed(whole)
    assert [each.kind for each in expected.messages] == ["", "P", "B", "S"]
    for _ in range(200):
        framer, cuts = Framer(), sorted(draw.sample(range(len(whole)), 5))
        for start, end in zip([0, *cuts], [*cuts, len(whole)], strict=True):
            framer.feed(whole[start:end])
        assert framer.messages == expected.messages
    with pytest.raises(ProtocolError):
        expected.feed(bytes(5))


def test_damaged_fields_never_end_a_session(pg):
    draw = random.Random(2)
    sound = [
        parse("SELECT id FROM t WHERE id = $1"),
        bind(b"1"),
        message(b"D", b"P", ""),
        execute(),
    ]
    for _ in range(300):
        sent = [bytearray(each) for each in sound]
        victim = draw.choice(sent)
        victim[draw.randrange(5, len(victim))] = draw.choice([0, 1, 255, draw.randrange(256)])
        replies = pg.talk(*sent, SYNC)
        assert replies.endswith("Z")
        assert "XX000" not in replies, pg.bodies


def test_a_client_that_idles_in_a_transaction_is_ended_if_it_asked(pg):
    assert pg.talk(message(b"Q", "SET idle_in_transaction_session_timeout = 20; BEGIN")) == "CCZ"
    assert pg.talk() == "E25P03"


@pytest.mark.parametrize(
    ("text", "oids"),
    [
        ("INSERT INTO t SELECT $1 WHERE NOT EXISTS (FROM t) AND $2", (23, 16)),
        ("SELECT 1 FROM t WHERE (id, now()) < ($1, $2)", (23, 1184)),
        ("SELECT unnest($1::numeric[]), round(1.25, $2)", (1231, 23)),
    ],
)
def test_parameters_are_described_by_their_use(pg, text, oids):
    assert pg.talk(parse(text), message(b"D", b"S", ""), SYNC)[:2] == "1t"
    assert pg.bodies[1] == struct.pack(">HII", 2, *oids)


def test_a_query_stops_when_its_client_leaves_but_a_write_goes_on(db, pg):
    write = message(b"Q", "INSERT INTO t SELECT 9 FROM range(1) WHERE pg_sleep(0.05) = ''")
    pg.socket.sendall(write + message(b"Q", "SELECT pg_sleep(600)"))
    pg.socket.shutdown(socket.SHUT_WR)
    assert pg.talk() + pg.talk() == "CZE57014Z"
    assert db.sql("SELECT max(id) FROM t").fetchone() == (9,)


def test_a_sum_too_large_for_the_type_that_was_described_is_an_overflow(db, raw):
    db.sql("CREATE TABLE wide (n BIGINT); INSERT INTO wide VALUES (1), (9223372036854775807)")
    raw.talk(startup())
    assert raw.talk(parse("SELECT sum(n) FROM wide"), message(b"D", b"S\0"), SYNC) == "1tTZ"
    assert raw.talk(bind(), execute(), SYNC) == "2E22003Z"


def test_a_binary_parameter_of_no_declared_type_takes_the_one_that_is_called_for(db, raw):
    db.sql("CREATE TABLE few (n INTEGER); INSERT INTO few VALUES (7), (8)")
    binary = message(b"B", "", "", struct.pack(">HHHIiH", 1, 1, 1, 4, 7, 0))
    raw.talk(startup())
    assert raw.talk(parse("SELECT n FROM few WHERE n = $1"), binary, execute(), SYNC) == "12DCZ"
    assert raw.bodies[2].endswith(b"7")
