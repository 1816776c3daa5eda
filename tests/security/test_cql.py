"""CQL tables under the policy: hidden columns and rows, and what a user learns of the schema."""

import pytest

from facetdb.errors import AccessDenied, ConstraintViolation, InvalidArgument, NotFound, Unsupported
from tests.security.users import audit, user

WRITE = "SELECT, INSERT, UPDATE, DELETE ON t"
ONE_COPY = "WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"


@pytest.fixture(autouse=True)
def table(db):
    db.cql("""
        CREATE TABLE t (p text, c int, n int, card text, vis text, s text STATIC, l list<int>,
            PRIMARY KEY (p, c));
        CREATE INDEX by_card ON t (card); CREATE INDEX by_n ON t (n);
        INSERT INTO t (p, c, n, card, s) VALUES ('a', 1, 10, '4111', 'shared') USING TTL 100;
        INSERT INTO t (p, c, n, vis) VALUES ('a', 2, 20, 'pci');
        UPDATE t SET card = '5500' WHERE p = 'a' AND c = 3
    """)


def rows(db, text):
    return db.cql(text).fetchall()


def hiding(db, *labels):
    for label in labels:
        db.sql(f"LABEL {label}")
    return user(db, WRITE)


def test_a_hidden_column_is_null_and_keeps_no_row_alive(db):
    ana = hiding(db, "t.CARD AS 'pci'", "t.s AS 'pci'")
    assert rows(ana, "SELECT c, card, s, writetime(card), ttl(card), ttl(n) FROM t") == [
        (1, None, None, None, None, 100),
        (2, None, None, None, None, None),
    ]
    assert rows(ana, "SELECT JSON n, card FROM t LIMIT 1") == [('{"n": 10, "card": null}',)]
    assert rows(ana, "SELECT c FROM t WHERE card = '4111' ALLOW FILTERING") == []
    assert rows(ana, "SELECT c FROM t WHERE n = 10") == [(1,)]
    assert rows(ana, "SELECT index_name FROM system_schema.indexes") == [("by_n",)]
    assert ana.sql("SELECT c, card, s FROM t").fetchall() == [(1, None, None), (2, None, None)]
    holder = user(db, WRITE, labels=["pci"])
    assert rows(holder, "SELECT card FROM t") == [("4111",), (None,), ("5500",)]


def test_writes_keep_hidden_columns_and_their_index(db, clock):
    ana = hiding(db, "t.card AS 'pci'")
    ana.cql("""INSERT INTO t JSON '{"p": "a", "c": 1, "n": 11}'""")
    assert rows(ana, "INSERT INTO t (p, c, n) VALUES ('a', 3, 30) IF NOT EXISTS") == [(True,)]
    assert rows(ana, "UPDATE t SET n = 0 WHERE p = 'a' AND c = 1 IF card = '4111'") == [
        (False, None)
    ]
    ana.cql("DELETE n FROM t WHERE p = 'a' AND c = 2")
    assert rows(db, "SELECT n, card, ttl(card) FROM t") == [
        (11, "4111", 100),
        (None, None, None),
        (30, "5500", None),
    ]
    assert rows(db, "SELECT c FROM t WHERE card = '5500'") == [(3,)]
    assert db.check() == []


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO t (p, c, card) VALUES ('new', 1, 'x')",
        """INSERT INTO t JSON '{"p": "a", "c": 1, "card": null}'""",
        "UPDATE t SET card = null WHERE p = 'a' AND c = 1",
        "UPDATE t SET l = l + [1] WHERE p = 'a' AND c = 1",
        "DELETE card FROM t WHERE p = 'a' AND c = 9",
        "DELETE FROM t WHERE p = 'a' AND c = 9",
        "DELETE FROM t WHERE p = 'a' AND c > 0",
        "DELETE FROM t WHERE p = 'none'",
        "BEGIN BATCH DELETE s FROM t WHERE p = 'a'; DELETE FROM t WHERE p = 'a' APPLY BATCH",
        "TRUNCATE t",
        "ALTER TABLE t DROP card",
        "DROP TABLE t",
        "DROP INDEX by_n",
        "DROP KEYSPACE main",
    ],
)
def test_what_would_touch_a_hidden_column_is_refused(db, statement):
    before = rows(db, "SELECT * FROM t")
    db.sql("LABEL t.card AS 'pci'; LABEL t.l AS 'pci'")
    with pytest.raises(AccessDenied, match="hidden"):
        user(db, "ALL ON SCHEMA main").cql(statement)
    assert rows(db, "SELECT * FROM t") == before
    assert audit(db, "times", where="event = 'refusal'") == [(1,)]


def test_a_write_s_timestamp_owes_nothing_to_a_hidden_cell(db, clock):
    now = int(clock() * 1e6)
    db.cql(f"UPDATE t USING TIMESTAMP {now + 12345} SET card = 'x' WHERE p = 'b' AND c = 1")
    ana = hiding(db, "t.card AS 'pci'")
    ana.cql("UPDATE t SET n = 1 WHERE p = 'b' AND c = 1")
    assert rows(ana, "SELECT writetime(n) FROM t WHERE p = 'b'") == [(now,)]


def test_a_hidden_counter_is_kept(db):
    db.cql("CREATE TABLE hits (k int PRIMARY KEY, n counter, paid counter)")
    db.cql("UPDATE hits SET paid = paid + 5 WHERE k = 1")
    db.sql("LABEL hits.paid AS 'pci'")
    ana = user(db, "ALL ON hits")
    assert rows(ana, "SELECT * FROM hits") == []
    ana.cql("UPDATE hits SET n = n + 1 WHERE k = 1")
    assert (rows(ana, "SELECT * FROM hits"), rows(db, "SELECT * FROM hits")) == (
        [(1, 1, None)],
        [(1, 1, 5)],
    )


def test_a_hidden_row_does_not_exist_until_a_write_collides_with_it(db):
    ana, before = hiding(db, "t BY vis"), rows(db, "SELECT * FROM t")
    assert rows(ana, "SELECT c, s FROM t") == [(1, "shared"), (3, "shared")]
    assert rows(ana, "SELECT c FROM t WHERE n = 20") == []
    assert rows(ana, "DELETE FROM t WHERE p = 'a' AND c = 2 IF EXISTS") == [(False,)]
    for statement in (
        "UPDATE t SET vis = null WHERE p = 'a' AND c = 2",
        "INSERT INTO t (p, c) VALUES ('a', 2) IF NOT EXISTS",
        "DELETE FROM t WHERE p = 'a' AND c IN (1, 2)",
        "DELETE FROM t WHERE p = 'a' AND c >= 2",
        "DELETE FROM t WHERE p = 'a'",
    ):
        with pytest.raises(AccessDenied, match="collides"):
            ana.cql(statement)
    for label in "pci", "a|":
        with pytest.raises(AccessDenied, match="would hide it"):
            ana.cql("UPDATE t SET vis = ? WHERE p = 'a' AND c = 1", [label])
    assert rows(db, "SELECT * FROM t") == before
    ana.cql("DELETE FROM t WHERE p = 'a' AND c > 2; DELETE FROM t WHERE p = 'a' AND c = 1")
    assert rows(db, "SELECT c FROM t") == [(2,)]
    assert db.check() == []


def test_a_label_in_the_partition_key_covers_the_partition_and_follows_a_rename(db):
    db.cql("INSERT INTO t (p, c, s) VALUES ('b', 1, 'theirs')")
    db.sql("LABEL t BY p")
    db.cql("ALTER TABLE t RENAME p TO team")
    ana = user(db, WRITE, labels=["b"])
    assert rows(ana, "SELECT team, s FROM t") == [("b", "theirs")]
    for team in "a", "nobody":
        with pytest.raises(AccessDenied, match="would hide it"):
            ana.cql("DELETE FROM t WHERE team = ?", [team])


@pytest.mark.parametrize("change", ["LABEL t AS 'pci'", "ALTER TABLE t DROP vis"])
def test_every_row_is_hidden_by_the_table_s_label_or_by_losing_the_column_of_labels(db, change):
    ana = hiding(db, "t BY vis")
    (db.sql if change.startswith("LABEL") else db.cql)(change)
    assert rows(ana, "SELECT count(*) FROM t") == [(0,)]
    with pytest.raises(AccessDenied, match="all of its rows"):
        ana.cql("INSERT INTO t (p, c) VALUES ('b', 1)")


def test_the_feed_shows_no_hidden_write_even_after_its_label_has_expired(db, clock):
    feed = hiding(db, "t BY vis", "t.card AS 'pci'").changes("t")
    db.cql("INSERT INTO t (p, c, n, vis) VALUES ('b', 1, 1, 'pci') USING TTL 5")
    db.cql("UPDATE t SET card = 'x' WHERE p = 'a' AND c IN (1, 4)")
    db.cql("UPDATE t SET card = 'y', n = 7 WHERE p = 'a' AND c = 3")
    clock.advance(6)
    assert [(c.operation, c.after["n"], c.after["card"]) for c in feed] == [("insert", 7, None)]


def test_no_write_lets_a_row_outlive_its_label(db, clock):
    ana = hiding(db, "t BY vis")
    db.cql("INSERT INTO t (p, c, n, vis) VALUES ('b', 1, 1, 'pci') USING TTL 10")
    db.cql("UPDATE t USING TTL 5 SET n = 2 WHERE p = 'b' AND c = 1")
    for change in "SET n = 3", "USING TTL 11 SET l = [1]", "USING TTL 9 SET vis = 'pci'":
        with pytest.raises(ConstraintViolation, match="would expire before"):
            db.cql(f"UPDATE t {change} WHERE p = 'b' AND c = 1")
    db.cql("UPDATE t USING TTL 20 SET n = 4, vis = 'pci' WHERE p = 'b' AND c = 1")
    clock.advance(15)
    assert [rows(who, "SELECT n FROM t WHERE p = 'b'") for who in (ana, db)] == [[], [(4,)]]


def test_check_names_a_label_that_would_expire_first(db, monkeypatch):
    db.cql("UPDATE t USING TTL 500 SET vis = 'pci' WHERE p = 'a' AND c = 3")
    with monkeypatch.context() as patch:
        patch.delattr("facetdb.models.wide.cql.model.check_labels_last")
        db.sql("LABEL t BY vis")
    [fault] = db.check()
    assert "vis would expire before the rest of the row" in str(fault)
    db.cql("UPDATE t SET vis = 'pci' WHERE p = 'a' AND c = 3")
    assert db.check() == []


def test_no_row_from_before_the_policy_outlives_its_label(db, clock):
    db.cql("UPDATE t USING TTL 5 SET vis = 'pci' WHERE p = 'a' AND c = 3")
    with pytest.raises(ConstraintViolation, match="vis would expire before"):
        db.sql("LABEL t BY vis")
    db.cql("UPDATE t SET vis = 'pci' WHERE p = 'a' AND c = 3")
    ana = hiding(db, "t BY vis")
    clock.advance(6)
    assert rows(ana, "SELECT c FROM t") == ana.sql("SELECT c FROM t").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("label", "error", "said"),
    [
        ("t.c AS 'x'", InvalidArgument, "primary key"),
        ("t.card.part AS 'x'", InvalidArgument, "whole column"),
        ("t.nothing AS 'x'", NotFound, "no column"),
        ("t BY nothing", NotFound, "no column"),
        ("t BY n", InvalidArgument, "text column"),
        ("t BY s", InvalidArgument, "not static"),
    ],
)
def test_a_label_that_cannot_be_applied_is_refused(db, label, error, said):
    with pytest.raises(error, match=said):
        db.sql(f"LABEL {label}")


def test_a_write_that_tells_anything_needs_select(db):
    ana = user(db, "INSERT, UPDATE, DELETE ON t")
    ana.cql("UPDATE t SET l = l + [1] WHERE p = 'a' AND c = 1")
    for statement in (
        "UPDATE t SET n = 1 WHERE p = 'a' AND c = 1 IF n = 0",
        "INSERT INTO t (p, c) VALUES ('a', 1) IF NOT EXISTS",
        "UPDATE t SET l[5] = 1 WHERE p = 'a' AND c = 1",
        "DELETE l[5] FROM t WHERE p = 'a' AND c = 1",
    ):
        with pytest.raises(AccessDenied, match="SELECT"):
            ana.cql(statement)


def test_the_schema_has_only_what_the_user_may_read(db):
    db.cql(f"""
        CREATE KEYSPACE shop {ONE_COPY}; CREATE KEYSPACE vault {ONE_COPY}; USE shop;
        CREATE TYPE place (city text); CREATE TYPE plot (target text);
        CREATE TABLE stores (k int PRIMARY KEY, at frozen<place>);
        CREATE TABLE plots (k int PRIMARY KEY, n int); CREATE INDEX plotted ON plots (n)
    """)
    ana = user(db, "ALL ON shop.stores")
    assert [row[1:3] for row in rows(ana, "DESCRIBE SCHEMA")] == [
        ("keyspace", "main"),
        ("keyspace", "shop"),
        ("type", "place"),
        ("table", "stores"),
    ]
    assert rows(ana, "USE shop; SELECT (place){city: 'x'} FROM stores") == []
    for statement in "SELECT (plot){target: 'x'} FROM shop.stores", "DROP INDEX shop.plotted":
        with pytest.raises(NotFound):
            ana.cql(statement)
    for keyspace in "vault", "nothing":
        with pytest.raises(AccessDenied):
            ana.cql(f"USE {keyspace}; DESCRIBE TABLES")
    assert "admin" not in [row[0] for row in rows(db, "DESCRIBE KEYSPACES")]


def test_users_with_different_labels_share_a_statement_and_no_rows(db):
    ana, bob = hiding(db, "t.card AS 'pci'"), user(db, WRITE, labels=["pci"])
    text = "SELECT card FROM t WHERE p = 'a' AND c = 1"
    assert [rows(who, text) for who in (ana, bob, db) * 2] == [[(None,)], *[[("4111",)]] * 2] * 2


@pytest.mark.parametrize("text", ["GRANT SELECT ON t TO a", "CREATE ROLE a", "LIST ROLES"])
def test_the_policy_is_changed_in_sql(db, text):
    with pytest.raises(Unsupported, match="SQL"):
        db.cql(text)
