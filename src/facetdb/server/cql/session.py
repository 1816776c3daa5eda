"""One connection of a Cassandra driver.

A driver sends all its threads' requests down one connection, each on a stream of its own. So they
run side by side, and are answered as they finish: a long scan holds up no other.
"""

import time
from collections import deque
from typing import Any

from facetdb.core import catalog
from facetdb.core.access import guest
from facetdb.core.jobs import Job
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import Error
from facetdb.models.wide.cql.errors import BadRequest, unsupported
from facetdb.models.wide.cql.results import KeyspaceSet
from facetdb.server.contract import Peer
from facetdb.server.cql import events, framing, replies, requests
from facetdb.server.cql.framing import MALFORMED, BadFrame, Body, Frame
from facetdb.server.cql.jobs import Preparation, Request
from facetdb.server.cql.registry import Registry
from facetdb.server.scheduler import log

MAX_RUNNING, MAX_RUNNING_BYTES = 256, 64 << 20
"""Further requests wait until some of these are answered."""

_COMPRESSED, _TRACED = 1, 2
_STATEMENTS = requests.QUERY, requests.PREPARE, requests.EXECUTE, requests.BATCH
_EVENT_STREAM = -1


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

    def close(self) -> None:
        self.finished = True

    def _begin(self, frame: Frame) -> Job | None:
        flags, stream, opcode, _ = frame
        if flags & _COMPRESSED or stream < 0:
            raise BadRequest("a request is not compressed here, and its stream is not negative")
        if opcode in _STATEMENTS and self._started:
            if flags & _TRACED:
                raise unsupported("tracing")
            request = Request(frame, self._keyspace, self._address, self._registry, self._answer)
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
            self.output.append(framing.frame(stream, replies.SUPPORTED, replies.supported()))
            return None
        ready = framing.frame(stream, replies.READY, b"")
        if opcode == requests.STARTUP and not self._started:
            _check_startup({body.string(): body.string() for _ in range(body.short())})
            self._started = True
        elif opcode == requests.REGISTER and self._started:
            kinds = [body.string() for _ in range(body.short())]
            if unknown := [kind for kind in kinds if kind not in events.KINDS]:
                raise BadRequest(f"there is no event named {unknown[0]:.40}")
            if "SCHEMA_CHANGE" in kinds and self.deadline is None:
                self._watch = _Watch(self, ready)
                return self._watch
        else:
            due = "a statement, OPTIONS or REGISTER" if self._started else "OPTIONS or STARTUP"
            raise BadRequest(f"expected {due}, not the opcode {opcode}")
        self.output.append(ready)
        return None

    def _refuse(self, stream: int, error: Exception) -> None:
        self.output.append(framing.frame(stream, replies.ERROR, replies.error(error)))
        self.finished |= isinstance(error, BadFrame | BadRequest)

    def _answer(self, frame: Frame, outcome: Any) -> None:
        try:
            if isinstance(outcome, Exception):
                raise outcome
            opcode, body = replies.RESULT, self._result(outcome)
        except Exception as error:
            if not isinstance(error, Error):
                log.error("a CQL request failed", exc_info=error)
            opcode, body = replies.ERROR, replies.error(error)
        self._answers.append((len(frame.body), framing.frame(frame.stream, opcode, body)))

    def _result(self, outcome: Any) -> bytes:
        if type(outcome) is Preparation:
            id = self._registry.add(outcome.text, outcome.prepared, outcome.plan.variables)
            return replies.prepared(id, outcome.plan)
        if type(outcome) is KeyspaceSet:
            self._keyspace = outcome.keyspace
        return replies.result(outcome)


class _Watch(Job):
    """Looks at the schema again and again. REGISTER is answered after the first look."""

    __slots__ = ("_ready", "_session", "_sight")

    def __init__(self, session: CqlSession, ready: bytes) -> None:
        self._session, self._ready = session, [ready]
        self._sight: events.Sight | None = None
        self.keys, self.writes, self.long = (), False, False

    def run(self, txn: Transaction) -> events.Sight:
        return events.look(txn, self._sight)

    def finish(self, result: events.Sight) -> None:
        changes = events.changes(self._sight or result, result)
        self._sight = result
        self._rest([framing.frame(_EVENT_STREAM, replies.EVENT, replies.event(c)) for c in changes])

    def fail(self, error: Exception) -> None:
        """The next look tells what was missed."""
        self._rest([])

    def _rest(self, frames: list[bytes]) -> None:
        self._session.output += self._ready + frames
        self._session.deadline = time.monotonic() + events.LOOK_SECONDS
        self._ready, self.long = [], False


def _check_startup(options: dict[str, str]) -> None:
    if not options.get("CQL_VERSION", "").startswith(("3", "4")):
        raise BadRequest("STARTUP needs the option CQL_VERSION, such as 3.0.0")
    if options.get("COMPRESSION"):
        raise BadRequest(f"FacetDB does not support {options['COMPRESSION']:.20} compression")
