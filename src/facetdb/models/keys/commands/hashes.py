"""The hash commands. Each checks its arguments and its key in the order that Redis does."""

from facetdb.core.access import DELETE, SELECT
from facetdb.models.keys import events, numbers
from facetdb.models.keys.commands import arguments
from facetdb.models.keys.commands.outcomes import notify_removal
from facetdb.models.keys.commands.table import UPSERT, Trait, command
from facetdb.models.keys.keyspace import Keyspace
from facetdb.models.keys.kinds.fields import Fields
from facetdb.models.keys.numbers import INT_MAX, integer
from facetdb.models.keys.replies import OK, CommandError, Pairs, Reply, syntax_error

MAX_DRAWS = 1_000_000
"""A negative count asks for repeats, so the size of the hash does not bound the reply."""

_STEPS_TO_ADD_FLOATS = 50


@command("HGET", SELECT, traits=Trait.GLANCES)
def hget(keys: Keyspace, key: bytes, field: bytes) -> bytes | None:
    return Fields(keys, key).get(field)


@command("HMGET", SELECT, traits=Trait.GLANCES)
def hmget(keys: Keyspace, key: bytes, field: bytes, *more: bytes) -> Reply:
    wanted = (field, *more)
    return list(map(Fields(keys, key).get_many(wanted).get, wanted))


@command("HEXISTS", SELECT, traits=Trait.GLANCES)
def hexists(keys: Keyspace, key: bytes, field: bytes) -> int:
    return int(hget(keys, key, field) is not None)


@command("HSTRLEN", SELECT, traits=Trait.GLANCES)
def hstrlen(keys: Keyspace, key: bytes, field: bytes) -> int:
    return len(hget(keys, key, field) or b"")


@command("HLEN", SELECT, traits=Trait.GLANCES)
def hlen(keys: Keyspace, key: bytes) -> int:
    return len(Fields(keys, key))


@command("HGETALL", SELECT, traits=Trait.GLANCES)
def hgetall(keys: Keyspace, key: bytes) -> Reply:
    return dict(Fields(keys, key).reply_items())


@command("HKEYS", SELECT, traits=Trait.GLANCES)
def hkeys(keys: Keyspace, key: bytes) -> Reply:
    return [field for field, _ in Fields(keys, key).items()]


@command("HVALS", SELECT, traits=Trait.GLANCES)
def hvals(keys: Keyspace, key: bytes) -> Reply:
    return [value for _, value in Fields(keys, key).reply_items()]


@command("HSCAN", SELECT)
def hscan(keys: Keyspace, key: bytes, cursor: bytes, *words: bytes) -> Reply:
    place, fields = arguments.cursor(cursor), Fields(keys, key)
    if not fields:
        return [b"0", []]
    options = arguments.scan_options(keys, words)
    place, pairs = fields.step(place, options.size)
    return [b"%d" % place, [half for pair in pairs if options.matches(pair[0]) for half in pair]]


@command("HRANDFIELD", SELECT)
def hrandfield(keys: Keyspace, key: bytes, *words: bytes) -> Reply:
    if not words:
        return next((field for field, _ in Fields(keys, key).sample(1)), None)
    count = numbers.integer_between(words[0], -INT_MAX, INT_MAX)
    with_values = len(words) > 1
    if with_values and [word.upper() for word in words[1:]] != [b"WITHVALUES"]:
        raise syntax_error()
    if with_values and abs(count) > INT_MAX // 2:
        raise CommandError("value is out of range")
    fields = Fields(keys, key)
    if fields and count < -MAX_DRAWS:
        raise CommandError(f"value is out of range, ask for {MAX_DRAWS:,} fields at most")
    drawn = fields.sample(count) if count >= 0 else fields.choices(-count)
    return Pairs(drawn) if with_values else [field for field, _ in drawn]


@command("HSET", *UPSERT)
def hset(keys: Keyspace, key: bytes, field: bytes, value: bytes, *more: bytes) -> int:
    changes = arguments.pairs((field, value, *more), "HSET") if more else {field: value}
    added = Fields(keys, key).update(changes)
    keys.notify(events.HASHES, b"hset", key)
    return added


@command("HMSET", *UPSERT)
def hmset(keys: Keyspace, key: bytes, field: bytes, value: bytes, *more: bytes) -> Reply:
    changes = arguments.pairs((field, value, *more), "HMSET")
    Fields(keys, key).update(changes)
    keys.notify(events.HASHES, b"hset", key)
    return OK


@command("HSETNX", *UPSERT)
def hsetnx(keys: Keyspace, key: bytes, field: bytes, value: bytes) -> int:
    return hset(keys, key, field, value) if hget(keys, key, field) is None else 0


@command("HDEL", DELETE)
def hdel(keys: Keyspace, key: bytes, field: bytes, *more: bytes) -> int:
    if deleted := Fields(keys, key).delete((field, *more)):
        notify_removal(keys, events.HASHES, b"hdel", key)
    return deleted


@command("HINCRBY", SELECT, *UPSERT)
def hincrby(keys: Keyspace, key: bytes, field: bytes, increment: bytes) -> int:
    amount, fields = integer(increment), Fields(keys, key)
    stored = fields.get(field)
    value = 0 if stored is None else integer(stored, "hash value is not an integer")
    total = numbers.add_integers(value, amount)
    fields.update({field: b"%d" % total})
    keys.notify(events.HASHES, b"hincrby", key)
    return total


@command("HINCRBYFLOAT", SELECT, *UPSERT)
def hincrbyfloat(keys: Keyspace, key: bytes, field: bytes, increment: bytes) -> bytes:
    keys.txn.spend(_STEPS_TO_ADD_FLOATS)
    amount = numbers.long_double(increment)
    if amount is None:
        raise CommandError("value is NaN or Infinity")
    fields = Fields(keys, key)
    stored = fields.get(field)
    value = numbers.long_double(b"0" if stored is None else stored, "hash value is not a float")
    total = numbers.add_long_doubles(value, amount)
    fields.update({field: total})
    keys.notify(events.HASHES, b"hincrbyfloat", key)
    return total
