"""The Spark engine on a real cluster: what it is given, what is left of that, and its failures."""

import gc
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import facetdb
from facetdb.core.cancelling import Cancellation
from facetdb.sql import executor
from facetdb.sql.context import Client
from facetdb.sql.draws import Draws
from facetdb.sql.mapreduce.inputs import Reading
from facetdb.sql.mapreduce.jobs import Task
from facetdb.sql.mapreduce.streaming import Programs
from facetdb.sql.spark import cluster, relations, staging
from facetdb.sql.syntax import parse

pytestmark = pytest.mark.xdist_group("spark")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "staging [1] %41"


@pytest.fixture
def db(spark, root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = spark.conf.getAll
    with facetdb.open("shop.facet", spark=spark, spark_staging=root) as db:
        hive(
            db,
            """CREATE TABLE sales (id INT, note STRING) PARTITIONED BY (region STRING)
                    STORED AS PARQUET;
                    INSERT INTO sales
                    VALUES (1, 'a', 'north'), (2, 'b', 'south'), (3, 'c', NULL)""",
        )
        yield db
    assert list(root.glob("*")) == []
    assert spark.conf.getAll == before


@pytest.fixture
def staged(monkeypatch):
    """The rows of each table that is staged, as its files have them."""
    found, write = [], staging.Folder.write

    def watched(folder, batches):
        files = write(folder, batches)
        assert os.stat(folder.url).st_mode & 0o077 == 0
        rows = (row for file in files for row in pq.ParquetFile(file).read().to_pylist())
        found.append([tuple(row.values()) for row in rows])
        return files

    monkeypatch.setattr(staging.Folder, "write", watched)
    return found


def hive(db, text, params=None, engine="local"):
    return db.sql(text, params, dialect="hive", engine=engine)


def on_spark(db, text, params=None):
    return hive(db, text, params, "spark").fetchall()


def same(db, text, params=None):
    here, there = hive(db, text, params), hive(db, text, params, "spark")
    assert (there.columns, there.types) == (here.columns, here.types)
    rows = there.fetchall()
    assert rows == here.fetchall()
    return rows


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def test_the_live_models_join_as_their_transaction_sees_them(db, root):
    db.collection("orders").insert_one({"sale": 1, "ship": {"to": "ana"}, "tags": ["x", "y"]})
    db.graph.add_node("Person", {"name": "ana", "born": date(1990, 1, 2)})
    db.sql("CREATE TABLE rates (region TEXT, rate DECIMAL(4,2))")
    query = """SELECT s.id, p.born, o.tags[1], default.rates.rate * 2, k.value
               FROM sales s JOIN orders o ON o.sale = s.id JOIN graph.Person p ON p.name = o.ship.to
               JOIN default.rates USING (region) JOIN kv.strings k ON k.key = p.name"""
    with db.transaction() as tx:
        tx.sql("INSERT INTO rates VALUES ('north', 1.25), ('west', 2)")
        tx.keys.set("ana", "gold")
        hive(tx, "INSERT INTO sales VALUES (1, 'not yet in view', 'west')")
        rows = same(tx, f"{query} ORDER BY 4")
    assert rows == [(1, date(1990, 1, 2), "y", Decimal(n), "gold") for n in ("2.50", "4.00")]
    assert list(root.iterdir()) == []


def test_views_parameters_and_functions(db, staged):
    db.create_function("tagged", lambda n, text: {text: n}, ["INT", "TEXT"], "map<string,int>")
    hive(db, "CREATE VIEW halves (half, area) AS SELECT id / 2, region FROM sales")
    db.sql("CREATE VIEW whole AS SELECT id / 2 AS half FROM sales")
    text = "it's \\' ${x} -- \n"
    query = """SELECT /*+ BROADCAST(whole) */ halves.half, tagged(whole.half, ?), "a""b" 'c', ?,
                      current_user(), X'00ff' FROM halves, whole /* ' */
               WHERE area = ? AND year(current_date) > 2000 ORDER BY whole.half DESC LIMIT 1"""
    moment = datetime(2020, 1, 2, 3, 4, 5, 6)
    [row] = same(db, query, [text, moment, "north"])
    assert row[:4] == (0.5, {text: 1}, 'a"bc', moment)
    assert [sorted(each) for each in staged] == [[(0,), (1,), (1,)]]


def test_results_are_written_in_order(db):
    db.sql("CREATE TABLE numbers AS SELECT hash(range) % 1000000 AS n FROM range(80000)")
    hive(db, "CREATE TABLE copy STORED AS ORC AS SELECT bigint(n) n FROM numbers", engine="spark")
    expected = db.sql("SELECT n::bigint FROM numbers ORDER BY 1 DESC").fetchall()
    session = cluster.of(db._store).session("sql")
    session.conf.set("spark.sql.adaptive.coalescePartitions.enabled", "false")
    session.conf.set("spark.sql.shuffle.partitions", "4")
    assert db.sql("SELECT n FROM copy ORDER BY n DESC", engine="spark").fetchall() == expected
    db.sql("INSERT INTO numbers SELECT id FROM sales WHERE id > 5", engine="spark")
    assert db.sql("INSERT INTO numbers SELECT id FROM sales", engine="spark").rowcount == 3


def test_only_what_is_needed_is_staged(db, staged):
    hive(
        db,
        """CREATE TABLE text (id INT, note STRING) PARTITIONED BY (region STRING);
                INSERT INTO text SELECT * FROM sales""",
    )
    query = "SELECT t.id, s.id FROM text t, sales s WHERE t.region = 'south' ORDER BY 2"
    assert same(db, query) == [(2, 1), (2, 2), (2, 3)]
    assert staged == [[(2, "south")]]


def test_hidden_data_is_never_staged(db, staged, root):
    db.collection("people").insert_many(
        [{"_id": 1, "pay": "secret"}, {"_id": 2, "pay": "secret", "level": "secret"}]
    )
    db.sql("""CREATE USER ana; GRANT SELECT ON people TO ana; GRANT SELECT ON sales TO ana;
              LABEL people.pay AS 'hr'; LABEL people BY level; LABEL sales.note AS 'hr'""")
    hive(db, "UPDATE sales SET note = 'secret'; CACHE TABLE sales")
    query = "SELECT * FROM sales, people ORDER BY id"
    assert "secret" in repr(on_spark(db, query))
    staged.clear()
    ana = db.as_user("ana")
    rows = same(ana, query)
    frame = ana.spark_frame("people").collect()
    counted = ana.mapreduce("people", lambda r: [(repr(r), 1)], lambda _, n: sum(n), engine="spark")
    assert (len(rows), len(frame), counted.rowcount, len(staged)) == (3, 1, 1, 4)
    assert "secret" not in repr([staged, rows, frame, counted.fetchall()])
    db.sql("REVOKE SELECT ON sales FROM ana")
    for refused in ("SELECT * FROM sales", "SELECT TRANSFORM(1) USING 'cat' FROM people"):
        with pytest.raises(facetdb.AccessDenied):
            on_spark(ana, refused)


def test_the_cache_is_sparks_and_is_never_stale(db, spark, staged, root):
    def held():
        return len(spark.sparkContext._jsc.getPersistentRDDs())

    before, query = held(), "SELECT sum(id + n) FROM sales, t"
    db.sql("CREATE TABLE t AS SELECT 10 AS n")
    hive(db, "CACHE TABLE sales; CACHE TABLE t", engine="spark")
    assert on_spark(db, query) == on_spark(db, query) == [(36,)]
    assert (held(), len(staged)) == (before + 2, 1)
    hive(
        db,
        """UPDATE t SET n = 20;
           INSERT OVERWRITE TABLE sales PARTITION (region = 'north') VALUES (5, 'e')""",
    )
    assert on_spark(db, query) == [(70,)]
    assert held() == before + 2
    hive(db, "CLEAR CACHE")
    assert (held(), list(root.iterdir())) == (before, [])


def test_a_file_that_is_replaced_meanwhile_is_still_read(db, spark, monkeypatch):
    frame, done = relations.Relation.frame, []

    def overtaken(relation, work):
        listed = frame(relation, work)
        if not done:
            with facetdb.open("shop.facet") as other:
                done.append(hive(other, "DELETE FROM sales WHERE id = 1"))
        return listed

    monkeypatch.setattr(relations.Relation, "frame", overtaken)
    assert on_spark(db, "SELECT sum(id) FROM sales") == [(6,)]
    assert db.sql("SELECT sum(id) FROM sales").fetchall() == [(5,)]


def test_threads_do_not_meet(db):
    query = "SELECT note FROM sales WHERE id = ?"
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda n: on_spark(db, query, [n]), [1, 2, 3])
    assert list(found) == [[("a",)], [("b",)], [("c",)]]
    assert (
        not cluster.of(db._store)
        .session("hive")
        ._jsparkSession.sessionState()
        .catalog()
        .getTempViewNames()
        .size()
    )


def test_scripts_have_their_files_and_report_their_failure(db, root):
    Path("tools").mkdir()
    Path("tools/first é.sh").write_text("head -n 1 | tr a-z A-Z")
    added = "ADD FILE 'tools/first é.sh'"
    query = "SELECT TRANSFORM(note) USING 'sh \"first é.sh\"' AS big FROM sales WHERE id = 2"
    assert on_spark(db, f"{added}; {query}") == [("B",)]
    command = "echo no such thing >&2; exit 3"
    with pytest.raises(facetdb.ProgramFailed) as caught:
        on_spark(db, f"SELECT TRANSFORM(id) USING '{command}' FROM sales")
    assert caught.value.args == (command, 3, "no such thing")
    assert list(root.iterdir()) == []


def test_executors_elsewhere_are_sent_what_they_cannot_reach(db, staged, monkeypatch):
    monkeypatch.setattr(cluster.Cluster, "is_local", False)
    assert on_spark(db, "SELECT max(note) FROM sales") == [("c",)]
    assert sorted(*staged) == [("a",), ("b",), ("c",)]
    Path("map.sh").write_text("cut -f 2; ls")
    with Task(
        db._runner, Programs("sh map.sh", "uniq"), Reading("sales"), "spark"
    ).pairs() as found:
        assert [key for pairs in found for key, _ in pairs] == ["a", "b", "c", "map.sh"]


def test_a_job_fails_as_it_does_locally(db, root):
    with pytest.raises(facetdb.FunctionFailed, match=r"(?s)on the record \{'id': 2.*ZeroDivision"):
        db.mapreduce("sales", lambda r: [(1 / (r["id"] - 2), 1)], lambda _, n: n, engine="spark")
    assert list(root.iterdir()) == []


@pytest.mark.parametrize("way", ["cancel", "signal"])
def test_stopping_a_statement_cancels_its_job(db, spark, root, way):
    command = "touch begun; while [ -e begun ]; do sleep 0.1; done"
    query = f"SELECT TRANSFORM(id) USING '{command}' FROM sales"
    cancellation, main = Cancellation(), threading.main_thread().ident

    def stop():
        until(Path("begun").exists)
        cancellation.cancel() if way == "cancel" else signal.pthread_kill(main, signal.SIGINT)

    if way == "signal" and threading.get_ident() != main:
        way = "cancel"  # Only the main thread is given signals.
    threading.Thread(target=stop).start()
    statements, client = parse(query, dialect="hive")[0], Client(engine="spark")
    try:
        with pytest.raises((KeyboardInterrupt, facetdb.Cancelled)) as caught, cancellation:
            executor.alone(db._runner, client, statements, (), Draws())
        assert (
            caught.type is KeyboardInterrupt
            if way == "signal"
            else caught.value.sqlstate == "57014"
        )
        until(lambda: not spark.sparkContext.statusTracker().getActiveJobsIds())
    finally:
        Path("begun").unlink(missing_ok=True)


def test_frames_go_both_ways_and_keep_their_files_while_they_are_needed(db, spark, root):
    from pyspark.ml.linalg import Vectors

    moment = datetime(2020, 1, 2, 3, 4, 5, 6)
    db.sql("CREATE TABLE t (at TIMESTAMP, zoned TIMESTAMPTZ, m DECIMAL(5,2), r STRUCT(l INT[]))")
    row = (moment, moment.replace(tzinfo=UTC), Decimal("1.50"), {"l": [1, None]})
    db.sql("INSERT INTO t VALUES (?, ?, ?, ?)", row)
    derived = db.spark_frame("t").where("m > 1")
    db.sql("DELETE FROM t")
    gc.collect()
    spark._jvm.System.gc()
    cluster.of(db._store).holdings.tidy()
    assert db.write_frame(derived, "t").rowcount == 1
    assert db.sql("FROM t").fetchall() == [row]

    vectors = [(1, Vectors.sparse(2, {1: 0.5})), (2, None)]
    db.write_frame(spark.createDataFrame(vectors, ["_id", "v"]), "points")
    assert list(db.collection("points").find()) == [
        {"_id": 1, "v": [0, 0.5]},
        {"_id": 2, "v": None},
    ]

    db.spark_frame("sales")
    held = len(list(root.iterdir()))

    def is_let_go():
        gc.collect()
        spark._jvm.System.gc()
        cluster.of(db._store).holdings.tidy()
        return len(list(root.iterdir())) == held - 1

    assert until(is_let_go)


def test_the_example(spark, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["segments.py", spark.sparkContext.master])
    runpy.run_path(str(Path(__file__).parents[1] / "examples/segments.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "30 customers with 2 orders of about 15",
        "30 customers with 20 orders of about 20",
        "30 customers with 4 orders of about 406",
    ]
    assert spark.sql("SELECT 1").collect() == [(1,)]


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_a_killed_executor_does_not_change_the_answer(db, spark):
    """The first task after the shuffle tells where it runs, and waits there to be killed."""
    assert spark.sparkContext.master.startswith("local-cluster")
    Path("pause.sh").write_text(
        "if mkdir first; then echo $$ > first/new; mv first/new first/pid\n"
        "  while [ ! -e killed ]; do sleep 0.1; done; exit 1\nfi; cat"
    )
    db.sql("CREATE TABLE numbers AS SELECT range AS n FROM range(20000)")
    query = """SELECT k, sum(bigint(n)) FROM (
                 SELECT TRANSFORM(k, n) USING 'sh pause.sh' AS k, n
                 FROM (SELECT n % 3 AS k, n FROM numbers DISTRIBUTE BY k) a) b
               GROUP BY k ORDER BY k"""
    driver = spark._jvm.ProcessHandle.current().pid()
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(on_spark, db, query)
        try:
            until(lambda: answer.done() or Path("first/pid").exists())
            pid = int(Path("first/pid").read_text())
            while parent_of(pid) != driver:  # Which runs this cluster's workers, and no other's.
                pid = parent_of(pid)
            assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{pid}/cmdline").read_bytes()
            assert not answer.done()
            os.kill(pid, signal.SIGKILL)
            until(lambda: not Path(f"/proc/{pid}").exists())
        finally:
            Path("killed").touch()
        assert answer.result() == [(str(k), sum(range(k, 20000, 3))) for k in range(3)]


def test_a_missing_java_is_named(tmp_path):
    query = ["sql", ":memory:", "SELECT 1", "--engine", "spark", "--spark", "local[1]"]
    done = subprocess.run(
        [sys.executable, "-m", "facetdb", *query],
        env=os.environ | {"JAVA_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "Spark needs Java 17" in done.stderr
