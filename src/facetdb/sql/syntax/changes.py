"""INSERT, UPDATE and DELETE."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language.cursor import Cursor, Name
from facetdb.sql.syntax import selects
from facetdb.sql.syntax.common import Expression, Outputs, Statement, alias, expression, outputs

Cell = Expression | None
"""None stands for DEFAULT."""


class Assignment(NamedTuple):
    path: tuple[str, ...]
    """A column, and for a document perhaps fields within it."""
    value: Cell


class OnConflict(NamedTuple):
    fields: tuple[str, ...]
    """Columns or expressions, as text."""
    condition: str
    constraint: str
    assignments: tuple[Assignment, ...]
    """None at all means DO NOTHING."""
    where: Expression | None


@dataclass(eq=False)
class Change(Statement):
    prefix: str
    """Its WITH clause, with a line end, or nothing."""
    table: Name
    alias: str
    """The table's own name if it was given no other."""
    returning: Outputs | None

    def judge(self, *parts: Cell) -> None:
        named = self.returning is None or self.returning.items is not None
        plain = all(part is None or part.node is not None for part in parts)
        self.is_plain = named and plain and not self.prefix


@dataclass(eq=False)
class Insert(Change):
    columns: tuple[str, ...] | None = None
    rows: tuple[tuple[Cell, ...], ...] = ()
    query: str = ""
    """It has either rows or a query."""
    by_name: bool = False
    overriding: str = ""
    """SYSTEM or USER."""
    conflict: OnConflict | None = None
    tag = "INSERT"


@dataclass(eq=False)
class Update(Change):
    others: str
    """What follows FROM."""
    where: Expression | None
    assignments: tuple[Assignment, ...]
    tag = "UPDATE"


@dataclass(eq=False)
class Delete(Change):
    others: str
    """What follows USING."""
    where: Expression | None
    tag = "DELETE"


def insert(cursor: Cursor, prefix: str = "") -> Insert:
    cursor.expect("INSERT")
    cursor.refuse("OR REPLACE", "OR IGNORE", within="INSERT; use ON CONFLICT")
    cursor.expect("INTO")
    table = cursor.qualified()
    statement = Insert(prefix, table, cursor.name() if cursor.take("AS") else table[1], None)
    statement.by_name = cursor.take_any("BY NAME", "BY POSITION") == "BY NAME"
    if cursor.word == "(" and cursor.peek().word not in (*selects.FIRST_WORDS, "WITH"):
        statement.columns = cursor.bracketed(cursor.name)
    if cursor.take("OVERRIDING"):
        statement.overriding = cursor.expect_any("SYSTEM", "USER")
        cursor.expect("VALUE")
    _source(cursor, statement)
    cells = [cell for row in statement.rows for cell in row]
    if cursor.take("ON", "CONFLICT"):
        statement.conflict = conflict = _conflict(cursor)
        cells += [conflict.where, *(each.value for each in conflict.assignments)]
    statement.returning = _returning(cursor)
    if statement.rows and not (statement.conflict and statement.conflict.condition):
        statement.judge(*cells)
    return statement


def update(cursor: Cursor, prefix: str = "") -> Update:
    cursor.expect("UPDATE")
    table, known_as = _target(cursor)
    assignments = _assignments(cursor)
    others, where = _selection(cursor, "FROM")
    statement = Update(prefix, table, known_as, _returning(cursor), others, where, assignments)
    if where and not others:
        statement.judge(where, *(each.value for each in assignments))
    return statement


def delete(cursor: Cursor, prefix: str = "") -> Delete:
    cursor.expect("DELETE", "FROM")
    table, known_as = _target(cursor)
    others, where = _selection(cursor, "USING")
    statement = Delete(prefix, table, known_as, _returning(cursor), others, where)
    if where and not others:
        statement.judge(where)
    return statement


PARSERS: dict[str, Callable[..., Statement]] = {
    "INSERT": insert,
    "UPDATE": update,
    "DELETE": delete,
}


def _source(cursor: Cursor, statement: Insert) -> None:
    first = cursor.at
    if cursor.take("DEFAULT", "VALUES"):
        statement.columns, statement.rows = (), ((),)
        return
    if cursor.take("VALUES") and not statement.by_name:
        rows = cursor.several(lambda: cursor.bracketed(lambda: _cell(cursor, (",",))))
        if len(set(map(len, rows))) > 1:
            raise QueryError("the rows of VALUES must all have the same length")
        if cursor.ended or cursor.word in ("ON", "RETURNING"):
            statement.rows = rows
            return
    cursor.at = first
    if cursor.word not in (*selects.FIRST_WORDS, "WITH"):
        raise cursor.unexpected("VALUES or a query")
    statement.query = cursor.until(("ON", "RETURNING"))


def _cell(cursor: Cursor, stops: Collection[str]) -> Cell:
    return None if cursor.take("DEFAULT") else expression(cursor, stops)


def _conflict(cursor: Cursor) -> OnConflict:
    constraint = cursor.name() if cursor.take("ON", "CONSTRAINT") else ""
    fields = cursor.bracketed(lambda: cursor.until((",",))) if cursor.word == "(" else ()
    condition = cursor.until(("DO",)) if fields and cursor.take("WHERE") else ""
    if cursor.expect_any("DO NOTHING", "DO UPDATE") == "DO NOTHING":
        return OnConflict(fields, condition, constraint, (), None)
    if not (fields or constraint):
        raise QueryError("ON CONFLICT DO UPDATE needs the columns, or the constraint, to judge by")
    assignments = _assignments(cursor)
    where = expression(cursor, ("RETURNING",)) if cursor.take("WHERE") else None
    return OnConflict(fields, condition, constraint, assignments, where)


def _target(cursor: Cursor) -> tuple[Name, str]:
    cursor.take("ONLY")
    table = cursor.qualified()
    return table, alias(cursor) or table[1]


def _assignments(cursor: Cursor) -> tuple[Assignment, ...]:
    def path() -> tuple[str, ...]:
        names = [cursor.name()]
        while cursor.take("."):
            names.append(cursor.name())
        if cursor.word == "[":
            raise Unsupported("SET cannot change one element of a list; give the whole list")
        return tuple(names)

    def some() -> list[Assignment]:
        if cursor.word != "(":
            target = path()
            cursor.expect("=")
            return [Assignment(target, _cell(cursor, (",", "FROM", "WHERE", "RETURNING")))]
        targets = cursor.bracketed(path)
        cursor.expect("=")
        cursor.take("ROW")
        if cursor.peek().word in ("SELECT", "WITH"):
            raise Unsupported("SET (...) = (SELECT ...) is not supported; use UPDATE ... FROM")
        cells = cursor.bracketed(lambda: _cell(cursor, (",",)))
        if len(cells) != len(targets):
            raise QueryError(f"SET has {len(cells)} values for {len(targets)} columns")
        return list(map(Assignment, targets, cells))

    cursor.expect("SET")
    return tuple(each for group in cursor.several(some) for each in group)


def _selection(cursor: Cursor, word: str) -> tuple[str, Expression | None]:
    others = cursor.until(("WHERE", "RETURNING")) if cursor.take(word) else ""
    cursor.refuse("WHERE CURRENT OF")
    stops = ("RETURNING", "ORDER", "LIMIT", "GROUP", "HAVING", "QUALIFY", "UNION", "OFFSET")
    where = expression(cursor, (*stops, "EXCEPT", "INTERSECT")) if cursor.take("WHERE") else None
    cursor.refuse("ORDER BY", "LIMIT", within="UPDATE or DELETE")
    return others, where


def _returning(cursor: Cursor) -> Outputs | None:
    return outputs(cursor) if cursor.take("RETURNING") else None
