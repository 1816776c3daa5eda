"""A grouping in Cypher's terms, and the `Tally` that gives the very same rows, if one does.

A column of the mirror has one type. So a property's values must all be of one kind that it holds
without loss, and must never be alike to Cypher yet tell themselves apart, as 1 and 1.0 do, or the
two zeros: which of those a group shows depends on which came first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from facetdb.core.tallies import Calculation, Field, Logic, NearSum, Order, Tally, Test, Total
from facetdb.models.graph.adjacency import Way
from facetdb.models.graph.cypher.functions.aggregates import FOLDS
from facetdb.models.graph.cypher.running.run import Eval, Row
from facetdb.models.graph.cypher.values import order

FUNCTIONS = frozenset({"count", "sum", "avg", "min", "max"})

_NUMBERS = frozenset({"integer", "float", "decimal"})
_EXACT = _NUMBERS | {"boolean", "text", "date", "null"}
"""Times are not among them, for their columns lack nanoseconds and zones."""
_FLOAT_DIGITS = 10**15
"""Up to so many digits, decimals compare among themselves as the floats that they spell do."""
_NEVER_OVERFLOWS = 10**8
"""No source has enough integers of this size for their sum to pass 64 bits."""


class Doubt(Exception):
    """The mirror's answer might not be that of the plain steps."""


class Column(NamedTuple):
    slot: int
    """That of a node or an edge."""
    name: str | None
    """A property's, or None for the id."""


class Edges(NamedTuple):
    slot: int
    source: int
    target: int
    way: Way


class Check(NamedTuple):
    """A `Test` whose field and constant are still to be found."""

    column: Column
    relation: Any
    value: Eval | None


class Checks(NamedTuple):
    operator: Literal["all", "any", "none"]
    parts: Sequence[Check | Checks]


class Key(NamedTuple):
    slot: int
    column: Column
    is_node: bool


class Aggregate(NamedTuple):
    """Its function is one of `FUNCTIONS`, or "distinct" for a count of different values."""

    slot: int
    function: Any
    column: Column | None


class Question(NamedTuple):
    labels: Mapping[int, str | None]
    """By the slot of each node."""
    edges: Edges | None
    where: Sequence[Check | Checks]
    keys: Sequence[Key]
    totals: Sequence[Aggregate]
    order: Sequence[Order]
    wanted: Sequence[Eval]
    """If there are any, they add up to how many groups are needed, the first in `order`."""

    @property
    def shows_ties(self) -> bool:
        """Whether the order in which groups were met can show in the rows."""
        return not {each.column for each in self.order}.issuperset(range(len(self.keys)))

    def columns(self) -> list[Column]:
        found = [key.column for key in self.keys]
        found += [each.column for each in self.totals if each.column]
        waiting = list(self.where)
        for each in waiting:
            if isinstance(each, Checks):
                waiting += each.parts
            else:
                found.append(each.column)
        return found


Fields = Callable[[Column], Field]


def condition(check: Check | Checks, fields: Fields, row: Row) -> Test | Logic:
    if isinstance(check, Checks):
        return Logic(check.operator, [condition(part, fields, row) for part in check.parts])
    field = fields(check.column)
    if check.value is None:
        return Test(field, "null")
    value = check.value(row)
    if check.relation != "in":
        return Test(_comparable(field), check.relation, _constant(field, value))
    if type(value) is not list or not value:  # Null is known not to be in an empty list.
        raise Doubt
    return Test(_comparable(field), "in", [_constant(field, item) for item in value])


def shown(field: Field) -> Field:
    """One whose values come back just as they are stored."""
    if len(field.facts & _NUMBERS) > 1 or field.facts & {"negative zero", "ragged"}:
        raise Doubt
    return _comparable(field)


def total(each: Aggregate, fields: Fields) -> Total:
    """For an average it is the sum, which `finish` divides."""
    if each.column is None:
        return Total("count")
    field = fields(each.column)
    if each.function in ("sum", "avg"):
        if field.kind not in _NUMBERS and field.kind != "null":
            raise Doubt
        return Total("sum", shown(field))
    vet = {"min": shown, "max": shown, "distinct": _comparable}.get(each.function)
    return Total(each.function, vet(field) if vet else field)


def cut(question: Question, tally: Tally, seed: Row) -> Tally | None:
    """For only the groups that are wanted, if the mirror can rank them and no other can raise."""
    if not question.wanted:
        return None
    ranked, sums = {each.column for each in question.order}, _sums(tally)
    for at, field in sums.items():
        is_whole = (
            field.kind == "integer" and question.totals[at - len(tally.keys)].function == "sum"
        )
        if field.bound > _NEVER_OVERFLOWS if is_whole else at in ranked:
            return None
    return tally._replace(
        order=[
            each._replace(nulls_first=each.descending or each.column in sums)
            for each in question.order
        ],
        limit=sum(count(seed) for count in question.wanted),
    )


def is_misranked(tally: Tally, groups: Sequence[Sequence[Any]]) -> bool:
    """A sum of nothing is 0, but to the mirror null. `cut` puts those first, so that they show."""
    ranked = _sums(tally).keys() & {each.column for each in tally.order}
    return any(group[at] is None for at in ranked for group in groups)


def finish(function: str, value: Any, terms: int) -> Any:
    """A sum or an average, from the mirror's sum and the number of its terms."""
    if isinstance(value, NearSum):
        least, most = (math.fsum([value.high, value.low, value.doubt * side]) for side in (-1, 1))
        if least != most:
            raise Doubt
        value = most
    return FOLDS[function].finish(value if function == "sum" or not terms else (value, terms))


def _sums(tally: Tally) -> dict[int, Field | Calculation]:
    totals = enumerate(tally.totals, len(tally.keys))
    return {at: of for at, (function, of) in totals if function == "sum" and of}


def _comparable(field: Field) -> Field:
    if field.kind not in _EXACT or "beyond decimal" in field.facts:
        raise Doubt
    if field.kind == "decimal" and field.bound * 10**field.scale > _FLOAT_DIGITS:
        raise Doubt
    return field


def _constant(field: Field, value: Any) -> Any:
    """Where a decimal meets a float, the float stands for its shortest spelling."""
    if type(value) is Decimal and type(value := order.sort_key(value)[-1]) is not float:
        raise Doubt
    return Decimal(repr(value)) if field.kind == "decimal" and type(value) is float else value
