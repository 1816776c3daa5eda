"""The processes that run scripts. One is lent for a single call, so an idle cursor holds none.

A worker keeps the context of its last borrower, and begins a new one for any other.
"""

import atexit
import os
import subprocess
import sys
import threading
import time
import weakref
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from facetdb.models.documents.errors import OperationFailure, Reason, unsupported
from facetdb.models.documents.javascript import worker
from facetdb.models.documents.language.scope import Run

MAX_WORKERS = 8


class Overran(Exception):
    """A script used up its time."""


class Worker:
    def __init__(self) -> None:
        library = find_spec("_quickjs")
        if library is None or library.origin is None:
            raise unsupported("JavaScript without the package quickjs-ng")
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", worker.__file__, Path(library.origin).parent],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={**os.environ, "TZ": "UTC"},
            )
        except OSError as error:
            raise _failure(f"could not be started: {error}") from None
        self._borrower: weakref.ref[object] | None = None
        self._used, self.was_killed = time.monotonic(), False

    def borrower(self) -> object:
        """Whose context it has, if they still exist."""
        return self._borrower and self._borrower()

    def is_fit(self) -> bool:
        """Whether it is running, and not about to exit for being idle."""
        return time.monotonic() - self._used < worker.IDLE_SECONDS / 2 and self._is_running()

    def ask(self, borrower: object, request: str, seconds: float) -> bytes:
        fresh = self.borrower() is not borrower
        self._borrower = weakref.ref(borrower)
        body, requests, replies = request.encode(), self._process.stdin, self._process.stdout
        assert requests
        assert replies
        with suppress(OSError):
            requests.write(worker.REQUEST.pack(seconds, fresh, len(body)) + body)
            requests.flush()
            if head := replies.read(worker.REPLY.size):
                [length] = worker.REPLY.unpack(head)
                self._used = time.monotonic()
                return replies.read(length)
        if (status := self._process.wait()) == worker.OVERRAN:
            raise Overran
        raise _failure(f"ended with status {status}")

    def kill(self) -> None:
        """From any thread. It must still be ended."""
        self.was_killed = True
        self._process.kill()

    def end(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()

    def _is_running(self) -> bool:
        return self._process.poll() is None


def _failure(what: str) -> OperationFailure:
    return OperationFailure(f"the process that runs JavaScript {what}", Reason.JSInterpreterFailure)


class Pool:
    def __init__(self) -> None:
        self._idle: list[Worker] = []
        self._inherited: list[Worker] = []
        self._begin()

    def _begin(self) -> None:
        self._lent = 0
        self._lock = threading.Lock()
        self._returned = threading.Condition(self._lock)

    def take(self, borrower: object, run: Run) -> Worker:
        """Wait for a worker, for as long as `run` may. Follow with `give_back`."""
        with self._lock:
            while self._lent == MAX_WORKERS:
                self._returned.wait(0.02)
                run.spend(1)
            while (found := self._choose(borrower)) is not None and not found.is_fit():
                found.end()
            found = found or Worker()
            self._lent += 1
            return found

    def give_back(self, lent: Worker, *, sound: bool) -> None:
        """It is not `sound` if its reply was not read to the end."""
        if not sound:
            lent.end()
        with self._lock:
            self._lent -= 1
            if sound:
                self._idle.append(lent)
            self._returned.notify()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().end()

    def disown(self) -> None:
        """After a fork, the workers are the parent's. Finalising them would warn of a leak."""
        self._inherited += self._idle
        self._idle = []
        self._begin()

    def _choose(self, borrower: object) -> Worker | None:
        """The borrower's own, or nobody's. Another's only if there is no room for a new one."""
        for wanted in borrower, None:
            for at, candidate in enumerate(self._idle):
                if candidate.borrower() is wanted:
                    return self._idle.pop(at)
        return self._idle.pop(0) if self._lent + len(self._idle) == MAX_WORKERS else None


POOL = Pool()
atexit.register(POOL.close)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=POOL.disown)
