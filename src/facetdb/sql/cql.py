"""`db.cql`: from Python's values to CQL's, and CQL's answers as a `Result`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from facetdb.core.columns import Column
from facetdb.core.runners import Runner
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, UsageError
from facetdb.models.wide.cql.errors import BadSyntax, Invalid
from facetdb.models.wide.cql.results import Outcome, Page
from facetdb.models.wide.cql.run import Heading
from facetdb.models.wide.cql.statements import Prepared, prepare
from facetdb.models.wide.cql.syntax import tokens, tree
from facetdb.models.wide.cql.syntax.parser import parse
from facetdb.models.wide.cql.types.base import Convert
from facetdb.sql.result import Result, Row

if TYPE_CHECKING:
    import pyarrow

Parameters = Sequence[Any] | Mapping[str, Any] | None


def execute(runner: Runner, text: str, parameters: Parameters, keyspace: str) -> Result:
    if type(text) is not str or type(keyspace) is not str:
        raise InvalidArgument("a CQL statement and its keyspace are each a str")
    try:
        prepared = prepare(text, keyspace)
    except BadSyntax:
        if len(spans := list(tokens.spans(text))) < 2:
            raise
        return _result(_run_script(runner, _prepare_script(text, spans, keyspace), parameters))
    statement = prepared.statement
    if type(statement.tree) is tree.Use:
        raise UsageError("USE lasts only for the statements after it in one text; pass keyspace=")

    def run(txn: Transaction) -> Outcome:
        return prepared.run(txn, lambda variables: _bound(variables, parameters))

    if statement.writes:
        return _result(runner.write(run, long=statement.defines))
    plan = statement.likely_plan
    glances = plan is not None and plan.select is not None and plan.select.is_point
    return _result(runner.glance(run) if glances else runner.read(run))


def _prepare_script(text: str, spans: Sequence[slice], keyspace: str) -> list[Prepared]:
    """Each in the keyspace that the last USE before it named."""
    every = []
    for span in spans:
        try:
            every.append(prepare(text[span], keyspace))
        except BadSyntax:
            # It fails again behind blanks, now with its line and column in the whole script.
            parse(re.sub(".", " ", text[: span.start]) + text[span])
            raise
        if isinstance(used := every[-1].statement.tree, tree.Use):
            keyspace = used.keyspace
    return every


def _run_script(runner: Runner, script: Sequence[Prepared], parameters: Parameters) -> Outcome:
    if parameters:
        raise InvalidArgument("parameters are for one statement; use a BATCH, or a transaction")

    def run(txn: Transaction) -> Outcome:
        outcome = None
        for each in script:
            outcome = each.run(txn, lambda variables: _bound(variables, None))
        return outcome

    writes = any(each.statement.writes for each in script)
    return runner.write(run) if writes else runner.read(run)


def _bound(variables: Sequence[Heading], parameters: Parameters) -> list[Any]:
    given: Any = () if parameters is None else parameters
    if type(given) is not list and type(given) is not tuple:
        given = _in_order(variables, given)
    if len(given) != len(variables):
        raise Invalid(f"the statement has {len(variables)} bind markers, and {len(given)} values")
    values = []
    for variable, value in zip(variables, given, strict=True):
        try:
            values.append(None if value is None else variable.type.from_python(value))
        except Invalid as error:
            raise Invalid(f"invalid value for {variable.name}: {error}") from None
    return values


def _in_order(variables: Sequence[Heading], given: Any) -> Sequence[Any]:
    if not isinstance(given, Mapping):
        if isinstance(given, str | bytes) or not isinstance(given, Sequence):
            raise InvalidArgument(f"params is a list or a dict, not {type(given).__name__}")
        return given
    names = [variable.name for variable in variables]
    if lacking := [name for name in names if name not in given]:
        raise Invalid(f"no value was given for :{lacking[0]}")
    return [given[name] for name in names]


def _result(outcome: Outcome) -> Result:
    return Result((), Answer(outcome) if type(outcome) is Page else [])


class Answer:
    """A page as a `result.Columnar`. Its rows have Python's values, and its columns SQL's."""

    __slots__ = ("_headings", "_rows")

    def __init__(self, page: Page) -> None:
        self._headings, self._rows, _ = page

    def __len__(self) -> int:
        return len(self._rows)

    def names(self) -> list[str]:
        return [heading.name for heading in self._headings]

    def columns(self) -> list[Column]:
        return [Column(heading.name, heading.type.column_type) for heading in self._headings]

    def rows(self) -> Iterator[Row]:
        return iter(self._converted([heading.type.to_python for heading in self._headings]))

    def batches(self) -> Iterator[list[Row]]:
        yield self._converted([heading.type.to_sql for heading in self._headings])

    def arrow(self) -> pyarrow.Table:
        return Result(self.columns(), next(self.batches())).arrow()

    def _converted(self, converts: list[Convert | None]) -> list[Row]:
        if not (self._rows and any(converts)):
            return self._rows
        columns: list[Any] = list(zip(*self._rows, strict=True))
        for at, convert in enumerate(converts):
            if convert is not None:
                columns[at] = [None if value is None else convert(value) for value in columns[at]]
        return list(zip(*columns, strict=True))
