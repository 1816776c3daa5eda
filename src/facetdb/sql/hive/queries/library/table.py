"""The table of functions that take values and give one. An operator's name has no small letter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from facetdb.core.columns import ColumnType
from facetdb.errors import QueryError, Unsupported
from facetdb.models.tables.language.cursor import Cursor
from facetdb.sql.dialect.values import duck_type
from facetdb.sql.hive import lexer, types
from facetdb.sql.hive.queries import casts
from facetdb.sql.hive.queries.values import Value, call, constant, macro, named

Build = Callable[..., Value]
B = TypeVar("B", bound=Build)

MANY = 1 << 16


class Function(NamedTuple):
    build: Build
    parameters: Sequence[ColumnType | None]
    """What each argument is converted to, if anything. The last goes for any further ones."""
    least: int
    most: int
    defaults: Sequence[Any]
    """Of the last parameters. A column's name shows them, as Spark's does."""


FUNCTIONS: dict[str, Function] = {}


def function(names: str, signature: str, *defaults: Any) -> Callable[[B], B]:
    """A signature is Hive's types or `any`. One that may be left out ends with `?`, and one that
    may be repeated with `*`. The result is named for the call unless it has a name.
    """
    words = signature.split()
    parameters = [None if word.startswith("any") else _type(word.rstrip("?*")) for word in words]
    least = sum(word[-1] not in "?*" for word in words) - len(defaults)
    most = MANY if signature.endswith("*") else len(words)

    def register(build: B) -> B:
        entry = Function(build, parameters, least, most, defaults)
        FUNCTIONS.update(dict.fromkeys(names.split(), entry))
        return build

    return register


def define(names: str, signature: str, returns: str, body: str, *defaults: Any) -> None:
    """A function that is a macro of a, b, c and so on."""
    kind = _type(returns)
    name = macro(
        f"f_{names.split()[0].lower()}",
        len(signature.split()),
        f"CAST({body} AS {duck_type(kind)})",
    )
    function(names, signature, *defaults)(
        lambda *given: Value(call(name, *(each.sql for each in given)), kind)
    )


def apply(name: str, *given: Value) -> Value:
    build, parameters, least, most, defaults = FUNCTIONS[name]
    check_count(name, len(given), least, most)
    given += tuple(map(constant, defaults[len(given) - least :]))
    kinds = (parameters[min(at, len(parameters) - 1)] for at in range(len(given)))
    taken = [
        each if kind is None else casts.implicitly(each, kind, name)
        for each, kind in zip(given, kinds, strict=True)
    ]
    found = build(*taken)
    heading = found.heading if not found.name else ""
    is_named = found.name and not any(found.name == each.name for each in given)
    return found._replace(
        name=found.name if is_named else f"{name}({named(given)})", heading=heading
    )


def check_count(name: str, count: int, least: int, most: int) -> None:
    if not least <= count <= most:
        wanted = f"{least} or more" if most == MANY else f"from {least} to {most}"
        said = f"{name} takes {least if least == most else wanted} argument(s), not {count}"
        raise QueryError(said).coded("42883")


def known(value: Value, what: str) -> Any:
    """The value of an argument that must be a literal."""
    if value.constant is None:
        raise Unsupported(f"{what} must be a literal or a parameter, unlike {value.name}")
    return value.constant


def _type(spelled: str) -> ColumnType:
    return types.parse(Cursor(spelled, lexer.tokens(spelled)))
