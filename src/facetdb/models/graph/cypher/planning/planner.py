"""The steps for each clause, in the order in which the clauses were written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from facetdb.core.catalog import Container
from facetdb.models.graph.cypher.checking import bound
from facetdb.models.graph.cypher.checking.bound import Symbol, Type
from facetdb.models.graph.cypher.checking.clauses import Checked
from facetdb.models.graph.cypher.checking.expressions import is_random
from facetdb.models.graph.cypher.functions import aggregates, lists
from facetdb.models.graph.cypher.planning.basics import Basics, path_of
from facetdb.models.graph.cypher.planning.matching import plan_match
from facetdb.models.graph.cypher.planning.points import Point, point_of
from facetdb.models.graph.cypher.planning.spelling import spell
from facetdb.models.graph.cypher.planning.tallies import with_tally
from facetdb.models.graph.cypher.running import nesting, shaping, writing
from facetdb.models.graph.cypher.running.run import Eval, Row
from facetdb.models.graph.cypher.running.steps import Plan, Step
from facetdb.models.graph.cypher.syntax.tree import Call, Expr, Property


class Planned(NamedTuple):
    steps: Plan
    width: int
    point: Point | None


def plan(checked: Checked, container: Container) -> Planned:
    """It holds for as long as the graph has the indexes that `container` lists."""
    planner = _Planner(container, checked.width)
    return Planned(planner.query(checked.query), planner.width, point_of(checked.query, container))


class _Planner(Basics):
    def __init__(self, container: Container, width: int) -> None:
        super().__init__(container)
        self.width = width

    def query(self, query: bound.Query, repeats_matter: bool = True) -> list[Step]:
        plans = [
            self._clauses(branch.clauses, repeats_matter and not query.distinct)
            + self.compute(zip(query.outputs, branch.results, strict=True))
            for branch in query.branches
        ]
        if len(plans) == 1:
            return plans[0]
        union = Step("Union", "", nesting.united(plans, query.writes), inner=plans)
        return [union, *([self._distinct(query.outputs)] if query.distinct else [])]

    def _scratch(self, value: Expr | None = None) -> Symbol:
        self.width += 1
        return Symbol(spell(value) if value else "", self.width - 1, Type())

    def _clauses(self, clauses: Sequence[bound.Clause], repeats_matter: bool) -> list[Step]:
        matters = []
        for clause in reversed(clauses):
            matters.append(repeats_matter)
            repeats_matter = _sees_repeats(clause, repeats_matter)
        steps: list[Step] = []
        for clause, matter in zip(clauses, reversed(matters), strict=True):
            if not isinstance(clause, bound.Projection):
                steps += self._clause(clause, matter)
            elif steps and (lumps := steps[-1].in_lumps) and _only_counts(clause, lumps[0]):
                last = steps.pop()
                steps += [
                    Step("ExpandToCount", last.detail, lumps[1]),
                    *self._projection(clause, lumps[0]),
                ]
            else:
                steps += self._projection(clause)
        return with_tally(self.compile, clauses, steps)

    def _clause(self, clause: bound.Clause, repeats_matter: bool) -> list[Step]:
        match clause:
            case bound.Match(optional=False):
                return plan_match(self, clause, repeats_matter)
            case bound.Match():
                inner = plan_match(self, clause, repeats_matter)
                work = nesting.optionally(inner, self._scratch().slot)
                return [Step("Optional", "", work, inner=[inner])]
            case bound.Filter(condition):
                return self.filter([condition])
            case bound.Unwind(source, symbol):
                work = shaping.unwound(self._items(source), symbol.slot)
                return [*self.fetch([source]), Step("Unwind", spell(source), work)]
            case bound.CallProcedure(procedure, arguments, outputs):
                slots = [(name, symbol.slot) for name, symbol in outputs]
                work = nesting.called(procedure, list(map(self.compile, arguments)), slots)
                return [Step("Call", procedure.name, work)]
            case bound.CallSubquery(query, optional):
                inner, returns = self.query(query), bool(query.outputs)
                work = nesting.for_each_row(
                    inner, returns=returns, optional=optional, writes=query.writes
                )
                return [Step("ForEachRow", "", work, query.writes, [inner])]
        return [self._write(clause)]

    def _items(self, source: Expr) -> Eval:
        """A range is not made into a list first."""
        if not (isinstance(source, Call) and source.name == "range"):
            return self.compile(source)
        arguments = list(map(self.compile, source.arguments))

        def numbers(row: Row) -> Any:
            given = [argument(row) for argument in arguments]
            return None if None in given else lists.numbers(*given)

        return numbers

    def _projection(self, clause: bound.Projection, lumps: int | None = None) -> list[Step]:
        skip = shaping.count_of(self.compile(clause.skip), "SKIP") if clause.skip else None
        limit = shaping.count_of(self.compile(clause.limit), "LIMIT") if clause.limit else None
        said = [
            f"{word} {spell(n)}"
            for word, n in (("SKIP", clause.skip), ("LIMIT", clause.limit))
            if n
        ]
        page = [Step("Page", " ".join(said), shaping.paged(skip, limit))] if said else []
        steps = self.compute(clause.items)
        keys = [symbol for symbol, _ in clause.items]
        if not (clause.totals or clause.distinct or clause.order):
            return page + steps
        if clause.totals:
            steps += self._aggregate(keys, clause.totals, lumps) + self.compute(clause.results)
        elif clause.distinct:
            steps.append(self._distinct(keys))
        if clause.order:
            values = [key for key, _ in clause.order]
            symbols = [key if isinstance(key, Symbol) else self._scratch(key) for key in values]
            slots = [(s.slot, down) for s, (_, down) in zip(symbols, clause.order, strict=True)]
            work = shaping.ordered(slots, [each for each in (skip, limit) if each] if limit else [])
            steps += self.compute(zip(symbols, values, strict=True))
            steps.append(Step("Top" if limit else "Sort", spell(*values), work))
        return steps + page

    def _aggregate(
        self, keys: list[Symbol], totals: Sequence[tuple[Symbol, Call]], lumps: int | None
    ) -> list[Step]:
        steps, folds = [], []
        for symbol, call in totals:
            arguments = list(call.arguments)
            if arguments and not isinstance(arguments[0], Symbol | Property):
                arguments[0] = computed = self._scratch(arguments[0])
                steps += self.compute([(computed, call.arguments[0])])
            steps += self.fetch(arguments)
            compiled = list(map(self.compile, arguments))
            folds.append(
                shaping.Total(symbol.slot, aggregates.FOLDS[call.name], compiled, call.distinct)
            )
        detail = spell(*(call for _, call in totals)) + f" by {spell(*keys)}" * bool(keys)
        work = shaping.grouped([key.slot for key in keys], folds, lumps)
        return [*steps, Step("Aggregate", detail, work)]

    def _distinct(self, keys: Sequence[Symbol]) -> Step:
        return Step("Distinct", spell(*keys), shaping.distinct([key.slot for key in keys]))

    def _write(self, clause: bound.Clause) -> Step:
        match clause:
            case bound.Create(elements):
                made = spell(*(element.symbol for element in elements[:20]))
                return Step("Create", made, writing.in_turn(self._create(clause, False)), True)
            case bound.Update(changes):
                changed = spell(*dict.fromkeys(change.of for change in changes))
                return Step("Update", changed, writing.in_turn(self._update(clause)), True)
            case bound.Delete(targets, detach):
                work = writing.in_turn(writing.delete(list(map(self.compile, targets)), detach))
                return Step("DetachDelete" if detach else "Delete", spell(*targets), work, True)
            case bound.Merge(match, create, on_create, on_match):
                inner = plan_match(self, match, repeats_matter=True)
                reactions = self._update(on_create), self._update(on_match)
                work = writing.merge(inner, self._create(create, True), *reactions)
                return Step(
                    "Merge", spell(*(e.symbol for e in create.elements)), work, True, [inner]
                )
        raise AssertionError(clause)

    def _create(self, clause: bound.Create, merging: bool) -> writing.Write:
        elements = [
            writing.Making(
                symbol.slot,
                list(map(self.compile, labels)),
                self.compile(properties) if properties else None,
                ends and (ends[0].slot, ends[1].slot),
            )
            for symbol, labels, properties, ends in clause.elements
        ]
        return writing.create(
            elements, [(p.symbol.slot, path_of(p)) for p in clause.paths], merging
        )

    def _update(self, clause: bound.Update) -> writing.Write:
        return writing.update(
            [
                (c.kind, self.compile(c.of), list(map(self.compile, c.operands)))
                for c in clause.changes
            ]
        )


def _only_counts(clause: bound.Projection, slot: int) -> bool:
    """Whether it does nothing with a variable but count it, and aggregates nothing else."""
    keys = [value for _, value in clause.items]
    if any(is_random(key) or slot in (s.slot for s in bound.symbols_in(key)) for key in keys):
        return False
    return bool(clause.totals) and all(
        call.name == "count"
        and all(isinstance(each, Symbol) and each.slot == slot for each in call.arguments)
        for _, call in clause.totals
    )


def _sees_repeats(clause: bound.Clause, later: bool) -> bool:
    """Whether repeating a row that goes into a clause could change the query's result."""
    match clause:
        case bound.Match(conditions=conditions):
            return later or any(map(is_random, conditions))
        case bound.Filter(value) | bound.Unwind(value):
            return later or is_random(value)
        case bound.Projection(items, totals):
            if any(is_random(value) for _, value in items):
                return True
            if totals:
                return not all(call.distinct or call.name in ("min", "max") for _, call in totals)
            return not clause.distinct and (later or bool(clause.skip or clause.limit))
    return True
