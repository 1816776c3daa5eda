"""The public API passes a strict check in a user's project, without the project's own settings."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import facetdb

PROGRAM = Path(__file__).with_name("typed") / "program.py"


def test_a_users_program_type_checks(tmp_path):
    shutil.copy(PROGRAM, tmp_path)
    # mypy takes what is on PYTHONPATH for installed, and so needs its py.typed.
    installed = os.environ | {"PYTHONPATH": str(Path(facetdb.__file__).parents[1])}
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    checked = subprocess.run(command, cwd=tmp_path, env=installed, capture_output=True, text=True)
    assert checked.stdout == "Success: no issues found in 1 source file\n"
