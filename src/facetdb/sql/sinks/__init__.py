"""Rows that were computed outside SQL, written into a container of any model.

Each goes the way of that model's own writes, so grants, labels, constraints and indexes hold. A
write that raises has written a part, so its operation must fail: that makes it all or none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from facetdb.core.columns import Column
from facetdb.core.records import Record
from facetdb.core.runners import Runner, Within
from facetdb.core.transaction import Transaction
from facetdb.errors import InvalidArgument
from facetdb.sql.context import Client, Context
from facetdb.sql.sinks.models import find
from facetdb.sql.unit import Unit

_BATCH = 4096


def writing(runner: Runner, operation: Callable[[Context], int]) -> int:
    """Run a write as a statement is run: deferred constraints wait for an open transaction."""

    def alone(txn: Transaction) -> int:
        count = operation(context := Context(txn, Client(), Unit()))
        context.unit.finish(txn)
        return count

    if not isinstance(runner, Within):
        return runner.write(alone, long=True)
    unit = Unit.of_open(runner.txn)
    return runner.write(lambda txn: operation(Context(txn, Client(), unit)))


def check(context: Context, into: str, *, replace: bool = False) -> None:
    """Raise now what a write would, if it can be known without the rows."""
    find(context, into, replace)


def write(
    context: Context,
    into: str,
    columns: Sequence[Column],
    batches: Iterable[Any],
    *,
    replace: bool = False,
) -> int:
    """Each batch is a sequence of rows, or Arrow. Columns are matched by name, ignoring case.

    A container that does not exist becomes a collection. With `replace`, what it held goes first,
    so the batches must not be reading it. See `writing`. Returns the count.
    """
    names = [column.name for column in columns]
    for name in (name for at, name in enumerate(names) if name in names[:at]):
        raise InvalidArgument(f"two columns are named {name}; rename one").coded("42701")

    def records() -> Iterator[list[Record]]:
        for batch in batches:
            for start in range(0, len(batch), _BATCH):
                rows = batch[start : start + _BATCH]
                if hasattr(rows, "to_pylist"):
                    yield rows.rename_columns(names).to_pylist(maps_as_pydicts="strict")
                else:
                    yield [dict(zip(names, row, strict=True)) for row in rows]

    return find(context, into, replace).write(records())


def write_pairs(
    context: Context,
    into: str,
    batches: Iterable[Sequence[tuple[Any, Any]]],
    *,
    replace: bool = False,
) -> int:
    """`write`, of keys with values, in order of key. Each `Sink.spread` says where they go."""
    sink = find(context, into, replace)
    return sink.write(
        [record for key, value in pairs for record in sink.spread(key, value)] for pairs in batches
    )
