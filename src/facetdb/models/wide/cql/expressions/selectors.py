"""What only a SELECT may say: columns, their parts, their stamps, and aggregates.

An aggregate is compiled to read a slot beyond the table's own. So a group is shown by evaluating
the selectors on its first row, with the result of each aggregate put after it.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

from facetdb.models.wide.cql.errors import BadSyntax, Invalid
from facetdb.models.wide.cql.expressions.compiler import Compiled, Compiler
from facetdb.models.wide.cql.expressions.functions import GENERICS, Function
from facetdb.models.wide.cql.expressions.names import counts_rows, name_of
from facetdb.models.wide.cql.expressions.overloads import STAMPS, Applied
from facetdb.models.wide.cql.run import UNSET, Run, Scope
from facetdb.models.wide.cql.schema.tables import Column, Table
from facetdb.models.wide.cql.storage.rows import Stamp, stamps_of
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.syntax.tree import Expression
from facetdb.models.wide.cql.types import BIGINT, INT, Type, list_of

Row = tuple[Any, ...]
Selector = Callable[[Run, Row], Any]
Within = tree.Field | tree.Element | tree.Slice
Locate = Callable[[Run, Any], int | slice | None]
"""From a whole value to where a part of it is, if it is there."""

_MARKER = "[selection]"


class Aggregate(NamedTuple):
    name: str
    function: Function
    operand: Selector | None
    """None if it counts rows."""


class Selectors(Compiler):
    """The selectors of one statement. It notes the columns and the aggregates that they use."""

    selecting = True

    def __init__(self, table: Table, scope: Scope) -> None:
        super().__init__(scope)
        self.table = table
        self.columns: set[Column] = set()
        self.aggregates: list[Aggregate] = []

    def selector(self, node: Expression) -> tuple[Type, Selector]:
        type = self._type(node)
        return type, self.compile(node, type, _MARKER).evaluate

    def known(self, node: Expression, guess: bool = False) -> Type | None:
        match node:
            case tree.Items("()", (inner,)):
                return self.known(inner, guess)
            case tree.Name(name):
                return self.table.column(name).type
            case tree.Field() | tree.Element() | tree.Slice():
                return self._part_type(node)
            case tree.Call((None, name), _) if name in STAMPS:
                unit = INT if name == "ttl" else BIGINT
                several = self._type(self._stamped(node)).multicell and name != "maxwritetime"
                return list_of(unit, True) if several else unit
            case tree.Cast(value, _):
                self._type(value)
        return BIGINT if counts_rows(node) else super().known(node, guess)

    def offered(self, node: Expression, receiver: Type) -> Type | None:
        return self.known(node)

    def function(self, node: Applied, receiver: Type | None) -> Function:
        return super().function(node, None)

    def typed(self, node: Expression, receiver: Type, name: str) -> tuple[Type, Compiled]:
        match node:
            case tree.Name():
                column = self._read(node)
                slot = column.slot
                return column.type, Compiled(lambda run, row: row[slot])
            case tree.Field() | tree.Element() | tree.Slice():
                return self._type(node), Compiled(self._part(node))
            case tree.Call((None, called), _) if called in STAMPS:
                return self._type(node), Compiled(self._time(called, self._stamped(node)))
        if counts_rows(node):
            return BIGINT, self._slot_for(Aggregate("count", _COUNT, None))
        return super().typed(node, receiver, name)

    def aggregate(self, name: str, function: Function, operand: Expression) -> Compiled:
        before = len(self.aggregates)
        compiled = self.compile(operand, function.parameters[0], _MARKER)
        if len(self.aggregates) > before:
            raise Invalid(f"the argument of {name} cannot be another aggregate")
        return self._slot_for(Aggregate(name, function, compiled.evaluate))

    def _type(self, node: Expression) -> Type:
        type = self.known(node)
        if type is None:
            raise Invalid(f"{name_of(node, self):.80} has no type here; give one, as in (int) 1")
        return type

    def _read(self, node: tree.Name) -> Column:
        column = self.table.column(node.name)
        self.columns.add(column)
        return column

    def _slot_for(self, aggregate: Aggregate) -> Compiled:
        slot = self.table.width + len(self.aggregates)
        self.aggregates.append(aggregate)
        return Compiled(lambda run, row: row[slot])

    # Parts

    def _part_type(self, node: Within) -> Type:
        whole = self._type(node.of)
        if isinstance(node, tree.Field):
            if node.name not in whole.fields:
                raise Invalid(f"the type {whole} has no field named {node.name:.80}")
            return whole.members[whole.fields.index(node.name)]
        if whole.name not in ("set", "map"):
            raise Invalid(f"[...] selects from a set or a map, not from the type {whole}")
        return whole if isinstance(node, tree.Slice) else whole.members[-1]

    def _part(self, node: Within) -> Selector:
        type, whole = self.selector(node.of)
        locate = self._locate(node, type)
        is_entry = isinstance(node, tree.Element) and type.name == "map"

        def part(run: Run, row: Row) -> Any:
            value = whole(run, row)
            at = None if value is None else locate(run, value)
            return None if at is None else value[at][1] if is_entry else value[at]

        return part

    def _locate(self, node: Within, type: Type) -> Locate:
        if isinstance(node, tree.Field):
            at = type.fields.index(node.name)
            return lambda run, value: at if at < len(value) and value[at] is not None else None
        ends = (node.key, node.key) if isinstance(node, tree.Element) else (node.low, node.high)
        low, high = (end and self._bound(end, type, name_of(node.of, self)) for end in ends)
        term = type.members[0].term
        key = (lambda pair: term(pair[0])) if type.name == "map" else term

        def locate(run: Run, value: Any) -> int | slice | None:
            start = bisect_left(value, low(run), key=key) if low else 0
            stop = bisect_right(value, high(run), key=key) if high else len(value)
            if isinstance(node, tree.Element):
                return start if start < stop else None
            return None if start >= stop and type.multicell else slice(start, stop)

        return locate

    def _bound(self, node: Expression, type: Type, name: str) -> Callable[[Run], bytes]:
        """What gives the term of a key, or of an element of a set."""
        key, role = type.members[0], "key" if type.name == "map" else "value"
        evaluate = Compiler(self.scope).compile(node, key, f"{role}({name})").evaluate

        def bound(run: Run) -> bytes:
            value = evaluate(run)
            if value is None or value is UNSET:
                raise Invalid(f"what selects from {name:.80} cannot be null or unset")
            return key.term(value)

        return bound

    # Stamps

    def _stamped(self, call: tree.Call) -> tree.Name | Within:
        """Its argument, which must be a column or a part of one."""
        root = argument = call.arguments[0] if len(call.arguments) == 1 else None
        while isinstance(root, Within):
            root = root.of
        if not (isinstance(root, tree.Name) and isinstance(argument, tree.Name | Within)):
            raise BadSyntax(f"{call.function} takes one column, or a part of one")
        if self.table.column(root.name).is_key:
            raise Invalid(f"{root.name} is in the primary key, and so has no {call.function}")
        return argument

    def _stamps(self, node: Expression) -> Selector:
        """What gives a stamp, None, or for several cells a tuple that is parallel to the value."""
        if not isinstance(node, Within):
            column = self._read(tree.Name(str(node[0])))
            return lambda run, row: None if row[column.slot] is None else stamps_of(row, column)
        (type, whole), stamps = self.selector(node.of), self._stamps(node.of)
        locate = self._locate(node, type)

        def part(run: Run, row: Row) -> Any:
            value = whole(run, row)
            at = None if value is None else locate(run, value)
            return (
                None if at is None else stamps(run, row)[at] if type.multicell else stamps(run, row)
            )

        return part

    def _time(self, function: str, node: Expression) -> Selector:
        stamps, type = self._stamps(node), self._type(node)
        read = _time_left if function == "ttl" else _time_written
        if not type.multicell:
            return lambda run, row: read(run, stamps(run, row))

        def of_cells(run: Run, row: Row) -> Any:
            times = [read(run, stamp) for stamp in stamps(run, row) or ()]
            if function == "maxwritetime":
                return max((time for time in times if time is not None), default=None)
            return (*times, *[None] * (len(type.fields) - len(times))) if times else None

        return of_cells


_COUNT: Any = GENERICS["count"](BIGINT)


def _time_written(run: Run, stamp: Stamp | None) -> int | None:
    return None if stamp is None else stamp.timestamp


def _time_left(run: Run, stamp: Stamp | None) -> int | None:
    return None if stamp is None or not stamp.until else stamp.until - run.txn.now // 1000
