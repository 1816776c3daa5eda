"""Serializability through the stock drivers, on two servers that share one PostgreSQL."""

from collections import Counter
from itertools import accumulate

import pytest

import facetdb
from tests.proof import drivers, histories, served

pytestmark = pytest.mark.timeout(3600)

_UNCHECKED = """
from facetdb.core.reads import Rereads
from facetdb.models.keys import multi
from facetdb.models.wide.cql.running import conditions
Rereads.hold = lambda *_: True
multi.any_touched = lambda *_: False
conditions._test = lambda *_: lambda *_: True
"""
_REPEATABLE_READ = """
from facetdb.engine import postgres_sql
postgres_sql.BEGIN_WRITE = "BEGIN ISOLATION LEVEL REPEATABLE READ"
"""


@pytest.fixture
def shared(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with facetdb.open(url := postgres.new_url()) as db:
        drivers.define(db)
        yield url, db


def anomalies(db, history):
    final = {cell: text.split() for cell, text in drivers.stored(db).items()}
    return histories.anomalies(history, final)


def test_histories_have_no_anomaly(shared, long):
    url, db = shared
    with served.drivers_of_two_servers(url) as every:
        history = served.interleaved(every, 0) + served.interleaved(every, 1)
        for turn in range(2, 200 if long else 4):
            history += served.side_by_side(every, turn)
    assert anomalies(db, history) == db.check() == []
    outcomes = Counter(
        (served.KINDS[int(attempt.name.partition(".")[0]) // 2], attempt.committed)
        for attempt in history
        if attempt.appends
    )
    assert len(outcomes) == 2 * len(set(served.KINDS)), "each driver must both win and lose"


def test_servers_that_check_nothing_are_caught_through_every_driver(shared):
    url, db = shared
    with served.drivers_of_two_servers(url, _UNCHECKED) as every:
        found = anomalies(db, served.interleaved(every, 0) + served.interleaved(every, 1))
    for kind in served.KINDS:
        assert any(each.startswith(f"lost: (('{kind.writes[0]}'") for each in found), kind


def test_a_weaker_isolation_between_the_servers_is_caught(shared, long):
    """Servers cannot be made to overlap in just one way, so a lucky turn is not the last."""
    if not long:
        pytest.skip("it takes as long as luck has it, so it needs --long")
    url, db = shared
    with served.drivers_of_two_servers(url, _REPEATABLE_READ) as every:
        so_far = accumulate(served.side_by_side(every, turn) for turn in range(200))
        assert any(anomalies(db, history) for history in so_far)
