"""Rows, tombstones and expiry: what is kept, what is read, and that order does not matter."""

import random

import pytest
from cassandra.murmur3 import murmur3

import facetdb
from facetdb.core import catalog
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.schema import tables
from facetdb.models.wide.cql.storage import layout

TABLE = """CREATE TABLE {} (k int, c int, s int STATIC, v int, tags set<int>, m map<int, int>,
    PRIMARY KEY (k, c)) WITH CLUSTERING ORDER BY (c DESC) AND gc_grace_seconds = 1000"""
WRITES = [
    "INSERT INTO {t} (k, c, v, tags) VALUES ({k}, {c}, {v}, {{{n}}}) USING {ttl}",
    "INSERT INTO {t} (k, s) VALUES ({k}, {v}) USING {ttl}",
    "UPDATE {t} USING {ttl} SET v = {v}, tags = tags + {{{n}}} WHERE k = {k} AND c = {c}",
    "UPDATE {t} USING {ttl} SET m[{n}] = {v}, tags = tags - {{{n}}} WHERE k = {k} AND c = {c}",
    "UPDATE {t} USING {ttl} SET m = {{{n}: {n}}}, s = {v} WHERE k = {k} AND c = {c}",
    "DELETE v, m FROM {t} USING {at} WHERE k = {k} AND c = {c}",
    "DELETE FROM {t} USING {at} WHERE k = {k} AND c = {c}",
]
CUTS = ["DELETE FROM {t} USING {at} WHERE k = {k}" + rest for rest in ("", " AND c > {c}")]


def random_write(draw, table="{}"):
    at = f"TIMESTAMP {draw.randrange(12)}"
    numbers = {name: draw.randrange(3) for name in "kcn"}
    text = draw.choice(WRITES * 3 + CUTS).format(
        t="@",
        v=draw.choice([0, 1, -1, "null"]),
        at=at,
        ttl=f"{at} AND TTL {draw.choice([0, 0, 2, 5, 9])}",
        **numbers,
    )
    return text.replace("@", table)


def stored_keys(db, name):
    return next(each.size for each in db.info().containers if each.name == name)


@pytest.fixture
def pairs_read(monkeypatch):
    counts, pages = [], Transaction.pages

    def counted(*arguments, **options):
        for page in pages(*arguments, **options):
            counts.append(len(page))
            yield page

    monkeypatch.setattr(Transaction, "pages", counted)
    return counts


def test_tokens_are_the_driver_s():
    draw = random.Random(0)
    keys = [draw.randbytes(size) for size in range(1, 70) for _ in range(20)]
    assert list(map(layout.token, keys)) == list(map(murmur3, keys))


@pytest.mark.parametrize("seed", range(4))
def test_the_order_of_writes_does_not_matter(db, clock, seed):
    draw = random.Random(seed)
    writes = [random_write(draw, "@") for _ in range(40)]
    db.cql(f"{TABLE.format('a')}; {TABLE.format('b')}; CREATE INDEX ON b (v)")
    for table in "ab":
        db.cql(";".join(draw.sample(writes, len(writes))).replace("@", table))
    for _ in range(4):
        query = "SELECT k, c, s, v, tags, m, writetime(v), ttl(m) FROM "
        assert db.cql(query + "a").fetchall() == db.cql(query + "b").fetchall()
        filtered = db.cql("SELECT * FROM a WHERE v = 1 ALLOW FILTERING").fetchall()
        assert db.cql("SELECT * FROM b WHERE v = 1").fetchall() == filtered
        clock.advance(3)


@pytest.mark.parametrize("seed", range(3))
def test_sql_sees_what_cql_does_as_cells_change_and_expire(db, clock, seed, long):
    def compare(on, where):
        rows = on.cql(f"SELECT k, c, s, v, tags, m FROM t {where} ALLOW FILTERING")
        expected = [(*row[:4], row[4] and sorted(row[4]), row[5]) for row in rows]
        found = on.sql(f"SELECT k, c, s, v, tags, m FROM t {where}").fetchall()
        assert sorted(found, key=repr) == sorted(expected, key=repr)

    draw = random.Random(seed)
    db.cql(f"{TABLE.format('t')}; CREATE INDEX ON t (v)")
    for step in range(300 if long else 25):
        later = f"TIMESTAMP {step}"
        with db.transaction() as tx:
            for _ in range(draw.randrange(4)):
                tx.cql(random_write(draw, "t").replace("TIMESTAMP ", later))
            compare(tx, "")
        clock.advance(draw.choice([0, 1, 2]))
        if draw.random() < 0.2:
            db.reclaim()
        compare(db, draw.choice(["", "", "WHERE k = 1", "WHERE k = 1 AND c >= 1", "WHERE v = 1"]))


def test_expired_rows_and_old_tombstones_give_their_space_back(db, clock):
    draw = random.Random(0)
    db.cql(f"{TABLE.format('t')}; CREATE INDEX ON t (tags)")
    db.cql(";".join(random_write(draw, "t").replace("TTL 0", "TTL 7") for _ in range(80)))
    clock.advance(10)
    db.reclaim()
    assert db.cql("SELECT * FROM t").fetchall() == []
    assert stored_keys(db, "t") > 0
    clock.advance(1000)
    db.reclaim()
    assert stored_keys(db, "t") == 0


def test_a_tombstone_covers_late_writes_until_its_grace_is_over(db, clock):
    db.cql(TABLE.format("t"))
    for seconds, left in (999, []), (1000, [(1,)]):
        db.cql("TRUNCATE t; DELETE FROM t USING TIMESTAMP 10 WHERE k = 1 AND c < 5")
        clock.advance(seconds)
        db.reclaim()
        db.cql("INSERT INTO t (k, c) VALUES (1, 1) USING TIMESTAMP 9")
        assert db.cql("SELECT c FROM t").fetchall() == left


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("SELECT * FROM t WHERE k = 1 ORDER BY c ASC LIMIT 3", 3),
        ("SELECT * FROM t WHERE k = 2 LIMIT 3", 3),
        ("SELECT DISTINCT k FROM t", 2),
        ("SELECT * FROM t PER PARTITION LIMIT 2", 4),
        ("SELECT * FROM t WHERE v = 7", 1),
        ("SELECT * FROM t WHERE v > 7 AND v < 10", 2),
    ],
)
def test_a_query_reads_little_more_than_it_returns(db, pairs_read, query, rows):
    db.cql(f"{TABLE.format('t')}; CREATE INDEX ON t (v) USING 'sai'")
    db.cql("UPDATE t SET v = 0 WHERE k IN (1, 2) AND c IN ?", [range(300)])
    db.cql("DELETE FROM t WHERE k = 2 AND c IN ?", [range(50, 300)])
    db.cql(";".join(f"UPDATE t SET v = {v} WHERE k = 1 AND c = {v}" for v in range(20)))
    pairs_read.clear()
    assert len(db.cql(query).fetchall()) == rows
    assert sum(pairs_read) < 40


def test_a_long_partition_key_does_not_slow_its_slices(db, pairs_read):
    db.cql("CREATE TABLE t (k text, c int, v int, PRIMARY KEY (k, c))")
    key = "x" * 60_000
    db.cql("UPDATE t SET v = 0 WHERE k = ? AND c IN ?", [key, range(50)])
    pairs_read.clear()
    assert db.cql("SELECT k, c FROM t WHERE k = ? LIMIT 1", [key]).fetchall() == [(key, 0)]
    assert sum(pairs_read) == 1
    with pytest.raises(facetdb.InvalidArgument, match="65,535 bytes at most, and k has more"):
        db.cql("SELECT * FROM t WHERE k = ?", [key * 2])


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda txn, own, key, row: txn.put(key[:-1] + b"\x01", row), "not where its key belongs"),
        (lambda txn, own, key, row: txn.put(own.graves + key[5:], row), "both deleted and live"),
        (lambda txn, own, key, row: txn.delete(key), "match no record"),
        (lambda txn, own, key, row: txn.put(key, row[:-2]), "cannot be read"),
    ],
)
def test_check_finds_damage(new_db, damage, said):
    def plant(txn):
        own = layout.spaces(tables.of(catalog.find(txn, "main", "t")))
        [pair] = txn.scan(own.rows, own.graves)
        damage(txn, own, *pair)

    with new_db() as db:
        db.cql(f"{TABLE.format('t')}; CREATE INDEX ON t (v)")
        db.cql("INSERT INTO t (k, c, v) VALUES (1, 1, 1)")
        db._runner.write(plant)
        assert said in "\n".join(db.check())
