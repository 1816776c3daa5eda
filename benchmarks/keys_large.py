"""Large lists, hashes, sets and sorted sets beside small ones: costs must not grow with size."""

import random

import facetdb
from benchmarks.harness import race, within

BATCH = 10_000

# For each kind: how to fill a value, and a few operations that leave its size as it was.
KINDS = {
    "list": (
        lambda keys, name, numbers: keys.rpush(name, *map(_member, numbers)),
        {
            "RPUSH, LPOP": lambda k, name, n: (k.rpush(name, _member(n)), k.lpop(name)),
            "LINDEX": lambda k, name, n: k.lindex(name, n),
        },
    ),
    "hash": (
        lambda keys, name, numbers: keys.hset(name, mapping={_member(n): n for n in numbers}),
        {
            "HINCRBY, HGET": lambda k, name, n: (
                k.hincrby(name, _member(n)),
                k.hget(name, _member(n)),
            )
        },
    ),
    "set": (
        lambda keys, name, numbers: keys.sadd(name, *map(_member, numbers)),
        {"SREM, SADD": lambda k, name, n: (k.srem(name, _member(n)), k.sadd(name, _member(n)))},
    ),
    "sorted set": (
        lambda keys, name, numbers: keys.zadd(name, {_member(n): n for n in numbers}),
        {
            "ZINCRBY": lambda k, name, n: k.zincrby(name, n, _member(n)),
            "ZRANK": lambda k, name, n: k.zrank(name, _member(n)),
        },
    ),
}


def _member(number):
    return f"member:{number:08}"


def run(folder, scale):
    sizes = max(int(1_000_000 * scale), 1000), 100
    with facetdb.open(folder / "large.facet") as db:
        for kind, (fill, operations) in KINDS.items():
            for size in sizes:
                for first in range(0, size, BATCH):
                    fill(db.keys, size, range(first, min(first + BATCH, size)))
            for work, operation in operations.items():
                yield _by_size(work, kind, db.keys, operation, sizes)
            yield _by_size("DEL", kind, db.keys, lambda k, name, n: k.delete(name), sizes, 1, 1)
            db.reclaim()


def _by_size(work, kind, keys, operation, sizes, calls=100, rounds=11):
    def contender(size):
        def once(number):
            for n in random.Random(number).choices(range(size), k=calls):
                operation(keys, size, n)

        return once

    seconds = race({f"of {size:,}": contender(size) for size in sizes}, rounds)
    line = within(f"{work}, {kind} of {sizes[0]:,}", seconds, f"of {sizes[1]}", calls=calls)
    return line._replace(bar=None)
