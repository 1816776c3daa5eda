"""Which groupings may be asked of the mirror, by their form. `running.tallying` judges the data.

    MATCH (n:L) or (a:L)-[r:T]->(b:M)  WHERE comparisons with values  WITH or RETURN keys, totals

A node has one label or none. Keys and totals are of a property, an id, or a node itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from facetdb.core.tallies import Order
from facetdb.models.graph.adjacency import Way
from facetdb.models.graph.cypher.checking import bound
from facetdb.models.graph.cypher.checking.bound import Symbol, symbols_in
from facetdb.models.graph.cypher.checking.expressions import is_random
from facetdb.models.graph.cypher.planning.starts import MIRRORED
from facetdb.models.graph.cypher.running import shaping, tallying
from facetdb.models.graph.cypher.running.expressions import Compiler
from facetdb.models.graph.cypher.running.questions import (
    FUNCTIONS,
    Aggregate,
    Check,
    Checks,
    Column,
    Edges,
    Key,
    Question,
)
from facetdb.models.graph.cypher.running.run import Eval
from facetdb.models.graph.cypher.running.steps import Step
from facetdb.models.graph.cypher.syntax import tree
from facetdb.models.graph.cypher.syntax.tree import Call, Constant, Expr, Operation, Property

_NEGATED = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class _Unfit(Exception):
    pass


def with_tally(compile: Compiler, clauses: Sequence[bound.Clause], steps: list[Step]) -> list[Step]:
    """A query's steps, of which those up to its first grouping may give way to the mirror."""
    match clauses:
        case [bound.Match(optional=False) as match, bound.Projection() as grouping, *_]:
            try:
                question = _Reader(compile, match).question(grouping)
            except _Unfit:
                return steps
            end = [step.name for step in steps].index("Aggregate") + 1
            return [tallying.either(question, steps[:end]), *steps[end:]]
    return steps


class _Reader:
    def __init__(self, compile: Compiler, match: bound.Match) -> None:
        self._compile, self._match = compile, match

    def question(self, grouping: bound.Projection) -> Question:
        match = self._match
        grouped = {symbol for symbol, _ in grouping.items}
        if not grouping.totals or match.paths or not match.new.issuperset(match.nodes):
            raise _Unfit
        if any(symbols_in(value) & (match.new - grouped) for _, value in grouping.results):
            raise _Unfit
        labels: dict[int, str | None] = {node.slot: None for node in match.nodes}
        where = []
        for condition in match.conditions:
            match condition:
                case Operation(":", (Symbol(slot=slot), Constant(str(label)))) if (
                    labels.get(slot, label) is None
                ):
                    labels[slot] = label
                case _:
                    where.append(self._condition(condition, True))
        keys = [
            Key(symbol.slot, self._column(value, match.nodes), isinstance(value, Symbol))
            for symbol, value in grouping.items
        ]
        totals = [self._total(symbol, call) for symbol, call in grouping.totals]
        return Question(labels, self._edges(), where, keys, totals, *self._top(grouping))

    def _edges(self) -> Edges | None:
        match self._match.nodes, self._match.hops:
            case (_,), ():
                return None
            case (_, _), (bound.Hop(edge, left, right, "out" | "in" as direction, (type,), None),):
                source, target = (left, right) if direction == "out" else (right, left)
                if edge in self._match.new and source is not target:
                    return Edges(edge.slot, source.slot, target.slot, Way([type], "out"))
        raise _Unfit

    def _column(self, expr: Expr, whole: Sequence[Symbol] = ()) -> Column:
        """The variables in `whole` may stand for their ids."""
        match expr:
            case Property(Symbol() as of, name) if of in self._match.new:
                return Column(of.slot, name)
            case Call("id", (Symbol() as of,)) if of in self._match.new:
                return Column(of.slot, None)
            case Symbol() if expr in whole:
                return Column(expr.slot, None)
        raise _Unfit

    def _total(self, symbol: Symbol, call: Call) -> Aggregate:
        if call.name not in FUNCTIONS or (call.distinct and call.name in ("sum", "avg")):
            raise _Unfit
        if call.name != "count":
            return Aggregate(symbol.slot, call.name, self._column(call.arguments[0]))
        if not call.arguments or (call.arguments[0] in self._match.new and not call.distinct):
            return Aggregate(symbol.slot, "count", None)
        column = self._column(call.arguments[0], [*self._match.new])
        return Aggregate(symbol.slot, "distinct" if call.distinct else "count", column)

    def _condition(self, expr: Expr, sought: bool) -> Check | Checks:
        """What holds exactly when the expression is `sought`, and so not when it is null."""
        match expr:
            case Operation("NOT", (inner,)):
                return self._condition(inner, not sought)
            case Operation("AND" | "OR" as operator, operands):
                parts = [self._condition(each, sought) for each in operands]
                return Checks("all" if (operator == "AND") == sought else "any", parts)
            case Operation("IS NULL" | "IS NOT NULL" as operator, (subject,)):
                null = Check(self._column(subject), "null", None)
                return null if (operator == "IS NULL") == sought else Checks("none", [null])
            case Operation("IN", (subject, items)):
                among = Check(column := self._column(subject), "in", self._value(items))
                return among if sought else Checks("none", [among, Check(column, "null", None)])
            case Operation(operator, (left, right)) if operator in _NEGATED:
                if not symbols_in(left) & self._match.new:
                    left, operator, right = right, MIRRORED.get(operator, operator), left
                relation = operator if sought else _NEGATED[operator]
                return Check(self._column(left), relation, self._value(right))
        return Check(self._column(expr), "=", lambda row: sought)

    def _value(self, expr: Expr) -> Eval:
        """One that is the same for every row, also of a query around this one.

        The plain steps answer a subquery for each such row from one hashed table.
        """
        asks = any(isinstance(part, bound.Asked) for part in tree.within(expr))
        if asks or is_random(expr) or symbols_in(expr):
            raise _Unfit
        return self._compile(expr)

    def _top(self, grouping: bound.Projection) -> tuple[list[Order], list[Eval]]:
        """The order, and counts that add up to the groups needed, if no others could raise."""
        places = {symbol: at for at, (symbol, _) in enumerate((*grouping.items, *grouping.totals))}
        wanted = [value for _, value in grouping.results] + [key for key, _ in grouping.order]
        if not all(isinstance(e, Symbol) and e in places for e in wanted):
            return [], []
        order = [Order(places[cast(Symbol, key)], down) for key, down in grouping.order]
        counts = ("SKIP", grouping.skip), ("LIMIT", grouping.limit)
        if not grouping.limit or any(is_random(count) for _, count in counts if count):
            return order, []
        return order, [shaping.count_of(self._compile(n), word) for word, n in counts if n]
