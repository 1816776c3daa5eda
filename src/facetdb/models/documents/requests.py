"""A command from start to end: its common fields, its transaction, and its reply."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from facetdb import errors
from facetdb.core.access import Principal
from facetdb.core.runners import Autocommit, Guarded, Runner
from facetdb.core.security import gate
from facetdb.models.documents import sessions
from facetdb.models.documents.commands import common
from facetdb.models.documents.commands.table import COMMANDS, Call, Trait
from facetdb.models.documents.errors import (
    DocumentTooLarge,
    InvalidName,
    OperationFailure,
    Reason,
    out_of_time,
    show,
)
from facetdb.models.documents.language.fields import Fields
from facetdb.models.documents.sessions import Sessions
from facetdb.models.documents.values.codec import Document

_ENDS_TRANSACTION = ("commitTransaction", "abortTransaction")
_SPELLED_PIECES, _SPELLED_DEPTH, _SPELLED_CHARACTERS = 500, 20, 200

_CODES: list[tuple[type[Exception], Reason]] = [
    (DocumentTooLarge, Reason.BSONObjectTooLarge),
    (InvalidName, Reason.InvalidNamespace),
    (RecursionError, Reason.Overflow),
    (errors.AccessDenied, Reason.Unauthorized),
    (errors.AlreadyExists, Reason.NamespaceExists),
    (errors.Busy, Reason.ExceededTimeLimit),
    (errors.Cancelled, Reason.Interrupted),
    (errors.HistoryLost, Reason.ChangeStreamHistoryLost),
    (errors.InvalidArgument, Reason.BadValue),
    (errors.Unsupported, Reason.NotImplemented),
    (errors.Error, Reason.InternalError),
]


class Request:
    """It may be executed more than once, if its transaction is run again."""

    __slots__ = ("_argument", "_arrived", "_common", "_peer", "_rest", "alone", "command")

    def __init__(self, body: Document, peer: Document) -> None:
        """`body` is as decoded, and has "$db"."""
        name = next(iter(body), "")
        command = COMMANDS.get(name)
        if command is None:
            raise OperationFailure(f"no such command: {show(name)}", Reason.CommandNotFound)
        fields = Fields(body, name)
        self.command, self._arrived = command, time.monotonic()
        self._argument = fields.anything(name)
        self._common = common.read(fields, command)
        self._rest, self._peer = fields.rest, peer
        self.alone = command.alone or self._common.in_transaction

    def spell(self) -> str:
        """Its start, for people to read."""
        name, target = self.command.name, self._common.namespace
        if type(self._argument) is str and self._argument.isidentifier():
            target += f".{self._argument}"
        return f"{name} {target} {''.join(islice(_pieces(self._rest), _SPELLED_PIECES))}"

    def execute(self, runner: Runner, principal: Principal, *, grouped: bool) -> Document:
        """The reply, without "ok"."""
        session, number = self._common.session, self._common.number
        if session is not None:
            session = sessions.owned(principal, session)
        if self.command.needs_login or number is not None:
            self._require_login(runner, session, grouped)
        if self._common.seconds is not None and self.command.writes:  # Waiting for a lock counts.
            self._check_time()
            if isinstance(runner, Autocommit):
                runner = Guarded(runner, self._check_time)
        if session is None or number is None:
            return self._handle(runner, session, grouped)
        if not self._common.in_transaction:
            if Trait.RETRYABLE not in self.command.traits:
                raise OperationFailure(
                    f"txnNumber may not be given for {self.command.name} outside a transaction",
                    50768,
                )
            return runner.write(
                lambda txn: sessions.once(
                    txn, session, number, lambda step: self._handle(step, session, grouped)
                )
            )
        registry = runner.store.local(Sessions)
        if self.command.name in _ENDS_TRANSACTION:
            return self._handle(runner, (session, number), grouped)
        if self._common.begins:
            registry.begin(session, number, principal)
        with registry.step(session, number) as found:
            if Trait.IN_TRANSACTION not in self.command.traits:
                raise OperationFailure(
                    f"Cannot run '{self.command.name}' in a multi-document transaction.",
                    Reason.OperationNotSupportedInTransaction,
                )
            reply = self._handle(found.runner, found, grouped)
        if "writeErrors" in reply:
            registry.abort(session)
        return reply

    def _require_login(self, runner: Runner, session: bytes | None, grouped: bool) -> None:
        """A step of an open transaction has that one's lease instead."""
        goes_on = self._common.in_transaction and not self._common.begins
        if grouped:
            runner.read(gate.require_login)
        elif not (goes_on and session in runner.store.local(Sessions)):
            runner.glance(gate.glance_at_login)

    def _check_time(self) -> None:
        if time.monotonic() - self._arrived > (self._common.seconds or 0):
            raise out_of_time()

    def _handle(self, runner: Runner, session: Any, grouped: bool) -> Document:
        fields = Fields(self._rest, self.command.name)
        call = Call(runner, self._common.namespace, fields, self._argument)
        call.seconds, call.grouped = self._common.seconds, grouped
        call.session, call.peer = session, self._peer
        return self.command.handler(call)


def _pieces(value: Any, depth: int = 0) -> Iterator[str]:
    """Like JSON, but lazily, since a command may have 48 MB. Other types are only named."""
    is_document = type(value) is dict
    if (is_document or type(value) is list) and depth < _SPELLED_DEPTH:
        yield "{" if is_document else "["
        for at, item in enumerate(list(islice(value, _SPELLED_PIECES))):
            yield ", " * bool(at)
            if is_document:
                yield f"{json.dumps(item[:_SPELLED_CHARACTERS], ensure_ascii=False)}: "
            yield from _pieces(value.get(item) if is_document else item, depth + 1)
        yield "}" if is_document else "]"
    elif isinstance(value, str):
        yield json.dumps(value[:_SPELLED_CHARACTERS], ensure_ascii=False)
    else:
        yield json.dumps(value) if isinstance(value, int | float | None) else type(value).__name__


def failure(error: Exception) -> Document | None:
    """The reply that reports an error, or None if it is not one that a command should raise."""
    if not isinstance(error, OperationFailure):
        code = next((code for kind, code in _CODES if isinstance(error, kind)), None)
        if code is None:
            return None
        # Sending it again is safe, and finds out what happened.
        unknown = isinstance(error, errors.CommitUnknown)
        labels = ["RetryableWriteError", "UnknownTransactionCommitResult"] if unknown else []
        error = OperationFailure(str(error), code, {"errorLabels": labels} if labels else None)
    return {"ok": 0.0, **error.details}
