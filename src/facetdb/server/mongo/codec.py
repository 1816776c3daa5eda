"""Messages and their bytes. It does no I/O. Integers are little-endian, of 32 bits.

message  = length | id | the id answered | opcode | body
OP_MSG   = flags | sections | a checksum, if a flag says so
section  = 00 | the command,  or  01 | length | a field's name, 00 | that array's documents
OP_QUERY = flags | "db.$cmd", 00 | skip | limit | the command
"""

import struct
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from bson.raw_bson import RawBSONDocument

from facetdb.models.documents.commands.describing import MAX_MESSAGE_BYTES
from facetdb.models.documents.errors import OperationFailure, Reason
from facetdb.models.documents.values import codec
from facetdb.models.documents.values.codec import Document
from facetdb.server.contract import ProtocolError

OP_REPLY, OP_QUERY, OP_MSG = 1, 2004, 2013
HANDSHAKES = ("hello", "isMaster", "ismaster")

_HEADER = struct.Struct("<iiiiI")
"""With the flags, which both kinds of request begin with."""
_REPLY = struct.Struct("<iiiiIqii")
_CHECKSUM, _NO_REPLY, _REQUIRED_FLAGS = 1, 2, 0xFFFF
_SMALL = 1024


class Message(NamedTuple):
    id: int
    opcode: int
    flags: int
    data: bytes
    """All of it, header included, or nothing if it is past the limit that it was taken with."""

    @property
    def wants_reply(self) -> bool:
        return self.opcode == OP_QUERY or not self.flags & _NO_REPLY


class Framer:
    """Cuts a stream into messages, judging each by its header before its body is held."""

    def __init__(self) -> None:
        self.unread = 0
        """The bytes that are not yet part of a message that has begun."""
        self._chunks: deque[bytes] = deque()
        self._begun = bytearray()
        self._to_skip = 0

    def feed(self, data: bytes) -> None:
        if self._chunks and len(self._chunks[-1]) + len(data) <= _SMALL:
            self._chunks[-1] += data
        else:
            self._chunks.append(data)
        self.unread += len(data)

    def take(self, limit: int = MAX_MESSAGE_BYTES) -> Message | None:
        """One that is past `limit` stays next, until it is taken with a higher one or skipped."""
        begun = self._begun
        while True:
            if self._to_skip:
                skipped = min(self._to_skip, len(begun))
                del begun[:skipped]
                self._to_skip -= skipped
            if len(begun) >= _HEADER.size:
                length, number, _, opcode, flags = _HEADER.unpack_from(begun)
                _check_header(length, opcode, flags)
                if length > limit:
                    return Message(number, opcode, flags, b"")
                if len(begun) >= length:
                    data = bytes(memoryview(begun)[:length])
                    del begun[:length]
                    return Message(number, opcode, flags, data)
            elif len(begun) >= 4:
                _check_header(int.from_bytes(begun[:4], "little"), OP_MSG, 0)
            if not self._chunks:
                return None
            self.unread -= len(self._chunks[0])
            begun += self._chunks.popleft()

    def skip(self) -> None:
        """Discard, as it comes, the message that was past the limit."""
        self._to_skip = int.from_bytes(self._begun[:4], "little")


def command_of(message: Message) -> Document:
    """Raises `OperationFailure` if the body is malformed; the connection may then go on."""
    data, at = message.data, _HEADER.size
    if message.opcode == OP_QUERY:
        return _legacy_command(data, at)
    end = len(data) - 4 * (message.flags & _CHECKSUM)  # TCP has checked what it would.
    bodies: list[Document] = []
    arrays: list[tuple[str, list[Any]]] = []
    while at < end:
        kind, start, at = data[at], at + 1, _end_of(data, at + 1, end)
        if kind == 0:
            bodies.append(codec.decode_sent(data[start:at]))
        elif kind == 1 and (first := data.find(0, start + 4, at) + 1):
            name = data[start + 4 : first - 1].decode(errors="replace")
            # Documents to insert are stored as they came, with types that Python would lose.
            read = RawBSONDocument if name == "documents" else codec.decode_sent
            arrays.append((name, list(map(read, _documents(data, first, at)))))
        else:
            raise _malformed("a section of an unknown kind")
    if len(bodies) != 1:
        raise _malformed("no command, or more than one")
    for name, documents in arrays:
        if bodies[0].setdefault(name, documents) is not documents:
            raise OperationFailure(f"the field {name} is given twice", Reason.IDLDuplicateField)
    return bodies[0]


def reply_to(message: Message, reply: Document) -> bytes:
    body = codec.encode_reply(reply)
    if message.opcode == OP_QUERY:
        return _REPLY.pack(_REPLY.size + len(body), 0, message.id, OP_REPLY, 0, 0, 0, 1) + body
    return _HEADER.pack(_HEADER.size + 1 + len(body), 0, message.id, OP_MSG, 0) + b"\x00" + body


def _check_header(length: int, opcode: int, flags: int) -> None:
    if not _HEADER.size <= length <= MAX_MESSAGE_BYTES:
        raise ProtocolError(f"a message has 20 to {MAX_MESSAGE_BYTES:,} bytes, not {length:,}")
    if opcode not in (OP_MSG, OP_QUERY):
        raise ProtocolError(f"the opcode {opcode} is not supported")
    if opcode == OP_MSG and flags & _REQUIRED_FLAGS & ~(_CHECKSUM | _NO_REPLY):
        raise ProtocolError("a message has an unknown flag that may not be ignored")


def _legacy_command(data: bytes, at: int) -> Document:
    name, found, _ = data[at : at + 300].partition(b".$cmd\x00")
    at += len(name) + len(found) + 8
    body = codec.decode_sent(data[at : _end_of(data, at, len(data))]) if found else {}
    body = body["$query"] if type(body.get("$query")) is dict else body
    if next(iter(body), None) not in HANDSHAKES:
        raise OperationFailure(
            "OP_QUERY is supported only for the handshake; the client driver may need an upgrade",
            Reason.UnsupportedOpQueryCommand,
        )
    return {**body, "$db": name.decode(errors="replace")}


def _documents(data: bytes, at: int, end: int) -> Iterator[bytes]:
    while at < end:
        start, at = at, _end_of(data, at, end)
        if data[at - 1]:
            raise _malformed("a document without an end")
        yield data[start:at]


def _end_of(data: bytes, at: int, limit: int) -> int:
    """Where something that begins with its length ends."""
    end = at + int.from_bytes(data[at : at + 4], "little")
    if not at + 5 <= end <= limit:
        raise _malformed("a length that does not fit")
    return end


def _malformed(what: str) -> OperationFailure:
    return OperationFailure(f"the message has {what}", Reason.InvalidBSON)
