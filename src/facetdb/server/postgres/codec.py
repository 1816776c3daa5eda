"""A client's bytes as messages, and a message's fields.

first messages   length (4 bytes, counting itself) | code (4) | body
all the others   kind (1) | length (4, counting itself) | body
"""

from __future__ import annotations

import struct
from collections import deque
from typing import NamedTuple

from facetdb.errors import QueryError
from facetdb.server.contract import ProtocolError
from facetdb.server.postgres.binary import decode_text

MAX_MESSAGE_BYTES = 256 << 20
STARTUP = ""
"""The kind of a message that has none."""
SSL_REQUEST, GSS_REQUEST, CANCEL_REQUEST = 80877103, 80877104, 80877102

_MAX_STARTUP_BYTES = 10_000
_KINDS = frozenset(b"QPBDECHSXdcfFp")
_INT2, _INT4 = struct.Struct(">H"), struct.Struct(">i")


class Message(NamedTuple):
    kind: str
    body: bytes


class Framer:
    def __init__(self) -> None:
        self.messages: deque[Message] = deque()
        self.unread = 0
        """The bytes in `messages`."""
        self._buffer = bytearray()
        self._started = False

    def feed(self, data: bytes) -> None:
        """A length is judged as soon as it is there, so that an oversized body is never held."""
        buffer, at = self._buffer, 0
        buffer += data
        while len(buffer) - at >= 4 + self._started:
            start = at + self._started
            [size] = _INT4.unpack_from(buffer, start)
            if not self._started and not 8 <= size <= _MAX_STARTUP_BYTES:
                raise ProtocolError("this is not PostgreSQL's protocol")
            if self._started and (buffer[at] not in _KINDS or size < 4):
                raise ProtocolError(
                    f"no message is of the kind {chr(buffer[at])!r} and that length"
                )
            if size > MAX_MESSAGE_BYTES:
                raise ProtocolError(f"a message may have {MAX_MESSAGE_BYTES >> 20} MB at most")
            if len(buffer) < start + size:
                break
            body = bytes(buffer[start + 4 : start + size])
            self.messages.append(Message(chr(buffer[at]) if self._started else STARTUP, body))
            self.unread += size
            at = start + size
            if not self._started:
                self._started = int.from_bytes(body[:4]) not in (SSL_REQUEST, GSS_REQUEST)
        del buffer[:at]

    @property
    def is_empty(self) -> bool:
        return not (self.messages or self._buffer)

    def take(self) -> Message:
        message = self.messages.popleft()
        self.unread -= len(message.body) + 4
        return message


class Fields:
    __slots__ = ("_at", "_body")

    def __init__(self, body: bytes) -> None:
        self._body, self._at = body, 0

    def raw(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if size < 0 or self._at > len(self._body):
            raise malformed("a message ends before its fields do")
        return self._body[start : self._at]

    def text(self) -> str:
        start, self._at = self._at, self._body.find(0, self._at) + 1
        if not self._at:
            raise malformed("a message ends within a string")
        return decode_text(self._body[start : self._at - 1])

    def count(self) -> int:
        number: int = _INT2.unpack(self.raw(2))[0]
        return number

    def integer(self) -> int:
        number: int = _INT4.unpack(self.raw(4))[0]
        return number

    def formats(self) -> tuple[int, ...]:
        found = tuple([self.count() for _ in range(self.count())])
        if max(found, default=0) > 1:
            raise malformed("a format is 0 for text, or 1 for binary")
        return found

    def values(self) -> list[bytes | None]:
        return [None if (n := self.integer()) == -1 else self.raw(n) for _ in range(self.count())]

    def finish(self) -> None:
        if self._at != len(self._body):
            raise malformed("a message is longer than its fields")


def each_format(formats: tuple[int, ...], count: int) -> tuple[int, ...]:
    """None at all means text, and one stands for all."""
    if len(formats) <= 1:
        return (formats or (0,)) * count
    if len(formats) != count:
        raise malformed(f"Bind has {len(formats)} formats for {count} values")
    return formats


def malformed(cause: str) -> QueryError:
    return QueryError(cause).coded("08P01")
