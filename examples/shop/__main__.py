"""A small shop that uses five stock drivers against one `facetdb serve`, and one SQL report.

    pip install ".[postgres,cassandra,neo4j]"
    python examples/shop

`stores.py` is the application, written as if for five servers. `report.sql` reads what it wrote.
"""

import re
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from decimal import Decimal
from itertools import islice
from pathlib import Path

import psycopg
from stores import Shop

PROTOCOLS = ["redis", "mongo", "bolt", "cql", "postgres"]
PRICES = {"tea": "4.50", "cups": "12.00", "honey": "7.25", "lemons": "1.10"}
BALANCES = {"c1": "50.00", "c2": "30.00", "c3": "5.00"}
VISITS = [
    ("c1", {"tea": 2, "cups": 1}),
    ("c2", {"tea": 1, "honey": 2}),
    ("c3", {"cups": 1, "lemons": 3}),
    ("c1", {"honey": 1, "tea": 1}),
]


@contextmanager
def served(database):
    """Gives the URLs by their schemes. The ports are free ones, as the usual may be taken."""
    command = [sys.executable, "-m", "facetdb", "serve", database]
    command += [f"--{protocol}-port=0" for protocol in PROTOCOLS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            urls = filter(None, (re.search(r"(\w+)://\S+", line) for line in server.stdout))
            yield {url[1]: url[0] for url in islice(urls, len(PROTOCOLS))}
        finally:
            server.terminate()


def trade(shop):
    for product, price in PRICES.items():
        shop.stock(product, Decimal(price))
    for customer, balance in BALANCES.items():
        shop.open_account(customer, Decimal(balance))

    for customer, wanted in VISITS:
        for product, quantity in wanted.items():
            shop.view(customer, product)
            shop.add_to_cart(customer, product, quantity)
        try:
            print(f"{customer} pays {shop.check_out(customer)}")
        except psycopg.errors.CheckViolation:
            print(f"{customer} cannot pay, so there is no order, and the cart stays")
    print("Those who bought tea also bought:", ", ".join(shop.also_bought("tea")))


def report(url):
    with psycopg.connect(url) as connection:
        rows = connection.execute(Path(__file__).with_name("report.sql").read_text())
        for row in [[column.name for column in rows.description], *rows]:
            print("".join(f"{value!s:>10}" for value in row))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, served(f"{folder}/shop.facet") as urls:
        with closing(Shop(urls)) as shop:
            trade(shop)
        report(urls["postgresql"])
