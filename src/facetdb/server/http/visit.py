"""What a route is given: the request, and the database as whoever sent it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from starlette.requests import Request

from facetdb.core.access import Principal, guest
from facetdb.core.transaction import Transaction
from facetdb.server.accepted import Site

T = TypeVar("T")


class Caller:
    """What lasts from one request of a connection to the next. It holds no log-in."""

    def __init__(self, site: Site, address: str) -> None:
        self.site, self.guest = site, guest("http", address)
        self.jobs = 0
        """How many are out. The server does not stop before they are back."""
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
