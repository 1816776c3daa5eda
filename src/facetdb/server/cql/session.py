"""One connection of a Cassandra driver.

A driver sends all its threads' requests down one connection, each on a stream of its own. So they
run side by side, and are answered as they finish: a long scan holds up no other.

Once there are users, STARTUP is answered with AUTHENTICATE. A connection logs in once at most.
"""

import time
from collections import deque
from functools import partial
from typing import Any

from facetdb.core import catalog
from facetdb.core.access import Principal, guest
from facetdb.core.jobs import Job
from facetdb.core.security import gate
from facetdb.core.security.logins import are_needed
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import AccessDenied, Error
from facetdb.models.wide.cql.errors import BadRequest, unsupported
from facetdb.models.wide.cql.results import KeyspaceSet
from facetdb.server.contract import Peer, Step
from facetdb.server.cql import events, framing, logins, replies, requests
from facetdb.server.cql.framing import MALFORMED, BadFrame, Body, Frame
from facetdb.server.cql.jobs import Preparation, Request
from facetdb.server.cql.registry import Registry

MAX_RUNNING, MAX_RUNNING_BYTES = 256, 64 << 20
"""Further requests wait until some of these are answered."""
MAX_EARLY_BYTES = 64 << 10
"""What a client may have waiting before it is ready, or has logged in."""

_COMPRESSED, _TRACED = 1, 2
_EVENT_STREAM = -1
_NOT_LOGGED_IN = "28000"


class CqlSession:
    def __init__(self, store: Store, peer: Peer) -> None:
        self.principal = guest("cql", peer.address)
        self.output: list[bytes] = []
        self.deadline: float | None = None
        self._peer, self._framer = peer, framing.Framer()
        self._registry = store.local(Registry)
        host, _, port = peer.local_address.rpartition(":")
        self._address = host.strip("[]"), int(port)
        self._keyspace = catalog.MAIN
        self._started = self.finished = False
        self._ready = False
        """Whether it has logged in, or need not. Each job asks the policy for itself."""
        self._broken: BadFrame | None = None
        self._running = self._running_bytes = 0
        self._answers: deque[tuple[int, bytes]] = deque()
        """From any thread: the size of a request, and its response."""

    @property
    def backlog(self) -> int:
        return self._framer.unread

    def receive(self, data: bytes) -> None:
        try:
            if self._broken is None:
                self._framer.feed(data)
            if not self._ready and self._framer.held > MAX_EARLY_BYTES:
                self._framer = framing.Framer()
                said = f"until it has logged in, a client may send {MAX_EARLY_BYTES:,} bytes"
                raise BadFrame(said, 0)
        except BadFrame as error:
            self._broken = error

    def advance(self, stalled: bool) -> Job | None:
        while self._answers:
            size, response = self._answers.popleft()
            self._running -= 1
            self._running_bytes -= size
            self.output.append(response)
        while self._running < MAX_RUNNING and self._running_bytes < MAX_RUNNING_BYTES:
            if stalled or self.finished:
                return None
            if (frame := self._framer.take()) is None:
                if self._broken is not None:
                    self._refuse(self._broken.stream, self._broken)
                break
            try:
                if (job := self._begin(frame)) is not None:
                    return job
            except Error as error:
                self._refuse(frame.stream, error)
        if self.deadline is not None and time.monotonic() >= self.deadline:
            return self._watch
        return None

    def interrupt(self, *, gently: bool = False) -> None:
        """Nothing waits, so there is nothing to stop."""

    def waiting(self) -> None:
        return None

    def close(self) -> None:
        self.finished = True

    def _begin(self, frame: Frame) -> Job | None:
        flags, stream, opcode, _ = frame
        self._peer.tally.requests += 1
        if flags & _COMPRESSED or stream < 0:
            raise BadRequest("a request is not compressed here, and its stream is not negative")
        if opcode in requests.STATEMENTS and self._ready:
            if flags & _TRACED:
                raise unsupported("tracing")
            request = Request(
                frame, self.principal, self._keyspace, self._address, self._registry, self._answer
            )
            self._running += 1
            self._running_bytes += len(frame.body)
            self._peer.launch(request)
            return None
        try:
            return self._converse(stream, opcode, Body(frame.body))
        except MALFORMED as error:
            raise framing.malformed(error) from None

    def _converse(self, stream: int, opcode: int, body: Body) -> Job | None:
        if opcode == requests.OPTIONS:
            self._send(stream, replies.SUPPORTED, replies.supported())
            return None
        refuse = partial(self._refuse, stream)
        if opcode == requests.STARTUP and not self._started:
            _check_startup({body.string(): body.string() for _ in range(body.short())})
            return Step(are_needed, partial(self._start, stream), refuse)
        if self._ready:
            if opcode == requests.REGISTER:
                return self._register(stream, [body.string() for _ in range(body.short())])
            raise _unexpected("a statement, OPTIONS or REGISTER", opcode)
        if not self._started:
            raise _unexpected("OPTIONS or STARTUP", opcode)
        if opcode == requests.AUTH_RESPONSE:
            return logins.attempt(body.value(), partial(self._log_in, stream), refuse)
        return Step(
            gate.require_login, lambda _: refuse(_unexpected("AUTH_RESPONSE", opcode)), refuse
        )

    def _start(self, stream: int, has_users: bool) -> None:
        self._started, self._ready = True, not has_users
        if has_users:
            self._send(stream, replies.AUTHENTICATE, framing.string(logins.AUTHENTICATOR))
        else:
            self._send(stream, replies.READY)

    def _log_in(self, stream: int, principal: Principal) -> None:
        self.principal, self._ready = principal, True
        self._keyspace, self.deadline = catalog.MAIN, None
        self._send(stream, replies.AUTH_SUCCESS, framing.integer(-1))

    def _register(self, stream: int, kinds: list[str]) -> Job:
        if unknown := [kind for kind in kinds if kind not in events.KINDS]:
            raise BadRequest(f"there is no event named {unknown[0]:.40}")
        if "SCHEMA_CHANGE" in kinds and self.deadline is None:
            self._watch = _Watch(self, stream)
            return self._watch
        refuse = partial(self._refuse, stream)
        return Step(gate.require_login, lambda _: self._send(stream, replies.READY), refuse)

    def _send(self, stream: int, opcode: int, body: bytes = b"") -> None:
        self.output.append(framing.frame(stream, opcode, body))

    def _error(self, error: Exception) -> bytes:
        """A client that connected before there were users must log in once it has been refused."""
        self._peer.failed(BadRequest(str(error)) if isinstance(error, BadFrame) else error)
        if isinstance(error, AccessDenied) and error.sqlstate == _NOT_LOGGED_IN:
            self._ready &= not self.principal.is_guest
        return replies.error(error)

    def _refuse(self, stream: int, error: Exception) -> None:
        self._send(stream, replies.ERROR, self._error(error))
        self.finished |= isinstance(error, BadFrame | BadRequest)

    def _answer(self, frame: Frame, outcome: Any) -> None:
        try:
            if isinstance(outcome, Exception):
                raise outcome
            opcode, body = replies.RESULT, self._result(outcome)
        except Exception as error:
            opcode, body = replies.ERROR, self._error(error)
        self._answers.append((len(frame.body), framing.frame(frame.stream, opcode, body)))

    def _result(self, outcome: Any) -> bytes:
        if type(outcome) is Preparation:
            variables = outcome.plan.variables
            id = self._registry.add(outcome.who, outcome.text, outcome.prepared, variables)
            return replies.prepared(id, outcome.plan)
        if type(outcome) is KeyspaceSet:
            self._keyspace = outcome.keyspace
        return replies.result(outcome)


class _Watch(Job):
    """Looks at the schema again and again. REGISTER is answered after the first look."""

    __slots__ = ("_session", "_sight", "_stream")

    def __init__(self, session: CqlSession, stream: int) -> None:
        self._session, self._stream = session, stream
        self._sight: events.Sight | None = None
        self.keys, self.writes, self.long = (), False, False

    def run(self, txn: Transaction) -> events.Sight:
        return events.look(txn, self._sight)

    def finish(self, result: events.Sight) -> None:
        if self._sight is None:
            self._session._send(self._stream, replies.READY)
        for change in events.changes(self._sight or result, result):
            self._session._send(_EVENT_STREAM, replies.EVENT, replies.event(change))
        self._sight = result
        self._rest()

    def fail(self, error: Exception) -> None:
        """After the first, the next look tells what was missed."""
        if self._sight is None:
            self._session._refuse(self._stream, error)
        else:
            self._rest()

    def _rest(self) -> None:
        self._session.deadline = time.monotonic() + events.LOOK_SECONDS
        self.long = False


def _unexpected(due: str, opcode: int) -> BadRequest:
    return BadRequest(f"expected {due}, not the opcode {opcode}")


def _check_startup(options: dict[str, str]) -> None:
    if not options.get("CQL_VERSION", "").startswith(("3", "4")):
        raise BadRequest("STARTUP needs the option CQL_VERSION, such as 3.0.0")
    if options.get("COMPRESSION"):
        raise BadRequest(f"FacetDB does not support {options['COMPRESSION']:.20} compression")
