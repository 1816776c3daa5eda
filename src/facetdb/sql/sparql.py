"""SPARQL's answers as results: for Python, and for `sparql()` in SQL."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from facetdb.core.deadlines import TIMEOUT
from facetdb.core.runners import Runner
from facetdb.core.transaction import Transaction
from facetdb.errors import QueryError
from facetdb.models.rdf.sparql import updates, values
from facetdb.models.rdf.sparql.answers import Answer
from facetdb.models.rdf.sparql.queries import Fetch, Options, evaluate
from facetdb.models.rdf.sparql.syntax.requests import Query, parse
from facetdb.sql.found import Found
from facetdb.sql.result import Result


def execute(
    runner: Runner,
    text: str,
    params: Mapping[str, Any] | None = None,
    *,
    infer: str | None = None,
    terms: bool = False,
    timeout: float | None = TIMEOUT,
    fetch: Fetch | None = None,
) -> Result:
    options, request = Options(infer, timeout, None, fetch), parse(text, values.parameters(params))
    if not isinstance(request, Query):
        return Result((), [], updates.run(runner, request, options))
    answer = runner.read(lambda txn: evaluate(txn, request, options))
    if terms and answer.form != "ASK":
        return Result((), Found(answer.columns, list(answer.rows())))
    return Result((), _plain(answer))


def match(txn: Transaction, text: str, parameters: Any = None, infer: Any = None) -> Found:
    """The table that `sparql(text, parameters, infer)` stands for in SQL."""
    request = parse(text, values.parameters(parameters))
    if not isinstance(request, Query) or (request.form == "SELECT" and not request.columns):
        raise QueryError("in SQL, sparql() takes a query, which has at least one column")
    return _plain(evaluate(txn, request, Options(infer)))


def _plain(answer: Answer) -> Found:
    count, columns = answer.cells()
    rows = list(zip(*map(values.plain, columns), strict=True)) if columns else [()] * count
    return Found(answer.columns, rows, _fitted)


def _fitted(value: Any) -> Any:
    """No column of integers has more than 64 bits."""
    return Decimal(value) if type(value) is int and not -(1 << 63) <= value < 1 << 63 else value
