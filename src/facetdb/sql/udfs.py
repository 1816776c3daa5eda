"""Users' Python functions, which this process's SQL can call: their names and their types.

They are kept with the open database and never stored. `duck/calling` is how DuckDB calls one.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from facetdb.core import columns
from facetdb.core.access import OWNER
from facetdb.core.columns import ColumnType
from facetdb.core.runners import Runner
from facetdb.core.security import trail
from facetdb.core.store import Store
from facetdb.core.transaction import Transaction
from facetdb.errors import AlreadyExists, Error, InvalidArgument, Unsupported
from facetdb.models.tables.language import types
from facetdb.models.tables.language.cursor import Cursor

NAMES: set[str] = set()
"""All that any database of this process has had. None is a built-in's."""

_NAME = re.compile(r"[a-z_][a-z0-9_]{0,62}")
_ANNOTATIONS: dict[Any, ColumnType] = {
    bool: columns.BOOLEAN,
    int: columns.BIGINT,
    float: columns.DOUBLE,
    Decimal: columns.decimal(38, 18),
    str: columns.VARCHAR,
    bytes: columns.BLOB,
    date: columns.DATE,
    time: columns.TIME,
    datetime: columns.TIMESTAMP,
    timedelta: columns.INTERVAL,
    UUID: columns.UUID,
}


class Udf(NamedTuple):
    name: str
    """In lower case."""
    function: Callable[..., Any]
    parameters: tuple[ColumnType, ...]
    returns: ColumnType
    takes_nulls: bool = False
    """Otherwise a NULL argument gives NULL, without a call."""
    deterministic: bool = False


class _Registry:
    def __init__(self, store: Store) -> None:
        self.functions: dict[str, Udf] = {}
        """Replaced and never changed, so that any thread may go through it."""

    def close(self) -> None:
        self.functions = {}


def registered(store: Store) -> Mapping[str, Udf]:
    return store.owned(_Registry).functions


def create(
    runner: Runner,
    name: str,
    function: Callable[..., Any],
    parameters: Sequence[str] | None = None,
    returns: str | None = None,
    *,
    takes_nulls: bool = False,
    deterministic: bool = False,
    **others: Any,
) -> None:
    """Register a function, in the place of any of that name."""
    if runner.principal.user != OWNER.user:
        runner.read(_refuse)
    for option in others:
        raise Unsupported(f"create_function takes takes_nulls and deterministic, not {option}")
    if not isinstance(name, str) or not _NAME.fullmatch(name := name.lower()):
        said = "a function's name has up to 63 ASCII letters, digits and underscores"
        raise InvalidArgument(f"{said}, unlike {name!r}").coded("42602")
    if name.startswith("facetdb_") or name in _built_in():
        raise AlreadyExists(f"{name} is part of SQL or HiveQL; choose another name").coded("42723")
    if not callable(function):
        raise InvalidArgument(f"{name} needs a function, not {function!r:.80}")
    if isinstance(parameters, str):
        raise InvalidArgument(f"parameters is a list of types, such as [{parameters!r}]")
    given = _annotated(name, function) if parameters is None else tuple(map(_named, parameters))
    _check_arity(name, function, len(given))
    result = _hinted(name, function, "return") if returns is None else _named(returns)
    udf = Udf(name, function, given, result, takes_nulls, deterministic)
    NAMES.add(name)
    registry = runner.store.owned(_Registry)
    registry.functions = registry.functions | {name: udf}


def _refuse(txn: Transaction) -> None:
    raise trail.refusal(txn, "permission denied to create a function: only the owner may")


@cache
def _built_in() -> frozenset[str]:
    import duckdb

    from facetdb.sql import system
    from facetdb.sql.dialect.respelling import CYPHER, SPARQL
    from facetdb.sql.hive import queries
    from facetdb.sql.system.routines import HOSTED, MACROS

    system.load_functions()
    with duckdb.connect(config={"temp_directory": ""}) as connection:
        listed = connection.execute(
            "SELECT function_name FROM duckdb_functions() UNION "
            "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
        ).fetchall()
    names = [*(name for (name,) in listed), *HOSTED, *MACROS, *queries.functions(), CYPHER, SPARQL]
    return frozenset(name.lower() for name in names)


def _named(text: str) -> ColumnType:
    """A type as SQL spells it, or else as Hive does."""
    if not isinstance(text, str):
        raise InvalidArgument(f"a type is given by its name, such as 'BIGINT', not as {text!r}")
    try:
        kind = types.named(text)
    except Error:
        from facetdb.sql.hive import lexer
        from facetdb.sql.hive import types as hive_types

        cursor = Cursor(text, lexer.tokens(text))
        kind = hive_types.parse(cursor)
        cursor.finish()
    return _ANNOTATIONS[Decimal] if kind == columns.NUMERIC else kind


def _annotated(name: str, function: Callable[..., Any]) -> tuple[ColumnType, ...]:
    try:
        listed = inspect.signature(function).parameters.values()
    except ValueError:
        raise InvalidArgument(f"{name} has no signature; pass parameters= and returns=") from None
    if any(each.kind is each.VAR_POSITIONAL for each in listed):
        raise InvalidArgument(f"{name} takes any number of arguments; pass parameters=")
    positional = (each for each in listed if each.kind <= each.POSITIONAL_OR_KEYWORD)
    return tuple(_hinted(name, function, each.name) for each in positional)


def _hinted(name: str, function: Callable[..., Any], part: str) -> ColumnType:
    what, option = ("its result", "returns") if part == "return" else (part, "parameters")
    try:
        hint = get_type_hints(function).get(part)
    except (NameError, TypeError):
        hint = None
    if (kind := _of_hint(hint)) is None:
        said = f"{name} has no annotation that gives a SQL type for {what}"
        raise InvalidArgument(f"{said}; annotate it, or pass {option}=")
    return kind


def _of_hint(hint: Any) -> ColumnType | None:
    origin = get_origin(hint)
    members = [_of_hint(each) for each in get_args(hint) if each is not NoneType]
    match members:
        case [ColumnType() as only] if origin in (Union, UnionType):
            return only
        case [ColumnType() as element] if origin in (list, Sequence):
            return columns.list_of(element)
        case [ColumnType() as key, ColumnType() as value] if origin in (dict, Mapping):
            return columns.map_of(key, value)
    return _ANNOTATIONS.get(hint)


def _check_arity(name: str, function: Callable[..., Any], count: int) -> None:
    try:
        inspect.signature(function).bind(*range(count))
    except ValueError:
        pass  # Many built-ins tell nothing.
    except TypeError as error:
        raise InvalidArgument(f"{name} cannot be called with {count} arguments: {error}") from None
