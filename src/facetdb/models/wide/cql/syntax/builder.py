"""Making the tree: a method for each rule of the grammar, given the rule's children."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lark import Transformer, v_args

from facetdb.models.wide.cql.errors import unsupported
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tokens import Token
from facetdb.models.wide.cql.syntax.tree import Expression, Name, Place, TypeName

_SYNONYMS = {"COLUMNFAMILY": "TABLE", "COLUMNFAMILIES": "TABLES"}


class Misplaced(Exception):
    """Something that the grammar takes cannot stand where it does."""


def _words(_: Any, *tokens: Token) -> str:
    return " ".join(_SYNONYMS.get(token.text, token.text) for token in tokens)


@v_args(inline=True)
class Builder(Transformer[Token, Any]):
    operator = batch_kind = indexed_part = dropped = whole = a_keyspace = an_object = _words

    def yes(self) -> bool:
        return True

    def nothing(self) -> None:
        return None

    def several(self, *items: Any) -> tuple[Any, ...]:
        return items

    def place(self, keyspace: Token | None, name: Token) -> Place:
        return Place(keyspace.value if keyspace else None, name.value)

    def names(self, *tokens: Token) -> tuple[str, ...]:
        return tuple(token.value for token in tokens)

    def ascending(self, column: Token) -> tuple[str, bool]:
        return column.value, False

    def descending(self, column: Token) -> tuple[str, bool]:
        return column.value, True

    def plain_type(self, first: Token, second: Token | None = None) -> TypeName:
        place = Place(first.value, second.value) if second else Place(None, first.value)
        return TypeName(place, (), (second or first).text[0] == '"')

    def generic_type(self, name: Token, parameters: tuple[TypeName, ...]) -> TypeName:
        return TypeName(Place(None, name.value), parameters)

    def set_type(self, parameters: tuple[TypeName, ...]) -> TypeName:
        return TypeName(Place(None, "set"), parameters)

    def class_type(self, constant: Token) -> TypeName:
        vector = constant.value.kind == "integer"
        raise unsupported("vector types" if vector else "types that are named by a Java class")

    # Expressions

    def value(self, token: Token) -> Any:
        return token.value

    def name(self, token: Token) -> Name:
        return Name(token.value)

    def null(self) -> tree.Null:
        return tree.Null()

    def list_(self, items: Any) -> tree.Items:
        return tree.Items("[]", items or ())

    def set_(self, items: Any) -> tree.Items:
        return tree.Items("{}", items or ())

    def tuple_(self, items: Any) -> tree.Items:
        return tree.Items("()", items)

    def pairs(self, *pairs: Any) -> tree.Pairs:
        return tree.Pairs(pairs)

    def arithmetic(self, left: Expression, sign: Token, right: Expression) -> tree.Arithmetic:
        return tree.Arithmetic(sign.text, left, right)

    def negation(self, operand: Expression) -> tree.Negation:
        return tree.Negation(operand)

    def hint(self, type: TypeName, value: Expression) -> tree.Hint:
        return tree.Hint(type, value)

    def cast(self, value: Expression, type: TypeName) -> tree.Cast:
        return tree.Cast(value, type)

    def call(self, function: Token, arguments: Any) -> tree.Call:
        return tree.Call(function.value, arguments or ())

    def count_rows(self, function: Token) -> tree.Call:
        if function.value != (None, "count"):
            raise Misplaced("only count takes * as its argument")
        return tree.Call(function.value, (tree.Star(),))

    def element(self, of: Expression, key: Expression) -> tree.Element:
        return tree.Element(of, _term(key))

    def slice(self, of: Expression, low: Expression | None, high: Expression | None) -> tree.Slice:
        if low is None and high is None:
            raise Misplaced("a slice needs at least one of its ends")
        return tree.Slice(of, low and _term(low), high and _term(high))

    def field(self, of: Expression, name: Token) -> tree.Field:
        return tree.Field(of, name.value)

    def term(self, expression: Expression) -> Expression:
        return _term(expression)

    def integer(self, token: Token) -> Any:
        if token.value.kind != "integer":
            raise Misplaced(f"expected an integer, not {token.text[:40]}")
        return token.value

    # SELECT

    def select(self, json: Any, distinct: Any, selection: Any, table: Place, *rest: Any) -> Any:
        where, group, order, limits, filtering = rest
        for each in group or ():
            _fixed(each)
        clauses = where or (), group or (), order or ()
        return tree.Select(
            bool(json),
            bool(distinct),
            selection,
            table,
            *clauses,
            limits[0],
            limits[1],
            bool(filtering),
        )

    def selected(self, value: Expression, alias: Token | None) -> tree.Selected:
        return tree.Selected(_fixed(value), alias.value if alias else None)

    def compare(self, subject: Any, operator: str, value: Expression) -> tree.Relation:
        return tree.Relation(subject, operator, value)

    def among(self, subject: Any, choices: Expression) -> tree.Relation:
        return tree.Relation(subject, "IN", choices)

    def choices(self, items: Any) -> tree.Items:
        return tree.Items("()", tuple(map(_term, items or ())))

    def token(self, columns: tuple[str, ...]) -> tree.Token:
        return tree.Token(columns)

    def several_columns(self, columns: tuple[str, ...]) -> tree.Several:
        return tree.Several(columns)

    def column_element(self, column: Token, key: Expression) -> tree.Element:
        return tree.Element(Name(column.value), key)

    def column_field(self, column: Token, name: Token) -> tree.Field:
        return tree.Field(Name(column.value), name.value)

    # Writes

    def insert(self, table: Place, values: Any, if_not_exists: Any, using: Any) -> tree.Insert:
        conditions: tree.Conditions = "NOT EXISTS" if if_not_exists else ()
        return tree.Insert(table, values, conditions, using or tree.Using())

    def values(self, columns: tuple[str, ...], values: tuple[Expression, ...]) -> Any:
        return columns, tuple(map(_term, values))

    def json_or_null(self, value: Expression) -> tree.Json:
        return _json(value, False)

    def json_or_unset(self, value: Expression) -> tree.Json:
        return _json(value, True)

    def update(
        self, table: Place, using: Any, assignments: Any, where: Any, conditions: Any
    ) -> Any:
        return tree.Update(table, using or tree.Using(), assignments, where, conditions or ())

    def assignment(self, target: tree.Part, value: Expression) -> tree.Assignment:
        match value:
            case tree.Arithmetic("+", Name() as same, operand):
                return self.add(_itself(target, same), _term(operand))
            case tree.Arithmetic("-", Name() as same, operand):
                return self.subtract(_itself(target, same), _term(operand))
            case tree.Arithmetic("+", operand, Name() as same):
                return tree.Assignment(_itself(target, same), "prepend", _term(operand))
        return tree.Assignment(target, "=", _term(value))

    def add_negative(self, target: tree.Part, same: Token, number: Token) -> tree.Assignment:
        if _fixed(number.value) != ("integer", number.text) or number.text[0] != "-":
            raise Misplaced(f"expected + or - before {number.text[:40]}")
        return self.add(_itself(target, Name(same.value)), number.value)

    def add(self, target: tree.Part, value: Expression) -> tree.Assignment:
        return tree.Assignment(_itself(target, target), "+", value)

    def subtract(self, target: tree.Part, value: Expression) -> tree.Assignment:
        return tree.Assignment(_itself(target, target), "-", value)

    def delete(self, parts: Any, table: Place, using: Any, where: Any, conditions: Any) -> Any:
        if using and using.ttl is not None:
            raise Misplaced("DELETE takes no TTL")
        return tree.Delete(parts or (), table, using or tree.Using(), where, conditions or ())

    def exists(self) -> str:
        return "EXISTS"

    def using(self, *settings: tuple[str, Expression]) -> tree.Using:
        return tree.Using(**dict(settings))

    def timestamp(self, value: Expression) -> tuple[str, Expression]:
        return "timestamp", value

    def ttl(self, value: Expression) -> tuple[str, Expression]:
        return "ttl", value

    def batch(self, kind: Any, using: Any, *changes: tree.Change) -> tree.Batch:
        return tree.Batch(kind or "LOGGED", using or tree.Using(), changes)

    def use(self, keyspace: Token) -> tree.Use:
        return tree.Use(keyspace.value)

    # Definitions

    def create_keyspace(self, if_not_exists: Any, name: Token, options: Any) -> Any:
        return tree.CreateKeyspace(name.value, bool(if_not_exists), options)

    def alter_keyspace(self, if_exists: Any, name: Token, options: Any) -> Any:
        return tree.AlterKeyspace(name.value, bool(if_exists), options)

    def option(self, name: Token, value: Expression) -> tuple[str, Expression]:
        if not (isinstance(value, tree.Constant | Name | tree.Pairs) or value == ("{}", ())):
            raise Misplaced(f"the option {name.value} takes a constant or a map")
        return name.value, value

    def create_table(self, if_not_exists: Any, place: Place, members: Any, more: Any) -> Any:
        parts = [part for each in members for part in (each if type(each) is list else [each])]
        columns = tuple(part for part in parts if isinstance(part, tree.ColumnDefinition))
        keys = tuple(part for part in parts if isinstance(part, tree.PrimaryKey))
        order = tuple(column for each in more or () if type(each) is list for column in each)
        options = tuple(each for each in more or () if type(each) is tuple)
        return tree.CreateTable(place, bool(if_not_exists), columns, keys, order, options)

    def column(self, name: Token, type: TypeName, static: Any = None) -> tree.ColumnDefinition:
        return tree.ColumnDefinition(name.value, type, bool(static))

    def key_column(self, column: tree.ColumnDefinition) -> list[Any]:
        return [column, tree.PrimaryKey((column.name,), ())]

    def primary_key(self, partition: tuple[str, ...], clustering: Any) -> tree.PrimaryKey:
        return tree.PrimaryKey(partition, clustering or ())

    def clustering_order(self, order: Any) -> list[Any]:
        return list(order)

    def alter_table(self, if_exists: Any, place: Place, change: Any) -> tree.AlterTable:
        return tree.AlterTable(place, bool(if_exists), change)

    def add_columns(self, if_not_exists: Any, *columns: Any) -> tree.AddColumns:
        return tree.AddColumns(bool(if_not_exists), columns)

    def drop_columns(self, if_exists: Any, names: tuple[str, ...]) -> tree.DropColumns:
        return tree.DropColumns(bool(if_exists), names)

    def rename_columns(self, if_exists: Any, *renames: Any) -> tree.RenameColumns:
        return tree.RenameColumns(bool(if_exists), renames)

    def rename(self, old: Token, new: Token) -> tuple[str, str]:
        return old.value, new.value

    def retype_column(self, name: Token, type: TypeName) -> tree.RetypeColumn:
        return tree.RetypeColumn(name.value, type)

    def set_options(self, options: Any) -> tree.SetOptions:
        return tree.SetOptions(options)

    def create_type(self, if_not_exists: Any, place: Place, *fields: Any) -> tree.CreateType:
        return tree.CreateType(place, bool(if_not_exists), fields)

    def alter_type(self, if_exists: Any, place: Place, change: Any) -> tree.AlterType:
        if isinstance(change, tree.AddColumns) and change.columns[0].static:
            raise Misplaced("a field of a type cannot be STATIC")
        return tree.AlterType(place, bool(if_exists), change)

    def create_index(self, custom: Any, if_not_exists: Any, name: Any, *rest: Any) -> Any:
        table, targets, (using, options) = rest
        if using and using.value.kind != "string":
            raise Misplaced("USING takes a string")
        flags, method = (bool(custom), bool(if_not_exists)), using and using.value.text
        return tree.CreateIndex(
            name and name.value, *flags, table, targets or (), method, options or ()
        )

    def target(self, *words: Any) -> tree.IndexTarget:
        return tree.IndexTarget(words[-1].value, words[0].lower() if words[1:] else "")

    def drop(self, kind: Any, if_exists: Any, place: Place) -> tree.Drop:
        if kind in ("KEYSPACE", "SCHEMA"):
            return tree.Drop("KEYSPACE", bool(if_exists), _unqualified(place))
        return tree.Drop(kind, bool(if_exists), place)

    def truncate(self, table: Place) -> tree.Truncate:
        return tree.Truncate(table)

    def describe(self, described: tuple[str, Place | None], internals: Any) -> tree.Describe:
        what, place = described
        if place and what.endswith("KEYSPACE"):
            _unqualified(place)
        return tree.Describe(what, place, bool(internals))

    def describe_whole(self, what: str) -> tuple[str, None]:
        return what, None

    def describe_any(self, place: Place) -> tuple[str, Place]:
        return "", place


def _term(expression: Expression) -> Expression:
    """Refuse one that names a column, or has a `Lifted` constant where no column types it."""
    match expression:
        case tree.Items(_, items):
            for item in items:
                _term(item)
        case tree.Pairs(pairs):
            fields = all(isinstance(key, Name) for key, _ in pairs)
            for key, value in pairs:
                _term(value if fields else tree.Items("()", (key, value)))
        case Name(name):
            raise Misplaced(f"expected a value, not the name {name}; text goes in single quotes")
        case tree.Field() | tree.Element() | tree.Slice() | tree.Star():
            raise Misplaced("expected a value, not a part of a column")
        case tree.Call() | tree.Arithmetic() | tree.Negation() | tree.Hint() | tree.Cast():
            for operand in _operands(expression):
                _term(_fixed(operand))
    return expression


def _fixed(expression: Expression) -> Expression:
    if isinstance(expression, tree.Lifted):
        raise Misplaced("what this constant means depends on its text")
    for operand in _operands(expression):
        _fixed(operand)
    return expression


def _operands(node: tuple[Any, ...]) -> Iterator[Expression]:
    for child in node:
        if isinstance(child, Expression):
            yield child
        elif type(child) is tuple:
            yield from _operands(child)


def _json(value: Expression, default_unset: bool) -> tree.Json:
    if not isinstance(value, tree.Marker) and value[0] != "string":
        raise Misplaced("INSERT JSON takes a string or a bind marker")
    return tree.Json(value, default_unset)


def _itself(target: tree.Part, operand: tree.Part) -> Name:
    if not isinstance(target, Name) or target != operand:
        raise Misplaced("a column can be changed only from itself, as in n = n + 1")
    return target


def _unqualified(place: Place) -> Place:
    if place.keyspace is not None:
        raise Misplaced("the name of a keyspace has no dot")
    return place
