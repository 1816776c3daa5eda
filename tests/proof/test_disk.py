"""The embedded engine on a disk that fails, fills up or loses power."""

import random
import shutil
from contextlib import ExitStack, suppress

import pytest

import facetdb
from facetdb.engine import sqlite, sqlite_file
from tests.proof import cells, ledger
from tests.proof.disk import Disk

pytestmark = [
    pytest.mark.sqlite,
    # apsw also reports a VFS's exceptions that SQLite itself has no way to pass on.
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]


@pytest.fixture(autouse=True)
def _frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(sqlite, "_CHECKPOINT_PAGES", 12)


def work(path, commits, acknowledged):
    """Create a database, write to it, compact it, reopen it and write again."""
    with facetdb.open(path) as db:
        cells.define(db)
        acknowledged(0)
        for _ in range(commits):
            acknowledged(ledger.commit_next(db, "w"))
        db.compact()
    with facetdb.open(path) as db:
        acknowledged(ledger.commit_next(db, "w"))


def verify(path, acknowledged, in_doubt):
    """The database opens, has what it should, and takes writes again."""
    with facetdb.open(path) as db:
        if not acknowledged and not db.info().containers:
            cells.define(db)
        last = ledger.verify(db, "w", max(acknowledged, default=0), in_doubt)
        assert ledger.commit_next(db, "w") == last + 1
        assert db.check() == []


def fail_each_call(folder, commits, lasting):
    """Returns the kinds of error that were seen."""
    with Disk() as sound:
        work(folder / "sound.facet", commits, lambda _: None)
    seen = set()
    for call in range(1, sound.calls + 1):
        path, acknowledged, kind = folder / f"{call}.facet", [], None
        with Disk(fail_at=call, lasting=lasting):
            try:
                work(path, commits, acknowledged.append)
            except facetdb.StorageError as error:
                kind = type(error)
        verify(path, acknowledged, in_doubt=kind is facetdb.CommitUnknown)
        seen.add(kind)
        path.unlink()
    return seen


@pytest.mark.parametrize("lasting", [False, True], ids=["once", "from then on"])
def test_each_write_and_sync_fails_in_turn(tmp_path, long, lasting):
    seen = fail_each_call(tmp_path, 12 if long else 2, lasting)
    assert seen >= {facetdb.StorageError, facetdb.CommitUnknown}


def test_a_swallowed_failure_is_caught(tmp_path, monkeypatch):
    def careless(session):
        try:
            commit(session)
        except facetdb.CommitUnknown:
            session._engine._stopped = None if session._engine.size() > 30_000 else "too soon"

    commit = sqlite.SQLiteSession.commit
    monkeypatch.setattr(sqlite.SQLiteSession, "commit", careless)
    with pytest.raises((AssertionError, facetdb.NotFound)):
        fail_each_call(tmp_path, 2, lasting=False)


def test_writing_stops_after_a_commit_of_unknown_outcome(tmp_path):
    with Disk() as disk, facetdb.open(tmp_path / "a.facet") as db:
        db.keys.set("a", 1)
        disk.fail_at = disk.calls + 1
        with pytest.raises(facetdb.CommitUnknown):
            db.keys.set("a", 2)
        with pytest.raises(facetdb.StorageError, match="reopen"):
            db.keys.set("a", 3)
        assert db.keys.get("a") == b"1"
        assert db.check() == []


@pytest.mark.parametrize("then", ["close it", "close another last", "open another first"])
def test_a_failed_sync_loses_nothing_that_an_earlier_checkpoint_copied(tmp_path, then):
    """A checkpoint that a snapshot cuts short syncs nothing, and the next goes on from there."""

    def write(count):
        for _ in range(count):
            db.keys.set(f"k{len(written)}", value := random.Random(len(written)).randbytes(9000))
            written.append(value)

    def is_whole(db):
        return db.keys.mget(f"k{n}" for n in range(len(written))) == written and not db.check()

    written, path = [], tmp_path / "a.facet"
    with Disk() as disk, ExitStack() as others, facetdb.open(path) as db:
        if then == "close another last":
            others.enter_context(facetdb.open(path))
        write(1)
        db.compact()
        write(1)
        snapshot = db._store.engine.begin(write=False)
        snapshot.position()
        write(3)
        snapshot.rollback()
        disk.forgets = "a.facet"
        with suppress(facetdb.StorageError):
            write(10)
        assert disk.forgets is None
        assert is_whole(db)
        if then == "open another first":
            db = others.enter_context(facetdb.open(path))
            write(10)
    with facetdb.open(path) as db:
        assert is_whole(db)


def fill_the_disk(folder, room):
    def fill():
        for _ in range(100):
            acknowledged.append(ledger.commit_next(db, "w"))
            db.keys.set(f"ballast {len(acknowledged)}", b"x" * 9000)

    path, acknowledged = folder / "a.facet", [0]
    with Disk() as disk, facetdb.open(path) as db:
        cells.define(db)
        disk.room = room
        with pytest.raises(facetdb.StorageError, match="is full"):
            fill()
        ledger.verify(db, "w", acknowledged[-1], in_doubt=0)
        disk.room = None
        acknowledged.append(ledger.commit_next(db, "w"))
    verify(path, acknowledged, in_doubt=0)


@pytest.mark.parametrize("room", range(0, 200_000, 23_000))
def test_a_full_disk_refuses_writes_until_there_is_room(tmp_path, room):
    fill_the_disk(tmp_path, room)


def test_a_commit_that_found_no_room_and_is_acknowledged_is_caught(tmp_path, monkeypatch):
    def careless(session):
        try:
            commit(session)
        except facetdb.StorageError:
            refusals.append(session)
            if len(refusals) > 1:
                raise

    commit, refusals = sqlite.SQLiteSession.commit, []
    monkeypatch.setattr(sqlite.SQLiteSession, "commit", careless)
    with pytest.raises(AssertionError, match="acknowledged commits"):
        fill_the_disk(tmp_path, 0)


def test_a_backup_to_a_full_disk_leaves_no_file(tmp_path):
    with facetdb.open(tmp_path / "a.facet") as db:
        db.keys.set("large", b"x" * 200_000)
        before = set(tmp_path.iterdir())
        for room in (0, 100_000, 330_000):
            with Disk(room=room), pytest.raises(facetdb.StorageError, match="full"):
                db.backup(tmp_path / "backup.facet")
            assert set(tmp_path.iterdir()) == before
        assert db.check() == []


def cut_power_at_each_moment(folder, commits, draws):
    with Disk() as disk:
        work(folder / "a.facet", commits, lambda n: disk.trace.append(("", "reply", n)))
    draw = random.Random(3)
    for moment in [*range(len(disk.trace) + 1)] * draws:
        (after := folder / "after").mkdir()
        for name, content in disk.after_power_cut(moment, draw).items():
            (after / name).write_bytes(content)
        replies = [number for _, event, number in disk.trace[:moment] if event == "reply"]
        verify(after / "a.facet", replies, in_doubt=1)
        shutil.rmtree(after)


def test_the_power_fails_at_each_moment_in_turn(tmp_path, long):
    cut_power_at_each_moment(tmp_path, *((12, 5) if long else (2, 1)))


def test_a_commit_that_is_not_synced_is_caught(tmp_path, monkeypatch):
    def connect(link, *arguments, **options):
        original(link, *arguments, **options)
        link.cursor.execute("PRAGMA synchronous = NORMAL")

    original = sqlite_file.Link.__init__
    monkeypatch.setattr(sqlite_file.Link, "__init__", connect)
    with pytest.raises((AssertionError, facetdb.NotFound)):
        cut_power_at_each_moment(tmp_path, 2, 1)
