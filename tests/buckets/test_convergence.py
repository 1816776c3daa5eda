"""Any history among three databases converges, on just the versions that nobody superseded.

The model has no clocks. Each value is unique, and a context stands for the values that its holder
was shown or has written. Whatever a committed write's context stood for is superseded.
"""

import shutil
from contextlib import ExitStack, suppress
from itertools import count
from random import Random

import pytest

import facetdb
from facetdb.models.buckets import actors, clocks, exchange
from facetdb.transfer import sync
from tests.buckets.sides import Cut, Failing, converge, everything

KEYS = ["a", "b", "c"]


class History:
    def __init__(self, rng, stack, new_target):
        self.rng, self.stack, self.new_target = rng, stack, new_target
        self.targets = [new_target() for _ in range(3)]
        self.dbs = [self.open(target) for target in self.targets]
        for db in self.dbs:
            db.create_bucket("b", max_siblings=256)
        self.backups, self.displaced = [], []
        self.numbers, self.contexts = count(), {key: [] for key in KEYS}
        self.written, self.superseded = {key: set() for key in KEYS}, set()
        self.shown, self.gone = [set() for _ in self.dbs], [set() for _ in self.dbs]

    def open(self, target):
        return self.stack.enter_context(facetdb.open(target))

    def get(self, bucket, key):
        got = bucket.get(key)
        return got.context, frozenset(got.values)

    def context(self, bucket, key):
        """A fresh one, or any that was ever given out, by any database."""
        if self.rng.random() < 0.5 or not self.contexts[key]:
            return self.get(bucket, key)
        return self.rng.choice(self.contexts[key])

    def write(self, bucket):
        """Returns what to tell the model, if it commits."""
        key, how = self.rng.choice(KEYS), self.rng.choice(["blind", "put", "put", "delete"])
        context, seen = (None, frozenset()) if how == "blind" else self.context(bucket, key)
        if how == "delete":
            new, after = set(), bucket.delete(key, context)
        else:
            new = {value := next(self.numbers)}
            after = bucket.put(key, value, context)
        now = set(bucket.get(key).values)
        assert new <= now
        # A context that was cut short leaves it to a sync to remove the versions that it forgot.
        assert not seen & now or clocks.RECENT_LANES == 1
        return key, seen, new, after

    def committed(self, key, seen, new, after):
        self.written[key] |= new
        self.superseded |= seen
        self.contexts[key].append((after, seen | new))

    def step_write(self, n):
        self.committed(*self.write(self.dbs[n].bucket("b")))

    def step_read(self, n):
        key = self.rng.choice(KEYS)
        self.contexts[key].append(self.get(self.dbs[n].bucket("b"), key))

    def step_transaction(self, n):
        with suppress(Cut):
            with self.dbs[n].transaction() as tx:
                writes = [self.write(tx.bucket("b")) for _ in range(3)]
                if self.rng.random() < 0.6:
                    raise Cut
            for each in writes:
                self.committed(*each)

    def step_restart(self, n):
        self.dbs[n].close()
        self.dbs[n] = self.open(self.targets[n])

    def step_back_up(self, n):
        self.backups.append(self.copied(n))

    def step_restore(self, n):
        """From any database's backup, or as a copy of one that goes on."""
        use_old = self.backups and self.rng.random() < 0.6
        target = self.backups.pop(0) if use_old else self.copied(self.rng.randrange(3))
        self.displaced.append(self.dbs[n])
        self.targets[n], self.dbs[n] = target, self.open(target)
        self.shown[n], self.gone[n] = set(), set()

    def step_sync(self, n):
        other = self.dbs[(n + self.rng.choice([1, 2])) % 3]
        left = [self.rng.choice([self.rng.randrange(4, 24), 10**6])]
        with suppress(Cut):
            sync.sync(Failing(self.dbs[n], left), Failing(other, left), "main", "b")
            assert everything(self.dbs[n]) == everything(other)

    def copied(self, n):
        target = self.new_target()
        if "://" in target:
            self.dbs[n].copy_to(target)
        else:
            self.dbs[n].close()
            shutil.copy(self.targets[n], target)
            self.dbs[n] = self.open(self.targets[n])
        return target

    def values(self, db):
        return {value for key in KEYS for value in db.bucket("b").get(key).values}

    def check_step(self):
        """In each database, a value goes only if it is superseded, and never comes back."""
        for db, shown, gone in zip(self.dbs, self.shown, self.gone, strict=True):
            now = self.values(db)
            assert not now & gone
            gone |= shown - now
            shown |= now
            assert gone <= self.superseded


STEPS = {"write": 12, "read": 4, "transaction": 2, "sync": 5}
STEPS |= {"restart": 1, "back_up": 0.4, "restore": 0.6}


@pytest.mark.parametrize("seed", range(6))
def test_any_history_converges_on_what_was_not_superseded(seed, new_target, long, monkeypatch):
    monkeypatch.setattr(exchange, "BATCH_BYTES", 1)
    if seed % 2:  # Short memories must cost nothing but lanes.
        monkeypatch.setattr(clocks, "RECENT_LANES", 1)
        monkeypatch.setattr(actors, "_WRITERS_KEYS", seed // 2)
        monkeypatch.setattr(actors, "MOST_LANES", 2)
    for round in range(25 if long else 1):
        with ExitStack() as stack:
            history = History(rng := Random(f"{seed} {round}"), stack, new_target)
            for step in rng.choices(list(STEPS), STEPS.values(), k=90):
                getattr(history, f"step_{step}")(rng.randrange(3))
                history.check_step()
            held = set().union(*map(history.values, history.dbs))
            converge(history.dbs)
            assert held - history.superseded <= history.values(history.dbs[0]) <= held
            converge(history.dbs + history.displaced)  # Which have what the restores took back.
            for key, written in history.written.items():
                values = history.dbs[0].bucket("b").get(key).values
                assert sorted(values) == sorted(written - history.superseded)
            assert [db.check() for db in history.dbs] == [[]] * 3
