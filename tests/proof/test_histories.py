"""Serializability, from histories of transactions across the models of `cells`."""

import pytest

import facetdb
from facetdb.core.reads import Reads, Rereads
from facetdb.core.transaction import Transaction
from tests.proof import cells, clients, histories
from tests.proof.histories import Attempt


def anomalies_in_processes(target, count, isolation=None):
    with facetdb.open(target) as db:
        cells.define(db)
        jobs = [(histories.dawdling_client, n, count, isolation) for n in range(4)]
        history = clients.in_processes(target, jobs)
        assert sum(attempt.committed for attempt in history) > count
        return histories.anomalies(history, histories.final_lists(db)) or db.check()


def test_histories_from_several_processes_have_no_anomaly(target, long):
    assert anomalies_in_processes(target, 4000 if long else 75) == []


def test_a_weaker_isolation_in_postgres_is_caught(postgres):
    """Processes cannot be made to overlap in just one way, so a lucky run is not the last."""
    assert any(anomalies_in_processes(postgres.new_url(), 50, "REPEATABLE READ") for _ in range(9))


def anomalies_when_interleaved(db, scans=0.2):
    cells.define(db)
    history = clients.interleaved(db, [(histories.client, n, 50, scans) for n in range(4)])
    return histories.anomalies(history, histories.final_lists(db))


def test_interleaved_histories_have_no_anomaly(db, monkeypatch):
    cells.use_tiny_mirrors(monkeypatch.setattr)
    assert anomalies_when_interleaved(db) == []


def test_a_commit_that_checks_nothing_is_caught(new_db, monkeypatch):
    monkeypatch.setattr(Reads, "hold", lambda *_: True)
    monkeypatch.setattr(Rereads, "hold", lambda *_: True)
    with new_db() as db:
        assert anomalies_when_interleaved(db)[0].startswith("lost")


def test_a_scan_in_sql_that_is_not_counted_as_a_read_is_caught(db, monkeypatch):
    monkeypatch.setattr(Transaction, "depend_on", lambda *_: None)
    assert anomalies_when_interleaved(db, scans=0.6)[0].startswith("cycle")


@pytest.mark.parametrize(
    ("history", "final", "verdict"),
    [
        ([Attempt("a", False, [], [("x", "1")])], {"x": ["1"]}, "never committed"),
        ([Attempt("a", True, [], [("x", "1")])], {"x": ["1", "1"]}, "appended twice"),
        ([Attempt("a", True, [("x", ["9"])], [])], {}, "a saw x as it never was"),
        (
            [
                Attempt("a", True, [], [("x", "1"), ("y", "2")]),
                Attempt("half", True, [("x", ["1"]), ("y", [])], []),
            ],
            {"x": ["1"], "y": ["2"]},
            "cycle",
        ),
        (
            [
                Attempt("a", True, [("y", [])], [("x", "1")]),
                Attempt("b", True, [], [("y", "2")]),
                Attempt("only reads", True, [("x", []), ("y", ["2"])], []),
            ],
            {"x": ["1"], "y": ["2"]},
            "cycle",
        ),
    ],
)
def test_the_search_knows_each_kind_of_anomaly(history, final, verdict):
    assert histories.anomalies(history, final)[0].startswith(verdict)
