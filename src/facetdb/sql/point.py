"""The point path: a few rows of one table, found by a key or an index, without DuckDB.

    SELECT balance FROM accounts WHERE id = ?
    SELECT * FROM lines WHERE order_id IN (?, ?) AND qty > 1 ORDER BY line LIMIT 10

UPDATE and DELETE find their rows in the same way. A statement is compiled once for each version of
its table. Whatever is not certain raises `Misfit`, and DuckDB then gives the answer or the error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice, product
from math import prod
from operator import itemgetter
from typing import Any, TypeVar

from facetdb.core.access import SELECT
from facetdb.core.catalog import Container
from facetdb.core.columns import BIGINT, INTEGER_BITS, Column, fold
from facetdb.core.records import Record
from facetdb.models.tables import lookups
from facetdb.models.tables import table as tables
from facetdb.models.tables.cells import Misfit
from facetdb.models.tables.language.expressions import Node
from facetdb.models.tables.language.formulas import Compiler, Run
from facetdb.models.tables.table import Table
from facetdb.sql import names
from facetdb.sql.context import Context
from facetdb.sql.reply import Reply
from facetdb.sql.result import Row
from facetdb.sql.syntax.common import Outputs, Statement
from facetdb.sql.syntax.selects import Outline, Select

T = TypeVar("T")

MAX_ROWS = 500

_NO_ROW: Record = {}


def compiled(statement: Statement, container: Container, make: Callable[[], T]) -> T:
    """`make()`, once for each version of a container."""
    known, made = statement.compiled
    if known is not container:
        made = make()
        statement.compiled = container, made
    return made  # type: ignore[no-any-return]


def attempt(make: Callable[..., T], *arguments: Any) -> T | None:
    try:
        return make(*arguments)
    except Misfit:
        return None


def select(context: Context, statement: Select) -> Reply | None:
    query = prepared(context, statement)
    return None if query is None else attempt(query.run, context)


def prepared(context: Context, statement: Select) -> Query | None:
    outline = statement.outline
    container = outline and names.find(context, outline.table, SELECT)
    if outline is None or container is None or container.model != tables.MODEL:
        return None
    return compiled(statement, container, lambda: attempt(Query, tables.of(container), outline))


class Finder:
    """A WHERE clause that fixes the first columns of a key or an index, and may test others."""

    def __init__(self, table: Table, alias: str, where: Node) -> None:
        compiler = Compiler(table.by_name, alias)
        conditions = list(where.conjuncts())
        fixing = {
            found[0]: (node, found[1]) for node in conditions if (found := _fix(compiler, node))
        }
        ordering = lookups.best(table, fixing)
        if ordering is None:
            raise Misfit
        used = ordering.names[: lookups.leading(ordering, fixing)]
        self.table, self.ordering, self.via = table, ordering, lookups.via(ordering)
        self._choices = [fixing[name][1] for name in used]
        rest = [node for node in conditions if all(node is not fixing[name][0] for name in used)]
        self._test = compiler.condition(Node("AND", None, tuple(rest))) if rest else None
        self._by_key = ordering.index is None and len(used) == len(ordering.names)

    def run(self, context: Context) -> list[tuple[bytes, Record]]:
        table, txn, test = self.table, context.txn, self._test
        choices = [each(_NO_ROW, context) for each in self._choices]
        count = prod(map(len, choices))
        if count == 1 and self._by_key:
            key = table.key_of(next(product(*choices)))
            stored = txn.get(key)
            found = [] if stored is None else [(key, table.decode(key, stored))]
        elif count > MAX_ROWS:
            raise Misfit
        else:
            offered = lookups.keys(txn, table, self.ordering, list(product(*choices)))
            keys = sorted(set(islice(offered, MAX_ROWS + 1)))
            if len(keys) > MAX_ROWS:
                raise Misfit
            found = [pair for rows in table.fetch(txn, keys) for pair in zip(*rows, strict=True)]
        if test is None:
            return found
        if not found:  # A value of the wrong type is an error whether or not a row is there.
            test(dict.fromkeys(table.names), context)
        return [pair for pair in found if test(pair[1], context)]


class Picker:
    """A select list that has only columns."""

    def __init__(self, table: Table, alias: str, outputs: Outputs) -> None:
        compiler = Compiler(table.by_name, alias)
        if outputs.items is None:
            raise Misfit
        self.columns: list[Column] = []
        self.stored: list[str] = []
        for node, known_as in outputs.items:
            for column in table.columns if node is None else [compiler.column(node)]:
                self.columns.append(column._replace(name=known_as or column.name))
                self.stored.append(column.name)

    def rows(self, records: Sequence[Record]) -> list[Row]:
        stored = self.stored
        return [tuple([record[name] for name in stored]) for record in records]


class Query:
    def __init__(self, table: Table, outline: Outline) -> None:
        compiler = Compiler(table.by_name, outline.alias)
        self.finder = Finder(table, outline.alias, outline.where)
        self.picker = picker = Picker(table, outline.alias, outline.outputs)
        self._order = []
        for node, descending, nulls_first in reversed(outline.order):
            column = compiler.column(node)
            compiler.as_type(node, column.type)
            shown = zip(picker.columns, picker.stored, strict=True)
            if column.type.name == "DOUBLE" or any(
                fold(each.name) == fold(column.name) and name != column.name for each, name in shown
            ):
                raise Misfit
            self._order.append((column.name, descending, nulls_first))
        bounds = (outline.offset, outline.limit)
        self._bounds = [node and _constant(compiler, node, Column("", BIGINT)) for node in bounds]

    def run(self, context: Context) -> Reply:
        records = [record for _, record in self.finder.run(context)]
        for name, descending, nulls_first in self._order:
            nulls = [record for record in records if record[name] is None]
            others = [record for record in records if record[name] is not None]
            others.sort(key=itemgetter(name), reverse=descending)
            records = nulls + others if nulls_first else others + nulls
        if any(self._bounds):
            offset, limit = [f(_NO_ROW, context) if f else list[int]() for f in self._bounds]
            if min([0, *offset, *limit]) < 0:
                raise Misfit
            records = records[sum(offset) :][: limit[0] if limit else None]
        return Reply("SELECT", len(records), self.picker.columns, self.picker.rows(records))


def _fix(compiler: Compiler, node: Node) -> tuple[str, Run] | None:
    """The column to which a condition allows only certain values, and a formula that lists them."""
    if node.kind not in ("=", "in", "any"):
        return None
    subject, *others = node.parts
    if node.kind == "=" and subject.kind != "column":
        subject, others = others[0], [subject]
    if subject.kind != "column" or not all(map(_is_constant, others)):
        return None
    column = compiler.column(subject)
    if node.kind == "=":
        return column.name, _constant(compiler, others[0], column)
    return column.name, _packable(compiler.listed(node, column.type), column)


def _is_constant(node: Node) -> bool:
    return all(each.kind not in ("column", "nextval", "gen_random_uuid") for each in node.walk())


def _constant(compiler: Compiler, node: Node, column: Column) -> Run:
    if not _is_constant(node):
        raise Misfit
    formula, whole = compiler.as_type(node, column.type), column.type.name in INTEGER_BITS

    def run(row: Record, at: Any) -> list[Any]:
        if (value := formula(row, at)) is None:
            return []
        if whole and type(value) is not int:
            raise Misfit
        return [value]

    return run


def _packable(listed: Run, column: Column) -> Run:
    whole = column.type.name in INTEGER_BITS

    def run(row: Record, at: Any) -> list[Any]:
        values = [value for value in listed(row, at) if value is not None]
        for value in values if whole else ():
            if type(value) is not int:
                raise Misfit
        return values

    return run
