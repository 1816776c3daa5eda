import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import pytest
import redis

from facetdb.core import catalog
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack, prefix_end
from facetdb.models.keys import elements
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds import stream_groups, stream_records, streams
from facetdb.models.keys.session import Clients
from facetdb.models.keys.slots import MAX_NAME_BYTES


def plain(db):
    """Runs a command, and returns its reply as text without redis-py's reshaping."""
    keys = db.keys.with_options(decode_responses=True)
    keys.response_callbacks = {}
    return keys.execute_command


def fill(db, count, name="s"):
    with db.transaction() as tx:
        for number in range(1, count + 1):
            tx.keys.xadd(name, {"f": number}, id=number)


def spelled(numbers):
    return [f"{number}-0" for number in numbers]


def shown(numbers):
    return [[f"{number}-0", ["f", str(number)]] for number in numbers]


class Obvious:
    """One stream with one group. Each method returns a command and its reply."""

    def __init__(self, draw, clock):
        self.draw, self.clock = draw, clock
        self.ids, self.top, self.last, self.pending = [], 0, 0, {}

    @property
    def now(self):
        return int(self.clock() * 1000)

    def some(self):
        return self.draw.sample(range(max(self.top - 25, 0), self.top + 3), 3)

    def add(self):
        self.top += 1
        cap = self.draw.choice([8, *[100] * 9])
        self.ids = [*self.ids, self.top][-cap:]
        return ("XADD", "s", "MAXLEN", cap, self.top, "f", self.top), f"{self.top}-0"

    def delete(self):
        doomed, before = self.some(), len(self.ids)
        self.ids = [each for each in self.ids if each not in doomed]
        return ("XDEL", "s", *doomed), before - len(self.ids)

    def trim(self):
        least, before = min(self.some()), len(self.ids)
        self.ids = [each for each in self.ids if each >= least]
        return ("XTRIM", "s", "MINID", least), before - len(self.ids)

    def range(self):
        low, _, high = sorted(self.some())
        found = [each for each in reversed(self.ids) if low < each <= high][:5]
        return ("XREVRANGE", "s", high, f"({low}", "COUNT", 5), shown(found)

    def read(self):
        who, found = self.draw.choice("abc"), [each for each in self.ids if each > self.last][:4]
        self.pending |= dict.fromkeys(found, (who, self.now, 1))
        self.last = max([self.last, *found])
        command = "XREADGROUP", "GROUP", "g", who, "COUNT", 4, "STREAMS", "s", ">"
        return command, {"s": shown(found)} if found else None

    def reread(self):
        who, reply = self.draw.choice("abc"), []
        for each, (owner, _, times) in sorted(self.pending.items()):
            if owner == who and each in self.ids:
                self.pending[each] = who, self.now, times + 1
                reply += shown([each])
            elif owner == who:
                reply.append([f"{each}-0", None])
        return ("XREADGROUP", "GROUP", "g", who, "STREAMS", "s", 0), {"s": reply}

    def acknowledge(self):
        ids = self.some()
        return ("XACK", "s", "g", *ids), sum(bool(self.pending.pop(each, None)) for each in ids)

    def rewind(self):
        self.last = self.some()[0]
        return ("XGROUP", "SETID", "s", "g", self.last), "OK"

    def claim(self):
        who, ids, taken = self.draw.choice("abc"), self.some() * 2, []
        for each in ids:
            _, at, times = self.pending.get(each, (None, 0, 1))
            if each not in self.ids:
                self.pending.pop(each, None)
            elif self.now - at >= 3000:
                self.pending[each] = who, self.now, times + 1
                taken.append(each)
        return ("XCLAIM", "s", "g", who, 3000, *ids, "FORCE"), shown(taken)

    def autoclaim(self):
        who, queue, taken, gone = self.draw.choice("abc"), sorted(self.pending), [], []
        while queue and len(taken + gone) < 3:
            each = queue.pop(0)
            if each not in self.ids:
                gone.append(each)
                del self.pending[each]
            elif self.now - self.pending[each][1] >= 5000:
                taken.append(each)
                self.pending[each] = who, self.now, self.pending[each][2]
        reply = [spelled([*queue, 0])[0], spelled(taken), spelled(gone)]
        return ("XAUTOCLAIM", "s", "g", who, 5000, "-", "COUNT", 3, "JUSTID"), reply

    def dismiss(self):
        who, before = self.draw.choice("abc"), len(self.pending)
        self.pending = {each: held for each, held in self.pending.items() if held[0] != who}
        return ("XGROUP", "DELCONSUMER", "s", "g", who), before - len(self.pending)

    def list_pending(self):
        found = sorted(self.pending.items())
        reply = [[f"{each}-0", who, self.now - at, times] for each, (who, at, times) in found]
        return ("XPENDING", "s", "g", "-", "+", 1000), reply

    def step(self):
        steps = [self.delete, self.trim, self.range, self.reread, self.acknowledge, self.rewind]
        steps += [self.claim, self.autoclaim, self.dismiss, self.list_pending]
        return self.draw.choice([*steps, *[self.add] * 8, *[self.read] * 3])()


@pytest.mark.parametrize("seed", range(3))
def test_commands_rows_and_feed_agree_with_an_obvious_model(db, clock, monkeypatch, seed):
    monkeypatch.setattr(streams, "_FEW_TO_DELETE", 2)
    monkeypatch.setattr(stream_groups, "_PAGE", 2)
    model, run, replica = Obvious(random.Random(seed), clock), plain(db), set()
    feed = db.changes("kv.streams")
    run("XGROUP", "CREATE", "s", "g", 0, "MKSTREAM")
    for _ in range(400):
        command, reply = model.step()
        assert run(*command) == reply, command
        clock.advance(1)
    for change in feed:
        {"insert": replica.add, "delete": replica.remove}[change.operation](change.key["id"])
    assert replica == set(spelled(model.ids))
    rows = db.sql("SELECT id FROM kv.streams ORDER BY time").fetchall()
    assert [row[0] for row in rows] == spelled(model.ids)


def test_ids_follow_the_clock_and_never_go_back(db, clock):
    ids = []
    for seconds in (0, 0, -5, 6):
        clock.advance(seconds)
        ids.append(db.keys.xadd("s", {"f": 1}).decode())
    assert ids == ["1800000000000-0", "1800000000000-1", "1800000000000-2", "1800000001000-0"]


@pytest.mark.parametrize(
    ("words", "removed"),
    [
        (("MAXLEN", "~", 251), 0),
        (("MAXLEN", "~", 100), 200),
        (("MAXLEN", "~", 0), 350),
        (("MAXLEN", "~", 0, "LIMIT", 299), 200),
        (("MINID", "~", 200), 100),
        (("MINID", "~", 340, "LIMIT", 150), 100),
        (("MINID", "~", 999), 350),
        (("MAXLEN", 7), 343),
    ],
)
def test_an_approximate_trim_removes_whole_runs(db, words, removed):
    fill(db, 350)
    assert plain(db)("XTRIM", "s", *words) == removed
    assert plain(db)("XRANGE", "s", "-", "+") == shown(range(removed + 1, 351))


def test_xinfo_tells_everything(db, clock):
    run, start = plain(db), 1_800_000_000_000
    fill(db, 3)
    run("XGROUP", "CREATE", "s", "g", 0)
    run("XREADGROUP", "GROUP", "g", "bob", "COUNT", 2, "STREAMS", "s", ">")
    clock.advance(2)
    assert run("XCLAIM", "s", "g", "ann", 0, 2, "JUSTID", "RETRYCOUNT", 2) == ["2-0"]
    assert run("XINFO", "CONSUMERS", "s", "g") == [
        {"name": "ann", "pending": 1, "idle": 0},
        {"name": "bob", "pending": 1, "idle": 2000},
    ]
    brief = run("XINFO", "STREAM", "s")
    assert [brief["first-entry"], brief["last-entry"], brief["groups"]] == [*shown([1, 3]), 1]
    full = run("XINFO", "STREAM", "s", "FULL", "COUNT", 1)
    assert full["entries"] == shown([1])
    assert full["groups"][0].pop("consumers") == [
        {"name": name, "seen-time": at, "pel-count": 1, "pending": [[id_, at, times]]}
        for name, at, id_, times in [("ann", start + 2000, "2-0", 2), ("bob", start, "1-0", 1)]
    ]
    position = {"last-delivered-id": "2-0", "entries-read": 2, "lag": 1}
    pending = {"pel-count": 2, "pending": [["1-0", "bob", start, 1]]}
    assert full["groups"] == [{"name": "g"} | position | pending]


def test_a_stream_named_twice_loses_no_delivery(db):
    fill(db, 3)
    db.keys.xgroup_create("s", "g", 0)
    reply = plain(db)("XREADGROUP", "GROUP", "g", "c", "COUNT", 1, "STREAMS", "s", "s", ">", ">")
    assert reply == {"s": shown([1, 2])}


def test_names_may_be_long_but_not_longer(db):
    name = bytes(MAX_NAME_BYTES)
    fill(db, 2)
    db.keys.xgroup_create("s", name, 0)
    db.keys.xreadgroup(name, name, {"s": ">"}, count=1)
    with pytest.raises(redis.ResponseError, match="at most"):
        db.keys.xreadgroup(name, name + b"x", {"s": ">"})
    with pytest.raises(redis.ResponseError, match="at most"):
        db.keys.xgroup_create("s", name + b"x", 0)
    assert db.keys.xpending("s", name)["consumers"] == [{"name": name, "pending": 1}]


def work(db, monkeypatch, command):
    """The calls to the engine, the pairs scanned and the keys written. Nothing is kept."""
    scanned, pages = [], Transaction.pages

    def counted(*arguments, **options):
        for page in pages(*arguments, **options):
            scanned.extend(page)
            yield page

    with suppress(InterruptedError), db.transaction() as tx, monkeypatch.context() as patch:
        patch.setattr(Transaction, "pages", counted)
        txn = tx._runner.txn
        plain(tx)(*command.split())
        cost = txn.calls, len(scanned), len(txn.buffered(b"", b"\xff").keys)
        raise InterruptedError
    return cost


def test_costs_do_not_grow_with_the_entries_or_the_pending(db, monkeypatch):
    costs = []
    for name, size in ("small", 200), ("large", 2000):
        fill(db, size, name)
        db.keys.xgroup_create(name, "g", 0)
        db.keys.xreadgroup("g", "c", {name: ">"}, count=size - 10)
        commands = [
            f"XADD {name} * f v",
            f"XADD {name} MAXLEN {size} * f v",
            f"XADD {name} MAXLEN ~ {size - 99} * f v",
            f"XADD {name} MINID 3 * f v",
            f"XDEL {name} 1",
            f"XRANGE {name} 100 + COUNT 2",
            f"XREADGROUP GROUP g c COUNT 2 STREAMS {name} >",
            f"XREADGROUP GROUP g c COUNT 2 STREAMS {name} 0",
            f"XREADGROUP GROUP g other STREAMS {name} 0",
            f"XACK {name} g 100",
            f"XPENDING {name} g",
            f"XPENDING {name} g - + 2",
            f"XAUTOCLAIM {name} g other 1000 0 COUNT 2",
            f"XINFO STREAM {name} FULL",
        ]
        costs.append([work(db, monkeypatch, command) for command in commands])
        db.keys.xtrim(name, 1, approximate=False)
        assert work(db, monkeypatch, f"DEL {name}")[1:] == (0, 2)
    assert costs[0] == costs[1]


def test_notifications(db):
    db.keys.config_set("notify-keyspace-events", "Kt")
    events = {
        "XGROUP CREATE s g 0 MKSTREAM": ["xgroup-create"],
        "XADD s MAXLEN 5 1 f v": ["xadd"],
        "XADD s MAXLEN 1 2 f v": ["xadd", "xtrim"],
        "XREADGROUP GROUP g a STREAMS s >": ["xgroup-createconsumer"],
        "XCLAIM s g b 0 2": ["xgroup-createconsumer"],
        "XAUTOCLAIM s g a 0 0": [],
        "XACK s g 2": [],
        "XGROUP CREATECONSUMER s g c": ["xgroup-createconsumer"],
        "XGROUP DELCONSUMER s g c": ["xgroup-delconsumer"],
        "XGROUP SETID s g 0": ["xgroup-setid"],
        "XDEL s 2": ["xdel"],
        "XTRIM s MAXLEN 0": [],
        "XSETID s 9": ["xsetid"],
        "XGROUP DESTROY s g": ["xgroup-destroy"],
    }
    expected = [event for caused in events.values() for event in caused]
    with db.keys.pubsub() as listener:
        listener.subscribe("__keyspace@0__:s")
        assert listener.get_message(timeout=10)["type"] == "subscribe"
        for command in events:
            db.keys.execute_command(*command.split())
        assert [listener.get_message(timeout=10)["data"].decode() for _ in expected] == expected


@pytest.fixture
def block(db):
    """Starts a command on a thread, and returns its future once it waits."""

    def waiting():
        return sum(each.waiter is not None for each in db._store.local(Clients).by_id.values())

    def start(command):
        before, future = waiting(), pool.submit(plain(db), *command.split())
        while waiting() == before and not future.done():
            time.sleep(0.001)
        return future

    with ThreadPoolExecutor() as pool:
        yield start


def test_every_waiting_reader_gets_what_came_after_it_began(db, block):
    fill(db, 1)
    readers = [block("XREAD BLOCK 20000 STREAMS other s $ $") for _ in range(2)]
    db.keys.set("other", "not a stream")
    db.keys.pipeline().xadd("s", {"f": 2}, id=2).xadd("s", {"f": 3}, id=3).execute()
    assert [reader.result() for reader in readers] == [{"s": shown([2, 3])}] * 2


def test_waiting_consumers_share_entries_and_do_not_wait_behind_another_group(db, block):
    db.keys.xgroup_create("s", "ahead", 2, mkstream=True)
    db.keys.xgroup_create("s", "g", 0)
    ahead, first, second = (
        block(f"XREADGROUP GROUP {who} COUNT 1 BLOCK 20000 STREAMS s >")
        for who in ("ahead a", "g first", "g second")
    )
    fill(db, 2)
    assert sorted(first.result()["s"] + second.result()["s"]) == shown([1, 2])
    db.keys.xgroup_setid("s", "ahead", 1)
    assert ahead.result() == {"s": shown([2])}
    assert db.keys.xpending("s", "g")["pending"] == 2


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("DEL s", "UNBLOCKED the stream key no longer exists"),
        ("SET s v", "UNBLOCKED the stream key no longer exists"),
        ("FLUSHALL", "UNBLOCKED the stream key no longer exists"),
        ("XGROUP DESTROY s g", "NOGROUP the consumer group this client was blocked on no longer"),
    ],
)
def test_waiting_consumers_are_told_when_their_group_goes(db, block, command, error):
    db.keys.xgroup_create("s", "g", 0, mkstream=True)
    readers = [block(f"XREADGROUP GROUP g {who} BLOCK 20000 STREAMS s >") for who in "ab"]
    db.keys.execute_command(*command.split())
    for reader in readers:
        with pytest.raises(redis.ResponseError, match=error):
            reader.result()


def test_sql_and_the_feed_keep_a_repeated_field(db):
    feed, run = db.changes("kv.streams"), plain(db)
    run("XADD", "s", "1500-7", "f", 1, "f", 2)
    run("XADD", "s", 2**64 - 1, "g", b"\xff")
    run("XGROUP", "CREATE", "s", "g", 0)
    db.keys.xreadgroup("g", "c", {"s": ">"})
    early = datetime(1970, 1, 1, 0, 0, 1, 500_000, UTC)
    rows = db.sql("SELECT * FROM kv.streams WHERE key = 's' AND field = 'f' ORDER BY value")
    assert rows.fetchall() == [("s", "1500-7", early, "f", value, None) for value in "12"]
    assert db.sql("SELECT value FROM kv.streams WHERE time > now()").fetchall() == [(r"\xff",)]
    run("DEL", "s")
    assert [(change.operation, (change.after or change.before)["value"]) for change in feed] == [
        (operation, value) for operation in ("insert", "delete") for value in ("1", "2", r"\xff")
    ]


def test_the_feed_shows_a_large_stream_going_as_one_change(db):
    fill(db, elements.FEW + 1)
    feed = db.changes("kv.streams")
    db.keys.delete("s")
    db.reclaim()
    gone = {"key": "s", "id": None, "field": None}
    assert [(change.operation, change.key) for change in feed] == [("delete", gone)]


def overwrite(part, value):
    def damage(stream):
        prefix = stream.anchor + part
        [(key, _)] = stream.txn.scan(prefix, prefix_end(prefix), limit=1)
        stream.txn.delete(key) if value is None else stream.txn.put(key, value)

    return damage


def misstate(**totals):
    return lambda stream: stream.write(stream.totals._replace(**totals), {})


DAMAGE = [
    ("has 2 entries, but its head says 3", overwrite(stream_records.ENTRIES, None)),
    ("cannot be decoded", overwrite(stream_records.ENTRIES, b"\x01")),
    ("cannot be decoded", overwrite(stream_records.GROUPS, b"\x00")),
    ("cannot be decoded", overwrite(stream_records.PENDING, None)),
    ("has 0 groups", overwrite(stream_records.GROUPS, None)),
    ("with 0 consumers that says 1", overwrite(stream_records.CONSUMERS, None)),
    ("under the wrong tag", overwrite(stream_records.CONSUMERS, pack(b"other", 0, 3))),
    ("has the wrong pending entries", overwrite(stream_records.OWNED, None)),
    ("has the wrong pending entries", overwrite(stream_records.PENDING, pack(1, 0, 1))),
    ("that says 9", overwrite(stream_records.GROUPS, pack(0, 0, 0, 9, 1))),
    ("do not begin or end", misstate(last=1)),
    ("number is not its own", misstate(groups_made=0)),
    ("has 11 elements", lambda stream: stream.write(stream.totals, {}, growth=1)),
]


@pytest.mark.parametrize(("fault", "damage"), DAMAGE)
def test_check_finds_planted_damage(new_db, fault, damage):
    with new_db() as db:
        fill(db, 3)
        db.keys.xgroup_create("s", "g", 0)
        db.keys.xreadgroup("g", "c", {"s": ">"})
        db._runner.write(
            lambda txn: damage(streams.find(Keyspace(txn, catalog.shared(txn, "kv"), 0), b"s"))
        )
        assert fault in "\n".join(db.check())
