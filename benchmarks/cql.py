"""CQL, embedded and served, beside one Cassandra node that syncs every write.

Both servers are reached through cassandra-driver, with prepared statements and rows as tuples,
which is its quickest way; the embedded reads are also set beside its default rows. The JVM
is warmed by rounds that are not counted.
"""

import random
import socket
import statistics
import struct
import time
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial

from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.query import BatchStatement, tuple_factory

import facetdb
from benchmarks.harness import faster, race
from tests import rings, servers

SCHEMA = [
    "CREATE KEYSPACE plant WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
    """CREATE TABLE plant.readings (device int, at timestamp, kind text, level double, count bigint,
       PRIMARY KEY (device, at))""",
]
INSERT = "INSERT INTO plant.readings (device, at, kind, level, count) VALUES (?, ?, ?, ?, ?)"
POINT = "SELECT * FROM plant.readings WHERE device = ? AND at = ?"
SLICE = "SELECT * FROM plant.readings WHERE device = ? AND at >= ? LIMIT 100"
ROWS_EACH, AT_ONCE = 200, 32


def reading(device, second):
    at = datetime(2026, 1, 1) + timedelta(seconds=second)
    return device, at, f"sensor-{second % 7}", second / 8, device * second


class Served:
    def __init__(self, stack, port, devices):
        profile = ExecutionProfile(row_factory=tuple_factory, request_timeout=60)
        profiles = {EXEC_PROFILE_DEFAULT: profile, "named": ExecutionProfile()}
        cluster = Cluster(port=port, execution_profiles=profiles)
        self.session = stack.enter_context(cluster).connect()
        for statement in SCHEMA:
            self.session.execute(statement)
        self.prepared = {text: self.session.prepare(text) for text in (INSERT, POINT, SLICE)}
        for device in range(devices):
            batch = BatchStatement()
            for second in range(ROWS_EACH):
                batch.add(self.prepared[INSERT], reading(device, second))
            self.session.execute(batch)

    def each(self, text, calls, profile=EXEC_PROFILE_DEFAULT):
        execute = partial(self.session.execute, self.prepared[text], execution_profile=profile)
        return [summary(execute(values).current_rows) for values in calls]

    def at_once(self, text, calls):
        done = execute_concurrent_with_args(self.session, self.prepared[text], calls, AT_ONCE)
        return [summary(result.current_rows) for _, result in done]


class Embedded:
    def __init__(self, stack, path, devices):
        self.db = stack.enter_context(facetdb.open(path))
        self.db.cql(";".join(SCHEMA))
        for device in range(devices):
            with self.db.transaction() as tx:
                for second in range(ROWS_EACH):
                    tx.cql(INSERT, reading(device, second))

    def each(self, text, calls):
        return [summary(self.db.cql(text, values).fetchall()) for values in calls]


def summary(rows):
    return (len(rows), rows[0][2:], rows[-1][2:]) if rows else None


def first_answer(port):
    """What a driver asks first, without the driver's own time to start."""
    startup = b"\0\1\0\x0bCQL_VERSION\0\x053.0.0"
    text = b"SELECT * FROM system.local WHERE key = 'local'"
    query = struct.pack(">i", len(text)) + text + b"\0\1\0"
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as replies:
        for opcode, body, expected in (1, startup, 2), (7, query, 8):
            link.sendall(struct.pack(">BBhBi", 4, 0, 0, opcode, len(body)) + body)
            *_, answer, size = struct.unpack(">BBhBi", replies.read(9))
            assert (answer, size) == (expected, len(replies.read(size)))


def start_up(folder, ring):
    """From the command to the first answer, on data that is already there."""
    times = {"FacetDB": [], "Cassandra": []}
    for _ in range(3):
        ring.nodes[0].kill()
        began = time.perf_counter()
        with servers.facetdb_server(folder / "served.facet") as ours:
            first_answer(ours.cql_port)
            times["FacetDB"].append(time.perf_counter() - began)
        began = time.perf_counter()
        ring.nodes[0].start()
        first_answer(ring.port)
        times["Cassandra"].append(time.perf_counter() - began)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def run(folder, scale):
    devices, count = max(int(1000 * scale), 2), max(int(2000 * scale), 20)
    rounds, warm_up = (5, 15) if scale >= 1 else (3, 1)

    def keys(number):
        draw = random.Random(number).randrange
        return [reading(draw(devices), draw(ROWS_EACH - 100))[:2] for _ in range(count)]

    def compare(contenders, text, calls):
        given = [calls(number) for number in range(warm_up + rounds)]
        works = {
            name: partial(lambda work, number: work(text, given[number]), work)
            for name, work in contenders.items()
        }
        return race(works, rounds, warm_up)

    def new_rows(first):
        return lambda number: [
            reading(n % devices, first + number * count + n) for n in range(count)
        ]

    with rings.Ring(durable=True, megabytes=4096, folder=folder) as ring:
        with ExitStack() as stack:
            peer = Served(stack, ring.port, devices)
            port = stack.enter_context(servers.facetdb_server(folder / "served.facet")).cql_port
            served = Served(stack, port, devices)
            embedded = Embedded(stack, folder / "embedded.facet", devices)
            singly = {"FacetDB": served.each, "Cassandra": peer.each}
            together = {"FacetDB": served.at_once, "Cassandra": peer.at_once}
            for work, text in ("point read", POINT), ("slice of 100 rows", SLICE):
                named = partial(peer.each, profile="named")
                seconds = compare({"embedded": embedded.each, **singly, "named": named}, text, keys)
                for kind, ours, theirs, target in [
                    ("embedded", "embedded", "Cassandra", 5),
                    ("embedded, beside default rows", "embedded", "named", 5),
                    ("served", "FacetDB", "Cassandra", 0.7),
                ]:
                    pair = {"FacetDB": seconds[ours], "Cassandra": seconds[theirs]}
                    yield faster(f"{work}, {kind}", pair, "Cassandra", target, count)
            for work, contenders, text, calls in [
                (f"point reads, {AT_ONCE} at once", together, POINT, keys),
                ("insert, served", singly, INSERT, new_rows(1000)),
                (f"inserts, {AT_ONCE} at once", together, INSERT, new_rows(1_000_000)),
            ]:
                yield faster(work, compare(contenders, text, calls), "Cassandra", 0.7, count)
        yield faster("ready to answer", start_up(folder, ring), "Cassandra", 10)
