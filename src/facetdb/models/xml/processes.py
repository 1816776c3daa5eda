"""Lending out `worker` processes, and killing one whose query runs too long or is cancelled.

A query never waits for another's worker, so a runaway holds up only itself.
"""

from __future__ import annotations

import atexit
import marshal
import os
import select
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from facetdb.errors import InvalidArgument, QueryError, Unsupported
from facetdb.models.xml import worker

TIMEOUT = 60.0

_IDLE_WORKERS = 4
_LOOK_MILLISECONDS = 20
_FOR_EVER = 1e8
_START = "import sys; sys.path[:] = sys.argv[2:]; import {0}; {0}.main(sys.argv[1])"


class Limit:
    """How long a query may go on."""

    def __init__(self, seconds: float | None, check: Callable[[], None]) -> None:
        """`check` is called often meanwhile, and raises if the query is cancelled."""
        if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
            raise InvalidArgument("timeout is a positive number of seconds, or None for no limit")
        self._seconds, self._check = min(seconds or _FOR_EVER, _FOR_EVER), check
        self._deadline = time.monotonic() + self._seconds

    def left(self) -> float:
        """The seconds. Raises if there are none."""
        self._check()
        if (left := self._deadline - time.monotonic()) <= 0:
            said = f"the query was stopped at its timeout of {self._seconds:g} seconds"
            raise QueryError(said).coded("57014")
        return left


class Pool:
    """The workers of one module."""

    def __init__(self, module: str) -> None:
        self._module = module
        self._idle: deque[tuple[float, subprocess.Popen[bytes]]] = deque()
        self._inherited: list[object] = []
        atexit.register(self._close)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._disown)

    def ask(self, limit: Limit, *arguments: Any) -> Any:
        """The module's `answer` to arguments that `marshal` can carry."""
        request, process = marshal.dumps((limit.left(), arguments)), self._take()
        try:
            state, result = _exchange(process, request, limit)
        except BaseException:
            _end(process)
            raise
        if len(self._idle) < _IDLE_WORKERS:
            self._idle.append((time.monotonic(), process))
        else:
            _end(process)
        if state is not None:
            raise QueryError(result).coded(state)
        return result

    def _take(self) -> subprocess.Popen[bytes]:
        if sys.platform == "win32":
            raise Unsupported("XML queries need Linux or macOS")
        with suppress(IndexError):
            while True:
                since, process = self._idle.pop()
                if time.monotonic() - since < worker.IDLE_SECONDS / 2 and process.poll() is None:
                    return process
                _end(process)
        program = sys.executable, "-I", "-S", "-X", "utf8", "-c", _START.format(worker.__name__)
        try:
            return subprocess.Popen(
                [*program, self._module, *map(os.path.abspath, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd="/",
                env={name: value for name, value in os.environ.items() if "LIBRARY_PATH" in name},
            )
        except OSError as error:
            said = f"the process that runs XML queries could not be started: {error}"
            raise QueryError(said).coded("53000") from None

    def _close(self) -> None:
        while self._idle:
            _end(self._idle.pop()[1])

    def _disown(self) -> None:
        """After a fork, the workers are the parent's. Finalising them would warn of a leak."""
        self._inherited.append(self._idle)
        self._idle = deque()


def _exchange(process: subprocess.Popen[bytes], request: bytes, limit: Limit) -> Any:
    assert process.stdin
    assert process.stdout
    replies = select.poll()
    replies.register(process.stdout, select.POLLIN)
    with suppress(BrokenPipeError):
        worker.send(process.stdin, request)
    while not replies.poll(_LOOK_MILLISECONDS):
        limit.left()
    with suppress(EOFError):
        return worker.receive(process.stdout)
    limit.left()
    raise QueryError(
        f"the query's process ended with status {process.wait()}. It may have recursed too deep, "
        f"or needed more than {worker.MAX_MEMORY >> 30} GB of memory"
    ).coded("53000")


def _end(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()
