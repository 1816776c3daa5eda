"""INSERT, LOAD DATA, UPDATE and DELETE; and queries, which may begin as an INSERT does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Cursor, Name
from facetdb.models.warehouse.definition import Format
from facetdb.sql.hive.syntax import common
from facetdb.sql.hive.syntax.common import HiveStatement, Spec
from facetdb.sql.hive.syntax.storage import Storage
from facetdb.sql.syntax.common import Statement
from facetdb.sql.syntax.policies import Text

MAX_INSERTS = 100


class ToTable(NamedTuple):
    name: Name
    overwrite: bool
    spec: Spec
    if_missing: bool = False
    columns: tuple[str, ...] | None = None


class ToDirectory(NamedTuple):
    location: Text
    local: bool
    format: Format


class Branch(NamedTuple):
    target: ToTable | ToDirectory
    body: str
    """A query, less the FROM clause that came before the INSERT."""


@dataclass(eq=False)
class Insert(HiveStatement):
    prefix: str
    """Its WITH clause, with a line end, or nothing."""
    source: str
    """What follows a leading FROM, or nothing."""
    branches: tuple[Branch, ...]
    tag = "INSERT"

    def query(self, branch: Branch) -> str:
        if self.source:
            return f"{self.prefix}FROM {self.source}\n{branch.body}"
        if self.prefix and branch.body[:4].upper() == "WITH":
            return f"{self.prefix}SELECT * FROM ({branch.body}\n) given"
        return self.prefix + branch.body


@dataclass(eq=False)
class Load(HiveStatement):
    location: Text
    local: bool
    target: ToTable
    tag = "LOAD"


@dataclass(eq=False)
class Rewrite(HiveStatement):
    tag: str
    """UPDATE or DELETE."""
    name: Name
    alias: str
    assignments: tuple[tuple[str, str], ...]
    where: str


def _query_or_insert(cursor: Cursor) -> Statement:
    first, verbs = cursor.at, ("INSERT", "UPDATE", "DELETE", "MERGE")
    prefix = source = ""
    if cursor.word == "WITH":
        prefix = common.until(cursor, ("FROM", "SELECT", *verbs)) + "\n"
        cursor.refuse(*verbs[1:], within="a statement that begins with WITH")
    if cursor.take("FROM"):
        source = common.until(cursor, ("INSERT", "SELECT"))
    if cursor.word != "INSERT":
        cursor.at = first
        return common.select(cursor)
    branches = [_branch(cursor, bool(source))]
    while source and cursor.word == "INSERT":
        branches.append(_branch(cursor, True))
    if len(branches) > MAX_INSERTS:
        raise QueryError(f"a statement may have {MAX_INSERTS} INSERTs").coded("54000")
    return Insert(prefix, source, tuple(branches))


def _load(cursor: Cursor) -> Statement:
    cursor.expect("LOAD", "DATA")
    local = cursor.take("LOCAL")
    cursor.expect("INPATH")
    location, overwrite = common.text(cursor), cursor.take("OVERWRITE")
    cursor.expect("INTO", "TABLE")
    target = ToTable(common.table(cursor), overwrite, common.spec(cursor))
    cursor.refuse("INPUTFORMAT", within="LOAD DATA")
    return Load(location, local, target)


def _rewrite(cursor: Cursor) -> Statement:
    def assignment() -> tuple[str, str]:
        column = cursor.name()
        if cursor.take("."):
            if column.lower() != alias.lower():
                raise Unsupported(f"SET cannot change one field of {column}; give its whole value")
            column = cursor.name()
        cursor.expect("=")
        return column, common.until(cursor, (",", "WHERE"))

    tag, assignments = cursor.expect_any("UPDATE", "DELETE FROM").split()[0], None
    name = common.table(cursor)
    is_named = cursor.token.kind in (lexer.WORD, lexer.NAME) and cursor.word not in ("SET", "WHERE")
    cursor.take("AS")
    alias = cursor.name() if is_named else name[1]
    if tag == "UPDATE":
        cursor.expect("SET")
        assignments = cursor.several(assignment)
    where = common.until(cursor) if cursor.take("WHERE") else ""
    return Rewrite(tag, name, alias, assignments or (), where)


PARSERS: dict[str, Callable[[Cursor], Statement]] = {
    **dict.fromkeys((*common.QUERY_WORDS, "INSERT"), _query_or_insert),
    **dict.fromkeys(("UPDATE", "DELETE"), _rewrite),
    "LOAD": _load,
}


def _branch(cursor: Cursor, has_source: bool) -> Branch:
    cursor.expect("INSERT")
    overwrite = cursor.expect_any("INTO", "OVERWRITE") == "OVERWRITE"
    is_path = cursor.peek().kind in (lexer.STRING, lexer.PARAMETER) and cursor.word == "DIRECTORY"
    target: ToTable | ToDirectory
    if overwrite and (is_path or cursor.sees("LOCAL", "DIRECTORY")):
        target = _directory(cursor)
    else:
        target = _table(cursor, overwrite)
    if has_source and cursor.word not in ("SELECT", "MAP", "REDUCE"):
        raise cursor.unexpected("SELECT")
    return Branch(target, common.query(cursor, ("INSERT",)))


def _directory(cursor: Cursor) -> ToDirectory:
    local, storage = cursor.take("LOCAL"), Storage()
    cursor.expect("DIRECTORY")
    location = common.text(cursor)
    while storage.take(cursor):
        pass
    cursor.refuse("OPTIONS", within="INSERT OVERWRITE DIRECTORY")
    return ToDirectory(location, local, storage.format(Format()))


def _table(cursor: Cursor, overwrite: bool) -> ToTable:
    cursor.take("TABLE")
    name, spec = common.table(cursor), common.spec(cursor, dynamic=True)
    if_missing = cursor.take("IF", "NOT", "EXISTS")
    if if_missing and not (overwrite and spec and all(term.operator for term in spec)):
        raise QueryError("IF NOT EXISTS is for INSERT OVERWRITE of a partition with all its values")
    is_listed = cursor.word == "(" and cursor.peek().word not in common.QUERY_WORDS
    is_listed |= cursor.word == "(" and cursor.peek(2).word in (",", ")")
    columns = cursor.bracketed(cursor.name) if is_listed else None
    cursor.refuse("BY NAME", "REPLACE WHERE", within="INSERT")
    return ToTable(name, overwrite, spec, if_missing, columns)
