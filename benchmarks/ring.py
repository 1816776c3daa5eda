"""A bucket on a ring, beside a plain table of keys and values on the same ring.

The table is reached through cassandra-driver in its quickest way: prepared, token-aware, with rows
as tuples. Both use QUORUM, one call at a time. The full size has three nodes, and a smaller one
has one. The JVMs are warmed by rounds that are not counted.
"""

import random
from contextlib import ExitStack

from cassandra import ConsistencyLevel
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.policies import RoundRobinPolicy, TokenAwarePolicy
from cassandra.query import tuple_factory

import facetdb
from benchmarks.harness import agree, faster, race
from tests import rings

VALUE_BYTES = 200
PEER = "cassandra-driver"


class Plain:
    def __init__(self, stack, ring):
        profile = ExecutionProfile(
            TokenAwarePolicy(RoundRobinPolicy()),
            consistency_level=ConsistencyLevel.QUORUM,
            row_factory=tuple_factory,
            request_timeout=60,
        )
        cluster = Cluster(ring.hosts, ring.port, execution_profiles={EXEC_PROFILE_DEFAULT: profile})
        self.session = session = stack.enter_context(cluster).connect(wait_for_all_pools=True)
        session.execute("CREATE TABLE shop.plain (key text PRIMARY KEY, value blob)")
        self.insert = session.prepare("INSERT INTO shop.plain (key, value) VALUES (?, ?)")
        self.select = session.prepare("SELECT value FROM shop.plain WHERE key = ?")

    def put(self, pairs):
        for pair in pairs:
            self.session.execute(self.insert, pair)

    def get(self, keys):
        return [[value for (value,) in self.session.execute(self.select, (key,))] for key in keys]


class Buckets:
    """Two databases that share the bucket. Each is an actor, as a process would be."""

    def __init__(self, stack, ring, folder):
        hosts = ",".join(f"{host}:{ring.port}" for host in ring.hosts)
        self.writers, self.contexts = [], {}
        for name in "one", "two":
            db = stack.enter_context(facetdb.open(folder / f"{name}.facet"))
            url = f"cassandra://{hosts}/shop?timeout=60"
            self.writers.append(db.create_bucket("carts", ring=url, n=len(ring.nodes)))

    def put(self, pairs, writer=0):
        carts, contexts = self.writers[writer], self.contexts
        for key, value in pairs:
            contexts[key] = carts.put(key, value, contexts.get(key))

    def get(self, keys):
        return [self.writers[0].get(key).values for key in keys]


def require_whole(ring):
    """A node takes clients before the others have heard of it."""
    for host in ring.hosts:
        with Cluster([host], ring.port) as cluster:
            cluster.connect()
            assert len(cluster.metadata.all_hosts()) == len(ring.nodes)


def run(folder, scale):
    count, is_full = max(int(1000 * scale), 20), scale >= 1
    rounds, warm_up = (9, 5) if is_full else (5, 1)
    keys = [f"cart 0.{at}" for at in range(count)]

    def pairs(number, named=keys):
        value = random.Random(number).randbytes(VALUE_BYTES)
        return [(key, value) for key in named]

    def new_pairs(number):
        return pairs(number, (f"cart {number}.{at}" for at in range(count)))

    with ExitStack() as stack:
        ring = rings.Ring(3 if is_full else 1, quick=not is_full, folder=folder)
        stack.enter_context(ring)
        rings.eventually(lambda: require_whole(ring))
        ours = Buckets(stack, ring, folder)
        peer = Plain(stack, ring)
        for work, mine, theirs in [
            (
                "blind put of a new key",
                lambda number: ours.put(new_pairs(number)),
                lambda number: peer.put(new_pairs(number)),
            ),
            (
                "put with a context",
                lambda number: ours.put(pairs(number)),
                lambda number: peer.put(pairs(number)),
            ),
            ("get", lambda _: ours.get(keys), lambda _: peer.get(keys)),
            (
                "put with a context, over another process's version",
                lambda number: ours.put(pairs(-number), writer=1 - number % 2),
                lambda number: peer.put(pairs(-number)),
            ),
        ]:
            seconds = race({"FacetDB": mine, PEER: theirs}, rounds, warm_up)
            yield faster(work, seconds, PEER, 0.7, count)
        agree({"FacetDB": ours.get(keys), PEER: peer.get(keys)})
