import random
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facetdb.core import bytetext, records, transaction
from facetdb.core.records import Interval
from facetdb.models.keys import elements


def live(db, name):
    def read(txn):
        return [record for page in records.named_source(txn, name).live(txn) for record in page]

    return db._runner.read(read)


def summary(feed):
    return [(c.operation, *c.key.values(), c.after and c.after["value"]) for c in feed]


def test_rows_show_the_live_keys_of_database_0(db, clock):
    db.keys.set("gone", 1, ex=1)
    db.keys.set("far", b'{"a": "\\n\xff"}', pxat=2**63 - 1)
    db.keys.with_options(db=1).set("elsewhere", 1)
    db.keys.pipeline().hset("h", "é", 2).pexpireat("h", 1_900_000_000_001).execute()
    clock.advance(1)
    latest = datetime(9999, 12, 31, 23, 59, 59, 999_000, UTC)
    assert live(db, "kv.strings") == [
        {"key": "far", "value": r'{"a": "\n\xff"}', "expires_at": latest}
    ]
    at = datetime(2030, 3, 17, 17, 46, 40, 1000, UTC)
    assert live(db, "kv.hashes") == [{"key": "h", "field": "é", "value": "2", "expires_at": at}]


@given(st.lists(st.sampled_from([b"\\", b"x", b"5c", b"ff", b"41", b"\xff", b"\xc3", b"\xa9"])))
def test_rendering_loses_nothing(pieces):
    raw = b"".join(pieces)
    assert bytetext.parse(bytetext.render(raw)) == raw


def test_narrowing_finds_keys_by_their_rendering(db):
    db.keys.mset({b"\xff": "byte", r"\xff": "text", "plain": "plain", "other": "other"})

    def values(*intervals):
        def read(txn):
            source = records.named_source(txn, "kv.strings")
            found = source.narrow(txn, {("key",): intervals})
            rows = found and source.fetch(txn, list(found.keys))
            return rows and [record["value"] for _, page in rows for record in page]

        return db._runner.read(read)

    wanted = [r"\xff", r"\x5cxff", "plain", "missing"]
    assert values(*(Interval(name, name) for name in wanted)) == ["byte", "text", "plain"]
    assert values(Interval("a", "z")) is None


def test_a_large_hash_comes_in_pieces_under_its_head(db):
    db.keys.hset("h", mapping=dict.fromkeys(range(12_000), "v"))

    def read(txn):
        source = records.named_source(txn, "kv.hashes")
        return list(source.scan(txn, *source.span))

    pieces = db._runner.read(read)
    assert max(len(rows.records) for rows in pieces) <= 4096
    assert len({record["field"] for rows in pieces for record in rows.records}) == 12_000
    assert len({key for rows in pieces for key in rows.keys}) == 1


@pytest.mark.parametrize("value", ["v", "v" * 5000], ids=["in its head", "by element"])
def test_the_feed_shows_a_hash_of_few_fields_field_by_field(db, value):
    feed = db.changes("kv.hashes")
    db.keys.hset("a", mapping={"f": value, "g": 1})
    db.keys.hset("a", mapping={"f": value, "g": 2})
    db.keys.hdel("a", "g")
    db.keys.expire("a", 10)
    db.keys.rename("a", "b")
    db.keys.set("b", 1)
    assert summary(feed) == [
        ("insert", "a", "f", value),
        ("insert", "a", "g", "1"),
        ("update", "a", "g", "2"),
        ("delete", "a", "g", None),
        ("update", "a", "f", value),
        ("delete", "a", "f", None),
        ("insert", "b", "f", value),
        ("delete", "b", "f", None),
    ]


def test_the_feed_shows_what_befalls_all_of_a_large_hash_as_one_change(db):
    db.keys.hset("a", mapping=dict.fromkeys(range(300), "v"))
    feed = db.changes("kv.hashes")
    db.keys.hset("a", 7, "w")
    db.keys.expire("a", 10)
    db.keys.rename("a", "b")
    db.keys.delete("b")
    db.reclaim()
    assert summary(feed) == [
        ("update", "a", "7", "w"),
        ("update", "a", None, None),
        ("delete", "a", None, None),
        ("insert", "b", None, None),
        ("delete", "b", None, None),
    ]


def test_the_feed_misses_no_field_of_a_commit_that_spills(db, monkeypatch):
    db.keys.hset("h", mapping=dict.fromkeys(range(300), "v"))
    feed = db.changes("kv.hashes")
    monkeypatch.setattr(transaction, "SPILL_BYTES", 1000)
    db.keys.hset("h", mapping=dict.fromkeys(range(300), "w"))
    assert summary(feed) == [("update", "h", str(field), "w") for field in range(300)]


class Obvious:
    """Database 0 as a dict of name to [a string or a dict, expiry time]."""

    def __init__(self, clock):
        self.clock, self.held = clock, {}

    def forget_expired(self):
        self.held = {k: v for k, v in self.held.items() if v[1] is None or v[1] > self.clock()}

    def apply(self, command, key, *rest):
        value, at = self.held.get(key, [None, None])
        if command == "SET":
            self.held[key] = [rest[0], None]
        elif command == "HSET" and not isinstance(value, str):
            self.held[key] = [(value or {}) | dict(zip(rest[::2], rest[1::2], strict=True)), at]
        elif command == "HDEL" and isinstance(value, dict):
            self.held[key] = [{f: v for f, v in value.items() if f not in rest}, at]
        elif command == "DEL":
            self.held.pop(key, None)
        elif command == "EXPIRE" and value:
            self.held[key] = [value, self.clock() + rest[0]]
        elif command == "RENAME" and value:
            self.held[rest[0]] = self.held.pop(key)
        elif command == "COPY" and value:
            self.held[rest[0]] = [value, at]
        elif command == "FLUSHDB":
            self.held = {}
        self.held = {name: entry for name, entry in self.held.items() if entry[0]}

    def rows(self):
        return {
            (key, field): (value, at and datetime.fromtimestamp(at, UTC))
            for key, (held, at) in self.held.items()
            for field, value in ({"": held} if isinstance(held, str) else held).items()
        }


def random_command(draw):
    key, other = draw.choices("abc", k=2)
    names = draw.sample("pqrstuvwxy", draw.choice([1, 2, 8]))
    hset = ("HSET", key, *(word for name in names for word in (name, draw.choice("123"))))
    rare = ("FLUSHDB", "SYNC") if draw.random() < 0.2 else ("HSET", key, "p", "v" * 5000)
    return draw.choice(
        [
            *[hset] * 4,
            rare,
            ("HDEL", key, *names),
            ("SET", key, draw.choice("123")),
            ("DEL", key),
            ("EXPIRE", key, draw.randint(1, 4)),
            ("RENAME", key, other),
            ("COPY", key, other, "REPLACE"),
        ]
    )


def by_identity(found):
    return {(r["key"], r.get("field", "")): (r["value"], r["expires_at"]) for r in found}


def follow(replica, change, source):
    """Apply a change as a consumer would, reading a hash again when it arrives whole."""
    key, field = change.key["key"], change.key.get("field", "")
    if field is not None:
        held = replica.pop((key, field), None)
        assert (held and held[0]) == (change.before and change.before["value"])
        replica.update(by_identity([change.after] if change.after else []))
        return
    for identity in [identity for identity in replica if identity[0] == key and identity[1]]:
        value, _ = replica.pop(identity)
        if change.operation == "update":
            replica[identity] = value, change.after["expires_at"]
    if change.operation == "insert":
        replica.update({at: row for at, row in source.items() if at[0] == key and at[1]})


@pytest.mark.parametrize("seed", range(4))
def test_commands_rows_and_feed_agree_with_an_obvious_model(db, clock, monkeypatch, seed):
    monkeypatch.setattr(elements, "FEW", 4)
    draw, model, replica = random.Random(seed), Obvious(clock), {}
    feeds = [db.changes("kv.strings"), db.changes("kv.hashes")]
    for _ in range(300):
        pipe = db.keys.pipeline()
        for _ in range(draw.choice([1, 1, 4])):
            command = random_command(draw)
            model.apply(*command)
            pipe.execute_command(*command)
        pipe.execute(raise_on_error=False)
        rows = by_identity(live(db, "kv.strings") + live(db, "kv.hashes"))
        assert rows == model.rows()
        for key, (value, _) in model.held.items():
            keys = db.keys.with_options(decode_responses=True)
            assert (keys.get(key) if isinstance(value, str) else keys.hgetall(key)) == value
        db.reclaim()
        for feed in feeds:
            for change in feed:
                follow(replica, change, rows)
        assert replica == rows
        clock.advance(draw.choice([0, 0, 1]))
        model.forget_expired()
