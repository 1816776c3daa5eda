"""What running a statement gives, before it becomes a `Result` or a protocol's messages."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from types import GeneratorType
from typing import TYPE_CHECKING, NamedTuple

from facetdb.core.columns import Column
from facetdb.sql.result import Result, Row

if TYPE_CHECKING:
    from facetdb.core.security.leases import Lease
    from facetdb.sql.duck.answers import Answer

BATCH_ROWS = 2048
ALL = 1 << 62
"""As a number of rows to take."""

Batches = Generator[list[Row], None, None]


class Reply(NamedTuple):
    tag: str
    rowcount: int | None = None
    """How many rows it returned or changed. None for other statements, and for batches."""
    columns: Sequence[Column] = ()
    rows: list[Row] | Answer | Batches | None = None
    """Values are as `core.columns` lists them. Only a served client is given batches."""
    counters: Callable[[], Mapping[str, int]] | None = None
    """To be asked once all rows have been taken."""

    def result(self) -> Result:
        result = self._result()
        if self.counters is not None:
            result.counters = self.counters()
        return result

    def _result(self) -> Result:
        if self.rows is None:
            return Result.written(self.rowcount or 0)
        if isinstance(self.rows, Generator):
            return Result(self.columns, [row for batch in self.rows for row in batch])
        return Result(self.columns, self.rows)


class Portal:
    """A reply's rows, for taking a few at a time, while its client may still see them."""

    def __init__(self, reply: Reply, lease: Lease | None, *, at_once: bool = False) -> None:
        """The `lease` is the statement's. It is new, if the first rows are taken `at_once`."""
        self.reply, self.lease = reply, lease
        self.must_confirm = lease is not None and not at_once
        """Whether the next `take` reads the engine for that."""
        rows = reply.rows
        self.ready: deque[Row] = deque(rows if isinstance(rows, list) else ())
        self._batches: Iterator[list[Row]] | None = None
        if rows is not None and not isinstance(rows, list):
            self._batches = rows if isinstance(rows, Generator) else rows.batches()

    @property
    def is_whole(self) -> bool:
        """Whether all that remains is `ready`."""
        return self._batches is None

    def take(self, most: int) -> list[Row]:
        """Up to so many rows, and none only at the end. Unless some are `ready`, it may wait."""
        if self.lease is not None and self.must_confirm:
            self.lease.confirm()
        self.must_confirm = self.lease is not None
        while not self.ready and self._batches is not None:
            batch = next(self._batches, None)
            self.ready += batch or ()
            if batch is None:
                self._batches = None
        return [self.ready.popleft() for _ in range(min(most, len(self.ready)))]

    def close(self) -> None:
        batches, self._batches = self._batches, None
        self.ready.clear()
        if isinstance(batches, GeneratorType):
            batches.close()
