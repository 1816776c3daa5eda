"""A transaction that a session holds open, and the record of what its client was told.

It is an ordinary optimistic transaction. PostgreSQL's take locks instead, so applications seldom
expect to lose. Before a loser is told so, its statements are therefore run again as one operation.
If they answer just as the client was answered, it would have asked the same again, and that run
commits. A short one of plain statements is committed that way at once, so that it can share a sync.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from facetdb.core.access import Principal
from facetdb.core.modes import Mode
from facetdb.core.runners import Runner
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import Conflict, Error
from facetdb.sql import running
from facetdb.sql.context import Client, Context
from facetdb.sql.reply import Reply
from facetdb.sql.settings import Settings
from facetdb.sql.syntax.common import Parameters, Statement
from facetdb.sql.syntax.controls import CopyFrom
from facetdb.sql.unit import Unit

_MAX_STEPS, _MAX_ROWS = 1000, 10_000
_MAX_SHORT = 24


class Differs(Exception):
    """Run again, a statement answered otherwise."""


class _Step(NamedTuple):
    statement: Statement
    params: Parameters
    settings: Settings
    draws: list[Any]
    answer: object


class OpenTransaction:
    """It takes its snapshot at its first statement."""

    def __init__(self, store: Store, principal: Principal, client: Client) -> None:
        self._store, self._principal, self._client = store, principal, client
        self._txn: Transaction | None = None
        self._unit = Unit()
        self._steps: list[_Step] | None = []
        """None once they are too many, or too large, to run again."""
        self._rows, self._drawn = 0, dict(client.drawn)
        self.has_written = False
        self._is_short = True

    @property
    def must_commit(self) -> bool:
        return self.has_written or self._unit.locks

    @property
    def is_short(self) -> bool:
        """Whether to commit it by `replay`."""
        return (
            self._is_short and self.has_written and len(self._steps or ()) in range(1, _MAX_SHORT)
        )

    def context(self, params: Parameters = (), draws: list[Any] | None = None) -> Context:
        if self._txn is None:
            self._txn = Transaction(self._store, self._principal, Mode.OPTIMISTIC)
            self._store.idle.add(self._txn)
        self._txn.ensure_open()
        return Context(self._txn, self._client, self._unit, params, draws)

    def run(
        self, statement: Statement, params: Parameters, draws: list[Any], allowance: int | None
    ) -> Reply:
        """One that fails, or raises `TooLong`, leaves nothing."""
        context, settings = self.context(params, draws), self._client.settings
        context.txn.allowance = allowance
        try:
            reply = _step(context, statement)
        except Error as error:
            self._note(_Step(statement, params, settings, draws, error.sqlstate), False)
            raise
        finally:
            context.txn.allowance = None
        self.has_written |= statement.writes
        self._rows += (reply.rowcount or 0) if reply.rows is not None else 0
        unbounded = reply.rows is not None and (reply.rowcount is None or self._rows > _MAX_ROWS)
        if unbounded or isinstance(statement, CopyFrom):
            self._steps = None
        else:
            self._note(
                _Step(statement, params, settings, draws, _answer(reply)), allowance is not None
            )
        return reply

    def commit(self, runner: Runner) -> None:
        try:
            if self._txn is not None and self.must_commit:
                self._unit.finish(self._txn)
                self._txn.commit()
        except Conflict as conflict:
            if self._steps is None:
                raise
            try:
                runner.write(self.replay)
            except Differs:
                raise conflict from None

    def replay(self, txn: Transaction) -> None:
        """An operation. It raises `Differs`, or leaves what this transaction would have."""
        unit, client = Unit(self._unit.now), replace(self._client, drawn=dict(self._drawn))
        try:
            for statement, params, client.settings, draws, told in self._steps or ():
                try:
                    answer = _answer(_step(Context(txn, client, unit, params, draws), statement))
                except Error as error:
                    if error.retryable or not txn.is_open:
                        raise
                    answer = error.sqlstate
                if answer != told:
                    raise Differs
            unit.finish(txn)
        finally:
            unit.close_savepoints(txn, undo=False)

    def close(self) -> None:
        if self._txn is not None:
            self._txn.rollback()
            self._store.idle.remove(self._txn)

    def _note(self, step: _Step, short: bool) -> None:
        self._is_short &= short
        if self._steps is not None and len(self._steps) < _MAX_STEPS:
            self._steps.append(step)
        else:
            self._steps = None


def _step(context: Context, statement: Statement) -> Reply:
    if statement.writes:
        return context.txn.atomically(lambda _: running.run(context, statement))
    return running.run(context, statement)


def _answer(reply: Reply) -> object:
    rows = reply.rows
    if rows is None or isinstance(rows, list):
        return reply.rowcount, reply.columns, rows
    if reply.rowcount is None:
        rows.close()  # type: ignore[union-attr]
        return None
    return reply.rowcount, rows.columns(), list(rows.batches())  # type: ignore[union-attr]
