"""One MongoDB connection: each message is a command, and each command is a job.

Cursors and transactions outlive connections, so the only state here is a `getMore` that waits.
It holds no thread meanwhile: it is asked again after each commit, until its time is up.
"""

import itertools
import time
from contextlib import suppress

from facetdb.core.access import guest
from facetdb.core.changelog import Entry
from facetdb.core.jobs import Job
from facetdb.core.runners import Autocommit, Within
from facetdb.core.store import Store
from facetdb.core.tail import Tail
from facetdb.core.transaction import Transaction
from facetdb.errors import Error
from facetdb.models.documents.commands.conversation import PATIENCE
from facetdb.models.documents.errors import OperationFailure, Reason
from facetdb.models.documents.requests import Request, failure
from facetdb.models.documents.sessions import Sessions
from facetdb.models.documents.values.codec import Document
from facetdb.server.contract import Peer, ProtocolError
from facetdb.server.mongo import codec
from facetdb.server.mongo.codec import Message
from facetdb.server.scheduler import log

_LARGE_BYTES = 1 << 16
"""A longer message is not even decoded on the loop."""
_ASK_SECONDS = 0.005
"""A waiting cursor is asked no more often than this."""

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
            "local_address": peer.local_address,
        }
        self._wake = peer.wake
        self._framer = codec.Framer()
        self._sessions = store.local(Sessions)
        self.receive = self._framer.feed
        self._waiting: Message | None = None
        self._give_up = self._ask_again = 0.0
        self._woken = False

    @property
    def backlog(self) -> int:
        return self._framer.unread

    def advance(self, stalled: bool) -> Job | None:
        if self._waiting is not None:
            self.deadline = min(self._ask_again, self._give_up) if self._woken else self._give_up
            if time.monotonic() < self.deadline:
                return None
            self._woken, self.deadline = False, None
            return _Command(self, self._waiting)
        try:
            message = None if stalled else self._framer.take()
        except ProtocolError as error:
            log.warning("closing the connection from %s: %s", self.peer["address"], error)
            self.finished = True
            return None
        if message is None:
            return None
        if self._sessions.is_sweep_due():  # Drivers send a heartbeat every few seconds.
            self._sessions.sweep()
        return _Command(self, message)

    def interrupt(self, *, gently: bool = False) -> None:
        """As in MongoDB, a command runs to its end."""

    def close(self) -> None:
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
        self.close()
        if message.wants_reply:
            self.output.append(encoded)

    def _committed(self, entry: Entry) -> None:
        if not self._woken:
            self._woken = True
            self._wake()


class _Command(Job):
    __slots__ = ("_message", "_request", "_session")

    def __init__(self, session: MongoSession, message: Message) -> None:
        self._session, self._message = session, message
        self._request: Request | None = None
        self.keys = ()
        self.writes = self.long = len(message.data) > _LARGE_BYTES
        if not self.long:
            try:
                request = self._parsed()
            except Exception:
                return  # Running it raises the same, in its turn.
            self.writes, self.long = request.command.writes, request.alone

    def run(self, txn: Transaction) -> tuple[bytes, float | None]:
        return self._encode(self._parsed().execute(Within(txn), txn.principal, grouped=True))

    def run_with(self, runner: Autocommit) -> tuple[bytes, float | None]:  # type: ignore[override]
        return self._encode(self._parsed().execute(runner, runner.principal, grouped=False))

    def finish(self, result: tuple[bytes, float | None]) -> None:
        self._session.answer(self._message, *result)

    def fail(self, error: Exception) -> None:
        if (reply := failure(error)) is None:
            log.error("a command from %s failed", self._session.peer["address"], exc_info=error)
            said = "internal error; the server's log has the details"
            reply = {"ok": 0.0, **OperationFailure(said, Reason.InternalError).details}
        self.finish((codec.reply_to(self._message, reply), None))

    def _parsed(self) -> Request:
        if self._request is None:
            self._request = Request(codec.command_of(self._message), self._session.peer)
        return self._request

    def _encode(self, reply: Document) -> tuple[bytes, float | None]:
        patience = reply.pop(PATIENCE, None)
        return codec.reply_to(self._message, {**reply, "ok": 1.0}), patience
