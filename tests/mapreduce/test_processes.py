"""Workers and programs: however a job ends, it leaves no process, no file and no write."""

import os
import signal
import threading
import time
from itertools import repeat

import pytest

import facetdb
from facetdb.core.cancelling import Cancellation
from facetdb.sql.programs import piped

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the programs are a POSIX shell's")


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
    cancellation, output = Cancellation(), piped("echo; sleep 600", repeat(b"x" * 999))
    with cancellation:
        next(output)
        threading.Thread(target=cancellation.cancel).start()
        with pytest.raises(facetdb.Cancelled):
            list(output)


def test_a_program_is_not_given_the_databases_key(monkeypatch):
    monkeypatch.setenv("FACETDB_KEY", "secret")
    assert b"".join(piped("echo $FACETDB_KEY$A", [], variables={"A": "a"})) == b"a\n"
