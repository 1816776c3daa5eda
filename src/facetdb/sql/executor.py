"""Statements that are a transaction of their own, or a step in one that Python holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from facetdb.core import cancelling, reclaim
from facetdb.core.catalog import Container
from facetdb.core.records import Record
from facetdb.core.runners import Runner, Within
from facetdb.core.transaction import LetGo, TooLong, Transaction
from facetdb.errors import QueryError, Unsupported, UsageError
from facetdb.models.tables import table as tables
from facetdb.sql import running
from facetdb.sql.context import LOCAL, Client, Context, check_engine
from facetdb.sql.dml import inserts
from facetdb.sql.draws import Draws
from facetdb.sql.reply import Reply
from facetdb.sql.result import Result
from facetdb.sql.syntax import parse
from facetdb.sql.syntax.common import SQL, Parameters, Statement
from facetdb.sql.syntax.controls import Control, CopyFrom, Savepoint
from facetdb.sql.syntax.selects import Select
from facetdb.sql.unit import Unit

_WHILE_LOCKED = 20_000
"""What a plain statement may spend while it holds up other writers: see `Transaction.spend`."""


def execute(
    runner: Runner,
    text: str,
    given: Sequence[Any] | Mapping[str, Any] | None,
    dialect: str = SQL,
    engine: str = LOCAL,
) -> Result:
    """Run the statements of a text as one operation, and return the last one's result."""
    check_engine(engine)
    statements, params = bound(text, given, dialect)
    for statement in statements:
        if isinstance(statement, Control | CopyFrom):
            raise Unsupported(
                f"{statement.tag} needs a session: use facetdb.dbapi or a PostgreSQL client. "
                "Here, use db.transaction(); the statements of one text already commit together."
            )
    if isinstance(runner, Within):
        return _within(runner, statements, params, engine).result()
    if statements[-1].only_prepares:
        raise Unsupported(
            f"{statements[-1].tag} lasts only to the end of its text, or of db.transaction(). "
            "Put the statements that need it after it, with semicolons between."
        )
    return alone(runner, Client(engine=engine), statements, params, Draws()).result()


def alone(
    runner: Runner,
    client: Client,
    statements: Sequence[Statement],
    params: Parameters,
    draws: Draws,
) -> Reply:
    reclaim.catch_up(runner)
    before = client.settings, client.lasting, client.files
    is_whole = len(statements) == 1 and type(statements[0]) is Select

    def operation(txn: Transaction) -> Reply:
        client.settings, client.lasting, client.files = before  # An attempt may have run a USE.
        return in_one(txn, client, statements, params, draws, is_whole=is_whole)

    def briefly(txn: Transaction) -> Reply:
        txn.allowance = _WHILE_LOCKED
        return operation(txn)

    plain = len(statements) == 1 and statements[0].is_plain
    if not any(statement.writes for statement in statements):
        try:
            return runner.glance(operation) if plain else runner.read(operation)
        except LetGo:  # As when it is planned again, with wider types.
            is_whole = False
            return runner.read(operation)
    try:
        return runner.write(briefly) if plain else runner.write(operation, long=True)
    except TooLong:
        if not plain:
            raise
    return runner.write(operation, long=True)


def in_one(
    txn: Transaction,
    client: Client,
    statements: Sequence[Statement],
    params: Parameters,
    draws: Draws,
    *,
    is_whole: bool = False,
) -> Reply:
    """The operation of statements that are a whole transaction."""
    context = Context(txn, client, Unit(), params, draws)
    context.is_whole = is_whole
    for statement in statements:
        if isinstance(statement, Savepoint):
            raise UsageError(f"{statement.tag} needs an open transaction").coded("25P01")
        reply = running.run(context, statement)
    context.unit.finish(txn)
    return reply


def confined(txn: Transaction, text: str, given: Any, seconds: float) -> Result:
    """Run one query for someone who may read the database, and nothing else on this machine."""
    [first, *others], params = bound(text, given)
    if others or not isinstance(first, Select) or first.writes:
        raise QueryError("only one query can be run here, and it cannot write")
    with cancelling.Cancellation(max(seconds, 0.01)):
        return running.run(Context(txn, Client(confined=True), Unit(), params), first).result()


def define(txn: Transaction, text: str) -> None:
    """Run one statement that another system's schema supplied, and so may reach no file."""
    statements, params = bound(text, None)
    if len(statements) > 1:
        raise QueryError("a definition must be one statement")
    in_one(txn, Client(confined=True), statements, params, Draws())


def append(txn: Transaction, container: Container, batches: Iterable[list[Record]]) -> None:
    """Insert records into a table as COPY does, under its defaults and constraints."""
    context = Context(txn, Client(), Unit())
    inserts.load(context, tables.of(container), batches)
    context.unit.finish(txn)


def bound(text: str, given: Any, dialect: str = SQL) -> tuple[Sequence[Statement], Parameters]:
    """The statements of a text, and the parameters to run them with."""
    statements, constants = parse(text, dialect=dialect)
    if not statements:
        raise QueryError("there is no statement to run")
    if constants is None:
        return statements, statements[0].check(given)
    Statement().check(given)
    return statements, constants


def _within(
    runner: Within, statements: Sequence[Statement], params: Parameters, engine: str
) -> Reply:
    txn = runner.txn
    if Client not in txn.private:
        txn.private[Client] = Client()
        Unit.of_open(txn)

    def operation(_: Transaction) -> Reply:
        txn.private[Client].engine = engine
        context = Context(txn, txn.private[Client], txn.private[Unit], params)
        return [running.run(context, statement) for statement in statements][-1]

    if len(statements) > 1 and any(isinstance(each, Savepoint) for each in statements):
        return [_within(runner, [each], params, engine) for each in statements][-1]
    writes = any(statement.writes for statement in statements)
    return runner.write(operation) if writes else runner.read(operation)
