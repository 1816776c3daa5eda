"""The steps that every kind of clause is planned from: reading records, filtering and computing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from facetdb.core.catalog import Container
from facetdb.models.graph.cypher.checking import bound
from facetdb.models.graph.cypher.checking.bound import NamedPath, Symbol
from facetdb.models.graph.cypher.planning.spelling import spell
from facetdb.models.graph.cypher.planning.starts import Starts
from facetdb.models.graph.cypher.running import expanding, shaping
from facetdb.models.graph.cypher.running.expressions import Compiler
from facetdb.models.graph.cypher.running.run import Eval
from facetdb.models.graph.cypher.running.steps import Plan, Step
from facetdb.models.graph.cypher.syntax import tree
from facetdb.models.graph.cypher.syntax.tree import Call, Expr, Operation
from facetdb.models.graph.cypher.values import kinds


class Basics:
    def __init__(self, container: Container) -> None:
        self.compile = Compiler(self._asked)
        self.starts = Starts(container, self.compile)
        self._subplans: dict[bound.Query, Plan] = {}

    def query(self, query: bound.Query, repeats_matter: bool = True) -> list[Step]:
        raise NotImplementedError

    def fetch(self, exprs: Iterable[Expr]) -> list[Step]:
        """Read, a batch at a time, the records that some expressions are about to look into."""
        parts = [part for expr in exprs for part in tree.within(expr)]
        own = {part.variable for part in parts if isinstance(part, tree.Loop)}
        wanted = dict.fromkeys(
            subject
            for subject in map(_looked_into, parts)
            if isinstance(subject, Symbol)
            and subject.type.kinds & kinds.ELEMENT
            and subject not in own
        )
        slots = [symbol.slot for symbol in wanted]
        return [Step("Fetch", spell(*wanted), shaping.fetched(slots))] if wanted else []

    def filter(self, conditions: Sequence[Expr]) -> list[Step]:
        if not conditions:
            return []
        work = shaping.filtered(self.compile(tree.joined("AND", tuple(conditions))))
        step = Step("Filter", spell(*conditions), work, inner=self._within(conditions))
        return [*self.fetch(conditions), step]

    def compute(self, items: Iterable[tuple[Symbol, Expr]]) -> list[Step]:
        pairs = [(symbol, value) for symbol, value in items if symbol is not value]
        if not pairs:
            return []
        values = [value for _, value in pairs]
        picks = [
            (symbol.slot, value.of.slot, value.name, self.compile(value))
            for symbol, value in pairs
            if isinstance(value, tree.Property) and isinstance(value.of, Symbol)
        ]
        if len(picks) == len(pairs):
            work = shaping.picked(picks)
        else:
            work = shaping.computed([(symbol.slot, self.compile(v)) for symbol, v in pairs])
        return [
            *self.fetch(values),
            Step("Project", spell(*values), work, inner=self._within(values)),
        ]

    def paths(self, paths: Sequence[NamedPath]) -> list[Step]:
        work = shaping.computed([(path.symbol.slot, path_of(path)) for path in paths])
        return [Step("Path", spell(*(path.symbol for path in paths)), work)] if paths else []

    def _asked(self, asked: bound.Asked) -> Plan:
        if asked.query not in self._subplans:
            self._subplans[asked.query] = self.query(asked.query, asked.kind != "EXISTS")
        return self._subplans[asked.query]

    def _within(self, exprs: Iterable[Expr]) -> list[Plan]:
        parts = (part for expr in exprs for part in tree.within(expr))
        return [self._asked(part) for part in parts if isinstance(part, bound.Asked)]


def path_of(path: NamedPath) -> Eval:
    return expanding.path(path.start.slot, [edge.slot for edge in path.edges])


def _looked_into(expr: Expr) -> Expr | None:
    match expr:
        case tree.Property(subject) | Call("properties" | "labels" | "keys", (subject,)):
            return subject
        case Operation("[]" | "{.}", (subject, *_)):
            return subject
        case Operation(":", (Symbol() as subject, *_)) if subject.type.kinds != kinds.EDGE:
            return subject
    return None
