"""Five-model checkouts, alone and while SQL scans the orders that they add to, without a pause.

Two tills each check out as fast as they can. Every answer of SQL must have all the checkouts that
were acknowledged before it was asked for, and must show the orders and the accounts at one moment.
Served, a checkout is a script for the HTTP API, where one transaction can span the languages, and
SQL comes through psycopg.
"""

import http.client
import json
import statistics
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from multiprocessing import get_context

import psycopg
import redis

import facetdb
from benchmarks import shop
from benchmarks.harness import Bar, Line, agree, duration
from benchmarks.shop import ACCOUNTS, BALANCE, PRICE
from tests.servers import facetdb_server

TILLS, CARTS_AT_ONCE, KEPT = 2, 500, 0.7
SCAN = """
    SELECT status, count(*), max(_id), sum(total), (SELECT sum(balance) FROM accounts)
    FROM orders GROUP BY status"""
SCRIPT = """
BEGIN;
DEL cart:{id}
db.orders.insertOne({order})
\\cql INSERT INTO visits (who, id, kind) VALUES ({who}, {id}, 'buy');
MATCH (c:Customer {{n: {who}}}), (p:Product {{n: {what}}}) CREATE (c)-[:BOUGHT {{qty: 1}}]->(p);
UPDATE accounts SET balance = balance - {price} WHERE id = {who};
COMMIT;
"""


class Ledger:
    """How many checkouts each till has had acknowledged. Another process can read it."""

    def __init__(self, size):
        self.size, self.counts = size, get_context("spawn").RawArray("q", TILLS)

    def order_id(self, till, number):
        return self.size + number * TILLS + till

    def scan(self, ask, seconds):
        """The time of each query, of which there is at least one."""
        times, end = [], time.perf_counter() + seconds
        while not times or time.perf_counter() < end:
            acknowledged, start = list(self.counts), time.perf_counter()
            rows = ask(SCAN).fetchall()
            times.append(time.perf_counter() - start)
            self._verify(rows, acknowledged)
        return times

    def _verify(self, rows, acknowledged):
        seen = {status: (count, last) for status, count, last, *_ in rows}
        for till, least in enumerate(acknowledged):
            count, last = seen.get(f"till {till}", (0, self.order_id(till, -1)))
            if count < least or last != self.order_id(till, count - 1):
                raise SystemExit(f"SQL is stale: after {acknowledged} checkouts it saw {seen}")
        paid = ACCOUNTS * BALANCE - rows[0][-1]
        agree({"orders": sum(row[1] for row in rows) - self.size, "payments": paid / PRICE})


class Remote:
    """`shop.Shop`, through a server."""

    def __init__(self, server):
        self.keys, self.port = redis.from_url(server.url), server.ports["http"]
        self.own = threading.local()

    def fill_carts(self, ids):
        self.keys.mset({f"cart:{id}": "tea" for id in ids})

    def checkout(self, order, who, what):
        if not hasattr(self.own, "link"):
            self.own.link = http.client.HTTPConnection("127.0.0.1", self.port)
        given = {"id": order["_id"], "order": json.dumps(order), "who": who, "what": what}
        body = json.dumps({"text": SCRIPT.format(**given, price=PRICE)})
        self.own.link.request("POST", "/api/query", body, {"Content-Type": "application/json"})
        with closing(self.own.link.getresponse()) as reply:
            if "error" in (answer := json.load(reply)):
                raise SystemExit(f"a checkout failed: {answer}")


def run(folder, scale):
    path, ledger = folder / "shop.facet", Ledger(int(1_000_000 * scale))
    compare = partial(_compare, ledger, path, *((5, 4) if scale >= 1 else (2, max(4 * scale, 0.2))))
    with facetdb.open(path) as db:
        db.collection("orders").insert_many(shop.orders(0, ledger.size))
        store = shop.Shop(db)
        db.cql("CREATE TABLE visits (who int, id bigint, kind text, PRIMARY KEY (who, id))")
        for label in "Customer", "Product":
            db.cypher(f"CREATE CONSTRAINT FOR (x:{label}) REQUIRE x.n IS UNIQUE")
        yield from compare("SQL on another thread", store, partial(ledger.scan, db.sql))
        with ProcessPoolExecutor(1, get_context("spawn"), _open, (ledger, path)) as other:
            yield from compare(
                "SQL in another process",
                store,
                lambda seconds: other.submit(_scan, seconds).result(),
            )
    with (
        facetdb_server(path, "--log-level=error") as server,
        psycopg.connect(server.postgres_url, autocommit=True) as sql,
    ):
        yield from compare("served", Remote(server), partial(ledger.scan, sql.execute))
    with facetdb.open(path) as db:
        counted = "SELECT (SELECT count(*) FROM activity) + (SELECT count(*) FROM visits), count(*)"
        found = db.sql(f"{counted} FROM graph.BOUGHT").fetchone()
        agree({"events and edges": found, "checkouts": (sum(ledger.counts),) * 2})


def _open(ledger, path):
    global _scanning
    _scanning = partial(ledger.scan, facetdb.open(path).sql)


def _scan(seconds):
    return _scanning(seconds)


def _compare(ledger, path, rounds, seconds, work, store, scan):
    """Rates are over all the rounds, so that the mirror's rare rewrites count."""
    stop, wal = threading.Event(), 0
    alone, beside, queries = [], [], []

    def counted(wait):
        before, start = sum(ledger.counts), time.perf_counter()
        wait()
        return sum(ledger.counts) - before, time.perf_counter() - start

    # The first of each loads its languages, and builds the mirror or defines the edge's type.
    _check_out(ledger, store, 0, next(shop.orders(0, 1)))
    scan(0)
    with ThreadPoolExecutor(TILLS) as threads:
        tills = [threads.submit(_sell, ledger, store, till, stop) for till in range(TILLS)]
        try:
            scan(seconds / 4)
            for _ in range(rounds):
                alone.append(counted(lambda: time.sleep(seconds)))
                scan(0)  # It reads what was written in the pause, which is no part of scanning.
                beside.append(counted(lambda: queries.extend(scan(2 * seconds))))
                wal = max(wal, path.with_name(f"{path.name}-wal").stat().st_size)
        finally:
            stop.set()
        for till in tills:
            till.result()
    free, busy = (sum(n for n, _ in each) / sum(s for _, s in each) for each in (alone, beside))
    yield Line(
        f"checkouts, {work}",
        f"{busy:,.0f}/s",
        f"alone {free:,.0f}/s",
        f"{busy / free:.0%} kept",
        f"{KEPT:.0%}",
        busy >= KEPT * free,
        Bar("no SQL", busy / free, KEPT),
    )
    usual, longest = duration(statistics.median(queries)), duration(max(queries))
    yield Line(f"  its {len(queries):,} scans, none stale", f"{usual}, at most {longest}")
    yield Line("  the WAL after a round", f"at most {wal / 1e6:,.0f} MB")


def _sell(ledger, store, till, stop):
    while True:
        first = ledger.counts[till]
        store.fill_carts(ledger.order_id(till, n) for n in range(first, first + CARTS_AT_ONCE))
        for order in shop.orders(ledger.order_id(till, first), CARTS_AT_ONCE):
            if stop.is_set():
                return
            _check_out(ledger, store, till, order)


def _check_out(ledger, store, till, order):
    """The tills have different customers, so they never conflict."""
    order |= {"_id": ledger.order_id(till, ledger.counts[till]), "status": f"till {till}"}
    who = order["customer"] % (ACCOUNTS // TILLS) * TILLS + till
    store.checkout(order, who, order["lines"][0]["sku"] % ACCOUNTS)
    ledger.counts[till] += 1
