"""A bucket as SQL sees it: a record for each sibling."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from facetdb.core.catalog import Container
from facetdb.core.changelog import Image
from facetdb.core.columns import BLOB, INTEGER, JSON, VARCHAR, Column
from facetdb.core.records import Conditions, Difference, Narrowing, Record, Rows, Source, points
from facetdb.core.transaction import Pair, Transaction
from facetdb.models.buckets import contents, states, store, texts
from facetdb.models.buckets.clocks import Version

COLUMNS = (
    Column("key", VARCHAR, False),
    Column("version", VARCHAR, False),
    Column("siblings", INTEGER, False),
    Column("value", JSON),
    Column("bytes", BLOB),
)


class BucketSource(Source):
    columns, identity = COLUMNS, ("key", "version")

    def __init__(self, container: Container) -> None:
        self.container, self.name = container, container.name
        self.prefix = container.space(store.STATES)

    def rows(self, txn: Transaction, pairs: Sequence[Pair]) -> Iterator[Rows]:
        found = Rows([], [])
        for at, stored in pairs:
            for record in self._records(at, stored):
                found.keys.append(at)
                found.records.append(record)
        yield found

    def narrow(self, txn: Transaction, conditions: Conditions) -> Narrowing | None:
        keys = points(conditions, "key")  # They are stored by their hashes, so a range is no help.
        return (
            None
            if keys is None
            else Narrowing("key", (store.place(self.container, k) for k in keys))
        )

    def differences(self, images: Sequence[Image]) -> Iterator[Difference]:
        for at, *stored in (image for image in images if image[0].startswith(self.prefix)):
            before, after = ({r["version"]: r for r in self._records(at, each)} for each in stored)
            for version, record in (before | after).items():
                if before.get(version) != after.get(version):
                    identity = {name: record[name] for name in self.identity}
                    yield Difference(identity, before.get(version), after.get(version))

    def _records(self, at: bytes, stored: bytes | None) -> Iterator[Record]:
        return records(store.key_at(self.container, at), states.decode(stored).siblings)


def records(key: str, siblings: Sequence[Version]) -> Iterator[Record]:
    for each in siblings:
        value = contents.decode(each.content)[0]
        text, raw = (None, value) if type(value) is bytes else (texts.to_json(value), None)
        yield {
            "key": key,
            "version": str(each),
            "siblings": len(siblings),
            "value": text,
            "bytes": raw,
        }
