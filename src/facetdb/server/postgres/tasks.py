"""Where each statement runs. A task is a generator, which yields a job and goes on when it is done.

| Statement | Runs |
|---|---|
| BEGIN, SET and the like | at once, if the engine is local, since the log-in must be confirmed |
| a plain one in an open transaction | at once too, within an allowance, if the engine is local |
| a plain one on its own; COMMIT of a short transaction | in a group, sharing a snapshot or sync |
| any other, and one that overspends | on a thread, where it can be stopped at any moment |

Each statement has a `statement_timeout` of its own, which lasts until its rows are sent.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import partial
from typing import Any, TypeVar

from facetdb.core.cancelling import Cancellation, settle, stopping
from facetdb.core.jobs import ALLOWANCE, Job, Said
from facetdb.core.runners import Autocommit, Runner
from facetdb.core.transaction import TooLong, Transaction
from facetdb.sql.draws import Draws
from facetdb.sql.reply import Reply
from facetdb.sql.session import Session
from facetdb.sql.syntax.common import Parameters, Statement
from facetdb.sql.syntax.controls import End, Execute

T = TypeVar("T")

PAUSE, WAIT = "pause", "wait"
"""A task also yields these: to let others go first, and to wait for the client's next message."""
Task = Generator[Job | str, None, T]

_ASKED = "canceling statement due to user request"


class Call(Job):
    __slots__ = ("_alone", "_error", "_result", "_tasks", "run")

    def __init__(
        self,
        tasks: Tasks | None,
        alone: Callable[[Runner], Any],
        together: Callable[[Transaction], Any] | None = None,
        writes: bool = False,
    ) -> None:
        self._alone, self.run = alone, together  # type: ignore[assignment, method-assign]
        self.keys, self.long, self.writes = (), together is None, writes
        self._error: Exception | None = None
        self._tasks = tasks

    def said(self) -> Said | None:
        return None if self._tasks is None else self._tasks.said

    def run_with(self, runner: Runner) -> Any:
        return self._alone(runner)

    def finish(self, result: Any) -> None:
        self._result = result

    def fail(self, error: Exception) -> None:
        self._error = error

    def outcome(self) -> Any:
        if self._error is not None:
            raise self._error
        return self._result


def looked_up(operation: Callable[[Transaction], T]) -> Task[T]:
    """A short read, in a group."""
    job = Call(None, lambda runner: runner.read(operation), operation)
    yield job
    return job.outcome()  # type: ignore[no-any-return]


class Tasks:
    def __init__(self, session: Session, idle: Autocommit) -> None:
        """`idle` is a runner for the statements that will not use one."""
        self._session, self._idle = session, idle
        self.store = idle.store
        self.is_local = idle.store.engine.local
        self._cancellation: Cancellation | None = None
        """That of the statement being answered, from when it first needs a job."""
        self._is_cancelled = False
        """Whether the client has asked for that since the message began."""
        self._abandoned = self._writing = False
        self.said: Said | None = None
        """The latest statement."""

    def begin_message(self) -> None:
        self._cancellation, self._is_cancelled = None, False

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._cancellation is not None:
            self._cancellation.cancel(_ASKED)

    def abandon(self, *, gently: bool) -> None:
        """The client has gone. If `gently`, what it has sent may still write, but not only read."""
        self._abandoned = True
        if self._cancellation is not None and not (gently and self._writing):
            self._cancellation.cancel()

    def threaded(self, work: Callable[[Runner], T]) -> Task[T]:
        job = Call(self, partial(_stoppable, self._current(), work))
        yield job
        return job.outcome()  # type: ignore[no-any-return]

    def execute(self, statement: Statement, params: Parameters) -> Task[Reply]:
        session, draws = self._session, Draws()
        self._writing = statement.writes or isinstance(statement, (End, Execute))
        self._cancellation = None
        if session.transaction is not None and statement.is_plain and self.is_local:
            try:
                return session.execute(self._idle, statement, params, draws, ALLOWANCE)
            except TooLong:
                pass
        elif not session.needs_database(statement):
            if self.is_local or session.only_lets_go(statement):
                return session.execute(self._idle, statement, params)
            job = Call(self, partial(session.execute, statement=statement, params=params))
            yield job
            return job.outcome()  # type: ignore[no-any-return]
        alone = partial(session.execute, statement=statement, params=params, draws=draws)
        if (together := session.operation(statement, params, draws)) is not None:
            cancellation = self._current()
            if self._writing:  # Its group may wait for the write lock.
                together = partial(_unless_cancelled, cancellation, together)
            job = Call(self, partial(_stoppable, cancellation, alone), together, self._writing)
            yield job
            if (reply := session.conclude(job.outcome)) is not None:
                cancellation.is_settled = self._writing
                return reply
        return (yield from self.threaded(alone))

    def _current(self) -> Cancellation:
        if self._cancellation is None:
            self._cancellation = Cancellation(self._session.client.settings.timeout)
        if self._is_cancelled or (self._abandoned and not self._writing):
            self._cancellation.cancel(_ASKED)
        return self._cancellation


def _stoppable(cancellation: Cancellation, work: Callable[[Runner], T], runner: Runner) -> T:
    settle(cancellation.is_settled)  # The server's own cancellation is new with each job.
    with cancellation, stopping():
        return work(runner)


def _unless_cancelled(
    cancellation: Cancellation, operation: Callable[[Transaction], T], txn: Transaction
) -> T:
    cancellation.heed()
    return operation(txn)
