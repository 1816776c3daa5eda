"""`facetdb demo`: a shop that keeps each kind of data in the model that suits it."""

from __future__ import annotations

import random
import shlex
import textwrap
from decimal import Decimal
from typing import Any

import facetdb
from facetdb.cli.output import table_lines

CUSTOMERS, PAST_ORDERS = 200, 3000
_COUNTRIES = ["Brazil", "Germany", "India", "Japan", "Kenya", "Mexico"]
_PRICES = {
    "coffee": Decimal("12.50"),
    "grinder": Decimal("49.00"),
    "kettle": Decimal("34.90"),
    "mug": Decimal("7.25"),
    "tea": Decimal("4.80"),
}

STATE = """
    SELECT (SELECT count(*) FROM kv.hashes WHERE key = 'cart:' || $id)   AS "cart (keys)",
           (SELECT count(*) FROM orders WHERE customer = $id)            AS "orders (documents)",
           (SELECT count(*) FROM activity WHERE row = $id)               AS "events (wide)",
           (SELECT count(*) FROM graph.BOUGHT b JOIN graph.Customer c
             ON c._id = b._from WHERE c.id = $id)                        AS "bought (graph)",
           (SELECT balance FROM accounts WHERE id = $id)                 AS "balance (table)"
"""

QUESTION = """
    WITH carts AS (SELECT key, sum(value::INT) AS items FROM kv.hashes GROUP BY key),
         spend AS (SELECT customer, sum(total) AS spent FROM orders GROUP BY customer),
         views AS (SELECT row, count(*) AS pages FROM activity WHERE family = 'view' GROUP BY row)
    SELECT c.id, c.country, carts.items AS in_cart, views.pages, spend.spent, accounts.balance
    FROM graph.Customer c
    JOIN carts    ON carts.key = 'cart:' || c.id
    JOIN spend    ON spend.customer = c.id
    JOIN views    ON views.row = c.id
    JOIN accounts ON accounts.id = c.id
    ORDER BY spent DESC LIMIT 5
"""


class Declined(Exception):
    """The customer cannot pay."""


def checkout(tx: facetdb.Transaction, customer: str) -> Decimal:
    """Turn a cart into an order. The payment comes last, to leave the most to undo."""
    cart: Any = tx.keys.hgetall(f"cart:{customer}")
    tx.keys.delete(f"cart:{customer}")
    total = _record_order(tx, customer, {name.decode(): int(n) for name, n in cart.items()})
    tx.wide("activity").put(customer, {"buy:last": str(total)})
    paid = tx.sql(
        "UPDATE accounts SET balance = balance - ? WHERE id = ? AND balance >= ?",
        [total, customer, total],
    )
    if not paid.rowcount:
        raise Declined(f"{customer} cannot pay {total}")
    return total


def build(tx: facetdb.Transaction) -> None:
    if any(model not in ("keys", "rdf") for *_, model in tx.sql("SHOW TABLES")) or (
        tx.keys.dbsize() or tx.sql("SELECT 1 FROM rdf.quads LIMIT 1").rowcount
    ):
        raise facetdb.AlreadyExists("the demo needs an empty database; name a new one")
    draw = random.Random(7)
    customers = [f"C{number:03}" for number in range(1, CUSTOMERS + 1)]
    tx.sql("CREATE TABLE accounts (id TEXT PRIMARY KEY, balance DECIMAL(12,2) NOT NULL)")
    activity = tx.create_wide("activity", {"view": {}, "buy": {"max_versions": 10}})
    tx.collection("orders").create_index("customer")
    tx.graph.create_index("Customer", "id", unique=True)
    tx.graph.create_index("Product", "name", unique=True)
    for name, price in _PRICES.items():
        tx.graph.add_node("Product", {"name": name, "price": price})
    for customer in customers:
        balance = {"C001": 25_000, "C002": 500}.get(customer) or draw.randrange(100, 50_000)
        tx.sql("INSERT INTO accounts VALUES (?, ?)", [customer, Decimal(balance).scaleb(-2)])
        tx.graph.add_node("Customer", {"id": customer, "country": draw.choice(_COUNTRIES)})
        activity.put(customer, {f"view:/{name}": "1" for name in _basket(draw)})
        if customer in ("C001", "C002") or draw.random() < 0.3:
            tx.keys.hset(f"cart:{customer}", mapping=_basket(draw))
            tx.keys.expire(f"cart:{customer}", 30 * 86_400)
    for _ in range(PAST_ORDERS):
        _record_order(tx, draw.choice(customers), _basket(draw))


def run(db: facetdb.Database) -> None:
    db.run(build)
    print(
        f"Built a shop with {CUSTOMERS} customers and {PAST_ORDERS:,} orders: carts are keys, "
        "orders are documents,\nactivity is a wide table, purchases are a graph, "
        "and money is a table."
    )
    print("\n1. One checkout writes to all five models, in one transaction.\n")
    _attempt(db, "C001")
    print("\n2. A checkout that fails at its last step leaves nothing in any of them.\n")
    _attempt(db, "C002")
    print("\n3. One SQL query joins all five: who are the best customers with a cart still open?")
    print(textwrap.indent(textwrap.dedent(QUESTION), "   "))
    result = db.sql(QUESTION)
    _print_table(result.columns, result.fetchall())
    if db.name != ":memory:":
        print(f'\nThe shop is yours to query: facetdb sql {shlex.quote(db.name)} "SHOW TABLES"')
    else:
        print("\nTo keep the shop and query it yourself: facetdb demo shop.facet")


def _attempt(db: facetdb.Database, customer: str) -> None:
    before = db.sql(STATE, {"id": customer})
    try:
        outcome = f"Committed: {customer} paid {db.run(lambda tx: checkout(tx, customer))}."
    except Declined as reason:
        outcome = f"Rolled back: {reason}."
    after = db.sql(STATE, {"id": customer})
    rows = [("before", *before.fetchall()[0]), ("after", *after.fetchall()[0])]
    _print_table([customer, *before.columns], rows)
    print(f"   {outcome}")


def _record_order(tx: facetdb.Transaction, customer: str, basket: dict[str, int]) -> Decimal:
    lines = [{"product": p, "quantity": n, "price": _PRICES[p]} for p, n in basket.items()]
    total = sum((_PRICES[product] * n for product, n in basket.items()), Decimal(0))
    tx.collection("orders").insert_one({"customer": customer, "lines": lines, "total": total})
    [buyer] = tx.graph.nodes("Customer", id=customer)
    for name, quantity in basket.items():
        [product] = tx.graph.nodes("Product", name=name)
        tx.graph.add_edge(buyer.id, "BOUGHT", product.id, {"quantity": quantity})
    return total


def _basket(draw: random.Random) -> dict[Any, int]:
    return {name: draw.randint(1, 2) for name in draw.sample(list(_PRICES), draw.randint(2, 3))}


def _print_table(names: list[str], rows: list[tuple[Any, ...]]) -> None:
    for line in table_lines(names, rows):
        print(f"   {line}")
