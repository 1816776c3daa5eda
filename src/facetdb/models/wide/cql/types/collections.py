"""Lists, sets and maps. On the wire a count comes before the parts.

No collection takes in a null. A list that SELECT makes, such as ttl(tags), may give some out.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain
from operator import itemgetter
from typing import Any

from facetdb.core import columns
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.types.base import Convert, Type
from facetdb.models.wide.cql.types.composites import (
    NULL,
    Composite,
    hashable,
    nested_sql,
    pack_length,
    same,
    unpack_length,
)
from facetdb.models.wide.cql.types.jsons import json_object, json_string

Pairs = tuple[tuple[Any, Any], ...]


class Collection(Composite):
    def of(self, items: Iterable[Any]) -> tuple[Any, ...]:
        """The value with these elements, or pairs. A set or map puts them in order."""
        return tuple(items)

    def _parts(self, raw: bytes) -> list[Any]:
        parts = self._split(raw, 4)
        if len(parts) != unpack_length(raw)[0] * len(self.members):
            raise self._damaged(raw)
        return self._present(parts)

    def _present(self, items: Iterable[Any]) -> list[Any]:
        items = list(items)
        for item in items:
            if item is None:
                raise Invalid(f"a {self.name} cannot hold null")
        return items

    def _iterable(self, given: Any, wanted: str) -> Iterable[Any]:
        """One that can be read again, since a statement may be run again."""
        sized = isinstance(given, Iterable) and hasattr(given, "__len__")
        if not sized or isinstance(given, str | bytes | bytearray | memoryview | Mapping):
            raise self.misfit(given, wanted)
        return given  # type: ignore[no-any-return]


class List(Collection):
    name, code = "list", 0x20

    def __init__(self, element: Type, frozen: bool = False) -> None:
        super().__init__([element], frozen)
        self.element = self.members[0]
        kind, convert = nested_sql(self.element)
        self.column_type, self.to_sql = columns.list_of(kind), _each(list, convert)
        self.to_python = self._to_python()

    def _to_python(self) -> Convert:
        return _each(list, self.element.to_python)

    def hashable(self) -> Convert | None:
        return _each(tuple, hashable(self.element))

    def encode(self, value: tuple[Any, ...]) -> bytes:
        encode = self.element.encode
        parts = [NULL if v is None else pack_length(len(raw := encode(v))) + raw for v in value]
        return pack_length(len(value)) + b"".join(parts)

    def decode(self, raw: bytes) -> tuple[Any, ...]:
        return self.of(map(self.element.decode, self._parts(raw)))

    def term(self, value: tuple[Any, ...]) -> bytes:
        term = self.element.term
        return b"\x06%b\x00" % b"".join([b"\x01" if v is None else term(v) for v in value])

    def from_python(self, given: Any) -> tuple[Any, ...]:
        items = self._present(self._iterable(given, f"a {self.name}"))
        return self.of(map(self.element.from_python, items))

    def to_json(self, value: tuple[Any, ...]) -> str:
        spelled = ["null" if item is None else self.element.to_json(item) for item in value]
        return f"[{', '.join(spelled)}]"

    def from_json(self, parsed: Any) -> tuple[Any, ...]:
        return self.of(map(self.element.from_json, self._present(self._json(parsed, list))))


class Set(List):
    name, code = "set", 0x22

    def _to_python(self) -> Convert:
        return _distinct(set, list, _each(list, hashable(self.element)))

    def hashable(self) -> Convert | None:
        return _distinct(frozenset, tuple, _each(list, hashable(self.element)))

    def of(self, items: Iterable[Any]) -> tuple[Any, ...]:
        """Of equal elements the first is kept."""
        if self.element.natural:
            return tuple(sorted(set(items)))
        term = self.element.term
        by_term = {term(item): item for item in reversed(list(items))}
        return tuple([by_term[each] for each in sorted(by_term)])


class Map(Collection):
    name, code = "map", 0x21

    def __init__(self, key: Type, value: Type, frozen: bool = False) -> None:
        super().__init__([key, value], frozen)
        self.key, self.value = self.members
        self.to_python = _distinct(dict, list, _pairs(hashable(self.key), self.value.to_python))
        (keys, for_key), (values, for_value) = nested_sql(self.key), nested_sql(self.value)
        pairs = _pairs(for_key, for_value)
        if self.key.members:  # A record holds a MAP as a dict, whose keys cannot be lists.
            self.column_type = columns.list_of(columns.struct_of({"key": keys, "value": values}))
            self.to_sql = lambda value: [{"key": k, "value": v} for k, v in pairs(value)]
        else:
            self.column_type = columns.map_of(keys, values)
            self.to_sql = _distinct(dict, _refuse_merged, pairs)

    def hashable(self) -> Convert | None:
        pairs = _pairs(hashable(self.key), hashable(self.value))
        return lambda value: tuple(pairs(value))

    def of(self, items: Iterable[Any]) -> Pairs:
        """Of equal keys the last has its way."""
        if self.key.natural:
            return tuple(sorted(dict(items).items(), key=itemgetter(0)))
        term = self.key.term
        by_term = {term(key): (key, value) for key, value in items}
        return tuple([by_term[each] for each in sorted(by_term)])

    def encode(self, value: Pairs) -> bytes:
        for_key, for_value = self.key.encode, self.value.encode
        parts = [pack_length(len(value))]
        for key, item in value:
            key, item = for_key(key), for_value(item)
            parts += pack_length(len(key)), key, pack_length(len(item)), item
        return b"".join(parts)

    def decode(self, raw: bytes) -> Pairs:
        return self._from(self._parts(raw), self.key.decode, self.value.decode)

    def term(self, value: Pairs) -> bytes:
        for_key, for_value = self.key.term, self.value.term
        return b"\x06%b\x00" % b"".join([for_key(key) + for_value(item) for key, item in value])

    def from_python(self, given: Any) -> Pairs:
        pairs = given.items() if isinstance(given, Mapping) else self._iterable(given, "a dict")
        if not all(type(pair) is tuple and len(pair) == 2 for pair in pairs):
            raise self.misfit(given, "a dict")
        parts = self._present(chain.from_iterable(pairs))
        return self._from(parts, self.key.from_python, self.value.from_python)

    def to_json(self, value: Pairs) -> str:
        spelled = ((self.key.to_json(key), self.value.to_json(item)) for key, item in value)
        return json_object((k if k[0] == '"' else json_string(k), v) for k, v in spelled)

    def from_json(self, parsed: Any) -> Pairs:
        parts = self._present(chain.from_iterable(self._json(parsed, dict).items()))
        return self._from(parts, self.key.from_json, self.value.from_json)

    def _from(self, parts: list[Any], for_key: Convert, for_value: Convert) -> Pairs:
        """From keys and values in turn."""
        return self.of(zip(map(for_key, parts[::2]), map(for_value, parts[1::2]), strict=True))


def _each(container: Convert, convert: Convert | None) -> Convert:
    if convert is None:
        return container
    return lambda value: container([None if item is None else convert(item) for item in value])


def _pairs(for_key: Convert | None, for_value: Convert | None) -> Convert:
    if for_key is None and for_value is None:
        return same
    first, second = for_key or same, for_value or same
    return lambda value: [(first(key), second(item)) for key, item in value]


def _distinct(container: Convert, otherwise: Convert, items_of: Convert) -> Convert:
    """Python takes 0.0 for -0.0, and overlooks nanoseconds, so `container` might lose an item."""

    def convert(value: Any) -> Any:
        items = items_of(value)
        made = container(items)
        return made if len(made) == len(items) else otherwise(items)

    return convert


def _refuse_merged(pairs: Any) -> None:
    raise Invalid("SQL cannot tell two keys of a map apart, such as 0.0 and -0.0; read it with CQL")
