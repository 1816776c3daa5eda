"""What each message of one client does: the simple and the extended flow of queries.

Statements that arrive together, in one Query or before one Sync, commit together. So an Execute is
not begun until the message after it has come, which tells whether it stands alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from facetdb.core.runners import Autocommit
from facetdb.errors import AlreadyExists, Error, NotFound, QueryError, Unsupported
from facetdb.server.contract import Peer
from facetdb.server.postgres import codec, copying, replies
from facetdb.server.postgres.channel import Channel
from facetdb.server.postgres.codec import Fields, Framer, Message
from facetdb.server.postgres.portals import Bound, Prepared
from facetdb.server.postgres.tasks import Task, Tasks
from facetdb.sql import syntax
from facetdb.sql.context import Client
from facetdb.sql.reply import ALL, Portal
from facetdb.sql.session import COMMIT, MAX_CURSORS, Session
from facetdb.sql.settings import SETTINGS, Settings
from facetdb.sql.syntax.controls import CopyFrom, CopyTo, Fetch

_LARGE_BYTES = 8 << 10
"""A longer message is not even decoded on the loop."""
_UNNAMED_PORTAL, _ALL_OF_UNNAMED = b"P\0", bytes(5)
"""The bodies of nearly every Describe and Execute."""
_LAST = "QSF"
"""The kinds of message after which the server says that it is ready."""


class Conversation:
    def __init__(
        self, runner: Autocommit, client: Client, framer: Framer, output: list[bytes], peer: Peer
    ):
        self._peer = peer
        self._session = Session(runner.store, runner.principal, client)
        self.tasks = Tasks(self._session, runner)
        self._client, self._channel = client, Channel(framer, output, self.tasks)
        self._unsent, self._waiting = self._channel.unsent, framer.messages
        self._portals: dict[str, Bound] = {}
        self._reported: Settings | None = None
        self._endings = 0
        self._skipping = False
        """Whether all up to the next Sync is passed over, after an error."""
        self.expelled: Error | None = None
        """Set once its client is found to be logged in no longer."""

    @property
    def patience(self) -> float:
        """For how many seconds the client may now say nothing; 0 is for ever."""
        return self._client.settings.patience if self._session.is_explicit else 0

    def answer(self, message: Message) -> Task[None] | None:
        """None if that is all. Most messages need no job, and so are spared a task."""
        kind = message.kind
        self.tasks.begin_message()
        if kind in "dcf" or (self._skipping and kind != "S"):  # The rest of a COPY that failed.
            return None
        try:
            if (task := _HANDLERS[kind](self, message)) is not None:
                return self._go_on(task, kind)
        except Exception as error:
            self._refuse(error, kind)
        if kind in _LAST and self.expelled is None:
            self.ready()
        return None

    def _go_on(self, task: Task[Any], kind: str) -> Task[None]:
        try:
            yield from task
        except Exception as error:
            self._refuse(error, kind)
        if kind in _LAST and self.expelled is None:
            self.ready()

    def _refuse(self, error: Exception, kind: str) -> None:
        if isinstance(error, Error) and error.sqlstate == "28000":
            self.expelled = error
        else:
            self.fail(error)
            self._skipping = kind not in _LAST
        self._flush()

    def ready(self) -> None:
        session, settings, before = self._session, self._client.settings, self._reported
        if settings is not before:
            self._unsent += [
                replies.setting(each.name, settings[key])
                for key, each in SETTINGS.items()
                if each.reported and (before is None or before[key] != settings[key])
            ]
        if self._portals and (session.transaction is None or session.endings != self._endings):
            self._close_portals()
        self._reported, self._skipping, self._endings = settings, False, session.endings
        status = replies.IN_TRANSACTION if session.is_explicit else replies.IDLE
        self._unsent.append(replies.FAILED if session.failed else status)
        self._channel.flush()

    def fail(self, error: Exception) -> None:
        self._peer.failed(error)
        self._unsent.append(replies.failure(error))
        self._session.fail()

    def close(self) -> None:
        self._close_portals()
        self._session.close()

    def _flush(self, *_: Any) -> None:
        self._channel.flush()

    def _close_portals(self) -> None:
        while self._portals:
            _close(self._portals.popitem()[1])

    def _unhurried(self, message: Message, work: Callable[[], Any]) -> Task[Any]:
        if len(message.body) <= _LARGE_BYTES:
            return work()
        return (yield from self.tasks.threaded(lambda _: work()))

    def _parsed(self, text: str) -> syntax.Parsed:
        dialect = self._client.settings["dialect"]
        self.tasks.said = dialect, text
        return syntax.parse(text, folds=True, dialect=dialect)

    def _query(self, message: Message) -> Task[None]:
        fields = Fields(message.body)
        text = fields.text()
        self._peer.tally.requests += 1
        fields.finish()
        parsed = yield from self._unhurried(message, lambda: self._parsed(text))
        statements, constants = parsed
        self._session.prepared.pop("", None)
        if not statements:
            self._unsent.append(replies.EMPTY)
        for statement in statements:
            if len(statements) > 1:
                self._session.group()
            bound = Bound(Prepared(statement, ()), constants or statement.check(None))
            bound.describes = True
            try:
                yield from self._run(bound, ALL)
            finally:
                _close(bound)
        if self._session.transaction is not None and not self._session.is_explicit:
            yield from self.tasks.execute(COMMIT, ())

    def _parse(self, message: Message) -> Task[None]:
        fields = Fields(message.body)
        name, text = fields.text(), fields.text()
        types = [fields.integer() & 0xFFFFFFFF for _ in range(fields.count())]
        fields.finish()
        parsed = yield from self._unhurried(message, lambda: self._parsed(text))
        [statement, *others] = parsed.statements or [None]
        if others:
            raise QueryError("a prepared statement cannot hold several statements")
        if statement and not all(type(key) is int and key < 0xFFFF for key in statement.parameters):
            raise QueryError("number the parameters, from $1 to at most $65535").coded("42P02")
        self._session.admit(statement)
        prepared = Prepared.of(statement, parsed.constants, types)
        prepared.said = self.tasks.said
        self._session.remember(name, prepared)
        self._unsent.append(replies.PARSED)

    def _bind(self, message: Message) -> Task[None] | None:
        fields = Fields(message.body)
        name, source, formats = fields.text(), fields.text(), fields.formats()
        values, wanted = fields.values(), fields.formats()
        fields.finish()
        prepared, formats = self._prepared(source), codec.each_format(formats, len(values))
        self._session.admit(prepared.statement)
        zone, lacks_types = self._client.settings.zone, prepared.lacks_types(values, formats)
        if not lacks_types and len(message.body) <= _LARGE_BYTES:
            self._open(name, Bound(prepared, prepared.bind(values, formats, zone), wanted))
            return None

        def at_length(known: Prepared) -> Task[None]:
            if lacks_types:
                known = replace((yield from self._described(known)), columns=None)
            params = yield from self._unhurried(message, lambda: known.bind(values, formats, zone))
            self._open(name, Bound(known, params, wanted))

        return at_length(prepared)

    def _open(self, name: str, bound: Bound) -> None:
        portals = self._portals
        if name:
            if name in portals:
                raise AlreadyExists(f'the portal "{name}" already exists').coded("42P03")
            if sum(not (p.rows and p.rows.is_whole) for p in portals.values()) >= MAX_CURSORS:
                raise QueryError(f"a session keeps {MAX_CURSORS} portals open").coded("54000")
        else:
            _close(portals.get(name))
        portals[name] = bound
        self._unsent.append(replies.BOUND)

    def _describe(self, message: Message) -> Task[None] | None:
        kind, name = _target(message)
        if kind == b"P" and self._waiting and self._describes_by_running(self._portal(name), name):
            return None
        return self._tell_of(kind, name)

    def _describes_by_running(self, bound: Bound, name: str) -> bool:
        """If the next message runs a portal, that tells its columns at no further cost."""
        kind, body = self._waiting[0]
        if is_next := bound.rows is None and kind == "E" and body[:-5] == name.encode():
            bound.describes = True
        return is_next

    def _tell_of(self, kind: bytes, name: str) -> Task[None]:
        if kind == b"S":
            prepared = self._session.prepared[name] = yield from self._described(
                self._prepared(name)
            )
            self._unsent.append(replies.parameters(prepared.oids))
            bound, columns = Bound(prepared, ()), prepared.columns
        else:
            bound = self._portal(name)
            yield from self._channel.following()
            if bound.rows is not None:
                columns = bound.rows.reply.columns if bound.layout else None
            elif self._describes_by_running(bound, name):
                return
            else:
                bound.prepared = yield from self._described(bound.prepared)
                columns = bound.prepared.columns
        self._unsent.append(
            replies.NO_DATA if columns is None else bound.lay_out(columns).description
        )

    def _execute(self, message: Message) -> Task[None]:
        self._peer.tally.requests += 1
        name, most = ("", 0) if message.body == _ALL_OF_UNNAMED else _demand(Fields(message.body))
        bound = self._portal(name)
        self.tasks.said = bound.prepared.said
        if not self._waiting:
            yield from self._channel.following()
        if self._waiting[0].kind != "S":
            self._session.group()
        if bound.prepared.statement is None:
            self._unsent += [replies.NO_DATA] * bound.describes + [replies.EMPTY]
        else:
            yield from self._run(bound, most if most > 0 else ALL, extended=True)

    def _close(self, message: Message) -> None:
        kind, name = _target(message)
        if kind == b"S":
            self._session.prepared.pop(name, None)
        else:
            _close(self._portals.pop(name, None))
        self._unsent.append(replies.CLOSED)

    def _sync(self, message: Message) -> Task[Any] | None:
        is_implicit = self._session.transaction is not None and not self._session.is_explicit
        return self.tasks.execute(COMMIT, ()) if is_implicit else None

    def _call(self, message: Message) -> None:
        raise Unsupported("calling a function by its number is not supported")

    def _log_in(self, message: Message) -> None:
        raise codec.malformed("the log-in is over; connect again to be someone else")

    def _prepared(self, name: str) -> Prepared:
        if (found := self._session.prepared.get(name)) is None:
            raise NotFound(f'the prepared statement "{name}" does not exist').coded("26000")
        if isinstance(found, Prepared):
            self.tasks.said = found.said
            return found
        unknown = Prepared.of(found.statement, None, [0] * len(found.declared))  # Made by PREPARE.
        return unknown.described(found.declared, None)

    def _portal(self, name: str) -> Bound:
        if name in self._portals:
            return self._portals[name]
        if name not in self._session.cursors:
            raise NotFound(f'the portal "{name}" does not exist').coded("34000")
        return Bound(Prepared(Fetch("FETCH", name, None), ()), ())

    def _described(self, prepared: Prepared) -> Task[Prepared]:
        statement, declared = prepared.statement, prepared.declared
        if statement is None or not self._session.needs_database(statement):
            return prepared.described(declared, None)
        self._session.admit(statement)
        asked = (None,) * len(prepared.constants) if prepared.constants else declared
        kinds, columns = yield from self.tasks.threaded(
            lambda runner: self._session.describe(runner, statement, asked)
        )
        columns = None if isinstance(statement, CopyFrom) else columns
        return prepared.described(declared if prepared.constants else kinds, columns)

    def _run(self, bound: Bound, most: int, *, extended: bool = False) -> Task[None]:
        statement, unsent = bound.prepared.statement, self._unsent
        assert statement is not None
        self._session.admit(statement)
        zone = self._client.settings.zone
        if isinstance(statement, (CopyFrom, CopyTo)):
            if extended and bound.describes:
                unsent.append(replies.NO_DATA)
            if isinstance(statement, CopyFrom):
                count: int | None = yield from copying.receive(
                    self._channel, self._session, statement
                )
            else:
                count = yield from copying.send(
                    self._channel, self._session, statement, bound.params
                )
            unsent.append(replies.complete("COPY", count))
            return
        if bound.rows is None:
            reply = yield from self.tasks.execute(statement, bound.guarded_params())
            if self._session.may_commit_soon:
                self._peer.expect_commit()
            bound.rows = Portal(reply, self._session.lease, at_once=True)
            if reply.rows is None:
                if extended and bound.describes:
                    unsent.append(replies.NO_DATA)
                unsent += [*replies.notices(reply), replies.complete(reply.tag, reply.rowcount)]
                return
            bound.layout = bound.lay_out(bound.expected(bound.rows))
            if bound.describes:
                unsent.append(bound.layout.description)
        if bound.layout is None:
            raise QueryError("this portal has been run already").coded("55000")
        sent = yield from self._channel.send(bound.rows, bound.layout.rows, zone, most)
        reply = bound.rows.reply
        count = sent if reply.tag in ("SELECT", "FETCH") else reply.rowcount
        if sent == most:
            unsent.append(replies.SUSPENDED)
        else:
            unsent += [*replies.notices(reply), replies.complete(reply.tag, count)]


def _demand(fields: Fields) -> tuple[str, int]:
    name, most = fields.text(), fields.integer()
    fields.finish()
    return name, most


def _target(message: Message) -> tuple[bytes, str]:
    if message.body == _UNNAMED_PORTAL:
        return b"P", ""
    fields = Fields(message.body)
    kind, name = fields.raw(1), fields.text()
    fields.finish()
    if kind not in (b"S", b"P"):
        raise codec.malformed("Describe and Close take S for a statement, or P for a portal")
    return kind, name


def _close(bound: Bound | None) -> None:
    if bound is not None and bound.rows is not None:
        bound.rows.close()


_HANDLERS: dict[str, Callable[[Conversation, Message], Task[Any] | None]] = {
    "Q": Conversation._query,
    "P": Conversation._parse,
    "B": Conversation._bind,
    "D": Conversation._describe,
    "E": Conversation._execute,
    "C": Conversation._close,
    "H": Conversation._flush,
    "S": Conversation._sync,
    "F": Conversation._call,
    "p": Conversation._log_in,
}
