"""One PostgreSQL connection: its first messages, and then one task at a time."""

from __future__ import annotations

import time

from facetdb.core.access import guest
from facetdb.core.jobs import Job
from facetdb.core.runners import Autocommit
from facetdb.core.store import Store
from facetdb.errors import Error, Unsupported, UsageError
from facetdb.server.contract import Peer, ProtocolError
from facetdb.server.postgres import codec, replies, startup
from facetdb.server.postgres.codec import Fields, Framer
from facetdb.server.postgres.conversation import Conversation
from facetdb.server.postgres.tasks import WAIT, Task
from facetdb.server.scheduler import log

_MESSAGES_A_TURN = 32


class PostgresSession:
    deadline: float | None = None
    secret = b""

    def __init__(self, store: Store, peer: Peer) -> None:
        self._store, self._peer, self._framer = store, peer, Framer()
        self.principal = guest("postgres", peer.address, founder=True)
        self.output: list[bytes] = []
        self.finished = False
        self._talk: Conversation | None = None
        self._task: Task[None] | None = None
        self._broken: ProtocolError | None = None

    @property
    def backlog(self) -> int:
        return self._framer.unread

    def receive(self, data: bytes) -> None:
        try:
            if self._broken is None:
                self._framer.feed(data)
        except ProtocolError as error:
            log.warning("closing the connection from %s: %s", self._peer.address, error)
            self._broken = error

    def advance(self, stalled: bool) -> Job | None:
        if self._broken is not None and not self.finished:
            self._end(codec.malformed(str(self._broken)))
        for _ in range(_MESSAGES_A_TURN):
            if stalled or self.finished:
                return None
            if self._task is None:
                if not self._framer.messages:
                    self._rest()
                    return None
                self.deadline = None
                self._begin()
            elif (step := next(self._task, None)) is None:
                self._task = None
            elif step is WAIT:
                return None
            elif isinstance(step, Job):
                return step
            else:
                break
        self._peer.wake()
        return None

    def cancel(self) -> None:
        if self._talk is not None and (watch := self._talk.tasks.watch) is not None:
            watch.stop()

    def interrupt(self, *, gently: bool = False) -> None:
        if self._talk is not None:
            self._talk.tasks.abandon(gently=gently)

    def close(self) -> None:
        if self._task is not None:
            self._task.close()
        if self._talk is not None:
            self._talk.close()

    def _rest(self) -> None:
        if self.deadline is None:
            patience = self._talk.patience if self._talk else 0
            self.deadline = time.monotonic() + patience if patience else None
        elif time.monotonic() >= self.deadline:
            said = "terminating connection due to idle-in-transaction timeout"
            self._end(UsageError(said).coded("25P03"))

    def _begin(self) -> None:
        message = self._framer.take()
        if message.kind == "X":
            self.finished = True
        elif self._talk is not None:
            self._task = self._talk.answer(message)
        else:
            try:
                self._start(Fields(message.body))
            except Error as error:
                self._end(error)

    def _start(self, fields: Fields) -> None:
        """The database has no users, so a client is its owner whatever name it gives."""
        code, directory = fields.integer(), self._store.local(startup.Directory)
        if code in (codec.SSL_REQUEST, codec.GSS_REQUEST):
            self.output.append(b"N")
        elif code == codec.CANCEL_REQUEST:
            self.finished = True
            directory.cancel(fields)
        elif code >> 16 != 3:
            raise Unsupported(f"version {code >> 16} of the protocol is not supported; use 3.0")
        else:
            client, extensions = startup.introduction(fields)
            client.number = directory.enter(self)
            if extensions or code & 0xFFFF:
                self.output.append(replies.negotiation(extensions))
            self.output += replies.AUTHENTICATED, replies.key(client.number, self.secret)
            runner = Autocommit(self._store, self.principal, nested=True)
            self._talk = Conversation(runner, client, self._framer, self.output)
            self._talk.ready()

    def _end(self, error: Error) -> None:
        self.output.append(replies.failure(error, "FATAL"))
        self.finished = True
