"""Generated data, the same for every contender, and a checkout over five models."""

import random
from decimal import Decimal

COUNTRIES = ["BR", "CN", "DE", "FR", "GB", "IN", "JP", "KE", "MX", "NG", "SE", "US"]
STATUSES = ["new", "paid", "shipped", "returned"]
CUSTOMERS = 10_000
ACCOUNTS, BALANCE, PRICE = 1000, Decimal(100_000), Decimal("42.50")


def orders(first, count):
    """Nested orders of about 330 bytes in BSON."""
    draw = random.Random(first).random  # Quicker than `randrange`, and millions are made.
    for number in range(first, first + count):
        lines = [
            {
                "sku": int(draw() * 5000),
                "qty": int(draw() * 9) + 1,
                "price": int(draw() * 9999) / 100,
            }
            for _ in range(3)
        ]
        country = COUNTRIES[int(draw() * len(COUNTRIES))]
        yield {
            "_id": number,
            "customer": int(draw() * CUSTOMERS),
            "status": STATUSES[int(draw() * len(STATUSES))],
            "total": round(sum(line["qty"] * line["price"] for line in lines), 2),
            "address": {"country": country, "zip": f"{int(draw() * 99_999):05}"},
            "lines": lines,
        }


class Shop:
    def __init__(self, db):
        self.db = db
        db.sql("CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance DECIMAL(12,2))")
        db.sql("INSERT INTO accounts SELECT range, ? FROM range(?)", [BALANCE, ACCOUNTS])
        db.create_wide("activity", {"event": {}})
        with db.transaction() as tx:
            self.customers = [tx.graph.add_node("Customer", {"n": n}) for n in range(ACCOUNTS)]
            self.products = [tx.graph.add_node("Product", {"n": n}) for n in range(ACCOUNTS)]

    def fill_carts(self, ids):
        self.db.keys.mset({f"cart:{id}": "tea" for id in ids})

    def checkout(self, order, who, what):
        with self.db.transaction() as tx:
            tx.keys.delete(f"cart:{order['_id']}")
            tx.collection("orders").insert_one(order)
            tx.wide("activity").put(f"{who}:{order['_id']}", {"event:kind": "buy"})
            tx.graph.add_edge(self.customers[who], "BOUGHT", self.products[what], {"qty": 1})
            tx.sql("UPDATE accounts SET balance = balance - ? WHERE id = ?", [PRICE, who])

    def totals(self):
        counted = ["kv.strings", "orders", "activity", "graph.BOUGHT"]
        counts = [self.db.sql(f"SELECT count(*) FROM {name}").fetchone()[0] for name in counted]
        return *counts, self.db.sql("SELECT sum(balance) FROM accounts").fetchone()[0]
