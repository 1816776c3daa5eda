"""Pipelines that group, with the mirror warm, against mongod with the collection in its cache.

Where mongod is not installed, the peer is psycopg on a JSONB table.
"""

import shutil
from contextlib import ExitStack

import psycopg
import pymongo
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

import facetdb
from benchmarks import shop
from benchmarks.harness import faster, race
from benchmarks.peers import mongod
from facetdb.core.tallies import BUILD_COST, SMALL
from tests.clusters import Cluster
from tests.servers import facetdb_server

BATCH = 10_000
TOP_TEN = [{"$sort": {"sum": -1, "_id": 1}}, {"$limit": 10}]
REVENUE = {"$multiply": ["$lines.qty", "$lines.price"]}
WORK = {
    "$group": (
        [{"$group": {"_id": "$status", "sum": {"$sum": "$total"}}}, {"$sort": {"_id": 1}}],
        """SELECT body ->> 'status' AS _id, sum((body -> 'total')::float) FROM orders
        GROUP BY 1 ORDER BY 1""",
    ),
    "$match and $group": (
        [
            {"$match": {"status": {"$in": ["paid", "shipped"]}, "total": {"$gte": 100}}},
            {"$group": {"_id": "$address.country", "sum": {"$sum": 1}, "avg": {"$avg": "$total"}}},
            *TOP_TEN,
        ],
        """SELECT body #>> '{address,country}' AS _id, count(*) AS sum,
            avg((body -> 'total')::float)
        FROM orders WHERE body ->> 'status' IN ('paid', 'shipped') AND body -> 'total' >= '100'
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10""",
    ),
    f"$group into {shop.CUSTOMERS:,}": (
        [{"$group": {"_id": "$customer", "sum": {"$sum": "$total"}}}, *TOP_TEN],
        """SELECT (body -> 'customer')::int AS _id, sum((body -> 'total')::float) FROM orders
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10""",
    ),
    "$unwind and $group": (
        [
            {"$unwind": "$lines"},
            {"$group": {"_id": "$lines.sku", "sum": {"$sum": REVENUE}}},
            *TOP_TEN,
        ],
        """SELECT sku AS _id, sum(qty * price)
        FROM orders, jsonb_to_recordset(body -> 'lines') AS line (sku int, qty int, price float)
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10""",
    ),
}


class Collection:
    def __init__(self, orders):
        self.load, self.orders = orders.insert_many, orders

    def answer(self, pipeline, sql):
        return list(self.orders.aggregate(pipeline))


class Table:
    def __init__(self, connection):
        self.run = connection.execute
        self.run("CREATE TABLE orders (body jsonb)")

    def load(self, orders):
        self.run("INSERT INTO orders SELECT jsonb_array_elements(%s)", [Jsonb(orders)])

    def answer(self, pipeline, sql):
        return self.run(sql).fetchall()


def run(folder, scale):
    size = max(int(1_000_000 * scale), SMALL + 2000)
    with ExitStack() as opened:

        def served(server):
            client = pymongo.MongoClient(opened.enter_context(server).mongo_url)
            return Collection(opened.enter_context(client).main.orders)

        ours = Collection(
            opened.enter_context(facetdb.open(folder / "a.facet")).collection("orders")
        )
        if shutil.which("mongod"):
            peer, theirs = "mongod", served(mongod(folder / "mongod"))
        else:
            url = opened.enter_context(Cluster.create()).url
            connection = psycopg.connect(url, autocommit=True, row_factory=dict_row)
            peer, theirs = "psycopg on JSONB", Table(opened.enter_context(connection))
        for first in range(0, size, BATCH):
            orders = list(shop.orders(first, min(BATCH, size - first)))
            ours.load(orders)
            theirs.load(orders)
        for _ in range(BUILD_COST):
            ours.answer(*WORK["$group"])
        everyone = {"embedded": ours, "served": served(facetdb_server(folder / "a.facet"))}
        everyone[peer] = theirs
        # mongod must agree in every digit. PostgreSQL adds doubles in another way.
        compared = repr if peer == "mongod" else _to_cents
        for name, work in WORK.items():
            turns = {
                who: lambda _, one=one, work=work: compared(one.answer(*work))
                for who, one in everyone.items()
            }
            seconds = race(turns, rounds=5, warm_up=1)
            for way in "embedded", "served":
                both = {way: seconds[way], peer: seconds[peer]}
                yield faster(f"{way} {name}, {size:,} documents", both, peer, 10)


def _to_cents(rows):
    return [{k: round(v, 2) if type(v) is float else v for k, v in row.items()} for row in rows]
