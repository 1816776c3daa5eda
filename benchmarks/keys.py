"""Keys, in process and served, against redis-server with every write synced before its reply."""

import csv
import random
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.request import urlopen

import redis

import facetdb
from benchmarks.harness import Bar, Line, agree, duration, faster, race, within
from tests.servers import facetdb_server, redis_server

TARGETS = {"SET": 0.35, "GET": 0.6, "INCR": 0.35, "LPUSH": 0.35, "HSET": 0.35}
SPREAD, WATCH_SECONDS = 100_000, 0.1


def run(folder, scale):
    with (
        redis_server(folder, "--appendonly", "yes", "--appendfsync", "always") as theirs,
        facetdb_server(folder / "served.facet") as ours,
    ):
        yield _embedded(folder, theirs, max(100, int(5000 * scale)))
        servers = {"FacetDB": ours, "Redis": theirs}
        yield from _served(servers, max(500, int(50_000 * scale)))
        agree({name: _totals(server) for name, server in servers.items()})
        yield from _served(servers, max(500, int(50_000 * scale)), "-r", str(SPREAD))
        yield _watched(ours, max(500, int(50_000 * scale)))


def _embedded(folder, theirs, calls):
    data = {f"session:{n}": f"{n:0100}" for n in range(calls * 20)}
    names = [random.Random(n).choices(list(data), k=calls) for n in range(12)]
    with facetdb.open(folder / "own.facet") as db, redis.from_url(f"{theirs.url}/1") as client:
        contenders = {}
        for name, keys in [("FacetDB", db.keys), ("redis-py", client)]:
            keys.mset(data)
            contenders[name] = lambda n, keys=keys: list(map(keys.get, names[n]))
        return faster("db.keys.get", race(contenders, 11, 1), "redis-py", 5, calls)


def _served(servers, requests, *options):
    for command, target in TARGETS.items():
        if options and command == "LPUSH":  # It has one key in any case.
            continue
        rounds = [
            [_rate(server, command, requests, options) for server in servers.values()]
            for _ in range(11)
        ]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        work = f"{command}, 50 clients, {f'{SPREAD:,} names' if options else 'one name'}"
        rates, ratio = (f"{ours:,.0f}/s", f"Redis {theirs:,.0f}/s"), ours / theirs
        goal = ("", None) if options else (f"{target}x Redis", ratio >= target)
        bar = Bar("Redis", ratio, None if options else target)
        yield Line(work, *rates, f"{ratio:.2f}x as fast", *goal, bar)


def _watched(server, requests):
    """The server always counts. This is what it costs to have the counts and the activity read."""

    def while_watched(_):
        with ThreadPoolExecutor(1) as thread:
            load = thread.submit(unwatched, None)
            while wait([load], WATCH_SECONDS).not_done:
                for route in "metrics", "api/activity":
                    urlopen(f"http://127.0.0.1:{server.ports['http']}/{route}").read()
            load.result()

    def unwatched(_):
        _rate(server, "GET", requests, ())

    work = f"GET, with metrics and activity read every {duration(WATCH_SECONDS)}"
    seconds = race({"watched": while_watched, "unwatched": unwatched}, 11, 1)
    return within(work, seconds, "unwatched", calls=requests)._replace(bar=None)


def _rate(server, command, requests, options):
    arguments = ["-p", server.port, "-c", 50, "-n", requests, "-t", command, "--csv", *options]
    printed = subprocess.check_output(["redis-benchmark", *map(str, arguments)], text=True)
    return float(next(csv.DictReader(printed.splitlines()))["rps"])


def _totals(server):
    with redis.from_url(server.url) as client:
        return client.get("counter:__rand_int__"), client.llen("mylist"), client.hgetall("myhash")
