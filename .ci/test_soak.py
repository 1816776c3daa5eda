"""The soak test of tests/soak: seconds of it, or with --long as many minutes as --minutes says."""

import logging
import resource
from itertools import count

import pytest

from tests.proof.drivers import Redis
from tests.soak import gauges
from tests.soak.chores import CHORES
from tests.soak.run import Plan, Soak

_SHORT_LOG = "from facetdb.core import reclaim\nreclaim.MAX_LOG_BYTES = 2 << 20"
"""At the soak's pace the log would take hours to reach its usual limit."""
_FORGETS = """
from facetdb.engine.sqlite import SQLiteSession
SQLiteSession.commit = SQLiteSession.rollback
"""
_LEAKS = """
import os, threading
from facetdb.server.connection import Connection
def leak(connection, data, receive=Connection.data_received, kept=[]):
    kept.append((b"x" * 500_000, os.dup(0)))
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    receive(connection, data)
Connection.data_received = leak
"""


@pytest.fixture(autouse=True)
def _surroundings(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for driver in ("cassandra", "neo4j", "psycopg", "pymongo"):  # Each logs a lost connection.
        caplog.set_level(logging.CRITICAL, driver)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))


def quick(lives, **changes):
    plan = Plan(lives, 0.1, clients=19, dropping=6, pause=0.05, rows=300, prelude=_SHORT_LOG)
    return plan._replace(**changes)


@pytest.mark.timeout(900)
def test_killed_servers_and_vanishing_clients_lose_nothing(target):
    soak = Soak(target, quick([8, 3])).run()
    assert not soak.faults, "\n".join(soak.faults)


@pytest.mark.timeout(0)
def test_a_long_soak_loses_nothing_and_levels_off(target, long, pytestconfig):
    if not long:
        pytest.skip("it needs --long")

    def report(sample):
        if next(samples) % 4 == 0:
            print(gauges.line(sample), flush=True)

    lives, samples = [10, 4, 10, 4, 10, 4, 60, 8, 4], count(1)
    interval = pytestconfig.getoption("--minutes") * 60 / sum(lives)
    plan = Plan(lives, interval, clients=500, dropping=39, pause=6, rows=12_000, prelude=_SHORT_LOG)
    print(f"\n{gauges.HEADING}")
    soak = Soak(target, plan, report).run()
    print(", ".join(f"{name} {times:,}" for name, times in soak.done.most_common()))
    assert not soak.faults, "\n".join(soak.faults)
    assert list(gauges.growth(soak.longest_life)) == []
    assert max(sample.sockets for sample in soak.longest_life) >= 500
    steps = {"vanish", *(chore.__name__ for some in CHORES.values() for chore in some)}
    assert steps - set(soak.done) == set()


def test_a_server_that_forgets_its_commits_is_caught(tmp_path):
    plan = quick([3], kinds=[Redis], dropping=0, prelude=_FORGETS)
    assert any("acknowledged" in each for each in Soak(tmp_path / "db", plan).run().faults)


def test_a_server_that_leaks_is_caught(tmp_path):
    soak = Soak(tmp_path / "db", quick([6], kinds=[Redis], clients=4, dropping=0, prelude=_LEAKS))
    growing = {each.split()[0] for each in gauges.growth(soak.run().longest_life)}
    assert growing >= {"memory", "descriptors", "threads"}
