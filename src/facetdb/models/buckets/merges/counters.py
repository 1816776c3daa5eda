"""A counter, which is the sum of what each lane has added.

    notes = ["counter", {lane: [its latest number, its total]}]

A number that was simply put counts as the total of its version's `lone_lane`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from facetdb.errors import InvalidArgument
from facetdb.models.buckets import contents
from facetdb.models.buckets.clocks import Version

if TYPE_CHECKING:
    from facetdb.models.buckets.merges import Draw

_KIND = "counter"


class Count:
    def __init__(self, siblings: Sequence[Version]) -> None:
        self._lanes: dict[int, list[int]] = {}
        for each in siblings:
            value, notes = contents.decode(each.content)
            is_noted = notes is not None and notes[0] == _KIND
            lanes = notes[1] if is_noted else {each.lone_lane(): [1, _whole(value)]}
            for lane, entry in lanes.items():
                self._lanes[lane] = max(entry, self._lanes.get(lane, entry))

    def value(self) -> int:
        return sum(total for _, total in self._lanes.values())

    def changed(self, new: Any, draw: Draw) -> bytes:
        lanes = dict(self._lanes)
        if added := _whole(new) - self.value():
            lane, number = draw({lane: number for lane, (number, _) in lanes.items()})
            lanes[lane] = [number, lanes.get(lane, [0, 0])[1] + added]
        return contents.encode(new, [_KIND, lanes])


def _whole(value: Any) -> int:
    if type(value) is not int:
        raise InvalidArgument(f"a counter is an int, not {value!r:.80}")
    return value
