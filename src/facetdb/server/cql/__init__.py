"""Cassandra's native protocol, in version 4."""

from facetdb.core.store import Store
from facetdb.server.contract import Peer, Service, Session


def _session(store: Store, peer: Peer) -> Session:
    from facetdb.server.cql.session import CqlSession

    return CqlSession(store, peer)


SERVICE = Service("Cassandra", "cassandra://{address}", _session)
