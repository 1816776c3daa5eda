"""Which tables of a query can be narrowed by the rows that were fetched of another.

    FROM orders o JOIN lines l ON l.order_id = o.id WHERE o.id = 7
    lines: order_id is among the `id`s of the orders that were fetched

An equality is never true of NULL, so leaving out rows that cannot meet it changes no result. That
holds for one in WHERE, in the ON of an inner join, and for the right side of a left join.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sqlglot import exp

from facetdb.columnar.shapes import Shape
from facetdb.core.columns import fold
from facetdb.sql.operands import conjuncts
from facetdb.sql.reading import pushdown
from facetdb.sql.reading.mentions import Mention


class Side(NamedTuple):
    mention: Mention
    name: str
    """A column, as it is stored."""
    shape: Shape


class Link(NamedTuple):
    """Only the rows of `target` that have a value of `source` are of use."""

    target: Side
    source: Side


def links(tree: exp.Expr, shapes: Mapping[Mention, Shape]) -> list[Link]:
    scopes = _Scopes(shapes)
    return [link for select in tree.find_all(exp.Select) for link in scopes.links(select)]


class _Scopes:
    def __init__(self, shapes: Mapping[Mention, Shape]) -> None:
        self._shapes = shapes
        self._mentions = {id(each.node): each for each in shapes if not each.optional}

    def links(self, select: exp.Select) -> Iterator[Link]:
        sources = _sources(select)
        own = [each for each in sources if pushdown.is_plain(each, select)]
        for condition, narrowed in pushdown.conditions_of(select):
            for one, other in self._equalities(condition, select):
                if one and other and one.mention is not other.mention:
                    node = one.mention.node
                    if any(node is each for each in own) and narrowed in (None, id(node)):
                        yield Link(one, other)
        joins = select.args.get("joins") or ()
        if len(own) == len(sources) and all(join.side in ("", "LEFT") for join in joins):
            for at, join in enumerate(joins, start=1):
                for name in (each.name for each in join.args.get("using") or ()):
                    left = next(filter(None, (self._side(s, name) for s in sources[:at])), None)
                    if left and (right := self._side(join.this, name)):
                        yield Link(right, left)
                        yield from () if join.side else [Link(left, right)]

    def _equalities(
        self, condition: exp.Expr, select: exp.Select
    ) -> Iterator[tuple[Side | None, Side | None]]:
        if isinstance(condition, exp.EQ):
            one, other = self._column(condition.left, select), self._column(condition.right, select)
            yield from ((one, other), (other, one))
        elif isinstance(condition, exp.In) and (subquery := condition.args.get("query")):
            if isinstance(inner := subquery.this, exp.Select) and len(inner.expressions) == 1:
                offered = self._column(inner.expressions[0].unalias(), inner)
                yield self._column(condition.this, select), offered
        elif isinstance(condition, exp.Exists) and _is_bare(inner := condition.this):
            for each in conjuncts(inner.args.get("where")):
                yield from self._equalities(each, inner) if isinstance(each, exp.EQ) else ()

    def _column(self, node: exp.Expr, select: exp.Select | None) -> Side | None:
        """The stored column that a node certainly names, in its own query or one around that."""
        if not isinstance(node, exp.Column) or node.db or not isinstance(node.this, exp.Identifier):
            return None
        while select is not None:
            sources, first = _sources(select), node.table or node.name
            if node.table:
                for source in sources:
                    if fold(source.alias_or_name) == fold(node.table):
                        return self._side(source, node.name)
            having = list(filter(None, (self._side(source, first) for source in sources)))
            joins = select.args.get("joins") or ()
            if having:
                merged = any(join.args.get("using") or join.method for join in joins)
                return None if node.table or merged or len(having) > 1 else having[0]
            aliased = any(fold(each.alias) == fold(first) for each in select.expressions)
            if aliased or any(self._mention(source) is None for source in sources):
                return None
            outer = select.find_ancestor(exp.Select, exp.CTE, exp.From, exp.Join)
            select = outer if isinstance(outer, exp.Select) else None
        return None

    def _mention(self, source: exp.Expr) -> Mention | None:
        return self._mentions.get(id(source)) if pushdown.is_plain_name(source) else None

    def _side(self, source: exp.Expr, name: str) -> Side | None:
        mention = self._mention(source)
        found = mention and self._shapes[mention].find([name])
        return Side(mention, found[0][0], found[1]) if mention and found else None


def _sources(select: exp.Select) -> list[exp.Expr]:
    clauses = [select.args.get("from_"), *(select.args.get("joins") or ())]
    return [clause.this for clause in clauses if clause is not None]


def _is_bare(query: exp.Expr) -> bool:
    """Whether it has a row only if one meets its WHERE, unlike a query that counts."""
    clauses = {clause for clause, value in query.args.items() if value}
    return (
        isinstance(query, exp.Select)
        and clauses <= {"expressions", "from_", "joins", "where"}
        and all(isinstance(each, exp.Star | exp.Literal | exp.Column) for each in query.expressions)
    )
