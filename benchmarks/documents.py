"""Documents, in process and served, against mongod with every write journalled before its reply.

Where mongod is not installed, the peer is psycopg on a JSONB table. secantusdb, another MongoDB
stand-in for Python, is shown beside the served figures.
"""

import random
import shutil
import time
import tracemalloc
from contextlib import ExitStack

import psycopg
import pymongo
from psycopg.types.json import Jsonb

import facetdb
from benchmarks import shop
from benchmarks.harness import Line, agree, faster, race
from benchmarks.peers import mongod
from tests.clusters import Cluster
from tests.servers import facetdb_server, secantusdb

BATCH = 1000
FILTERS = {
    "equality": {"address.zip": "01234"},
    "two ranges": {"total": {"$gt": 2000}, "customer": {"$lt": 5000}},
    "$in": {"customer": {"$in": [1, 20, 300, 4000]}},
    "a regular expression": {"address.zip": {"$regex": "^012"}},
    "$mod, which decodes each": {"customer": {"$mod": [1000, 1]}},
}


class Collection:
    def __init__(self, orders):
        self.orders = orders
        orders.create_index("reference")

    def load(self, orders):
        return len(self.orders.insert_many(orders).inserted_ids)

    def by_id(self, id):
        return self.orders.find_one({"_id": id})

    def by_index(self, id):
        return self.orders.find_one({"reference": f"R{id}"})

    def update(self, id):
        return self.orders.update_one({"_id": id}, {"$inc": {"customer": 1}}).modified_count


class Table:
    def __init__(self, connection):
        self.run = connection.execute
        self.run("CREATE TABLE orders (id bigint PRIMARY KEY, body jsonb)")
        self.run("CREATE INDEX ON orders ((body ->> 'reference'))")

    def load(self, orders):
        rows = "SELECT (each ->> '_id')::bigint, each FROM jsonb_array_elements(%s) each"
        return self.run(f"INSERT INTO orders {rows}", [Jsonb(orders)]).rowcount

    def by_id(self, id):
        return self.run("SELECT body FROM orders WHERE id = %s", [id]).fetchone()[0]

    def by_index(self, id):
        query = "SELECT body FROM orders WHERE body ->> 'reference' = %s"
        return self.run(query, [f"R{id}"]).fetchone()[0]

    def update(self, id):
        more = "jsonb_set(body, '{customer}', to_jsonb((body ->> 'customer')::int + 1))"
        return self.run(f"UPDATE orders SET body = {more} WHERE id = %s", [id]).rowcount


def run(folder, scale):
    with ExitStack() as opened:

        def served(server):
            client = pymongo.MongoClient(opened.enter_context(server).mongo_url, journal=True)
            return Collection(opened.enter_context(client).shop.orders)

        db = opened.enter_context(facetdb.open(folder / "own.facet"))
        if shutil.which("mongod"):
            peer, theirs = "mongod", served(mongod(folder / "mongod"))
        else:
            server = opened.enter_context(Cluster.create())
            connection = psycopg.connect(server.url, autocommit=True)
            peer, theirs = "psycopg on JSONB", Table(opened.enter_context(connection))
        everyone = {
            "served": served(facetdb_server(folder / "served.facet")),
            peer: theirs,
            "secantusdb": served(secantusdb(folder / "secantus")),
            "embedded": Collection(db.collection("orders")),
        }
        yield from _calls(everyone, peer, max(3, int(50 * scale)), max(20, int(300 * scale)))
        yield from _scans(db.collection("scanned"), int(1_000_000 * scale))


def _calls(everyone, peer, batches, calls):
    def timed(work, rounds):
        turns = {name: lambda n, one=one: work(one, n) for name, one in everyone.items()}
        seconds = race(turns, rounds, 1)
        return {"": seconds.pop("embedded"), peer: seconds[peer]}, seconds

    orders = [
        [{**order, "reference": f"R{order['_id']}"} for order in shop.orders(n * BATCH, BATCH)]
        for n in range(batches)
    ]
    _, served = timed(lambda one, n: one.load(orders[n]), batches - 1)
    yield faster(f"served insert_many of {BATCH:,}", served, peer, 0.5)
    ids = [random.Random(n).choices(range(batches * BATCH), k=calls) for n in range(12)]
    for work, method in [("by _id", "by_id"), ("by an index", "by_index")]:
        embedded, served = timed(lambda one, n, m=method: [*map(getattr(one, m), ids[n])], 11)
        yield faster(f"embedded find_one {work}", embedded, peer, 3, calls)
        yield faster(f"served find_one {work}", served, peer, 0.5, calls)
    _, served = timed(lambda one, n: [*map(one.update, ids[n])], 11)
    yield faster("served durable update_one", served, peer, 0.5, calls)


def _scans(orders, size):
    plain = [
        lambda order: order["address"]["zip"] == "01234",
        lambda order: order["total"] > 2000 and order["customer"] < 5000,
        lambda order: order["customer"] in (1, 20, 300, 4000),
        lambda order: order["address"]["zip"].startswith("012"),
        lambda order: order["customer"] % 1000 == 1,
    ]
    expected = [0] * len(plain)
    for first in range(0, size, 10_000):
        batch = list(shop.orders(first, min(10_000, size - first)))
        orders.insert_many(batch)
        expected = [n + sum(map(test, batch)) for n, test in zip(expected, plain, strict=True)]
    for (name, filter), count in zip(FILTERS.items(), expected, strict=True):
        seconds = []
        for _ in range(3):
            start = time.process_time()
            agree({"FacetDB": sum(1 for _ in orders.find(filter)), "Python": count})
            seconds.append(time.process_time() - start)
        tracemalloc.start()
        orders.count_documents(filter)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rate = size / sorted(seconds)[1]
        ours = f"{rate:,.0f} a second of CPU, {peak / 1e6:.0f} MB"
        yield Line(f"scan {size:,} by {name}", ours, "", "", "250,000", rate >= 250_000)
