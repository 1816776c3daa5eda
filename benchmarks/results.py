"""Running a suite, and the file in which results are kept.

{suite: {"scale", "machine", "seconds", "failure", "lines": [a Line as an object, ...]}}
"""

import json
import os
import platform
import tempfile
import time
import traceback
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Bar, Line

MACHINE = f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores"


class Result(NamedTuple):
    scale: float
    machine: str
    seconds: float
    failure: str | None
    lines: list[Line]
    """After a failure, those that came before it."""


def measure(suite, scale, parent):
    """Each suite has a new process, so that none inherits a JVM, a heap or a crash."""
    start = time.perf_counter()
    with (
        tempfile.TemporaryDirectory(dir=parent) as folder,
        ProcessPoolExecutor(1, get_context("spawn")) as process,
    ):
        try:
            failure, lines = process.submit(_run, suite, Path(folder), scale).result()
        except BrokenExecutor:
            failure, lines = "its process died", []
    return Result(scale, MACHINE, time.perf_counter() - start, failure, lines)


def _run(suite, folder, scale):
    lines = []
    try:
        for line in import_module(f"benchmarks.{suite}").run(folder, scale):
            lines.append(line)
    except SystemExit as stop:
        return str(stop), lines
    except Exception:
        return traceback.format_exc(), lines
    return None, lines


def load(path):
    def line(bar, **fields):
        return Line(**fields, bar=bar and Bar(**bar))

    return {
        suite: Result(**kept | {"lines": [line(**each) for each in kept["lines"]]})
        for suite, kept in json.loads(path.read_text()).items()
    }


def save(path, suite, result):
    """Replace one suite's result, and keep the others."""

    def fields(line):
        return line._asdict() | {"bar": line.bar and line.bar._asdict()}

    results = (load(path) if path.exists() else {}) | {suite: result}
    kept = {
        name: each._asdict() | {"lines": list(map(fields, each.lines))}
        for name, each in results.items()
    }
    path.write_text(json.dumps(kept, indent=1) + "\n")
