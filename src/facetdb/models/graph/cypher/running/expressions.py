"""Expressions, compiled once into functions of a row."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any

from facetdb.errors import Error
from facetdb.models.graph.adjacency import Link, NodeId
from facetdb.models.graph.cypher.checking import bound
from facetdb.models.graph.cypher.checking.bound import Symbol
from facetdb.models.graph.cypher.errors import BadArgument
from facetdb.models.graph.cypher.functions.table import FUNCTIONS, Function
from facetdb.models.graph.cypher.running import operators
from facetdb.models.graph.cypher.running.operators import truth
from facetdb.models.graph.cypher.running.run import Eval, Row, Run
from facetdb.models.graph.cypher.running.steps import Plan, from_seed, in_batches
from facetdb.models.graph.cypher.syntax import tree
from facetdb.models.graph.cypher.syntax.tree import Constant, Expr, Operation
from facetdb.models.graph.cypher.values import kinds, order, sizes

_HOLDERS = (list, dict)
_MANY = 16


class Compiler:
    def __init__(self, plan: Callable[[bound.Asked], Plan]) -> None:
        """`plan` is for the subqueries within expressions."""
        self._plan = plan

    def __call__(self, expr: Expr) -> Eval:
        match expr:
            case Symbol():
                return itemgetter(expr.slot)
            case Constant(value):
                return lambda row: value
            case tree.Parameter(name):
                return lambda row: row[0].parameters[name]
            case tree.Property(of, name):
                return _property(self(of), name)
            case tree.MapOf(names, values):
                return _map(names, list(map(self, values)))
            case Operation("[,]", items) if all(type(item) is Constant for item in items):
                constants = [self(item)([]) for item in items]
                return lambda row: constants
            case Operation("[,]", items):
                return _list(list(map(self, items)))
            case Operation("AND" | "OR" as operator, operands):
                return _junction(list(map(self, operands)), decisive=operator == "OR")
            case Operation("...", (first, *rest)):
                signs = [operators.OF_VALUES[self(sign)([])] for sign in rest[::2]]
                return _chain(self(first), list(zip(signs, map(self, rest[1::2]), strict=True)))
            case Operation("IN", (value, tree.Parameter() | Symbol() as items)):
                return _membership(self(value), self(items))
            case Operation(operator, operands) if operator in operators.OF_RUN:
                return _applied(operators.OF_RUN[operator], [itemgetter(0), *map(self, operands)])
            case Operation(operator, operands):
                return _applied(operators.OF_VALUES[operator], list(map(self, operands)))
            case tree.Call("coalesce", arguments):
                return _first_known(list(map(self, arguments)))
            case tree.Call(name, arguments):
                return _call(FUNCTIONS[name], list(map(self, arguments)))
            case tree.Case(subject, whens, thens, otherwise):
                branches = list(zip(map(self, whens), map(self, thens), strict=True))
                return _case(self(subject) if subject else None, branches, self(otherwise))
            case tree.Loop():
                return self._loop(expr)
            case bound.Asked(kind, query):
                return _asked(kind, self._plan(expr), query.outputs[0].slot if query.outputs else 0)
        raise AssertionError(expr)

    def _loop(self, loop: tree.Loop) -> Eval:
        variable = loop.variable
        assert isinstance(variable, Symbol)
        each = _items(self(loop.source), variable)
        where, result = self(loop.where or Constant(True)), self(loop.result or variable)
        if loop.kind == "LIST":
            return _comprehension(each, where, result)
        if isinstance(loop.total, Symbol) and loop.initial:
            return _reduction(each, loop.total.slot, self(loop.initial), result)
        return _quantified(loop.kind, each, where)


def _property(holder: Eval, name: str) -> Eval:
    def read(row: Row) -> Any:
        value = holder(row)
        kind = type(value)
        if kind is NodeId:
            return row[0].graph.nodes[value][1].get(name)
        if kind is dict:
            return value.get(name)
        if kind is Link:
            return row[0].graph.edges[value].get(name)
        return operators.property_of(row[0], value, name)

    return read


def _chain(first: Eval, steps: Sequence[tuple[Callable[..., Any], Eval]]) -> Eval:
    def work(row: Row) -> Any:
        value = first(row)
        for apply, operand in steps:
            value = apply(value, operand(row))
        return value

    return work


def _list(items: Sequence[Eval]) -> Eval:
    def make(row: Row) -> list[Any]:
        made = [item(row) for item in items]
        for value in made:
            if type(value) in _HOLDERS:  # A list of lists can double in size at no cost in time.
                sizes.check(sizes.weigh(made))
                break
        return made

    return make


def _map(names: Sequence[str], values: Sequence[Eval]) -> Eval:
    listed = _list(values)
    return lambda row: dict(zip(names, listed(row), strict=True))


def _junction(tests: Sequence[Eval], decisive: bool) -> Eval:
    def evaluate(row: Row) -> bool | None:
        answer: bool | None = not decisive
        for test in tests:
            value = test(row)
            if value is decisive:
                return bool(value)
            if type(value) is not bool:
                answer = truth(value)
        return answer

    return evaluate


def _membership(value: Eval, items: Eval) -> Eval:
    """IN, for a list that is likely the same from row to row. A long one becomes a set."""
    search = operators.OF_RUN["IN"]

    def evaluate(row: Row) -> Any:
        run, sought, among = row[0], value(row), items(row)
        if type(among) is not list or len(among) < _MANY or not order.is_definite(sought):
            return search(run, sought, among)
        known, keys, doubtful = run.graph.memo.get(evaluate, (None, None, None))
        if known is not among:
            run.spend(sizes.weigh(among) // 100)
            keys = set(order.group_keys(among))
            doubtful = [item for item in among if not order.is_definite(item)]
            run.graph.memo[evaluate] = among, keys, doubtful
        return order.group_key(sought) in keys or search(run, sought, doubtful)

    return evaluate


def _applied(operator: Callable[..., Any], operands: Sequence[Eval]) -> Eval:
    if len(operands) == 1:
        [only] = operands
        return lambda row: operator(only(row))
    if len(operands) == 2:
        left, right = operands
        return lambda row: operator(left(row), right(row))
    return lambda row: operator(*[operand(row) for operand in operands])


def _call(function: Function, arguments: Sequence[Eval]) -> Eval:
    checks = list(zip(arguments, function.accepting(len(arguments)) or (), strict=True))
    body, admit = function.body, function.admit
    takes_run, takes_null = function.takes_run, function.takes_null

    def call(row: Row) -> Any:
        given = [row[0]] if takes_run else []
        for argument, wanted in checks:
            if (value := argument(row)) is not None:
                value = admit(value, wanted)
            elif not takes_null:
                return None
            given.append(value)
        try:
            result = body(*given)
        except (ValueError, ArithmeticError) as error:
            if isinstance(error, Error):
                raise
            cause = "a value is out of range" if isinstance(error, OverflowError) else error
            raise BadArgument(f"{function.name} cannot take these arguments: {cause}") from None
        if type(result) is list and len(result) > _MANY:
            row[0].spend(len(result) // _MANY)
        return result

    return call


def _first_known(values: Sequence[Eval]) -> Eval:
    """Unlike a function, it evaluates no more arguments than it needs."""

    def evaluate(row: Row) -> Any:
        for value in values:
            if (found := value(row)) is not None:
                return found
        return None

    return evaluate


def _case(subject: Eval | None, branches: Sequence[tuple[Eval, Eval]], otherwise: Eval) -> Eval:
    def choose(row: Row) -> Any:
        value = subject(row) if subject else None
        for when, then in branches:
            if order.equals(value, when(row)) if subject else truth(when(row)):
                return then(row)
        return otherwise(row)

    return choose


Items = Callable[[Row], Iterator[None] | None]
"""Puts each item of a list in the row in turn. None stands for a list that is null."""


def _items(source: Eval, variable: Symbol) -> Items:
    slot, inspected = variable.slot, variable.inspected

    def in_turn(row: Row, items: list[Any]) -> Iterator[None]:
        run: Run = row[0]
        for batch in (items,) if len(items) <= _MANY else in_batches(items, _MANY, 256):
            run.spend(len(batch))
            if inspected:
                run.graph.fetch(batch)
            for row[slot] in batch:
                yield None

    def begin(row: Row) -> Iterator[None] | None:
        items = source(row)
        if items is not None and type(items) is not list:
            raise kinds.wrong_type("IN", kinds.LIST, items)
        return None if items is None else in_turn(row, items)

    return begin


def _comprehension(items: Items, where: Eval, result: Eval) -> Eval:
    def make(row: Row) -> list[Any] | None:
        if (turns := items(row)) is None:
            return None
        made: list[Any] = []
        for _ in turns:
            if truth(where(row)):
                made.append(result(row))
                if len(made) > 4 and not len(made) & (len(made) - 1):  # Whenever it has doubled.
                    sizes.check(sizes.weigh(made))
        return made

    return make


def _reduction(items: Items, slot: int, initial: Eval, step: Eval) -> Eval:
    def reduce(row: Row) -> Any:
        if (turns := items(row)) is None:
            return None
        row[slot] = initial(row)
        for _ in turns:
            row[slot] = step(row)
        return row[slot]

    return reduce


def _quantified(kind: str, items: Items, where: Eval) -> Eval:
    sought, enough = kind != "ALL", 2 if kind == "SINGLE" else 1

    def decide(row: Row) -> bool | None:
        if (turns := items(row)) is None:
            return None
        found, unknown = 0, False
        for _ in turns:
            answer = truth(where(row))
            unknown |= answer is None
            found += answer is sought
            if found == enough:
                return kind == "ANY"
        return None if unknown else found == 1 if kind == "SINGLE" else kind != "ANY"

    return decide


def _asked(kind: str, plan: Plan, slot: int) -> Eval:
    def ask(row: Row) -> Any:
        run: Run = row[0]
        held, batches = run.held, from_seed(plan, row)
        answer: Any = []
        if kind == "COLLECT":
            for batch in batches:
                answer += (found := [each[slot] for each in batch])
                run.hold(sizes.weigh(found))
        else:
            answer = any(batches) if kind == "EXISTS" else sum(map(len, batches))
        run.held = held
        return answer

    return ask
