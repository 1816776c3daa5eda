"""The shop, which does not import FacetDB.

Products and orders are in MongoDB, carts in Redis, page views in Cassandra, purchases in Neo4j and
money in PostgreSQL. Only `check_out` relies on their being one database.
"""

from decimal import Decimal
from urllib.parse import urlsplit

import neo4j
import psycopg
import pymongo
import redis
from bson import Decimal128
from cassandra.cluster import Cluster
from psycopg.types.json import Jsonb

CART_SECONDS = 3600
VIEW_SECONDS = 30 * 86_400


class Shop:
    def __init__(self, urls):
        self.redis = redis.from_url(urls["redis"], decode_responses=True)
        self.mongo = pymongo.MongoClient(urls["mongodb"])
        self.neo4j = neo4j.GraphDatabase.driver(urls["bolt"])
        self.postgres = psycopg.connect(urls["postgresql"], autocommit=True)
        node = urlsplit(urls["cassandra"])
        self.cassandra = Cluster([node.hostname], port=node.port).connect("main")

        self.mongo.main.create_collection("orders")
        self.postgres.execute(
            "CREATE TABLE accounts (id text PRIMARY KEY, balance numeric(9,2) CHECK (balance >= 0))"
        )
        self.cassandra.execute(
            "CREATE TABLE page_views (product text, at timeuuid, customer text,"
            " PRIMARY KEY (product, at))"
        )

    def close(self):
        for client in (self.redis, self.mongo, self.neo4j, self.postgres):
            client.close()
        self.cassandra.cluster.shutdown()

    def stock(self, product, price):
        self.mongo.main.products.insert_one({"_id": product, "price": Decimal128(price)})

    def open_account(self, customer, balance):
        self.postgres.execute("INSERT INTO accounts VALUES (%s, %s)", [customer, balance])

    def view(self, customer, product):
        self.cassandra.execute(
            "INSERT INTO page_views (product, at, customer) VALUES (%s, now(), %s) USING TTL %s",
            [product, customer, VIEW_SECONDS],
        )

    def add_to_cart(self, customer, product, quantity):
        cart = f"cart:{customer}"
        self.redis.pipeline().hincrby(cart, product, quantity).expire(cart, CART_SECONDS).execute()

    def check_out(self, customer):
        """The order, a document, and its payment, a row, commit together or not at all."""
        cart = self.redis.hgetall(f"cart:{customer}")
        lines, total = [], Decimal(0)
        for product in self.mongo.main.products.find({"_id": {"$in": list(cart)}}):
            lines.append({"product": product["_id"], "quantity": int(cart[product["_id"]])})
            total += product["price"].to_decimal() * lines[-1]["quantity"]

        with self.postgres.transaction():
            self.postgres.execute(
                "INSERT INTO orders (customer, total, lines) VALUES (%s, %s, %s)",
                [customer, total, Jsonb(lines)],
            )
            self.postgres.execute(
                "UPDATE accounts SET balance = balance - %s WHERE id = %s", [total, customer]
            )

        self.redis.delete(f"cart:{customer}")
        self.neo4j.execute_query(
            """MERGE (c:Customer {id: $customer}) WITH c UNWIND $products AS product
               MERGE (p:Product {id: product}) MERGE (c)-[:BOUGHT]->(p)""",
            customer=customer,
            products=list(cart),
        )
        return total

    def also_bought(self, product):
        found = self.neo4j.execute_query(
            """MATCH (:Product {id: $product})<-[:BOUGHT]-()-[:BOUGHT]->(other)
               RETURN other.id AS id, count(*) AS buyers ORDER BY buyers DESC, id""",
            product=product,
        )
        return [record["id"] for record in found.records]
