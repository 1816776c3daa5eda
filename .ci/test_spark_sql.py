"""FacetDB's own SQL gives the same names, types and rows on Spark as locally.

Every rule of `sql/spark/translation` must be used here, on values at which the two engines differ
by default.
"""

import random
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

import facetdb
from facetdb.sql.query import Query
from facetdb.sql.spark.translation.expressions import RULES

pytestmark = pytest.mark.xdist_group("spark")

TEXTS = ["", " a ", "Straße", "İΣ ΟΔΟΣ", "ᾳǆﬁ", "a_b%", "x\\y'\n", "😀é\xa0", "${a}", "12", None]

EXPRESSIONS = {
    "integers": [
        *("i + b", "i - 1", "i * 2", "-i", "i / 2", "b / -3", "i % 4", "7 / 2", "-7 % 3", "abs(i)"),
        *("s + 1", "s * i", "i + b % 5 * 2", "- -i", "2147483648 + i", "i + NULL"),
    ],
    "decimals": [
        *("m + 0.005", "m * m", "m - i", "m / 3", "b / 7.0", "1 / nullif(m, 0)", "m % 0.7"),
        *(
            "n",
            "(n * 2)::numeric(9,6)",
            "round(m, 1)",
            "round(m)",
            "round(m, 5)",
            "floor(m)",
            "ceil(m)",
            "1e2 * m",
        ),
        *("CASE WHEN m <> 0 THEN i / m END", "m / 3 * 1.5", "coalesce(m / 7, b)", "round(i)"),
    ],
    "doubles": ["d + m", "d / 2", "d * i", "d % 2", "floor(d)", "ceil(d * 1e20::float8)", "f"],
    "casts": [
        *("m::int", "d::bigint", "i::text", "m::text", "day::text", "ok::text", "u::text"),
        *("m::numeric(9,1)", "i::numeric / 4", "m::float8", "f::float8", "at::date", "'12'::int"),
        *(
            "day::timestamp",
            "at::timestamptz",
            "'1.255'::numeric(4,2)",
            "NULL::int",
            "i::text::int",
        ),
    ],
    "conditions": [
        *("i = b", "i <> 1", "m < d", "t <= 'a'", "t > 'é'", "m >= '1.5'", "day > '2020-02-28'"),
        *("at < day", "i IS NULL", "ok IS NOT TRUE", "i IS DISTINCT FROM b", "NOT ok AND i > 0"),
        *("i IS NOT DISTINCT FROM NULL", "ok OR i < 0", "i IN (1, 7, NULL)", "i NOT IN (1, 7)"),
        *("m BETWEEN -1 AND 2.5", "c = 'ab  '", "u = '00000000-0000-0000-0000-00000000000A'"),
        *("CASE i WHEN 1 THEN 'one' ELSE t END", "if(ok, m, i)", "greatest(i, b, m)"),
        *(
            "least(t, 'b')",
            "coalesce(day, '2000-01-01')",
            "d = 'NaN'",
            "zoned > '2020-03-01 01:00+02'",
        ),
    ],
    "texts": [
        *("t", "lower(t)", "upper(t)", "length(t)", "substr(t, 2, 3)", "substring(t FROM 2)"),
        *("left(t, 2)", "right(t, 2)", "trim(t)", "ltrim(t, ' S')", "rtrim(t)", "t || i", "md5(t)"),
        *("concat(t, NULL, day)", "replace(t, 'a', '\\')", "replace(t, '', 'x')", "strpos(t, 'é')"),
        *("strpos(t, '')", "starts_with(t, 'a')", "ends_with(t, '')", "contains(t, '%')", "c"),
        *("t LIKE '%\\_%'", "t NOT LIKE '_%_'", "t ILIKE 'i%'", "t LIKE 'x\\\\y__'", "'${a}\\'"),
    ],
    "times": [
        *("day", "at", "zoned", "day + 1", "day - 60", "day - DATE '2020-01-01'", "year(day)"),
        *("day + INTERVAL '1 month'", "at - INTERVAL 36 HOUR", "extract(week FROM day)", "u"),
        *("extract(hour FROM at)", "quarter(at)", "month(at)", "day(at)", "hour(at)", "minute(at)"),
        *("date_trunc('month', at)", "date_trunc('week', day)", "clock", "span", "raw", "j"),
    ],
    "nested": [
        *("l", "l[1]", "l[-1]", "l[0]", "l[9]", "l[i]", "len(l)", "array_length(l)", "[i, b]"),
        *("r", "r.x", "v.r.y", "(r).x + 1", "pairs", "pairs['k']", "twice(i)", "shout(t, at)"),
    ],
    "windows": [
        *("row_number() OVER (ORDER BY m DESC, id)", "rank() OVER (ORDER BY ok)"),
        *("dense_rank() OVER (PARTITION BY ok ORDER BY i NULLS FIRST)", "count(*) OVER ()"),
        *("lag(t) OVER (ORDER BY id)", "lead(i, 2, 0) OVER (ORDER BY id)"),
        *("sum(i) OVER (ORDER BY ok)", "avg(m) OVER (ORDER BY id ROWS 2 PRECEDING)"),
        "max(t) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)",
    ],
}
QUERIES = [
    """SELECT ok, count(*), count(DISTINCT i), sum(i), sum(b), sum(m), avg(i), avg(m), sum(i) / 2,
              min(t), max(day), bool_and(i > 0), bool_or(i > 0), sum(i) FILTER (WHERE m > 0)
       FROM v GROUP BY 1 HAVING count(*) > 1 ORDER BY ok DESC""",
    """SELECT sum(b) / 7, avg(d), stddev(i), stddev_samp(m), stddev_pop(i), variance(i), var_pop(i),
              min(u::text), date_trunc('year', DATE '2020-05-05') FROM v WHERE d <> 'NaN'""",
    "SELECT count(*), sum(i), avg(m) FROM v WHERE false",
    "SELECT i % 2 AS odd, count(*) FROM v GROUP BY odd ORDER BY max(id) DESC",
    "SELECT DISTINCT ok, i > 0 FROM v ORDER BY ALL LIMIT 4 OFFSET 1",
    "SELECT id AS i, i AS id, id FROM v WHERE i > 0 ORDER BY 1 DESC",
    "SELECT * FROM (SELECT id, i FROM v) a FULL JOIN (VALUES (1, 'x'), (99, 'y')) b(i, z) "
    "USING (i) ORDER BY id, z",
    """WITH v(k) AS (SELECT i FROM v), w AS (SELECT k + 1 FROM v)
       (FROM v UNION ALL FROM w EXCEPT ALL SELECT 1) UNION SELECT 2.5 ORDER BY k DESC NULLS LAST""",
    """SELECT a.id, (SELECT max(i) FROM v WHERE ok = a.ok), b.id
       FROM v a LEFT JOIN v b ON a.i = b.id
       WHERE a.id NOT IN (SELECT i FROM v WHERE i > 5) AND EXISTS (SELECT 1 FROM v WHERE id > a.id)
       ORDER BY 1""",
    """SELECT o.ship.country, sum(line.qty * cheap.m), count(*) FROM orders o,
       unnest(o.lines) AS x(line) JOIN cheap ON cheap.id = line.sku GROUP BY ALL ORDER BY 1""",
    "SELECT * EXCLUDE (_id) FROM orders ORDER BY ship.country",
]


@pytest.fixture(scope="module")
def db(spark):
    with facetdb.open(":memory:", spark=spark) as db:
        db.sql("""CREATE TABLE v (id INT PRIMARY KEY, i INT, b BIGINT, s SMALLINT, m DECIMAL(9,2),
            n NUMERIC, d DOUBLE PRECISION, f REAL, t TEXT, c CHAR(4), ok BOOLEAN, day DATE,
            at TIMESTAMP, zoned TIMESTAMPTZ, clock TIME, span INTERVAL, u UUID, raw BYTEA, j JSON,
            l INT[], r STRUCT(x INT, y TIMESTAMP), pairs MAP(TEXT, INT))""")
        draw = random.Random(10)
        choices = [
            [1, 7, -7, 0, 2, -1, 100_000],
            [3, -10, 2**40, 7],
            [1, -3, 300],
            [*map(Decimal, ["2.50", "-2.50", "0", "1.05", "12345.67", "0.01"])],
            [*map(Decimal, ["1.23456", "7", "-0.5"])],
            [2.5, -0.5, 3.5, 0.1, 1e15],
            [0.1, 2.5],
            TEXTS,
            ["ab", "abcd"],
            [True, False],
            [date(2020, 1, 31), date(2020, 2, 29), date(1500, 3, 1), date(2021, 1, 3)],
            [datetime(2020, 2, 29, 23, 59, 59, 999_999), datetime(1500, 1, 1, 1, 2, 3)],
            [datetime(2020, 3, 1, tzinfo=UTC), datetime(2020, 2, 29, 22, tzinfo=UTC)],
            ["12:34:56.5"],
            ["1 month 2 days 3 seconds"],
            [UUID(int=10), UUID(int=2**127)],
            [b"\0\xff", b""],
            ['{"a": 1}'],
            [[], [1, None, 3], [5]],
            [{"x": 1, "y": datetime(2020, 1, 1, 5)}, {"x": None, "y": None}],
            [{"k": 1}, {}],
        ]
        shuffled = [draw.sample([*each, None], len(each) + 1) for each in choices]
        for row in range(24):
            values = [row, *(each[row % len(each)] for each in shuffled)]
            db.sql(f"INSERT INTO v VALUES ({', '.join('?' * len(values))})", values)
        db.sql("CREATE VIEW cheap AS SELECT id, m FROM v WHERE m < 100")
        db.collection("orders").insert_many(
            {"ship": {"country": name}, "lines": [{"sku": n, "qty": 2} for n in range(size)]}
            for name, size in [("DE", 5), ("FR", 9), (None, 0)]
        )
        db.create_function("twice", lambda n: 2 * n, ["BIGINT"], "DOUBLE PRECISION")
        db.create_function(
            "shout", lambda *given: [repr(given)], ["TEXT", "TIMESTAMP"], "TEXT[]", takes_nulls=True
        )
        yield db


def rounded(doubles):
    """The order of a sum is each engine's own."""
    return [each is not None and f"{each:.13g}" for each in doubles]


def agree(db, query, params=None):
    here, there = db.sql(query, params), db.sql(query, params, engine="spark")
    assert there.columns == here.columns
    assert there.rowcount == here.rowcount > 0
    columns = (zip(*result.fetchall(), strict=True) for result in (here, there))
    differences = {}
    for name, *kinds, ours, theirs in zip(
        here.columns, here.types, there.types, *columns, strict=True
    ):
        is_close = str(kinds[0]) == "DOUBLE" and rounded(theirs) == rounded(ours)
        if kinds[0] != kinds[1] or not (is_close or repr(ours) == repr(theirs)):
            unlike = (
                pair for pair in zip(ours, theirs, strict=True) if len({*map(repr, pair)}) > 1
            )
            differences[name] = next(unlike, kinds)
    assert not differences, str(differences)


@pytest.mark.parametrize("group", EXPRESSIONS)
def test_expressions(db, group):
    agree(db, f"SELECT {', '.join(EXPRESSIONS[group])} FROM v ORDER BY id")


@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_queries(db, query):
    agree(db, query)


def test_every_rule_is_compared():
    texts = [*QUERIES, *(f"SELECT {each}, $1" for group in EXPRESSIONS.values() for each in group)]
    used = {type(node) for text in texts for node in Query(text).tree.walk()}
    assert set(RULES) - used == set()


def test_parameters_stay_values(db):
    values = [*TEXTS, "'; --", -3, 2**40, 1.5, Decimal("1.50"), b"'", date(1, 1, 1), True]
    listed = ", ".join("?" * len(values))
    agree(
        db,
        f"SELECT {listed}, ? FROM v WHERE m > ? ORDER BY id LIMIT ?",
        [*values, datetime(2020, 1, 1), "1.1", 2],
    )


@pytest.mark.parametrize(
    ("expression", "sqlstate"),
    [("1 / i", "22012"), ("1 / m", "22012"), ("i * i", "22003")],
)
def test_what_fails_here_fails_there(db, expression, sqlstate):
    for engine in ("local", "spark"):
        with pytest.raises(facetdb.QueryError) as caught:
            db.sql(f"SELECT {expression} FROM v", engine=engine)
        assert caught.value.sqlstate == sqlstate
        assert len(str(caught.value)) < 200


def test_a_function_that_fails_tells_its_arguments(db):
    db.create_function("inverse", lambda n: 1 / n, ["INT"], "DOUBLE PRECISION")
    with pytest.raises(facetdb.FunctionFailed, match=r"^inverse\(0\) raised ZeroDivisionError"):
        db.sql("SELECT inverse(i) FROM v", engine="spark")
