"""The commands on keys of any kind, and on whole databases."""

from collections.abc import Sequence

from facetdb.core.access import DELETE, SELECT
from facetdb.models.keys import patterns
from facetdb.models.keys.commands import arguments
from facetdb.models.keys.commands.table import (
    ALL_KEYS,
    COPYING,
    MOVING,
    TWO_KEYS,
    UPSERT,
    Trait,
    command,
)
from facetdb.models.keys.events import GENERIC
from facetdb.models.keys.heads import Head
from facetdb.models.keys.keyspace import DATABASES, Keyspace
from facetdb.models.keys.numbers import integer
from facetdb.models.keys.replies import OK, CommandError, Reply, Status, gathered, syntax_error


@command("TOUCH", SELECT, keys=ALL_KEYS, traits=Trait.GLANCES)
@command("EXISTS", SELECT, keys=ALL_KEYS, traits=Trait.GLANCES)
def exists(keys: Keyspace, key: bytes, *more: bytes) -> int:
    found = keys.find_many((key, *more)) if more else [keys.find(key)]
    return sum(head is not None for head in found)


@command("TYPE", SELECT, traits=Trait.GLANCES)
def type_(keys: Keyspace, key: bytes) -> Reply:
    head = keys.find(key)
    return Status(b"none" if head is None else head.kind.word)


@command("UNLINK", DELETE, keys=ALL_KEYS)
@command("DEL", DELETE, keys=ALL_KEYS)
def delete(keys: Keyspace, key: bytes, *more: bytes) -> int:
    names = dict.fromkeys((key, *more))
    found = keys.find_many(names) if more else [keys.find(key)]
    for name, head in zip(names, found, strict=True):
        keys.remove(name)
        if head is not None:
            keys.notify(GENERIC, b"del", name)
    return len(found) - found.count(None)


@command("RENAME", SELECT, *UPSERT, DELETE, keys=TWO_KEYS, roles=MOVING)
def rename(keys: Keyspace, key: bytes, new_name: bytes) -> Reply:
    head = _existing(keys, key)
    if new_name != key:
        keys.move(key, head, keys, new_name)
        keys.notify(GENERIC, b"rename_from", key)
        keys.notify(GENERIC, b"rename_to", new_name)
    return OK


@command("RENAMENX", SELECT, *UPSERT, DELETE, keys=TWO_KEYS, roles=MOVING)
def renamenx(keys: Keyspace, key: bytes, new_name: bytes) -> int:
    _existing(keys, key)
    if keys.find(new_name):
        return 0
    rename(keys, key, new_name)
    return 1


@command("MOVE", *UPSERT, DELETE)
def move(keys: Keyspace, key: bytes, database: bytes) -> int:
    target = keys.database(arguments.database_number(database))
    if target is keys:
        raise _same_object()
    head = keys.find(key)
    if head is None or target.find(key):
        return 0
    keys.move(key, head, target, key)
    keys.notify(GENERIC, b"move_from", key)
    target.notify(GENERIC, b"move_to", key)
    return 1


@command("COPY", SELECT, *UPSERT, keys=TWO_KEYS, roles=COPYING)
def copy(keys: Keyspace, key: bytes, new_name: bytes, *words: bytes) -> int:
    target, replace, rest = keys, False, iter(words)
    for option in map(bytes.upper, rest):
        if option == b"REPLACE":
            replace = True
        elif option == b"DB" and (number := next(rest, None)) is not None:
            target = keys.database(arguments.database_number(number))
        else:
            raise syntax_error()
    if target is keys and new_name == key:
        raise _same_object()
    head = keys.find(key)
    if head is None or (target.find(new_name) and not replace):
        return 0
    target.copy(head, new_name)
    target.notify(GENERIC, b"copy_to", new_name)
    return 1


@command("KEYS", SELECT)
def keys_(keys: Keyspace, pattern: bytes) -> Reply:
    matches = patterns.matcher(pattern, keys.txn)
    return gathered(filter(matches, keys.names()))


@command("SCAN", SELECT)
def scan(keys: Keyspace, cursor: bytes, *words: bytes) -> Reply:
    place = arguments.cursor(cursor)
    size, matches, wanted = arguments.scan_options(keys, words, typed=True)
    place, found = keys.step(place, size)
    names = [name for name, kind in found if wanted in (None, kind.word) and matches(name)]
    return [b"%d" % place, names]


@command("RANDOMKEY", SELECT)
def randomkey(keys: Keyspace) -> Reply:
    return keys.random_name()


@command("DBSIZE", SELECT)
def dbsize(keys: Keyspace) -> int:
    return keys.count()


@command("FLUSHDB", DELETE)
def flushdb(keys: Keyspace, *words: bytes) -> Reply:
    _check_flush_mode(words)
    keys.clear()
    return OK


@command("FLUSHALL", DELETE)
def flushall(keys: Keyspace, *words: bytes) -> Reply:
    _check_flush_mode(words)
    for number in range(DATABASES):
        keys.database(number).clear()
    return OK


@command("SWAPDB", *UPSERT, DELETE)
def swapdb(keys: Keyspace, first: bytes, second: bytes) -> Reply:
    integer(first, "invalid first DB index"), integer(second, "invalid second DB index")
    one, other = (keys.database(arguments.database_number(word)) for word in (first, second))
    if one.number != other.number:
        one.swap(other)
    return OK


def _check_flush_mode(words: Sequence[bytes]) -> None:
    """Both modes are one here: the keys go at once, and large values are reclaimed later."""
    if [word.upper() for word in words] not in ([], [b"SYNC"], [b"ASYNC"]):
        raise syntax_error()


def _existing(keys: Keyspace, key: bytes) -> Head:
    head = keys.find(key)
    if head is None:
        raise CommandError("no such key")
    return head


def _same_object() -> CommandError:
    return CommandError("source and destination objects are the same")
