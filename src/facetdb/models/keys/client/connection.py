"""The connection that redis-py's pipelines, subscribers and pools get in place of a socket.

Sending only queues. Reading drives the session, on the reader's thread, until it has a reply.
"""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import redis

from facetdb.core import cancelling
from facetdb.core.jobs import Job, conclude, run_alone
from facetdb.core.runners import Autocommit, Runner, Within
from facetdb.core.security import logins
from facetdb.errors import UsageError
from facetdb.models.keys.client.adapter import Disconnected, from_reply, to_words
from facetdb.models.keys.commands.table import Call, resolve
from facetdb.models.keys.local import LocalSession
from facetdb.models.keys.replies import NULL_ARRAY, Push, Reply, UnknownCommand
from facetdb.models.keys.session import Step

_LOOK_SECONDS = 0.25
"""How soon one who waits notices that the database was closed."""


class _Session(LocalSession):
    def __init__(self, runner: Runner, database: int) -> None:
        assert isinstance(runner, Autocommit | Within)
        super().__init__(runner)
        self.database = database
        self.may_wait = isinstance(runner, Autocommit)  # A transaction's snapshot never changes.

    def log_in(self, name: bytes, password: bytes, then: Callable[[], Reply]) -> Job:
        """Connections are pooled, so a log-in would hold for some later calls and not others."""

        def answer(are_needed: bool) -> Reply:
            if are_needed:
                raise UnknownCommand("db.keys cannot log in; use db.as_user(name).keys")
            return then()

        return Step(self, logins.are_needed, answer)


class InProcessConnection(redis.Connection):
    """As with a socket, one thread may send while another waits to read."""

    def __init__(self, runner: Runner, **options: Any) -> None:
        self._runner = runner
        self._session: _Session | None = None
        self._replies: deque[Reply] = deque()
        self._driving = threading.RLock()
        super().__init__(host="in-process", port=0, driver_info=None, **options)  # type: ignore[no-untyped-call]

    @property
    def is_connected(self) -> bool:
        return self._session is not None

    def connect(self) -> None:
        if self._session is None:
            self._session = _Session(self._runner, self.db)
            for reference in list(self._connect_callbacks):  # A subscriber subscribes again.
                if callback := reference():
                    callback(self)

    def disconnect(self, *arguments: Any, **options: Any) -> None:
        session, self._session = self._session, None
        self._replies = deque()
        if session is not None and self.pid == os.getpid():
            session.drop()
            with self._driving:
                session.close()

    def pack_command(self, *words: Any) -> list[Call]:
        return [resolve(to_words(words))]

    def pack_commands(self, commands: Iterable[Sequence[Any]]) -> list[Call]:
        return [resolve(to_words(words)) for words in commands]

    def send_command(self, *words: Any, **options: Any) -> None:
        self.send_packed_command(self.pack_command(*words))

    def send_packed_command(self, command: Sequence[Call], check_health: bool = True) -> None:
        """Run what can be run now, so that a subscription holds when `subscribe` returns."""
        self.connect()
        with self._driving:
            session = self._live()
            session.requests.extend(command)
            self._drive(session)
        session.wake()

    def can_read(self, timeout: float | None = 0) -> bool:
        self.connect()
        session = self._live()
        give_up = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self._replies:
            session.woken.clear()
            with self._driving:
                self._drive(session)
            if self._replies:
                break
            self._live(session)
            if time.monotonic() >= give_up:
                return False
            if cancelling.while_waiting() and session.waiter:  # Too late to stop, so it times out.
                session.waiter.verdict = NULL_ARRAY
                continue
            until = min(give_up, session.deadline or give_up)
            session.woken.wait(min(until - time.monotonic(), _LOOK_SECONDS))
        return True

    def read_response(
        self,
        disable_decoding: bool = False,
        *,
        push_request: bool | None = False,
        **options: Any,
    ) -> Any:
        try:
            while self.can_read(None):
                reply = self._replies.popleft()
                if push_request or not isinstance(reply, Push):
                    break
        except BaseException:
            if options.get("disconnect_on_error", True):  # Or a later call would get this reply.
                self.disconnect()
            raise
        response = from_reply(reply, self.encoder.decode_responses and not disable_decoding)
        if isinstance(response, redis.ResponseError):
            raise response
        return response

    def _drive(self, session: _Session) -> None:
        try:
            while job := session.advance():
                conclude(job, run_alone(self._runner, job))
        except BaseException:
            self.disconnect()
            raise
        self._replies += session.output
        session.output.clear()

    def _live(self, expected: _Session | None = None) -> _Session:
        session = expected or self._session
        if self._runner.store.closed:
            raise UsageError("the database is closed")
        if self.pid != os.getpid():
            raise UsageError("a subscriber or a WATCH cannot be used after a fork; make a new one")
        if session is None or (session.finished and not self._replies):
            if session is self._session:
                self.disconnect()
            raise Disconnected(
                "the connection was closed: by QUIT or CLIENT KILL, by a revocation, or because it "
                "left too many messages unread"
            )
        return session


class InProcessPool(redis.ConnectionPool):
    def __init__(self, runner: Runner, **options: Any) -> None:
        self._runner = runner
        super().__init__(InProcessConnection, max_connections=1 << 30, **options)

    def make_connection(self) -> InProcessConnection:
        settings = self.connection_kwargs
        return InProcessConnection(
            self._runner, db=settings["db"], decode_responses=settings["decode_responses"]
        )

    def ensure_connection(self, connection: Any) -> None:
        """Replace a session that was killed, or that has replies which nobody came for."""
        session = connection._session
        if session is not None and (session.finished or session.waiter or connection._replies):
            connection.disconnect()
        connection.connect()
