"""Keeping the writes of its first statements leaves a transaction as running them again would."""

import random
from contextlib import suppress

import pytest

import facetdb
from facetdb.core import reclaim
from facetdb.core.access import OWNER
from facetdb.core.jobs import ALLOWANCE
from facetdb.core.modes import Mode
from facetdb.core.runners import Autocommit
from facetdb.core.transaction import TooLong, Transaction
from facetdb.sql import executor
from facetdb.sql.context import Client
from facetdb.sql.journal import Differs
from facetdb.sql.session import Session

pytestmark = pytest.mark.sqlite

SCHEMA = """
    CREATE TABLE p (id INT PRIMARY KEY, n INT CHECK (n < 9), u INT UNIQUE);
    CREATE TABLE c (id INT PRIMARY KEY, p INT REFERENCES p ON DELETE CASCADE);
    CREATE TABLE d (id INT PRIMARY KEY, p INT REFERENCES p INITIALLY DEFERRED);
    CREATE TABLE log (n INT);
    INSERT INTO p VALUES (0, 0, 0), (1, 0, 1), (2, 0, 2), (3, 0, 3)
"""
STATEMENTS = [
    *["UPDATE p SET n = n + 1 WHERE id = {0}"] * 4,
    "UPDATE p SET n = 0, u = {1} WHERE id = {0}",
    "SELECT n FROM p WHERE id = {0}",
    "SELECT id FROM c WHERE p = {0}",
    "INSERT INTO p VALUES ({0}, 0, {1}) ON CONFLICT DO NOTHING",
    "INSERT INTO c VALUES ({1}, {0})",
    "INSERT INTO d VALUES ({1}, {0})",
    "INSERT INTO log VALUES ({0})",
    "DELETE FROM p WHERE id = {0}",
    "DELETE FROM d WHERE id = {0}",
    "SAVEPOINT s",
]
MEANWHILE = [
    "TRUNCATE c",
    "ALTER TABLE log ADD COLUMN IF NOT EXISTS x{0} INT DEFAULT 1",
    *STATEMENTS[:5],
]


def history(db, seed):
    """Sessions take turns, and then some of them commit in one group, as in a server."""
    draw, told, runner = random.Random(seed), [], db._runner
    prompt = Autocommit(runner.store, OWNER, patient=False)
    sessions = [Session(runner.store, OWNER, Client()) for _ in range(4)]

    def text(choices):
        return draw.choice(choices).format(draw.randrange(8), draw.randrange(8))

    def run(session, said):
        [statement], params = executor.bound(said, None)
        try:
            told.append(session.execute(runner, statement, params, None, ALLOWANCE)[:4:3])
        except (facetdb.Error, TooLong) as error:
            told.append(repr(error))
            session.end(committed=False)

    def commit(txn, group):
        for session in group:
            try:
                told.append(txn.atomically(session.transaction.replay))
            except (Differs, facetdb.Error) as error:
                told.append(repr(error))

    db.sql(SCHEMA)
    for _ in range(40):
        for session in draw.choices(sessions, k=8):
            session.group()
            run(session, text(STATEMENTS))
        if draw.random() < 0.3:
            with suppress(facetdb.ConstraintViolation):
                db.sql(text(MEANWHILE))
        group = [each for each in draw.sample(sessions, 3) if each.may_commit_soon]
        prompt.write(lambda txn, group=group: commit(txn, group))
        for session in group:
            session.end(committed=True)
    for session in sessions:
        session.close()
    assert not db.check()
    return told, [sorted(db.sql(f"FROM {name}").fetchall()) for name in ("p", "c", "d", "log")]


@pytest.mark.parametrize(
    ("meanwhile", "kept"),
    [
        (["UPDATE p SET n = 5 WHERE id = 3"], 2),
        (["UPDATE p SET n = 5 WHERE id = 1"], 1),
        (["UPDATE p SET n = 5 WHERE id = 0"], 0),
        (["ALTER TABLE p ADD CHECK (n < 8)"], 0),
        (["CREATE INDEX ON p (n)"], 0),
        (["CREATE USER bo"], 0),
        (["INSERT INTO log VALUES (1)"] * 20, 0),
        (["UPDATE p SET n = 5 WHERE id = 0", "INSERT INTO log VALUES (1)", "trim"], 0),
        (["watch"], 0),
    ],
)
def test_only_what_nothing_has_touched_is_taken_over(db, monkeypatch, meanwhile, kept):
    db.sql(SCHEMA)
    session, runner = Session(db._store, OWNER, Client()), db._runner
    session.group()
    for id in (0, 1):
        [statement], params = executor.bound(f"UPDATE p SET n = n + 1 WHERE id = {id}", None)
        session.execute(runner, statement, params, None, ALLOWANCE)
    for text in meanwhile:
        if text == "trim":
            monkeypatch.setattr(reclaim, "MAX_LOG_ENTRIES", 1)
            db.reclaim()
        elif text == "watch":
            db.changes("p")
        else:
            db.sql(text)
    with runner.block(Mode.LOCKED) as txn:
        assert txn.take_over(session.transaction._milestones) == kept
    session.close()


@pytest.mark.parametrize("seed", range(4))
def test_taking_over_equals_running_again(new_db, monkeypatch, seed):
    take_over, counts = Transaction.take_over, []

    def counted(txn, passed):
        counts.append((take_over(txn, passed), len(passed)))
        return counts[-1][0]

    monkeypatch.setattr(Transaction, "take_over", counted)
    quick = history(new_db(), seed)
    monkeypatch.setattr(Transaction, "take_over", lambda txn, passed: 0)
    assert quick == history(new_db(), seed)
    assert any(0 < kept < passed for kept, passed in counts)
    assert any(0 < kept == passed for kept, passed in counts)
