"""CQL tables with hidden columns of every kind, hidden rows, indexes on all, and hidden tables."""

from functools import partial

from tests.security import worlds
from tests.security.worlds import SECRET

SCHEMA = """
    CREATE TABLE people (p int, c int, n int, tags set<text>, note text STATIC, vis text,
        card text, cards list<text>, plan text STATIC, PRIMARY KEY (p, c))
        WITH id = 00000000-0000-0000-0000-000000000001;
    CREATE INDEX ON people (n); CREATE INDEX ON people (c); CREATE INDEX ON people (card);
    CREATE INDEX ON people (tags); CREATE INDEX ON people (note) USING 'sai';
    CREATE TABLE notes (p int, c int, n int, vis text, body text, PRIMARY KEY (p, c))
        WITH id = 00000000-0000-0000-0000-000000000002;
    CREATE INDEX ON notes (n) USING 'sai';
    CREATE TABLE hits (p int PRIMARY KEY, n counter, paid counter)
        WITH id = 00000000-0000-0000-0000-000000000003
"""
POLICY = """
    LABEL people.card AS 'pci'; LABEL people.cards AS 'open&pci'; LABEL people.plan AS 'pci';
    LABEL people.n AS 'open'; LABEL people BY vis; LABEL notes BY vis; LABEL hits.paid AS 'pci';
    GRANT SELECT, INSERT, UPDATE, DELETE ON people, notes, hits TO ana
"""
SHOWN_LABELS = ["null", "''", "'open'", "'open|pci'"]
HIDDEN_LABELS = ["'pci'", "'open&pci'", "'open|'"]
PARTITIONS, PLACES = 5, 12
"""Hidden rows have odd clustering keys. Writes name even ones, and so do not collide."""


def build(db, shown, hidden):
    db.cql(SCHEMA)
    with db.transaction() as tx:
        for _ in range(16):
            for table in "people", "notes":
                tx.cql(_insert(shown, table, SHOWN_LABELS))
            tx.cql(_update(shown))
        tx.cql("UPDATE people SET note = 'a' WHERE p IN (0, 3, 7)")
        tx.cql("UPDATE hits SET n = n + 2 WHERE p IN (0, 1)")
    db.sql(POLICY)
    disturb(db, hidden)


def disturb(db, hidden):
    with db.transaction() as tx:
        for _ in hidden.some(12):
            p, c, text = hidden.randrange(9), 2 * hidden.randrange(PLACES // 2), hidden.text()
            key, label = f"p = {p} AND c = {c}", hidden.choice(HIDDEN_LABELS)
            using = hidden.choice(["", "USING TTL 900", f"USING TIMESTAMP {1 << 62}"])
            tx.cql(f"""
                UPDATE people {using} SET card = '{text}', cards = cards + ['{text}'] WHERE {key};
                UPDATE people SET plan = '{text}' WHERE p = {hidden.randrange(9)};
                UPDATE people SET card = null WHERE p = {hidden.randrange(9)} AND c = {c};
                INSERT INTO people (p, c, n, tags, vis) VALUES ({p}, {c + 1}, 1, {{'a'}}, {label});
                INSERT INTO notes (p, c, n, vis, body) VALUES ({p}, {c + 1}, 2, {label}, '{text}');
                UPDATE hits SET paid = paid + 1 WHERE p = {p}
            """)
    if hidden.maybe():
        name = f"{hidden.text()}_{hidden.randrange(10**9)}"
        db.cql(f"""
            CREATE TYPE {name} (n int); CREATE TABLE {name} (p int PRIMARY KEY, v frozen<{name}>);
            CREATE KEYSPACE IF NOT EXISTS vault
                WITH replication = {{'class': 'SimpleStrategy', 'replication_factor': 1}};
            CREATE TABLE IF NOT EXISTS vault.gold (p int PRIMARY KEY, n int);
            CREATE INDEX IF NOT EXISTS gold_n ON vault.gold (n)
        """)


def secrets(db):
    cells = db.cql("SELECT p, c, card, cards, writetime(card), ttl(card) FROM people")
    found = [row for row in cells.fetchall() if any(row[2:])]
    found += [row for row in db.cql("SELECT DISTINCT p, plan FROM people").fetchall() if row[1]]
    found += [row for row in db.cql("SELECT p, paid FROM hits").fetchall() if row[1]]
    for table in "people", "notes":
        rows = db.cql(f"SELECT p, c, n, vis FROM {table}").fetchall()
        found += [row for row in rows if (row[1] or 0) % 2]
    return found


def request(rng):
    [make] = rng.choices([_select, _write, _conditional, _schema, _sql], [7, 4, 3, 2, 3])
    if make is _sql:
        return make(rng)
    text = make(rng)
    if rng.random() < 0.3:
        return partial(_served, text, rng.choice([1, 3, 100]), rng.random() < 0.5)
    return partial(_embedded, text)


def _embedded(text, client):
    result = client.db.cql(text)
    return result.columns, result.fetchall()


def _served(text, size, prepared, client):
    """Each page, with its paging state."""
    session = client.cql
    session.default_fetch_size, session.use_client_timestamp = size, False
    result = session.execute(session.prepare(text) if prepared else text)
    pages = [(result.current_rows, result.paging_state)]
    while result.has_more_pages:
        result.fetch_next_page()
        pages.append((result.current_rows, result.paging_state))
    return pages


def _place(rng):
    return rng.randrange(PARTITIONS), 2 * rng.randrange(PLACES // 2)


def _key(rng):
    return "p = {} AND c = {}".format(*_place(rng))


def _insert(rng, table, labels):
    values = ", ".join(map(str, [*_place(rng), rng.randrange(3), rng.choice(labels)]))
    return f"INSERT INTO {table} (p, c, n, vis) VALUES ({values})"


def _update(rng):
    changes = ["n = 1", "n = null", "tags = tags + {'a'}", "tags = {'b'}", "note = 'b', n = 2"]
    using = rng.choice(["", "", "USING TTL 500"])
    return f"UPDATE people {using} SET {rng.choice(changes)} WHERE {_key(rng)}"


def _select(rng):
    p, c = rng.randrange(9), rng.randrange(PLACES)
    selections = ["*", "*", "JSON *", "count(*), count(card), max(c), max(plan)", "p, c, cards"]
    selections += ["c, writetime(n), ttl(n), writetime(card), ttl(card), maxwritetime(cards)"]
    clauses = [
        "",
        "PER PARTITION LIMIT 1",
        "GROUP BY p",
        f"LIMIT {c + 1}",
        f"WHERE p = {p}",
        f"WHERE p = {p} AND c = {c}",
        f"WHERE p = {p} AND c < {c} ORDER BY c DESC LIMIT 2",
        f"WHERE p IN (1, {p}) AND c IN (1, 2, {c})",
        f"WHERE c = {c}",
        f"WHERE n = {c % 3}",
        "WHERE tags CONTAINS 'a'",
        "WHERE note = 'a'",
        f"WHERE card = '{SECRET}1'" + rng.choice(["", " ALLOW FILTERING"]),
        f"WHERE cards CONTAINS '{SECRET}2' ALLOW FILTERING",
        "WHERE plan > '' ALLOW FILTERING",
    ]
    others = [
        "SELECT DISTINCT p, note, plan FROM people",
        "SELECT * FROM notes WHERE n > 0",
        "SELECT p, count(*) FROM notes GROUP BY p",
        "SELECT * FROM hits",
        "SELECT * FROM vault.gold",
    ]
    of_people = f"SELECT {rng.choice(selections)} FROM people {rng.choice(clauses)}"
    return rng.choice([of_people] * 3 + [rng.choice(others)])


def _write(rng):
    p, c = _place(rng)
    return rng.choice(
        [
            _update(rng),
            _update(rng),
            _insert(rng, rng.choice(["people", "notes"]), [*SHOWN_LABELS, "'pci'"]),
            f"""INSERT INTO people JSON '{{"p": {p}, "c": {c}, "n": 2}}'""",
            f"UPDATE people SET {rng.choice(['card', 'plan'])} = null WHERE {_key(rng)}",
            f"DELETE {rng.choice(['', 'n, tags, vis', 'cards[0]'])} FROM people WHERE {_key(rng)}",
            f"DELETE FROM notes WHERE {_key(rng)}",
            f"DELETE FROM notes WHERE p = {p} AND c >= {c} AND c < {c + 1}",
            f"UPDATE hits SET n = n + 1 WHERE p = {p}",
            f"BEGIN BATCH {_update(rng)}; {_insert(rng, 'notes', SHOWN_LABELS)} APPLY BATCH",
            f"TRUNCATE {rng.choice(['people', 'notes', 'hits'])}",
        ]
    )


def _conditional(rng):
    p, c = rng.randrange(9), rng.randrange(PLACES)
    conditions = ["card = null", "card != null", f"plan = '{SECRET}1'", "n = 1 AND cards = []"]
    return rng.choice(
        [
            _insert(rng, "people", SHOWN_LABELS) + " IF NOT EXISTS",
            f"UPDATE people SET n = 0 WHERE {_key(rng)} IF {rng.choice(conditions)}",
            f"UPDATE people SET n = 0 WHERE p = {p} AND c = {c} IF EXISTS",
            f"UPDATE people SET n = 2 WHERE p = {p} AND c = {c} IF n = 1",
            f"UPDATE people SET note = 'a' WHERE p = {p} IF note = 'b'",
            f"INSERT INTO people (p, note) VALUES ({p}, 'b') IF NOT EXISTS",
            f"DELETE FROM notes WHERE p = {p} AND c = {c} IF EXISTS",
        ]
    )


def _schema(rng):
    listings = ["keyspaces", "tables", "columns", "indexes", "types"]
    described = ["KEYSPACES", "TABLES", "TYPES", "SCHEMA", "vault", "vault.gold", "people"]
    dropped = ["KEYSPACE vault", "KEYSPACE main", "INDEX vault.gold_n", "INDEX people_card_idx"]
    return rng.choice(
        [
            f"SELECT * FROM system_schema.{rng.choice(listings)} WHERE keyspace_name = 'main'",
            "SELECT keyspace_name FROM system_schema.keyspaces",
            "SELECT schema_version FROM system.local",
            f"DESCRIBE {rng.choice(described)}",
            f"DROP {rng.choice(dropped)}",
            "USE vault; SELECT * FROM main.hits",
            "CREATE INDEX ON people (cards)",
        ]
    )


def _sql(rng):
    number = rng.randrange(3)
    texts = [
        "FROM people",
        f"FROM people WHERE p = {number}",
        f"FROM people WHERE c = {2 * number}",
        f"EXPLAIN FROM people WHERE n = {number}",
        f"EXPLAIN FROM people WHERE card = '{SECRET}1'",
        "SELECT count(*), count(card), count(plan) FROM people JOIN notes USING (p)",
        "FROM hits",
    ]
    feeds = [partial(worlds.changes, name=name) for name in ("people", "notes", "hits")]
    return rng.choice([partial(worlds.sql, text=rng.choice(texts)), rng.choice(feeds)])
