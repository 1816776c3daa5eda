"""What a client can learn about the node and its schema: the system tables, and DESCRIBE.

Nothing here is stored. Each answer is made from the catalog, of what the principal may read.

    virtual     the system tables' definitions
    inventory   the keyspaces and tables that there are
    node        the record of system.local
    records     those of system_schema and system_virtual_schema
    statements  the CQL that would create each thing
    describing  DESCRIBE
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql.schema.keyspaces import SYSTEM as KEYSPACES
from facetdb.models.wide.cql.schema.tables import Table
from facetdb.models.wide.cql.system import records, virtual
from facetdb.models.wide.cql.system.describing import describe
from facetdb.models.wide.cql.system.node import Address, Record

__all__ = ["KEYSPACES", "Virtual", "describe", "find"]


class Virtual(NamedTuple):
    table: Table
    records: Callable[[Transaction, Address], Iterable[Record]]
    """In no order. They may be shared, so they must not be changed."""


def find(keyspace: str, name: str) -> Virtual | None:
    return _virtual(keyspace, name) if name in virtual.SHAPES.get(keyspace, ()) else None


@cache
def _virtual(keyspace: str, name: str) -> Virtual:
    return Virtual(virtual.table(keyspace, name), records.source(keyspace, name))
