"""The derived store is what the transaction sees, whatever was done with it before."""

import os
import random
import signal
import threading
from contextlib import suppress

import pytest

import facetdb
from facetdb.core import catalog
from facetdb.core.access import OWNER, SELECT
from facetdb.core.cancelling import Cancellation
from facetdb.core.modes import Mode
from facetdb.core.runners import Within
from facetdb.core.transaction import Transaction
from facetdb.models.rdf import quads
from facetdb.models.rdf.sparql import derived
from facetdb.models.rdf.sparql.processes import Keeper

ALL = "SELECT ?g ?s ?p ?o { { ?s ?p ?o } UNION { GRAPH ?g { ?s ?p ?o } } }"
ENDLESS = "SELECT (COUNT(*) AS ?n) {"
ENDLESS += "".join(f"?s{n} ?p{n} ?o{n} . " for n in range(12)) + "}"
TEN = "INSERT DATA { :a :p 0, 1, 2, 3, 4, 5, 6, 7, 8, 9 }"
OBJECTS = ["1", "01", "1.50", '"a"@en-GB', "<x:a>", "[]", *(f'"{"x" * 300}{n}"' for n in range(2))]
GRAPHS = ["DEFAULT", "GRAPH <x:g>", "GRAPH <x:h>"]


@pytest.fixture
def loads(monkeypatch):
    """Grows by one whenever a derived store is made from nothing."""
    made = []
    monkeypatch.setattr(derived, "Keeper", lambda: made.append(1) or Keeper())
    return made


def random_update(draw):
    one, other, value = draw.choice(GRAPHS), draw.choice(GRAPHS), draw.choice(OBJECTS)
    start, place = f"<x:{draw.choice('ab')}> <x:{draw.choice('pq')}>", one.removeprefix("DEFAULT")

    def block(triple):
        return f"{{ {place} {{ {triple} }} }}" if place else f"{{ {triple} }}"

    return draw.choice(
        [
            *[f"INSERT DATA {block(f'{start} {value}')}"] * 8,
            *[f"DELETE DATA {block(start + ' ' + value.replace('[]', '2'))}"] * 3,
            f"DELETE WHERE {block(f'{start} ?o')}",
            f"INSERT {block(f'{start} ?o')} WHERE {{ ?s ?p ?o }}",
            f"{draw.choice(['CLEAR', 'DROP'])} SILENT {draw.choice([one, one, 'ALL'])}",
            f"{draw.choice(['ADD', 'COPY', 'MOVE'])} SILENT {one} TO {other}",
            "CREATE SILENT GRAPH <x:h>",
        ]
    )


def compare(txn):
    """With the stored quads, which are all that a fresh store is given."""
    tx, container = facetdb.Transaction(Within(txn)), catalog.shared(txn, "rdf", SELECT)
    moved = sorted((g or "", *rest) for g, *rest in tx.sparql(ALL, terms=True))
    assert moved == sorted(quad for page in quads.scan(txn, container) for quad in page)
    named = sorted(graph for (graph,) in tx.sparql("SELECT * { GRAPH ?g {} }", terms=True))
    assert named == quads.graphs(txn, container)


def test_a_moved_store_is_a_fresh_one(db, loads, long):
    db.sql("CREATE USER ana; GRANT SELECT ON RDF PREDICATE '<x:p>' TO ana")
    principals = [OWNER] * 3 + [db.as_user("ana")._runner.principal]
    draw, open_, savepoints = random.Random(1), {}, {}
    for _ in range(5000 if long else 400):
        slot, action = draw.randrange(len(principals)), draw.random()
        if slot not in open_:
            open_[slot] = Transaction(db._store, principals[slot], Mode.OPTIMISTIC)
            savepoints[slot] = 0
        txn = open_[slot]
        if action < 0.1:
            db.sparql(random_update(draw))
        elif action < 0.22:
            with suppress(facetdb.Conflict):
                draw.choice([open_.pop(slot).commit, txn.rollback])()
            continue
        elif action < 0.3:
            txn.open_savepoint()
            savepoints[slot] += 1
        elif action < 0.42 and savepoints[slot]:
            txn.close_savepoint(undo=draw.random() < 0.7)
            savepoints[slot] -= 1
        elif txn.principal is OWNER:
            facetdb.Transaction(Within(txn)).sparql(random_update(draw))
        compare(txn)
    for txn in open_.values():
        txn.rollback()
    assert len(loads) == 2


def test_an_import_reaches_a_loaded_store_and_not_an_older_snapshot(rdf, tmp_path):
    count, source = "SELECT (COUNT(*) AS ?n) { ?s ?p ?o }", tmp_path / "many.ttl"
    source.write_text(f"<x:a> <x:p> {', '.join(map(str, range(3000)))} .")
    older = Transaction(rdf._store, OWNER, Mode.OPTIMISTIC)
    for expected in (0, 3000):
        assert rdf.sparql(count).fetchall() == [(expected,)]
        assert facetdb.Transaction(Within(older)).sparql(count).fetchall() == [(0,)]
        rdf.import_files(source)
    older.rollback()


def test_write_skew_is_caught(rdf, run):
    run("INSERT DATA { :ana :on :call . :bo :on :call }")
    leave = "DELETE {{ :{} :on :call }} WHERE {{ :{} :on :call }}"
    with pytest.raises(facetdb.Conflict), rdf.transaction() as tx:  # noqa: PT012
        run(leave.format("ana", "bo"), on=tx)
        other = threading.Thread(target=run, args=[leave.format("bo", "ana")])
        other.start()
        other.join()
    assert run("SELECT ?who { ?who :on :call }") == [("urn:x:ana",)]


def test_data_is_written_without_a_derived_store(db, loads):
    db.sparql("INSERT DATA { <x:a> <x:p> 1, 2 }; DELETE DATA { <x:a> <x:p> 1 }")
    assert (db.sql("SELECT object FROM rdf.quads").fetchall(), loads) == ([("2",)], [])


def test_a_runaway_is_stopped_without_a_reload(run, loads):
    run(TEN + "; INSERT {} WHERE {}")
    before, drawn = len(loads), set()
    for _ in range(3):
        with pytest.raises(facetdb.QueryError, match=r"timeout of 0\.05 s"):
            run(ENDLESS, timeout=0.05)
        drawn.update(run("SELECT (UUID() AS ?id) {}"))
    assert (len(loads), len(drawn)) == (before, 3)


def test_others_go_on_beside_a_runaway_which_an_interrupt_stops(run):
    run(TEN)
    seen = []

    def meanwhile():
        seen.extend(run("SELECT (COUNT(*) AS ?n) { ?s ?p ?o }"))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    other = threading.Timer(0.2, meanwhile)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        other.start()
        run(ENDLESS, timeout=None)
    other.join()
    assert seen == [(10,)]


def test_a_cancel_stops_a_runaway(run):
    run(TEN)
    request = Cancellation()
    threading.Timer(0.1, request.cancel).start()
    with pytest.raises(facetdb.errors.Cancelled), request:
        run(ENDLESS, timeout=None)


def test_an_evaluator_that_overflows_its_stack_takes_nothing_with_it(run):
    with pytest.raises(facetdb.QueryError, match="too complex"):
        run(f"SELECT ({'1*' * 30_000}1 AS ?n) {{}}")
    assert run("ASK {}") == [(True,)]


@pytest.mark.sqlite
@pytest.mark.filterwarnings("ignore:.*fork")
def test_both_sides_of_a_fork_can_query(target):
    with facetdb.open(target) as db:
        db.sparql("INSERT { <x:a> <x:p> 1 } WHERE {}")
        if not (pid := os.fork()):
            try:
                db.sparql("INSERT { ?s ?p 2 } WHERE { ?s ?p 1 }")
                db.close()
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        assert db.sparql("SELECT (SUM(?o) AS ?n) { ?s ?p ?o }").fetchall() == [(3,)]
