"""Sets and maps, in which a removed item stays removed.

A value is taken apart into *facts*: that a field holds some value, or a document, or a list; that a
list has some item. Each fact has the dots of the changes that made it. A sibling that lacks a fact,
though its clock covers those dots, has removed it. One that does not has yet to hear of it.
This is the observed-remove set without tombstones of Bieniusa and others.

    notes = ["facts", clock, [each fact's dots, in the order in which the value has them], moved]
    moved = {a fact's position: its `repeat`, if a merge has left a gap below that}; or it is absent

In a value that was simply put, every fact has one dot, on its version's `lone_lane`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple

from facetdb.core import values
from facetdb.errors import InvalidArgument, Unmerged
from facetdb.models.buckets import clocks, contents
from facetdb.models.buckets.clocks import Clock, Version

if TYPE_CHECKING:
    from facetdb.models.buckets.merges import Draw

Path = tuple[str, ...]
Dots = frozenset[tuple[int, int]]

_KIND = "facts"
_DOCUMENT, _LIST, _ITEM, _SCALAR = range(4)


class _Fact(NamedTuple):
    path: Path
    kind: int
    encoded: bytes = b""
    repeat: int = 0
    """What tells it from the equal items of its list: at first, how many come before it."""


class Map:
    """Documents merge field by field, and lists item by item.

    If writers gave one field different values at once, one is chosen, the same everywhere.
    """

    def __init__(self, siblings: Sequence[Version]) -> None:
        self._clock: Clock = {}
        self._dots: dict[_Fact, Dots] = {}
        for each in siblings:
            self._join(each)

    def value(self) -> Any:
        return self._built(list(self._dots), 0) if self._dots else {}

    def changed(self, new: Any, draw: Draw) -> bytes:
        contents.encode(new)  # Which refuses what cannot be taken apart.
        facts, clock, fresh = list(_facts(new)), self._clock, Dots()
        moved = self._moved(facts)
        facts = _renumbered(facts, moved)
        # A removed container that is still there only for what it holds is not added anew.
        known = dict.fromkeys(_holders(self._dots) & _holders(facts), Dots()) | self._dots
        if not known.keys() >= set(facts):
            lane, number = draw(clock)
            clock, fresh = clocks.joined([clock, {lane: number}]), frozenset([(lane, number)])
        dots = [sorted(known.get(fact, fresh)) for fact in facts]
        return contents.encode(new, [_KIND, clock, dots, moved] if moved else [_KIND, clock, dots])

    def _moved(self, facts: Sequence[_Fact]) -> dict[int, int]:
        """Equal items keep the numbers that they have, or they would count as newly added."""
        if not any(fact.repeat for fact in self._dots):
            return {}
        repeats: dict[tuple[Any, ...], list[int]] = {}
        for fact in sorted(self._dots):
            repeats.setdefault(fact[:-1], []).append(fact.repeat)
        moved = {}
        for at, fact in enumerate(facts):
            had = repeats.get(fact[:-1], [0])
            nearest = min(fact.repeat, len(had) - 1)
            if gap := had[nearest] - nearest:
                moved[at] = fact.repeat + gap
        return moved

    def _join(self, version: Version) -> None:
        value, notes = contents.decode(version.content)
        facts = list(_facts(value))
        if notes is not None and notes[0] == _KIND:
            _, clock, listed, *moved = notes
            facts = _renumbered(facts, *moved) if moved else facts
            theirs = {f: frozenset(map(tuple, dots)) for f, dots in zip(facts, listed, strict=True)}
        else:
            clock = {version.lone_lane(): 1}
            theirs = dict.fromkeys(facts, frozenset(clock.items()))
        joined = {}
        for fact in self._dots | theirs:
            one, other = self._dots.get(fact, Dots()), theirs.get(fact, Dots())
            if dots := one & other | _unheard(one, clock) | _unheard(other, self._clock):
                joined[fact] = dots
        self._dots, self._clock = joined, clocks.joined([self._clock, clock])

    def _built(self, facts: Sequence[_Fact], depth: int) -> Any:
        """The value at a path, from the facts at it and beneath it."""
        rivals: dict[object, list[_Fact]] = {}
        for fact in facts:  # What lies within a container keeps it in being.
            kind = (
                _DOCUMENT if len(fact.path) > depth else _LIST if fact.kind == _ITEM else fact.kind
            )
            rivals.setdefault(fact.encoded if kind == _SCALAR else kind, []).append(fact)
        if len(rivals) > 1:
            self._contested(facts[0].path[:depth])
        shape = next((kind for kind in (_DOCUMENT, _LIST) if kind in rivals), None)
        if shape == _LIST:
            return [values.decode(fact.encoded) for fact in rivals[shape] if fact.kind == _ITEM]
        if shape is None:
            return values.decode(max(facts, key=lambda fact: fact.encoded).encoded)
        fields: dict[str, list[_Fact]] = {}
        for fact in (fact for fact in rivals[shape] if len(fact.path) > depth):
            fields.setdefault(fact.path[depth], []).append(fact)
        return {name: self._built(inner, depth + 1) for name, inner in fields.items()}

    def _contested(self, path: Path) -> None:
        pass


class Document(Map):
    """What is taken if no merge is named: a map that never chooses between two writes."""

    def _contested(self, path: Path) -> None:
        raise Unmerged(
            f"siblings have different values for {'.'.join(path) or 'the key'}. Nothing was "
            "written; pass merge='map' to keep one of them, or a function that merges them."
        )


class Members(Map):
    """A set. It is stored as a list."""

    def value(self) -> set[Any]:
        if any(fact.path or fact.kind not in (_LIST, _ITEM) for fact in self._dots):
            raise InvalidArgument("the key's value is not a list, so it cannot be merged as a set")
        return {_member(values.decode(fact.encoded)) for fact in self._dots if fact.kind == _ITEM}

    def changed(self, new: Any, draw: Draw) -> bytes:
        if not isinstance(new, set | frozenset):
            raise InvalidArgument(f"the change of a set must return a set, not {new!r:.80}")
        return super().changed(sorted(new, key=values.encode), draw)


def _facts(value: Any, path: Path = ()) -> Iterator[_Fact]:
    if isinstance(value, dict):
        yield _Fact(path, _DOCUMENT)
        for name, inner in value.items():
            yield from _facts(inner, (*path, name))
    elif isinstance(value, list | tuple):
        yield _Fact(path, _LIST)
        earlier = Counter[bytes]()
        for encoded in map(values.encode, value):
            yield _Fact(path, _ITEM, encoded, earlier[encoded])
            earlier[encoded] += 1
    else:
        yield _Fact(path, _SCALAR, values.encode(value))


def _holders(facts: Iterable[_Fact]) -> set[_Fact]:
    """The documents and lists that any of these lie within."""
    places = {(fact.path, fact.kind == _ITEM) for fact in facts}
    lists = {_Fact(path, _LIST) for path, is_item in places if is_item}
    return lists | {_Fact(path[:n], _DOCUMENT) for path, _ in places for n in range(len(path))}


def _renumbered(facts: Sequence[_Fact], moved: dict[int, int]) -> list[_Fact]:
    return [f._replace(repeat=int(moved[at])) if at in moved else f for at, f in enumerate(facts)]


def _unheard(dots: Dots, clock: Clock) -> Dots:
    return frozenset((lane, number) for lane, number in dots if clock.get(lane, 0) < number)


def _member(item: Any) -> Any:
    if isinstance(item, dict):
        raise InvalidArgument("a list of documents cannot be merged as a set; merge it as a map")
    if isinstance(item, Decimal) and item.is_snan():
        raise InvalidArgument("a signalling NaN cannot be in a set; merge the list as a map")
    return tuple(map(_member, item)) if isinstance(item, list) else item
