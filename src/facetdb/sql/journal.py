"""A transaction that a session holds open, and the record of what its client was told.

It is an ordinary optimistic transaction. PostgreSQL's take locks instead, so applications seldom
expect to lose. Before a loser is told so, its statements are therefore run again as one operation.
If they answer just as the client was answered, it would have asked the same again, and that run
commits. A short one of plain statements is committed that way at once, so that it can share a sync.
Its first statements need not be run again if they have read nothing that has changed.
"""

from __future__ import annotations

import time
from collections.abc import Generator
from dataclasses import dataclass, replace
from types import GeneratorType

from facetdb.core.access import Principal
from facetdb.core.milestones import Milestone
from facetdb.core.modes import Mode
from facetdb.core.runners import Runner
from facetdb.core.security import gate, leases, policy
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import Conflict, Error
from facetdb.sql import running
from facetdb.sql.context import Client, Context
from facetdb.sql.draws import Draws
from facetdb.sql.reply import Reply
from facetdb.sql.settings import Settings
from facetdb.sql.syntax.common import Parameters, Statement
from facetdb.sql.syntax.controls import CopyFrom
from facetdb.sql.unit import Unit

_MAX_STEPS, _MAX_ROWS, _MAX_SECONDS = 1000, 10_000, 10.0
_MAX_SHORT = 24
_LOCKED_SECONDS = 0.1
"""One that took longer is first run again without holding up other writers."""
_CLASSES_OF_CHANCE = ("40", "53", "54", "57", "58")
"""Errors that come of the moment, such as a timeout, and not of the data."""


class Differs(Exception):
    """Run again, a statement answered otherwise."""


@dataclass(slots=True)
class _Step:
    statement: Statement
    params: Parameters
    settings: Settings
    draws: Draws
    answer: object


class OpenTransaction:
    """It takes its snapshot at its first statement."""

    def __init__(self, store: Store, principal: Principal, client: Client) -> None:
        self._store, self._principal, self._client = store, principal, client
        self._txn: Transaction | None = None
        self._unit = Unit()
        self._steps: list[_Step] = []
        self._milestones: list[Milestone] = []
        """One after each of the first steps, for as long as those leave nothing but writes."""
        self._can_replay = True
        """False after a COPY, an error of chance, or too many statements or rows."""
        self._was_quick = True
        """Whether every step succeeded, within an allowance."""
        self._rows, self._seconds, self._drawn = 0, 0.0, dict(client.drawn)
        self.has_written = False
        self.lease: leases.Lease | None = None
        self._rights: policy.Rights | None = None
        """Those of its snapshot."""

    @property
    def must_commit(self) -> bool:
        return self.has_written or self._unit.locks

    @property
    def is_short(self) -> bool:
        """Whether to commit it by `replay`."""
        is_small = self._can_replay and len(self._steps) < _MAX_SHORT
        return is_small and self._was_quick and self.has_written

    def context(self, params: Parameters = (), draws: Draws | None = None) -> Context:
        """For the next step, unless the principal has lost a right since the first."""
        if self._txn is None:
            self._txn = self._begin()
        elif self.lease is not None:
            self.lease.confirm()
        self._txn.ensure_open()
        return Context(self._txn, self._client, self._unit, params, draws)

    def run(
        self, statement: Statement, params: Parameters, draws: Draws, allowance: int | None
    ) -> Reply:
        """One that fails, or raises `TooLong`, leaves nothing. `params` must never change."""
        context, settings = self.context(params, draws), self._client.settings
        context.txn.allowance, began = allowance, time.monotonic()
        try:
            reply = _run(context, statement)
        except Error as error:
            self._was_quick = False
            self._can_replay &= error.sqlstate[:2] not in _CLASSES_OF_CHANCE
            if self._has_room():
                self._steps.append(_Step(statement, params, settings, draws, _told(error)))
            raise
        finally:
            context.txn.allowance = None
            self._seconds += time.monotonic() - began
        self.has_written |= statement.writes
        self._was_quick &= allowance is not None
        if type(reply.rows) is GeneratorType or type(statement) is CopyFrom:
            self._can_replay = False
        if reply.rows is not None:
            self._rows += reply.rowcount or 0
        if self._has_room():
            self._steps.append(_Step(statement, params, settings, draws, _answer(context, reply)))
            self._pass_milestone(context.txn)
        return reply

    def commit(self, runner: Runner) -> None:
        try:
            if self._txn is not None and self.must_commit:
                self._unit.finish(self._txn)
                self._txn.commit()
        except Conflict as conflict:
            if not self._can_replay or self._seconds > _MAX_SECONDS:
                raise
            try:
                runner.write(self.replay, long=self._seconds > _LOCKED_SECONDS)
            except Differs:
                raise conflict from None

    def replay(self, txn: Transaction) -> None:
        """An operation. It raises `Differs`, or leaves what this transaction would have."""
        if self.lease is not None and policy.rights(txn) is not self._rights:
            self.lease.confirm()
        if not (steps := self._steps[txn.take_over(self._milestones) :]):
            return
        unit, client = Unit(self._unit.now), replace(self._client, drawn=dict(self._drawn))
        try:
            for step in steps:
                client.settings = step.settings
                context = Context(txn, client, unit, step.params, step.draws)
                if _answer_again(context, step.statement) != step.answer:
                    raise Differs
            unit.finish(txn)
        finally:
            unit.close_savepoints(txn, undo=False)

    def close(self) -> None:
        if self._txn is not None:
            self._txn.rollback()
            self._store.idle.remove(self._txn)

    def _begin(self) -> Transaction:
        txn = Transaction(self._store, self._principal, Mode.OPTIMISTIC)
        try:
            if (lease := leases.take(txn)) is not None:
                self._rights, self.lease = gate.require_login(txn), lease
        except BaseException:
            txn.rollback()
            raise
        self._store.idle.add(txn)
        return txn

    def _pass_milestone(self, txn: Transaction) -> None:
        follows = self._was_quick and len(self._milestones) + 1 == len(self._steps) < _MAX_SHORT
        is_bare = self._unit.is_bare and self._client.drawn == self._drawn
        if follows and is_bare and (milestone := txn.milestone()) is not None:
            self._milestones.append(milestone)

    def _has_room(self) -> bool:
        """Whether to keep one more step. If not, none of them is of any use."""
        self._can_replay &= len(self._steps) < _MAX_STEPS and self._rows <= _MAX_ROWS
        if not self._can_replay:
            self._steps.clear()
        return self._can_replay


def _run(context: Context, statement: Statement) -> Reply:
    if statement.writes:
        return context.txn.atomically(lambda _: running.run(context, statement))
    return running.run(context, statement)


def _answer_again(context: Context, statement: Statement) -> object:
    try:
        reply = _run(context, statement)
    except Error as error:
        if error.retryable or not context.txn.is_open:
            raise
        return _told(error)
    if isinstance(reply.rows, Generator):
        reply.rows.close()
        raise Differs  # The first time, there were few enough rows to keep.
    return _answer(context, reply)


def _told(error: Error) -> object:
    return error.sqlstate, str(error)


def _answer(context: Context, reply: Reply) -> object:
    """With the columns that it wrote: the same values must not go into others."""
    written, rows = context.target and context.target.definition.get("columns"), reply.rows
    if rows is None or isinstance(rows, (list, Generator)):
        return reply.rowcount, reply.columns, rows, written
    return reply.rowcount, rows.columns(), list(rows.batches()), written
