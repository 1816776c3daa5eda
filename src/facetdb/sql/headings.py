"""A result's columns as PostgreSQL would name and type them, which its clients count on."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping, Sequence

from sqlglot import exp

from facetdb.core.columns import BIGINT, JSON, JSONB, NUMERIC, Column, ColumnType, fold, list_of
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import system
from facetdb.sql.dialect.json_scopes import Field
from facetdb.sql.duck.views import View
from facetdb.sql.oids import OID, TYPES, oid_of
from facetdb.sql.query import Query

_CALL = re.compile(r'(?:CAST\()*(?:main\.)?"?(\w+)"?\(')
_FUNCTIONS = {
    "quantile_cont": "percentile_cont",
    "quantile_disc": "percentile_disc",
    "count_star": "count",
    "date_part": "extract",
    "list_value": "array",
}
_NAMES: dict[type, str] = {
    exp.Case: "case",
    exp.Exists: "exists",
    exp.Array: "array",
    exp.AtTimeZone: "timezone",
    exp.Extract: "extract",
    exp.Interval: "interval",
}
_CALLS = (exp.Func, exp.Window, exp.Filter, exp.WithinGroup, exp.Mod)
_ALIKE = {"CHAR": "VARCHAR", "VARCHAR": "VARCHAR", "JSONB": "JSON", "NUMERIC": "DECIMAL"}
"""What DuckDB has made of the declared types that it lacks."""


def of(
    columns: Sequence[Column], query: Query, views: Mapping[Name, View], *, renamed: bool
) -> list[Column]:
    tree = query.tree.unnest()
    combined = isinstance(tree, exp.SetOperation)
    while isinstance(tree, exp.SetOperation):
        tree = tree.left.unnest()
    declared: dict[str, set[ColumnType]] = {}
    for view in views.values():
        for column in view.source.columns:
            declared.setdefault(fold(column.name), set()).add(column.type)
    made, words = [], {token.word for token in query.tokens}
    of_catalog = bool(views) and all(system.has(("", name)) for _, name in views)
    for column, item in zip(columns, _items(tree, len(columns)), strict=True):
        inner = item and item.unalias().unnest()
        origin = (
            column.name if inner is None else inner.name if isinstance(inner, exp.Column) else ""
        )
        named = declared.get(fold(origin), ())
        kinds = [kind for kind in named if _ALIKE.get(kind.name, kind.name) == column.type.name]
        if len(kinds) == 1 and not combined and kinds[0].name in _ALIKE:
            column = column._replace(type=kinds[0])
        elif column.type.name == "DECIMAL" and inner is not None and not _keeps_scale(inner):
            column = column._replace(type=NUMERIC)
        elif column.type == list_of(BIGINT) and of_catalog:
            column = column._replace(type=list_of(OID))
        made.append(
            column._replace(name=_name(item, column, words)) if item and renamed else column
        )
    return made


def with_jsonb(columns: list[Column], fields: Sequence[Field]) -> list[Column]:
    """Where a `*` leaves their places in doubt, the fields are matched by name."""
    if len(fields) != len(columns):
        fields = [(column.name, dict(fields).get(column.name)) for column in columns]
    return [
        column._replace(type=JSONB) if (column.type, kind) == (JSON, JSONB) else column
        for column, (_, kind) in zip(columns, fields, strict=True)
    ]


def _keeps_scale(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column) or (
        isinstance(node, exp.Cast) and bool(node.to.expressions)
    )


def _items(tree: exp.Expr, count: int) -> list[exp.Expr | None]:
    """The expression of each column, where no `*` leaves that in doubt."""
    items: list[exp.Expr | None] = list(tree.expressions) if isinstance(tree, exp.Select) else []
    spread = [
        at for at, item in enumerate(items) if item and (item.is_star or item.find(exp.Columns))
    ]
    if not spread:
        return items if len(items) == count else [None] * count
    head, tail = items[: spread[0]], items[spread[-1] + 1 :]
    return [*head, *[None] * (count - len(head) - len(tail)), *tail][:count]


def _name(item: exp.Expr, column: Column, words: Container[str]) -> str:
    """`words` are those of the query. DuckDB spells some operators as calls, too."""
    if isinstance(item, exp.Alias | exp.Column | exp.Dot):
        return column.name
    cast = item.unnest()
    while isinstance(item, exp.Cast | exp.Paren | exp.Bracket):
        item = item.this
    if isinstance(item, exp.Subquery) and isinstance(item.this, exp.Select):
        first = item.this.expressions[0]
        return first.output_name or _name(first, column._replace(name=first.sql("duckdb")), words)
    if isinstance(item, exp.Column):
        return item.name if item.this.args.get("quoted") else fold(item.name)
    if type(item) in _NAMES:
        return _NAMES[type(item)]
    if isinstance(item, _CALLS) and (call := _CALL.match(column.name)):
        name = call[1].lower()
        if name.upper() in words and name != "cast":
            return name
        if not isinstance(item, exp.Binary):
            return _FUNCTIONS.get(name, name)
    if not isinstance(cast, exp.Cast):
        return "?column?"
    if (written := cast.to.sql().upper()) in system.CASTS:
        return written.lower()
    return TYPES[oid_of(column.type)].name.lstrip("_")
