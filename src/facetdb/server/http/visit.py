"""What a route is given: the request, and the database as whoever sent it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar
from urllib.parse import parse_qsl

from starlette.requests import ClientDisconnect, Request

from facetdb.core.access import Principal, guest
from facetdb.core.runners import Runner
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.server.accepted import Site
from facetdb.server.scheduler import Telling

T = TypeVar("T")

SILENT_SECONDS = 30.0
"""How long a body may stall."""


class Refusal(InvalidArgument):
    """A fault in the request, for which HTTP has a status of its own."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Caller:
    """What lasts from one request of a connection to the next. It holds no log-in."""

    def __init__(self, site: Site, address: str, failed: Callable[[Exception], None]) -> None:
        self.site, self.guest = site, guest("http", address)
        self.latest = self.guest
        """Who sent the last request. It is shown in the activity, and allows nothing."""
        self.failed = failed
        self.jobs = 0
        """How many are out. The server does not stop before they are back."""
        self.is_gone = False
        """Whether nobody waits for its answer any more."""
        self.is_served = self.was_served = False
        """Whether a request that was admitted is being answered, or has been lately."""

    async def wait_for(self, job: Awaitable[T]) -> T:
        self.jobs += 1
        try:
            return await job
        finally:
            self.jobs -= 1


class Visit(NamedTuple):
    request: Request
    caller: Caller
    principal: Principal

    async def read(self, operation: Callable[[Transaction], T], *, long: bool = False) -> T:
        """Run it as a job of the principal. Say `long` if it may take time without `spend`ing."""
        scheduler = self.caller.site.scheduler
        return await self.caller.wait_for(scheduler.run(self.principal, operation, long=long))

    async def write(self, operation: Callable[[Transaction], T], *, long: bool = False) -> T:
        """As `read`. The writes are durable when it returns."""
        job = self.caller.site.scheduler.run(self.principal, operation, writes=True, long=long)
        return await self.caller.wait_for(job)

    async def alone(self, work: Callable[[Runner], T], said: Telling | None = None) -> T:
        """Run it on a thread, with a runner that acts for the principal.

        While `said` gives a language and a text, it is in the activity, where it can be cancelled.
        """
        return await self.caller.wait_for(
            self.caller.site.scheduler.run_alone(self.principal, work, said)
        )

    @property
    def media_type(self) -> str:
        return self.request.headers.get("content-type", "").partition(";")[0].strip().lower()

    def parameters(self, *known: str) -> dict[str, str]:
        """Those of the query. Any other is refused, and so is one that is repeated."""
        try:
            query: str = self.request.scope["query_string"].decode()
            pairs = parse_qsl(query, keep_blank_values=True, errors="strict")
        except ValueError:
            raise InvalidArgument("the query is not UTF-8") from None
        if unknown := [name for name, _ in pairs if name not in known]:
            said = f"there is no parameter {unknown[0]!r:.80} here, only {', '.join(known)}"
            raise Unsupported(said)
        if len(given := dict(pairs)) < len(pairs):
            raise InvalidArgument("a parameter is given twice")
        return given

    async def body(self, most: int) -> bytes:
        """One of more than so many bytes is refused, by its header if it has one."""
        headers, body, chunks = self.request.headers, bytearray(), self.request.stream()
        if (coding := headers.get("content-encoding", "identity")).lower() != "identity":
            raise Refusal(415, f"the Content-Encoding {coding!r:.80} is not supported")
        try:
            while max(int(headers.get("content-length", 0)), len(body)) <= most:
                async with asyncio.timeout(SILENT_SECONDS):
                    if (chunk := await anext(chunks, None)) is None:
                        return bytes(body)
                body += chunk
        except (ClientDisconnect, TimeoutError):
            raise Refusal(408, "the body did not all arrive. Nothing was written.") from None
        raise Refusal(413, f"this body may have {most:,} bytes at most. Nothing was written.")
