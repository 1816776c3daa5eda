"""What every type can do.

Inside FacetDB a *value* is immutable and hashable, and is what MessagePack gives back, so that a
page of rows is decoded in one call. Null is None, and no method here is given one.

| Type | Value |
|---|---|
| ascii, text; blob; boolean | str; bytes; bool |
| tinyint to bigint, varint, counter | int |
| float, double; decimal | float (for float, one that 32 bits hold); Decimal |
| timestamp; date; time | milliseconds since 1970; days since 1970; nanoseconds since midnight |
| duration | (months, days, nanoseconds) |
| uuid, timeuuid; inet | 16 bytes; 4 or 16 bytes |
| list; set; map | a tuple; one in order, without repeats; one of (key, value), in order of key |
| tuple, user type | a tuple of values or None. It may end early, as older values of a type do. |

A method that is given what does not fit raises `Invalid`. Its caller adds the column's name.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from facetdb.core.columns import ColumnType
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.syntax.tree import Kind

Convert = Callable[[Any], Any]


class Type:
    """Types are immutable, and equal if they are spelled alike and have the same members."""

    name: str
    """A scalar's own name, or list, set, map, tuple or udt."""
    code: int
    """Its number in the native protocol."""
    members: tuple[Type, ...] = ()
    """The element; the key and the value; or the fields. They are all frozen."""
    multicell: bool = False
    """Whether each element or field is a cell of its own, as it is unless the whole is frozen."""
    natural: bool = False
    """Whether Python compares the values just as their terms compare."""
    depth, size = 0, 1
    """How many levels of types are within it, and how many types it is made of."""

    keyspace = label = ""
    fields: tuple[str, ...] = ()
    """A user type's keyspace, name and names of fields."""

    column_type: ColumnType
    """What SQL sees."""
    to_sql: Convert | None = None
    """From a value to that of `column_type`. None means that they are the same."""
    to_python: Convert | None = None
    """From a value to what `db.cql` returns. None means that they are the same."""

    def __str__(self) -> str:
        """As DESCRIBE and system_schema spell it."""
        return self.name

    def __repr__(self) -> str:
        return f"<type {self}>"

    def frozen(self) -> Type:
        return self

    def contains(self, test: Callable[[Type], bool]) -> bool:
        """Whether this type, or any within it, passes."""
        return test(self) or any(member.contains(test) for member in self.members)

    def encode(self, value: Any) -> bytes:
        """As the native protocol has it, without a length before it."""
        raise NotImplementedError

    def decode(self, raw: bytes) -> Any:
        """The inverse of `encode`. It checks everything, since the bytes come from clients."""
        raise NotImplementedError

    def term(self, value: Any) -> bytes:
        """Bytes that sort as Cassandra sorts the values, and are equal if it finds them so.

        They are made of elements of `core.tuples`: none is a prefix of another, or begins with 00
        or FF. Keys hold them, so they can never change.
        """
        raise NotImplementedError

    def reader(self, kind: Kind) -> Callable[[str], Any] | None:
        """What makes a value from the text of a constant, if this type takes that kind."""
        return None

    def from_python(self, given: Any) -> Any:
        """From a parameter of `db.cql`. It takes whatever `to_python` gives."""
        raise NotImplementedError

    def to_json(self, value: Any) -> str:
        raise NotImplementedError

    def from_json(self, parsed: Any) -> Any:
        raise NotImplementedError

    def dump(self) -> Any:
        """For the catalog: what MessagePack can hold, and `types.load` reads. It is whole."""
        return self.name

    def misfit(self, given: Any, wanted: str) -> Invalid:
        """The error for a Python or JSON value of the wrong kind."""
        return Invalid(f"the type {self} takes {wanted}, not {type(given).__name__}")

    def malformed(self, raw: bytes, wanted: object) -> Invalid:
        """The error for bytes of the wrong length."""
        if not raw:
            return Invalid(f"FacetDB has no zero-length value of the type {self}; send null")
        return Invalid(f"a value of the type {self} has {wanted} bytes, not {len(raw)}")

    def misspelled(self, text: str, example: str) -> Invalid:
        return Invalid(f"{text[:60]!r} is not a valid {self}; write it as in {example}")


class Spelled(Type):
    """A scalar whose JSON is a string that holds its spelling."""

    kinds: tuple[Kind, ...]
    """The constants that it takes."""

    def read(self, text: str) -> Any:
        raise NotImplementedError

    def spell(self, value: Any) -> str:
        raise NotImplementedError

    def reader(self, kind: Kind) -> Callable[[str], Any] | None:
        return self.read if kind in self.kinds else None

    def to_json(self, value: Any) -> str:
        return f'"{self.spell(value)}"'

    def from_json(self, parsed: Any) -> Any:
        if not isinstance(parsed, str):
            raise self.misfit(parsed, "a JSON string")
        return self.read(parsed)


def is_integer(given: Any) -> bool:
    return isinstance(given, int) and not isinstance(given, bool)
