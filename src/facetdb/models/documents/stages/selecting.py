"""Stages that give, choose, order or repeat documents."""

import random
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from bson import Int64

from facetdb.models.documents.errors import OperationFailure, Reason, show
from facetdb.models.documents.expressions.table import compile_expression
from facetdb.models.documents.language import filters
from facetdb.models.documents.language.scope import Scope
from facetdb.models.documents.pipeline import sorting
from facetdb.models.documents.stages.table import (
    Limitable,
    Step,
    Window,
    options_of,
    paid,
    placed,
    stage,
)
from facetdb.models.documents.values import numbers, paths
from facetdb.models.documents.values.codec import Document
from facetdb.models.documents.values.ordering import MISSING, NUMBERS, type_name
from facetdb.models.documents.values.paths import Path

_ADDED_STEPS = 5


@stage("$documents")
def _documents(operand: Any, scope: Scope) -> Step:
    source = compile_expression(operand, scope)

    def documents(_: Iterable[Document]) -> Iterator[Document]:
        items = source({})
        if type(items) is not list:
            raise OperationFailure(f"$documents takes an array, not {type_name(items)}", 5858203)
        for item in items:
            if (fields := paths.fields_of(item)) is None:
                raise OperationFailure(f"$documents has {show(item)} for a document", 40228)
            yield dict(fields)

    return lambda nothing: paid(documents(nothing), scope.run, _ADDED_STEPS)


def parse_match(operand: Any) -> Mapping[str, Any]:
    """The filter, which has yet to be parsed."""
    written = options_of("$match", operand, 15959)
    for name, value in _entries(written):
        if name == "$where":
            raise OperationFailure("$where cannot be used in $match; use $expr", Reason.BadValue)
        if type(value) is dict and not filters.NEAR.isdisjoint(value) and name[:1] != "$":
            raise OperationFailure("$match cannot order by distance; use $geoNear", 5626500)
    return written


def searches_text(written: Any) -> bool:
    return any(name == "$text" for name, _ in _entries(written))


def _entries(written: Any) -> Iterator[tuple[str, Any]]:
    """The fields of a filter, and those of the filters that it combines."""
    for name, value in written.items() if type(written) is dict else ():
        yield name, value
        if name in ("$and", "$or", "$nor") and type(value) is list:
            for part in value:
                yield from _entries(part)


@stage("$match")
def _match(operand: Any, scope: Scope) -> Step:
    if searches_text(operand):
        raise OperationFailure("$match with $text must be the first stage on a collection", 17313)
    matches = filters.compile_filter(filters.parse(parse_match(operand), scope))
    return lambda documents: filter(matches, documents)


def parse_sort(operand: Any) -> Mapping[str, Any]:
    order = options_of("$sort", operand, 15973)
    if not order:
        raise OperationFailure("$sort needs at least one field", 15976)
    order = {dotted: _direction(way) for dotted, way in order.items()}
    sorting.check(order)
    return order


def _direction(way: Any) -> Any:
    """A double loses its fraction, but a decimal is rounded."""
    return way.to_integral_value() if type(way) is Decimal and way.is_finite() else way


@stage("$sort")
class _Sort(Limitable):
    def __init__(self, operand: Any, scope: Scope) -> None:
        self._key, self._scope = sorting.compile_key(parse_sort(operand), scope), scope

    def __call__(self, documents: Iterable[Document]) -> Iterable[Document]:
        return sorting.sort(documents, self._key, self._scope, self.limit)


@stage("$skip")
def _skip(operand: Any, scope: Scope) -> Step:
    return Window(_amount("$skip", operand, 5107200), None)


@stage("$limit")
def _limit(operand: Any, scope: Scope) -> Step:
    if not (amount := _amount("$limit", operand, 5107201)):
        raise OperationFailure("$limit must be positive", 15958)
    return Window(0, amount)


def _amount(name: str, operand: Any, code: int) -> int:
    amount = numbers.whole(operand)
    if amount is None or amount < 0:
        raise OperationFailure(f"{name} takes a number of documents, not {show(operand)}", code)
    return amount


@stage("$sample")
def _sample(operand: Any, scope: Scope) -> Step:
    options = options_of("$sample", operand, 28745)
    for name, value in options.items():
        if name != "size":
            raise OperationFailure(f"$sample has no option {show(name)}", 28748)
        if type(value) not in NUMBERS:
            raise OperationFailure(f"the size of a $sample is a number, not {show(value)}", 28746)
    if not options:
        raise OperationFailure("$sample needs a size", 28749)
    size = numbers.truncated(options["size"])
    if size is None or size < 0:
        raise OperationFailure("the size of a $sample cannot be negative", 28747)
    if not size:
        return lambda _: ()
    return lambda documents: sorting.sort(documents, lambda _: random.randbytes(8), scope, size)


@stage("$unwind")
def _unwind(operand: Any, scope: Scope) -> Step:
    path, index, preserve = parse_unwind(operand)
    *parents, last = path

    def unwind(documents: Iterable[Document]) -> Iterator[Document]:
        for document in documents:
            parent: Mapping[str, Any] = document
            for name in parents:
                parent = paths.fields_of(parent.get(name)) or {}
            value = parent.get(last, MISSING)
            if type(value) is list and value:
                for at, item in enumerate(value):
                    one = placed(document, path, item) if parents else {**document, last: item}
                    yield placed(one, index, Int64(at)) if index else one
            elif preserve or not (value is None or value is MISSING or type(value) is list):
                if type(value) is list:
                    rest = {name: kept for name, kept in parent.items() if name != last}
                    document = placed(document, path[:-1], rest) if parents else rest
                yield placed(document, index, None) if index else document

    return lambda documents: paid(unwind(documents), scope.run, _ADDED_STEPS)


def parse_unwind(operand: Any) -> tuple[Path, Path, bool]:
    """The path, where the index goes if anywhere, and whether empty arrays are preserved."""
    options = {"path": operand} if type(operand) is str else options_of("$unwind", operand, 15981)
    for name, value in options.items():
        if name not in _UNWIND_OPTIONS:
            raise OperationFailure(f"$unwind has no option {show(name)}", 28811)
        kind, code = _UNWIND_OPTIONS[name]
        if type(value) is not kind or (name == "includeArrayIndex" and not value):
            raise OperationFailure(f"the {name} of $unwind cannot be {show(value)}", code)
    dotted, index = options.get("path"), options.get("includeArrayIndex", "")
    if index.startswith("$"):
        raise OperationFailure("the includeArrayIndex of $unwind is a name without '$'", 28822)
    if not dotted:
        raise OperationFailure("$unwind needs a path", 28812)
    if dotted[0] != "$":
        raise OperationFailure(f"the path of $unwind begins with '$', unlike {show(dotted)}", 28818)
    if "\x00" in dotted:
        raise OperationFailure("the path of $unwind contains a null character", 16419)
    return (
        paths.split_strictly(dotted[1:], "path of $unwind"),
        paths.split_strictly(index, "includeArrayIndex") if index else (),
        bool(options.get("preserveNullAndEmptyArrays")),
    )


_UNWIND_OPTIONS = {
    "path": (str, 28808),
    "preserveNullAndEmptyArrays": (bool, 28809),
    "includeArrayIndex": (str, 28810),
}
