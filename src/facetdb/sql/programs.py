"""Users' own programs, as filters of bytes: the scripts of TRANSFORM and of Hadoop streaming."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import IO

from facetdb.errors import ProgramFailed

KEPT_ERROR_BYTES = 4000
"""Of the end of a program's standard error."""

_READ_BYTES = 1 << 20

Stopping = Callable[[Callable[[], None]], AbstractContextManager[object]]


def piped(
    command: str,
    chunks: Iterable[bytes],
    *,
    folder: str | None = None,
    variables: Mapping[str, str] = {},
    stopping: Stopping = lambda _: nullcontext(),
) -> Generator[bytes, None, None]:
    """What a shell command writes, given `chunks`, which are drawn on the caller's thread.

    It raises `ProgramFailed` at the end unless the status is 0. A program may stop reading early.
    `python` is this interpreter, if no other is on the path. `stopping` is as `Watch.stopping`.
    """
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)])
    inherited = {name: value for name, value in os.environ.items() if "FACETDB_" not in name}
    process = subprocess.Popen(
        command,
        shell=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=folder,
        env={**inherited, "PATH": path, **variables},
        start_new_session=True,
    )
    try:
        with stopping(lambda: _kill(process)):
            complaint = yield from _Exchange(process).run(iter(chunks))
            status = process.wait()
    finally:
        if process.returncode is None:
            _kill(process)
            process.wait()
    if status:
        raise ProgramFailed(command, status, complaint.decode(errors="replace").strip())


class _Exchange:
    """A thread for each pipe, so that none can fill while the caller waits on another."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process, self._changed = process, threading.Condition()
        self._to_write: bytes | None = b""
        """Empty while the program wants more, and None once it is to get no more."""
        self._read: list[bytes] = []
        self._complaint, self._open, self._abandoned = b"", 2, False

    def run(self, chunks: Iterator[bytes]) -> Generator[bytes, None, bytes]:
        for work, pipe in [
            (self._write, self._process.stdin),
            (self._take, self._process.stdout),
            (self._listen, self._process.stderr),
        ]:
            threading.Thread(target=work, args=[pipe], name="facetdb-pipe", daemon=True).start()
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(
                        lambda: self._read or self._to_write == b"" or not self._open
                    )
                    taken, self._read, is_over = self._read, [], not self._open
                    self._changed.notify_all()
                if taken:
                    yield b"".join(taken)
                if is_over:
                    return self._complaint
                if self._to_write == b"":
                    self._tell(_to_write=next(filter(None, chunks), None))
        finally:
            self._tell(_to_write=None, _abandoned=True)

    def _tell(self, **news: object) -> None:
        with self._changed:
            vars(self).update(news)
            self._changed.notify_all()

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._to_write != b"")
                if (chunk := self._to_write) is None:
                    break
                pipe.write(chunk)
                pipe.flush()
                with self._changed:
                    self._to_write = None if self._abandoned else b""
                    self._changed.notify_all()
        self._tell(_to_write=None)

    def _take(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(_READ_BYTES):
                with self._changed:
                    self._changed.wait_for(lambda: len(self._read) < 4 or self._abandoned)
                    self._read.append(chunk)
                    self._changed.notify_all()
        self._close()

    def _listen(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(KEPT_ERROR_BYTES):
                self._complaint = (self._complaint + chunk)[-KEPT_ERROR_BYTES:]
        self._close()

    def _close(self) -> None:
        with self._changed:
            self._open -= 1
            self._changed.notify_all()


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
