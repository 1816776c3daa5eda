"""The sorted-set commands that name members, and what the other groups of them share.

Each checks its arguments and its key in the order that Redis does.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from itertools import takewhile

from facetdb.core.access import DELETE, SELECT
from facetdb.models.keys import events, slots
from facetdb.models.keys.commands import arguments
from facetdb.models.keys.commands.hashes import MAX_DRAWS
from facetdb.models.keys.commands.outcomes import finish_store, notify_removal
from facetdb.models.keys.commands.table import UPSERT, Trait, command
from facetdb.models.keys.doubles import double
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds.scores import Item, Scores
from facetdb.models.keys.numbers import INT_MAX, integer_between
from facetdb.models.keys.replies import CommandError, Pairs, Reply, spell_double, syntax_error

_COMPARING = (b"INCR", b"CH", b"GT", b"LT")
"""With these, what ZADD answers or does depends on a stored score."""
_ADD_OPTIONS = {b"NX", b"XX", b"GT", b"LT", b"CH", b"INCR"}
_STEPS_A_DRAW = 3


def listed(items: Iterable[Item], with_scores: bool) -> Reply:
    return Pairs(items) if with_scores else [member for member, _ in items]


def store(keys: Keyspace, key: bytes, scores: Mapping[bytes, float], event: bytes) -> int:
    """Put a result in the place of whatever a key holds. An empty one deletes the key."""
    if scores:
        Scores(keys, key, anew=True).update(scores)
    return finish_store(keys, events.SORTED_SETS, event, key, len(scores))


def leading_options(words: Sequence[bytes], known: AbstractSet[bytes]) -> list[bytes]:
    return list(takewhile(known.__contains__, map(bytes.upper, words)))


def add(keys: Keyspace, key: bytes, items: Sequence[Item], options: AbstractSet[bytes]) -> Reply:
    """ZADD, once its arguments are read. A member that is repeated sees its earlier score."""
    if not options.isdisjoint(_COMPARING):
        keys.require(SELECT, key)
    scores, increments = Scores(keys, key), b"INCR" in options
    before = scores.get_many(member for member, _ in items)
    changes: dict[bytes, float] = {}
    added = updated = 0
    outcome = None
    for member, given in items:
        old = changes.get(member, before.get(member))
        outcome = _outcome(old, given, options)
        if outcome is not None and outcome != old:
            changes[member] = outcome
            added += old is None
            updated += old is not None
    if changes:
        scores.update(changes)
        keys.notify(events.SORTED_SETS, b"zincr" if increments else b"zadd", key)
    if increments:
        return outcome
    return added + updated if b"CH" in options else added


def _outcome(old: float | None, given: float, options: AbstractSet[bytes]) -> float | None:
    """A member's next score, or None if the options leave it alone."""
    if old is None:
        return None if b"XX" in options else given
    if b"NX" in options:
        return None
    score = old + given if b"INCR" in options else given
    if math.isnan(score):
        raise CommandError("resulting score is not a number (NaN)")
    held_back = (b"GT" in options and score <= old) or (b"LT" in options and score >= old)
    return None if held_back else score


@command("ZADD", *UPSERT)
def zadd(keys: Keyspace, key: bytes, score: bytes, member: bytes, *more: bytes) -> Reply:
    words = (score, member, *more)
    given = leading_options(words, _ADD_OPTIONS)
    options, rest = set(given), words[len(given) :]
    if not rest or len(rest) % 2:
        raise syntax_error()
    if options >= {b"NX", b"XX"}:
        raise CommandError("XX and NX options at the same time are not compatible")
    if len(options & {b"GT", b"LT", b"NX"}) > 1:
        raise CommandError("GT, LT, and/or NX options at the same time are not compatible")
    if b"INCR" in options and len(rest) > 2:
        raise CommandError("INCR option supports a single increment-element pair")
    return add(keys, key, list(zip(rest[1::2], map(double, rest[::2]), strict=True)), options)


@command("ZINCRBY", SELECT, *UPSERT)
def zincrby(keys: Keyspace, key: bytes, increment: bytes, member: bytes) -> Reply:
    return zadd(keys, key, b"INCR", increment, member)


@command("ZREM", DELETE)
def zrem(keys: Keyspace, key: bytes, member: bytes, *more: bytes) -> int:
    removed = Scores(keys, key).delete((member, *more))
    if removed:
        notify_removal(keys, events.SORTED_SETS, b"zrem", key)
    return removed


@command("ZCARD", SELECT, traits=Trait.GLANCES)
def zcard(keys: Keyspace, key: bytes) -> int:
    return len(Scores(keys, key))


@command("ZSCORE", SELECT, traits=Trait.GLANCES)
def zscore(keys: Keyspace, key: bytes, member: bytes) -> float | None:
    return Scores(keys, key).get(member)


@command("ZMSCORE", SELECT, traits=Trait.GLANCES)
def zmscore(keys: Keyspace, key: bytes, member: bytes, *more: bytes) -> Reply:
    wanted = (member, *more)
    return list(map(Scores(keys, key).get_many(wanted).get, wanted))


@command("ZRANK", SELECT)
def zrank(keys: Keyspace, key: bytes, member: bytes) -> int | None:
    return Scores(keys, key).rank(member)


@command("ZREVRANK", SELECT)
def zrevrank(keys: Keyspace, key: bytes, member: bytes) -> int | None:
    scores = Scores(keys, key)
    rank = scores.rank(member)
    return None if rank is None else len(scores) - 1 - rank


@command("ZSCAN", SELECT)
def zscan(keys: Keyspace, key: bytes, cursor: bytes, *words: bytes) -> Reply:
    place, scores = arguments.cursor(cursor), Scores(keys, key)
    if not scores:
        return [b"0", []]
    options = arguments.scan_options(keys, words)
    place, items = scores.step(place, options.size)
    pairs = ((member, spell_double(score)) for member, score in items if options.matches(member))
    return [b"%d" % place, [half for pair in pairs for half in pair]]


@command("ZRANDMEMBER", SELECT)
def zrandmember(keys: Keyspace, key: bytes, *words: bytes) -> Reply:
    if not words:
        return next((member for member, _ in _draw(keys, key, 1)), None)
    count, with_scores = integer_between(words[0], -INT_MAX, INT_MAX), len(words) > 1
    if with_scores and [word.upper() for word in words[1:]] != [b"WITHSCORES"]:
        raise syntax_error()
    if with_scores and abs(count) > INT_MAX // 2:
        raise CommandError("value is out of range")
    return listed(_draw(keys, key, count), with_scores)


def _draw(keys: Keyspace, key: bytes, count: int) -> Iterable[Item]:
    """Members at random, with even odds. They may repeat if `count` is negative."""
    scores = Scores(keys, key)
    places = range(len(scores))
    if not scores or count >= len(scores):
        return scores.items(places[::-1])
    if count < -MAX_DRAWS:
        raise CommandError(f"value is out of range, ask for {MAX_DRAWS:,} members at most")
    keys.txn.spend(abs(count) * _STEPS_A_DRAW)
    if count < 0:
        return scores.pick(slots.chance.choices(places, k=-count))
    return scores.pick(slots.chance.sample(places, count))
