"""The parent's end of a keeper and of its evaluators; see `worker`."""

from __future__ import annotations

import os
import pickle
import select
import signal
import socket
import subprocess
import weakref
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from facetdb.core import children
from facetdb.core.changelog import Position
from facetdb.core.keyset import Range
from facetdb.core.store import POLL_SECONDS
from facetdb.errors import QueryError, StorageError, Unsupported
from facetdb.models.rdf.sparql.spelling import MARK

Check = Callable[[], object]
"""Called while waiting. It raises if the wait should end."""


class Died(Exception):
    """The process is gone."""


class State:
    """What a process's store holds: a snapshot, and a transaction's writes over that."""

    def __init__(self) -> None:
        self.position: Position | None = None
        self.written: dict[bytes, object] = {}
        self.cleared: set[Range] = set()
        self.facts, self.is_worn = (False, False, False, False), False


class Process:
    """One thread uses it at a time. After any exception, `end` it. Dropping it does so too."""

    def __init__(self, line: socket.socket, state: State, kill: Callable[[bool], None]) -> None:
        self.state = state
        self.views: set[object] = set()
        """What it has merged or inferred since it last moved."""
        self._connection = Connection(line.detach())
        self._poll = select.poll()
        self._poll.register(self._connection, select.POLLIN)
        self.end = weakref.finalize(self, _end, os.getpid(), self._connection, kill)

    @property
    def is_alive(self) -> bool:
        """For one that is idle, and so has nothing to say."""
        return self.end.alive and not self._poll.poll(0)

    def tell(self, method: str, *arguments: Any, replies: bool = False) -> None:
        try:
            self._connection.send_bytes(pickle.dumps((method, arguments, replies)))
        except OSError:
            raise Died from None

    def ask(self, check: Check, method: str, *arguments: Any) -> Any:
        self.tell(method, *arguments, replies=True)
        return self._reply(check)

    def _reply(self, check: Check) -> Any:
        while not self._poll.poll(POLL_SECONDS * 1000):
            check()
        try:
            succeeded, value = self._connection.recv()
        except (EOFError, OSError):
            raise Died from None
        if not succeeded:
            raise QueryError(f"the query failed: {value}").coded("54000")
        return value


class Keeper(Process):
    def __init__(self) -> None:
        if not hasattr(os, "fork"):
            raise Unsupported("SPARQL queries need a system that can fork, such as Linux or macOS")
        ours, theirs = _pair()
        with ours, theirs:
            try:
                process = subprocess.Popen(
                    children.command(f"{__package__}.worker", MARK),
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            except OSError as error:
                raise StorageError(f"the process for SPARQL could not start: {error}") from None

            def kill(is_gone: bool) -> None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

            super().__init__(ours, State(), kill)

    def fork(self, check: Check) -> Process:
        """An evaluator. It holds on to its keeper, since it ends when that does."""
        ours, theirs = _pair()
        with ours, theirs:
            self.ask(check, "fork")
            with socket.socket(fileno=os.dup(self._connection.fileno())) as line:
                line.setblocking(True)
                socket.send_fds(line, [b"."], [theirs.fileno()])
            pid = self._reply(check)
            return Process(ours, copy(self.state), partial(self._kill, pid))

    def _kill(self, pid: int, is_gone: bool) -> None:
        if not is_gone:  # Or its id may be another's by now.
            os.kill(pid, signal.SIGKILL)


def _pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for each in pair:
        each.setblocking(True)  # Whatever default timeout the application has set.
    return pair


def _end(parent: int, connection: Connection[Any, Any], kill: Callable[[bool], None]) -> None:
    """After a fork of this process, they are still the parent's."""
    with connection, suppress(OSError):
        hung_up = select.poll()
        hung_up.register(connection, select.POLLHUP)
        if os.getpid() == parent:
            kill(bool(hung_up.poll(0)))
