"""What mapReduce computes. Every key is reduced, also one with a single value.

A key's values are reduced early when they grow large, so memory is bounded by the number of keys.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from facetdb.core.batches import weighed
from facetdb.models.documents.errors import bad_value
from facetdb.models.documents.javascript import wire
from facetdb.models.documents.javascript.engine import Engine
from facetdb.models.documents.language.scope import Scope
from facetdb.models.documents.values import sizes
from facetdb.models.documents.values.codec import Document

_BATCH_BYTES = 16 << 10
_VALUES_BYTES = 1 << 20


class Job(NamedTuple):
    map: str
    reduce: str
    finalize: str | None
    variables: Document


class _Group:
    __slots__ = ("key", "room", "values", "weight")

    def __init__(self, key: Any) -> None:
        self.key = key
        self.values: list[Any] = []
        self.weight, self.room = 0, _VALUES_BYTES


def results(job: Job, documents: Iterable[Document], scope: Scope) -> list[Document]:
    engine = Engine.of(scope.run)
    engine.variables = job.variables
    mapper, reducer = engine.script(job.map, "map"), engine.script(job.reduce)

    def reduce(group: _Group) -> Any:
        return reducer(wire.write(group.key), wire.write(group.values[::-1]))  # As in MongoDB.

    groups: dict[bytes, _Group] = {}
    held = 0
    for batch in weighed(map(wire.write, documents), len, _BATCH_BYTES):
        if type(emitted := mapper(*batch)) is not list:
            raise bad_value("the map of mapReduce has changed how arrays are written as JSON")
        for key, value in zip(emitted[::2], emitted[1::2], strict=False):
            if (group := groups.get(found := scope.key(key))) is None:
                group = groups[found] = _Group(key)
                held += sizes.weigh(key)
            held -= group.weight
            group.values.append(value)
            group.weight += sizes.weigh(value)
            if group.weight > group.room:
                group.values = [reduce(group)]
                group.weight = sizes.weigh(group.values[0])
                group.room = 2 * group.weight + _VALUES_BYTES
            held += group.weight
        sizes.check_weight(held, "mapReduce")

    finalize = None if job.finalize is None else engine.script(job.finalize)
    finished = []
    for group in groups.values():
        value = reduce(group)
        if finalize is not None:
            value = finalize(wire.write(group.key), wire.write(value))
        held += sizes.weigh(value) - group.weight
        sizes.check_weight(held, "mapReduce")
        finished.append({"_id": group.key, "value": value})
    return finished
