"""What every client is to the server, whatever it speaks: counted, stopped, and made to log in."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, cast

from facetdb.core.access import SYSTEM, Principal, guest
from facetdb.core.security import policy
from facetdb.core.store import Store
from facetdb.errors import Error
from facetdb.server.activity import Activity, Request
from facetdb.server.logs import event, failure
from facetdb.server.scheduler import Scheduler
from facetdb.server.settings import Settings
from facetdb.server.tally import Tally

LOGIN_SECONDS = 60.0

_LOOKS = 20
"""How often in that time the guests are looked at."""


class Site(NamedTuple):
    """What the connections of one server share."""

    loop: asyncio.AbstractEventLoop
    store: Store
    scheduler: Scheduler
    settings: Settings
    everyone: set[Accepted]
    activity: Activity
    tallies: dict[str, Tally]
    """By protocol."""


class Accepted(asyncio.Protocol):
    """Apart from `drop`, for the loop's thread only."""

    def __init__(self, site: Site, protocol: str) -> None:
        self._site, self._loop, self.settings = site, site.loop, site.settings
        self.protocol, self.tally = protocol, site.tallies[protocol]
        self.id, self.began = next(site.activity.numbers), time.monotonic()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        local = transport.get_extra_info("sockname") or ("", 0)
        self.address = spell_address(transport.get_extra_info("peername"))
        self.local_address = spell_address(local)
        self.known_as = spell_address((transport.get_extra_info("asked_for") or local[0], local[1]))
        self.descriptor: int = transport.get_extra_info("socket").fileno()
        self._site.everyone.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self.descriptor = -1
        self._site.everyone.discard(self)

    @property
    def has_job(self) -> bool:
        return False

    @property
    def principal(self) -> Principal:
        return guest(self.protocol, self.address)

    def waiting(self) -> Request | None:
        """Its request that waits with no job out."""
        return None

    def failed(self, error: Exception) -> None:
        self.tally.errors += 1
        failure(error, self.principal)

    def complain(self, reason: object) -> None:
        """Log why it is being closed."""
        fields = {"protocol": self.protocol, "address": self.address, "reason": str(reason)}
        event(logging.WARNING, "closing a connection", **fields)

    def loiterer(self) -> Principal | None:
        """The guest that it is, unless it has had good cause to be here since it was last asked."""
        return guest("", self.address)

    def interrupt(self) -> None:
        """Nobody waits for its jobs."""

    def stop(self) -> None:
        """Close, after the reply to the job that is out."""
        self._transport.abort()

    def drop(self) -> None:
        self._soon(self._transport.abort)

    def _soon(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The server has stopped.
            self._loop.call_soon_threadsafe(callback)


class Handshake(Accepted):
    """A client of a port that begins with TLS, until it can be handed to its own protocol."""

    def __init__(self, site: Site, protocol: str, following: Callable[[], Accepted]) -> None:
        super().__init__(site, protocol)
        self._following = following

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        from facetdb.server.tls import Tunnel

        super().connection_made(transport)
        assert self.settings.tls is not None
        Tunnel(self._transport, self.settings.tls, self, self._hand_over)

    def _hand_over(self, secured: asyncio.Transport) -> Accepted:
        self._site.everyone.discard(self)
        following = self._following()
        following.connection_made(secured)
        return following


async def drop_loiterers(site: Site) -> None:
    """Where there are users, a guest has a minute to log in. This runs until it is cancelled."""
    seen: dict[Accepted, int] = {}
    while True:
        await asyncio.sleep(LOGIN_SECONDS / _LOOKS)
        founding = None
        if site.everyone:
            with suppress(Error):  # The next look will do.
                founding = await site.scheduler.run(SYSTEM, lambda txn: policy.of(txn).founding)
        seen = {
            each: seen.get(each, 0) + 1
            for each in site.everyone
            if founding and (who := each.loiterer()) and who.proof != founding.founder
        }
        for each, looks in seen.items():
            if looks >= _LOOKS:
                each.complain("it has not logged in")
                each.drop()


def spell_address(address: Any) -> str:
    host, port = (address or ("", 0))[:2]  # A client may be gone before it is asked.
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
