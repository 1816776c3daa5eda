"""Lending out `sealed` processes, and killing one whose work runs too long or is cancelled."""

from __future__ import annotations

import atexit
import marshal
import os
import select
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from facetdb.core.children import command, sealed
from facetdb.core.deadlines import Deadline
from facetdb.core.store import POLL_SECONDS
from facetdb.errors import QueryError, Unsupported

_MAX_IDLE = 8


class Worker:
    """One thread uses it at a time."""

    def __init__(self, module: str, work: str) -> None:
        if sys.platform == "win32":
            raise Unsupported(f"running {work} needs Linux or macOS")
        try:
            self.process = subprocess.Popen(
                command(sealed.__name__, module, isolated=True),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd="/",
                env={name: value for name, value in os.environ.items() if "LIBRARY_PATH" in name},
            )
        except OSError as error:
            said = f"the process that runs {work} could not be started: {error}"
            raise QueryError(said).coded("53000") from None
        assert self.process.stdin
        assert self.process.stdout
        self._requests, self._replies = self.process.stdin, self.process.stdout
        self._poll = select.poll()
        self._poll.register(self._replies, select.POLLIN)
        self._borrower: weakref.ref[object] | None = None
        self._free_since: float | None = time.monotonic()
        """None while a reply is owed."""

    @property
    def borrower(self) -> object:
        """Whom it was last asked `by`, if they still exist. It keeps what they left in it."""
        return self._borrower and self._borrower()

    @property
    def is_fit(self) -> bool:
        """Whether it waits for a request, and is not about to exit for being idle."""
        if self._free_since is None or self.process.poll() is not None:
            return False
        return time.monotonic() - self._free_since < sealed.IDLE_SECONDS / 2

    def ask(self, deadline: Deadline, *arguments: Any, by: object = None) -> Any:
        """Its module's `answer` to arguments that `marshal` can carry."""
        request, self._free_since = marshal.dumps((deadline.left(), arguments)), None
        self._borrower = None if by is None else weakref.ref(by)
        with suppress(BrokenPipeError):
            sealed.send(self._requests, request)
        while not self._poll.poll(POLL_SECONDS * 1000):
            deadline.left()
        try:
            state, result = sealed.receive(self._replies)
        except EOFError:
            deadline.left()
            raise QueryError(
                f"the query's process ended with status {self.process.wait()}. It may have "
                f"recursed too deep, or needed more than {sealed.MAX_MEMORY >> 30} GB of memory"
            ).coded("53000") from None
        self._free_since = time.monotonic()
        if state is not None:
            raise QueryError(result).coded(state)
        return result

    def end(self) -> None:
        with suppress(OSError), self.process:
            self.process.kill()


class Pool:
    """The workers of one module. Each is lent for one call, so an idle cursor holds none."""

    def __init__(self, module: str, work: str, most: int) -> None:
        """`work` is what messages call it. With the `most` workers busy, a call waits."""
        self._module, self._work, self.most = module, work, most
        self._idle: list[Worker] = []
        self._inherited: list[Worker] = []
        self._begin()
        atexit.register(self.close)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        """After a fork, the workers are the parent's. Finalising them would warn of a leak."""
        self._inherited += self._idle
        self._idle, self._lent, self._returned = [], 0, threading.Condition()

    def ask(self, deadline: Deadline, *arguments: Any) -> Any:
        with self.lend(deadline.left) as worker:
            return worker.ask(deadline, *arguments)

    @contextmanager
    def lend(self, check: Callable[[], object], borrower: object = None) -> Iterator[Worker]:
        """The one that `borrower` had before, if it is free. `check` ends a wait by raising."""
        with self._returned:
            while self._lent >= self.most:
                self._returned.wait(POLL_SECONDS)
                check()
            while (worker := self._choose(borrower)) is not None and not worker.is_fit:
                worker.end()
            worker = worker or Worker(self._module, self._work)
            self._lent += 1
        try:
            yield worker
        finally:
            with self._returned:
                self._lent -= 1
                if is_kept := worker.is_fit and len(self._idle) < _MAX_IDLE:
                    self._idle.append(worker)
                self._returned.notify()
            if not is_kept:
                worker.end()

    def close(self) -> None:
        with self._returned:
            while self._idle:
                self._idle.pop().end()

    def _choose(self, borrower: object) -> Worker | None:
        """The borrower's own, or nobody's. Another's only if there is no room for a new one."""
        for wanted in borrower, None:
            for worker in reversed(self._idle):
                if worker.borrower is wanted:
                    self._idle.remove(worker)
                    return worker
        return self._idle.pop(0) if self._lent + len(self._idle) >= self.most else None
