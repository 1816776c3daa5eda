"""The ways to find a variable of a pattern when no edge leads to it yet."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from facetdb.core.catalog import Container, Index
from facetdb.models.graph import indexed
from facetdb.models.graph.cypher.checking.bound import Hop, Symbol, symbols_in
from facetdb.models.graph.cypher.checking.expressions import is_random
from facetdb.models.graph.cypher.planning.spelling import spell
from facetdb.models.graph.cypher.running import finding
from facetdb.models.graph.cypher.running.expressions import Compiler
from facetdb.models.graph.cypher.running.run import Eval, Row
from facetdb.models.graph.cypher.running.steps import Lead
from facetdb.models.graph.cypher.syntax.tree import Call, Constant, Expr, Operation, Property

MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_SERVED = (*MIRRORED, "IN", "STARTS WITH")
_UNINDEXED_SHARE = 0.25
"""A guess at how many of a scan's candidates a condition on a property leaves for the next step."""


class Rank(IntEnum):
    """A start of a lower rank is always preferred. Within one, the data decides."""

    POINT = 0
    EQUAL = 1
    MANY = 2
    EVERYTHING = 3


class Start(NamedTuple):
    symbol: Symbol
    rank: Rank
    name: str
    detail: str
    finder: finding.Finder
    weight: float = 1
    """What a candidate costs."""
    settles: Sequence[Expr] = ()
    """The conditions that need no further test."""
    key: tuple[Index, Eval] | None = None
    """A unique index on one property of nodes, and the value. Its step tests what it `settles`."""
    order: Sequence[str] | None = ()
    """As for a `Lead`."""

    def lead(self) -> Lead | None:
        def pages(row: Row) -> finding.Pages:
            return chain.from_iterable(self.finder([row], {}))

        is_few, is_whole = self.rank is Rank.POINT, self.name.endswith("Scan")
        return None if is_few else Lead(self.symbol.slot, pages, is_whole, self.order)


class _Test(NamedTuple):
    """A condition that compares a property, or with no name the id, to something known."""

    name: str | None
    operator: str
    value: Expr
    whole: Expr


class Starts:
    def __init__(self, container: Container, compile: Compiler) -> None:
        self._container, self._compile = container, compile

    def of(
        self, symbol: Symbol, hop: Hop | None, conditions: Sequence[Expr], unknown: set[Symbol]
    ) -> Iterator[Start]:
        """For a node, or for the edge of `hop`. No value in `unknown` can be used."""
        tests = [
            test
            for condition in conditions
            for test in _tests(symbol, condition)
            if unknown.isdisjoint(symbols_in(test.value)) and not is_random(test.value)
        ]
        noun, option = ("Edge", indexed.TYPE) if hop else ("Node", indexed.LABEL)
        for test in tests:
            if test.name is None and test.operator in ("=", "IN"):
                finder = finding.by_id(self._values(test), hop.types if hop else None)
                yield Start(symbol, Rank.POINT, f"{noun}ById", spell(test.whole), finder)
        labels = dict(_labels(symbol, conditions))
        owners = labels if hop is None else hop.types if len(hop.types) == 1 else ()
        for index in self._container.indexes:
            if (owner := index.options.get(option, "")) in owners:
                yield from self._seek(symbol, index, tests, None if hop else labels[owner])
        yield from self._scans(symbol, hop, labels, tests)

    def _scans(
        self, symbol: Symbol, hop: Hop | None, labels: dict[str, Expr], tests: list[_Test]
    ) -> Iterator[Start]:
        owners: Iterable[str | None] = ["|".join(hop.types) or None] if hop else labels or [None]
        joins = [test for test in tests if test.name and test.operator == "="]
        joins.sort(key=lambda test: not symbols_in(test.value))
        weight = (2 if hop else 1) * (_UNINDEXED_SHARE if tests else 1)
        for owner in owners:
            pages = finding.all_edges(hop.types) if hop else finding.all_nodes(owner)
            name, detail = (
                "EdgeScan" if hop else "NodeScan",
                spell(symbol) + f":{owner}" * bool(owner),
            )
            finder = finding.scanning(pages)
            if joins:
                finder = finding.hashing(pages, joins[0].name or "", self._compile(joins[0].value))
                detail += f", hashed by {joins[0].name}" * bool(symbols_in(joins[0].value))
            rank = Rank.EVERYTHING if owner is None else Rank.MANY
            settles = [labels[owner]] if owner in labels else []
            yield Start(symbol, rank, name, detail, finder, weight, settles)

    def _seek(
        self, symbol: Symbol, index: Index, tests: list[_Test], label: Expr | None
    ) -> Iterator[Start]:
        asked = [
            [test for test in tests if test.name == field] for field in indexed.fields_of(index)
        ]
        if not all(asked):  # An index lacks whatever lacks one of its fields.
            return
        equal: list[_Test] = []
        bounds, used = None, []
        for own in asked:
            exact = [test for operator in ("=", "IN") for test in own if test.operator == operator]
            if not exact:
                bounds, used = self._bounds(own), own
                break
            equal.append(exact[0])
        finder = finding.seeking(index, list(map(self._values, equal)), bounds)
        rank = Rank.MANY if bounds else Rank.EQUAL
        if index.unique and not bounds and all(test.operator == "=" for test in equal):
            rank = Rank.POINT
        detail = f"{index.name}: {spell(*(test.whole for test in (*equal, *used)))}"
        name = "NodeIndexSeek" if label else "EdgeIndexSeek"
        order = indexed.fields_of(index) if all(test.operator == "=" for test in equal) else None
        start = Start(symbol, rank, name, detail, finder, _UNINDEXED_SHARE / 2, order=order)
        if label and rank is Rank.POINT and len(equal) == 1:
            key = index, self._compile(equal[0].value)
            start = start._replace(settles=[label, equal[0].whole], key=key)
        yield start

    def _bounds(self, tests: list[_Test]) -> finding.Bounds:
        def first(*operators: str) -> Eval | None:
            found = (self._compile(test.value) for test in tests if test.operator in operators)
            return next(found, None)

        return finding.Bounds(first(">", ">="), first("<", "<="), first("STARTS WITH"))

    def _values(self, test: _Test) -> Eval:
        value: Callable[..., object] = self._compile(test.value)
        return finding.one_of(value) if test.operator == "IN" else lambda row: [value(row)]


def _labels(symbol: Symbol, conditions: Sequence[Expr]) -> Iterator[tuple[str, Expr]]:
    for condition in conditions:
        match condition:
            case Operation(":", (subject, Constant(str(label)))) if subject is symbol:
                yield label, condition


def _tests(symbol: Symbol, condition: Expr) -> Iterator[_Test]:
    sides: list[tuple[Expr, str, Expr]] = []
    match condition:
        case Operation("IS NOT NULL" | "CONTAINS" | "ENDS WITH" | "=~", (subject, *_)):
            sides = [(subject, "IS NOT NULL", Constant(None))]
        case Operation(operator, (left, right)) if operator in _SERVED:
            sides = [(left, operator, right)]
            sides += [(right, MIRRORED[operator], left)] if operator in MIRRORED else []
        case Operation("OR", options):
            found = [next(_tests(symbol, option), None) for option in options]
            same = [
                t for t in found if t and found[0] and (t.name, t.operator) == (found[0].name, "=")
            ]
            if len(same) == len(options):
                yield _Test(
                    same[0].name, "IN", Operation("[,]", tuple(t.value for t in same)), condition
                )
    for subject, operator, value in sides:
        match subject:
            case Property(of, name) if of is symbol:
                yield _Test(name, operator, value, condition)
            case Call("id" | "elementid", (of,)) if of is symbol:
                yield _Test(None, operator, value, condition)
