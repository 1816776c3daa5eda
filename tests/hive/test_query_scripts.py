"""TRANSFORM, MAP and REDUCE. What Spark gives for them is in queries/selects.txt."""

import os
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from facetdb.errors import AccessDenied, InvalidArgument, ProgramFailed, QueryError, Unsupported

MAPPER = """import sys
for word in sys.stdin.read().split():
    print(word, 1, sep="\\t")
"""
REDUCER = """import itertools, sys
for word, lines in itertools.groupby(sys.stdin, lambda line: line.split("\\t")[0]):
    print(word, len(list(lines)), sep="\\t")
"""


def test_word_count(db, hive, tmp_path, monkeypatch):
    (tmp_path / "wc_mapper.py").write_text(MAPPER)
    (tmp_path / "wc_reduce.py").write_text(REDUCER)
    monkeypatch.chdir(tmp_path)
    db.collection("docs").insert_many([{"doctext": "b a b"}, {"doctext": "a c b"}])
    query = """FROM (MAP doctext USING 'python wc_mapper.py' AS (word, cnt) FROM docs
        CLUSTER BY word) a REDUCE word, cnt USING 'python wc_reduce.py'"""
    assert hive(query) == [("a", "2"), ("b", "3"), ("c", "1")]


def test_many_rows_reach_a_script_in_their_order(hive):
    query = """WITH sorted AS (SELECT id % 50000 AS k FROM range(150000) CLUSTER BY k)
        SELECT count(*), sum(k) FROM (SELECT TRANSFORM (k) USING 'uniq' AS (k INT) FROM sorted)"""
    assert hive(query) == [(50_000, sum(range(50_000)))]


def test_a_failing_script_gives_its_status_and_its_complaint(hive):
    with pytest.raises(ProgramFailed, match=r"(?s)3.*broken"):
        hive("SELECT TRANSFORM (1) USING 'echo broken >&2; exit 3'")


@pytest.mark.parametrize("text", ["a\tb", "a\nb", "\\N"])
def test_a_value_that_would_change_the_rows_is_refused(hive, text):
    with pytest.raises(InvalidArgument, match="the script would get other rows"):
        hive("SELECT TRANSFORM (?) USING 'cat'", [text])


def test_no_script_runs_for_a_faulty_query_or_a_user(db, hive, tmp_path):
    query = f"SELECT TRANSFORM (1) USING 'touch {tmp_path}/ran'"
    with pytest.raises(QueryError, match="no column named missing"):
        hive(f"SELECT missing FROM ({query})")
    db.sql("CREATE USER ann")
    with pytest.raises(AccessDenied, match="run a script"):
        db.as_user("ann").sql(query, dialect="hive")
    assert not (tmp_path / "ran").exists()


def test_a_script_cannot_depend_on_an_outer_row(hive):
    with pytest.raises(Unsupported, match="around its own"):
        hive("SELECT (SELECT TRANSFORM (id) USING 'cat' AS a) FROM range(2)")


@pytest.mark.parametrize(
    ("output", "counters"),
    [
        ("", {"rows_not_in_encoding": 1}),
        ("AS (n INT, word STRING)", {"unparsed_rows": 3, "rows_not_in_encoding": 1}),
        (
            r"AS (n INT, word STRING) ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'",
            {"unparsed_rows": 3, "rows_not_in_encoding": 1},
        ),
    ],
)
def test_output_that_does_not_parse_is_counted(db, tmp_path, output, counters):
    (tmp_path / "said").write_bytes(b"1\ta\nx\tb\n2\ny\n\\N\t\xff\n")
    result = db.sql(f"SELECT TRANSFORM (1) USING 'cat {tmp_path}/said' {output}", dialect="hive")
    assert (len(result.fetchall()), result.counters) == (5, counters)


def test_a_running_script_is_cancelled_with_its_children(db, tmp_path):
    os.mkfifo(alive := tmp_path / "alive")
    query = f"SELECT TRANSFORM (1) USING 'sleep 600 > {alive} & wait'"
    with (
        db.serve(postgres_port=0, allow_scripts=True) as server,
        psycopg.connect(server.postgres_url, autocommit=True, options="-c dialect=hive") as pg,
        ThreadPoolExecutor(1) as pool,
    ):
        running = pool.submit(pg.execute, query)
        with alive.open() as held:  # It opens once the child has started, and ends with it.
            pg.cancel_safe()
            assert held.read() == ""
        assert isinstance(running.exception(), psycopg.errors.QueryCanceled)
        pg.execute("SET statement_timeout = 200")
        with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
            pg.execute("SELECT TRANSFORM (1) USING 'sleep 600'")


@pytest.mark.parametrize("command", [r"cat\0", "cat" + " " * 200_000], ids=["NUL", "long"])
def test_a_command_that_cannot_be_started_is_refused(hive, command):
    with pytest.raises(InvalidArgument, match="put the program in a file"):
        hive(f"SELECT TRANSFORM (1) USING '{command}'")
