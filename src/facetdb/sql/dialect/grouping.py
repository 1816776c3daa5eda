"""GROUP BY a table's primary key lets a query use its other columns. DuckDB must be told them.

    SELECT a.name, count(*) FROM author a JOIN book ON ... GROUP BY a.id
    SELECT a.name, count(*) FROM author a JOIN book ON ... GROUP BY "a"."name", a.id

The groups stay the same, since the key decides what is added.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp

from facetdb.core.columns import fold, quote
from facetdb.models.tables import table as tables
from facetdb.models.tables.language import lexer
from facetdb.sql import query as queries
from facetdb.sql.context import Context
from facetdb.sql.query import Query
from facetdb.sql.reading import mentions

Reference = tuple[str, str]
"""A column or `*`, after its table's alias if it was written with one."""


class _Doubt(NamedTuple):
    """A SELECT that uses columns that it neither groups by nor aggregates."""

    grouped: dict[Reference, int]
    """With where each one's item of the clause begins."""
    loose: set[Reference]


def widened(context: Context, query: Query) -> Query:
    if widened not in query.plans:
        found = ((id(each), _doubt(each)) for each in query.tree.find_all(exp.Select))
        query.plans[widened] = {select: doubt for select, doubt in found if doubt}
    doubts: dict[int, _Doubt] = query.plans[widened]
    edits: list[lexer.Edit] = []
    for mention, container in mentions.containers(context, query) if doubts else ():
        doubt = doubts.get(id(mention.node.parent_select))
        if doubt and container.model == tables.MODEL and not mention.node.alias_column_names:
            edits += _additions(doubt, mention.node.alias_or_name, tables.of(container))
    return queries.of(lexer.edited(query.text, edits)) if edits else query


def _additions(doubt: _Doubt, alias: str, table: tables.Table) -> Iterator[lexer.Edit]:
    own = ("", fold(alias))
    grouped = {name: at for (owner, name), at in doubt.grouped.items() if owner in own}
    if table.identity and all(fold(name) in grouped for name in table.identity):
        loose = {name for owner, name in doubt.loose if owner in own}
        added = (n for n in table.names if fold(n) not in grouped and loose & {fold(n), "*"})
        if text := "".join(f"{quote(alias)}.{quote(name)}, " for name in added):
            at = grouped[fold(table.identity[0])]
            yield at, at, text


def _doubt(select: exp.Select) -> _Doubt | None:
    group, grouped = select.args.get("group"), {}
    if group is None or group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        return None
    for item in group.expressions:
        first = item.parts[0] if isinstance(item, exp.Column) else item
        if item.is_int and 0 < int(item.name) <= len(select.expressions):
            item = select.expressions[int(item.name) - 1].unalias()
        if isinstance(item, exp.Column) and "start" in first.meta:
            grouped[fold(item.table), fold(item.name)] = first.meta["start"]
    parts = [*select.expressions, *filter(None, map(select.args.get, ("having", "order")))]
    nodes = (node for part in parts for node in part.walk(prune=_is_aggregate))
    loose = {(fold(n.table), fold(n.name)) for n in nodes if isinstance(n, exp.Column)}
    loose |= {("", "*") for each in select.expressions if isinstance(each, exp.Star)}
    return _Doubt(grouped, loose) if grouped and not loose <= grouped.keys() else None


def _is_aggregate(node: exp.Expr) -> bool:
    return isinstance(node, exp.AggFunc) and not isinstance(node.parent, exp.Window)
