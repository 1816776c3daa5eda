"""A key as bytes that are equal when the keys are, and sort as they do.

Equality is Python's, as in a dict: 1, 1.0 and True are one key. So are all NaNs. Keys of kinds
that do not compare sort by their kind. No key's bytes begin with another's.
"""

from __future__ import annotations

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import singledispatch
from numbers import Integral
from typing import Any
from uuid import UUID

from facetdb.core.tuples import pack, pack_bytes, pack_number
from facetdb.errors import InvalidArgument

_MICROSECOND = timedelta(microseconds=1)


def encode(key: Any) -> bytes:
    return _text(key) if type(key) is str else _encode(key)


def refusal(key: Any) -> InvalidArgument:
    return InvalidArgument(
        f"a {type(key).__name__} cannot be a key, as {key!r:.80} would be. A key is None, a "
        "number, text, bytes, a date, a time, a timedelta, a UUID, an ObjectId, or a tuple of those"
    )


@singledispatch
def _encode(key: Any) -> bytes:
    if key is None:
        return b"\x01"
    if type(key).__name__ == "ObjectId":  # By name, so that a worker need not import bson.
        return b"\x0c" + bytes(key.binary)
    raise refusal(key)


@_encode.register(Integral)
def _integer(key: Integral) -> bytes:
    return b"\x02" + pack_number(int(key))


@_encode.register(float)
@_encode.register(Decimal)
def _fraction(key: float | Decimal) -> bytes:
    return b"\x02" + pack_number(float(key) if isinstance(key, float) else key)


@_encode.register(str)
def _text(key: str) -> bytes:
    return b"\x03" + pack_bytes(key.encode(errors="surrogatepass"))


@_encode.register(bytes)
def _bytes(key: bytes) -> bytes:
    return b"\x04" + pack_bytes(key)


@_encode.register(date)
def _day(key: date) -> bytes:
    return b"\x05" + pack(key.toordinal())


@_encode.register(datetime)
def _moment(key: datetime) -> bytes:
    is_naive = key.utcoffset() is None
    since = key - datetime(1970, 1, 1, tzinfo=None if is_naive else UTC)
    return (b"\x06" if is_naive else b"\x07") + pack(since // _MICROSECOND)


@_encode.register(time)
def _clock(key: time) -> bytes:
    return b"\x08" + _moment(datetime.combine(date(1970, 1, 1), key))


@_encode.register(timedelta)
def _span(key: timedelta) -> bytes:
    return b"\x0a" + pack(key // _MICROSECOND)


@_encode.register(UUID)
def _uuid(key: UUID) -> bytes:
    return b"\x0b" + key.bytes


@_encode.register(tuple)
def _tuple(key: tuple[Any, ...]) -> bytes:
    return b"\x0d" + b"".join(map(encode, key)) + b"\x00"
