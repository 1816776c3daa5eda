"""`kv.lists`: one record to an element, whose `position` is its index from 0.

The change feed gives a commit as edits to be made in order, each at the position that it has by
then: first the deletes, from right to left, and then the inserts and updates, from left to right.
An insert or a delete renumbers the elements after it, and that is not reported.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, cast

from facetdb.core.bytetext import render
from facetdb.core.columns import BIGINT, Column
from facetdb.core.records import Difference
from facetdb.core.transaction import Pair, Transaction
from facetdb.models.keys.heads import LIST, Head
from facetdb.models.keys.kinds import lists
from facetdb.models.keys.sources.base import EXPIRES_AT, KEY, VALUE, ElementSource, Written

_Side = Mapping[int, tuple[Any, ...]]
"""For each place, whatever must be equal for its element to count as unchanged."""
_Edit = tuple[int | None, int | None]
"""An element's place before and after. None means that it was not in the list."""


class Lists(ElementSource):
    name = "lists"
    kind = LIST
    columns = (KEY, Column("position", BIGINT, False), VALUE, EXPIRES_AT)
    identity = ("key", "position")

    def cells(self, txn: Transaction, head: Head) -> Iterator[Iterable[tuple[int, str]]]:
        first, index = lists.first_place(head), 0
        for page in lists.pages(txn, self.container, head, range(first, first + head.length)):
            yield enumerate(map(render, page), index)
            index += len(page)

    def written(self, head: Head, pairs: Sequence[Pair]) -> Written:
        first, found = lists.first_place(head), sorted(lists.among(self.container, head, pairs))
        cells = ((place, (place - first, render(value))) for place, value in found)
        return Written(head, dict(cells), len(found) == head.length)

    def compare(self, name: str, old: Written, new: Written) -> Iterator[Difference]:
        if not (old.is_whole and new.is_whole):
            if not (old.head and new.head and old.head.value_id == new.head.value_id):
                yield from super().compare(name, old, new)
                return
            # Without their elements, the two sides differ only in what befell all of the list.
            yield from super().compare(name, old._replace(elements={}), new._replace(elements={}))
        edits = list(_edits(_contents(old), _contents(new)))
        for was, now in reversed(edits):
            if now is None:
                yield self._difference(self._record(name, old.head, old.elements[was]), None)
        for was, now in edits:
            if now is not None:
                cells = new.elements[now]
                before = None if was is None else (cells[0], old.elements[was][1])
                yield self._difference(
                    self._record(name, old.head, before), self._record(name, new.head, cells)
                )


def _contents(side: Written) -> _Side:
    expires = side.head and side.head.expires
    return {cast(int, place): (value, expires) for place, (_, value) in side.elements.items()}


def _edits(old: _Side, new: _Side) -> Iterator[_Edit]:
    """Edits from left to right. Each run of written places gets the shorter of two accounts."""
    places = sorted(old.keys() | new.keys())
    for _, numbered in groupby(enumerate(places), lambda pair: pair[1] - pair[0]):
        run = [place for _, place in numbered]
        yield from min(_in_place(run, old, new), _with_shifts(run, old, new), key=len)


def _in_place(run: list[int], old: _Side, new: _Side) -> list[_Edit]:
    """Suppose that no element has moved, as with pushes, pops, LSET and LTRIM."""
    changed = (place for place in run if old.get(place) != new.get(place))
    return [(place if place in old else None, place if place in new else None) for place in changed]


def _with_shifts(run: list[int], old: _Side, new: _Side) -> list[_Edit]:
    """Suppose that elements have moved up or down, as with LINSERT and LREM."""
    before, after = ([place for place in reversed(run) if place in side] for side in (old, new))
    edits: list[_Edit] = []
    while before or after:
        if before and after and old[before[-1]] == new[after[-1]]:
            del before[-1], after[-1]
        elif len(before) > len(after):
            edits.append((before.pop(), None))
        elif len(before) < len(after):
            edits.append((None, after.pop()))
        else:
            edits.append((before.pop(), after.pop()))
    return edits


SOURCES = [Lists]
