import operator
import random
from functools import reduce

import pytest
import redis

from facetdb.core import bytetext, catalog, layout, transaction
from facetdb.core.tuples import pack_int
from facetdb.models.keys import elements, heads
from facetdb.models.keys.commands import subsequences
from facetdb.models.keys.heads import MAX_STRING_BYTES, NEVER, STRING, Head
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds import chunks
from facetdb.models.keys.kinds.chunks import CHUNK_BYTES, MAX_HEAD_BYTES
from tests.keys import probes

LONG = b"0123456789" * 5000
HUGE = b"x" * (elements.FEW + 20) * CHUNK_BYTES
OPERATORS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


def bits_of(value):
    return f"{int.from_bytes(b'1' + value):b}"[6:]


def bytes_of(bits):
    return int("1" + bits, 2).to_bytes(len(bits) // 8 + 1)[1:]


class Obvious:
    """Strings as bytes, and their bits as text. Each method is a command."""

    def __init__(self):
        self.held = {}

    def get(self, key):
        return self.held.get(key, b"")

    def set(self, key, value):
        self.held[key] = value
        return True

    def unlink(self, key):
        return int(self.held.pop(key, None) is not None)

    def append(self, key, suffix):
        return self.setrange(key, len(self.get(key)), suffix)

    def setrange(self, key, at, patch):
        value = bytearray(self.get(key).ljust(at, b"\0"))
        value[at : at + len(patch)] = patch
        self.held[key] = bytes(value)
        return len(value)

    def getrange(self, key, first, last):
        return self.get(key)[first : last + 1]

    def setbit(self, key, at, bit):
        return self.bitfield(key, "SET", "u1", at, bit)[0]

    def bitfield(self, key, _, unsigned, at, number):
        end = at + int(unsigned[1:])
        bits = bits_of(self.get(key).ljust(-(-end // 8), b"\0"))
        self.held[key] = bytes_of(bits[:at] + f"{number:064b}"[at - end :] + bits[end:])
        return [int(bits[at:end], 2)]

    def bitcount(self, key, first, last, _):
        return bits_of(self.get(key)).count("1", first, last + 1)

    def bitpos(self, key, bit, first, last, _):
        return bits_of(self.get(key)).find(str(bit), first, last + 1) if self.get(key) else -bit

    def bitop(self, operation, key, *sources):
        size = max(len(self.get(source)) for source in sources)
        numbers = [int.from_bytes(self.get(source).ljust(size, b"\0")) for source in sources]
        if operation == "NOT":
            operation, numbers = "XOR", [*numbers, (1 << 8 * size) - 1]
        self.held[key] = reduce(OPERATORS[operation], numbers).to_bytes(size)
        if not size:
            del self.held[key]
        return size


def random_command(draw):
    def place(scale=1):
        return max(draw.randrange(5) * CHUNK_BYTES * scale + draw.randint(-9, 9), 0)

    key, *others = draw.choices("abc", k=4)
    size = draw.choice([1, 9, 1 + place()])
    value = draw.choice([b"\0", b"\xff", b"a", b"\0\0b\0"]) * size
    value = value[:size]
    return draw.choice(
        [
            ("SET", key, value),
            ("UNLINK", key),
            ("APPEND", key, value),
            ("SETRANGE", key, place(), value),
            ("GETRANGE", key, place(), place()),
            ("SETBIT", key, place(8), draw.randrange(2)),
            ("BITFIELD", key, "SET", f"u{draw.randint(1, 63)}", place(8), draw.getrandbits(63)),
            ("BITCOUNT", key, place(8), place(8), "BIT"),
            ("BITPOS", key, draw.randrange(2), place(8), place(8), "BIT"),
            ("BITOP", draw.choice(list(OPERATORS)), key, *others),
            ("BITOP", "NOT", key, others[0]),
        ]
    )


@pytest.mark.parametrize("seed", range(2))
def test_commands_agree_with_an_obvious_model(db, seed):
    draw, model = random.Random(seed), Obvious()
    for _ in range(180):
        name, *words = random_command(draw)
        assert db.keys.execute_command(name, *words) == getattr(model, name.lower())(*words)
        assert db.keys.mget(*"abc") == [model.held.get(key) for key in "abc"]


def test_the_feed_reports_every_change_and_never_a_wrong_value(db):
    draw, model, feed = random.Random(2), Obvious(), db.changes("kv.strings")
    for _ in range(35):
        old, pipe = dict(model.held), db.keys.pipeline()
        for _ in range(draw.choice([1, 1, 3])):
            name, *words = random_command(draw)
            getattr(model, name.lower())(*words)
            pipe.execute_command(name, *words)
        pipe.execute()
        changes = {change.key["key"]: change for change in feed}
        assert changes.keys() >= {key for key in "abc" if old.get(key) != model.held.get(key)}
        for key, change in changes.items():
            for record, held in (change.before, old), (change.after, model.held):
                assert (record is None) == (key not in held)
                assert record is None or record["value"] in (None, bytetext.render(held[key]))


def values(feed):
    return [tuple(record and record["value"] for record in (c.before, c.after)) for c in feed]


def test_the_feed_has_whole_values_when_a_commit_wrote_all_of_one(db, monkeypatch):
    monkeypatch.setattr(transaction, "SPILL_BYTES", 1000)
    feed, keys, long = db.changes("kv.strings"), db.keys, LONG.decode()
    keys.set("a", LONG)
    keys.set("a", LONG)
    keys.setrange("a", 0, "0")
    assert values(feed) == [(None, long)]
    monkeypatch.undo()
    keys.expire("a", 100)
    keys.set("a", LONG + b"!")
    keys.delete("a")
    assert values(feed) == [(long, long), (long, long + "!"), (long + "!", None)]


def test_the_feed_has_no_value_for_what_a_commit_left_alone(db):
    db.keys.set("a", HUGE)
    feed = db.changes("kv.strings")
    db.keys.setrange("a", 5, "y")
    db.keys.expire("a", 100)
    db.keys.setbit("far", 2**32 - 1, 1)
    db.keys.delete("a")
    db.reclaim()
    seen = [(c.operation, (c.after or c.before)["value"]) for c in feed]
    assert seen == [("update", None), ("update", None), ("insert", None), ("delete", None)]


def test_sql_shows_whole_values(db):
    db.keys.mset({"long": LONG, "short": "v"})
    query = "SELECT key, value FROM kv.strings ORDER BY key"
    assert db.sql(query).fetchall() == [("long", LONG.decode()), ("short", "v")]
    db.keys.setrange("long", 0, "x")
    assert db.sql(query).fetchall()[0] == ("long", "x" + LONG.decode()[1:])


def test_commands_touch_little_of_a_long_string(db, monkeypatch):
    db.keys.set("a", HUGE)
    for command, read, written in [
        ("STRLEN a", 0, 0),
        ("GETRANGE a 100000 100100", 1, 0),
        ("GETBIT a 9000000", 1, 0),
        ("BITCOUNT a -9 -1", 1, 0),
        ("BITPOS a 1", 16, 0),
        ("BITFIELD_RO a GET u8 0 GET u8 8 GET u8 9000000", 2, 0),
        ("BITFIELD a INCRBY u8 0 1 INCRBY u8 9000000 1", 2, 3),
        ("SETBIT a 9000000 1", 1, 2),
        ("SETRANGE a 100000 y", 1, 2),
        ("APPEND a y", 0, 2),
        ("APPEND a y", 1, 2),
        ("EXPIRE a 100", 0, 2),
        ("RENAME a b", 0, 4),
        ("DEL b", 0, 3),
    ]:
        reads, writes = probes.cost(db, monkeypatch, *command.split())
        assert (command, reads <= read, writes <= written) == (command, True, True)


def test_mget_reads_a_repeated_string_once(db, monkeypatch):
    db.keys.set("a", LONG)
    assert probes.cost(db, monkeypatch, "MGET", *"a" * 50) == probes.cost(
        db, monkeypatch, "MGET", "a"
    )


def stored_bytes(db):
    span = layout.owner_range(catalog.SHARED["kv"].id)
    return db._runner.read(lambda txn: sum(len(k) + len(v) for k, v in txn.scan(*span)))


def test_zeros_take_no_space(db):
    keys, last = db.keys, 2**32 - 1
    keys.setbit("a", last, 1)
    keys.setbit("b", last // 2, 1)
    assert keys.bitop("OR", "c", "a", "b") == keys.strlen("a") == MAX_STRING_BYTES
    assert (keys.bitcount("c"), keys.bitpos("a", 1), keys.bitpos("c", 0)) == (2, last, 0)
    assert stored_bytes(db) < 500
    keys.delete(*"abc")
    assert stored_bytes(db) == 0


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("APPEND a x", "maximum allowed size"),
        (f"SETRANGE a {MAX_STRING_BYTES - 1} xy", "maximum allowed size"),
        (f"BITFIELD a SET u8 0 1 SET u2 {2**32 - 1} 1", "maximum allowed size"),
        ("MGET a b c", "at most"),
        ("LCS a b", "Insufficient memory"),
        ("LCS d missing", "at most"),
    ],
)
def test_input_past_a_limit_is_refused(db, command, complaint):
    for key in "abc":
        assert db.keys.setrange(key, MAX_STRING_BYTES - 1, "\0") == MAX_STRING_BYTES
    db.keys.setrange("d", subsequences.MAX_BYTES, "x")
    with pytest.raises(redis.ResponseError, match=complaint):
        db.keys.execute_command(*command.split())
    assert db.keys.bitcount("a") == 0


def test_a_short_string_keeps_its_stored_form():
    stored = b"\x01" + (7).to_bytes(8) + b"value"
    assert heads.decode(stored) == Head(STRING, 7, b"value")
    assert heads.decode(stored).encode() == stored


def test_a_long_value_found_in_a_head_is_read_and_changed(db):
    head = Head(STRING, NEVER, LONG)
    db._runner.write(lambda txn: Keyspace(txn, catalog.shared(txn, "kv"), 0).put(b"a", head))
    assert db.keys.getrange("a", MAX_HEAD_BYTES, -1) == LONG[MAX_HEAD_BYTES:]
    db.keys.setrange("a", 0, "x")
    assert db.keys.get("a") == b"x" + LONG[1:]


def test_changing_a_part_keeps_the_time_of_expiry(db):
    db.keys.set("a", "v", ex=100)
    db.keys.pipeline().append("a", LONG).setbit("a", 0, 1).execute()
    assert (db.keys.ttl("a"), db.keys.getex("a", persist=True)) == (100, b"\xf6" + LONG)


def test_notifications(db):
    caused = {
        "SET a 1": ["set a"],
        "SET a 2 NX": [],
        "SETEX a 100 1": ["set a", "expire a"],
        "SET a 1 KEEPTTL": ["set a"],
        "GETEX a PERSIST": ["persist a"],
        "MSET a 1 b 1 a 2": ["set a", "set b", "set a"],
        "DECR a": ["incrby a"],
        "INCRBYFLOAT a 1": ["incrbyfloat a"],
        "APPEND a x": ["append a"],
        "SETRANGE a 99999 x": ["setrange a"],
        "GETDEL a": ["del a"],
        "GETDEL missing": [],
        "SET a 1 EXAT 1": ["set a", "expire a", "expired a"],
        "SETBIT a 0 0": ["setbit a"],
        "SETBIT a 1 0": [],
        "BITFIELD a SET u8 0 0": [],
        "BITFIELD a SET u8 0 1": ["setbit a"],
        "BITOP NOT b a": ["set b"],
        "BITOP NOT b missing": ["del b"],
        "PFADD h x": ["pfadd h"],
        "PFADD h x x": [],
        "PFMERGE g h": ["pfadd g"],
    }
    assert probes.notifications(db, *caused) == [e for events in caused.values() for e in events]


def chunk_key(keys, number):
    return chunks.prefix_of(keys.container, keys.find(b"a")) + pack_int(number)


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda keys: keys.txn.delete(chunk_key(keys, 1)), "has 3 chunks, but its head says 4"),
        (lambda keys: keys.txn.put(chunk_key(keys, 1), b"?"), "malformed"),
        (lambda keys: keys.txn.put(chunk_key(keys, 1), b"\xff\xffx"), "malformed"),
        (lambda keys: keys.txn.put(chunk_key(keys, 3), b"\x30\x00x"), "past its end"),
        (lambda keys: keys.put(b"a", keys.find(b"a")._replace(data=b"")), "impossible size"),
    ],
)
def test_check_finds_planted_damage(new_db, damage, fault):
    with new_db() as db:
        db.keys.set("a", LONG)
        assert fault in probes.faults_after(db, damage)


def plain_lcs(first, second):
    above = [b""] * (len(second) + 1)
    for byte in first:
        row = [b""]
        for at, other in enumerate(second):
            longer = max(row[at], above[at + 1], key=len)
            row.append(above[at] + bytes([byte]) if byte == other else longer)
        above = row
    return above[-1]


def test_lcs_agrees_with_the_plain_table(db):
    draw = random.Random(0)
    for _ in range(60):
        first, second = (bytes(draw.choices(b"\0a1\xff", k=draw.randrange(70))) for _ in "ab")
        db.keys.mset({"a": first, "b": second})
        expected = plain_lcs(first, second)
        assert (db.keys.lcs("a", "b"), db.keys.lcs("a", "b", len=True)) == (expected, len(expected))
        matches = db.keys.lcs("a", "b", idx=True)[1][::-1]
        for side, value in enumerate((first, second)):
            assert b"".join(value[m[side][0] : m[side][1] + 1] for m in matches) == expected
