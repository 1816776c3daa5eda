"""Loading, reading and committing records: against ArcadeDB, with plain apsw as the floor.

Every commit is synced to the disk by all three. ArcadeDB is used through its record API, which is
quicker than its SQL, and its JVM is warmed by rounds that are not counted.
"""

import json
import random

import arcadedb_embedded
import jpype
from arcadedb_embedded.jvm import start_jvm

import facetdb
from benchmarks import shop
from benchmarks.harness import agree, faster, plain_sqlite, race
from benchmarks.shop import ACCOUNTS, BALANCE, PRICE


class Facet:
    def __init__(self, folder):
        self.db = facetdb.open(folder / "shop.facet")
        self.orders = self.db.collection("orders")

    def load(self, name, orders):
        return len(self.db.collection(name).insert_many(orders).inserted_ids)

    def read(self, id):
        return self.orders.find_one({"_id": id})

    def insert(self, order):
        self.orders.insert_one(order)

    def open_shop(self, carts):
        self.shop = shop.Shop(self.db)
        self.shop.fill_carts(carts)
        self.checkout, self.totals = self.shop.checkout, self.shop.totals


class Arcade:
    def __init__(self, folder):
        quiet = folder / "logging.properties"
        quiet.write_text("handlers = java.util.logging.ConsoleHandler\n.level = SEVERE\n")
        if not jpype.isJVMStarted():
            start_jvm(jvm_args=[f"-Djava.util.logging.config.file={quiet}"])
        self.db = arcadedb_embedded.create_database(str(folder / "arcade"))
        self.db.set_wal_flush("yes_nometadata")

    def define(self, name, key, kind):
        self.db.command("sql", f"CREATE DOCUMENT TYPE {name}")
        self.db.command("sql", f"CREATE PROPERTY {name}.`{key}` {kind}")
        self.db.command("sql", f"CREATE INDEX ON {name} (`{key}`) UNIQUE")

    def load(self, name, orders):
        self.define(name, "_id", "LONG")
        return self.db.insert_many(name, orders)

    def read(self, id):
        return self.db.lookup_by_key("orders", ["_id"], [id]).to_dict()

    def insert(self, order):
        with self.db.transaction():
            self.save(self.db.new_document("orders"), order)

    def save(self, record, fields):
        for name, value in fields.items():
            record.set(name, value)
        return record.save()

    def open_shop(self, carts):
        self.define("accounts", "id", "LONG")
        self.define("carts", "name", "STRING")
        self.define("activity", "name", "STRING")
        for kind in ["VERTEX TYPE Customer", "VERTEX TYPE Product", "EDGE TYPE BOUGHT"]:
            self.db.command("sql", f"CREATE {kind}")
        self.db.insert_many("carts", ({"name": f"cart:{id}", "value": "tea"} for id in carts))
        with self.db.transaction():
            for n in range(ACCOUNTS):
                self.save(self.db.new_document("accounts"), {"id": n, "balance": BALANCE})
            self.customers, self.products = (
                [self.save(self.db.new_vertex(kind), {"n": n}) for n in range(ACCOUNTS)]
                for kind in ("Customer", "Product")
            )

    def checkout(self, order, who, what):
        db = self.db
        with db.transaction():
            db.lookup_by_key("carts", ["name"], [f"cart:{order['_id']}"]).delete()
            self.save(db.new_document("orders"), order)
            self.save(db.new_document("activity"), {"name": f"{who}:{order['_id']}", "kind": "buy"})
            self.customers[who].new_edge("BOUGHT", self.products[what], qty=1)
            account = db.lookup_by_key("accounts", ["id"], [who]).modify()
            self.save(account, {"balance": account.get("balance") - PRICE})

    def totals(self):
        counts = map(self.db.count_type, ["carts", "orders", "activity", "BOUGHT"])
        balances = self.db.query("sql", "SELECT balance FROM accounts")
        return *counts, sum(row.get("balance") for row in balances)


class Plain:
    """JSON in a rowid table: what SQLite costs with no database built on it."""

    def __init__(self, folder):
        self.db = plain_sqlite(folder / "plain.sqlite")

    def load(self, name, orders):
        with self.db:
            self.db.execute(f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, body TEXT)")
            rows = ((order["_id"], json.dumps(order)) for order in orders)
            self.db.executemany(f"INSERT INTO {name} VALUES (?, ?)", rows)
        return len(orders)

    def read(self, id):
        return json.loads(self.db.execute("SELECT body FROM orders WHERE id = ?", (id,)).get)

    def insert(self, order):
        self.db.execute("INSERT INTO orders VALUES (?, ?)", (order["_id"], json.dumps(order)))


def run(folder, scale):
    everyone = {"FacetDB": Facet(folder), "ArcadeDB": Arcade(folder), "apsw": Plain(folder)}
    databases = {name: everyone[name] for name in ("FacetDB", "ArcadeDB")}
    size, calls, rounds = int(200_000 * scale), max(10, int(500 * scale)), 40

    def each(contenders, work, rounds, warm_up):
        turns = {name: lambda n, one=one: work(one, n) for name, one in contenders.items()}
        return race(turns, rounds, warm_up)

    orders = list(shop.orders(0, size))
    names = ["warm_up", "first", "second", "orders"]
    seconds = each(everyone, lambda one, n: one.load(names[n], orders), 3, 1)
    yield faster(f"load {size:,} nested orders", seconds, "ArcadeDB", 2)
    orders.clear()

    ids = [random.Random(n).choices(range(size), k=calls * 4) for n in range(rounds)]
    seconds = each(
        everyone, lambda one, n: [one.read(id) for id in ids[n]], rounds // 2, rounds // 2
    )
    yield faster("document by _id", seconds, "ArcadeDB", 2, calls * 4)

    batches = [list(shop.orders(size + n * calls, calls)) for n in range(rounds * 2)]
    seconds = each(
        everyone, lambda one, n: [*map(one.insert, batches[n])], rounds // 2, rounds // 2
    )
    yield faster("durable single insert", seconds, "ArcadeDB", 1.5, calls)

    def check_out(one, number):
        for order in batches[rounds + number]:
            one.checkout(order, order["customer"] % ACCOUNTS, order["lines"][0]["sku"] % ACCOUNTS)

    for one in databases.values():
        one.open_shop([order["_id"] for batch in batches[rounds - 1 :] for order in batch])
    seconds = each(databases, check_out, rounds // 2, rounds // 2)
    agree({name: one.totals() for name, one in databases.items()})
    yield faster("five-model checkout", seconds, "ArcadeDB", 1.5, calls)
    for one in everyone.values():
        one.db.close()
