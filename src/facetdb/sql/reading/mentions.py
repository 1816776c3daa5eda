"""The places where a query names a table, and what each name stands for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from facetdb.core.access import SELECT
from facetdb.core.catalog import MAIN, Container
from facetdb.core.columns import fold, quote
from facetdb.errors import QueryError
from facetdb.models.tables import views
from facetdb.models.tables.language import lexer
from facetdb.models.tables.language.cursor import Name
from facetdb.sql import names, system
from facetdb.sql import query as queries
from facetdb.sql.context import Context
from facetdb.sql.names import INTERNAL
from facetdb.sql.query import Query, table_name
from facetdb.sql.reading import pushdown

_MAX_VIEW_DEPTH, _MAX_EXPANDED = 32, 1 << 20


@dataclass(eq=False)
class Mention:
    node: exp.Table
    name: Name
    optional: bool
    """Whether the name may mean a common table expression or a file instead."""
    comparisons: list[pushdown.Comparison]

    @property
    def slot(self) -> Name:
        """What DuckDB will look for."""
        return fold(self.name[0] or MAIN), fold(self.name[1])


def of(query: Query) -> list[Mention]:
    if of not in query.plans:
        defined = {fold(cte.alias) for cte in query.tree.find_all(exp.CTE)}
        _hoist_joins(query.tree)
        mentions = []
        for table in query.tables:
            optional = (not table.db and fold(table.name) in defined) or query.is_file(table)
            comparisons = [] if optional else pushdown.comparisons(table)
            mentions.append(Mention(table, table_name(table), optional, comparisons))
        query.plans[of] = mentions
    found: list[Mention] = query.plans[of]
    return found


def resolved(context: Context, query: Query) -> Query:
    """With each view's query in the place of its name, and a namespace for what is not in main."""
    for _ in range(_MAX_VIEW_DEPTH):
        edits: list[lexer.Edit] = []
        for mention, container in containers(context, query):
            if container.model == views.MODEL:
                edits += replaced(query, mention, f"({views.of(container).select})")
            elif not mention.name[0] and container.namespace != MAIN:
                edits.append(qualified(mention, container))
        if not edits:
            return query
        if len(text := lexer.edited(query.text, set(edits))) > len(query.text) + _MAX_EXPANDED:
            break
        query = queries.of(text)
    raise QueryError(
        "the views of this query are nested too deeply, or in a circle; there must be fewer than "
        f"{_MAX_VIEW_DEPTH} levels"
    ).coded("42P17")


def containers(context: Context, query: Query) -> Iterator[tuple[Mention, Container]]:
    for mention in of(query):
        other = mention.optional or mention.name[0] == INTERNAL or system.has(mention.name)
        if not other and (container := names.find(context, mention.name, SELECT)) is not None:
            yield mention, container


def qualified(mention: Mention, container: Container) -> lexer.Edit:
    start, end = _span(mention.node)
    return start, end, names.spelled((container.namespace, container.name))


def replaced(query: Query, mention: Mention, source: str) -> list[lexer.Edit]:
    """Put another source in the place of a name, which becomes its alias."""
    alias = "" if mention.node.alias else f" AS {quote(mention.name[1])}"
    edits = [(*_span(mention.node), source + alias)]
    for column in query.tree.find_all(exp.Column) if mention.name[0] else ():
        if (fold(column.db), fold(column.table)) == mention.slot:
            edits.append((column.args["db"].meta["start"], column.args["table"].meta["start"], ""))
    return edits


def _hoist_joins(tree: exp.Expr) -> None:
    """In a query that begins with FROM, sqlglot hangs the joins on the first table."""
    for clause in list(tree.find_all(exp.From)):
        if isinstance(select := clause.parent, exp.Select) and clause.this.args.get("joins"):
            select.set("joins", [*clause.this.args.pop("joins"), *(select.args.get("joins") or ())])


def _span(table: exp.Table) -> tuple[int, int]:
    return table.parts[0].meta["start"], table.parts[-1].meta["end"] + 1
