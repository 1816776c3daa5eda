"""HiveQL's queries: Spark's recorded answers, what is refused, and what is read."""

import re
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest

import facetdb
from facetdb.errors import QueryError, Unsupported
from facetdb.sql.hive import queries
from tests.hive import recordings


@pytest.fixture(scope="module")
def recorded():
    with facetdb.open(":memory:") as db:
        for name, query in recordings.TABLES.items():
            db.sql(f"CREATE VIEW {name} AS {query}", dialect="hive")
        yield db


@pytest.mark.sqlite
@pytest.mark.parametrize("file", recordings.FILES, ids=lambda file: file.stem)
def test_answers_are_those_of_spark(recorded, file):
    text = file.read_text()
    assert recordings.answered(text, lambda q: recorded.sql(q, dialect="hive").arrow()) == text


def test_a_view_keeps_hives_meaning_within_our_own_sql(db, hive):
    hive(
        "CREATE VIEW v AS SELECT 7 / 2, 1.10 / 3, CAST('1.9' AS INT), substr('abc', -1), "
        "round(2.5D), concat(1e7), CAST(0.1F AS STRING), CAST('on' AS BOOLEAN), 0.1F"
    )
    [row] = hive("SELECT * FROM v")
    assert row[:8] == (3.5, Decimal("0.366667"), 1, "c", 3.0, "1.0E7", "0.1", None)
    assert db.sql("SELECT 7 / 2, * FROM v").fetchall() == [(3, *row)]


@pytest.mark.sqlite
def test_a_view_is_read_by_a_process_that_has_compiled_no_hiveql(target):
    with facetdb.open(target) as db:
        db.sql("CREATE VIEW v AS SELECT substr('abc', -1) AS last", dialect="hive")
    code = "import facetdb, sys; print(facetdb.open(sys.argv[1]).sql('FROM v').fetchall())"
    assert subprocess.check_output([sys.executable, "-c", code, str(target)]) == b"[('c',)]\n"


def test_the_docs_list_every_function():
    page = (Path(__file__).parents[2] / "docs" / "hiveql.md").read_text()
    listed = page.partition("## Functions")[2].partition("\n### ")[0]
    rows = "".join(line for line in listed.splitlines() if line.startswith("|"))
    assert sorted(re.findall(r"`(\w+)`", rows)) == queries.functions()


def test_every_model_is_a_table(db, hive):
    db.collection("orders").insert_many([{"_id": 1, "to": {"city": "Oslo"}, "tags": ["a", "b"]}])
    db.keys.set("a", "7")
    db.graph.add_node("Tag", {"name": "a"})
    query = """SELECT o.`to`.city, tag, s.value / 2 FROM default.orders o
        LATERAL VIEW explode(tags) t AS tag
        JOIN kv.strings s ON s.key = tag LEFT SEMI JOIN graph.Tag g ON g.name = tag"""
    assert hive(query) == [("Oslo", "a", 3.5)]


def test_types_that_hive_lacks_are_the_nearest_that_it_has(db, hive):
    key, moment = UUID(int=5), datetime(2024, 1, 2, 3, tzinfo=UTC)
    db.sql("CREATE TABLE t (id UUID PRIMARY KEY, moment TIMESTAMPTZ, doc JSONB)")
    db.sql("INSERT INTO t VALUES (?, ?, ?)", [key, moment, '{"a": 1}'])
    query = "SELECT id, moment, get_json_object(doc, '$.a') FROM t WHERE id = ?"
    assert hive(query, [key]) == [(str(key), moment.replace(tzinfo=None), "1")]


def test_a_numeric_keeps_its_fraction(db, hive):
    db.sql("CREATE TABLE t (n NUMERIC); INSERT INTO t VALUES (1.25)")
    db.sql("CREATE VIEW v AS SELECT n, n * 3 AS thrice, n / 2 AS half FROM t")
    assert hive("SELECT n + 1 FROM t") == [(Decimal("2.25"),)]
    assert hive("SELECT n + 1, thrice + 1, half + 1 FROM v") == [(2.25, 4.75, 1.625)]


def test_parameters_are_values(hive):
    text = "'); DROP TABLE t --\0\\"
    given = [text, Decimal("1.50"), date(2024, 1, 2), [1, 2], None, b"\xff"]
    assert hive("SELECT ?, ? * 2, ? + 1, ?[1], ?, ?", given) == [
        (text, Decimal("3.00"), date(2024, 1, 3), 2, None, b"\xff")
    ]
    assert hive("SELECT split('a b', $by) LIMIT $n", {"by": " ", "n": 1}) == [(["a", "b"],)]


def test_python_functions_are_called_by_name(db, hive):
    db.create_function("twice", lambda n: 2 * n, ["BIGINT"], "BIGINT")
    assert hive("SELECT twice('4') / 16") == [(0.5,)]


def test_a_random_argument_is_drawn_once(hive):
    query = "SELECT DISTINCT pmod(CAST(rand() * 4 AS INT) - 2, 4) FROM range(500)"
    assert sorted(hive(query)) == [(0,), (1,), (2,), (3,)]


def test_long_and_deep_expressions(hive):
    assert hive(f"SELECT {' + '.join(['id'] * 100)} FROM range(1, 2)") == [(100,)]
    assert hive(f"SELECT {'substr(' * 8}'abcdefghi'{', 2)' * 8}") == [("i",)]
    with pytest.raises(QueryError, match="nested too deeply"):
        hive(f"SELECT {'(' * 500}1{')' * 500}")


def test_parse_url_tuple_which_spark_lacks(hive):
    assert hive("SELECT parse_url_tuple('http://h.org/?a=1', 'HOST', 'QUERY:a')") == [
        ("h.org", "1")
    ]


@pytest.mark.parametrize(
    ("query", "kind", "said"),
    [
        ("SELECT reflect('java.lang.System', 'exit', 1)", Unsupported, "function named reflect"),
        ("SELECT * FROM read_csv('a.csv')", Unsupported, "function named read_csv"),
        ("SELECT * FROM 'a.csv'", Unsupported, "a file cannot be read"),
        ("SELECT * FROM csv.`a.csv`", facetdb.NotFound, "a.csv"),
        ("WITH a AS (SELECT java_method('a', 'b')) SELECT 1", Unsupported, "java_method"),
        ("SELECT * FROM range(3) TABLESAMPLE (10 PERCENT)", Unsupported, "TABLESAMPLE"),
        ("SELECT rand(1)", Unsupported, "no seed"),
        ("SELECT date_format(now(), 'YYYY')", Unsupported, "YYYY"),
        ("SELECT 'a' RLIKE '[a-z&&[^b]]'", Unsupported, "a class within a class"),
        ("SELECT 1 +\n  FROM t", QueryError, "line 2, column 3: expected an expression"),
        ("SELECT 'a", QueryError, "line 1, column 8: the quote ' is never closed"),
        ("SELECT 300Y", QueryError, "does not fit"),
        ("SELECT nothing FROM range(1)", QueryError, "no column named nothing; there are id"),
        ("SELECT id FROM range(1) a, range(1) b", QueryError, "id is ambiguous"),
        ("SELECT substr('a')", QueryError, "from 2 to 3 argument"),
        ("SELECT 1 + array(1)", QueryError, "cannot take array<int>"),
        ("SELECT 1 FROM range(1) WHERE id", QueryError, "WHERE takes boolean"),
        ("SELECT 2147483647 + 1", QueryError, "Overflow"),
    ],
)
def test_refusals(hive, query, kind, said):
    with pytest.raises(kind, match=re.escape(said)):
        hive(query)


def test_a_write_fails_where_a_cast_would_lose_the_value(hive):
    hive("CREATE TABLE t (n TINYINT, s VARCHAR(2), a ARRAY<INT>) STORED AS PARQUET")
    for row in ("300, '', NULL", "'x', '', NULL", "1, 'abc', NULL", "1, '', array('x')"):
        with pytest.raises(facetdb.Error, match="does not fit"):
            hive(f"INSERT INTO t SELECT {row}")
    hive("INSERT INTO t SELECT 1.9, 12, array('3')")
    assert hive("SELECT * FROM t") == [(1, "12", [3])]


def test_conditions_prune_partitions(hive, warehouse):
    hive("CREATE TABLE t (a ARRAY<INT>) PARTITIONED BY (year STRING, dt STRING) STORED AS PARQUET")
    hive(
        "INSERT INTO t PARTITION (year, dt) VALUES "
        "(array(1), '2024', '2024-01-31'), (array(2), '2023', '2023-05-01')"
    )
    [other] = (warehouse / "t" / "year=2023").glob("*/*.parquet")
    sound = other.read_bytes()
    other.write_bytes(b"Reading this fails.")
    for rest in (
        "WHERE dt = '2024-01-31'",
        "WHERE year = 2024",
        "WHERE substr(dt, 1, 7) = '2024-01'",
        "WHERE dt >= date_sub('2024-02-01', 7)",
        "WHERE dt BETWEEN '2024' AND '2025' AND year IN (2024, 2025)",
        "WHERE dt RLIKE '^2024'",
        "WHERE month(dt) = 1 AND to_date(dt) < current_date + 99999",
        "LATERAL VIEW explode(a) x AS n WHERE dt LIKE '2024%'",
        "LEFT SEMI JOIN range(2) ON id = a[0] WHERE year > 2023",
    ):
        assert hive(f"SELECT a[0] FROM t {rest}") == [(1,)], rest
    with pytest.raises(facetdb.Error):
        hive("SELECT a FROM t")
    other.write_bytes(sound)


def test_a_comparison_with_a_literal_uses_the_key(db, hive):
    db.sql("CREATE TABLE t (id BIGINT PRIMARY KEY, day DATE UNIQUE)")
    for test, path in (("id = '5'", "key"), ("id IN (1, 2)", "key"), ("day = '2024-1-2'", "index")):
        plan = hive(f"EXPLAIN SELECT * FROM t WHERE {test}")
        assert re.search(rf"\b{path}\b.*fetched", str(plan)), plan


@pytest.mark.parametrize("value", ["NaN", "Infinity"])
def test_the_spread_of_one_value_that_is_not_finite_is_nan(db, value):
    query = f"SELECT isnan(var_pop(x)), isnan(stddev_pop(x)) FROM (SELECT double('{value}') x) t"
    assert db.sql(query, dialect="hive").fetchall() == [(True, True)]
