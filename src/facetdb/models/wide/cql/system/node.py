"""The one node that a client sees. Copies are the engine's business, so it owns the whole ring."""

from __future__ import annotations

from collections.abc import Iterator
from ipaddress import ip_address
from typing import Any

from facetdb.core import values
from facetdb.core.catalog import Container
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.schema.tuning import DATA_CENTER
from facetdb.models.wide.cql.system import inventory
from facetdb.models.wide.cql.system.virtual import named_id

Address = tuple[str, int]
Record = dict[str, Any]

CLUSTER = "FacetDB"
RELEASE = "5.0.8"
CQL_VERSION = "3.4.7"
PARTITIONER = "Murmur3Partitioner"
TOKEN = "0"
LOOPBACK = "127.0.0.1"
GOSSIP_PORT = 7000
"""Cassandra's usual one. Nothing listens there, but drivers tell nodes apart by it."""


def local(txn: Transaction, address: Address) -> Iterator[Record]:
    host, port = address
    try:
        packed = ip_address(host).packed
    except ValueError:
        packed = ip_address(LOOPBACK).packed
    yield {
        "key": "local",
        "bootstrapped": "COMPLETED",
        **dict.fromkeys(("broadcast_address", "listen_address", "rpc_address"), packed),
        **dict.fromkeys(("broadcast_port", "listen_port"), GOSSIP_PORT),
        "cluster_name": CLUSTER,
        "cql_version": CQL_VERSION,
        "data_center": DATA_CENTER,
        "gossip_generation": 1,
        "host_id": named_id(CLUSTER.encode()),
        "native_protocol_version": "4",
        "partitioner": f"org.apache.cassandra.dht.{PARTITIONER}",
        "rack": "rack1",
        "release_version": RELEASE,
        "rpc_port": port,
        "schema_version": _schema_version(txn),
        "tokens": (TOKEN,),
    }


def _schema_version(txn: Transaction) -> bytes:
    """A digest of the schema, so that every process gives the same, and other models' DDL only
    changes it by making or removing a keyspace."""
    schema = [
        [
            keyspace.name,
            keyspace.replication,
            keyspace.durable_writes,
            keyspace.stored.get("types", {}),
            [table.container.derived(_digest) for table in tables],
        ]
        for keyspace, tables in inventory.of_users(txn)
    ]
    return named_id(values.encode(schema))


def _digest(table: Container) -> bytes:
    indexes = [[each.name, each.fields, each.options] for each in table.indexes]
    return named_id(values.encode([table.name, table.definition, indexes]))
