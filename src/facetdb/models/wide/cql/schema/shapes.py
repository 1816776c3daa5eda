"""Types as trees: how large they may be, what they use, and replacing the user types in them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.types.base import Type

MAX_PARTS = 20_000
"""Of all of a table's types together, since each column has its user types whole."""

_COLLECTIONS: dict[str, Callable[..., Type]] = {
    "list": types.list_of,
    "set": types.set_of,
    "map": types.map_of,
}


def is_collection(type: Type) -> bool:
    return type.name in _COLLECTIONS


def has_duration(type: Type) -> bool:
    return type.contains(lambda each: each.name == "duration")


def uses(type: Type, label: str) -> bool:
    """Whether it is that user type, or has it anywhere within."""
    return type.contains(lambda each: each.name == "udt" and each.label == label)


def check_size(table: str, members: Iterable[Type]) -> None:
    if sum(member.size for member in members) > MAX_PARTS:
        raise Invalid(
            f"the table {table:.80} would have over {MAX_PARTS:,} types, with nested ones"
        )


def substituted(type: Type, new: Type) -> Type:
    """With `new` wherever the user type of its name is."""

    def user_type(old: Type, members: Sequence[Type]) -> Type:
        fields, parts = (
            (new.fields, new.members) if old.label == new.label else (old.fields, members)
        )
        return types.user_type(old.keyspace, old.label, fields, parts, not old.multicell)

    return _rebuilt(type, user_type)


def anonymous(type: Type) -> Type:
    """With tuples in place of user types, so that it outlasts them."""
    return _rebuilt(type, lambda _, members: types.tuple_of(members))


def _rebuilt(type: Type, user_type: Callable[[Type, Sequence[Type]], Type]) -> Type:
    members = tuple(_rebuilt(member, user_type) for member in type.members)
    if type.name == "udt":
        return user_type(type, members)
    if is_collection(type):
        return _COLLECTIONS[type.name](*members, frozen=not type.multicell)
    return types.tuple_of(members) if type.name == "tuple" else type
