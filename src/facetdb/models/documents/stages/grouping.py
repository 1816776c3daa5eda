"""$group, and the stages that are short for it.

Groups are kept in a hash table. When that is full, the documents of further groups are sorted by
key, on disk, and grouped one group at a time. So every group sees its documents in their order,
and no accumulator has to be merged.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from facetdb.models.documents.accumulators import Accumulator, compile_accumulator
from facetdb.models.documents.errors import OperationFailure, Reason, show
from facetdb.models.documents.expressions.table import Expression, compile_expression
from facetdb.models.documents.language.scope import Scope
from facetdb.models.documents.pipeline import spilling
from facetdb.models.documents.pipeline.sorting import Sorter
from facetdb.models.documents.stages.table import Step, compile_pipeline, options_of, stage
from facetdb.models.documents.values import paths
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import MISSING, NUMBERS

_GROWTH = 4
"""The groups that are in memory may grow to this many times `spilling.MAX_MEMORY`."""
_STATE_BYTES = 100


def weight_of(outputs: int) -> int:
    """Of a group that has just begun."""
    return _STATE_BYTES * (2 + outputs)


class Outputs:
    """The accumulated fields of a stage, such as {"total": {"$sum": "$price"}}."""

    def __init__(self, written: Mapping[str, Any], scope: Scope) -> None:
        self._names = list(written)
        self._starters = [_parse_output(name, value, scope) for name, value in written.items()]
        self.weight = weight_of(len(written))

    def begin(self, identifier: Any) -> list[Accumulator]:
        fields = identifier if type(identifier) is dict else {}
        return [start(fields) for start in self._starters]

    def finish(self, identifier: Any, states: list[Accumulator]) -> Document:
        document = {"_id": identifier}
        for name, state in zip(self._names, states, strict=True):
            document[name] = state.result()
        return document

    def over(self, identifier: Any, documents: Iterable[Document]) -> Document:
        """The result for one whole group."""
        states, weight = self.begin(identifier), 0
        for document in documents:
            for state in states:
                weight += state.add(document)
            if weight > _GROWTH * spilling.MAX_MEMORY:
                raise _overgrown()
        return self.finish(identifier, states)


def _parse_output(name: str, written: Any, scope: Scope) -> Callable[[Document], Accumulator]:
    if type(written) is not dict or not next(iter(written), "").startswith("$"):
        raise OperationFailure(f"the field {show(name)} needs an accumulator, like $sum", 40234)
    if "." in name:
        raise OperationFailure(f"the field name {show(name)} may not contain '.'", 40235)
    if name.startswith("$"):
        raise OperationFailure(f"the field name {show(name)} may not begin with '$'", 40236)
    paths.split_strictly(name, "field name")
    if len(written) > 1:
        raise OperationFailure(f"the field {show(name)} may have only one accumulator", 40238)
    [(accumulator, operand)] = written.items()
    if type(operand) is list:
        raise OperationFailure(f"{accumulator} takes one argument here, not an array", 40237)
    return compile_accumulator(accumulator, operand, scope)


def _overgrown() -> OperationFailure:
    return OperationFailure(
        f"the groups have grown past {_GROWTH * spilling.MAX_MEMORY >> 20} MB; collect less",
        Reason.ExceededMemoryLimit,
    )


def grouping(identify: Expression, outputs: Outputs, scope: Scope) -> Step:
    key_of = scope.key

    def group(documents: Iterable[Document]) -> Iterator[Document]:
        groups: dict[bytes, tuple[Any, list[Accumulator]]] = {}
        later: Sorter[tuple[Any, Document]] = Sorter(scope, stage="$group")
        weight, room = 0, spilling.MAX_MEMORY
        full = False
        for document in documents:
            identifier = identify(document)
            key = key_of(identifier)
            found = groups.get(key)
            if found is None:
                if identifier is MISSING:
                    identifier = None
                if full:
                    later.add(key, (identifier, document))
                    continue
                found = groups[key] = identifier, outputs.begin(identifier)
                weight += outputs.weight + 2 * len(key)
            for state in found[1]:
                weight += state.add(document)
            if weight > room:
                if full:
                    raise _overgrown()
                spilling.require_disk(scope, "$group")
                full, room = True, _GROWTH * room
        for identifier, states in groups.values():
            yield outputs.finish(identifier, states)
        groups.clear()
        for _, entries in groupby(later.entries(), itemgetter(0)):
            members = map(itemgetter(1), entries)
            identifier, first = next(members)
            yield outputs.over(identifier, chain([first], map(itemgetter(1), members)))

    return group


@stage("$group")
def _group(operand: Any, scope: Scope) -> Step:
    written = dict(options_of("$group", operand, 15947))
    key = written.pop("_id", MISSING)
    identify = None if key is MISSING else _compile_id(key, scope)
    outputs = Outputs(written, scope)
    if identify is None:
        raise OperationFailure("$group needs an _id; null makes one group of everything", 15955)
    return grouping(identify, outputs, scope)


def _compile_id(written: Any, scope: Scope) -> Expression:
    if type(written) is dict and not next(iter(written), "$").startswith("$"):
        for name, value in written.items():
            if type(value) in NUMBERS or type(value) is bool:
                raise OperationFailure(
                    f"the _id of $group is no projection: write '${name}', or use $literal", 17390
                )
        if len(written) == 1:  # As for a plain key, missing counts as null.
            written = {name: {"$ifNull": [value, None]} for name, value in written.items()}
    return compile_expression(written, scope)


def is_computed(written: Any) -> bool:
    """Whether an expression is a field's path or an operator."""
    first = next(iter(written), "") if type(written) is dict else written
    return type(first) is str and first.startswith("$")


@stage("$sortByCount")
def _sort_by_count(operand: Any, scope: Scope) -> Step:
    if not is_computed(operand):
        raise OperationFailure(
            f"$sortByCount takes a path like '$a', or an operator, not {show(operand)}",
            40147 if type(operand) is dict else 40148 if type(operand) is str else 40149,
        )
    stages = [{"$group": {"_id": operand, "count": {"$sum": 1}}}, {"$sort": {"count": -1}}]
    return compile_pipeline(stages, scope)


@stage("$count")
def _count(name: Any, scope: Scope) -> Step:
    if type(name) is not str:
        raise OperationFailure(f"$count takes the name of a field, not {show(name)}", 40156)
    faults = {
        40157: not name,
        40158: name.startswith("$"),
        40159: "\x00" in name,
        40160: "." in name,
        15948: name == "_id",
    }
    for code, faulty in faults.items():
        if faulty:
            raise OperationFailure(f"the field of $count cannot be named {show(name)}", code)

    def count(documents: Iterable[Document]) -> Iterator[Document]:
        if total := sum(1 for _ in documents):
            yield {name: total}

    return count
