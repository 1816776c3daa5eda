"""The mirror is never stale, and losing it costs only time."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from datetime import datetime
from decimal import Decimal

import duckdb
import pytest

import facetdb
from facetdb.columnar.arrow import to_table
from facetdb.columnar.census import Census
from facetdb.columnar.shapes import record_shape
from facetdb.core import records
from facetdb.sql.reading import mirror, parts
from facetdb.sql.reading.planner import Planner

ODD_VALUES = [
    *(None, True, 2**53 + 1, 0.5, Decimal("1.25"), Decimal("12345678901.001"), "text"),
    *(datetime(2020, 1, 1), [], [1], [1.5, "a"], {}, {"x": 1}, {"x": 2.5, "y": [{"z": 1}]}),
]


def canonical(value):
    """Struct members, like columns, may come in any order."""
    if isinstance(value, dict):
        return sorted((name, canonical(member)) for name, member in value.items())
    return [canonical(item) for item in value] if isinstance(value, list) else repr(value)


def plainly(view, name):
    """The rows that the stored records make, with no cache of any kind."""

    def read(txn):
        source = records.named_source(txn, name)
        found = [record for page in source.live(txn) for record in page]
        census = Census()
        census.add([b""] * len(found), found)
        return to_table(record_shape(source, census), found)

    return sorted(map(canonical, view._runner.read(read).to_pylist()), key=repr)


def by_sql(view, name):
    return sorted(map(canonical, view.sql(f"FROM {name}").arrow().to_pylist()), key=repr)


def change_documents(view, draw):
    things, id = view.collection("things"), draw.randrange(40)
    value = draw.choice(ODD_VALUES) if draw.random() < 0.3 else draw.randrange(100)
    match draw.randrange(6):
        case 0 | 1 | 2:
            things.update_one({"_id": id}, {"$set": {draw.choice("aab"): value}}, upsert=True)
        case 3:
            things.replace_one({"_id": id}, {"a": 1}, upsert=True)
        case 4:
            things.delete_many({"_id": {"$gte": id, "$lt": id + draw.choice([1, 1, 10])}})
        case 5:
            things.update_many({"_id": {"$gte": id}}, {"$set": {"a": 0}})


def change_rows(view, draw):
    id = draw.randrange(-20, 20)
    view.sql("DELETE FROM things WHERE id BETWEEN ? AND ?", [id, id + draw.choice([0, 0, 6])])
    if draw.random() < 0.8:
        view.sql("INSERT INTO things VALUES (?, ?)", [id, str(draw.random())])


def change_cells(view, draw):
    row, things = f"row{draw.randrange(12)}", view.wide("things")
    if draw.random() < 0.25:
        things.delete(row)
    else:
        things.put(row, {f"{draw.choice('fg')}:{draw.randrange(3)}": str(draw.random())})


def change_hashes(view, draw):
    key = f"key{draw.randrange(12)}"
    match draw.randrange(6):
        case 0:
            view.keys.delete(key)
        case 1:
            view.keys.hdel(key, "0", "1")
        case 2 if view.keys.exists(key):
            view.keys.rename(key, f"key{draw.randrange(12)}")
        case _:
            view.keys.hset(key, mapping={str(n): draw.random() for n in range(draw.randint(1, 8))})


def change_nodes(view, draw):
    ids = [node.id for node in view.graph.nodes()]
    match draw.randrange(5):
        case 0 if ids:
            view.graph.delete_node(draw.choice(ids))
        case 1 if ids:
            view.graph.update_node(draw.choice(ids), remove_labels="Thing", add_labels="Other")
        case 2 if ids:
            value = draw.choice(ODD_VALUES)
            view.graph.update_node(draw.choice(ids), {"a": value}, add_labels="Thing")
        case _:
            view.graph.add_node("Thing", {"a": draw.randrange(9)})


MODELS = {
    "documents": (
        "things",
        lambda db: db.collection("things").insert_one({"_id": 0}),
        change_documents,
    ),
    "table": (
        "things",
        lambda db: db.sql("CREATE TABLE things (id INT PRIMARY KEY, v TEXT)"),
        change_rows,
    ),
    "wide": ("things", lambda db: db.create_wide("things", {"f": {}, "g": {}}), change_cells),
    "keys": ("kv.hashes", lambda db: None, change_hashes),
    "graph": ("graph.Thing", lambda db: db.graph.add_node("Thing"), change_nodes),
}


class Undo(Exception):
    pass


@pytest.mark.usefixtures("tiny_mirror")
@pytest.mark.parametrize(
    ("model", "seed"), [*((model, 0) for model in MODELS), *(("documents", n) for n in (1, 2, 3))]
)
def test_sql_always_sees_exactly_the_stored_records(target, model, seed):
    name, create, change = MODELS[model]
    draw = random.Random(seed)
    paths = set()

    def compare(view):
        assert by_sql(view, name) == plainly(view, name)
        paths.add(view.sql(f"EXPLAIN FROM {name}").fetchone()[1])

    def inside(tx):
        for _ in range(draw.choice([1, 1, 8])):
            change(tx, draw)
        compare(tx)
        if draw.random() < 0.5:
            raise Undo

    with facetdb.open(target) as db, facetdb.open(target) as other:
        create(db)
        for _ in range(25):
            change(db, draw)
        for _ in range(50):
            handle = draw.choice([db, db, other])
            match draw.randrange(5):
                case 0:
                    with suppress(Undo):
                        handle.run(inside)
                case 1:
                    with handle.transaction() as older:
                        for _ in range(draw.choice([1, 8])):
                            Context().run(change, handle, draw)
                        Context().run(compare, handle)
                        compare(older)
                case _:
                    change(handle, draw)
            compare(draw.choice([db, db, other]))
    assert "mirror" in paths


@pytest.fixture
def built(target, monkeypatch):
    """A database whose 300 documents are mirrored in three parts, and the folder they are in."""
    monkeypatch.setattr(mirror, "MEMORY_ROWS", 20)
    monkeypatch.setattr(parts, "PART_ROWS", 16)
    with facetdb.open(target) as db:
        db.collection("things").insert_many({"_id": n, "n": n} for n in range(300))
        assert total(db) == 44850
        yield db, next(db._store.cache_folder.rglob("manifest")).parent


def total(view):
    return view.sql("SELECT sum(n) FROM things").fetchone()[0]


def parquet(folder):
    return sorted(folder.glob("*.parquet"))


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 5] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "all deleted": lambda folder: shutil.rmtree(folder.parents[1]),
    "a part deleted": lambda folder: parquet(folder)[0].unlink(),
    "a part cut short": lambda folder: parquet(folder)[0].write_bytes(b"PAR1"),
    "bits flipped": lambda folder: [flip_a_byte(path) for path in parquet(folder)],
    "parts swapped": lambda folder: shutil.copy(*parquet(folder)[:2]),
    "manifest emptied": lambda folder: (folder / "manifest").write_bytes(b""),
    "manifest damaged": lambda folder: flip_a_byte(folder / "manifest"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_costs_only_time(built, target, damage):
    db, folder = built
    DAMAGE[damage](folder)
    assert total(db) == 44850
    DAMAGE[damage](folder) if (folder / "manifest").exists() else None
    with facetdb.open(target) as fresh:
        assert total(fresh) == 44850


def test_a_part_that_goes_under_a_running_query_is_made_again(built, monkeypatch):
    db, folder = built
    plan, calls = Planner.plan, []

    def plan_then_lose(*arguments, **options):
        planned = plan(*arguments, **options)
        if not calls:
            calls.append(shutil.rmtree(folder))
        return planned

    monkeypatch.setattr(Planner, "plan", plan_then_lose)
    assert total(db) == 44850
    assert calls


def test_the_mirror_of_another_history_is_not_used(built, tmp_path):
    _, folder = built
    with facetdb.open(tmp_path / "twin.facet") as twin:
        twin.collection("things").insert_many({"_id": n, "n": 1} for n in range(300))
        shutil.copytree(folder.parents[1], twin._store.cache_folder)
        assert total(twin) == 300


def test_another_process_reuses_the_files_and_small_changes_rewrite_none(built, target):
    db, folder = built
    files = parquet(folder)
    db.collection("things").update_one({"_id": 7}, {"$set": {"n": 7.5, "new": "field"}})
    with facetdb.open(target) as fresh:
        assert total(fresh) == total(db) == 44850.5
        assert fresh.sql("EXPLAIN FROM things").fetchall() == [
            ("things", "mirror", "300 rows in Parquet, 1 newer in memory")
        ]
    assert parquet(folder) == files


def test_many_changes_rewrite_only_the_parts_that_they_touch(built):
    db, folder = built
    files = set(parquet(folder))
    db.collection("things").update_many({"_id": {"$gte": 200}}, {"$inc": {"n": 1}})
    assert total(db) == 44950
    assert len(files - {part.path for part in parts.load_manifest(folder).parts}) == 1


def test_uncommitted_records_do_not_stay_on_disk(built):
    db, folder = built
    files = parquet(folder)

    def peek(tx):
        tx.collection("things").update_many({}, {"$set": {"n": 0}})
        assert total(tx) == 0
        raise Undo

    with pytest.raises(Undo):
        db.run(peek)
    assert total(db) == 44850
    assert parquet(folder) == files


def test_threads_query_while_others_write(built):
    db, _ = built

    def move(tx):
        for step in (1, -1):
            first = random.randrange(280)
            span = {"_id": {"$gte": first, "$lt": first + 10}}
            tx.collection("things").update_many(span, {"$inc": {"n": step}})

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: db.run(move) or total(db), range(40))) == {44850}


def test_expired_keys_vanish_from_a_mirror_without_any_write(db, clock, tiny_mirror):
    for number in range(10):
        db.keys.set(f"key{number}", "v", ex=10 + number)
    count = "SELECT count(*) FROM kv.strings"
    assert db.sql(count).fetchone() == (10,)
    clock.advance(13)
    assert db.sql(count).fetchone() == (6,) == (db.keys.dbsize(),)


def test_parts_are_ordinary_parquet_that_only_the_owner_can_read(built):
    db, folder = built
    assert duckdb.sql(f"SELECT sum(c1) FROM '{folder}/*.parquet'").fetchall() == [(44850,)]
    assert db._store.cache_folder.stat().st_mode & 0o077 == 0
