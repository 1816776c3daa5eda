"""Every column type, constraint and kind of index; changed columns; a view, sequence and schema."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

import facetdb

OFFSET = timezone(timedelta(hours=5, minutes=30))
CELLS = {
    "BOOLEAN": True,
    "TINYINT": -128,
    "SMALLINT": 300,
    "INTEGER": 70_000,
    "BIGINT": 1 << 62,
    "REAL": 0.5,
    "DOUBLE PRECISION": 0.1,
    "DECIMAL(6,2)": Decimal("12.30"),
    "NUMERIC": Decimal("-1.500"),
    "TEXT": "é",
    "VARCHAR(3)": "abc",
    "CHAR(4)": "ab",
    "BYTEA": b"\x00\xff",
    "DATE": date(2024, 2, 29),
    "TIME": time(9, 30, 0, 1),
    "TIMETZ": time(9, 30, tzinfo=OFFSET),
    "TIMESTAMP": datetime(2024, 1, 2, 3, 4, 5, 6),
    "TIMESTAMP(2)": datetime(2024, 1, 2, 3, 4, 5, 670_000),
    "TIMESTAMPTZ": datetime(2024, 1, 2, tzinfo=UTC),
    "INTERVAL": timedelta(days=2, microseconds=3),
    "UUID": UUID(int=7),
    "JSON": '{"b":1,  "a":2}',
    "JSONB": '{"a": 2, "b": 1}',
    "INTEGER[]": [1, None],
    "STRUCT(a INTEGER, b TEXT)": {"a": 1, "b": None},
    "MAP(INTEGER, TEXT)": {1: "x"},
}
UNORDERED = ("TIMETZ", "JSON", "INTEGER[]", "STRUCT", "MAP")
KEYED = [at for at, kind in enumerate(CELLS) if not kind.startswith(UNORDERED)]

SCRIPT = """
    CREATE SCHEMA empty;
    CREATE SEQUENCE tickets START 100 INCREMENT 10;
    CREATE TABLE shop.teams (site TEXT, name TEXT, PRIMARY KEY (site, name));
    CREATE TABLE staff (
        id INTEGER GENERATED ALWAYS AS IDENTITY PRIMARY KEY, badge SERIAL UNIQUE, gone TEXT,
        mail TEXT NOT NULL, pay NUMERIC DEFAULT 1.50 CONSTRAINT paid CHECK (pay > 0),
        boss INTEGER REFERENCES staff ON DELETE SET NULL DEFERRABLE INITIALLY DEFERRED,
        site TEXT, team TEXT, FOREIGN KEY (site, team) REFERENCES shop.teams ON UPDATE CASCADE);
    CREATE UNIQUE INDEX by_mail ON staff (lower(mail));
    CREATE INDEX by_pay ON staff (pay DESC, mail);
    CREATE UNIQUE INDEX one_rich ON staff (site) WHERE pay > 100;
    INSERT INTO shop.teams VALUES ('Oslo', 'red');
    INSERT INTO staff (gone, mail, pay, site, team) VALUES ('x', 'Ann', 200, 'Oslo', 'red');
    ALTER TABLE staff DROP COLUMN gone;
    ALTER TABLE staff ADD COLUMN rank INTEGER NOT NULL DEFAULT 3;
    INSERT INTO staff (mail, boss, rank) VALUES ('Bob', 1, 4);
    CREATE VIEW bosses AS SELECT s.mail, b.mail AS boss FROM staff s JOIN staff b ON s.boss = b.id;
    SELECT nextval('tickets')
"""
BREACHES = {
    "(mail) VALUES ('ANN')": "by_mail",
    "(mail, badge) VALUES ('Cy', 1)": "staff_badge_key",
    "(mail, pay, site) VALUES ('Cy', 101, 'Oslo')": "one_rich",
    "(mail, pay) VALUES ('Cy', 0)": "paid",
    "(mail) VALUES (NULL)": "not-null",
    "(mail, boss) VALUES ('Cy', -1)": "staff_boss_fkey",
    "(mail, site, team) VALUES ('Cy', 'Oslo', 'none')": "staff_site_team_fkey",
    "(id, mail) VALUES (50, 'Cy')": "GENERATED ALWAYS",
}


def build(db, folder):
    db.sql(f"CREATE TABLE cells ({', '.join(f'c{at} {kind}' for at, kind in enumerate(CELLS))})")
    for at in KEYED:
        db.sql(f"CREATE UNIQUE INDEX i{at} ON cells (c{at})")
    db.sql(f"INSERT INTO cells VALUES ({', '.join('?' * len(CELLS))})", list(CELLS.values()))
    db.sql("INSERT INTO cells DEFAULT VALUES")
    db.sql(SCRIPT)


def verify(db, folder):
    values = tuple(CELLS.values())
    assert db.sql("SELECT * FROM cells").fetchall() == [values, (None,) * len(values)]
    for at in KEYED:
        with pytest.raises(facetdb.DuplicateKey, match=f'"i{at}"'):
            db.sql(f"INSERT INTO cells (c{at}) VALUES (?)", [values[at]])
    assert db.sql("SELECT * FROM staff ORDER BY id").fetchall() == [
        (1, 1, "Ann", 200, None, "Oslo", "red", 3),
        (2, 2, "Bob", Decimal("1.50"), 1, None, None, 4),
    ]
    assert db.sql("FROM bosses").fetchall() == [("Bob", "Ann")]
    assert db.sql("EXPLAIN SELECT * FROM staff WHERE pay > 100").fetchone()[1] == "index by_pay"
    for rest, broken in BREACHES.items():
        with pytest.raises(facetdb.Error, match=broken):
            db.sql(f"INSERT INTO staff {rest}")
    ticket = db.sql("SELECT nextval('tickets')").fetchone()[0]
    assert (ticket > 100, ticket % 10) == (True, 0)
    assert db.sql("INSERT INTO staff (mail) VALUES ('Cy') RETURNING id").fetchone()[0] > 2
    db.sql("UPDATE shop.teams SET name = 'blue'")
    assert db.sql("DELETE FROM staff WHERE id = 1 RETURNING team").fetchall() == [("blue",)]
    assert db.sql("SELECT boss FROM staff WHERE id = 2").fetchall() == [(None,)]
    with pytest.raises(facetdb.AlreadyExists):
        db.sql("CREATE SCHEMA empty")
