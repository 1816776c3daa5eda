"""The writes that a transaction has made and the engine has not yet seen."""

from bisect import bisect_left, insort
from typing import Any

from facetdb.core.keyset import Range
from facetdb.core.tuples import successor
from facetdb.engine.contract import Pair

Notice = tuple[int, Any]
"""The id of a container, and a value that its model announces with a commit."""

_UNSET: Any = object()
_ENTRY_OVERHEAD = 150
"""Roughly what Python spends on a buffered write besides its bytes."""


class WriteBuffer:
    """`values` maps a key to its new value, or to None if it was deleted. It overrides `clears`."""

    __slots__ = (
        "_marks",
        "_sorted",
        "_undo",
        "_unsorted",
        "clears",
        "events",
        "fresh",
        "notices",
        "size",
        "values",
    )

    def __init__(self) -> None:
        self.values: dict[bytes, bytes | None] = {}
        self.fresh: set[bytes] = set()
        """The keys of `values` that the engine must not already have."""
        self.clears: list[Range] = []
        self.notices: list[Notice] = []
        self.events: list[Any] = []
        """What the audit log is to say of these writes."""
        self.size = 0
        # Keys are sorted when a scan first needs them. After an undo these lists may still name
        # keys that `values` has lost, or name one twice.
        self._sorted: list[bytes] = []
        self._unsorted: list[bytes] = []
        self._marks: list[tuple[int, int, int, int]] = []
        self._undo: list[tuple[bytes, bytes | None]] = []

    def __bool__(self) -> bool:
        return bool(self.values or self.clears or self.notices)

    @property
    def marked(self) -> bool:
        return bool(self._marks)

    def set(self, key: bytes, value: bytes | None) -> None:
        previous = self.values.get(key, _UNSET)
        if previous is _UNSET:
            self._unsorted.append(key)
        if self._marks:
            self._undo.append((key, previous))
        self.values[key] = value
        self.size += len(key) + len(value or b"") + _ENTRY_OVERHEAD

    def add(self, key: bytes, value: bytes) -> None:
        """Set a key that is believed to be missing."""
        if key not in self.values:
            self.fresh.add(key)
        self.set(key, value)

    def add_many(self, pairs: dict[bytes, bytes]) -> None:
        if not self.values.keys().isdisjoint(pairs):
            for key, value in pairs.items():
                self.add(key, value)
            return
        if self._marks:
            self._undo += [(key, _UNSET) for key in pairs]
        self.values.update(pairs)
        self.fresh.update(pairs)
        self._unsorted += pairs
        self.size += sum(map(len, pairs)) + sum(map(len, pairs.values()))
        self.size += len(pairs) * _ENTRY_OVERHEAD

    def clear(self, start: bytes, end: bytes) -> None:
        for key in self._keys_in(start, end):
            self.set(key, None)
        self.clears.append((start, end))

    def cleared(self, key: bytes) -> bool:
        return any(start <= key < end for start, end in self.clears)

    def overlay(self, pairs: list[Pair], start: bytes, end: bytes, reverse: bool) -> list[Pair]:
        """Apply these writes to `pairs`, which are all that the engine has in the range."""
        for low, high in self.clears:
            if low < end and start < high:
                pairs = [pair for pair in pairs if not low <= pair[0] < high]
        keys = self._keys_in(start, end)
        if not keys:
            return pairs
        values = self.values
        pairs = [pair for pair in pairs if pair[0] not in values]
        pairs += [(key, value) for key in keys if (value := values[key]) is not None]
        pairs.sort(reverse=reverse)
        return pairs

    def nearest(self, start: bytes, end: bytes, reverse: bool, count: int) -> Range:
        """The part of a range, at one end of it, in which about `count` keys were written."""
        first, last = self._places(start, end)
        if last - first <= count:
            return start, end
        if reverse:
            return self._sorted[last - count], end
        return start, successor(self._sorted[first + count - 1])

    def mark(self) -> None:
        """Open a savepoint. Each is closed by `release` or `undo`, the newest first."""
        self._marks.append((len(self._undo), len(self.clears), len(self.notices), len(self.events)))

    def release(self) -> None:
        self._marks.pop()
        if not self._marks:
            self._undo.clear()

    def undo(self) -> None:
        writes, clears, notices, events = self._marks.pop()
        del self.clears[clears:], self.notices[notices:], self.events[events:]
        while len(self._undo) > writes:
            key, previous = self._undo.pop()
            if previous is _UNSET:
                del self.values[key]
                self.fresh.discard(key)
            else:
                self.values[key] = previous

    def _keys_in(self, start: bytes, end: bytes) -> list[bytes]:
        keys = self._sorted[slice(*self._places(start, end))]
        return [key for key in dict.fromkeys(keys) if key in self.values]

    def _places(self, start: bytes, end: bytes) -> tuple[int, int]:
        if len(self._unsorted) > 200:  # Sorting costs about as much as this many insertions.
            self._sorted += self._unsorted
            self._sorted.sort()
        else:
            for key in self._unsorted:
                insort(self._sorted, key)
        self._unsorted.clear()
        return bisect_left(self._sorted, start), bisect_left(self._sorted, end)
