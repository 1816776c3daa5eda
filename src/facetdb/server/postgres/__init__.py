"""PostgreSQL's protocol, version 3.0."""

from facetdb.core.store import Store
from facetdb.server.contract import Peer, Service, Session


def _session(store: Store, peer: Peer) -> Session:
    from facetdb.server.postgres.session import PostgresSession

    return PostgresSession(store, peer)


SERVICE = Service("PostgreSQL", "postgresql://owner@{address}/facetdb", _session)
