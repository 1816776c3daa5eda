"""The embedded engine's file: recognising it, sharing it, and keeping it in bounds."""

import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import Context
from pathlib import Path

import pytest

import facetdb
from facetdb.core.modes import Mode
from facetdb.core.transaction import Transaction
from facetdb.engine import sqlite

pytestmark = pytest.mark.sqlite


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop.facet"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if "-shm" not in file.name}


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)])


def test_data_is_there_after_reopening_and_the_database_is_one_file(path):
    with facetdb.open(path) as db:
        db.keys.set("a", "1")
    assert list(contents(path.parent)) == [path.name]
    with facetdb.open(path, create=False) as db:
        assert db.keys.get("a") == b"1"


@pytest.mark.parametrize("kind", ["text", "short", "sqlite", "sqlite in WAL mode"])
def test_a_foreign_file_is_refused_untouched(path, kind):
    if kind.startswith("sqlite"):
        with closing(sqlite3.connect(path)) as other:
            other.execute("PRAGMA journal_mode = " + ("wal" if "WAL" in kind else "delete"))
            other.execute("CREATE TABLE kv (k, v)")
    else:
        path.write_text("id,name\n" * 500 if kind == "text" else "x")
    before = contents(path.parent)
    with pytest.raises(facetdb.FormatError, match="not a FacetDB database"):
        facetdb.open(path)
    assert contents(path.parent) == before
    assert len(list(path.parent.iterdir())) == 1


@pytest.mark.parametrize("ending", ["connection.close()", "os._exit(0)"])
def test_a_newer_format_is_refused_untouched_also_when_it_crashed(path, ending):
    facetdb.open(path).close()
    code = "import os, sqlite3, sys; connection = sqlite3.connect(sys.argv[1]); "
    assert (
        python(f"{code}connection.execute('PRAGMA user_version = 2'); {ending}", path).wait() == 0
    )
    before = contents(path.parent)
    with pytest.raises(facetdb.FormatError, match=r"format 2.*upgrade"):
        facetdb.open(path)
    assert contents(path.parent) == before


def test_targets_that_cannot_be_opened_say_why(path):
    with pytest.raises(facetdb.NotFound, match="no database"):
        facetdb.open(path, create=False)
    with pytest.raises(facetdb.FormatError, match="folder"):
        facetdb.open(path.parent)
    with pytest.raises(facetdb.StorageError, match="does not exist"):
        facetdb.open(path / "deeper.facet")
    with pytest.raises(facetdb.Unsupported, match="mysql://") as refusal:
        facetdb.open("mysql://me:secret@localhost/db")
    assert "secret" not in str(refusal.value)
    with pytest.raises(facetdb.InvalidArgument, match="timeout"):
        facetdb.open(path, timeout=0)
    assert contents(path.parent) == {}


def test_odd_characters_in_the_path_are_just_characters(tmp_path):
    folder = tmp_path / "a=1 [x]*?#%20'"
    folder.mkdir()
    for _ in range(2):
        with facetdb.open(folder / "d b.facet") as db:
            db.sql("CREATE TABLE IF NOT EXISTS t AS FROM range(12000)")
            assert db.sql("SELECT count(*), max(COLUMNS(*)) FROM t").fetchall() == [(12000, 11999)]


def test_a_memory_database_leaves_no_file():
    with facetdb.open(":memory:") as db:
        folder = db._store.cache_folder.parent
        assert folder.exists()
    assert not folder.exists()


def test_processes_may_create_and_write_one_file_at_once(path):
    code = """if True:
        import sys, facetdb
        with facetdb.open(sys.argv[1]) as db:
            for _ in range(50):
                db.keys.incr("one-shot")
                db.run(lambda tx: tx.keys.set("run", int(tx.keys.get("run") or 0) + 1))
    """
    assert [process.wait() for process in [python(code, path) for _ in range(4)]] == [0] * 4
    with facetdb.open(path) as db:
        assert db.keys.mget("one-shot", "run") == [b"200", b"200"]


def test_a_writer_gives_up_after_the_timeout_and_readers_go_on(path):
    with facetdb.open(path) as holder, facetdb.open(path, timeout=0.05) as db:
        with holder._runner.block(Mode.LOCKED):
            with pytest.raises(facetdb.Busy, match="Nothing was written"):
                db.keys.set("a", 1)
            assert db.keys.get("a") is None
        assert db.keys.set("a", 1)


def test_the_write_ahead_log_stays_small(path):
    with facetdb.open(path) as db:
        for number in range(300):
            db.keys.set(f"key{number % 10}", os.urandom(100_000))
        assert Path(f"{path}-wal").stat().st_size < 18 << 20


@pytest.fixture
def writing(path, monkeypatch):
    """A database whose WAL is long at 1 MB and wasteful at 2 MB, and what adds 0.5 MB to it."""
    monkeypatch.setattr(sqlite, "_CHECKPOINT_PAGES", 100)
    monkeypatch.setattr(sqlite, "_RESTART_PAGES", 250)
    monkeypatch.setattr(sqlite, "_WASTED_PAGES", 500)
    monkeypatch.setattr(sqlite, "_RESTART_PATIENCE", 0)

    def write():
        db._store.upkeep_due = 0
        db.keys.set("large", os.urandom(500_000))
        return Path(f"{path}-wal").stat().st_size >> 20

    with facetdb.open(path) as db:
        db.collection("c").insert_many({"_id": number} for number in range(3000))
        yield db, write


def begun_cursor(db):
    cursor = db.collection("c").find(batch_size=1)
    next(cursor)
    return cursor


def test_cursors_that_always_overlap_do_not_grow_the_write_ahead_log_for_ever(writing):
    db, write = writing
    cursors = [begun_cursor(db)]
    for _ in range(30):
        cursors.append(begun_cursor(db))
        assert write() < 6
        assert len(list(cursors.pop(0))) == 2999


def test_one_cursor_at_a_time_keeps_its_snapshot_whatever_is_written(writing):
    db, write = writing
    for turn in range(3):
        cursor = begun_cursor(db)
        db.collection("c").insert_one({})
        assert 3 <= max(write() for _ in range(8)) < 6
        assert len(list(cursor)) == 2999 + turn


@pytest.mark.parametrize("why", ["a long WAL", "too many"])
def test_a_running_pipeline_keeps_its_snapshot(writing, monkeypatch, why):
    db, _ = writing
    idle, ask = db._store.idle, Transaction._ask
    monkeypatch.setattr(idle, "_most_held", 1)

    def meddle():
        db.collection("c").insert_one({})
        if why == "too many":
            begun_cursor(db).close()
        else:
            idle.suspend_all()

    def meddled_with(txn, *given):
        answer = ask(txn, *given)
        if txn._mode is Mode.CURSOR and threading.current_thread() is threading.main_thread():
            pool.submit(meddle).result()
        return answer

    with ThreadPoolExecutor(1) as pool, monkeypatch.context() as patch:
        patch.setattr(Transaction, "_ask", meddled_with)
        [found] = db.collection("c").aggregate([{"$group": {"_id": 0, "all": {"$push": "$_id"}}}])
    assert len(found["all"]) == 3000


@pytest.mark.parametrize("mode", [Mode.CURSOR, Mode.OPTIMISTIC, Mode.READ])
def test_a_cache_is_never_filled_from_two_snapshots(writing, mode):
    db, write = writing
    seen, txn = [], Transaction(db._store, db._runner.principal, mode)

    def fill(bare):
        seen.append(bare.position())
        if len(seen) == 1:
            bare.suspend()
            write()
        return seen[-1], bare.position()

    if mode is Mode.READ:
        with pytest.raises(facetdb.Conflict, match="lost its snapshot"):
            txn.on_snapshot(fill)
    else:
        began, ended = txn.on_snapshot(fill)
        assert seen[0] != began == ended
    txn.rollback()


def test_a_transaction_that_fills_a_cache_is_spared_for_a_long_wal(writing):
    db, _ = writing
    with db._runner.block() as txn:
        assert txn.on_snapshot(lambda bare: db._store.idle.suspend_all() or bare.get(b"k")) is None


def test_a_log_trimmed_past_the_snapshot_means_conflict(path, clock):
    def slow(db):
        with db.transaction() as tx:
            tx.keys.incr("mine")
            for key in "abc":
                Context().run(db.keys.set, key, 1)
            clock.advance(2)
            Context().run(db.reclaim)

    with facetdb.open(path, clock=clock, log_retention=1) as db, pytest.raises(facetdb.Conflict):
        slow(db)


def test_check_reports_a_damaged_file(path):
    with facetdb.open(path) as db:
        db.sql("CREATE TABLE t AS SELECT range AS id, 'some text' AS note FROM range(5000)")
    with path.open("r+b") as file:
        file.seek(20 * 4096)
        file.write(b"\xff" * 4096)
    with facetdb.open(path) as db:
        assert db.check()
        with pytest.raises(facetdb.Corrupt):
            db.sql("SELECT count(*) FROM t")


def test_running_out_of_descriptors_is_explained(path):
    code = """if True:
        import resource, sys, facetdb
        from facetdb.core.modes import Mode
        from facetdb.core.transaction import Transaction
        db, held = facetdb.open(sys.argv[1]), []
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
        try:
            while True:
                held.append(Transaction(db._store, db._runner.principal, Mode.READ))
        except facetdb.StorageError as error:
            assert "ulimit -n" in str(error), error
    """
    assert python(code, path).wait() == 0


def test_opening_imports_no_heavy_library(path):
    code = """if True:
        import sys, facetdb
        facetdb.open(sys.argv[1]).close()
        heavy = {"duckdb", "pyarrow", "sqlglot", "bson", "redis", "typer"} & sys.modules.keys()
        assert not heavy, heavy
    """
    assert python(code, path).wait() == 0


def test_opening_again_does_not_release_the_locks_of_the_first(path):
    """A process that closes any descriptor of a file loses all its POSIX locks on it."""
    with facetdb.open(path) as db:
        db.keys.set("a", 1)
        opener = threading.Thread(target=lambda: facetdb.open(path).close())
        opener.start()
        opener.join()
        assert python("import sys, facetdb; facetdb.open(sys.argv[1]).close()", path).wait() == 0
        db.keys.set("b", 2)
        code = "import sys, facetdb; assert facetdb.open(sys.argv[1]).keys.get('b') == b'2'"
        assert python(code, path).wait() == 0
