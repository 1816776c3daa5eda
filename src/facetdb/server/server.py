"""The listening sockets, and the one thread whose loop serves all of them."""

import asyncio
import errno
import logging
import os
import socket
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Self

from facetdb.core.runners import Autocommit
from facetdb.core.security import logins
from facetdb.errors import CannotListen, InvalidArgument, UsageError
from facetdb.server.accepted import Accepted, Handshake, Site, drop_loiterers, spell_address
from facetdb.server.activity import Activity
from facetdb.server.connection import Connection
from facetdb.server.contract import Service
from facetdb.server.door import Arrival, Door, room
from facetdb.server.logs import event
from facetdb.server.scheduler import Scheduler
from facetdb.server.settings import Address, Settings, address_to_listen_on
from facetdb.server.tally import Tally

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

SERVICES: dict[str, Service] = {
    "redis": Service(
        "Redis", "redis://{address}", "rediss://{address}", "redis.session:RedisSession"
    ),
    "mongo": Service(
        "MongoDB",
        "mongodb://{address}",
        "mongodb://{address}/?tls=true",
        "mongo.session:MongoSession",
        has_monitors=True,
    ),
    "bolt": Service("Neo4j", "bolt://{address}", "bolt+s://{address}", "bolt.session:BoltSession"),
    "cql": Service(
        "Cassandra",
        "cassandra://{address}",
        "cassandra://{address}?ssl=true",
        "cql.session:CqlSession",
    ),
    "postgres": Service(
        "PostgreSQL",
        "postgresql://{user}{address}/facetdb",
        "postgresql://{user}{address}/facetdb?sslmode=verify-full",
        "postgres.session:PostgresSession",
        asks_for_tls=True,
    ),
    "http": Service("HTTP", "http://{address}", "https://{address}", ""),
}

_BACKLOG = 4096
_GRACE_SECONDS = 5.0
"""For how long a stopping server waits for jobs to end and for clients to read their replies."""
_LAST_SECONDS, _LOOK_SECONDS = 0.5, 0.002


class Server:
    """A running server; see `Database.serve`. Closing it leaves the database open."""

    def __init__(
        self,
        runner: Autocommit,
        host: str,
        named: Mapping[str, int | None],
        settings: Settings,
        private_network: bool,
    ) -> None:
        ports = {name: port for name, port in named.items() if port is not None}
        ports = ports or dict.fromkeys(SERVICES, 0)
        if runner.store.closed:
            raise UsageError("the database is closed")
        users = Autocommit(runner.store, runner.principal, nested=True).read(logins.are_needed)
        tls = settings.tls is not None
        address = address_to_listen_on(host, users=users, tls=tls, private_network=private_network)
        self._settings = replace(settings, name=settings.name_for(address))
        with ExitStack() as opened:
            self._sockets = {
                name: opened.enter_context(_listen(address, port, name))
                for name, port in ports.items()
            }
            opened.pop_all()
        self.ports: dict[str, int] = {
            name: each.getsockname()[1] for name, each in self._sockets.items()
        }
        self.urls = {
            name: (SERVICES[name].tls_url if tls else SERVICES[name].url).format(
                address=spell_address((self._settings.name, port)), user="" if users else "owner@"
            )
            for name, port in self.ports.items()
        }
        """What to give each protocol's clients, by names such as "redis"."""
        self._runner, self._room = runner, room()
        self._process = os.getpid()
        self._loop = new_event_loop()
        self._stop = asyncio.Event()
        self._closing = threading.Lock()
        self._connections: set[Accepted] = set()
        _running.add(self)
        self._thread = threading.Thread(target=self._run, name="facetdb-server", daemon=True)
        event(logging.INFO, "started", database=runner.store.name, host=str(address), **self.ports)
        self._thread.start()

    def __repr__(self) -> str:
        return f"<facetdb.Server {' '.join(self.urls.values())}>"

    @property
    def redis_url(self) -> str:
        return self._url("redis")

    @property
    def mongo_url(self) -> str:
        return self._url("mongo")

    @property
    def bolt_url(self) -> str:
        return self._url("bolt")

    @property
    def cql_address(self) -> tuple[str, int]:
        """The contact point and the port, since Cassandra's drivers take no URL."""
        self._url("cql")
        return self._settings.name, self.ports["cql"]

    @property
    def postgres_url(self) -> str:
        return self._url("postgres")

    @property
    def http_url(self) -> str:
        return self._url("http")

    def close(self) -> None:
        """Stop listening, answer what is running, and disconnect everyone. May be repeated."""
        if self._process == os.getpid():
            if self._closing.acquire(blocking=False):
                self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _url(self, name: str) -> str:
        if name not in self.urls:
            raise UsageError(
                f"{SERVICES[name].title} is not served: its port was not among those named"
            )
        return self.urls[name]

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._serve())
        finally:
            _running.discard(self)
            self._loop.close()
            event(logging.INFO, "stopped")

    async def _serve(self) -> None:
        loop, store = self._loop, self._runner.store
        connections, settings = self._connections, self._settings
        activity = Activity(connections, settings.slow_seconds, settings.log_literals)
        tallies = {name: Tally() for name in self.ports}
        scheduler = Scheduler(loop, self._runner, activity, tallies)
        self._site = site = Site(loop, store, scheduler, settings, connections, activity, tallies)
        door = Door(site, self._room)
        listeners = [
            await loop.create_server(partial(_arrive, door, name), sock=each, backlog=_BACKLOG)
            for name, each in self._sockets.items()
        ]
        watching = loop.create_task(drop_loiterers(site))
        await self._stop.wait()
        event(logging.INFO, "stopping", connections=len(connections))
        watching.cancel()
        self._sockets = {}
        for listener in listeners:
            listener.close()
        door.close()
        await self._let_go(_GRACE_SECONDS)
        scheduler.refuse_writes()
        while busy := [connection for connection in connections if connection.has_job]:
            for connection in busy:
                connection.interrupt()
            for request in activity.requests():
                request.cancel()
            await asyncio.sleep(_LOOK_SECONDS)
        await self._let_go(_LAST_SECONDS)
        for connection in list(connections):
            connection.drop()
        scheduler.close()
        await asyncio.sleep(_LOOK_SECONDS)

    async def _let_go(self, seconds: float) -> None:
        give_up = self._loop.time() + seconds
        while True:
            await asyncio.sleep(_LOOK_SECONDS)  # One that was just accepted may not be listed yet.
            if not self._connections or self._loop.time() > give_up:
                return
            for connection in list(self._connections):
                connection.stop()

    def _disown(self) -> None:
        """In a forked child, let go of the sockets, or the parent could never close them."""
        descriptors = [each.fileno() for each in self._sockets.values()]
        with open(os.devnull, "rb") as nothing:
            for number in (*descriptors, *(each.descriptor for each in self._connections)):
                if number >= 0:
                    os.dup2(nothing.fileno(), number, inheritable=False)


def _arrive(door: Door, name: str) -> Arrival:
    return Arrival(door, name, partial(_greet, door.site, name))


def _greet(site: Site, name: str) -> Accepted:
    site.tallies[name].accepted += 1
    if site.settings.tls is None or SERVICES[name].asks_for_tls:
        return _connection(site, name)
    return Handshake(site, name, partial(_connection, site, name))


def _connection(site: Site, name: str) -> Accepted:
    if name != "http":
        return Connection(site, name, SERVICES[name])
    from facetdb.server.http.connection import HttpConnection

    return HttpConnection(site)


_running: set[Server] = set()


def _after_fork_in_child() -> None:
    while _running:
        _running.pop()._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)


def _listen(address: Address, port: int, name: str) -> socket.socket:
    option = f"--{name}-port, or {name}_port in Python"
    if type(port) is not int or not 0 <= port <= 65_535:
        raise InvalidArgument(f"a port is a number from 0 to 65535, not {port!r} ({option})")
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        return socket.create_server((str(address), port), family=family, backlog=_BACKLOG)
    except OSError as error:
        taken = error.errno == errno.EADDRINUSE
        cause = "another program is using it" if taken else os.strerror(error.errno or 0).lower()
        raise CannotListen(
            f"cannot serve {SERVICES[name].title} on port {port} of {address}: {cause}. "
            f"Choose another port with {option}."
        ) from None
