"""Where on a ring a bucket lies: the `ring` of its definition."""

from __future__ import annotations

from typing import Any, NamedTuple

from facetdb.core.catalog import Container
from facetdb.models.buckets import definition as definitions
from facetdb.models.buckets.ring import address as addresses
from facetdb.models.buckets.ring.address import Address
from facetdb.models.buckets.ring.quorums import Quorum, Replication


class Placement(NamedTuple):
    address: Address
    keyspace: str
    table: str
    """Both names have only letters, digits and underscores."""
    n: Replication
    r: Quorum
    w: Quorum
    home: bytes | None
    """If the keyspace is private, what tells the database that made it from its copies."""

    def __str__(self) -> str:
        return f"{self.address}/{self.keyspace}"

    @property
    def qualified(self) -> str:
        return f'"{self.keyspace}"."{self.table}"'

    def dump(self) -> dict[str, Any]:
        return self._asdict() | {"address": self.address.dump()}


def of(bucket: Container) -> Placement:
    return bucket.derived(_load)


def _load(bucket: Container) -> Placement:
    ring = definitions.of(bucket).ring
    assert ring is not None
    return Placement(**{**ring, "address": addresses.load(ring["address"])})
