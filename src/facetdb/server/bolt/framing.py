"""Bolt's handshake, and its messages as chunks.

handshake = 60 60 B0 17 | four offers, each: 00 | how many older minors too | minor | major
message   = (length in 2 bytes | that many bytes)* | 00 00
"""

from collections import deque

from facetdb.server.contract import ProtocolError

Version = tuple[int, int]

MAX_MESSAGE = 64 << 20
VERSIONS = [(5, 4), (5, 3), (5, 2), (5, 1), (5, 0), (4, 4)]
HANDSHAKE_BYTES = 20

_MAGIC = b"\x60\x60\xb0\x17"
_MAX_CHUNK = 0xFFFF


def choose_version(handshake: bytes) -> Version | None:
    """The best version of the first offer that has any of ours."""
    for at in range(len(_MAGIC), HANDSHAKE_BYTES, 4):
        _, older, minor, major = handshake[at : at + 4]
        for version in VERSIONS:
            if version[0] == major and minor - older <= version[1] <= minor:
                return version
    return None


def framed(message: bytes | bytearray) -> bytes:
    if len(message) <= _MAX_CHUNK:
        return len(message).to_bytes(2) + message + b"\0\0"
    chunks = (message[at : at + _MAX_CHUNK] for at in range(0, len(message), _MAX_CHUNK))
    return b"".join([*(len(chunk).to_bytes(2) + chunk for chunk in chunks), b"\0\0"])


class Framer:
    """The first of its `messages` is the handshake."""

    def __init__(self) -> None:
        self.messages: deque[bytes] = deque()
        self.unread = 0
        """The bytes of `messages`."""
        self._buffer, self._begun = bytearray(), bytearray()
        self._greeted = False

    def feed(self, data: bytes) -> list[bytes]:
        """Return the messages that this completes. After a `ProtocolError`, feed it no more."""
        buffer, at, whole = self._buffer, 0, []
        buffer += data
        if not self._greeted:
            if not _MAGIC.startswith(buffer[: len(_MAGIC)]):
                raise ProtocolError(
                    "this is not Bolt; TLS needs a certificate, and WebSocket is not served"
                )
            if len(buffer) < HANDSHAKE_BYTES:
                return []
            self._greeted, at = True, HANDSHAKE_BYTES
            whole.append(bytes(buffer[:at]))
        while at + 2 <= len(buffer):
            end = at + 2 + int.from_bytes(buffer[at : at + 2])
            if len(self._begun) + end - at - 2 > MAX_MESSAGE:
                raise ProtocolError(f"a message may have {MAX_MESSAGE >> 20} MB")
            if end > len(buffer):
                break
            if end > at + 2:
                self._begun += buffer[at + 2 : end]
            elif self._begun:  # An empty message only keeps the connection alive.
                whole.append(bytes(self._begun))
                self._begun.clear()
            at = end
        del buffer[:at]
        self.messages += whole
        self.unread += sum(map(len, whole))
        return whole

    def take(self) -> bytes:
        message = self.messages.popleft()
        self.unread -= len(message)
        return message
