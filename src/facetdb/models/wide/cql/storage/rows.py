"""A row as it is stored: its cells' values side by side, and their stamps out of the way.

    MessagePack [due, stamps, the key's values..., a value or nil for each further slot...]

`due` is the second at which the first cell expires, or a grave is purged; otherwise 0. Until then a
read needs nothing but the values, and decodes a whole page of rows in one call. The array ends
early if columns were added since. Extension 1 is a decimal's text, and 2 an integer's bytes.

A stamp is [timestamp, until]. `until` is the second at which a live cell expires, or 0, and the
second at which a tombstone was made. `stamps` is one timestamp if INSERT wrote all that the row
has, without a TTL, a null or a collection. Otherwise it is these, encoded again as bytes:

    [the usual stamp, the row's deletion or nil, whether INSERT's marker is live, {slot: detail}]

A value without a detail has the usual stamp. The marker counts as slot 1. A single cell's detail
is its stamp, and so a stamp without a value is a tombstone. That of a column with many cells is

    [its deletion or nil, a stamp for each part or nil if all are usual, [[path, stamp], ...]]

where the last are tombstones. A path is the term of an element or key, or a field's number.
"""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import msgpack

from facetdb.errors import Corrupt
from facetdb.models.wide.cql.schema.tables import Column

Row = tuple[Any, ...]
DUE, STAMPS = range(2)
MARKER = STAMPS

_DECIMAL, _INTEGER = 1, 2
_idle_packers: list[msgpack.Packer] = []


class Stamp(NamedTuple):
    timestamp: int
    """Microseconds since 1970, or whatever the client counts in."""
    until: int = 0


def encode(items: Sequence[Any]) -> bytes:
    try:
        packer = _idle_packers.pop()
    except IndexError:
        packer = msgpack.Packer(default=_extend, buf_size=256)  # type: ignore[call-arg]
    encoded = packer.pack(items)
    if len(encoded) < 1 << 16:  # A packer keeps the memory of its longest value.
        _idle_packers.append(packer)
    return encoded


def decode(stored: bytes) -> Row:
    try:
        return _unpack(stored)  # type: ignore[no-any-return]
    except (TypeError, ValueError, ArithmeticError) as error:
        raise Corrupt(f"a stored row cannot be decoded: {error!r}") from None


def decode_all(stored: Sequence[bytes]) -> tuple[Row, ...]:
    return decode(b"\xdd%b%b" % (len(stored).to_bytes(4), b"".join(stored)))


def with_static(row: Row, static: Row, columns: Sequence[Column]) -> Row:
    """A row that also has its partition's static values, and both rows' stamps."""
    joined = list(row)
    joined[STAMPS] = row[STAMPS], static[STAMPS]
    for column in columns:
        joined[column.slot] = static[column.slot]
    return tuple(joined)


def is_marked(row: Row) -> bool:
    """Whether it would exist even if all its columns were null."""
    return type(row[STAMPS]) is int or decode(row[STAMPS])[2]


def stamps_of(row: Row, column: Column) -> Stamp | tuple[Stamp | None, ...]:
    """Of a value that is not null: one stamp, or for many cells one for each part of the value."""
    stamps = row[STAMPS]
    if type(stamps) is tuple:
        stamps = stamps[column.kind == "static"]
    if type(stamps) is int:
        return Stamp(stamps)
    usual, _, _, details = decode(stamps)
    detail = details.get(column.slot)
    if not column.type.multicell:
        return Stamp(*(detail or usual))
    value = row[column.slot]
    parts = (detail and detail[1]) or [usual] * len(value)
    return tuple(
        None if item is None else Stamp(*stamp) for item, stamp in zip(value, parts, strict=True)
    )


def _extend(value: Any) -> msgpack.ExtType:
    if isinstance(value, Decimal):
        return msgpack.ExtType(_DECIMAL, str(value).encode())
    return msgpack.ExtType(_INTEGER, value.to_bytes(value.bit_length() // 8 + 1, signed=True))


def _restore(code: int, data: bytes) -> Decimal | int:
    return Decimal(data.decode()) if code == _DECIMAL else int.from_bytes(data, signed=True)


_unpack = partial(msgpack.unpackb, use_list=False, strict_map_key=False, ext_hook=_restore)
