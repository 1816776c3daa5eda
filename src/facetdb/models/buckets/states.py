"""One key of a bucket in the engine: its siblings, and the clock of all that it has ever had.

The clock is never cut, and outlasts a deletion. It is what tells a version that another database
has superseded from one that it has yet to see, however long they have been apart.
"""

from __future__ import annotations

from hashlib import blake2b
from typing import Any, NamedTuple

from facetdb.core import values
from facetdb.errors import Error, InvalidArgument
from facetdb.models.buckets import clocks, contents
from facetdb.models.buckets.clocks import Clock, Seen, Version

DIGEST_BYTES = 8


class State(NamedTuple):
    siblings: tuple[Version, ...]
    """In the order of their dots. The clock has each one's, so no two share a lane."""
    clock: Clock

    def seen(self) -> Seen:
        return clocks.seen_of(self.clock, [each.lane for each in self.siblings])

    def without(self, seen: Seen) -> State:
        """Once all that a context covers is superseded."""
        if not seen.clock:
            return self
        staying = tuple(each for each in self.siblings if not seen.covers(each.lane, each.number))
        return State(staying, clocks.joined([self.clock, seen.clock]))

    def having(self, new: Version) -> State:
        clock = dict(self.clock)
        clock.pop(new.lane, None)
        clock[new.lane] = new.number
        return State(tuple(sorted([*self.siblings, new])), clock)

    def joined(self, other: State) -> State:
        """A version stays unless one side has heard of it, and no longer has it."""
        if not self.clock:
            return other
        theirs = {each[:2] for each in other.siblings}
        kept = [each for each in self.siblings if each[:2] in theirs or other._lacks(each)]
        kept += filter(self._lacks, other.siblings)
        return State(tuple(sorted(kept)), clocks.joined([self.clock, other.clock]))

    def outline(self) -> State:
        """Without the contents, which `joined` does not go by."""
        return State(tuple(each._replace(content=b"") for each in self.siblings), self.clock)

    def digest(self, key: str) -> int:
        """Equal for equal states, in every database. A dot never names two contents."""
        if not self.clock:
            return 0
        told = values.encode(
            [key, sorted(self.clock.items()), [each.lane for each in self.siblings]]
        )
        return int.from_bytes(blake2b(told, digest_size=DIGEST_BYTES).digest())

    def encode(self) -> bytes:
        return values.encode([self.clock, [(each.lane, each.content) for each in self.siblings]])

    def _lacks(self, version: Version) -> bool:
        """Whether it has never heard of it."""
        return self.clock.get(version.lane, 0) < version.number


EMPTY = State((), {})


def decode(stored: bytes | None) -> State:
    return EMPTY if stored is None else _state(*values.decode(stored))


def _state(clock: Clock, siblings: list[Any]) -> State:
    return State(tuple([Version(lane, clock[lane], content) for lane, content in siblings]), clock)


def received(encoded: Any, *, is_outline: bool = False) -> State:
    """`decode`, for bytes that come from outside."""
    try:
        state, lane = _state(*values.decode_sent(encoded)), -1
        for each in state.siblings:
            if type(each.lane) is not int or lane >= (lane := each.lane):
                break
            if not is_outline:
                contents.verify(each.content)
        else:
            if clocks.is_clock(state.clock):
                return state
    except (Error, AttributeError, LookupError, TypeError, ValueError):
        pass
    raise InvalidArgument("the versions of a key are damaged")
