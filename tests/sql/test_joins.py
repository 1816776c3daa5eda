"""Joins that keys and indexes narrow: they do not scan, and they answer as plain DuckDB does."""

import random

import duckdb
import pytest
from bson import ObjectId

SHOP = """
    CREATE TABLE customers (id INT PRIMARY KEY, name TEXT UNIQUE);
    CREATE TABLE orders (id INT PRIMARY KEY, customer INT REFERENCES customers);
    CREATE TABLE lines (order_id INT REFERENCES orders, line INT, PRIMARY KEY (order_id, line));
    INSERT INTO customers SELECT range, 'c' || range FROM range(50);
    INSERT INTO orders SELECT range, range % 50 FROM range(100);
    INSERT INTO lines SELECT range // 3, range % 3 FROM range(300)
"""


def fetched(db, sql, params=None):
    plan = db.sql(f"EXPLAIN {sql}", params)
    return {
        table: int(detail.split()[0]) if "fetched" in detail else path
        for table, path, detail in plan
    }


@pytest.mark.parametrize(
    "sql",
    [
        "FROM customers c JOIN orders o ON o.customer = c.id JOIN lines ON order_id = o.id "
        "WHERE name = 'c7'",
        "FROM lines l, orders o, customers c "
        "WHERE l.order_id = o.id AND c.id = customer AND c.id = 7",
        "FROM customers c LEFT JOIN orders o ON o.customer = c.id "
        "LEFT JOIN lines l ON l.order_id = o.id WHERE c.id = 7",
        "SELECT (SELECT count(*) FROM orders o JOIN lines l ON l.order_id = o.id "
        "WHERE o.customer = c.id) FROM customers c WHERE c.id = 7",
        "FROM lines WHERE order_id IN (SELECT o.id FROM orders o WHERE EXISTS "
        "(SELECT 1 FROM customers c WHERE c.id = o.customer AND c.name = 'c7'))",
        "DELETE FROM lines l USING orders o, customers c "
        "WHERE l.order_id = o.id AND o.customer = c.id AND c.name = 'c7'",
    ],
)
def test_a_join_from_one_row_reads_only_the_rows_that_it_meets(db, sql):
    db.sql(SHOP)
    assert fetched(db, sql) == {"customers": 1, "orders": 2, "lines": 6}


def test_a_join_narrows_across_models(db):
    db.sql(SHOP)
    note = ObjectId()
    db.collection("notes").insert_many([{"_id": note, "about": 7}, {"about": 8}, {"about": 9}])
    db.collection("notes").create_index("about")
    sql = "SELECT name FROM notes n JOIN customers c ON c.id = n.about WHERE "
    assert fetched(db, sql + "n._id = ?", [note.binary.hex()]) == {"notes": 1, "customers": 1}
    assert fetched(db, sql + "c.id = ANY(?)", [[7, 8]]) == {"notes": 2, "customers": 2}
    assert db.sql(sql + "n._id = ?", [note]).fetchall() == [("c7",)]


def test_the_side_that_an_outer_join_keeps_is_not_narrowed(db):
    db.sql(SHOP)
    sql = "FROM orders o LEFT JOIN customers c ON c.id = o.customer AND c.id = 7"
    assert fetched(db, sql) == {"customers": 1, "orders": "scan"}
    assert len(db.sql(sql).fetchall()) == 100


def query(draw):
    def column(alias):
        return f"{alias}.{draw.choice(['id', 'n', 'm'])}"

    def condition(aliases, own=None):
        one = column(own or draw.choice(aliases))
        if draw.random() < 0.4:
            return f"{one} {draw.choice(['=', '=', '<', '<>'])} {draw.randrange(6)}"
        return (
            f"{one} = {column(draw.choice(aliases))}" if draw.random() < 0.9 else f"{one} IS NULL"
        )

    def conditions(aliases, own=None):
        return " AND ".join(condition(aliases, own) for _ in range(draw.randint(1, 2)))

    aliases, text = ["x"], f"FROM {draw.choice('abc')} x"
    for alias in ["y", "z"][: draw.randint(0, 2)]:
        kind = draw.choice(["", "", "LEFT", "LEFT", "RIGHT", "FULL"])
        how = (
            "USING (n)"
            if alias == "y" and draw.random() < 0.2
            else f"ON {conditions(aliases, alias)}"
        )
        text, aliases = f"{text} {kind} JOIN {draw.choice('abc')} {alias} {how}", [*aliases, alias]
    inner = f"FROM {draw.choice('abc')} s WHERE {conditions(aliases, 's')}"
    subquery = draw.choice(
        [
            "true",
            f"{draw.choice(['', 'NOT'])} EXISTS (SELECT 1 {inner})",
            f"EXISTS (SELECT count(*) {inner})",
            f"{column('x')} {draw.choice(['', 'NOT'])} IN (SELECT {column('s')} {inner})",
            f"(SELECT count(*) {inner}) < 2",
        ]
    )
    return f"{text} WHERE {conditions(aliases)} AND {subquery}"


@pytest.mark.parametrize("seed", range(2))
def test_no_narrowed_join_changes_an_answer(db, seed):
    draw, peer, narrowed = random.Random(seed), duckdb.connect(), 0
    for name in "abc":
        cells = [*range(6), "NULL"]
        rows = (
            f"({id}, {draw.choice(cells)}, {draw.choice(cells)})" for id in draw.sample(range(8), 6)
        )
        setup = f"CREATE TABLE {name} (id INT PRIMARY KEY, n INT, m INT); "
        setup += f"INSERT INTO {name} VALUES {', '.join(rows)}"
        peer.execute(setup)
        db.sql(f"{setup}; CREATE INDEX ON {name} (n); CREATE INDEX ON {name} (m, n)")
    for _ in range(120):
        sql = query(draw)
        assert sorted(map(repr, db.sql(sql))) == sorted(map(repr, peer.sql(sql).fetchall())), sql
        narrowed += sum(type(how) is int for how in fetched(db, sql).values()) > 1
    assert narrowed > 10
