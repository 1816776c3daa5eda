"""Where SQL and Cypher meet: each is a source of rows for the other, in the same transaction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from facetdb.core.deadlines import TIMEOUT, seconds_of
from facetdb.core.runners import Runner
from facetdb.core.transaction import Transaction
from facetdb.errors import QueryError
from facetdb.models.graph.cypher import explaining, statements
from facetdb.models.graph.cypher.running.results import Trail
from facetdb.models.graph.cypher.statements import Execution
from facetdb.models.graph.layout import Edge, Node
from facetdb.sql.found import Found
from facetdb.sql.result import Result, Row

_PLAN_COLUMNS = ("step", "detail", "rows")


def cypher(
    runner: Runner, text: str, parameters: Mapping[str, Any] | None, timeout: float | None
) -> Result:
    prepared = statements.prepare(text)
    execution = Execution(prepared, prepared.admit(parameters), seconds_of(timeout), select)
    found = Found(prepared.columns, execution.through(runner), plain)
    if execution.plan is not None:
        width = 2 if prepared.mode == "EXPLAIN" else 3
        found = Found(
            _PLAN_COLUMNS[:width], [row[:width] for row in explaining.as_rows(execution.plan)]
        )
    return Result((), found, execution.counts)


def match(txn: Transaction, text: str, parameters: Mapping[str, Any] | None) -> Found:
    """The table that `cypher(text, parameters)` stands for in SQL."""
    prepared = statements.prepare(text)
    if prepared.writes or prepared.mode or not prepared.columns:
        raise QueryError("in SQL, cypher() takes a query that only reads, and ends with RETURN")
    execution = Execution(prepared, prepared.admit(parameters), TIMEOUT, select)
    return Found(prepared.columns, execution.rows(txn), plain)


def select(
    txn: Transaction, text: str, parameters: Any, seconds: float
) -> tuple[Sequence[str], Iterable[Row]]:
    """For `CALL facetdb.sql`."""
    from facetdb.sql import executor

    result = executor.confined(txn, text, parameters, seconds)
    if any("MAP" in str(kind) for kind in result.types):
        return result.columns, map(_keyed_by_text, result.exact_rows())
    return result.columns, result.exact_rows()


def _keyed_by_text(value: Any) -> Any:
    if type(value) is dict:
        return {str(key): _keyed_by_text(item) for key, item in value.items()}
    return type(value)(map(_keyed_by_text, value)) if type(value) in (list, tuple) else value


def plain(value: Any) -> Any:
    """With each node, edge and path as a dict, whose own fields begin with an underscore."""
    kind = type(value)
    if kind is Node:
        return _beside({"_id": value.id, "_labels": list(value.labels)}, value.properties)
    if kind is Edge:
        ends = {"_from": value.source, "_to": value.target}
        return _beside({"_id": value.id, "_type": value.type, **ends}, value.properties)
    if kind is list:
        return list(map(plain, value))
    if kind is dict or kind is Trail:
        return {
            name: plain(item) for name, item in (value if kind is dict else value._asdict()).items()
        }
    return value


def _beside(own: dict[str, Any], properties: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in properties.items():
        own["_" * (name[:1] == "_" and "_" + name.lstrip("_") in own) + name] = value
    return own
