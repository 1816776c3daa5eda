"""YCSB's core workloads on documents: embedded beside plain SQLite, and served beside mongod.

This is our own implementation of their definitions, not YCSB's client. One client sends each
request when the last has been answered, so a stall delays one request and not a queue of them.
Every contender gets the same requests, and syncs each write. Without mongod, the peer is
PostgreSQL. The workloads that insert come last, and E has the records that D added.
"""

import random
import shutil
import time
from contextlib import ExitStack
from functools import partial

import psycopg
import pymongo

import facetdb
from benchmarks.harness import Bar, Line, duration, plain_sqlite, race
from benchmarks.peers import mongod
from tests.clusters import Cluster
from tests.servers import facetdb_server

RECORDS, REQUESTS, A_TURN = 100_000, 30_000, 500
FIELDS, FIELD_BYTES, LONGEST_SCAN = [f"field{n}" for n in range(10)], 100, 100
WORKLOADS = {
    "A": {"read": 50, "update": 50},
    "B": {"read": 95, "update": 5},
    "C": {"read": 100},
    "F": {"read": 50, "modify": 50},
    "D": {"latest": 95, "insert": 5},
    "E": {"scan": 95, "insert": 5},
}
PERCENTILES = {"p50": 0.5, "p99": 0.99, "p99.9": 0.999}

SKEW = 0.99
RANKS, RANKS_ZETA = 10**10, 26.46902820178302
"""The scrambled distribution draws from this many ranks, and hashes them onto the records."""


def fnv(number):
    """64-bit FNV-1a of eight bytes, as the absolute value of a signed number."""
    hashed = 0xCBF29CE484222325
    for byte in number.to_bytes(8, "little"):
        hashed = (hashed ^ byte) * 0x100000001B3 % 2**64
    return min(hashed, 2**64 - hashed)


def zipfian(uniform, count, zeta):
    """A rank below `count` from a uniform draw, by the approximation of Gray and others."""
    first_two = 1 + 2**-SKEW
    if uniform * zeta < first_two:
        return int(uniform * zeta >= 1)
    eta = (1 - (2 / count) ** (1 - SKEW)) / (1 - first_two / zeta)
    return int(count * (1 - eta * (1 - uniform)) ** (1 / (1 - SKEW)))


class Requests:
    """Each is a contender's method and its arguments. Records are numbered as they are inserted."""

    def __init__(self):
        self.draw, self.count, self.zeta = random.Random(0), 0, 0

    def of(self, mix, count):
        # With room for the inserts, so that the popular records stay the same ones.
        self.room = self.count + 2 * count * mix.get("insert", 0) // 100
        kinds = self.draw.choices(list(mix), mix.values(), k=count)
        return [getattr(self, kind)() for kind in kinds]

    def insert(self):
        key, self.count = _key(self.count), self.count + 1
        self.zeta += self.count**-SKEW
        return "insert", [(key, *(self._value() for _ in FIELDS))]

    def read(self):
        return "read", self._popular()

    def latest(self):
        return "read", _key(self.count - 1 - zipfian(self.draw.random(), self.count, self.zeta))

    def update(self):
        return "update", self._popular(), self.draw.choice(FIELDS), self._value()

    def modify(self):
        return "modify", *self.update()[1:]

    def scan(self):
        return "scan", self._popular(), self.draw.randint(1, LONGEST_SCAN)

    def _popular(self):
        while True:
            number = fnv(zipfian(self.draw.random(), RANKS, RANKS_ZETA)) % self.room
            if number < self.count:
                return _key(number)

    def _value(self):
        return self.draw.randbytes(FIELD_BYTES // 2).hex()


def _key(number):
    return f"user{fnv(number)}"


class Contender:
    """A method gives the records that it read."""

    def modify(self, key, field, value):
        found = self.read(key)
        self.update(key, field, value)
        return found


class Collection(Contender):
    def __init__(self, users):
        self.users = users

    def insert(self, rows):
        self.users.insert_many([dict(zip(["_id", *FIELDS], row, strict=True)) for row in rows])

    def read(self, key):
        return [self.users.find_one({"_id": key})]

    def update(self, key, field, value):
        self.users.update_one({"_id": key}, {"$set": {field: value}})

    def scan(self, key, count):
        return self.users.find({"_id": {"$gte": key}}).sort("_id").limit(count).to_list()


class Table(Contender):
    def __init__(self, connection, mark, collation):
        self.run, self.mark = connection.execute, mark
        columns = "".join(f", {field} TEXT" for field in FIELDS)
        self.run(f"CREATE TABLE users (id TEXT COLLATE {collation} PRIMARY KEY{columns})")

    def insert(self, rows):
        marks = [f"({', '.join([self.mark] * len(rows[0]))})"] * len(rows)
        self.run(f"INSERT INTO users VALUES {', '.join(marks)}", [v for row in rows for v in row])

    def read(self, key):
        return self.run(f"SELECT * FROM users WHERE id = {self.mark}", [key]).fetchall()

    def update(self, key, field, value):
        self.run(f"UPDATE users SET {field} = {self.mark} WHERE id = {self.mark}", [value, key])

    def scan(self, key, count):
        text = f"SELECT * FROM users WHERE id >= {self.mark} ORDER BY id LIMIT {self.mark} + 0"
        return self.run(text, [key, count]).fetchall()


def run(folder, scale):
    with ExitStack() as stack:
        opened = stack.enter_context

        def served(server):
            client = pymongo.MongoClient(opened(server).mongo_url, journal=True)
            return Collection(opened(client).ycsb.users)

        everyone = {
            "embedded": Collection(opened(facetdb.open(folder / "own.facet")).collection("users")),
            "SQLite": Table(plain_sqlite(folder / "plain.sqlite"), "?", "BINARY"),
            "served": served(facetdb_server(folder / "served.facet", "--log-level=error")),
        }
        if shutil.which(peer := "mongod"):
            everyone[peer] = served(mongod(folder / "mongod"))
        else:
            connection = psycopg.connect(opened(Cluster.create()).url, autocommit=True)
            everyone[peer := "PostgreSQL"] = Table(opened(connection), "%s", '"C"')
        requests = Requests()
        for _ in range(max(1, int(RECORDS * scale) // 1000)):
            rows = [requests.insert()[1][0] for _ in range(1000)]
            for one in everyone.values():
                one.insert(rows)
        for name, mix in WORKLOADS.items():
            times = _race(everyone, requests, mix, max(100, int(REQUESTS * scale)))
            for ours, theirs in ("embedded", "SQLite"), ("served", peer):
                yield _line(f"{name}, {ours}", times[ours], theirs, times[theirs])


def _race(everyone, requests, mix, count):
    """The seconds of each request, after a turn that is not counted."""
    size = min(A_TURN, count // 2)
    planned, times = requests.of(mix, size + count), {name: [] for name in everyone}

    def turn(name, number):
        digests = []
        for method, *arguments in planned[number * size : (number + 1) * size]:
            call, start = getattr(everyone[name], method), time.perf_counter()
            found = call(*arguments)
            times[name].append(time.perf_counter() - start)
            rows = (tuple(r.values()) if isinstance(r, dict) else r for r in found or ())
            digests.append(hash(tuple(rows)))
        return digests

    race({name: partial(turn, name) for name in everyone}, count // size, warm_up=1)
    return {name: sorted(seconds[size:]) for name, seconds in times.items()}


def _line(work, ours, peer, theirs):
    def summary(times):
        tails = (
            f"{name} {duration(times[int(len(times) * p)])}" for name, p in PERCENTILES.items()
        )
        return ", ".join([f"{len(times) / sum(times):,.0f}/s", *tails])

    speed = sum(theirs) / sum(ours)
    peers, ratio = f"{peer} {summary(theirs)}", f"{speed:.2f}x as fast"
    return Line(work, summary(ours), peers, ratio, bar=Bar(peer, speed))
