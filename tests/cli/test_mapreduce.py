"""`facetdb mapreduce`, with the shell's own tools as its programs."""

import os
from collections import Counter

import pytest

import facetdb

pytestmark = pytest.mark.skipif(os.name != "posix", reason="the programs are a POSIX shell's")

WORDS = """awk '{ for (i = 1; i <= NF; i++) print $i "\\t" 1 }'"""
SUMS = """awk -F '\\t' 'NR > 1 && $1 "" != k { print k "\\t" n; n = 0 } { k = $1 ""; n += $2 }
    END { if (NR) print k "\\t" n }'"""


@pytest.fixture
def run(facetdb_command, target):
    facetdb.open(target).close()

    def job(source, mapper, reducer, *more):
        programs = "--mapper", mapper, "--reducer", reducer
        return facetdb_command("mapreduce", target, source, *programs, *more)

    return job


@pytest.mark.parametrize("more", [[], ["--combiner", SUMS, "--workers", 2, "--memory", 1]])
def test_word_count(run, tmp_path, more):
    words = [f"w{n * n % 7001}" for n in range(30_000)]
    lines = (" ".join(words[at : at + 10]) for at in range(0, len(words), 10))
    (path := tmp_path / "words.csv").write_text("\n".join(lines))
    expected = "".join(f"{word}\t{n}\n" for word, n in sorted(Counter(words).items()))
    assert run(path, WORDS, SUMS, *more) == (0, expected, "")


def test_one_reducer_sees_all_lines_and_its_order_is_kept(run, tmp_path):
    (path := tmp_path / "a").write_text("b\t1\t2\nc\na\t\n")
    assert run(path, "cat", "cat").out == "a\t\nb\t1\t2\nc\t\n"
    assert run(path, "cat", "cut -f 1 | sort -r | head -n 2").out == "c\nb\n"
    assert run(path, "sed d", "wc -l").out.strip() == "0"


def test_rows_have_tabs_and_documents_are_json(run, target):
    with facetdb.open(target) as db:
        db.sql("CREATE TABLE t (a TEXT, b INT, c INT[])")
        db.sql("INSERT INTO t VALUES (?, NULL, [1])", ["x\ty\n"])
        db.collection("c").insert_one({"_id": 1, "a": "é"})
    assert run("t", "cat", "cat").out == "x\\ty\\n\t\\N\t[1]\n"
    assert run("c", "cat", "cut -f 1").out == '{"_id":1,"a":"é"}\n'
    assert run("SELECT 7 / 2, true", "cat", "cat", "--dialect", "hive").out == "3.5\ttrue\n"


def test_into_a_table_all_or_none(run, target):
    with facetdb.open(target) as db:
        db.sql("CREATE TABLE counts (word TEXT, n INT)")
        assert run("SELECT 'a b a'", WORDS, SUMS, "--into", "counts") == (0, "", "OK, 2 rows\n")
        failing = f"{SUMS}; echo broken >&2; exit 4"
        for programs in ([WORDS, failing], [failing, SUMS, "--workers", 1]):
            status, out, err = run("SELECT 'c'", *programs, "--into", "counts", "--replace")
            assert (status, out) == (1, "")
            assert "exit status 4" in err
            assert err.endswith("broken\n")
        assert db.sql("SELECT * FROM counts ORDER BY 1").fetchall() == [("a", 2), ("b", 1)]


@pytest.mark.parametrize("more", [["--replace"], ["--spark", "local"]])
def test_an_option_that_would_do_nothing_is_refused(run, more):
    status, _, err = run("SELECT 1", "cat", "cat", *more)
    assert status == 2
    assert more[0] in err
