"""The rows of a ring bucket, on a model of replicas that lose, repeat and reorder messages.

The model has only Cassandra's rule: for each row the greatest timestamp wins, and a deletion wins a
tie. Beside it the test keeps which writes each client has really seen, with no clock at all.
"""

import random

import pytest

from facetdb.models.buckets import clocks
from facetdb.models.buckets.actors import Actor
from facetdb.models.buckets.clocks import NOTHING
from facetdb.models.buckets.ring import versions

KEYS = "ana", "ben"


def merged(*replicas):
    """A replica maps a lane to its timestamp, whether it is deleted, and its version."""
    whole = {}
    for replica in replicas:
        for lane, row in replica.items():
            whole[lane] = max(whole.get(lane, row), row)
    return whole


def rows_of(mutation):
    rows = {lane: (number, True, b"") for lane, number in mutation.deleted}
    if mutation.drawn:
        rows[mutation.drawn.lane] = mutation.drawn.number, False, mutation.version
    return rows


def read(*replicas):
    rows = sorted(merged(*replicas).items())
    siblings, seen = versions.resolved((lane, row[2]) for lane, row in rows if not row[1])
    return {each.content for each in siblings}, through_text(seen)


def through_text(seen):
    return clocks.parse(clocks.context(seen, "carts", "key"), "carts", "key")


class Key:
    def __init__(self, name):
        self.name, self.replicas, self.delayed = name, [{}, {}, {}], []
        self.contexts = [(NOTHING, frozenset())]
        """Each with the writes that its holder has seen."""
        self.stored, self.superseded = set(), set()

    def get(self, rng):
        asked = rng.sample(range(3), rng.randint(1, 3))
        values, seen = read(*(self.replicas[at] for at in asked))
        self.contexts.append((seen, frozenset(values)))
        if rng.random() < 0.3:
            self.repair(asked)

    def write(self, rng, actor, content):
        seen, known = rng.choice(self.contexts[-rng.choice([1, 1, 3, 1000]) :])
        mutation = versions.mutation(actor, self.name, content, seen)
        reached = rng.sample(range(3), rng.choice([0, 1, 1, 2, 3]))
        for at in reached:
            self.deliver(at, rows_of(mutation))
        hinted = rng.random() < 0.4
        if hinted:
            self.delayed.append((rng.randrange(3), rows_of(mutation)))
        if reached or hinted:
            self.stored |= {content} - {None}
            self.superseded |= known
            if rng.random() < 0.8:  # Or else its writer was told that it failed.
                self.contexts.append((through_text(mutation.after), known | {content} - {None}))

    def deliver(self, at, rows):
        self.replicas[at] = merged(self.replicas[at], rows)

    def repair(self, among):
        whole = merged(*(self.replicas[at] for at in among))
        for at in among:
            self.replicas[at] = whole

    def held_anywhere(self):
        return read(*self.replicas, *(rows for _, rows in self.delayed))[0]


@pytest.mark.parametrize("recent_lanes", [1, clocks.RECENT_LANES])
def test_replicas_converge_on_exactly_the_writes_that_nobody_superseded(
    recent_lanes, long, monkeypatch
):
    monkeypatch.setattr(clocks, "RECENT_LANES", recent_lanes)
    for seed in range(5000 if long else 40):
        rng, keys = random.Random(seed), [Key(name) for name in KEYS]
        actors = [Actor(most_keys) for most_keys in (1, 10, 10)]
        for step in range(120):
            key, chance, at = rng.choice(keys), rng.random(), rng.randrange(3)
            if chance < 0.35:
                key.get(rng)
            elif chance < 0.8:
                key.write(rng, actors[at], b"%d" % step if chance < 0.7 else None)
                assert key.held_anywhere() == key.stored - key.superseded, seed
            elif chance < 0.9 and key.delayed:
                key.deliver(*rng.choice(key.delayed))
            elif chance < 0.95:
                key.repair(rng.sample(range(3), 2))
            else:
                actors[at] = Actor(10)
        for key in keys:
            for hint in key.delayed:
                key.deliver(*hint)
            for pair in (0, 1), (1, 2), (0, 1):
                key.repair(pair)
            assert [read(each)[0] for each in key.replicas] == [key.stored - key.superseded] * 3


def updated(replica, actor, content):
    return merged(replica, rows_of(versions.mutation(actor, "ana", content, read(replica)[1])))


def test_writers_that_take_turns_keep_a_row_each_however_long_they_go_on():
    replica, actors = {}, [Actor(10) for _ in range(clocks.RECENT_LANES)]
    for step in range(1000):
        deletes = step > len(actors) and step % 7 == 0
        replica = updated(replica, actors[step % len(actors)], None if deletes else b"%d" % step)
    assert (read(replica)[0], len(replica)) == ({b"999"}, len(actors))


def test_a_context_stays_small_while_writers_come_and_go():
    replica = {}
    for step in range(300):
        replica = updated(replica, Actor(10), b"%d" % step)
    values, seen = read(replica)
    assert (values, len(seen.clock)) == ({b"299"}, clocks.RECENT_LANES + 1)


def test_a_delete_by_a_newcomer_adds_no_row():
    replica = updated(updated({}, Actor(10), b"tea"), Actor(10), None)
    assert [is_deleted for _, is_deleted, _ in replica.values()] == [True]


def test_a_delete_uncovers_no_older_version_on_a_replica_that_missed_a_write():
    current = lagging = updated({}, Actor(10), b"first")
    current = updated(current, Actor(10), b"missed")
    for content in b"third", None:
        rows = rows_of(versions.mutation(Actor(10), "ana", content, read(current)[1]))
        current, lagging = merged(current, rows), merged(lagging, rows)
        assert read(lagging)[0] == {content} - {None}
