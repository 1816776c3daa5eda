"""A bucket as the rest of the database sees it: SQL, the feed, export, backup and check."""

import json
from datetime import date
from decimal import Decimal
from random import Random

import pytest

import facetdb
from facetdb.core import catalog
from facetdb.models.buckets import store
from tests.buckets.sides import everything
from tests.proof.cells import use_tiny_mirrors
from tests.security.users import user


@pytest.fixture
def carts(db):
    bucket = db.bucket("b")
    bucket.put("ana", {"items": ["tea"], "total": Decimal("1.10"), "on": date(2030, 1, 2)})
    bucket.put("ana", b"\xff")
    bucket.put("bo", 7)
    bucket.delete("gone", bucket.put("gone", 1))
    return bucket


def test_sql_has_a_row_for_each_sibling(db, carts):
    assert db.sql("SELECT key, siblings, value::text, bytes FROM b ORDER BY ALL").fetchall() == [
        ("ana", 2, '{"items":["tea"],"total":1.10,"on":"2030-01-02"}', None),
        ("ana", 2, None, b"\xff"),
        ("bo", 1, "7", None),
    ]
    asked = "SELECT value->'items'->>0 FROM b WHERE key = 'ana' AND bytes IS NULL"
    assert db.sql(asked).fetchall() == [("tea",)]
    assert "key" in str(db.sql("EXPLAIN FROM b WHERE key IN ('ana', 'x')").fetchall())
    for where, count in [("key IN ('ana', '', 'gone')", 2), ("key > 'ana'", 1), ("key = 'B'", 0)]:
        assert db.sql(f"SELECT count(*) FROM b WHERE {where}").fetchone() == (count,)


@pytest.mark.parametrize(
    "text", ["DELETE FROM b", "UPDATE b SET value = '1'", "INSERT INTO b (key) VALUES ('x')"]
)
def test_sql_does_not_write_a_bucket(db, carts, text):
    before = everything(db)
    with pytest.raises(facetdb.Unsupported):
        db.sql(text)
    assert everything(db) == before


def test_the_mirror_follows_writes_and_syncs(db, new_db, monkeypatch):
    use_tiny_mirrors(monkeypatch.setattr)
    rng = Random(0)
    db.bucket("b").put_many({str(n): n for n in range(40)})
    with new_db() as other:
        for _ in range(6):
            for n in range(8):
                bucket, key = rng.choice([db, other]).bucket("b"), str(rng.randrange(45))
                context = bucket.get(key).context
                bucket.put(key, n, context if n % 2 else None) if n else bucket.delete(key, context)
            facetdb.sync(db, other, "b")
            rows = [(k, v, len(values)) for k, values in everything(db).items() for v in values]
            assert sorted(db.sql("SELECT key, value::int, siblings FROM b").fetchall()) == sorted(
                rows
            )
    assert list(db._store.cache_folder.rglob("*.parquet"))


def test_the_feed_shows_versions_come_and_go(db, carts, new_db):
    def news():
        return [(each.operation, (each.after or each.before)["value"]) for each in feed]

    feed = db.changes("b")
    context = carts.put("bo", 8, carts.get("bo").context)
    assert news() == [("delete", "7"), ("insert", "8")]
    with new_db() as other:
        other.bucket("b").put("bo", 9)
        facetdb.sync(db, other, "b")
    assert news() == [("update", "8"), ("insert", "9")]
    carts.delete("bo", context)
    assert sorted(news()) == [("delete", "8"), ("update", "9")]


def test_export_writes_the_rows(db, carts, tmp_path):
    db.export_file("b", tmp_path / "b.jsonl")
    rows = list(map(json.loads, (tmp_path / "b.jsonl").read_text().splitlines()))
    assert sorted((row["key"], row["siblings"]) for row in rows) == [("ana", 2)] * 2 + [("bo", 1)]


def test_a_backup_takes_the_same_contexts_and_reuses_no_version(db, carts, tmp_path):
    context = carts.get("bo").context
    db.backup(tmp_path / "old.facet")
    carts.put("bo", "newer", context)
    with facetdb.open(tmp_path / "old.facet") as restored:
        restored.bucket("b").put("bo", "restored", context)
        assert facetdb.sync(db, restored, "b")[:2] == (1, 1)
    assert sorted(carts.get("bo").values) == ["newer", "restored"]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda b: {store._path(b, store.leaf_of("k"))[0]: None}, "hash tree"),
        (lambda b: {store._path(b, store.leaf_of("k"))[1]: bytes(7) + b"\1"}, "hash tree"),
        (lambda b: {store._path(b, 0)[1]: bytes(8)}, "hash tree"),
        (lambda b: {store.place(b, "k"): None}, "hash tree"),
        (lambda b: {store.place(b, "k"): b"\x92\x80"}, "versions of the key 'k'"),
        (lambda b: {store.place(b, "k") + b"2": b"\x92\x80\x90"}, "not where its hash says"),
    ],
)
def test_check_finds_damage(new_db, damage, said):
    def spoil(txn):
        for key, value in damage(catalog.find(txn, "main", "b")).items():
            txn.delete(key) if value is None else txn.put(key, value)

    with new_db() as db:
        db.bucket("b").put("k", 1)
        db._runner.write(spoil)
        assert said in db.check()[0]


NEEDS = {
    "SELECT": lambda b, context: (b.get("bo"), b.merged("bo"), list(b.keys())),
    "INSERT": lambda b, context: (b.put("bo", 1), b.put_many({"cy": 1})),
    "INSERT, UPDATE": lambda b, context: b.put("bo", 1, context),
    "DELETE": lambda b, context: b.delete("bo", context),
    "SELECT, INSERT, UPDATE": lambda b, context: b.update("bo", abs, max),
}


@pytest.mark.parametrize("needs", NEEDS)
def test_each_call_needs_its_grants(db, carts, needs):
    context, before = carts.get("bo").context, everything(db)
    for lacking in needs.split(", "):
        others = {"SELECT", "INSERT", "UPDATE", "DELETE"} - {lacking}
        with pytest.raises(facetdb.AccessDenied, match=lacking):
            NEEDS[needs](user(db, f"{', '.join(others)} ON b").bucket("b"), context)
    assert everything(db) == before
    NEEDS[needs](user(db, f"{needs} ON b").bucket("b"), context)
