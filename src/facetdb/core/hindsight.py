"""What keys of a watched container held at an earlier log entry, which did not write them.

That is what the first later write found, or else what they hold now.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from functools import partial

from facetdb.core import changelog
from facetdb.core.changelog import Image
from facetdb.core.layout import SPACE_BYTES
from facetdb.core.transaction import Transaction
from facetdb.engine.contract import Session

_NEVER = -1


class Unsettled(Exception):
    """The answer is in entries that have no order yet. Have the engine `settle`, and ask again."""


class Hindsight:
    """For one reader who goes forwards through the log, and so reads the later entries once."""

    def __init__(self) -> None:
        self._begin(b"", 0)

    def _begin(self, space: bytes, number: int) -> None:
        self._space, self._first, self._last = space, number, number
        self._horizon = 0
        """Where the log first ended. Beginning again from there bounds what is kept."""
        self._snapshot: changelog.Position | None = None
        self._writes: dict[bytes, list[int]] = defaultdict(list)
        """The entries after `_first`, up to `_last`, that wrote each key."""
        self._unordered: set[bytes] = set()
        self._opened: tuple[int, dict[bytes, bytes | None]] = _NEVER, {}

    def at(self, txn: Transaction, number: int, keys: Collection[bytes]) -> list[Image]:
        """Keys of one space, each as a write that changed nothing. No veil may be in place."""
        space = next(iter(keys))[:SPACE_BYTES]
        if space != self._space or not self._first <= number <= self._horizon:
            self._begin(space, number)
        if self._snapshot != (here := txn.position()):
            txn.use_session(self._read_on)
            self._snapshot, self._horizon = here, self._horizon or self._last
        later: dict[int, set[bytes]] = defaultdict(set)
        for key in keys:
            writes = self._writes.get(key, [])
            at = bisect_right(writes, number)
            later[writes[at] if at < len(writes) else _NEVER].add(key)
        if not self._unordered.isdisjoint(untouched := later.pop(_NEVER, ())):
            raise Unsettled
        found: dict[bytes, bytes | None] = {**txn.get_many(untouched)}
        for entry, own in later.items():
            if entry != self._opened[0]:
                self._opened = entry, txn.use_session(partial(_found_by, entry))
            found |= {key: self._opened[1][key] for key in own}
        return [(key, found.get(key), found.get(key)) for key in keys]

    def _read_on(self, session: Session) -> None:
        self._unordered = set()
        for row in changelog.rows_after(session, self._last):
            keys = [
                key for key, _, _ in changelog.decode(row).images if key.startswith(self._space)
            ]
            if row.number is None:
                self._unordered.update(keys)
                continue
            for key in keys:
                self._writes[key].append(row.number)
            self._last = row.number


def _found_by(number: int, session: Session) -> dict[bytes, bytes | None]:
    row = session.read_log(number - 1, 1)[0]
    return {key: before for key, before, _ in changelog.decode(row).images}
