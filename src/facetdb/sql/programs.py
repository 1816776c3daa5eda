"""Users' own programs, as filters of bytes: the scripts of TRANSFORM and of Hadoop streaming."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import IO

from facetdb.core import cancelling
from facetdb.errors import InvalidArgument, ProgramFailed

KEPT_ERROR_BYTES = 4000
"""Of the end of a program's standard error."""

MAX_COMMAND_BYTES = 100_000
"""Linux starts no program with an argument of 128 KB."""
_READ_BYTES = 1 << 16


def piped(
    command: str,
    chunks: Iterable[bytes],
    *,
    folder: str | None = None,
    variables: Mapping[str, str] = {},
) -> Generator[bytes, None, None]:
    """What a shell command writes, given `chunks`, which are drawn on the caller's thread.

    It raises `ProgramFailed` at the end unless the status is 0. A program may stop reading early.
    `python` is this interpreter, if no other is on the path.
    """
    if "\0" in command or len(os.fsencode(command)) > MAX_COMMAND_BYTES:
        said = f"a script's command has up to {MAX_COMMAND_BYTES:,} bytes, and no NUL"
        raise InvalidArgument(f"{said}; put the program in a file")
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)])
    inherited = {name: value for name, value in os.environ.items() if "FACETDB_" not in name}
    process = subprocess.Popen(
        command,
        shell=True,
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=folder,
        env={**inherited, "PATH": path, **variables},
        start_new_session=True,
    )
    with process, ThreadPoolExecutor(3, "facetdb-pipe") as threads:
        try:
            with cancelling.stopping(lambda: _kill(process)):
                complaint = yield from _exchange(process, filter(None, chunks), threads)
                if status := process.wait():
                    raise ProgramFailed(command, status, complaint.decode(errors="replace").strip())
        finally:
            if process.returncode is None:
                _kill(process)  # Which also frees the threads.


def _exchange(
    process: subprocess.Popen[bytes], chunks: Iterator[bytes], threads: Executor
) -> Generator[bytes, None, bytes]:
    """Each open pipe has one call under way, so none can fill while we wait on another.

    Returns the end of standard error.
    """
    stdin, stdout, stderr = filter(None, (process.stdin, process.stdout, process.stderr))
    complaint = b""
    calls = {threads.submit(pipe.read, _READ_BYTES): pipe for pipe in (stdout, stderr)}
    calls[threads.submit(_write, stdin, next(chunks, b""))] = stdin
    while calls:
        for call in wait(calls, return_when=FIRST_COMPLETED).done:
            pipe = calls.pop(call)
            if not (passed := call.result()):
                pipe.close()
            elif pipe is stdin:
                calls[threads.submit(_write, stdin, next(chunks, b""))] = stdin
            else:
                calls[threads.submit(pipe.read, _READ_BYTES)] = pipe
                if pipe is stdout:
                    yield passed
                else:
                    complaint = (complaint + passed)[-KEPT_ERROR_BYTES:]
    return complaint


def _write(pipe: IO[bytes], chunk: bytes) -> bytes:
    """Returns the chunk, or nothing if the program has stopped reading."""
    rest = memoryview(chunk)
    try:
        while rest:
            rest = rest[pipe.write(rest) :]
    except OSError:
        return b""
    return chunk


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
