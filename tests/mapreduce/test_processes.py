"""Workers and programs: however a job ends, it leaves no process, no file and no write."""

import os
import signal
import subprocess
import sys
import threading
import time
from itertools import repeat

import pytest

import facetdb
from facetdb.sql.programs import piped
from facetdb.sql.watch import Watch

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the programs are a POSIX shell's")

UNGUARDED = """
import dataclasses, facetdb
print("once")
@dataclasses.dataclass
class Sum:
    n: int
factor = 3
db = facetdb.open(":memory:")
job = lambda row: [(0, Sum(row["n"] * factor))], lambda _, sums: Sum(sum(s.n for s in sums))
print(db.mapreduce("SELECT range AS n FROM range(5)", *job, workers=1).fetchall() == [(0, Sum(30))])
"""
STUCK = """
import os, time, facetdb
def mapper(row):
    print(os.getpid(), flush=True)
    time.sleep(600)
facetdb.open(":memory:").mapreduce("SELECT 1", mapper, max, workers=1)
"""


@pytest.mark.sqlite
def test_a_script_needs_no_main_guard():
    done = subprocess.run([sys.executable, "-"], input=UNGUARDED, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("once\nTrue\n", "")


@pytest.mark.sqlite
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_parent(number):
    script = "import signal; signal.signal(2, signal.default_int_handler)" + STUCK
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        worker = int(parent.stdout.readline())
        parent.send_signal(number)
        assert parent.stdout.read() == b""  # Which ends only when the worker has too.
        assert parent.stderr.read().count(b"KeyboardInterrupt") == (number == signal.SIGINT)
    assert parent.returncode == -number
    assert worker != parent.pid


@pytest.mark.sqlite
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_workers_program_ends_with_the_command(tmp_path, number):
    os.mkfifo(held := tmp_path / "held")
    (tmp_path / "a.txt").write_text("line")
    command = [sys.executable, "-m", "facetdb", "mapreduce", ":memory:", tmp_path / "a.txt"]
    command += ["--mapper", f"sleep 600 > '{held}'", "--reducer", "cat", "--workers", "1"]
    with subprocess.Popen(command) as parent, held.open() as pipe:
        parent.send_signal(number)
        assert pipe.read() == ""  # Which ends only when the program has.
    assert parent.returncode in (128 + number, -number)


def test_a_killed_worker_fails_the_job_and_the_others_are_ended(db, tmp_path):
    def mapper(row):
        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL) if row["range"] else time.sleep(600)

    with pytest.raises(facetdb.FunctionFailed, match="killed by signal 9"):
        db.mapreduce("FROM range(2)", mapper, max, into="out", workers=2)
    for path in tmp_path.iterdir():
        with pytest.raises(ProcessLookupError):
            os.kill(int(path.name), 0)
    assert db.documents().list_collection_names() == []


@pytest.mark.sqlite
def test_an_encrypted_database_spills_only_through_its_scratch_files(tmp_path, monkeypatch):
    from facetdb.engine import scratch

    made, make = [], scratch.encrypted_scratch
    monkeypatch.setattr(scratch, "encrypted_scratch", lambda: made.append(make()) or made[-1])
    monkeypatch.setattr("tempfile.TemporaryFile", None)
    job = lambda row: [(row["range"], "secret" * 2000)], lambda _, values: values
    with facetdb.open(tmp_path / "db", key=bytes(32)) as db:
        assert db.mapreduce("FROM range(300)", *job, memory=1).rowcount == 300
    assert [file.closed for file in made] == [True, True]
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_program_may_fill_all_of_its_pipes():
    chunks = [bytes([n]) * 300_000 for n in range(10)]
    assert b"".join(piped("head -c 300000 /dev/zero >&2; cat", [b"", *chunks])) == b"".join(chunks)


def test_a_program_may_stop_reading_or_stop_writing():
    assert b"".join(piped("head -n 1", repeat(b"line\n" * 1000))) == b"line\n"
    assert list(piped("exec >&- 2>&-; test $(wc -c) = 900000", [b"x" * 300_000] * 3)) == []


@pytest.mark.parametrize(("command", "status"), [("exit 3", 3), ("kill -9 $$", -9)])
def test_a_failing_program_gives_its_status_and_the_end_of_its_complaint(command, status):
    with pytest.raises(facetdb.ProgramFailed) as failure:
        list(piped(f"head -c 99999 /dev/zero >&2; echo why >&2; {command}", repeat(b"x" * 999)))
    assert (failure.value.status, failure.value.stderr[-3:]) == (status, "why")
    assert len(failure.value.stderr) <= 4000


def test_a_program_and_its_children_end_when_the_reader_or_the_input_does(tmp_path):
    os.mkfifo(held := tmp_path / "held")
    output = piped("(echo; exec sleep 600 3> held) & wait", [], folder=tmp_path)
    next(output)
    with held.open() as pipe:
        output.close()
        assert pipe.read() == ""  # Which ends only when the child has.
    with pytest.raises(ZeroDivisionError):
        list(piped("sleep 600", (b"x" * (1 // n) for n in (1, 0))))


def test_a_program_can_be_cancelled():
    watch = Watch()
    output = piped("echo; sleep 600", repeat(b"x" * 999), stopping=watch.stopping)
    next(output)
    threading.Thread(target=watch.stop).start()
    with pytest.raises(facetdb.QueryError, match="canceling"), watch.timing():
        list(output)


def test_a_program_is_not_given_the_databases_key(monkeypatch):
    monkeypatch.setenv("FACETDB_KEY", "secret")
    assert b"".join(piped("echo $FACETDB_KEY$A", [], variables={"A": "a"})) == b"a\n"
