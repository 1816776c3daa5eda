"""How many clients a server takes, and what it tells the next one.

Some of the process's descriptors are kept back, so that those inside can use the database.
"""

from __future__ import annotations

import asyncio
import logging
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from facetdb.errors import Busy
from facetdb.server.accepted import Accepted, Site, spell_address
from facetdb.server.logs import event

MAX_CONNECTIONS = 10_000
KEEPALIVE_SECONDS = 300
"""After so long a silence, the system asks whether a client's machine is still there."""

_OPEN_FILES = 65_536, 10_240
"""An open transaction or cursor takes two more. Some systems allow only the second figure."""
_MAX_TOLD, _TELLING_SECONDS = 32, 2.0
_PROBES, _PROBE_SECONDS = 6, 10
_POSTGRES_ASKS_FOR_SECRECY = b"\0\0\0\x08\x04\xd2\x16"


def allow_more_files() -> None:
    """Raise the soft limit of open files. It is only for a process that is the server's own.

    In another program, clients could then drive its descriptors past those that `select` takes.
    """
    if sys.platform == "win32":
        return
    import resource

    for wanted in _OPEN_FILES:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < wanted:
            with suppress(OSError, ValueError):
                allowed = min(hard, wanted) if hard >= 0 else wanted
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))


def room() -> int:
    """How many connections the process's limit of open files allows."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MAX_CONNECTIONS if soft < 0 else min(MAX_CONNECTIONS, soft * 3 // 4)


class Door:
    """For the loop's thread only."""

    def __init__(self, site: Site, room: int) -> None:
        self.site, self.room = site, room
        self.told: set[asyncio.Transport] = set()
        """Those who were not let in, and are yet to hear why."""

    def close(self) -> None:
        for transport in list(self.told):
            transport.abort()


class Arrival(asyncio.Protocol):
    """A new socket. It goes to its own protocol if there is room, and otherwise stays here."""

    def __init__(self, door: Door, protocol: str, following: Callable[[], Accepted]) -> None:
        self._door, self._protocol, self._following = door, protocol, following

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        door, site = self._door, self._door.site
        self._transport = cast(asyncio.Transport, transport)
        if len(site.everyone) < door.room:
            _keep_alive(transport.get_extra_info("socket"))
            transport.set_protocol(following := self._following())
            following.connection_made(transport)
            return
        self._reason = f"there are {door.room:,} connections already; close some, or use a pool"
        if door.room < MAX_CONNECTIONS:
            self._reason += ", or raise the server's limit of open files (ulimit -n)"
        fields = {"address": spell_address(transport.get_extra_info("peername"))}
        fields |= {"protocol": self._protocol, "reason": self._reason}
        event(logging.WARNING, "closing a connection", **fields)
        if site.settings.tls or self._protocol not in _REFUSALS or len(door.told) >= _MAX_TOLD:
            self._transport.abort()
        else:
            door.told.add(self._transport)
            site.loop.call_later(_TELLING_SECONDS, self._transport.abort)

    def data_received(self, data: bytes) -> None:
        if self._protocol == "postgres" and data.startswith(_POSTGRES_ASKS_FOR_SECRECY):
            self._transport.write(b"N")  # libpq shows no error that comes in the place of this.
        else:
            self._transport.write(_REFUSALS[self._protocol](self._reason, data))
            self._transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self._door.told.discard(self._transport)


def _keep_alive(link: socket.socket) -> None:
    """Or else a client whose machine has gone would keep its place for ever."""
    idle = "TCP_KEEPIDLE" if hasattr(socket, "TCP_KEEPIDLE") else "TCP_KEEPALIVE"
    options = {idle: KEEPALIVE_SECONDS, "TCP_KEEPINTVL": _PROBE_SECONDS, "TCP_KEEPCNT": _PROBES}
    with suppress(OSError, AttributeError):
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in options.items():
            link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _to_redis(reason: str, request: bytes) -> bytes:
    """Drivers know it by these first words."""
    return f"-ERR max number of clients reached: {reason}\r\n".encode()


def _to_postgres(reason: str, request: bytes) -> bytes:
    from facetdb.server.postgres import replies

    return replies.failure(Busy(reason).coded("53300"), "FATAL")


def _to_cql(reason: str, request: bytes) -> bytes:
    from facetdb.server.cql import framing, replies

    stream = int.from_bytes(request[2:4], signed=True)
    return framing.frame(stream, replies.ERROR, replies.error(Busy(reason)))


def _to_http(reason: str, request: bytes) -> bytes:
    body = f'{{"error": "{reason}"}}'
    return (
        "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nFacetDB-Error: Busy\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


_REFUSALS = {"redis": _to_redis, "postgres": _to_postgres, "cql": _to_cql, "http": _to_http}
"""MongoDB's protocol and Bolt have no such error."""
