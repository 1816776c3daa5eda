"""pg_catalog, information_schema, and the functions that PostgreSQL has and DuckDB lacks."""

from pathlib import Path

import psycopg
import pytest

import facetdb
from facetdb.sql.reading.planner import Planner
from facetdb.sql.system import relations
from tests.security.users import user

FUNCTIONS = [
    (expression, value[1:-1])
    for case in (Path(__file__).parent / "functions.txt").read_text("utf-8").split("\n\n")[1:]
    for expression, value in [case.splitlines()]
]
COLUMNS = "SELECT attname FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid WHERE "


@pytest.fixture
def db(db):
    db.sql("CREATE TABLE parent (id serial PRIMARY KEY, code varchar(5) UNIQUE, note varchar)")
    db.sql("CREATE TABLE sales.child (parent_id int REFERENCES parent, n int CHECK (n > 0))")
    db.sql("CREATE VIEW totals AS SELECT count(*) AS n FROM parent")
    db.collection("orders").insert_one({"customer": "ALFKI", "total": 4.5})
    db.collection("others").insert_one({"x": 1})
    db.create_wide("activity", {"buy": {}})
    db.graph.add_node("City", {"name": "Oslo"})
    return db


def values(db, text, *params):
    return [row[0] if len(row) == 1 else tuple(row) for row in db.sql(text, params)]


def test_every_model_is_listed(db):
    listed = values(
        db,
        """SELECT oid::regclass, relkind FROM pg_class WHERE relnamespace NOT IN
        ('pg_catalog'::regnamespace, 'information_schema'::regnamespace, 'kv'::regnamespace)""",
    )
    tables = "parent", "sales.child", "orders", "others", "activity", 'graph."City"', "rdf.quads"
    indexes = "parent_pkey", "parent_code_key", "orders_pkey", "others_pkey"  # None is hidden.
    assert dict(listed) == {
        **dict.fromkeys(tables, "r"),
        **dict.fromkeys(indexes, "i"),
        "totals": "v",
        "parent_id_seq": "S",
    }
    assert "hashes" in values(db, "SELECT tablename FROM pg_tables WHERE schemaname = 'kv'")


def test_every_relation_can_be_read(db):
    counts = (f"(SELECT count(*) FROM {'.'.join(place)})" for place in relations.every())
    [found] = values(db, f"SELECT {', '.join(counts)}")
    assert dict(zip(relations.every(), found, strict=True))["pg_catalog", "pg_constraint"] == 6


def test_columns_follow_the_data_and_the_transaction(db):
    text = """SELECT column_name, data_type FROM information_schema.columns
        WHERE table_schema = 'public' AND table_name = ? ORDER BY ordinal_position"""
    assert values(db, text, "totals") == [("n", "bigint")]
    assert values(db, text, "others") == [("_id", "text"), ("x", "bigint")]
    db.collection("others").insert_one({"x": 0.5})
    assert values(db, text, "others")[1] == ("x", "double precision")
    assert values(db, text, "parent")[-1] == ("note", "character varying")
    with db.transaction() as tx:
        tx.sql("ALTER TABLE parent ADD extra text")
        tx.graph.add_node("Town", {})
        assert values(tx, text, "parent")[-1] == ("extra", "text")
        assert values(tx, "SELECT to_regclass('graph.town')") == ['graph."Town"']


@pytest.mark.parametrize(
    ("text", "inferred", "count"),
    [
        ("SELECT 1 FROM information_schema.tables WHERE table_name LIKE 'o%'", [], 2),
        ("SELECT 1 FROM pg_index WHERE indrelid = 'orders'::regclass", [], 1),
        ("SELECT 1 FROM pg_attribute WHERE attrelid = 'parent'::regclass", [], 3),
        (COLUMNS + "relname IN ('parent', 'orders')", ["orders"], 6),
        (COLUMNS + "c.relname LIKE 'o_ders'", ["orders"], 3),
        (COLUMNS + "c.relname = 'orders' OR c.relname = 'x'", ["City", "orders", "others"], 3),
        (COLUMNS + "relname NOT LIKE 'or%' AND attname = 'x'", ["City", "orders", "others"], 1),
        (COLUMNS + "relname NOT IN ('orders') AND attname = 'x'", ["City", "orders", "others"], 1),
    ],
)
def test_only_the_columns_asked_for_are_inferred(db, monkeypatch, text, inferred, count):
    seen, shape = [], Planner.shape

    def watched(planner, txn, source):
        seen.append(source.name)
        return shape(planner, txn, source)

    monkeypatch.setattr(Planner, "shape", watched)
    assert (len(values(db, text)), sorted(seen)) == (count, inferred)


def test_oids_last(db):
    text = "SELECT oid FROM pg_class WHERE relname IN ('City', 'orders') ORDER BY relname"
    [parent], before = values(db, "SELECT 'parent'::regclass::oid"), values(db, text)
    db.graph.add_node("Area", {})
    db.sql("ALTER TABLE parent RENAME TO first")
    assert values(db, text) == before
    assert values(db, "SELECT ?::regclass::text", parent) == ["first"]


def test_only_what_may_be_read_is_listed(db):
    text = "SELECT tablename FROM pg_tables WHERE schemaname <> 'pg_catalog'"
    assert "parent" in values(db, text)
    limited = user(db, "SELECT ON SCHEMA sales")
    assert values(limited, text) == ["child"]
    asked = ", ".join(f"has_table_privilege('sales.child', '{p}')" for p in ("select", "insert"))
    assert values(limited, f"SELECT {asked}, to_regclass('parent')") == [(True, False, None)]


def test_definitions(db):
    db.sql("CREATE INDEX partial ON parent (lower(code), id DESC) WHERE id > 1")
    text = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = ?::regclass"
    assert sorted(values(db, text, "sales.child")) == [
        "CHECK ((n > 0))",
        "FOREIGN KEY (parent_id) REFERENCES parent(id)",
    ]
    assert values(db, "SELECT pg_get_indexdef('partial'::regclass)") == [
        "CREATE INDEX partial ON main.parent USING btree (lower((code)::text), id DESC) "
        "WHERE (id > 1)"
    ]
    text = "SELECT indkey, indkey[1] FROM pg_index WHERE indexrelid = 'partial'::regclass"
    assert values(db, text) == [("0 1", 1)]


def test_a_view_may_read_the_columns_of_views(db):
    db.sql("CREATE VIEW own AS SELECT column_name FROM information_schema.columns")
    assert values(db, "SELECT count(*) FROM own WHERE column_name = 'customer'") == [1]


def test_functions_answer_as_in_postgresql(db):
    found = [(text, *values(db, f"SELECT ({text})::text")) for text, _ in FUNCTIONS]
    assert found == FUNCTIONS


@pytest.mark.parametrize(
    ("expression", "said", "state"),
    [
        ("'nope'::regclass", "no relation named nope", "42P01"),
        ("1 FROM information_schema.nope", "information_schema has no view named nope", "42P01"),
        ("to_char(1, 'RN')", "cannot show 1 as 'RN'", "0A000"),
        ("to_char(current_date, 'RM')", "pattern RM is not supported", "0A000"),
        ("to_date('2023-02-29', 'YYYY-MM-DD')", "out of range", "22008"),
        ("format('%s %s', 1)", "no argument that suits %s", "22023"),
        ("'{}'::jsonb || 'x'", "JSON", "22P02"),
    ],
)
def test_refusals(db, expression, said, state):
    with pytest.raises(facetdb.Error, match=said) as refusal:
        values(db, f"SELECT {expression}")
    assert refusal.value.sqlstate == state


def test_a_served_query_keeps_its_names_when_it_is_mended(db):
    text = """SELECT 4 / 2 AS "Half", *, 'parent'::regclass, 1::int8 FROM (SELECT 1) t("One")"""
    with db.serve(postgres_port=0) as server, psycopg.connect(server.postgres_url) as connection:
        named = [column.name for column in connection.execute(text).description]
    assert named == ["Half", "One", "regclass", "int8"]


@pytest.mark.parametrize(
    "text",
    [
        "SELECT p.code, count(n) FROM parent p JOIN sales.child ON parent_id = id GROUP BY p.id",
        "SELECT code, c FROM (SELECT parent.*, count(*) + 1 AS c FROM parent GROUP BY id)",
        "SELECT code, c FROM (SELECT id, code, 2 AS c FROM parent GROUP BY 1 ORDER BY note)",
    ],
)
def test_a_primary_key_stands_for_its_row_in_group_by(db, text):
    db.sql("INSERT INTO parent (code) VALUES ('a')")
    db.sql("INSERT INTO sales.child VALUES (1, 5), (1, 6)")
    assert values(db, text) == [("a", 2)]
    with pytest.raises(facetdb.QueryError, match="GROUP BY"):
        values(db, "SELECT note FROM parent GROUP BY code")
