"""The statements that steer a session: transactions, settings, cursors, PREPARE and COPY."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from facetdb.core.columns import ColumnType, fold, quote
from facetdb.errors import AccessDenied, Unsupported
from facetdb.models.tables.language import lexer, types
from facetdb.models.tables.language.cursor import Cursor, Name
from facetdb.sql.syntax import selects
from facetdb.sql.syntax.common import Expression, Statement, expression
from facetdb.sql.syntax.selects import Select

_LEVELS = ("SERIALIZABLE", "REPEATABLE READ", "READ COMMITTED", "READ UNCOMMITTED")
_SPELLED_SETTINGS = {
    "TIME ZONE": "timezone",
    "TRANSACTION ISOLATION LEVEL": "transaction_isolation",
    "SESSION AUTHORIZATION": "session_authorization",
    "NAMES": "client_encoding",
    "SCHEMA": "search_path",
}


class Control(Statement):
    """It needs a session, which `db.sql` is not."""

    writes = False


@dataclass(eq=False)
class Begin(Control):
    tag: str
    read_only: bool | None


@dataclass(eq=False)
class End(Control):
    tag: str
    """COMMIT or ROLLBACK."""
    chain: bool = False


@dataclass(eq=False)
class Savepoint(Statement):
    tag: str
    """SAVEPOINT, RELEASE or ROLLBACK."""
    name: str
    writes, is_plain = False, True


@dataclass(eq=False)
class SetConstraints(Statement):
    names: tuple[str, ...]
    """None at all stands for ALL."""
    deferred: bool
    tag, writes = "SET CONSTRAINTS", False


@dataclass(eq=False)
class Set(Control):
    tag: str
    values: dict[str, str | None]
    """None asks for the default, and the name "all" for that of every setting."""
    local: bool = False


@dataclass(eq=False)
class Show(Statement):
    name: str
    tag, writes = "SHOW", False


@dataclass(eq=False)
class Prepare(Control):
    name: str
    types: tuple[ColumnType, ...]
    statement: Statement
    tag = "PREPARE"


@dataclass(eq=False)
class Execute(Control):
    name: str
    arguments: tuple[Expression, ...]
    tag = "EXECUTE"


@dataclass(eq=False)
class Discard(Control):
    tag: str
    """DEALLOCATE, CLOSE CURSOR, DISCARD ALL or UNLISTEN."""
    name: str | None = None
    """None stands for all."""


@dataclass(eq=False)
class Declare(Control):
    name: str
    query: Select
    held: bool
    tag = "DECLARE CURSOR"


@dataclass(eq=False)
class Fetch(Control):
    tag: str
    """FETCH or MOVE."""
    name: str
    count: int | None


@dataclass(eq=False)
class CopyFrom(Statement):
    """Its parameter is a function from the columns to batches of rows."""

    table: Name
    columns: tuple[str, ...] | None
    options: dict[str, str | tuple[str, ...] | None]
    tag = "COPY"


@dataclass(eq=False)
class CopyTo(Control):
    query: Select
    options: dict[str, str | tuple[str, ...] | None]
    tag = "COPY"


@dataclass(eq=False)
class Maintain(Statement):
    tag: str
    """VACUUM or ANALYZE."""
    tables: tuple[Name, ...]
    writes = False


def begin(cursor: Cursor) -> Statement:
    tag = cursor.expect_any("BEGIN", "START TRANSACTION")
    cursor.take_any("WORK", "TRANSACTION")
    return Begin(tag, _modes(cursor))


def end(cursor: Cursor) -> Statement:
    tag = "COMMIT" if cursor.advance().word in ("COMMIT", "END") else "ROLLBACK"
    cursor.take_any("WORK", "TRANSACTION")
    cursor.refuse("PREPARED", within=tag)
    if tag == "ROLLBACK" and cursor.take("TO"):
        return _savepoint(cursor, tag)
    return End(tag, cursor.take_any("AND CHAIN", "AND NO CHAIN") == "AND CHAIN")


def set_(cursor: Cursor) -> Statement:
    cursor.expect("SET")
    if cursor.take("CONSTRAINTS"):
        names = () if cursor.take("ALL") else cursor.several(lambda: cursor.qualified()[1])
        return SetConstraints(names, cursor.expect_any("DEFERRED", "IMMEDIATE") == "DEFERRED")
    if scope := cursor.take_any("SESSION CHARACTERISTICS AS TRANSACTION", "TRANSACTION"):
        cursor.refuse("SNAPSHOT", within="SET TRANSACTION")
        read_only, local = _modes(cursor), scope == "TRANSACTION"
        name = "default_" * (not local) + "transaction_read_only"
        return Set("SET", {} if read_only is None else {name: str(read_only)}, local)
    cursor.refuse("ROLE", "SESSION AUTHORIZATION", "VARIABLE", within="SET")
    local = cursor.take_any("LOCAL", "SESSION") == "LOCAL"
    name = _setting(cursor)
    cursor.take_any("TO", "=")
    if cursor.take_any("DEFAULT", "LOCAL"):
        return Set("SET", {name: None}, local)
    words = cursor.several(lambda: _value(cursor, quoting=name == "search_path"))
    return Set("SET", {name: ", ".join(words)}, local)


def reset(cursor: Cursor) -> Statement:
    cursor.expect("RESET")
    return Set("RESET", {_setting(cursor): None})


def show(cursor: Cursor) -> Statement:
    cursor.expect("SHOW")
    return Show(_setting(cursor))


def prepare(cursor: Cursor, inner: Callable[[Cursor], Statement]) -> Statement:
    cursor.expect("PREPARE")
    cursor.refuse("TRANSACTION", within="PREPARE")
    name = cursor.name()
    declared = cursor.bracketed(lambda: types.parse(cursor)) if cursor.word == "(" else ()
    cursor.expect("AS")
    if cursor.word not in (*selects.FIRST_WORDS, "WITH", "INSERT", "UPDATE", "DELETE"):
        raise cursor.unexpected("a query, INSERT, UPDATE or DELETE")
    return Prepare(name, declared, inner(cursor))


def execute(cursor: Cursor) -> Statement:
    cursor.expect("EXECUTE")
    name = cursor.name()
    return Execute(
        name, () if cursor.ended else cursor.bracketed(lambda: expression(cursor, (",",)))
    )


def discard(cursor: Cursor) -> Statement:
    if said := cursor.take_any("DISCARD ALL", "UNLISTEN *"):
        return Discard(said.rstrip(" *"))
    if not (said := cursor.take_any("DEALLOCATE PREPARE", "DEALLOCATE", "CLOSE")):
        raise Unsupported(f"{cursor.word} {cursor.peek().word} is not supported")
    tag = "CLOSE CURSOR" if said == "CLOSE" else "DEALLOCATE"
    return Discard(tag, None if cursor.take("ALL") else cursor.name())


def declare(cursor: Cursor, query: Callable[[Cursor], Select] | None = None) -> Statement:
    cursor.expect("DECLARE")
    name = cursor.name()
    while cursor.take_any("NO SCROLL", "INSENSITIVE", "ASENSITIVE"):
        pass
    cursor.refuse("SCROLL", "BINARY", within="DECLARE")
    cursor.expect("CURSOR")
    held = cursor.take_any("WITH HOLD", "WITHOUT HOLD") == "WITH HOLD"
    cursor.expect("FOR")
    return Declare(name, (query or _query)(cursor), held)


def fetch(cursor: Cursor) -> Statement:
    tag = cursor.advance().word
    cursor.refuse("PRIOR", "FIRST", "LAST", "ABSOLUTE", "RELATIVE", "BACKWARD", "-", within=tag)
    cursor.take_any("NEXT", "FORWARD")
    count = cursor.integer() if cursor.token.kind == lexer.NUMBER else 1
    everything = cursor.take("ALL")
    cursor.take_any("FROM", "IN")
    return Fetch(tag, cursor.name(), None if everything else count)


def copy(cursor: Cursor) -> Statement:
    cursor.expect("COPY")
    if cursor.take("("):
        query = _query(cursor)
        cursor.expect(")", "TO")
        return CopyTo(query, _copy_options(cursor, "STDOUT"))
    table = cursor.qualified()
    columns = cursor.bracketed(cursor.name) if cursor.word == "(" else None
    if cursor.expect_any("FROM", "TO") == "FROM":
        return CopyFrom(table, columns, _copy_options(cursor, "STDIN"))
    listed = ", ".join(map(quote, columns)) if columns else "*"
    query = Select(f"SELECT {listed} FROM {'.'.join(map(quote, filter(None, table)))}")
    return CopyTo(query, _copy_options(cursor, "STDOUT"))


def maintain(cursor: Cursor) -> Statement:
    tag = "VACUUM" if cursor.advance().word == "VACUUM" else "ANALYZE"
    cursor.refuse("FULL", within="VACUUM; use facetdb compact")
    if cursor.word in ("(", "FREEZE", "VERBOSE"):
        raise Unsupported(f"{tag} takes no options")
    cursor.take("ANALYZE")
    return Maintain(tag, () if cursor.ended else cursor.several(cursor.qualified))


PARSERS: dict[str, Callable[[Cursor], Statement]] = {
    **dict.fromkeys(("BEGIN", "START"), begin),
    **dict.fromkeys(("COMMIT", "END", "ROLLBACK", "ABORT"), end),
    **dict.fromkeys(("SAVEPOINT", "RELEASE"), lambda c: _savepoint(c, c.advance().word)),
    **dict.fromkeys(("DEALLOCATE", "CLOSE", "DISCARD", "UNLISTEN"), discard),
    **dict.fromkeys(("FETCH", "MOVE"), fetch),
    **dict.fromkeys(("VACUUM", "ANALYZE", "ANALYSE"), maintain),
    "SET": set_,
    "RESET": reset,
    "SHOW": show,
    "EXECUTE": execute,
    "DECLARE": declare,
    "COPY": copy,
}


def _savepoint(cursor: Cursor, tag: str) -> Statement:
    if tag != "SAVEPOINT" and cursor.peek().kind != lexer.END:
        cursor.take("SAVEPOINT")
    return Savepoint(tag, fold(cursor.name()))


def _query(cursor: Cursor) -> Select:
    if cursor.word in ("INSERT", "UPDATE", "DELETE"):
        raise Unsupported(f"{cursor.word} is not supported in this position")
    if cursor.word not in (*selects.FIRST_WORDS, "WITH"):
        raise cursor.unexpected("a query")
    return selects.select(cursor)


def _modes(cursor: Cursor) -> bool | None:
    """Whether they say READ ONLY. Every isolation level is met by the one that there is."""
    read_only = None
    while not cursor.ended:
        if cursor.take("ISOLATION", "LEVEL"):
            cursor.expect_any(*_LEVELS)
        elif not cursor.take_any(",", "NOT DEFERRABLE", "DEFERRABLE"):
            read_only = cursor.expect_any("READ ONLY", "READ WRITE") == "READ ONLY"
    return read_only


def _setting(cursor: Cursor) -> str:
    if phrase := cursor.take_any(*_SPELLED_SETTINGS):
        return _SPELLED_SETTINGS[phrase]
    return ".".join(filter(None, cursor.qualified())).lower()


def _value(cursor: Cursor, *, quoting: bool = False) -> str:
    sign = cursor.take_any("-", "+")
    if cursor.token.kind not in (lexer.WORD, lexer.NAME, lexer.STRING, lexer.NUMBER):
        raise cursor.unexpected("a value")
    token = cursor.advance()
    if token.kind == lexer.WORD:
        return sign + fold(token.value)
    return quote(token.value) if quoting and not token.value.isidentifier() else sign + token.value


def _copy_options(cursor: Cursor, stream: str) -> dict[str, str | tuple[str, ...] | None]:
    if cursor.token.kind == lexer.STRING or cursor.word == "PROGRAM":
        raise AccessDenied(
            f"COPY reads and writes no file and runs no program; use {stream}, psql's \\copy, "
            "or facetdb import and export"
        )
    cursor.expect(stream)
    cursor.take("WITH")

    def option() -> tuple[str, str | tuple[str, ...] | None]:
        name = cursor.name().lower()
        if cursor.word in (",", ")"):
            return name, None
        if cursor.word == "(":
            return name, cursor.bracketed(cursor.name)
        return name, "*" if cursor.take("*") else _value(cursor)

    options = dict(cursor.bracketed(option) if cursor.word == "(" else ())
    while not cursor.ended:  # The spelling from before there were brackets.
        if word := cursor.take_any("BINARY", "CSV"):
            options["format"] = word.lower()
        elif word := cursor.take_any("HEADER", "FREEZE"):
            options[word.lower()] = None
        elif word := cursor.take_any("FORCE QUOTE", "FORCE NOT NULL", "FORCE NULL"):
            names = "*" if cursor.take("*") else cursor.several(cursor.name)
            options[word.lower().replace(" ", "_")] = names
        else:
            cursor.refuse("WHERE", within="COPY")
            word = cursor.expect_any("DELIMITER", "NULL", "QUOTE", "ESCAPE", "ENCODING")
            cursor.take("AS")
            options[word.lower()] = cursor.string()
    return options
