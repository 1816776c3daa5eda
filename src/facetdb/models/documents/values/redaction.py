"""Taking fields out of BSON, and putting them back into a changed copy of what was left.

Paths are case-folded and pass through arrays. Whatever is not named keeps its bytes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from facetdb.models.documents.values import codec

Tree = dict[str, "Tree | None"]
"""For each name, the paths beneath it, or None if it is hidden itself."""

_STRING, _DOCUMENT, _ARRAY, _NULL = 2, 3, 4, 10
_NESTED = _DOCUMENT, _ARRAY
_OPEN: Tree = {}


class Entangled(Exception):
    """The change cannot be made without losing what may be hidden, or putting it out of place."""


def tree(paths: Iterable[Sequence[str]]) -> Tree:
    root: Tree = {}
    for path in sorted(paths, key=len, reverse=True):  # So that a shorter one replaces the rest.
        level = root
        for step in path[:-1]:
            level = level.setdefault(step, {})  # type: ignore[assignment]
        level[path[-1]] = None
    return root


def without(encoded: bytes, hidden: Tree, kind: int = _DOCUMENT) -> bytes:
    kept = []
    for name, element in codec.split(encoded):
        beneath = hidden if kind == _ARRAY else _beneath(hidden, name)
        if beneath and element[0] in _NESTED:
            at = len(name) + 2
            kept.append(element[:at] + without(element[at:], beneath, element[0]))
        elif beneath is not None:
            kept.append(element)
    return codec.join(kept)


def restored(stored: bytes, changed: bytes, hidden: Tree) -> bytes:
    """`changed`, which has no hidden field, with those of `stored`.

    Whether this raises, and what `without` makes of its result, depend only on what is shown. So an
    embedded document that could hold a hidden field is never removed, only emptied.
    """
    new = dict(codec.split(changed))
    following: dict[bytes | None, list[bytes]] = {}
    previous = None  # A hidden field keeps its place behind the nearest field that is still there.
    for name, element in codec.split(stored):
        beneath, at, kind = _beneath(hidden, name), len(name) + 2, element[0]
        if beneath is None:
            following.setdefault(previous, []).append(element)
        elif beneath and _may_hide(element, at):
            given = new.get(name, element[:at] + codec.join([]))
            if given[0] != kind:
                raise Entangled(name.decode())
            restore = restored if kind == _DOCUMENT else _restored_array
            new[name] = element[:at] + restore(element[at:], given[at:], beneath)
        previous = name if name in new else previous
    parts = following.get(None, [])
    for name, element in new.items():
        parts += element, *following.get(name, ())
    return codec.join(parts)


def strings_at(encoded: bytes, path: tuple[str, ...]) -> Iterator[object]:
    """For each spelling of a path, its text, or None for a null, or else something that is not."""
    for name, element in codec.split(encoded):
        steps = tuple(name.decode().casefold().split("."))
        if steps == path[: len(steps)]:
            kind, content, rest = element[0], element[len(name) + 2 :], path[len(steps) :]
            if kind == _DOCUMENT and rest:
                yield from strings_at(content, rest)
            elif kind == _STRING and not rest:
                yield content[4:-1].decode()
            else:
                yield None if kind == _NULL else content


def _restored_array(stored: bytes, changed: bytes, hidden: Tree) -> bytes:
    """Elements may be edited in their places, or else be moved and added to while unchanged.

    After both at once, nothing would tell which element a hidden field belongs to.
    """
    new = [(element[0], element[len(name) + 2 :]) for name, element in codec.split(changed)]
    elements = list(codec.split(stored))
    old = {
        at: (element[0], element[len(name) + 2 :])
        for at, (name, element) in enumerate(elements)
        if _may_hide(element, len(name) + 2)
    }
    shown = {at: (kind, without(content, hidden, kind)) for at, (kind, content) in old.items()}
    origins = {at: at for at in old if new[at : at + 1] == [shown[at]]}
    places: dict[tuple[int, bytes], list[int]] = {}
    for at in reversed(range(len(new))):
        if at not in origins:
            places.setdefault(new[at], []).append(at)
    moved = [at for at in old if at not in origins]
    edited = []
    for at in moved:
        if places.get(shown[at]):
            origins[places[shown[at]].pop()] = at
        else:
            edited.append(at)
    for at in edited:
        if edited != moved or len(new) != len(elements) or new[at][0] != old[at][0]:
            raise Entangled("an array")
        origins[at] = at
    for at, origin in origins.items():
        kind, content = new[at]
        restore = restored if kind == _DOCUMENT else _restored_array
        new[at] = kind, restore(old[origin][1], content, hidden)
    return codec.join([b"%c%d\0%b" % (kind, at, content) for at, (kind, content) in enumerate(new)])


def _may_hide(element: bytes, at: int) -> bool:
    if element[0] != _ARRAY:
        return element[0] == _DOCUMENT
    return any(_may_hide(each, len(name) + 2) for name, each in codec.split(element[at:]))


def _beneath(hidden: Tree, name: bytes) -> Tree | None:
    """A name with dots in it counts as the path that it spells."""
    level: Tree | None = hidden
    for step in name.decode().casefold().split("."):
        level = level.get(step, _OPEN) if level else level
    return level
