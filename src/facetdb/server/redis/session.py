"""The keys model's session, with RESP on both sides of it."""

from collections.abc import Callable
from contextlib import suppress

from facetdb.core.access import Principal, guest
from facetdb.core.jobs import Job
from facetdb.core.security import logins, policy
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import Cancelled, Error
from facetdb.models.keys import commands
from facetdb.models.keys.commands.table import resolve
from facetdb.models.keys.replies import OK, CommandError, Reply
from facetdb.models.keys.session import SILENCE, Session, Step, spell
from facetdb.server.activity import Request
from facetdb.server.contract import Peer, ProtocolError
from facetdb.server.logins import Login
from facetdb.server.logs import failure
from facetdb.server.redis.encoder import encode
from facetdb.server.redis.parser import Parser

commands.load()

MAX_STRANGER_REQUESTS = 100
"""A client that sends more without logging in is disconnected, so its replies take little room."""
_STRANGER_WEIGHT = 256
"""What it sends counts for so many times as much, so that little is read while its log-in waits."""


class RedisSession(Session):
    turn_calls: int = 256
    turn_bytes = 1 << 20

    def __init__(self, store: Store, peer: Peer) -> None:
        super().__init__(store, guest("redis", peer.address), peer.address, peer.local_address)
        self._sized_up_in: object = None
        """The version of the catalog in which `is_stranger` was found."""
        self._excused = False
        """Whether to go on without that once, because the engine failed."""
        self._stranger_requests = 0
        self._parser = Parser()
        self._peer, self._tally = peer, peer.tally
        self._lone: list[bytes] | None = None
        """A request that came by itself, and goes before whatever the parser has."""

    def receive(self, data: bytes) -> None:
        if self._lone is None:
            self._lone = self._parser.feed(data, True)
        else:
            self._parser.feed(data)

    @property
    def backlog(self) -> int:
        return self._parser.unread * (_STRANGER_WEIGHT if self.is_stranger else 1)

    def interrupt(self, *, gently: bool = False) -> None:
        """A script has its own limit, and every other command an end."""

    def waiting(self) -> Request | None:
        if (waiter := self.waiter) is None or (call := self._waiting_in) is None:
            return None

        def cancel() -> None:
            waiter.verdict = CommandError(str(Cancelled()), "UNBLOCKED")
            waiter.wake()

        return Request(waiter, self.principal, lambda: spell(*call), self.active_at, cancel)

    def advance(self, stalled: bool = False) -> Job | None:
        if stalled:
            return self.look_again()
        parser = self._parser
        if not (self.requests or self.waiter):
            if self._sized_up_in is not self.store.catalog and (parser.ready or self._lone):
                if not self._excused:
                    return _SizeUp(self)
                self._excused = False
            if self._lone is not None:
                self.requests.append(resolve(self._lone))
                self._lone = None
                self._tally.requests += 1
            elif parser.ready:
                try:
                    for words in parser.take(1 if self.is_stranger else self.turn_calls):
                        self.requests.append(resolve(words))
                except ProtocolError as error:
                    self.say(CommandError(f"Protocol error: {error}"))
                    self.finished = True
                self._tally.requests += len(self.requests)
            elif not self.messages:
                return None
            if self.is_stranger:
                self._stranger_requests += len(self.requests)
                self.finished |= self._stranger_requests > MAX_STRANGER_REQUESTS
        job = Session.advance(self)
        if job is None and (parser.ready or self._lone) and not (self.waiter or self.finished):
            return Step(self, lambda txn: SILENCE)  # There is more, after the others' turn.
        return job

    def render(self, reply: Reply) -> bytes:
        if type(reply) is bytes:
            return b"$%d\r\n%b\r\n" % (len(reply), reply)
        if type(reply) is int:
            return b":%d\r\n" % reply
        if reply is OK:
            return b"+OK\r\n"
        if isinstance(reply, CommandError):
            self._tally.errors += 1
        return encode(reply, self.protocol)

    def complain(self, error: Exception) -> None:
        failure(error, self.principal)
        if not isinstance(error, Error):
            error = CommandError("internal error; the server's log has the details")
        super().complain(error)

    def log_in(self, name: bytes, password: bytes, then: Callable[[], Reply]) -> Job:
        user, secret = name.decode(errors="replace"), ""  # Which is nobody's password.
        with suppress(UnicodeDecodeError):
            secret = password.decode()

        def become(principal: Principal) -> Reply:
            if principal.proof != self.principal.proof:
                self.forget()
            self.principal, self._stranger_requests = principal, 0
            self._treat_as(stranger=False)
            return then()

        def prove(txn: Transaction) -> Principal:
            return logins.by_password(txn, user, secret)

        step = Step(self, prove, become)
        return Login(user, prove, step.finish, step.fail)

    def log_out(self) -> None:
        self.principal, self._sized_up_in = guest("redis", self.address), None

    def wake(self) -> None:
        self._peer.wake()

    def drop(self) -> None:
        self._peer.drop()

    def _treat_as(self, *, stranger: bool) -> None:
        self.is_stranger = self._parser.wary = stranger
        if stranger:
            self.multi, self.watches = None, {}


class _SizeUp(Job):
    """Finds whether a client lacks a log-in, before the parser takes memory for its requests."""

    __slots__ = ("_session",)

    def __init__(self, session: RedisSession) -> None:
        self._session = session
        self.writes, self.long, self.keys = False, False, ()

    def run(self, txn: Transaction) -> tuple[bool, object]:
        return policy.rights(txn).logged_in, txn.catalog_version

    def finish(self, result: tuple[bool, object]) -> None:
        logged_in, self._session._sized_up_in = result
        self._session._treat_as(stranger=not logged_in)

    def fail(self, error: Exception) -> None:
        self._session._excused = True
