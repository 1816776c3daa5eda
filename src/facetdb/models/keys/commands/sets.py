"""The commands on the members of a set. Sets are stored as `fields` with empty values.

Redis promises no order, but it keeps a small set of integers sorted and applications come to rely
on that. Here the order is made when such a set is read.
"""

from collections.abc import Iterable
from itertools import chain

from facetdb.core.access import DELETE, SELECT
from facetdb.models.keys import numbers
from facetdb.models.keys.commands import arguments, counts
from facetdb.models.keys.commands.hashes import MAX_DRAWS
from facetdb.models.keys.commands.outcomes import notify_removal
from facetdb.models.keys.commands.table import MOVING, TWO_KEYS, UPSERT, Trait, command
from facetdb.models.keys.events import SETS
from facetdb.models.keys.heads import SET
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds.fields import Fields
from facetdb.models.keys.numbers import INT_MAX
from facetdb.models.keys.replies import (
    MAX_REPLY_BYTES,
    CommandError,
    Members,
    Reply,
    syntax_error,
    too_large,
)

MAX_SORTED_INTEGERS = 512
"""Redis's default for `set-max-intset-entries`."""


def listed(batches: Iterable[list[bytes]]) -> list[bytes]:
    """All these members, in the order in which Redis would list a set of them."""
    members, weight = [], 0
    for batch in batches:
        members += batch
        if (weight := weight + sum(map(len, batch))) > MAX_REPLY_BYTES:
            raise too_large()
    return (_in_numeric_order(members) if len(members) <= MAX_SORTED_INTEGERS else None) or members


@command("SCARD", SELECT, traits=Trait.GLANCES)
def scard(keys: Keyspace, key: bytes) -> int:
    return len(Fields(keys, key, SET))


@command("SISMEMBER", SELECT, traits=Trait.GLANCES)
def sismember(keys: Keyspace, key: bytes, member: bytes) -> int:
    return int(Fields(keys, key, SET).get(member) is not None)


@command("SMISMEMBER", SELECT, traits=Trait.GLANCES)
def smismember(keys: Keyspace, key: bytes, member: bytes, *more: bytes) -> Reply:
    found = Fields(keys, key, SET).get_many((member, *more))
    return [int(wanted in found) for wanted in (member, *more)]


@command("SMEMBERS", SELECT, traits=Trait.GLANCES)
def smembers(keys: Keyspace, key: bytes) -> Reply:
    return Members(listed(Fields(keys, key, SET).names()))


@command("SSCAN", SELECT)
def sscan(keys: Keyspace, key: bytes, cursor: bytes, *words: bytes) -> Reply:
    place, members = arguments.cursor(cursor), Fields(keys, key, SET)
    if not members:
        return [b"0", []]
    options, found = arguments.scan_options(keys, words), None
    if not place and len(members) <= MAX_SORTED_INTEGERS:
        found = _in_numeric_order(chain.from_iterable(members.names()))
    if found is None:
        place, pairs = members.step(place, options.size)
        found = [member for member, _ in pairs]
    return [b"%d" % place, [member for member in found if options.matches(member)]]


@command("SRANDMEMBER", SELECT)
def srandmember(keys: Keyspace, key: bytes, *words: bytes) -> Reply:
    if len(words) > 1:
        raise syntax_error()
    count = numbers.integer_between(words[0], -INT_MAX, INT_MAX) if words else 1
    members = Fields(keys, key, SET)
    if count >= 0:
        drawn = _sample(members, count)
        return drawn if words else next(iter(drawn), None)
    if members and count < -MAX_DRAWS:
        raise CommandError(f"value is out of range, ask for {MAX_DRAWS:,} members at most")
    return [member for member, _ in members.choices(-count)]


@command("SADD", *UPSERT)
def sadd(keys: Keyspace, key: bytes, member: bytes, *more: bytes) -> int:
    if added := Fields(keys, key, SET).add((member, *more)):
        keys.notify(SETS, b"sadd", key)
    return added


@command("SREM", DELETE)
def srem(keys: Keyspace, key: bytes, member: bytes, *more: bytes) -> int:
    if removed := Fields(keys, key, SET).delete((member, *more)):
        notify_removal(keys, SETS, b"srem", key)
    return removed


@command("SPOP", SELECT, DELETE)
def spop(keys: Keyspace, key: bytes, *words: bytes) -> Reply:
    if len(words) > 1:
        raise syntax_error()
    count = counts.to_pop(words[0]) if words else 1
    members = Fields(keys, key, SET)
    if drawn := _sample(members, count):
        if len(drawn) == len(members):
            keys.remove(key)
        else:
            members.delete(drawn)
        notify_removal(keys, SETS, b"spop", key)
    return Members(drawn) if words else next(iter(drawn), None)


@command("SMOVE", SELECT, DELETE, *UPSERT, keys=TWO_KEYS, roles=MOVING)
def smove(keys: Keyspace, key: bytes, target: bytes, member: bytes) -> int:
    if keys.find_many((key, target))[0] is None:
        return 0
    keys.get(target, SET)
    if target == key:
        return sismember(keys, key, member)
    if moved := srem(keys, key, member):
        sadd(keys, target, member)
    return moved


def _sample(members: Fields, count: int) -> list[bytes]:
    if count >= len(members):
        return listed(members.names())
    return [member for member, _ in members.sample(count)]


def _in_numeric_order(members: Iterable[bytes]) -> list[bytes] | None:
    """None as soon as a member is not an integer."""
    try:
        return [member for _, member in sorted((numbers.integer(m), m) for m in members)]
    except CommandError:
        return None
