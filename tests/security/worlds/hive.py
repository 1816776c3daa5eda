"""Hive tables with hidden columns, rows and partitions, and hidden text that does not parse."""

import shutil
import tempfile
import weakref
from functools import partial
from pathlib import Path

from tests.security import worlds
from tests.security.worlds import SECRET
from tests.warehouse import making

SHOWN_LABELS = [None, "open", "open|pci"]
HIDDEN_LABELS = ["pci", "open&pci", "open|"]


def build(db, shown, hidden):
    spare = Path(tempfile.mkdtemp()).resolve()
    weakref.finalize(db, shutil.rmtree, spare)
    home = making.settle(db, spare)
    db.sql(
        """
        CREATE TABLE sales (id INT, n INT, card STRING, vis STRING) PARTITIONED BY (city STRING)
            STORED AS PARQUET;
        CREATE TABLE notes (n INT, body STRING, vis STRING) CLUSTERED BY (n) INTO 2 BUCKETS;
        CREATE TABLE logs (n INT, pin INT, vis STRING)
            ROW FORMAT DELIMITED FIELDS TERMINATED BY ',';
        CREATE TABLE vault (code STRING)
        """,
        dialect="hive",
    )
    sales, notes, lines = [], [], []
    for number in range(8):
        label = shown.choice(SHOWN_LABELS)
        card = hidden.text() if hidden.maybe() else None
        sales += [[number, shown.randrange(4), card, label, shown.choice("ab")], *_sales(hidden)]
        notes += [[number % 4, "seen", label]]
        notes += [[hidden.randrange(4), hidden.text(), "pci"] for _ in hidden.some(2)]
        pin = hidden.choice(["1234", hidden.text()]) * hidden.exists
        lines += [f"{shown.choice('012x')},{pin},{label or ''}\n"]
        lines += [f"{hidden.text()},1,pci\n" for _ in hidden.some(2)]
    _insert(db, "sales", sales)
    _insert(db, "notes", notes)
    (logs := home / "main.db" / "logs").mkdir(exist_ok=True)
    (logs / "lines").write_text("".join(lines))
    db.sql("""
        LABEL sales.card AS 'pci'; LABEL logs.pin AS 'pci';
        LABEL sales BY vis; LABEL notes BY vis; LABEL logs BY vis;
        GRANT ALL ON sales, notes TO ana; GRANT SELECT ON logs TO ana
    """)
    disturb(db, hidden)


def disturb(db, hidden):
    _insert(db, "sales", _sales(hidden))
    _insert(db, "vault", [[hidden.text()] for _ in hidden.some(2)])


def secrets(db):
    texts = [
        "SELECT id, card FROM sales WHERE id < 8 ORDER BY id",
        "FROM sales WHERE id >= 1000 ORDER BY ALL",
        "FROM notes WHERE vis = 'pci' ORDER BY ALL",
        "FROM vault",
    ]
    return [db.sql(text).fetchall() for text in texts]


def request(rng):
    if rng.random() < 0.05:
        return lambda client: client.db.info().containers
    [make] = rng.choices([_read, _write], [5, 2])
    dialect, text = make(rng)
    return partial(_served if rng.random() < 0.3 else _embedded, dialect, text)


def _embedded(dialect, text, client):
    result = client.db.sql(text, dialect=dialect)
    return result.columns, worlds.in_order(result.fetchall()), result.rowcount, result.counters


def _served(dialect, text, client):
    client.postgres.execute(f"SET dialect = '{dialect}'")
    return worlds.sql(client, text, served=True)


def _insert(db, name, rows):
    if rows:
        marks = ", ".join(f"({', '.join('?' * len(row))})" for row in rows)
        db.sql(f"INSERT INTO {name} VALUES {marks}", [value for row in rows for value in row])


def _sales(hidden):
    def sale():
        own = [1000 + hidden.randrange(10**6), hidden.randrange(4), hidden.text()]
        return [*own, hidden.choice(HIDDEN_LABELS), hidden.choice(["a", "c", SECRET])]

    return [sale() for _ in hidden.some(2)]


def _where(rng):
    number = rng.randrange(4)
    return rng.choice(
        [
            *(f"city = '{rng.choice('abc')}'", f"city > 'a' AND n = {number}", f"id > {number}"),
            *("card IS NULL", "card LIKE 's3%' OR n = 1", "CAST(card AS INT) > 0 OR n = 2"),
            "CAST(replace(replace(replace(city, 'a', '1'), 'b', '2'), 'c', '3') AS INT) = 1",
        ]
    )


def _read(rng):
    where, number = _where(rng), rng.randrange(4)
    either = [
        f"SELECT * FROM sales WHERE {where}",
        f"SELECT city, count(*), max(card) FROM sales WHERE {where} GROUP BY city ORDER BY 1",
        f"SELECT * FROM notes WHERE n = {number}",
        f"SELECT {rng.choice(['*', 'pin', 'count(*)'])} FROM logs",
        "SELECT s.id, count(*) FROM sales s JOIN notes o ON o.n = s.n GROUP BY s.id ORDER BY 1",
        f"EXPLAIN SELECT * FROM sales WHERE {where}",
    ]
    own = ["SELECT stats(id)::text FROM sales LIMIT 1", "FROM vault"]
    own += ["SELECT * REPLACE (round(std::DOUBLE, 6) AS std) FROM (SUMMARIZE notes)"]
    hive = [
        *("SHOW PARTITIONS sales", "SHOW TABLES", "DESCRIBE sales", "CACHE TABLE logs"),
        f"DESCRIBE sales PARTITION (city = '{rng.choice('ac')}')",
        "SELECT id, c FROM sales LATERAL VIEW explode(array(card, city)) t AS c ORDER BY id, c",
    ]
    dialect = rng.choice(["sql", "hive"])
    return dialect, rng.choice(either + (own if dialect == "sql" else hive))


def _write(rng):
    where, number, city = _where(rng), rng.randrange(4), rng.choice("abc")
    label = rng.choice(["NULL", "'open'", "'open'", "'pci'"])
    change = rng.choice(["n = n + 1", f"vis = {label}", "card = NULL"])
    either = [
        f"INSERT INTO sales VALUES ({rng.randrange(10, 99)}, {number}, 'mine', {label}, '{city}')",
        f"INSERT INTO notes SELECT n, card, vis FROM sales WHERE {where} ORDER BY id, n LIMIT 2",
        f"UPDATE sales SET {change} WHERE {where}",
        f"UPDATE notes SET body = 'changed' WHERE n = {number}",
        f"DELETE FROM {rng.choice(['notes', 'notes', 'sales'])} WHERE n = {number}",
    ]
    hive = [
        "INSERT OVERWRITE TABLE notes SELECT * FROM notes",
        f"ALTER TABLE sales {rng.choice(['ADD', 'DROP'])} PARTITION (city = '{city}')",
        "ALTER TABLE sales CHANGE card plain STRING",
        rng.choice(["TRUNCATE TABLE notes", "MSCK REPAIR TABLE sales", "DROP TABLE sales"]),
    ]
    dialect = rng.choice(["sql", "hive"])
    return dialect, rng.choice(either * 2 + hive * (dialect == "hive"))
