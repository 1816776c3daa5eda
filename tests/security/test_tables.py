"""Hidden columns and rows of tables: what is read, what a write keeps, and what a refusal says."""

import psycopg
import pytest

from facetdb.errors import (
    AccessDenied,
    ConstraintViolation,
    DuplicateKey,
    InvalidArgument,
    NotFound,
    QueryError,
)
from tests.security.users import audit, user

WRITE = "SELECT, INSERT, UPDATE, DELETE ON "
COLLIDES = "collides with data that is hidden from you"


def rows(db, text, params=None):
    return db.sql(text, params).fetchall()


def refused(db, text, kind=AccessDenied):
    with pytest.raises(kind) as caught:
        db.sql(text)
    return str(caught.value)


@pytest.fixture
def ana(db):
    """From her, `card` and `floor` are hidden, and the third account."""
    db.sql("""
        CREATE TABLE accounts (
            id INT PRIMARY KEY, email TEXT UNIQUE, balance INT CHECK (balance < 1000),
            card TEXT NOT NULL UNIQUE, floor INT DEFAULT -7, vis TEXT, CHECK (balance >= floor));
        INSERT INTO accounts VALUES
            (1, 'a', 10, '4111', -77, NULL), (2, 'b', 20, '4222', -88, 'eu'),
            (3, 'c', 30, '4333', -99, 'us');
        LABEL accounts.card AS 'pci'; LABEL accounts.FLOOR AS 'pci'; LABEL accounts BY vis
    """)
    return user(db, WRITE + "accounts", labels=["eu"])


def test_a_hidden_column_is_null_and_a_hidden_row_is_absent(db, ana):
    seen = [(1, "a", 10, None, None, None), (2, "b", 20, None, None, "eu")]
    assert rows(ana, "FROM accounts ORDER BY id") == seen
    assert rows(ana, "SELECT * FROM accounts WHERE id IN (1, 2, 3)") == seen
    assert rows(ana, "SELECT id FROM accounts WHERE email = 'c'") == []
    assert rows(ana, "SELECT id FROM accounts WHERE card = '4111'") == []
    assert rows(ana, "SELECT count(*), count(card) FROM accounts") == [(2, 0)]
    assert ("card", "VARCHAR", "YES", None, None) in rows(ana, "DESCRIBE accounts")
    cleared = user(db, "SELECT ON accounts", labels=["pci", "us"])
    assert rows(cleared, "SELECT card FROM accounts ORDER BY id") == [("4111",), ("4333",)]


def test_one_statement_is_planned_apart_for_each_sight(db, ana):
    for _ in range(2):
        assert rows(db, "SELECT id FROM accounts WHERE card = ?", ["4111"]) == [(1,)]
        assert rows(ana, "SELECT id FROM accounts WHERE card = ?", ["4111"]) == []


def test_added_and_dropped_columns_leave_no_trace(db):
    db.sql("""
        CREATE TABLE t (id INT PRIMARY KEY, gone TEXT, n INT);
        INSERT INTO t VALUES (1, 'a long secret', 5);
        ALTER TABLE t DROP gone, ADD pin INT NOT NULL DEFAULT 1234, ADD vis TEXT DEFAULT 'eu';
        LABEL t.pin AS 'pci'; LABEL t BY vis
    """)
    ana = user(db, WRITE + "t", labels=["eu"])
    assert rows(ana, "UPDATE t SET n = 6 RETURNING *") == [(1, 6, None, "eu")]
    assert rows(db, "FROM t") == [(1, 6, 1234, "eu")]
    assert rows(user(db, "SELECT ON t"), "FROM t") == []


def test_indexes_that_depend_on_a_hidden_column_are_hidden(db, ana):
    db.sql("""
        CREATE INDEX plain ON accounts (balance); CREATE INDEX pair ON accounts (email, card);
        CREATE INDEX computed ON accounts (lower("Card"));
        CREATE INDEX partial ON accounts (balance) WHERE floor < 0
    """)
    listed = "SELECT indexname FROM pg_indexes WHERE tablename = 'accounts' ORDER BY 1"
    assert rows(ana, listed) == [("accounts_email_key",), ("accounts_pkey",), ("plain",)]
    assert "no index named pair" in refused(ana, "DROP INDEX pair", NotFound)
    ana.sql("UPDATE accounts SET balance = balance + 1, email = email || 'x'")
    assert rows(db, "SELECT id FROM accounts WHERE email = 'ax' AND card = '4111'") == [(1,)]


@pytest.mark.parametrize(
    ("label", "kind", "said"),
    [
        ("t.id AS 'x'", InvalidArgument, "primary key"),
        ("t.nope AS 'x'", NotFound, "no column"),
        ("t.doc.inner AS 'x'", InvalidArgument, "label the whole column"),
        ("t BY id", InvalidArgument, "must be TEXT"),
        ("t BY nope", InvalidArgument, "no column"),
    ],
)
def test_a_label_that_cannot_be_applied_is_refused(db, label, kind, said):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, doc JSONB)")
    assert said in refused(db, f"LABEL {label}", kind)


@pytest.mark.parametrize(
    "change",
    [
        "DROP vis",
        "ALTER vis TYPE INT USING 1",
        "DROP CONSTRAINT accounts_pkey, ADD PRIMARY KEY (card)",
    ],
)
def test_a_label_that_no_longer_applies_closes_the_table(db, ana, change):
    db.sql(f"ALTER TABLE accounts {change}")
    assert "cannot be applied" in refused(ana, "SELECT count(*) FROM accounts")
    assert ("main", "accounts", "table") not in rows(ana, "SHOW TABLES")


def test_a_malformed_label_hides_its_row(db, ana):
    db.sql(
        "UPDATE accounts SET vis = 'eu|' WHERE id = 2; UPDATE accounts SET vis = '' WHERE id = 3"
    )
    assert rows(ana, "SELECT id FROM accounts ORDER BY id") == [(1,), (3,)]


def test_labels_outlast_whatever_rebuilds_or_renames(db, ana, tmp_path):
    def hidden(table, column):
        db.sql(f"GRANT SELECT ON {table} TO public")
        return rows(ana, f"SELECT id, {column} FROM {table} ORDER BY id") == [(1, None), (2, None)]

    db.sql("ALTER TABLE accounts ALTER card TYPE BIGINT USING CAST(card AS BIGINT)")
    assert hidden("accounts", "card")
    db.sql("ALTER TABLE accounts RENAME card TO pan; ALTER TABLE accounts RENAME vis TO who")
    db.sql("ALTER TABLE accounts RENAME TO ledger")
    assert hidden("ledger", "pan")
    db.sql("CREATE TABLE kept AS FROM ledger; TRUNCATE ledger; INSERT INTO ledger FROM kept")
    assert hidden("ledger", "pan")
    db.sql("CREATE OR REPLACE TABLE ledger AS FROM kept")
    assert hidden("ledger", "pan")
    db.export_file("kept", tmp_path / "kept.parquet")
    db.import_files(tmp_path / "kept.parquet", "ledger", replace=True)
    assert hidden("ledger", "pan")


def test_an_update_keeps_hidden_columns(db, ana):
    ana.sql("UPDATE accounts SET balance = balance + 1 WHERE id = 1")
    ana.sql("UPDATE accounts SET id = 3 - id, email = CASE id WHEN 1 THEN 'b' ELSE 'a' END")
    ana.sql("UPDATE accounts SET card = NULL, floor = floor, id = 9 WHERE id = 1")
    assert rows(db, "FROM accounts ORDER BY id") == [
        (2, "b", 11, "4111", -77, None),
        (3, "c", 30, "4333", -99, "us"),
        (9, "a", 20, "4222", -88, "eu"),
    ]


def test_a_table_without_a_key_keeps_them_too(db):
    db.sql("""
        CREATE TABLE t (n INT UNIQUE, pin INT); INSERT INTO t VALUES (1, 11), (2, 22);
        LABEL t.pin AS 'pci'
    """)
    assert rows(user(db, WRITE + "t"), "UPDATE t SET n = 3 - n RETURNING n + 0, pin") == [
        (2, None),
        (1, None),
    ]
    assert rows(db, "FROM t") == [(2, 11), (1, 22)]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("UPDATE accounts SET card = '1' WHERE id = 1", "sets card"),
        ("UPDATE accounts SET floor = DEFAULT", "sets floor"),
        ("UPDATE accounts SET vis = 'us' WHERE id = 1", "would hide it"),
        ("INSERT INTO accounts (id, card, vis) VALUES (7, '7', 'eu&')", "malformed"),
        ("DELETE FROM accounts WHERE id = 1", "would destroy"),
        ("TRUNCATE accounts", "would destroy"),
        ("DROP TABLE accounts", "needs ALL"),
        ("UPDATE accounts SET balance = -80 WHERE id = 1", COLLIDES),
        ("UPDATE accounts SET id = 3 WHERE id = 1", COLLIDES),
        ("UPDATE accounts SET email = 'c' WHERE id = 1", COLLIDES),
        ("INSERT INTO accounts (id, card) VALUES (3, '7')", COLLIDES),
        ("INSERT INTO accounts (id, card) VALUES (7, '4111'), (8, '8')", COLLIDES),
        ("INSERT INTO accounts (id, card) VALUES (3, '7') ON CONFLICT DO NOTHING", COLLIDES),
        ("INSERT INTO accounts (id, card) VALUES (7, '4111') ON CONFLICT DO NOTHING", COLLIDES),
        (
            "INSERT INTO accounts (id, card) VALUES (3, '7') "
            "ON CONFLICT (id) DO UPDATE SET balance = 0",
            COLLIDES,
        ),
        (
            "INSERT INTO accounts (id, card) VALUES (1, '7') "
            "ON CONFLICT (id) DO UPDATE SET card = excluded.card",
            "sets card",
        ),
    ],
)
def test_a_refused_write_shows_and_changes_nothing(db, ana, text, said):
    before = rows(db, "FROM accounts")
    message = refused(ana, text)
    assert said in message
    assert not any(secret in message for secret in ("4111", "4333", "-77", "card_key"))
    assert rows(db, "FROM accounts") == before
    assert audit(db, "detail", where="event = 'refusal'") == [(message,)]


def test_a_collision_with_what_is_shown_is_the_usual_error(ana):
    assert "id = 2" in refused(ana, "UPDATE accounts SET id = 2 WHERE id = 1", DuplicateKey)
    assert "1000" in refused(ana, "UPDATE accounts SET balance = 1000", ConstraintViolation)
    assert "card" in refused(ana, "INSERT INTO accounts (id) VALUES (7)", ConstraintViolation)
    below = "INSERT INTO accounts (id, card, balance) VALUES (7, '7', -8)"
    assert "balance >= floor" in refused(ana, below, ConstraintViolation)


def test_an_error_within_a_check_or_an_index_quotes_nothing_hidden(db):
    db.sql("""
        CREATE TABLE t (n INT, code TEXT, big INT, CHECK (n < 5 OR CAST(code AS INT) > 0));
        CREATE INDEX ON t ((n * big)); INSERT INTO t VALUES (1, 'sesame', 1000000000);
        LABEL t.code AS 'x'; LABEL t.big AS 'x'
    """)
    ana = user(db, WRITE + "t")
    assert refused(ana, "UPDATE t SET n = 5") == refused(ana, "UPDATE t SET n = 3")
    assert ana.sql("UPDATE t SET n = 2").rowcount == 1


def test_a_new_row_may_have_hidden_values_which_are_not_returned(db, ana):
    text = "INSERT INTO accounts (id, card) VALUES (?, ?) RETURNING "
    assert rows(ana, text + "id, card, floor", [7, "47"]) == [(7, None, None)]
    assert rows(ana, text + "card || floor", [8, "48"]) == [(None,)]
    upsert = """INSERT INTO accounts (id, card, balance) VALUES (1, 'x', 5), (9, '49', 6)
        ON CONFLICT (id) DO UPDATE SET balance = excluded.balance RETURNING balance, card"""
    assert rows(ana, upsert) == [(5, None), (6, None)]
    assert rows(db, "SELECT card, floor FROM accounts WHERE id IN (1, 7, 9)") == [
        ("4111", -77),
        ("47", -7),
        ("49", -7),
    ]


def test_rows_are_deleted_only_where_they_are_seen(db):
    db.sql("""
        CREATE TABLE t (n INT UNIQUE, vis TEXT); INSERT INTO t VALUES (1, NULL), (2, 'x');
        LABEL t BY vis
    """)
    ana = user(db, WRITE + "t")
    assert "would destroy" in refused(ana, "TRUNCATE t")
    assert ana.sql("DELETE FROM t").rowcount == 1
    assert rows(db, "FROM t") == [(2, "x")]


def family(db, action=""):
    """Parent 3 is hidden, and so is the child of parent 2 and that of parent 3."""
    db.sql(f"""
        CREATE TABLE parent (id INT PRIMARY KEY, vis TEXT);
        CREATE TABLE child (id INT PRIMARY KEY, up INT REFERENCES parent {action}, vis TEXT);
        INSERT INTO parent VALUES (1, NULL), (2, NULL), (3, 'x'), (4, NULL);
        INSERT INTO child VALUES (10, 1, NULL), (20, 2, 'x'), (30, 3, 'x');
        LABEL parent BY vis; LABEL child BY vis
    """)
    return user(db, WRITE + "parent, child")


def test_a_hidden_parent_is_a_missing_parent(db):
    ana = family(db)
    for text in ("INSERT INTO child VALUES (1, {}, NULL)", "UPDATE child SET up = {}"):
        hidden, missing = (refused(ana, text.format(up), ConstraintViolation) for up in (3, 9))
        assert hidden == missing.replace("9", "3")
    assert ana.sql("INSERT INTO child VALUES (1, 4, NULL)").rowcount == 1


def test_a_deferred_key_is_judged_at_the_commit(db):
    ana = family(db, "DEFERRABLE INITIALLY DEFERRED")
    ana.sql("INSERT INTO child VALUES (1, 3, NULL); DELETE FROM child WHERE id = 1")
    for text, kind in [
        ("INSERT INTO child VALUES (1, 3, NULL)", ConstraintViolation),
        ("DELETE FROM parent WHERE id = 2", AccessDenied),
    ]:
        with pytest.raises(kind), ana.transaction() as tx:
            assert tx.sql(text).rowcount == 1
    assert rows(db, "SELECT count(*) FROM parent UNION ALL SELECT count(*) FROM child") == [
        (4,),
        (3,),
    ]


@pytest.mark.parametrize("action", ["NO ACTION", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT"])
def test_a_hidden_child_stops_its_parent_from_going(db, action):
    ana = family(db, f"ON DELETE {action} ON UPDATE {action}")
    outsider = user(db, WRITE + "parent")
    for text in ("DELETE FROM parent WHERE id = {}", "UPDATE parent SET id = 8 WHERE id = {}"):
        for message in (refused(ana, text.format(2)), refused(outsider, text.format(1))):
            assert COLLIDES in message
            assert "child" not in message
    assert outsider.sql("DELETE FROM parent WHERE id = 4").rowcount == 1
    assert rows(db, "SELECT id, up FROM child ORDER BY id") == [(10, 1), (20, 2), (30, 3)]


def test_a_cascade_does_what_its_user_could_do(db):
    ana = family(db, "ON DELETE CASCADE ON UPDATE CASCADE")
    reader = user(db, WRITE + "parent", "SELECT ON child")
    assert "DELETE on main.child" in refused(reader, "DELETE FROM parent WHERE id = 1")
    assert "UPDATE on main.child" in refused(reader, "UPDATE parent SET id = 8 WHERE id = 1")
    db.sql(
        "ALTER TABLE child ADD pin INT DEFAULT 5; UPDATE child SET pin = 6; LABEL child.pin AS 'x'"
    )
    ana.sql("UPDATE parent SET id = 8 WHERE id = 1")
    assert rows(db, "FROM child WHERE id = 10") == [(10, 8, None, 6)]
    assert "would destroy" in refused(ana, "DELETE FROM parent WHERE id = 8")
    db.sql("LABEL child.pin AS NULL")
    ana.sql("DELETE FROM parent WHERE id = 8")
    assert rows(db, "SELECT id FROM child ORDER BY id") == [(20,), (30,)]


def test_a_foreign_key_in_a_hidden_column_holds_and_is_not_quoted(db):
    ana = family(db, "ON UPDATE CASCADE")
    db.sql("LABEL child.up AS 'x'")
    assert "with" not in refused(ana, "DELETE FROM parent WHERE id = 1", ConstraintViolation)
    assert COLLIDES in refused(ana, "UPDATE parent SET id = 8 WHERE id = 1")
    refused(ana, "INSERT INTO child VALUES (1, 9, NULL)", ConstraintViolation)
    ana.sql("UPDATE child SET id = 11")
    assert rows(db, "SELECT up FROM child WHERE id = 11") == [(1,)]


def test_a_hidden_value_cannot_be_probed_through_a_foreign_key(db, ana):
    db.sql("CREATE TABLE payments (card TEXT REFERENCES accounts (card))")
    db.sql("GRANT INSERT ON payments TO public")
    for card in ("4111", "4000"):
        refused(ana, f"INSERT INTO payments VALUES ('{card}')", ConstraintViolation)
    assert "no unique constraint" in refused(
        ana, "INSERT INTO accounts (id) VALUES (7) ON CONFLICT (card) DO NOTHING", QueryError
    )


@pytest.mark.parametrize("action", ["NO ACTION", "CASCADE"])
def test_a_partly_hidden_key_does_not_show_through_its_children(db, action):
    db.sql(f"""
        CREATE TABLE p (a INT, pin INT, n INT, UNIQUE (a, pin)); LABEL p.pin AS 'x';
        CREATE TABLE c (
            a INT, pin INT, FOREIGN KEY (a, pin) REFERENCES p (a, pin) ON UPDATE {action});
        INSERT INTO p VALUES (1, 77, 0), (2, NULL, 0); INSERT INTO c VALUES (1, 77)
    """)
    ana = user(db, WRITE + "p, c")
    [message] = {refused(ana, f"UPDATE p SET a = 5 WHERE a = {a}") for a in (1, 2)}
    assert COLLIDES in message
    assert ana.sql("UPDATE p SET n = 1").rowcount == 2


def test_import_and_export_obey_the_labels(db, ana, tmp_path):
    path = tmp_path / "accounts.csv"
    assert ana.export_file("accounts", path).records == 2
    assert path.read_text().splitlines()[1:] == ["1,a,10,,,", "2,b,20,,,eu"]
    ana.export_file("accounts", tmp_path / "accounts.parquet")
    for line, said in [("7,47,us", "would hide it"), ("3,47,eu", COLLIDES)]:
        path.write_text(f"id,card,vis\n{line}\n")
        with pytest.raises(AccessDenied, match=said):
            ana.import_files(path, "accounts")
    path.write_text("id,card,vis\n7,47,eu\n")
    with pytest.raises(AccessDenied, match="needs ALL"):
        ana.import_files(path, "accounts", replace=True)
    ana.import_files(path, "accounts")
    assert rows(db, "SELECT card, floor FROM accounts WHERE id > 2") == [("4333", -99), ("47", -7)]


def test_an_import_may_refer_ahead_but_not_to_a_hidden_row(db, tmp_path):
    db.sql("""
        CREATE TABLE staff (id INT PRIMARY KEY, boss INT REFERENCES staff, vis TEXT);
        INSERT INTO staff VALUES (1, NULL, 'x'); LABEL staff BY vis
    """)
    ana, path = user(db, "INSERT ON staff"), tmp_path / "staff.csv"
    path.write_text("id,boss\n2,3\n3,3\n")
    assert ana.import_files(path, "staff").records == 2
    path.write_text("id,boss\n4,1\n")
    with pytest.raises(ConstraintViolation, match="no row of staff"):
        ana.import_files(path, "staff")


def test_copy_obeys_the_labels(db, ana):
    db.sql("CREATE USER bo PASSWORD 'pw'; GRANT SELECT, INSERT ON accounts TO bo")
    login = {"user": "bo", "password": "pw", "autocommit": True}
    with db.serve() as server, psycopg.connect(server.postgres_url, **login) as connection:

        def load(line):
            with connection.cursor().copy("COPY accounts (id, card, vis) FROM STDIN") as copy:
                copy.write(line)

        load("7\t47\t\\N\n")
        for line in ("8\t48\teu\n", "8\t4333\t\\N\n"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                load(line)
        with connection.cursor().copy("COPY accounts (id, card) TO STDOUT") as copy:
            assert list(copy.rows()) == [("1", None), ("7", None)]
    assert rows(db, "SELECT card FROM accounts WHERE id > 3") == [("47",)]
