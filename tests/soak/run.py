"""The soak test: the clients of every protocol, through several lives of a server that is killed.

After each life the ledgers are compared with what is stored, and the database is checked. Whether
the server's use of anything levels off is judged within its longest life.
"""

import json
import threading
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import psycopg

import facetdb
from tests import servers
from tests.proof import drivers
from tests.proof.drivers import PATIENCE, Bolt, Cql, Mongo, Redis, Sparql, Sql
from tests.soak import chores, gauges
from tests.soak.client import Client

_KINDS = [Redis, Mongo, Bolt, Cql, Sql, Sparql, Redis, Sql, Bolt, Redis, Mongo, Sql, Redis]
_STEPS_A_SAMPLE, _DOOR = 20, 8


class Plan(NamedTuple):
    lives: list
    """How many samples each lasts."""
    interval: float
    """The least seconds between two samples."""
    clients: int
    dropping: int
    """How many of the clients keep vanishing."""
    pause: float
    rows: int
    """Of the containers that SQL scans."""
    prelude: str
    kinds: list = _KINDS


class Life(NamedTuple):
    ports: dict
    is_over: threading.Event
    door: threading.Semaphore
    """Lets a few clients connect at a time."""


class Soak:
    def __init__(self, target, plan, report=lambda _: None):
        """`report` is given each sample."""
        self._target, self._plan, self._report = target, plan, report
        self._clients = [
            Client(number, kind, drops=number < plan.dropping, pause=plan.pause, rows=plan.rows)
            for number, kind in enumerate(islice(cycle(plan.kinds), plan.clients))
        ]
        self.lives = []
        """The samples of each."""
        self.faults = []
        self._began = time.monotonic()

    @property
    def done(self):
        """How often each step was taken."""
        return sum((Counter(dict(client.done)) for client in self._clients), Counter())

    @property
    def longest_life(self):
        return max(self.lives, key=len)

    def run(self):
        """It stops after a life with faults."""
        with facetdb.open(self._target) as db:
            drivers.define(db)
            chores.define(db, self._plan.rows)
            self._cache, self._file = db._store.cache_folder, db._store.engine.path
        for samples in self._plan.lives:
            with TemporaryFile("w+") as log:
                self._live(samples, log)
                log.seek(0)
                self.faults += [f"the server logged {line}" for line in log if _is_fault(line)]
            self._audit()
            if self.faults:
                break
        return self

    def _live(self, samples, log):
        self.lives.append([])
        starting = servers.facetdb_server(
            self._target, f"--timeout={PATIENCE}", prelude=self._plan.prelude, stderr=log
        )
        with starting as server:
            life = Life(server.ports, threading.Event(), threading.Semaphore(_DOOR))
            threads = [
                threading.Thread(target=client.run, args=[life], name=client.name, daemon=True)
                for client in self._clients
            ]
            try:
                for thread in threads:
                    thread.start()
                self._watch(server.process, samples)
                for _ in range(_DOOR):  # cassandra-driver would wait out a handshake that is cut.
                    life.door.acquire(timeout=PATIENCE)
                family = gauges.family(server.process.pid)
            finally:
                life.is_over.set()
                life.door.release(_DOOR)
        give_up = time.monotonic() + 3 * PATIENCE  # A driver may wait out its own timeouts.
        for thread in threads:
            thread.join(max(0, give_up - time.monotonic()))
        self.faults += [f"client {each.name} hangs" for each in threads if each.is_alive()]
        servers.until(lambda: not any(map(gauges.is_alive, family)))
        if self._file is None:
            _outwait_commits(self._target)

    def _watch(self, process, samples):
        for _ in range(samples):
            goal, give_up = self.done.total() + _STEPS_A_SAMPLE, time.monotonic() + PATIENCE
            time.sleep(self._plan.interval)
            while True:
                if process.poll() is not None:
                    self.faults.append(f"the server ended with status {process.returncode}")
                elif time.monotonic() > give_up + self._plan.interval:
                    self.faults.append("the server has stalled")
                if self.faults or any(client.faults for client in self._clients):
                    return
                if self.done.total() >= goal:
                    break
                time.sleep(0.05)
            when = round(time.monotonic() - self._began), len(self.lives), self.done.total()
            sample = gauges.Sample(*when, *gauges.of_processes(process.pid), *self._sizes())
            self.lives[-1].append(sample)
            self._report(sample)

    def _sizes(self):
        if self._file is not None:
            return map(gauges.megabytes, [self._file, Path(f"{self._file}-wal"), self._cache])
        with facetdb.open(self._target) as db:
            return db._store.size() / 2**20, 0.0, gauges.megabytes(self._cache)

    def _audit(self):
        with facetdb.open(self._target) as db:
            stored = drivers.stored(db)
            self.faults += db.check()
        for client in self._clients:
            client.audit(stored)
            self.faults += client.faults


def _outwait_commits(url):
    """PostgreSQL finishes a commit that it has been sent, although the sender is dead."""
    with psycopg.connect(url.partition("?")[0], autocommit=True) as link:
        [now] = link.execute("SELECT now()").fetchone()
        writing = "SELECT FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND xact_start < %s"
        servers.until(lambda: not link.execute(writing, [now]).rowcount, PATIENCE)


def _is_fault(line):
    """Anything but an event that is at most a warning."""
    try:
        return json.loads(line)["level"] not in ("info", "warning")
    except ValueError:
        return True
