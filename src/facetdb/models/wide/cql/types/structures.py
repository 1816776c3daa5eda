"""Tuples and user types. A term leaves out the nulls at the end, so adding a field changes none."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from facetdb.core import columns
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.syntax.tokens import quote
from facetdb.models.wide.cql.types.base import Convert, Type
from facetdb.models.wide.cql.types.composites import (
    NULL,
    Composite,
    hashable,
    nested_sql,
    pack_length,
)
from facetdb.models.wide.cql.types.jsons import by_name, json_key, json_object


class Structure(Composite):
    def __init__(self, names: Iterable[str], members: Iterable[Type], frozen: bool) -> None:
        """`names` are for SQL."""
        super().__init__(members, frozen)
        distinct, nested = _distinct_names(names), list(map(nested_sql, self.members))
        kinds = {name: kind for name, (kind, _) in zip(distinct, nested, strict=True)}
        for_sql = _padded([convert for _, convert in nested])
        self.column_type = columns.struct_of(kinds)
        self.to_sql = lambda value: dict(zip(distinct, for_sql(value), strict=True))
        self.to_python = self._converter([member.to_python for member in self.members])

    def _converter(self, converts: list[Convert | None]) -> Convert:
        return _padded(converts)

    def hashable(self) -> Convert | None:
        return self._converter(list(map(hashable, self.members)))

    def encode(self, value: tuple[Any, ...]) -> bytes:
        parts = []
        for member, item in zip(self.members, value, strict=False):
            if item is None:
                parts.append(NULL)
            else:
                raw = member.encode(item)
                parts += pack_length(len(raw)), raw
        return b"".join(parts)

    def decode(self, raw: bytes) -> tuple[Any, ...]:
        if not raw:
            raise self._damaged(raw)
        return self._from(self._split(raw, 0), "decode")

    def term(self, value: tuple[Any, ...]) -> bytes:
        terms = [
            b"\x01" if item is None else member.term(item)
            for member, item in zip(self.members, value, strict=False)
        ]
        while terms and terms[-1] == b"\x01":
            terms.pop()
        return b"\x06%b\x00" % b"".join(terms)

    def _from(self, items: Sequence[Any], method: str) -> tuple[Any, ...]:
        """Make each item a value by that method of its member."""
        if len(items) > len(self.members):
            raise Invalid(f"the type {self} has {len(self.members)} parts, not {len(items)}")
        pairs = zip(self.members, items or [None], strict=False)
        return tuple([None if v is None else getattr(member, method)(v) for member, v in pairs])

    def _spelled(self, value: tuple[Any, ...]) -> list[str]:
        pairs = zip_longest(self.members, value[: len(self.members)])
        return ["null" if item is None else member.to_json(item) for member, item in pairs]


class Tuple(Structure):
    name, code = "tuple", 0x31

    def __init__(self, members: Sequence[Type]) -> None:
        super().__init__((f"f{at + 1}" for at in range(len(members))), members, True)

    def from_python(self, given: Any) -> tuple[Any, ...]:
        if not isinstance(given, tuple | list):
            raise self.misfit(given, "a tuple")
        return self._from(given, "from_python")

    def to_json(self, value: tuple[Any, ...]) -> str:
        return f"[{', '.join(self._spelled(value))}]"

    def from_json(self, parsed: Any) -> tuple[Any, ...]:
        items = self._json(parsed, list)
        if len(items) != len(self.members):
            raise Invalid(f"the type {self} has {len(self.members)} parts, not {len(items)}")
        return self._from(items, "from_json")


class UserType(Structure):
    name, code = "udt", 0x30

    def __init__(
        self,
        keyspace: str,
        label: str,
        fields: Iterable[str],
        members: Iterable[Type],
        frozen: bool = False,
    ) -> None:
        self.keyspace, self.label, self.fields = keyspace, label, tuple(fields)
        super().__init__(self.fields, members, frozen)

    def _converter(self, converts: list[Convert | None]) -> Convert:
        label, fields, padded = self.label, self.fields, _padded(converts)
        return lambda value: tuple.__new__(_named_tuple(label, fields), padded(value))

    def bare(self) -> str:
        return quote(self.label)

    def dump(self) -> Any:
        return [*super().dump(), self.keyspace, self.label, list(self.fields)]

    def in_order(self, named: Mapping[Any, Any]) -> list[Any]:
        """An item for each field, and None for those not named."""
        for name in named.keys() - self.fields:
            raise Invalid(f"the type {self.bare()} has no field named {name!s:.80}")
        return [named.get(field) for field in self.fields]

    def from_python(self, given: Any) -> tuple[Any, ...]:
        if isinstance(given, Mapping):
            items: Sequence[Any] = self.in_order(given)
        elif isinstance(given, tuple):
            names = getattr(given, "_fields", ())
            named = names and set(names) <= set(self.fields)
            items = self.in_order(dict(zip(names, given, strict=True))) if named else given
        elif type(given).__module__ != "builtins" and any(hasattr(given, f) for f in self.fields):
            items = [getattr(given, field, None) for field in self.fields]
        else:
            raise self.misfit(given, "a dict, a tuple or an object with its fields")
        return self._from(items, "from_python")

    def to_json(self, value: tuple[Any, ...]) -> str:
        return json_object(zip(map(json_key, self.fields), self._spelled(value), strict=True))

    def from_json(self, parsed: Any) -> tuple[Any, ...]:
        return self._from(self.in_order(by_name(self._json(parsed, dict))), "from_json")


def _padded(converts: list[Convert | None]) -> Convert:
    """What converts each item of a value, and gives as many as the type has."""
    nulls, width = (None,) * len(converts), len(converts)
    if not any(converts):
        return lambda value: (value + nulls)[:width]
    return lambda value: tuple(
        [
            item if item is None or convert is None else convert(item)
            for convert, item in zip(converts, value + nulls, strict=False)
        ]
    )


@lru_cache(maxsize=1024)
def _named_tuple(label: str, fields: tuple[str, ...]) -> Any:
    """A field whose name Python does not allow is called by its position: _0, _1 and so on."""
    names = [field if field.isascii() else "" for field in fields]
    made = namedtuple("UserType", names, rename=True)  # type: ignore[misc]
    made.__name__ = made.__qualname__ = label.replace("\0", "")
    return made


def _distinct_names(names: Iterable[str]) -> list[str]:
    """SQL ignores case, so a name that repeats an earlier one but for that is given a suffix."""
    chosen: dict[str, str] = {}
    for name in names:
        name = name.replace("\0", "_") or "_"
        while columns.fold(name) in chosen:
            name += "_"
        chosen[columns.fold(name)] = name
    return list(chosen.values())
