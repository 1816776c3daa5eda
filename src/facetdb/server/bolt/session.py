"""One Bolt connection: where each of its requests is answered.

Most are answered on the loop. A known statement that is its own transaction joins a group. Whatever
else needs the database runs alone, on a thread.
"""

from __future__ import annotations

import math
from typing import Any

from facetdb.core.access import Principal, guest
from facetdb.core.cancelling import Cancellation
from facetdb.core.jobs import Job, Said
from facetdb.core.runners import Autocommit
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import Error
from facetdb.models.graph.cypher.statements import Execution
from facetdb.server.bolt import framing, packstream, replies, structures
from facetdb.server.bolt.conversation import (
    COMMIT,
    GOODBYE,
    LOGOFF,
    LOGON,
    PULL,
    RESET,
    RUN,
    UNCHECKED,
    Conversation,
)
from facetdb.server.bolt.packstream import Structure
from facetdb.server.bolt.streams import PORTION, Stream
from facetdb.server.contract import Peer, ProtocolError
from facetdb.server.logins import Login

MAX_BEFORE_LOGIN = 1 << 16
"""How many bytes a client may send until it has first been let in."""

_RESET, _GOODBYE, _LOGOFF = (bytes((0xB0, tag)) for tag in (RESET, GOODBYE, LOGOFF))
_NEVER_IGNORED = _RESET, _LOGOFF, bytes((0xB1, LOGON))
"""A driver that has changed its user must not go on as the earlier one."""
_LARGE_BYTES = 1 << 15
"""A longer message is not even decoded on the loop."""
_REQUESTS_A_TURN = 16


class BoltSession:
    deadline: float | None = None

    def __init__(self, store: Store, peer: Peer) -> None:
        self._peer, self._framer = peer, framing.Framer()
        self.principal = guest("bolt", peer.address)
        self._talk = Conversation(framing.VERSIONS[0], peer, self.principal)
        self._runner = Autocommit(store, self.principal, nested=True)
        """For checking rights on the loop, if the engine is local."""
        self._allowed: float = MAX_BEFORE_LOGIN
        self._pull_is_checked = False
        """Whether the next request had come when a RUN began, whose rights then count for it."""
        self.output = self._talk.output
        self._greeted = self._broken = False
        self._resets = 0
        """How many have come and are not yet answered. Whatever is before one is ignored."""
        self._cancellation = Cancellation()
        """That of the latest job. It is heeded once the job has a thread."""

    @property
    def finished(self) -> bool:
        return self._talk.finished

    @property
    def backlog(self) -> int:
        return self._framer.unread

    def receive(self, data: bytes) -> None:
        self._allowed -= len(data)
        try:
            if self._allowed < 0 and not self._broken:
                raise ProtocolError(f"it sent over {MAX_BEFORE_LOGIN:,} bytes before logging in")
            resets = 0 if self._broken else self._framer.feed(data).count(_RESET)
        except ProtocolError as error:
            self._peer.complain(error)
            self._broken = self._talk.finished = True
            return
        if resets:
            self._resets += resets
            self.interrupt()

    def advance(self, stalled: bool) -> Job | None:
        for _ in range(_REQUESTS_A_TURN):
            talk = self._talk
            self._pull_is_checked &= not stalled
            self.principal = self._runner.principal = talk.principal
            if stalled or talk.finished:
                return None
            if (given := talk.credentials) is not None:
                return Login(given.name, given.prove, self._admit, talk.fail)
            if not (talk.unfinished or self._framer.messages):
                return None
            if (job := self._next(talk)) is not None:
                self._cancellation = job.cancellation
                return job
            if len(self.output) >= PORTION:
                break
        self._peer.wake()
        return None

    def interrupt(self, *, gently: bool = False) -> None:
        if not gently:
            self._cancellation.cancel()

    def waiting(self) -> None:
        return None

    def close(self) -> None:
        self._talk.close()

    def _next(self, talk: Conversation) -> _Request | None:
        message = talk.unfinished or self._framer.take()
        is_checked, self._pull_is_checked = self._pull_is_checked, False
        self._peer.tally.requests += talk.unfinished is None
        if not self._greeted:
            self._greet(message)
        elif message == _GOODBYE:
            talk.finished = True
        elif (talk.failed or (self._resets and talk.is_ready)) and _may_be_ignored(message):
            talk.unfinished = None
            self.output.append(replies.IGNORED)
        elif isinstance(message, bytes) and len(message) > _LARGE_BYTES:
            talk.text = ""
            return _Request(talk, message, None)
        else:
            self._resets -= message == _RESET
            try:
                request = _decoded(message)
                if talk.needs_database(request):
                    self._pull_is_checked = request.tag == RUN and bool(self._framer.messages)
                    return _Request(talk, request, talk.alone(request))
                if not (request.tag in UNCHECKED or (is_checked and request.tag == PULL)):
                    if not self._runner.store.engine.local:
                        return _Request(talk, request, None)
                    talk.check_rights(request, self._runner)
                talk.answer(request, self._runner)
            except Error as error:
                talk.fail(error)
        return None

    def _admit(self, principal: Principal) -> None:
        self._allowed = math.inf
        self._talk.admit(principal)

    def _greet(self, handshake: Any) -> None:
        version = framing.choose_version(handshake)
        self._greeted = True
        self._talk = Conversation(version or (0, 0), self._peer, self.principal)
        self.output, self._talk.finished = self._talk.output, version is None
        self.output.append(bytes((0, 0, *reversed(version or (0, 0)))))


class _Request(Job):
    __slots__ = ("_execution", "_message", "_talk", "cancellation")

    def __init__(self, talk: Conversation, message: bytes | Structure, alone: Execution | None):
        self._talk, self._message, self._execution = talk, message, alone
        self.keys, self.cancellation = (), Cancellation()
        self.long, self.writes = alone is None, alone is not None and alone.prepared.writes

    def run(self, txn: Transaction) -> Stream:
        assert self._execution is not None
        rows = self._execution.rows(txn)
        txn.spend(2 * len(rows))
        return Stream.of_rows(self._execution, rows, self._talk.structures)

    def run_with(self, runner: Autocommit) -> None:  # type: ignore[override]
        request = _decoded(self._message)
        with self.cancellation:
            self._talk.check_rights(request, runner)
            self._talk.answer(request, runner)

    def said(self) -> Said:
        is_commit = isinstance(self._message, Structure) and self._message.tag == COMMIT
        return "cypher", "COMMIT" if is_commit else self._talk.text

    def finish(self, result: Stream | None) -> None:
        if result is not None:
            self._talk.opened(result)

    def fail(self, error: Exception) -> None:
        self._talk.fail(error)


def _may_be_ignored(message: bytes | Structure) -> bool:
    return not (isinstance(message, bytes) and message.startswith(_NEVER_IGNORED))


def _decoded(message: bytes | Structure) -> Structure:
    return packstream.unpack(message, structures.read) if isinstance(message, bytes) else message
