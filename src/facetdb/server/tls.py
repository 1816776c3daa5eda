"""TLS between a socket and a connection: a protocol to the one, and a transport to the other.

asyncio's own layer cannot be half closed, so a client's last requests would go unanswered. It also
hides a client until the handshake is over, when the server must count it, and be able to drop it.
"""

from __future__ import annotations

import asyncio
import logging
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from facetdb.server.logs import event

_PIECE_BYTES = 1 << 16


class Tunnel(asyncio.Protocol):
    """It takes the socket over from `inner`, which from then on receives the plain text."""

    def __init__(
        self,
        raw: asyncio.Transport,
        context: ssl.SSLContext,
        inner: asyncio.Protocol,
        following: Callable[[asyncio.Transport], asyncio.Protocol] | None = None,
    ) -> None:
        """`following` is given this transport after the handshake, and replaces `inner`."""
        self._raw, self._inner = raw, inner
        self._following, self._established = following, False
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._link = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._heard_last = self._said_last = False
        self.transport = cast(asyncio.Transport, self)
        raw.set_protocol(self)

    # As the socket's protocol

    def data_received(self, data: bytes) -> None:
        if self._heard_last or self._said_last:
            return
        self._incoming.write(data)
        pieces: list[bytes] = []
        ended = False
        try:
            if not self._established:
                self._link.do_handshake()
                self._established = True
                if self._following is not None:
                    self._inner = self._following(self.transport)
            while piece := self._link.read(_PIECE_BYTES):
                pieces.append(piece)
            ended = True
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            ended = True
        except ssl.SSLError as error:
            host, cause = (self._raw.get_extra_info("peername") or "?")[0], error.reason or error
            event(
                logging.WARNING,
                "closing a connection",
                address=host,
                reason=f"TLS failed with {cause}",
            )
            self._send()  # The alert that tells it why.
            self._raw.abort()
            return
        self._send()
        if pieces:
            self._inner.data_received(b"".join(pieces))
        if ended and not self._tell_end():
            self.close()

    def eof_received(self) -> bool:
        if self._said_last or not (self._heard_last or self._tell_end()):
            self.close()
        return True

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self._inner.connection_lost(error)

    # As the connection's transport

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest and self._established and not (self._said_last or self._raw.is_closing()):
            rest = rest[self._link.write(rest[:_PIECE_BYTES]) :]
            self._send()

    def write_eof(self) -> None:
        self._say_last()
        self._raw.write_eof()

    def close(self) -> None:
        self._say_last()
        self._raw.close()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        if name == "asked_for":
            return getattr(self._link, name, default)
        if name == "sslcontext":
            return self._link.context
        return self._raw.get_extra_info(name, default)

    def __getattr__(self, name: str) -> Any:
        """Flow control and `abort` are the socket's own."""
        return getattr(self._raw, name)

    def _tell_end(self) -> bool:
        self._heard_last = True
        return bool(self._inner.eof_received())

    def _say_last(self) -> None:
        if not self._said_last:
            self._said_last = True
            with suppress(ssl.SSLError):  # It would wait for the client to say the same.
                self._link.unwrap()
            self._send()

    def _send(self) -> None:
        if self._outgoing.pending and not self._raw.is_closing():
            self._raw.write(self._outgoing.read())
