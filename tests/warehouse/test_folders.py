"""A table's files change with its transaction, whatever else happens meanwhile."""

import errno
import io
import os
import shutil
from contextlib import suppress
from random import Random

import pytest

import facetdb
from facetdb.core.columns import BIGINT, VARCHAR
from facetdb.models.warehouse import folders, lifecycle, loading
from facetdb.models.warehouse.definition import Format
from facetdb.models.warehouse.systems.local import Local
from tests.servers import until
from tests.warehouse import making
from tests.warehouse.making import columns, files, in_view, rows

NUMBERS, BY_P = columns(n=BIGINT), columns(p=VARCHAR)


class Undone(Exception):
    pass


def identity(txn):
    return making.table(txn, "t").container.id


class Party:
    """An open transaction, and the rows that it should see."""

    def __init__(self, world):
        self.tx = making.begin(world.db)
        self.rows = self.first = frozenset(world.rows)
        self.began, self.dropped = world.clock(), world.dropped
        assert self.read() == self.rows

    def read(self):
        def numbers(txn):
            return [row["n"] for some in making.table(txn, "t").live(txn) for row in some]

        found = self.tx._runner.read(numbers)
        assert len(found) == len(set(found))
        return set(found)


class World:
    """The model is a set of numbers, each of which is written once."""

    def __init__(self, db, clock, rng, folder):
        self.db, self.clock, self.rng, self.folder = db, clock, rng, folder
        self.rows, self.parties, self.version, self.next = set(), [], 0, 0
        self.dropped = 0
        self.create(db)

    def create(self, db):
        making.create(db, "t", NUMBERS, location=self.folder)

    def fresh(self):
        self.next += 1
        return self.next

    def change(self, tx, before):
        new, kind = self.fresh(), self.rng.choice("iiiooodr")
        if kind == "i":
            tx.sql("INSERT INTO t VALUES (?)", [new])
            return before | {new}
        if kind == "d":
            tx.sql("DELETE FROM t WHERE n % 2 = 0")
            return {n for n in before if n % 2}
        if kind == "r":
            tx.sql("DROP TABLE t")
            self.create(tx)
        making.overwrite(tx, "t", [(new,)])
        return {new}

    def step(self, party):
        roll = self.rng.random()
        if roll < 0.4:
            party.rows = self.change(party.tx, party.rows)
        elif roll < 0.55:
            with suppress(Undone):
                making.write(party.tx, lambda _: self.fail_after(party))
        elif roll < 0.65:
            self.end(party)
            return
        elif roll < 0.9:
            was = self.db._runner.read(identity)
            self.end(party, commit=True)
            self.dropped += self.db._runner.read(identity) != was
            if party.rows != party.first:
                assert party.first == self.rows, "it read the table, so it should have lost"
                self.rows, self.version = party.rows, self.version + 1
            return
        assert party.read() == party.rows

    def fail_after(self, party):
        self.change(party.tx, party.rows)
        raise Undone

    def end(self, party, commit=False):
        self.parties.remove(party)
        making.end(party.tx, commit=commit)

    def turn(self):
        roll = self.rng.random()
        if roll < 0.08 and not self.parties:  # Another program, which uses its names again.
            path = self.folder / self.rng.choice(["a", "b", "sub/c"])
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(f"{(new := self.fresh())}\n")
                os.utime(path, (new, new))
                self.rows |= {new}
        elif roll < 0.2:
            TIDY(self.db._store)
        elif roll < 0.25:
            self.clock.advance(folders.GRACE_MS / 1000 * 0.6)
            for party in [
                p for p in self.parties if self.clock() - p.began >= folders.GRACE_MS / 1000
            ]:
                self.end(party)
        elif len(self.parties) < self.rng.choice([1, 1, 3]):
            self.parties.append(Party(self))
        else:
            party = self.rng.choice(self.parties)
            try:
                self.step(party)
            except facetdb.Conflict as error:
                if "was deleted after" in str(error) and party.dropped == self.dropped:
                    raise
                if party in self.parties:
                    self.end(party)


TIDY = folders.tidy


def test_interleaved_transactions_agree_with_a_set(new_db, clock, tmp_path, monkeypatch, long):
    commits = 0
    for seed in range(40 if long else 3):
        rng, folder = Random(seed), tmp_path / str(seed)
        monkeypatch.setattr(
            folders, "tidy", lambda store, rng=rng, **_: rng.random() < 0.5 and TIDY(store)
        )
        with new_db(clock=clock) as db:
            world = World(db, clock, rng, folder)
            for _ in range(90):
                world.turn()
            for party in world.parties:
                making.end(party.tx)
            commits += world.version
            assert rows(db, "FROM t") == sorted(((n,) for n in world.rows), key=repr), seed
            TIDY(db._store)
            assert in_view(folder) == sorted(map(str, world.rows)), seed
            clock.advance(folders.GRACE_MS / 1000)
            TIDY(db._store)
            assert files(folder, ".*") == [], seed
            assert db.check() == []
    assert commits > 2 * (seed + 1)


@pytest.fixture
def folder(db, home):
    made = making.create(db, "t", NUMBERS, partitioned=BY_P)
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    return made


def test_an_old_snapshot_has_ten_minutes(db, folder, clock):
    (folder / "p=a" / "theirs").write_text("3\n")
    old = making.begin(db)
    assert len(rows(old, "FROM t")) == 3
    making.overwrite(db, "t", [(4, "a")])
    assert in_view(folder) == ["4"]
    assert rows(old, "SELECT n FROM t") == [(1,), (2,), (3,)]
    clock.advance(601)
    db.reclaim()
    assert len(files(folder)) == 1
    with pytest.raises(facetdb.Conflict, match="deleted after this transaction began"):
        old.sql("FROM t").fetchall()
    making.end(old)


def test_an_old_snapshot_never_takes_a_dropped_table_for_an_empty_one(db, tmp_path):
    folder = making.create(db, "t", NUMBERS, location=tmp_path / "t")
    folder.mkdir()
    (folder / "theirs").write_text("3\n")
    old = making.begin(db)
    assert rows(old, "FROM t") == [(3,)]
    db.sql("DROP TABLE t")
    with pytest.raises(facetdb.Conflict):
        old.sql("FROM t").fetchall()
    making.end(old)


def test_any_writer_deletes_what_is_due(db, folder, clock):
    making.overwrite(db, "t", [(4, "a")])
    clock.advance(601)
    db._store.upkeep_due = db._store.tidying_due = 0
    db.collection("other").insert_one({})
    assert len(files(folder)) == 1


def test_a_server_deletes_what_is_due(db, folder, clock):
    making.overwrite(db, "t", [(4, "a")])
    clock.advance(601)
    db._store.upkeep_due = db._store.tidying_due = 0
    with db.serve(redis_port=0):
        until(lambda: len(files(folder)) == 1)
    assert in_view(folder) == ["4"]


def test_a_file_that_is_put_back_counts_again(db, folder, tmp_path, clock):
    (tmp_path / "kept").write_text("3\n")
    shutil.copy2(tmp_path / "kept", folder / "p=a")
    making.overwrite(db, "t", [])
    shutil.copy2(tmp_path / "kept", folder / "p=a")
    assert rows(db, "SELECT n FROM t") == [(3,)]
    clock.advance(601)
    db.reclaim()
    assert files(folder) == ["p=a/kept"]


def test_a_slow_tidying_cannot_bring_a_file_back(db, folder, monkeypatch):
    move = Local.move

    def late(system, old, new):
        monkeypatch.setattr(Local, "move", move)
        making.overwrite(db, "t", [(9, "a")])
        move(system, old, new)

    monkeypatch.setattr(Local, "move", late)
    db.sql("INSERT INTO t VALUES (5, 'a')")
    assert rows(db, "SELECT n FROM t") == [(9,)]
    db.reclaim()
    assert in_view(folder) == ["9"]


def test_drop_takes_all_of_a_managed_folder_and_nothing_behind_a_link(db, folder, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "file").write_text("7\n")
    (folder / "_SUCCESS").touch()
    (folder / f".facetdb-{0:012x}-{0:08x}-{0:016x}").touch()
    (folder / "p=a" / "link").symlink_to(elsewhere)
    making.overwrite(db, "t", [(4, "a")])
    making.create(db, "e", NUMBERS, location=elsewhere, external=True)
    db.sql("DROP TABLE t; DROP TABLE e")
    assert (files(folder), files(elsewhere)) == ([], ["file"])


def test_only_the_databases_own_abandoned_drafts_are_swept(db, tmp_path, clock):
    folder = making.create(db, "t", NUMBERS, location=tmp_path / "t", external=True)
    folder.mkdir()
    marks = folders._mark(db._store), "0" * 8
    ours, theirs = (folder / f".facetdb-{db._store.now():012x}-{each}-{0:016x}" for each in marks)
    ours.touch(), theirs.touch()
    db.sql("INSERT INTO t VALUES (1)")
    assert ours.exists()
    clock.advance(folders.ABANDONED_MS / 1000 + 1)
    db.sql("INSERT INTO t VALUES (2)")
    assert (ours.exists(), theirs.exists()) == (False, True)


def test_a_missing_file_is_damage_until_it_is_given_up(db, folder):
    next((folder / "p=a").iterdir()).unlink()
    with pytest.raises(facetdb.Corrupt, match="MSCK REPAIR"):
        db.sql("FROM t").fetchall()
    assert len(db.check()) == 1
    making.write(db, lambda txn: lifecycle.repair(txn, making.table(txn, "t")))
    assert rows(db, "FROM t") == [(2, "b")]


@pytest.mark.parametrize("name", ["text", "parquet", "orc"])
def test_a_full_disk_leaves_the_old_rows_and_no_stray_file(db, home, name, monkeypatch):
    folder = making.create(db, "t", NUMBERS, Format(name), partitioned=BY_P)
    db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    before, room = files(folder), [0]

    class Small(io.FileIO):
        def write(self, data):
            room[0] -= len(data)
            if room[0] < 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data)

    module = "facetdb.models.warehouse.systems.local.open"
    monkeypatch.setattr(module, lambda path, mode: Small(path, mode[0]), raising=False)
    for size in (0, 5, 100, 1000, 3000):
        room[0] = size
        with pytest.raises(facetdb.StorageError, match="No space left"):
            making.overwrite(db, "t", [(hash((n, 1)), "abc"[n % 3]) for n in range(600)])
        assert (files(folder), rows(db, "FROM t")) == (before, [(1, "a"), (2, "b")])


def test_a_query_that_fails_late_leaves_no_stray_file(db, folder, monkeypatch):
    monkeypatch.setattr("facetdb.models.warehouse.writing._GROUP_BYTES", 1)
    before = files(folder)
    late = "SELECT CASE WHEN range < 1200000 THEN 1 ELSE error('late') END, 'a' FROM range(1200001)"
    with pytest.raises(facetdb.QueryError, match="late"):
        db.sql(f"INSERT INTO t {late}")
    assert (files(folder), len(rows(db, "FROM t"))) == (before, 2)


def test_a_load_moves_its_files_only_if_it_commits(db, folder, tmp_path):
    (source := tmp_path / "new").write_text("5\n")

    def load(txn):
        loading.load(txn, making.table(txn, "t"), str(source), ("c",), move=True, overwrite=False)

    with suppress(Undone), db.transaction() as tx:
        making.write(tx, load)
        raise Undone
    assert (source.exists(), len(files(folder))) == (True, 2)
    making.write(db, load)
    assert (source.exists(), in_view(folder)) == (False, ["1", "2", "5"])


def test_a_partitions_value_stays_inside_the_folder(db, home):
    folder = making.create(db, "t", NUMBERS, partitioned=BY_P)
    texts = [
        "..",
        ".",
        "/",
        "a/../../x",
        "../../x",
        "..\\x",
        "%2F",
        "_x",
        "a\0b",
        "a\nb",
        "é=*",
        " ",
    ]
    for text in texts:
        db.sql("INSERT INTO t VALUES (1, ?)", [text])
    steps = [name.split("/") for name in files(home)]
    assert [(*each[:2], each[2][:2], len(each)) for each in steps] == [
        ("main.db", "t", "p=", 4)
    ] * 12
    making.create(db, "e", NUMBERS, location=folder, partitioned=BY_P, external=True)
    making.write(db, lambda txn: lifecycle.repair(txn, making.table(txn, "e")))
    assert rows(db, "SELECT p FROM e") == sorted(((text,) for text in texts), key=repr)
    with pytest.raises(facetdb.InvalidArgument, match="too long"):
        db.sql("INSERT INTO t VALUES (1, ?)", ["/" * 100])
