"""TRANSFORM, MAP and REDUCE. What Spark gives for them is in queries/selects.txt."""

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
