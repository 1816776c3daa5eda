"""After `kill -9` at any step of INSERT OVERWRITE, a Hive table is all old or all new."""

import subprocess
import sys
from pathlib import Path

import pytest


def overwriter(*arguments):
    command = [sys.executable, "-m", "tests.proof.overwriter", *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_a_writer_killed_at_each_step(target, tmp_path, long):
    done = overwriter(target, tmp_path, 1 if long else 4)
    assert done.returncode == 0, done.stderr


@pytest.mark.sqlite
def test_a_planted_bug_is_caught(target, tmp_path):
    assert "neither old nor new" in overwriter(target, tmp_path, 8, "two commits").stderr
