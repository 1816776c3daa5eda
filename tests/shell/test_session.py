"""One transaction, one cancel and one set of rights, whatever the language."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import facetdb
from facetdb.core.cancelling import Cancellation
from facetdb.core.modes import Mode
from facetdb.core.transaction import Transaction
from facetdb.languages import names
from facetdb.languages.session import Session

SCHEMA = r"CREATE TABLE t (a int PRIMARY KEY); \cql CREATE TABLE c (a int PRIMARY KEY);"
WRITES = [
    "INSERT INTO t VALUES (1);",
    r"\cql INSERT INTO c (a) VALUES (1);",
    "CREATE (:N);",
    "db.d.insertOne({})",
    "SET k v",
    "INSERT DATA { <urn:a> <urn:b> 1 };",
]
COUNTS = [
    "SELECT a FROM t WHERE a = 1;",
    r"\cql SELECT a FROM c;",
    "MATCH (n) RETURN n;",
    "db.d.find()",
    "KEYS *",
    "SELECT * { ?s ?p ?o };",
]
ENDLESS = [
    "SELECT count(*) FROM range(1000000000000000) r(a) WHERE hash(a) = 1;",
    "UNWIND range(1, 99999) AS a UNWIND range(1, 99999) AS b WITH a WHERE a = -b CREATE (:N);",
    "CALL facetdb.sql('SELECT max(hash(a)) FROM range(1000000000000000) r(a)');",
    "db.aggregate([{$documents: [{}]}"
    + ", {$set: {a: {$range: [0, 9999]}}}, {$unwind: '$a'}" * 3
    + ", {$count: 'n'}])",
    "SELECT (COUNT(*) AS ?n) {"
    + "".join(f"VALUES ?{name} {{ {' '.join(map(str, range(99)))} }}" for name in "abcdef")
    + "};",
    "db.d.find({$where: 'while (true) {}'})",
    """EVAL "redis.call('set', 'other', 1) while true do end" 0""",
]


def counts(run, **options):
    return [len(run(text, **options)) for text in COUNTS]


@pytest.mark.parametrize(("ending", "kept"), [("COMMIT", 1), ("ROLLBACK", 0)])
def test_every_language_is_in_the_one_transaction(db, run, ending, kept):
    run("\n".join([SCHEMA, "BEGIN", *WRITES]))
    assert counts(run) == [1] * len(WRITES)
    assert counts(run, on=Session(db._runner)) == [0] * len(WRITES)
    run(ending)
    assert counts(run, on=Session(db._runner)) == [kept] * len(WRITES)


def test_a_savepoint_covers_every_language(run):
    run("\n".join([SCHEMA, "BEGIN; SAVEPOINT s;", *WRITES, "ROLLBACK TO s; COMMIT"]))
    assert not any(counts(run))


@pytest.mark.parametrize("first", ["BEGIN READ ONLY;", "SET default_transaction_read_only = on;"])
def test_read_only_holds_in_every_language(run, first):
    run(SCHEMA + first)
    for text in WRITES:
        with pytest.raises(facetdb.Error, match="read-only"):
            run(text)
    assert not any(counts(run))


def test_a_deferred_constraint_is_checked_at_the_commit(run, session):
    run(SCHEMA + "CREATE TABLE u (a int REFERENCES t DEFERRABLE INITIALLY DEFERRED);")
    run("BEGIN; INSERT INTO u VALUES (1); INSERT INTO t VALUES (1); COMMIT")
    run("BEGIN; INSERT INTO u VALUES (2);")
    with pytest.raises(facetdb.ConstraintViolation):
        run("COMMIT")
    assert not session.in_transaction


def test_a_lost_transaction_lets_no_statement_commit_by_itself(db, run, session):
    run("BEGIN\nINCR n")
    db.keys.set("n", 7)
    session.runner.txn.suspend()
    for text in ["GET other", "SET k v", "db.d.insertOne({})"]:
        with pytest.raises(facetdb.Conflict):
            run(text)
    assert session.is_lost
    assert run("ROLLBACK\nMGET n k") == [b"7", None]


@pytest.mark.parametrize("text", ENDLESS, ids=lambda text: text[:16])
def test_a_cancel_stops_the_statement_and_keeps_the_transaction(run, session, text):
    run("BEGIN\nSET k v\ndb.d.insertOne({})")
    with pytest.raises(facetdb.Cancelled, match="statement timeout"):
        run(text, cancellation=Cancellation(0.2))
    assert run("COMMIT\nKEYS *") == [b"k"]


def test_a_cancelled_wait_takes_nothing_later(db, run):
    with pytest.raises(facetdb.Cancelled, match="statement timeout"):
        run("BLPOP q 0", cancellation=Cancellation(0.05))
    db.keys.rpush("q", "x")
    assert run("LLEN q") == 1
    assert run("BLPOP empty 0.01") is None


def test_a_statement_that_is_already_cancelled_writes_nothing(run):
    run(SCHEMA)
    (cancellation := Cancellation()).cancel()
    for text in WRITES:
        with pytest.raises(facetdb.Cancelled, match="cancelled"):
            run(text, cancellation=cancellation)
    assert not any(counts(run))


def test_use_moves_every_language(db, run):
    run(f"CREATE SCHEMA other; USE other\n{SCHEMA} db.d.insertOne({{}})")
    found = [each for each in names.containers(db._runner) if each.name in ("t", "c", "d")]
    assert [each.namespace for each in found] == ["other"] * 3


def test_redis_keeps_its_state_and_its_semicolons_out_of_data(db, run):
    assert run("\\redis SELECT 1\nMULTI\nSET k 'a;'\nGET k;\nEXEC") == [b"OK", b"a;"]
    assert db.keys.dbsize() == 0
    for text in ["SET k v;", "SET k v ;", "DEL k;"]:
        with pytest.raises(facetdb.QueryError, match="ends with its line"):
            run(text, language="redis")
    for text in ["RPUSH l a; RPUSH l b", "DEL l -- not k", "RPUSH l a # why", "SET k v; // why"]:
        with pytest.raises(facetdb.QueryError, match="ends with its line"):
            run(text)
    for text in ["DEL k #why", "DEL k --why not", "SADD s a //why", "DEL k #"]:
        with pytest.raises(facetdb.QueryError, match="a comment"):
            run(text)
    assert run("SET colour #fff\nSADD s a '#b'") == 2
    assert run("SET a 1;\nSET b '2;' ;\nSET c #\nMGET a b c;") == [b"1", b"2;", b"#"]
    with pytest.raises(facetdb.UsageError, match="only Redis"):
        run("MULTI\ndb.d.insertOne({})")
    with pytest.raises(facetdb.Error, match="command 1 of MULTI"):
        run("INCR k\nEXEC")


def test_sparql_keeps_its_prefixes_and_may_infer(run):
    run("""PREFIX : <urn:a:> # Ours.
        PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
        INSERT DATA { :Cat rdfs:subClassOf :Pet } ;
        INSERT DATA { :tom a :Cat }""")
    assert run("SELECT ?x { ?x a :Pet };") == []
    assert run("SET sparql.infer = 'rdfs'; SELECT ?x { ?x a :Pet };") == [("urn:a:tom",)]


def test_the_parts_of_a_sparql_update_commit_together(run):
    first = "INSERT DATA { <urn:a> <urn:b> 1 };\n"
    for rest in ["DROP GRAPH <urn:none>", "INSERT DTA {}", "PREFIX a: <urn:> CLEAR GRAPH a:none"]:
        with pytest.raises(facetdb.Error):
            run(first + rest)
    assert run("ASK { ?s ?p ?o }") == [(False,)]
    run(first + "PREFIX a: <urn:>\nINSERT DATA { a:a a:b 'PREFIX a: <urn:not:>' };")
    assert run("SELECT (COUNT(*) AS ?n) { a:a a:b ?o }") == [(2,)]


@pytest.mark.sqlite
@pytest.mark.parametrize("before", ["", "BEGIN\nSET other 1"])
def test_a_cancel_ends_the_wait_for_another_writer(db, run, session, before):
    run("SET first 1\n" + before)
    holder = Transaction(db._runner.store, db._runner.principal, Mode.LOCKED)
    try:
        with ThreadPoolExecutor(1) as pool, pytest.raises(facetdb.Cancelled, match="timeout"):
            pool.submit(
                run, "COMMIT" if before else "SET k v", cancellation=Cancellation(0.1)
            ).result()
    finally:
        holder.rollback()
    assert run("KEYS *") == [b"first"]
    assert not session.in_transaction


def test_an_explanation_writes_nothing(run):
    run(SCHEMA)
    assert run("INSERT INTO t VALUES (1)", explains=True)
    for before in ["PROFILE", "EXPLAIN PROFILE", "/* first */ PROFILE", "CYPHER 5 PROFILE"]:
        assert run(rf"\cypher {before} CREATE (:N)", explains=True)
    assert "command" in run("db.t.aggregate([{$out: 'd'}])", explains=True)
    for text in ["db.d.insertOne({})", "SET k v"]:
        with pytest.raises(facetdb.Unsupported):
            run(text, explains=True)
    assert not any(counts(run))


def test_a_confined_session_reads_no_file(db, run, tmp_path):
    (file := tmp_path / "own.csv").write_text("a\n1\n")
    text = f"SELECT * FROM read_csv('{file}');"
    assert run(text) == [(1,)]
    for before in ["", "BEGIN;"]:
        with Session(db._runner, confined=True) as confined, pytest.raises(facetdb.AccessDenied):
            run(before + text, on=confined)


def test_names_are_those_that_the_user_may_see(db, run):
    run("""db.open.insertOne({a: {b: 1}, pay: 2})
        db.closed.insertOne({})
        CREATE USER ana; GRANT SELECT ON open TO ana; LABEL open.pay AS 'hr';""")
    ana = db.as_user("ana")._runner
    assert "closed" not in [each.name for each in names.containers(ana)]
    assert names.fields(ana, "main", "open") == ["_id", "a", "a.b"]
    with pytest.raises(facetdb.AccessDenied):
        run("db.closed.find()", on=Session(ana))
