"""The table of functions. Operators are in it under their signs, and casts as "cast as <type>".

A function that has no result raises ArithmeticError, which its caller reports as `FunctionFailed`.
One that is given an argument outside its domain raises `Invalid`. Cassandra draws the same line.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from facetdb.models.wide.cql.types import Type

NEGATE = "negation"


class Function(NamedTuple):
    parameters: tuple[Type, ...]
    result: Type
    apply: Callable[..., Any]
    kind: Literal["strict", "total", "volatile", "aggregate"] = "strict"
    """A strict one gives null for any null, while a total one is called with it. A volatile one
    is called with the transaction. An aggregate is called with nothing, for an `Accumulator`."""


Generic = Callable[[Type], Function | None]
"""From the type of its one argument to the function, or to None if that type will not do."""

OVERLOADS: dict[str, list[Function]] = {}
GENERICS: dict[str, Generic] = {}
REFUSED = {
    name: what
    for what, names in {
        "data masking": "mask_null mask_default mask_replace mask_inner mask_outer mask_hash",
        "vector search": "similarity_cosine similarity_euclidean similarity_dot_product",
    }.items()
    for name in names.split()
}


def define(name: str, function: Function) -> None:
    """Add an overload, also under the name that it had before Cassandra 5: toDate for to_date."""
    for spelling in {name, name.replace("_", "")}:
        OVERLOADS.setdefault(spelling, []).append(function)


def generic(*names: str) -> Callable[[Generic], Generic]:
    def register(make: Generic) -> Generic:
        GENERICS.update(dict.fromkeys(names, make))
        return make

    return register
