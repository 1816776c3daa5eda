"""`db.sql` from Python: parameters and results."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

import facetdb
from facetdb.sql.dialect import keywords

COLUMNS = {
    "BOOLEAN": True,
    "TINYINT": -128,
    "BIGINT": 2**53 + 1,
    "REAL": 0.5,
    "FLOAT": 0.1,
    "DECIMAL(38,10)": Decimal("1234567890123456789012345678.0123456789"),
    "TEXT": 'it\'s "é" ? $1 ;',
    "BLOB": b"\x00\xff",
    "DATE": date(1, 1, 1),
    "TIME": time(23, 59, 59, 999_999),
    "TIMESTAMP": datetime(9999, 12, 31, 23, 59, 59, 999_999),
    "TIMESTAMPTZ": datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=2))),
    "UUID": UUID(int=2**127 + 1),
    "UUID[]": [UUID(int=1), None],
    "STRUCT(a DECIMAL(4,1), b TEXT[])": {"a": Decimal("1.5"), "b": ["x"]},
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_values_come_back_as_they_went_in_by_every_path(db, kind):
    value = COLUMNS[kind]
    db.sql(f"CREATE TABLE t (id INT PRIMARY KEY, v {kind})")
    db.sql("INSERT INTO t VALUES (1, ?), (3, NULL)", [value])
    db.sql("INSERT INTO t SELECT 2, ?", [value])
    db.sql("CREATE TABLE copy AS FROM t")
    point, general = (db.sql(f"SELECT v FROM t WHERE id = 2 {end}") for end in ("", "LIMIT 1"))
    assert point.fetchall() == general.fetchall() == [(value,)]
    if kind != "UUID[]":
        assert point.arrow().equals(general.arrow())
    rows = db.sql("SELECT v FROM copy ORDER BY id").fetchall()
    assert rows == [(value,), (value,), (None,)]
    assert type(rows[0][0]) is type(value)


def test_a_result_is_read_once_as_rows_and_any_number_of_times_as_columns(db):
    result = db.sql("SELECT range AS n, sum(range) OVER () AS total FROM range(5) ORDER BY n")
    assert (result.columns, result.rowcount) == (["n", "total"], 5)
    assert repr(result.fetchone()) == "(0, 10)"
    assert result.fetchmany(2) == [(1, 10), (2, 10)]
    assert list(result) == [(3, 10), (4, 10)]
    assert (result.fetchone(), result.fetchall()) == (None, [])
    assert result.arrow()["n"].to_pylist() == result.pl()["n"].to_list() == [0, 1, 2, 3, 4]
    assert str(result.df()["total"].dtype) == "int64"


def test_a_data_frame_keeps_large_integers_beside_nulls(db):
    frame = db.sql("SELECT unnest([9007199254740993, NULL]) AS n").df()
    assert frame["n"][0] == 2**53 + 1


def test_computed_values_have_their_python_types(db):
    sql = "SELECT INTERVAL 36 HOUR, MAP {'a': sum(1)}, {'n': sum(2)}, TIMESTAMPTZ '2020-01-01'"
    assert db.sql(sql).fetchone() == (
        timedelta(hours=36),
        {"a": 1},
        {"n": 2},
        datetime(2020, 1, 1, tzinfo=UTC),
    )


def test_user_is_a_column_or_else_the_current_user(db):
    db.collection("visits").insert_one({"user": "ana"})
    assert db.sql("SELECT user, current_user FROM visits").fetchall() == [("ana", "owner")]
    assert db.sql("SELECT user").fetchall() == [("owner",)]


def test_parameters_may_be_positional_numbered_or_named(db):
    assert db.sql("SELECT ?, '?', ?::TEXT -- ?", (1, 2)).fetchone() == (1, "?", "2")
    assert db.sql("SELECT $2, $1, $2", [1, 2]).fetchone() == (2, 1, 2)
    assert db.sql("SELECT $a + $a", {"a": 1, "unused": 0}).fetchone() == (2,)


@pytest.mark.parametrize(
    ("sql", "params", "message"),
    [
        ("SELECT ?", None, "1 parameters, and 0"),
        ("SELECT 1", [1], "0 parameters, and 1"),
        ("SELECT ?", "a", "a list, a tuple or a dict"),
        ("SELECT $a", [1], "as a dict"),
        ("SELECT $a", {"b": 1}, r"no value was given for \$a"),
        ("SELECT ?, $1", [1], "not both"),
        ("SELECT $2, $a", [1, 2], "name them all"),
        ("SELECT ?; SELECT 1", [1], "only one statement"),
        ("SELECT ?", [Decimal("1" * 39)], "38 digits"),
        ("SELECT ?", [object()], "object"),
        ("SELECT ?", ["\ud800"], "Unicode"),
        ("SELECT " + "(" * 5000 + "1" + ")" * 5000, None, "nested too deeply"),
        (b"SELECT 1", None, "not bytes"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_calls_are_refused(db, sql, params, message):
    with pytest.raises(facetdb.Error, match=message):
        db.sql(sql, params)


def test_a_missing_table_is_never_a_python_variable_or_an_old_view(db):
    db.sql("CREATE TABLE t AS SELECT 1 AS n")
    db.sql("FROM t")
    with pytest.raises(facetdb.QueryError, match="does not exist"):
        db.sql("FROM query_table('t')")
    with pytest.raises(facetdb.QueryError, match="does not exist"):
        db.sql("FROM query_table('rows')")


def test_the_owner_can_join_a_file(db, tmp_path):
    (tmp_path / "rates.csv").write_text("n,rate\n1,2\n")
    db.sql("CREATE TABLE t AS SELECT 1 AS n")
    assert db.sql(f"SELECT rate FROM t JOIN '{tmp_path}/rates.csv' USING (n)").fetchone() == (2,)


@pytest.mark.parametrize(
    "value",
    [
        "(-1)::HUGEINT::BIGNUM",
        "'101'::BIT",
        "[TIMETZ '01:00:00+02']",
        "md5_number('a')",
        "{'a': 1::VARIANT}",
        "union_value(a := 1)",
    ],
)
def test_a_type_that_would_arrive_changed_is_refused(db, value):
    with pytest.raises(facetdb.Unsupported, match="CAST it to VARCHAR"):
        db.sql(f"SELECT {value}")
    assert isinstance(db.sql(f"SELECT ({value})::VARCHAR").fetchone()[0], str)


def test_a_column_named_like_a_type_can_be_compared(db):
    assert db.sql(
        "SELECT list < 2 FROM (SELECT range AS list FROM range(3) WHERE range < 1)"
    ).fetchall() == [(True,)]


def test_text_that_is_given_for_a_number_is_not_rounded(db):
    db.sql("CREATE TABLE t (n INT, d DECIMAL(20,2), l INT[])")
    db.sql("INSERT INTO t VALUES (2, 123456789012345678.01, '{1}')")
    assert db.sql("SELECT d + ?, d - ? FROM t WHERE l = ?", ["0.001", "1", "{1}"]).fetchall() == [
        (Decimal("123456789012345678.011"), Decimal("123456789012345677.01"))
    ]
    with pytest.raises(facetdb.QueryError, match="not a valid INTEGER"):
        db.sql("FROM t WHERE n = ?", ["1.5"])


def test_a_float_that_overflows_is_not_stored(db):
    db.sql("CREATE TABLE t (f DOUBLE); INSERT INTO t VALUES (1e308)")
    with pytest.raises(facetdb.QueryError, match="out of range"):
        db.sql("UPDATE t SET f = f * 10")
    db.sql("UPDATE t SET f = 'Infinity'; UPDATE t SET f = f * 10")
    assert db.sql("FROM t").fetchone() == (float("inf"),)


@pytest.mark.parametrize("name", sorted(keywords.WORDS))
def test_a_word_that_only_duckdb_reserves_names_a_column(db, name):
    db.sql(f"CREATE TABLE e (id INT PRIMARY KEY, {name} INT); INSERT INTO e VALUES (1, 5), (2, 3)")
    db.sql(f"UPDATE e SET {name} = abs({name}) + bit_count(id) WHERE {name} IN (SELECT 5)")
    query = f"SELECT {name}, max({name}) FROM e WHERE {name} > 0 GROUP BY {name} ORDER BY {name}"
    assert db.sql(query).fetchall() == [(3, 3), (6, 6)]


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("SELECT list_reduce([1, 2], lambda x, y: x + y)", [(3,)]),
        ("SELECT 1 AS a UNION BY NAME SELECT 1 AS a", [(1,)]),
        ("SELECT MAP {'a': 1}, 'a' GLOB 'a*'", [({"a": 1}, True)]),
        ("FROM range(2) a SEMI JOIN range(1) b USING (range)", [(0,)]),
        ("FROM (SELECT 1 AS a) UNPIVOT (v FOR n IN (a))", [("a", 1)]),
    ],
)
def test_such_a_word_is_still_duckdbs_keyword(db, query, rows):
    assert db.sql(query).fetchall() == rows


def test_every_function_of_the_present_follows_the_clock(db, clock):
    now = datetime.fromtimestamp(clock(), UTC).replace(tzinfo=None)
    row = db.sql("SELECT today(), current_localtimestamp(), age(today() - 2)").fetchone()
    assert row == (now.date(), now, timedelta(2))


def test_a_parameter_in_the_afternoon(db):
    later = "SELECT timestamp '2024-07-01 09:00' < ?, ?::timestamp"
    assert db.sql(later, ["2024-07-01 1:00 PM"] * 2).fetchone() == (True, datetime(2024, 7, 1, 13))


@pytest.mark.parametrize("zone", ["IST", "UTC+5:30"])
def test_a_zone_that_duckdb_would_misread_is_refused(db, zone):
    with pytest.raises(facetdb.Error, match=re.escape(zone)):
        db.sql("SELECT now() AT TIME ZONE ?", [zone])
