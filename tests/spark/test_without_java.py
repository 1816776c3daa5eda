"""What the Spark engine settles before it starts Spark."""

import os
import pickle
import subprocess
import sys
from decimal import Decimal

import cloudpickle
import pyarrow as pa
import pytest
from bson import ObjectId
from hypothesis import given
from hypothesis import strategies as st

import facetdb
from facetdb.core.columns import BIGINT, DOUBLE
from facetdb.sql.dialect import quotients
from facetdb.sql.hive import lexer
from facetdb.sql.mapreduce.pieces import Records
from facetdb.sql.mapreduce.work import Functions, pair
from facetdb.sql.spark import cluster, faults, scripts, spelling, staging, tasks
from facetdb.sql.spark.shipping import shipped
from facetdb.sql.spark.tasks import Call, mapped, reduced


@pytest.fixture
def attached(db, tmp_path, monkeypatch):
    """A database whose Spark could not start."""
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    cluster.attach(db._store, "local[1]", tmp_path / "staging")
    db.sql("CREATE TABLE t (i INT, f REAL, s TEXT, l INT[], j JSON)")
    return db


def test_each_way_in_says_what_to_pass(db):
    db.sql("CREATE TABLE t (i INT)")
    for use in (
        lambda: db.sql("SELECT 1", engine="spark"),
        lambda: db.spark_frame("t"),
        lambda: db.mapreduce("t", print, print, engine="spark"),
    ):
        with pytest.raises(facetdb.UsageError, match=r'pass spark="local\[\*\]"'):
            use()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"spark": "spark://127.0.0.1:7077"}, "Pass spark_staging="),
        ({"spark": "sc://127.0.0.1"}, "Spark Connect is not supported"),
        ({"spark": 3}, "URL of a master or a SparkSession"),
        ({"spark_staging": "folder"}, "without spark="),
        ({"spark": "local", "spark_staging": "ftp://127.0.0.1/x"}, "ftp:// is not supported"),
        ({"spark": "local", "key": bytes(32)}, "an encrypted database cannot use Spark"),
    ],
)
def test_bad_options(tmp_path, options, said):
    with pytest.raises(facetdb.Error, match=said):
        facetdb.open(tmp_path / "db.facet", **options)


def test_a_missing_extra_is_named_and_nothing_is_staged(attached, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(facetdb.Unsupported, match=r"the extra facetdb\[spark\]"):
        attached.sql("SELECT * FROM t", engine="spark")
    assert not (tmp_path / "staging").exists()


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("SELECT regexp_matches(s, 'a') FROM t", "REGEXP_MATCHES"),
        ("SELECT f + 1 FROM t", "of FLOAT and INTEGER"),
        ("SELECT round(i::float8) FROM t", "of DOUBLE"),
        ("SELECT s::varchar(3) FROM t", "CAST"),
        ("SELECT i FROM t ORDER BY l", "of LIST"),
        ("SELECT j = j FROM t", "of JSON"),
        ("SELECT substr(s, i) FROM t", "SUBSTRING"),
        ("SELECT i IN (SELECT i FROM t) FROM t", "IN"),
        ("SELECT count(*) FROM t GROUP BY ROLLUP (i)", "ROLLUP"),
        ("SELECT DISTINCT ON (i) s FROM t", "DISTINCT ON"),
        ("SELECT i FROM t QUALIFY rank() OVER (ORDER BY i) = 1", "QUALIFY"),
        ("SELECT min(i ORDER BY s) FROM t", "ORDER BY s"),
        ("SELECT * REPLACE (1 AS i) FROM t", "REPLACE"),
        ("WITH RECURSIVE w AS (SELECT 1) FROM w", "WITH RECURSIVE"),
        ("FROM t UNION BY NAME FROM t", "BY NAME"),
        ("FROM range(3)", "RANGE"),
    ],
)
def test_own_sql_that_might_differ_is_refused_by_name(attached, query, named):
    with pytest.raises(facetdb.Unsupported, match=f'{named}.*dialect="hive"'):
        attached.sql(query, engine="spark")


@pytest.mark.parametrize(
    "query",
    ["SELECT * FROM parquet.`files`", "SELECT reflect('java.lang.Math', 'abs', 1)"],
)
def test_only_our_hiveql_reaches_spark(attached, query):
    with pytest.raises(facetdb.Error) as local:
        attached.sql(query, dialect="hive")
    with pytest.raises(local.type) as caught:
        attached.sql(query, dialect="hive", engine="spark")
    assert str(caught.value) == str(local.value)


@given(st.text())
def test_text_stays_one_string(text):
    [token, _] = lexer.tokens(spelling.text(text))
    assert token.value == text


@given(*[st.decimals(-(10**9), 10**9, places=3)] * 2)
def test_a_quotient_has_the_digits_that_it_has_locally(one, other):
    other = other or Decimal("0.001")
    divide = next(quotients.functions())[1]
    local = divide(*(pa.chunked_array([[n]], pa.decimal128(18, 3)) for n in (one, other)))
    assert Decimal(tasks.quotient(one, other)) == local[0].as_py()


@pytest.mark.skipif(os.name != "posix", reason="it needs locks on files")
def test_what_a_killed_process_left_is_swept_and_nothing_else(db, clock, tmp_path):
    root = tmp_path / "staging"
    in_use = staging.Staging(db._store, str(root)).folder()
    left = root / f"facetdb-spark-{db._store.now():012x}-{'0' * 16}"
    for folder in (left / "1", root / "mine"):
        folder.mkdir(parents=True)
        (folder / "rows").touch()
    clock.advance(60)
    later = staging.Staging(db._store, str(root))
    later.folder()
    later.close()
    assert {str(each) for each in root.iterdir()} == {in_use.url, str(root / "mine")}
    in_use.remove()


def test_a_task_needs_no_package_but_pysparks_own(tmp_path, monkeypatch):
    (tmp_path / "own_words.py").write_text("def of(text):\n    return text.split()")
    (tmp_path / "own_job.py").write_text(
        "import own_words\ndef mapper(record):\n"
        "    return [(word, str(record['_id'])) for word in own_words.of(record['text'])]"
    )
    monkeypatch.syspath_prepend(tmp_path)
    job = Functions(__import__("own_job").mapper, lambda _, ids: ["".join(ids)])
    piece = pickle.dumps(Records([{"_id": ObjectId(b"a" * 12), "text": "b a b"}]))

    def task():
        call = Call("f", abs, [DOUBLE], BIGINT, False)
        return list(reduced(job, b"", sorted(mapped(job, b"", [[piece]])))), call(-2.0)

    # PySpark brings its own copy of cloudpickle, and nothing else is to be found.
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare/cloudpickle").symlink_to(os.path.dirname(cloudpickle.__file__))
    code = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)"
    ran = subprocess.run(
        [sys.executable, "-E", "-S", "-c", code],
        input=cloudpickle.dumps(shipped(task, [job.mapper])),
        cwd=tmp_path / "bare",
        capture_output=True,
    )
    assert ran.returncode == 0, ran.stderr.decode()
    entries, called = pickle.loads(ran.stdout)
    assert ([*map(pair, entries)], called) == ([("a", "61" * 12), ("b", "61" * 24)], 2)


def test_a_streaming_job_takes_only_the_files_that_it_names(tmp_path):
    for name in ("map.py", "stops", "other"):
        (tmp_path / name).write_text(name)
    with facetdb.open(tmp_path / "db.facet") as db:
        commands = ["python ./map.py --skip=stops db.facet", f"cat {tmp_path}/other", None]
        files = scripts.named_in(db._store, commands, str(tmp_path))
    tasks.unpack(scripts.pack(files), str(tmp_path / "there"))
    assert {each.name for each in (tmp_path / "there").iterdir()} == {"map.py", "stops"}


def test_an_error_of_sparks_keeps_only_its_cause():
    error = faults.ours(
        "[TASK_WRITE_FAILED] Task failed. \n\tat Some.frame\nCaused by: [ARITHMETIC_OVERFLOW] "
        "integer overflow. Use 'try_add' to tolerate it. SQLSTATE: 22003\n== SQL ==\nfacetdb_t1"
    )
    assert (str(error), error.sqlstate) == ("on Spark: integer overflow.", "22003")
