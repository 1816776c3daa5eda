"""With a key, no file ever holds plain text, and only that key opens the database."""

import io
import multiprocessing
import os
import random
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import apsw
import psycopg
import pyarrow as pa
import pytest

import facetdb
from facetdb import dbapi
from facetdb.cli import main
from facetdb.core.security import policy
from facetdb.engine import encryption, sqlite
from facetdb.engine.scratch import encrypted_scratch
from facetdb.models.documents.pipeline import spilling
from facetdb.server import connection
from facetdb.server.postgres import copying
from facetdb.server.spool import Spool
from facetdb.sql.reading import mirror, parts
from facetdb.sql.reading.planner import Planners
from facetdb.transfer import backup

KEY, OTHER = bytes(range(32)), bytes(range(1, 33))
PHRASE = "caf\u00e9 au lait, no sugar"
SECRET = "Zq7Known9Xv"

linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc, and fork")
forks = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def _private(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(tmp_path)
    for name in ("FACETDB_KEY", "FACETDB_NEW_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _quick_passphrases(monkeypatch):
    """The fixture in tests/formats uses the real cost."""
    monkeypatch.setitem(encryption._SCRYPT, "n", 16)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(mirror, "MEMORY_ROWS", 50)
    monkeypatch.setattr(parts, "PART_ROWS", 500)


def made(path, key):
    with facetdb.open(path, key=key) as db:
        db.keys.set("k", SECRET)
    return path


def value_in(path, key):
    with facetdb.open(path, key=key, create=False) as db:
        assert db.check() == []
        return db.keys.get("k").decode()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def holders(folder):
    """The files that hold the secret: those in the folder, and any of ours that has no name.

    Another process reads them, since closing a file here would release SQLite's locks on it.
    """
    paths = {str(path): str(path.relative_to(folder)) for path in folder.rglob("*")}
    for link in Path(f"/proc/{os.getpid()}/fd").iterdir():
        with suppress(OSError):
            if os.readlink(link).endswith(" (deleted)") and int(link.name) > 2:
                paths[str(link)] = "nameless"
    command = ["grep", "-lsaF", "--devices=skip", "--directories=skip", SECRET, *paths]
    found = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return {paths[path] for path in found.stdout.splitlines()}


def work_in_every_way(folder, key, monkeypatch):
    """What held the secret at each stage."""
    seen = {}

    def look(stage):
        seen.setdefault(stage, set()).update(holders(folder))

    def look_after(owner, method, stage):
        original = getattr(owner, method)

        def looking(*arguments, **options):
            result = original(*arguments, **options)
            if stage not in seen:
                look(stage)
            return result

        monkeypatch.setattr(owner, method, looking)

    with facetdb.open("a.facet", key=key) as db, facetdb.open(":memory:", key=key) as memory:
        memory.keys.set(SECRET, SECRET)
        db.keys.set(SECRET, SECRET * 500)
        db.create_wide("pages", {"c": {}}).put(SECRET, {"c:q": SECRET})
        db.cypher("CREATE (:A {s: $s})-[:B {s: $s}]->(:A)", {"s": SECRET})
        db.cql("CREATE TABLE events (s text PRIMARY KEY)")
        db.cql("INSERT INTO events (s) VALUES (?)", [SECRET])
        db.collection("notes").insert_many({"n": -n, "s": SECRET * 20} for n in range(1000))
        db.sql("CREATE TABLE t (n INTEGER PRIMARY KEY, s TEXT)")
        db.sql("INSERT INTO t SELECT range, ? FROM range(1200)", [SECRET])
        assert db.sql("SELECT count(*), max(s) FROM t").fetchall() == [(1200, SECRET)]
        look("models")

        monkeypatch.setattr(spilling, "MAX_MEMORY", 20_000)
        look_after(spilling.Spill, "_read", "pipeline")
        ordered = db.collection("notes").aggregate([{"$set": {"m": "$n"}}, {"$sort": {"m": 1}}])
        assert [note["m"] for note in ordered] == list(range(-999, 1))
        del ordered

        lines = f"{SECRET}\n".encode() * 7000
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(b"s\n" + lines)))
        db.import_files(
            "-", "piped", format="csv", progress=lambda *_: "import" in seen or look("import")
        )
        assert db.collection("piped").count_documents({"s": SECRET}) == 7000

        monkeypatch.setattr(copying, "_SPOOLED_IN_MEMORY", 1)
        look_after(copying.CopyFormat, "read", "copy")
        db.sql("CREATE TABLE copied (s TEXT)")
        with db.serve(postgres_port=0) as server, psycopg.connect(server.postgres_url) as client:
            with client.cursor().copy("COPY copied FROM STDIN") as copy:
                copy.write(lines)
            assert client.execute("SELECT count(*) FROM copied").fetchall() == [(7000,)]

        look_after(Spool, "take", "spool")
        pipeline_without_reading(db, monkeypatch)

        look_after(backup, "_fill", "backup")  # The draft is whole, and still there.
        db.backup("b.facet")
        db.compact()
        look("compact")
        assert db.check() == []
    look("closed")
    return seen


def pipeline_without_reading(db, monkeypatch):
    monkeypatch.setattr(connection, "MAX_UNANSWERED_BYTES", 1 << 16)
    monkeypatch.setattr(connection, "MAX_UNSENT_BYTES", 1 << 16)
    text = SECRET.encode() * 10_000
    reply = b"$%d\r\n%b\r\n" % (len(text), text)
    with db.serve(redis_port=0) as server:
        address = urlsplit(server.redis_url)
        with socket.create_connection((address.hostname, address.port), timeout=30) as client:
            client.sendall((b"*2\r\n$4\r\nECHO\r\n" + reply) * 200)
            with client.makefile("rb") as replies:
                assert all(replies.read(len(reply)) == reply for _ in range(200))


STAGES = {"models", "pipeline", "import", "copy", "spool", "backup", "compact", "closed"}


@linux
def test_no_file_holds_plain_text(tmp_path, monkeypatch, small_parts):
    assert work_in_every_way(tmp_path, KEY, monkeypatch) == {stage: set() for stage in STAGES}
    assert {path.name for path in tmp_path.rglob("*")} == {"a.facet", "b.facet", "tmp"}


@linux
def test_without_a_key_the_same_search_finds_it_everywhere(tmp_path, monkeypatch, small_parts):
    seen = work_in_every_way(tmp_path, None, monkeypatch)
    assert seen.keys() == STAGES
    for ending in ("a.facet-wal", "memory.facet-wal", ".parquet"):
        assert any(name.endswith(ending) for name in seen["models"])
    assert all("nameless" in seen[stage] for stage in ("pipeline", "import", "copy", "spool"))
    assert any("-draft-" in name for name in seen["backup"])
    assert {"a.facet", "b.facet"} <= seen["closed"]


@linux
@pytest.mark.parametrize("key", [KEY, None], ids=["key", "control"])
def test_the_copy_that_compact_makes_is_in_no_file(tmp_path, key):
    seen = set()
    with facetdb.open("a.facet", key=key) as db:
        db.keys.mset({f"{n}": SECRET * 50 for n in range(1000)})
        for (
            link
        ) in db._store.engine._links:  # The copy outgrows the cache, and is sought meanwhile.
            link.connection.pragma("cache_size", 10)
            link.connection.set_progress_handler(lambda: bool(seen.update(holders(tmp_path))), 1000)
        db._store.engine.compact()
    assert ("nameless" in seen) if key is None else not seen


@pytest.mark.parametrize(
    ("key", "given", "said"),
    [
        (KEY, OTHER, "wrong key"),
        (KEY, PHRASE, "wrong key"),
        (PHRASE, PHRASE + " ", "wrong key"),
        (KEY, None, "is encrypted, and no key"),
        (None, PHRASE, "is not encrypted"),
    ],
)
def test_only_its_key_opens_a_file(tmp_path, key, given, said):
    made("a.facet", key)
    before = contents(tmp_path)
    with pytest.raises(facetdb.WrongKey, match=said) as refusal:
        facetdb.open("a.facet", key=given)
    assert PHRASE not in str(refusal.value)
    assert contents(tmp_path) == before
    assert value_in("a.facet", key) == SECRET


@pytest.mark.parametrize("key", ["", b"", b"too short", 7, KEY + b"x"])
def test_what_is_no_key_is_refused_before_a_file_is_made(tmp_path, key):
    with pytest.raises(facetdb.InvalidArgument, match="key"):
        facetdb.open("a.facet", key=key)
    assert contents(tmp_path) == {}


def test_a_key_is_refused_where_nothing_would_encrypt(tmp_path, monkeypatch, postgres):
    with pytest.raises(facetdb.Unsupported, match=r"key.*postgresql://"):
        facetdb.open(postgres.new_url(), key=KEY)
    monkeypatch.delattr(apsw, "mc_version")
    with pytest.raises(facetdb.Unsupported, match="apsw-sqlite3mc"):
        facetdb.open("a.facet", key=KEY)
    assert contents(tmp_path) == {}


def test_a_foreign_file_is_not_taken_for_an_encrypted_one(tmp_path):
    Path("text").write_text("Dear diary, " * 1000)
    with closing(sqlite3.connect("other")) as other:
        other.execute("CREATE TABLE t (x)")
    before = contents(tmp_path)
    for name in before:
        with pytest.raises(facetdb.FormatError, match="not a FacetDB database"):
            facetdb.open(name, key=KEY)
    assert contents(tmp_path) == before


def test_a_passphrase_is_stretched_once_and_shown_nowhere(monkeypatch):
    made("a.facet", PHRASE)
    calls, scrypt = [], encryption.hashlib.scrypt
    monkeypatch.setattr("hashlib.scrypt", lambda *a, **k: calls.append(1) or scrypt(*a, **k))
    with facetdb.open("a.facet", key=PHRASE.replace("\u00e9", "e\u0301")) as db:
        engine = db._store.engine
        sessions = [engine.begin(write=False) for _ in range(5)]
        assert all(session.position().number > 1 for session in sessions)
        assert len(calls) == 1
        shown = repr([db, db.info(), vars(db._store), vars(engine)])
        secret = engine._cipher.secret
        assert not any(each in shown for each in (PHRASE, secret.hex(), repr(secret)))


def test_an_altered_page_is_noticed():
    stored = bytearray(Path(made("a.facet", KEY)).read_bytes())
    stored[4096 + 2000] ^= 1  # In the table of keys, where a plain file has only free space.
    Path("a.facet").write_bytes(stored)
    with pytest.raises(facetdb.Corrupt), facetdb.open("a.facet", key=KEY) as db:
        db.keys.get("k")


@pytest.mark.parametrize("method", ["backup", "copy_to"])
def test_a_copy_keeps_changes_or_drops_the_key(method):
    with facetdb.open(made("plain", None)) as db:
        getattr(db, method)("sealed", key=PHRASE)
    with facetdb.open("sealed", key=PHRASE) as db:
        copy = getattr(db, method)
        copy("same", key=None)
        copy("changed", key=KEY)
        copy("opened", plain=True)
        with pytest.raises(facetdb.InvalidArgument, match="both"):
            copy("neither", key=KEY, plain=True)
    for name, key in [("same", PHRASE), ("changed", KEY), ("opened", None)]:
        assert value_in(name, key) == SECRET
        assert (SECRET.encode() in Path(name).read_bytes()) == (key is None)


def test_a_plain_target_must_be_asked_for(postgres):
    facetdb.open("empty").close()
    url = postgres.new_url()
    with facetdb.open(made("a.facet", KEY), key=KEY) as db:
        with pytest.raises(facetdb.WrongKey, match="not encrypted"):
            db.copy_to("empty")
        with pytest.raises(facetdb.Unsupported, match="plain=True"):
            db.copy_to(url)
        db.copy_to(url, plain=True)
    assert value_in(url, None) == SECRET


def test_commands_take_keys_from_files_and_variables(monkeypatch, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exited:
            main(list(arguments))
        return exited.value.code, "".join(capsys.readouterr())

    Path("raw").write_text(f"hex:{KEY.hex()}\n")
    Path("phrase").write_bytes(f"{PHRASE}\r\n".encode())
    assert run("copy", made("plain", None), "a", "--new-key-file", "raw")[0] == 0
    assert run("backup", "a", "b", "--key-file", "raw", "--new-key-file", "phrase")[0] == 0
    assert [value_in("a", KEY), value_in("b", PHRASE)] == [SECRET] * 2
    assert "FACETDB_KEY" in run("check", "b")[1]
    status, said = run("check", "b", "--key-file", PHRASE)
    assert (status, "--key-file" in said, PHRASE in said) == (1, True, False)
    monkeypatch.setenv("FACETDB_KEY", "")
    assert "empty" in run("demo", "new")[1]
    monkeypatch.setenv("FACETDB_KEY", "hex:00")
    assert "64 hex digits" in run("check", "a")[1]
    monkeypatch.setenv("FACETDB_KEY", PHRASE)
    assert SECRET in run("sql", "b", "SELECT value FROM kv.strings")[1]
    assert run("check", "a", "--key-file", "raw") == (0, "ok\n")
    assert run("backup", "b", "c", "--plain")[0] == 0
    assert value_in("c", None) == SECRET
    with closing(dbapi.connect("b", key=PHRASE)) as client:
        assert client.execute("SELECT count(*) FROM kv.strings").fetchall() == [(1,)]


def count_up(db, times):
    for _ in range(times):
        db.keys.incr("n")


def create_and_count(start):
    start.wait()
    with facetdb.open("a.facet", key=PHRASE) as db:
        count_up(db, 20)


def run_all(processes):
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


@linux
@forks
def test_processes_create_and_share_one_file(monkeypatch):
    monkeypatch.setattr(sqlite, "_CHECKPOINT_PAGES", 12)
    monkeypatch.setitem(encryption._SCRYPT, "n", 1 << 11)  # Long enough for each to pick a salt.
    fork = multiprocessing.get_context("fork")
    start = fork.Barrier(3)
    assert run_all([fork.Process(target=create_and_count, args=[start]) for _ in "abc"]) == [0] * 3
    with facetdb.open("a.facet", key=PHRASE) as db:
        assert run_all([fork.Process(target=count_up, args=[db, 20]) for _ in "ab"]) == [0, 0]
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(count_up, [db] * 3, [10] * 3))
        assert (db.keys.get("n"), db.check()) == (b"130", [])


@linux
def test_a_refused_key_leaves_the_locks_of_an_open_database():
    def locks():
        inode = f":{os.stat('a.facet').st_ino} "
        return sum(inode in line for line in Path("/proc/locks").read_text().splitlines())

    with facetdb.open(made("a.facet", KEY), key=KEY):
        held = locks()
        for key in (None, OTHER):
            with pytest.raises(facetdb.WrongKey):
                facetdb.open("a.facet", key=key)
        assert locks() == held > 0


def write_and_die():
    db = facetdb.open("a.facet", key=PHRASE)
    db.keys.mset({"k": SECRET, "more pages, which the first page counts": SECRET * 1000})
    os.kill(os.getpid(), signal.SIGKILL)


@linux
@forks
def test_a_crash_is_recovered_from_even_after_wrong_keys(tmp_path):
    fork = multiprocessing.get_context("fork")
    assert run_all([fork.Process(target=write_and_die)]) == [-signal.SIGKILL]
    stored = bytearray(Path("a.facet").read_bytes())
    stored[2048:4096] = bytes(2048)  # A checkpoint tore the first page, which the WAL has whole.
    Path("a.facet").write_bytes(stored)
    log = Path("a.facet-wal").read_bytes()
    for key in (None, KEY):
        with pytest.raises(facetdb.WrongKey):
            facetdb.open("a.facet", key=key)
    assert (Path("a.facet").read_bytes(), Path("a.facet-wal").read_bytes()) == (stored, log)
    assert holders(tmp_path) == set()
    assert value_in("a.facet", PHRASE) == SECRET


def test_the_mirror_in_memory_agrees_with_the_one_on_disk(small_parts):
    draw = random.Random(1)
    values = [1, 2.5, float("nan"), None, -0.0]
    queries = ["SELECT _id, x FROM c WHERE x > 2 ORDER BY 1", "SELECT count(*) FROM c a, c b"]
    with facetdb.open(":memory:", key=KEY) as sealed, facetdb.open(":memory:") as plain:
        for step in range(8):
            added = [{"_id": step * 1000 + n, "x": draw.choice(values)} for n in range(600)]
            added = added[: draw.choice([3, 600]) if step else None]
            added[0][f"new{step % 3}"] = step
            gone = {"_id": draw.randrange(600)}
            for db in (sealed, plain):
                db.collection("c").insert_many(added)
                db.collection("c").delete_one(gone)
            for query in queries:
                assert repr(sealed.sql(query).fetchall()) == repr(plain.sql(query).fetchall())


def test_a_small_write_keeps_the_parts_and_a_drop_frees_them(small_parts):
    with facetdb.open(":memory:", key=KEY) as db:
        db.sql("CREATE TABLE t (n INTEGER PRIMARY KEY, x INTEGER)")
        db.sql("INSERT INTO t SELECT range, 1 FROM range(1000)")
        assert db.sql("SELECT sum(x) FROM t").fetchall() == [(1000,)]
        planner = db._store.owned(Planners).here()
        [kept] = planner._mirrors.values()
        before = kept._latest[1].parts
        assert before
        assert all(isinstance(part.table, pa.Table) for part in before)
        db.sql("UPDATE t SET x = 5 WHERE n = 7")
        assert db.sql("SELECT sum(x) FROM t").fetchall() == [(1004,)]
        assert kept._latest[1].parts == before
        db.sql("DROP TABLE t")
        db.sql("SELECT sum(range) FROM range(3)")
        assert planner._mirrors == {}


def test_a_served_query_neither_spills_nor_reads_files(tmp_path):
    Path("rows.csv").write_text("a\n1\n")
    with (
        facetdb.open("a.facet", key=KEY) as db,
        db.serve(postgres_port=0, sql_memory=32) as server,
        psycopg.connect(server.postgres_url, autocommit=True) as client,
    ):
        with pytest.raises(psycopg.errors.OutOfMemory, match="encrypted database never spills"):
            client.execute("SELECT count(DISTINCT md5(range::text)) FROM range(3000000)")
        assert client.execute("SELECT count(*) FROM range(3)").fetchall() == [(3,)]
        instances = db._store.owned(Planners).here().instances
        confined = instances.workspace(db._runner.read(policy.rights), True, set())
        with pytest.raises(facetdb.AccessDenied), confined as space:
            space.describe(f"FROM read_csv('{tmp_path / 'rows.csv'}')")
    assert not Path("a.facet-cache").exists()


def test_a_scratch_file_behaves_as_any_other():
    draw, model = random.Random(2), io.BytesIO()
    with encrypted_scratch() as file:
        for _ in range(300):
            size = model.seek(0, os.SEEK_END)
            assert file.seek(0, os.SEEK_END) == size
            at, length = draw.choice([size, draw.randint(0, size)]), draw.choice([1, 999, 150_000])
            assert file.seek(at) == model.seek(at)
            if draw.random() < 0.5:
                assert file.write(data := draw.randbytes(length)) == model.write(data)
            else:
                assert file.read(length) == model.read(length)
