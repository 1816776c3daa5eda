"""One PostgreSQL connection: its first messages, and then one task at a time."""

from __future__ import annotations

import time

from facetdb.core.access import guest
from facetdb.core.jobs import Job
from facetdb.core.runners import Autocommit
from facetdb.core.store import Store
from facetdb.errors import AccessDenied, Error, StorageError, Unsupported, UsageError
from facetdb.server.contract import Peer, ProtocolError
from facetdb.server.postgres import codec, replies, startup
from facetdb.server.postgres.codec import Fields, Framer
from facetdb.server.postgres.conversation import Conversation
from facetdb.server.postgres.greeting import Greeting
from facetdb.server.postgres.tasks import WAIT, Task, looked_up
from facetdb.sql.session import introduce

_MESSAGES_A_TURN = 32
_MAX_UNPROVEN_BYTES = 96 << 10
"""All that a client may send before it is let in. A Kerberos ticket may have 64 KB."""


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
        self._asked: set[int] = set()
        """The kinds of encryption that the client has asked for."""
        self._unproven = 0

    @property
    def backlog(self) -> int:
        return self._framer.unread

    def receive(self, data: bytes) -> None:
        try:
            if self._broken is not None:
                return
            if self._talk is None:
                self._unproven += len(data)
                if self._unproven > _MAX_UNPROVEN_BYTES:
                    raise ProtocolError(
                        f"a client may send {_MAX_UNPROVEN_BYTES >> 10} KB before its log-in"
                    )
            self._framer.feed(data)
        except ProtocolError as error:
            self._peer.complain(error)
            self._broken = error

    def advance(self, stalled: bool) -> Job | None:
        if self._broken is not None and not self.finished:
            self._end(codec.malformed(str(self._broken)))
        for _ in range(_MESSAGES_A_TURN):
            if (talk := self._talk) is not None and talk.expelled is not None and not self.finished:
                self._end(talk.expelled)
            if stalled or self.finished:
                return None
            if self._task is None:
                if not self._framer.messages:
                    self._rest()
                    return None
                self.deadline, message = None, self._framer.take()
                if message.kind == "X":
                    self.finished = True
                else:
                    self._task = talk.answer(message) if talk else self._start(Fields(message.body))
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
        if self._talk is not None:
            self._talk.tasks.cancel()

    def interrupt(self, *, gently: bool = False) -> None:
        if self._talk is not None:
            self._talk.tasks.abandon(gently=gently)

    def waiting(self) -> None:
        return None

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

    def _start(self, fields: Fields) -> Task[None]:
        try:
            code = fields.integer()
            if code in (codec.SSL_REQUEST, codec.GSS_REQUEST):
                self._negotiate(code)
            elif code == codec.CANCEL_REQUEST:  # Most drivers send it without TLS.
                self.finished = True
                self._store.local(startup.Directory).cancel(fields)
            elif code >> 16 != 3:
                raise Unsupported(f"version {code >> 16} of the protocol is not supported; use 3.0")
            elif self._peer.settings.tls is not None and codec.SSL_REQUEST not in self._asked:
                raise AccessDenied("this server needs TLS; set sslmode").coded("28000")
            else:
                yield from self._let_in(fields, minor=code & 0xFFFF)
        except StorageError as error:  # It may name a file or a server.
            self._peer.failed(error)
            self._end(StorageError("the database is unavailable"))
        except Error as error:
            self._end(error)

    def _negotiate(self, code: int) -> None:
        if code in self._asked:
            raise codec.malformed("encryption was asked for twice")
        self._asked.add(code)
        if code != codec.SSL_REQUEST or self._peer.settings.tls is None:
            self.output.append(b"N")
        elif not self._framer.is_empty:  # Anyone on the way could have added those bytes.
            raise codec.malformed("unencrypted data came after the request for TLS")
        else:
            self.output.append(b"S")
            self._peer.start_tls()

    def _let_in(self, fields: Fields, minor: int) -> Task[None]:
        client, extensions = startup.introduction(fields)
        client.permits = self._peer.settings.permits
        if extensions or minor:
            self.output.append(replies.negotiation(extensions))
        name = client.settings["session_authorization"]
        greeting = Greeting(name, self._peer.settings, self._framer, self.output)
        self.principal = (yield from greeting.log_in()) or self.principal
        if not self.principal.is_guest:
            yield from looked_up(lambda txn: introduce(txn, client))
        client.number = self._store.local(startup.Directory).enter(self)
        self.output += replies.AUTHENTICATED, replies.key(client.number, self.secret)
        runner = Autocommit(self._store, self.principal, nested=True)
        self._talk = Conversation(runner, client, self._framer, self.output, self._peer)
        self._talk.ready()

    def _end(self, error: Error) -> None:
        self.output.append(replies.failure(error, "FATAL"))
        self.finished = True
