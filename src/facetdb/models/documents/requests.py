"""A command from start to end: its common fields, its transaction, and its reply."""

from __future__ import annotations

import time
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

_CODES: list[tuple[type[Exception], Reason]] = [
    (DocumentTooLarge, Reason.BSONObjectTooLarge),
    (InvalidName, Reason.InvalidNamespace),
    (RecursionError, Reason.Overflow),
    (errors.AccessDenied, Reason.Unauthorized),
    (errors.AlreadyExists, Reason.NamespaceExists),
    (errors.Busy, Reason.ExceededTimeLimit),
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
