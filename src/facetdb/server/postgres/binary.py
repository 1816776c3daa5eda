"""PostgreSQL's binary formats of values. Every number is big-endian.

    date         days since 2000-01-01 (4)
    timestamp    microseconds since then (8)
    timetz       microseconds since midnight (8), seconds west of UTC (4)
    interval     microseconds (8), days (4), months (4)
    numeric      count, weight, sign, places (2 each), then `count` digits in base 10,000 (2 each)
    jsonb        the byte 1, then text
    array        dimensions, whether it has nulls, element oid (4 each),
                 a length and a lower bound (4 each) per dimension, then fields
    record       count (4), then an oid (4) and a field per member
    field        length (4), or -1 for null, then that many bytes

Encoders and decoders raise our own errors only, and are never given None.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from functools import lru_cache, partial
from struct import Struct
from typing import Any
from uuid import UUID

from facetdb.core.columns import JSON, JSONB, ColumnType
from facetdb.core.scalars import Duration
from facetdb.errors import Error, QueryError, Unsupported
from facetdb.models.tables.spelling import reader, writer
from facetdb.models.tables.spelling.intervals import interval_parts
from facetdb.models.tables.spelling.kinds import innermost, members_of
from facetdb.models.tables.spelling.scalars import MAX_PLACES, MAX_WHOLE_DIGITS
from facetdb.sql.oids import OIDS, TYPES, oid_of, type_of

Encoder = Callable[[Any], bytes]
Decoder = Callable[[bytes], Any]

MAX_DIMENSIONS = 6
NULL = b"\xff\xff\xff\xff"

_INT2, _INT4, _INT8, _OID = Struct("!h"), Struct("!i"), Struct("!q"), Struct("!I")
_FLOAT4, _FLOAT8, _BOOL = Struct("!f"), Struct("!d"), Struct("!?")
_TIMETZ, _INTERVAL, _NUMERIC = Struct("!qi"), Struct("!qii"), Struct("!HhHH")
_ARRAY, _DIMENSION = Struct("!iiI"), Struct("!ii")
_NEGATIVE = 0x4000
_SPECIAL_SIGNS = {"NaN": 0xC000, "Infinity": 0xD000, "-Infinity": 0xF000}
_EPOCH, _EPOCH_UTC = datetime(2000, 1, 1), datetime(2000, 1, 1, tzinfo=UTC)
_EPOCH_DAY = _EPOCH.toordinal()
_MICROSECOND = timedelta(microseconds=1)
_MAX_RECORD_DEPTH = 32


def field(data: bytes) -> bytes:
    return _INT4.pack(len(data)) + data


@lru_cache(maxsize=1024)
def encoder(kind: ColumnType) -> Encoder:
    """Gives a value in the format of the type that `oid_of` serves it as."""
    encode = _encoder(kind)

    def checked(value: Any) -> bytes:
        try:
            return encode(value)
        except UnicodeError:
            raise QueryError("A text is not valid Unicode.").coded("22021") from None
        except (struct.error, ArithmeticError, ValueError, TypeError, AttributeError):
            message = f"A value does not fit the binary format of {kind}. Cast it, or ask for text."
            raise QueryError(message).coded("22003") from None

    return checked


def _encoder(kind: ColumnType) -> Encoder:
    served = TYPES[oid_of(kind)]
    if served.element:
        element, depth = innermost(kind)
        return partial(_encode_array, served.element, _encoder(element), depth)
    if served.name == "record":
        return partial(_encode_record, kind)
    if served.name in _ENCODERS:
        return _ENCODERS[served.name]
    write = writer(kind)
    if served.name == "numeric":
        return lambda value: _encode_numeric(write(value, UTC))
    version = b"\x01" if served.name == "jsonb" else b""
    return lambda value: version + write(value, UTC).encode()


def _encode_numeric(text: str) -> bytes:
    if text in _SPECIAL_SIGNS:
        return _NUMERIC.pack(0, 0, _SPECIAL_SIGNS[text], 0)
    whole, _, places = text.lstrip("-").partition(".")
    if len(places) > MAX_PLACES:
        raise OverflowError
    padded = "0" * (-len(whole) % 4) + whole + places + "0" * (-len(places) % 4)
    start = (len(padded) - len(padded.lstrip("0"))) // 4 * 4
    digits = [int(padded[at : at + 4]) for at in range(start, len(padded.rstrip("0")), 4)]
    weight = (len(whole) - 1) // 4 - start // 4 if digits else 0
    sign = _NEGATIVE if text[0] == "-" else 0
    return struct.pack(f"!HhHH{len(digits)}H", len(digits), weight, sign, len(places), *digits)


def _since_midnight(value: time) -> int:
    return (value.hour * 3600 + value.minute * 60 + value.second) * 10**6 + value.microsecond


def _encode_timetz(value: time) -> bytes:
    west = -int((value.utcoffset() or timedelta()).total_seconds())
    return _TIMETZ.pack(_since_midnight(value), west)


def _encode_timestamp(value: date) -> bytes:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return _INT8.pack((moment - (_EPOCH_UTC if moment.tzinfo else _EPOCH)) // _MICROSECOND)


def _encode_array(oid: int, encode: Encoder, depth: int, value: Any) -> bytes:
    lengths, items = [], [value]
    for _ in range(depth):
        if None in items or len({len(item) for item in items}) > 1 or depth > MAX_DIMENSIONS:
            raise QueryError(
                f"A PostgreSQL array is rectangular, with at most {MAX_DIMENSIONS} dimensions, "
                "and this list of lists is not. Cast it to JSON, or ask for text."
            ).coded("2202E")
        lengths.append(len(items[0]))
        items = [inner for item in items for inner in item]
        if not items:
            return _ARRAY.pack(0, 0, oid)
    fields = [NULL if item is None else field(encode(item)) for item in items]
    dimensions = [_DIMENSION.pack(length, 1) for length in lengths]
    return b"".join([_ARRAY.pack(depth, NULL in fields, oid), *dimensions, *fields])


def _encode_record(kind: ColumnType, value: Any) -> bytes:
    fields = [
        _OID.pack(oid_of(member)) + (NULL if item is None else field(encoder(member)(item)))
        for member, item in members_of(kind, value)
    ]
    return _INT4.pack(len(fields)) + b"".join(fields)


_ENCODERS: dict[str, Encoder] = {
    "bool": _BOOL.pack,
    "int2": _INT2.pack,
    "int4": _INT4.pack,
    "int8": _INT8.pack,
    "float4": _FLOAT4.pack,
    "float8": _FLOAT8.pack,
    "bytea": lambda value: bytes(memoryview(value)),
    "date": lambda value: _INT4.pack(value.toordinal() - _EPOCH_DAY),
    "time": lambda value: _INT8.pack(_since_midnight(value)),
    "timetz": _encode_timetz,
    "timestamp": _encode_timestamp,
    "timestamptz": _encode_timestamp,
    "interval": lambda value: _INTERVAL.pack(*reversed(interval_parts(value))),
    "uuid": lambda value: (value if isinstance(value, UUID) else UUID(value)).bytes,
}


@lru_cache(maxsize=1024)
def decoder(oid: int) -> Decoder:
    """Gives a value of `type_of(oid)`: text for 0 and `unknown`, and a tuple for a record.

    An array comes as lists nested as deep as it has dimensions, whatever its lower bounds.
    """
    decode, name = _decoder(oid, _MAX_RECORD_DEPTH), TYPES[oid or OIDS["text"]].sql_name

    def checked(data: bytes) -> Any:
        try:
            return decode(data)
        except (struct.error, ValueError):
            message = f"These {len(data)} bytes are not a {name} in binary format."
            raise QueryError(message).coded("22P03") from None

    return checked


def _decoder(oid: int, levels: int) -> Decoder:
    declared = TYPES.get(oid or OIDS["text"])
    if declared and declared.element:
        return partial(_decode_array, declared.element, _decoder(declared.element, levels))
    if declared and declared.name == "record":
        return partial(_decode_record, levels)
    if declared and declared.name in _DECODERS:
        return _DECODERS[declared.name]
    name = declared.sql_name if declared else f"number {oid}"
    raise Unsupported(f"The type {name} has no binary format here. Send the value as text.")


def decode_text(data: bytes) -> str:
    try:
        text = str(data, "utf-8")
    except UnicodeError:
        raise QueryError("The text is not valid UTF-8.").coded("22021") from None
    if "\0" in text:
        raise QueryError("Text cannot hold a zero byte. Use BYTEA for it.").coded("22021")
    return text


def _only(layout: Struct) -> Decoder:
    unpack = layout.unpack
    return lambda data: unpack(data)[0]


def _decode_numeric(data: bytes) -> Decimal:
    count, weight, sign, places = _NUMERIC.unpack_from(data)
    if len(data) != _NUMERIC.size + 2 * count:
        raise ValueError
    if sign in _SPECIAL_SIGNS.values():
        message = "NUMERIC cannot hold NaN or an infinity. Use DOUBLE for them."
        raise QueryError(message).coded("22003")
    digits = struct.unpack_from(f"!{count}H", data, _NUMERIC.size)
    if sign not in (0, _NEGATIVE) or places > MAX_PLACES or max(digits, default=0) > 9999:
        raise ValueError
    if max(4 * weight + 1, places) > MAX_WHOLE_DIGITS:
        raise QueryError("The number has too many digits for NUMERIC.").coded("22003")
    width = max(4 * (weight + 1) + places, 0)  # Digits past `places` are dropped.
    text = "".join([f"{digit:04}" for digit in digits])[:width].ljust(width, "0")
    value = Decimal(f"0{text}e-{places}")
    return value.copy_negate() if sign and value else value


def _beyond_the_calendar() -> QueryError:
    message = "The date is out of range: only the years 1 to 9999 can be stored."
    return QueryError(message).coded("22008")


def _decode_date(data: bytes) -> date:
    ordinal = _INT4.unpack(data)[0] + _EPOCH_DAY
    if not 1 <= ordinal <= date.max.toordinal():
        raise _beyond_the_calendar()
    return date.fromordinal(ordinal)


def _decode_timestamp(epoch: datetime, data: bytes) -> datetime:
    try:
        return epoch + timedelta(0, 0, _INT8.unpack(data)[0])
    except OverflowError:
        raise _beyond_the_calendar() from None


def _time_of(micros: int) -> time:
    if not 0 <= micros < 86_400 * 10**6:
        message = "The time is out of range: it must be from 00:00:00 to 23:59:59.999999."
        raise QueryError(message).coded("22008")
    return (_EPOCH + timedelta(0, 0, micros)).time()


def _decode_timetz(data: bytes) -> time:
    micros, west = _TIMETZ.unpack(data)
    if abs(west) >= 16 * 3600:
        raise QueryError("The time's offset is beyond 15:59:59.").coded("22009")
    return _time_of(micros).replace(tzinfo=timezone(timedelta(0, -west)))


def _decode_interval(data: bytes) -> Duration:
    micros, days, months = _INTERVAL.unpack(data)
    return Duration(months, days, micros * 1000)


def _decode_jsonb(data: bytes) -> Any:
    if data[:1] != b"\x01":
        raise ValueError
    return reader(JSONB)(decode_text(data[1:]), UTC)


def _take_field(data: bytes, at: int, decode: Decoder) -> tuple[Any, int]:
    (size,) = _INT4.unpack_from(data, at)
    at += 4
    if size == -1:
        return None, at
    if not 0 <= size <= len(data) - at:
        raise ValueError
    return decode(data[at : at + size]), at + size


def _decode_array(element: int, decode: Decoder, data: bytes) -> list[Any]:
    depth, flags, oid = _ARRAY.unpack_from(data)
    if not 0 <= depth <= MAX_DIMENSIONS or flags not in (0, 1):
        raise ValueError
    if oid != element:  # Drivers mix up text and varchar, which do no harm.
        if type_of(oid) is None or type_of(oid) != type_of(element):
            raise ValueError
        decode = _decoder(oid, 0)
    lengths = struct.unpack_from(f"!{2 * depth}i", data, _ARRAY.size)[::2]
    if min(lengths, default=0) < 0:
        raise ValueError
    items, at = [], _ARRAY.size + _DIMENSION.size * depth
    for _ in range(math.prod(lengths) if depth else 0):  # A false count runs out of bytes.
        item, at = _take_field(data, at, decode)
        items.append(item)
    if at != len(data):
        raise ValueError
    for length in reversed(lengths[1:]) if items else ():
        items = [items[start : start + length] for start in range(0, len(items), length)]
    return items


def _decode_record(levels: int, data: bytes) -> tuple[Any, ...]:
    (count,) = _INT4.unpack_from(data)
    if count < 0 or not levels:
        raise ValueError
    items, at = [], 4
    for _ in range(count):
        try:
            decode = _decoder(_OID.unpack_from(data, at)[0], levels - 1)
        except Error:
            raise ValueError from None
        item, at = _take_field(data, at + 4, decode)
        items.append(item)
    if at != len(data):
        raise ValueError
    return tuple(items)


_DECODERS: dict[str, Decoder] = {
    "bool": _only(_BOOL),
    "int2": _only(_INT2),
    "int4": _only(_INT4),
    "int8": _only(_INT8),
    "float4": _only(_FLOAT4),
    "float8": _only(_FLOAT8),
    "numeric": _decode_numeric,
    "bytea": bytes,
    "date": _decode_date,
    "time": lambda data: _time_of(_INT8.unpack(data)[0]),
    "timetz": _decode_timetz,
    "timestamp": partial(_decode_timestamp, _EPOCH),
    "timestamptz": partial(_decode_timestamp, _EPOCH_UTC),
    "interval": _decode_interval,
    "uuid": lambda data: UUID(bytes=bytes(data)),
    "json": lambda data: reader(JSON)(decode_text(data), UTC),
    "jsonb": _decode_jsonb,
    "char": lambda data: decode_text(struct.unpack("c", data)[0].strip(b"\0")),
    **dict.fromkeys(("text", "varchar", "bpchar", "name", "unknown", "xml"), decode_text),
    **dict.fromkeys(("oid", "xid", "cid"), _only(_OID)),
    **{name: lambda data: str(_OID.unpack(data)[0]) for name in OIDS if name.startswith("reg")},
}
