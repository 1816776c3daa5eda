"""The system tables' definitions. Their columns are those of Cassandra 5.0.

They are built without the parser, since a driver reads them before it does anything else.
"""

from __future__ import annotations

import hashlib
import uuid
from functools import cache
from typing import Any, NamedTuple

from facetdb.core.catalog import Container
from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.schema import tables
from facetdb.models.wide.cql.schema.keyspaces import VIRTUAL
from facetdb.models.wide.cql.schema.tables import Table
from facetdb.models.wide.cql.types import BLOB, BOOLEAN, TEXT, UUID


class Shape(NamedTuple):
    """A column is `name:type`, or just its name if it is text."""

    comment: str
    key: str
    """The first column is the partition key, and the rest are clustering columns."""
    others: str = ""


_TYPES = types.SCALARS | {
    "texts": types.list_of(TEXT, True),
    "booleans": types.list_of(BOOLEAN, True),
    "flags": types.set_of(TEXT, True),
    "settings": types.map_of(TEXT, TEXT, True),
    "blobs": types.map_of(TEXT, BLOB, True),
    "tokens": types.set_of(TEXT, False),
    "positions": types.map_of(UUID, BLOB, False),
}
_NODE = "data_center host_id:uuid rack release_version schema_version:uuid tokens:tokens"
_SIZES = "mean_partition_size:bigint partitions_count:bigint"
_OF_TABLE = "keyspace_name table_name"
_OF_COLUMN = f"{_OF_TABLE} column_name"
_COLUMN = "clustering_order column_name_bytes:blob kind position:int type"
_OPTIONS = """additional_write_policy allow_auto_snapshot:boolean bloom_filter_fp_chance:double
    caching:settings cdc:boolean comment compaction:settings compression:settings
    crc_check_chance:double dclocal_read_repair_chance:double default_time_to_live:int
    extensions:blobs gc_grace_seconds:int id:uuid incremental_backups:boolean max_index_interval:int
    memtable memtable_flush_period_in_ms:int min_index_interval:int read_repair
    read_repair_chance:double speculative_retry"""
_EMPTY = "always empty"

SHAPES = {
    "system": {
        "local": Shape(
            "this node, which owns the whole ring",
            "key",
            f"""{_NODE} bootstrapped broadcast_address:inet broadcast_port:int cluster_name
            cql_version gossip_generation:int listen_address:inet listen_port:int
            native_protocol_version partitioner rpc_address:inet rpc_port:int
            truncated_at:positions""",
        ),
        "peers": Shape(_EMPTY, "peer:inet", f"{_NODE} preferred_ip:inet rpc_address:inet"),
        "peers_v2": Shape(
            _EMPTY,
            "peer:inet peer_port:int",
            f"{_NODE} native_address:inet native_port:int preferred_ip:inet preferred_port:int",
        ),
        "size_estimates": Shape(_EMPTY, f"{_OF_TABLE} range_start range_end", _SIZES),
        "table_estimates": Shape(_EMPTY, f"{_OF_TABLE} range_type range_start range_end", _SIZES),
    },
    "system_schema": {
        "aggregates": Shape(
            _EMPTY,
            "keyspace_name aggregate_name argument_types:texts",
            "final_func initcond return_type state_func state_type",
        ),
        "column_masks": Shape(
            _EMPTY,
            _OF_COLUMN,
            """function_argument_nulls:booleans function_argument_types:texts
            function_argument_values:texts function_keyspace function_name""",
        ),
        "columns": Shape("the columns of each table", _OF_COLUMN, _COLUMN),
        "dropped_columns": Shape(
            "the columns that each table once had", _OF_COLUMN, "dropped_time:timestamp kind type"
        ),
        "functions": Shape(
            _EMPTY,
            "keyspace_name function_name argument_types:texts",
            "argument_names:texts body called_on_null_input:boolean language return_type",
        ),
        "indexes": Shape(
            "the indexes of each table", f"{_OF_TABLE} index_name", "kind options:settings"
        ),
        "keyspaces": Shape(
            "every keyspace", "keyspace_name", "durable_writes:boolean replication:settings"
        ),
        "tables": Shape("the tables of each keyspace", _OF_TABLE, f"{_OPTIONS} flags:flags"),
        "triggers": Shape(_EMPTY, f"{_OF_TABLE} trigger_name", "options:settings"),
        "types": Shape(
            "the user types of each keyspace",
            "keyspace_name type_name",
            "field_names:texts field_types:texts",
        ),
        "views": Shape(
            _EMPTY,
            "keyspace_name view_name",
            f"""{_OPTIONS} base_table_id:uuid base_table_name include_all_columns:boolean
            where_clause""",
        ),
    },
    VIRTUAL: {
        "columns": Shape("the columns of each virtual table", _OF_COLUMN, _COLUMN),
        "keyspaces": Shape("every virtual keyspace", "keyspace_name"),
        "tables": Shape("the tables of each virtual keyspace", _OF_TABLE, "comment"),
    },
}


@cache
def table(keyspace: str, name: str) -> Table:
    comment, key, others = SHAPES[keyspace][name]
    partition, *clustering = key.split()
    definition = {
        "id": named_id(f"{keyspace}{name}".encode()),
        "columns": [
            _column(partition, "partition_key"),
            *(_column(each, "clustering") for each in clustering),
            *(_column(each, "regular") for each in others.split()),
        ],
        "dropped": [],
        "options": {"comment": comment},
    }
    return tables.of(Container(0, keyspace, name, tables.MODEL, definition))


def named_id(name: bytes) -> bytes:
    """A UUID of version 3, made as Java makes it."""
    return uuid.UUID(bytes=hashlib.md5(name, usedforsecurity=False).digest(), version=3).bytes


def _column(written: str, kind: tables.Kind) -> list[Any]:
    name, _, type = written.partition(":")
    return [name, _TYPES[type or "text"].dump(), kind, False]
