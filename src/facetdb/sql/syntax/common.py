"""What all statements have, and the parts that several are made of."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from facetdb.errors import InvalidArgument
from facetdb.models.tables.cells import Misfit
from facetdb.models.tables.language import expressions, lexer
from facetdb.models.tables.language.cursor import Cursor
from facetdb.models.tables.language.expressions import RESERVED, Node

Parameters = Any
"""A sequence or a mapping, which `Statement.check` has accepted."""

SQL, HIVE = "sql", "hive"

KEY_TESTS = {"?": "jsonb_exists", "?|": "jsonb_exists_any", "?&": "jsonb_exists_all"}
"""Operators that DuckDB cannot parse, and their functions."""

_LONE_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,4})?")


class Statement:
    tag: str
    """What PostgreSQL calls it."""
    dialect = SQL
    """That of the queries within it."""
    writes = True
    creates = False
    """Whether it is of use in a database that is new."""
    only_prepares = False
    """Whether it does nothing but to the statements after it in its session."""
    is_plain = False
    """Whether it may be run without DuckDB, and means the same with parameters for literals."""
    parameters: frozenset[int | str] = frozenset()
    """The index or name of each."""
    compiled: tuple[object, Any] = None, None
    """A catalog entry, and what was last worked out for it."""
    described: tuple[object, dict[Any, Any]] = None, {}
    """A version of the catalog, and the types that its parameters were last found to have."""

    def check(self, params: Sequence[Any] | Mapping[str, Any] | None) -> Parameters:
        wanted = self.parameters
        if isinstance(params, (list, tuple)) and len(params) == len(wanted) and 0 in wanted:
            return params
        if isinstance(params, Mapping):
            if missing := sorted(map(_spell, wanted - params.keys())):
                raise InvalidArgument(f"no value was given for {', '.join(missing)}")
            return {name: params[name] for name in wanted}  # type: ignore[index]
        if isinstance(params, str | bytes) or not isinstance(params, Sequence | None):
            raise InvalidArgument("parameters are given as a list, a tuple or a dict")
        if wanted and 0 not in wanted:
            raise InvalidArgument("named parameters are given as a dict").coded("42P02")
        if len(params or ()) != len(wanted):
            raise InvalidArgument(
                f"the statement has {len(wanted)} parameters, and {len(params or ())} were given"
            ).coded("42P02")
        return list(params or ())


@dataclass(eq=False)
class Explain(Statement):
    statement: Statement
    tag, writes = "EXPLAIN", False


class Expression(NamedTuple):
    text: str
    node: Node | None
    """Its tree, if it is plain."""

    @classmethod
    def of(cls, text: str) -> Expression:
        return cls(text, expressions.tree(text))


class Outputs(NamedTuple):
    """A select list, or what follows RETURNING."""

    text: str
    items: tuple[tuple[Node | None, str], ...] | None
    """If it has only columns: each with its alias, or None for a `*`."""


def expression(cursor: Cursor, stops: Collection[str]) -> Expression:
    first = cursor.at
    text = cursor.until(stops)
    end, cursor.at = cursor.at, first
    try:
        node: Node | None = expressions.parse(cursor)
    except Misfit:
        node = None
    node, cursor.at = node if cursor.at == end else None, end
    if node is None and _LONE_NUMBER.fullmatch(text):  # DuckDB would round it to a float.
        node = Node("constant", Decimal(text))
    return Expression(text, node)


def outputs(cursor: Cursor, stops: Collection[str] = ()) -> Outputs:
    first = cursor.at
    text = cursor.until(stops)
    end, cursor.at = cursor.at, first
    try:
        items: Any = cursor.several(lambda: _output(cursor))
    except Misfit:
        items = None
    items, cursor.at = items if cursor.at == end else None, end
    return Outputs(text, items)


def alias(cursor: Cursor) -> str:
    token = cursor.token
    bare = token.kind == lexer.NAME or (token.kind == lexer.WORD and token.word not in RESERVED)
    return cursor.name() if cursor.take("AS") or bare else ""


def _output(cursor: Cursor) -> tuple[Node | None, str]:
    if cursor.take("*"):
        return None, ""
    if (node := expressions.parse(cursor)).kind != "column" or cursor.sees("AS", "("):
        raise Misfit
    return node, alias(cursor)


def _spell(key: int | str) -> str:
    return f"${key + 1 if isinstance(key, int) else key}"
