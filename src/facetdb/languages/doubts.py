"""Statements that are taken for SQL, though another language may have been meant."""

from __future__ import annotations

import re

from facetdb.core import catalog
from facetdb.core.runners import Runner
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.errors import Error, QueryError, Unsupported
from facetdb.languages import endings, guessing
from facetdb.languages.scripts import COMMAND, Statement
from facetdb.languages.table import LANGUAGES

_SYNTAX = re.compile(r"syntax error|\bline \d+(?:, column |:)\d", re.IGNORECASE)
_CREATE_TABLE = re.compile(r"CREATE\s+TABLE\b", re.IGNORECASE)
_DROP_INDEX = re.compile(r"DROP\s+INDEX\s+(\w+)\s*\Z", re.IGNORECASE)


def settle(runner: Runner, namespace: str, text: str) -> None:
    """Refuse a text that would make one change as SQL, and as likely another in its own right."""
    other = ""
    if guessing.BARE_SET.fullmatch(text):
        other = "redis"
    elif _CREATE_TABLE.match(text) and (keyspace := _keyspace(text, namespace)):
        other = "cql" * runner.read(lambda txn: _is_of_cql(txn, keyspace))
    elif dropped := _DROP_INDEX.match(text):
        other = "cypher" * runner.read(lambda txn: dropped[1] in _graph_indexes(txn))
    if other:
        raise QueryError(
            rf"this could be meant in two languages, so it was not run. Put \sql or \{other} "
            "before it."
        )


def hint(error: Error, statement: Statement) -> str:
    """What to add to the error, if the text may have been misread."""
    text, is_wrong = statement.text, bool(_SYNTAX.search(str(error)))
    if statement.language == COMMAND or not (is_wrong or isinstance(error, Unsupported)):
        return ""
    if statement.is_assumed and _keyspace(text, catalog.MAIN):
        return r"It was read as SQL. If it is CQL, put \cql before it."
    if is_wrong and any(endings.begins(text, each.end()) for each in re.finditer("\n", text)):
        last, title = statement.line + text.count("\n"), LANGUAGES[statement.language].title
        return (
            f"Lines {statement.line} to {last} were read as one statement of {title}. "
            "If they are several, end each with a semicolon."
        )
    return ""


def _keyspace(text: str, namespace: str) -> str:
    """Where CQL would make its table, or else `namespace`; "" if it is not CQL."""
    from facetdb.models.wide.cql.statements import prepare
    from facetdb.models.wide.cql.syntax.tree import CreateTable

    try:
        parsed = prepare(text, namespace).statement.tree
    except Error:
        return ""
    return (parsed.place.keyspace if isinstance(parsed, CreateTable) else None) or namespace


def _is_of_cql(txn: Transaction, namespace: str) -> bool:
    from facetdb.models.wide.cql.schema import keyspaces

    entry = catalog.entry(txn, namespace, "") if gate.knows(txn, namespace, "") else None
    return entry is not None and "replication" in keyspaces.of(entry).stored


def _graph_indexes(txn: Transaction) -> list[str]:
    shown = catalog.containers(txn)
    return [index.name for each in shown if each.model == "graph" for index in each.indexes]
