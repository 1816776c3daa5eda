"""What collections, tuples and user types share.

A term is 06, the term of each part (01 for null), then 00. On the wire each part follows its
length, which is -1 for null.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import Any

from facetdb.core import columns
from facetdb.core.columns import ColumnType
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.types.base import Convert, Spelled, Type
from facetdb.models.wide.cql.types.jsons import parse_json

MAX_DEPTH, MAX_SIZE = 20, 5000
"""User types that each hold the last one twice would otherwise grow without bound."""

pack_length, unpack_length = struct.Struct(">i").pack, struct.Struct(">i").unpack_from
NULL = pack_length(-1)


class Composite(Type):
    def __init__(self, members: Iterable[Type], frozen: bool) -> None:
        self.members = tuple(member.frozen() for member in members)
        self.multicell = not frozen
        self.depth = 1 + max((member.depth for member in self.members), default=0)
        self.size = 1 + sum(member.size for member in self.members)
        if self.depth > MAX_DEPTH:
            raise too_deep()
        if self.size > MAX_SIZE:
            raise Invalid(f"a type may have {MAX_SIZE:,} parts at most, with those nested in it")

    def __str__(self) -> str:
        return self.bare() if self.multicell else f"frozen<{self.bare()}>"

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Composite) and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[Any, ...]:
        return self.name, self.multicell, self.keyspace, self.label, self.fields, self.members

    def bare(self) -> str:
        """Its spelling, without saying whether it is frozen."""
        return f"{self.name}<{', '.join(map(str, self.members))}>"

    def frozen(self) -> Type:
        return self._twin if self.multicell else self

    @cached_property
    def _twin(self) -> Type:
        twin = copy(self)
        twin.multicell = False
        return twin

    def dump(self) -> Any:
        return [self.name, not self.multicell, [member.dump() for member in self.members]]

    def hashable(self) -> Convert | None:
        """Like `to_python`, for an element of a Python set or a key of a dict."""
        raise NotImplementedError

    def _split(self, raw: bytes, at: int) -> list[bytes | None]:
        """The parts from `at` to the end."""
        parts: list[bytes | None] = []
        end = len(raw)
        while at + 4 <= end:
            size = unpack_length(raw, at)[0]
            at += 4
            if size < 0:
                parts.append(None)
            else:
                parts.append(raw[at : at + size])
                at += size
        if at != end:
            raise self._damaged(raw)
        return parts

    def _damaged(self, raw: bytes) -> Invalid:
        if not raw:
            return self.malformed(raw, "some")
        return Invalid(f"the lengths within the bytes do not add up to a value of the type {self}")

    def _json(self, parsed: Any, wanted: type) -> Any:
        """An array or an object. It may come as a string, as it must if it is the key of a map."""
        parsed = parse_json(parsed) if isinstance(parsed, str) else parsed
        if not isinstance(parsed, wanted):
            raise self.misfit(parsed, "a JSON array" if wanted is list else "a JSON object")
        return parsed


def too_deep() -> Invalid:
    return Invalid(f"types may be nested {MAX_DEPTH} deep at most")


def hashable(member: Type) -> Convert | None:
    return member.hashable() if isinstance(member, Composite) else member.to_python


def nested_sql(member: Type) -> tuple[ColumnType, Convert | None]:
    """Only a whole column can be NUMERIC, and no DECIMAL holds every number, so these are text."""
    if isinstance(member, Spelled) and member.column_type == columns.NUMERIC:
        return columns.VARCHAR, member.spell
    return member.column_type, member.to_sql


def same(value: Any) -> Any:
    return value
