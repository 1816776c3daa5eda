"""Frames, and the notations that their bodies are written in. Nothing here does I/O.

version (1 byte) | flags (1) | stream (2) | opcode (1) | length of the body (4) | body
"""

import struct
from collections import deque
from collections.abc import Iterable
from typing import Any, NamedTuple

from facetdb.models.wide.cql.errors import BadRequest
from facetdb.models.wide.cql.run import UNSET
from facetdb.server.contract import ProtocolError

VERSION = 4
MAX_REQUEST_BYTES = 64 << 20

_RESPONSE = 0x80 | VERSION
_HEADER = struct.Struct(">BBhBI")
_SHORT, _INT, _LONG = map(struct.Struct, (">H", ">i", ">q"))
short, integer = _SHORT.pack, _INT.pack


class Frame(NamedTuple):
    flags: int
    stream: int
    opcode: int
    body: bytes


class BadFrame(ProtocolError):
    def __init__(self, message: str, stream: int) -> None:
        super().__init__(message)
        self.stream = stream


class Framer:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._frames: deque[Frame] = deque()
        self.unread = 0
        """The bytes of the whole frames that have not been taken."""

    @property
    def held(self) -> int:
        """`unread`, and what has come of the next frame."""
        return self.unread + len(self._buffer)

    def feed(self, data: bytes) -> None:
        """Raises `BadFrame`. The frames before that one can still be taken."""
        buffer, at = self._buffer, 0
        buffer += data
        while at < len(buffer):
            if buffer[at] != VERSION and len(buffer) - at >= _HEADER.size - 1:
                raise _other_version(buffer[at : at + 4])
            if len(buffer) - at < _HEADER.size:
                break
            _, flags, stream, opcode, size = _HEADER.unpack_from(buffer, at)
            if size > MAX_REQUEST_BYTES:  # Judged by the header, so that the body is never held.
                said = f"a request may have {MAX_REQUEST_BYTES:,} bytes at most, not {size:,}"
                raise BadFrame(said, stream)
            if (end := at + _HEADER.size + size) > len(buffer):
                break
            self._frames.append(Frame(flags, stream, opcode, bytes(buffer[end - size : end])))
            self.unread += end - at
            at = end
        del buffer[:at]

    def take(self) -> Frame | None:
        if not self._frames:
            return None
        frame = self._frames.popleft()
        self.unread -= _HEADER.size + len(frame.body)
        return frame


def frame(stream: int, opcode: int, body: bytes) -> bytes:
    return _HEADER.pack(_RESPONSE, 0, stream, opcode, len(body)) + body


class Body:
    """Reads a body from its start. What is not there raises one of `MALFORMED`."""

    __slots__ = ("_at", "_data")

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]

    def short(self) -> int:
        self._at += 2
        return _SHORT.unpack_from(self._data, self._at - 2)[0]  # type: ignore[no-any-return]

    def integer(self) -> int:
        self._at += 4
        return _INT.unpack_from(self._data, self._at - 4)[0]  # type: ignore[no-any-return]

    def long(self) -> int:
        self._at += 8
        return _LONG.unpack_from(self._data, self._at - 8)[0]  # type: ignore[no-any-return]

    def take(self, size: int) -> bytes:
        start = self._at
        self._at += size
        if not start <= self._at <= len(self._data):
            raise IndexError
        return self._data[start : self._at]

    def string(self) -> str:
        return self.take(self.short()).decode()

    def text(self) -> str:
        return self.take(self.integer()).decode()

    def value(self) -> Any:
        """Bytes, None or `UNSET`."""
        size = self.integer()
        return None if size == -1 else UNSET if size == -2 else self.take(size)


MALFORMED = IndexError, struct.error, UnicodeDecodeError


def malformed(error: Exception) -> BadRequest:
    cause = "holds text that is not UTF-8" if isinstance(error, ValueError) else "ends too soon"
    return BadRequest(f"the body of this frame {cause}")


def string(text: str) -> bytes:
    raw = text.encode(errors="replace")
    raw = raw if len(raw) <= 0xFFFF else raw[:0xFFFF].decode(errors="ignore").encode()
    return short(len(raw)) + raw


def strings(texts: Iterable[str]) -> bytes:
    parts = list(map(string, texts))
    return short(len(parts)) + b"".join(parts)


def _other_version(head: bytearray) -> BadFrame:
    """Drivers step down only if they find these very words."""
    stream = int.from_bytes(head[2 : 3 if head[0] < 3 else 4], signed=True)
    said = f"Invalid or unsupported protocol version ({head[0]}); supported versions are (4/v4)"
    return BadFrame(said, stream)
