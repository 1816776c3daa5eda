"""The statements that report on the catalog, or steer a session: SHOW, SET, USE and the like."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from facetdb.errors import Unsupported
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Cursor, Name
from facetdb.sql.hive.syntax import common
from facetdb.sql.hive.syntax.common import HiveStatement, Spec
from facetdb.sql.settings import SETTINGS
from facetdb.sql.syntax import controls
from facetdb.sql.syntax.common import Statement
from facetdb.sql.syntax.policies import Text

_OF_SQL = ("TIME", "TRANSACTION", "SESSION", "LOCAL", "CONSTRAINTS", "NAMES", "SCHEMA", "ROLE")
"""What follows SET in FacetDB's own SQL, other than the name of a setting."""


@dataclass(eq=False)
class Report(HiveStatement):
    kind: str
    """A key of `showing.REPORTS`."""
    name: Name = "", ""
    """Of a table, or only of a database."""
    text: str | None = None
    """A pattern, a property, a column, a setting or a query."""
    spec: Spec = ()
    tag, writes = "SHOW", False


@dataclass(eq=False)
class Set(HiveStatement):
    name: str
    value: str
    tag, writes = "SET", False


@dataclass(eq=False)
class Use(HiveStatement):
    database: str
    tag, writes, only_prepares = "USE", False, True


@dataclass(eq=False)
class AddFiles(HiveStatement):
    paths: tuple[Text, ...]
    tag, writes, only_prepares = "ADD FILE", False, True


@dataclass(eq=False)
class Cache(HiveStatement):
    tag: str
    """CACHE TABLE, UNCACHE TABLE or CLEAR CACHE."""
    name: Name | None = None
    lazy: bool = False
    if_exists: bool = False
    writes = False


def _show(cursor: Cursor) -> Statement:
    is_setting = cursor.peek().value.lower() in (*SETTINGS, "all", "time", "transaction")
    if is_setting and cursor.peek(2).word != "FUNCTIONS":
        return controls.show(cursor)
    cursor.expect("SHOW")
    if kind := cursor.take_any("TABLES", "VIEWS"):
        within = common.database(cursor) if cursor.take_any("IN", "FROM") else ""
        return Report(kind, (within, ""), _pattern(cursor))
    if kind := cursor.take_any("DATABASES", "SCHEMAS", "FUNCTIONS", "ALL FUNCTIONS"):
        return Report("FUNCTIONS" if "FUNCTIONS" in kind else "DATABASES", text=_pattern(cursor))
    if cursor.take_any("COLUMNS IN", "COLUMNS FROM"):
        name = common.table(cursor)
        within = common.database(cursor) if cursor.take_any("IN", "FROM") else name[0]
        return Report("COLUMNS", (within, name[1]), _pattern(cursor))
    if cursor.take("PARTITIONS"):
        return Report("PARTITIONS", common.table(cursor), spec=common.spec(cursor))
    if cursor.take("CREATE", "TABLE"):
        name = common.table(cursor)
        cursor.take("AS", "SERDE")
        return Report("CREATE TABLE", name)
    if cursor.take("TBLPROPERTIES"):
        name = common.table(cursor)
        keys = cursor.bracketed(lambda: common.property_name(cursor)) if cursor.word == "(" else ()
        if keys[1:]:
            raise Unsupported("SHOW TBLPROPERTIES takes one property, or none for all")
        return Report("TBLPROPERTIES", name, keys[0] if keys else None)
    raise Unsupported(f"SHOW {cursor.name().upper()} is not supported")


def _describe(cursor: Cursor) -> Statement:
    cursor.advance()
    if cursor.take("QUERY") or cursor.word in ("SELECT", "WITH", "FROM", "VALUES"):
        return Report("QUERY", text=common.query(cursor))
    cursor.refuse("FUNCTION", within="DESCRIBE")
    if cursor.take_any("DATABASE", "SCHEMA"):
        cursor.take("EXTENDED")
        return Report("DATABASE", (common.database(cursor), ""))
    cursor.take("TABLE")
    kind = "FORMATTED" if cursor.take_any("FORMATTED", "EXTENDED") else "TABLE"
    name, spec = common.table(cursor), common.spec(cursor)
    return Report(kind, name, None if cursor.ended else cursor.name(), spec)


def _set(cursor: Cursor) -> Statement:
    named = cursor.peek()
    if cursor.peek(2).word != "." and (named.word in _OF_SQL or named.value.lower() in SETTINGS):
        return controls.set_(cursor)
    cursor.expect("SET")
    if cursor.ended:
        return Report("SETTINGS")
    name, equals, value = _rest(cursor).partition("=")
    name, value = name.strip().removeprefix("hiveconf:").lower(), value.strip()
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    return Set(name, value) if equals else Report("SETTINGS", text=name)


def _reset(cursor: Cursor) -> Statement:
    cursor.expect("RESET")
    if cursor.ended:
        return Set("", "")
    return controls.Set("RESET", {_rest(cursor).lower(): None})


def _use(cursor: Cursor) -> Statement:
    cursor.expect("USE")
    if cursor.peek().kind != lexer.END:
        cursor.take_any("DATABASE", "SCHEMA")
    return Use(common.database(cursor))


def _add(cursor: Cursor) -> Statement:
    cursor.expect("ADD")
    cursor.refuse("JAR", "JARS", "ARCHIVE", "ARCHIVES", within="ADD")
    cursor.expect_any("FILE", "FILES")
    paths: list[Text] = []
    while cursor.token.kind in (lexer.STRING, lexer.PARAMETER):
        paths.append(common.text(cursor))
    return AddFiles(tuple(paths or _rest(cursor).split()))


def _cache(cursor: Cursor) -> Statement:
    if cursor.take("CLEAR", "CACHE"):
        return Cache("CLEAR CACHE")
    if cursor.take("UNCACHE", "TABLE"):
        if_exists = cursor.take("IF", "EXISTS")
        return Cache("UNCACHE TABLE", common.table(cursor), if_exists=if_exists)
    lazy = cursor.expect_any("CACHE TABLE", "CACHE LAZY TABLE") != "CACHE TABLE"
    name = common.table(cursor)
    cursor.refuse("OPTIONS", "AS", "SELECT", within="CACHE TABLE")
    return Cache("CACHE TABLE", name, lazy)


def _maintain(cursor: Cursor) -> Statement:
    tag = cursor.advance().word
    cursor.expect("TABLE")
    name = common.table(cursor)
    if tag == "ANALYZE":
        common.spec(cursor, dynamic=True)
        cursor.expect("COMPUTE", "STATISTICS")
        if cursor.take_any("NOSCAN", "FOR ALL COLUMNS", "FOR COLUMNS") and not cursor.ended:
            cursor.several(cursor.name)
    return controls.Maintain(tag, (name,))


PARSERS: dict[str, Callable[[Cursor], Statement]] = {
    **dict.fromkeys(("DESCRIBE", "DESC"), _describe),
    **dict.fromkeys(("CACHE", "UNCACHE", "CLEAR"), _cache),
    **dict.fromkeys(("ANALYZE", "REFRESH"), _maintain),
    "SHOW": _show,
    "SET": _set,
    "RESET": _reset,
    "USE": _use,
    "ADD": _add,
}


def _pattern(cursor: Cursor) -> str | None:
    return cursor.string() if cursor.take("LIKE") or cursor.token.kind == lexer.STRING else None


def _rest(cursor: Cursor) -> str:
    """As it is written, for it need not be HiveQL."""
    first = cursor.at
    cursor.advance()
    cursor.at = len(cursor.tokens) - 1
    return common.since(cursor, first)
