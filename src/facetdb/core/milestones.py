"""How far an optimistic transaction had come, so that another can go on from there.

If nothing that it had read by a milestone has been written since, the same work would make the
same writes now. So a transaction that holds the write lock may take those over, and need do again
only what came after. It is the check of an optimistic commit, put to a part of a transaction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from facetdb.core import changelog
from facetdb.core.buffer import WriteBuffer
from facetdb.core.keyset import KeySet
from facetdb.engine.contract import Session, is_full

MAX_KEYS = 200
"""Each milestone has a copy of all that was read and written before it."""

_MAX_ENTRIES = 16
"""After more commits than this, doing the work again is quicker than reading the log."""


@dataclass(slots=True)
class Milestone:
    number: int
    """That of the last entry of the log in its snapshot."""
    reads: KeySet
    values: dict[bytes, bytes | None]
    fresh: set[bytes]
    """These two are as in `WriteBuffer`."""


def standing(session: Session, milestones: Sequence[Milestone], unlogged: WriteBuffer) -> int:
    """How many of one transaction's milestones still hold, in `session` under those writes."""
    since = milestones[0].number
    rows = session.read_log(since, _MAX_ENTRIES)
    if rows and (rows[0].number != since + 1 or is_full(rows, _MAX_ENTRIES)):
        return 0
    keys, ranges = list(unlogged.values), list(unlogged.clears)
    for entry in map(changelog.decode, rows):
        keys += entry.keys
        ranges += entry.ranges
    count = len(milestones)
    while count and milestones[count - 1].reads.frozen().meets(keys, ranges):
        count -= 1
    return count
