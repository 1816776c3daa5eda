"""Spark reads our partitioned folders, and we read Spark's."""

from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import pytest

import facetdb
from facetdb.sql.spark import staging

pytestmark = pytest.mark.xdist_group("spark")

COLUMNS = """id INT, at TIMESTAMP, m DECIMAL(20,4), t STRING, l ARRAY<INT>,
             r STRUCT<x: DOUBLE, y: STRING>, pairs MAP<STRING, INT>"""
PARTITIONS = "p STRING, day DATE"
VALUES = """VALUES
    (1, timestamp '2020-02-29 23:59:59.123', 1234567890123456.7891, 'é😀', array(1, NULL),
     named_struct('x', 1e10, 'y', 'a b'), map('k', 1), '../a/b c:%41=+[*]', date '2020-01-02'),
    (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
    (3, timestamp '1969-12-31 00:00:00', -0.5, '', array(2), named_struct('x', NULL, 'y', NULL),
     map('j', NULL), '007', NULL)"""
ROWS = [
    (
        *(1, datetime(2020, 2, 29, 23, 59, 59, 123000), Decimal("1234567890123456.7891"), "é😀"),
        *([1, None], {"x": 1e10, "y": "a b"}, {"k": 1}, "../a/b c:%41=+[*]", date(2020, 1, 2)),
    ),
    (2, *[None] * 8),
    (
        *(3, datetime(1969, 12, 31), Decimal("-0.5"), "", [2], {"x": None, "y": None}),
        *({"j": None}, "007", None),
    ),
]
STORED = {"parquet": "PARQUET", "orc": "ORC", "text": "TEXTFILE", "json": "JSONFILE"}


@pytest.fixture
def db(spark, tmp_path):
    with facetdb.open(tmp_path / "files.facet", spark=spark) as db:
        yield db


def definition(name, format, folder):
    return f"""CREATE EXTERNAL TABLE {name} ({COLUMNS}) PARTITIONED BY ({PARTITIONS})
               STORED AS {STORED[format]} LOCATION '{folder}'"""


def sparks_own(spark, format, folder):
    """A table of Spark's, which FacetDB has no part in reading or writing."""
    spark.sql("DROP TABLE IF EXISTS exchanged")
    if format == "text":
        spark.sql(definition("exchanged", format, folder))
    else:
        spark.sql(f"""CREATE TABLE exchanged ({COLUMNS}, {PARTITIONS}) USING {format}
                      PARTITIONED BY (p, day) LOCATION '{folder}'""")


@pytest.mark.parametrize("format", STORED)
def test_each_reads_the_others_folders(db, spark, tmp_path, format, monkeypatch):
    """Both write the same rows into one table, so each must find them all twice."""
    sparks_own(spark, format, tmp_path / "t")
    spark.sql(f"INSERT INTO exchanged {VALUES}")
    db.sql(f"{definition('t', format, tmp_path / 't')}; MSCK REPAIR TABLE t", dialect="hive")
    assert db.sql("SELECT * FROM t ORDER BY id").fetchall() == ROWS

    db.sql(f"INSERT INTO t {VALUES}", dialect="hive")
    spark.sql("REFRESH TABLE exchanged")
    counted = Counter(map(repr, spark.table("exchanged").collect()))
    assert list(counted.values()) == [2, 2, 2], counted
    spark.sql("DROP TABLE exchanged")

    if format in ("parquet", "orc"):  # Which the engine reads in place.
        monkeypatch.delattr(staging.Folder, "write")
        listed = "*" if format == "parquet" else "id, m, t, l, r, pairs, p"
        query = f"SELECT {listed} FROM t ORDER BY id"
        assert db.sql(query, engine="spark").fetchall() == db.sql(query).fetchall()
