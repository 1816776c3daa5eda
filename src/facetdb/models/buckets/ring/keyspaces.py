"""Making a bucket's keyspace and table, or attaching to those that exist."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import Any

from facetdb.core.catalog import MAIN
from facetdb.core.columns import literal
from facetdb.errors import InvalidArgument, NotFound, Unsupported
from facetdb.models.buckets.ring import faults, quorums
from facetdb.models.buckets.ring.connections import Connection
from facetdb.models.buckets.ring.placement import Placement
from facetdb.models.buckets.ring.quorums import Replication

USUAL_N = 3

_COLUMNS = {
    ("key", "partition_key", "text"),
    ("lane", "clustering", "bigint"),
    ("version", "regular", "blob"),
}
_TABLE = """CREATE TABLE IF NOT EXISTS {} (key text, lane bigint, version blob,
    PRIMARY KEY (key, lane)) WITH speculative_retry = 'MIN(99p,50ms)'
    AND comment = 'A FacetDB bucket. Timestamps are version numbers; write only through FacetDB.'"""
"""A read turns to a further replica within 50 ms, long before a dead one is known as such."""


def private_name(table: str) -> str:
    return f"facetdb_{table[:24]}_{os.urandom(7).hex()}"


def table_name(namespace: str, name: str) -> str:
    """The same in every database, so that those which name one keyspace share the bucket."""
    namespace, name = namespace.casefold(), name.casefold()
    if namespace == MAIN and re.fullmatch(r"\w{1,48}", name, re.A):
        return name
    digest = blake2b(f"{namespace}\0{name}".encode(), digest_size=8).hexdigest()
    return f"{re.sub(r'[^a-z0-9]+', '_', f'{namespace}_{name}')[:30]}_{digest}"


def replication(connection: Connection, keyspace: str, n: Replication | None) -> Replication:
    """That of the keyspace if it exists, which `n` must then agree with; or what to give it."""
    with faults.translated("describe itself"):
        metadata, held = connection.session.cluster.metadata, _held(connection, keyspace)
    if not metadata.partitioner.endswith(".Murmur3Partitioner"):
        raise Unsupported(f"a bucket needs Murmur3Partitioner, not {metadata.partitioner}")
    nodes = Counter(host.datacenter for host in metadata.all_hosts() if host.datacenter)
    dc = connection.address.local_dc()
    if dc is not None and dc not in nodes:
        raise faults.no_such_centre(dc, nodes)
    if held is None:
        held = _spread(n or USUAL_N, nodes, dc)
    elif n is not None and not _agrees(n, held):
        raise InvalidArgument(
            f"the keyspace {keyspace} has n={held}, not n={n}. It was left as it is; "
            "give that n or none, or name another keyspace."
        )
    if dc is not None and not isinstance(held, int) and dc not in held:
        raise InvalidArgument(f"n={held} puts no replica in {dc}, the data centre in the URL")
    return held


def create(connection: Connection, placement: Placement) -> None:
    """Whatever exists is kept, and needs no right to create it."""
    keyspace, n = placement.keyspace, placement.n
    with faults.translated(f"create the table {placement.qualified}"):
        texts = [] if _columns(connection, placement) else [_TABLE.format(placement.qualified)]
        if not isinstance(n, int) and _held(connection, keyspace) is None:
            counts = "".join(f", {literal(dc)}: {count}" for dc, count in n.items())
            strategy = f"replication = {{'class': 'NetworkTopologyStrategy'{counts}}}"
            texts.insert(0, f'CREATE KEYSPACE IF NOT EXISTS "{keyspace}" WITH {strategy}')
        connection.define(texts)
    for fault in differences(connection, placement):
        raise InvalidArgument(f"{fault}. It was left as it is; name another keyspace.")


def drop(connection: Connection, placement: Placement) -> None:
    assert placement.home is not None, "a keyspace that was named is not ours to drop"
    with faults.translated(f"drop the keyspace {placement.keyspace}"):
        connection.define([f'DROP KEYSPACE IF EXISTS "{placement.keyspace}"'])


def differences(connection: Connection, placement: Placement) -> Iterator[str]:
    """How the ring's schema departs from what the bucket counts on."""
    with faults.translated("describe itself"):
        held, columns = _held(connection, placement.keyspace), _columns(connection, placement)
    if held is None or not columns:
        yield f"the ring has no table {placement.qualified}"
    elif columns != _COLUMNS:
        yield f"the table {placement.qualified} does not have the columns of a bucket"
    elif held != placement.n:
        yield f"the keyspace {placement.keyspace} now has n={held}, and the bucket n={placement.n}"


def grace(connection: Connection, placement: Placement) -> int:
    """The seconds for which Cassandra keeps the table's tombstones."""
    for (seconds,) in _about_table(connection, placement, "gc_grace_seconds", "tables"):
        return int(seconds)
    raise NotFound(f"the table {placement.qualified} is gone from the ring")


def _spread(n: Replication, nodes: Mapping[str, int], dc: str | None) -> dict[str, int]:
    if isinstance(n, int):
        if dc is None and len(nodes) > 1:
            raise InvalidArgument(
                "the ring has several data centres; say how many replicas each is to hold, as in "
                f"n={ {name: min(n, count) for name, count in sorted(nodes.items())} }"
            )
        n = {dc or next(iter(nodes)): n}
    for name, count in n.items():
        if name not in nodes:
            raise faults.no_such_centre(name, nodes)
        if count > nodes[name]:
            said = f"n={count} needs as many nodes in {name}, which has {nodes[name]}"
            raise InvalidArgument(f"{said}; give a lower n")
    return dict(n)


def _agrees(n: Replication, held: Replication) -> bool:
    if isinstance(n, int) and not isinstance(held, int):
        return list(held.values()) == [n]
    return n == held


def _held(connection: Connection, keyspace: str) -> Replication | None:
    text = "SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = ?"
    for (stored,) in connection.run(connection.bound(text, (keyspace,), quorums.LEVELS["one"])):
        counts = dict(stored)
        kind = counts.pop("class").rpartition(".")[2]
        if re.fullmatch(r"system(_(auth|distributed|traces))?", keyspace):
            raise InvalidArgument(f"the keyspace {keyspace} is Cassandra's own; name another")
        if all(count.isdigit() for count in counts.values()):
            if kind == "SimpleStrategy":
                return int(counts["replication_factor"])
            if kind == "NetworkTopologyStrategy":
                return {dc: int(count) for dc, count in counts.items() if int(count)}
        raise Unsupported(f"a bucket cannot lie in {keyspace}, which has {kind} with {counts}")
    return None


def _columns(connection: Connection, placement: Placement) -> set[tuple[str, ...]]:
    return set(_about_table(connection, placement, "column_name, kind, type", "columns"))


def _about_table(connection: Connection, placement: Placement, what: str, where: str) -> Any:
    text = f"SELECT {what} FROM system_schema.{where} WHERE keyspace_name = ? AND table_name = ?"
    names = placement.keyspace, placement.table
    return connection.run(connection.bound(text, names, quorums.LEVELS["one"]))
