"""The list commands. Each checks its arguments and its keys in the order that Redis does."""

from collections.abc import Callable, Sequence
from itertools import islice

from facetdb.core.access import DELETE, SELECT, UPDATE
from facetdb.models.keys.commands import arguments, counts
from facetdb.models.keys.commands.outcomes import notify_removal
from facetdb.models.keys.commands.table import (
    MOVING,
    TWO_KEYS,
    UPSERT,
    Trait,
    Where,
    command,
    counted,
)
from facetdb.models.keys.events import LISTS
from facetdb.models.keys.heads import LIST
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds.lists import List
from facetdb.models.keys.numbers import INT_MAX, integer
from facetdb.models.keys.replies import (
    NULL_ARRAY,
    OK,
    CommandError,
    Reply,
    syntax_error,
    wrong_arity,
)
from facetdb.models.keys.waiting import Blocked

_TAKE = (SELECT, DELETE)
_MOVE = (*_TAKE, *UPSERT)
_BEFORE_TIMEOUT = Where(1, -2)

_Taker = Callable[[Keyspace, bytes], Reply]
"""Takes from a list that exists, and makes the reply."""


# Reading


@command("LLEN", SELECT, traits=Trait.GLANCES)
def llen(keys: Keyspace, key: bytes) -> int:
    return len(List(keys, key))


@command("LINDEX", SELECT, traits=Trait.GLANCES)
def lindex(keys: Keyspace, key: bytes, index: bytes) -> bytes | None:
    items = List(keys, key)
    at = _index(items, index) if items else None
    return None if at is None else items.get(at)


@command("LRANGE", SELECT, traits=Trait.GLANCES)
def lrange(keys: Keyspace, key: bytes, start: bytes, end: bytes) -> Reply:
    low, high, items = integer(start), integer(end), List(keys, key)
    return items.read(*_span(items, low, high))


@command("LPOS", SELECT)
def lpos(keys: Keyspace, key: bytes, value: bytes, *words: bytes) -> Reply:
    rank, count, within = 1, None, 0
    for at in range(0, len(words), 2):
        match words[at].upper(), *words[at + 1 : at + 2]:
            case b"RANK", word:
                rank = _rank(word)
            case b"COUNT", word:
                count = counts.at_least(word, 0, "COUNT can't be negative")
            case b"MAXLEN", word:
                within = counts.at_least(word, 0, "MAXLEN can't be negative")
            case _:
                raise syntax_error()
    found = islice(List(keys, key).find(value, rank < 0, within), abs(rank) - 1, None)
    return next(found, None) if count is None else list(islice(found, count or None))


# Adding and changing


@command("LPUSH", *UPSERT)
def lpush(keys: Keyspace, key: bytes, value: bytes, *more: bytes) -> int:
    return _push(keys, key, (value, *more), left=True)


@command("RPUSH", *UPSERT)
def rpush(keys: Keyspace, key: bytes, value: bytes, *more: bytes) -> int:
    return _push(keys, key, (value, *more), left=False)


@command("LPUSHX", *UPSERT)
def lpushx(keys: Keyspace, key: bytes, value: bytes, *more: bytes) -> int:
    return lpush(keys, key, value, *more) if keys.get(key, LIST) else 0


@command("RPUSHX", *UPSERT)
def rpushx(keys: Keyspace, key: bytes, value: bytes, *more: bytes) -> int:
    return rpush(keys, key, value, *more) if keys.get(key, LIST) else 0


@command("LINSERT", SELECT, *UPSERT)
def linsert(keys: Keyspace, key: bytes, where: bytes, pivot: bytes, value: bytes) -> int:
    if where.upper() not in (b"BEFORE", b"AFTER"):
        raise syntax_error()
    items = List(keys, key)
    if (at := next(items.find(pivot), None)) is None:
        return -1 if items else 0
    items.insert(at + (where.upper() == b"AFTER"), value)
    keys.notify(LISTS, b"linsert", key)
    return len(items)


@command("LSET", UPDATE)
def lset(keys: Keyspace, key: bytes, index: bytes, value: bytes) -> Reply:
    if not (items := List(keys, key)):
        raise CommandError("no such key")
    if (at := _index(items, index)) is None:
        raise CommandError("index out of range")
    items.set(at, value)
    keys.notify(LISTS, b"lset", key)
    return OK


# Removing


@command("LREM", *_TAKE)
def lrem(keys: Keyspace, key: bytes, count: bytes, value: bytes) -> int:
    limit, items = integer(count), List(keys, key)
    doomed = list(islice(items.find(value, reverse=limit < 0), min(abs(limit), INT_MAX) or None))
    if doomed:
        items.remove(doomed[::-1] if limit < 0 else doomed)
        notify_removal(keys, LISTS, b"lrem", key)
    return len(doomed)


@command("LTRIM", DELETE)
def ltrim(keys: Keyspace, key: bytes, start: bytes, end: bytes) -> Reply:
    low, high = integer(start), integer(end)
    if items := List(keys, key):
        items.trim(*_span(items, low, high))
        notify_removal(keys, LISTS, b"ltrim", key)
    return OK


@command("LPOP", *_TAKE)
def lpop(keys: Keyspace, key: bytes, *words: bytes) -> Reply:
    return _pop_one_or_count(keys, key, words, left=True)


@command("RPOP", *_TAKE)
def rpop(keys: Keyspace, key: bytes, *words: bytes) -> Reply:
    return _pop_one_or_count(keys, key, words, left=False)


@command("LMPOP", *_TAKE, keys=counted(1))
def lmpop(keys: Keyspace, number: bytes, first: bytes, second: bytes, *more: bytes) -> Reply:
    names, take = _multiple_pop(number, (first, second, *more))
    name = _first_list(keys, names)
    return NULL_ARRAY if name is None else take(keys, name)


@command("LMOVE", *_MOVE, keys=TWO_KEYS, roles=MOVING)
def lmove(keys: Keyspace, key: bytes, target: bytes, side: bytes, target_side: bytes) -> Reply:
    take = _mover(target, side, target_side)
    return take(keys, key) if keys.get(key, LIST) else None


@command("RPOPLPUSH", *_MOVE, keys=TWO_KEYS, roles=MOVING)
def rpoplpush(keys: Keyspace, key: bytes, target: bytes) -> Reply:
    return lmove(keys, key, target, b"RIGHT", b"LEFT")


# Blocking


@command("BLPOP", *_TAKE, keys=_BEFORE_TIMEOUT, traits=Trait.BLOCKS)
def blpop(keys: Keyspace, key: bytes, second: bytes, *more: bytes) -> Reply | Blocked:
    words = (key, second, *more)
    return _take_or_wait(keys, words[:-1], words[-1], _popper(left=True))


@command("BRPOP", *_TAKE, keys=_BEFORE_TIMEOUT, traits=Trait.BLOCKS)
def brpop(keys: Keyspace, key: bytes, second: bytes, *more: bytes) -> Reply | Blocked:
    words = (key, second, *more)
    return _take_or_wait(keys, words[:-1], words[-1], _popper(left=False))


@command("BLMPOP", *_TAKE, keys=counted(2), traits=Trait.BLOCKS)
def blmpop(
    keys: Keyspace, timeout: bytes, number: bytes, first: bytes, second: bytes, *more: bytes
) -> Reply | Blocked:
    names, take = _multiple_pop(number, (first, second, *more))
    return _take_or_wait(keys, names, timeout, take)


@command("BLMOVE", *_MOVE, keys=TWO_KEYS, roles=MOVING, traits=Trait.BLOCKS)
def blmove(
    keys: Keyspace, key: bytes, target: bytes, side: bytes, target_side: bytes, timeout: bytes
) -> Reply | Blocked:
    return _take_or_wait(keys, [key], timeout, _mover(target, side, target_side), otherwise=None)


@command("BRPOPLPUSH", *_MOVE, keys=TWO_KEYS, roles=MOVING, traits=Trait.BLOCKS)
def brpoplpush(keys: Keyspace, key: bytes, target: bytes, timeout: bytes) -> Reply | Blocked:
    return blmove(keys, key, target, b"RIGHT", b"LEFT", timeout)


def _take_or_wait(
    keys: Keyspace,
    names: Sequence[bytes],
    timeout: bytes,
    take: _Taker,
    otherwise: Reply = NULL_ARRAY,
) -> Reply | Blocked:
    def again(later: Keyspace) -> Reply:
        for name, head in zip(names, later.find_many(names), strict=True):
            if head is not None and head.kind is LIST:
                return take(later, name)
        return None

    seconds, name = arguments.timeout(timeout), _first_list(keys, names)
    blocked = Blocked(keys.awaited(names), seconds, again, LIST, otherwise)
    return blocked.unless(keys, lambda: None if name is None else take(keys, name))


def _first_list(keys: Keyspace, names: Sequence[bytes]) -> bytes | None:
    """The first of these keys that exists, which must be a list."""
    if len(names) > 1:
        keys.find_many(names)
    return next((name for name in names if keys.get(name, LIST)), None)


def _push(keys: Keyspace, key: bytes, added: Sequence[bytes], left: bool) -> int:
    length = List(keys, key).push(added, left)
    keys.notify(LISTS, b"lpush" if left else b"rpush", key)
    return length


def _pop(keys: Keyspace, key: bytes, count: int, left: bool) -> list[bytes]:
    taken = List(keys, key).pop(count, left)
    notify_removal(keys, LISTS, b"lpop" if left else b"rpop", key)
    return taken


def _pop_one_or_count(keys: Keyspace, key: bytes, words: Sequence[bytes], left: bool) -> Reply:
    if not words:
        return _pop(keys, key, 1, left)[0] if keys.get(key, LIST) else None
    if len(words) > 1:
        raise wrong_arity("LPOP" if left else "RPOP")
    count = counts.to_pop(words[0])
    if keys.get(key, LIST) is None:
        return NULL_ARRAY
    return _pop(keys, key, count, left) if count else []


def _popper(left: bool) -> _Taker:
    return lambda keys, key: [key, *_pop(keys, key, 1, left)]


def _mover(target: bytes, side: bytes, target_side: bytes) -> _Taker:
    left, target_left = _is_left(side), _is_left(target_side)

    def move(keys: Keyspace, key: bytes) -> bytes:
        source = List(keys, key)
        value = source.get(0 if left else len(source) - 1)
        # The push comes first, so a list that is moved onto itself never ceases to exist.
        _push(keys, target, [value], target_left)
        source = List(keys, key)
        source.trim(*((1, len(source)) if left else (0, len(source) - 1)))
        notify_removal(keys, LISTS, b"lpop" if left else b"rpop", key)
        return value

    return move


def _multiple_pop(number: bytes, words: Sequence[bytes]) -> tuple[Sequence[bytes], _Taker]:
    """The keys of LMPOP or BLMPOP, and what it does to the first that exists."""
    size = counts.of_keys(number)
    if size >= len(words):
        raise syntax_error()
    left, options, count = _is_left(words[size]), words[size + 1 :], 1
    if len(options) >= 2 and options[0].upper() == b"COUNT":
        count = counts.at_least(options[1], 1, "count should be greater than 0")
        options = options[2:]
    if options:
        raise syntax_error()
    return words[:size], lambda keys, key: [key, _pop(keys, key, count, left)]


def _is_left(word: bytes) -> bool:
    if (side := word.upper()) not in (b"LEFT", b"RIGHT"):
        raise syntax_error()
    return side == b"LEFT"


def _rank(word: bytes) -> int:
    if not (rank := integer(word)):
        raise CommandError(
            "RANK can't be zero: use 1 to start from the first match, 2 from the second ... "
            "or use negative to start from the end of the list"
        )
    return rank


def _index(items: List, word: bytes) -> int | None:
    """An index that may count from the right, or None if it is out of range."""
    index = integer(word)
    return index % len(items) if -len(items) <= index < len(items) else None


def _span(items: List, start: int, end: int) -> tuple[int, int]:
    """Redis's inclusive bounds as the start and stop of a slice."""
    length = len(items)
    start = max(start + length, 0) if start < 0 else start
    stop = min((end + length if end < 0 else end) + 1, length)
    return (start, stop) if start < stop else (0, 0)
