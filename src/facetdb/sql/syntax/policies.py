"""The statements of the security policy: users, roles, GRANT, REVOKE, LABEL and AUDIT."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from facetdb.core.access import Privilege
from facetdb.core.security.policy import ALL
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Cursor
from facetdb.sql.syntax.common import Statement

Path = tuple[str, ...]

_PRIVILEGES = ("SELECT", "INSERT", "UPDATE", "DELETE")
_OTHER_PRIVILEGES = "TRUNCATE REFERENCES TRIGGER CREATE CONNECT TEMPORARY TEMP EXECUTE USAGE"
_OTHER_OPTIONS = (
    "CREATEDB CREATEROLE REPLICATION BYPASSRLS CONNECTION VALID IN ROLE ADMIN RENAME SET"
)
_SCHEMA = ("SCHEMA", "NAMESPACE", "KEYSPACE", "ALL TABLES IN SCHEMA")


class Given(NamedTuple):
    """A string that a parameter gives."""

    key: int | str


Text = str | Given | None


@dataclass(eq=False)
class Account(Statement):
    tag: str
    name: str
    options: dict[str, Any] | None = field(repr=False)
    """None for a role."""


@dataclass(eq=False)
class DropAccounts(Statement):
    names: tuple[str, ...]
    if_exists: bool
    tag = "DROP ROLE"


class Object(NamedTuple):
    kind: str
    """SCHEMA, KEYS, RDF, FAMILY, TABLE, SEQUENCE, or empty for whatever has the name."""
    path: Path
    """For every schema it is empty, for keys it is the pattern, and for RDF a kind and any IRI."""


@dataclass(eq=False)
class Grant(Statement):
    """Of privileges on objects, or of roles, or of tokens."""

    tag: str
    grantees: tuple[str, ...] = ()
    privileges: tuple[Privilege, ...] = ()
    objects: tuple[Object, ...] = ()
    roles: tuple[str, ...] = ()
    tokens: tuple[Text, ...] = ()


@dataclass(eq=False)
class Label(Statement):
    subject: Object
    by_field: bool
    value: Text | Path
    tag = "LABEL"


@dataclass(eq=False)
class Audit(Statement):
    tag: str
    privileges: tuple[Privilege, ...]
    objects: tuple[Object, ...]


def is_about_accounts(cursor: Cursor) -> bool:
    return cursor.word in ("CREATE", "ALTER", "DROP") and cursor.peek().word in ("USER", "ROLE")


def account(cursor: Cursor) -> Statement:
    verb, noun = cursor.advance().word, cursor.advance().word
    if verb == "DROP":
        if_exists = cursor.take("IF", "EXISTS")
        return DropAccounts(cursor.several(cursor.name), if_exists)
    name, options = cursor.name(), dict[str, Any]()
    logs_in = verb == "ALTER" or noun == "USER"
    cursor.take("WITH")
    while not cursor.ended:
        cursor.refuse(*_OTHER_OPTIONS.split(), within=f"{verb} {noun}")
        if cursor.take_any("PASSWORD", "ENCRYPTED PASSWORD"):
            options["password"] = _text(cursor)
        elif cursor.take("KERBEROS"):
            options["kerberos"] = _text(cursor)
        elif word := cursor.take_any("SUPERUSER", "NOSUPERUSER"):
            options["superuser"] = word == "SUPERUSER"
        elif verb == "CREATE" and (word := cursor.take_any("LOGIN", "NOLOGIN")):
            logs_in = word == "LOGIN"
        else:  # What stands here may be a password, so it is not quoted.
            said = "expected PASSWORD, KERBEROS, SUPERUSER or NOSUPERUSER"
            raise QueryError(f"syntax error in {verb} {noun}: {said}")
    if options and not logs_in:
        raise QueryError("a role does not log in and has no options; write CREATE USER")
    return Account(f"{verb} ROLE", name, options if logs_in else None)


def _grant(cursor: Cursor) -> Statement:
    statement = Grant(cursor.advance().word)
    cursor.refuse("GRANT OPTION", "ADMIN OPTION", within="REVOKE")
    if cursor.word == "LABEL" and cursor.peek().kind in (lexer.STRING, lexer.PARAMETER):
        cursor.advance()
        statement.tokens = cursor.several(lambda: _text(cursor))
    elif any(token.word == "ON" for token in cursor.tokens):
        statement.privileges, statement.objects = _privileges(cursor), _objects(cursor)
    else:
        statement.roles = cursor.several(cursor.name)
    cursor.expect("TO" if statement.tag == "GRANT" else "FROM")
    statement.grantees = cursor.several(cursor.name)
    cursor.refuse("WITH GRANT OPTION", "WITH ADMIN OPTION", "GRANTED BY", "CASCADE")
    return statement


def _label(cursor: Cursor) -> Statement:
    cursor.expect("LABEL")
    subject = _keys(cursor) or _rdf(cursor) or Object("", _path(cursor))
    if cursor.expect_any("AS", "BY") == "AS":
        return Label(subject, False, _text(cursor))
    return Label(subject, True, None if cursor.take("NULL") else _path(cursor))


def _audit(cursor: Cursor) -> Statement:
    return Audit(cursor.advance().word, _privileges(cursor), _objects(cursor))


PARSERS: dict[str, Callable[[Cursor], Statement]] = {
    **dict.fromkeys(("GRANT", "REVOKE"), _grant),
    **dict.fromkeys(("AUDIT", "NOAUDIT"), _audit),
    "LABEL": _label,
}


def _privileges(cursor: Cursor) -> tuple[Privilege, ...]:
    def one() -> Privilege:
        if word := cursor.take_any(*_OTHER_PRIVILEGES.split()):
            raise Unsupported(
                f"there is no privilege {word}; there are {', '.join(_PRIVILEGES)}, ALL"
            )
        privilege = Privilege[cursor.expect_any(*_PRIVILEGES)]
        if cursor.word == "(":
            raise Unsupported("a column cannot be granted by itself; hide the others with LABEL")
        return privilege

    return ALL if cursor.take_any("ALL PRIVILEGES", "ALL") else cursor.several(one)


def _objects(cursor: Cursor) -> tuple[Object, ...]:
    cursor.expect("ON")
    if cursor.take("ALL", "SCHEMAS"):
        return (Object("SCHEMA", ()),)
    if cursor.peek().word in ("TO", "FROM", ".", ",") or cursor.peek().kind == lexer.END:
        kind = ""  # It is a name, even if it is one of the words below.
    elif cursor.take_any(*_SCHEMA):
        return cursor.several(lambda: Object("SCHEMA", (cursor.name(),)))
    else:
        cursor.refuse("DATABASE", "FUNCTION", "ALL", within="ON")
        kind = cursor.take_any("FAMILY", "TABLE", "SEQUENCE")
    return cursor.several(lambda: _keys(cursor) or _rdf(cursor) or Object(kind, _path(cursor)))


def _keys(cursor: Cursor) -> Object | None:
    if cursor.word != "KEYS" or cursor.peek().kind != lexer.STRING:
        return None
    cursor.advance()
    if not (pattern := cursor.string()):
        raise QueryError("a pattern of keys cannot be empty; '*' matches all")
    return Object("KEYS", (pattern,))


def _rdf(cursor: Cursor) -> Object | None:
    if cursor.take("RDF", "DEFAULT", "GRAPH"):
        return Object("RDF", ("DEFAULT GRAPH",))
    if cursor.word != "RDF" or cursor.peek().word not in ("GRAPH", "PREDICATE"):
        return None
    cursor.advance()
    return Object("RDF", (cursor.advance().word, cursor.string()))


def _path(cursor: Cursor) -> Path:
    steps = [cursor.name()]
    while cursor.take("."):
        steps.append(cursor.name())
    return tuple(steps)


def _text(cursor: Cursor) -> Text:
    if cursor.token.kind == lexer.PARAMETER:
        return Given(lexer.parameter_key(cursor.advance().value[1:]))
    if cursor.token.kind != lexer.STRING and cursor.word != "NULL":
        raise QueryError("syntax error: expected a string in single quotes, or NULL")
    return None if cursor.take("NULL") else cursor.string()
