"""What the policy costs a user, beside the owner, and beside a database that has no policy."""

import random

import facetdb
from benchmarks import shop
from benchmarks.analytics import CUSTOMERS, QUERIES, to_cents
from benchmarks.harness import race, within

CALLS = 500
POINTS = {
    "key": lambda db, n: db.keys.get(f"key {n}"),
    "document": lambda db, n: db.collection("some").find_one({"_id": n}),
    "wide row": lambda db, n: db.wide("cells").row(str(n)),
    "CQL row": lambda db, n: db.cql("SELECT v FROM pairs WHERE k = ?", [n]).fetchall(),
    "node": lambda db, n: db.cypher("MATCH (n:N {k: $k}) RETURN n.v", {"k": n}).fetchall(),
    "table row": lambda db, n: db.sql("SELECT v FROM rows WHERE k = ?", [n]).fetchall(),
    "set a key": lambda db, n: db.keys.set(f"key {n}", n),
    "update a row": lambda db, n: db.sql("UPDATE rows SET v = k WHERE k = ?", [n]).rowcount,
}
PARTS = {"key": "KEYS 'key *'", "set a key": "KEYS 'key *'", "wide row": "cells.f"}


def run(folder, scale):
    with facetdb.open(folder / "shop.facet") as db, facetdb.open(folder / "free.facet") as free:
        count = max(int(10_000 * scale), 100)
        for each in (db, free):
            _fill(each, count)
        db.sql(f"""
            CREATE USER ana; GRANT ALL ON ALL SCHEMAS TO ana; GRANT LABEL 'staff' TO ana;
            CREATE USER bo; GRANT ALL ON {", ".join(PARTS.values())} TO bo
        """)
        ana, bo = db.as_user("ana"), db.as_user("bo")
        numbers = random.Random(0).choices(range(count), k=max(int(CALLS * scale), 20))
        works = [(name, call, ana) for name, call in POINTS.items()]
        works += [(f"{name}, granted {part}", POINTS[name], bo) for name, part in PARTS.items()]
        for name, call, user in works:
            contenders = {
                who: lambda _, each=each, call=call: [call(each, number) for number in numbers]
                for who, each in [("user", user), ("the owner", db), ("no policy", free)]
            }
            yield _line(name, race(contenders, rounds=41, warm_up=3), 1.1, len(numbers))

        size = int(1_000_000 * scale)
        labelled = (order | {"visibility": "staff"} for order in shop.orders(0, size))
        db.collection("orders").insert_many(labelled)
        db.sql(f"CREATE TABLE customers AS {CUSTOMERS}")
        db.sql("LABEL orders.lines AS 'pci'; LABEL orders BY visibility")
        for name, sql in QUERIES.items():
            contenders = {
                who: lambda _, each=each, sql=sql: to_cents(each.sql(sql).fetchall())
                for who, each in [("user", ana), ("the owner", db)]
            }
            times = race(contenders, rounds=31, warm_up=3)
            yield _line(f"{name}, {size:,} labelled documents", times, 1.5, 1)


def _fill(db, count):
    db.create_wide("cells", {"f": {}})
    db.cql("CREATE TABLE pairs (k int PRIMARY KEY, v int)")
    db.sql("CREATE TABLE rows (k INT PRIMARY KEY, v INT)")
    db.cypher("CREATE CONSTRAINT FOR (n:N) REQUIRE n.k IS UNIQUE")
    with db.transaction() as tx:
        for n in range(count):
            tx.keys.set(f"key {n}", n)
            tx.collection("some").insert_one({"_id": n, "v": n})
            tx.wide("cells").put(str(n), {"f:v": str(n)})
            tx.cql("INSERT INTO pairs (k, v) VALUES (?, ?)", [n, n])
            tx.graph.add_node("N", {"k": n, "v": n})
            tx.sql("INSERT INTO rows VALUES (?, ?)", [n, n])


def _line(work, seconds, most, calls):
    """The ratio is to the last of the contenders."""
    return within(work, seconds, [*seconds][-1], most, calls)
