"""Columns and constraints, as CREATE TABLE and ALTER TABLE declare them."""

from __future__ import annotations

from typing import Any, NamedTuple

from facetdb.core.columns import ColumnType
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.definition import ALWAYS, BY_DEFAULT, Check, Field, Reference
from facetdb.models.tables.language import types
from facetdb.models.tables.language.cursor import Cursor

RULE_WORDS = ("CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN", "EXCLUDE")

_AFTER_DEFAULT = (*RULE_WORDS, ",", "NOT", "NULL", "REFERENCES", "COLLATE", "GENERATED", "DEFAULT")
_ACTIONS = ("NO ACTION", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT")
_SERIALS = {
    **dict.fromkeys(("SMALLSERIAL", "SERIAL2"), "SMALLINT"),
    **dict.fromkeys(("SERIAL", "SERIAL4"), "INTEGER"),
    **dict.fromkeys(("BIGSERIAL", "SERIAL8"), "BIGINT"),
}
_SEQUENCE_NUMBERS = {
    **dict.fromkeys(("INCREMENT BY", "INCREMENT"), "increment"),
    **dict.fromkeys(("START WITH", "START"), "start"),
    "MINVALUE": "least",
    "MAXVALUE": "most",
    "RESTART WITH": "next",
}


class Unique(NamedTuple):
    name: str
    columns: tuple[str, ...]
    primary: bool = False
    nulls_equal: bool = False


Rule = Unique | Check | Reference
"""Its name may be empty, and its other names are as they were written."""


class Declaration(NamedTuple):
    field: Field
    counter: dict[str, Any] | None
    """The options of its sequence, if it is SERIAL or an identity."""
    rules: tuple[Rule, ...]


def column(cursor: Cursor) -> Declaration:
    name = cursor.name()
    if cursor.ended or cursor.word in (",", ")"):
        raise QueryError(f"the column {name} needs a type")
    counter: dict[str, Any] | None = None
    if cursor.word in _SERIALS:
        field, counter = Field(name, ColumnType(_SERIALS[cursor.advance().word]), False), {}
    else:
        kind, varying = column_type(cursor)
        field = Field(name, kind, varying=varying)
    rules: list[Rule] = []
    said_null = False
    while not (cursor.ended or cursor.word in (",", ")")):
        label = cursor.name() if cursor.take("CONSTRAINT") else ""
        if cursor.take("NOT", "NULL"):
            field = field._replace(nullable=False)
        elif cursor.take("NULL"):
            said_null = True
        elif cursor.word in ("DEFAULT", "GENERATED") and (field.default or counter is not None):
            raise QueryError(f"the column {name} has more than one default")
        elif cursor.take("DEFAULT"):
            field = field._replace(default=cursor.until(_AFTER_DEFAULT))
        elif cursor.take("GENERATED"):
            how, counter = identity(cursor)
            field = field._replace(identity=how, nullable=False)
        else:
            rules.append(_rule(cursor, label, (name,)))
    if said_null and not field.nullable:
        raise QueryError(f"the column {name} is declared both NULL and NOT NULL")
    return Declaration(field, counter, tuple(rules))


def column_type(cursor: Cursor) -> tuple[ColumnType, bool]:
    """A type, and whether it is `Field.varying`."""
    varying = cursor.word == "VARCHAR" or cursor.peek().word == "VARYING"
    kind = types.parse(cursor)
    if cursor.take("COLLATE") and (name := cursor.qualified()[1]) not in ("C", "POSIX", "default"):
        raise Unsupported(f"the collation {name} is not supported; text is ordered by code point")
    return kind, varying


def identity(cursor: Cursor) -> tuple[str, dict[str, Any]]:
    """What follows GENERATED."""
    how = cursor.expect_any(ALWAYS, BY_DEFAULT)
    cursor.expect("AS")
    if not cursor.take("IDENTITY"):
        raise Unsupported("a generated column is not supported; use a view")
    options = {}
    if cursor.take("("):
        options = sequence_options(cursor)
        cursor.expect(")")
    return how, options


def sequence_options(cursor: Cursor) -> dict[str, Any]:
    """For `sequences.configured`."""
    options: dict[str, Any] = {}
    while True:
        cursor.refuse("CYCLE", "SEQUENCE NAME", within="a sequence")
        if phrase := cursor.take_any(*_SEQUENCE_NUMBERS):
            options[_SEQUENCE_NUMBERS[phrase]] = cursor.integer()
        elif phrase := cursor.take_any("NO MINVALUE", "NO MAXVALUE"):
            options[_SEQUENCE_NUMBERS[phrase[3:]]] = None
        elif cursor.take("RESTART"):
            options["next"] = cursor.integer() if cursor.token.kind == "number" else None
        elif cursor.take("AS"):
            options["type"] = types.parse(cursor).name
        elif cursor.take("CACHE"):  # Each process caches as many as its pace calls for.
            cursor.integer()
        elif not cursor.take("NO", "CYCLE"):
            return options


def table_rule(cursor: Cursor) -> Rule:
    return _rule(cursor, cursor.name() if cursor.take("CONSTRAINT") else "", ())


def nulls_equal(cursor: Cursor) -> bool:
    return cursor.take_any("NULLS NOT DISTINCT", "NULLS DISTINCT") == "NULLS NOT DISTINCT"


def _rule(cursor: Cursor, name: str, own: tuple[str, ...]) -> Rule:
    """`own` is the column that it is declared beside, if it is."""
    rule: Rule
    cursor.refuse("EXCLUDE", "COLLATE", "AUTOINCREMENT", "AUTO_INCREMENT")
    if cursor.take("CHECK", "("):
        rule = Check(name, cursor.until())
        cursor.expect(")")
    elif kind := cursor.take_any("PRIMARY KEY", "UNIQUE"):
        cursor.refuse("USING INDEX")
        equal = kind == "UNIQUE" and nulls_equal(cursor)
        rule = Unique(name, own or cursor.bracketed(cursor.name), kind != "UNIQUE", equal)
    elif own and cursor.word == "REFERENCES":
        rule = _reference(cursor, name, own)
    elif not own and cursor.take("FOREIGN", "KEY"):
        rule = _reference(cursor, name, cursor.bracketed(cursor.name))
    else:
        raise cursor.unexpected("a constraint")
    timings = ("NOT DEFERRABLE", "DEFERRABLE", "INITIALLY DEFERRED", "INITIALLY IMMEDIATE")
    while timing := cursor.take_any(*timings):
        if timing in timings[1:3]:
            if not isinstance(rule, Reference):
                raise Unsupported("only a foreign key can be DEFERRABLE")
            rule = rule._replace(deferrable=True, deferred=rule.deferred or timing == timings[2])
    cursor.refuse("NOT VALID", "NO INHERIT", "INCLUDE", "WITH", "USING", within="a constraint")
    return rule


def _reference(cursor: Cursor, name: str, own: tuple[str, ...]) -> Reference:
    cursor.expect("REFERENCES")
    parent = cursor.qualified()
    rule = Reference(name, own, parent, cursor.bracketed(cursor.name) if cursor.word == "(" else ())
    cursor.refuse("MATCH PARTIAL")
    rule = rule._replace(full=cursor.take_any("MATCH FULL", "MATCH SIMPLE") == "MATCH FULL")
    while event := cursor.take_any("ON DELETE", "ON UPDATE"):
        action = cursor.expect_any(*_ACTIONS)
        if cursor.word == "(":
            raise Unsupported(f"{action} of only some columns is not supported")
        deleting = event == "ON DELETE"
        rule = rule._replace(on_delete=action) if deleting else rule._replace(on_update=action)
    return rule
