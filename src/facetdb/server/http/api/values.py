"""Any value as JSON that a browser reads exactly, within a limit on an answer's size.

What JSON lacks, or JavaScript would round or reorder, is `{"$type": kind, "value": ...}`. An object
that has a field of that name is itself wrapped, so stored data cannot pass for another type.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from bson import Code, Decimal128, ObjectId

from facetdb.core.scalars import Duration, Point, nanoseconds_of
from facetdb.models.graph.cypher.running.results import Trail
from facetdb.models.graph.layout import Edge, Node
from facetdb.transfer.text import plain_text

MAX_ANSWER = 4 << 20
MAX_TEXT = 1 << 20
"""Both are in characters. The row that passes the first may take as much again."""
MAX_DEPTH = 150

_SAFE_INTEGER = (1 << 53) - 1
_PER_VALUE, _SHORT_TEXT = 8, 255
_KINDS: dict[type, str] = {
    int: "integer",
    float: "float",
    **dict.fromkeys((Decimal, Decimal128), "decimal"),
    bytes: "bytes",
    datetime: "timestamp",
    date: "date",
    time: "time",
    **dict.fromkeys((timedelta, Duration), "interval"),
    UUID: "uuid",
    ObjectId: "objectid",
    Point: "point",
    object: "bson",
}


class Spelling:
    """One answer's values."""

    def __init__(self) -> None:
        self._left = MAX_ANSWER

    @property
    def is_full(self) -> bool:
        return self._left <= 0

    def some(self, items: Iterable[Any], limit: int) -> tuple[list[Any], bool]:
        """The first items, and whether there are more."""
        taken: list[Any] = []
        for item in items:
            if len(taken) == limit or self.is_full:
                return taken, True
            taken.append(self.value(item))
        return taken, False

    def value(self, value: Any, depth: int = 0) -> Any:
        self._left -= _PER_VALUE
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str) and not isinstance(value, Code):
            return self._text(value)
        if isinstance(value, int) and abs(value) <= _SAFE_INTEGER:
            return int(value)
        if isinstance(value, float) and math.isfinite(value):
            return value
        if (element := _element(value)) is not None:
            kind, parts = element
            return _typed(kind, {name: self.value(part, depth + 1) for name, part in parts.items()})
        if isinstance(value, tuple):  # Such as a row, which must keep its shape.
            return [self.value(item, depth + 1) for item in value]
        if depth >= MAX_DEPTH:
            return _typed("cut", "")
        if isinstance(value, Mapping):
            return self._mapping(value, depth + 1)
        if isinstance(value, list | set | frozenset):
            items = self._while_room(value, lambda item: self.value(item, depth + 1))
            return items if len(items) == len(value) else _typed("cut", items)
        kind = next(_KINDS[base] for base in type(value).__mro__ if base in _KINDS)
        text = self._text(_spelled(value))
        return _typed(kind, text) if isinstance(text, str) else text

    def _text(self, text: str) -> Any:
        most = MAX_TEXT if self._left > -MAX_ANSWER else _SHORT_TEXT
        self._left -= min(len(text), most)
        return str(text) if len(text) <= most else _typed("cut", text[:most])

    def _mapping(self, mapping: Mapping[Any, Any], depth: int) -> Any:
        pairs = self._while_room(mapping.items(), lambda pair: [self.value(v, depth) for v in pair])
        is_plain = all(type(n) is str and n != "$type" and not n.isdigit() for n, _ in pairs)
        spelled = dict(pairs) if is_plain else _typed("map", pairs)
        return spelled if len(pairs) == len(mapping) else _typed("cut", spelled)

    def _while_room(self, items: Iterable[Any], spell: Callable[[Any], Any]) -> list[Any]:
        taken = []
        for item in items:
            if self._left <= -MAX_ANSWER:
                break
            taken.append(spell(item))
        return taken


def _typed(kind: str, value: Any) -> dict[str, Any]:
    return {"$type": kind, "value": value}


def _element(value: Any) -> tuple[str, dict[str, Any]] | None:
    if isinstance(value, Node):
        return "node", {"id": value.id, "labels": (*value.labels,), "properties": value.properties}
    if isinstance(value, Edge):
        ends = {"from": value.source, "to": value.target}
        return "edge", {"id": value.id, "type": value.type, **ends, "properties": value.properties}
    if isinstance(value, Trail):
        return "path", {"nodes": tuple(value.nodes), "edges": tuple(value.edges)}
    return None


def _spelled(value: Any) -> str:
    if isinstance(value, datetime | time) and (nano := nanoseconds_of(value) % 1000):
        whole, _, rest = value.isoformat(timespec="microseconds").partition(".")
        return f"{whole}.{rest[:6]}{nano:03}{rest[6:]}"
    return plain_text(value[:MAX_TEXT] if isinstance(value, bytes) else value)
