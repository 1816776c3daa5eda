"""One client's conversation: its requests in order, and the state that Redis keeps for it.

A session does no I/O and never waits. Its driver, which is the server or `db.keys`, adds requests
and calls `advance`. That either asks for a job to be run, or has nothing to do until there is a
new request, a `wake` or the `deadline`. Replies gather in `output`.

Only `deliver`, `doubt`, `hears`, `wake` and `drop` may be called while a job is out, and from other
threads.
"""

from __future__ import annotations

import itertools
import math
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from facetdb.core.access import OWNER, Principal
from facetdb.core.jobs import Job, Said
from facetdb.core.security import gate, trail
from facetdb.core.store import Store
from facetdb.core.transaction import Restart, TooLong, Transaction
from facetdb.errors import AccessDenied, Error
from facetdb.models.keys import inbox
from facetdb.models.keys.commands.table import Call, Command, Trait
from facetdb.models.keys.keyspace import NAMESPACE, PREFIXES, Keyspace, veil_of
from facetdb.models.keys.multi import Multi, Watch
from facetdb.models.keys.replies import NULL_ARRAY, CommandError, Refused, Reply, Status, refused
from facetdb.models.keys.slots import key_of
from facetdb.models.keys.subscriptions import Message, Subscriptions, Way
from facetdb.models.keys.veil import KeyVeil
from facetdb.models.keys.waiting import Blocked, Waiter, Waiters

SILENCE: Any = object()
"""What a handler returns when it has no reply, or has given its replies itself."""

_QUEUED = Status(b"QUEUED")


class Clients:
    """The sessions of one process. Ask for it with `store.local(Clients)`."""

    def __init__(self, store: Store) -> None:
        self.started = time.monotonic()
        self.ids = itertools.count(1)
        self.by_id: weakref.WeakValueDictionary[int, Session] = weakref.WeakValueDictionary()
        self.connections = self.commands = 0

    def known_to(self, principal: Principal, is_superuser: bool) -> list[Session]:
        """Anyone else knows only of the sessions of the same user."""
        found = [session for ref in self.by_id.valuerefs() if (session := ref()) is not None]
        return [each for each in found if is_superuser or each.principal.proof == principal.proof]


class Session:
    """A driver subclasses it, and implements the methods that are left to it below."""

    turn_calls: int | None = None
    """The most requests to act on before others get a turn."""
    turn_bytes: int | None = None
    """A turn also ends when the rendered replies, which must then be bytes, are this long."""
    may_wait = True

    def __init__(
        self, store: Store, principal: Principal, address: str, local_address: str
    ) -> None:
        self.store = store
        self.principal = principal
        self.is_superuser = principal.proof == OWNER.proof
        """As found by the job that comes before the handler of a command on the session."""
        self.is_stranger = False
        """Whether it is known to lack a log-in. Jobs refuse it even while that is not known."""
        self.address, self.local_address = address, local_address
        self.requests: deque[Call] = deque()
        self.output: list[Any] = []
        self.finished = False
        """Whether the connection is to be closed once `output` is sent."""
        self.deadline: float | None = None
        """When, on the monotonic clock, `advance` must be called in any case."""

        self.protocol = 2
        self.database = 0
        self.details: dict[str, bytes] = {}
        """What the client has said about itself, such as "name"."""
        self.muted: float = 0
        """How many of the next replies the client does not want."""
        self.multi: Multi | None = None
        self.watches: dict[bytes, Watch] = {}
        self.subscriptions: dict[Way, dict[bytes, None]] = {way: {} for way in Way}
        self.subscribed = 0
        self.waiter: Waiter | None = None
        self.last_command = "NULL"
        self.connected_at = self.active_at = time.monotonic()

        self._waiting_in: Call | None = None
        self.inbox = inbox.Inbox()
        self.messages = self.inbox.messages
        self._clients = clients = store.local(Clients)
        self.id = next(clients.ids)
        clients.by_id[self.id] = self
        clients.connections += 1

    # For the driver to implement

    def render(self, reply: Reply) -> Any:
        """A reply as it goes into `output`. It may raise `CommandError`."""
        raise NotImplementedError

    def wake(self) -> None:
        """Have `advance` called soon."""
        raise NotImplementedError

    def drop(self) -> None:
        """End the connection without a word, and then `close`."""
        raise NotImplementedError

    def log_in(self, name: bytes, password: bytes, then: Callable[[], Reply]) -> Job:
        """The job of AUTH. If that succeeds, `then` makes the reply."""
        raise NotImplementedError

    def log_out(self) -> None:
        """Go back to the principal that the session began with."""
        raise NotImplementedError

    # For the driver to call

    def advance(self) -> Job | None:
        requests, turn = self.requests, self.turn_calls
        while not self.finished:
            if self.messages and not self.pass_on_messages():
                return _Recheck(self)
            if self.waiter and ((job := self.look_again()) or self.waiter):
                return job
            if not requests:
                break
            command, arguments = requests[0]
            self.last_command, self.active_at = command.name, time.monotonic()
            if command.on_data and not (self.multi or (self.subscribed and self.protocol == 2)):
                if len(requests) > 1 and command.groups and requests[1][0].groups:
                    return _Several(self)
                return _One(self, *requests.popleft())
            requests.popleft()
            self._clients.commands += 1
            if job := self._act(command, arguments):
                return job
            if turn is not None and not (turn := turn - 1):
                return Step(self, lambda txn: SILENCE)
        return None

    def close(self) -> None:
        """May be repeated."""
        self.finished = True
        self.requests.clear()
        self._stop_waiting()
        self.unsubscribe_all()
        self._clients.by_id.pop(self.id, None)

    # For commands

    def say(self, reply: Reply) -> None:
        if reply is not SILENCE:
            try:
                self._emit(self.render(reply))
            except CommandError as error:
                self.say(error)

    def complain(self, error: Exception) -> None:
        """Answer with what a job raised. A driver may prefer to raise it to its caller."""
        if isinstance(error, AccessDenied):
            error = refused(error)
        self.say(error if isinstance(error, CommandError) else CommandError(str(error)))

    def once_checked(self, then: Callable[[], Reply]) -> Job | Reply:
        """The reply of `then`, or the job that gives it if the client turns out to be logged in."""
        if self.principal.proof == OWNER.proof:
            return then()

        def go_on(is_superuser: bool) -> Reply:
            self.is_superuser, self.is_stranger = is_superuser, False
            return then()

        return Step(self, lambda txn: gate.require_login(txn).total, go_on)

    def forget(self) -> None:
        """Drop whatever was begun under the rights that the client has had."""
        self.unsubscribe_all()
        self.multi, self.watches = None, {}
        deque(self.inbox.take(len(self.messages)), maxlen=0)

    def deliver(self, message: Message) -> None:
        if self.inbox.veil is None or self.inbox.wants(message):
            if not (self.store.engine.local or self.principal.is_guest):
                self.doubt()  # There the log is read later, and may not yet show a revocation.
            (self.wake if self.inbox.add(message) else self.drop)()

    def doubt(self) -> None:
        if self.principal.proof != OWNER.proof:
            self.inbox.doubt()
            self.wake()

    def hears(self, channel: bytes, text: bytes | None) -> bool:
        return (veil := self.inbox.veil) is None or veil.hears(channel, text)

    def pass_on_messages(self) -> bool:
        """False if they must wait until the client's rights have been looked at."""
        count = len(self.messages)  # Before the doubts, which may grow meanwhile.
        if self.inbox.doubts != self.inbox.settled:
            return False
        for message in self.inbox.take(count):
            self._pass_on(message)
        return True

    def unsubscribe(self, way: Way, name: bytes) -> None:
        if self.subscriptions[way].pop(name, SILENCE) is None:
            self.store.local(Subscriptions).remove(self, way, name)
            self.subscribed -= 1

    def unsubscribe_all(self) -> None:
        for way, names in self.subscriptions.items():
            for name in list(names):
                self.unsubscribe(way, name)

    def mute(self, for_ever: bool) -> None:
        self.muted = math.inf if for_ever else max(self.muted, 1)

    # Inside

    def _emit(self, rendered: Any) -> None:
        if self.muted:
            self.muted -= 1
        else:
            self.output.append(rendered)

    def _pass_on(self, message: Message) -> None:
        form = type(self), self.protocol
        if form not in message.rendered:
            message.rendered[form] = self.render(message.push)
        self.output.append(message.rendered[form])

    def _put_back(self, call: Call) -> Any:
        self.requests.appendleft(call)
        return SILENCE

    def _act(self, command: Command, arguments: Sequence[bytes]) -> Job | None:
        """Deal with a request that is not simply run on the data."""
        traits = command.traits
        try:
            if command.refusal is not None:
                raise command.refusal
            if self.is_stranger and Trait.HANDSHAKE not in traits:
                outcome = self.once_checked(partial(self._put_back, (command, arguments)))
            elif self.subscribed and self.protocol == 2 and Trait.WHILE_SUBSCRIBED not in traits:
                outcome = _answer_subscriber(command, arguments)
            elif self.multi is not None and Trait.UNQUEUED not in traits:
                self.multi.add(command, arguments)
                outcome = _QUEUED
            elif command.checks_login:
                outcome = self.once_checked(partial(command.handler, self, *arguments))
            else:
                outcome = command.handler(self, *arguments)
        except CommandError as error:
            outcome = error
            if self.multi is not None and Trait.UNQUEUED not in traits:
                self.multi.spoiled = True
        if isinstance(outcome, Job):
            return outcome
        self.say(outcome)
        return None

    def _wait(self, call: Call, blocked: Blocked) -> None:
        if not self.may_wait:
            return self.say(blocked.otherwise)
        waiter = Waiter(blocked, self.wake)
        try:
            self.store.local(Waiters).add(waiter)
        except Error as error:
            return self.complain(error)
        self.waiter, self.deadline, self._waiting_in = waiter, waiter.deadline, call
        self.last_command = call[0].name
        return None

    def look_again(self) -> Job | None:
        """The part of `advance` that goes on with a wait. It adds one reply at most."""
        waiter, database = self.waiter, self.database
        if waiter is None or self._waiting_in is None:
            return None
        command, arguments = self._waiting_in
        is_last = time.monotonic() >= (self.deadline or math.inf)

        def again(txn: Transaction) -> Any:
            reply = command.run(txn, database, arguments, instead=partial(_again, waiter.blocked))
            assert not isinstance(reply, Blocked)
            return None if reply is None else [self.render(reply)]

        def end_if_served(rendered: list[Any] | None) -> Reply:
            if rendered is not None or is_last:
                self._stop_waiting()
                self._emit(*(rendered or [self.render(NULL_ARRAY)]))
            return SILENCE  # type: ignore[no-any-return]

        if waiter.verdict is not None:
            self._stop_waiting()
            self.say(waiter.verdict)
        elif waiter.woken or is_last:
            waiter.woken = False
            return Step(self, again, end_if_served, writes=command.writes)
        return None

    def _stop_waiting(self) -> None:
        waiter, self.waiter, self.deadline = self.waiter, None, None
        if waiter is not None:
            self.store.local(Waiters).remove(waiter)


class Step(Job):
    """The job of one request: an operation, and a function that makes the reply of its result."""

    __slots__ = ("_session", "_then", "run")

    def __init__(
        self,
        session: Session,
        operation: Callable[[Transaction], Any],
        then: Callable[[Any], Reply] = lambda reply: reply,
        *,
        writes: bool = False,
        long: bool = False,
        keys: Sequence[bytes] = (),
    ) -> None:
        self._session, self._then = session, then
        self.run = operation  # type: ignore[assignment,method-assign]
        self.writes, self.long, self.keys = writes, long, keys

    def said(self) -> Said:
        return "redis", self._session.last_command.replace("|", " ")

    def finish(self, result: Any) -> None:
        try:
            reply = self._then(result)
        except Error as error:
            self._session.complain(error)
        else:
            self._session.say(reply)

    def fail(self, error: Exception) -> None:
        self._session._stop_waiting()
        self._session.complain(error)


class _One(Job):
    """A request that only concerns data. Most jobs are this, so it is kept short."""

    __slots__ = ("_arguments", "_command", "_session")

    def __init__(self, session: Session, command: Command, arguments: Sequence[bytes]) -> None:
        self._session, self._command, self._arguments = session, command, arguments
        self.writes, self.long = command.writes, not command.groups
        if command.leads_with_key:
            self.keys = (key_of(PREFIXES[session.database], arguments[0]),)
        else:
            self.keys = ()

    def run(self, txn: Transaction) -> Any:
        session = self._session
        key = self.keys[0] if self.keys else b""
        reply = self._command.run(txn, session.database, self._arguments, key, session.may_wait)
        return reply if type(reply) is Blocked else session.render(reply)  # type: ignore[arg-type]

    def said(self) -> Said:
        return spell(self._command, self._arguments)

    def finish(self, result: Any) -> None:
        session = self._session
        session._clients.commands += 1
        if type(result) is Blocked:
            session._wait((self._command, self._arguments), result)
        else:
            session._emit(result)

    def fail(self, error: Exception) -> None:
        self._session.complain(error)


class _Several(Job):
    """The next requests of that sort, as many as a turn allows. They stay queued until answered."""

    __slots__ = ("_parts", "_session")

    def __init__(self, session: Session) -> None:
        self._session = session
        calls = itertools.islice(session.requests, session.turn_calls)
        self._parts = [_One(session, *call) for call in itertools.takewhile(_groups, calls)]
        self.writes, self.long = any(part.writes for part in self._parts), False
        self.keys = [key for part in self._parts for key in part.keys]

    def run(self, txn: Transaction) -> list[Any]:
        if self.long:  # The first is to blame. Without a savepoint, its writes can spill.
            return [self._parts[0].run(txn)]
        results: list[Any] = []
        room = self._session.turn_bytes
        for part in self._parts:
            try:
                results.append(txn.atomically(part.run) if part.writes else part.run(txn))
            except CommandError as error:
                if type(error) is Refused and txn.unverified:  # It has not been recorded.
                    raise Restart from None
                results.append(self._session.render(error))
            except TooLong:
                if results:
                    break
                raise
            if type(results[-1]) is Blocked:
                break
            if room is not None and (room := room - len(results[-1])) < 0:
                break
        return results

    def said(self) -> Said:
        return self._parts[0].said()

    def finish(self, result: list[Any]) -> None:
        for part, its_result in zip(self._parts, result, strict=False):
            self._session.requests.popleft()
            part.finish(its_result)

    def fail(self, error: Exception) -> None:
        for part in self._parts[:1] if self.long else self._parts:
            self._session.requests.popleft()
            part.fail(error)


class _Recheck(Job):
    """Settles a subscriber's doubts. One that has lost a subscription is told, and disconnected."""

    __slots__ = ("_count", "_doubts", "_session")

    def __init__(self, session: Session) -> None:
        self._session, self._count = session, len(session.messages)
        self._doubts = session.inbox.doubts
        self.writes, self.long, self.keys = False, False, ()

    def run(self, txn: Transaction) -> KeyVeil | None:
        session = self._session
        return inbox.admit(txn, session.subscriptions) if session.subscribed else None

    def finish(self, result: KeyVeil | None) -> None:
        session = self._session
        session.inbox.veil = result
        session.inbox.settled = self._doubts
        for message in session.inbox.take(self._count):
            if message.name in session.subscriptions[message.way]:
                session._pass_on(message)

    def fail(self, error: Exception) -> None:
        self._session.finished = True
        self._session.complain(error)


def spell(command: Command, arguments: Sequence[bytes]) -> Said:
    """The start of a request, for people to read."""
    words = (each[:1000].decode(errors="backslashreplace") for each in arguments[:100])
    return "redis", " ".join([command.name.replace("|", " "), *words])


def _again(blocked: Blocked, keys: Keyspace) -> Reply:
    """One who could no longer be served must not keep its place ahead of those who can."""
    if (veil := veil_of(keys.container)) and not all(map(veil.shows, blocked.keys)):
        said = "permission denied: your rights have been narrowed since you began to wait"
        raise trail.refusal(keys.txn, said, NAMESPACE)
    return blocked.again(keys)


def _groups(call: Call) -> bool:
    return call[0].groups


def _answer_subscriber(command: Command, arguments: Sequence[bytes]) -> Any:
    if command.name == "PING" and len(arguments) < 2:
        return [b"pong", b"".join(arguments)]
    raise CommandError(
        f"Can't execute '{command.name.lower()}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / "
        "QUIT / RESET are allowed in this context"
    )
