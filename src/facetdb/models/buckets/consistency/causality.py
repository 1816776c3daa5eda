"""Which of a key's acknowledged writes a read reflects.

A read *reflects* the writes that it returned, and all that those superseded, at any remove. This is
worked out from the history alone, so the bucket's own clocks are checked rather than trusted.

Those sets grow with the run, so none is listed. The acknowledged writes are laid in *chains*, where
each supersedes the one before it, and a `Past` says how far it reaches along each chain. There are
about as many chains as there were ever siblings at once. A failed write is in no chain, so no read
can be said to miss it; but a read that returns it reflects all that it superseded.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate

from facetdb.errors import Corrupt
from facetdb.models.buckets.consistency.history import Write

Past = dict[int, int]
"""For some chains, how many of their writes."""


class Causality:
    def __init__(self, key: str, writes: Iterable[Write]) -> None:
        self._key = key
        self._pasts: dict[int, Past] = {}
        chains: list[list[int]] = []
        for write in sorted(writes, key=lambda write: write.number):
            past = self._pasts[write.number] = self.past(write.supersedes)
            if write.failure is None:
                whole = (chain for chain, reach in past.items() if reach == len(chains[chain]))
                if (chain := next(whole, len(chains))) == len(chains):
                    chains.append([])
                chains[chain].append(write.ended)
                past[chain] = len(chains[chain])
        # A write may be read, superseded and so overtaken before its own acknowledgement arrives.
        self._earliest = [list(accumulate(reversed(ends), min))[::-1] for ends in chains]
        """The first acknowledgement among a chain's writes, from each of them on."""
        self._by_age = sorted(range(len(chains)), key=lambda chain: self._earliest[chain][0])

    def past(self, numbers: Iterable[int]) -> Past:
        """What a read reflects if it returns these writes."""
        whole: Past = {}
        for number in numbers:
            if number not in self._pasts:
                raise Corrupt(f"a get of {self._key!r} returned a value that was not put there")
            extend(whole, self._pasts[number])
        return whole

    def first_missed(self, past: Past) -> int | None:
        """The time of the earliest acknowledgement of a write outside it, if there is one."""
        reaches = list(past.items())
        if (untouched := next((c for c in self._by_age if c not in past), None)) is not None:
            reaches.append((untouched, 0))
        earliest = self._earliest
        return min((earliest[c][at] for c, at in reaches if at < len(earliest[c])), default=None)


def extend(past: Past, other: Past) -> None:
    for chain, reach in other.items():
        if reach > past.get(chain, 0):
            past[chain] = reach


def includes(past: Past, other: Past) -> bool:
    return all(past.get(chain, 0) >= reach for chain, reach in other.items())
