"""SQL over documents, against DuckDB on Parquet files that it wrote itself from the same data."""

import json
import random
import statistics
import time

import duckdb

import facetdb
from benchmarks import shop
from benchmarks.harness import agree, race, within

QUERIES = {
    "group-by": """
        SELECT status, count(*), sum(total) FROM orders GROUP BY ALL ORDER BY ALL""",
    "join": """
        SELECT c.segment, count(*), sum(o.total)
        FROM orders o JOIN customers c ON c.id = o.customer GROUP BY ALL ORDER BY ALL""",
}
CUSTOMERS = f"SELECT range AS id, 'segment ' || range % 7 AS segment FROM range({shop.CUSTOMERS})"
UPDATES = 1000


def run(folder, scale):
    size = int(1_000_000 * scale)
    with facetdb.open(folder / "shop.facet") as db, duckdb.connect() as peer:
        db.collection("orders").insert_many(shop.orders(0, size))
        db.sql(f"CREATE TABLE customers AS {CUSTOMERS}")
        with (folder / "orders.json").open("w") as file:
            file.writelines(json.dumps(order) + "\n" for order in shop.orders(0, size))
        peer.execute("SET parquet_metadata_cache = true")
        peer.execute("CREATE TABLE truth AS FROM read_json(?)", [str(folder / "orders.json")])
        for name, source in [("orders", "FROM truth"), ("customers", CUSTOMERS)]:
            peer.sql(source).write_parquet(str(folder / f"{name}.parquet"))
            peer.read_parquet(str(folder / f"{name}.parquet")).create_view(name)

        for name, sql in QUERIES.items():
            contenders = {
                "FacetDB": lambda _, sql=sql: to_cents(db.sql(sql).fetchall()),
                "DuckDB": lambda _, sql=sql: to_cents(peer.execute(sql).fetchall()),
            }
            seconds = race(contenders, rounds=31, warm_up=3)
            yield within(f"{name}, {size:,} documents", seconds, "DuckDB", 2, plus=0.005)

        for name, sql in QUERIES.items():
            rounds = [_after_updates(db, peer, sql, size, f"{name} {n}") for n in range(7)]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            seconds = {"FacetDB": ours, "DuckDB": theirs}
            yield within(f"{name}, first after {UPDATES:,} updates", seconds, "DuckDB", 4)


def _after_updates(db, peer, sql, size, seed):
    """The updates of earlier rounds stay, so that the mirror's backlog grows as it would in use."""
    ids = random.Random(seed).sample(range(size), min(size, UPDATES))
    for id in ids:
        db.collection("orders").update_one({"_id": id}, {"$set": {"status": "lost", "total": 1.5}})
    start = time.perf_counter()
    answer = db.sql(sql).fetchall()
    middle = time.perf_counter()
    peer.execute(sql).fetchall()
    end = time.perf_counter()
    peer.execute("UPDATE truth SET status = 'lost', total = 1.5 WHERE _id IN ?", [ids])
    truth = peer.execute(sql.replace("orders", "truth")).fetchall()
    agree({"FacetDB": to_cents(answer), "DuckDB": to_cents(truth)})
    return middle - start, end - middle


def to_cents(rows):
    """Floats are summed in no fixed order, so only the cents can be compared."""
    return [(*row[:-1], round(row[-1], 2)) for row in rows]
