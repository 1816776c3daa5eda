"""A client's bytes as messages, and a message's fields.

first messages   length (4 bytes, counting itself) | code (4) | body
all the others   kind (1) | length (4, counting itself) | body
"""

from __future__ import annotations

import struct
from collections import deque
from functools import partial
from typing import NamedTuple

from facetdb.errors import QueryError
from facetdb.server.contract import ProtocolError
from facetdb.server.postgres.binary import decode_text

MAX_MESSAGE_BYTES = 256 << 20
STARTUP = ""
"""The kind of a message that has none."""
SSL_REQUEST, GSS_REQUEST, CANCEL_REQUEST = 80877103, 80877104, 80877102

_MAX_STARTUP_BYTES = 10_000
_KINDS = {ord(kind): kind for kind in "QPBDECHSXdcfFp"}
_INT4, _HEADER = struct.Struct(">i"), struct.Struct(">Bi")
_HEADER_BYTES = _HEADER.size


class Message(NamedTuple):
    kind: str
    body: bytes


_message = partial(tuple.__new__, Message)
"""In half the time of calling the class."""


class Framer:
    def __init__(self) -> None:
        self.messages: deque[Message] = deque()
        self.unread = 0
        """The bytes in `messages`."""
        self._buffer = bytearray()
        self._started = False

    def feed(self, data: bytes) -> None:
        """A length is judged as soon as it is there, so that an oversized body is never held."""
        buffer = self._buffer
        buffer += data
        while not self._started:
            if not self._take_startup():
                return
        at, size = 0, len(buffer)
        while size - at >= _HEADER_BYTES:
            kind, length = _HEADER.unpack_from(buffer, at)
            if kind not in _KINDS or length < 4:
                raise ProtocolError(f"no message is of the kind {chr(kind)!r} and that length")
            if length > MAX_MESSAGE_BYTES:
                raise ProtocolError(f"a message may have {MAX_MESSAGE_BYTES >> 20} MB at most")
            if (end := at + 1 + length) > size:
                break
            self.messages.append(_message((_KINDS[kind], bytes(buffer[at + _HEADER_BYTES : end]))))
            self.unread += length
            at = end
        del buffer[:at]

    def _take_startup(self) -> bool:
        buffer = self._buffer
        if len(buffer) < 4:
            return False
        [length] = _INT4.unpack_from(buffer)
        if not 8 <= length <= _MAX_STARTUP_BYTES:
            raise ProtocolError("this is not PostgreSQL's protocol")
        if len(buffer) < length:
            return False
        self.messages.append(Message(STARTUP, body := bytes(buffer[4:length])))
        self.unread += length
        self._started = int.from_bytes(body[:4]) not in (SSL_REQUEST, GSS_REQUEST)
        del buffer[:length]
        return True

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
            raise _too_short()
        return self._body[start : self._at]

    def text(self) -> str:
        start, self._at = self._at, self._body.find(0, self._at) + 1
        if not self._at:
            raise malformed("a message ends within a string")
        return decode_text(self._body[start : self._at - 1]) if self._at - start > 1 else ""

    def count(self) -> int:
        at = self._at = self._at + 2
        if at > len(self._body):
            raise _too_short()
        return self._body[at - 2] << 8 | self._body[at - 1]

    def integer(self) -> int:
        number: int = _INT4.unpack(self.raw(4))[0]
        return number

    def formats(self) -> tuple[int, ...]:
        if not (count := self.count()):
            return ()
        found = struct.unpack(f">{count}H", self.raw(2 * count))
        if max(found) > 1:
            raise malformed("a format is 0 for text, or 1 for binary")
        return found

    def values(self) -> list[bytes | None]:
        count, body, at = self.count(), self._body, self._at
        found: list[bytes | None] = []
        for _ in range(count):
            size = int.from_bytes(body[at : at + 4], signed=True)
            start, at = at + 4, at + 4 + max(size, 0)
            if size < -1 or at > len(body):
                raise _too_short()
            found.append(None if size < 0 else body[start:at])
        self._at = at
        return found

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


def _too_short() -> QueryError:
    return malformed("a message ends before its fields do")


def malformed(cause: str) -> QueryError:
    return QueryError(cause).coded("08P01")
