"""SQLite files and mongodump's folders as sources."""

import gzip
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import bson
import pytest
from bson import json_util

import facetdb
from facetdb.cli import main
from tests.moving.samples import ODD_DOCUMENTS, counts, subjects

SHOP = """
CREATE TABLE customers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, -- CHECK (in a comment)
    email VARCHAR(5) NOT NULL UNIQUE COLLATE NOCASE, active BOOLEAN DEFAULT 1, born DATE,
    seen DATETIME DEFAULT CURRENT_TIMESTAMP, note TEXT DEFAULT "CHECK ({})", photo BLOB);
CREATE TABLE [order "lines"; --] (
    customer INT REFERENCES customers ON DELETE CASCADE, n INT, price DECIMAL(8,2),
    twice AS (n * 2), CONSTRAINT positive CHECK ([n] > (0)), PRIMARY KEY (customer, n)
) WITHOUT ROWID;
CREATE UNIQUE INDEX folded ON customers (lower(email) DESC) WHERE born IS NOT NULL;
CREATE INDEX by_price ON [order "lines"; --] (price, `n`);
CREATE VIEW a_count (n) AS SELECT count(*) FROM b_matches;
CREATE VIEW b_matches AS SELECT id, ifnull(note, '-') FROM customers WHERE email LIKE 'ANA%';
CREATE VIEW days AS SELECT julianday(born) FROM customers;
CREATE TRIGGER noted AFTER DELETE ON customers BEGIN SELECT 1; END;
CREATE VIRTUAL TABLE words USING fts5(body);
INSERT INTO customers VALUES
    (1, 'ana@example.com', 1, '1990-02-03', '2024-01-02 03:04:05', NULL, x'00');
INSERT INTO customers (id, email) VALUES (9, 'gone');
DELETE FROM customers WHERE id = 9;
INSERT INTO [order "lines"; --] VALUES (1, 2, 19.99), (1, 3, 5);
PRAGMA user_version = 7;
"""
LINES = '"order ""lines""; --"'


@pytest.fixture
def file(tmp_path):
    def write(script):
        with closing(sqlite3.connect(path := tmp_path / "old #1?.db")) as link:
            link.executescript(script)
        return path

    return write


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_sqlite_file_keeps_its_types_and_rules_and_is_untouched(db, file, journal):
    path = file(f"PRAGMA journal_mode = {journal}; {SHOP}")
    before = path.read_bytes()
    report = db.copy_from(path)
    assert path.read_bytes() == before
    assert counts(report) == {"customers": 1, 'order "lines"; --': 2}
    assert subjects(report.changed) == {
        'order "lines"; --.twice',
        "the view a_count",
        "the view b_matches",
    }
    assert subjects(report.left_behind) == {"the virtual table words"}
    assert subjects(report.not_carried) == {
        "COLLATE NOCASE in customers",
        "the trigger noted",
        "the virtual table words",
        "the view days",
        "the user_version 7",
    }
    assert db.sql("SELECT * FROM customers").fetchall() == [
        (1, "ana@example.com", True, date(1990, 2, 3), datetime(2024, 1, 2, 3, 4, 5), None, b"\0")
    ]
    assert db.sql(f"SELECT sum(price), max(twice) FROM {LINES}").fetchone() == (Decimal("24.99"), 6)
    assert db.sql("SELECT n FROM a_count").fetchone() == (1,)
    added = db.sql("INSERT INTO customers (email) VALUES ('bo') RETURNING id, active, note")
    assert added.fetchone() == (10, True, "CHECK ({})")
    for broken in [
        "INSERT INTO customers (email) VALUES ('bo')",
        "INSERT INTO customers (email, born) VALUES ('ANA@example.com', '2000-01-01')",
        f"INSERT INTO {LINES} (customer, n) VALUES (1, 0)",
        f"INSERT INTO {LINES} (customer, n) VALUES (77, 1)",
    ]:
        with pytest.raises(facetdb.ConstraintViolation):
            db.sql(broken)
    db.sql("DELETE FROM customers")
    assert db.sql(f"SELECT count(*) FROM {LINES}").fetchone() == (0,)


@pytest.mark.parametrize(
    ("declared", "values", "expected", "is_listed"),
    [
        ("INTEGER", "(1), ('many')", ["1", "many"], True),
        ("INTEGER", "(1), (1.5)", [1.0, 1.5], True),
        ("INT", "(9007199254740993), (0.5)", [Decimal(9007199254740993), Decimal("0.5")], True),
        ("DECIMAL(4,2)", "(1.005)", [Decimal("1.005")], True),
        ("BOOLEAN", "(0), (2)", [0, 2], True),
        ("DATE", "('2024-02-30')", ["2024-02-30"], True),
        ("DATE", "('01/02/2024')", ["01/02/2024"], True),
        ("DATETIME", "(1700000000)", [1700000000], True),
        ("DATETIME", "('2024-01-01T01:00+01:00')", [datetime(2024, 1, 1, tzinfo=UTC)], True),
        ("DATETIME", "('2024-01-01 00:00:00.1234567')", ["2024-01-01 00:00:00.1234567"], True),
        ("TEXT", "('a'), (CAST(x'e9' AS TEXT))", [b"a", b"\xe9"], True),
        ("TEXT", "('a'), (x'00')", [b"a", b"\0"], True),
        ("", "(1), ('a')", ["1", "a"], True),
        ("", "(1), (NULL)", [1, None], False),
        ("TEXT", "('007'), ('')", ["007", ""], False),
        ("REAL", "(1e999), (1)", [float("inf"), 1.0], False),
    ],
)
def test_a_column_gets_a_type_that_holds_every_value(
    db, file, declared, values, expected, is_listed
):
    report = db.copy_from(file(f"CREATE TABLE t (v {declared}); INSERT INTO t VALUES {values}"))
    found = [value for (value,) in db.sql("SELECT v FROM t").fetchall()]
    assert (found, list(map(type, found))) == (expected, list(map(type, expected)))
    assert subjects(report.changed) == ({"t.v"} if is_listed else set())


def test_rules_that_the_rows_break_are_listed_and_the_rows_kept(db, file):
    script = """
        CREATE TABLE parent (k TEXT PRIMARY KEY); INSERT INTO parent VALUES (NULL), ('a');
        CREATE TABLE child (k TEXT REFERENCES parent (k) CHECK (k < 'b'));
        PRAGMA ignore_check_constraints = ON; INSERT INTO child VALUES ('orphan')"""
    report = db.copy_from(file(script))
    assert counts(report) == {"parent": 2, "child": 1}
    assert subjects(report.changed) == {"parent"}
    assert subjects(report.not_carried) == {
        "the check k < 'b' of child",
        "the foreign key child_k_fkey of child",
    }


def test_a_view_from_a_source_reads_no_file(db, file, tmp_path):
    (own := tmp_path / "own.csv").write_text("a\n1\n")
    path = file(
        f"CREATE VIRTUAL TABLE [{own}] USING fts5(a); CREATE VIEW v AS SELECT a FROM [{own}]"
    )
    assert subjects(db.copy_from(path).not_carried) == {f"the virtual table {own}", "the view v"}


def test_a_damaged_file_leaves_nothing(db, file):
    rows = "SELECT key FROM json_each('[" + "0," * 3000 + "0]')"
    path = file(f"CREATE TABLE a (x); CREATE TABLE b AS {rows}")
    path.write_bytes(path.read_bytes()[:-4096] + bytes(4096))
    with pytest.raises(facetdb.BadFile, match=r"malformed\. Nothing was copied"):
        db.copy_from(path)
    assert db.info().containers == []


def write_dump(folder, name, documents, *, packed=False, **metadata):
    folder.mkdir(parents=True, exist_ok=True)
    described = json_util.dumps(metadata, json_options=json_util.CANONICAL_JSON_OPTIONS).encode()
    for ending, data in (
        ("bson", b"".join(map(bson.encode, documents))),
        ("metadata.json", described),
    ):
        path = folder / f"{name}.{ending}{'.gz' * packed}"
        path.write_bytes(gzip.compress(data) if packed else data)


@pytest.mark.parametrize("packed", [False, True])
def test_a_dump_keeps_its_documents_and_lists_the_rest(db, tmp_path, packed):
    indexes = [
        {"v": 2, "key": {"_id": 1}, "name": "_id_"},
        {"v": 2, "key": {"int": 1}, "name": "sparse", "sparse": True, "ns": "shop.a/b"},
        {"v": 2, "key": {"at": "geoHaystack"}, "name": "ancient"},
    ]
    options = {"validator": {"_id": {"$exists": True}}, "clusteredIndex": {"key": {"_id": 1}}}
    shop, more = tmp_path / "shop", {"packed": packed}
    write_dump(shop, "a%2Fb", ODD_DOCUMENTS, indexes=indexes, options=options, **more)
    write_dump(shop, "twice", [{"_id": 1}, {"_id": 1.0}], **more)
    write_dump(shop, "series", [], options={"timeseries": {"timeField": "at"}}, **more)
    write_dump(tmp_path / "admin", "system.users", [{"_id": 1}], **more)
    write_dump(tmp_path / "admin", "system.version", [{"_id": 1}], **more)
    (tmp_path / "oplog.bson").touch()
    (shop / "._twice.bson").write_bytes(b"junk")
    report = db.copy_from(tmp_path)
    assert counts(report) == {"shop.a/b": 4, "shop.twice": 1}
    assert subjects(report.not_carried) == {
        "oplog.bson",
        "admin.system.users",
        "the time series shop.series",
        "the option clusteredIndex of shop.a/b",
        "the index ancient of shop.a/b",
        "1 of the documents of shop.twice",
    }
    copied = db.collection("a/b", "shop")
    assert (list(copied.index_information()), list(copied.options())) == (
        ["_id_", "sparse"],
        ["validator"],
    )
    assert copied.count_documents({"long": {"$type": "long"}, "int": {"$type": "int"}}) == 1


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("b.bson", lambda data: data[:-3]),
        ("b.bson", lambda data: b"\xff" * 8),
        ("b.bson.gz", lambda data: data[:-9]),
        ("b.metadata.json", lambda data: b"[1]"),
        ("b.metadata.json", lambda data: b'{"indexes": [1]}'),
    ],
)
def test_a_damaged_dump_leaves_nothing(db, tmp_path, name, damage):
    for each in "ab":
        write_dump(tmp_path / "shop", each, [{"_id": 1}], packed=name.endswith(".gz"))
    path = tmp_path / "shop" / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(facetdb.BadFile, match=rf"{name}: .*Nothing was copied"):
        db.copy_from(tmp_path / "shop")
    assert db.info().containers == []


def test_nothing_binds_to_the_wrong_one_of_two_tables_with_one_name(db, file):
    report = db.copy_from(
        file("""
        CREATE TABLE "É" (n INT PRIMARY KEY); CREATE TABLE "é" (n INT PRIMARY KEY);
        INSERT INTO "é" VALUES (1); CREATE TABLE child (n INT REFERENCES "é");
        CREATE VIEW v AS SELECT n FROM "é"; CREATE VIEW w AS SELECT n FROM child""")
    )
    assert subjects(report.left_behind) == {"the table é"}
    wrong = {"the view v", 'the foreign key ("n") of child'}
    assert subjects(report.not_carried) == {"the table é", *wrong}


def test_unique_values_that_become_equal_fail_the_copy(db, file):
    with pytest.raises(facetdb.DuplicateKey, match="equal in one type"):
        db.copy_from(file("CREATE TABLE u (a UNIQUE); INSERT INTO u VALUES (1), ('1')"))
    assert db.info().containers == []


def command(*arguments):
    with pytest.raises(SystemExit) as exited:
        main(list(map(str, arguments)))
    return exited.value.code


def test_the_command_gathers_several_sources(target, file, tmp_path, capsys):
    write_dump(tmp_path / "dump" / "shop", "orders", [{"_id": 1}])
    path = file(SHOP)
    assert command("copy", path, target) == 3
    said = capsys.readouterr().err
    assert said.startswith("Copied part of ")
    assert "Data left behind:\n  the virtual table words" in said
    assert "  customers          1 row\n" in said
    assert "Not carried:\n" in said
    assert "  the trigger noted: FacetDB has no triggers\n" in said
    assert command("copy", tmp_path / "dump", target) == 0
    assert command("copy", path, target) == 1
    assert "already has customers" in capsys.readouterr().err
    with facetdb.open(target) as db:
        assert db.sql("SELECT count(*) FROM customers, shop.orders").fetchone() == (1,)


@pytest.mark.sqlite
def test_the_copy_is_encrypted_if_asked_and_a_failure_leaves_no_file(
    file, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("FACETDB_KEY", f"hex:{'ab' * 32}")
    (empty := tmp_path / "empty").mkdir()
    new = tmp_path / "new.facet"
    assert command("copy", empty, new) == 1
    assert command("copy", tmp_path, new, "--plain", "--key-file", "unread") == 1
    assert "--key-file is that of DB" in capsys.readouterr().err
    assert not new.exists()
    assert command("copy", file(f"{SHOP} DROP TABLE words"), new) == 0
    assert b"ana@example.com" not in new.read_bytes()
    with facetdb.open(new, key=b"\xab" * 32) as db, pytest.raises(facetdb.InvalidArgument):
        db.copy_from(new)


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le", "UTF-16be"])
def test_text_among_bytes_is_utf_8_whatever_the_file_s_encoding(db, file, encoding):
    values = "(x'ff00'), ('é'), (12), (NULL)"
    db.copy_from(
        file(f"PRAGMA encoding='{encoding}'; CREATE TABLE t(v); INSERT INTO t VALUES {values}")
    )
    found = db.sql("FROM t ORDER BY v").fetchall()
    assert found == [(b"12",), ("é".encode(),), (b"\xff\0",), (None,)]
