"""Which type an expression has, and which function a call means.

A constant or a marker has no type of its own: it *fits* some types, and a constant fits one of
them exactly. A call means the overload that all its arguments fit exactly, or else the only one
that they fit at all. In a term the type that receives the result narrows the choice too, from the
outside in, so that 1 / 2 is 0.5 where a double is wanted. In a selector it does not.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from decimal import Decimal
from enum import IntEnum

from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import BadSyntax, Invalid, unsupported
from facetdb.models.wide.cql.expressions import conversions
from facetdb.models.wide.cql.expressions.functions import (
    GENERICS,
    NEGATE,
    OVERLOADS,
    REFUSED,
    Function,
)
from facetdb.models.wide.cql.run import Scope
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tree import Expression
from facetdb.models.wide.cql.types import BIGINT, COUNTER, Type
from facetdb.models.wide.cql.types.numbers import read_decimal

Applied = tree.Call | tree.Arithmetic | tree.Negation | tree.Cast
STAMPS = ("writetime", "maxwritetime", "ttl")

_SHARED_BYTES = {
    "text": ("ascii",),
    "varint": ("int", "bigint", "timestamp"),
    "bigint": ("timestamp",),
    "timestamp": ("bigint",),
    "date": ("int",),
    "time": ("bigint",),
    "uuid": ("timeuuid",),
}
"""The types whose bytes are also values of another, which therefore takes them."""
_PREFERRED = {"boolean": types.BOOLEAN, "blob": types.BLOB, "duration": types.DURATION}


class Fit(IntEnum):
    NONE, LOOSE, EXACT = range(3)


def type_fit(source: Type, receiver: Type) -> Fit:
    if source.frozen() == receiver.frozen():
        return Fit.EXACT
    if receiver is types.BLOB or source.name in _SHARED_BYTES.get(receiver.name, ()):
        return Fit.LOOSE
    alike = source.members and (source.name, source.label) == (receiver.name, receiver.label)
    if alike and len(source.members) <= len(receiver.members):
        return min(Fit.LOOSE, *map(type_fit, source.members, receiver.members))
    return Fit.NONE


def operation(node: Applied) -> tuple[str, Sequence[Expression]]:
    """Its name in the table of functions, and its arguments."""
    match node:
        case tree.Arithmetic(sign, left, right):
            return sign, (left, right)
        case tree.Negation(operand):
            return NEGATE, (operand,)
        case tree.Cast(value, target):
            if target.parameters or target.quoted or str(target.place) not in types.SCALARS:
                raise BadSyntax("CAST takes only a native type, such as text or int")
            return f"cast as {target.place}", (value,)
    keyspace, name = node.function
    if keyspace not in (None, "system"):
        raise Invalid(f"there is no function named {node.function!s:.80}")
    return name, node.arguments


def parts(node: tree.Items | tree.Pairs, type: Type) -> list[tuple[Expression, Type]] | None:
    """Each part of a literal with the type that receives it, if the literal can be a `type`."""
    if isinstance(node, tree.Items):
        if (node.brackets, type.name) in (("[]", "list"), ("{}", "set")):
            return [(item, type.members[0]) for item in node.items]
        if (node.brackets, type.name) == ("()", "tuple") and len(node.items) <= len(type.members):
            return list(zip(node.items, type.members, strict=False))
        return [] if node == ("{}", ()) and type.name == "map" else None
    if type.name == "map":
        return [part for pair in node.pairs for part in zip(pair, type.members, strict=True)]
    if type.name != "udt" or not all(isinstance(key, tree.Name) for key, _ in node.pairs):
        return None
    named = {str(key[0]): value for key, value in node.pairs}
    for name in named.keys() - type.fields:
        raise Invalid(f"the type {type} has no field named {name:.80}")
    values = [named.get(field, tree.Null()) for field in type.fields]
    return list(zip(values, type.members, strict=True))


def unwrapped(node: Expression, type: Type | None) -> Expression:
    """Without mere parentheses. They make a tuple of one only where a tuple is wanted."""
    while isinstance(node, tree.Items) and node.brackets == "()" and len(node.items) == 1:
        if type is not None and type.name == "tuple":
            break
        node = node.items[0]
    return node


class Inference:
    """Of terms. It remembers each choice, or nested calls would take exponential time."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._choices: dict[tuple[int, Type | None], Function | str] = {}

    def known(self, node: Expression, guess: bool = False) -> Type | None:
        """The type that it has wherever it stands. With `guess`, constants have one too."""
        node = unwrapped(node, None)
        match node:
            case tree.Constant() if guess:
                return _preferred(node)
            case tree.Hint(name, _):
                return self.scope.resolve(name)
            case tree.Items("()", items):
                members = [self.known(item, guess) for item in items]
                return types.tuple_of([m for m in members if m]) if all(members) else None
            case tree.Items(brackets, items) if element := self._common(items, guess):
                return (types.list_of if brackets == "[]" else types.set_of)(element, True)
            case tree.Pairs(pairs) if not any(isinstance(key, tree.Name) for key, _ in pairs):
                key, value = (self._common(side, guess) for side in zip(*pairs, strict=True))
                return key and value and types.map_of(key, value, True)
        return self.function(node, None).result if isinstance(node, Applied) else None

    def fit(self, node: Expression, type: Type) -> Fit:
        node = unwrapped(node, type)
        match node:
            case tree.Constant(kind, _) | tree.Lifted(kind, _):
                if type.reader(kind) is None:
                    return Fit.NONE
                exact = isinstance(node, tree.Constant) and _preferred(node) is type
                return Fit.EXACT if exact else Fit.LOOSE
            case tree.Null() | tree.Marker():
                return Fit.LOOSE
            case tree.Items() | tree.Pairs():
                inner = parts(node, type)
                if inner is None:
                    return Fit.NONE
                return min([self.fit(*part) for part in inner], default=Fit.LOOSE)
        source = self.offered(node, type)
        return Fit.NONE if source is None else type_fit(source, type)

    def offered(self, node: Expression, receiver: Type) -> Type | None:
        """The type of what is not a literal, when it is given to `receiver`."""
        if not isinstance(node, Applied):
            return self.known(node)
        choice = self._choice(node, receiver)
        return None if isinstance(choice, str) else choice.result

    def function(self, node: Applied, receiver: Type | None) -> Function:
        choice = self._choice(node, receiver)
        if isinstance(choice, str):
            raise Invalid(choice)
        return choice

    def _common(self, items: Iterable[Expression], guess: bool) -> Type | None:
        return next(filter(None, (self.known(item, guess) for item in items)), None)

    def _choice(self, node: Applied, receiver: Type | None) -> Function | str:
        """The function, or why there is none."""
        key = id(node), BIGINT if receiver is COUNTER else receiver
        if key not in self._choices:
            name, arguments = operation(node)
            candidates = [
                each
                for each in self._candidates(name, arguments, key[1])
                if len(each.parameters) == len(arguments)
                and (key[1] is None or type_fit(each.result, key[1]))
            ]
            self._choices[key] = self._best(name, candidates, arguments, key[1])
        return self._choices[key]

    def _best(
        self,
        name: str,
        candidates: list[Function],
        arguments: Sequence[Expression],
        receiver: Type | None,
    ) -> Function | str:
        loose = []
        for each in candidates:
            fit = min(map(self.fit, arguments, each.parameters), default=Fit.EXACT)
            if fit is Fit.EXACT:
                return each
            if fit is Fit.LOOSE:
                loose.append(each)
        if len(loose) > 1 and not any(isinstance(each, tree.Marker) for each in arguments):
            loose = [each for each in loose if each.parameters == (receiver, receiver)] or loose
        if len(loose) == 1:
            return loose[0]
        if loose:
            return f"{label(name)} could mean several things here; give a type, as in (int) ?"
        wanted = "" if receiver is None else f" and gives {receiver}"
        return f"no form of {label(name)} takes these arguments{wanted}"

    def _candidates(
        self, name: str, arguments: Sequence[Expression], receiver: Type | None
    ) -> list[Function]:
        if name in GENERICS:
            type = self.known(arguments[0], guess=True) if len(arguments) == 1 else None
            if type is None and name != "count" and len(arguments) == 1:
                raise Invalid(f"the argument of {name} needs a type, as in (int) ?")
            return list(filter(None, [GENERICS[name](type or types.BLOB)]))
        if name.startswith("cast as "):
            target = types.SCALARS[name.removeprefix("cast as ")]
            if self.fit(arguments[0], target) is Fit.EXACT and self._is(arguments[0], target):
                return [Function((target,), target, lambda value: value)]
            if name not in OVERLOADS:
                remedy = "; write text" if target is types.TEXT else ""
                raise Invalid(f"no other type can be {name}{remedy}")
            return OVERLOADS[name]
        if name == "token":
            return [conversions.token(self.scope.partition)]
        if name in ("from_json", "fromjson"):
            if receiver is None:
                raise Invalid(f"{name} can be used only where a column gives it a type")
            return [conversions.from_json(receiver)]
        if name in REFUSED:
            raise unsupported(f"{REFUSED[name]}, to which the function {name} belongs")
        if name in STAMPS:
            raise BadSyntax(f"{name} can be used only in what a SELECT selects")
        if name not in OVERLOADS:
            raise Invalid(f"there is no function named {name:.80}")
        return OVERLOADS[name]

    def _is(self, node: Expression, type: Type) -> bool:
        """Whether it has this type even where nothing asks for it."""
        node = unwrapped(node, None)
        if not isinstance(node, Applied):
            return True
        choice = self._choice(node, None)
        return isinstance(choice, str) or choice.result is type


def label(name: str) -> str:
    return f"the operator {name}" if len(name) == 1 else name


def _preferred(constant: tree.Constant) -> Type:
    kind, text = constant
    if kind == "string":
        return types.ASCII if text.isascii() else types.TEXT
    if kind == "integer":
        number = types.VARINT.read(text)
        narrow = (each for each in (types.INT, BIGINT) if each.wrapped(number) == number)
        return next(narrow, types.VARINT)
    if kind == "float":
        exact = text[-1] in "nNyY" or read_decimal(text) == Decimal(repr(float(text)))
        return types.DOUBLE if exact else types.DECIMAL
    if kind == "uuid":
        return types.TIMEUUID if text[14] == "1" else types.UUID
    return _PREFERRED[kind]
