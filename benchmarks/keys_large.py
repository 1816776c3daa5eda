"""Many keys, and large values: the server's memory, and costs that must not grow with size."""

import random
import time

import redis

import facetdb
from benchmarks.harness import Line, agree, duration, race
from tests.servers import facetdb_server, redis_server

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
    yield _memory(folder, int(10_000_000 * scale))
    sizes = int(1_000_000 * scale), 100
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

    large, small = race({size: contender(size) for size in sizes}, rounds).values()
    peer = f"of {sizes[1]}: {duration(small / calls)}"
    ratio = f"{large / small:.2f}x the time"
    return Line(f"{work}, {kind} of {sizes[0]:,}", duration(large / calls), peer, ratio, "", None)


def _memory(folder, size):
    names = [f"key:{n}" for n in random.Random(0).choices(range(size), k=10_000)]
    with facetdb_server(folder / "many.facet") as ours, redis_server(folder) as theirs:
        answers, took = {}, {}
        for name, server in [("FacetDB", ours), ("Redis", theirs)]:
            with redis.from_url(server.url, socket_timeout=None) as client:
                start = time.perf_counter()
                for first in range(0, size, BATCH):
                    client.mset({f"key:{n}": f"{n:0100}" for n in range(first, first + BATCH)})
                took[name] = duration(time.perf_counter() - start)
                answers[name] = client.dbsize(), list(map(client.get, names))
        agree(answers)
        peak, their_peak = ours.peak_megabytes(), theirs.peak_megabytes()
    return Line(
        f"{size:,} keys of 100 bytes",
        f"{peak} MB, loaded in {took['FacetDB']}",
        f"Redis {their_peak} MB, {took['Redis']} unsynced",
        f"{peak / their_peak:.2f}x the memory",
        "under 500 MB",
        peak < 500,
    )
