"""Resolving the names in an expression, and refusing one whose types cannot fit.

Types are inferred loosely: an error is raised only if no value of an operand's type could do.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import or_

from facetdb.models.graph.cypher.checking import bound
from facetdb.models.graph.cypher.checking.bound import Symbol, Type
from facetdb.models.graph.cypher.errors import BadSyntax, WrongType, unsupported
from facetdb.models.graph.cypher.functions.table import AGGREGATES, FUNCTIONS, Function, Like
from facetdb.models.graph.cypher.syntax import tree
from facetdb.models.graph.cypher.syntax.tree import Call, Constant, Expr, Operation, Variable
from facetdb.models.graph.cypher.values import kinds
from facetdb.models.graph.cypher.values.kinds import ANY, BOOLEAN, LIST, NUMBER

Typed = tuple[Expr, Type]

_LOGIC = ("AND", "OR", "XOR", "NOT")
_SCALED = NUMBER | kinds.DURATION
_ARITHMETIC = {"-": _SCALED | kinds.MOMENT, "%": NUMBER, "^": NUMBER}
_ARITHMETIC |= dict.fromkeys(("*", "/", "neg", "pos"), _SCALED)
_FLOAT_NAMES = ("nan", "inf", "infinity")
_INSPECTING = ("properties", "labels", "keys")
_OTHERS_LIBRARIES = ("apoc", "gds", "genai", "vector", "graph", "db")


class Expressions:
    """The part of the checker that knows expressions, and the scope in which they stand."""

    def __init__(self) -> None:
        self.names: dict[str, Symbol] = {}
        self.lasting: dict[str, Symbol] = {}
        """The names from around a subquery, which no WITH inside it can drop."""
        self.known: Mapping[Expr, Symbol] = {}
        """Expressions that stand for a value that was projected."""
        self.totals: dict[Call, tuple[Symbol, Call]] | None = None
        """Gathers the aggregates, where they are allowed."""
        self.parameters: set[str] = set()
        self.width = 1
        self._mentioned: list[Symbol] = []

    def subquery(self, query: tree.Query, kind: str) -> bound.Query:
        raise NotImplementedError

    def fresh(self, name: str, type: Type) -> Symbol:
        self.width += 1
        return Symbol(name, self.width - 1, type)

    def declare(self, variable: Variable, type: Type) -> Symbol:
        if variable.name in self.names:
            raise BadSyntax(f"the variable `{variable.name}` is already declared", variable.at)
        symbol = self.names[variable.name] = self.fresh(variable.name, type)
        return symbol

    def use(self, symbol: Symbol) -> Symbol:
        symbol.uses += 1
        self._mentioned.append(symbol)
        return symbol

    def resolve(self, variable: Variable) -> Symbol:
        if variable.name not in self.names:
            raise BadSyntax(f"the variable `{variable.name}` is not defined", variable.at)
        return self.use(self.names[variable.name])

    @contextmanager
    def inner(self, names: Mapping[str, Symbol]) -> Iterator[None]:
        """A scope with these names and no aggregates. What is declared in it ends with it."""
        held = self.names, self.lasting, self.known, self.totals
        self.names, self.totals = dict(names), None
        try:
            yield
        finally:
            self.names, self.lasting, self.known, self.totals = held

    def value(self, expr: Expr, wanted: int = ANY, what: str = "") -> Expr:
        return self.expect(expr, wanted, what)[0]

    def condition(self, expr: Expr, what: str = "WHERE") -> Expr:
        if isinstance(expr, tree.Subquery) and expr.kind == "PATTERN":
            return self._subquery(expr)[0]
        return self.value(expr, BOOLEAN, what)

    def expect(self, expr: Expr, wanted: int, what: str) -> Typed:
        checked, type = self.typed(expr)
        if not type.kinds & wanted:
            said = f"{what} needs {kinds.spell(wanted)}, not {kinds.spell(type.kinds)}"
            raise BadSyntax(said, expr.at)
        return checked, type

    def typed(self, expr: Expr) -> Typed:
        if self.known and (projected := self.known.get(expr)):
            return self.use(projected), projected.type
        match expr:
            case Constant(value):
                if type(value) is int and value not in kinds.INT64:
                    raise BadSyntax("this integer is beyond 64 bits", expr.at)
                return expr, Type(ANY if value is None else kinds.KINDS[type(value)])
            case tree.Parameter(name):
                self.parameters.add(name)
                return expr, Type()
            case Variable(name) if name not in self.names and name.lower() in _FLOAT_NAMES:
                return Constant(float(name)), Type(kinds.FLOAT)
            case Symbol() | Variable():
                symbol = self.resolve(expr) if isinstance(expr, Variable) else self.use(expr)
                return symbol, symbol.type
            case tree.Property(of, name):
                subject, found = self.expect(of, ANY & ~kinds.PATH, "a property")
                if not found.kinds & kinds.WITH_FIELDS:
                    raise WrongType(f"a {kinds.spell(found.kinds)} has no property {name}")
                return tree.Property(inspected(subject), name), Type()
            case tree.MapOf(names, values):
                return tree.MapOf(names, tuple(map(self.value, values))), Type(kinds.MAP)
            case tree.HasLabels(of, labels):
                return self._has_labels(of, labels), Type(BOOLEAN)
            case Operation():
                return self._operation(expr)
            case Call():
                return self._call(expr)
            case tree.Case():
                return self._case(expr)
            case tree.Loop():
                return self._loop(expr)
            case tree.Subquery(kind) if kind != "PATTERN":
                return self._subquery(expr)
        raise BadSyntax(
            "a pattern is only a condition; for a value, use COUNT {} or [pattern | value]", expr.at
        )

    def _has_labels(self, of: Expr, labels: Expr) -> Expr:
        if isinstance(labels, Operation):
            tests = tuple(self._has_labels(of, operand) for operand in labels.operands)
            return Operation(labels.operator, tests)
        assert isinstance(labels, tree.Label)
        subject = self.value(of, kinds.ELEMENT, "a label")
        return Operation(":", (subject, self.value(labels.name)) if labels.name else (subject,))

    def _operation(self, expr: Operation) -> Typed:
        operator = expr.operator
        if operator in _LOGIC:
            tests = tuple(self.condition(operand, operator) for operand in expr.operands)
            return Operation(operator, tests), Type(BOOLEAN)
        wanted = [_ARITHMETIC.get(operator, ANY)] * len(expr.operands)
        if operator == "IN":
            wanted[1] = LIST
        what = {"neg": "-", "pos": "+"}.get(operator, operator)
        found = [self.expect(*pair, what) for pair in zip(expr.operands, wanted, strict=True)]
        operands, types = tuple(each for each, _ in found), [type for _, type in found]
        if operator in ("[]", "{.}"):
            inspected(operands[0])
        return Operation(operator, operands), _result(operator, types)

    def _call(self, call: Call) -> Typed:
        name = call.name
        if name == "exists" and len(call.arguments) == 1:
            [tested] = call.arguments
            is_pattern = isinstance(tested, tree.Subquery)
            test = tested if is_pattern else Operation("IS NOT NULL", (tested,))
            return self.condition(test), Type(BOOLEAN)
        if name in AGGREGATES:
            return self._aggregate(call)
        if name not in FUNCTIONS:
            if name.partition(".")[0] in _OTHERS_LIBRARIES:
                raise unsupported(f"the function {name}", "SHOW FUNCTIONS lists those it has")
            raise BadSyntax(f"there is no function named {name}", call.at)
        if call.distinct:
            raise BadSyntax(f"{name} is not an aggregate, so it cannot take DISTINCT", call.at)
        return self._applied(FUNCTIONS[name], call)

    def _applied(self, function: Function, call: Call) -> tuple[Call, Type]:
        wanted = function.accepting(len(call.arguments))
        if wanted is None:
            raise BadSyntax(f"{function.name} takes {function.arity}", call.at)
        pairs = zip(call.arguments, wanted, strict=True)
        found = [self.expect(argument, each, function.name) for argument, each in pairs]
        if call.name in _INSPECTING:
            inspected(found[0][0])
        checked = Call(call.name, tuple(argument for argument, _ in found), call.distinct)
        return checked, _returned(function, [type for _, type in found])

    def _aggregate(self, call: Call) -> Typed:
        if self.totals is None:
            raise BadSyntax(
                f"{call.name} is an aggregate, which may only be computed by WITH or RETURN, and "
                "not within another or within a loop",
                call.at,
            )
        if is_random(call):
            raise BadSyntax("an aggregate cannot take a random value; use WITH first", call.at)
        if call not in self.totals:
            with self.inner(self.names):
                checked, type = self._applied(AGGREGATES[call.name], call)
            self.totals[call] = self.fresh(call.name, type), checked
        symbol = self.totals[call][0]
        return symbol, symbol.type

    def _case(self, case: tree.Case) -> Typed:
        subject = case.subject and self.value(case.subject)
        whens = tuple(self.value(w) if subject else self.condition(w, "WHEN") for w in case.whens)
        results, types = zip(*map(self.typed, (*case.thens, case.otherwise)), strict=True)
        return tree.Case(subject, whens, results[:-1], results[-1]), union(types)

    def _loop(self, loop: tree.Loop) -> Typed:
        source, type = self.expect(loop.source, LIST, "IN")
        initial = loop.initial and self.value(loop.initial)
        each = Type(type.element)
        with self.inner(self.names):
            variable = self._shadow(loop.variable, each)
            total = loop.total and self._shadow(loop.total, Type())
            where = loop.where and self.condition(loop.where)
            result, made = self.typed(loop.result) if loop.result else (None, each)
        types = {"LIST": Type(LIST, made.kinds), "REDUCE": Type()}
        checked = replace(
            tree.Loop(loop.kind, variable, source, where, result), total=total, initial=initial
        )
        return checked, types.get(loop.kind, Type(BOOLEAN))

    def _shadow(self, variable: Expr, type: Type) -> Symbol:
        assert isinstance(variable, Variable)
        self.known = {e: s for e, s in self.known.items() if variable not in tree.within(e)}
        symbol = self.names[variable.name] = self.fresh(variable.name, type)
        return symbol

    def _subquery(self, expr: tree.Subquery) -> Typed:
        first, since = self.width, len(self._mentioned)
        with self.inner(self.names):
            self.lasting, self.known = dict(self.names), {}
            query = self.subquery(expr.query, expr.kind)
        outer = tuple(dict.fromkeys(s for s in self._mentioned[since:] if s.slot < first))
        if expr.kind == "COLLECT":
            return bound.Asked(expr.kind, query, outer), Type(LIST, query.outputs[0].type.kinds)
        counts = expr.kind == "COUNT"
        asked = bound.Asked("COUNT" if counts else "EXISTS", query, outer)
        return asked, Type(kinds.INTEGER if counts else BOOLEAN)


def inspected(expr: Expr) -> Expr:
    if isinstance(expr, Symbol):
        expr.inspected = True
    return expr


def is_random(expr: Expr) -> bool:
    return any(isinstance(e, Call) and e.name in ("rand", "randomuuid") for e in tree.within(expr))


def has_aggregate(expr: Expr) -> bool:
    return any(isinstance(e, Call) and e.name in AGGREGATES for e in tree.within(expr))


def union(types: Sequence[Type]) -> Type:
    return Type(*(reduce(or_, column) for column in zip(*types, strict=True)))


def _result(operator: str, types: list[Type]) -> Type:
    if operator == "[,]":
        return Type(LIST, union(types).kinds if types else ANY)
    if operator == "[]":
        return Type(types[0].element if types[0].kinds == LIST else ANY)
    if operator == "...":
        return Type()
    if operator == "[..]":
        return Type(LIST, types[0].element)
    if operator in ("+", "||") or operator in _ARITHMETIC:
        whole = union(types)
        if whole.kinds in (LIST, kinds.STRING):
            return whole
        return Type(ANY if whole.kinds & ~NUMBER else NUMBER)
    return Type(kinds.MAP if operator == "{.}" else BOOLEAN)


def _returned(function: Function, types: list[Type]) -> Type:
    match function.returns:
        case Like.ARGUMENTS:
            return union(types)
        case Like.ITEM:
            return Type(types[0].element)
        case Like.LIST:
            return Type(LIST, types[0].kinds)
        case returned:
            return Type(returned, function.items)
