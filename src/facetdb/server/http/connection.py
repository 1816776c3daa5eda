"""One HTTP client's socket, which uvicorn's protocol serves on the server's own loop."""

from __future__ import annotations

import asyncio
from functools import cache

from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from facetdb.core.access import Principal
from facetdb.server.accepted import Accepted, Site
from facetdb.server.http import front
from facetdb.server.http.visit import Caller

_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]


@cache
def _config() -> Config:
    """It leaves logging as the program has it, and believes no header about a client's address."""
    return Config(
        front.serve,
        interface="asgi3",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        proxy_headers=False,
    )


class HttpConnection(Accepted):
    def __init__(self, site: Site) -> None:
        super().__init__(site, "http")
        self._state = ServerState()
        self._state.default_headers = _HEADERS

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._caller = Caller(self._site, self.address, self.failed)
        self._http = H11Protocol(_config(), self._state, {"caller": self._caller}, self._loop)
        self._http.access_log = False
        self._http.connection_made(self._transport)

    def data_received(self, data: bytes) -> None:
        self._http.data_received(data)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self.descriptor = -1
        self._http.connection_lost(error)
        if self._state.tasks:  # It stays counted for as long as a request of its own runs.
            self.interrupt()
            ended = asyncio.gather(*self._state.tasks, return_exceptions=True)
            ended.add_done_callback(lambda _: self._site.everyone.discard(self))
        else:
            self._site.everyone.discard(self)

    @property
    def has_job(self) -> bool:
        return self._caller.jobs > 0

    @property
    def principal(self) -> Principal:
        return self._caller.latest

    def loiterer(self) -> Principal | None:
        caller = self._caller
        welcome, caller.was_served = caller.was_served or caller.is_served, False
        return None if welcome else super().loiterer()

    def interrupt(self) -> None:
        self._caller.is_gone = True
        for request in self._site.activity.requests() if self.has_job else ():
            if (request.principal.protocol, request.principal.address) == ("http", self.address):
                request.cancel()

    def stop(self) -> None:
        if not self._transport.is_closing():
            self._http.shutdown()
