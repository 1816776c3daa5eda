"""The geo commands. Places are the members of a sorted set, with scores from `geohash`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from facetdb.core.access import DELETE, SELECT
from facetdb.models.keys import geohash
from facetdb.models.keys.commands import sorted_sets
from facetdb.models.keys.commands.table import (
    COPYING,
    ONE_KEY,
    STORING,
    TWO_KEYS,
    UPSERT,
    Where,
    command,
)
from facetdb.models.keys.doubles import double
from facetdb.models.keys.geohash import MAX_LATITUDE, MAX_LONGITUDE, Box, Circle, Point
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds.scores import Scores
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.replies import NULL_ARRAY, CommandError, Digits, Reply, syntax_error

_METRES = {b"m": 1.0, b"km": 1000.0, b"ft": 0.3048, b"mi": 1609.34}
_STEPS_A_PLACE, _STEPS_A_CELL = 8, 30
_NOWHERE, _NO_AREA = Point(0, 0), Circle(0)
_DETAILS = (b"WITHDIST", b"WITHHASH", b"WITHCOORD")

# The options of each kind of search, with the number of words that follow them.
_READING = dict.fromkeys((*_DETAILS, b"ANY", b"ASC", b"DESC"), 0) | {b"COUNT": 1}
_STORING = _READING | {b"STORE": 1, b"STOREDIST": 1}
_SEARCHING = _READING | {b"FROMMEMBER": 1, b"FROMLONLAT": 2, b"BYRADIUS": 2, b"BYBOX": 3}
_RIVALS = {
    b"FROMMEMBER": b"FROMLONLAT",
    b"FROMLONLAT": b"FROMMEMBER",
    b"BYRADIUS": b"BYBOX",
    b"BYBOX": b"BYRADIUS",
}


@command("GEOADD", *UPSERT)
def geoadd(keys: Keyspace, key: bytes, x: bytes, y: bytes, member: bytes, *more: bytes) -> Reply:
    words = (x, y, member, *more)
    given = sorted_sets.leading_options(words, {b"NX", b"XX", b"CH"})
    options, rest = set(given), words[len(given) :]
    if not rest or len(rest) % 3 or options >= {b"NX", b"XX"}:
        raise syntax_error()
    scores = map(geohash.encode, map(_point, rest[::3], rest[1::3]))
    return sorted_sets.add(keys, key, list(zip(rest[2::3], scores, strict=True)), options)


@command("GEOPOS", SELECT)
def geopos(keys: Keyspace, key: bytes, *members: bytes) -> Reply:
    return [NULL_ARRAY if at is None else _coordinates(at) for at in _places(keys, key, members)]


@command("GEOHASH", SELECT)
def geohash_(keys: Keyspace, key: bytes, *members: bytes) -> Reply:
    return [None if at is None else geohash.spell(at) for at in _places(keys, key, members)]


@command("GEODIST", SELECT)
def geodist(keys: Keyspace, key: bytes, first: bytes, second: bytes, *words: bytes) -> Reply:
    if len(words) > 1:
        raise syntax_error()
    unit = _unit(words[0] if words else b"m")
    a, b = _places(keys, key, (first, second))
    return None if a is None or b is None else _length(geohash.distance(a, b) / unit)


def _places(keys: Keyspace, key: bytes, members: Sequence[bytes]) -> list[Point | None]:
    found = Scores(keys, key).get_many(members)
    return [geohash.decode(found[member]) if member in found else None for member in members]


def _point(x: bytes, y: bytes) -> Point:
    longitude, latitude = double(x), double(y)
    if abs(longitude) > MAX_LONGITUDE or abs(latitude) > MAX_LATITUDE:
        raise CommandError(f"invalid longitude,latitude pair {longitude:f},{latitude:f}")
    return Point(longitude, latitude)


def _unit(word: bytes) -> float:
    if word.lower() not in _METRES:
        raise CommandError("unsupported unit provided. please use M, KM, FT, MI")
    return _METRES[word.lower()]


def _length(units: float) -> bytes:
    return b"%.4f" % units


def _coordinates(point: Point) -> Reply:
    return [Digits((b"%.17f" % degrees).rstrip(b"0").rstrip(b".")) for degrees in point]


class _Hit(NamedTuple):
    member: bytes
    score: float
    metres: float


@dataclass(slots=True)
class _Search:
    """A search of one key, filled in from the options in the order in which they come."""

    keys: Keyspace
    key: bytes
    scores: Scores = field(init=False)
    given: set[bytes] = field(default_factory=set)
    centre: Point = _NOWHERE
    shape: Circle | Box = _NO_AREA
    unit: float = 1
    count: int | None = None
    descending: bool | None = None
    target: bytes | None = None
    stores_distances: bool = False

    def __post_init__(self) -> None:
        self.scores = Scores(self.keys, self.key)

    def read(self, words: Sequence[bytes], lengths: dict[bytes, int]) -> None:
        at = 0
        while at < len(words):
            option = words[at].upper()
            end = at + 1 + lengths.get(option, len(words))
            if end > len(words) or _RIVALS.get(option) in self.given:
                raise syntax_error()
            self.take(option, *words[at + 1 : end])
            at = end

    def take(self, option: bytes, *values: bytes) -> None:
        self.given.add(option)
        match option:
            case b"ASC" | b"DESC":
                self.descending = option == b"DESC"
            case b"COUNT":
                self.count = integer(values[0])
                if self.count <= 0:
                    raise CommandError("COUNT must be > 0")
            case b"STORE" | b"STOREDIST":
                self.target = values[0] if values else self.target
                self.stores_distances = option == b"STOREDIST"
            case b"FROMLONLAT":
                self.centre = _point(*values)
            case b"FROMMEMBER" if self.scores:
                if (score := self.scores.get(values[0])) is None:
                    raise CommandError("could not decode requested zset member")
                self.centre = geohash.decode(score)
            case b"BYRADIUS":
                self._take_circle(*values)
            case b"BYBOX":
                self._take_box(*values)

    def _take_circle(self, radius: bytes, unit: bytes) -> None:
        if (length := double(radius, "need numeric radius")) < 0:
            raise CommandError("radius cannot be negative")
        self.unit = _unit(unit)
        self.shape = Circle(length * self.unit)

    def _take_box(self, width: bytes, height: bytes, unit: bytes) -> None:
        sides = double(width, "need numeric width"), double(height, "need numeric height")
        if min(sides) < 0:
            raise CommandError("height or width cannot be negative")
        self.unit = _unit(unit)
        self.shape = Box(*(side * self.unit for side in sides))

    def refuse_details(self, culprit: str) -> None:
        if self.target is not None and not self.given.isdisjoint(_DETAILS):
            raise CommandError(
                f"{culprit} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )

    def require_area(self, name: str) -> None:
        if self.given.isdisjoint((b"FROMMEMBER", b"FROMLONLAT")):
            raise CommandError(
                f"exactly one of FROMMEMBER or FROMLONLAT can be specified for {name}"
            )
        if self.given.isdisjoint((b"BYRADIUS", b"BYBOX")):
            raise CommandError(f"exactly one of BYRADIUS and BYBOX can be specified for {name}")

    def run(self, event: bytes) -> Reply:
        """`event` is what a search that stores is to notify."""
        takes_any = b"ANY" in self.given
        if takes_any and self.count is None:
            raise CommandError("the ANY argument requires COUNT argument")
        hits = list(islice(self._hits(), self.count if takes_any else None))
        if self.descending is not None or (self.count and not takes_any):
            hits.sort(key=attrgetter("metres"), reverse=bool(self.descending))
        hits = hits[: self.count]
        if self.target is None:
            return list(map(self._describe, hits))
        self.keys.require(DELETE, self.target)
        if self.stores_distances:
            hits = [hit._replace(score=hit.metres / self.unit) for hit in hits]
        return sorted_sets.store(self.keys, self.target, {h.member: h.score for h in hits}, event)

    def _hits(self) -> Iterator[_Hit]:
        scores, spend = self.scores, self.keys.txn.spend
        for low, high in geohash.ranges(self.centre, self.shape) if scores else ():
            spend(_STEPS_A_CELL)
            ranks = range(scores.below_score(low), scores.below_score(high))
            for member, score in scores.items(ranks):
                spend(_STEPS_A_PLACE)
                metres = self.shape.distance_within(self.centre, geohash.decode(score))
                if metres is not None:
                    yield _Hit(member, score, metres)

    def _describe(self, hit: _Hit) -> Reply:
        details: list[Reply] = []
        if b"WITHDIST" in self.given:
            details.append(_length(hit.metres / self.unit))
        if b"WITHHASH" in self.given:
            details.append(int(hit.score))
        if b"WITHCOORD" in self.given:
            details.append(_coordinates(geohash.decode(hit.score)))
        return [hit.member, *details] if details else hit.member


def _target_among(first_option: int) -> Where:
    """The key, and that of the last STORE or STOREDIST."""

    def find(words: Sequence[bytes]) -> list[bytes]:
        rest = iter(words[first_option:])
        found: list[bytes] = []
        for word in rest:
            if word.upper() in (b"STORE", b"STOREDIST"):
                found += islice(rest, 1)
        return found[-1:]

    return ONE_KEY._replace(find=find)


def _enter_radius(suffix: str, options: dict[bytes, int]) -> None:
    stores = b"STORE" in options
    needs = (SELECT, *UPSERT) if stores else (SELECT,)

    def finish(search: _Search, words: Sequence[bytes]) -> Reply:
        search.read(words, options)
        search.refuse_details("STORE option in GEORADIUS")
        return search.run(b"georadiusstore")

    @command(f"GEORADIUS{suffix}", *needs, keys=_target_among(5) if stores else None, roles=COPYING)
    def around_point(
        keys: Keyspace, key: bytes, x: bytes, y: bytes, radius: bytes, unit: bytes, *words: bytes
    ) -> Reply:
        search = _Search(keys, key)
        search.take(b"FROMLONLAT", x, y)
        search.take(b"BYRADIUS", radius, unit)
        return finish(search, words)

    @command(
        f"GEORADIUSBYMEMBER{suffix}",
        *needs,
        keys=_target_among(4) if stores else None,
        roles=COPYING,
    )
    def around_member(
        keys: Keyspace, key: bytes, member: bytes, radius: bytes, unit: bytes, *words: bytes
    ) -> Reply:
        search = _Search(keys, key)
        if search.scores:
            search.take(b"FROMMEMBER", member)
            search.take(b"BYRADIUS", radius, unit)
        return finish(search, words)


_enter_radius("", _STORING)
_enter_radius("_RO", _READING)


@command("GEOSEARCH", SELECT)
def geosearch(
    keys: Keyspace, key: bytes, a: bytes, b: bytes, c: bytes, d: bytes, e: bytes, *more: bytes
) -> Reply:
    search = _Search(keys, key)
    search.read((a, b, c, d, e, *more), _SEARCHING)
    search.require_area("GEOSEARCH")
    return search.run(b"geosearchstore")


@command("GEOSEARCHSTORE", SELECT, *UPSERT, DELETE, keys=TWO_KEYS, roles=STORING)
def geosearchstore(
    keys: Keyspace,
    target: bytes,
    key: bytes,
    a: bytes,
    b: bytes,
    c: bytes,
    d: bytes,
    e: bytes,
    *more: bytes,
) -> Reply:
    search = _Search(keys, key, target=target)
    search.read((a, b, c, d, e, *more), _SEARCHING | {b"STOREDIST": 0})
    search.refuse_details("GEOSEARCHSTORE")
    search.require_area("GEOSEARCHSTORE")
    return search.run(b"geosearchstore")
