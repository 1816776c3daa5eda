"""The order in which a pattern is matched.

A connected part of it begins at its best start, and grows along its edges. Each condition is
tested as soon as its variables are known. Where only the data can tell which start is best, each
gets a plan, and a few reads choose among them whenever the query runs. So a cached plan depends on
no statistics, and suits whatever parameters it is given.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

from facetdb.models.graph.adjacency import Way
from facetdb.models.graph.cypher.checking import bound
from facetdb.models.graph.cypher.checking.bound import Hop, Symbol, symbols_in
from facetdb.models.graph.cypher.checking.expressions import is_random
from facetdb.models.graph.cypher.planning.basics import Basics, path_of
from facetdb.models.graph.cypher.planning.spelling import spell, spell_hop
from facetdb.models.graph.cypher.planning.starts import Rank, Start
from facetdb.models.graph.cypher.running import expanding, finding, nesting
from facetdb.models.graph.cypher.running.expanding import Leg
from facetdb.models.graph.cypher.running.run import Eval, Row
from facetdb.models.graph.cypher.running.steps import Step
from facetdb.models.graph.cypher.syntax import tree
from facetdb.models.graph.cypher.syntax.tree import Call, Constant, Expr, Operation
from facetdb.models.graph.cypher.values import kinds

_MAX_CHOICES = 4


def plan_match(basics: Basics, match: bound.Match, repeats_matter: bool) -> list[Step]:
    """Unless `repeats_matter`, the steps may give a row fewer times than it matches."""
    return _Search(basics, match, repeats_matter).plan()


class _Search:
    """The steps so far, and what is left of the pattern."""

    def __init__(self, basics: Basics, match: bound.Match, repeats_matter: bool) -> None:
        self._basics, self._match, self._repeats_matter = basics, match, repeats_matter
        self._unknown = set(match.new)
        self._needs = {id(each): symbols_in(each) & match.new for each in match.conditions}
        self._conditions, self._hops = list(match.conditions), list(match.hops)
        self._paths = list(match.paths)
        self._absorbed: Counter[Symbol] = Counter()
        """Uses of a variable by conditions that a step has taken over."""
        self._steps: list[Step] = []

    def plan(self) -> list[Step]:
        given = [(node, kinds.NODE) for node in self._match.nodes]
        for symbol, kind in given + [(hop.symbol, kinds.EDGE) for hop in self._hops]:
            if symbol not in self._unknown:
                self._add("Argument", spell(symbol), expanding.required(symbol.slot, kind))
        self._grow()
        while starts := sorted(self._starts(), key=lambda start: (start.rank, start.weight)):
            part = self._part(starts[0].symbol)
            rivals = [
                each for each in starts if each.rank == starts[0].rank and each.symbol in part
            ]
            if len(rivals) > 1 and starts[0].rank in (Rank.EQUAL, Rank.MANY):
                self._choose(rivals[:_MAX_CHOICES])
            else:
                self._begin(starts[0])
                self._grow()
        self._steps += self._basics.filter(self._conditions)
        return self._steps

    def _add(self, name: str, detail: str, work: Any) -> None:
        self._steps.append(Step(name, detail, work))

    def _starts(self, only: Symbol | None = None) -> list[Start]:
        wanted = [(hop.symbol, hop) for hop in self._hops if hop.span is None]
        return [
            start
            for symbol, hop in [*wanted, *((node, None) for node in self._match.nodes)]
            if symbol in self._unknown and only in (None, symbol)
            for start in self._basics.starts.of(symbol, hop, self._about(symbol), self._unknown)
        ]

    def _about(self, symbol: Symbol) -> list[Expr]:
        return [each for each in self._conditions if symbol in self._needs[id(each)]]

    def _part(self, symbol: Symbol) -> set[Symbol]:
        """The variables that growing from one would find."""
        part, size = {symbol}, 0
        while size < (size := len(part)):
            for hop in self._hops:
                if not hop.shortest and part & (own := {hop.symbol, hop.left, hop.right}):
                    part |= own
        return part

    def _choose(self, rivals: list[Start]) -> None:
        plans = []
        for start in rivals:
            trial = copy(self)
            for name, value in vars(self).items():
                if isinstance(value, list | set | Counter):
                    setattr(trial, name, copy(value))
            trial._steps = []
            trial._begin(start)
            trial._grow()
            plans.append(trial._steps)
        choose = partial(finding.cheapest, [(start.finder, start.weight) for start in rivals])
        step = Step("Choose", "", nesting.chosen(plans, choose), inner=plans, choose=choose)
        vars(self).update(vars(trial), _steps=[*self._steps, step])

    def _begin(self, start: Start) -> None:
        work = finding.found(start.symbol.slot, start.finder)
        if start.key is not None:
            plain = [Step(start.name, start.detail, work), *self._basics.filter(start.settles)]
            work = finding.by_key(start.symbol.slot, *start.key, plain)
        self._steps.append(Step(start.name, start.detail, work, lead=start.lead()))
        self._unknown.remove(start.symbol)
        self._drop(start.settles)

    def _grow(self) -> None:
        self._test_what_is_known()
        while ready := [hop for hop in self._hops if self._cost(hop) < math.inf]:
            hop = min(ready, key=self._cost)
            far = next((end for end in (hop.left, hop.right) if end in self._unknown), None)
            points = [s for s in self._starts(far) if s.rank is Rank.POINT] if far else []
            if points and hop.symbol in self._unknown:
                self._begin(points[0])
            else:
                self._follow(hop)
            self._test_what_is_known()

    def _cost(self, hop: Hop) -> float:
        ends = [end for end in (hop.left, hop.right) if end in self._unknown]
        if hop.symbol not in self._unknown:
            return 0
        if hop.shortest:
            return math.inf if ends or self._waits(hop) else 9
        if len(ends) == 2:
            return math.inf
        return 1 + (4 if hop.span else 0) + (len(ends) and 2 - self._is_narrowed(ends[0]))

    def _is_narrowed(self, symbol: Symbol) -> bool:
        return any(not isinstance(c, Operation) or c.operator != ":" for c in self._about(symbol))

    def _waits(self, hop: Hop) -> bool:
        """Whether a condition on a shortest path needs a node that is still to be found."""
        own = self._own(hop)
        nodes = self._unknown.intersection(self._match.nodes)
        return any(needs & own and needs & nodes for needs in self._needs.values())

    def _own(self, hop: Hop) -> set[Symbol]:
        """Its list of edges, and any path that is just that."""
        return {hop.symbol, *(path.symbol for path in self._paths if path.edges == (hop.symbol,))}

    def _test_what_is_known(self) -> None:
        for path in [p for p in self._paths if self._unknown.isdisjoint((p.start, *p.edges))]:
            self._paths.remove(path)
            self._unknown.remove(path.symbol)
            self._steps += self._basics.paths([path] if self._is_used(path.symbol) else [])
        ready = [
            each
            for each in self._conditions
            if self._unknown.isdisjoint(self._needs[id(each)]) and not is_random(each)
        ]
        self._drop(ready)
        rest = []
        for condition in ready:
            match condition:
                case Operation(":", (Symbol() as node, Constant(str(label)))) if (
                    node in self._match.nodes and not node.inspected
                ):
                    self._add("HasLabel", spell(condition), expanding.labelled(node.slot, label))
                case _:
                    rest.append(condition)
        self._steps += self._basics.filter(rest)

    def _drop(self, conditions: Sequence[Expr]) -> None:
        gone = set(map(id, conditions))
        self._conditions = [each for each in self._conditions if id(each) not in gone]

    def _is_used(self, symbol: Symbol) -> bool:
        return symbol.uses > self._absorbed[symbol]

    def _follow(self, hop: Hop) -> None:
        self._hops.remove(hop)
        backward = hop.left in self._unknown and hop.right not in self._unknown
        source, target = (hop.right, hop.left) if backward else (hop.left, hop.right)
        way = Way(hop.types, hop.direction)
        rivals = [other for other in self._match.hops if other is not hop and _overlap(hop, other)]
        avoided = [other.symbol.slot for other in rivals if other not in self._hops]
        arrives = target not in self._unknown or target is source
        leg = Leg(
            source.slot, way.reversed() if backward else way, target.slot, arrives, None, avoided
        )
        if hop.span:
            leg = self._with_tests(hop, leg._replace(span=hop.span, backward=backward))
        paths = [path.symbol for path in self._paths if hop.symbol in path.edges]
        known = hop.symbol not in self._unknown
        if (
            known
            or hop.shortest
            or len(avoided) < len(rivals)
            or any(map(self._is_used, [hop.symbol, *paths]))
        ):
            leg = leg._replace(edges=hop.symbol.slot)
        detail = spell_hop(hop, backward)
        if known:
            self._add("Ends", detail, expanding.ends(leg, starts=source not in self._unknown))
        elif hop.shortest:
            work = expanding.shortest(leg, hop.shortest == "all", self._accepts(hop))
            self._add("ShortestPath", detail, work)
        elif not hop.span:
            lumps = None if arrives or leg.edges else (target.slot, expanding.in_lumps(leg))
            name = "ExpandInto" if arrives else "Expand"
            self._steps.append(Step(name, detail, expanding.one_edge(leg), in_lumps=lumps))
        elif leg.edges or rivals or hop.span[0] > 1 or self._repeats_matter:
            self._add("ExpandTrails", detail, expanding.every_trail(leg))
        else:
            self._add("ExpandReach", detail, expanding.within_reach(leg))
        self._unknown -= {hop.symbol, source, target}

    def _with_tests(self, hop: Hop, leg: Leg) -> Leg:
        """Have the walk itself see to what is asked of each node or edge, and of the length."""
        own, (least, most) = self._own(hop), leg.span
        tests: dict[bool, list[expanding.Test]] = {True: [], False: []}
        for condition in list(self._conditions):
            match condition:
                case tree.Loop("ALL" | "NONE" as kind, Symbol() as each, source, Expr() as where):
                    named = source.name if isinstance(source, Call) else "relationships"
                    whole = (
                        source.arguments[0]
                        if isinstance(source, Call) and source.arguments
                        else source
                    )
                    if named not in ("nodes", "relationships") or whole not in own:
                        continue
                    if symbols_in(where) & self._unknown or is_random(where):
                        continue
                    test = where if kind == "ALL" else Operation("NOT", (where,))
                    tests[named == "nodes"].append((each.slot, self._basics.compile(test)))
                case Operation(
                    "<" | "<=" as sign, (Call("length" | "size", (whole,)), Constant(n))
                ):
                    if whole not in own or type(n) is not int:
                        continue
                    most = min(most, n - (sign == "<"))
                case _:
                    continue
            assert isinstance(whole, Symbol)
            self._absorbed[whole] += 1
            self._drop([condition])
        return leg._replace(span=(least, most), node_tests=tests[True], edge_tests=tests[False])

    def _accepts(self, hop: Hop) -> Eval | None:
        """The other conditions on a shortest path, which is the shortest that meets them."""
        own = self._own(hop)
        needs = [(each, self._needs[id(each)]) for each in self._conditions]
        mine = [each for each, its in needs if its & own and self._unknown & its <= own]
        if not mine:
            return None
        self._drop(mine)
        test = self._basics.compile(tree.joined("AND", tuple(mine)))
        paths = [(p.symbol.slot, path_of(p)) for p in self._paths if p.symbol in own]

        def accepts(row: Row) -> Any:
            for slot, make in paths:
                row[slot] = make(row)
            return test(row)

        return accepts


def _overlap(one: Hop, other: Hop) -> bool:
    """Whether the same edge could match both."""
    return not one.types or not other.types or not set(one.types).isdisjoint(other.types)
