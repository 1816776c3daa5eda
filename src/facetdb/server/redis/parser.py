r"""From a client's bytes to requests, each a list of words. It does no I/O.

    request = "*" count CRLF, then for each word "$" length CRLF bytes CRLF
            | an inline line of words, with redis-cli's quoting

A length is judged as soon as it is read, and memory is taken only for bytes that have come. That
is why this is not hiredis's parser, which allocates for whatever count it is told.
"""

import re
from collections import deque
from functools import lru_cache

from facetdb.models.keys import inline
from facetdb.server.contract import ProtocolError

MAX_WORD_BYTES = 1 << 29
MAX_REQUEST_BYTES = 1 << 30
MAX_WORDS = 1 << 22
MAX_INLINE_BYTES = 1 << 16
MAX_WARY_WORDS, MAX_WARY_WORD_BYTES = 10, 1 << 14

_MAX_HEADER_BYTES = 24
_SMALL = 1024
_TURN_BYTES = 1 << 16
_COUNTS = [None, *(b"*%d" % count for count in range(1, _SMALL))]
_STAR, _DOLLAR = b"*$"

_FOREIGN = re.compile(rb"[^\t\n\r -~]|\S+ \S+ HTTP/\d|(?i:post|host:)\s")
"""The start of TLS or HTTP. A web page can make a browser send those here, with commands after."""


class Parser:
    def __init__(self) -> None:
        self.ready = False
        """Whether `take` has anything to work on."""
        self.unread = 0
        """The bytes that `take` has not looked at."""
        self.wary = False
        """Whether to take only the small requests that logging in needs, as Redis does."""
        self._chunks: deque[bytes] = deque()
        self._held: list[bytes] = []
        """The start of a line or word, which cannot be finished without `_missing` more bytes."""
        self._missing = 0
        self._words: list[bytes] = []
        self._wanted = 0
        """How many more words the request that has begun has."""
        self._size = 0

    def feed(self, data: bytes, eager: bool = False) -> list[bytes] | None:
        """Keep bytes. If `eager`, the usual case is returned instead: one request, all alone."""
        if eager and len(data) < _SMALL and not (self.ready or self._wanted or self._held):
            parts = data.split(b"\r\n")
            words = parts[2::2]
            if parts[0] == _COUNTS[len(words)] and parts[1::2] == _headers(*map(len, words)):
                return words
        chunks = self._chunks
        if chunks and len(chunks[-1]) + len(data) <= _SMALL:  # A trickle must not cost more.
            chunks[-1] += data
        else:
            chunks.append(data)
        self.unread += len(data)
        self.ready = True
        return None

    def take(self, limit: int) -> list[list[bytes]]:
        """Up to `limit` whole requests, after a bounded amount of work.

        The requests before a malformed one are returned first; the next call raises.
        """
        chunks = self._chunks
        data = chunks.popleft()
        self.unread -= len(data)
        self.ready = bool(chunks)
        if self._held:
            self._missing -= len(data)
            if len(self._held[-1]) < _SMALL:
                self._held[-1] += data
            else:
                self._held.append(data)
            if self._missing > 0:
                return []
            data = b"".join(self._held)
            self._held.clear()
        return self._parse(data, limit)

    def _parse(self, data: bytes, limit: int) -> list[list[bytes]]:
        requests: list[list[bytes]] = []
        at, size = 0, len(data)
        try:
            while at < size and len(requests) < limit and at < _TURN_BYTES:
                if self._wanted:
                    after = self._word(data, at)
                    if not self._wanted:
                        requests.append(self._words)
                        self._words = []
                elif data[at] == _STAR:
                    after = self._count(data, at)
                else:
                    after = _inline(data, at, requests)
                if after > size:
                    self._held.append(data[at:])
                    self._missing = after - size
                    return requests
                at = after
        except ProtocolError:
            if not requests:
                raise
        if at < size:
            self._chunks.appendleft(data[at:])
            self.unread += size - at
            self.ready = True
        return requests

    # Each of these returns where its part ends, or a place past the data if it is incomplete.

    def _count(self, data: bytes, at: int) -> int:
        end = data.find(b"\r\n", at, at + _MAX_HEADER_BYTES)
        if end < 0 and len(data) - at < _MAX_HEADER_BYTES:
            return len(data) + 1
        digits = data[at + 1 : max(end, 0)]
        if not digits.removeprefix(b"-").isdigit():
            raise ProtocolError("invalid multibulk length")
        if int(digits) > MAX_WORDS:
            raise ProtocolError(f"invalid multibulk length; a request may have {MAX_WORDS:,} words")
        if self.wary and int(digits) > MAX_WARY_WORDS:
            raise ProtocolError("unauthenticated multibulk length")
        self._wanted, self._size = max(int(digits), 0), 0
        return end + 2

    def _word(self, data: bytes, at: int) -> int:
        if data[at] != _DOLLAR:
            shown = chr(data[at]) if 32 <= data[at] < 127 else " "
            raise ProtocolError(f"expected '$', got '{shown}'")
        start = data.find(b"\r\n", at, at + _MAX_HEADER_BYTES) + 2
        if start < 2 and len(data) - at < _MAX_HEADER_BYTES:
            return len(data) + 1
        digits = data[at + 1 : max(start - 2, 0)]
        if not digits.isdigit():
            raise ProtocolError("invalid bulk length")
        if (length := int(digits)) > MAX_WORD_BYTES:
            raise ProtocolError(f"invalid bulk length; a word may have {MAX_WORD_BYTES:,} bytes")
        if self.wary and (length > MAX_WARY_WORD_BYTES or self._wanted > MAX_WARY_WORDS):
            raise ProtocolError("unauthenticated bulk length")
        if self._size + length > MAX_REQUEST_BYTES:
            raise ProtocolError(f"a request may have {MAX_REQUEST_BYTES:,} bytes at most")
        end = start + length
        if end + 2 <= len(data):
            if data[end : end + 2] != b"\r\n":
                raise ProtocolError("a bulk string is longer than its length")
            self._words.append(data[start:end])
            self._wanted -= 1
            self._size += length
        return end + 2


@lru_cache(maxsize=4096)
def _headers(*lengths: int) -> list[bytes]:
    """What stands between and after words of these lengths."""
    return [*(b"$%d" % length for length in lengths), b""]


def _inline(data: bytes, at: int, requests: list[list[bytes]]) -> int:
    if _FOREIGN.match(data, at, at + MAX_INLINE_BYTES):
        raise ProtocolError("this port speaks the Redis protocol, not HTTP or TLS")
    end = data.find(b"\n", at, at + MAX_INLINE_BYTES)
    if end < 0:
        if len(data) - at >= MAX_INLINE_BYTES:
            raise ProtocolError(f"too big inline request; it may have {MAX_INLINE_BYTES:,} bytes")
        return len(data) + 1
    if (words := inline.split(data[at:end])) is None:
        raise ProtocolError("unbalanced quotes in request")
    if words:
        requests.append([word for word, _ in words])
    return end + 1
