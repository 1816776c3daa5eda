"""The main jobs at one size and at ten times it, each in a new process.

A job over all the data must take time in proportion to it, and a point operation must stay flat.
Each kind of data is a generator of its jobs, which checks their answers. What runs once includes
the loading of the modules that it needs; what can be repeated is the median of warm runs.
"""

import random
import shutil
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import facetdb
from benchmarks import shop
from benchmarks.harness import Line, agree, duration
from benchmarks.processes import Usage, apart, command, measured

PROPORTION, FLATNESS, MOST_MEGABYTES = 1.2, 2, 1000
POINTS, BATCH, EDGES_EACH, READINGS_EACH = 2000, 10_000, 10, 200

ROWS = """
    SELECT range AS id, 'C' || lpad((hash(range) % 50000)::TEXT, 5, '0') AS customer,
           DATE '2020-01-01' + (range % 2000)::INT AS day,
           (hash(range + 1) % 9)::INT + 1 AS quantity,
           ((hash(range + 2) % 99999) * 0.01)::DECIMAL(8,2) AS price
    FROM range({size})"""
GROUPS = "SELECT quantity, count(*), max(customer), max(id) FROM {} GROUP BY 1 ORDER BY 1"
NODES = "SELECT range AS code FROM range({nodes})"
EDGES = """
    SELECT range % {nodes} AS source,
           (range + 1 + hash(range) % ({nodes} - 1))::BIGINT % {nodes} AS target
    FROM range({size})"""
HOPS = "MATCH (:Place {code: $code})-[:ROUTE]->()-[:ROUTE]->(c) RETURN count(c)"


class Job(NamedTuple):
    work: str
    usage: Usage
    calls: int | None = None
    """Of a point operation."""


def rows(kind, path, size):
    _write_csv(ROWS.format(size=size), file := path.with_name("rows.csv"))
    yield Job("import", command("import", path, file, "--into", "t", "--as", kind, "--key", "id"))
    expected = _ask_duckdb(GROUPS.format(f"({ROWS.format(size=size)})"))
    yield Job("first query, which builds the mirror", _once(path, _sql, GROUPS, answer=expected))
    yield Job("warm group-by", _warm(path, _sql, GROUPS, answer=expected))
    if kind == "table":
        yield _points("row by its key", path, _row, size)


def orders(path, size):
    yield Job("insert_many", _once(path, _load, size, answer=size))
    yield _points("document by _id", path, _order, size)
    yield Job("scanning filter", scanned := _warm(path, _of_customer))
    yield Job("index build", _once(path, _index, answer="customer_1"))
    agree({"by a scan": scanned.answer, "by the index": _once(path, _of_customer).answer})
    yield _points("durable update_one", path, _update, size, POINTS // 10)
    yield Job("export", command("export", path, "orders", file := path.with_name("orders.jsonl")))
    with file.open() as lines:
        agree({"exported": sum(1 for _ in lines), "loaded": size})
    yield Job("backup", command("backup", path, copy := path.with_name("copy.facet")))
    yield Job("check", command("check", copy))


def edges(path, size):
    nodes, places, routes = size // EDGES_EACH, *map(path.with_name, ["places.csv", "routes.csv"])
    _write_csv(NODES.format(nodes=nodes), places)
    _write_csv(EDGES.format(nodes=nodes, size=size), routes)
    command("import", path, places, "--into", "Place", "--as", "nodes", "--key", "code")
    into = "--into", "ROUTE", "--as", "edges", "--from", "source", "--to", "target"
    yield Job("import", command("import", path, routes, *into))
    command("cypher", path, "CREATE CONSTRAINT FOR (p:Place) REQUIRE p.code IS UNIQUE")
    yield _points("2 hops", path, _hops, nodes, POINTS // 10)


def keys(path, size):
    yield Job("MSET, served", apart(measured, _serve_keys, path, size))
    yield _points("GET", path, _get, size)


def readings(path, size):
    yield Job("INSERT", _once(path, _record, size // READINGS_EACH))
    yield _points("slice of 100", path, _slice, size // READINGS_EACH, POINTS // 10)


# What is counted: its jobs, how many are usual, and the most memory that a job may take.
DATA = {
    "rows of a table": (partial(rows, "table"), 1_000_000, MOST_MEGABYTES),
    "flat documents": (partial(rows, "documents"), 1_000_000, MOST_MEGABYTES),
    "nested orders": (orders, 200_000, MOST_MEGABYTES),
    "edges": (edges, 1_000_000, MOST_MEGABYTES),
    "CQL rows": (readings, 200_000, MOST_MEGABYTES),
    "keys of 100 bytes": (keys, 1_000_000, 500),
}
SMALLEST = 400


def run(folder, scale):
    for name, (jobs, usual, megabytes) in DATA.items():
        size, runs = max(int(usual * scale), SMALLEST) // READINGS_EACH * READINGS_EACH, []
        for count in size, 10 * size:
            (home := folder / str(count)).mkdir()
            runs.append(jobs(home / "data.facet", count))
        for small, large in zip(*runs, strict=True):
            yield _line(f"{10 * size:,} {name}: {large.work}", small, large, megabytes)
        for home in folder.iterdir():
            shutil.rmtree(home)


def _line(work, small, large, megabytes):
    def shown(usage, calls):
        took = f"{duration(usage.seconds / calls)}, CPU {duration(usage.cpu / calls)}"
        return f"{took}, {usage.megabytes} MB"

    calls, more, most = (large.calls, 1, FLATNESS) if large.calls else (1, 10, PROPORTION)
    small, large = small.usage, large.usage
    clock, cpu = large.seconds / small.seconds / more, large.cpu / small.cpu / more
    return Line(
        work,
        shown(large, calls),
        f"a tenth: {shown(small, calls)}",
        f"{clock:.2f}x the time, {cpu:.2f}x the CPU, a {'record' if more > 1 else 'call'}",
        f"within {most}x, under {megabytes:,} MB",
        max(clock, cpu) <= most and large.megabytes < min(megabytes, 10 * small.megabytes),
    )


def _once(path, work, *arguments, answer=None, runs=1):
    usage = apart(_opened, path, runs, work, *arguments)
    if answer is not None:
        agree({"FacetDB": usage.answer, "expected": answer})
    return usage


_warm = partial(_once, runs=6)


def _points(work, path, point, size, calls=POINTS):
    return Job(work, _warm(path, _at_random, point, size, calls, answer=calls), calls)


def _opened(path, runs, work, *arguments):
    with facetdb.open(path) as db:
        first, *warm = (measured(work, db, *arguments) for _ in range(runs))
    usual = sorted(warm or [first], key=lambda usage: usage.cpu)[len(warm) // 2]
    return usual._replace(megabytes=[first, *warm][-1].megabytes)


def _at_random(db, point, size, calls):
    """How many were answered rightly. Each run has other places, so that no cache holds them."""
    return sum(point(db, number) for number in random.choices(range(size), k=calls))


def _write_csv(query, file):
    import duckdb  # Not above: each job's process imports this module, and its memory counts.

    duckdb.sql(query).write_csv(str(file))


def _ask_duckdb(query):
    import duckdb

    return duckdb.sql(query).fetchall()


def _sql(db, query):
    return db.sql(query.format("t")).fetchall()


def _row(db, id):
    return db.sql("SELECT id, price FROM t WHERE id = ?", [id]).fetchone()[0] == id


def _load(db, size):
    return len(db.collection("orders").insert_many(shop.orders(0, size)).inserted_ids)


def _order(db, id):
    return db.collection("orders").find_one({"_id": id})["_id"] == id


def _of_customer(db):
    return sorted(order["_id"] for order in db.collection("orders").find({"customer": {"$lt": 50}}))


def _index(db):
    return db.collection("orders").create_index("customer")


def _update(db, id):
    return db.collection("orders").update_one({"_id": id}, {"$inc": {"customer": 1}}).modified_count


def _hops(db, code):
    return db.cypher(HOPS, {"code": code}).fetchone() == (EDGES_EACH**2,)


def _serve_keys(path, size):
    import redis

    from tests.servers import facetdb_server

    with (
        facetdb_server(path, "--log-level=error") as server,
        redis.from_url(server.url, socket_timeout=None) as client,
    ):
        for first in range(0, size, BATCH):
            client.mset({f"key:{n}": f"{n:0100}" for n in range(first, min(first + BATCH, size))})


def _get(db, number):
    return int(db.keys.get(f"key:{number}")) == number


def _record(db, devices):
    db.cql(
        "CREATE TABLE readings (device int, at timestamp, level double, PRIMARY KEY (device, at))"
    )
    times = [datetime(2026, 1, 1) + timedelta(seconds=n) for n in range(READINGS_EACH)]
    for device in range(devices):
        with db.transaction() as tx:
            for at in times:
                tx.cql("INSERT INTO readings (device, at, level) VALUES (?, ?, 0.5)", [device, at])


def _slice(db, device):
    return (
        len(db.cql("SELECT * FROM readings WHERE device = ? LIMIT 100", [device]).fetchall()) == 100
    )
