"""Rows that were computed outside SQL, written into a container of any model.

Each goes the way of that model's own writes, so grants, labels, constraints and indexes hold. A
write that raises has written a part, so its operation must fail: that makes it all or none.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from facetdb.core.columns import Column
from facetdb.core.records import Record
from facetdb.errors import InvalidArgument
from facetdb.sql.context import Context
from facetdb.sql.sinks.models import find

_BATCH = 4096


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
    so the batches must not be reading it. The caller finishes `context.unit`. Returns the count.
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
