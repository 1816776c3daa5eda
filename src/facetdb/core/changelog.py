"""The change log: what each commit wrote, recorded in that commit.

    entry = MessagePack [keys, ranges, images] or [keys, ranges, images, notices]

`keys` and `ranges` cover every key written, index keys included. `images` holds a
[key, before, after] for each key written in a watched container. Commit checks its reads against
the log, the mirror catches up from it, and the change feed is made of its images. `notices` are
messages to whoever follows the log; see `tail`.

A commit that outgrew its buffer has several entries.
"""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from facetdb.core import longkeys, values
from facetdb.core.buffer import Notice, WriteBuffer
from facetdb.core.keyset import KeySet, Range
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.tuples import prefix_end, successor
from facetdb.engine.contract import Batch, LogRow, Pair, Session, is_full
from facetdb.engine.contract import Position as Position
from facetdb.errors import HistoryLost

MAX_LISTED = 20_000
"""More keys than this in one space are logged as the range from the first to the last."""

_PAGE, _FEED_PAGE = 1000, 200

Image = tuple[bytes, bytes | None, bytes | None]
"""A key, its value before and its value after. None means that it was missing."""


class Entry(NamedTuple):
    keys: list[bytes]
    ranges: list[Range]
    images: list[Image]
    notices: Sequence[Notice] = ()


def decode(row: LogRow) -> Entry:
    return Entry(*values.decode(row.entry)) if row.entry else Entry([], [], [])


def make_batch(
    writes: WriteBuffer, time: int, images: Sequence[Image] = (), notices: Sequence[Notice] = ()
) -> Batch:
    """Turn buffered writes into what the engine takes, with their log entry."""
    keys = sorted(writes.values)
    deletes: list[bytes] = []
    puts: list[Pair] = []
    inserts: list[Pair] = []
    buffered, fresh = writes.values, writes.fresh
    for key in keys:
        value = buffered[key]
        if value is None:
            deletes.append(key)
        else:
            (inserts if key in fresh else puts).append((key, value))
    if max(map(len, keys), default=0) > longkeys.STEM:
        deletes = [longkeys.shorten(key) for key in deletes]
        puts = [longkeys.stored_pair(*pair) for pair in puts]
        inserts = [longkeys.stored_pair(*pair) for pair in inserts]
    listed, ranges = _summarise(keys) if len(keys) > MAX_LISTED else (keys, [])
    parts = listed, writes.clears + ranges, images
    notices = [*writes.notices, *notices]
    entry = values.encode((*parts, notices) if notices else parts)
    return Batch(writes.clears, deletes, puts, inserts, os.urandom(8), time, entry)


def sorted_batch(inserts: Sequence[Pair], time: int) -> Batch:
    """New keys that lie close together, logged as one range."""
    keys = [key for key, _ in inserts]
    entry = values.encode(((), [(min(keys), successor(max(keys)))], ()))
    return Batch((), (), (), inserts, os.urandom(8), time, entry)


def _summarise(keys: list[bytes]) -> tuple[list[bytes], list[Range]]:
    listed: list[bytes] = []
    ranges: list[Range] = []
    first = 0
    while first < len(keys):
        end = max(first + 1, bisect_left(keys, prefix_end(keys[first][:SPACE_BYTES])))
        if end - first > MAX_LISTED:
            ranges.append((keys[first], successor(keys[end - 1])))
        else:
            listed += keys[first:end]
        first = end
    return listed, ranges


def rows_after(session: Session, number: int) -> Iterator[LogRow]:
    while True:
        rows = session.read_log(number, _PAGE)
        yield from rows
        if not is_full(rows, _PAGE):
            return
        number = rows[-1].number or 0


def page_from(session: Session, number: int, stamp: bytes, *, inclusive: bool) -> list[LogRow]:
    """The entries after one that a reader of changes has reached, or from it on."""
    if session.stamp_at(number) != stamp:
        raise HistoryLost(
            "the change log no longer reaches back to this token, or the database was "
            "restored. Read the data afresh, and start again without the token."
        )
    return session.read_log(number - inclusive, _FEED_PAGE)


def overwritten(session: Session, since: Position, reads: KeySet) -> bool:
    """Whether a commit after `since` may have written any of `reads`."""
    searchable = None
    for row in rows_after(session, since.number):
        if searchable is None:
            if row.number not in (None, since.number + 1):  # Trimmed past the snapshot.
                return True
            searchable = reads.frozen()
        keys, ranges, *_ = decode(row)
        if row.stamp not in since.pending and searchable.meets(keys, ranges):
            return True
    return False


def difference(
    session: Session, one: Position, other: Position, start: bytes, end: bytes
) -> KeySet | None:
    """The keys of a range that may differ between two positions, which may be in either order.

    None means that `session` cannot tell: a position is trimmed away, newer than its snapshot,
    or from another history.
    """
    if any(session.stamp_at(at.number) != at.stamp for at in (one, other)):
        return None
    changed = KeySet()
    unseen = set(one.pending | other.pending)
    for row in rows_after(session, min(one.number, other.number)):
        unseen.discard(row.stamp)
        if _includes(one, row) != _includes(other, row):
            keys, ranges, *_ = decode(row)
            changed.keys.update(keys[bisect_left(keys, start) : bisect_left(keys, end)])
            if ranges:
                changed.update(KeySet((), ranges).within(start, end))
    return None if unseen else changed


def _includes(position: Position, row: LogRow) -> bool:
    return (row.number is not None and row.number <= position.number) or (
        row.stamp in position.pending
    )
