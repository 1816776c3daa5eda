"""Work in a process of its own, for its time, its CPU time and its peak memory."""

import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

_FAMILY = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN


class Usage(NamedTuple):
    seconds: float
    cpu: float
    megabytes: int
    answer: Any


def apart(function, *arguments):
    """Its result. A child's peak memory starts from its parent's, so a small process forks it."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as process:
        return process.submit(function, *arguments).result()


def measured(function, *arguments):
    """In this process, with the children that have ended. The peak is that of the largest."""
    start, cpu = time.perf_counter(), _cpu()
    answer = function(*arguments)
    return Usage(time.perf_counter() - start, _cpu() - cpu, peak_megabytes(), answer)


def command(*arguments):
    """The usage of `facetdb ARGUMENTS`, whose answer is the lines that it printed."""
    return apart(measured, _facetdb, arguments)


def peak_megabytes():
    peak = max(resource.getrusage(who).ru_maxrss for who in _FAMILY)
    return peak * (1 if sys.platform == "darwin" else 1024) // 10**6


def _cpu():
    return sum(used.ru_utime + used.ru_stime for used in map(resource.getrusage, _FAMILY))


def _facetdb(arguments):
    words = [sys.executable, "-m", "facetdb", *arguments]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout.splitlines()
