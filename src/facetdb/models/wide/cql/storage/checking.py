"""Verifying a table against the invariants in `layout`."""

from __future__ import annotations

from collections.abc import Iterator

from facetdb.core import expiry
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import prefix_end
from facetdb.models.wide.cql.schema.tables import Table
from facetdb.models.wide.cql.storage import cells, layout, rows
from facetdb.models.wide.cql.storage.indexing import StoredRows
from facetdb.models.wide.cql.storage.writer import cuts_of


def faults(txn: Transaction, table: Table) -> Iterator[str]:
    own = layout.spaces(table)
    yield from table.container.derived(StoredRows).check(txn)
    for prefix in own.rows, own.graves:
        for key, stored in txn.scan(prefix, prefix_end(prefix)):
            for fault in _of_row(txn, table, key, rows.decode(stored)):
                yield f"the row {key.hex():.120} {fault}"
    for key, stored in txn.scan(own.cuts, prefix_end(own.cuts)):
        head = key[: layout.partition_end(key)]
        if key == head:
            newest = max((timestamp for _, _, timestamp in cuts_of(txn, head)), default=None)
            if newest is None or newest > rows.decode(stored)[0]:
                yield f"the partition {key.hex():.120} is wrong about its range deletions"
        elif txn.get(head) is None:
            yield f"the range deletion {key.hex():.120} is not known to its partition"
        elif not expiry.is_scheduled(txn, key, rows.decode(stored)[1] * 1000):
            yield f"the range deletion {key.hex():.120} will never be purged"


def _of_row(txn: Transaction, table: Table, key: bytes, row: rows.Row) -> Iterator[str]:
    own, place = layout.spaces(table), key[SPACE_BYTES:]
    live = cells.load(table, row, 0).before is not None
    if layout.place_of(table, row) != place:
        yield "is not where its key belongs"
    if not all(expiry.is_scheduled(txn, key, due * 1000) for due in cells.dues(table, row)):
        yield "will never be reclaimed"
    if key.startswith(own.graves):
        if live or txn.get(own.rows + place) is not None:
            yield "is both deleted and live"
    elif not (live or table.has_gaps):
        yield "has nothing live"
    for column in table.others:
        if column.slot < len(row) and row[column.slot] is not None:
            column.type.decode(column.type.encode(row[column.slot]))
