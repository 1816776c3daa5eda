"""Sessions of cassandra-driver: one for each process and ring, opened when first needed.

The driver finds the nodes, learns which are up, and sends a request to a replica of its key. Every
request that is prepared here is idempotent, so it goes on to the next node if one fails it or is
slow, always at the level that was asked for.

Among the models, only this module and `faults` import the driver.
"""

from __future__ import annotations

import os
import socket
import ssl
import sys
import threading
import time
from contextlib import suppress
from copy import copy
from typing import Any

from facetdb.core.store import Store
from facetdb.errors import Error, InvalidArgument, UsageError
from facetdb.models.buckets.ring import faults
from facetdb.models.buckets.ring.address import Address

# isort: split
# By now `faults` has named the extra, if the driver is missing.
from cassandra import cluster as clusters
from cassandra import policies, query
from cassandra.auth import PlainTextAuthProvider

SCHEMA_SECONDS = 60.0

_CONNECT_SECONDS = 5.0
_FAILED_SECONDS = 0.5
"""For so long after an attempt to connect has failed, callers share its error."""
_SLOW_SECONDS = 0.5
"""A coordinator that has been silent for so long is joined by another."""
_SILENT_SECONDS = 10
"""And after so long it is asked for a heartbeat, without which it counts as down."""
_PROTOCOL = 5


class Connections:
    """Ask for it with `store.owned(Connections)`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._made: dict[tuple[object, Address], Connection] = {}

    def to(self, address: Address) -> Connection:
        if self._store.closed:
            raise _closed()
        key = self._store.process, address
        return self._made.get(key) or self._made.setdefault(key, Connection(address))

    def close(self) -> None:
        for (process, _), connection in list(self._made.items()):
            if process is self._store.process:
                connection.close()


class Connection:
    """Threads may share it. Its requests raise the driver's errors, which `faults` translates."""

    def __init__(
        self, address: Address, *, thorough: bool = False, protocol: int = _PROTOCOL
    ) -> None:
        """A `thorough` one has tried every node before it is used."""
        self.address, self._thorough, self._protocol = address, thorough, protocol
        self._session: Any = None
        self._prepared: dict[str, Any] = {}
        self._lock, self._is_closed = threading.Lock(), False
        self._failure: tuple[float, Error] | None = None

    @property
    def session(self) -> Any:
        return self._session or self._connect()

    def bound(self, text: str, values: tuple[Any, ...], level: int, page: int | None = None) -> Any:
        statement = (self._prepared.get(text) or self._prepare(text)).bind(values)
        statement.consistency_level, statement.fetch_size = level, page
        return statement

    def together(self, statements: list[Any], level: int) -> Any:
        """Writes to one partition, which each replica applies as one."""
        if len(statements) == 1:
            return statements[0]
        batch = query.BatchStatement(query.BatchType.UNLOGGED, consistency_level=level)
        batch.is_idempotent = True
        for each in statements:
            batch.add(each)
        return batch

    def run(self, statement: Any, seconds: float | None = None, resume: bytes | None = None) -> Any:
        """One page of the result. `resume` is the `paging_state` of the page before."""
        execute, seconds = self.session.execute, seconds or self.address.timeout
        try:
            return execute(statement, timeout=seconds, paging_state=resume)
        except clusters.NoHostAvailable as error:
            # The driver gives up when its last node fails, even if a slow one has yet to answer.
            if faults.verdict(error) is not None:
                raise
        return execute(statement, timeout=seconds, paging_state=resume)

    def define(self, texts: list[str]) -> None:
        """Change the schema through one node, since two that made one table would disagree."""
        host = None
        for text in texts:
            statement = query.SimpleStatement(text, policies.FallthroughRetryPolicy())
            seconds = max(SCHEMA_SECONDS, self.address.timeout)
            done = self.session.execute(statement, timeout=seconds, host=host)
            host = done.response_future.coordinator_host

    def close(self) -> None:
        self._is_closed = True
        with self._lock:
            session, self._session, self._prepared = self._session, None, {}
        if session is not None:
            session.cluster.shutdown()
            _open.discard(session)

    def _prepare(self, text: str) -> Any:
        try:
            prepared = self.session.prepare(text)
        except faults.SILENCE:  # The next node is asked then.
            prepared = self.session.prepare(text)
        prepared.is_idempotent = True
        self._prepared[text] = prepared
        return prepared

    def _connect(self) -> Any:
        with self._lock:
            if self._is_closed:
                raise _closed()
            if self._session is not None:
                return self._session
            if self._failure is None or time.monotonic() > self._failure[0]:
                try:
                    self._session = _session(self.address, self._thorough, self._protocol)
                    return self._session
                except faults.FAILURES as error:
                    failure = faults.unconnected(error, self.address)
                    self._failure = time.monotonic() + _FAILED_SECONDS, failure
            raise copy(self._failure[1])


class _PassOver(policies.RetryPolicy):  # type: ignore[misc]
    """A coordinator may be cut off from replicas that the next can reach."""

    def on_read_timeout(self, *_: Any, retry_num: int, **__: Any) -> tuple[int, None]:
        return (self.RETHROW if retry_num else self.RETRY_NEXT_HOST), None

    on_write_timeout = on_read_timeout

    def on_unavailable(self, *_: Any, retry_num: int, **__: Any) -> tuple[int, None]:
        return (self.RETHROW if retry_num > 3 else self.RETRY_NEXT_HOST), None

    on_request_error = on_unavailable


def _session(address: Address, thorough: bool, protocol: int) -> Any:
    profile = clusters.ExecutionProfile(
        policies.TokenAwarePolicy(_coordinators(address)),
        _PassOver(),
        request_timeout=address.timeout,
        row_factory=query.tuple_factory,
        speculative_execution_policy=policies.ConstantSpeculativeExecutionPolicy(_SLOW_SECONDS, 2),
    )
    login = address.user and PlainTextAuthProvider(address.user, address.secret())
    cluster = clusters.Cluster(
        list(address.hosts),
        address.hosts[0][1],
        auth_provider=login,
        ssl_context=_encryption(address) if address.tls else None,
        ssl_options={"server_hostname": address.tls_name} if address.tls_name else None,
        execution_profiles={clusters.EXEC_PROFILE_DEFAULT: profile},
        protocol_version=protocol,
        connect_timeout=min(_CONNECT_SECONDS, address.timeout),
        control_connection_timeout=address.timeout,
        reconnection_policy=policies.ExponentialReconnectionPolicy(0.25, 4, None),
        idle_heartbeat_interval=_SILENT_SECONDS,
        idle_heartbeat_timeout=max(_SILENT_SECONDS, address.timeout),
        prepare_on_all_hosts=False,  # Which would wait for one that hangs.
        monitor_reporting_enabled=False,
    )
    try:
        session = cluster.connect(wait_for_all_pools=thorough)
    except BaseException as error:
        centres = {host.datacenter for host in cluster.metadata.all_hosts()} - {None}
        cluster.shutdown()
        if isinstance(error, Exception) and centres and address.local_dc() not in (None, *centres):
            raise faults.no_such_centre(address.local_dc(), centres) from None
        raise
    session.use_client_timestamp = False
    _open.add(session)
    return session


def _coordinators(address: Address) -> Any:
    """With a data centre named, no other is used: `local_quorum` would change its meaning."""
    dc = address.local_dc()
    policy = policies.DCAwareRoundRobinPolicy(dc) if dc else policies.RoundRobinPolicy()
    if not address.only_listed:
        return policy
    listed: set[object] = set()
    for host, port in address.hosts:
        with suppress(OSError):
            listed.update(found[4][:2] for found in socket.getaddrinfo(host, port))
    return policies.HostFilterPolicy(policy, lambda host: host.endpoint.resolve() in listed)


def _encryption(address: Address) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=address.tls_ca)
        if address.tls_cert:
            context.load_cert_chain(address.tls_cert, address.tls_key, password="")
    except OSError as error:
        files = ", ".join(filter(None, (address.tls_ca, address.tls_cert, address.tls_key)))
        raise InvalidArgument(f"cannot load the ring's TLS files ({files}): {error}") from None
    return context


def _closed() -> UsageError:
    return UsageError("the database is closed")


_open: set[Any] = set()
_inherited: list[object] = []


def _after_fork_in_child() -> None:
    """Set the parent's sessions and event loop aside, never to be used, closed or collected.

    The driver would close them, at exit or at the next connection, under locks that the parent's
    threads may have held at the fork.
    """
    reactor = sys.modules[clusters.Cluster.connection_class.__module__]
    if _open and getattr(reactor, "_global_loop", None) is not None:
        _inherited.extend([reactor._global_loop, getattr(reactor, "_dispatcher_map", None)])
        vars(reactor).update(_global_loop=None, _dispatcher_map={})
    while _open:
        _inherited.append(session := _open.pop())
        session.is_shutdown = session.cluster.is_shutdown = True
        session._lock = session.cluster._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
