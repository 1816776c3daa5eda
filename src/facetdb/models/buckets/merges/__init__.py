"""Making one value of siblings, and noting what a change did to it, so that later merges know."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from facetdb.errors import Corrupt, Error, InvalidArgument
from facetdb.models.buckets import contents
from facetdb.models.buckets.clocks import Version
from facetdb.models.buckets.merges.counters import Count
from facetdb.models.buckets.merges.facts import Document, Map, Members

Merge = str | Callable[[list[Any]], Any] | None
"""The name of one of ours, or the user's function of the siblings' values."""
Draw = Callable[[Mapping[int, int]], tuple[int, int]]
"""Gives a dot for a change, on a lane whose earlier ones the clock covers."""


class Merged(Protocol):
    def value(self) -> Any:
        """A copy of its own each time."""

    def changed(self, new: Any, draw: Draw) -> bytes:
        """The content of a version that supersedes the siblings."""


_NAMED: dict[str | None, Callable[[Sequence[Version]], Merged]] = {
    None: Document,
    "map": Map,
    "set": Members,
    "counter": Count,
}


def check(merge: Merge) -> None:
    if not callable(merge) and not (isinstance(merge, str | None) and merge in _NAMED):
        raise InvalidArgument(
            f"a merge is 'set', 'counter', 'map' or a function, not {merge!r:.80}"
        )


def merged(merge: Merge, siblings: Sequence[Version]) -> Merged:
    if callable(merge):
        return _Own(merge, siblings)
    try:
        return _NAMED[merge](siblings)
    except Error:
        raise
    except (AttributeError, LookupError, TypeError, ValueError):  # A sync takes notes on trust.
        raise Corrupt(
            "the notes of a merge are damaged; get the key, delete it, and put its value again"
        ) from None


class _Own:
    """The user's function gets every value, also if there is one or none."""

    def __init__(self, merge: Callable[[list[Any]], Any], siblings: Sequence[Version]) -> None:
        self._merge, self._siblings = merge, siblings

    def value(self) -> Any:
        return self._merge([contents.decode(each.content)[0] for each in self._siblings])

    def changed(self, new: Any, draw: Draw) -> bytes:
        return contents.encode(new)
