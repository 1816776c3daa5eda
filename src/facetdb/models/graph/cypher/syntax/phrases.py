"""What the grammar's rules for expressions and patterns make. `builder` has the others."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from lark import Transformer, v_args

from facetdb.models.graph.cypher.errors import BadSyntax
from facetdb.models.graph.cypher.syntax import literals, tree
from facetdb.models.graph.cypher.syntax.tokens import Token
from facetdb.models.graph.cypher.syntax.tree import (
    Constant,
    Element,
    Expr,
    Item,
    Label,
    Operation,
    Pattern,
    Projection,
    Query,
    Span,
    Variable,
)

STAR = "*"
NULL = Constant(None)
_PATH = Variable(" path")
_FOLDED, _LONG_CHAIN = ("+", "-", "||", "*", "/", "%"), 32


@v_args(inline=True)
class _Common(Transformer[Token, Any]):
    def yes(self) -> bool:
        return True

    def no(self) -> bool:
        return False

    def star(self) -> str:
        return STAR

    def several(self, *parts: Any) -> tuple[Any, ...]:
        return parts

    def operator(self, *words: Token) -> str:
        return " ".join(word.text.upper() for word in words).replace("!=", "<>")

    def variable(self, name: Token) -> Variable:
        return Variable(name.name, at=name.start)


@v_args(inline=True)
class _Expressions(_Common):
    def number(self, token: Token) -> Expr:
        return Constant(literals.number(token), at=token.start)

    def string(self, token: Token) -> Expr:
        return Constant(literals.string(token), at=token.start)

    def true(self) -> Expr:
        return Constant(True)

    def false(self) -> Expr:
        return Constant(False)

    def null(self) -> Expr:
        return NULL

    def parameter(self, token: Token) -> Expr:
        return tree.Parameter(token.name, at=token.start)

    def list_of(self, items: tuple[Expr, ...] | None) -> Expr:
        return Operation("[,]", items or (), at=items[0].at if items else None)

    def entry(self, name: Token, value: Expr) -> tuple[str, Expr]:
        return name.name, value

    def map(self, *entries: tuple[str, Expr]) -> Expr:
        return tree.MapOf(tuple(name for name, _ in entries), tuple(value for _, value in entries))

    def selected(self, name: Token) -> tuple[str, None]:
        return name.name, None

    def map_projection(self, of: Variable, *selectors: Any) -> Expr:
        pairs = [(s.name, s) if type(s) is Variable else s for s in selectors if s is not STAR]
        chosen = self.map(*((name, value or tree.Property(of, name)) for name, value in pairs))
        return Operation("{.}", (of, Constant(STAR in selectors), chosen), at=of.at)

    def disjunction(self, *operands: Expr) -> Expr:
        return tree.joined("OR", operands)

    def conjunction(self, *operands: Expr) -> Expr:
        return tree.joined("AND", operands)

    def exclusion(self, left: Expr, right: Expr) -> Expr:
        return self.binary(left, "XOR", right)

    def negation(self, operand: Expr) -> Expr:
        return Operation("NOT", (operand,), at=operand.at)

    def comparison(self, *parts: Any) -> Expr:
        pairs = (self.binary(*parts[at : at + 3]) for at in range(0, len(parts) - 1, 2))
        return self.conjunction(*pairs)

    def binary(self, left: Expr, operator: str, right: Expr) -> Expr:
        if operator not in _FOLDED or not isinstance(left, Operation) or not _is_long(left):
            return Operation(operator, (left, right), at=left.at)
        before = left.operands if left.operator == "..." else (left,)
        return Operation("...", (*before, Constant(operator), right), at=left.at)

    def is_null(self, operand: Expr) -> Expr:
        return Operation("IS NULL", (operand,), at=operand.at)

    def is_not_null(self, operand: Expr) -> Expr:
        return Operation("IS NOT NULL", (operand,), at=operand.at)

    def raised(self, base: Expr, exponent: Expr) -> Expr:
        return self.binary(base, "^", exponent)

    def minus(self, operand: Any) -> Expr:
        if type(operand) is Constant and operand.kind in (int, float):
            return Constant(-operand.value, at=operand.at)  # type: ignore[operator]
        return Operation("neg", (operand,), at=operand.at)

    def positive(self, operand: Expr) -> Expr:
        return Operation("pos", (operand,), at=operand.at)

    def property(self, of: Expr, name: Token) -> Expr:
        return tree.Property(of, name.name, at=of.at)

    def index(self, of: Expr, index: Expr) -> Expr:
        return self.binary(of, "[]", index)

    def slice(self, of: Expr, low: Expr | None, high: Expr | None) -> Expr:
        return Operation(
            "[..]", (of, low or Constant(0), high or Constant((1 << 63) - 1)), at=of.at
        )

    def has_labels(self, of: Expr, labels: Expr) -> Expr:
        return tree.HasLabels(of, labels, at=of.at)

    def named_label(self, name: Token) -> Expr:
        return Label(Constant(name.name), at=name.start)

    def any_label(self) -> Expr:
        return Label(None)

    def computed_label(self, name: Expr) -> Expr:
        return Label(name, at=name.at)

    def call(self, name: Token, distinct: bool | None, given: tuple[Expr, ...] | None) -> Expr:
        if name.name.lower() == "count" and not given:
            raise BadSyntax("count takes one argument, or *", name.start)
        if name.name.lower() == "normalize" and given and type(form := given[-1]) is Variable:
            given = (*given[:-1], Constant(form.name.upper())) if len(given) > 1 else given
        return tree.Call(name.name.lower(), given or (), bool(distinct), at=name.start)

    def count_rows(self, name: Token) -> Expr:
        if name.name.lower() != "count":
            raise BadSyntax(f"{name.name} cannot take *", name.start)
        return tree.Call("count", (), at=name.start)

    def case(self, subject: Expr | None, *rest: Any) -> Expr:
        """An alternative that is a tuple has an operator, and lacks its left operand."""
        *branches, otherwise = rest
        whens = [when for branch in branches for when in branch[:-1]]
        thens = tuple(branch[-1] for branch in branches for _ in branch[:-1])
        if any(type(when) is tuple for when in whens):
            if subject is None:
                raise BadSyntax("a WHEN that begins with an operator needs a value after CASE")
            parts = (when if type(when) is tuple else ("=", when) for when in whens)
            whens = [Operation(sign, (subject, *right)) for sign, *right in parts]
            subject = None
        return tree.Case(subject, tuple(whens), thens, otherwise or NULL, at=whens[0].at)

    def when_null(self) -> tuple[str]:
        return ("IS NULL",)

    def when_not_null(self) -> tuple[str]:
        return ("IS NOT NULL",)

    def comprehension(self, each: tuple[Variable, Expr], *rest: Expr | None) -> Expr:
        return tree.Loop("LIST", *each, *rest, at=each[0].at)

    def quantified(self, kind: str, each: tuple[Variable, Expr], where: Expr) -> Expr:
        return tree.Loop(kind, *each, where, at=each[0].at)

    def reduce(
        self, total: Variable, initial: Expr, each: tuple[Variable, Expr], step: Expr
    ) -> Expr:
        return tree.Loop("REDUCE", *each, None, step, total, initial, at=total.at)

    def pattern_predicate(self, pattern: Pattern) -> Expr:
        return self.pattern_subquery("PATTERN", (pattern,), None)

    def pattern_comprehension(self, pattern: Pattern, where: Expr | None, result: Expr) -> Expr:
        clauses = tree.Match((pattern,), where), Projection((Item(result, ""),), returns=True)
        return tree.Subquery("COLLECT", Query((clauses,)), at=result.at)

    def shortest_paths(self, pattern: Pattern) -> Expr:
        paths = self.pattern_comprehension(replace(pattern, variable=_PATH), None, _PATH)
        return paths if pattern.shortest == "all" else tree.Call("head", (paths,))

    def subquery(self, kind: str, query: Query) -> Expr:
        return tree.Subquery(kind, query)

    def pattern_subquery(
        self, kind: str, patterns: tuple[Pattern, ...], where: Expr | None
    ) -> Expr:
        named = [element.variable.at for element in patterns[0].elements if element.variable]
        query = Query(((tree.Match(patterns, where),),))
        return tree.Subquery(kind, query, at=named[0] if named else None)


@v_args(inline=True)
class Phrases(_Expressions):
    def pattern(self, variable: Variable | None, pattern: Pattern) -> Pattern:
        return replace(pattern, variable=variable) if variable else pattern

    def one_shortest(self, pattern: Pattern) -> Pattern:
        return replace(pattern, shortest="one")

    def all_shortest(self, pattern: Pattern) -> Pattern:
        return replace(pattern, shortest="all")

    def chain(self, *elements: Element) -> Pattern:
        return Pattern(elements)

    def node(self, *parts: Any) -> Element:
        return Element(*parts)

    def edge(
        self, left: bool | None, details: Any, right: bool | None, times: Span | None
    ) -> Element:
        variable, labels, span, properties, where = details or (None,) * 5
        if span and times:
            raise BadSyntax("an edge takes either * or a quantifier, not both")
        direction: Any = "both" if left == right else "in" if left else "out"
        return Element(variable, labels, properties, where, direction, span or times)

    def exactly(self, count: Token | None) -> Span:
        return self.between(count, count)

    def between(self, least: Token | None, most: Token | None) -> Span:
        return _count(least) if least else 1, _count(most) if most else math.inf

    def from_zero(self, least: Token | None, most: Token | None) -> Span:
        return _count(least) if least else 0, _count(most) if most else math.inf

    def at_least_one(self) -> Span:
        return 1, math.inf

    def any_number(self) -> Span:
        return 0, math.inf


def _count(token: Token) -> int:
    if type(count := literals.number(token)) is not int:
        raise BadSyntax("expected a whole number of edges", token.start)
    return count


def _is_long(chain: Operation) -> bool:
    """Whether more arithmetic on it must be kept flat, since trees are walked by recursion."""
    inner: Expr = chain
    for _ in range(_LONG_CHAIN):
        if not isinstance(inner, Operation) or inner.operator not in _FOLDED:
            return chain.operator == "..."
        inner = inner.operands[0]
    return True
