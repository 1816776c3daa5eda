"""`kv.sets`: one record to a member."""

from collections.abc import Iterable, Iterator, Sequence

from facetdb.core.bytetext import render
from facetdb.core.columns import VARCHAR, Column
from facetdb.core.transaction import Pair, Transaction
from facetdb.models.keys.heads import SET, Head
from facetdb.models.keys.kinds import fields
from facetdb.models.keys.sources.base import EXPIRES_AT, KEY, ElementSource, Written


class Sets(ElementSource):
    name = "sets"
    kind = SET
    columns = (KEY, Column("member", VARCHAR, False), EXPIRES_AT)
    identity = ("key", "member")

    def cells(self, txn: Transaction, head: Head) -> Iterator[Iterable[tuple[str]]]:
        for page in fields.pages(txn, self.container, head):
            yield [(render(member),) for member, _ in page]

    def written(self, head: Head, pairs: Sequence[Pair]) -> Written:
        members = [member for member, _ in fields.among(self.container, head, pairs)]
        return Written(head, {m: (render(m),) for m in members}, len(members) == head.length)


SOURCES = [Sets]
