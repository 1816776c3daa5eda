"""The processes of a local job, and handing its chunks out to them."""

from __future__ import annotations

import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple, Self

from facetdb.core import cancelling, children
from facetdb.core.store import POLL_SECONDS
from facetdb.errors import FunctionFailed
from facetdb.sql.mapreduce import worker
from facetdb.sql.mapreduce.worker import Made

SMALL_BYTES = 1 << 20
"""A stage with less input than this would be over before a process had started."""


class Chunk(NamedTuple):
    pickled: bytes
    continues: bool = False
    """Whether it must go to the worker that had the one before."""


class Workers:
    """They start with the first stage that needs them, and none outlasts the `with` block."""

    def __init__(self, pickled_job: bytes, count: int | None) -> None:
        """Without a `count` there is one for each core, unless there is little to do."""
        self._job, self._is_eager = pickled_job, count is not None
        self._count = _cores() if count is None else count
        if os.name != "posix" or not sys.executable:
            self._count = 0
        self._processes: dict[Connection[Any, Any], subprocess.Popen[bytes]] = {}

    def run(self, stage: str, chunks: Iterable[Chunk], *, here: bool = False) -> Made:
        """`chunks` are drawn on the caller's thread. If it is `here`, no other process is used."""
        first: list[Chunk] = []
        rest, size = iter(chunks), 0
        if here or not self._count:
            return self._in_process(stage, rest)
        while not (self._is_eager or self._processes or size >= SMALL_BYTES):
            if (chunk := next(rest, None)) is None:
                return self._in_process(stage, iter(first))
            first.append(chunk)
            size += len(chunk.pickled)
        return self._in_workers(stage, chain(first, rest))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            for process in self._processes.values():
                assert process.stdin is not None
                process.stdin.close()
            for process in self._processes.values():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(worker.GRACE_SECONDS)
        finally:
            for connection, process in self._processes.items():
                connection.close()
                with suppress(OSError):  # Along with whatever its functions have started.
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _in_process(self, stage: str, chunks: Iterator[Chunk]) -> Made:
        """On copies of the functions and the records, as in a worker."""

        def drawn() -> Iterator[bytes]:
            try:
                yield from (chunk.pickled for chunk in chunks)
            except Exception as error:
                raise _NotTheirs(error) from None

        try:
            yield from worker.perform(pickle.loads(self._job), stage, drawn())
        except _NotTheirs as carrier:
            raise carrier.args[0] from carrier.args[0].__cause__

    def _in_workers(self, stage: str, chunks: Iterator[Chunk]) -> Made:
        while len(self._processes) < self._count:
            self._start()
        busy, last = set(self._processes), None
        asking: list[Connection[Any, Any]] = []
        for connection in busy:
            self._tell(connection, pickle.dumps((stage, self._job)))
        chunk = next(chunks, None)
        while busy:
            cancelling.check()
            for connection in (each for each in wait(list(busy), POLL_SECONDS) if each in busy):
                assert isinstance(connection, Connection)
                kind, content = self._hear(connection)
                if kind == worker.WANTS:
                    asking.append(connection)
                elif kind == worker.MADE:
                    yield content
                else:
                    busy.remove(connection)
            for connection in busy:  # A child of its own may keep a dead one's socket open.
                if self._processes[connection].poll() is not None and not connection.poll():
                    raise self._death(connection)
            while asking and (chunk is None or not chunk.continues or last in asking):
                last = last if last and chunk and chunk.continues else asking[0]
                asking.remove(last)
                self._tell(last, b"" if chunk is None else chunk.pickled)
                chunk = next(chunks, None)

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setblocking(True)  # Whatever default timeout the application has set.
            theirs.setblocking(True)
            process = subprocess.Popen(
                children.command(worker.__name__, str(theirs.fileno())),
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent, which then ends them in order.
            )
            self._processes[Connection(ours.detach())] = process

    def _tell(self, connection: Connection[Any, Any], message: bytes) -> None:
        try:
            connection.send_bytes(message)
        except OSError:
            raise self._death(connection) from None

    def _hear(self, connection: Connection[Any, Any]) -> tuple[int, Any]:
        try:
            kind, content = connection.recv()
        except (EOFError, OSError):
            raise self._death(connection) from None
        if kind != worker.FAILED:
            return kind, content
        error, cause = pickle.loads(content[0]), None
        with suppress(Exception):  # Many exceptions cannot be made again from their arguments.
            cause = pickle.loads(content[1])
        raise error from cause

    def _death(self, connection: Connection[Any, Any]) -> FunctionFailed:
        with suppress(subprocess.TimeoutExpired):
            self._processes[connection].wait(worker.GRACE_SECONDS)
        status = self._processes[connection].returncode or 0
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        hint = "; if the machine ran out of memory, use fewer workers" * (status == -signal.SIGKILL)
        return FunctionFailed(f"a worker of the job {how}, and nothing was written{hint}")


class _NotTheirs(BaseException):
    """Takes an error of the input through the user's function that was reading it."""


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
