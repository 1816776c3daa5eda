"""The same random statements, through psycopg, to a served FacetDB and to PostgreSQL.

They must give the same rows, counts, class of SQLSTATE and transaction status.
"""

from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from pathlib import Path
from random import Random

import psycopg
import pytest

from facetdb.sql.dml.writer import Writer
from tests.postgres.generator.drawing import KINDS_OF_STATEMENT, Statement
from tests.postgres.generator.workload import Workload, calculations

SCRIPTS = Path(__file__).parents[1] / "sql" / "scripts"
_OPTIONS = {"autocommit": True, "prepare_threshold": None, "cursor_factory": psycopg.RawCursor}


class Disagreement(AssertionError):
    pass


@pytest.fixture(scope="module")
def reference_url(postgres):
    """A database that orders text by code point."""
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(
            "CREATE DATABASE differential TEMPLATE template0 ENCODING 'UTF8' "
            "LC_COLLATE 'C' LC_CTYPE 'C.UTF-8'"
        )
    return psycopg.conninfo.make_conninfo(postgres.url, dbname="differential")


def comparable(value):
    """Numbers are compared by their values, and moments whatever their zone."""
    if isinstance(value, Decimal | int) and not isinstance(value, bool):
        whole, _, fraction = format(Decimal(value) or Decimal(0), "f").partition(".")
        return f"{whole}.{fraction.rstrip('0')}"
    if isinstance(value, datetime) and value.tzinfo:
        return repr(value.astimezone(UTC))
    return repr(value + 0.0 if isinstance(value, float) else value)


def outcome(connection, statement):
    """What is compared, and the message of the error if there was one."""
    try:
        cursor = connection.execute(statement.text, statement.params or None)
    except psycopg.Error as error:
        found, message = {"class": (error.sqlstate or "??")[:2]}, f"{error.sqlstate} {error}"
    else:
        rows = cursor.fetchall() if cursor.description else []
        rows = sorted([comparable(value) for value in row] for row in rows)
        found, message = {"class": "00", "count": cursor.rowcount, "rows": rows}, ""
    return found | {"status": connection.info.transaction_status.name}, message


class Pair:
    def __init__(self, ours, reference, met):
        self.ours, self.reference, self._met = ours, reference, met
        self.history = []

    def run(self, statement):
        self.history.append(statement)
        wanted, their_message = outcome(self.reference, statement)
        found, our_message = outcome(self.ours, statement)
        if found != wanted:
            script = "\n".join(f"{text}; {params or ''}" for _, text, params in self.history)
            raise Disagreement(
                f"{script}\nPostgreSQL: {wanted} {their_message}\nFacetDB: {found} {our_message}"
            )
        self._met[statement.kind, wanted["class"]] += 1

    def compare_contents(self, relations):
        if self.reference.info.transaction_status.name != "INERROR":
            for each in relations:
                self.run(Statement("contents", f"SELECT * FROM {each.name}"))


@contextmanager
def paired(new_db, reference_url, met):
    with new_db() as db, db.serve(postgres_port=0) as server:
        with (
            psycopg.connect(server.postgres_url, **_OPTIONS) as ours,
            psycopg.connect(reference_url, **_OPTIONS) as reference,
        ):
            reference.execute(
                "DROP SCHEMA IF EXISTS public, s, shop CASCADE; CREATE SCHEMA public; "
                "SET TIME ZONE 'UTC'"
            )
            pair = Pair(ours, reference, met)
            yield pair
            pair.run(Statement("finish", "COMMIT"))
        assert db.check() == []


def play_seeds(new_db, reference_url, seeds):
    """How often each kind of statement met each class of SQLSTATE."""
    met = Counter()
    for seed in seeds:
        with paired(new_db, reference_url, met) as pair:
            play(pair, seed, 300)
    return met


def play(pair, seed, steps):
    workload = Workload(Random(seed), pair.reference, linked=seed % 2 == 1)
    for step, statement in enumerate(islice(workload, steps), start=1):
        pair.run(statement)
        if step % 25 == 0 and statement.kind in ("insert", "upsert", "update", "delete", "select"):
            pair.compare_contents(workload.relations)


def succeeded(met):
    return Counter({kind: count for (kind, state), count in met.items() if state == "00"})


def test_definitions_changes_and_transactions(new_db, reference_url, long):
    met = play_seeds(new_db, reference_url, range(100 if long else 4))
    assert succeeded(met).keys() >= KINDS_OF_STATEMENT.keys()
    assert succeeded(met).total() > 0.6 * met.total()
    assert {state for _, state in met} >= {"22", "23", "25", "2B", "3B", "42"}


def test_calculations(new_db, reference_url, long):
    met = Counter()
    for seed in range(80 if long else 2):
        with paired(new_db, reference_url, met) as pair:
            for statement in islice(calculations(Random(seed)), 90):
                pair.run(statement)
    assert succeeded(met).keys() >= {"calculate", "aggregate", "combine", "divide"}
    assert succeeded(met).total() > 0.75 * met.total()
    assert met["calculate", "22"]


@pytest.mark.parametrize(
    "name",
    ["altering", "composites", "constraints", "corners", "json", "numbers", "upserts", "views"],
)
def test_golden_script_is_true_to_postgres(new_db, reference_url, name):
    lines = (SCRIPTS / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    met = Counter()
    with paired(new_db, reference_url, met) as pair:
        for line in lines:
            if line.startswith("> "):
                pair.run(Statement("script", line[2:]))
    assert met["script", "00"] > 10


def test_a_planted_fault_is_caught(new_db, reference_url, monkeypatch):
    monkeypatch.setattr(Writer, "_refer", lambda *_: None)
    with pytest.raises(Disagreement, match="violates foreign key"):
        play_seeds(new_db, reference_url, [1, 3, 5, 7])
