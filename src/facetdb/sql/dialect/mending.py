"""The text and parameters that DuckDB is given for a query, worked out once for the same types."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import tzinfo
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from facetdb.core.columns import INTEGER_BITS, JSON, JSONB, ColumnType, fold
from facetdb.models.tables import spelling
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Name
from facetdb.models.tables.spelling.times import HALF_DAY
from facetdb.sql.dialect import (
    COMPILED,
    composites,
    corrections,
    idioms,
    json_operators,
    json_values,
    neighbours,
    padding,
)
from facetdb.sql.dialect.conversions import CALENDARS, CLOCKS, SHORT_YEAR
from facetdb.sql.dialect.corrections import Corrected
from facetdb.sql.dialect.json_scopes import Scopes, Tables
from facetdb.sql.dialect.trees import Tree, Unbound
from facetdb.sql.dialect.values import parameter_type
from facetdb.sql.duck import hosting
from facetdb.sql.duck.views import View
from facetdb.sql.duck.workspace import Workspace
from facetdb.sql.query import Query

T = TypeVar("T")
Types = Mapping[str, ColumnType | None]
"""For each parameter, as it is spelled without its `$`."""

_MAX_KNOWN = 16
_LONGEST_MOMENT = 100
_MISREAD = re.compile(rf"\s*(\{{.*|[-+]?[0-9]*\.[0-9]+\s*|{SHORT_YEAR}.*)", re.DOTALL)
_READ_HERE = {*INTEGER_BITS, "DECIMAL", "LIST", *CLOCKS, *CALENDARS}
_ARITHMETIC = {"+", "-", "*", "/", "%"}


class Mended(NamedTuple):
    corrected: Corrected
    calls: frozenset[str]
    """The functions that it needs."""


class Mender:
    """One query's, for all threads. A workspace that it is given has the query's views."""

    def __init__(self, query: Query) -> None:
        self._text = query.text
        written = list(_written(query))
        self._concerns = corrections.concerns(written)
        self._unchanged = Mended(Corrected(query.text), hosting.calls(query.text))
        self._strings = [token.value for token in query.tokens if token.kind == lexer.STRING]
        self._calculates = any(token.word in _ARITHMETIC for token in query.tokens)
        self._names_json = any(token.word in json_values.WORDS for token in written)
        self._names = {fold(token.value) for token in query.tokens if token.kind != lexer.STRING}
        self._pads = any(token.word in padding.WORDS for token in written)
        self._known: dict[Any, Any] = {}

    @classmethod
    def of(cls, query: Query) -> Mender:
        found: Mender = query.plans.get(cls) or query.plans.setdefault(cls, cls(query))
        return found

    def mended(
        self,
        workspace: Workspace,
        views: Mapping[Name, View],
        values: Mapping[str, Any],
        types: Types | None,
        places: int,
    ) -> Mended:
        """There are either `values` or `types`. `places` is the scale of a quotient."""
        chars = self._chars(views, values)
        kinds, tables = _kinds(views), self._json_tables(views)
        if tables is None and not (
            chars.chars or any(not name or name in repr(kinds) for name in self._concerns)
        ):
            return self._unchanged
        known = _types_of(values) if types is None else types

        def mend() -> Mended:
            tree = self._tree(workspace, known)
            fields = Scopes(tree, tables).result if tree and tables is not None else ()
            corrected = tree and corrections.corrected(tree, places, chars, tables)
            corrected = (corrected or self._unchanged.corrected)._replace(fields=fields)
            return Mended(corrected, hosting.calls(corrected.sql))

        key = kinds, *known.items(), *(tables or {}).items(), places, chars, workspace.folds
        return self._once((*key, workspace.host.signatures), mend)

    def read(
        self, workspace: Workspace, views: Mapping[Name, View], values: dict[str, Any], zone: tzinfo
    ) -> dict[str, Any]:
        """The parameters. Text that DuckDB would round or misread becomes the value it spells."""
        values = self._with_json(workspace, views, values, zone)
        doubtful = [name for name, value in values.items() if self._is_doubtful(value)]
        if not doubtful:
            return values
        wanted = self._wanted(workspace, views, values)
        return values | {
            name: spelling.reader(kind)(values[name], zone)
            for name in doubtful
            if (kind := wanted[name]) and kind.name in _READ_HERE
        }

    def types(self, workspace: Workspace, views: Mapping[Name, View], known: Types) -> Types:
        """`known`, with as many of the missing ones as the query tells."""
        tree = self._tree(workspace, known)
        if tree is None:
            return known
        if (tables := self._json_tables(views)) is not None:
            json_values.mend(tree, tables)
        idioms.mend(tree)
        composites.mend_rows(tree)
        if tables is not None:
            json_operators.mend(tree)
        return neighbours.parameter_types(tree)

    def _chars(self, views: Mapping[Name, View], values: Mapping[str, Any]) -> padding.Widths:
        """Nothing, unless the spaces of a CHAR column may matter to the query."""
        sources = [view.source for view in views.values()]
        if not any(column.type.name == "CHAR" for each in sources for column in each.columns):
            return padding.Widths()
        named = (c for each in sources for c in each.columns if fold(c.name) in self._names)
        widths = padding.Widths.of(named)
        stored = (each.container for each in sources if hasattr(each, "container"))
        if any(each.model == "hive" for each in stored):  # Its CHAR has no padding.
            widths = widths._replace(sized=frozenset())
        texts = chain(values.values(), self._strings)
        matters = self._pads or any(kind.name == "VARCHAR" for _, kind in widths.sized)
        matters = matters or any(type(text) is str and text.endswith(" ") for text in texts)
        return widths if matters else padding.Widths()

    def _json_tables(self, views: Mapping[Name, View]) -> Tables | None:
        """None if the query has nothing to do with JSON."""
        declared = (column for view in views.values() for column in view.source.columns)
        if not (self._names_json or any(c.type.name in ("JSON", "JSONB") for c in declared)):
            return None
        return {
            (fold(schema), fold(name)): tuple(
                (c.name, c.type if c.type in (JSON, JSONB) else None) for c in view.source.columns
            )
            for (schema, name), view in views.items()
        }

    def _with_json(
        self, workspace: Workspace, views: Mapping[Name, View], values: dict[str, Any], zone: tzinfo
    ) -> dict[str, Any]:
        """The parameters, with JSON text for each dict or list that stands where JSON does."""
        nested = [name for name, value in values.items() if isinstance(value, dict | list)]
        if not nested or self._json_tables(views) is None:
            return values
        wanted = self._wanted(workspace, views, values | dict.fromkeys(nested))
        return values | {
            name: spelling.json_text(values[name], zone)
            for name in nested
            if wanted[name] in (JSON, JSONB)
        }

    def _wanted(
        self, workspace: Workspace, views: Mapping[Name, View], values: Mapping[str, Any]
    ) -> Types:
        known = _types_of(values)
        key = _kinds(views), *known.items(), workspace.host.signatures
        return self._once(key, lambda: self.types(workspace, views, known))

    def _is_doubtful(self, value: Any) -> bool:
        return type(value) is str and bool(
            _MISREAD.fullmatch(value)
            or (len(value) < _LONGEST_MOMENT and re.search(HALF_DAY, value))
            or (self._calculates and corrections.WHOLE.fullmatch(value))
        )

    def _once(self, key: Any, make: Callable[[], T]) -> T:
        found: T | None = self._known.get(key)
        if found is None:
            if len(self._known) >= _MAX_KNOWN:
                self._known.clear()
            found = self._known[key] = make()
        return found

    def _tree(self, workspace: Workspace, types: Types) -> Tree | None:
        def ask(expression: str, argument: str) -> str:
            if "_plan" in expression:
                workspace.define(hosting.calls(argument))
            return workspace.ask(expression, argument)

        try:
            return Tree(ask, self._text, types)
        except Unbound:
            return None


def _written(query: Query) -> Iterator[lexer.Token]:
    """Its tokens, but for those of a compiled query, which means the same mended or not."""
    depth, done = 0, 0
    for token in query.tokens:
        if not depth and query.text[done : token.start].strip() == COMPILED:
            depth = 1
        if depth:
            depth += (token.word == "(") - (token.word == ")")
        if not depth or token.kind == lexer.END:
            yield token
        done = token.end


def _kinds(views: Mapping[Name, View]) -> tuple[Any, ...]:
    return tuple((view.image.shape.type, view.wide) for view in views.values())


def _types_of(values: Mapping[str, Any]) -> Types:
    return {name: parameter_type(value) for name, value in values.items()}
