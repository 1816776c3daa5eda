"""What an assignment, or the deletion of a column, does to a row's cells."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import BadSyntax, Invalid
from facetdb.models.wide.cql.expressions import compile_term
from facetdb.models.wide.cql.run import UNSET, Run, Scope, Term
from facetdb.models.wide.cql.schema.tables import Column, Table
from facetdb.models.wide.cql.storage.cells import Cells, Stamp
from facetdb.models.wide.cql.syntax import tree
from facetdb.models.wide.cql.types import Type
from facetdb.models.wide.cql.types.numbers import Number
from facetdb.models.wide.cql.types.texts import Text


class Moment(NamedTuple):
    """The stamps for what one statement writes, and for what it deletes."""

    live: Stamp
    dead: Stamp

    def of(self, value: Any) -> Stamp:
        return self.dead if value is None else self.live


Apply = Callable[[Cells, Moment, Any], None]


class Operation(NamedTuple):
    column: Column
    term: Term
    apply: Apply
    """It is given what the term gave, unless that is `UNSET`."""


def compile_assignments(
    table: Table, assignments: Sequence[tree.Assignment], conditional: bool, scope: Scope
) -> list[Operation]:
    seen: dict[tree.Expression, list[tree.Assignment]] = {}
    for each in assignments:
        whole = each.target if isinstance(each.target, tree.Name) else each.target.of
        for other in seen.setdefault(whole, []):
            repeated = isinstance(each.target, tree.Field) and each.target == other.target
            if repeated or (whole, "=") in (each[:2], other[:2]):
                raise BadSyntax(f"{whole[0]} is assigned twice, in ways that cannot be combined")
        seen[whole].append(each)
    return [_assignment(table, each, conditional, scope) for each in assignments]


def compile_deletion(table: Table, part: tree.Part, scope: Scope) -> Operation:
    column = _changeable(table, part)
    if isinstance(part, tree.Name):
        clear = _clear(column) if column.type.multicell else setter(column)
        return Operation(column, lambda run: None, clear)
    if isinstance(part, tree.Element) and column.type.name == "set" and column.type.multicell:
        name = f"value({column.name})"
        element = compile_term(part.key, column.type.members[0], name, scope)
        return Operation(column, lambda run: _alone(column, element(run)), _discard(column))
    return _assignment(table, tree.Assignment(part, "=", tree.Null()), False, scope)


def setter(column: Column) -> Apply:
    if not column.type.multicell:
        return lambda cells, moment, value: cells.put(column, moment[value is None], value)

    def replace(cells: Cells, moment: Moment, value: Any) -> None:
        parts = cells.of(column)
        parts.clear((moment.dead[0] - 1, moment.dead[1]))  # So that it spares what follows.
        parts.add(repeat(moment.live), value or ())

    return replace


def part_of(
    column: Column, part: tree.Element | tree.Field, scope: Scope
) -> tuple[Term, Type, str]:
    """What finds an element or a field, its type, and the name of a marker for its value."""
    type, name = column.type, column.name
    if isinstance(part, tree.Field):
        if part.name not in type.fields:
            raise Invalid(f"{name} has no field named {part.name}; its type is {type}")
        at = type.fields.index(part.name)
        return lambda run: at, type.members[at], f"{name}.{part.name}"
    if type.name == "list":
        key = compile_term(part.key, types.INT, f"idx({name})", scope)
    elif type.name == "map":
        key = compile_term(part.key, type.members[0], f"key({name})", scope)
    else:
        raise Invalid(f"{name}[...] is for a list or a map, and the type of {name} is {type}")
    return key, type.members[-1], f"value({name})"


def _assignment(table: Table, each: tree.Assignment, conditional: bool, scope: Scope) -> Operation:
    column = _changeable(table, each.target)
    type, name, sign = column.type, column.name, each.operator
    if not isinstance(each.target, tree.Name):
        key, member, marker = part_of(column, each.target, scope)
        if not type.multicell:
            raise Invalid(f"{name} is frozen, so it can be replaced only as a whole")
        item = compile_term(each.value, member, marker, scope)
        removes = isinstance(each.value, tree.Null)
        return Operation(column, lambda run: (key(run), item(run)), _put_part(column, removes))
    receiver = types.set_of(type.members[0]) if (sign, type.name) == ("-", "map") else type
    if sign == "=" and type is not types.COUNTER:
        apply = setter(column)
    elif type is types.COUNTER and sign in ("+", "-"):
        apply = _count(column, -1 if sign == "-" else 1)
    elif type.multicell and (sign, type.name) in _OF_COLLECTIONS:
        apply = _OF_COLLECTIONS[sign, type.name](column)
    elif sign == "+" and conditional and isinstance(type, Number | Text):
        return _sum(column, each.value, scope)
    elif sign == "=":
        raise Invalid(f"the counter {name} cannot be set; write {name} = {name} + 1")
    else:
        verb = {"+": "added to", "-": "subtracted from", "prepend": "prepended to"}[sign]
        raise Invalid(f"{name} cannot be {verb}, since its type is {type}")
    return Operation(column, compile_term(each.value, receiver, name, scope), apply)


def _changeable(table: Table, part: tree.Part) -> Column:
    column = table.column(part.name if isinstance(part, tree.Name) else str(part.of[0]))
    if column.is_key:
        raise Invalid(f"{column.name} is in the primary key, so it cannot be changed or deleted")
    return column


def _clear(column: Column) -> Apply:
    return lambda cells, moment, _: cells.of(column).clear(moment.dead)


def _add(column: Column) -> Apply:
    return lambda cells, moment, value: cells.of(column).add(repeat(moment.live), value or ())


def _prepend(column: Column) -> Apply:
    return lambda cells, moment, value: cells.of(column).prepend(moment.live, value or ())


def _discard(column: Column) -> Apply:
    def discard(cells: Cells, moment: Moment, keys: Any) -> None:
        for key in keys or ():
            cells.of(column).put(column.type.members[0].term(key), moment.dead, None)

    return discard


def _remove(column: Column) -> Apply:
    encode = column.type.members[0].encode

    def remove(cells: Cells, moment: Moment, items: Any) -> None:
        unwanted = set(map(encode, items or ()))
        for path, item in _listed(cells, column, moment):
            if encode(item) in unwanted:
                cells.of(column).put(path, moment.dead, None)

    return remove


_OF_COLLECTIONS = {
    **{("+", name): _add for name in ("list", "set", "map")},
    ("prepend", "list"): _prepend,
    ("-", "list"): _remove,
    ("-", "set"): _discard,
    ("-", "map"): _discard,
}


def _put_part(column: Column, removes: bool) -> Apply:
    type = column.type

    def put(cells: Cells, moment: Moment, operands: tuple[Any, Any]) -> None:
        path, item = operands
        if path is UNSET and removes and type.name == "list":
            return
        _alone(column, path)
        if type.name == "list":
            listed = _listed(cells, column, moment)
            if not 0 <= path < len(listed):
                raise Invalid(f"{column.name} has {len(listed)} elements, so none at {path}")
            path = listed[path][0]
        if item is not UNSET:
            if type.name == "map":
                path, item = type.members[0].term(path), None if item is None else operands
            cells.of(column).put(path, moment.of(item), item)

    return put


def _alone(column: Column, key: Any) -> Any:
    if key is None or (key is UNSET and column.type.name != "set"):
        state = "null" if key is None else "unset"
        raise Invalid(f"what names an element of {column.name} cannot be {state}")
    return key if key is UNSET else (key,)


def _count(column: Column, sign: int) -> Apply:
    def count(cells: Cells, moment: Moment, step: int | None) -> None:
        if step is None or sign * step > 2**63 - 1:
            raise Invalid(f"the counter {column.name} cannot be changed by {step or 'null'}")
        stamp, total = cells.single.get(column.slot, (moment.live, 0))
        if total is not None or stamp[0] < moment.live[0]:
            total = types.COUNTER.wrapped((total or 0) + sign * step)
            cells.single[column.slot] = moment.live, total

    return count


def _sum(column: Column, value: tree.Expression, scope: Scope) -> Operation:
    """A conditional update has read its row, so it can add to a number or to text."""
    type = column.type
    operand = compile_term(value, type, column.name, scope)
    hint = tree.TypeName(tree.Place(None, type.name))
    sides = (tree.Hint(hint, tree.Marker(at, None)) for at in range(2))
    add = compile_term(tree.Arithmetic("+", *sides), type, column.name, scope.aside())

    def apply(cells: Cells, moment: Moment, operands: tuple[Run, Any]) -> None:
        (run, step), current = operands, _before(cells, column)
        if current is not None and step is not UNSET:
            total = add(Run(run.txn, (current, step), ()))
            cells.put(column, moment.of(total), total)

    return Operation(column, lambda run: (run, operand(run)), apply)


def _listed(cells: Cells, column: Column, moment: Moment) -> list[tuple[int, Any]]:
    """A list's paths and elements. A statement sees its own writes, and not those of its batch."""
    shown = dict(enumerate(_before(cells, column) or ()))
    for path, (stamp, item) in cells.of(column).cells.items():
        if stamp is moment.live or stamp is moment.dead:
            shown[path] = item
    return [(path, shown[path]) for path in sorted(shown) if shown[path] is not None]


def _before(cells: Cells, column: Column) -> Any:
    return cells.before and cells.before[column.slot]
