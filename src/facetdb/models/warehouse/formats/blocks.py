"""Some rows of a file, and what was wrong with each value that had to become NULL."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

UNPARSED, ABSENT, GARBLED = 1, 2, 4
"""It is not of its type; its line ended before it; it is not text in the file's encoding."""

Flags = np.ndarray[Any, np.dtype[np.uint8]]


class Cells(NamedTuple):
    values: pa.Array
    faults: Flags | None = None
    """For each value, the sum of what was wrong. None if nothing was."""

    def flagged(self, *others: Flags | None) -> Cells:
        return self._replace(faults=merged(self.faults, *others))


class Block(NamedTuple):
    rows: int
    columns: dict[str, Cells]


def flags(where: Any, fault: int) -> Flags | None:
    """From an array of booleans."""
    marked = np.asarray(where, np.uint8)
    return marked * np.uint8(fault) if marked.any() else None


def merged(*several: Flags | None) -> Flags | None:
    given = [each for each in several if each is not None]
    return np.bitwise_or.reduce(given) if given else None


def gathered(inner: Flags | None, offsets: Any) -> Flags | None:
    """The faults of lists, from those of their elements. The offsets begin at 0."""
    if inner is None:
        return None
    outer = np.zeros(len(offsets) - 1, np.uint8)
    np.bitwise_or.at(outer, np.repeat(np.arange(len(outer)), np.diff(offsets)), inner)
    return outer
