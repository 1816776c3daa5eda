"""SQL and HiveQL, whose settings last for the session."""

from __future__ import annotations

from facetdb.core.runners import Within
from facetdb.core.spelling import quantity
from facetdb.core.transaction import Transaction
from facetdb.errors import QueryError, Unsupported
from facetdb.languages.contract import Answer, Request
from facetdb.sql import executor, running
from facetdb.sql.context import Client, Context
from facetdb.sql.draws import Draws
from facetdb.sql.reply import Reply
from facetdb.sql.result import counted
from facetdb.sql.settings import DEFAULTS
from facetdb.sql.syntax.common import HIVE, SQL, Explain, Parameters, Statement
from facetdb.sql.syntax.controls import Control, CopyFrom, Set
from facetdb.sql.unit import Unit


def sql(request: Request, dialect: str = SQL) -> Answer:
    [statement, *others], params = executor.bound(request.text, request.params, dialect)
    if others:
        raise QueryError("give one statement at a time")
    if request.explains and not isinstance(statement, Explain):
        statement = Explain(statement)
    reply = _reply(request, statement, params)
    result = reply.result()
    said = [] if result.columns else [reply.tag]
    if said and reply.rowcount is not None:
        said.append(quantity(reply.rowcount, "row"))
    return Answer(result, status=", ".join(filter(None, [*said, counted(result.counters)])))


def hive(request: Request) -> Answer:
    return sql(request, HIVE)


def _reply(request: Request, statement: Statement, params: Parameters) -> Reply:
    runner, client = request.runner, request.client
    if isinstance(statement, Set):
        return _set(client, statement)
    if isinstance(statement, Control | CopyFrom):
        raise Unsupported(
            f"{statement.tag} needs a PostgreSQL client. For files, use facetdb import and export."
            if statement.tag == "COPY"
            else f"{statement.tag} needs a PostgreSQL client, or facetdb.dbapi"
        )
    if not isinstance(runner, Within):
        return executor.alone(runner, client, [statement], params, Draws())

    def step(txn: Transaction) -> Reply:
        return running.run(Context(txn, client, Unit.of_open(txn), params), statement)

    return runner.write(step) if statement.writes else runner.read(step)


def _set(client: Client, statement: Set) -> Reply:
    if "dialect" in statement.values:
        raise Unsupported(r"SET dialect is for PostgreSQL clients; here, write \hive or \sql")
    client.assign(statement.values, DEFAULTS, local=statement.local)
    return Reply(statement.tag)
