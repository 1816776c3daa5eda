"""`kv.sorted_sets`: one record to a member."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from facetdb.core.bytetext import render
from facetdb.core.columns import DOUBLE, VARCHAR, Column
from facetdb.core.transaction import Pair, Transaction
from facetdb.models.keys.heads import ZSET, Head
from facetdb.models.keys.kinds import scores
from facetdb.models.keys.sources.base import EXPIRES_AT, KEY, ElementSource, Written


class SortedSets(ElementSource):
    name = "sorted_sets"
    kind = ZSET
    columns = (KEY, Column("member", VARCHAR, False), Column("score", DOUBLE, False), EXPIRES_AT)
    identity = ("key", "member")

    def cells(self, txn: Transaction, head: Head) -> Iterator[Iterable[tuple[str, float]]]:
        for page in scores.pages(txn, self.container, head):
            yield [(render(member), score) for member, score in page]

    def written(self, head: Head, pairs: Sequence[Pair]) -> Written:
        cells: dict[Hashable, tuple[str, float]] = {
            member: (render(member), score)
            for member, score in scores.among(self.container, head, pairs)
        }
        return Written(head, cells, len(cells) == head.length)


SOURCES = [SortedSets]
