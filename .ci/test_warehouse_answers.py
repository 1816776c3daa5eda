"""Known answers from HiveQL and from MapReduce, on this machine and on Spark."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import facetdb
from facetdb.sql.mapreduce.inputs import Reading
from facetdb.sql.mapreduce.jobs import Task
from facetdb.sql.mapreduce.streaming import Programs

pytestmark = pytest.mark.xdist_group("spark")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
QUESTIONS = json.loads((DATA / "answers.json").read_text(encoding="utf-8"))["questions"]
ANSWERS = {question["id"]: question["answer"] for question in QUESTIONS}
ALICE, LOG = DATA / "text/11-0.txt", DATA / "logs/apache_logs"

REQUEST = r'(\S+) \S+ \S+ \[[^\]]*\] "[^"]*" (\d+) (\S+).*'
MAPPER = r"""
import re, sys
for line in sys.stdin.buffer:
    for word in re.findall(b"[a-z]+", line.lower()):
        print(word.decode(), 1, sep="\t")
"""
REDUCER = r"""
import itertools, sys
pairs = (line.split() for line in sys.stdin)
for word, same in itertools.groupby(pairs, lambda pair: pair[0]):
    print(word, sum(int(count) for _, count in same), sep="\t")
"""
WORD_COUNTS = {
    "scripts": """FROM (MAP doctext USING 'python wc_mapper.py' AS (word, cnt) FROM docs
                  CLUSTER BY word) a REDUCE word, cnt USING 'python wc_reduce.py'""",
    "lateral": """SELECT lower(word), count(*) FROM docs
                  LATERAL VIEW explode(split(doctext, '[^A-Za-z]+')) w AS word
                  WHERE word <> '' GROUP BY lower(word)""",
}


@pytest.fixture(params=["local", "spark"])
def engine(request):
    return request.param


@pytest.fixture
def db(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("wc_mapper.py").write_text(MAPPER)
    Path("wc_reduce.py").write_text(REDUCER)
    with facetdb.open("answers.facet", spark=spark) as db:
        yield db


def table_over(db, file, definition):
    Path("files").mkdir()
    shutil.copy(file, "files")
    db.sql(f"CREATE EXTERNAL TABLE {definition} LOCATION 'files'", dialect="hive")


def check_words(rows):
    counts = Counter({word: int(count) for word, count in rows})
    assert ANSWERS["alice-words"] == {
        "words": counts.total(),
        "distinct": rows.rowcount if hasattr(rows, "rowcount") else len(rows),
        "alice": counts["alice"],
        "top": [list(each) for each in counts.most_common(10)],
    }


def check_statuses(rows):
    statuses = sorted(([status, n] for status, n, _ in rows), key=lambda each: (-each[1], each[0]))
    found = {"statuses": statuses, "bytes": sum(size for *_, size in rows)}
    assert found == ANSWERS["http-statuses"]


@pytest.mark.parametrize("way", WORD_COUNTS)
def test_words_in_hiveql(db, engine, way):
    table_over(db, ALICE, "docs (doctext STRING)")
    check_words(db.sql(WORD_COUNTS[way], dialect="hive", engine=engine))


def test_statuses_in_hiveql(db, engine):
    pattern = REQUEST.replace("\\", "\\\\")
    table_over(
        db,
        LOG,
        f"""requests (host STRING, status INT, size STRING)
            ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.RegexSerDe'
            WITH SERDEPROPERTIES ('input.regex' = '{pattern}')""",
    )
    query = "SELECT status, count(*), sum(nvl(CAST(size AS BIGINT), 0)) FROM requests GROUP BY 1"
    check_statuses(db.sql(query, dialect="hive", engine=engine).fetchall())


def test_words_in_mapreduce(db, engine):
    def add(word, counts):
        yield sum(counts)

    def words(line):
        return [(word.lower(), 1) for word in re.findall("[A-Za-z]+", line)]

    check_words(db.mapreduce(ALICE, words, add, add, engine=engine))


def test_words_from_streaming_programs(db, engine):
    job = Programs("python wc_mapper.py", "python wc_reduce.py", "python wc_reduce.py")
    with Task(db._runner, job, Reading(ALICE, as_lines=True), engine).pairs() as batches:
        pairs = [pair for batch in batches for pair in batch]
    assert pairs == sorted(pairs)
    check_words(pairs)


def test_statuses_in_mapreduce(db, engine):
    def request_of(line):
        _, status, size = re.fullmatch(REQUEST, line).groups()
        yield int(status), (1, int(size.replace("-", "0")))

    totals = db.mapreduce(
        LOG, request_of, lambda _, pairs: [tuple(map(sum, zip(*pairs, strict=True)))], engine=engine
    )
    check_statuses([(status, *sums) for status, sums in totals])
