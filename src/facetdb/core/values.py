"""The value encoding for everything but documents: MessagePack, with extensions.

    1  Decimal   its text            4  naive datetime  ISO 8601
    2  date      ISO 8601            5  aware datetime  ISO 8601, with its offset
    3  time      ISO 8601            6  UUID            16 bytes

    7  a time or datetime with more   MessagePack [the value, further nanoseconds, zone or None]
    8  Duration                       months, days and nanoseconds, as text with spaces between
    9  Point                          MessagePack [srid, coordinates]

Integers have 64 bits. Tuples come back as lists. Maps keep their order.
"""

from collections.abc import Callable, Collection
from datetime import date, datetime, time, timezone
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import msgpack

from facetdb.core.scalars import Duration, Point, nanoseconds_of, time_zone, with_nanoseconds
from facetdb.errors import Corrupt, InvalidArgument

_DAMAGE = TypeError, ValueError, ArithmeticError, KeyError, AttributeError
_MAX_SENT_COMPOUND = 128

_idle_packers: list[msgpack.Packer] = []
"""Making one costs more than encoding a small value."""


def encode(value: Any) -> bytes:
    try:
        packer = _idle_packers.pop()
    except IndexError:
        packer = msgpack.Packer(default=_extend, buf_size=256)  # type: ignore[call-arg]
    try:
        encoded = packer.pack(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(f"cannot store this value: {error}") from None
    if len(encoded) < 1 << 16:  # A packer keeps the memory of its longest value.
        _idle_packers.append(packer)
    return encoded


def decode(stored: bytes) -> Any:
    try:
        return msgpack.unpackb(stored, ext_hook=_restore, strict_map_key=False)
    except _DAMAGE as error:
        raise Corrupt(f"a stored value cannot be decoded: {error!r:.200}") from None


def decode_sent(sent: bytes) -> Any:
    """`decode`, for bytes from outside. Time and memory follow their size, whatever they claim."""
    try:
        skimmer = msgpack.Unpacker(max_buffer_size=len(sent))
        skimmer.feed(sent)
        skimmer.skip()  # Decoding makes room for a list by its header, so no header may lie.
        return msgpack.unpackb(
            sent, ext_hook=_restore_sent, object_pairs_hook=_map, strict_map_key=False
        )
    except (*_DAMAGE, msgpack.UnpackException) as error:
        raise Corrupt(f"a value cannot be decoded: {error!r:.200}") from None


def decode_many(stored: Collection[bytes]) -> list[Any]:
    """`decode` of each, in one call: together they are the items of a MessagePack array."""
    decoded: list[Any] = decode(b"".join([b"\xdd", len(stored).to_bytes(4), *stored]))
    return decoded


def _extend(value: Any) -> Any:
    if isinstance(value, Decimal):
        return _extension((1, str(value).encode()))
    if type(value) is date:
        return _extension((2, value.isoformat().encode()))
    if isinstance(value, time | datetime):
        nanoseconds, zone = nanoseconds_of(value), getattr(value.tzinfo, "key", None)
        if nanoseconds % 1000 or (zone and isinstance(value, datetime)):
            offset = value.utcoffset()
            plain = with_nanoseconds(value, nanoseconds // 1000 * 1000)  # type: ignore[type-var]
            plain = plain.replace(tzinfo=None if offset is None else timezone(offset))
            return _extension((7, encode((plain, nanoseconds % 1000, zone))))
    if isinstance(value, Duration):
        return _extension((8, b"%d %d %d" % (value.months, value.days, value.nanoseconds)))
    if isinstance(value, Point):
        return _extension((9, encode((value.srid, value.coordinates))))
    if isinstance(value, datetime):
        return _extension((4 if value.tzinfo is None else 5, datetime.isoformat(value).encode()))
    if isinstance(value, date):
        return _extension((2, value.isoformat().encode()))
    if isinstance(value, time):
        return _extension((3, value.isoformat().encode()))
    if isinstance(value, UUID):
        return _extension((6, value.bytes))
    if isinstance(value, int):
        raise OverflowError(f"{value} does not fit in 64 bits")
    raise TypeError(f"{type(value).__name__} is not a type that FacetDB stores")


_extension = partial(tuple.__new__, msgpack.ExtType)

_RESTORERS: dict[int, Callable[[str], Any]] = {
    1: Decimal,
    2: date.fromisoformat,
    3: time.fromisoformat,
    4: datetime.fromisoformat,
    5: datetime.fromisoformat,
    8: lambda text: Duration(*map(int, text.split())),
}


def _restore(code: int, data: bytes) -> Any:
    if code in _RESTORERS:
        return _RESTORERS[code](data.decode())
    if code == 6:
        return UUID(bytes=data)
    return _COMPOUNDS[code](*msgpack.unpackb(data, ext_hook=_restore_part))


def _restore_part(code: int, data: bytes) -> Any:
    """Never a compound: each level takes so much of the C stack that 200 would end the process."""
    return _RESTORERS[code](data.decode())


def _restore_sent(code: int, data: bytes) -> Any:
    if code in _COMPOUNDS and len(data) > _MAX_SENT_COMPOUND:
        raise ValueError("a time or a point is too long")
    return _restore(code, data)


def _map(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    """Decimals and UUIDs can be chosen to have one hash, and would then take quadratic time."""
    if not {str, int}.issuperset([type(name) for name, _ in pairs]):
        raise ValueError("a map has a key that is neither text nor an integer")
    return dict(pairs)


def _moment(value: Any, nanoseconds: int, zone: str | None) -> Any:
    if zone and isinstance(value, datetime):
        named = value.replace(tzinfo=time_zone(zone))  # Unlike astimezone, it cannot overflow.
        value = named if named.utcoffset() == value.utcoffset() else value.astimezone(named.tzinfo)
    return with_nanoseconds(value, value.microsecond * 1000 + nanoseconds)


def _point(srid: int, coordinates: list[float]) -> Point:
    return Point(srid, tuple(coordinates))


_COMPOUNDS: dict[int, Callable[..., Any]] = {7: _moment, 9: _point}
