"""`kv.streams`: one record to a field of an entry. Groups do not show.

An entry may repeat a field. Its records then share their identity, and come and go together.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import datetime

from facetdb.core.bytetext import render
from facetdb.core.columns import TIMESTAMPTZ, VARCHAR, Column
from facetdb.core.transaction import Pair, Transaction
from facetdb.models.keys.heads import STREAM, Head
from facetdb.models.keys.kinds import streams
from facetdb.models.keys.kinds.stream_records import HALF_BITS, Entry, Totals, decode, spell
from facetdb.models.keys.sources.base import EXPIRES_AT, KEY, VALUE, ElementSource, Written, instant

Cells = tuple[str, datetime, str, str]


class Streams(ElementSource):
    name = "streams"
    kind = STREAM
    columns = (
        KEY,
        Column("id", VARCHAR, False),
        Column("time", TIMESTAMPTZ, False),
        Column("field", VARCHAR, False),
        VALUE,
        EXPIRES_AT,
    )
    identity = ("key", "id", "field")

    def cells(self, txn: Transaction, head: Head) -> Iterator[Iterable[Cells]]:
        return map(_cells, streams.pages(txn, self.container, head))

    def written(self, head: Head, pairs: Sequence[Pair]) -> Written:
        entries = streams.among(self.container, head, pairs)
        found: dict[Hashable, Cells] = {}
        repeats: Counter[tuple[str, str]] = Counter()
        for cells in _cells(entries):
            identity = cells[0], cells[2]
            repeats[identity] += 1
            found[identity, repeats[identity]] = cells
        return Written(head, found, len(entries) == decode(Totals, head.data).entries)


def _cells(entries: Iterable[Entry]) -> Iterator[Cells]:
    for id_, flat in entries:
        spelled, time = spell(id_).decode(), instant(id_ >> HALF_BITS)
        for field, value in zip(flat[::2], flat[1::2], strict=True):
            yield spelled, time, render(field), render(value)


SOURCES = [Streams]
