"""Puts and deletes, applied together: happybase's `Batch`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from facetdb.models.wide.arguments import Text, WrongType, as_count, as_timestamp
from facetdb.models.wide.mutations import Delete, DeleteVersion, Mutation, Put

_BUFFERS = bytearray, memoryview


class Batch:
    """Collects mutations until `send`, or the end of its `with` block. For one thread.

    Each send applies its mutations in order, and all or none of them. They are checked only then,
    so that a bad one cannot end the block and have those before it sent. Arguments are copied,
    as the caller may fill them again.
    """

    def __init__(
        self,
        apply: Callable[[Sequence[Mutation], int | None], object],
        timestamp: int | None,
        batch_size: int | None,
        transaction: bool,
    ) -> None:
        if batch_size is not None and transaction:
            raise WrongType("a batch with transaction=True cannot have a batch_size")
        self._apply = apply
        self._timestamp = as_timestamp(timestamp)
        self._batch_size = as_count(batch_size, "batch_size")
        self._transaction = transaction
        self._mutations: list[Mutation] = []
        self._columns = 0

    def put(
        self,
        row: Text,
        data: Mapping[Any, Text],
        wal: bool | None = None,
        *,
        label: str | None = None,
    ) -> None:
        if isinstance(data, Mapping):
            kept = {key: _kept(value) for key, value in data.items()}
            self._add(Put(_kept(row), kept, label), len(data))
        else:
            self._add(Put(row, data, label), 1)

    def delete(
        self, row: Text, columns: Sequence[Text] | None = None, wal: bool | None = None
    ) -> None:
        if isinstance(columns, list | tuple):
            self._add(Delete(_kept(row), tuple(map(_kept, columns))), len(columns))
        else:
            self._add(Delete(_kept(row), columns), 1)

    def delete_version(self, row: Text, column: Text, timestamp: int | None = None) -> None:
        """Delete the one version at `timestamp`, or else at the batch's, or else the newest."""
        self._add(DeleteVersion(_kept(row), _kept(column), timestamp), 1)

    def send(self) -> None:
        """Apply the mutations collected so far. If that fails, the batch keeps them."""
        if self._mutations:
            self._apply(self._mutations, self._timestamp)
            self._mutations, self._columns = [], 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        """Send, even if the block raised, unless the batch was made with `transaction`."""
        if kind is None or not self._transaction:
            self.send()

    def _add(self, mutation: Mutation, columns: int) -> None:
        self._mutations.append(mutation)
        self._columns += columns
        if self._batch_size is not None and self._columns >= self._batch_size:
            self.send()


def _kept(given: Text) -> Text:
    return bytes(given) if isinstance(given, _BUFFERS) else given
