"""The benchmarks at a small size: not for their times, but to see that the peers' answers agree."""

import sys
from pathlib import Path

import pytest
from outside import output

from benchmarks.__main__ import SUITES

# Two rings at once would starve each other.
GROUPS = {"ring": pytest.mark.xdist_group("ring")}


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "suite", [pytest.param(name, marks=GROUPS.get(name, ())) for name in SUITES]
)
def test_a_suite_runs_and_agrees_with_its_peers(suite):
    command = [sys.executable, "-m", "benchmarks", suite, "--scale", "0.01"]
    assert f"| {suite} " in output(*command, cwd=Path(__file__).parents[1])
