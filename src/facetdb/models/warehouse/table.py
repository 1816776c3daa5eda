"""A Hive table as a source: which files a transaction sees in it, and their rows as records."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from facetdb.core.catalog import Container
from facetdb.core.columns import Column
from facetdb.core.records import Rows, Source
from facetdb.core.transaction import Transaction
from facetdb.errors import BadFile, NotFound, StorageError, Unsupported
from facetdb.models.warehouse import definition as definitions
from facetdb.models.warehouse import folders, places
from facetdb.models.warehouse.folders import File

if TYPE_CHECKING:
    from facetdb.models.warehouse.partitions import Partition
    from facetdb.models.warehouse.veil import HiveVeil

_RECORDS = 4096


class Split(NamedTuple):
    partition: Partition
    file: File


class HiveTable(Source):
    outside = True

    def __init__(self, container: Container) -> None:
        self.container, self.name, self.prefix = container, container.name, container.space(0)
        self.definition = definitions.of(container)
        self.columns = self.definition.columns
        self.veil = cast("HiveVeil | None", container.veil)

    def column(self, name: str) -> Column:
        for column in self.columns:
            if column.name.casefold() == name.casefold():
                return column
        raise NotFound(f"{self} has no column named {name}").coded("42703")

    def splits(
        self, txn: Transaction, chosen: Sequence[Partition] | None = None, *, strict: bool = True
    ) -> list[Split]:
        """The files of some partitions, or of all. Their names and sizes are not veiled."""
        from facetdb.models.warehouse import partitions

        chosen = partitions.every(txn, self.container) if chosen is None else chosen
        strict &= not self.definition.external
        found = folders.files(txn, [each.folder for each in chosen], strict=strict)
        return [
            Split(each, file) for each, held in zip(chosen, found, strict=True) for file in held
        ]

    def partitions(self, txn: Transaction) -> list[Partition]:
        """Those to list. Where rows may be hidden, only those that show some."""
        from facetdb.models.warehouse import partitions, reading

        every = partitions.every(txn, self.container)
        if self.veil is None or not self.veil.hides_records:
            return every
        scans = (reading.Scan(txn.store, self, self.splits(txn, [each])) for each in every)
        return [
            each for each, scan in zip(every, scans, strict=True) if any(map(len, scan.read([])))
        ]

    def scan(self, txn: Transaction, start: bytes, end: bytes) -> Iterator[Rows]:
        from facetdb.models.warehouse import reading

        scan = reading.Scan(txn.store, self, self.splits(txn))
        for rows in scan.read([column.name for column in self.columns]):
            for batch in rows.to_batches(_RECORDS):
                txn.spend(len(batch))
                yield Rows([self.prefix] * len(batch), batch.to_pylist(maps_as_pydicts="lossy"))

    def count(self, txn: Transaction) -> int:
        from facetdb.models.warehouse import reading

        return sum(map(len, reading.Scan(txn.store, self, self.splits(txn)).read([])))

    def extent(self, txn: Transaction) -> tuple[int | None, int]:
        """Rows on a server are not counted, which would be to download them."""
        try:
            splits = self.splits(txn)
            is_near = all(places.is_local(each.file.location) for each in splits)
            size = 0 if self.veil else sum(each.file.size for each in splits)
            return self.count(txn) if is_near else None, size
        except (BadFile, StorageError, Unsupported):
            return None, 0


def of(container: Container) -> HiveTable:
    return container.derived(HiveTable)
