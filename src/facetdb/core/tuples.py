"""The one key encoding: tuples as bytes that sort as the tuples do.

    None      01
    bool      02 (false), 03 (true)
    bytes     04, the bytes with 00 written 01 01 and 01 written 01 02, then 00
    str       05, the same over UTF-8
    tuple     06, its elements, then 00
    number    07, the nearest double in sortable form, then how the exact value differs from it
    int       10 to 30: 20 plus or minus the byte count, then the magnitude (inverted if negative)

Elements of different kinds sort by that table. `float` and `Decimal` are numbers, and equal
numbers have equal bytes; `pack_number` puts an `int` among them. NaN sorts below every number.

No element is a prefix of another, so `pack(a) + pack(b) == pack(a + b)`, inverting an element's
bytes reverses its order (`descending`), and no element begins with FF (`prefix_end`).
"""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from operator import itemgetter
from typing import Any

from facetdb.errors import InvalidArgument

_NONE, _FALSE, _TRUE, _BYTES, _TEXT, _TUPLE, _NUMBER = range(1, 8)
_INT_ZERO, _INT_MAX_BYTES = 0x20, 16
_BELOW, _EXACT, _ABOVE = b"\x01", b"\x02", b"\x03"

_INVERT = bytes(range(255, -1, -1))
_DOUBLE, _EXACT_NUMBER = struct.Struct(">d"), struct.Struct(">Bdc")
_SIGN, _ONES = 1 << 63, (1 << 64) - 1
_NAN = b"\x07" + bytes(8) + _EXACT


def pack(*elements: Any) -> bytes:
    """Encode elements as one key."""
    try:
        return b"".join([_PACKERS[type(element)](element) for element in elements])
    except KeyError as error:
        raise InvalidArgument(f"a key cannot hold a {error.args[0].__name__}") from None


def unpack(key: bytes, offset: int = 0) -> tuple[Any, ...]:
    """Decode the elements of `key` from `offset` on. A number comes back as float or Decimal."""
    elements = []
    while offset < len(key):
        element, offset = _unpack_one(key, offset)
        elements.append(element)
    return tuple(elements)


def descending(packed: bytes) -> bytes:
    """Make packed elements sort in reverse. `unpack` reads them as usual."""
    return packed.translate(_INVERT)


def prefix_end(packed: bytes) -> bytes:
    """The exclusive end of the keys that begin with these whole elements."""
    return packed + b"\xff"


def successor(key: bytes) -> bytes:
    """The first byte string after `key`."""
    return key + b"\x00"


def open_bytes(prefix: bytes) -> tuple[bytes, bytes]:
    """The range [start, end) of the packed `bytes` elements that begin with `prefix`."""
    start = pack_bytes(prefix)[:-1]
    stem = start.rstrip(b"\xff")
    return start, stem[:-1] + bytes([stem[-1] + 1])


def pack_bytes(value: bytes) -> bytes:
    if 0 in value or 1 in value:
        value = value.replace(b"\x01", b"\x01\x02").replace(b"\x00", b"\x01\x01")
    return b"\x04" + value + b"\x00"


def pack_text(value: str) -> bytes:
    try:
        raw = value.encode()
    except UnicodeEncodeError:
        raise InvalidArgument(f"{value!r} is not valid Unicode text") from None
    return b"\x05%b\x00" % raw.replace(b"\x01", b"\x01\x02").replace(b"\x00", b"\x01\x01")


def pack_int(value: int) -> bytes:
    size = (value.bit_length() + 7) >> 3
    if size > _INT_MAX_BYTES:
        raise InvalidArgument(f"an integer in a key may have {8 * _INT_MAX_BYTES} bits at most")
    bits = size << 3
    if value >= 0:
        return ((_INT_ZERO + size) << bits | value).to_bytes(size + 1)
    return ((_INT_ZERO - size) << bits | (value - 1 + (1 << bits))).to_bytes(size + 1)


def unpack_int(key: bytes, offset: int) -> int:
    """Decode a key whose only element from `offset` on is an int. Quicker than `unpack`."""
    magnitude = int.from_bytes(key[offset + 1 :])
    shortfall = _INT_ZERO - key[offset]
    return magnitude if shortfall <= 0 else magnitude + 1 - (1 << (shortfall << 3))


def unpack_ints(keys: Sequence[bytes], offset: int) -> list[int]:
    """`unpack_int` for many keys that begin alike."""
    if keys and min(keys)[offset] < _INT_ZERO:
        return [unpack_int(key, offset) for key in keys]
    return list(map(int.from_bytes, map(itemgetter(slice(offset + 1, None)), keys)))


def pack_number(value: int | float | Decimal) -> bytes:
    """Encode any number so that 1, 1.0 and Decimal("1.00") are the same key."""
    if type(value) is int and 0 <= value <= 1 << 53:  # Negating it sets the sign, as is done below.
        return _EXACT_NUMBER.pack(_NUMBER, -float(value), _EXACT)
    try:
        nearest = float(value) + 0.0  # Adding zero turns -0.0 into 0.0.
    except OverflowError:
        nearest = math.inf if value > 0 else -math.inf
    except ValueError:  # A signalling NaN.
        return _NAN
    if nearest != nearest:
        return _NAN
    bits = int.from_bytes(_DOUBLE.pack(nearest))
    head = (_NUMBER << 64 | bits ^ (_ONES if bits & _SIGN else _SIGN)).to_bytes(9)
    rounded = Decimal.from_float(nearest) if isinstance(value, Decimal) else nearest
    if value == rounded:
        return head + _EXACT
    exact = Decimal(value)
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
    magnitude = pack_int(exact.adjusted()) + digits.encode() + b"\x00"
    side = _BELOW if value < rounded else _ABOVE
    return head + side + (descending(magnitude) if exact < 0 else magnitude)


def _pack_tuple(elements: Iterable[Any]) -> bytes:
    return b"\x06%b\x00" % pack(*elements)


_PACKERS: dict[type, Callable[[Any], bytes]] = {
    type(None): lambda _: b"\x01",
    bool: lambda value: b"\x03" if value else b"\x02",
    bytes: pack_bytes,
    str: pack_text,
    tuple: _pack_tuple,
    float: pack_number,
    Decimal: pack_number,
    int: pack_int,
}


def _unpack_one(key: bytes, offset: int) -> tuple[Any, int]:
    tag = key[offset]
    if tag in (_BYTES, _TEXT):
        end = key.index(0, offset)
        raw = key[offset + 1 : end].replace(b"\x01\x01", b"\x00").replace(b"\x01\x02", b"\x01")
        return (raw if tag == _BYTES else raw.decode()), end + 1
    if tag >= 0x80:
        element, size = _unpack_one(descending(key[offset:]), 0)
        return element, offset + size
    if tag >= _INT_ZERO - _INT_MAX_BYTES:
        end = offset + 1 + abs(tag - _INT_ZERO)
        return unpack_int(key[offset:end], 0), end
    if tag == _NUMBER:
        return _unpack_number(key, offset + 1)
    if tag == _TUPLE:
        elements, offset = [], offset + 1
        while key[offset]:
            element, offset = _unpack_one(key, offset)
            elements.append(element)
        return tuple(elements), offset + 1
    return {_NONE: None, _FALSE: False, _TRUE: True}[tag], offset + 1


def _unpack_number(key: bytes, offset: int) -> tuple[float | Decimal, int]:
    bits = int.from_bytes(key[offset : offset + 8])
    nearest: float = _DOUBLE.unpack((bits ^ (_SIGN if bits & _SIGN else _ONES)).to_bytes(8))[0]
    side, offset = key[offset + 8 : offset + 9], offset + 9
    if side == _EXACT:
        return nearest, offset
    negative = nearest < 0 or (nearest == 0 and side == _BELOW)
    magnitude = descending(key[offset:]) if negative else key[offset:]
    adjusted, start = _unpack_one(magnitude, 0)
    end = magnitude.index(0, start)
    digits = magnitude[start:end].decode()
    return Decimal(f"{'-' * negative}0.{digits}e{adjusted + 1}"), offset + end + 1
