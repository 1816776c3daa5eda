"""What each request of one client does, and in which state it is allowed.

Only RUN, COMMIT and a PULL past the records that are ready reach the data. Those are given a
runner, on a thread; the others are answered at once. But the client may have lost its rights since
its last request, so most are preceded by `check_rights`.
"""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable
from typing import Any

from facetdb.core.access import Principal
from facetdb.core.deadlines import TIMEOUT
from facetdb.core.runners import Autocommit
from facetdb.core.security import gate
from facetdb.errors import Unsupported
from facetdb.models.graph.cypher import statements
from facetdb.models.graph.cypher.procedures.describing import VERSION
from facetdb.models.graph.cypher.procedures.listings import DATABASE
from facetdb.models.graph.cypher.statements import Execution, Prepared
from facetdb.server.bolt import replies, streams
from facetdb.server.bolt.credentials import Credentials
from facetdb.server.bolt.framing import Version
from facetdb.server.bolt.packstream import Structure
from facetdb.server.bolt.replies import Refused, success
from facetdb.server.bolt.streams import OpenTransaction, Stream
from facetdb.server.bolt.structures import Structures
from facetdb.server.contract import Peer
from facetdb.sql.bridge import select

HELLO, GOODBYE, RESET, RUN, BEGIN, COMMIT, ROLLBACK = 0x01, 0x02, 0x0F, 0x10, 0x11, 0x12, 0x13
DISCARD, PULL, TELEMETRY, ROUTE, LOGON, LOGOFF = 0x2F, 0x3F, 0x54, 0x66, 0x6A, 0x6B

UNCHECKED = frozenset((HELLO, LOGON, LOGOFF, RESET, ROLLBACK))
"""The requests that need no log-in: they make one, or give something up."""

_BOOKMARK = "facetdb"
"""Every read sees all that was committed before it, so a bookmark need say nothing."""
_MAX_STREAMS = 1000
_ROUTING_SECONDS = 300

_numbers = itertools.count(1)


class Conversation:
    def __init__(self, version: Version, peer: Peer, guest: Principal) -> None:
        self._version, self._peer = version, peer
        self.principal = self._guest = guest
        self.credentials: Credentials | None = None
        """Those that have yet to be proven. That comes before any other request."""
        self.output: list[bytes] = []
        self.structures = Structures(element_ids=version >= (5, 0), utc=version >= (5, 0))
        self.text = ""
        """That of the latest statement."""
        self.failed = self.finished = False
        self.unfinished: Structure | None = None
        """A PULL that has more to send. It comes before any other request."""
        self._awaited: int | None = HELLO
        self._transaction: OpenTransaction | None = None
        self._streams: dict[int, Stream] = {}
        self._last, self._began = -1, 0.0

    @property
    def is_ready(self) -> bool:
        """Whether the client has introduced itself, and logged in."""
        return self._awaited is None

    def needs_database(self, request: Structure) -> bool:
        if request.tag in (PULL, DISCARD) and request.fields and type(request.fields[0]) is dict:
            stream = self._streams.get(self._number(request.fields[0]))
            return stream is not None and not (stream.ended or stream.ready)
        if request.tag == COMMIT:
            return self._transaction is not None and self._transaction.has_written
        return request.tag == RUN

    def check_rights(self, request: Structure, runner: Autocommit) -> None:
        """It reads the engine. A RUN that begins a transaction is checked there."""
        if not self.is_ready or request.tag in UNCHECKED:
            return
        holder = self._transaction or next((s.execution for s in self._streams.values()), None)
        if holder is not None and holder.lease is not None:
            holder.lease.confirm()
        elif request.tag != RUN:
            runner.read(gate.require_login)

    def admit(self, principal: Principal) -> None:
        """The `credentials` have been proven."""
        assert self.credentials is not None
        self.output.append(self.credentials.welcome)
        self.principal, self.credentials, self._awaited = principal, None, None

    def alone(self, request: Structure) -> Execution | None:
        """A RUN that is a transaction of its own, if it takes no parsing. See `opened`."""
        match request:
            case Structure(tag, [str(text), dict(parameters), dict(extra)]) if tag == RUN:
                self.text = text
                idle = self.is_ready and not (self._transaction or self._streams)
                if idle and (prepared := statements.cached(text)):
                    return self._execution(prepared, parameters, extra)
        return None

    def answer(self, request: Structure, runner: Autocommit) -> None:
        self.unfinished = None
        name, shape, handler = _REQUESTS.get(request.tag, (hex(request.tag), None, None))
        if handler is None or self._awaited not in (None, request.tag):
            raise Refused(f"the request {name} is not expected here")
        if shape != [type(field) for field in request.fields]:
            raise Refused(f"{name} does not have these fields")
        handler(self, *([runner] if request.tag in (RUN, COMMIT) else []), *request.fields)

    def opened(self, stream: Stream) -> None:
        self._last = self._last + 1 if self._transaction else 0
        self._streams[self._last] = stream
        numbered = {"qid": self._last} if self._transaction else {}
        columns = stream.execution.prepared.columns
        self.output.append(success(fields=columns, t_first=self._lap(), **numbered))

    def fail(self, error: Exception) -> None:
        """As in Neo4j, any error ends the transaction, and all but RESET is then ignored."""
        self._peer.failed(error)
        self.output.append(replies.failure(error))
        self.failed, self.credentials = True, None
        self.finished = not self.is_ready or replies.is_unauthorized(error)
        self.close()

    def reset(self) -> None:
        self.close()
        self.failed = False
        self.output.append(success())

    def close(self) -> None:
        while self._streams:
            self._streams.popitem()[1].close()
        if self._transaction is not None:
            self._transaction.close()
        self._transaction = self.unfinished = None

    def _hello(self, extra: dict[str, Any]) -> None:
        if self._awaited != HELLO:
            raise Refused("HELLO has been said")
        patches = extra.get("patch_bolt")
        said: dict[str, Any] = {"connection_id": f"bolt-{next(_numbers)}", "hints": {}}
        if self._version < (5, 0) and type(patches) is list and "utc" in patches:
            self.structures, said["patch_bolt"] = Structures(element_ids=False, utc=True), ["utc"]
        welcome = success(server=f"Neo4j/{VERSION}", **said)  # Drivers insist on it.
        if self._version >= (5, 1):
            self._awaited = LOGON
            self.output.append(welcome)
        else:
            self.credentials = Credentials(extra, welcome)

    def _logon(self, token: dict[str, Any]) -> None:
        if self._awaited != LOGON:
            self._awaited = LOGON  # The client means to be someone else, so it cannot go on.
            raise Refused("LOGON comes only after HELLO or LOGOFF")
        self.credentials = Credentials(token, success())

    def _logoff(self) -> None:
        self.reset()
        self.principal, self._awaited = self._guest, LOGON

    def _telemetry(self, api: int) -> None:
        self.output.append(success())

    def _route(self, routing: dict[str, Any], bookmarks: list[Any], extra: dict[str, Any]) -> None:
        _check_target(extra)
        known_as = routing.get("address")
        addresses = [known_as if type(known_as) is str else self._peer.known_as]
        servers = [{"addresses": addresses, "role": role} for role in ("ROUTE", "READ", "WRITE")]
        table = {"ttl": _ROUTING_SECONDS, "db": extra.get("db") or DATABASE, "servers": servers}
        self.output.append(success(rt=table))

    def _begin(self, extra: dict[str, Any]) -> None:
        if self._transaction or self._streams:
            raise Refused("BEGIN cannot come within a transaction, or before a result is consumed")
        _check_target(extra)
        self._transaction, self._last = (
            OpenTransaction(_seconds(extra), extra.get("mode") == "r"),
            -1,
        )
        self.output.append(success())

    def _commit(self, runner: Autocommit) -> None:
        if self._transaction is None:
            raise Refused("there is no transaction to commit")
        if self._transaction.has_written:
            self._transaction.commit(runner)
        self.close()
        self.output.append(success(bookmark=_BOOKMARK))

    def _rollback(self) -> None:
        if self._transaction is None:
            raise Refused("there is no transaction to roll back")
        self.reset()

    def _run(self, runner: Autocommit, text: str, parameters: Any, extra: dict[str, Any]) -> None:
        if len(self._streams) >= (_MAX_STREAMS if self._transaction else 1):
            said = f"; a transaction keeps {_MAX_STREAMS:,}" if self._transaction else ""
            raise Refused(f"pull or discard the earlier results first{said}")
        self.text = text
        execution = self._execution(statements.prepare(text), parameters, extra)
        writes, structures = execution.prepared.writes, self.structures
        if self._transaction is not None:
            for earlier in self._streams.values() if writes else ():  # They must not see this.
                earlier.fill(whole=True)
            self.opened(self._transaction.run(runner, execution, structures))
        elif writes:
            self.opened(Stream.of_rows(execution, execution.through(runner), structures))
        else:
            self.opened(streams.reading(runner, execution, structures))

    def _execution(self, prepared: Prepared, parameters: Any, extra: dict[str, Any]) -> Execution:
        _check_target(extra)
        open_one = self._transaction
        if prepared.writes and (open_one.read_only if open_one else extra.get("mode") == "r"):
            raise Refused("a statement that writes needs write access mode", "Statement.AccessMode")
        seconds = open_one.seconds_left if open_one else _seconds(extra) or TIMEOUT
        self._lap()
        return Execution(prepared, prepared.admit(parameters), seconds, select)

    def _pull(self, extra: dict[str, Any], discard: bool = False) -> None:
        number, wanted = self._number(extra), extra.get("n")
        if (
            number not in self._streams
            or type(wanted) is not int
            or not (wanted > 0 or wanted == -1)
        ):
            raise Refused("there is no such result to take records from, or n is not a count")
        stream = self._streams[number]
        if discard and wanted < 0:
            stream.close()
        else:
            taken = (stream if stream.ready else stream.fill()).take(wanted)
            self.output += () if discard else taken
            if stream.ready or not stream.ended:
                if len(taken) == wanted:
                    self.output.append(success(has_more=True))
                else:
                    rest = {"qid": number, "n": max(-1, wanted - len(taken))}
                    self.unfinished = Structure(DISCARD if discard else PULL, [rest])
                return
        del self._streams[number]
        marked = {} if self._transaction else {"bookmark": _BOOKMARK}
        said = replies.summary(stream.execution)
        self.output.append(success(**said, **marked, t_last=self._lap(), db=DATABASE))

    def _discard(self, extra: dict[str, Any]) -> None:
        self._pull(extra, discard=True)

    def _number(self, extra: dict[str, Any]) -> int:
        number = extra.get("qid", -1)
        return self._last if number == -1 else number if type(number) is int else -1

    def _lap(self) -> int:
        """The milliseconds since this was last asked."""
        before, self._began = self._began, time.monotonic()
        return int((self._began - before) * 1000)


_REQUESTS: dict[int, tuple[str, list[type] | None, Callable[..., None] | None]] = {
    HELLO: ("HELLO", [dict], Conversation._hello),
    LOGON: ("LOGON", [dict], Conversation._logon),
    LOGOFF: ("LOGOFF", [], Conversation._logoff),
    TELEMETRY: ("TELEMETRY", [int], Conversation._telemetry),
    ROUTE: ("ROUTE", [dict, list, dict], Conversation._route),
    RESET: ("RESET", [], Conversation.reset),
    BEGIN: ("BEGIN", [dict], Conversation._begin),
    COMMIT: ("COMMIT", [], Conversation._commit),
    ROLLBACK: ("ROLLBACK", [], Conversation._rollback),
    RUN: ("RUN", [str, dict, dict], Conversation._run),
    PULL: ("PULL", [dict], Conversation._pull),
    DISCARD: ("DISCARD", [dict], Conversation._discard),
}


def _check_target(extra: dict[str, Any]) -> None:
    if extra.get("imp_user"):
        raise Unsupported("FacetDB does not support impersonation (imp_user)")
    if (name := extra.get("db")) and str(name).lower() not in (DATABASE, "system"):
        said = f"there is no database named {name!r:.80}; the one graph is called {DATABASE}"
        raise Refused(said, "Database.DatabaseNotFound")


def _seconds(extra: dict[str, Any]) -> float | None:
    """A timeout of 0 means none at all."""
    timeout = extra.get("tx_timeout")
    if timeout is not None and (type(timeout) is not int or timeout < 0):
        raise Refused("tx_timeout is a number of milliseconds")
    return None if timeout is None else timeout / 1000 or math.inf
