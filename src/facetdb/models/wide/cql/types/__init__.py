"""CQL's types, and finding one from its name in a statement or its form in the catalog.

`base` says what a type can do, and each family has a module. The catalog holds a scalar as its
name, and any other type as [name, frozen, members], to which a user type adds its keyspace, its
label and its fields.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from facetdb.models.wide.cql.errors import BadSyntax, Invalid
from facetdb.models.wide.cql.syntax.tree import Place, TypeName
from facetdb.models.wide.cql.types.base import Type
from facetdb.models.wide.cql.types.collections import List as list_of
from facetdb.models.wide.cql.types.collections import Map as map_of
from facetdb.models.wide.cql.types.collections import Set as set_of
from facetdb.models.wide.cql.types.composites import MAX_DEPTH, too_deep
from facetdb.models.wide.cql.types.durations import DURATION
from facetdb.models.wide.cql.types.identifiers import INET, TIMEUUID, UUID
from facetdb.models.wide.cql.types.jsons import by_name, parse_json
from facetdb.models.wide.cql.types.numbers import (
    BIGINT,
    COUNTER,
    DECIMAL,
    DOUBLE,
    FLOAT,
    INT,
    SMALLINT,
    TINYINT,
    VARINT,
)
from facetdb.models.wide.cql.types.structures import Tuple as tuple_of
from facetdb.models.wide.cql.types.structures import UserType as user_type
from facetdb.models.wide.cql.types.texts import ASCII, BLOB, BOOLEAN, TEXT
from facetdb.models.wide.cql.types.times import DATE, TIME, TIMESTAMP

__all__ = [
    "ASCII", "BIGINT", "BLOB", "BOOLEAN", "COUNTER", "DATE", "DECIMAL", "DOUBLE", "DURATION",
    "FLOAT", "INET", "INT", "SCALARS", "SMALLINT", "TEXT", "TIME", "TIMESTAMP", "TIMEUUID",
    "TINYINT", "UUID", "VARINT", "Type", "by_name", "list_of", "load", "map_of", "parse_json",
    "resolve", "set_of", "tuple_of", "user_type",
]  # fmt: skip

SCALARS: dict[str, Type] = {
    each.name: each
    for family in (
        (TINYINT, SMALLINT, INT, BIGINT, COUNTER, VARINT, FLOAT, DOUBLE, DECIMAL),
        (ASCII, TEXT, BLOB, BOOLEAN, UUID, TIMEUUID, INET, TIMESTAMP, DATE, TIME, DURATION),
    )
    for each in family
} | {"varchar": TEXT}

_COLLECTIONS: dict[str, Callable[..., Type]] = {"list": list_of, "set": set_of, "map": map_of}
_PARAMETERS = {"frozen": 1, "list": 1, "set": 1, "map": 2}


def load(dumped: Any) -> Type:
    """The inverse of `Type.dump`."""
    if isinstance(dumped, str):
        return SCALARS[dumped]
    name, frozen, members = dumped[0], dumped[1], list(map(load, dumped[2]))
    if name == "udt":
        return user_type(dumped[3], dumped[4], dumped[5], members, frozen)
    return tuple_of(members) if name == "tuple" else _COLLECTIONS[name](*members, frozen)


def resolve(name: TypeName, find_user_type: Callable[[Place], Type]) -> Type:
    """`find_user_type` gives a type that is not frozen, or raises."""

    def within(name: TypeName, frozen: bool, depth: int) -> Type:
        place, parameters, quoted = name
        if depth > 2 * MAX_DEPTH:  # Each level may say "frozen".
            raise too_deep()
        if not parameters:
            found = None if quoted or place.keyspace else SCALARS.get(place.name)
            found = found or find_user_type(place)
            return found.frozen() if frozen else found
        word = place.name
        if word != "tuple" and _PARAMETERS.get(word) != len(parameters):
            raise BadSyntax(f"no type named {word:.80} takes {len(parameters)} in <...>")
        inner = frozen or word in ("frozen", "tuple")
        return _compose(word, [within(each, inner, depth + 1) for each in parameters], frozen)

    return within(name, False, 0)


def _compose(word: str, members: list[Type], frozen: bool) -> Type:
    if word == "frozen":
        if not members[0].members:
            raise BadSyntax(f"only a collection, tuple or user type is frozen, not {members[0]}")
        return members[0]
    if COUNTER in members:
        raise Invalid(f"a {word} cannot hold counters")
    if word == "tuple":
        return tuple_of(members)
    if word != "list" and members[0] is DURATION:
        role = "element of a set" if word == "set" else "key of a map"
        raise Invalid(f"durations have no order, so one cannot be the {role}")
    for member in members:
        if member.multicell:
            raise Invalid(f"what a {word} holds must be frozen; write frozen<{member}>")
    return _COLLECTIONS[word](*members, frozen)
