"""Jobs of whole scripts and commands, which are interrupted and killed."""

import os
import signal
import subprocess
import sys

import pytest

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


def test_a_script_needs_no_main_guard():
    done = subprocess.run([sys.executable, "-"], input=UNGUARDED, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("once\nTrue\n", "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_parent(number):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK], **pipes) as parent:
        worker = int(parent.stdout.readline())
        parent.send_signal(number)
        assert parent.stdout.read() == b""  # Which ends only when the worker has too.
        assert parent.stderr.read().count(b"KeyboardInterrupt") == (number == signal.SIGINT)
    assert parent.returncode == -number
    assert worker != parent.pid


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
