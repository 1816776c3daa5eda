"""A wide table as a stream of records, and `db.check` on a damaged one."""

import random

import pytest

from facetdb.core import expiry, records
from facetdb.core.records import Interval
from facetdb.core.tuples import descending, pack_int
from facetdb.models.wide import cells


def everything(db):
    def read(txn):
        return [record for page in records.named_source(txn, "t").live(txn) for record in page]

    return db._runner.read(read)


def narrowed(db, **conditions):
    def read(txn):
        source = records.named_source(txn, "t")
        narrowing = source.narrow(txn, {(column,): found for column, found in conditions.items()})
        if narrowing is None:
            return None
        return [r for rows in source.fetch(txn, list(narrowing.keys)) for r in rows.records]

    return db._runner.read(read)


def test_each_version_is_a_record_of_text(db):
    table = db.create_wide("t", {"a": {}})
    table.put(b"r\xff", {"a:é": "old"}, timestamp=1)
    table.put(b"r\xff", {"a:é": b"\x00\x80"}, timestamp=2)
    cell = {"row": "r\\xff", "family": "a", "qualifier": "é"}
    assert everything(db) == [
        cell | {"timestamp": 2, "value": "\x00\\x80"},
        cell | {"timestamp": 1, "value": "old"},
    ]


def test_narrowing_reads_only_the_rows_and_families_asked_for(db):
    table = db.create_wide("t", {"a": {}, "b": {}})
    for row in ("user1", "user10", "user2", "user3", "é"):
        table.put(row, {"a:x": "1", "b:x": "1"})

    def found(**conditions):
        return [record["row"] + record["family"] for record in narrowed(db, **conditions)]

    assert found(row=[Interval("user1", "user1")]) == ["user1a", "user1b"]
    assert found(row=[Interval("user10", "user2")], family=[Interval("b", "b")]) == [
        "user10b",
        "user2b",
    ]
    assert len(found(family=[Interval(None, "a")])) == 5
    assert found(family=[Interval("c", "c")]) == []
    assert narrowed(db, qualifier=[Interval("x", "x")]) is None


@pytest.mark.parametrize("seed", range(3))
def test_narrowing_misses_no_row_however_its_bytes_are_shown(db, seed):
    rng = random.Random(seed)
    pieces = [b"a", b"z", b"A", b"\\", b"\\x5c", b"\\xff"]
    pieces += [b"\xff", b"\x80", b"\xc3", b"\xc3\xa9", b"\x00"]
    rows = {b"".join(rng.choices(pieces, k=rng.choice([1, 2, 3, 12]))) for _ in range(120)}
    rows |= {b"\xff" * 9, b"z" * 70 + b"\xff", b"z" * 70 + b"a", b"z" * 63 + b"\xff"}
    with db.create_wide("t", {"a": {}}).batch() as batch:
        for row in rows:
            batch.put(row, {"a:": row.hex()})
    stored = everything(db)
    texts = [record["row"] for record in stored]
    assert len(set(texts)) == len(rows)
    intervals = [Interval(text, text) for text in texts] + [Interval(None, t) for t in texts]
    intervals += [Interval(*sorted(rng.choices(texts, k=2))) for _ in range(60)]
    intervals += [Interval(rng.choice(texts), None) for _ in range(40)]
    for low, high in intervals:
        found = {record["value"] for record in narrowed(db, row=[Interval(low, high)])}
        assert found >= {
            record["value"]
            for record in stored
            if (low or "") <= record["row"] and (high is None or record["row"] <= high)
        }


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (
            lambda key: (cells.column_of(key) + descending(pack_int(5)), b"\x00v"),
            "a:x of the row r has more than its 1 versions",
        ),
        (lambda key: (key, b"\x80v"), "flags that are not known"),
        (lambda key: (key[:5] + pack_int(9) + key[7:], b"\x00v"), "belongs to no family"),
        (lambda key: (key[:9], b"\x00v"), "cannot be read"),
    ],
)
def test_check_finds_damage(new_db, damage, fault):
    def plant(txn):
        [(key, _)] = txn.scan(*records.named_source(txn, "t").span)
        txn.put(*damage(key))

    with new_db() as db:
        db.create_wide("t", {"a": {"max_versions": 1}}).put("r", {"a:x": "v"})
        assert db.check() == []
        db._runner.write(plant)
        assert fault in "\n".join(db.check())


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda txn, key: expiry.cancel(txn, key, 2**62 + 1000), "not scheduled to expire"),
        (lambda txn, key: expiry.schedule(txn, key, 2**62), "2 cells are scheduled"),
        (lambda txn, key: txn.put(key[:5] + pack_int(2) + key[7:], b"\x00"), "outlived its family"),
    ],
)
def test_check_holds_cells_against_the_schedule_and_the_families(new_db, damage, fault):
    def plant(txn):
        [(key, _)] = txn.scan(*records.named_source(txn, "t").span)
        damage(txn, key)

    with new_db() as db:
        table = db.create_wide("t", {"a": {"time_to_live": 1}, "b": {}})
        table.put("r", {"a:x": "v"}, timestamp=2**62)
        table.drop_family("b")
        assert db.check() == []
        db._runner.write(plant)
        assert fault in "\n".join(db.check())
