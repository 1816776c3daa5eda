"""UPDATE and DELETE: each file that has a row to change is written again, beneath any veil."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument, Unsupported
from facetdb.models.warehouse import folders, names, partitions, writing
from facetdb.models.warehouse import table as tables
from facetdb.models.warehouse.formats.blocks import GARBLED, UNPARSED
from facetdb.models.warehouse.reading import PLACE, PLACE_BITS, Scan
from facetdb.models.warehouse.table import HiveTable, Split


def check(txn: Transaction, table: HiveTable, assigned: Sequence[str] | None) -> None:
    """`assigned` is None for a DELETE."""
    definition, veil = table.definition, table.veil
    if definition.external:
        said = f"UPDATE and DELETE change managed tables, and {table} is external"
        raise Unsupported(f"{said}; use INSERT OVERWRITE").coded("42809")
    placing = {column.name for column in definition.partitioned}
    placing.update(definition.buckets.columns if definition.buckets else ())
    for name in (name for name in assigned or () if name in placing):
        said = f"{name} decides where a row of {table} lies, and cannot be updated"
        raise Unsupported(f"{said}; INSERT the new rows and DELETE the old")
    if veil is not None and assigned is None and veil.columns:
        raise veil.refusal(txn, "deleting a row would destroy its hidden columns")
    for name in (name for name in assigned or () if veil and name in veil.columns):
        assert veil is not None
        raise veil.refusal(txn, f"the write sets {name}, which is hidden from you")


def rewrite(
    txn: Transaction,
    table: HiveTable,
    splits: Sequence[Split],
    changes: Iterable[pa.Table],
    assigned: Sequence[str] | None,
) -> int:
    """Each change is a row's `PLACE` among the splits, and then its new values, in that order.

    Returns how many rows were changed. Of several changes to one row, the first counts.
    """
    waiting, count = _Waiting(changes), 0
    while (first := waiting.first()) is not None:
        number = first >> PLACE_BITS
        count += _rewrite(txn, table, splits[number], number, waiting, assigned)
    return count


class _Waiting:
    def __init__(self, changes: Iterable[pa.Table]) -> None:
        self._rest: Iterator[pa.Table] = filter(len, changes)
        self._next = next(self._rest, None)

    def first(self) -> int | None:
        return None if self._next is None else int(self._next[0][0].as_py())

    def before(self, end: int) -> pa.Table | None:
        taken = []
        while self._next is not None and self._next[0][0].as_py() < end:
            count = int(np.searchsorted(self._next[0].to_numpy(), end))
            taken.append(self._next.slice(0, count))
            self._next = self._next.slice(count) or next(self._rest, None)
        if not taken:
            return None
        whole = pa.concat_tables(taken)
        return whole.take(np.unique(whole[0].to_numpy(), return_index=True)[1])


def _rewrite(
    txn: Transaction,
    table: HiveTable,
    split: Split,
    number: int,
    waiting: _Waiting,
    assigned: Sequence[str] | None,
) -> int:
    definition, root = table.definition, partitions.root(table.container, split.partition)
    scan = Scan(txn.store, tables.of(table.container.whole), [split])
    draft, start, changed, kept = writing.Draft(txn, root, definition), number << PLACE_BITS, 0, 0
    with draft.guarded():
        for rows in scan.read([column.name for column in table.columns]):
            txn.spend(len(rows))
            changes, first = waiting.before(start + len(rows)), start
            start += len(rows)
            if changes is not None:
                changed += len(changes)
                rows = _changed(txn, table, rows, changes[0].to_numpy() - first, changes, assigned)
            draft.write(rows.select(range(len(definition.stored))))
            kept += len(rows)
        if scan.faulty(UNPARSED | GARBLED):
            raise table.veil.collision(txn) if table.veil else _unreadable(table)
    draft.close()
    assert waiting.before((number + 1) << PLACE_BITS) is None, f"no row has that {PLACE}"
    folders.remove(txn, root, [split.file])
    if kept:
        name = names.renewed(definition, split.file.location)
        folders.add(txn, f"{split.partition.folder}/{name}", draft.aside, vital=True)
    return changed


def _changed(
    txn: Transaction,
    table: HiveTable,
    rows: pa.Table,
    where: np.ndarray,
    changes: pa.Table,
    assigned: Sequence[str] | None,
) -> pa.Table:
    order = np.arange(len(rows))
    if assigned is None:
        return rows.take(np.delete(order, where))
    new = writing.fitted(changes.remove_column(0), [table.column(name) for name in assigned])
    order[where] = np.arange(len(rows), len(rows) + len(where))
    for name in assigned:
        values = pa.chunked_array([*rows[name].chunks, *new[name].chunks]).take(order)
        rows = rows.set_column(rows.column_names.index(name), name, values)
    if table.veil is not None:
        table.veil.check_rows(txn, rows.take(where))
    return rows


def _unreadable(table: HiveTable) -> InvalidArgument:
    return InvalidArgument(
        f"a file of {table} has rows that do not parse, whose text would be lost if it were "
        "written again. To accept that, INSERT OVERWRITE the table with its own rows first."
    )
