"""Documents as BSON, through pymongo's C extension.

Everything else in this package works on values *as decoded*, which have exactly the types that
`ordering.TYPES` lists. There `int` has 32 bits and `Int64` has 64, a decimal is a `Decimal`, and
a date is a naive `datetime` in UTC, or a `DatetimeMS` beyond its years. What users pass may be
looser (tuples, `date`, other mappings), so it goes through `normalise` first.

Decoding loses three deprecated types: a symbol becomes text, undefined becomes null, and a
DBPointer becomes a DBRef. `encode_changed` keeps them all the same.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import bson
from bson import Binary, Code, DBRef, Decimal128
from bson.binary import UUID_SUBTYPE, UuidRepresentation
from bson.codec_options import CodecOptions, DatetimeConversion, TypeDecoder, TypeRegistry
from bson.errors import BSONError

from facetdb.errors import Corrupt
from facetdb.models.documents.errors import (
    DocumentTooLarge,
    InvalidDocument,
    NumberTooLarge,
    OperationFailure,
    Reason,
    WriteError,
    show,
)
from facetdb.models.documents.values import decimals

Document = dict[str, Any]

MAX_BYTES = 16 << 20
MAX_DEPTH = 180
"""Levels of documents and arrays, the outermost included."""

_MAX_COMMAND_DEPTH = 200
_REPLY_ALLOWANCE = 16 << 10
_LEVEL_BYTES = 7
"""The least that a level of nesting takes: a type, an empty name, a length and an end."""
_DOCUMENT, _ARRAY, _SCOPED_CODE = 3, 4, 15


def _substitute(value: Any) -> Any:
    if isinstance(value, Decimal):
        return decimals.to_bson(value)
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if isinstance(value, int):
        raise OverflowError(f"an integer may have 64 bits, not {value.bit_length() + 1}")
    raise TypeError(f"there is no type for {show(value)}, a {type(value).__name__}")


class _Decimals(TypeDecoder):
    bson_type = Decimal128
    transform_bson = staticmethod(decimals.from_bson)


class _Uuids(TypeDecoder):
    """pymongo's own conversion fails on a UUID of the wrong length, which is valid BSON."""

    bson_type = Binary

    def transform_bson(self, value: Binary) -> UUID | Binary:
        is_uuid = value.subtype == UUID_SUBTYPE and len(value) == 16
        return UUID(bytes=bytes(value)) if is_uuid else value


_WRITING: CodecOptions[Document] = CodecOptions(
    uuid_representation=UuidRepresentation.STANDARD,
    type_registry=TypeRegistry(fallback_encoder=_substitute),
)
_READING: CodecOptions[Document] = CodecOptions(
    datetime_conversion=DatetimeConversion.DATETIME_AUTO,
    type_registry=TypeRegistry([_Decimals(), _Uuids()]),
)
_ROUGH: CodecOptions[Document] = CodecOptions(datetime_conversion=DatetimeConversion.DATETIME_AUTO)


def encode(document: Mapping[str, Any]) -> bytes:
    """The BSON of a document, with `_id` first. One past the limits is refused."""
    encoded = _encode(document)
    if len(encoded) > MAX_DEPTH * _LEVEL_BYTES:
        check_limits(document, encoded)
    return encoded


def check_limits(document: Mapping[str, Any], encoded: bytes) -> None:
    if len(encoded) > MAX_DEPTH * _LEVEL_BYTES:
        if len(encoded) > MAX_BYTES:
            raise DocumentTooLarge(
                f"a document may have {MAX_BYTES:,} bytes, and this one has {len(encoded):,}"
            )
        _check_depth(document, encoded, MAX_DEPTH)


def encode_result(document: Mapping[str, Any]) -> bytes:
    """`encode`, for what a query or a command returns: `_id` stays where it is."""
    encoded = _encode({"": document})[6:-1]
    if len(encoded) > MAX_BYTES + _REPLY_ALLOWANCE:
        raise OperationFailure(
            f"a result may have {MAX_BYTES:,} bytes, and this one has {len(encoded):,}",
            Reason.BSONObjectTooLarge,
        )
    return encoded


def encode_reply(reply: Mapping[str, Any]) -> bytes:
    return _encode(reply)


def decode_sent(encoded: bytes) -> Document:
    """`decode`, for a command or a part of one, with the errors that a client is given."""
    try:
        document = bson.decode(encoded, _READING)
    except BSONError as error:
        if "recursion" in str(error):
            raise _too_deep() from None
        raise OperationFailure(f"invalid BSON: {error}", Reason.InvalidBSON) from None
    if len(encoded) > MAX_DEPTH * _LEVEL_BYTES:
        _check_depth(document, encoded, _MAX_COMMAND_DEPTH)
    return document


def decode(encoded: bytes) -> Document:
    try:
        return bson.decode(encoded, _READING)
    except BSONError as error:
        raise Corrupt(f"a document is not valid BSON: {error}") from None


def decode_many(encoded: Sequence[bytes], *, roughly: bool = False) -> list[Document]:
    """`roughly` is a third quicker, and leaves decimals and UUIDs in pymongo's own types."""
    try:
        documents = bson.decode_all(b"".join(encoded), _ROUGH if roughly else _READING)
    except BSONError as error:
        raise Corrupt(f"a document is not valid BSON: {error}") from None
    if len(documents) != len(encoded):
        raise Corrupt("a document is not valid BSON: it misstates its length")
    return documents


def normalise(document: Mapping[str, Any]) -> Document:
    """A copy of a filter, an update or the like, as decoded, with its fields in the same order."""
    try:
        copy = decode(encode(document))
    except Corrupt as error:
        raise InvalidDocument(str(error)) from None
    except WriteError as error:
        raise OperationFailure(str(error), Reason.Overflow) from None
    return {name: copy[name] for name in document} if "_id" in copy else copy


def begins_with_id(encoded: bytes, identifier: Any) -> bool:
    """Whether valid BSON surely begins with the `_id` that decoding it gave."""
    if not encoded.startswith(b"_id\x00", 5):
        return False
    return encoded.find(b"_id\x00", 9) < 0 or encoded.startswith(_element(b"_id", identifier), 4)


def with_id(encoded: bytes, identifier: Any) -> bytes:
    """Valid BSON with its `_id` moved to the front, or `identifier` put there if it has none."""
    elements = dict(split(encoded))
    first = elements.pop(b"_id", None) or _element(b"_id", identifier)
    return join([first, *elements.values()])


def encode_changed(new: Document, old: Document, stored: bytes) -> bytes:
    """Encode `new`, keeping the stored bytes of whatever it shares with `old`.

    `old` is `decode(stored)`. A value is shared if it is the same object in the same place.
    """
    encoded = encode(new)
    return encoded if _encode(old) == stored else _splice(new, old, stored)


def _encode(document: Mapping[str, Any]) -> bytes:
    try:
        return bson.encode(document, False, _WRITING)
    except RecursionError:
        raise _too_deep() from None
    except (BSONError, OverflowError, TypeError, ValueError) as error:
        kind = NumberTooLarge if isinstance(error, OverflowError) else InvalidDocument
        raise kind(f"cannot write this as BSON: {error}") from None


def _check_depth(document: Mapping[str, Any], encoded: bytes, most: int) -> None:
    if sum(map(encoded.count, (_DOCUMENT, _ARRAY, _SCOPED_CODE))) < most:
        return
    level: list[Any] = [document]
    for _ in range(most):
        level = [
            child
            for parent in level
            for child in _children(parent)
            if type(child) not in _FLAT and isinstance(child, _NESTED)
        ]
        if not level:
            return
    raise _too_deep()


_FLAT = {int, float, str, bool, type(None), datetime, Decimal}
_NESTED = (dict, list, tuple, Mapping, DBRef, Code)


def _children(value: Any) -> Any:
    if isinstance(value, DBRef):
        value = value.as_doc()
    elif isinstance(value, Code):
        value = value.scope or ()
    return value if isinstance(value, list | tuple) else value.values()


def _too_deep() -> WriteError:
    return WriteError(f"a document may be nested {MAX_DEPTH} levels deep at most", Reason.Overflow)


# The slow way, element by element, for BSON that pymongo cannot write back as it was.

_FIXED_SIZES = {1: 8, 6: 0, 7: 12, 8: 1, 9: 8, 10: 0, 16: 4, 17: 8, 18: 8, 19: 16, 127: 0, 255: 0}
_UNCOUNTED_BYTES = {2: 4, 3: 0, 4: 0, 5: 5, 12: 16, 13: 4, 14: 4, 15: 0}
"""For the types that begin with a length, how many of their bytes it leaves out."""


def split(encoded: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The name and all the bytes of each element of a valid document or array."""
    start = 4
    while kind := encoded[start]:
        value = encoded.index(0, start) + 1
        if kind in _FIXED_SIZES:
            end = value + _FIXED_SIZES[kind]
        elif kind in _UNCOUNTED_BYTES:
            end = value + int.from_bytes(encoded[value : value + 4], "little")
            end += _UNCOUNTED_BYTES[kind]
        else:  # A regular expression: two strings.
            end = encoded.index(0, encoded.index(0, value) + 1) + 1
        yield encoded[start + 1 : value - 1], encoded[start:end]
        start = end


def _splice(new: Any, old: Any, stored: bytes) -> bytes:
    kept = dict(split(stored))
    before, parts = dict(_named(old)), []
    for name, value in _named(new):
        element, was = kept.get(name), before.get(name)
        if element is not None and value is was:
            parts.append(element)
        elif element is not None and element[0] == _CONTAINERS.get(type(value)):
            head = len(name) + 2
            parts.append(element[:head] + _splice(value, was, element[head:]))
        else:
            parts.append(_element(name, value))
    return join(parts)


_CONTAINERS: dict[type, int] = {dict: _DOCUMENT, list: _ARRAY}


def _named(value: Any) -> Iterator[tuple[bytes, Any]]:
    fields = value.as_doc() if type(value) is DBRef else value
    for name, item in enumerate(fields) if type(fields) is list else fields.items():
        yield str(name).encode(), item


def _element(name: bytes, value: Any) -> bytes:
    return _encode({name.decode(): value})[4:-1]


def join(elements: Sequence[bytes]) -> bytes:
    body = b"".join(elements)
    return (len(body) + 5).to_bytes(4, "little") + body + b"\x00"
