"""Applying writes. One statement is a batch of one.

The statements of a batch share a timestamp, and each sees its rows as they were before the batch.
Every batch is atomic and isolated, whether or not it is LOGGED.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

from facetdb.core.access import SELECT
from facetdb.core.security import gate
from facetdb.core.transaction import Transaction
from facetdb.models.wide.cql import types
from facetdb.models.wide.cql.errors import Invalid
from facetdb.models.wide.cql.results import Page
from facetdb.models.wide.cql.run import UNSET, Heading, Run
from facetdb.models.wide.cql.running import guarding
from facetdb.models.wide.cql.running.changes import ChangePlan, Write
from facetdb.models.wide.cql.running.conditions import Condition
from facetdb.models.wide.cql.running.operations import Moment, Operation
from facetdb.models.wide.cql.schema.tables import Column, Table
from facetdb.models.wide.cql.storage import layout
from facetdb.models.wide.cql.storage.cells import Cells
from facetdb.models.wide.cql.storage.reader import Reader
from facetdb.models.wide.cql.storage.rows import Row, is_marked, with_static
from facetdb.models.wide.cql.storage.writer import Place, Writer
from facetdb.models.wide.cql.syntax.tree import BatchKind


def check(kind: BatchKind, plans: Sequence[ChangePlan], timed: bool) -> None:
    """Refuse statements that cannot share a batch. It is `timed` if it has a TIMESTAMP."""
    counting = {plan.table.counts for plan in plans}
    conditional = any(plan.conditional for plan in plans)
    if len(counting) > 1 or (counting and kind == ("LOGGED" if True in counting else "COUNTER")):
        raise Invalid("counters are changed in a COUNTER batch, which changes nothing else")
    if timed and (conditional or kind == "COUNTER" or True in counting):
        raise Invalid("a batch with conditions or counters cannot be given a TIMESTAMP")
    if timed and any(plan.timestamp for plan in plans):
        raise Invalid("give a TIMESTAMP to the batch or to its statements, not to both")
    if conditional and len({plan.table for plan in plans}) > 1:
        raise Invalid("a batch with conditions can change only one table")
    if conditional and any(plan.has_choices for plan in plans):
        raise Invalid("a batch with conditions cannot use IN")


def apply(
    txn: Transaction, writes: Sequence[Write], timestamp: int | None, *, batch: bool
) -> Page | None:
    """`timestamp` is for those that have none. Conditional writes give whether they applied."""
    writers = _load(txn, writes)
    conditional = [write for write in writes if write.plan.conditional]
    if conditional:
        [writer] = writers.values()
        if len({write.partitions[0][0] for write in writes}) > 1:
            raise Invalid("a batch with conditions can change only one partition")
        _refuse_contradictions(conditional)
        if not all(_holds(writer, write) for write in conditional):
            return _refusal(writer, writes, batch)
    chosen = timestamp is not None and not (conditional or (writes and writes[0].plan.table.counts))
    if timestamp is None or not chosen:
        timestamp = txn.store.now() * 1000
        for writer in writers.values():
            timestamp = writer.following(timestamp)
    oldest = timestamp
    for write in writes:
        own = None if conditional else write.timestamp
        at = timestamp if own is None else own
        _apply(writers[write.plan.table], write, at, chosen or own is not None)
        oldest = min(oldest, at)
    for writer in writers.values():
        writer.save(oldest - 1)  # The deletion that comes with a whole collection is one older.
    return Page(_headings(writes[0].plan.table, ()), [(True,)]) if conditional else None


def _load(txn: Transaction, writes: Sequence[Write]) -> dict[Table, Writer]:
    wanted: dict[Table, tuple[dict[Place, tuple[Any, ...]], dict[bytes, None]]] = {}
    for write in writes:
        plan = write.plan
        if plan.counts_elements:
            gate.require(txn, SELECT, plan.table.keyspace, plan.table.name)
        if plan.table.container.veil is not None:
            guarding.permit(txn, write)
        places, partitions = wanted.setdefault(plan.table, ({}, {}))
        for partition, head in write.partitions:
            partitions[partition] = None
            if plan.table.statics and (plan.static or plan.conditional):
                places[partition, b""] = head + (None,) * len(plan.table.clustering)
            for rest, tail in write.rows:
                places[partition, rest] = head + tail
    writers = {
        table: (Writer if table.container.veil is None else guarding.VeiledWriter)(txn, table)
        for table in wanted
    }
    for table, (places, partitions) in wanted.items():
        txn.spend(30 * len(places))
        writers[table].load(places, list(partitions))
    return writers


def _apply(writer: Writer, write: Write, timestamp: int, chosen: bool) -> None:
    plan, now = write.plan, writer.now
    moment = Moment((timestamp, now + write.ttl if write.ttl else 0), (timestamp, now))
    for partition, _ in write.partitions:
        for span in write.spans:
            writer.cut(partition, span, timestamp, chosen=chosen)
        for rest, _ in write.rows:
            cells = writer.rows[partition, rest]
            if plan.marks:
                cells.mark(moment.live)
            elif plan.deletes:
                cells.delete(moment.dead)
            _operate(cells, plan.regular, write.run, moment)
        # As in Cassandra, a static counter or list is changed once for each row that IN names.
        for _ in range(len(write.rows) + plan.only_static if plan.static else 0):
            _operate(writer.rows[partition, b""], plan.static, write.run, moment)


def _operate(cells: Cells, operations: Sequence[Operation], run: Run, moment: Moment) -> None:
    for _, term, operate in operations:
        value = term(run)
        if value is not UNSET:
            if type(value) is tuple:
                run.txn.spend(3 * len(value))
            operate(cells, moment, value)


# Conditions


def _subject(write: Write) -> Place:
    """The row that a conditional write is about."""
    return write.partitions[0][0], write.rows[0][0] if write.rows else b""


def _holds(writer: Writer, write: Write) -> bool:
    partition, rest = _subject(write)
    if write.plan.exists:
        return (writer.rows[partition, rest].before is None) == (write.plan.exists == "NOT EXISTS")
    return all(
        holds(write.run, writer.rows[partition, b"" if column.kind == "static" else rest].before)
        for column, holds in sorted(write.plan.conditions, key=lambda c: c.column.kind != "static")
    )


def _refuse_contradictions(writes: Sequence[Write]) -> None:
    asked: dict[Place, str | None] = {}
    for write in writes:
        if asked.setdefault(_subject(write), write.plan.exists) != write.plan.exists:
            raise Invalid(
                "IF EXISTS or IF NOT EXISTS must be the only kind of condition on its row"
            )


def _refusal(writer: Writer, writes: Sequence[Write], batch: bool) -> Page:
    """False, beside the present values of what the conditions were about.

    As in Cassandra, static or regular columns show as null unless the writes are about that kind.
    """
    table, asking = writer.table, [write for write in writes if write.plan.conditional]
    named = [each.column for write in asking for each in _regular_first(write.plan)]
    read = {*table.key, *named}
    for write in writes:
        read.update(
            table.statics if write.plan.static else (), table.regulars if write.rows else ()
        )
    columns: Sequence[Column] = table.columns
    if not any(write.plan.exists for write in asking):
        columns = list(dict.fromkeys([*(table.key if batch else ()), *named]))
    rows = [
        (False, *[row[column.slot] if column in read else None for column in columns])
        for row in _present(writer, asking, read)
    ]
    return Page(_headings(table, columns if rows else ()), rows or [(False,)])


def _regular_first(plan: ChangePlan) -> list[Condition]:
    return sorted(plan.conditions, key=lambda each: each.column.kind == "static")


def _present(writer: Writer, writes: Sequence[Write], read: set[Column]) -> list[Row]:
    """The rows that the conditions were about; for static ones, the first of the partition."""
    table, partition = writer.table, writes[0].partitions[0][0]
    rests = sorted({write.rows[0][0] for write in writes if _asks_of_row(write)})
    rows = [row for rest in rests if (row := writer.rows[partition, rest].before)]
    if not rests:
        reader = Reader(writer.txn, table)
        start, end = (reader.prefix + partition + bound for bound in layout.EVERY_ROW)
        found = (row for _, some in reader.scan(start, end, False, 1) for row in some)
        shown = [column.slot for column in table.regulars if column in read]
        seen = (row for row in found if is_marked(row) or any(row[at] is not None for at in shown))
        rows = list(islice(seen, 1))
    static = writer.rows[partition, b""].before if table.statics else None
    if static is None or all(static[c.slot] is None for c in table.statics if c in read):
        return rows
    return [with_static(row, static, table.statics) for row in rows] or [static]


def _asks_of_row(write: Write) -> bool:
    conditions = write.plan.conditions
    return any(each.column.kind == "regular" for each in conditions) or bool(
        write.rows and not conditions
    )


def _headings(table: Table, columns: Sequence[Column]) -> list[Heading]:
    named = [("[applied]", types.BOOLEAN), *(column[:2] for column in columns)]
    return [Heading(name, type, table.keyspace, table.name) for name, type in named]
