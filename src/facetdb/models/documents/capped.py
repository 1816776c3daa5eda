"""Capped collections, in which each insert pushes out the oldest documents that no longer fit.

    (collection, 1) -> documents | their bytes | the last record id | the last one pushed out

The four are big-endian integers of 64 bits. Every writer writes this key, so writers of one
capped collection take turns. In return its record ids count up in order of commit, and a reader
that goes on from the last id it saw misses nothing.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from facetdb.core.catalog import Container
from facetdb.core.records import Record
from facetdb.core.transaction import Transaction
from facetdb.core.tuples import pack_int, unpack_int
from facetdb.models.documents import options
from facetdb.models.documents.errors import OperationFailure
from facetdb.models.documents.store import Documents, Prepared
from facetdb.models.documents.values import codec

_METER = 1
_FORMAT = struct.Struct(">4q")


class Meter(NamedTuple):
    documents: int = 0
    size: int = 0
    last: int = 0
    evicted: int = 0


class Capped(Documents):
    def __init__(self, container: Container) -> None:
        super().__init__(container)
        chosen = options.of(container)
        self._max_size, self._max_documents = chosen["size"], chosen.get("max")
        self._meter_key = container.space(_METER)

    def meter(self, txn: Transaction) -> Meter:
        stored = txn.get(self._meter_key)
        return Meter(*_FORMAT.unpack(stored)) if stored else Meter()

    def add_prepared(
        self,
        txn: Transaction,
        batch: Sequence[Prepared],
        *,
        keep_going: bool = False,
        validate: bool = True,
    ) -> list[OperationFailure]:
        """One at a time, because a document may repeat the `_id` of one just pushed out."""
        refused = []
        for at, prepared in enumerate(batch):
            if errors := super().add_prepared(txn, [prepared], validate=validate):
                refused.append(errors[0].as_write_error(at))
                if not keep_going:
                    break
            else:
                self._make_room(txn, len(prepared[1]))
        return refused

    def add_one(self, txn: Transaction, prepared: Prepared, *, validate: bool = True) -> None:
        for refusal in self.add_prepared(txn, [prepared], validate=validate):
            raise refusal

    def replace(self, txn: Transaction, key: bytes, value: bytes, old: Record, new: Record) -> None:
        self._adjust(txn, 0, len(value) - len(txn.get(key) or b""))
        super().replace(txn, key, value, old, new)

    def delete(self, txn: Transaction, key: bytes, old: Record) -> None:
        self._adjust(txn, -1, -len(txn.get(key) or b""))
        super().delete(txn, key, old)

    def restore(self, txn: Transaction, key: bytes, value: bytes, old: Record, new: Record) -> None:
        self._adjust(txn, 1, len(value))
        super().restore(txn, key, value, old, new)

    def check(self, txn: Transaction) -> Iterator[str]:
        yield from super().check(txn)
        count = size = 0
        for _, value in txn.scan(*self.span):
            count, size = count + 1, size + len(value)
        if self.meter(txn)[:2] != (count, size):
            yield f"its cap does not account for its {count} documents of {size} bytes"

    def _record_ids(self, txn: Transaction, count: int) -> range:
        first = self.meter(txn).last + 1
        return range(first, first + count)

    def _adjust(self, txn: Transaction, documents: int, size: int) -> None:
        was = self.meter(txn)
        txn.put(self._meter_key, _FORMAT.pack(was.documents + documents, was.size + size, *was[2:]))

    def _make_room(self, txn: Transaction, added: int) -> None:
        """Account for the document just inserted. It stays, even if it alone is too large."""
        count, size, last, evicted = self.meter(txn)
        count, size, last = count + 1, size + added, last + 1
        while count > 1 and (size > self._max_size or count > (self._max_documents or count)):
            [(key, value)] = txn.scan(self.prefix + pack_int(evicted + 1), self.span[1], limit=1)
            super().delete(txn, key, codec.decode(value))
            count, size, evicted = count - 1, size - len(value), unpack_int(key, len(self.prefix))
        txn.put(self._meter_key, _FORMAT.pack(count, size, last, evicted))
