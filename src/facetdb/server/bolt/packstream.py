"""PackStream, the encoding of Bolt's values. What it has no marker for is a tagged structure."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from facetdb.errors import InvalidArgument

MAX_DEPTH = 104
"""A parameter's own limit, and what a message wraps around it."""
MAX_VALUES = 1 << 23
"""A value of one byte may take seventy once it is read."""

_FLOAT = struct.Struct(">Bd")
_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_TEXT, _LIST, _MAP, _STRUCTURE = 0x80, 0x90, 0xA0, 0xB0
_BYTES = 0xCC
_SIZED = {_TEXT: 0xD0, _LIST: 0xD4, _MAP: 0xD8, _BYTES: 0xCC}
"""The first of the three markers after which the size follows, in 1, 2 or 4 bytes."""
_KINDS = {first + n: (kind, 1 << n) for kind, first in _SIZED.items() for n in range(3)}


class Structure(NamedTuple):
    tag: int
    fields: Sequence[Any]


def pack(value: Any, out: bytearray, convert: Callable[[Any], Any]) -> None:
    """`convert` turns a value of any other type into one of these."""
    kind = type(value)
    if kind is str:
        _header(_TEXT, len(raw := value.encode()), out)
        out += raw
    elif kind is int:
        if -16 <= value < 128:
            out.append(value & 0xFF)
        else:
            power = ((value if value > 0 else ~value).bit_length() >> 3).bit_length()
            out.append(0xC8 + power)
            out += value.to_bytes(1 << power, signed=True)
    elif kind is float:
        out += _FLOAT.pack(0xC1, value)
    elif value is None or kind is bool:
        out.append(0xC0 if value is None else 0xC2 + value)
    elif kind is list or kind is tuple:
        _header(_LIST, len(value), out)
        for item in value:
            pack(item, out, convert)
    elif kind is dict:
        _header(_MAP, len(value), out)
        for name, item in value.items():
            pack(name, out, convert)
            pack(item, out, convert)
    elif kind is Structure:
        out += bytes((_STRUCTURE + len(value.fields), value.tag))
        for item in value.fields:
            pack(item, out, convert)
    elif kind is bytes:
        _header(_BYTES, len(value), out)
        out += value
    else:
        pack(convert(value), out, convert)


def unpack(data: bytes, convert: Callable[[Structure], Any]) -> Structure:
    """A whole message. `convert` is given the structures within it."""
    try:
        if data[0] & 0xF0 != _STRUCTURE:
            raise ValueError("it is not a structure")
        fields, end = _items(data, 2, data[0] & 0x0F, convert, MAX_DEPTH, [MAX_VALUES])
        if end != len(data):
            raise ValueError("its length is wrong")
        return Structure(data[1], fields)
    except (IndexError, struct.error):
        raise InvalidArgument("the message cannot be read: it ends too soon") from None
    except (ValueError, OverflowError) as error:
        raise InvalidArgument(f"the message cannot be read: {error}") from None


def _header(kind: int, size: int, out: bytearray) -> None:
    if size < 16 and kind != _BYTES:
        out.append(kind + size)
    else:
        power = (size > 0xFF) + (size > 0xFFFF)
        out.append(_SIZED[kind] + power)
        out += size.to_bytes(1 << power)


def _items(
    data: bytes,
    at: int,
    count: int,
    convert: Callable[[Structure], Any],
    depth: int,
    room: list[int],
) -> tuple[list[Any], int]:
    """So many values, and where they end. `room` holds how many more the message may have."""
    if count > len(data) - at:
        raise IndexError
    room[0] -= count
    if room[0] < 0:
        raise ValueError(f"it has more than {MAX_VALUES:,} values; send smaller batches")
    if not depth:
        raise ValueError(f"a value is nested too deeply; a message may have {MAX_DEPTH} levels")
    items: list[Any] = []
    for _ in range(count):
        marker, at = data[at], at + 1
        kind, size = marker & 0xF0, marker & 0x0F
        if marker in _KINDS:
            kind, width = _KINDS[marker]
            size, at = int.from_bytes(data[at : at + width]), at + width
        value: Any
        if marker < 0x80 or marker >= 0xF0:
            value = marker if marker < 0x80 else marker - 256
        elif kind in (_TEXT, _BYTES):
            value, at = data[at : at + size], at + size
            value = value.decode() if kind == _TEXT else value
        elif kind == _LIST:
            value, at = _items(data, at, size, convert, depth - 1, room)
        elif kind == _MAP:
            pairs, at = _items(data, at, size * 2, convert, depth - 1, room)
            if not {str}.issuperset(map(type, names := pairs[::2])):
                raise ValueError("a map has a key that is not text")
            value = dict(zip(names, pairs[1::2], strict=True))
        elif kind == _STRUCTURE:
            fields, end = _items(data, at + 1, size, convert, depth - 1, room)
            value, at = convert(Structure(data[at], fields)), end
        elif 0xC8 <= marker <= 0xCB:
            end = at + (1 << (marker - 0xC8))
            value, at = int.from_bytes(data[at:end], signed=True), end
        elif marker == 0xC1:
            value, at = _FLOAT.unpack_from(data, at - 1)[1], at + 8
        elif marker in _CONSTANTS:
            value = _CONSTANTS[marker]
        else:
            raise ValueError(f"{marker:#x} marks no value")
        items.append(value)
    return items, at
