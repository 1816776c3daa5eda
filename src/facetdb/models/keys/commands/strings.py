"""The string commands. Each checks its arguments and its key in the order that Redis does."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from facetdb.core.access import DELETE, SELECT, UPDATE
from facetdb.models.keys import numbers
from facetdb.models.keys.commands import arguments
from facetdb.models.keys.commands.arguments import EX, PX, UNITS, Unit
from facetdb.models.keys.commands.table import ALL_KEYS, UPSERT, Trait, Where, command
from facetdb.models.keys.events import GENERIC, STRINGS
from facetdb.models.keys.heads import NEVER, STRING, Head, short_string
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds import chunks
from facetdb.models.keys.kinds.chunks import EMPTY, Draft
from facetdb.models.keys.numbers import INT_MIN, integer
from facetdb.models.keys.replies import (
    MAX_REPLY_BYTES,
    OK,
    CommandError,
    Reply,
    syntax_error,
    too_large,
)

_SET_OPTIONS = {b"NX", b"XX", b"GET", b"KEEPTTL", *UNITS}
_GETEX_OPTIONS = {b"PERSIST", *UNITS}
_RIVALS = ({b"NX", b"XX"}, {b"KEEPTTL", b"PERSIST", *UNITS})
_ZERO = short_string(b"0", NEVER)


class _Options(NamedTuple):
    given: set[bytes]
    time: tuple[Unit, bytes] | None


@command("GET", SELECT, traits=Trait.GLANCES)
def get(keys: Keyspace, key: bytes) -> bytes | None:
    head = keys.get(key, STRING)
    if head is None:
        return None
    return chunks.read(keys.txn, keys.container, head) if head.value_id else head.data


@command("MGET", SELECT, keys=ALL_KEYS)
def mget(keys: Keyspace, key: bytes, *more: bytes) -> Reply:
    found = [h if h and h.kind is STRING else None for h in keys.find_many((key, *more))]
    long = {head for head in found if head and head.value_id}
    if sum(map(chunks.size_of, long)) > MAX_REPLY_BYTES:
        raise too_large()
    values = {head: chunks.read(keys.txn, keys.container, head) for head in long}
    return [head and (values[head] if head.value_id else head.data) for head in found]


@command("STRLEN", SELECT, traits=Trait.GLANCES)
def strlen(keys: Keyspace, key: bytes) -> int:
    return chunks.size_of(keys.get(key, STRING) or EMPTY)


@command("SUBSTR", SELECT, traits=Trait.GLANCES)
@command("GETRANGE", SELECT, traits=Trait.GLANCES)
def getrange(keys: Keyspace, key: bytes, start: bytes, end: bytes) -> bytes:
    first, last = integer(start), integer(end)
    head = keys.get(key, STRING)
    if head is None or last < first < 0:
        return b""
    first, last = (max(chunks.size_of(head) + at, 0) if at < 0 else at for at in (first, last))
    return chunks.read(keys.txn, keys.container, head, first, last + 1)


@command("SET", *UPSERT)
def set_(keys: Keyspace, key: bytes, value: bytes, *words: bytes) -> Reply:
    if not words:
        _set(keys, key, value)
        return OK
    given, time = _options(words, _SET_OPTIONS)
    expires = _deadline(keys, *time, "SET") if time else NEVER
    previous = None
    if b"GET" in given:
        keys.require(SELECT, key)
        previous = get(keys, key)
    old = keys.find(key)
    if (b"NX" if old else b"XX") in given:
        return previous
    if time:
        _set_until(keys, key, value, expires)
    else:
        _set(keys, key, value, old.expires if old and b"KEEPTTL" in given else NEVER)
    return previous if b"GET" in given else OK


@command("SETNX", *UPSERT)
def setnx(keys: Keyspace, key: bytes, value: bytes) -> int:
    return msetnx(keys, key, value)


@command("SETEX", *UPSERT)
def setex(keys: Keyspace, key: bytes, seconds: bytes, value: bytes) -> Reply:
    _set_until(keys, key, value, _deadline(keys, EX, seconds, "SETEX"))
    return OK


@command("PSETEX", *UPSERT)
def psetex(keys: Keyspace, key: bytes, milliseconds: bytes, value: bytes) -> Reply:
    _set_until(keys, key, value, _deadline(keys, PX, milliseconds, "PSETEX"))
    return OK


@command("MSET", *UPSERT, keys=Where(1, -1, 2))
def mset(keys: Keyspace, key: bytes, value: bytes, *more: bytes) -> Reply:
    words = key, value, *more
    keys.find_many(arguments.pairs(words, "MSET"))  # One read for the heads that are replaced.
    for name, data in zip(words[::2], words[1::2], strict=True):
        _set(keys, name, data)
    return OK


@command("MSETNX", *UPSERT, keys=Where(1, -1, 2))
def msetnx(keys: Keyspace, key: bytes, value: bytes, *more: bytes) -> int:
    if any(keys.find_many(arguments.pairs((key, value, *more), "MSETNX"))):
        return 0
    mset(keys, key, value, *more)
    return 1


@command("GETSET", SELECT, *UPSERT)
def getset(keys: Keyspace, key: bytes, value: bytes) -> Reply:
    previous = get(keys, key)
    _set(keys, key, value)
    return previous


@command("GETDEL", SELECT, DELETE)
def getdel(keys: Keyspace, key: bytes) -> Reply:
    previous = get(keys, key)
    keys.remove(key)
    if previous is not None:
        keys.notify(GENERIC, b"del", key)
    return previous


@command("GETEX", SELECT, UPDATE)
def getex(keys: Keyspace, key: bytes, *words: bytes) -> Reply:
    given, time = _options(words, _GETEX_OPTIONS)
    head = keys.get(key, STRING)
    if head is None:
        return None
    value = chunks.read(keys.txn, keys.container, head)
    if time:
        keys.set_expiry(key, head, _deadline(keys, *time, "GETEX"))
    elif b"PERSIST" in given and head.expires != NEVER:
        keys.set_expiry(key, head, None)
    return value


@command("APPEND", *UPSERT)
def append(keys: Keyspace, key: bytes, suffix: bytes) -> int:
    return _patch(keys, key, strlen(keys, key), suffix, b"append")


@command("SETRANGE", SELECT, *UPSERT)
def setrange(keys: Keyspace, key: bytes, offset: bytes, patch: bytes) -> int:
    """It needs SELECT because, with a HyperLogLog's header put on a value, PFADD would read it."""
    start = integer(offset)
    if start < 0:
        raise CommandError("offset is out of range")
    return _patch(keys, key, start, patch, b"setrange") if patch else strlen(keys, key)


@command("INCR", SELECT, *UPSERT)
def incr(keys: Keyspace, key: bytes) -> int:
    return _add(keys, key, 1)


@command("DECR", SELECT, *UPSERT)
def decr(keys: Keyspace, key: bytes) -> int:
    return _add(keys, key, -1)


@command("INCRBY", SELECT, *UPSERT)
def incrby(keys: Keyspace, key: bytes, increment: bytes) -> int:
    return _add(keys, key, integer(increment))


@command("DECRBY", SELECT, *UPSERT)
def decrby(keys: Keyspace, key: bytes, decrement: bytes) -> int:
    amount = integer(decrement)
    if amount == INT_MIN:
        raise CommandError("decrement would overflow")
    return _add(keys, key, -amount)


@command("INCRBYFLOAT", SELECT, *UPSERT)
def incrbyfloat(keys: Keyspace, key: bytes, increment: bytes) -> bytes:
    head = keys.get(key, STRING) or _ZERO
    value = numbers.long_double(_numeral(head))
    total = numbers.add_long_doubles(value, numbers.long_double(increment))
    keys.put(key, short_string(total, head.expires))
    keys.notify(STRINGS, b"incrbyfloat", key)
    return total


def _add(keys: Keyspace, key: bytes, increment: int) -> int:
    head = keys.get(key, STRING) or _ZERO
    total = numbers.add_integers(integer(_numeral(head)), increment)
    keys.put(key, short_string(b"%d" % total, head.expires))
    keys.notify(STRINGS, b"incrby", key)
    return total


def _numeral(head: Head) -> bytes:
    """What to read as a number. No long string is one, so its chunks are left alone."""
    return b"" if head.value_id else head.data


def _set(keys: Keyspace, key: bytes, value: bytes, expires: int = NEVER) -> None:
    chunks.store(keys, key, value, expires)
    keys.notify(STRINGS, b"set", key)


def _set_until(keys: Keyspace, key: bytes, value: bytes, expires: int) -> None:
    _set(keys, key, value, expires)
    keys.notify(GENERIC, b"expire", key)
    if expires <= keys.txn.now:
        keys.remove(key)


def _patch(keys: Keyspace, key: bytes, start: int, patch: bytes, event: bytes) -> int:
    """Overwrite a part of a string, and return its size."""
    head = keys.get(key, STRING) or EMPTY
    end = start + len(patch)
    if head.value_id or end > chunks.MAX_HEAD_BYTES:
        draft = Draft(keys, key)
        draft.set(start, patch)
        draft.save()
    else:
        value = head.data[:start].ljust(start, b"\x00") + patch + head.data[end:]
        chunks.store(keys, key, value, head.expires)
    keys.notify(STRINGS, event, key)
    return max(end, chunks.size_of(head))


def _options(words: Sequence[bytes], allowed: Collection[bytes]) -> _Options:
    """An option may be repeated, but not joined by a rival."""
    given: set[bytes] = set()
    time, rest = None, iter(words)
    for option in map(bytes.upper, rest):
        given.add(option)
        if option not in allowed:
            raise syntax_error()
        if option in UNITS:
            if (amount := next(rest, None)) is None:
                raise syntax_error()
            time = UNITS[option], amount
    if len(given) > 1 and any(len(given & rivals) > 1 for rivals in _RIVALS):
        raise syntax_error()
    return _Options(given, time)


def _deadline(keys: Keyspace, unit: Unit, word: bytes, name: str) -> int:
    amount = integer(word)
    if amount <= 0:
        raise arguments.invalid_time(name)
    return unit.deadline(keys, amount, name)
