"""CREATE, ALTER, DROP, TRUNCATE and MSCK REPAIR."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from facetdb.core.catalog import MAIN
from facetdb.core.columns import Column
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Cursor, Name
from facetdb.models.warehouse.definition import Buckets
from facetdb.sql.hive import types
from facetdb.sql.hive.syntax import common
from facetdb.sql.hive.syntax.common import HiveStatement, Spec
from facetdb.sql.hive.syntax.storage import Storage
from facetdb.sql.syntax.common import Statement
from facetdb.sql.syntax.definitions import Action, Drop
from facetdb.sql.syntax.policies import Text

_CONSTRAINTS = ("CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "UNIQUE (", "CHECK (")
_NOT_HERE = "a Hive table; a table of FacetDB's own SQL can have it"


@dataclass(eq=False)
class CreateTable(HiveStatement):
    name: Name
    if_missing: bool
    external: bool
    like: Name | None = None
    query: str = ""
    columns: tuple[Column, ...] = ()
    partitioned: tuple[Column | str, ...] = ()
    """A bare name is that of one of the columns, or of the query's."""
    buckets: Buckets | None = None
    storage: Storage = field(default_factory=Storage)
    location: Text = None
    comments: dict[str, str] = field(default_factory=dict)
    properties: dict[str, str] = field(default_factory=dict)
    tag, creates = "CREATE TABLE", True


@dataclass(eq=False)
class CreateView(HiveStatement):
    name: Name
    names: tuple[str, ...]
    comment: str
    query: str
    replace: bool = False
    if_missing: bool = False
    tag: str = "CREATE VIEW"
    creates = True


@dataclass(eq=False)
class DefineDatabase(HiveStatement):
    tag: str
    name: str
    if_missing: bool = False
    location: Text = None
    comment: str = ""
    properties: dict[str, str] = field(default_factory=dict)
    creates = True


@dataclass(eq=False)
class Alter(HiveStatement):
    tag: str
    name: Name
    action: Action


@dataclass(eq=False)
class Repair(HiveStatement):
    name: Name
    add: bool
    drop: bool
    tag = "MSCK"


@dataclass(eq=False)
class Truncate(HiveStatement):
    name: Name
    spec: Spec
    tag = "TRUNCATE TABLE"


def _create(cursor: Cursor) -> Statement:
    cursor.expect("CREATE")
    replace = cursor.take("OR", "REPLACE")
    manner = cursor.take_any("EXTERNAL", "MANAGED", "TRANSACTIONAL")
    kind = _kind(cursor, "CREATE")
    if (replace and kind != "VIEW") or (manner and kind != "TABLE"):
        raise Unsupported(f"CREATE {manner or 'OR REPLACE'} {kind} is not supported")
    if_missing = cursor.take("IF", "NOT", "EXISTS")
    if kind == "DATABASE":
        return _database(cursor, if_missing)
    if kind == "TABLE":
        return _table(cursor, CreateTable(common.table(cursor), if_missing, manner == "EXTERNAL"))

    def column() -> str:
        name = cursor.name()
        cursor.refuse("COMMENT", within="a column of a view")
        return name

    name, names = common.table(cursor), cursor.bracketed(column) if cursor.word == "(" else ()
    comment = common.comment(cursor)
    cursor.refuse("TBLPROPERTIES", "PARTITIONED ON", within="CREATE VIEW")
    cursor.expect("AS")
    return CreateView(name, names, comment, common.query(cursor), replace, if_missing)


def _drop(cursor: Cursor) -> Statement:
    cursor.expect("DROP")
    kind, if_exists = _kind(cursor, "DROP"), cursor.take("IF", "EXISTS")
    name = ("", common.database(cursor)) if kind == "DATABASE" else common.table(cursor)
    if kind == "DATABASE" and name[1] == MAIN:
        raise Unsupported("the database default cannot be dropped")
    cascade = cursor.take_any("CASCADE", "RESTRICT") == "CASCADE"
    cursor.take("PURGE")  # There is no trash to pass by.
    statement = Drop("SCHEMA" if kind == "DATABASE" else kind, (name,), if_exists, cascade)
    statement.tag = f"DROP {kind}"
    return statement


def _alter(cursor: Cursor) -> Statement:
    cursor.expect("ALTER")
    kind = _kind(cursor, "ALTER")
    tag = f"ALTER {kind}"
    if kind == "DATABASE":
        statement = DefineDatabase(tag, common.database(cursor))
        if cursor.take("SET", "LOCATION"):
            statement.location = common.text(cursor)
        elif cursor.take_any("SET DBPROPERTIES", "SET PROPERTIES"):
            statement.properties = common.properties(cursor)
        else:
            raise _unsupported(cursor, tag)
        return statement
    name = common.table(cursor)
    if cursor.take("RENAME", "TO"):
        return Alter(tag, name, Action("RENAME", value=common.table(cursor)))
    if kind == "VIEW":
        if not cursor.take("AS"):
            raise _unsupported(cursor, tag)
        return CreateView(name, (), "", common.query(cursor), replace=True, tag=tag)
    if cursor.take("RECOVER", "PARTITIONS"):
        return Repair(name, add=True, drop=False)
    return Alter(tag, name, _action(cursor))


def _repair(cursor: Cursor) -> Statement:
    if cursor.take("MSCK") and cursor.word == "TABLE":
        raise Unsupported("MSCK without REPAIR is not supported")
    cursor.expect("REPAIR", "TABLE")
    name = common.table(cursor)
    way = cursor.take_any("ADD PARTITIONS", "DROP PARTITIONS", "SYNC PARTITIONS")
    return Repair(name, add=not way.startswith("DROP"), drop=way.startswith(("DROP", "SYNC")))


def _truncate(cursor: Cursor) -> Statement:
    cursor.expect("TRUNCATE")
    cursor.take("TABLE")
    return Truncate(common.table(cursor), common.spec(cursor))


PARSERS: dict[str, Callable[[Cursor], Statement]] = {
    "CREATE": _create,
    "DROP": _drop,
    "ALTER": _alter,
    "TRUNCATE": _truncate,
    **dict.fromkeys(("MSCK", "REPAIR"), _repair),
}


def _kind(cursor: Cursor, verb: str) -> str:
    if kind := cursor.take_any("TABLE", "VIEW", "DATABASE", "SCHEMA"):
        return "DATABASE" if kind == "SCHEMA" else kind
    if cursor.word == "FUNCTION" or cursor.sees("TEMPORARY", "FUNCTION"):
        raise Unsupported(f"{verb} FUNCTION is not supported; use db.create_function")
    raise _unsupported(cursor, verb)


def _unsupported(cursor: Cursor, within: str) -> Exception:
    if cursor.token.kind != lexer.WORD:
        return cursor.unexpected()
    words = (each.word for each in (cursor.token, cursor.peek()) if each.kind == lexer.WORD)
    return Unsupported(f"{within} ... {' '.join(words)} is not supported")


def _clauses(cursor: Cursor, take: Callable[[], str]) -> Iterator[str]:
    """They come in any order, each at most once. `take` passes the start of one, and names it."""
    seen = set()
    while clause := take():
        if clause in seen:
            raise lexer.syntax_error(cursor.text, cursor.token.start, f"{clause} is given twice")
        seen.add(clause)
        yield clause


def _database(cursor: Cursor, if_missing: bool) -> Statement:
    statement = DefineDatabase("CREATE DATABASE", common.database(cursor), if_missing)
    starts = "COMMENT", "LOCATION", "WITH DBPROPERTIES", "WITH PROPERTIES"
    for clause in _clauses(cursor, lambda: cursor.take_any(*starts)):
        if clause == "COMMENT":
            statement.comment = cursor.string()
        elif clause == "LOCATION":
            statement.location = common.text(cursor)
        else:
            statement.properties = common.properties(cursor)
    cursor.refuse("MANAGEDLOCATION", within="CREATE DATABASE")
    return statement


def _table(cursor: Cursor, statement: CreateTable) -> Statement:
    starts = ["COMMENT", "LOCATION", "TBLPROPERTIES"]
    if cursor.take("LIKE"):
        statement.like = common.table(cursor)
    else:
        starts += "PARTITIONED BY", "CLUSTERED BY"
        if cursor.word == "(":
            statement.columns = cursor.bracketed(lambda: _column(cursor, statement.comments))

    def partition_column() -> Column | str:
        is_bare = cursor.peek().word in (",", ")")
        return cursor.name() if is_bare else _column(cursor, statement.comments)

    storage = statement.storage
    for clause in _clauses(cursor, lambda: cursor.take_any(*starts) or storage.take(cursor)):
        if clause == "COMMENT":
            statement.comments[""] = cursor.string()
        elif clause == "LOCATION":
            statement.location = common.text(cursor)
        elif clause == "TBLPROPERTIES":
            statement.properties = common.properties(cursor)
        elif clause == "PARTITIONED BY":
            statement.partitioned = cursor.bracketed(partition_column)
        elif clause == "CLUSTERED BY":
            statement.buckets = _buckets(cursor)
    statement.external |= storage.is_sparks and statement.location is not None
    cursor.refuse("SKEWED BY", "OPTIONS", "CLUSTER BY", "DEFAULT COLLATION", within="CREATE TABLE")
    if not statement.like and (cursor.take("AS") or cursor.word in ("SELECT", "WITH")):
        statement.query = common.query(cursor)
        if statement.columns or any(isinstance(each, Column) for each in statement.partitioned):
            raise QueryError(
                "CREATE TABLE AS takes its columns and their types from its query, and "
                "PARTITIONED BY only names some of them"
            )
    elif not (statement.like or statement.columns):
        raise cursor.unexpected("columns, LIKE, or AS and a query")
    return statement


def _column(cursor: Cursor, comments: dict[str, str]) -> Column:
    cursor.refuse(*_CONSTRAINTS, within=_NOT_HERE)
    column = Column(cursor.name(), types.parse(cursor))
    if comment := common.comment(cursor):
        comments[column.name] = comment
    cursor.refuse(*_CONSTRAINTS, "NOT NULL", "DEFAULT", "UNIQUE", "GENERATED", within=_NOT_HERE)
    cursor.refuse("FIRST", "AFTER", within="ADD COLUMNS")
    return column


def _buckets(cursor: Cursor) -> Buckets:
    def key() -> tuple[str, bool]:
        return cursor.name(), cursor.take_any("ASC", "DESC") == "DESC"

    columns = cursor.bracketed(cursor.name)
    order = cursor.bracketed(key) if cursor.take("SORTED", "BY") else ()
    cursor.expect("INTO")
    number = cursor.integer()
    cursor.expect("BUCKETS")
    return Buckets(columns, number, order)


def _action(cursor: Cursor) -> Action:
    spec = common.spec(cursor)
    if cursor.take("SET", "LOCATION"):
        return Action("SET LOCATION", value=(spec, common.text(cursor)))
    if spec:
        raise _unsupported(cursor, "ALTER TABLE ... PARTITION")
    if kind := cursor.take_any("SET TBLPROPERTIES", "SET SERDEPROPERTIES"):
        return Action(kind, value=common.properties(cursor))
    if cursor.take("UNSET", "TBLPROPERTIES"):
        lenient = cursor.take("IF", "EXISTS")
        keys = cursor.bracketed(lambda: common.property_name(cursor))
        return Action("UNSET TBLPROPERTIES", value=keys, lenient=lenient)
    if cursor.take_any("ADD COLUMNS", "ADD COLUMN"):
        comments: dict[str, str] = {}
        listed = cursor.bracketed if cursor.word == "(" else cursor.several
        columns = listed(lambda: _column(cursor, comments))
        cursor.take("CASCADE")  # Partitions have no columns of their own.
        return Action("ADD COLUMNS", value=(columns, comments))
    if cursor.word not in ("ADD", "DROP") or cursor.peek().word not in ("IF", "PARTITION"):
        raise _unsupported(cursor, "ALTER TABLE")
    adds, found = cursor.advance().word == "ADD", list[Any]()
    lenient = cursor.take("IF", "NOT", "EXISTS") if adds else cursor.take("IF", "EXISTS")
    while spec := common.spec(cursor, ("=",) if adds else common.COMPARISONS):
        located = adds and cursor.take("LOCATION")
        found.append((spec, common.text(cursor) if located else None) if adds else spec)
        cursor.take(",")
    if not found:
        raise cursor.unexpected("PARTITION")
    cursor.take("PURGE")
    return Action("ADD PARTITION" if adds else "DROP PARTITION", value=found, lenient=lenient)
