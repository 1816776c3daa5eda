"""Compiling a term. The tree is walked once, and whatever is the same in every run is folded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import DecimalException
from typing import Any, NamedTuple

from facetdb.models.wide.cql.errors import FunctionFailed, Invalid
from facetdb.models.wide.cql.expressions.functions import NEGATE, Function
from facetdb.models.wide.cql.expressions.overloads import (
    Applied,
    Fit,
    Inference,
    label,
    operation,
    parts,
    type_fit,
    unwrapped,
)
from facetdb.models.wide.cql.run import UNSET, Run, Scope, Term
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tree import Expression
from facetdb.models.wide.cql.types import BIGINT, COUNTER, TIMESTAMP, Type
from facetdb.models.wide.cql.types.base import Convert
from facetdb.models.wide.cql.types.collections import Collection

_OPERATOR_NAMES = {
    "+": "_add",
    "-": "_substract",
    "*": "_multiply",
    "/": "_divide",
    "%": "_modulo",
    NEGATE: "_negate",
}
"""As clients see them in the names of markers, spelling and all."""


class Compiled(NamedTuple):
    evaluate: Callable[..., Any]
    """It takes the run and, in a selector, the row."""
    constant: bool = False


def compile_term(expression: Expression, type: Type, name: str, scope: Scope) -> Term:
    """For a value of `type`. `name` is its column: errors say it, and markers are named for it."""
    try:
        if isinstance(expression, tree.Lifted):
            return _lifted(_reader(expression.kind, type), expression.at, name)
        evaluate, constant = Compiler(scope).compile(expression, type, name)
    except Invalid as error:
        raise _about(name, error) from None
    if constant or isinstance(expression, tree.Marker):
        return evaluate

    def term(run: Run) -> Any:
        try:
            return evaluate(run)
        except Invalid as error:
            raise _about(name, error) from None

    return term


class Compiler(Inference):
    selecting = False
    _markers = 0
    """How many it has compiled."""

    def compile(self, node: Expression, type: Type, name: str) -> Compiled:
        """What gives its value as a `type`. `name` is for a marker that has none."""
        node = unwrapped(node, type)
        match node:
            case tree.Null():
                return fixed(None)
            case tree.Constant(kind, text):
                read = _reader(kind, type)
                if type is TIMESTAMP and text.lower() == "now":
                    return Compiled(lambda run, row=None: run.txn.now)
                return fixed(read(text))
            case tree.Lifted(kind, at):
                read = _reader(kind, type)
                return Compiled(lambda run, row=None: read(run.literals[at]))
            case tree.Marker(at, _):
                self.scope.declare(node, name, type)
                self._markers += 1
                return Compiled(lambda run, row=None: run.values[at])
            case tree.Items() | tree.Pairs():
                return self._literal(node, type, name)
        source, compiled = self.typed(node, type, name)
        return _converted(compiled, source, BIGINT if (source, type) == (BIGINT, COUNTER) else type)

    def typed(self, node: Expression, receiver: Type, name: str) -> tuple[Type, Compiled]:
        """Compile what has a type of its own."""
        if isinstance(node, tree.Hint):
            type = self.scope.resolve(node.type)
            return type, self.compile(node.value, type, name)
        if not isinstance(node, Applied):
            raise Invalid(f"a value of the type {receiver} cannot name fields or columns")
        function = self.function(node, receiver)
        called, operands = operation(node)
        if function.kind == "aggregate":
            return function.result, self.aggregate(called, function, operands[0])
        whole = f"system.{_OPERATOR_NAMES.get(called, called).replace(' ', '_')}"
        arguments = []
        for at, (operand, type) in enumerate(zip(operands, function.parameters, strict=True)):
            arguments.append(self.compile(operand, type, self._inner(f"arg{at}({whole})", name)))
        return function.result, _call(called, function, arguments)

    def aggregate(self, name: str, function: Function, operand: Expression) -> Compiled:
        raise Invalid(f"the aggregate {name} can be used only in what a SELECT selects")

    def _inner(self, part: str, whole: str) -> str:
        """What to call a marker that is part of something."""
        return whole if self.selecting else part

    def _literal(self, node: tree.Items | tree.Pairs, type: Type, name: str) -> Compiled:
        inner = parts(node, type)
        if inner is None:
            shape = "{...: ...}" if isinstance(node, tree.Pairs) else "...".join(node.brackets)
            raise Invalid(f"this {shape} is not a value of the type {type}")
        compiled, markers = [], self._markers
        for at, (part, member) in enumerate(inner):
            compiled.append(self.compile(part, member, self._inner(_part(type, name, at), name)))
        if self._markers > markers and isinstance(type, Collection) and not self.selecting:
            raise Invalid(f"a {type.name} cannot hold a bind marker; bind the whole {type.name}")
        evaluators = [each.evaluate for each in compiled]
        nullable = not isinstance(type, Collection) or (self.selecting and type.name == "list")

        def evaluate(run: Run, row: Any = None) -> Any:
            items = [each(run, row) for each in evaluators]
            if not nullable and None in items:
                raise Invalid(f"a {type.name} cannot hold null")
            return _assembled(type, items)

        if all(each.constant for each in compiled):
            return fixed(evaluate(_NO_RUN))
        return Compiled(evaluate)


_NO_RUN: Any = None


def fixed(value: Any) -> Compiled:
    return Compiled(lambda run, row=None: value, True)


def failure(name: str, function: Function, error: ArithmeticError) -> FunctionFailed:
    cause = str(error)
    if isinstance(error, ZeroDivisionError):
        cause = "division by zero"
    elif isinstance(error, OverflowError | DecimalException):
        cause = "the result has too many digits"
    types = tuple(map(str, function.parameters))
    return FunctionFailed(f"{label(name)} failed: {cause}", _OPERATOR_NAMES.get(name, name), types)


def _assembled(type: Type, items: list[Any]) -> tuple[Any, ...]:
    if UNSET in items:
        if not (type.name == "udt" and type.multicell):
            raise Invalid(f"a part of a value of the type {type} cannot be unset")
        items = [None if item is UNSET else item for item in items]
    if not isinstance(type, Collection):
        return tuple(items)
    return type.of(zip(items[::2], items[1::2], strict=True) if type.name == "map" else items)


def _call(name: str, function: Function, arguments: Sequence[Compiled]) -> Compiled:
    apply, strict = function.apply, function.kind == "strict"
    if function.kind == "volatile":
        return Compiled(lambda run, row=None: apply(run.txn))
    evaluators = [each.evaluate for each in arguments]

    def evaluate(run: Run, row: Any = None) -> Any:
        values = [each(run, row) for each in evaluators]
        if UNSET in values:
            raise Invalid(f"an argument of {label(name)} cannot be unset")
        if strict and None in values:
            return None
        try:
            return apply(*values)
        except ArithmeticError as error:
            raise failure(name, function, error) from None

    return _folded(evaluate, arguments)


def _folded(evaluate: Callable[..., Any], operands: Sequence[Compiled]) -> Compiled:
    """What fails is left to fail when it is run, since it may never be."""
    if all(each.constant for each in operands):
        with suppress(Invalid, FunctionFailed):
            return fixed(evaluate(_NO_RUN))
    return Compiled(evaluate)


def _converted(compiled: Compiled, source: Type, receiver: Type) -> Compiled:
    fit, inner = type_fit(source, receiver), compiled.evaluate
    if fit is Fit.NONE:
        raise Invalid(f"a value of the type {source} is not one of the type {receiver}")
    if fit is Fit.EXACT:
        return compiled

    def evaluate(run: Run, row: Any = None) -> Any:
        value = inner(run, row)
        return value if value is None or value is UNSET else receiver.decode(source.encode(value))

    return _folded(evaluate, [compiled])


def _reader(kind: tree.Kind, type: Type) -> Convert:
    read = type.reader(kind)
    if read is None:
        raise Invalid(f"the type {type} takes no {kind} constant")
    return read


def _lifted(read: Convert, at: int, name: str) -> Term:
    def term(run: Run) -> Any:
        try:
            return read(run.literals[at])
        except Invalid as error:
            raise _about(name, error) from None

    return term


def _part(type: Type, name: str, at: int) -> str:
    if type.name == "udt":
        return f"{name}.{type.fields[at]}"
    return f"{name}[{at}]" if type.name == "tuple" else name


def _about(name: str, error: Invalid) -> Invalid:
    return Invalid(f"invalid value for {name:.80}: {error}")
