"""What kinds of value occur where, in some schemaless records.

A census is a tree with a node for each field and list element. A node holds *facts*, such as
("text", 0) for "some value here is text" or ("scale", 2) for "some number here has two decimal
places". Each fact names a few *witnesses*: keys of records that show it.

Witnesses let a census follow updates without the old records. After some keys have changed, the
true facts lie between `without(changed)` and the whole census, each plus the new records' facts.
Types only widen as facts are added, so when both give the same types, those are the true ones.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence, Sized
from decimal import Decimal
from itertools import chain, compress, filterfalse, islice, repeat
from operator import itemgetter
from typing import Any

from facetdb.columnar.kinds import kind_of, sole_kind

MAX_FIELDS = 200
"""The most fields of one object that get columns."""
MAX_DEPTH = 16
"""Objects and lists nested deeper than this are JSON text."""

_MAX_NAMES = 1000
"""An object with more names than this is used as a map, and new names are no longer recorded."""
_WITNESSES, _SAMPLE = 12, 16

Fact = tuple[str, int]
Measured = Iterable[tuple[Fact, Iterable[bool]]]
"""Facts about some numbers, each with a lazy answer to which of the numbers show it."""


class Census:
    __slots__ = ("closed", "count", "element", "facts", "fields")

    def __init__(self) -> None:
        self.facts: dict[Fact, list[bytes]] = {}
        self.fields: dict[str, Census] = {}
        self.element: Census | None = None
        self.count = 0
        """How many records have a value here."""
        self.closed = False
        """Whether objects here have fields besides `fields`, about which nothing is known."""

    def add(self, keys: Sequence[bytes], values: Sequence[Any], depth: int = 0) -> None:
        """Count some records (or, further down, values), each beside its record's key."""
        self.count += len(set(keys)) if depth > 2 else len(keys)  # Only there can keys repeat.
        for kind, (owners, group) in _by_kind(keys, values).items():
            if depth > MAX_DEPTH and kind in ("object", "list"):
                kind = "other"
            self._note((kind, 0), owners)
            if kind == "object":
                self._add_fields(owners, group, depth + 1)
            elif kind == "list":
                self.element = self.element or Census()
                repeated = chain.from_iterable(map(repeat, owners, map(len, group)))
                self.element.add(list(repeated), list(chain.from_iterable(group)), depth + 1)
            elif kind in _MEASURES:
                for fact, shown in _MEASURES[kind](group):
                    if witnesses := list(islice(compress(owners, shown), 3)):
                        self._note(fact, witnesses)

    def update(self, other: Census) -> None:
        """Add the facts of another census, sharing nothing with it."""
        self.count += other.count
        for fact, witnesses in other.facts.items():
            self._note(fact, witnesses)
        if other.element is not None:
            self.element = self.element or Census()
            self.element.update(other.element)
        for name, theirs in other.fields.items():
            if name in self.fields or not self.closed:
                self.fields.setdefault(name, Census()).update(theirs)
        if other.closed:
            self._close(other.fields)
        elif len(self.fields) > _MAX_NAMES:
            self._close(self.commonest(self.fields, MAX_FIELDS))

    def without(self, changed: Container[bytes]) -> Census:
        """The facts that certainly still hold when those keys' records are gone.

        Its counts are lower bounds, and may be negative.
        """
        kept = Census()
        kept.count = self.count - (len(changed) if isinstance(changed, Sized) else 1 << 60)
        kept.closed = self.closed
        for fact, witnesses in self.facts.items():
            if alive := [key for key in witnesses if key not in changed]:
                kept.facts[fact] = alive
        kept.fields = {name: field.without(changed) for name, field in self.fields.items()}
        kept.element = self.element and self.element.without(changed)
        return kept

    def commonest(self, names: Iterable[str], limit: int) -> list[str]:
        return sorted(names, key=lambda name: (name != "_id", -self.fields[name].count, name))[
            :limit
        ]

    def largest(self, measure: str) -> int:
        return max((size for name, size in self.facts if name == measure), default=0)

    def dump(self) -> list[Any]:
        """Plain lists, for `load`."""
        return [
            [[*fact, witnesses] for fact, witnesses in self.facts.items()],
            [[name, field.dump()] for name, field in self.fields.items()],
            self.element and self.element.dump(),
            self.count,
            self.closed,
        ]

    @classmethod
    def load(cls, dumped: Sequence[Any]) -> Census:
        census = cls()
        facts, fields, element, census.count, census.closed = dumped
        census.facts = {(name, size): witnesses for name, size, witnesses in facts}
        census.fields = {name: cls.load(field) for name, field in fields}
        census.element = element and cls.load(element)
        return census

    @classmethod
    def of(cls, parts: Iterable[Census]) -> Census:
        whole = cls()
        for part in parts:
            whole.update(part)
        return whole

    def _note(self, fact: Fact, owners: Sequence[bytes]) -> None:
        new, known = _spread(owners), self.facts.get(fact)
        self.facts[fact] = _spread([*known, *new]) if known else new

    def _add_fields(self, keys: Sequence[bytes], objects: Sequence[Any], depth: int) -> None:
        counts = Counter(chain.from_iterable(objects))
        if not self.closed and len(self.fields.keys() | counts.keys()) > _MAX_NAMES:
            totals = counts + Counter({name: field.count for name, field in self.fields.items()})
            kept = {name for name, _ in totals.most_common(MAX_FIELDS)}
            for name in filter(kept.__contains__, counts):
                self.fields.setdefault(name, Census())
            self._close(kept)
        sparse: dict[str, tuple[list[bytes], list[Any]]] = {}
        for name, count in counts.items():
            if name in self.fields or not self.closed:
                field = self.fields.setdefault(name, Census())
                if count == len(objects):
                    field.add(keys, list(map(itemgetter(name), objects)), depth)
                else:
                    sparse[name] = [], []
        if sparse:
            for key, fields in zip(keys, objects, strict=True):
                for name in sparse.keys() & fields.keys():
                    sparse[name][0].append(key)
                    sparse[name][1].append(fields[name])
            for name, (owners, values) in sparse.items():
                self.fields[name].add(owners, values, depth)

    def _close(self, known: Container[str]) -> None:
        self.fields = {name: field for name, field in self.fields.items() if name in known}
        self.closed = True


def _by_kind(
    keys: Sequence[bytes], values: Sequence[Any]
) -> dict[str, tuple[Sequence[bytes], Sequence[Any]]]:
    if (kind := sole_kind(values)) is not None:
        return {kind: (keys, values)}
    groups: dict[str, Any] = defaultdict(lambda: ([], []))
    for key, value in zip(keys, values, strict=True):
        owners, group = groups[kind_of(value)]
        owners.append(key)
        group.append(value)
    return groups


def _spread(keys: Sequence[bytes]) -> list[bytes]:
    """A few keys from all over the sequence, so that no one run of deletes takes them all."""
    if len(keys) > _WITNESSES:
        last = len(keys) - 1
        keys = [keys[last * step // (_WITNESSES - 1)] for step in range(_WITNESSES)]
    return list(dict.fromkeys(keys))


def _measure_integers(values: Sequence[int]) -> Measured:
    bound = max(-min(values), max(values))
    digits = len(str(bound))
    least = 10 ** (digits - 1) if bound else 0
    yield ("digits", digits), (abs(value) >= least for value in values)
    if bound > 1 << 53:
        yield ("beyond float", 0), (abs(value) > 1 << 53 for value in values)
    yield ("plain integer", 0), (type(value) is int for value in values)
    if set(map(type, values)) != {int}:
        yield ("subclass", 0), (type(v) is not int and -(1 << 31) <= v < 1 << 31 for v in values)


def _measure_texts(values: Sequence[str]) -> Measured:
    if set(map(type, values)) != {str}:
        yield ("subclass", 0), (type(value) is not str for value in values)


def _measure_floats(values: Sequence[float]) -> Measured:
    """A float is measured by its shortest spelling: beside decimals, 19.99 is 19.99."""
    finite = set(values)
    if not all(map(math.isfinite, finite)):
        finite = set(filter(math.isfinite, finite))
        yield ("beyond decimal", 0), (not math.isfinite(value) for value in values)
    if finite:
        digits = _digits(Decimal(repr(max(max(finite), -min(finite)))))
        least = float(f"1e{digits - 1}") if digits > 1 else 0
        yield ("digits", digits), (least <= abs(value) < math.inf for value in values)
        scale = _largest_scale(finite, digits)
        yield ("scale", scale), (v in finite and _float_scale(v) == scale for v in values)
        yield ("whole float", 0), map(float.is_integer, values)
    if 0 in finite:
        yield ("negative zero", 0), (not v and math.copysign(1, v) < 0 for v in values)


def _measure_decimals(values: Sequence[Decimal]) -> Measured:
    finite = list(filter(Decimal.is_finite, values))
    if len(finite) < len(values):
        yield ("beyond decimal", 0), (not value.is_finite() for value in values)
    if finite:
        digits = _digits(max(finite, key=Decimal.copy_abs))
        yield ("digits", digits), (v.is_finite() and _digits(v) == digits for v in values)
        unlike = [finite[0], *filterfalse(finite[0].same_quantum, finite)]
        scale = max(map(_scale, unlike))
        yield ("scale", scale), (v.is_finite() and _scale(v) == scale for v in values)
        coarsest = max(unlike, key=_exponent)
        yield ("exponent", _exponent(coarsest)), map(coarsest.same_quantum, values)
    if not all(finite):
        yield ("negative zero", 0), (not value and value.is_signed() for value in values)


def _digits(value: Decimal) -> int:
    return max(1, value.adjusted() + 1) if value else 1


def _scale(value: Decimal) -> int:
    return max(0, -_exponent(value))


def _exponent(value: Decimal) -> int:
    return int(value.as_tuple().exponent)


def _largest_scale(values: set[float], digits: int) -> int:
    """Spelling a float is slow. One of under 15 digits that rounding leaves alone needs none."""
    scale = max(map(_float_scale, islice(values, _SAMPLE)))
    if not 0 < scale < 15 - digits:
        return max(map(_float_scale, values))
    power, rounder = 10.0**scale, 1.5 * 2**52  # Beside the latter, a float keeps no fraction.
    longer = [v for v in values if (v * power + rounder - rounder) / power != v]
    return max([scale, *map(_float_scale, longer)])


def _float_scale(value: float) -> int:
    text = repr(value)
    return _scale(Decimal(text)) if "e" in text else len(text) - text.index(".") - 1


_MEASURES: dict[str, Callable[[Any], Measured]] = {
    "integer": _measure_integers,
    "float": _measure_floats,
    "decimal": _measure_decimals,
    "text": _measure_texts,
}
