"""A ring's nodes, and what each holds of a bucket, as the driver's metadata has them."""

from __future__ import annotations

from collections import Counter
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from facetdb.errors import NotFound
from facetdb.models.buckets.ring.address import spelled
from facetdb.models.buckets.ring.connections import Connection
from facetdb.models.buckets.ring.placement import Placement
from facetdb.models.buckets.ring.quorums import Quorum, Replication

_TOKENS = 1 << 64


class Node(NamedTuple):
    address: str
    state: str
    """Whether this client finds it "up" or "down". It is "unlisted" if the URL rules it out."""
    dc: str
    rack: str
    tokens: int
    share: float
    """The part of all keys of which it is a replica. The shares add up to N."""


class Layout(NamedTuple):
    url: str
    """With the keyspace, and without log-in or options."""
    table: str
    n: Replication
    r: Quorum
    w: Quorum
    nodes: list[Node]
    replicas: list[str]
    """The addresses of the nodes that hold the key, if one was given."""


def describe(placement: Placement, key: str | None) -> Layout:
    """It connects anew, and to every data centre, so that nothing that it tells is old."""
    address, keyspace = replace(placement.address, dc=None, dc_env=None), placement.keyspace
    with closing(Connection(address, thorough=True)) as connection:
        session = connection.session
        metadata, reached = session.cluster.metadata, session.get_pool_state()
        if keyspace not in metadata.keyspaces:
            raise NotFound(f"the keyspace {keyspace} is gone from the ring {address}")
        is_listed = session.cluster.profile_manager.distance
        owners, shares = metadata.token_map.token_to_host_owner, _shares(metadata, keyspace)
        tokens = Counter(owners.values())
        nodes = [
            Node(
                _address(host),
                "up" if host in reached else "down" if is_listed(host) >= 0 else "unlisted",
                host.datacenter,
                host.rack,
                count,
                shares[host] / _TOKENS,
            )
            for host, count in tokens.items()
        ]
        replicas = [] if key is None else metadata.get_replicas(keyspace, key.encode())
    nodes.sort(key=lambda node: (node.dc, node.address))
    _, _, table, n, r, w, _ = placement
    return Layout(str(placement), table, n, r, w, nodes, list(map(_address, replicas)))


def _shares(metadata: Any, keyspace: str) -> Counter[Any]:
    """A token's replicas hold the keys from the token before it."""
    ring, shares = metadata.token_map.ring, Counter[Any]()
    for before, token in zip([ring[-1], *ring], ring, strict=False):
        for host in metadata.token_map.get_replicas(keyspace, token):
            shares[host] += (token.value - before.value) % _TOKENS or _TOKENS
    return shares


def _address(host: Any) -> str:
    return spelled(host.endpoint.address, host.endpoint.port)
