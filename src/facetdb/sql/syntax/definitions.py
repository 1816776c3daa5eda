"""CREATE, ALTER, DROP, TRUNCATE and COMMENT."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language.cursor import Cursor, Name
from facetdb.sql.syntax import declarations, selects
from facetdb.sql.syntax.common import Statement
from facetdb.sql.syntax.declarations import RULE_WORDS, Declaration, Rule

_PATTERN_CLASSES = ("TEXT_PATTERN_OPS", "VARCHAR_PATTERN_OPS", "BPCHAR_PATTERN_OPS")
"""They ask for text in the order of its code points, which every index has."""


@dataclass(eq=False)
class Create(Statement):
    name: Name
    replace: bool
    if_missing: bool
    creates = True


@dataclass(eq=False)
class CreateTable(Create):
    columns: tuple[Declaration, ...]
    rules: tuple[Rule, ...]
    tag = "CREATE TABLE"


@dataclass(eq=False)
class CreateTableAs(Create):
    names: tuple[str, ...]
    query: str
    filled: bool
    tag = "SELECT"


@dataclass(eq=False)
class CreateView(Create):
    names: tuple[str, ...]
    query: str
    tag = "CREATE VIEW"


@dataclass(eq=False)
class CreateIndex(Create):
    table: Name
    fields: tuple[tuple[str, int], ...]
    """The text of each, and 1 or -1."""
    unique: bool
    nulls_equal: bool
    where: str
    tag = "CREATE INDEX"


@dataclass(eq=False)
class CreateSchema(Create):
    tag = "CREATE SCHEMA"


@dataclass(eq=False)
class CreateSequence(Create):
    options: dict[str, Any]
    tag = "CREATE SEQUENCE"


@dataclass(eq=False)
class Drop(Statement):
    kind: str
    names: tuple[Name, ...]
    if_exists: bool
    cascade: bool


class Action(NamedTuple):
    """One step of an ALTER."""

    kind: str
    name: str = ""
    """The column or constraint."""
    value: Any = None
    lenient: bool = False
    """IF EXISTS, or IF NOT EXISTS."""
    cascade: bool = False


@dataclass(eq=False)
class Alter(Statement):
    kind: str
    name: Name
    if_exists: bool
    actions: tuple[Action, ...]


@dataclass(eq=False)
class Truncate(Statement):
    names: tuple[Name, ...]
    restart: bool
    cascade: bool
    tag = "TRUNCATE TABLE"


@dataclass(eq=False)
class Comment(Statement):
    name: Name
    column: str
    text: str | None
    tag = "COMMENT"


def create(cursor: Cursor) -> Statement:
    cursor.expect("CREATE")
    replace, unique = cursor.take("OR", "REPLACE"), cursor.take("UNIQUE")
    kind = _kind(cursor, "CREATE")
    if (unique and kind != "INDEX") or (replace and kind not in ("TABLE", "VIEW")):
        raise cursor.unexpected()
    cursor.refuse("CONCURRENTLY", "AUTHORIZATION", within=f"CREATE {kind}")
    if_missing = cursor.take("IF", "NOT", "EXISTS")
    name = ("", "") if kind == "INDEX" and cursor.word == "ON" else cursor.qualified()
    head = name, replace, if_missing
    statement: Statement
    if kind == "TABLE":
        statement = _table(cursor, *head)
    elif kind == "VIEW":
        names = cursor.bracketed(cursor.name) if cursor.word == "(" else ()
        statement = CreateView(*head, names, _query(cursor, "CREATE VIEW"))
    elif kind == "INDEX":
        statement = _index(cursor, name, if_missing, unique)
    elif kind == "SEQUENCE":
        statement = CreateSequence(*head, declarations.sequence_options(cursor))
    else:
        statement = CreateSchema(*head)
    _refuse_rest(cursor, f"CREATE {kind}")
    return statement


def drop(cursor: Cursor) -> Statement:
    cursor.expect("DROP")
    kind = _kind(cursor, "DROP")
    cursor.refuse("CONCURRENTLY", within=f"DROP {kind}")
    if_exists = cursor.take("IF", "EXISTS")
    statement = Drop(kind, cursor.several(cursor.qualified), if_exists, _cascade(cursor))
    statement.tag = f"DROP {kind}"
    return statement


def alter(cursor: Cursor) -> Statement:
    cursor.expect("ALTER")
    kind = _kind(cursor, "ALTER")
    if_exists = cursor.take("IF", "EXISTS")
    cursor.take("ONLY")
    name = cursor.qualified()
    actions: tuple[Action, ...] = ()
    if kind != "SCHEMA" and cursor.take("RENAME", "TO"):
        actions = (Action("RENAME", value=cursor.name()),)
    elif kind == "TABLE":
        actions = cursor.several(lambda: _action(cursor))
    elif kind == "SEQUENCE":
        actions = (Action("CONFIGURE", value=declarations.sequence_options(cursor)),)
    _refuse_rest(cursor, f"ALTER {kind}")
    statement = Alter(kind, name, if_exists, actions)
    statement.tag = f"ALTER {kind}"
    return statement


def truncate(cursor: Cursor) -> Statement:
    cursor.expect("TRUNCATE")
    cursor.take("TABLE")
    cursor.take("ONLY")
    names = cursor.several(cursor.qualified)
    restart = cursor.take_any("RESTART IDENTITY", "CONTINUE IDENTITY") == "RESTART IDENTITY"
    return Truncate(names, restart, _cascade(cursor))


def comment(cursor: Cursor) -> Statement:
    cursor.expect("COMMENT", "ON")
    if not (kind := cursor.take_any("TABLE", "VIEW", "COLUMN")):
        raise Unsupported(f"COMMENT ON {cursor.word} is not supported")
    names = ["", cursor.name()]
    while cursor.take("."):
        names.append(cursor.name())
    column = names.pop() if kind == "COLUMN" else ""
    if len(names) not in (2, 3):
        raise cursor.unexpected("a qualified name")
    cursor.expect("IS")
    return Comment((names[-2], names[-1]), column, None if cursor.take("NULL") else cursor.string())


PARSERS: dict[str, Callable[[Cursor], Statement]] = {
    "CREATE": create,
    "DROP": drop,
    "ALTER": alter,
    "TRUNCATE": truncate,
    "COMMENT": comment,
}


def _kind(cursor: Cursor, verb: str) -> str:
    if kind := cursor.take_any("TABLE", "VIEW", "INDEX", "SCHEMA", "SEQUENCE"):
        return kind
    if cursor.token.kind != "word":
        raise cursor.unexpected()
    second = cursor.peek().word if cursor.peek().word in ("TABLE", "VIEW", "TEMPORARY") else ""
    raise Unsupported(f"{verb} {cursor.word} {second}".rstrip() + " is not supported")


def _refuse_rest(cursor: Cursor, statement: str) -> None:
    if cursor.token.kind == "word":
        raise Unsupported(f"{cursor.word} is not supported in {statement}")


def _cascade(cursor: Cursor) -> bool:
    return cursor.take_any("CASCADE", "RESTRICT") == "CASCADE"


def _query(cursor: Cursor, statement: str) -> str:
    if not cursor.take("AS"):
        _refuse_rest(cursor, statement)
        raise cursor.unexpected("AS and a query")
    if cursor.word not in (*selects.FIRST_WORDS, "WITH"):
        raise cursor.unexpected("a query")
    first = cursor.at
    cursor.until()
    tail = [token.word for token in cursor.tokens[first : cursor.at]][-3:]
    if tail[-1] in ("DATA", "OPTION") and "WITH" in tail:
        cursor.at -= len(tail) - tail.index("WITH")
    return cursor.text[cursor.tokens[first].start : cursor.tokens[cursor.at - 1].end]


def _table(cursor: Cursor, name: Name, replace: bool, if_missing: bool) -> Statement:
    if cursor.word != "(" or _names_then_query(cursor):
        names = cursor.bracketed(cursor.name) if cursor.word == "(" else ()
        query = _query(cursor, "CREATE TABLE")
        filled = cursor.take_any("WITH DATA", "WITH NO DATA") != "WITH NO DATA"
        return CreateTableAs(name, replace, if_missing, names, query, filled)

    def item() -> Declaration | Rule:
        cursor.refuse("LIKE", within="CREATE TABLE")
        is_rule = cursor.word in RULE_WORDS
        return declarations.table_rule(cursor) if is_rule else declarations.column(cursor)

    items = cursor.bracketed(item)
    if cursor.take("WITH", "(", "FILLFACTOR", "=") and (
        cursor.integer() != 100 or not cursor.take(")")
    ):
        raise Unsupported("of the storage parameters, only fillfactor = 100 is supported")
    columns = tuple(each for each in items if isinstance(each, Declaration))
    rules = tuple(each for each in items if not isinstance(each, Declaration))
    return CreateTable(name, replace, if_missing, columns, rules)


def _names_then_query(cursor: Cursor) -> bool:
    first = cursor.at
    cursor.advance()
    cursor.until()
    found, cursor.at = cursor.sees(")", "AS"), first
    return found


def _index(cursor: Cursor, name: Name, if_missing: bool, unique: bool) -> Statement:
    def field() -> tuple[str, int]:
        text = cursor.until((",", "ASC", "DESC", "NULLS", *_PATTERN_CLASSES))
        last = cursor.tokens[cursor.at - 1]
        if last.word.endswith("_OPS") and len(text) > len(last.value):
            raise Unsupported(f"the operator class {last.value} is not supported")
        cursor.take_any(*_PATTERN_CLASSES)
        direction = -1 if cursor.take_any("ASC", "DESC") == "DESC" else 1
        cursor.take_any("NULLS FIRST", "NULLS LAST")  # No index is read for its order.
        return text, direction

    cursor.expect("ON")
    cursor.take("ONLY")
    table = cursor.qualified()
    if cursor.take("USING") and not cursor.take_any("BTREE", "HASH"):
        raise Unsupported(f"an index USING {cursor.word} is not supported")
    fields = cursor.bracketed(field)
    equal = declarations.nulls_equal(cursor)
    where = cursor.until() if cursor.take("WHERE") else ""
    if name[0]:
        raise QueryError("an index is in the namespace of its table; leave that out of its name")
    return CreateIndex(name, False, if_missing, table, fields, unique, equal, where)


def _action(cursor: Cursor) -> Action:
    if not (verb := cursor.take_any("ADD", "DROP", "RENAME", "ALTER")):
        _refuse_rest(cursor, "ALTER TABLE")
        raise cursor.unexpected()
    if verb == "ADD" and cursor.word in RULE_WORDS:
        return Action("ADD CONSTRAINT", value=declarations.table_rule(cursor))
    kind = f"{verb} {cursor.take_any('COLUMN', 'CONSTRAINT') or 'COLUMN'}"
    if kind == "ADD COLUMN":
        lenient = cursor.take("IF", "NOT", "EXISTS")
        return Action(kind, "", declarations.column(cursor), lenient)
    if verb == "DROP":
        lenient = cursor.take("IF", "EXISTS")
        return Action(kind, cursor.name(), None, lenient, _cascade(cursor))
    name = cursor.name()
    if verb == "RENAME":
        cursor.expect("TO")
        return Action(kind, name, cursor.name())
    if kind != "ALTER COLUMN":
        raise Unsupported(f"{kind} is not supported")
    return _column_action(cursor, name)


def _column_action(cursor: Cursor, name: str) -> Action:
    if cursor.take_any("SET DATA TYPE", "TYPE"):
        kind, varying = declarations.column_type(cursor)
        using = cursor.until((",",)) if cursor.take("USING") else ""
        return Action("TYPE", name, (kind, varying, using))
    if said := cursor.take_any("SET DEFAULT", "DROP DEFAULT"):
        return Action("DEFAULT", name, cursor.until((",",)) if said == "SET DEFAULT" else None)
    if said := cursor.take_any("SET NOT NULL", "DROP NOT NULL"):
        return Action("NULLABLE", name, said == "DROP NOT NULL")
    if cursor.take("ADD", "GENERATED"):
        return Action("ADD IDENTITY", name, declarations.identity(cursor))
    if cursor.take("DROP", "IDENTITY"):
        return Action("DROP IDENTITY", name, None, cursor.take("IF", "EXISTS"))
    if cursor.word == "RESTART":
        return Action("RESTART", name, declarations.sequence_options(cursor))
    raise Unsupported(f"ALTER COLUMN ... {cursor.word} {cursor.peek().word} is not supported")
