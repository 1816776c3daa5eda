"""Tables with hidden columns and rows, indexes and foreign keys over both, and a view."""

import tempfile
from functools import partial
from pathlib import Path

from tests.security import worlds
from tests.security.worlds import SECRET

SHOWN_LABELS = [None, "", "open", "open|pci"]
HIDDEN_LABELS = ["pci", "open&pci", "open|"]
FIRST_HIDDEN = 1000
"""Hidden rows have keys from here on, which no request gives to a row of its own."""
SYSTEM = [
    *("pg_class", "pg_attribute", "pg_indexes", "pg_constraint", "pg_attrdef", "pg_sequences"),
    *("pg_stat_user_tables", "pg_roles", "pg_auth_members", "pg_namespace", "pg_views"),
    *("information_schema.columns", "information_schema.table_constraints"),
]


def build(db, shown, hidden):
    db.sql("""
        CREATE TABLE people (
            id INT PRIMARY KEY, old TEXT, city TEXT, n INT CHECK (n < 9), mail TEXT UNIQUE,
            card TEXT UNIQUE, cap INT NOT NULL, vis TEXT, serial INT, CHECK (cap > n));
        CREATE INDEX ON people (city, n); CREATE INDEX ON people (n, card);
        CREATE INDEX ON people (lower(card)); CREATE INDEX ON people (n) WHERE cap > 50;
        CREATE TABLE orders (
            id INT PRIMARY KEY, n INT, vis TEXT,
            buyer INT REFERENCES people ON UPDATE CASCADE DEFERRABLE INITIALLY DEFERRED);
        CREATE TABLE notes (n INT, vis TEXT, body TEXT);
        CREATE TABLE vault.codes (id INT PRIMARY KEY, code TEXT);
        CREATE VIEW rich AS SELECT id, card, cap FROM people WHERE coalesce(cap, 60) > 50
    """)
    for number in range(16):
        own = [number, shown.choice("ab"), shown.randrange(4), f"m{number}"]
        _add_person(db, hidden, [*own, shown.choice(SHOWN_LABELS), number], old=True)
        for _ in hidden.some(2):
            db.sql("INSERT INTO notes VALUES (?, 'pci', ?)", [hidden.randrange(4), hidden.text()])
        db.sql("INSERT INTO notes VALUES (?, ?, 'seen')", [number % 4, shown.choice(SHOWN_LABELS)])
        order = [number, shown.randrange(4), shown.choice(SHOWN_LABELS), shown.randint(0, number)]
        db.sql("INSERT INTO orders VALUES (?, ?, ?, ?)", order)
    db.sql("""
        ALTER TABLE people DROP old, ADD extra JSONB;
        LABEL people.card AS 'pci'; LABEL people.cap AS 'open&pci'; LABEL people.extra AS 'pci';
        LABEL people.city AS 'open'; LABEL people BY vis; LABEL orders BY vis; LABEL notes BY vis;
        GRANT ALL ON people, orders, notes, copied TO ana; GRANT SELECT ON rich TO ana
    """)
    disturb(db, hidden)


def disturb(db, hidden):
    for _ in hidden.some(4):
        key, label = FIRST_HIDDEN + hidden.randrange(10**9), hidden.choice(HIDDEN_LABELS)
        own = [key, hidden.choice("ab"), hidden.randrange(4), f"{SECRET}{key}", label, key]
        _add_person(db, hidden, own)
        db.sql("INSERT INTO orders VALUES (?, ?, ?, ?)", [key, hidden.randrange(4), label, key])
        db.sql("INSERT INTO vault.codes VALUES (?, ?)", [key, hidden.text()])
        db.sql(
            "UPDATE people SET card = ?, cap = ?, extra = ? WHERE serial = ?",
            [_card(hidden), hidden.randint(10, 99), f'["{hidden.text()}"]', hidden.randrange(16)],
        )
        db.sql(f"CREATE USER {SECRET}{key}")
    if hidden.maybe():
        db.sql("DELETE FROM notes WHERE vis = 'pci' AND n = ?", [hidden.randrange(4)])


def secrets(db):
    """A person's `serial` never changes, and only the first ones have any."""
    texts = [
        "SELECT serial, card, cap, extra FROM people WHERE serial IS NOT NULL ORDER BY 1",
        *(f"FROM {name} WHERE id >= {FIRST_HIDDEN} ORDER BY id" for name in ("people", "orders")),
        "FROM notes WHERE vis = 'pci'",
        "FROM vault.codes",
    ]
    return [db.sql(text).fetchall() for text in texts]


def request(rng):
    if rng.random() < 0.08:
        name = rng.choice(["people", "orders", "notes", "vault.codes"])
        feed, export = partial(worlds.changes, name=name), partial(_export, name)
        return rng.choice([feed, export, lambda client: client.db.info().containers])
    [make] = rng.choices([_read, _catalog, _write, _define], [9, 1, 8, 1])
    return partial(worlds.sql, text=make(rng), served=rng.random() < 0.3)


def _card(hidden):
    return f"{hidden.text()}-{hidden.randrange(10**9)}" if hidden.maybe() else None


def _add_person(db, hidden, own, old=False):
    names = "id, city, n, mail, vis, serial, card, cap" + ", old" * old
    values = [*own, _card(hidden), hidden.randint(10, 99) if hidden.exists else 10]
    values += [_card(hidden)] * old
    db.sql(f"INSERT INTO people ({names}) VALUES ({', '.join('?' * len(values))})", values)


def _export(name, client):
    with tempfile.TemporaryDirectory() as folder:
        client.db.export_file(name, path := Path(folder, "out.csv"))
        return path.read_text()


def _where(rng):
    number = rng.randrange(4)
    by_key = [f"id = {rng.randrange(20)}", f"id IN ({number}, {rng.randrange(20)})"]
    by_index = [f"city = '{rng.choice('ab')}'", f"city = 'a' AND n >= {number}"]
    return rng.choice(
        [
            *(by_key + by_index) * 3,
            f"id > {rng.randrange(20)}",
            f"n = {number}",
            f"n = {number} AND cap > 50",
            f"mail = 'm{number}'",
            "card IS NULL",
            "card LIKE 's3%' OR n = 1",
            "lower(card) > ''",
            "CAST(card AS INT) > 0 OR CAST(substr(mail, 2) AS INT) > 7",
            "1 / (n - 3) < 1",
            "extra IS NULL AND vis IS NOT NULL",
        ]
    )


def _read(rng):
    where = _where(rng)
    return rng.choice(
        [
            f"SELECT * FROM people WHERE {where}",
            f"SELECT id, card FROM people WHERE {where} ORDER BY cap, id DESC LIMIT 3",
            f"SELECT count(*), max(card), sum(n) FROM people WHERE {where}",
            f"EXPLAIN SELECT * FROM people WHERE {where}",
            f"EXPLAIN UPDATE people SET n = 1 WHERE {where}",
            f"SELECT * FROM orders WHERE buyer IN (SELECT id FROM people WHERE {where}) ORDER BY 1",
            "SELECT p.id, o.id FROM people p FULL JOIN orders o ON o.buyer = p.id ORDER BY 1, 2",
            f"FROM orders o JOIN people p ON p.id = o.buyer WHERE o.id = {rng.randrange(9)}",
            f"FROM {rng.choice(['notes', 'rich', 'orders', 'copied', 'vault.codes'])}",
            "SELECT stats(id)::text, stats(card)::text FROM people LIMIT 1",
            f"{rng.choice(['DESCRIBE', 'SUMMARIZE'])} {rng.choice(['people', 'notes'])}",
        ]
    )


def _catalog(rng):
    return rng.choice(
        ["SHOW TABLES", *(f"SELECT md5(string_agg(t::text)) FROM {n} t" for n in SYSTEM)]
    )


def _write(rng):
    where, number, key = _where(rng), rng.randrange(4), rng.randrange(40)
    label = rng.choice(["NULL", "'open'", "'open'", "'pci'"])
    person = f"people (id, n, mail, cap, vis) VALUES ({key}, {number}, 'n{key}', 77, {label})"
    change = rng.choice(
        [
            f"n = {number}",
            "n = n + 3",
            f"id = {key}",
            "id = CASE WHEN id < 100 THEN id + 100 ELSE id - 100 END",
            "mail = mail || '1', card = card, cap = NULL",
            "city = coalesce(card, 'b')",
            "card = 'mine'",
            f"vis = {label}",
        ]
    )
    return rng.choice(
        [
            f"UPDATE people SET {change} WHERE {where}",
            f"UPDATE people SET {change} WHERE {where} RETURNING *",
            f"UPDATE people SET {change} WHERE id = {rng.randrange(16)} RETURNING cap + 1, n",
            f"INSERT INTO {person} RETURNING *",
            f"INSERT INTO {person} ON CONFLICT DO NOTHING",
            f"INSERT INTO {person} ON CONFLICT (id) DO UPDATE SET n = excluded.n RETURNING *",
            f"INSERT INTO orders VALUES ({key}, {number}, {label}, {rng.randrange(20)})",
            f"UPDATE orders SET buyer = {rng.choice([key, FIRST_HIDDEN])} WHERE n = {number}",
            f"INSERT INTO notes SELECT n, NULL, card FROM people WHERE {where} ORDER BY id",
            f"DELETE FROM people WHERE {where}",
            f"DELETE FROM {rng.choice(['orders', 'notes'])} WHERE n = {number} RETURNING *",
        ]
    )


def _define(rng):
    return rng.choice(
        [
            "TRUNCATE notes",
            "DROP TABLE orders",
            "CREATE UNIQUE INDEX ON people (cap)",
            "ALTER TABLE people RENAME card TO plain",
            "CREATE OR REPLACE TABLE copied AS FROM people",
            "CREATE OR REPLACE TABLE copied (card TEXT REFERENCES people (card))",
        ]
    )
