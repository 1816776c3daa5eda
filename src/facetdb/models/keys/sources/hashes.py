"""`kv.hashes`: one record to a field."""

from collections.abc import Iterable, Iterator, Sequence

from facetdb.core.bytetext import render
from facetdb.core.columns import VARCHAR, Column
from facetdb.core.transaction import Pair, Transaction
from facetdb.models.keys.heads import HASH, Head
from facetdb.models.keys.kinds import fields
from facetdb.models.keys.sources.base import EXPIRES_AT, KEY, VALUE, ElementSource, Written


class Hashes(ElementSource):
    name = "hashes"
    kind = HASH
    columns = (KEY, Column("field", VARCHAR, False), VALUE, EXPIRES_AT)
    identity = ("key", "field")

    def cells(self, txn: Transaction, head: Head) -> Iterator[Iterable[tuple[str, str]]]:
        for page in fields.pages(txn, self.container, head):
            yield [(render(field), render(value)) for field, value in page]

    def written(self, head: Head, pairs: Sequence[Pair]) -> Written:
        found = fields.among(self.container, head, pairs)
        cells = {field: (render(field), render(value)) for field, value in found}
        return Written(head, cells, len(cells) == head.length)  # type: ignore[arg-type]


SOURCES = [Hashes]
