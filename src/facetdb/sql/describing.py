"""What a statement takes and gives, told before it is run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from facetdb.core.columns import NUMERIC, VARCHAR, Column, ColumnType, list_of, quote
from facetdb.core.security import policy
from facetdb.errors import Error
from facetdb.models.tables import spelling
from facetdb.models.tables import table as tables
from facetdb.models.tables.language import lexer, types
from facetdb.models.tables.language.cursor import Cursor
from facetdb.sql import names, point, reports, running
from facetdb.sql.context import Context
from facetdb.sql.dml import inserts, returning, selection, targets
from facetdb.sql.dml.programs import as_excluded
from facetdb.sql.syntax.changes import Cell, Change, Delete, Insert, Update
from facetdb.sql.syntax.common import HIVE, Explain, Statement, expression
from facetdb.sql.syntax.controls import CopyFrom, Declare, Show
from facetdb.sql.syntax.definitions import CreateTableAs
from facetdb.sql.syntax.selects import Describe, Select

Types = tuple[ColumnType | None, ...]
"""Of each parameter. None means that it is not known."""
_Found = dict[str, ColumnType | None]

_LOOSE_TYPES = {**names.SYSTEM_TYPES, "NUMERIC": NUMERIC, "DECIMAL": NUMERIC}


def parameter_types(context: Context, statement: Statement, declared: Types) -> Types:
    """Those that were declared, and as many of the others as the statement tells."""
    if None not in declared:
        return declared
    version = context.txn.catalog_version
    key = declared, context.client.settings.path, policy.rights(context.txn).stamp
    known_for, known = statement.described
    made: Types | None = known.get(key)
    if made is not None and known_for is version is not None:
        return made
    context.inferred = False
    found = _spelled(declared)
    queries = list(_queries(context, statement, found))
    for text in queries:
        _read_casts(text, found)
    for text in queries:
        if None in found.values():
            context.take_time()
            from facetdb.sql import evaluation

            found.update(evaluation.parameter_types(context, text, found))
    made = tuple(found[str(number)] for number in range(1, len(declared) + 1))
    if not context.inferred:  # The types of a collection change without the catalog.
        statement.described = version, {key: made}
    return made


def typed(
    statement: Statement, declared: Types, values: Sequence[Any], context: Context
) -> list[Any]:
    """The parameters, with the text of each undeclared one read as the type that it should have."""
    wanted, zone = parameter_types(context, statement, declared), context.client.settings.zone
    return [
        value if given or kind is None or value is None else spelling.reader(kind)(value, zone)
        for given, kind, value in zip(declared, wanted, values, strict=True)
    ]


def columns(context: Context, statement: Statement, kinds: Types) -> Sequence[Column] | None:
    """None if it returns no rows. For COPY, those that it reads."""
    if statement.dialect == HIVE:
        context.take_time()
        from facetdb.sql.hive import previewing

        return previewing.columns(context, statement, kinds)
    if isinstance(statement, Select):
        if (query := point.prepared(context, statement)) is not None:
            return query.picker.columns
        context.take_time()
        from facetdb.sql import evaluation

        return evaluation.columns_of(context, statement.text, _spelled(kinds))
    if isinstance(statement, Change) and statement.returning is not None:
        container = targets.of(context, statement)
        if container.model == tables.MODEL and (
            quick := returning.picker(tables.of(container), statement)
        ):
            return quick.columns
        text = returning.query(statement, names.spelled(statement.table))
        context.take_time()
        from facetdb.sql import evaluation

        return evaluation.columns_of(context, text, _spelled(kinds))
    if isinstance(statement, Explain):
        return [Column(name, VARCHAR) for name in reports.EXPLAINED]
    if isinstance(statement, CopyFrom):
        return targets.copied_columns(context, statement)
    return (
        running.run(context, statement).columns if isinstance(statement, Show | Describe) else None
    )


def _spelled(kinds: Types) -> _Found:
    return {str(number): kind for number, kind in enumerate(kinds, start=1)}


def _read_casts(text: str, found: _Found) -> None:
    cursor = Cursor(text)
    for at, token in enumerate(cursor.tokens):
        if token.kind == lexer.PARAMETER and found.get(token.value[1:], VARCHAR) is None:
            cursor.at = at + 1
            within = [each.word for each in cursor.tokens[max(at - 2, 0) : at]] == ["CAST", "("]
            if cursor.take("::") or (within and cursor.take("AS")):
                found[token.value[1:]] = _cast_type(cursor)


def _cast_type(cursor: Cursor) -> ColumnType | None:
    """It may be one that no column can have."""
    cursor.take("PG_CATALOG", ".")
    kind, is_list = _LOOSE_TYPES.get(cursor.word), cursor.peek().word == "["
    try:
        return types.parse(cursor)
    except Error:
        return list_of(kind) if kind and is_list else kind


def _queries(context: Context, statement: Statement, found: _Found) -> Iterator[str]:
    """Queries that have all of its expressions."""
    if isinstance(statement, Explain | Declare):
        inner = statement.statement if isinstance(statement, Explain) else statement.query
        yield from _queries(context, inner, found)
    elif statement.dialect == HIVE:
        context.take_time()
        from facetdb.sql.hive import previewing

        for number, kind in previewing.parameter_types(context, statement):
            found[number] = found[number] or kind
    elif isinstance(statement, Select | CreateTableAs):
        yield statement.text if isinstance(statement, Select) else statement.query
    elif isinstance(statement, Change):
        listed = targets.columns_of(context, targets.of(context, statement))
        known = {column.name.casefold(): column.type for column in listed}
        yield from _change_queries(statement, known, found)


def _change_queries(
    statement: Change, known: dict[str, ColumnType], found: _Found
) -> Iterator[str]:
    table, alias = names.spelled(statement.table), quote(statement.alias)

    def assigned(cells: Iterable[tuple[str, Cell]]) -> list[str]:
        """A lone parameter takes its column's type. Gives the expressions that have any."""
        texts = []
        for name, cell in cells:
            if cell and cell.node and cell.node.kind == "parameter":
                number = str(cell.node.value + 1)
                found[number] = found[number] or known.get(name.casefold())
            texts += [f"({cell.text})"] if cell and "$" in cell.text else []
        return texts

    if isinstance(statement, Insert):
        listed = list(known) if statement.columns is None else statement.columns
        if cells := assigned(p for row in statement.rows for p in zip(listed, row, strict=False)):
            yield f"{statement.prefix}SELECT {', '.join(cells)}"
        if statement.query:
            assigned(zip(listed, _selected(statement.query), strict=False))
            yield inserts.source_query(statement)
        if conflict := statement.conflict:
            pairs = [(".".join(path), value) for path, value in conflict.assignments]
            if cells := assigned([*pairs, ("", conflict.where)]):
                yield f"SELECT {', '.join(cells)} FROM {table} AS {alias}, {as_excluded(table)}"
    elif isinstance(statement, Update | Delete):
        given = statement.assignments if isinstance(statement, Update) else ()
        yield selection.query(statement, assigned((".".join(p), v) for p, v in given), table)
    if statement.returning and "$" in statement.returning.text:
        yield returning.query(statement, table)


def _selected(query: str) -> Iterator[Cell]:
    """The first items of a select list, as far as each is sure to be one column."""
    cursor = Cursor(query)
    while cursor.take("," if cursor.at else "SELECT"):
        item = expression(cursor, (",", "FROM", "WHERE"))
        if item.text.endswith("*") or "COLUMNS" in item.text.upper():
            return
        yield item
