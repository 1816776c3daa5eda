"""A bucket on a ring as SQL, export and `check` see it. The engine holds none of its keys."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from facetdb.core.catalog import Container
from facetdb.core.check import UNCHECKED
from facetdb.core.records import Conditions, Record, Rows, Source, Stream, points
from facetdb.core.spelling import quantity
from facetdb.core.transaction import UNBOUNDED, Transaction
from facetdb.errors import Corrupt, Error, InvalidArgument
from facetdb.models.buckets import contents
from facetdb.models.buckets.bucket import not_in_transactions
from facetdb.models.buckets.clocks import Version
from facetdb.models.buckets.source import COLUMNS, BucketSource, records

if TYPE_CHECKING:
    from facetdb.models.buckets.ring.replicas import Replicas

_MOST_NAMED = 5000
_BATCH_RECORDS, _BATCH_BYTES = 2048, 8 << 20

_Keys = Iterable[tuple[str, list[Version]]]


class RingSource(Source):
    columns, identity = COLUMNS, BucketSource.identity
    outside = remote = True

    def __init__(self, container: Container) -> None:
        self.container, self.name, self.prefix = container, container.name, container.space(0)

    def stream(self, txn: Transaction, alternatives: Sequence[Conditions]) -> Stream:
        if (replicas := self._replicas(txn)) is None:
            return Stream("scan", "of what you may see", list)
        named = [points(conditions, "key") for conditions in alternatives]
        keys = {key for each in named for key in each or ()}
        if None in named or len(keys) > _MOST_NAMED:
            return Stream("ring", "every key", lambda: _batches(replicas.scan()))
        chosen = sorted(filter(_is_key, keys))
        return Stream(
            "key",
            f"{quantity(len(chosen), 'key')} from the ring",
            lambda: _batches((key, replicas.read(key, None)[0]) for key in chosen),
        )

    def scan(self, txn: Transaction, start: bytes, end: bytes) -> Iterator[Rows]:
        for batch in self.stream(txn, [{}]).read():
            yield Rows([self.prefix] * len(batch), batch)

    def count(self, txn: Transaction) -> int:
        replicas = self._replicas(txn)
        return sum(len(siblings) for _, siblings in replicas.scan()) if replicas else 0

    def check(self, txn: Transaction) -> Iterator[str]:
        try:
            replicas = self._replicas(txn)
            assert replicas is not None
            yield from (differences := list(replicas.differences()))
            for _, siblings in () if differences else replicas.scan():
                for each in siblings:
                    contents.decode(each.content)
        except Corrupt:
            raise
        except Error as error:
            yield f"{UNCHECKED}: {error}"

    def _replicas(self, txn: Transaction) -> Replicas | None:
        """None if the bucket is hidden."""
        if txn.may_write and not txn.is_one_shot:
            raise not_in_transactions(self.container)
        txn.spend(UNBOUNDED)
        txn.begin()  # No row may be read on the word of a cached policy.
        if self.container.veil is not None:
            return None
        from facetdb.models.buckets.ring.replicas import Replicas

        return Replicas(txn.store, self.container)


def _is_key(text: str) -> bool:
    with suppress(InvalidArgument):
        contents.check_key(text)
        return True
    return False


def _batches(keys: _Keys) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for key, siblings in keys:
        batch += records(key, siblings)
        size += sum(len(each.content) for each in siblings)
        if len(batch) >= _BATCH_RECORDS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
