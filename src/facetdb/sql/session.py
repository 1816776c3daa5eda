"""A client's session, as PostgreSQL has them: BEGIN and COMMIT, settings, cursors, PREPARE.

It does no I/O. The server drives it from a socket, and `facetdb.dbapi` from Python. Every statement
needs a log-in, but for the ROLLBACK of a transaction that is open.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from facetdb.core.access import OWNER, Principal
from facetdb.core.columns import Column
from facetdb.core.runners import Runner
from facetdb.core.security import gate, leases
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import AlreadyExists, NotFound, QueryError, Unsupported, UsageError
from facetdb.models.tables import casts
from facetdb.sql import describing, executor
from facetdb.sql.context import Client, Context
from facetdb.sql.describing import Types
from facetdb.sql.dml.programs import Cells
from facetdb.sql.draws import Draws
from facetdb.sql.journal import Differs, OpenTransaction
from facetdb.sql.reply import ALL, BATCH_ROWS, Batches, Portal, Reply
from facetdb.sql.settings import Settings
from facetdb.sql.syntax import controls
from facetdb.sql.syntax.common import Parameters, Statement
from facetdb.sql.syntax.controls import Control, End, Savepoint
from facetdb.sql.unit import Unit

T = TypeVar("T")

MAX_PREPARED, MAX_CURSORS = 10_000, 100
COMMIT, ROLLBACK = End("COMMIT"), End("ROLLBACK")


@dataclass(slots=True)
class Prepared:
    """A protocol extends it with what it has told its client."""

    statement: Statement | None
    """None for an empty text."""
    declared: Types
    constants: list[Any] | None = None


def introduce(txn: Transaction, client: Client) -> None:
    """Have a new client's settings say which user it is."""
    is_superuser = "on" if gate.require_login(txn).total else "off"
    said = {"session_authorization": txn.principal.user, "is_superuser": is_superuser}
    client.settings = client.lasting = Settings({**client.lasting.values, **said})


class Session:
    def __init__(self, store: Store, principal: Principal, client: Client) -> None:
        self._store, self._principal, self.client = store, principal, client
        self._initial = self._before = client.lasting
        self.transaction: OpenTransaction | None = None
        self.is_explicit = False
        """Whether the transaction began with BEGIN, or only holds statements that came together."""
        self.failed = False
        self.lease: leases.Lease | None = None
        """That of the last statement, for whoever holds on to its rows."""
        self.endings = 0
        """How many transactions have ended."""
        self.prepared: dict[str, Prepared] = {}
        self.cursors: dict[str, Portal] = {}
        self._held: set[str] = set()
        self._older: dict[str, set[Portal]] = {}
        """The cursors at each savepoint, and under "" those from before the transaction."""

    @property
    def may_commit_soon(self) -> bool:
        return self.transaction is not None and self.transaction.is_short

    def admit(self, statement: Statement | None) -> None:
        if self.failed and not (
            isinstance(statement, End | Savepoint) and statement.tag in ("COMMIT", "ROLLBACK")
        ):
            raise UsageError(
                "current transaction is aborted, commands ignored until end of transaction block"
            ).coded("25P02")

    def group(self) -> None:
        """Have the next statements commit together, at a `COMMIT`, unless they begin their own."""
        if self.transaction is None:
            self.transaction = OpenTransaction(self._store, self._principal, self.client)
            self._before, self._older = self.client.lasting, {"": set(self.cursors.values())}

    def needs_database(self, statement: Statement) -> bool:
        """If not, `execute` reads no more than the version of the policy."""
        if isinstance(statement, End):
            open_one = self.transaction
            return bool(
                statement.tag == "COMMIT" and not self.failed and open_one and open_one.must_commit
            )
        return type(statement) not in _IMMEDIATE

    def only_lets_go(self, statement: Statement) -> bool:
        """Whether it ends a transaction without a commit. `execute` then reads nothing at all."""
        ends = isinstance(statement, End) and self.transaction is not None
        return ends and (self.failed or statement.tag == "ROLLBACK")

    def execute(
        self,
        runner: Runner,
        statement: Statement,
        params: Parameters,
        draws: Draws | None = None,
        allowance: int | None = None,
    ) -> Reply:
        """Call `fail` if it raises an error. An `allowance` is for a statement in a transaction.

        One that overspends is to be run again with the same `draws`.
        """
        self.admit(statement)
        draws = draws or Draws()
        if isinstance(statement, Control):
            if not isinstance(statement, End):
                self._confirm(runner)
            return _CONTROLS[type(statement)](self, runner, statement, params)
        if self.transaction is None or (isinstance(statement, Savepoint) and not self.is_explicit):
            try:
                return executor.alone(runner, self.client, [statement], self._leased(params), draws)
            finally:
                self.client.settings = self.client.lasting
        reply = self.transaction.run(statement, params, draws, allowance)
        self.failed, self.lease = False, self.transaction.lease
        if isinstance(statement, Savepoint) and statement.tag == "SAVEPOINT":
            self._older[statement.name] = set(self.cursors.values())
        elif isinstance(statement, Savepoint) and statement.tag == "ROLLBACK":
            self._close_cursors(sparing=self._older[statement.name])
        return reply

    def operation(
        self, statement: Statement, params: Parameters, draws: Draws
    ) -> Callable[[Transaction], Reply | None] | None:
        """What does the work of `execute` in a snapshot or a sync that others share, if any does.

        What comes of it goes to `conclude`.
        """
        open_one = self.transaction
        if open_one is None and statement.is_plain and not isinstance(statement, Savepoint):
            given = self._leased(params)
            return lambda txn: executor.in_one(txn, self.client, (statement,), given, draws)
        is_commit = isinstance(statement, End) and not statement.chain
        return open_one.replay if is_commit and open_one and open_one.is_short else None

    def conclude(self, outcome: Callable[[], Reply | None]) -> Reply | None:
        """`outcome` returns or raises as the operation did. None means: `execute` it after all."""
        if self.transaction is None:
            return outcome()
        try:
            outcome()
        except Differs:
            return None
        except BaseException:
            self.end(committed=False)
            raise
        self.end(committed=True)
        return Reply("COMMIT")

    def inspect(self, runner: Runner, look: Callable[[Context], T]) -> T:
        """Read the catalog as the next statement will see it."""
        if self.transaction is not None:
            return look(self.transaction.context())

        def operation(txn: Transaction) -> T:
            gate.require_login(txn)
            return look(Context(txn, self.client, Unit()))

        return runner.read(operation)

    def describe(
        self, runner: Runner, statement: Statement, declared: Types
    ) -> tuple[Types, Sequence[Column] | None]:
        if isinstance(statement, controls.Fetch) and statement.tag == "FETCH":
            self._confirm(runner)
            return declared, _columns(self._cursor(statement.name))
        if isinstance(statement, controls.Execute):
            inner = self._prepared(statement.name)
            if inner.statement is None:
                return declared, None
            return declared, self.describe(runner, inner.statement, inner.declared)[1]

        def look(context: Context) -> tuple[Types, Sequence[Column] | None]:
            kinds = describing.parameter_types(context, statement, declared)
            return kinds, describing.columns(context, statement, kinds)

        return self.inspect(runner, look)

    def remember(self, name: str, prepared: Prepared) -> None:
        if name and name in self.prepared:
            raise AlreadyExists(f"the prepared statement {name} already exists").coded("42P05")
        if name and len(self.prepared) - ("" in self.prepared) >= MAX_PREPARED:
            raise QueryError(f"a session keeps {MAX_PREPARED:,} prepared statements").coded("54000")
        self.prepared[name] = prepared

    def fail(self) -> None:
        """As in PostgreSQL, any error spoils the transaction, back to a savepoint if it has one."""
        if self.is_explicit:
            self.failed = True
        else:
            self.end(committed=False)

    def end(self, *, committed: bool) -> None:
        """Forget the transaction. Whatever it has not committed is lost."""
        client = self.client
        if self.transaction is not None:
            self.transaction.close()
            client.lasting = client.lasting if committed else self._before
            self.endings += 1
            if self.cursors:
                held = {self.cursors[name] for name in self._held}
                self._close_cursors(sparing=held if committed else held & self._older[""])
        client.settings = client.lasting
        self.transaction, self.is_explicit, self.failed = None, False, False

    def close(self) -> None:
        self.end(committed=False)
        self._close_cursors(sparing=set())

    def _leased(self, params: Parameters) -> Parameters:
        """Parameters are worked out first, and in the transaction in which their statement runs."""
        if self._principal is OWNER:
            return params

        def given(context: Context) -> Parameters:
            self.lease = leases.take(context.txn)
            return params(context) if callable(params) else params

        return given

    def _confirm(self, runner: Runner) -> None:
        """For a statement that no transaction may see."""
        if self.transaction is not None and self.transaction.lease is not None:
            self.transaction.lease.confirm()
        elif self._principal is not OWNER:
            runner.glance(gate.glance_at_login)

    def _close_cursors(self, sparing: set[Portal]) -> None:
        for name in [name for name, cursor in self.cursors.items() if cursor not in sparing]:
            self.cursors.pop(name).close()
            self._held.discard(name)

    def _begin(self, runner: Runner, statement: controls.Begin, params: Parameters) -> Reply:
        self.group()
        self.is_explicit = True
        if statement.read_only is not None:
            self.client.change("transaction_read_only", str(statement.read_only), local=True)
        return Reply(statement.tag)

    def _end(self, runner: Runner, statement: End, params: Parameters) -> Reply:
        commits, read_only = (
            statement.tag == "COMMIT" and not self.failed,
            self.client.settings.read_only,
        )
        if statement.chain and not self.is_explicit:
            raise UsageError(f"{statement.tag} AND CHAIN needs an open transaction").coded("25P01")
        try:
            if not self.only_lets_go(statement):
                self._confirm(runner)
            if commits and self.transaction is not None:
                self.transaction.commit(runner)
        except BaseException:
            self.end(committed=False)
            raise
        self.end(committed=commits)
        if statement.chain:
            self._begin(runner, controls.Begin("BEGIN", read_only), params)
        return Reply("COMMIT" if commits else "ROLLBACK")

    def _set(self, runner: Runner, statement: controls.Set, params: Parameters) -> Reply:
        client = self.client
        client.assign(statement.values, self._initial, local=statement.local)
        if self.transaction is None:
            client.settings = client.lasting
        return Reply(statement.tag)

    def _prepare(self, runner: Runner, statement: controls.Prepare, params: Parameters) -> Reply:
        count = max(len(statement.statement.parameters), len(statement.types))
        declared = (*statement.types, *[None] * count)[:count]
        kinds, _ = self.describe(runner, statement.statement, declared)
        self.remember(statement.name, Prepared(statement.statement, kinds))
        return Reply(statement.tag)

    def _execute(self, runner: Runner, statement: controls.Execute, params: Parameters) -> Reply:
        inner = self._prepared(statement.name)
        if inner.statement is None or len(statement.arguments) != len(inner.declared):
            raise QueryError(f"{statement.name} takes {len(inner.declared)} parameters")

        def arguments(context: Context) -> list[Any]:
            context.params = params(context) if callable(params) else params
            values = zip(inner.declared, Cells(statement.arguments).run(context), strict=True)
            return inner.constants or [
                casts.loosely(kind)(value, context.zone) if kind and value is not None else value
                for kind, value in values
            ]

        return self.execute(runner, inner.statement, arguments)

    def _discard(self, runner: Runner, statement: controls.Discard, params: Parameters) -> Reply:
        tag, name = statement.tag, statement.name
        if tag in ("DEALLOCATE", "DISCARD ALL"):
            for each in list(filter(None, self.prepared)) if name is None else [name]:
                self._prepared(each)
                del self.prepared[each]
        if tag in ("CLOSE CURSOR", "DISCARD ALL"):
            for each in list(self.cursors) if name is None else [name]:
                self._cursor(each).close()
                del self.cursors[each]
                self._held.discard(each)
        if tag == "DISCARD ALL":
            self.client.settings = self.client.lasting = self._initial
            self.client.drawn.clear()
            self.client.files = {}
        return Reply(
            f"{tag} ALL" if name is None and tag in ("DEALLOCATE", "CLOSE CURSOR") else tag
        )

    def _declare(self, runner: Runner, statement: controls.Declare, params: Parameters) -> Reply:
        if self.transaction is None and not statement.held:
            raise UsageError("a cursor needs an open transaction, or WITH HOLD").coded("25P01")
        if statement.name in self.cursors:
            raise AlreadyExists(f"the cursor {statement.name} already exists").coded("42P03")
        if len(self.cursors) >= MAX_CURSORS:
            raise QueryError(f"a session keeps {MAX_CURSORS} cursors open").coded("54000")
        reply = self.execute(runner, statement.query, params)
        self.cursors[statement.name] = Portal(reply, self.lease)
        if statement.held:
            self._held.add(statement.name)
        return Reply(statement.tag)

    def _fetch(self, runner: Runner, statement: controls.Fetch, params: Parameters) -> Reply:
        cursor = self._cursor(statement.name)
        self.lease = cursor.lease

        def batches(left: int) -> Batches:
            while left and (rows := cursor.take(min(left, BATCH_ROWS))):
                left -= len(rows)
                yield rows

        taken = batches(ALL if statement.count is None else statement.count)
        if statement.tag == "MOVE":
            return Reply("MOVE", sum(map(len, taken)))
        return Reply("FETCH", None, _columns(cursor), taken)

    def _copy_to(self, runner: Runner, statement: controls.CopyTo, params: Parameters) -> Reply:
        if not self.client.served:
            raise Unsupported("COPY needs a PostgreSQL client; here, use db.export_file")
        return self.execute(runner, statement.query, params)._replace(tag="COPY")

    def _prepared(self, name: str) -> Prepared:
        if name not in self.prepared:
            raise NotFound(f'the prepared statement "{name}" does not exist').coded("26000")
        return self.prepared[name]

    def _cursor(self, name: str) -> Portal:
        if name not in self.cursors:
            raise NotFound(f'the cursor "{name}" does not exist').coded("34000")
        return self.cursors[name]


def _columns(cursor: Portal) -> Sequence[Column]:
    reply = cursor.reply
    return reply.columns or reply.rows.columns()  # type: ignore[union-attr]


_IMMEDIATE = (controls.Begin, controls.Set, controls.Discard)
_CONTROLS: dict[type, Callable[[Session, Runner, Any, Parameters], Reply]] = {
    controls.Begin: Session._begin,
    End: Session._end,
    controls.Set: Session._set,
    controls.Prepare: Session._prepare,
    controls.Execute: Session._execute,
    controls.Discard: Session._discard,
    controls.Declare: Session._declare,
    controls.Fetch: Session._fetch,
    controls.CopyTo: Session._copy_to,
}
