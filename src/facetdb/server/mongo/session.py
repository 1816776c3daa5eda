"""One MongoDB connection: each message is a command, and each command is a job.

Cursors and transactions outlive connections, so the only state here is who the client is, and a
`getMore` that waits. That holds no thread: it is asked again after each commit, until it times out.
"""

import itertools
import time
from contextlib import suppress
from functools import partial

from facetdb.core.access import Principal, guest
from facetdb.core.changelog import Entry
from facetdb.core.jobs import Job, Said
from facetdb.core.runners import Autocommit, Within
from facetdb.core.security import gate
from facetdb.core.store import Store
from facetdb.core.tail import Tail
from facetdb.core.transaction import Transaction
from facetdb.errors import Error
from facetdb.models.documents.commands.conversation import PATIENCE
from facetdb.models.documents.commands.describing import MAX_MESSAGE_BYTES
from facetdb.models.documents.errors import OperationFailure, Reason
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.requests import Request, failure
from facetdb.models.documents.sessions import Sessions
from facetdb.models.documents.values.codec import Document
from facetdb.server.contract import Peer, ProtocolError, Step
from facetdb.server.mongo import codec, logins
from facetdb.server.mongo.codec import Message

_LARGE_BYTES = 1 << 16
"""A longer message is not decoded on the loop, nor even held for one who must still log in."""
_ASK_SECONDS = 0.005
"""A waiting cursor is asked no more often than this."""
_SPECULATION = "speculativeAuthenticate"

_numbers = itertools.count(1)


class MongoSession:
    def __init__(self, store: Store, peer: Peer) -> None:
        self.output: list[bytes] = []
        self.finished = False
        self.deadline: float | None = None
        self.store, self.principal = store, guest("mongo", peer.address)
        self.peer = {
            "id": next(_numbers),
            "address": peer.address,
            "local_address": peer.known_as,
        }
        self._connection = peer
        self._framer = codec.Framer()
        self._sessions = store.local(Sessions)
        self.receive = self._framer.feed
        self._waiting: Message | None = None
        self._give_up = self._ask_again = 0.0
        self._woken = False
        self._identity = logins.Identity(peer, self._become)
        self._limit = _LARGE_BYTES
        self._greeting: Job | None = None
        """A handshake, once the log-in that it began has had its first step."""

    @property
    def backlog(self) -> int:
        return self._framer.unread

    def advance(self, stalled: bool) -> Job | None:
        if self._waiting is not None:
            self.deadline = min(self._ask_again, self._give_up) if self._woken else self._give_up
            if time.monotonic() < self.deadline:
                return None
            self._woken, self.deadline = False, None
            return self._job_for(self._waiting)
        if (job := self._greeting) is not None:
            self._greeting = None
            return job
        try:
            message = None if stalled else self._framer.take(self._limit)
        except ProtocolError as error:
            self._connection.complain(error)
            self.finished = True
            return None
        if message is None:
            return None
        if self._sessions.is_sweep_due():  # Drivers send a heartbeat every few seconds.
            self._sessions.sweep()
        if not message.data:
            # Its header decides whether a large message is to be received.
            return Step(gate.require_login, self._admit, partial(self._turn_away, message))
        self._limit = _LARGE_BYTES
        self._connection.tally.requests += 1
        return self._job_for(message)

    def interrupt(self, *, gently: bool = False) -> None:
        """As in MongoDB, a command runs to its end."""

    def waiting(self) -> None:
        """A `getMore` that waits ends by itself, and its driver would only ask again."""

    def close(self) -> None:
        self._framer = codec.Framer()  # The session itself waits for the garbage collector.
        self.receive = self._framer.feed
        self._stop_waiting()

    def _stop_waiting(self) -> None:
        if self._waiting is not None:
            self._waiting = None
            self.store.local(Tail).leave(self._committed)

    def answer(self, message: Message, encoded: bytes, patience: float | None) -> None:
        now = time.monotonic()
        if patience is not None and self._waiting is None:
            with suppress(Error):  # The empty batch then goes at once, and the client asks again.
                self.store.local(Tail).follow(self._committed)
                self._waiting, self._give_up, self._woken = message, now + patience, True
        if patience is not None and self._waiting is not None and now < self._give_up:
            self._ask_again = now + _ASK_SECONDS
            return
        self._stop_waiting()
        if message.wants_reply:
            self.output.append(encoded)

    def reply(self, message: Message, outcome: Document | Exception) -> None:
        if isinstance(outcome, Exception):
            self._connection.failed(outcome)
        reply = failure(outcome) if isinstance(outcome, Exception) else {**outcome, "ok": 1.0}
        if reply is None:
            said = "internal error; the server's log has the details"
            reply = {"ok": 0.0, **OperationFailure(said, Reason.InternalError).details}
        self.answer(message, codec.reply_to(message, reply), None)

    def _admit(self, _: object) -> None:
        self._limit = MAX_MESSAGE_BYTES

    def _turn_away(self, message: Message, error: Exception) -> None:
        self._framer.skip()
        self.reply(message, error)

    def _job_for(self, message: Message) -> Job:
        if len(message.data) > _LARGE_BYTES:
            return _Command(self, message)
        try:
            body = codec.command_of(message)
            name = next(iter(body), "")
            if name in logins.COMMANDS:
                answer = partial(self.reply, message)
                if job := logins.COMMANDS[name](self._identity, Fields(body, name), answer):
                    return job
            elif name in codec.HANDSHAKES and _SPECULATION in body:
                return self._speculate(message, body)
            else:
                return _Command(self, message, Request(body, self.peer))
        except Exception as error:
            self.reply(message, error)
        return Step(_nothing, _nothing, _nothing)  # So that other clients have their turn.

    def _speculate(self, message: Message, body: Document) -> Job:
        """If this step fails the reply leaves it out, and the client begins again and hears why."""
        hello = _Command(self, message, Request(body, self.peer))

        def answer(outcome: Document | Exception) -> None:
            self._greeting = hello
            if not isinstance(outcome, Exception):
                hello.extra = {_SPECULATION: outcome}

        try:
            asked = Fields(body, "hello").document(_SPECULATION) or {}
            return self._identity.start(Fields(asked, "saslStart"), answer)
        except OperationFailure:
            return hello

    def _become(self, principal: Principal) -> None:
        self.principal = principal

    def _committed(self, entry: Entry) -> None:
        if not self._woken:
            self._woken = True
            self._connection.wake()


class _Command(Job):
    __slots__ = ("_message", "_request", "_session", "extra")

    def __init__(
        self, session: MongoSession, message: Message, request: Request | None = None
    ) -> None:
        self._session, self._message, self._request = session, message, request
        self.extra: Document = {}
        self.keys = ()
        self.writes = request is None or request.command.writes
        self.long = request is None or request.alone

    def run(self, txn: Transaction) -> tuple[bytes, float | None]:
        return self._encode(self._parsed().execute(Within(txn), txn.principal, grouped=True))

    def run_with(self, runner: Autocommit) -> tuple[bytes, float | None]:  # type: ignore[override]
        return self._encode(self._parsed().execute(runner, runner.principal, grouped=False))

    def said(self) -> Said:
        return "mongo", "" if self._request is None else self._request.spell()

    def finish(self, result: tuple[bytes, float | None]) -> None:
        self._session.answer(self._message, *result)

    def fail(self, error: Exception) -> None:
        self._session.reply(self._message, error)

    def _parsed(self) -> Request:
        if self._request is None:
            self._request = Request(codec.command_of(self._message), self._session.peer)
        return self._request

    def _encode(self, reply: Document) -> tuple[bytes, float | None]:
        patience = reply.pop(PATIENCE, None)
        return codec.reply_to(self._message, {**reply, **self.extra, "ok": 1.0}), patience


def _nothing(_: object) -> None:
    pass
